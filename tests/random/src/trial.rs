//! One run of a case: its data, and the comparison.

use std::cell::RefCell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use fastrand::Rng;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tensor::__private::{Level, Strategy, eagerly, finely};
use tensor::{Device, Error};
use tensor_tests::Value;
use tensor_tests::layout::{Kind, Layout};

use crate::case::Twist;
use crate::data::{self, Distribution, Factors, small};
use crate::plain::{self, Expected, Number, Observed, Outcome, Wide};
use crate::{Case, Operand, real};

static POOL: LazyLock<ThreadPool> = LazyLock::new(|| ThreadPoolBuilder::new().num_threads(3).build().unwrap());

/// What a trial expected and saw, or how the kernel differed.
pub type Verdict = Result<Outcome, String>;

type Kernel<'a> = &'a (dyn Fn() -> Result<Vec<Observed<Wide>>, Error> + Sync);

/// The sizes, the layouts and the device of one run.
pub struct Trial<'a> {
    pub(crate) case: &'a Case,
    pub(crate) lengths: Vec<i64>,
    pub(crate) kind: Kind,
    pub(crate) device: Device,
    pub(crate) twist: Twist,
    /// The powers of ten on either side of 1 that the operands of a real case reach.
    pub(crate) decades: f64,
    /// The powers of ten of the next such operands, last first.
    pub(crate) ramp: RefCell<Vec<f64>>,
    /// Whether it is worth running even if most of its bounds are too wide to tell much.
    pub(crate) is_last_resort: bool,
    pub(crate) rng: RefCell<Rng>,
}

/// Whether fewer than half of the results' elements have a useful bound.
fn is_vague(expected: &[Observed<Expected>]) -> bool {
    let values = || expected.iter().filter(|own| own.leaf.is_none()).flat_map(|own| &own.values);
    2 * values().filter(|value| matches!(value, Expected::Near(real) if !real.is_sharp())).count() > values().count()
}

