//! The body language keeps Rust's meaning on a device.

#![allow(unused_variables, reason = "not every kernel of a list uses all that comes before it")]

use tensor::prelude::*;

/// Every pair of these values, as a column and a row.
fn pairs<T: Element>(values: &[T]) -> (Tensor<T, R2>, Tensor<T, R2>) {
    let row = Tensor::from_vec([1, values.len()], values.to_vec()).unwrap();
    (row.t().to_owned(), row)
}

/// Checks expressions after some statements, in kernels of as many results as `fuse!` has.
macro_rules! each_agrees {
    ([$($name:ident),*] {$($before:tt)*} $a:expr, $b:expr, $c:expr, $d:expr, $e:expr, $f:expr, $g:expr, $h:expr, $($rest:expr,)+) => {
        each_agrees!([$($name),*] {$($before)*} $a, $b, $c, $d, $e, $f, $g, $h,);
        each_agrees!([$($name),*] {$($before)*} $($rest,)+);
    };
    ([$($name:ident),*] {$($before:tt)*} $($value:expr,)+) => {
        agree!($($name),* => fuse!($($before)* ($($value,)+)));
    };
}

macro_rules! integers {
    ($($name:ident: $ty:ty),*) => {$(
        #[test]
        fn $name() {
            let (low, high) = (<$ty>::MIN, <$ty>::MAX);
            let (x, y) = pairs(&[low, low + 1, low / 3, !0, !6, 0, 1, 2, 7, 100, high / 5, high - 1, high]);
            each_agrees!([x, y] { let d = if y == 0 { 3 } else { y }; let n = y as u32; }
                x.wrapping_add(y), x.wrapping_sub(y), x.wrapping_mul(y), x.wrapping_div(d), x.wrapping_rem(d),
                x.saturating_add(y), x.saturating_sub(y), x.saturating_mul(y), x.saturating_div(d), x.midpoint(y),
                x.overflowing_add(y).1, x.overflowing_sub(y).1, x.overflowing_mul(y).1, x.abs_diff(y), x.is_multiple_of(y),
                x.wrapping_shl(n), x.wrapping_shr(n), x.unbounded_shl(n), x.unbounded_shr(n), x.rotate_left(n),
                x.rotate_right(n), x.wrapping_pow(n % 200), x.saturating_pow(n % 200), (x & y | !x ^ y).max(x).min(y),
            );
            each_agrees!([x, y] { let d = if y == 0 || x == low { 3 } else { y }; let p = x.max(1); }
                x.div_euclid(d), x.rem_euclid(d), x.div_ceil(d), x.signum(), x.wrapping_neg(), x.unsigned_abs(),
                x.saturating_abs(), x.count_zeros(), x.leading_zeros(), x.trailing_zeros(), x.leading_ones(),
                x.swap_bytes(), x.reverse_bits(), p.isqrt(), p.ilog2(), p.ilog10(), (p / 2).next_power_of_two(),
                x.is_power_of_two(), x as f32, x as f16, x as bf16, x as u16, x as i64, x as bool,
            );
        }
    )*};
}

integers!(signed_bytes: i8, unsigned_words: u32, long_integers: i64, the_longest_integers: u128);

macro_rules! floats {
    ($($name:ident: $ty:ident),*) => {$(
        #[test]
        fn $name() {
            let (x, y) = pairs(&[$ty::NEG_INFINITY, -3e9, -2.5, -0.75, -0.0, 0.0, 1e-3, 0.5, 1.0, 7.0, 300.7, 1e20, $ty::INFINITY, $ty::NAN]);
            each_agrees!([x, y] {}
                x + y, x * y - 1.0, x / y, x % y, -x, x.powf(y), x.atan2(y), x.hypot(y), x.copysign(y), x.mul_add(y, x),
                x.min(y) + 0.0, x.max(y) + 0.0, x.minimum(y), x.clamp(-1.0, 2.0), x.rem_euclid(y), x.div_euclid(y),
                x.midpoint(y), x < y, x >= y, x != y, x.powi(3), x.powi(-2), x.signum(), x.fract(),
            );
            each_agrees!([x] {}
                x.sqrt(), x.cbrt(), x.exp(), x.exp2(), x.exp_m1(), x.ln(), x.ln_1p(), x.log2(), x.log10(), x.sin_cos().0,
                x.cos(), x.tan(), x.asin(), x.acos(), x.atan(), x.sinh(), x.cosh(), x.tanh(), x.asinh(), x.acosh(),
                x.atanh(), x.erf(), x.erfc(), x.to_degrees(),
            );
            each_agrees!([x] {}
                x as u8, x as i8, x as i32, x as u32, x as i64, x as u64, x as bool, x as f16, x as bf16, x as f32, x.floor(),
                x.ceil(), x.round(), x.round_ties_even(), x.abs().min(1e30).next_up().to_bits(),
                x.is_normal(), x.is_finite(), x.is_infinite(), x.is_sign_negative(), x.clamp(0.25, 9.0).gamma(),
            );
        }
    )*};
}

