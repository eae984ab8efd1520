//! Tensors on their way to a file.

use std::collections::HashSet;
use std::fmt::{self, Debug};
use std::io::{self, Write};
use std::slice;

use super::file::invalid;
use super::stored::{portable, swap_bytes};
use crate::{DType, Element, Rank, TensorCow, TensorView};

/// A view that is not contiguous is copied in pieces of at most this many bytes.
const PIECE: usize = 1 << 20;

/// A tensor of any element type.
pub(super) trait Source: Send + Sync {
    /// The type that the file will hold.
    fn stored_type(&self) -> DType;
    fn lengths(&self) -> &[usize];
    /// Writes the elements in logical order, little-endian.
    fn write_to(&self, output: &mut dyn Write) -> io::Result<()>;
}

impl<T: Element> Source for TensorCow<'_, T> {
    fn stored_type(&self) -> DType {
        portable(T::DTYPE)
    }

    fn lengths(&self) -> &[usize] {
        self.axes().0
    }

    fn write_to(&self, output: &mut dyn Write) -> io::Result<()> {
        write_pieces(self.view(), output)
    }
}

fn write_pieces<T: Element>(view: TensorView<'_, T>, output: &mut dyn Write) -> io::Result<()> {
    let ready = view.is_contiguous() && cfg!(target_endian = "little");
    if !ready && view.len() * size_of::<T>() > PIECE {
        let shape = view.shape();
        let axis = shape.iter().position(|&len| len > 1).expect("one element is less than a piece");
        let (before, after) = view.split_at(axis, shape[axis] / 2);
        return write_pieces(before, output).and_then(|()| write_pieces(after, output));
    }
    let piece = view.contiguous();
    let fetched = piece.fetched();
    let elements = fetched.as_deref().or_else(|| piece.as_slice()).expect("the piece is contiguous");
    // SAFETY: no element type has padding.
    let bytes = unsafe { slice::from_raw_parts(elements.as_ptr().cast::<u8>(), size_of_val(elements)) };
    write_little_endian(T::DTYPE, bytes, output)
}

/// Writes elements that are in the host's byte order.
pub(super) fn write_little_endian(dtype: DType, bytes: &[u8], output: &mut dyn Write) -> io::Result<()> {
    if cfg!(target_endian = "little") {
        return output.write_all(bytes);
    }
    let mut bytes = bytes.to_vec();
    swap_bytes(dtype, &mut bytes);
    output.write_all(&bytes)
}

/// The tensors of one file, in the order that they were added.
#[derive(Default)]
pub(super) struct Sources<'a>(Vec<(String, Box<dyn Source + 'a>)>);

impl<'a> Sources<'a> {
    pub fn add<T: Element, R: Rank>(&mut self, name: String, tensor: TensorCow<'a, T, R>) {
        self.0.push((name, Box::new(tensor.into_dyn())));
    }

    /// The tensors, unless two have one name.
    pub fn distinct(&self) -> io::Result<Vec<(&str, &dyn Source)>> {
        let mut names = HashSet::new();
        if let Some((name, _)) = self.0.iter().find(|(name, _)| !names.insert(name)) {
            return Err(invalid(format_args!("two tensors are named {name:?}")));
        }
        Ok(self.0.iter().map(|(name, source)| (name.as_str(), &**source as &dyn Source)).collect())
    }
}

impl Debug for Sources<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}
