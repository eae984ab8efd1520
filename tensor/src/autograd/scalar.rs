//! The ufuncs that derivatives are written with.

use std::marker::PhantomData;

use crate::{DType, Element, Float, ufunc};

pub(super) struct Real<A>(PhantomData<A>);

impl<A: Element> Real<A> {
    /// The macros see no types, so this is where a gradient that passes through a complex number is refused.
    pub const CHECKED: bool = {
        assert!(
            !matches!(A::DTYPE, DType::Complex32 | DType::Complex64),
            "`#[grad]` differentiates real floats only, and a `Var` here is combined with a complex number"
        );
        true
    };
}

ufunc! {
    /// `value` in the type of the second argument.
    pub fn like<A: Element, G: Float>(value: A, _: G) -> G {
        if Real::<A>::CHECKED { value as G } else { G::NAN }
    }

    /// `a * b`, except that zero times anything is zero.
    pub fn chain<G: Float>(a: G, b: G) -> G {
        if (a == 0.0) | (b == 0.0) { 0.0 } else { a * b }
    }

    /// The derivative of `ln_gamma`.
    pub fn digamma<G: Float>(x: G) -> G {
        // Reflection makes the argument positive, and the recurrence makes it large enough for the series.
        let mut z = if x < 0.0 { 1.0 - x } else { x };
        let mut steps = 0.0;
        for _ in 0u32..12u32 {
            steps += 1.0 / z;
            z += 1.0;
        }
        let u = 1.0 / (z * z);
        let tail = 1.0 / 240.0 - u * (1.0 / 132.0 - u * (691.0 / 32760.0));
        let series = u * (1.0 / 12.0 - u * (1.0 / 120.0 - u * (1.0 / 252.0 - u * tail)));
        let positive = z.ln() - 0.5 / z - series - steps;
        let pi = std::f64::consts::PI as G;
        if x < 0.0 { positive - pi / (pi * (x - x.round())).tan() } else { positive }
    }
}
