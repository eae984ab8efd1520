//! NumPy's file of one array.

use std::io::{self, Read, Write};
use std::path::Path;

use super::format::Format;
use super::source::Source;
use super::stored::Wanted;
use super::{AnyTensor, file, npy_header};
use crate::{Element, Error, Rank, Tensor, TensorCow, TensorRef};

/// Reads a `.npy` file that holds this element type and rank; the error says what it holds otherwise.
///
/// A file in Fortran order gives a column-major tensor.
pub fn read_npy<T: Element, R: Rank>(path: impl AsRef<Path>) -> Result<Tensor<T, R>, Error> {
    read_file(path.as_ref(), Wanted::of::<T, R>())?.into_tensor()
}

/// Reads a `.npy` file of any element type and rank.
pub fn read_npy_any(path: impl AsRef<Path>) -> Result<AnyTensor, Error> {
    read_file(path.as_ref(), Wanted::default())
}

/// Writes any tensor or view as a `.npy` file. If that fails, an older file at `path` is left whole.
///
/// NumPy has no `bf16`, `i128` or `u128`, so those are errors.
pub fn write_npy<T: Element, R: Rank>(path: impl AsRef<Path>, tensor: &TensorRef<T, R>) -> Result<(), Error> {
    write_file(path.as_ref(), &TensorCow::from(tensor).into_dyn())
}

fn read_file(path: &Path, wanted: Wanted) -> Result<AnyTensor, Error> {
    file::naming(path, || {
        let (input, size) = file::open(path)?;
        Format::Npy.read(&input, |mut input| read(&mut input, size, wanted))
    })
}

fn write_file(path: &Path, source: &dyn Source) -> Result<(), Error> {
    file::naming(path, || file::replace(path, |output| write(output, source)))
}

/// Reads from the start of a file or an archive's member, which has `size` bytes.
pub(super) fn read(input: &mut dyn Read, size: u64, wanted: Wanted) -> io::Result<AnyTensor> {
    let (stored, header_size) = npy_header::read(input)?;
    stored.read(input, size.saturating_sub(header_size), wanted)
}

pub(super) fn write(output: &mut dyn Write, source: &dyn Source) -> io::Result<()> {
    output.write_all(&npy_header::encode(source.stored_type(), source.lengths())?)?;
    source.write_to(output)
}
