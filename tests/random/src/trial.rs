//! One run of a case: its data, and the comparison.

use std::cell::RefCell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use fastrand::Rng;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tensor::__private::{Level, eagerly};
use tensor::{Complex, Device, Error};
use tensor_tests::Value;
use tensor_tests::layout::{Kind, Layout};

use crate::plain::Wide::{Parts, Whole};
use crate::plain::{self, Number, Observed, Outcome, Wide};
use crate::{Case, Operand};

static POOL: LazyLock<ThreadPool> = LazyLock::new(|| ThreadPoolBuilder::new().num_threads(3).build().unwrap());

/// What a trial expected and saw, or how the kernel differed.
pub type Verdict = Result<Outcome, String>;

type Kernel<'a> = &'a (dyn Fn() -> Result<Vec<Observed>, Error> + Sync);

/// The sizes, the layouts and the device of one run.
pub struct Trial<'a> {
    pub(crate) case: &'a Case,
    pub(crate) lengths: Vec<i64>,
    pub(crate) kind: Kind,
    pub(crate) device: Device,
    /// Whether some floats are NaN, and some gathered positions are outside their axis.
    pub(crate) hostile: bool,
    pub(crate) rng: RefCell<Rng>,
}

/// For terms of a coefficient, a start and a length: the offset that makes their least sum 0, and the axis they span.
pub fn fit(terms: &[(i64, i64, i64)]) -> (i64, i64) {
    terms.iter().fold((0, 1), |(offset, extent), &(coefficient, start, len)| {
        let (first, last) = (coefficient * start, coefficient * (start + len.max(1) - 1));
        (offset - first.min(last), extent + (last - first).abs())
    })
}

/// A small whole number.
fn small<T: Number>(rng: &mut Rng) -> T {
    match T::ENDS {
        [_, Whole(1)] => T::of(Whole(rng.i128(0..2))),
        [Whole(0), _] => T::of(Whole(rng.i128(0..6))),
        _ => T::of(Parts(Complex::new(rng.i8(-4..5).into(), rng.i8(-4..5).into()))),
    }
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

    /// A value for the kernel to capture.
    pub fn scalar<T: Number>(&self) -> T {
        small(&mut self.rng.borrow_mut())
    }

    #[inline(never)]
    fn make<T: Number + Value>(&self, shape: &[i64], written: bool, make: &dyn Fn(&mut Rng) -> T) -> Operand<T> {
        let (shape, mut rng): (Vec<_>, _) = (shape.iter().map(|&len| len as usize).collect(), self.rng.borrow_mut());
        Operand::new(Layout::new(self.kind, &shape, written, &mut rng), shape, self.device, || make(&mut rng))
    }

    /// An operand of small values.
    pub fn operand<T: Number + Value>(&self, shape: &[i64]) -> Operand<T> {
        let is_float = Number::wide(T::of(Parts(Complex::new(0.5, 1.0)))) == Parts(0.5.into());
        self.make(shape, false, &|rng| {
            if is_float && self.hostile && rng.u8(..40) == 0 { T::GUARD } else { small(rng) }
        })
    }

    /// One that is written, and so is never broadcast.
    pub fn destination<T: Number + Value>(&self, shape: &[i64]) -> Operand<T> {
        self.make(shape, true, &small)
    }

    /// One of positions in an axis of length `extent`.
    pub fn positions<T: Number + Value>(&self, shape: &[i64], extent: i64) -> Operand<T> {
        let odds = shape.iter().product::<i64>().max(1);
        self.make(shape, false, &|rng| {
            let is_wrong = self.hostile && rng.i64(0..odds) == 0;
            plain::cast(if is_wrong { [-1, extent][rng.usize(..2)] } else { rng.i64(0..extent) })
        })
    }

    /// One of the ends of ranges within `0..len`.
    pub fn bounds<T: Number + Value>(&self, shape: &[i64], len: i64) -> Operand<T> {
        self.make(shape, false, &|rng| plain::cast(rng.i64(0..=len)))
    }

    /// Compares the kernel with the plain loops. The CPU runs it as it would choose to, and then at some SIMD level
    /// with all its work shared among threads.
    pub fn check(&self, kernel: Kernel<'_>, plain: &dyn Fn() -> Vec<Observed>) -> Verdict {
        let (expected, outcome) = plain::evaluate(plain);
        if outcome == Outcome::Unspecified {
            return Ok(outcome);
        }
        self.compare(kernel, &expected, outcome)?;
        if self.device == Device::Cpu {
            let level = self.rng.borrow_mut().choice(Level::available().collect::<Vec<_>>()).unwrap();
            let shared = || POOL.install(|| level.force(|| eagerly(kernel)));
            self.compare(&shared, &expected, outcome)
                .map_err(|why| format!("{why}, with {} on threads", level.name()))?;
        }
        Ok(outcome)
    }

    fn compare(&self, kernel: Kernel<'_>, expected: &[Observed], outcome: Outcome) -> Result<(), String> {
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
        for (n, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            if actual.shape != expected.shape {
                return Err(format!("result {n} has shape {:?}, not {:?}", actual.shape, expected.shape));
            }
            let mut pairs = actual.values.iter().zip(&expected.values).enumerate();
            if let Some((at, (actual, expected))) = pairs.find(|(_, (a, b))| !self.agree(**a, **b)) {
                return Err(format!("element {at} of result {n} is {actual:?}, not {expected:?}"));
            }
        }
        Ok(())
    }

    fn agree(&self, actual: Wide, expected: Wide) -> bool {
        let (a, b) = (actual.parts(), expected.parts());
        let is_near = || self.case.rounds && b.is_finite() && (a - b).norm() <= 2e-5 * (1.0 + b.norm());
        actual == expected || (a.is_nan() && b.is_nan()) || is_near()
    }
}
