use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2};

use tensor::prelude::*;
use tensor::ufuncs::*;

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

#[track_caller]
fn assert_near(name: &str, got: &[f64], expected: impl IntoIterator<Item = f64>, tolerance: f64) {
    let expected: Vec<_> = expected.into_iter().collect();
    let near = |(a, b): (&f64, &f64)| a == b || (a.is_nan() && b.is_nan()) || (a / b - 1.0).abs() <= tolerance;
    assert!(got.len() == expected.len() && got.iter().zip(&expected).all(near), "{name}: {got:?}, not {expected:?}");
}

#[test]
fn each_method_is_the_function_of_its_name() {
    let x = tensor![-2.5f64, -0.75, 0.0, 0.3, 1.5, 7.25, INFINITY, NAN];
    macro_rules! check {
        ($($name:ident)*; $($other:ident = $plain:expr),*) => {
            $(check!(@ $name f64::$name);)*
            $(check!(@ $other $plain);)*
        };
        (@ $name:ident $plain:expr) => {
            assert_near(stringify!($name), &x.$name().to_vec(), x.iter().copied().map($plain), 1e-13)
        };
    }
    check!(recip sqrt cbrt exp exp2 exp_m1 ln ln_1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh
        atanh floor ceil trunc round round_ties_even fract to_radians to_degrees abs signum;
        erf = libm::erf, erfc = libm::erfc, gamma = libm::tgamma, ln_gamma = libm::lgamma, square = |x| x * x);
    assert_near("sign", &x.sign().to_vec(), [-1.0, -1.0, 0.0, 1.0, 1.0, 1.0, 1.0, NAN], 0.0);
    assert_eq!([x.is_nan(), x.is_finite()], [x.map(|x| x.is_nan()), x.map(|x| x.is_finite())]);
    assert_eq!(x.is_infinite(), x.map(|x| x.is_infinite()));
    for n in -2..5 {
        assert_near("powi", &x.powi(n).to_vec(), x.iter().map(|x| x.powi(n)), 1e-15);
    }
    assert_near("powf", &x.powf(1.5).to_vec(), x.iter().map(|x| x.powf(1.5)), 1e-15);
    assert_near("atan2", &atan2(&x, 2.0).to_vec(), x.iter().map(|x| x.atan2(2.0)), 1e-15);
    assert_near("hypot", &hypot(&x, 1e200).to_vec(), x.iter().map(|x| x.hypot(1e200)), 1e-15);
    assert_eq!(copysign(2.0, -0.0), -2.0);
}

#[test]
fn extreme_arguments() {
    assert_eq!([tanh(50.0f32), exp(f32::NEG_INFINITY), exp(89.0f32), sqrt(0.0f32)], [1.0, 0.0, f32::INFINITY, 0.0]);
    assert_eq!(1.0 / tensor![0.0f64], tensor![INFINITY]);
    assert_near("sin", &[sin(1e20f64)], [1e20f64.sin()], 1e-15);
}

#[test]
fn activations_are_accurate_in_the_tails() {
    let x = tensor![-700.0f64, -20.0, -9.0, -1.0, -1e-9, 0.0, 0.5, 9.0, 800.0, NAN];
    let logistic = |x: f64| 1.0 / (1.0 + (-x).exp());
    assert_near("sigmoid", &x.sigmoid().to_vec(), x.iter().map(|&x| logistic(x)), 1e-15);
    assert_near("gelu", &x.gelu().to_vec(), x.iter().map(|x| x * 0.5 * libm::erfc(-x * FRAC_1_SQRT_2)), 1e-12);
    let approximation = x.iter().map(|x| x * logistic(2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))));
    assert_near("gelu_tanh", &x.gelu_tanh().to_vec(), approximation, 1e-12);
    let ends = tensor![-INFINITY, INFINITY, NAN];
    for result in [ends.relu(), ends.gelu(), ends.gelu_tanh()] {
        assert_near("ends", &result.to_vec(), [0.0, INFINITY, NAN], 0.0);
    }
    assert_near("sigmoid", &ends.sigmoid().to_vec(), [0.0, 1.0, NAN], 0.0);
}

