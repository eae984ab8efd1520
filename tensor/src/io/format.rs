//! Says what a file is when it is not what was asked for.

use std::fs::File;
use std::io::{self, Read, Seek};

use super::file::invalid;

/// Enough for the name of an archive's first member.
const START: u64 = 512;

pub(super) const PYTORCH: &str = "a PyTorch file; open it with `PyTorchFile`";
const OLD_PYTORCH: &str = "a PyTorch file in the format from before version 1.6, which is no zip archive; \
    load it in Python and save it again";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Npy,
    Npz,
    SafeTensors,
    Index,
    Gguf,
    PyTorch,
}

impl Format {
    /// The error for a file that is something else.
    pub fn refuse(self, what: &str) -> io::Error {
        let expected = match self {
            Self::Npy => "a .npy file",
            Self::Npz => "a .npz file",
            Self::SafeTensors => "a .safetensors file",
            Self::Index => "an index of shards",
            Self::Gguf => "a GGUF file",
            Self::PyTorch => "a PyTorch archive",
        };
        invalid(format_args!("is not {expected}: it is {what}"))
    }

    /// Reads `input`. If that fails, and the file starts as another format does, the error says which.
    pub fn read<V>(self, mut input: &File, read: impl FnOnce(&File) -> io::Result<V>) -> io::Result<V> {
        read(input).map_err(|error| {
            let mut start = Vec::new();
            let found = input.rewind().and_then(|()| input.take(START).read_to_end(&mut start));
            match found.ok().and_then(|_| identify(&start)) {
                Some((format, what)) if format != Some(self) => self.refuse(what),
                _ => error,
            }
        })
    }
}

/// The format, if it is one of ours, and its description.
fn identify(start: &[u8]) -> Option<(Option<Format>, &'static str)> {
    let has = |part: &[u8]| start.windows(part.len()).any(|window| window == part);
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    // The last character may be cut off.
    let is_text = str::from_utf8(start).err().is_none_or(|error| error.error_len().is_none())
        && start.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    let foreign = match start {
        // It starts with a length, whose low bytes could be anything below. Too few bytes could be that too.
        [_, _, _, 0..=5, 0, 0, 0, 0, b'{', ..] => {
            return Some((Some(Format::SafeTensors), "a .safetensors file; open it with `SafeTensors`"));
        }
        _ if start.len() <= size_of::<u64>() => return None,
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => {
            return Some((Some(Format::Npy), "a .npy file; read it with `read_npy`"));
        }
        [b'P', b'K', 3, 4, ..] if has(b"/data.pkl") => return Some((Some(Format::PyTorch), PYTORCH)),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
            return Some((Some(Format::Npz), "a zip archive; if NumPy wrote it, open it with `Npz`"));
        }
        // A pickle of the number that `torch.save` starts with when it writes no archive.
        [0x80, ..] if has(b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") => OLD_PYTORCH,
        [0x80, 2..=5, ..] => "a Python pickle; save its arrays from Python with `numpy.savez` or as .safetensors",
        [b'G', b'G', b'U', b'F', ..] => return Some((Some(Format::Gguf), "a GGUF model; open it with `Gguf`")),
        [0x89, b'H', b'D', b'F', ..] => "an HDF5 file",
        [0x1f, 0x8b, 8, ..] => "compressed with gzip; unpack it first",
        _ if !is_text => return None,
        _ if text.starts_with(b"version https://git-lfs") => "a Git LFS pointer; fetch the data with `git lfs pull`",
        _ if text.starts_with(b"{") && has(b"\"weight_map\"") => {
            let what = "the JSON index of a sharded model; open it with `SafeTensors::open_sharded`";
            return Some((Some(Format::Index), what));
        }
        // An index's "weight_map" may come later.
        _ if text.starts_with(b"{") => return Some((Some(Format::Index), "JSON text")),
        _ if text.starts_with(b"[") => "JSON text",
        _ if text.starts_with(b"<") => "an HTML or XML page, perhaps from a download that failed",
        _ if text.starts_with(b"(") && has(b"p0\n") || text.starts_with(b"cnumpy") => "a Python pickle",
        _ => "text",
    };
    Some((None, foreign))
}