floats!(single_precision: f32, double_precision: f64);

#[test]
fn complex_numbers() {
    let (z, w) =
        pairs(&[(0.3, 0.4), (-2.0, 0.5), (1.5, -3.0), (-0.25, -0.5), (0.0, 2.0)].map(|(re, im)| Complex::new(re, im)));
    each_agrees!([z, w] {}
        z + w, z * w, z / w, 2.0 * z - 1.0, 3.0 / z, z / 4.0, z.powc(w), z.powf(1.5), z.powi(-3), z.inv(), z.conj(), z.abs(),
        z.to_polar().1, z == w, Complex::new(z.im, w.re), Complex::from_polar(z.re, w.im), z as Complex<f32>, z as f64,
    );
    each_agrees!([z] {}
        z.sqrt(), z.cbrt(), z.exp(), z.exp2(), z.ln(), z.log10(), z.sin(), z.cos(), z.tan(), z.sinh(), z.cosh(), z.tanh(),
        z.asin(), z.acos(), z.atan(), z.asinh(), z.acosh(), z.atanh(),
    );
}

const LIMIT: i32 = 90;

ufunc! {
    fn steps(start: i32) -> u32 {
        let mut n = start.max(1);
        let mut count = 0;
        loop {
            if n == 1 { return count; }
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            count += 1;
        }
    }

    fn kind(x: i32) -> u8 {
        match (x, x % 2 == 0) {
            (0 | 1, _) => b'a',
            (..-2, true) => 2,
            (LIMIT.., _) => 3,
            (2..=9, false) if x != 7 => 4,
            _ => match x { n @ 10..20 => n as u8, other => (other * 3) as u8 },
        }
    }

    fn nested(x: i32) -> i32 {
        let mut total = 0;
        'outer: for a in (0..=x.min(9)).rev() {
            for b in 0..a {
                if b == 2 { continue; }
                if a * b == 20 { continue 'outer; }
                if total > 150 { break 'outer; }
                total += a * b;
            }
        }
        for byte in 250..=u8::MAX { total += byte as i32; }
        let late;
        if x > 3 && total % 2 == 0 || x == -2 { late = 1; } else { late = -1; }
        total * late
    }

    fn exchange<T: Num>(a: &mut T, step: T, b: &mut T) -> T { (*a, *b) = (*b + step, *a); *a * *b }

    fn lend(x: i32) -> (i32, f32, f64) {
        let (mut a, mut b) = (x, 5);
        let product = exchange(&mut a, 2, &mut b);
        let mut z = Complex::new(1.0, x as f32);
        z.re += 0.1;
        let tenth = 0.1;
        (a * 100 + b + product, z.re * z.im, (tenth + 0.2) * x as f64 + 5_000_000_000u64 as f64)
    }

    fn epsilon_of<T: Float>(x: T) -> T { x * 0.0 + T::EPSILON as T }
}

#[test]
fn control_flow_calls_and_literals() {
    let x = Tensor::arange(-4, 100, 1);
    agree!(x => (steps(&x), kind(&x), nested(&x), lend(&x), epsilon_of(&x.cast::<f16>())));
    agree!(x => {
        let (mut a, mut b) = (x.to_owned(), x.flip(0).to_owned());
        (exchange(&mut a, 3, &mut b), a, b)
    });
}

#[test]
fn operators_that_the_user_writes_wrap() {
    for device in tensor_tests::devices() {
        let x = tensor![i32::MAX, i32::MIN].to(device).unwrap();
        let (sum, quotient, shifted) = fuse!((x + 1, x / -1, x << (x & 33)));
        assert_eq!(
            (sum, quotient, shifted),
            (tensor![i32::MIN, i32::MIN + 1], tensor![-i32::MAX, i32::MIN], tensor![-2, i32::MIN])
        );
    }
}

#[test]
fn many_operands_of_high_rank() {
    let x = Tensor::arange(0, 256, 1).into_shape([2; 8]);
    agree!(x => {
        let [a, b, c, d, e, f, g] = [1, 2, 3, 4, 5, 6, 7].map(|axis| x.swap_axes(0, axis));
        let [h, i, j, k, l] = [1, 2, 3, 4, 5].map(|axis| x.flip(axis));
        fuse!(a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + (h ^ i) + (j & k) - l)
    });
}