#[test]
fn choices_propagate_nan() {
    let x = tensor![-1.0f64, 0.5, 3.0, NAN];
    assert_near("clamp", &x.clamp(0.0, 1.0).to_vec(), [0.0, 0.5, 1.0, NAN], 0.0);
    assert_near("maximum", &x.maximum(x.flip(0)).to_vec(), [NAN, 3.0, 3.0, NAN], 0.0);
    assert_near("minimum", &x.minimum(x.flip(0)).to_vec(), [NAN, 0.5, 0.5, NAN], 0.0);
}

#[test]
fn comparisons_and_logic() {
    let x = tensor![0.0f64, 1.0, 2.0, NAN];
    let bits = |flags: Tensor<bool, R1>| flags.iter().fold(0, |bits, &flag| bits << 1 | u8::from(flag));
    let compared = [eq(&x, 1.0), ne(&x, 1.0), lt(&x, 1.0), le(&x, 1.0), gt(&x, 1.0), ge(&x, 1.0)];
    assert_eq!(compared.map(bits), [0b0100, 0b1011, 0b1000, 0b1100, 0b0010, 0b0110]);
    let y = tensor![0.0, 0.0, 5.0, 5.0];
    let combined = [logical_and(&x, &y), logical_or(&x, &y), logical_xor(&x, &y), x.logical_not()];
    assert_eq!(combined.map(bits), [0b0011, 0b0111, 0b0100, 0b1000]);
    assert_eq!(select(x.is_nan(), -1.0, &x), tensor![0.0, 1.0, 2.0, -1.0]);
}

#[test]
fn integer_functions() {
    let counts = tensor![0i64, 2, 64, -1, 1 << 32];
    assert_eq!(shl(3, &counts), tensor![3, 12, 0, 0, 0]);
    assert_eq!(shr(-8, &counts), tensor![-8, -2, -1, -1, -1]);
    assert_eq!(tensor![3i64, 2, 2, -1].pow(&tensor![4, 64, -1, -3]), tensor![81, 0, 0, -1]);
    assert_eq!(tensor![0i64, 5, 20, -1, i64::MAX].factorial(), tensor![1, 120, (1..=20).product(), 0, 0]);
    let reals = tensor![4.0f64, 0.5, 171.0, -2.0, NAN].factorial();
    assert_near("factorial", &reals.to_vec(), [24.0, libm::tgamma(1.5), INFINITY, NAN, NAN], 1e-14);
    assert_eq!(bitand::reduce(tensor![7i64, 14], 0).item(), 6);
    assert_eq!(add::scan(tensor![200u8, 100], 0), tensor![200, 44]);
}

#[test]
fn complex_parts_are_real() {
    let z = tensor![Complex::new(3.0f64, -4.0), Complex::I];
    assert_eq!([z.re(), z.im(), z.abs()], [tensor![3.0, 0.0], tensor![-4.0, 1.0], tensor![5.0, 1.0]]);
    assert_eq!((z.arg()[[1]], z.conj()[[0]]), (FRAC_PI_2, Complex::new(3.0, 4.0)));
}

#[test]
fn bodies_call_the_built_in_ufuncs() {
    let x = tensor![-1.0f64, 2.0];
    assert_eq!(fuse!(select(gt(x, 0.0), sigmoid(x - 2.0), abs(x))), tensor![1.0, 0.5]);
    assert_eq!(comprehend!(maximum(relu(x[i]) for i)), 2.0);
}

#[test]
fn casts_are_as_and_round_once() {
    let x = tensor![[-1.5f64, 2.9], [1e10, NAN]];
    assert_eq!(x.t().cast::<i32>(), x.t().map(|&x| x as i32));
    assert_eq!(tensor![-1i32, 256].cast::<u8>(), tensor![255, 0]);
    assert_eq!(tensor![1.0 + 2f64.powi(-11) + 2f64.powi(-40)].cast::<f16>().item(), f16::ONE + f16::EPSILON);
    let (tie, above) = ((1i64 << 60) + (1 << 52), 2f64.powi(60) + 2f64.powi(53));
    let rounded = tensor![tie, tie + 1, -tie - 1, 0].cast::<bf16>().map(|x| x.to_f64());
    assert_eq!(rounded, tensor![2f64.powi(60), above, -above, 0.0]);
}
