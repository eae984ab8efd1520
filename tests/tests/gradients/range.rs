//! Derivatives over the whole range of each type, against closed forms that neither overflow nor cancel.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, PI};

use tensor::prelude::*;
use tensor::ufuncs::{atan2, hypot, sigmoid};

use crate::{Inputs, gradient};

type Slope = fn(f64) -> f64;

fn to_f64<T: Float>(values: &[T]) -> Vec<f64> {
    Tensor::from(values.to_vec()).cast().to_vec()
}

/// Each binade, the arguments at which exponentials overflow and underflow, and the edges of domains, with both signs.
struct Sweep<T> {
    x: Var<T, R1>,
    largest: f64,
    /// The errors that are allowed, relative and absolute.
    rtol: f64,
    atol: f64,
}

impl<T: Float> Sweep<T> {
    fn on_each_device() -> impl Iterator<Item = Self> {
        let [epsilon, least, largest] = to_f64(&[T::EPSILON, T::MIN_POSITIVE, T::MAX])[..] else { unreachable!() };
        let (mut rng, mut points) = (fastrand::Rng::with_seed(1), vec![0.0, 1.0 - epsilon, 1.0 + epsilon, largest]);
        let binades = std::iter::successors(Some(least * epsilon), |power| Some(2.0 * power));
        points
            .extend(binades.take_while(|power| *power < largest).flat_map(|low| [low, low * (1.0 + 0.9 * rng.f64())]));
        for edge in [largest.ln(), least.ln()] {
            let near = (-20..40).map(|step| edge.abs() + 0.4 * f64::from(step));
            points.extend(near.flat_map(|x| [x, x / 2.0, x / 10.0, (2.0 * x.abs()).sqrt()]));
        }
        let x = Tensor::from(Vec::from_iter(points.into_iter().flat_map(|x| [x, -x]))).cast::<T>();
        let rtol = (2.0 * epsilon).max(1000.0 * epsilon.min(f32::EPSILON.into()));
        let atol = if size_of::<T>() == 2 { least * epsilon } else { least / 100.0 };
        Inputs::on_each_device().map(move |inputs| Self {
            x: inputs.put(x.clone()).require_grad(),
            largest,
            rtol,
            atol,
        })
    }

    /// Checks wherever the value and the true slope are finite. `slope` gives that, and the size of what cancels in it.
    #[track_caller]
    fn compare(&self, name: &str, y: &Var<T, R1>, slope: &dyn Fn(f64) -> (f64, f64)) {
        let [xs, values, slopes] =
            [self.x.value().to_vec(), y.value().to_vec(), gradient(y, &self.x)].map(|all| to_f64(&all));
        let (mut checked, mut wrong) = (0, Vec::new());
        for ((x, value), got) in xs.into_iter().zip(values).zip(slopes) {
            let (want, cancels) = slope(x);
            if value.is_finite() && want.abs() < 0.99 * self.largest {
                checked += 1;
                let is_close = got.is_finite() && (got - want).abs() <= self.rtol * (want.abs() + cancels) + self.atol;
                wrong.extend((!is_close).then(|| format!("{got:e} for {want:e} at {x:e}")));
            }
        }
        let (ty, device, count) = (T::DTYPE, self.x.device(), wrong.len());
        wrong.truncate(8);
        assert!(checked > 20 && count == 0, "{name} of {ty} on {device}: {count} of {checked} are wrong: {wrong:#?}");
    }

    #[track_caller]
    fn exact(&self, name: &str, y: &Var<T, R1>, slope: Slope) {
        self.compare(name, y, &|x| (slope(x), 0.0));
    }
}

fn logistic(x: f64) -> f64 {
    x.min(0.0).exp() / (1.0 + (-x.abs()).exp())
}

fn logistic_slope(x: f64) -> f64 {
    logistic(x) * logistic(-x)
}

fn swish_slope(x: f64) -> f64 {
    logistic(x) + x * logistic_slope(x)
}

fn density(x: f64) -> f64 {
    (-0.5 * x * x).exp() / (2.0 * PI).sqrt()
}

fn gelu_slope(x: f64) -> f64 {
    0.5 * libm::erfc(-x / 2f64.sqrt()) + x * density(x)
}

