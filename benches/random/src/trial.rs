//! One run of a case: its sizes, its data and its timing.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::Instant;

use fastrand::Rng;
use tensor::Error;
use tensor::prelude::*;

pub use crate::fit::fit;
use crate::plain::{Array, Number, cast};
use crate::{Case, memory};

/// Coordinates, channels, sides of images and matrices, and numbers of points.
const LENGTHS: [i64; 17] = [2, 3, 4, 8, 10, 16, 28, 50, 64, 100, 256, 500, 1000, 4096, 20_000, 100_000, 1_000_000];
/// The most steps of a loop nest.
const VOLUME: i64 = 1 << 20;
/// Each side is run at least this often, and until both have taken this many seconds. Its least time counts.
const RUNS: usize = 3;
const BUDGET: f64 = 0.06;

/// What one run of a side took.
#[derive(Clone, Copy, Default)]
pub struct Measured {
    pub(crate) seconds: f64,
    pub(crate) bytes: usize,
}

/// What became of a case.
pub enum Outcome {
    /// The kernel, and the loop.
    Timed([Measured; 2]),
    /// The formula is a mistake with this data, such as one that writes an element twice.
    Refused(Error),
    /// The two sides gave different results.
    Differs,
}

/// The sizes of one run, and the source of its data.
pub struct Trial {
    pub(crate) lengths: Vec<i64>,
    has_extremes: bool,
    rng: RefCell<Rng>,
    started: Cell<Instant>,
    last: Cell<Measured>,
}

/// Whether most values agree. A random formula can be ill-conditioned for the rest; the tests bound their errors.
/// The loops' `min=` and `max=` are Rust's methods, so a formula that has those may give NaN where they do not.
fn agree(ours: &[f64], plain: &[f64], has_extremes: bool) -> bool {
    let is_near = |(a, b): &(&f64, &f64)| {
        (*a - *b).abs() <= 0.02 * b.abs() + 1e-3 || !(a.is_finite() || b.is_finite()) || (has_extremes && a.is_nan())
    };
    ours.len() == plain.len() && 2 * ours.iter().zip(plain).filter(is_near).count() >= ours.len()
}

impl Trial {
    /// The lengths grow at different rates until every nest is full.
    pub(crate) fn new(case: &Case) -> Self {
        let (mut rng, mut steps) = (Rng::with_seed(case.seed), vec![0; case.least.len()]);
        let fits = |steps: &[usize]| {
            let volume = |nest: &&[usize]| nest.iter().map(|&len| LENGTHS[steps[len]]).fold(1, i64::saturating_mul);
            case.nests.iter().map(volume).all(|volume| volume <= VOLUME)
        };
        let rates = Vec::from_iter(steps.iter().map(|_| [2, 6, 6, 12][rng.usize(..4)]));
        for _ in 0..300 {
            for (len, &rate) in rates.iter().enumerate() {
                if rng.u32(..12) < rate && steps[len] + 1 < LENGTHS.len() {
                    steps[len] += 1;
                    steps[len] -= usize::from(!fits(&steps));
                }
            }
        }
        let lengths = steps.into_iter().map(|step| LENGTHS[step]).collect();
        let has_extremes = [" min= ", " max= "].iter().any(|own| case.text.contains(own));
        Self { lengths, has_extremes, rng: rng.into(), started: Instant::now().into(), last: Cell::default() }
    }

    /// The case's lengths.
    pub fn lengths<const N: usize>(&self) -> [i64; N] {
        self.lengths[..].try_into().expect("the case has that many")
    }

    /// A stride, an offset or the length of an axis.
    pub fn integer(&self, range: Range<i64>) -> i64 {
        self.rng.borrow_mut().i64(range)
    }

    /// The tests' factors have very different sizes. These do not.
    pub fn ramp(&self, _: usize) {}

    fn draw<T: Number>(rng: &mut Rng) -> T {
        if T::IS_FLOAT { cast(rng.f64() * 2.0 - 1.0) } else { cast(rng.i64(0..4)) }
    }

    /// A value for the kernel to capture.
    pub fn scalar<T: Number>(&self) -> T {
        Self::draw(&mut self.rng.borrow_mut())
    }

