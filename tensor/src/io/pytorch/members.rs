//! The members of a PyTorch archive: a pickle, the byte order, and the bytes of each storage, all in one folder.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use zip::CompressionMethod;

use crate::io::archive::{self, Archive};
use crate::io::file::{self, invalid};
use crate::io::format::Format;

pub(super) const PICKLE: &str = "data.pkl";

pub(super) struct Members {
    archive: Archive,
    /// It ends in a slash.
    folder: String,
    pub file_size: u64,
}

impl Members {
    pub fn open(input: &File, file_size: u64) -> io::Result<Self> {
        let archive = archive::open(input, "a PyTorch archive")?;
        let names: Vec<_> = archive.file_names().collect::<Result<_, _>>()?;
        let mut folders = names.iter().filter_map(|name| name.split_once('/')).filter(|&(_, rest)| rest == PICKLE);
        let Some(folder) = folders.next().map(|(folder, _)| format!("{folder}/")) else {
            let what = format!("a zip archive with no {PICKLE}, which holds {}", file::listed(&names, 8));
            return Err(Format::PyTorch.refuse(&what));
        };
        Ok(Self { archive, folder, file_size })
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.archive.index_for_name(&format!("{}{name}", self.folder))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    fn with<T>(&mut self, name: &str, work: impl FnOnce(&mut Archive, usize) -> io::Result<T>) -> io::Result<T> {
        file::naming_part("member", name, || {
            let index = self.find(name).ok_or_else(|| invalid("is missing from the archive"))?;
            work(&mut self.archive, index).map_err(archive::blame)
        })
    }

    /// The number of bytes in a member, checked against the file.
    pub fn size(&mut self, name: &str) -> io::Result<u64> {
        let file_size = self.file_size;
        self.with(name, |archive, index| archive::checked_size(&archive.by_index_raw(index)?, file_size))
    }

    /// All of a member that has at most `limit` bytes.
    pub fn read_all(&mut self, name: &str, limit: u64) -> io::Result<Vec<u8>> {
        let size = self.size(name)?;
        if size > limit {
            return Err(invalid(format_args!("member {name:?}: claims {size} bytes, above the limit of {limit}")));
        }
        let mut bytes = vec![0; size as usize];
        self.read(name, 0, &mut bytes).map(|()| bytes)
    }

    /// Fills `bytes` from a member, beginning at `start`.
    pub fn read(&mut self, name: &str, start: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.with(name, |archive, index| {
            let mut member = archive.by_index(index)?;
            let size = member.size();
            // A checksum covers a whole storage, which may be a whole model. PyTorch can also be told to leave it zero.
            let is_checked = bytes.len() as u64 == size && member.crc32() != 0;
            if !is_checked && member.compression() == CompressionMethod::Stored {
                drop(member);
                let mut member = archive.by_index_seek(index)?;
                member.seek(SeekFrom::Start(start))?;
                return member.read_exact(bytes);
            }
            io::copy(&mut member.by_ref().take(start), &mut io::sink())?;
            member.read_exact(bytes)?;
            if is_checked {
                // The checksum is tested on reaching the end.
                io::copy(&mut member.take(1), &mut io::sink())?;
            }
            Ok(())
        })
    }
}
