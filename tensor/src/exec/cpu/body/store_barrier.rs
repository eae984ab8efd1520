//! An optimisation barrier, which hides from the compiler that a loop stores back what it loaded.
//!
//! With AVX2, it would make `x = if test { y } else { x }` a masked store, which on Zen 3 takes six times as long as
//! a blend and a plain store. Those of AVX-512 are left alone.

use std::mem::transmute_copy;

use super::dispatch::Simd;
use crate::base::{DType, Element};

/// Zero, which the compiler knows only where no barrier is needed.
#[derive(Clone, Copy)]
pub struct StoreBarrier(u64);

impl StoreBarrier {
    pub(crate) const NONE: Self = Self(0);

    #[inline(always)]
    pub(crate) fn new<L: Simd>() -> Self {
        if const { L::BYTES == 32 } { std::hint::black_box(Self::NONE) } else { Self::NONE }
    }

    /// The same bits. Only numbers of four and eight bytes have masked stores.
    #[inline(always)]
    pub(crate) fn over<C: Element>(self, value: C) -> C {
        // SAFETY: An element has no padding, and these types have its size. Its bits do not change.
        unsafe {
            if const { size_of::<C>() == 4 } {
                transmute_copy(&(transmute_copy::<C, u32>(&value) ^ self.0 as u32))
            } else if const { size_of::<C>() == 8 && !matches!(C::DTYPE, DType::Complex32) } {
                transmute_copy(&(transmute_copy::<C, u64>(&value) ^ self.0))
            } else {
                value
            }
        }
    }
}
