//! GGUF, the format of llama.cpp: typed metadata, a list of tensors, and their data, plain or in quantised blocks.

mod blocks;
mod decode;
mod header;
mod input;
mod quantized;
mod value;

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

pub use blocks::BlockType;
use header::{Encoding, Entry, Header};
pub use quantized::Quantized;
pub use value::{GgufArray, GgufValue};

use super::AnyTensor;
use super::catalog::{self, Catalog};
use super::file::{self, invalid};
use super::format::Format;
use super::stored::{Stored, Wanted};
use crate::{DType, Element, Error, Rank, Tensor};

/// An open GGUF file of version 2 or 3. Each tensor is read when it is asked for, and no other is.
///
/// Shapes are row-major, as in PyTorch. The file lists the same axes in reverse.
///
/// ```no_run
/// use tensor::io::Gguf;
/// use tensor::prelude::*;
///
/// let model = Gguf::open("model.gguf")?;
/// let layers = model.metadata()["llama.block_count"].as_u64();
/// let norm: Tensor<f32, R1> = model.get("output_norm.weight")?;
/// let query = model.get_quantized("blk.0.attn_q.weight")?;
/// let (scales, codes) = (query.scales(), query.codes());
/// # Ok::<(), tensor::Error>(())
/// ```
pub struct Gguf {
    path: PathBuf,
    header: Header,
    input: Mutex<File>,
}

impl Gguf {
    /// Reads the header, and checks that the file holds the tensors that it lists.
    ///
    /// A tensor of an unknown type is an error only when it is asked for.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        file::naming(path, || {
            let (input, size) = file::open(path)?;
            let header = Format::Gguf.read(&input, |input| Header::read(input, size))?;
            Ok(Self { path: path.to_owned(), header, input: Mutex::new(input) })
        })
    }

    /// The tensors' names, sorted.
    pub fn names(&self) -> Vec<&str> {
        self.header.tensors.keys().map(String::as_str).collect()
    }

    /// The values that the file holds beside its tensors, such as the model's sizes and its vocabulary.
    pub fn metadata(&self) -> &BTreeMap<String, GgufValue> {
        &self.header.metadata
    }

    /// The shape of a tensor, if the file has it.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.header.tensors.get(name)?.shape)
    }

    /// How a tensor is quantised, if it is one that [`get_quantized`](Self::get_quantized) reads.
    pub fn block_type(&self, name: &str) -> Option<BlockType> {
        match self.header.tensors.get(name)?.encoding {
            Encoding::Blocks(block_type) => Some(block_type),
            _ => None,
        }
    }

    /// Reads a tensor that has this element type and rank; the error says what it has otherwise.
    ///
    /// A quantised tensor is decoded to `f32`.
    pub fn get<T: Element, R: Rank>(&self, name: &str) -> Result<Tensor<T, R>, Error> {
        if let Some(blocks) = self.block_type(name).filter(|_| T::DTYPE != DType::F32) {
            let detail = format!("holds {blocks} blocks, which decode to f32, not {}", T::DTYPE);
            return catalog::with_tensor(self, name, || Err(invalid(detail)));
        }
        self.read(name, Wanted::of::<T, R>())?.into_tensor()
    }

    /// Reads a tensor of any element type and rank. A quantised tensor is decoded to `f32`.
    pub fn get_any(&self, name: &str) -> Result<AnyTensor, Error> {
        self.read(name, Wanted::default())
    }

    /// Reads the blocks of a quantised tensor as they are.
    pub fn get_quantized(&self, name: &str) -> Result<Quantized, Error> {
        catalog::with_tensor(self, name, || {
            let (dtype, shape) = self.describe(name)?;
            let plain = || invalid(format_args!("holds {dtype} of shape {shape:?}, not quantised blocks"));
            self.read_blocks(&self.header.tensors[name], self.block_type(name).ok_or_else(plain)?)
        })
    }

    fn read_blocks(&self, entry: &Entry, block_type: BlockType) -> io::Result<Quantized> {
        Quantized::read(block_type, &entry.shape, |stored| self.read_data(entry, stored))
    }

    fn read_data(&self, entry: &Entry, stored: Stored) -> io::Result<AnyTensor> {
        // Each read seeks first, so one that panicked has left nothing behind.
        let mut input = self.input.lock().unwrap_or_else(PoisonError::into_inner);
        input.seek(SeekFrom::Start(self.header.data_start + entry.offset))?;
        stored.read(&mut *input, entry.size, Wanted::default())
    }
}

impl Catalog for Gguf {
    fn path(&self) -> &Path {
        &self.path
    }

    fn names(&self) -> Vec<&str> {
        self.names()
    }

    fn contains(&self, name: &str) -> bool {
        self.header.tensors.contains_key(name)
    }

    fn describe(&self, name: &str) -> io::Result<(DType, &[usize])> {
        let entry = &self.header.tensors[name];
        match entry.encoding {
            Encoding::Plain(dtype) => Ok((dtype, &entry.shape)),
            Encoding::Blocks(_) => Ok((DType::F32, &entry.shape)),
            Encoding::Unknown(id) => Err(invalid(match blocks::unsupported_name(id) {
                Some(known) => format!("has block type {known} ({id}), which cannot be read"),
                None => format!("has the unknown block type {id}"),
            })),
        }
    }

    fn read_as(&self, name: &str, dtype: DType, shape: &[usize]) -> io::Result<AnyTensor> {
        let entry = &self.header.tensors[name];
        match entry.encoding {
            Encoding::Blocks(block_type) => self.read_blocks(entry, block_type)?.decode(),
            _ => self.read_data(entry, Stored::new(dtype, shape)),
        }
    }
}

impl Debug for Gguf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gguf").field("path", &self.path).field("names", &self.names()).finish_non_exhaustive()
    }
}
