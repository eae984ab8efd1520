//! Shape arguments, sizes and dense strides.

use super::position::Numbers;
use super::{Dims, Dyn, MAX_RANK, R1, Rank};
use crate::Error;

/// In a shape given to `reshape`, the one length that is worked out from the others.
pub const INFER: usize = usize::MAX;

/// How a tensor's elements are laid out in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// The last axis is adjacent in memory, as in C.
    #[default]
    RowMajor,
    /// The first axis is adjacent in memory, as in Fortran.
    ColumnMajor,
}

/// An argument that gives a shape of rank `R`.
///
/// | Argument | Rank |
/// |---|---|
/// | `[2, 3]` | static: the array's length |
/// | `5` | [`R1`] |
/// | `vec![2, 3]`, `&[2, 3]`, a slice, [`Dims`] | [`Dyn`] |
/// | `x.shape()` | that of `x` |
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a shape of rank `{R}`",
    note = "an array of `usize` such as `[2, 3]` gives a static rank; `&[2, 3]` or a `Vec` gives `Dyn`",
    note = "`Tensor<T>` means `Tensor<T, Dyn>`; write `Tensor<T, _>` to take the rank from the shape"
)]
pub trait IntoShape<R: Rank>: Numbers {}

#[diagnostic::do_not_recommend]
impl IntoShape<R1> for usize {}
#[diagnostic::do_not_recommend]
impl<const N: usize> IntoShape<Dyn> for &[usize; N] {}

macro_rules! dynamic_shapes {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl IntoShape<Dyn> for $ty {}
    )*};
}

dynamic_shapes!(&[usize], Vec<usize>, &Vec<usize>, Dims, &Dims);

/// The number of elements in `shape`, which must be addressable.
///
/// Empty axes count as one element in the check, so the strides of an empty tensor fit too.
#[inline]
pub(crate) fn checked_len(operation: &'static str, shape: &[usize], element_size: usize) -> Result<usize, Error> {
    let (mut len, mut bytes) = (1usize, element_size.max(1));
    for &axis in shape {
        len = len.wrapping_mul(axis);
        bytes = bytes.saturating_mul(axis.max(1));
    }
    if bytes > isize::MAX as usize || shape.len() > MAX_RANK {
        return Err(too_large(operation, shape));
    }
    Ok(len)
}

#[cold]
fn too_large(operation: &'static str, shape: &[usize]) -> Error {
    let rank = shape.len();
    if rank > MAX_RANK {
        let detail = format_args!("rank {rank} is above the limit of {MAX_RANK}");
        return Error::shape(operation, detail);
    }
    Error::shape(operation, format_args!("shape {shape:?} is too large: its size overflows"))
}

/// Writes the strides of a dense tensor, whose shape has passed [`checked_len`].
#[inline]
pub(crate) fn fill_dense_strides(shape: &[usize], order: Order, strides: &mut [isize]) {
    let mut next = 1;
    let fill = |(stride, &len): (&mut isize, &usize)| {
        *stride = next;
        next *= len.max(1) as isize;
    };
    let axes = strides.iter_mut().zip(shape);
    match order {
        Order::RowMajor => axes.rev().for_each(fill),
        Order::ColumnMajor => axes.for_each(fill),
    }
}

/// Whether the elements fill a block of memory in `order`. Strides that are never taken do not count.
#[inline]
pub(crate) fn is_dense(shape: &[usize], strides: &[isize], order: Order) -> bool {
    let mut next = 1;
    let follows = |(&len, &stride): (&usize, &isize)| {
        let expected = next;
        next *= len as isize;
        len == 1 || stride == expected
    };
    let mut axes = shape.iter().zip(strides);
    let dense = match order {
        Order::RowMajor => axes.rev().all(follows),
        Order::ColumnMajor => axes.all(follows),
    };
    dense || shape.contains(&0)
}
