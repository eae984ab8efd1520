//! The images and their labels. `data/README.md` credits the built-in ones.

use std::error::Error;
use std::ffi::OsString;

use tensor::TensorLike;
use tensor::prelude::*;

use crate::{Labels, Matrix};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub struct Images {
    /// One image in each row, scaled so that the whole set has mean 0 and variance 1.
    pub pixels: Matrix,
    pub labels: Labels,
    /// How many pixels make one line of an image.
    pub width: usize,
    pub classes: usize,
}

impl Images {
    pub fn new(x: &Tensor<f64, R2>, labels: Labels, width: usize) -> Self {
        let pixels = comprehend! {
            // Dividing by the largest pixel first keeps the squares finite, whatever the scale.
            let peak[] = max(x[n, i].abs() for n, i).max(f64::MIN_POSITIVE);
            let centre[] = mean(x[n, i] / peak[] for n, i);
            let spread[] = mean((x[n, i] / peak[] - centre[]).powi(2) for n, i).sqrt().max(f64::EPSILON);
            [n, i] = ((x[n, i] / peak[] - centre[]) / spread[]) as f32
        };
        Self { pixels, classes: labels.max() as usize + 1, labels, width }
    }

    /// The two files are part of the program, so that it needs no feature. Each is a header, and then bytes.
    fn built_in() -> Self {
        const HEADER: usize = 128;
        const SIDE: usize = 8;
        let pixels = Tensor::from_iter(include_bytes!("data/images.npy")[HEADER..].iter().map(|&ink| f64::from(ink)));
        let labels = include_bytes!("data/labels.npy")[HEADER..].iter().map(|&label| i64::from(label)).collect();
        Self::new(&pixels.into_shape([INFER, SIDE * SIDE]), labels, SIDE)
    }

    pub fn take(&self, indices: impl TensorLike<Element = i64, Rank = R1>) -> Self {
        Self { pixels: self.pixels.take(0, &indices), labels: self.labels.take(0, &indices), ..*self }
    }
}

/// Loads the two files that `arguments` name, or the built-in digits if there are none, on their `--device`.
pub fn load(arguments: impl Iterator<Item = OsString>) -> Result<Images> {
    let (mut parser, mut device, mut paths) = (lexopt::Parser::from_args(arguments), Device::Cpu, Vec::new());
    while let Some(argument) = parser.next()? {
        match argument {
            lexopt::Arg::Long("device") => device = parser.value()?.to_string_lossy().parse()?,
            lexopt::Arg::Value(path) => paths.push(path),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let images = match &paths[..] {
        [] => Images::built_in(),
        #[cfg(feature = "io")]
        [images, labels] => crate::files::read(images.as_ref(), labels.as_ref())?,
        #[cfg(not(feature = "io"))]
        [_, _] => return Err("reading files needs the cargo feature `io`; leave out `--no-default-features`".into()),
        _ => return Err("give two paths, IMAGES.npy and LABELS.npy, or none for the built-in digits".into()),
    };
    Ok(Images { pixels: images.pixels.to(device)?, labels: images.labels.to(device)?, ..images })
}
