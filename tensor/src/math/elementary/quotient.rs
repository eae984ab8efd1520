//! Division by way of the divisor's reciprocal, which a compiler works out once if the divisor is constant.

use super::Ieee;

/// `dividend / divisor`, to the bit, in three multiplications. Vectors are divided several times more slowly.
///
/// The first product is within two ulp, and one correction by its remainder always rounds it rightly (Brisebarre,
/// Muller and Raina, 2004), as long as no step leaves the normal range. So the dividend has to be zero, or from
/// 2⁻⁶⁰ to 2¹⁰⁰ in magnitude. A divisor that is not from 2⁻²⁴ to 2²⁴ is simply divided by.
#[inline(always)]
pub fn by_reciprocal<F: Ieee>(dividend: F, divisor: F) -> F {
    let (size, limit) = (divisor.abs(), F::of(f64::from(1 << 24)));
    let reciprocal = F::ONE / size;
    // Dividing by a power of two is one multiplication already.
    let is_power = size.bits() << (F::WIDTH - F::FRACTION) == F::word(0);
    if is_power || !(size <= limit && reciprocal <= limit) {
        return dividend / divisor;
    }
    let estimate = dividend * reciprocal;
    // These signs keep that of a zero.
    let excess = estimate.mul_add(size, -dividend);
    (-excess).mul_add(reciprocal, estimate).times_sign(divisor)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For an odd divisor of that many bits, the dividends of as many whose quotients are nearest to a tie.
    fn hardest(divisor: u128, bits: u32) -> impl Iterator<Item = u128> {
        // Such a quotient is an odd `n / 2^shift`, where `n * divisor` is next to a multiple of `2^shift`.
        let inverse = (0..6).fold(divisor, |x, _| x.wrapping_mul(2u128.wrapping_sub(x.wrapping_mul(divisor))));
        let misses = [1u128, 3, 5].into_iter().flat_map(|miss| [miss, miss.wrapping_neg()]);
        let dividends = misses.flat_map(move |miss| {
            [bits, bits + 1].map(|shift| {
                let tie = (miss.wrapping_mul(inverse) % (1 << shift)) | (1 << bits);
                (tie * divisor + (1 << (shift - 1))) >> shift
            })
        });
        dividends.filter(move |dividend| dividend >> bits == 0)
    }

    macro_rules! is_division {
        ($($name:ident: $ty:ty;)*) => {$(
            #[test]
            fn $name() {
                let check = |a: $ty, b: $ty| {
                    let (ours, plain) = (by_reciprocal(a, b), a / b);
                    assert!(ours.to_bits() == plain.to_bits() || (ours.is_nan() && plain.is_nan()), "{a:e} / {b:e}");
                };
                let (bits, mut rng) = (<$ty>::MANTISSA_DIGITS, fastrand::Rng::with_seed(1));
                let scaled = |value: u128, exponent: i32| value as $ty * <$ty>::powi(2.0, exponent + 1 - bits as i32);
                for round in 0..if cfg!(miri) { 20 } else { 20_000 } {
                    let divisor = if round == 0 { (1 << bits) - 1 } else { rng.u128(1 << (bits - 1)..1 << bits) | 1 };
                    for dividend in hardest(divisor, bits) {
                        let [a, b] = [[-59, 0, 99], [-24, 0, 23]].map(|exponents| exponents[rng.usize(..3)]);
                        check(scaled(dividend, a), scaled(divisor, b) * if rng.bool() { 1.0 } else { -1.0 });
                    }
                }
                for divisor in [0.0, 1e-44, 1e-30, 0.1, 4.0, 255.0, 1e30, <$ty>::MAX, <$ty>::INFINITY, <$ty>::NAN] {
                    for dividend in [0.0, 1e-18, 7.0, 1e30] {
                        [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]]
                            .into_iter()
                            .for_each(|[a, b]| check(a * dividend, b * divisor));
                    }
                }
            }
        )*};
    }

    is_division! {
        it_is_division_in_single_precision: f32;
        it_is_division_in_double_precision: f64;
    }
}
