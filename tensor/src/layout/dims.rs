//! The shapes and strides of tensors whose rank is known only at run time.

use std::borrow::Borrow;
use std::fmt::{self, Debug};
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut, Index, IndexMut};
use std::slice::{self, SliceIndex};

use smallvec::SmallVec;

/// The largest static rank, so that layout arithmetic on one never allocates.
const INLINE: usize = 8;

/// One number for each axis of a [`Dyn`](super::Dyn) tensor: its shape, its strides or a position.
///
/// It dereferences to a slice and prints like one, compares with arrays, slices and `Vec`s, and
/// allocates only above rank 8.
///
/// ```
/// use tensor::prelude::*;
///
/// let shape = Tensor::<f32>::zeros(vec![2, 3]).shape();
/// assert_eq!(shape, [2, 3]);
/// assert_eq!(shape.iter().product::<usize>(), 6);
/// ```
#[derive(Default, Eq)]
pub struct Dims<I = usize>(pub(super) SmallVec<[I; INLINE]>);

impl<I> Dims<I> {
    /// The numbers as a slice.
    #[inline]
    pub fn as_slice(&self) -> &[I] {
        &self.0
    }
}

impl<I: Copy> Clone for Dims<I> {
    #[inline]
    fn clone(&self) -> Self {
        Self::from(self.as_slice())
    }
}

impl<I> Deref for Dims<I> {
    type Target = [I];

    #[inline]
    fn deref(&self) -> &[I] {
        &self.0
    }
}

impl<I> DerefMut for Dims<I> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [I] {
        &mut self.0
    }
}

impl<I> AsRef<[I]> for Dims<I> {
    #[inline]
    fn as_ref(&self) -> &[I] {
        self
    }
}

impl<I> AsMut<[I]> for Dims<I> {
    #[inline]
    fn as_mut(&mut self) -> &mut [I] {
        self
    }
}

impl<I> Borrow<[I]> for Dims<I> {
    fn borrow(&self) -> &[I] {
        self
    }
}

impl<I, S: SliceIndex<[I]>> Index<S> for Dims<I> {
    type Output = S::Output;

    #[inline]
    fn index(&self, index: S) -> &S::Output {
        &self.as_slice()[index]
    }
}

impl<I, S: SliceIndex<[I]>> IndexMut<S> for Dims<I> {
    #[inline]
    fn index_mut(&mut self, index: S) -> &mut S::Output {
        &mut self.as_mut()[index]
    }
}

impl<I: Debug> Debug for Dims<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}

impl<I: Hash> Hash for Dims<I> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_slice().hash(state);
    }
}

impl<I: Copy> From<&[I]> for Dims<I> {
    #[inline]
    fn from(numbers: &[I]) -> Self {
        Self(SmallVec::from_slice(numbers))
    }
}

impl<I, const N: usize> From<[I; N]> for Dims<I> {
    fn from(numbers: [I; N]) -> Self {
        numbers.into_iter().collect()
    }
}

impl<I> From<Vec<I>> for Dims<I> {
    fn from(numbers: Vec<I>) -> Self {
        numbers.into_iter().collect()
    }
}

impl<I> From<Dims<I>> for Vec<I> {
    fn from(dims: Dims<I>) -> Self {
        dims.0.into_vec()
    }
}

impl<I> FromIterator<I> for Dims<I> {
    fn from_iter<It: IntoIterator<Item = I>>(numbers: It) -> Self {
        Self(numbers.into_iter().collect())
    }
}

impl<I> IntoIterator for Dims<I> {
    type Item = I;
    type IntoIter = std::vec::IntoIter<I>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from(self).into_iter()
    }
}

impl<'a, I> IntoIterator for &'a Dims<I> {
    type Item = &'a I;
    type IntoIter = slice::Iter<'a, I>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

macro_rules! equality {
    ($([$($generics:tt)*] $left:ty, $right:ty;)*) => {$(
        impl<I: PartialEq, $($generics)*> PartialEq<$right> for $left {
            #[inline]
            fn eq(&self, other: &$right) -> bool {
                self[..] == other[..]
            }
        }
    )*};
    ($([$($generics:tt)*] $other:ty;)*) => {
        equality!($([$($generics)*] Dims<I>, $other; [$($generics)*] $other, Dims<I>;)*);
    };
}

equality! { [] Dims<I>, Dims<I>; }
equality! {
    [const N: usize] [I; N];
    [const N: usize] &[I; N];
    [] [I];
    [] &[I];
    [] Vec<I>;
    [] &Vec<I>;
}
