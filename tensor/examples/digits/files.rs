//! Reads and checks the user's own images and labels.

use std::path::Path;

use tensor::io::read_npy_any;
use tensor::prelude::*;

use crate::Labels;
use crate::data::{Images, Result};

/// One image in five is held out.
const MIN_IMAGES: usize = 5;
/// A label beyond this is surely not the number of a class.
const MAX_LABEL: f64 = 9999.0;

pub fn read(images: &Path, labels: &Path) -> Result<Images> {
    let (pixels, width) = read_pixels(images)?;
    Ok(Images::new(&pixels, read_labels(labels, pixels.shape()[0])?, width))
}

fn read_pixels(path: &Path) -> Result<(Tensor<f64, R2>, usize)> {
    let x = read_numbers(path)?;
    let (count, width) = match x.shape()[..] {
        [count, _, width] if !x.is_empty() => (count, width),
        [count, pixels] if !x.is_empty() => (count, square_side(pixels).unwrap_or(pixels)),
        _ => return fail(path, format!("expected images of shape [n, h, w] or [n, pixels], found {:?}", x.shape())),
    };
    if count < MIN_IMAGES {
        return fail(path, format!("expected at least {MIN_IMAGES} images, found {count}"));
    }
    Ok((x.into_shape([count, INFER]), width))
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