impl Trial<'_> {
    /// The case's lengths.
    pub fn lengths<const N: usize>(&self) -> [i64; N] {
        self.lengths[..].try_into().unwrap()
    }

    /// A stride, an offset or the length of an axis.
    pub fn integer(&self, range: Range<i64>) -> i64 {
        self.rng.borrow_mut().i64(range)
    }

    /// Gives the next `count` floats, scalars or operands, sizes whose product stays in range only in their order.
    pub fn ramp(&self, count: usize) {
        self.ramp.replace(data::ramp(count, self.decades, &mut self.rng.borrow_mut()).into_iter().rev().collect());
    }

    /// Draws the elements of one operand.
    fn elements<T: Number>(&self) -> impl Fn(&mut Rng) -> T + use<T> {
        let distribution = self.case.real.and(T::FORMAT).map(|format| {
            let rng = &mut self.rng.borrow_mut();
            let ramp = self.ramp.borrow_mut().pop().map(|exponent| (exponent, 1.0));
            let (exponent, spread) = ramp.unwrap_or_else(|| (data::exponent(self.decades, rng), self.decades));
            Distribution::new(format, exponent, spread, self.twist == Twist::Long, rng)
        });
        move |rng| match &distribution {
            Some(distribution) => T::of(Wide::Parts(distribution.draw(rng).into())),
            None => small(rng),
        }
    }

    /// A value for the kernel to capture.
    pub fn scalar<T: Number>(&self) -> T {
        self.elements()(&mut self.rng.borrow_mut())
    }

    #[inline(never)]
    fn make<T: Number + Value>(&self, shape: &[i64], written: bool, make: &mut dyn FnMut(&mut Rng) -> T) -> Operand<T> {
        let (shape, mut rng): (Vec<_>, _) = (shape.iter().map(|&len| len as usize).collect(), self.rng.borrow_mut());
        Operand::new(Layout::new(self.kind, &shape, written, &mut rng), shape, self.device, || make(&mut rng))
    }

    /// An operand that is read.
    pub fn operand<T: Number + Value>(&self, shape: &[i64]) -> Operand<T> {
        let (has_nans, draw) =
            (self.twist == Twist::Hostile && self.case.real.is_none() && T::FORMAT.is_some(), self.elements());
        self.make(shape, false, &mut |rng| if has_nans && rng.u8(..40) == 0 { T::GUARD } else { draw(rng) })
    }

    /// One that is written, and so is never broadcast.
    pub fn destination<T: Number + Value>(&self, shape: &[i64]) -> Operand<T> {
        self.make(shape, true, &mut self.elements())
    }

    /// One of floats whose long products stay in range: in any order, unless they are multiplied `in_order`.
    pub fn factors<T: Number + Value>(&self, shape: &[i64], in_order: bool) -> Operand<T> {
        let mut factors =
            Factors::new(T::FORMAT.expect("factors are floats"), shape, in_order, &mut self.rng.borrow_mut());
        self.make(shape, true, &mut |rng| T::of(Wide::Parts(factors.draw(rng).into())))
    }

    /// One of positions in an axis of length `extent`.
    pub fn positions<T: Number + Value>(&self, shape: &[i64], extent: i64) -> Operand<T> {
        let odds = shape.iter().product::<i64>().max(1);
        self.make(shape, false, &mut |rng| {
            let is_wrong = self.twist == Twist::Hostile && rng.i64(0..odds) == 0;
            let is_crowded = self.twist == Twist::Long && rng.u8(..8) > 0;
            plain::cast(if is_wrong {
                [-1, extent][rng.usize(..2)]
            } else {
                rng.i64(0..if is_crowded { 1 } else { extent })
            })
        })
    }

    /// One of the ends of ranges within `0..len`.
    pub fn bounds<T: Number + Value>(&self, shape: &[i64], len: i64) -> Operand<T> {
        self.make(shape, false, &mut |rng| plain::cast(rng.i64(0..=len)))
    }

    /// Compares the kernel with the plain loops. The CPU runs it as it would choose to, and then in each form, at
    /// some SIMD level, with all its work shared among threads.
    pub fn check(&self, kernel: Kernel<'_>, plain: &dyn Fn() -> Vec<Observed<Expected>>) -> Verdict {
        if let Some(format) = self.case.real {
            real::start(format, self.device);
        }
        let (expected, outcome) = plain::evaluate(plain);
        if outcome == Outcome::Unspecified || (is_vague(&expected) && !self.is_last_resort) {
            return Ok(Outcome::Unspecified);
        }
        self.compare(kernel, &expected, outcome)?;
        for strategy in [Strategy::Staged, Strategy::Direct].into_iter().filter(|_| self.device == Device::Cpu) {
            let level = self.rng.borrow_mut().choice(Level::available().collect::<Vec<_>>()).unwrap();
            let shared = || POOL.install(|| level.force(|| strategy.force(|| eagerly(kernel))));
            self.compare(&shared, &expected, outcome)
                .map_err(|why| format!("{why}, {strategy:?} with {} on threads", level.name()))?;
        }
        if self.lengths.iter().map(|&len| len as f64).product::<f64>() < 1e5 {
            self.compare(&|| finely(kernel), &expected, outcome).map_err(|why| format!("{why}, in tiny chunks"))?;
        }
        Ok(outcome)
    }

    fn compare(&self, kernel: Kernel<'_>, expected: &[Observed<Expected>], outcome: Outcome) -> Result<(), String> {
        // The forms that give no `Result` panic with the error.
        let actual = match catch_unwind(AssertUnwindSafe(kernel)) {
            Ok(result) => result.map_err(|error| error.to_string()),
            Err(panic) => match panic.downcast::<String>() {
                Ok(message) if message.contains("by zero") => Err(*message),
                _ => return Err("it panicked".to_owned()),
            },
        };
        // Reading empty results waits for nothing, so a fault would surface in the next trial.
        let waited = self.device.synchronize().map_err(|error| error.to_string());
        let actual = match (actual.and_then(|actual| waited.map(|()| actual)), outcome) {
            (Err(_), Outcome::Fault) => return Ok(()),
            (Err(_), _) if self.case.fallible && self.lengths.contains(&0) => return Ok(()),
            (Err(error), _) => return Err(format!("it failed: {error}")),
            (Ok(_), Outcome::Fault) => return Err("it should have failed".to_owned()),
            (Ok(actual), _) => actual,
        };
        assert_eq!(actual.len(), expected.len());
        let mut results = 0;
        for (actual, expected) in actual.iter().zip(expected) {
            results += usize::from(expected.leaf.is_none());
            let gradient = expected.leaf.map_or(String::new(), |leaf| format!("the gradient by {leaf} of "));
            let name = format!("{gradient}result {}", results - 1);
            if actual.shape != expected.shape {
                return Err(format!("{name} has shape {:?}, not {:?}", actual.shape, expected.shape));
            }
            let mut pairs = actual.values.iter().zip(&expected.values).enumerate();
            if let Some((at, (actual, expected))) = pairs.find(|(_, (a, b))| !self.agree(**a, **b)) {
                return Err(format!("element {at} of {name} is {actual}, not {expected}"));
            }
        }
        Ok(())
    }

    fn agree(&self, actual: Wide, expected: Expected) -> bool {
        let expected = match expected {
            Expected::Exact(expected) => expected,
            Expected::Near(expected) => return expected.admits(actual.parts().re),
        };
        let (a, b) = (actual.parts(), expected.parts());
        let is_near = || self.case.rounds && b.is_finite() && (a - b).norm() <= 2e-5 * (1.0 + b.norm());
        actual == expected || (a.is_nan() && b.is_nan()) || is_near()
    }
}
