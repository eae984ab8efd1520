//! Devices against the CPU. The every-layout tests of the other binaries run on them too.
//!
//! A test that has no device says that it is skipped.

#![forbid(unsafe_code)]

use tensor::prelude::*;

/// Asserts that an expression has the same value with these tensors on the CPU and on each device.
macro_rules! agree {
    ($($name:ident),* => $value:expr) => {
        let run = |device: Device| {
            $(let $name = TensorRef::to(&$name, device).unwrap();)*
            let mut seen = Vec::new();
            crate::Outcome::observe(&$value, device, &mut seen);
            seen
        };
        crate::compare(&run, stringify!($value));
    };
}

mod bodies;
mod compiler;
mod epilogues;
mod faults;
mod graphs;
mod kernels;
mod operations;
mod singles;
mod transfers;

/// Small whole numbers, whose sums are exact in any order.
fn whole<const N: usize, R: Rank>(shape: [usize; N]) -> Tensor<f32, R>
where
    [usize; N]: tensor::IntoShape<R>,
{
    Rng::seed(shape.iter().sum::<usize>() as u64).integers(shape, -9..10).cast()
}

/// Runs the calling test again in a process of its own, with these variables, where it calls `body`.
fn alone(variables: &[(&str, &str)], body: impl FnOnce()) {
    if std::env::var_os("TENSOR_TEST_ALONE").is_some() {
        return body();
    }
    if tensor_tests::devices().is_empty() {
        return;
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env("TENSOR_TEST_ALONE", "1");
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}\n{errors}");
}

/// A result's shape, its elements as text and as numbers, and how far apart two of those may be.
type Seen = (Vec<usize>, Vec<(String, Complex<f64>)>, f64);

trait Outcome {
    fn observe(&self, device: Device, seen: &mut Vec<Seen>);
}

impl<T: Element, R: Rank> Outcome for Tensor<T, R> {
    fn observe(&self, device: Device, seen: &mut Vec<Seen>) {
        assert_eq!(self.device(), device);
        let tolerance = match T::DTYPE {
            DType::F32 | DType::Complex32 => 2e-6,
            DType::F64 | DType::Complex64 => 1e-14,
            _ => 0.0,
        };
        let element = |value: T| (format!("{value:?}"), <T as tensor::__private::Convert>::convert(value));
        seen.push((self.shape().as_ref().to_vec(), self.to_vec().into_iter().map(element).collect(), tolerance));
    }
}

impl<O: Outcome> Outcome for Vec<O> {
    fn observe(&self, device: Device, seen: &mut Vec<Seen>) {
        self.iter().for_each(|own| own.observe(device, seen));
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first: Outcome, $($rest: Outcome),*> Outcome for ($first, $($rest),*) {
            fn observe(&self, device: Device, seen: &mut Vec<Seen>) {
                let ($first, $($rest),*) = self;
                $first.observe(device, seen);
                $($rest.observe(device, seen);)*
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M);

#[track_caller]
fn compare(run: &dyn Fn(Device) -> Vec<Seen>, text: &str) {
    let expected = run(Device::Cpu);
    for device in tensor_tests::devices() {
        let actual = run(device);
        assert_eq!(actual.len(), expected.len());
        for (result, ((shape, values, tolerance), (wanted, targets, _))) in actual.iter().zip(&expected).enumerate() {
            assert_eq!(shape, wanted, "the shape of result {result} of {text}");
            for (n, ((shown, value), (wanted, target))) in values.iter().zip(targets).enumerate() {
                let is_near = *tolerance > 0.0
                    && target.is_finite()
                    && (value - target).norm() <= tolerance * target.norm().max(1e-30);
                assert!(
                    shown == wanted || is_near,
                    "on {device}, element {n} of result {result} is {shown}, not {wanted}: {text}"
                );
            }
        }
    }
}
