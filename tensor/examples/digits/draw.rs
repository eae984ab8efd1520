//! Draws images in the terminal.

use tensor::prelude::*;

use crate::Labels;
use crate::data::Images;

/// Two characters make a square pixel.
const SHADES: [&str; 5] = ["  ", "░░", "▒▒", "▓▓", "██"];
const COLUMNS: usize = 80;
/// A larger image is drawn from every second pixel, or every third, and so on.
const MAX_SIDE: usize = 18;

/// Draws as many images as fit side by side, spread over the set, each above its prediction.
pub fn gallery(images: &Images, predicted: &Labels) {
    let all = images.pixels.reshape([predicted.len(), INFER, images.width]);
    let [count, height, width] = all.shape();
    let all = all.slice(s![.., ..;height.div_ceil(MAX_SIDE), ..;width.div_ceil(MAX_SIDE)]);
    let [_, height, width] = all.shape();

    let cell = (2 * width + 2).max(16);
    let shown = (0..count).step_by(count.div_ceil(COLUMNS / cell));
    let print_line = |text: &dyn Fn(usize) -> String| {
        println!("{}", String::from_iter(shown.clone().map(|n| format!("{:^cell$}", text(n)))).trim_end());
    };
    let (blank, solid) = (all.min(), all.max());
    let shade = |ink: &f32| SHADES[((ink - blank) / (solid - blank) * (SHADES.len() - 1) as f32).round() as usize];

    println!();
    for y in 0..height {
        print_line(&|n| all.slice(s![n, y]).iter().map(shade).collect());
    }
    print_line(&|n| format!("predicted {}", predicted[n]));
    print_line(&|n| format!("labelled {}", images.labels[n]));
    println!();
}
