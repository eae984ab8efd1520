//! Axis arguments, which may count from the end.

use super::Dims;
use crate::Error;

pub trait Sealed {}

/// An integer that names an axis, or a position along one. Negative values count from the end.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an axis or a position", label = "expected an integer")]
pub trait Axis: Sealed + Copy {
    #[doc(hidden)]
    fn position(self) -> isize;
}

macro_rules! axes {
    ($($ty:ty)*) => {$(
        impl Sealed for $ty {}

        #[diagnostic::do_not_recommend]
        impl Axis for $ty {
            // Saturating keeps a huge value out of range, where wrapping would count from the end.
            #[inline]
            fn position(self) -> isize {
                isize::try_from(self).unwrap_or(if self > 0 { isize::MAX } else { isize::MIN })
            }
        }
    )*};
}

axes!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

/// `position` counted from the start of `len` places, unless it lies before the start.
#[inline]
pub(crate) fn from_start(position: isize, len: usize) -> Option<usize> {
    usize::try_from(position).ok().or_else(|| len.checked_add_signed(position))
}

/// The axis of `shape` that `axis` names.
#[inline]
pub(crate) fn resolve_axis(operation: &'static str, axis: isize, shape: &[usize]) -> Result<usize, Error> {
    from_start(axis, shape.len()).filter(|&axis| axis < shape.len()).ok_or_else(|| no_such_axis(operation, axis, shape))
}

#[cold]
pub(super) fn no_such_axis(operation: &'static str, axis: isize, shape: &[usize]) -> Error {
    Error::shape(operation, format_args!("axis {axis} is out of range for shape {shape:?}"))
}

/// Several [`Axis`] values: an array, a slice or a `Vec` of integers.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of axes or positions",
    label = "expected an array, a slice or a `Vec` of integers"
)]
pub trait Axes: Sealed {
    #[doc(hidden)]
    fn positions(&self) -> Dims<isize>;
}

macro_rules! lists {
    ($([$($generics:tt)*] $ty:ty;)*) => {$(
        impl<A: Axis, $($generics)*> Sealed for $ty {}

        #[diagnostic::do_not_recommend]
        impl<A: Axis, $($generics)*> Axes for $ty {
            #[inline]
            fn positions(&self) -> Dims<isize> {
                self.iter().map(|axis| axis.position()).collect()
            }
        }
    )*};
}

lists! {
    [const N: usize] [A; N];
    [const N: usize] &[A; N];
    [] &[A];
    [] Vec<A>;
    [] &Vec<A>;
    [] Dims<A>;
    [] &Dims<A>;
}
