//! NumPy's zip archive of named arrays.

use std::collections::HashMap;
use std::fmt::{self, Debug};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::archive::{self, Archive};
use super::file;
use super::format::{Format, PYTORCH};
use super::source::Sources;
use super::stored::Wanted;
use super::{AnyTensor, npy, npy_header};
use crate::{Element, Error, Rank, Tensor, TensorCow};

const EXTENSION: &str = ".npy";

/// An open `.npz` archive, stored or deflated. Each tensor is read when it is asked for.
///
/// ```
/// use tensor::io::{Npz, NpzWriter};
/// use tensor::prelude::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("data.npz");
/// let (images, labels) = (tensor![[0.5f32, 1.0]], tensor![7u8]);
/// NpzWriter::new().add("images", &images).add("labels", &labels).write(&path)?;
///
/// let archive = Npz::open(&path)?;
/// assert_eq!(archive.names(), ["images", "labels"]);
/// assert_eq!(archive.get::<u8, R1>("labels")?, labels);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Npz {
    path: PathBuf,
    size: u64,
    /// One for each member, in order.
    members: Vec<String>,
    /// The position of each of those.
    positions: HashMap<String, usize>,
    archive: Mutex<Archive>,
}

impl Npz {
    /// Reads the archive's list of members.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        file::naming(path, || {
            let (input, size) = file::open(path)?;
            let mut archive = Format::Npz.read(&input, |input| archive::open(input, "a .npz file"))?;
            let members: Vec<_> = archive.file_names().map(|name| name.map(String::from)).collect::<Result<_, _>>()?;
            require_arrays(&mut archive, &members)?;
            let positions = members.iter().cloned().zip(0..).collect();
            Ok(Self { path: path.to_owned(), size, members, positions, archive: Mutex::new(archive) })
        })
    }

    /// The tensors' names, without `.npy`, in the archive's order.
    pub fn names(&self) -> Vec<&str> {
        self.members.iter().filter_map(|member| member.strip_suffix(EXTENSION)).collect()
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
            let find = |member: &str| self.positions.get(member).copied();
            let index = find(&format!("{name}{EXTENSION}")).or_else(|| find(name));
            let index = index.ok_or_else(|| file::no_such_tensor(name, &self.names()))?;
            file::naming_tensor(name, || self.read_member(index, wanted).map_err(archive::blame))
        })
    }

    fn read_member(&self, index: usize, wanted: Wanted) -> io::Result<AnyTensor> {
        // Each read seeks first, so one that panicked has left nothing behind.
        let mut archive = self.archive.lock().unwrap_or_else(PoisonError::into_inner);
        let mut member = archive.by_index(index)?;
        let size = archive::checked_size(&member, self.size)?;
        let tensor = npy::read(&mut member, size, wanted)?;
        // The checksum is tested on reaching the end.
        io::copy(&mut member.take(size), &mut io::sink())?;
        Ok(tensor)
    }
}

/// Refuses a zip archive of something else. One with no members is what NumPy writes for no arrays.
fn require_arrays(archive: &mut Archive, members: &[String]) -> io::Result<()> {
    if members.is_empty() || members.iter().any(|member| member.ends_with(EXTENSION)) {
        return Ok(());
    }
    if members.iter().any(|member| member.rsplit('/').next() == Some("data.pkl")) {
        return Err(Format::Npz.refuse(PYTORCH));
    }
    // NumPy also reads an array from a member that has another name.
    let is_array = |index| {
        let mut start = [0; npy_header::MAGIC.len()];
        archive.by_index(index).is_ok_and(|mut member| member.read_exact(&mut start).is_ok())
            && start == npy_header::MAGIC
    };
    if (0..members.len()).any(is_array) {
        return Ok(());
    }
    Err(Format::Npz.refuse(&format!("a zip archive with no arrays, which holds {}", file::listed(members, 8))))
}

impl Debug for Npz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Npz").field("path", &self.path).field("names", &self.names()).finish_non_exhaustive()
    }
}

/// Collects tensors of any types, without copying them, and writes them as an [`Npz`] archive.
#[derive(Debug, Default)]
pub struct NpzWriter<'a> {
    sources: Sources<'a>,
    compressed: bool,
}

impl<'a> NpzWriter<'a> {
    /// An archive with no tensors.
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

    /// Whether to deflate the tensors, like NumPy's `savez_compressed`. By default they are stored as they are.
    pub fn compressed(&mut self, compressed: bool) -> &mut Self {
        self.compressed = compressed;
        self
    }

    /// Writes the archive. If that fails, an older file at `path` is left whole.
    ///
    /// Two tensors with one name are an error, and so is a type that NumPy lacks.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        file::naming(path, || self.write_file(path))
    }

    fn write_file(&self, path: &Path) -> io::Result<()> {
        let sources = self.sources.distinct()?;
        let method = if self.compressed { CompressionMethod::Deflated } else { CompressionMethod::Stored };
        // Like NumPy, always use ZIP64: a deflated member's size is not known until it is written.
        let options = SimpleFileOptions::default().compression_method(method).large_file(true);
        file::replace(path, |output| {
            let mut archive = ZipWriter::new(output);
            for (name, source) in sources {
                file::naming_tensor(name, || {
                    archive.start_file(format!("{name}{EXTENSION}"), options)?;
                    npy::write(&mut archive, source)
                })?;
            }
            archive.finish()?;
            Ok(())
        })
    }
}
