//! The ufuncs that derivatives are written with.

use std::marker::PhantomData;

use crate::math::methods::{Extended, Floating};
use crate::{DType, Element, Float, ufunc};

/// The extended-range numbers that carry derivatives of type `G`.
pub type ExtendedOf<G> = <<G as Float>::FloatCompute as Floating>::Extended;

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

    /// Whether its square underflows. A norm of such numbers is zero, so the derivative of its root is infinite.
    fn is_negligible<G: Float>(a: G) -> bool { a.abs() < G::MIN_POSITIVE.sqrt() }

    /// A product, or zero if it has both a negligible factor and an infinite or NaN one. Both are told from the factors,
    /// so that no test waits for a multiplication.
    fn unless_void<G: Float>(product: G, has_negligible: bool, has_infinite: bool) -> G {
        if !has_negligible | !has_infinite { product } else { 0.0 }
    }

    /// Whether its reciprocal is infinite or NaN, in any range.
    fn is_pole<G: Float>(a: G) -> bool { !(a.abs() > 0.0) }

    /// `a * b`, except that zero or a negligible number, times infinity or NaN, is zero.
    pub fn chain<G: Float>(a: G, b: G) -> G {
        unless_void(a * b, is_negligible(a.__lesser_size(b)), !a.__greater_size(b).is_finite())
    }

    /// The [`chain()`] of `a` and `1 / b`, even where that is out of range.
    pub fn quotient<G: Float>(a: G, b: G) -> G {
        unless_void(a / b, is_negligible(a) | b.is_infinite(), !a.is_finite() | is_pole(b))
    }

    /// `a * b * c`, in an order that keeps the first product in range.
    pub fn chain3<G: Float>(a: G, b: G, c: G) -> G {
        let (small, large) = (a.__lesser_size(b), a.__greater_size(b));
        let (least, greatest) = (small.__lesser_size(c), large.__greater_size(c));
        let middle = small.__greater_size(c).__lesser_size(large).__times_sign(a).__times_sign(b).__times_sign(c);
        unless_void(least * greatest * middle, is_negligible(least), !greatest.is_finite())
    }

    /// `a * b / c`, in an order that keeps the quotient in range.
    pub fn chain_over<G: Float>(a: G, b: G, c: G) -> G {
        let (small, large) = (a.__lesser_size(b), a.__greater_size(b));
        let (first, last) = if c.abs() < 1.0 { (small, large) } else { (large, small) };
        let product = first / c * last.__times_sign(a).__times_sign(b);
        unless_void(product, is_negligible(small) | c.is_infinite(), !large.is_finite() | is_pole(c))
    }

    /// The product of two extended-range numbers.
    #[reduce(identity = X::ONE)]
    pub fn extended_product<X: Extended>(a: X, b: X) -> X { a.__times(b).__normalized() }

    /// Their sum.
    #[reduce(identity = X::ZERO)]
    pub fn extended_sum<X: Extended>(a: X, b: X) -> X { a.__plus(b).__normalized() }

    /// The derivative of `tanh`. As `1 - tanh(x)²` it would cancel.
    pub fn sech_squared<G: Float>(x: G) -> G {
        let small = (-2.0 * x.abs()).exp();
        4.0 * small / ((1.0 + small) * (1.0 + small))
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
