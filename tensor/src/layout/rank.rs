//! Ranks as types.

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::IndexMut;

use super::{Dims, IntoShape, Position};

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = 64;

pub trait Sealed {}

/// One number for each axis: an array, or [`Dims`].
pub trait PerAxis<I>:
    Clone
    + Debug
    + Eq
    + Hash
    + Send
    + Sync
    + Unpin
    + 'static
    + AsRef<[I]>
    + AsMut<[I]>
    + IndexMut<usize, Output = I>
    + IntoIterator<Item = I>
{
    /// Panics if an array's length differs from the slice's.
    fn copy_of(numbers: &[I]) -> Self;
    /// Panics if an array's length differs from `rank`.
    fn zeroed(rank: usize) -> Self;
}

macro_rules! per_axis {
    ($($number:ty)*) => {$(
        impl<const N: usize> PerAxis<$number> for [$number; N] {
            #[inline]
            fn copy_of(numbers: &[$number]) -> Self {
                numbers.try_into().expect("a static rank has that many axes")
            }

            #[inline]
            fn zeroed(rank: usize) -> Self {
                Self::copy_of(&[0; MAX_RANK][..rank])
            }
        }

        impl PerAxis<$number> for Dims<$number> {
            #[inline]
            fn copy_of(numbers: &[$number]) -> Self {
                numbers.into()
            }

            #[inline]
            fn zeroed(rank: usize) -> Self {
                Self(smallvec::smallvec![0; rank])
            }
        }
    )*};
}

per_axis!(usize isize);

/// A tensor's number of axes: [`R0`] to [`R8`], or [`Dyn`].
///
/// This trait is sealed.
///
/// ```
/// use tensor::prelude::*;
///
/// fn blank<R: Rank>(x: &TensorRef<f32, R>) -> Tensor<u8, R> {
///     Tensor::zeros(x.shape())
/// }
///
/// assert_eq!(blank(&tensor![[1.0, 2.0]]), tensor![[0, 0]]);
/// ```
pub trait Rank:
    Copy
    + Debug
    + Default
    + Eq
    + Hash
    + Send
    + Sync
    + Unpin
    + 'static
    + Broadcast<Self, Output = Self>
    + Broadcast<R0, Output = Self>
    + Broadcast<Dyn, Output = Dyn>
{
    /// The number of axes, if it is static.
    const AXES: Option<usize>;

    /// A shape or a position: `[usize; N]`, or [`Dims`] for [`Dyn`].
    /// Generic code can clone, compare, index and print it, and get a slice with `as_ref`.
    type Shape: PerAxis<usize> + IntoShape<Self> + Position<Self>;
    /// Strides: `[isize; N]`, or `Dims<isize>` for [`Dyn`].
    type Strides: PerAxis<isize>;
    /// One axis fewer. [`R0`] has no axis to drop, and names itself.
    type Smaller: Rank;
    /// One axis more. After [`R8`] comes [`Dyn`].
    type Larger: Rank;
    /// Twice as many axes, or [`Dyn`] if that is more than eight.
    type Doubled: Rank;
    /// The rank `R` with one of its axes replaced by this many, as [`take`](crate::TensorRef::take) does.
    type Spliced<R: Rank>: Rank;
}

/// The rank that two operands broadcast to: the larger, or [`Dyn`] if either is.
///
/// This trait is sealed.
pub trait Broadcast<Other: Sealed>: Sealed {
    /// The result's rank.
    type Output: Rank;
}

/// A rank that is known only at run time, of up to [`MAX_RANK`] axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dyn;

impl Sealed for Dyn {}

impl Rank for Dyn {
    const AXES: Option<usize> = None;
    type Shape = Dims;
    type Strides = Dims<isize>;
    type Smaller = Dyn;
    type Larger = Dyn;
    type Doubled = Dyn;
    type Spliced<R: Rank> = Dyn;
}

macro_rules! spliced {
    (R0, $smaller:ident, $into:ident) => {
        $into::Smaller
    };
    (R1, $smaller:ident, $into:ident) => {
        $into
    };
    ($rank:ident, $smaller:ident, $into:ident) => {
        <<$smaller as Rank>::Spliced<$into> as Rank>::Larger
    };
}

macro_rules! static_ranks {
    ($($rank:ident $axes:literal: $smaller:ident $larger:ident $doubled:ident;)*) => {$(
        #[doc = concat!("The static rank ", $axes, ".")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $rank;

        impl Sealed for $rank {}

        impl Rank for $rank {
            const AXES: Option<usize> = Some($axes);
            type Shape = [usize; $axes];
            type Strides = [isize; $axes];
            type Smaller = $smaller;
            type Larger = $larger;
            type Doubled = $doubled;
            type Spliced<R: Rank> = spliced!($rank, $smaller, R);
        }

        #[diagnostic::do_not_recommend]
        impl IntoShape<$rank> for [usize; $axes] {}
        #[diagnostic::do_not_recommend]
        impl Position<$rank> for [usize; $axes] {}
        #[diagnostic::do_not_recommend]
        impl Position<$rank> for &[usize; $axes] {}
    )*};
}

static_ranks! {
    R0 0: R0 R1 R0;
    R1 1: R0 R2 R2;
    R2 2: R1 R3 R4;
    R3 3: R2 R4 R6;
    R4 4: R3 R5 R8;
    R5 5: R4 R6 Dyn;
    R6 6: R5 R7 Dyn;
    R7 7: R6 R8 Dyn;
    R8 8: R7 Dyn Dyn;
}

impl<R: Rank> Broadcast<R> for R0 {
    type Output = R;
}

impl<R: Rank> Broadcast<R> for Dyn {
    type Output = Dyn;
}

/// Takes the ranks in ascending order.
macro_rules! broadcasts {
    () => {};
    ($rank:ident $($larger:ident)*) => {
        broadcasts!(@each $rank, R0 => $rank; $rank, $rank => $rank; $rank, Dyn => Dyn;);
        broadcasts!(@each $($rank, $larger => $larger; $larger, $rank => $larger;)*);
        broadcasts!($($larger)*);
    };
    (@each $($left:ident, $right:ident => $output:ident;)*) => {$(
        impl Broadcast<$right> for $left {
            type Output = $output;
        }
    )*};
}

broadcasts!(R1 R2 R3 R4 R5 R6 R7 R8);
