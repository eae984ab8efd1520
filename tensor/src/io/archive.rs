//! What the formats that are zip archives share.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind};

use zip::read::ZipFile;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::file::invalid;

/// Deflate cannot turn one byte into more than this many.
const MAX_EXPANSION: u64 = 1032;

pub(super) type Archive = ZipArchive<BufReader<File>>;

/// Reads the list of members of a file that should be `expected`.
pub(super) fn open(input: &File, expected: &str) -> io::Result<Archive> {
    ZipArchive::new(BufReader::new(input.try_clone()?)).map_err(|error| match error {
        ZipError::Io(error) => error,
        error => invalid(format_args!("is truncated, or not {expected}: {error}")),
    })
}

/// A member's size when unpacked, if an archive of `archive_size` bytes can hold that much.
pub(super) fn checked_size(member: &ZipFile<'_, BufReader<File>>, archive_size: u64) -> io::Result<u64> {
    let expansion = if member.compression() == CompressionMethod::Stored { 1 } else { MAX_EXPANSION };
    let (size, packed) = (member.size(), member.compressed_size().min(archive_size));
    if size > packed.saturating_mul(expansion) {
        return Err(invalid(format_args!("claims {size} bytes, more than its {packed} in the archive can hold")));
    }
    Ok(size)
}

/// A damaged stream or an unknown method is the archive's fault, not the system's.
pub(super) fn blame(error: io::Error) -> io::Error {
    if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) { invalid(error) } else { error }
}
