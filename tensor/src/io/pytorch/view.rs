//! A tensor as PyTorch saves it: a strided view of a storage that others may share.

use std::io;
use std::ops::Range;

use super::globals::ElementType;
use crate::Dims;
use crate::io::file::invalid;
use crate::io::stored::Stored;

pub(super) struct View {
    /// The name of the archive's member, within its folder of data.
    pub storage: String,
    pub dtype: ElementType,
    /// In elements, as the strides are.
    pub offset: usize,
    pub shape: Dims,
    pub strides: Dims,
    /// Whether the elements have yet to be conjugated or negated.
    pub is_lazy: bool,
}

impl View {
    /// The bytes from the first element to the last, if a storage of `available` bytes has them.
    pub fn span(&self, available: u64) -> io::Result<Range<u64>> {
        let Self { offset, shape, strides, .. } = self;
        // A tensor of another type is never read.
        let Ok(dtype) = self.dtype else { return Ok(0..0) };
        if Stored::new(dtype, shape).size()? == 0 {
            return Ok(0..0);
        }
        let steps = shape.iter().zip(strides).map(|(&len, &stride)| (len as u64 - 1).saturating_mul(stride as u64));
        let last = steps.fold(*offset as u64, u64::saturating_add);
        let [start, end] = [*offset as u64, last.saturating_add(1)].map(|at| at.saturating_mul(dtype.size() as u64));
        if end > available || end == u64::MAX {
            let view = format_args!("{dtype} of shape {shape:?}, with strides {strides:?} and offset {offset},");
            return Err(invalid(format_args!("{view} reaches past the {available} bytes of its storage")));
        }
        Ok(start..end)
    }

    /// How many of the axes are outside the longest run of elements that is contiguous in row-major order.
    pub fn outer_axes(&self) -> usize {
        let mut run = 1;
        let breaks_run = |(&len, &stride): (&usize, &usize)| {
            let breaks = len > 1 && stride != run;
            run *= len;
            breaks
        };
        self.shape.iter().zip(&self.strides).rposition(breaks_run).map_or(0, |axis| axis + 1)
    }

    /// Copies the elements, which have `size` bytes each, from their span to row-major order. There is at least one.
    pub fn gather(&self, size: usize, span: &[u8], output: &mut [u8]) {
        let outer = self.outer_axes();
        gather(&self.shape[..outer], &self.strides[..outer], size, span, output);
    }
}

fn gather(shape: &[usize], strides: &[usize], size: usize, input: &[u8], output: &mut [u8]) {
    let Some((len, inner)) = shape.split_first() else { return output.copy_from_slice(&input[..output.len()]) };
    for (n, part) in output.chunks_exact_mut(output.len() / len).enumerate() {
        gather(inner, &strides[1..], size, &input[n * strides[0] * size..], part);
    }
}
