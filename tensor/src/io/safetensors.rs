//! The safetensors format: a length, a JSON header of that length, and the data.
//!
//! The `safetensors` crate checks the header. Its reader and writer need whole tensors in memory as
//! bytes, so the data is moved here.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::AnyTensor;
use super::file::{self, invalid};
use super::source::{Source, Sources};
use super::stored::{Stored, Wanted};
use crate::{DType, Element, Error, Order, Rank, Tensor, TensorCow};

/// The size of the header's length, and the alignment of the data.
const PREFIX: usize = size_of::<u64>();
/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;
const METADATA_KEY: &str = "__metadata__";

const TYPES: [(DType, Dtype); 14] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::Bf16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::Complex32, Dtype::C64),
];

/// An open `.safetensors` file. Each tensor is read when it is asked for, and no other is.
///
/// ```
/// use tensor::io::{SafeTensors, SafeTensorsWriter};
/// use tensor::prelude::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// let weight = tensor![[bf16::ONE; 3]; 2];
/// SafeTensorsWriter::new().add("weight", &weight).metadata("epoch", "3").write(&path)?;
///
/// let model = SafeTensors::open(&path)?;
/// assert_eq!(model.get::<bf16, R2>("weight")?, weight);
/// assert_eq!(model.metadata()["epoch"], "3");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct SafeTensors {
    pub(super) path: PathBuf,
    /// Their offsets count from `data_start`, and lie within the file.
    tensors: BTreeMap<String, TensorInfo>,
    metadata: BTreeMap<String, String>,
    data_start: u64,
    input: Mutex<File>,
}

impl SafeTensors {
    /// Reads the header, and checks that it accounts for the file exactly.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        file::naming(path, || {
            let (mut input, size) = file::open(path)?;
            let (header, data_start) = read_header(&mut input, size)?;
            let tensors = header.tensors().into_iter().map(|(name, info)| (name, info.clone())).collect();
            let metadata = header.metadata().clone().into_iter().flatten().collect();
            Ok(Self { path: path.to_owned(), tensors, metadata, data_start, input: Mutex::new(input) })
        })
    }

    /// The tensors' names, sorted.
    pub fn names(&self) -> Vec<&str> {
        self.tensors.keys().map(String::as_str).collect()
    }

    /// The text that the file holds beside its tensors.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// Reads a tensor that has this element type and rank; the error says what it has otherwise.
    pub fn get<T: Element, R: Rank>(&self, name: &str) -> Result<Tensor<T, R>, Error> {
        self.read(name, Wanted::of::<T, R>())?.into_tensor()
    }

    /// Reads a tensor of any element type and rank.
    pub fn get_any(&self, name: &str) -> Result<AnyTensor, Error> {
        self.read(name, Wanted::default())
    }

    fn read(&self, name: &str, wanted: Wanted) -> Result<AnyTensor, Error> {
        file::naming(&self.path, || {
            let info = self.tensors.get(name).ok_or_else(|| file::no_such_tensor(name, &self.names()))?;
            file::naming_tensor(name, || self.read_data(info, wanted))
        })
    }

    fn read_data(&self, info: &TensorInfo, wanted: Wanted) -> io::Result<AnyTensor> {
        let Some(&(dtype, _)) = TYPES.iter().find(|(_, theirs)| *theirs == info.dtype) else {
            return Err(invalid(format_args!("holds elements of type {}, which cannot be read", info.dtype)));
        };
        let stored = Stored { dtype, shape: info.shape[..].into(), order: Order::RowMajor, big_endian: false };
        let (start, end) = info.data_offsets;
        // Each read seeks first, so one that panicked has left nothing behind.
        let mut input = self.input.lock().unwrap_or_else(PoisonError::into_inner);
        input.seek(SeekFrom::Start(self.data_start + start as u64))?;
        stored.read(&mut *input, (end - start) as u64, wanted)
    }
}

