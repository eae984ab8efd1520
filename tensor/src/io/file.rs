//! Opening and replacing files, and errors that name them.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind};
use std::path::Path;

use crate::Error;

/// A fault in what a file holds, or is asked to hold.
pub(super) fn invalid(detail: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, detail.to_string())
}

/// Runs `work`, and puts the file's name on its error.
pub(super) fn naming<T>(path: &Path, work: impl FnOnce() -> io::Result<T>) -> Result<T, Error> {
    work().map_err(|source| match (path.to_owned(), source.kind()) {
        (path, ErrorKind::InvalidData) => Error::Format { path, detail: source.to_string() },
        (path, ErrorKind::UnexpectedEof) => Error::Format { path, detail: format!("is truncated: {source}") },
        (path, _) => Error::Io { path, source },
    })
}

/// Runs `work`, and puts the name of one of a file's tensors on its error.
pub(super) fn naming_tensor<T>(name: &str, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    work().map_err(|source| io::Error::new(source.kind(), format!("tensor {name:?}: {source}")))
}

pub(super) fn no_such_tensor(name: &str, names: &[&str]) -> io::Error {
    const LISTED: usize = 8;
    let more = if names.len() > LISTED { format!(" and {} more", names.len() - LISTED) } else { String::new() };
    invalid(format_args!("has no tensor {name:?}; it has {:?}{more}", &names[..names.len().min(LISTED)]))
}

/// A pipe or a device has no size to check a header against, and must never be renamed over.
fn require_regular(metadata: &fs::Metadata) -> io::Result<()> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "is not a regular file")),
    }
}

/// The file, and its size.
pub(super) fn open(path: &Path) -> io::Result<(File, u64)> {
    require_regular(&fs::metadata(path)?)?;
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    Ok((file, size))
}

/// Writes a file beside `path`, and renames it into place once it is complete.
pub(super) fn replace(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
    let old = match fs::metadata(path) {
        Ok(old) => Some(old),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    // A link keeps pointing at the file, as it would after an ordinary write.
    let target = if old.is_some() { fs::canonicalize(path) } else { std::path::absolute(path) }?;
    if let Some(old) = &old {
        require_regular(old)?;
        if old.permissions().readonly() {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "is read-only"));
        }
    }
    let folder = target.parent().ok_or(ErrorKind::IsADirectory)?;
    // Created this way it has a new file's usual permissions, not a temporary file's.
    let temporary = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Some(old) = &old {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    let mut output = BufWriter::new(temporary.as_file());
    write(&mut output)?;
    let file = output.into_inner()?;
    if old.is_some() {
        // Otherwise a power cut could keep the rename and lose the data, and with it both versions.
        file.sync_data()?;
    }
    temporary.persist(target)?;
    Ok(())
}
