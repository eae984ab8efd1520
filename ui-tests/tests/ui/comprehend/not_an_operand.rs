use tensor::prelude::*;

fn main() {
    let (a, x) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![1.0f32, 2.0]);
    let (n, words, mut total) = (3usize, tensor![String::new()], 0.0f32);
    let _ = comprehend!([i] = n[i] + x[i]);
    let _ = comprehend!([i] = words[i]);
    let _ = comprehend!([i] = x[x[i]]);
    let _ = comprehend!([i] = if i < 0.5 { x[i] } else { 0.0 });
    let _ = comprehend!(total[] += x[i] for i);
}