fn gelu_tanh_slope(x: f64) -> f64 {
    let (x, scale) = (x.clamp(-100.0, 100.0), (8.0 / PI).sqrt());
    let inner = scale * (x + 0.044715 * x.powi(3));
    logistic(inner) + x * scale * (1.0 + 3.0 * 0.044715 * x * x) * logistic_slope(inner)
}

fn digamma(x: f64) -> f64 {
    if x < 0.0 {
        return digamma(1.0 - x) - PI / (PI * (x - x.round())).tan();
    }
    let z = x + 200.0;
    z.ln() - 0.5 / z - z.powi(-2) / 12.0 + z.powi(-4) / 120.0 - (0..200).map(|k| 1.0 / (x + f64::from(k))).sum::<f64>()
}

fn rules<T: Float>() {
    for sweep in Sweep::<T>::on_each_device() {
        let x = &sweep.x;
        macro_rules! each {
            ($($name:ident: $slope:expr,)*) => { $(sweep.exact(stringify!($name), &x.$name(), $slope);)* };
        }
        each! {
            abs: |x| if x == 0.0 { 0.0 } else { x.signum() },
            square: |x| 2.0 * x,
            recip: |x| -1.0 / x / x,
            sqrt: |x| 0.5 / x.sqrt(),
            cbrt: |x| 1.0 / (3.0 * x.cbrt().powi(2)),
            exp: f64::exp,
            exp2: |x| LN_2 * x.exp2(),
            exp_m1: f64::exp,
            ln: f64::recip,
            ln_1p: |x| 1.0 / (1.0 + x),
            log2: |x| 1.0 / LN_2 / x,
            log10: |x| 1.0 / LN_10 / x,
            sin: f64::cos,
            cos: |x| -x.sin(),
            tan: |x| x.cos().powi(-2),
            asin: |x| 1.0 / (1.0 - x).sqrt() / (1.0 + x).sqrt(),
            acos: |x| -1.0 / (1.0 - x).sqrt() / (1.0 + x).sqrt(),
            sinh: f64::cosh,
            cosh: f64::sinh,
            tanh: |x| 1.0 / x.cosh() / x.cosh(),
            asinh: |x| 1.0 / x.hypot(1.0),
            acosh: |x| 1.0 / (x - 1.0).sqrt() / (x + 1.0).sqrt(),
            atanh: |x| 1.0 / (1.0 - x) / (1.0 + x),
            erf: |x| FRAC_2_SQRT_PI * (-x * x).exp(),
            erfc: |x| -FRAC_2_SQRT_PI * (-x * x).exp(),
            sigmoid: logistic_slope,
        }
        let tiny = 100.0 * sweep.atol / sweep.rtol;
        sweep.compare("atan", &x.atan(), &|x| (1.0 / x.hypot(1.0) / x.hypot(1.0), tiny));
        sweep.compare("gelu", &x.gelu(), &|x| (gelu_slope(x), density(x) * (1.0 + x.abs()) + tiny));
        sweep.compare("gelu_tanh", &x.gelu_tanh(), &|x| (gelu_tanh_slope(x), density(x) + tiny));
        sweep.compare("ln_gamma", &x.ln_gamma(), &|x| (digamma(x), 1.0));
        sweep.compare("gamma", &x.gamma(), &|x| (libm::tgamma(x) * digamma(x), libm::tgamma(x).abs() + tiny));
        for n in [-3, -1, 0, 2, 5] {
            sweep.compare("powi", &x.powi(n), &|x| (f64::from(n) * x.powf(f64::from(n - 1)), 0.0));
        }

        // Each argument of a function of two, beside a tiny, an ordinary and a huge other one.
        for other in [-0.9, 0.0, 0.9].map(|power| (sweep.largest.log2() * power).round().exp2() * 1.5) {
            let c = Tensor::scalar(other).cast::<T>().to(x.device()).unwrap().constant();
            sweep.compare("x / c", &(x / &c), &|_| (1.0 / other, 0.0));
            sweep.compare("c / x", &(&c / x), &|x| (-other / x / x, 0.0));
            sweep.compare("hypot", &hypot(x, &c), &|x| (x / x.hypot(other), 0.0));
            sweep.compare("atan2(x, c)", &atan2(x, &c), &|x| (other / x.hypot(other) / x.hypot(other), 0.0));
            sweep.compare("atan2(c, x)", &atan2(&c, x), &|x| (-other / x.hypot(other) / x.hypot(other), 0.0));
            sweep.compare("c.pow(x)", &c.pow(x), &|x| (other.powf(x) * other.ln(), tiny));
        }
        for power in [-1.5, -0.0078125, 0.25, 1.0, 2.5] {
            let c = Tensor::scalar(power).cast::<T>().to(x.device()).unwrap().constant();
            let slope = |x: f64| power * x.powf((power - 1.0) / 2.0) * x.powf((power - 1.0) / 2.0);
            sweep.compare("x.pow(c)", &x.pow(&c), &|x| (slope(x), 0.0));
        }
    }
}

