//! Runs a case on every layout, size, SIMD level, form, thread count and device.

use std::any::Any;
use std::cell::{RefCell, RefMut};

use fastrand::Rng;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tensor::__private::{Level, Strategy, eagerly, unchecked};
use tensor::Plan;
use tensor::prelude::*;

use crate::Value;
use crate::layout::{KINDS, Kind, Layout};
use crate::oracle::{Point, Table, shape};

/// Lengths at which the loops change: vectors, tiles, short rows, leaves, packed depths and blocks.
const THRESHOLDS: [i64; 20] =
    [2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024, 4096, 8192, 16384];

/// The number of random sizes, and the bound on the product of their lengths.
const ROUNDS: u64 = 8;
const VOLUME: i64 = 20_000;

thread_local! {
    /// Each test has its own, or they would all wait for the one with a single thread.
    static POOLS: [ThreadPool; 3] = [1, 2, 3].map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
}

/// Runs `case` on each device with:
///
/// - the first of `sizes`, in each kind of layout;
/// - that size with each length set to 0 and to 1;
/// - random sizes next to the thresholds of the loops;
/// - the rest of `sizes`, which may be large, so they have one layout and the best SIMD level.
///
/// The choices are seeded. `TENSOR_TEST_ROUNDS=n` asks for `n` further random sizes, ten times as large.
pub fn every_layout<const N: usize>(sizes: &[[i64; N]], case: impl Fn(&Trial, [i64; N])) {
    let sizes: Vec<&[i64]> = sizes.iter().map(|size| &size[..]).collect();
    run(&sizes, &|trial, size| case(trial, size.try_into().unwrap()));
}

fn run(sizes: &[&[i64]], case: &dyn Fn(&Trial, &[i64])) {
    let typical = sizes[0];
    let further = std::env::var("TENSOR_TEST_ROUNDS").map_or(0, |rounds| rounds.parse().expect("a number of rounds"));
    let mut rng = Rng::with_seed(typical.iter().fold(0, |seed, &len| 31 * seed + len as u64));
    let mut rounds: Vec<_> = KINDS.iter().map(|&kind| (kind, typical.to_vec(), false)).collect();
    for (axis, len) in (0..typical.len()).flat_map(|axis| [(axis, 0), (axis, 1)]) {
        rounds.push((Kind::Mixed, [&typical[..axis], &[len], &typical[axis + 1..]].concat(), false));
    }
    rounds.extend(sizes[1..].iter().map(|size| (Kind::Dense, size.to_vec(), true)));
    for round in 0..ROUNDS + further {
        let size = random_size(&mut rng, typical.len(), if round < ROUNDS { VOLUME } else { 10 * VOLUME });
        rounds.push((if round % 4 == 0 { Kind::Dense } else { Kind::Mixed }, size, round >= ROUNDS));
    }
    for device in Device::all() {
        let stride = if device == Device::Cpu { 1 } else { crate::stride() };
        // Each case keeps other rounds, and all keep the large ones.
        let is_kept = |n: usize| rounds[n].2 || (n + typical.iter().sum::<i64>() as usize).is_multiple_of(stride);
        for (n, (kind, size, large)) in rounds.iter().enumerate().filter(|(n, _)| is_kept(*n)) {
            let (rng, kept) = (RefCell::new(rng.fork()), RefCell::default());
            // The harness shows this only if the test fails.
            println!("round {n}: {size:?}, {kind:?}, on {device}");
            case(&Trial { device, kind: *kind, round: n, large: *large, rng, kept }, size);
        }
    }
}

fn random_size(rng: &mut Rng, rank: usize, mut room: i64) -> Vec<i64> {
    let mut size: Vec<i64> = (1..=rank as u32)
        .rev()
        .map(|left| {
            // Each of the other axes keeps room for a few positions.
            let fitting = THRESHOLDS.iter().filter(|&&len| len * 3i64.pow(left - 1) <= room).count().max(1);
            let len = THRESHOLDS[rng.usize(if left == 1 { fitting / 2 } else { 0 }..fitting)] + rng.i64(-1..=1);
            room /= len;
            len
        })
        .collect();
    rng.shuffle(&mut size);
    size
}

/// One run of a case: it makes the operands, and checks the results.
pub struct Trial {
    device: Device,
    kind: Kind,
    round: usize,
    large: bool,
    rng: RefCell<Rng>,
    /// The buffers that inputs borrow from.
    kept: RefCell<Vec<Box<dyn Any>>>,
}

impl Trial {
    /// The device that the operands are on.
    pub fn device(&self) -> Device {
        self.device
    }

