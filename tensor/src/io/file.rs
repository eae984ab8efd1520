//! Opening and replacing files, and errors that name them.

use std::fmt::{Debug, Display};
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind};
use std::path::{Path, PathBuf};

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
    naming_part("tensor", name, work)
}

/// Runs `work`, and says on its error which part of a file it was reading.
pub(super) fn naming_part<T>(kind: &str, name: &str, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    work().map_err(|source| io::Error::new(source.kind(), format!("{kind} {name:?}: {source}")))
}

pub(super) fn no_such_tensor(name: &str, names: &[&str]) -> io::Error {
    invalid(format_args!("has no tensor {name:?}; it has {}", listed(names, 8)))
}

/// Up to `limit` of the names, and how many more there are.
pub(super) fn listed(names: &[impl Debug], limit: usize) -> String {
    let more = if names.len() > limit { format!(" and {} more", names.len() - limit) } else { String::new() };
    format!("{:?}{more}", &names[..names.len().min(limit)])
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
    let target = follow_links(path)?;
    if let Some(old) = &old {
        require_regular(old)?;
        if old.permissions().readonly() {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "is read-only"));
        }
    }
    let folder = target.parent().ok_or(ErrorKind::IsADirectory)?;
    // Created this way it has a new file's usual permissions, not a temporary file's.
    let mut temporary = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Some(old) = &old {
        // The owner comes first, since a change of owner clears some permissions.
        #[cfg(unix)]
        keep_owner(temporary.as_file(), &target, old)?;
        temporary.as_file().set_permissions(old.permissions())?;
    }
    let mut output = BufWriter::new(temporary.as_file());
    write(&mut output)?;
    let file = output.into_inner()?;
    if old.is_some() {
        // Otherwise a power cut could keep the rename and lose the data, and with it both versions.
        file.sync_data()?;
    }
    // Unlike `persist`, this replaces a file that a reader has open on Windows.
    fs::rename(temporary.path(), target)?;
    temporary.disable_cleanup(true);
    Ok(())
}

/// The file that an ordinary write to `path` would reach or make, so that a link keeps pointing at it.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    /// More than any system follows.
    const MAX_LINKS: usize = 256;
    let mut target = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        if !target.is_symlink() {
            return Ok(target);
        }
        let next = fs::read_link(&target)?;
        // A relative link starts from its own folder, and an absolute one replaces the whole path.
        target.pop();
        target.push(next);
    }
    Err(io::Error::new(ErrorKind::InvalidInput, "is a loop of symbolic links"))
}

/// Gives a new file the owner and group of the one that it replaces, as far as this user may.
#[cfg(unix)]
fn keep_owner(new: &File, target: &Path, old: &fs::Metadata) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};

    let own = new.metadata()?;
    if (own.uid(), own.gid()) != (old.uid(), old.gid()) && fchown(new, Some(old.uid()), Some(old.gid())).is_err() {
        // Only root can give a file away. Anyone else replaces another's file only if they could write to it.
        File::options().write(true).open(target)?;
        _ = fchown(new, None, Some(old.gid()));
    }
    Ok(())
}
