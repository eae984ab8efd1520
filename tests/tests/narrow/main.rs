//! Products whose weights are expressions of narrow operands, and products of narrow integers.

mod costs;
mod floats;
mod integers;

use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tensor::__private::{Level, eagerly, finely, unchecked};
use tensor::Plan;
use tensor::prelude::*;

static POOL: LazyLock<ThreadPool> = LazyLock::new(|| ThreadPoolBuilder::new().num_threads(3).build().unwrap());

/// The rows and the results of each product. The rows reach every form, with and without padding.
const SIZES: [[usize; 2]; 7] = [[1, 37], [2, 64], [4, 5], [6, 21], [8, 33], [19, 40], [83, 18]];

/// Draws seeded operands onto a device.
struct Draw(Rng, Device);

impl Draw {
    /// Any bits.
    fn codes<T: Element, R: Rank>(&mut self, shape: impl tensor::IntoShape<R>) -> Tensor<T, R> {
        self.0.integers(shape, 0..1i64 << 32).cast::<T>().to(self.1).unwrap()
    }

    /// Quarters, with which every sum here is exact.
    fn floats<T: Element, R: Rank>(&mut self, shape: impl tensor::IntoShape<R>) -> Tensor<T, R> {
        (self.0.integers(shape, -4..5).cast::<f32>() / 4.0).cast::<T>().to(self.1).unwrap()
    }
}

/// The product of each row of `x` with each row of `w`, by plain loops.
fn products<T: Element, U: Element>(x: &TensorRef<T, R2>, w: &TensorRef<U, R2>) -> Tensor<f64, R2> {
    let ([rows, steps], [results, _]) = (x.shape(), w.shape());
    let (x, w) = (x.cast::<f64>().to_vec(), w.cast::<f64>().to_vec());
    Tensor::from_fn([rows, results], |[t, o]| (0..steps).map(|i| x[t * steps + i] * w[o * steps + i]).sum())
}

/// The baseline of x86-64 has none.
fn has_decoders() -> bool {
    !cfg!(target_arch = "x86_64") || Level::available().next() != Some(Level::current())
}

/// One formula on some operands.
struct Case<'a> {
    run: &'a (dyn Fn() -> Tensor<f64, R2> + Sync),
    explain: &'a dyn Fn() -> Plan,
    expected: Tensor<f64, R2>,
}

impl Case<'_> {
    /// Checks the planner's choice, and then the decoder in tiny pieces at each level and on several threads.
    #[track_caller]
    fn check(self, device: Device) {
        let Self { run, explain, expected } = self;
        assert_eq!(unchecked(run).to_vec(), expected.to_vec(), "as planned on {device}");
        if device != Device::Cpu {
            return;
        }
        let plan = unchecked(|| finely(explain));
        assert!(plan.kernels().contains(&"decode") || !has_decoders(), "{plan}");
        for level in Level::available() {
            let run = || level.force(|| unchecked(|| finely(run)));
            assert_eq!(run(), expected, "with {}", level.name());
            assert_eq!(POOL.install(|| eagerly(run)), expected, "with {} on several threads", level.name());
        }
    }
}

/// Gives a case each size on the CPU, and one with few rows and one with many on each other device.
fn each_size(case: impl Fn(&mut Draw, [usize; 2])) {
    for device in Device::all() {
        for size in SIZES.into_iter().step_by(if device == Device::Cpu { 1 } else { 5 }) {
            // The harness shows this only if the test fails.
            println!("{size:?} on {device}");
            case(&mut Draw(Rng::seed(size[0] as u64), device), size);
        }
    }
}

/// Checks a formula of a matrix against what it should give.
macro_rules! check {
    ($draw:ident, $expected:expr; $($formula:tt)*) => {
        $crate::Case { run: &|| comprehend!($($formula)*).cast(), explain: &|| explain!($($formula)*), expected: $expected }.check($draw.1)
    };
}
use check;
