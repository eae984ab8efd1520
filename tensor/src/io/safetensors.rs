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
use super::catalog::Catalog;
use super::file::{self, invalid};
use super::format::Format;
use super::shards;
use super::source::Sources;
use super::stored::{Stored, Wanted};
use crate::{DType, Element, Error, Rank, Tensor, TensorCow};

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

/// An open `.safetensors` file, or all the shards of a model. Each tensor is read only when it is asked for.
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
    path: PathBuf,
    /// With the position of each one's shard.
    tensors: BTreeMap<String, (usize, TensorInfo)>,
    metadata: BTreeMap<String, String>,
    shards: Vec<Shard>,
}

/// One file. The offsets of its tensors count from `data_start`, and lie within it.
#[derive(Debug)]
struct Shard {
    /// What the index calls it, if there is one.
    name: Option<String>,
    data_start: u64,
    input: Mutex<File>,
}

impl Shard {
    fn open(path: &Path, name: Option<String>) -> io::Result<(Self, Metadata)> {
        let (input, size) = file::open(path)?;
        let (header, data_start) = Format::SafeTensors.read(&input, |input| read_header(input, size))?;
        Ok((Self { name, data_start, input: Mutex::new(input) }, header))
    }

    fn read(&self, info: &TensorInfo, stored: Stored) -> io::Result<AnyTensor> {
        let (start, end) = info.data_offsets;
        // Each read seeks first, so one that panicked has left nothing behind.
        let mut input = self.input.lock().unwrap_or_else(PoisonError::into_inner);
        input.seek(SeekFrom::Start(self.data_start + start as u64))?;
        stored.read(&mut *input, (end - start) as u64, Wanted::default())
    }
}

impl SafeTensors {
    /// Reads the header, and checks that it accounts for the file exactly.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let (shard, header) = file::naming(path, || Shard::open(path, None))?;
        let tensors = header.tensors().into_iter().map(|(name, info)| (name, (0, info.clone()))).collect();
        let metadata = header.metadata().clone().into_iter().flatten().collect();
        Ok(Self { path: path.to_owned(), tensors, metadata, shards: vec![shard] })
    }

    /// Opens the shards that an index such as `model.safetensors.index.json` lists, as if they were one file.
    ///
    /// Each shard has to be a file in the index's own folder, and to hold the tensors that the index says it does.
    /// The metadata is that of all the shards. Where they differ, the first by name decides.
    ///
    /// ```
    /// use tensor::io::{SafeTensors, SafeTensorsWriter};
    /// use tensor::prelude::*;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let folder = folder.path();
    /// SafeTensorsWriter::new().add("a", tensor![1u8]).write(folder.join("1.safetensors"))?;
    /// SafeTensorsWriter::new().add("b", tensor![2u8]).write(folder.join("2.safetensors"))?;
    /// let index = folder.join("model.safetensors.index.json");
    /// std::fs::write(&index, r#"{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}"#)?;
    ///
    /// assert_eq!(SafeTensors::open_sharded(&index)?.get::<u8, R1>("b")?, tensor![2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open_sharded(index: impl AsRef<Path>) -> Result<Self, Error> {
        let path = index.as_ref();
        let mut model =
            Self { path: path.to_owned(), tensors: BTreeMap::new(), metadata: BTreeMap::new(), shards: Vec::new() };
        file::naming(path, || {
            for (shard, names) in shards::read_index(path)? {
                file::naming_part("shard", &shard, || model.add_shard(&shard, names))?;
            }
            Ok(model)
        })
    }

    fn add_shard(&mut self, shard: &str, names: Vec<String>) -> io::Result<()> {
        let (shard, header) = Shard::open(&self.path.with_file_name(shard), Some(shard.to_owned()))?;
        for name in names {
            let lacks = || invalid(format_args!("has no tensor {name:?}, though the index says so"));
            let info = header.info(&name).ok_or_else(lacks)?;
            self.tensors.insert(name, (self.shards.len(), info.clone()));
        }
        for (key, value) in header.metadata().clone().into_iter().flatten() {
            self.metadata.entry(key).or_insert(value);
        }
        self.shards.push(shard);
        Ok(())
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
}

