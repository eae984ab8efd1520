//! What `torch.save` writes: a zip archive of a pickle, and of the storages that its tensors view.

mod globals;
mod members;
mod pickle;
mod state_dict;
mod view;

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use members::{Members, PICKLE};
use view::View;

use super::AnyTensor;
use super::catalog::Catalog;
use super::file::{self, invalid};
use super::format::Format;
use super::stored::{Stored, Wanted};
use crate::base::OrPanic;
use crate::{DType, Element, Error, R1, Rank, Tensor};

const MAX_PICKLE: u64 = 100_000_000;
/// A tensor that repeats its elements may have this many bytes, however small its file.
const SMALL_TENSOR: u64 = 1 << 20;
const BYTE_ORDER: &str = "byteorder";

/// An open checkpoint from `torch.save` (`.pt`, `.pth` or `.bin`). Each tensor is read when it is asked for.
///
/// Nothing in its pickle is run. It may hold tensors and parameters, in dicts, lists and tuples. A tensor's name is
/// the keys and positions that lead to it, joined by dots, so one that was saved alone has the empty name.
///
/// ```no_run
/// use tensor::io::PyTorchFile;
/// use tensor::prelude::*;
///
/// let model = PyTorchFile::open("pytorch_model.bin")?;
/// let weight: Tensor<f32, R2> = model.get("classifier.weight")?;
/// # Ok::<(), tensor::Error>(())
/// ```
pub struct PyTorchFile {
    path: PathBuf,
    tensors: BTreeMap<String, View>,
    big_endian: bool,
    members: Mutex<Members>,
}

impl PyTorchFile {
    /// Reads the list of tensors, and checks that the archive holds them. Anything but tensors is an error.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_file(path.as_ref(), false)
    }

    /// Like [`open`](Self::open), but it leaves out numbers, text and `None`, such as a training run's epoch and its
    /// optimiser's settings. An object of any other class is still an error.
    pub fn open_partial(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_file(path.as_ref(), true)
    }

    fn open_file(path: &Path, skips_values: bool) -> Result<Self, Error> {
        file::naming(path, || {
            let (input, size) = file::open(path)?;
            let mut members = Format::PyTorch.read(&input, |input| Members::open(input, size))?;
            let tensors = state_dict::tensors(&members.read_all(PICKLE, MAX_PICKLE)?, skips_values)?;
            for (name, view) in &tensors {
                file::naming_tensor(name, || view.span(members.size(&storage(view))?))?;
            }
            let big_endian = is_big_endian(&mut members)?;
            Ok(Self { path: path.to_owned(), tensors, big_endian, members: Mutex::new(members) })
        })
    }

    /// The tensors' names, sorted.
    pub fn names(&self) -> Vec<&str> {
        self.tensors.keys().map(String::as_str).collect()
    }

    /// Reads a tensor that has this element type and rank; the error says what it has otherwise.
    ///
    /// It is row-major and has its own memory, whatever strides and storage it was saved with.
    pub fn get<T: Element, R: Rank>(&self, name: &str) -> Result<Tensor<T, R>, Error> {
        self.read(name, Wanted::of::<T, R>())?.into_tensor()
    }

    /// Reads a tensor of any element type and rank.
    pub fn get_any(&self, name: &str) -> Result<AnyTensor, Error> {
        self.read(name, Wanted::default())
    }
}

fn storage(view: &View) -> String {
    format!("data/{}", view.storage)
}

/// Older files do not say, and PyTorch takes those as little-endian.
fn is_big_endian(members: &mut Members) -> io::Result<bool> {
    if !members.contains(BYTE_ORDER) {
        return Ok(false);
    }
    match &members.read_all(BYTE_ORDER, 16)?[..] {
        b"little" => Ok(false),
        b"big" => Ok(true),
        other => Err(invalid(format_args!("has the unknown byte order \"{}\"", other.escape_ascii()))),
    }
}

impl Catalog for PyTorchFile {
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
        let view = &self.tensors[name];
        match view.dtype {
            Err(name) => Err(invalid(format_args!("holds elements of type {name}, which cannot be read"))),
            _ if view.is_lazy => Err(invalid("is a conjugated or negated view; save its `clone()` instead")),
            Ok(dtype) => Ok((dtype, &view.shape)),
        }
    }

    fn read_as(&self, name: &str, dtype: DType, shape: &[usize]) -> io::Result<AnyTensor> {
        let (view, element_size) = (&self.tensors[name], self.describe(name)?.0.size());
        let stored = Stored { big_endian: self.big_endian, ..Stored::new(dtype, shape) };
        // Each read seeks first, so one that panicked has left nothing behind.
        let mut members = self.members.lock().unwrap_or_else(PoisonError::into_inner);
        let storage = storage(view);
        let (span, size) = (view.span(members.size(&storage)?)?, stored.size()? as u64);
        let span_size = span.end - span.start;
        if size > span_size.max(members.file_size).max(SMALL_TENSOR) {
            return Err(invalid(format_args!("repeats its elements to fill {size} bytes, more than the file has")));
        }
        if size == 0 || view.outer_axes() == 0 {
            return stored.fill(|bytes| members.read(&storage, span.start, bytes));
        }
        let spanned = Stored::new(DType::U8, &[span_size.try_into().map_err(invalid)?]);
        let spanned = spanned.fill(|bytes| members.read(&storage, span.start, bytes))?;
        let spanned = spanned.into_tensor::<u8, R1>().or_panic();
        stored.fill(|bytes| {
            view.gather(element_size, spanned.as_slice().expect("it is contiguous"), bytes);
            Ok(())
        })
    }
}

impl Debug for PyTorchFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PyTorchFile").field("path", &self.path).field("names", &self.names()).finish_non_exhaustive()
    }
}
