//! Reads the recorded cases, and lays out their arguments.

use serde_json::Value as Json;
use tensor::prelude::*;
use tensor_tests::Value;
use tensor_tests::layout::{KINDS, Kind, Layout};

/// Any argument or result.
pub type Array = Tensor<Complex<f64>>;

pub struct Case {
    pub function: String,
    pub arguments: Vec<Array>,
    pub results: Vec<Array>,
    line: usize,
}

pub fn cases(lines: &str) -> Vec<Case> {
    let array = |parts: &Json| {
        let numbers = |n: usize| parts[n].as_str().unwrap_or("").split_whitespace().map(|x| x.parse().unwrap());
        let values = numbers(1).zip(numbers(2).chain(std::iter::repeat(0.0))).map(|(re, im)| Complex::new(re, im));
        let shape: Vec<usize> = serde_json::from_value(parts[0].clone()).unwrap();
        Tensor::from_vec(shape, values.collect()).unwrap()
    };
    let case = |(text, line)| {
        let (function, arguments, results): (String, Vec<Json>, Vec<Json>) = serde_json::from_str(text).unwrap();
        let [arguments, results] = [arguments, results].map(|arrays| arrays.iter().map(array).collect());
        Case { function, arguments, results, line }
    };
    let cases = Vec::from_iter(lines.lines().zip(1..).map(case));
    assert!(!cases.is_empty());
    cases
}

pub fn array<T: Element, R: Rank>(x: &TensorRef<T, R>) -> Array {
    Tensor::from_vec(x.shape().as_ref(), x.to_vec().into_iter().map(T::convert).collect()).unwrap()
}

/// Each layout on the CPU.
pub fn layouts() -> impl Iterator<Item = (Kind, Device)> {
    KINDS.into_iter().filter(|&kind| kind != Kind::Broadcast).map(|kind| (kind, Device::Cpu))
}

/// An argument among guards.
pub struct Placed<T>(Layout, Tensor<T>);

impl<T: Value> Placed<T> {
    pub fn view(&mut self) -> TensorViewMut<'_, T, Dyn> {
        self.0.select(&mut self.1)
    }
}

impl Case {
    pub fn argument<T: Element>(&self, n: usize) -> Tensor<T> {
        self.arguments[n].map(|&z| tensor::__private::Convert::convert(z))
    }

    pub fn number(&self, n: usize) -> f64 {
        self.arguments[n].item().re
    }

    pub fn placed<T: Value>(&self, n: usize, (kind, device): (Kind, Device)) -> Placed<T> {
        let x = self.argument::<T>(n);
        let layout = Layout::new(kind, &x.shape(), true, &mut fastrand::Rng::with_seed((self.line + n) as u64));
        let mut buffer = layout.buffer();
        layout.select(&mut buffer).iter_mut().zip(x).for_each(|(slot, element)| *slot = element);
        Placed(layout, buffer.to(device).unwrap())
    }

    #[track_caller]
    pub fn check(&self, results: &[Array], tolerance: f64) {
        assert_eq!(results.len(), self.results.len(), "{} on line {}", self.function, self.line);
        results.iter().zip(&self.results).for_each(|(ours, numpys)| self.compare(ours, numpys, tolerance));
    }

    /// NaN equals NaN. An error may be `tolerance` times one more than the magnitude.
    #[track_caller]
    pub fn compare(&self, ours: &Array, expected: &Array, tolerance: f64) {
        let agree = |(a, b): (&Complex<f64>, &Complex<f64>)| {
            a == b || a.is_nan() && b.is_nan() || b.is_finite() && (a - b).norm() <= tolerance * (1.0 + b.norm())
        };
        let is_same = ours.shape() == expected.shape() && ours.iter().zip(expected).all(agree);
        assert!(is_same, "{} on line {} gives\n{ours:?}\nand not\n{expected:?}", self.function, self.line);
    }
}
