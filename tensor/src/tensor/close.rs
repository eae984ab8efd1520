//! What `assert_close!` expands to.

use std::slice;

use num_complex::Complex;

use super::{TensorRef, TensorView};
use crate::Element;
use crate::base::OrPanic;
use crate::layout::Rank;

/// A scalar or a tensor. The macro calls this as a method, which sees through references and `Deref`.
pub trait Operand<T> {
    /// A scalar has rank 0.
    fn __close_operand(&self) -> TensorView<'_, T>;
}

impl<T: Element> Operand<T> for T {
    fn __close_operand(&self) -> TensorView<'_, T> {
        TensorView::from_slice(&[], slice::from_ref(self)).or_panic()
    }
}

impl<T: Element, R: Rank> Operand<T> for TensorRef<T, R> {
    fn __close_operand(&self) -> TensorView<'_, T> {
        self.view().into_dyn()
    }
}

/// How far apart two elements may be. The macro's named arguments are its methods.
#[derive(Clone, Copy)]
pub struct Tolerance {
    rtol: f64,
    atol: f64,
}

impl Tolerance {
    /// Those of NumPy's `allclose`.
    pub const DEFAULT: Self = Self { rtol: 1e-5, atol: 1e-8 };

    /// Sets the part that grows with the right-hand element.
    pub fn rtol(self, rtol: impl Into<f64>) -> Self {
        Self { rtol: rtol.into(), ..self }
    }

    /// Sets the fixed part.
    pub fn atol(self, atol: impl Into<f64>) -> Self {
        Self { atol: atol.into(), ..self }
    }

    /// The distance between two elements and the distance allowed, unless they are close.
    fn exceeded<T: Element>(self, left: T, right: T) -> Option<(f64, f64)> {
        let [wide_left, wide_right] = [left, right].map(T::convert::<Complex<f64>>);
        if left == right || wide_left.is_nan() && wide_right.is_nan() {
            return None;
        }
        let mut distance = (wide_left - wide_right).norm();
        if T::DTYPE.is_integer() && distance < u64::MAX as f64 {
            // Large integers that differ can round to one float.
            distance = T::convert::<i128>(left).wrapping_sub(T::convert(right)).unsigned_abs() as f64;
        }
        let allowed = self.atol + self.rtol * wide_right.norm();
        (!(distance.is_finite() && distance <= allowed)).then_some((distance, allowed))
    }
}

/// Panics unless the shapes are equal and every pair of elements is close.
#[track_caller]
pub fn assert_close<T: Element>(left: TensorView<'_, T>, right: TensorView<'_, T>, tolerance: Tolerance) {
    let shape = left.shape();
    assert!(shape == right.shape(), "assert_close!: shapes {shape:?} and {:?} differ", right.shape());
    let mut failures = 0usize;
    let mut worst: Option<(f64, usize, f64, f64)> = None;
    for (index, (&left, &right)) in left.iter().zip(&right).enumerate() {
        let Some((distance, allowed)) = tolerance.exceeded(left, right) else { continue };
        failures += 1;
        let excess = if (distance - allowed).is_nan() { f64::INFINITY } else { distance - allowed };
        if worst.is_none_or(|(most, ..)| excess > most) {
            worst = Some((excess, index, distance, allowed));
        }
    }
    if let Some((_, index, distance, allowed)) = worst {
        let (position, value) = left.indexed_iter().nth(index).expect("the index came from this tensor");
        let Tolerance { rtol, atol } = tolerance;
        panic!(
            "assert_close!: {failures} of {} elements differ (rtol = {rtol:e}, atol = {atol:e})\n\
             the worst is at {position:?}: left is {value:?} and right is {:?}, \
             {distance:.3e} apart where {allowed:.3e} is allowed",
            left.len(),
            right[&position],
        );
    }
}
