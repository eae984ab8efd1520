//! The numbers, strings and lists of a header. Every length is checked against what is left of the file.

use std::fs::File;
use std::io::{self, BufReader, Read};

use crate::io::file::invalid;

/// The largest vocabularies take a tenth of this. It bounds what a damaged length in a large file can cost.
const MAX_HEADER: u64 = 1 << 28;

pub(super) struct Input<'a> {
    reader: BufReader<&'a File>,
    position: u64,
    size: u64,
}

impl<'a> Input<'a> {
    pub fn new(file: &'a File, size: u64) -> Self {
        Self { reader: BufReader::new(file), position: 0, size }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Fails unless the header can go on for this many bytes.
    fn require(&self, bytes: u128) -> io::Result<()> {
        let (end, size) = (u128::from(self.position) + bytes, self.size);
        if end > size.into() {
            return Err(invalid(format_args!(
                "is truncated: its header needs at least {end} bytes, but it has {size}"
            )));
        }
        if end > MAX_HEADER.into() {
            return Err(invalid(format_args!("claims a header of {end} bytes, above the limit of {MAX_HEADER}")));
        }
        Ok(())
    }

    fn fill(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.require(bytes.len() as u128)?;
        self.position += bytes.len() as u64;
        self.reader.read_exact(bytes)
    }

    pub fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    pub fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    /// A count of things that each take at least `least` bytes.
    pub fn count(&mut self, least: usize) -> io::Result<usize> {
        let count = self.u64()?;
        self.require(u128::from(count) * least as u128).map(|()| count as usize)
    }

    /// Some vocabularies have tokens that are not UTF-8, which should not keep a model from opening.
    pub fn string(&mut self) -> io::Result<String> {
        let mut bytes = vec![0; self.count(1)?];
        self.fill(&mut bytes)?;
        Ok(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }

    /// A count, and that many items of at least `least` bytes. The list grows only as they are read.
    pub fn list<T>(&mut self, least: usize, item: impl Fn(&mut Self) -> io::Result<T>) -> io::Result<Vec<T>> {
        (0..self.count(least)?).map(|_| item(self)).collect()
    }
}