#[test]
fn every_rule_in_single_precision() {
    rules::<f32>();
}

#[test]
fn every_rule_in_double_precision() {
    rules::<f64>();
}

ufunc! {
    #[grad]
    fn squared_exp<T: Float>(x: T) -> T { (2.0 * x).exp() }

    /// The formulas of [`NAIVE`], as a textbook has them.
    #[grad]
    fn naive<T: Float>(x: T, which: i32) -> T {
        match which {
            0 => x / (1.0 + (-x).exp()),
            1 => x.exp() / (1.0 + x.exp()),
            2 => 1.0 / (1.0 + (-10.0 * x).exp()),
            3 => (1.0 + (10.0 * x).exp()).ln() / 10.0,
            4 => x * (1.0 + x.exp()).ln().tanh(),
            5 => (x.exp() - (-x).exp()) / (x.exp() + (-x).exp()),
            6 => { let e = squared_exp(x); (e - 1.0) / (e + 1.0) }
            7 => if x > 0.0 { x } else { x.exp() - 1.0 },
            8 => 0.5 * x * (1.0 + (0.797_884_560_802_865_4 * (x + 0.044715 * x.powi(3))).tanh()),
            9 => (1.0 / (1.0 + (-x).exp())).ln(),
            10 => -sigmoid(x).ln(),
            11 => x.max(0.0) - 0.25 * x + (-x.abs()).exp().ln_1p(),
            12 => (10.0 * x).cosh().ln(),
            13 => x / (1.0 + x * x).sqrt(),
            14 => (-0.5 * x * x).exp() / 2.506_628_274_631_000_2,
            15 => (x.exp() + (2.0 * x).exp()).ln(),
            16 => 1.0 / (1.0 / x + 1.0 / x),
            _ => { let mut y = x; for _ in 0..2 { y = y.recip(); } y }
        }
    }
}

/// The name and the slope of each. Each formula has terms of the order of 1, which may cancel.
const NAIVE: [(&str, Slope); 18] = [
    ("swish", swish_slope),
    ("sigmoid", logistic_slope),
    ("steep sigmoid", |x| 10.0 * logistic_slope(10.0 * x)),
    ("softplus", |x| logistic(10.0 * x)),
    ("mish", |x| {
        let softplus = x.max(0.0) + (-x.abs()).exp().ln_1p();
        softplus.tanh() + x * logistic(x) / softplus.cosh().powi(2)
    }),
    ("tanh", |x| x.cosh().powi(-2)),
    ("tanh through a call", |x| x.cosh().powi(-2)),
    ("ELU", |x| x.min(0.0).exp()),
    ("GELU", gelu_tanh_slope),
    ("log-sigmoid", |x| logistic(-x)),
    ("cross-entropy", |x| -logistic(-x)),
    ("cross-entropy of logits", |x| logistic(x) - 0.25),
    ("log-cosh", |x| 10.0 * (10.0 * x).tanh()),
    ("inverse square root unit", |x| x.hypot(1.0).powi(-3)),
    ("Gaussian", |x| -x * density(x)),
    ("log-sum-exp", |x| 1.0 + logistic(x)),
    // Where a reciprocal overflows, these are constant.
    ("harmonic mean", |x| if x.abs() < 1e-38 { f64::NAN } else { 0.5 }),
    ("reciprocal twice", |x| if x.abs() < 1e-38 { f64::NAN } else { 1.0 }),
];

fn formulas<T: Float>() {
    for sweep in Sweep::<T>::on_each_device() {
        for (which, (name, slope)) in (0..).zip(NAIVE) {
            sweep.compare(name, &naive(&sweep.x, which), &|x| (slope(x), 1.0));
        }
    }
}

#[test]
fn naive_formulas() {
    formulas::<f32>();
    formulas::<f64>();
    formulas::<f16>();
    formulas::<bf16>();
}