/// The header, and where the data starts.
fn read_header(input: &mut File, size: u64) -> io::Result<(Metadata, u64)> {
    let Some(after_prefix) = size.checked_sub(PREFIX as u64) else {
        return Err(invalid(format_args!("is truncated: it ends at byte {size}, in its header")));
    };
    let mut prefix = [0; PREFIX];
    input.read_exact(&mut prefix)?;
    let len = u64::from_le_bytes(prefix);
    if len > after_prefix {
        let detail = format_args!("it claims a header of {len} bytes, but has {size} in all");
        return Err(invalid(format_args!("is truncated, or not a .safetensors file: {detail}")));
    }
    if len > MAX_HEADER {
        return Err(invalid(format_args!("claims a header of {len} bytes, above the limit of {MAX_HEADER}")));
    }
    let header: Metadata = serde_json::from_reader(io::BufReader::new(input.take(len))).map_err(|error| {
        if error.is_io() { error.into() } else { invalid(format_args!("has a damaged header: {error}")) }
    })?;
    let (claimed, available) = (header.data_len() as u64, after_prefix - len);
    if claimed != available {
        let problem = if claimed > available { "is truncated" } else { "is too long" };
        return Err(invalid(format_args!(
            "{problem}: its tensors need {claimed} bytes, but {available} follow the header"
        )));
    }
    Ok((header, PREFIX as u64 + len))
}

/// Collects tensors of any types, without copying them, and writes them as a [`SafeTensors`] file.
#[derive(Debug, Default)]
pub struct SafeTensorsWriter<'a> {
    sources: Sources<'a>,
    metadata: BTreeMap<String, String>,
}

impl<'a> SafeTensorsWriter<'a> {
    /// A file with no tensors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor or a view, by reference or by value.
    pub fn add<T: Element, R: Rank>(
        &mut self,
        name: impl Into<String>,
        tensor: impl Into<TensorCow<'a, T, R>>,
    ) -> &mut Self {
        self.sources.add(name.into(), tensor.into());
        self
    }

    /// Sets the text that is kept under `key`.
    pub fn metadata(&mut self, key: impl Into<String>, value: impl Into<String>) -> &mut Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Writes the file. If that fails, an older file at `path` is left whole.
    ///
    /// Two tensors with one name are an error, and so are `Complex<f64>`, `i128` and `u128`, which the format lacks.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        file::naming(path, || self.write_file(path))
    }

    fn write_file(&self, path: &Path) -> io::Result<()> {
        let mut sources = self.sources.distinct()?;
        // The format allows no gaps. Widest first, every tensor is aligned for readers that map the file.
        sources.sort_by_key(|&(name, source)| (Reverse(source.stored_type().size()), name));
        let header = self.header(&sources)?;
        file::replace(path, |output| {
            output.write_all(&(header.len() as u64).to_le_bytes())?;
            output.write_all(&header)?;
            sources.iter().try_for_each(|(_, source)| source.write_to(output))
        })
    }

    fn header(&self, sources: &[(&str, &dyn Source)]) -> io::Result<Vec<u8>> {
        let mut end = 0;
        let mut tensors = Vec::new();
        for &(name, source) in sources {
            let info = file::naming_tensor(name, || describe(name, source, end))?;
            end = info.data_offsets.1;
            tensors.push((name.to_owned(), info));
        }
        let metadata = (!self.metadata.is_empty()).then(|| self.metadata.clone().into_iter().collect());
        let mut header = serde_json::to_value(Metadata::new(metadata, tensors).map_err(invalid)?)?;
        // Equal contents give equal files.
        header.sort_all_objects();
        let mut header = serde_json::to_vec(&header)?;
        header.resize(header.len().next_multiple_of(PREFIX), b' ');
        if header.len() as u64 > MAX_HEADER {
            return Err(invalid(format_args!(
                "needs a header of {} bytes, above the limit of {MAX_HEADER}",
                header.len()
            )));
        }
        Ok(header)
    }
}

fn describe(name: &str, source: &dyn Source, start: usize) -> io::Result<TensorInfo> {
    let (ours, shape) = (source.stored_type(), source.lengths().to_vec());
    if name == METADATA_KEY {
        return Err(invalid("the format reserves this name"));
    }
    let Some(&(_, dtype)) = TYPES.iter().find(|(dtype, _)| *dtype == ours) else {
        return Err(invalid(format_args!("safetensors has no type for {ours}; cast the tensor first")));
    };
    let end = start.checked_add(shape.iter().product::<usize>() * ours.size());
    Ok(TensorInfo { dtype, shape, data_offsets: (start, end.ok_or_else(|| invalid("the file's size overflows"))?) })
}