impl Catalog for SafeTensors {
    fn path(&self) -> &Path {
        &self.path
    }

    fn names(&self) -> Vec<&str> {
        self.names()
    }

    fn contains(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    fn describe(&self, name: &str) -> io::Result<(DType, &[usize])> {
        let (_, info) = &self.tensors[name];
        let Some(&(dtype, _)) = TYPES.iter().find(|(_, theirs)| *theirs == info.dtype) else {
            return Err(invalid(format_args!("holds elements of type {}, which cannot be read", info.dtype)));
        };
        Ok((dtype, &info.shape))
    }

    fn read_as(&self, name: &str, dtype: DType, shape: &[usize]) -> io::Result<AnyTensor> {
        let (shard, info) = &self.tensors[name];
        let shard = &self.shards[*shard];
        let read = || shard.read(info, Stored::new(dtype, shape));
        shard.name.as_ref().map_or_else(read, |own| file::naming_part("shard", own, read))
    }
}

/// The header, and where the data starts.
fn read_header(mut input: &File, size: u64) -> io::Result<(Metadata, u64)> {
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
        let sources = self.sources.distinct()?;
        let described = sources.iter().map(|&(name, source)| Described {
            name: name.to_owned(),
            dtype: source.stored_type(),
            shape: source.lengths().to_vec(),
        });
        let (header, starts) = encode_header(&self.metadata, &Vec::from_iter(described))?;
        let mut placed = Vec::from_iter(starts.into_iter().zip(sources));
        placed.sort_by_key(|&(start, _)| start);
        file::replace(path, |output| {
            output.write_all(&header)?;
            placed.iter().try_for_each(|(_, (_, source))| source.write_to(output))
        })
    }
}

/// A tensor that is to be written.
#[derive(PartialEq)]
pub(super) struct Described {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

/// All that comes before the data, and where in the file each tensor starts.
pub(super) fn encode_header(
    metadata: &BTreeMap<String, String>,
    tensors: &[Described],
) -> io::Result<(Vec<u8>, Vec<u64>)> {
    let mut sorted = Vec::from_iter(tensors.iter().enumerate());
    // The format allows no gaps. Widest first, every tensor is aligned for readers that map the file.
    sorted.sort_by_key(|&(_, tensor)| (Reverse(tensor.dtype.size()), &tensor.name));
    let (mut end, mut infos, mut starts) = (0, Vec::new(), vec![0; tensors.len()]);
    for (n, tensor) in sorted {
        let info = file::naming_tensor(&tensor.name, || place(tensor, end))?;
        (starts[n], end) = info.data_offsets;
        infos.push((tensor.name.clone(), info));
    }
    let metadata = (!metadata.is_empty()).then(|| metadata.clone().into_iter().collect());
    let mut header = serde_json::to_value(Metadata::new(metadata, infos).map_err(invalid)?)?;
    // Equal contents give equal files.
    header.sort_all_objects();
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(PREFIX), b' ');
    let len = header.len() as u64;
    if len > MAX_HEADER {
        return Err(invalid(format_args!("needs a header of {len} bytes, above the limit of {MAX_HEADER}")));
    }
    let starts = starts.into_iter().map(|start| PREFIX as u64 + len + start as u64).collect();
    Ok(([&len.to_le_bytes()[..], &header].concat(), starts))
}

fn place(Described { name, dtype: ours, shape }: &Described, start: usize) -> io::Result<TensorInfo> {
    if name == METADATA_KEY {
        return Err(invalid("the format reserves this name"));
    }
    let Some(&(_, dtype)) = TYPES.iter().find(|(dtype, _)| dtype == ours) else {
        return Err(invalid(format_args!("safetensors has no type for {ours}; cast the tensor first")));
    };
    let end = start.checked_add(shape.iter().product::<usize>() * ours.size());
    let end = end.ok_or_else(|| invalid("the file's size overflows"))?;
    Ok(TensorInfo { dtype, shape: shape.clone(), data_offsets: (start, end) })
}