#[test]
fn naive_formulas_in_each_notation() {
    for sweep in Sweep::<f32>::on_each_device() {
        let x = &sweep.x;
        let swishes = [
            fuse! { #[grad] x / (1.0 + (-x).exp()) },
            comprehend! { #[grad] [i] = x[i] / (1.0 + (-x[i]).exp()) },
            comprehend!(#[grad] let e[i] = (-x[i]).exp(); [i] = x[i] / (1.0 + e[i])),
            x / (1.0 + (-x).exp()),
        ];
        swishes.iter().for_each(|y| sweep.compare("swish", y, &|x| (swish_slope(x), 1.0)));
        sweep.compare("sigmoid", &(x.exp() / (1.0 + x.exp())), &|x| (logistic_slope(x), 1.0));
        sweep.compare("softplus", &(1.0 + (x * 10.0).exp()).ln(), &|x| (10.0 * logistic(10.0 * x), 1.0));
        sweep.compare("log-sigmoid", &(1.0 / (1.0 + (-x).exp())).ln(), &|x| (logistic(-x), 1.0));
        sweep.compare("ISRU", &(x / (1.0 + x * x).sqrt()), &|x| (x.hypot(1.0).powi(-3), 1.0));
        let constant = x.value().abs().maximum(1e-30).constant();
        sweep.compare("log of a quotient", &(&constant / x).ln(), &|x| (-1.0 / x, 0.0));

        // Rows of `x` and `x - 1`, whose shares are the same at any `x` that is not too large to subtract 1 from.
        let (rows, first) = (Var::stack(1, [x.clamp(-1e3, 1e3), x.detach() - 1.0]), logistic(1.0));
        let share = |slope: f64| move |x: f64| (if (-92.0..88.0).contains(&x) { slope } else { f64::NAN }, 0.0);
        let log_sum_exp = comprehend!(#[grad] [n] = sum(rows[n, d].exp() for d).ln());
        sweep.compare("log-sum-exp", &log_sum_exp, &share(first));
        let softmax = comprehend!(#[grad] [n] = rows[n, 0].exp() / sum(rows[n, d].exp() for d));
        sweep.compare("softmax", &softmax, &share(first * (1.0 - first)));

        // Where the squares are subnormal or zero, the value is inaccurate, and the slope need only be finite.
        let norms = [
            fuse! { #[grad] (x * x + x * x).sqrt() },
            comprehend!(#[grad] [i] = sum(x[i].powi(2) for d in 0..2).sqrt()),
            (x * x + x.square()).sqrt(),
        ];
        let slope = |x: f64| (2f64.sqrt() * x.signum(), if x.abs() < 1e-19 { 1e5 } else { 0.0 });
        norms.iter().for_each(|y| sweep.compare("norm", y, &slope));
    }
}

#[test]
fn a_sum_keeps_the_factors_that_bring_it_into_range() {
    for inputs in Inputs::on_each_device() {
        let (w, m) = (inputs.put(Tensor::scalar(1.0f32)).require_grad(), inputs.put(tensor![1e20f32; 4]));
        let y = comprehend!(#[grad] sum((w[] * 1e-11 * m[i]) * m[i] for i));
        assert_close!(gradient(&y, &w)[0], 4e29);
    }
}

#[test]
fn gradients_have_the_widest_type_that_they_pass_through() {
    ufunc! {
        #[grad]
        fn mixed(a: f32, b: f64) -> f64 { a as f64 * b.sqrt() }
    }
    for inputs in Inputs::on_each_device() {
        let (a, b) = (inputs.put(tensor![3.0f32]).require_grad(), inputs.put(tensor![1e-100f64]).require_grad());
        assert_close!(gradient(&mixed(&a, &b), &b)[0], 1.5e50, rtol = 1e-12);
        assert_close!(gradient(&fuse! { #[grad] a * b.ln() as f32 }.cast(), &b)[0], 3e100, rtol = 1e-12);
        let (_, second) = comprehend!(#[grad] let p[i] = a[i]; let q[i] = b[i].ln(); (p, q));
        assert_close!(gradient(&second, &b)[0], 1e100, rtol = 1e-12);
        assert_close!(gradient(&fuse! { #[grad] (100.0 * a as f64).exp().ln() as f32 }, &a)[0], 100.0);
    }
}
