//! Reads and checks the images and their labels. `data/README.md` credits the built-in ones.

use std::error::Error;
use std::ffi::OsString;
use std::path::Path;

use tensor::TensorLike;
use tensor::io::read_npy_any;
use tensor::prelude::*;

use crate::{Labels, Matrix};

const BUILT_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/digits/data");
/// One image in five is held out.
const MIN_IMAGES: usize = 5;
/// A label beyond this is surely not the number of a class.
const MAX_LABEL: f64 = 9999.0;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub struct Images {
    /// One image in each row, scaled so that the whole set has mean 0 and variance 1.
    pub pixels: Matrix,
    pub labels: Labels,
    /// How many pixels make one line of an image.
    pub width: usize,
    pub classes: usize,
}

impl Images {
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
    let (images_path, labels_path) = match &paths[..] {
        [] => (Path::new(BUILT_IN).join("images.npy"), Path::new(BUILT_IN).join("labels.npy")),
        [images, labels] => (images.into(), labels.into()),
        _ => return Err("give two paths, IMAGES.npy and LABELS.npy, or none for the built-in digits".into()),
    };
    let (pixels, width) = read_pixels(&images_path)?;
    let labels = read_labels(&labels_path, pixels.shape()[0])?;
    let classes = labels.max() as usize + 1;
    Ok(Images { pixels: pixels.to(device)?, labels: labels.to(device)?, width, classes })
}

fn read_pixels(path: &Path) -> Result<(Matrix, usize)> {
    let x = read_numbers(path)?;
    let (count, width) = match x.shape()[..] {
        [count, _, width] if !x.is_empty() => (count, width),
        [count, pixels] if !x.is_empty() => (count, square_side(pixels).unwrap_or(pixels)),
        _ => return fail(path, format!("expected images of shape [n, h, w] or [n, pixels], found {:?}", x.shape())),
    };
    if count < MIN_IMAGES {
        return fail(path, format!("expected at least {MIN_IMAGES} images, found {count}"));
    }
    let x = x.into_shape([count, INFER]);
    let pixels = comprehend! {
        // Dividing by the largest pixel first keeps the squares finite, whatever the scale.
        let peak[] = max(x[n, i].abs() for n, i).max(f64::MIN_POSITIVE);
        let centre[] = mean(x[n, i] / peak[] for n, i);
        let spread[] = mean((x[n, i] / peak[] - centre[]).powi(2) for n, i).sqrt().max(f64::EPSILON);
        [n, i] = ((x[n, i] / peak[] - centre[]) / spread[]) as f32
    };
    Ok((pixels, width))
}

fn square_side(area: usize) -> Option<usize> {
    Some(area.isqrt()).filter(|side| side * side == area)
}

fn read_labels(path: &Path, count: usize) -> Result<Labels> {
    let labels = read_numbers(path)?;
    if labels.shape() != [count] && labels.shape() != [count, 1] {
        return fail(path, format!("expected one label for each of {count} images, found shape {:?}", labels.shape()));
    }
    if let Some(label) = labels.iter().find(|label| label.fract() != 0.0 || !(0.0..=MAX_LABEL).contains(*label)) {
        return fail(path, format!("labels must be whole numbers from 0 to {MAX_LABEL}, found {label:?}"));
    }
    Ok(labels.iter().map(|&label| label as i64).collect())
}

/// Finite real numbers, stored as any type.
fn read_numbers(path: &Path) -> Result<Tensor<f64>> {
    let stored = read_npy_any(path)?;
    if matches!(stored.dtype(), DType::Complex32 | DType::Complex64) {
        return fail(path, format!("expected real numbers, found {}", stored.dtype()));
    }
    let numbers = stored.cast::<f64>();
    match numbers.iter().find(|number| !number.is_finite()) {
        Some(number) => fail(path, format!("expected finite numbers, found {number}")),
        None => Ok(numbers),
    }
}

fn fail<T>(path: &Path, problem: String) -> Result<T> {
    Err(format!("{}: {problem}", path.display()).into())
}
