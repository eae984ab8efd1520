//! The built-in digits, and the files that users may bring.

use std::error::Error;

use tensor::io::write_npy;
use tensor::prelude::*;

use crate::data::{Images, load};
use crate::ranks::Ranks;

fn experiment(images: &Images) -> f64 {
    crate::experiment(images, &Ranks::ALONE).unwrap()
}

fn load_saved<T: Element, R: Rank, L: Element, S: Rank>(
    images: &TensorRef<T, R>,
    labels: &TensorRef<L, S>,
) -> Result<Images, Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let paths = ["images.npy", "labels.npy"].map(|name| folder.path().join(name));
    write_npy(&paths[0], images)?;
    write_npy(&paths[1], labels)?;
    load(paths.into_iter().map(Into::into))
}

#[test]
fn the_built_in_digits_are_learnt() {
    assert!(experiment(&load([].into_iter()).unwrap()) >= 0.96);
}

#[test]
fn the_built_in_digits_are_those_of_their_files() {
    let paths =
        ["images", "labels"].map(|name| format!("{}/examples/digits/data/{name}.npy", env!("CARGO_MANIFEST_DIR")));
    let [read, built_in] = [load(paths.into_iter().map(Into::into)), load([].into_iter())].map(Result::unwrap);
    assert_eq!((read.pixels, read.labels, read.width), (built_in.pixels, built_in.labels, built_in.width));
}

#[test]
fn any_scale_shape_and_number_of_classes() {
    let labels = Tensor::from_fn(30, |[n]| (n % 3) as f32);
    let stripes = |scale: f64| Tensor::from_fn([30, 3, 7], |[n, y, _]| if y == n % 3 { scale } else { -scale });
    assert_eq!(experiment(&load_saved(&stripes(1e308), &labels).unwrap()), 1.0);
    assert_eq!(experiment(&load_saved(&stripes(1e-300).reshape([30, 21]), &labels.unsqueeze(1)).unwrap()), 1.0);
    assert_eq!(experiment(&load_saved(&tensor![[false; 1]; 5], &tensor![0u8; 5]).unwrap()), 1.0);
}

#[test]
fn a_wrong_file_gets_one_line() {
    let (images, labels) = (tensor![[1u8; 4]; 5], tensor![0; 5]);
    let failures = [
        (load(["images.npy".into()].into_iter()), "two paths"),
        (load(["--device=tpu".into()].into_iter()), "unknown device"),
        (load(["missing.npy".into(), "missing.npy".into()].into_iter()), "missing.npy"),
        (load_saved(&labels, &labels), "found [5]"),
        (load_saved(&tensor![[0u8; 0]; 5], &labels), "found [5, 0]"),
        (load_saved(&tensor![[1; 4]; 2], &tensor![0, 1]), "at least 5 images"),
        (load_saved(&tensor![[f32::NAN; 4]; 5], &labels), "found NaN"),
        (load_saved(&tensor![[Complex::new(1.0, 1.0); 4]; 5], &labels), "real numbers"),
        (load_saved(&images, &tensor![0; 6]), "each of 5 images"),
        (load_saved(&images, &images), "found shape [5, 4]"),
        (load_saved(&images, &tensor![-1; 5]), "found -1"),
        (load_saved(&images, &tensor![0.5; 5]), "found 0.5"),
        (load_saved(&images, &tensor![u64::MAX; 5]), "from 0 to 9999"),
    ];
    for (result, cause) in failures {
        let message = result.err().expect(cause).to_string();
        assert!(message.contains(cause) && !message.contains('\n'), "{message}");
    }
}

#[test]
#[ignore = "it needs a card, or the stand-in for one"]
fn a_card_replays_the_whole_batches() {
    let images = load(["--device=cuda".into()].into_iter()).unwrap().take(Vec::from_iter(0..100i64));
    assert!(experiment(&images) >= 0.8);
    // Each epoch has two. The short batch that follows computes with the weights, so the next is recorded again.
    assert_eq!(Device::Cuda(0).stats().replays, crate::EPOCHS as u64 - 1);
}
