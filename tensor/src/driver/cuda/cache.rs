//! Compiled kernels on disk.
//!
//! An entry holds its whole key, the code, and a checksum of both. One that is damaged, or that only
//! shares a file name with the key, is as good as absent.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// `TENSOR_CACHE_DIR`, or a folder among the user's caches. If the variable is empty there is no cache.
pub(super) fn folder() -> Option<PathBuf> {
    match std::env::var_os("TENSOR_CACHE_DIR") {
        Some(chosen) => (!chosen.is_empty()).then(|| chosen.into()),
        None => dirs::cache_dir().map(|caches| caches.join("tensor-dsl")),
    }
}

fn path(folder: &Path, key: &str) -> PathBuf {
    folder.join(format!("{:08x}-{:x}.cubin", crc32fast::hash(key.as_bytes()), key.len()))
}

pub(super) fn read(folder: &Path, key: &str) -> Option<Vec<u8>> {
    let entry = std::fs::read(path(folder, key)).ok()?;
    let (contents, checksum) = entry.split_last_chunk()?;
    let image = contents.strip_prefix(key.as_bytes())?;
    (crc32fast::hash(contents).to_le_bytes() == *checksum).then(|| image.to_vec())
}

pub(super) fn write(folder: &Path, key: &str, image: &[u8]) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let (mut file, contents) = (tempfile::NamedTempFile::new_in(folder)?, [key.as_bytes(), image].concat());
    file.write_all(&contents)?;
    file.write_all(&crc32fast::hash(&contents).to_le_bytes())?;
    file.persist(path(folder, key)).map(drop).map_err(io::Error::from)
}

#[cfg(test)]
mod tests {
    use super::{path, read, write};

    #[test]
    fn only_a_whole_entry_for_the_same_key_is_read() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path().join("new");
        assert_eq!(read(&folder, "key"), None);
        write(&folder, "key", b"code").unwrap();
        assert_eq!(read(&folder, "key").unwrap(), b"code");

        let whole = std::fs::read(path(&folder, "key")).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&whole[..at], &flipped] {
                std::fs::write(path(&folder, "key"), damaged).unwrap();
                assert_eq!(read(&folder, "key"), None);
            }
        }
        std::fs::write(path(&folder, "new"), whole).unwrap();
        assert_eq!(read(&folder, "new"), None);
    }
}
