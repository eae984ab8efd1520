//! `.npy`, `.npz`, `.safetensors`, GGUF and PyTorch files.

mod corpus;
mod damage;
mod foreign;
mod gguf;
mod mutation;
mod pytorch;
mod replacing;
mod round_trips;
mod shards;

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tensor::Error;
use tensor::prelude::*;

/// A folder that is removed after the test.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn with(&self, name: &str, bytes: &[u8]) -> PathBuf {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }
}

/// The error must be one line that names the file and the cause, and come without a large allocation.
#[track_caller]
fn assert_refused<T: Debug>(path: &Path, read: impl FnOnce(&Path) -> Result<T, Error>, cause: &str) {
    let mut result = None;
    let heap = allocation_counter::measure(|| result = Some(read(path)));
    let message = result.unwrap().unwrap_err().to_string();
    let detail = message.strip_prefix(&format!("{}: ", path.display()));
    assert!(detail.is_some_and(|detail| detail.contains(cause) && !detail.contains('\n')), "{message}");
    assert!(heap.bytes_max < 1 << 20, "{} bytes for: {message}", heap.bytes_max);
}

/// A file that `samples/make.py` wrote.
fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/samples").join(name)
}

/// The layer that several samples hold.
#[derive(Params)]
struct Linear {
    weight: Var<f32, R2>,
    bias: Var<f32, R1>,
}

impl Linear {
    #[track_caller]
    fn assert_loads(load: impl FnOnce(&mut Self) -> Result<(), Error>) {
        let mut layer = Self { weight: Tensor::zeros([2, 3]).require_grad(), bias: Tensor::zeros([2]).require_grad() };
        load(&mut layer).unwrap();
        assert_eq!(layer.weight.value(), &tensor![[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]);
        assert_eq!(layer.bias.value(), &tensor![-1.0, 1.0]);
    }
}

/// A `.npy` file, assembled by hand.
fn npy(version: u8, descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    let len = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &len[..if version == 1 { 2 } else { 4 }], header.as_bytes(), data].concat()
}

/// A `.safetensors` file, assembled by hand.
fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}
