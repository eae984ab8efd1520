//! Keeps `+=` and `-=` accurate in a `#[host]` comprehension, where they may write one element many times.

use std::collections::HashMap;
use std::ops::{AddAssign, SubAssign};

use half::{bf16, f16};
use num_complex::Complex;

use super::comprehension::expect_room;
use crate::base::{DType, Element};
use crate::math::Isa;
use crate::math::monoid::Sum;
use crate::math::summation::Total;

/// The precise totals of the floats that one statement has written, by their addresses.
#[derive(Default)]
pub struct Sums(HashMap<usize, Total<Complex<f64>, Sum>>);

impl Sums {
    /// `*element += value`, for any types.
    pub fn add<T: AddAssign<V>, V>(&mut self, element: &mut T, value: V) {
        if !self.took(element, &value, 1.0) {
            *element += value;
        }
    }

    /// `*element -= value`, for any types.
    pub fn subtract<T: SubAssign<V>, V>(&mut self, element: &mut T, value: V) {
        if !self.took(element, &value, -1.0) {
            *element -= value;
        }
    }

    /// Adds the value with this sign if both are floats of one type, and says whether they are.
    fn took<T, V>(&mut self, element: &mut T, value: &V, sign: f64) -> bool {
        macro_rules! floats {
            ($($ty:ty),*) => {$(
                if [DType::of::<T>(), DType::of::<V>()] == [Some(<$ty>::DTYPE); 2] {
                    // SAFETY: Both have this type.
                    let (element, value) = unsafe { (&mut *(&raw mut *element).cast::<$ty>(), *(&raw const *value).cast()) };
                    self.take(element, value, sign);
                    return true;
                }
            )*};
        }
        floats!(f16, bf16, f32, f64, Complex<f32>, Complex<f64>);
        false
    }

    fn take<F: Element>(&mut self, element: &mut F, value: F, sign: f64) {
        expect_room::<Total<Complex<f64>, Sum>>(self.0.try_reserve(1), self.0.len() + 1);
        let total = self.0.entry((&raw const *element).addr()).or_insert_with(|| Total::new(F::convert(*element)));
        *total = total.with(Isa::BASELINE, F::convert::<Complex<f64>>(value) * sign);
        *element = F::of_parts(total.get().re, total.get().im);
    }
}