    /// A seeded source of further choices.
    pub fn rng(&self) -> RefMut<'_, Rng> {
        self.rng.borrow_mut()
    }

    fn place<T: Value>(&self, shape: &[usize], written: bool, make: &dyn Fn(&mut Rng) -> T) -> (Layout, Tensor<T>) {
        let mut rng = self.rng();
        let layout = Layout::new(self.kind, shape, written, &mut rng);
        let mut buffer = layout.buffer();
        layout.select(&mut buffer).iter_mut().for_each(|element| *element = make(&mut rng));
        (layout, buffer)
    }

    /// An operand of small random values.
    pub fn input<T: Value, P: Point>(&self, lens: P) -> TensorView<'_, T, P::Rank> {
        self.input_with(lens, T::random)
    }

    /// An operand whose values come from `make`, in no particular order.
    pub fn input_with<T: Value, P: Point>(&self, lens: P, make: impl Fn(&mut Rng) -> T) -> TensorView<'_, T, P::Rank> {
        self.keep(&shape(lens.as_ref()), &make).into_rank().unwrap()
    }

    fn keep<T: Value>(&self, shape: &[usize], make: &dyn Fn(&mut Rng) -> T) -> TensorView<'_, T, Dyn> {
        let (layout, buffer) = self.place(shape, false, make);
        let mut kept = self.kept.borrow_mut();
        kept.push(Box::new(buffer.to(self.device).unwrap()));
        let buffer: *mut Tensor<T> = kept.last_mut().unwrap().downcast_mut().unwrap();
        // SAFETY: The tensor is boxed, and nothing else uses it until the trial is dropped.
        layout.select(unsafe { &mut *buffer }).into_view().broadcast_to(shape)
    }

    /// Asserts that the CPU's staged form of the case's first size, when dense, has this kernel among its steps.
    /// Where that depends on the processor, `|` separates the choices. A `recurrence` is a direct form.
    #[track_caller]
    pub fn lowers_to(&self, kernel: &str, explain: impl FnOnce() -> Plan) {
        // Every other plan has at least to be made.
        let plan =
            if kernel == "recurrence" { Strategy::Direct } else { Strategy::Staged }.force(|| unchecked(explain));
        if self.round == 0 && self.device == Device::Cpu {
            assert!(kernel.split('|').any(|own| plan.kernels().contains(&own)), "no step is a {kernel}:\n{plan}");
        }
    }

    /// Asserts that a kernel gives what the oracle does, and the same bits on any number of threads.
    #[track_caller]
    pub fn check<T: Value, R: Rank>(&self, kernel: impl Fn() -> Tensor<T, R> + Sync, expected: Table<T::Wide>) {
        self.compare(&|| observe(&kernel()), complex(expected), T::TOLERANCE);
    }

    /// The same for a kernel that writes to an existing tensor, and must write nothing around it.
    /// `oracle` does the same to a table of the tensor's old values.
    #[track_caller]
    pub fn check_into<T: Value, P: Point>(
        &self,
        lens: P,
        kernel: impl Fn(&mut TensorViewMut<'_, T, P::Rank>) + Sync,
        oracle: impl FnOnce(&mut Table<T::Wide>),
    ) {
        let (shape, device) = (shape(lens.as_ref()), self.device);
        let (layout, mut buffer) = self.place(&shape, true, &T::random);
        let mut expected = Table { shape, values: layout.select(&mut buffer).iter().map(|old| old.wide()).collect() };
        oracle(&mut expected);
        let run = || {
            let mut buffer = buffer.clone().to(device).unwrap();
            kernel(&mut layout.select(&mut buffer).into_rank().unwrap());
            observe_guarded(&layout, buffer)
        };
        self.compare(&run, complex(expected), T::TOLERANCE);
    }

    #[track_caller]
    fn compare(&self, run: &(dyn Fn() -> Observed + Sync), expected: Observed, tolerance: f64) {
        if self.device != Device::Cpu {
            return assert_near(&run(), &expected, tolerance, "the device");
        }
        let best = Level::available().max().unwrap();
        // The planner's own choice, and then each form wherever it can run.
        let mut ways = vec![(best, None)];
        if !self.large {
            ways.extend(Level::available().map(|level| (level, Some(Strategy::Staged))));
            ways.push((Level::available().cycle().nth(self.round + 1).unwrap(), Some(Strategy::Direct)));
        }
        for (level, strategy) in ways {
            let run = || level.force(|| strategy.map_or_else(run, |strategy| strategy.force(run)));
            let (alone, threads) = (POOLS.with(|pools| pools[0].install(run)), 2 + self.round % 2);
            let way = format!("{} and {strategy:?}", level.name());
            assert_near(&alone, &expected, tolerance, &way);
            // Overflow checks send integers to other loops than an optimised build runs. Both have to agree.
            let shared = POOLS.with(|pools| pools[threads - 1].install(|| eagerly(|| unchecked(run))));
            assert_near(&shared, &alone, 0.0, &format!("{way} on {threads} threads"));
        }
    }
}

type Observed = Table<Complex<f64>>;

fn complex<W: Into<Complex<f64>>>(Table { shape, values }: Table<W>) -> Observed {
    Table { shape, values: values.into_iter().map(W::into).collect() }
}

fn observe<T: Value, R: Rank>(tensor: &TensorRef<T, R>) -> Observed {
    let values = tensor.to_vec().into_iter().map(|element| element.wide().into()).collect();
    Table { shape: tensor.shape().as_ref().to_vec(), values }
}

fn observe_guarded<T: Value>(layout: &Layout, buffer: Tensor<T>) -> Observed {
    let mut buffer = buffer.to(Device::Cpu).unwrap();
    let observed = observe(&layout.select(&mut buffer));
    layout.select(&mut buffer).iter_mut().for_each(|element| *element = T::GUARD);
    let (elements, guard) = (buffer.as_slice().unwrap(), T::GUARD.wide().into());
    let spoilt = elements.iter().position(|element| !identical(element.wide().into(), guard));
    assert_eq!(spoilt, None, "something was written outside the destination, {layout:?}");
    observed
}

fn identical(a: Complex<f64>, b: Complex<f64>) -> bool {
    (a.re.to_bits() == b.re.to_bits() && a.im.to_bits() == b.im.to_bits()) || (a.re.is_nan() && b.re.is_nan())
}

/// With no tolerance the values must be equal, which for floats other than zeros and NaN is to have the same bits.
#[track_caller]
fn assert_near(actual: &Observed, expected: &Observed, tolerance: f64, on: &str) {
    assert_eq!(actual.shape, expected.shape, "the shape is wrong, with {on}");
    for (n, (&actual, &expected)) in actual.values.iter().zip(&expected.values).enumerate() {
        let near = || expected.is_finite() && (actual - expected).norm() <= tolerance * (1.0 + expected.norm());
        assert!(identical(actual, expected) || near(), "element {n} is {actual} and not {expected}, with {on}");
    }
}
