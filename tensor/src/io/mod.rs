//! NumPy's `.npy` and `.npz` files, `.safetensors`, GGUF models and PyTorch's checkpoints; with the feature
//! `csv`, tables of numbers too.
//!
//! ```
//! use tensor::io::{read_npy, write_npy};
//! use tensor::prelude::*;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("x.npy");
//! write_npy(&path, &tensor![[1.0f32, 2.0], [3.0, 4.0]].t())?;
//! let x: Tensor<f32, R2> = read_npy(&path)?;
//! assert_eq!(x, tensor![[1.0, 3.0], [2.0, 4.0]]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Readers of binary files check a header against the size of its file before they allocate, and read straight into
//! the tensor. Writers take any view, write it in logical order, and replace a file only once the new
//! one is complete. Every error names the file.

// Inside this module errors are `std::io::Error`s, which `file` turns into ours by adding the path.
mod any;
mod archive;
mod catalog;
mod checkpoint;
#[cfg(feature = "csv")]
mod csv;
mod file;
mod format;
mod gguf;
mod literal;
mod npy;
mod npy_header;
mod npz;
mod pytorch;
mod safetensors;
mod shards;
mod source;
mod stored;

pub use any::AnyTensor;
pub use checkpoint::{Unmatched, save_params};
pub use gguf::{BlockType, Gguf, GgufArray, GgufValue, Quantized};
pub use npy::{read_npy, read_npy_any, write_npy};
pub use npz::{Npz, NpzWriter};
pub use pytorch::PyTorchFile;

#[cfg(feature = "csv")]
pub use self::csv::{CsvReader, CsvWriter, Table, read_csv, write_csv};
pub use self::safetensors::{SafeTensors, SafeTensorsWriter};
