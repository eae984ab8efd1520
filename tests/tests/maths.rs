//! The library's own maths functions, against `std` and `libm`, with and without fused multiply-adds.

use std::f64::consts::{FRAC_PI_2, LN_2, LN_10, PI};

use tensor::__private::Isa;
use tensor::__private::elementary::{self as real, Ieee, complex};
use tensor::Complex;

type Unary<F> = fn(Isa, F) -> F;
type Binary<F> = fn(Isa, F, F) -> F;
type Exact = Complex<f64>;

const ISAS: [Isa; 2] = [Isa { fma: true }, Isa { fma: false }];
const INF: f64 = f64::INFINITY;

/// SplitMix64.
struct Random(u64);

impl Random {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// Uniform from -1 to 1.
    fn unit(&mut self) -> f64 {
        self.bits() as i64 as f64 / i64::MAX as f64
    }

    /// Any bit pattern, or a value where some function changes quickly.
    fn value<F: Ieee>(&mut self) -> F {
        let unit = self.unit();
        F::of(match self.bits() % 8 {
            0 | 1 => return F::with_bits(F::word(self.bits())),
            2 => unit * 1.5,
            3 => unit * 10.0,
            4 => unit * 30.0,
            5 => unit * 1.2 * F::MAX.widen().ln(),
            6 => 1.0 + unit * (self.unit().abs() * -16.0).exp(),
            _ => unit * (self.unit() * 20.0).exp(),
        })
    }
}

fn specials<F: Ieee>() -> Vec<F> {
    let least = F::MIN_POSITIVE / F::WHOLE;
    let edges = [least, F::MIN_POSITIVE, F::WHOLE - F::HALF, F::WHOLE + F::ONE, F::WHOLE * F::TWO, F::MAX];
    let plain = [0.0, 0.5, 1.0, 2.0, 3.0, 50.0, 88.7, 89.0, 89.4, 709.7, 710.4, 1e20, 1e300, INF, f64::NAN];
    edges.into_iter().chain(plain.map(F::of)).flat_map(|x| [x, -x]).collect()
}

/// The error in units of the last place of `want`, or of `floor` if that is larger. It is infinite for a wrong sign,
/// NaN or infinity.
fn ulps<F: Ieee>(got: F, want: f64, floor: f64) -> f64 {
    let (got, rounded) = (got.widen(), F::of(want).widen());
    if got.is_nan() && want.is_nan() || got.to_bits() == rounded.to_bits() {
        return 0.0;
    }
    if !got.is_finite() || !rounded.is_finite() || got.is_sign_negative() != want.is_sign_negative() {
        return INF;
    }
    let size = want.abs().max(floor).max(F::MIN_POSITIVE.widen());
    (got - want).abs() / f64::from_bits(size.to_bits() & INF.to_bits()) * F::WHOLE.widen()
}

#[track_caller]
fn check<F: Ieee>(name: &str, ours: Unary<F>, reference: fn(f64) -> f64, bound: f64, inputs: &[F]) {
    for &x in inputs {
        let want = reference(x.widen());
        // Among its negative zeros, `ln_gamma` promises only an absolute error.
        let floor = if name == "ln_gamma" && x < F::ZERO { 1.0 } else { 0.0 };
        for isa in ISAS {
            let (x, got) = (x.widen(), ours(isa, x));
            let error = ulps(got, want, floor);
            assert!(error <= bound, "{name}({x:e}) = {:e}, not {want:e}: {error} ulp, {isa:?}", got.widen());
        }
    }
}

macro_rules! against {
    ($($name:ident $reference:expr),* $(,)?) => {
        [$((stringify!($name), real::$name as _, $reference as _)),*]
    };
}

fn unary_sweep<F: Ieee>() {
    let mut random = Random(1);
    let inputs: Vec<F> = specials().into_iter().chain((0..10_000).map(|_| random.value())).collect();
    let functions: [(&str, Unary<F>, _); _] = against! {
        exp f64::exp, exp2 f64::exp2, exp_m1 f64::exp_m1, ln f64::ln, ln_1p f64::ln_1p, log2 f64::log2,
        log10 f64::log10, sin f64::sin, cos f64::cos, tan f64::tan, asin f64::asin, acos f64::acos, atan f64::atan,
        sinh f64::sinh, cosh f64::cosh, tanh f64::tanh, asinh libm::asinh, atanh libm::atanh, cbrt f64::cbrt,
        acosh |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }, erf libm::erf, erfc libm::erfc,
    };
    for (name, ours, reference) in functions {
        check(name, ours, reference, 4.0, &inputs);
    }
    // In `f64` the reference is itself several ulp out.
    let bound = if F::SINGLE { 10.0 } else { 16.0 };
    check("gamma", real::gamma, libm::tgamma, bound, &inputs);
    check("ln_gamma", real::ln_gamma, libm::lgamma, bound, &inputs);
}

