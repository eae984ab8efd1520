//! Tells types apart where no bound does. Any tensor is `Params`, so that generic models need no further bound.
//!
//! `typeid` ignores lifetimes. So each type that is looked for here has none, or is `&'static str`, which can stand
//! for any `&str`.

use std::any::{Any, TypeId};
use std::mem::{self, ManuallyDrop};
use std::{ptr, slice};

use crate::{DType, Rank, Tensor};

/// Panics unless `T` is an element type, as the next three do.
pub(super) fn dtype<T>() -> DType {
    DType::of::<T>().expect("it is an element type")
}

pub(super) fn bytes<T>(elements: &[T]) -> &[u8] {
    let size = elements.len() * dtype::<T>().size();
    // SAFETY: `T` is an element type of that size, and none has padding.
    unsafe { slice::from_raw_parts(elements.as_ptr().cast(), size) }
}

pub(super) fn zeros<T>(len: usize) -> Vec<T> {
    assert!(DType::includes::<T>());
    // SAFETY: all bits zero is a value of each element type.
    (0..len).map(|_| unsafe { mem::zeroed() }).collect()
}

pub(super) fn tensor<T>(any: Box<dyn Any>) -> Tensor<T> {
    assert!(DType::includes::<T>() && (*any).type_id() == typeid::of::<Tensor<T>>());
    // SAFETY: the box holds a `Tensor<T>`, as no element type has a lifetime.
    *unsafe { Box::from_raw(Box::into_raw(any).cast()) }
}

/// A type that can stand for any other with its `typeid`.
///
/// # Safety
/// It has no lifetime, or only covariant ones.
pub(super) unsafe trait Known: 'static {}

/// Whether `T` is `K`.
pub(super) fn is<T, K: Known>() -> bool {
    typeid::of::<T>() == TypeId::of::<K>()
}

/// Panics unless `T` is `K`.
pub(super) fn cast<K: Known, T>(value: K) -> T {
    assert!(is::<T, K>());
    // SAFETY: a `K` is a `T`, and the original is not dropped.
    unsafe { mem::transmute_copy(&ManuallyDrop::new(value)) }
}

macro_rules! keys {
    ($($ty:ty),*) => {
        // SAFETY: it has no lifetime.
        $(unsafe impl Known for $ty {})*

        /// The key of a map that prints as `text`, if it is a string, a `char`, a `bool` or an integer.
        pub(super) fn key<K>(text: &str) -> Option<K> {
            $(if is::<K, $ty>() { text.parse::<$ty>().ok().map(cast) } else)*
            { is::<K, &str>().then(|| cast::<&str, K>(super::values::interned(text))) }
        }
    };
}

keys!(String, char, bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);

// SAFETY: its lifetime is covariant.
unsafe impl Known for &'static str {}

/// The element of a tensor of text.
///
/// # Safety
/// It has no lifetime.
pub(super) unsafe trait Text: Known {}

// SAFETY: it has no lifetime.
unsafe impl Text for String {}
// SAFETY: it has no lifetime.
unsafe impl Text for char {}

pub(super) fn text<E: Text, T, R: Rank>(tensor: &Tensor<T, R>) -> Option<&Tensor<E, R>> {
    // SAFETY: `T` is exactly `E`.
    is::<T, E>().then(|| unsafe { &*ptr::from_ref(tensor).cast() })
}

pub(super) fn text_mut<E: Text, T, R: Rank>(tensor: &mut Tensor<T, R>) -> Option<&mut Tensor<E, R>> {
    // SAFETY: `T` is exactly `E`.
    is::<T, E>().then(|| unsafe { &mut *ptr::from_mut(tensor).cast() })
}
