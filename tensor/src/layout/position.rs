//! The position of one element.

use std::slice;

use super::{Dims, Dyn, R1, Rank};

/// A shape or position argument as a slice. Users cannot name this trait, which seals both.
pub trait Numbers {
    /// One number for each axis.
    fn numbers(&self) -> &[usize];
}

impl Numbers for usize {
    #[inline]
    fn numbers(&self) -> &[usize] {
        slice::from_ref(self)
    }
}

impl<const N: usize> Numbers for [usize; N] {
    #[inline]
    fn numbers(&self) -> &[usize] {
        self
    }
}

impl<const N: usize> Numbers for &[usize; N] {
    #[inline]
    fn numbers(&self) -> &[usize] {
        *self
    }
}

/// An argument that picks one element of a tensor of rank `R`: an array, slice or `Vec` with one
/// `usize` for each axis, or a bare `usize` for one axis.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a position in a tensor of rank `{R}`",
    note = "give one `usize` for each axis, as in `x[[1, 2]]`; for part of a tensor, use `x.slice(s![1, ..])`"
)]
pub trait Position<R: Rank>: Numbers {}

#[diagnostic::do_not_recommend]
impl Position<R1> for usize {}
#[diagnostic::do_not_recommend]
impl Position<Dyn> for usize {}
#[diagnostic::do_not_recommend]
impl<const N: usize> Position<Dyn> for [usize; N] {}
#[diagnostic::do_not_recommend]
impl<const N: usize> Position<Dyn> for &[usize; N] {}

macro_rules! unsized_positions {
    ($($ty:ty),*) => {$(
        impl Numbers for $ty {
            #[inline]
            fn numbers(&self) -> &[usize] {
                self
            }
        }

        #[diagnostic::do_not_recommend]
        impl<R: Rank> Position<R> for $ty {}
    )*};
}

unsized_positions!(&[usize], Vec<usize>, &Vec<usize>, Dims, &Dims);

/// How far the element at `position` is from the first, if there is one.
#[inline]
pub(crate) fn offset_of(position: &[usize], shape: &[usize], strides: &[isize]) -> Option<isize> {
    if position.len() != shape.len() {
        return None;
    }
    // Iterators would make this several times slower in a debug build.
    let (mut offset, mut rest) = (0isize, (position, shape, strides));
    while let ([index, position @ ..], [len, shape @ ..], [stride, strides @ ..]) = rest {
        if *index >= *len {
            return None;
        }
        // The strides mean nothing if a later axis turns out to be empty.
        offset = offset.wrapping_add(stride.wrapping_mul(*index as isize));
        rest = (position, shape, strides);
    }
    Some(offset)
}

#[cold]
#[track_caller]
pub(crate) fn out_of_bounds(position: &[usize], shape: &[usize]) -> ! {
    let problem = if position.len() == shape.len() { "is out of bounds" } else { "has the wrong number of axes" };
    panic!("index: position {position:?} {problem} for shape {shape:?}")
}

/// Steps to the next position in row-major order. After the last comes the first.
#[inline]
pub(crate) fn advance(position: &mut [usize], shape: &[usize]) {
    for (index, &len) in position.iter_mut().zip(shape).rev() {
        *index += 1;
        if *index < len {
            return;
        }
        *index = 0;
    }
}