fn binary_sweep<F: Ieee>() {
    let mut random = Random(2);
    let mut inputs: Vec<(F, F)> =
        specials().into_iter().flat_map(|x| specials().into_iter().map(move |y| (x, y))).collect();
    for _ in 0..4_000 {
        let x = random.value::<F>();
        // Large finite powers magnify the logarithm's error the most.
        let finite_power = random.unit() * 1.1 * F::MAX.widen().ln() / x.widen().abs().ln();
        inputs.extend([(x, random.value()), (x.abs(), F::of(finite_power)), (x, F::of(finite_power.round()))]);
    }
    type Reference = fn(f64, f64) -> f64;
    let functions: [(&str, Binary<F>, Reference); _] =
        against!(powf f64::powf, atan2 f64::atan2, hypot f64::hypot, log f64::log);
    for (name, ours, reference) in functions {
        for (&(x, y), isa) in inputs.iter().flat_map(|input| ISAS.map(|isa| (input, isa))) {
            let (x, y, got) = (x.widen(), y.widen(), ours(isa, x, y));
            let want = reference(x, y);
            assert!(ulps(got, want, 0.0) <= 4.0, "{name}({x:e}, {y:e}) = {:e}, not {want:e}, {isa:?}", got.widen());
        }
    }
}

fn hard_angles<F: Ieee>() {
    let mut random = Random(3);
    let multiples = (1..300).chain((0..500).map(|_| random.bits() >> 42)).map(|n| n as f64 * FRAC_PI_2);
    let mut angles: Vec<F> = multiples.map(F::of).collect();
    // Each exponent reads its own digits of 2/π.
    angles.extend((0..=F::BIAS as i64).flat_map(|n| [1.0, 1.5 + random.unit() / 2.0].map(|m| F::of(m) * F::two_to(n))));
    // The `f32` and the `f64` that lie closest to a multiple of π/2.
    angles.extend([16367173.0 * 2f64.powi(72), 6381956970095103.0 * 2f64.powi(797)].map(F::of));
    check("sin", |isa, x| real::sin_cos(isa, x).0, libm::sin, 4.0, &angles);
    check("cos", |isa, x| real::sin_cos(isa, x).1, libm::cos, 4.0, &angles);
    check("tan", real::tan, libm::tan, 4.0, &angles);
}

fn exact_results<F: Ieee>() {
    for isa in ISAS {
        let unary = |name: &str, f: Unary<F>, x: f64, want: f64| {
            assert_eq!(f(isa, F::of(x)).widen(), F::of(want).widen(), "{name}({x}), {isa:?}");
        };
        for f in [real::exp, real::exp2, real::cos, real::cosh, real::erfc] {
            unary("a function that starts at 1", f, 0.0, 1.0);
        }
        for f in [real::ln, real::log2, real::log10, real::acos, real::acosh, real::ln_gamma] {
            unary("a function with a root at 1", f, 1.0, 0.0);
        }
        unary("ln_gamma", real::ln_gamma, 2.0, 0.0);
        unary("tanh", real::tanh, 50.0, 1.0);
        unary("erf", real::erf, -7.0, -1.0);
        unary("erfc", real::erfc, -INF, 2.0);
        unary("exp_m1", real::exp_m1, -INF, -1.0);
        unary("asin", real::asin, 1.0, FRAC_PI_2);
        unary("acos", real::acos, 0.0, FRAC_PI_2);
        unary("acos", real::acos, -1.0, PI);
        unary("atan", real::atan, 1.0, PI / 4.0);
        unary("atan", real::atan, INF, FRAC_PI_2);
        for (y, x) in [(0.0, -1.0), (-0.0, -0.0), (1.0, 0.0), (1.0, -0.0), (INF, INF), (INF, -INF), (-1.0, -INF)] {
            assert_eq!(real::atan2(isa, F::of(y), F::of(x)).widen(), F::of(y.atan2(x)).widen(), "atan2({y}, {x})");
        }
        assert_eq!(real::hypot(isa, F::of(3.0), F::of(4.0)).widen(), 5.0);
        assert_eq!(real::log(isa, F::of(8.0), F::TWO).widen(), 3.0);

        for n in 1 - (F::BIAS as i32 + F::FRACTION as i32)..=F::BIAS as i32 {
            let power = libm::scalbn(1.0, n);
            unary("exp2", real::exp2, n.into(), power);
            unary("log2", real::log2, power, n.into());
            assert_eq!(real::powf(isa, F::TWO, F::of(n.into())).widen(), power, "2^{n}");
        }
        let representable = |n: &u128| F::of(*n as f64).widen() as u128 == *n;
        for (n, power) in (0..).map(|n| 10u128.pow(n)).take_while(representable).enumerate() {
            unary("log10", real::log10, power as f64, n as f64);
        }
        for (n, factorial) in (0..).map(|n| (1..=n).product::<u128>()).take_while(representable).enumerate() {
            unary("gamma", real::gamma, n as f64 + 1.0, factorial as f64);
        }
        for base in 2..=255u32 {
            let x = f64::from(base);
            unary("cbrt", real::cbrt, -x * x * x, -x);
            assert_eq!(real::powf(isa, F::of(x * x), F::HALF).widen(), x);
            for (n, power) in
                (0..30).map_while(|n| u128::from(base).checked_pow(n)).take_while(representable).enumerate()
            {
                let want = if n % 2 == 0 { power as f64 } else { -(power as f64) };
                assert_eq!(real::powf(isa, F::of(-x), F::of(n as f64)).widen(), want, "(-{x})^{n}, {isa:?}");
            }
        }
    }
}