    #[inline(never)]
    fn make<T: Number>(&self, shape: &[i64], draw: &dyn Fn(&mut Rng) -> T) -> Operand<T> {
        let mut array = Array::new(&Vec::from_iter(shape.iter().map(|&len| (0, len))));
        array.values.fill_with(|| draw(&mut self.rng.borrow_mut()));
        let shape = Vec::from_iter(shape.iter().map(|&len| len as usize));
        let tensor = TensorView::from_slice(&shape[..], &array.values).expect("the values fill the shape").to_owned();
        Operand { array, tensor }
    }

    /// An operand that is read.
    pub fn operand<T: Number>(&self, shape: &[i64]) -> Operand<T> {
        self.make(shape, &Self::draw)
    }

    /// One that is written.
    pub fn destination<T: Number>(&self, shape: &[i64]) -> Operand<T> {
        self.operand(shape)
    }

    /// One of floats whose long products stay in range.
    pub fn factors<T: Number>(&self, shape: &[i64], _in_order: bool) -> Operand<T> {
        self.make(shape, &|rng| cast(0.999 + 0.002 * rng.f64()))
    }

    /// One of positions in an axis of length `extent`.
    pub fn positions<T: Number>(&self, shape: &[i64], extent: i64) -> Operand<T> {
        self.make(shape, &|rng| cast(rng.i64(0..extent)))
    }

    /// One of the ends of ranges within `0..len`.
    pub fn bounds<T: Number>(&self, shape: &[i64], len: i64) -> Operand<T> {
        self.positions(shape, len + 1)
    }

    /// A side calls this once it has its operands...
    #[inline(never)]
    pub fn start(&self) {
        memory::start();
        self.started.set(Instant::now());
    }

    /// ...and this once it has its results.
    #[inline(never)]
    pub fn stop(&self) {
        self.last.set(Measured { seconds: self.started.get().elapsed().as_secs_f64(), bytes: memory::stop() });
    }

    /// Compares the sides, and then times them in turn.
    pub fn check(
        &self,
        kernel: &dyn Fn() -> Result<Vec<Vec<f64>>, Error>,
        plain: &dyn Fn() -> Vec<Vec<f64>>,
    ) -> Outcome {
        let (ours, first) = match kernel() {
            Ok(ours) => (ours, self.last.get()),
            Err(error) => return Outcome::Refused(error),
        };
        if !ours.iter().zip(plain()).all(|(ours, plain)| agree(ours, &plain, self.has_extremes)) {
            return Outcome::Differs;
        }
        let (mut best, started, mut runs) = ([first, self.last.get()], Instant::now(), 1);
        while runs < RUNS || started.elapsed().as_secs_f64() < BUDGET {
            for (best, side) in best.iter_mut().zip([&|| drop(kernel()), &|| drop(plain())] as [&dyn Fn(); 2]) {
                side();
                best.seconds = best.seconds.min(self.last.get().seconds);
            }
            runs += 1;
        }
        Outcome::Timed(best)
    }
}

/// Dense elements, for each side.
pub struct Operand<T> {
    array: Array<T>,
    tensor: Tensor<T>,
}

impl<T: Number> Operand<T> {
    /// A copy for the plain loops.
    #[inline(never)]
    pub fn array(&self) -> Array<T> {
        self.array.clone()
    }

    /// The same, of floats.
    pub fn reals(&self) -> Array<T> {
        self.array()
    }

    /// A copy for the kernel.
    #[inline(never)]
    pub fn placed(&self) -> Placed<T> {
        Placed(self.tensor.clone())
    }
}

/// The kernel's copy of an operand.
pub struct Placed<T>(Tensor<T>);

impl<T: Number> Placed<T> {
    /// The elements.
    #[inline(never)]
    pub fn view<R: Rank>(&mut self) -> TensorView<'_, T, R> {
        self.0.view().into_rank().expect("it has this rank")
    }

    /// Those of a destination.
    #[inline(never)]
    pub fn view_mut<R: Rank>(&mut self) -> TensorViewMut<'_, T, R> {
        self.0.view_mut().into_rank().expect("it has this rank")
    }

    /// The elements, in a `Vec`.
    pub fn to_vec(&self) -> Vec<T> {
        self.0.to_vec()
    }

    /// What a destination holds.
    pub fn observed(self) -> Vec<f64> {
        observe(&self.0)
    }
}

/// What a tensor holds.
#[inline(never)]
pub fn observe<T: Number, R: Rank>(tensor: &TensorRef<T, R>) -> Vec<f64> {
    tensor.to_vec().into_iter().map(cast).collect()
}

/// The same for a scalar.
pub fn observe_scalar<T: Number>(value: T) -> Vec<f64> {
    vec![cast(value)]
}
