//! The element types, as the oracle sees them.

use fastrand::Rng;
use tensor::prelude::*;

/// An element that can be made at random and compared with the oracle.
pub trait Value: Element {
    /// What the oracle computes in.
    type Wide: Copy + Into<Complex<f64>>;
    /// The error allowed in a result, relative to one more than its magnitude.
    const TOLERANCE: f64;
    /// What surrounds an operand. No random value is like it, so reading it spoils a result.
    const GUARD: Self;

    /// The same number.
    fn wide(self) -> Self::Wide;
    /// A small number. Floats use all their bits, so that the order of a sum shows in its result.
    fn random(rng: &mut Rng) -> Self;
}

macro_rules! values {
    ($($ty:ty: $wide:ty, $tolerance:expr, $guard:expr, |$value:ident| $widen:expr, |$rng:ident| $random:expr;)*) => {$(
        impl Value for $ty {
            type Wide = $wide;
            const TOLERANCE: f64 = $tolerance;
            const GUARD: Self = $guard;

            fn wide(self) -> $wide {
                let $value = self;
                $widen
            }

            fn random($rng: &mut Rng) -> Self {
                $random
            }
        }
    )*};
}

macro_rules! integers {
    ($($ty:ident $range:expr),*) => {
        values! { $($ty: f64, 0.0, 101, |x| x as f64, |rng| rng.$ty($range);)* }
    };
}

integers!(u8 0..10, u32 0..10, u64 0..10, usize 0..10, i8 -9..10, i16 -9..10, i32 -9..10, i64 -9..10, i128 -9..10);

values! {
    bool: f64, 0.0, true, |x| x.into(), |rng| rng.bool();
    f16: f64, 6e-4, f16::NAN, |x| x.into(), |rng| f16::from_f64(f64::random(rng));
    bf16: f64, 4.1e-3, bf16::NAN, |x| x.into(), |rng| bf16::from_f64(f64::random(rng));
    f32: f64, 1e-4, f32::NAN, |x| x.into(), |rng| f64::random(rng) as f32;
    f64: f64, 1e-10, f64::NAN, |x| x, |rng| 2.0 * rng.f64() - 1.0;
    Complex<f32>: Complex<f64>, 1e-4, Complex::new(f32::NAN, f32::NAN),
        |z| Complex::new(z.re.into(), z.im.into()), |rng| Complex::new(f32::random(rng), f32::random(rng));
    Complex<f64>: Complex<f64>, 1e-10, Complex::new(f64::NAN, f64::NAN),
        |z| z, |rng| Complex::new(f64::random(rng), f64::random(rng));
}