fn narrow<F: Ieee>(z: Exact) -> Complex<F> {
    Complex::new(F::of(z.re), F::of(z.im))
}

fn widen<F: Ieee>(z: Complex<F>) -> Exact {
    Complex::new(z.re.widen(), z.im.widen())
}

fn complex_sweep<F: Ieee>() {
    macro_rules! same_names {
        ($($name:ident)*) => { [$((stringify!($name), complex::$name as _, |z: Exact| z.$name())),*] };
    }
    type Reference = fn(Exact) -> Exact;
    let functions: [(&str, Unary<Complex<F>>, Reference); _] = same_names! {
        exp exp2 ln log2 log10 sqrt cbrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    };
    // The reference uses textbook formulas, which lose digits in `f64`.
    let tolerance = if F::SINGLE { 4.0 * f64::from(f32::EPSILON) } else { 1e-12 };
    let mut random = Random(4);
    for isa in ISAS.repeat(300) {
        let mut point = || narrow::<F>(Complex::new(random.unit(), random.unit()) * 3.0);
        let (z, w) = (point(), point());
        let (a, b) = (widen(z), widen(w));
        let close = |name: &str, got: Complex<F>, want: Exact, slack: f64| {
            let got = widen(got);
            assert!((got - want).norm() <= slack * tolerance * want.norm(), "{name} at {a}, {b}: {got}, not {want}");
        };
        for (name, ours, reference) in functions {
            close(name, ours(isa, z), reference(a), 1.0);
        }
        close("recip", complex::recip(isa, z), a.inv(), 1.0);
        close("div", complex::div(isa, z, w), a / b, 1.0);
        close("from_polar", complex::from_polar(isa, complex::norm(isa, z), complex::arg(isa, z)), a, 1.0);
        close("powf", complex::powf(isa, z, w.re), a.powf(b.re), 1.0 + b.re.abs());
        close("powc", complex::powc(isa, z, w), a.powc(b), 1.0 + (a.ln() * b).norm());
    }
}

/// Checks each part by itself, signs of zeros included.
#[track_caller]
fn parts<F: Ieee>(f: impl Fn(Isa, Complex<F>) -> Complex<F>, z: (f64, f64), want: (f64, f64)) {
    for isa in ISAS {
        let got = f(isa, narrow(Complex::new(z.0, z.1)));
        let error = ulps(got.re, want.0, 0.0).max(ulps(got.im, want.1, 0.0));
        assert!(error <= 4.0, "at {z:?}: {:?}, not {want:?}, {isa:?}", widen(got));
    }
}

