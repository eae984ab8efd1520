//! Unsigned integers that are in the order of the elements that they stand for.

use crate::{DType, Ordered};

/// The size of `T`'s keys. Halves are widened to `f32`.
pub(super) const fn key_bytes<T: Ordered>() -> usize {
    if matches!(T::DTYPE, DType::F16 | DType::Bf16) { 4 } else { size_of::<T>() }
}

const fn is_float<T: Ordered>() -> bool {
    matches!(T::DTYPE, DType::F16 | DType::Bf16 | DType::F32 | DType::F64)
}

/// The key with every bit set.
pub(super) const fn last_key<T: Ordered>() -> u128 {
    u128::MAX >> (128 - 8 * key_bytes::<T>())
}

/// A float's place in IEEE 754's total order, or an integer's bits.
#[inline(always)]
fn ordinal<T: Ordered>(value: T) -> u128 {
    let flip = |bits: u64| bits ^ ((bits.cast_signed() >> 63).cast_unsigned() | 1 << 63);
    match (is_float::<T>(), key_bytes::<T>()) {
        (true, 4) => (flip(u64::from(T::convert::<f32>(value).to_bits()) << 32) >> 32).into(),
        (true, _) => flip(T::convert::<f64>(value).to_bits()).into(),
        (false, _) => T::convert(value),
    }
}

/// The key that [`value_of`] turns back. The least value has key 0, so the NaNs below it wrap around to the end.
#[inline(always)]
pub(super) fn key_of<T: Ordered>(value: T) -> u128 {
    ordinal(value).wrapping_sub(ordinal(T::LEAST)) & last_key::<T>()
}

#[inline(always)]
pub(super) fn value_of<T: Ordered>(key: u128) -> T {
    let ordinal = key.wrapping_add(ordinal(T::LEAST));
    let unflip = |bits: u64| bits ^ ((!bits.cast_signed() >> 63).cast_unsigned() | 1 << 63);
    match (is_float::<T>(), key_bytes::<T>()) {
        (true, 4) => T::of_f32(f32::from_bits((unflip((ordinal as u64) << 32) >> 32) as u32)),
        (true, _) => T::of_f64(f64::from_bits(unflip(ordinal as u64))),
        (false, _) => T::of_u128(ordinal),
    }
}

/// Like [`key_of`], but the two zeros tie, and so do all NaNs.
#[inline(always)]
pub(super) fn tying_key_of<T: Ordered>(value: T) -> u128 {
    if !is_float::<T>() {
        return key_of(value);
    }
    let (key, zero, nan) = (key_of(value) as u64, key_of(T::ZERO) as u64, key_of(T::GREATEST) as u64 + 1);
    // Negative zero is the key before zero's.
    (key.min(nan) + u64::from(key == zero - 1)).into()
}

/// What is sorted in place of an element: its key and, in some types, its index, which breaks ties.
pub(super) trait Entry: Copy + Default + Ord + Send {
    fn new(key: u128, index: usize) -> Self;
    fn key(self) -> u128;
    fn index(self) -> usize;
}

/// A key above `INDEX_BITS` bits of index, in one integer, so that a comparison has no branch.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Packed<Word, const INDEX_BITS: u32>(Word);

macro_rules! words {
    ($($word:ty)*) => {$(
        impl<const INDEX_BITS: u32> Entry for Packed<$word, INDEX_BITS> {
            #[inline(always)]
            fn new(key: u128, index: usize) -> Self {
                Self((key as $word) << INDEX_BITS | index as $word & ((1 << INDEX_BITS) - 1))
            }

            #[inline(always)]
            fn key(self) -> u128 {
                (self.0 >> INDEX_BITS).into()
            }

            #[inline(always)]
            fn index(self) -> usize {
                (self.0 & ((1 << INDEX_BITS) - 1)) as usize
            }
        }
    )*};
}

words!(u32 u64 u128);

impl Entry for (u128, usize) {
    #[inline(always)]
    fn new(key: u128, index: usize) -> Self {
        (key, index)
    }

    #[inline(always)]
    fn key(self) -> u128 {
        self.0
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.1
    }
}