fn branch_cuts<F: Ieee>() {
    let (acosh_2, atanh_half) = (libm::acosh(2.0), libm::atanh(0.5));
    for side in [1.0, -1.0] {
        let zero = 0.0 * side;
        parts::<F>(complex::sqrt, (-4.0, zero), (0.0, 2.0 * side));
        parts::<F>(complex::cbrt, (-8.0, zero), (1.0, 3f64.sqrt() * side));
        parts::<F>(complex::ln, (-1.0, zero), (0.0, PI * side));
        parts::<F>(complex::log10, (-100.0, zero), (2.0, PI / LN_10 * side));
        parts::<F>(complex::asin, (2.0, zero), (FRAC_PI_2, acosh_2 * side));
        parts::<F>(complex::asin, (-2.0, zero), (-FRAC_PI_2, acosh_2 * side));
        parts::<F>(complex::acos, (2.0, zero), (0.0, -acosh_2 * side));
        parts::<F>(complex::acos, (-2.0, zero), (PI, -acosh_2 * side));
        parts::<F>(complex::atan, (zero, 2.0), (FRAC_PI_2 * side, atanh_half));
        parts::<F>(complex::asinh, (zero, -2.0), (acosh_2 * side, -FRAC_PI_2));
        parts::<F>(complex::acosh, (-2.0, zero), (acosh_2, PI * side));
        parts::<F>(complex::acosh, (0.5, zero), (0.0, PI / 3.0 * side));
        parts::<F>(complex::atanh, (-2.0, zero), (-atanh_half, FRAC_PI_2 * side));
    }
}

fn complex_extremes<F: Ieee>() {
    let (max, least) = (F::MAX.widen(), (F::MIN_POSITIVE / F::WHOLE).widen());
    let over = |re: f64, im: f64| move |isa, z| complex::div(isa, z, narrow::<F>(Complex::new(re, im)));
    parts(over(max, max), (max, max / 2.0), (0.75, -0.25));
    parts(over(least * 2.0, least), (least * 3.0, least * 4.0), (2.0, 1.0));
    parts(over(0.0, 0.0), (1.0, -1.0), (INF, -INF));
    parts(over(INF, INF), (2.0, 1.0), (0.0, -0.0));

    let ln_diagonal = max.ln() + LN_2 / 2.0;
    parts::<F>(complex::ln, (max, max), (ln_diagonal, PI / 4.0));
    parts::<F>(complex::ln, (least, 0.0), (least.ln(), 0.0));
    parts::<F>(complex::ln, (1.0, 2f64.powi(-40)), (2f64.powi(-81), 2f64.powi(-40)));
    parts::<F>(complex::ln, (-0.0, 0.0), (-INF, PI));
    parts::<F>(complex::sqrt, (0.0, max), ((max / 2.0).sqrt(), (max / 2.0).sqrt()));
    parts::<F>(complex::sqrt, (-least, 0.0), (0.0, least.sqrt()));
    parts::<F>(complex::sqrt, (f64::NAN, -INF), (INF, -INF));
    parts::<F>(complex::asinh, (max, max), (ln_diagonal + LN_2, PI / 4.0));
    parts::<F>(complex::acos, (-INF, INF), (0.75 * PI, -INF));
    parts::<F>(complex::atanh, (1.0, 0.0), (INF, 0.0));
    parts::<F>(complex::atanh, (1.0, least), ((LN_2 - least.ln()) / 2.0, PI / 4.0));
    parts::<F>(complex::atanh, (max, 1.0), (1.0 / max, FRAC_PI_2));
    parts::<F>(complex::tanh, (1000.0, 1.0), (1.0, 0.0));
    parts::<F>(complex::cosh, (-2000.0, 0.0), (INF, -0.0));
    parts::<F>(complex::exp, (INF, -0.0), (INF, -0.0));
    parts::<F>(complex::exp, (-INF, INF), (0.0, 0.0));

    // The length overflows, and the parts do not.
    let x = F::of(max.ln() + 0.125).widen();
    let root = (x / 2.0).exp();
    parts::<F>(complex::exp, (x, 0.75), (root * 0.75f64.cos() * root, root * 0.75f64.sin() * root));

    let to = |re: f64, im: f64| move |isa, z| complex::powc(isa, z, narrow::<F>(Complex::new(re, im)));
    parts(to(0.0, 0.0), (0.0, 0.0), (1.0, 0.0));
    parts(to(2.0, 1.0), (0.0, 0.0), (0.0, 0.0));
    parts(|isa, z| complex::powf(isa, z, F::ZERO), (f64::NAN, 1.0), (1.0, 0.0));
    parts(|isa, z| complex::powf(isa, z, F::TWO), (3.0, 0.0), (9.0, 0.0));
}

macro_rules! for_both_types {
    ($($test:ident)*) => {$(
        mod $test {
            #[test]
            fn f32() {
                super::$test::<f32>();
            }

            #[test]
            fn f64() {
                super::$test::<f64>();
            }
        }
    )*};
}

for_both_types!(unary_sweep binary_sweep hard_angles exact_results complex_sweep branch_cuts complex_extremes);
