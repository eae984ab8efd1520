//! What a plan is made for: the processor's vectors and caches, or a device.

use std::cell::Cell;
use std::sync::LazyLock;

use crate::base::scoped::with_setting;
use crate::driver::Capabilities;

/// Work is counted in units of one vector instruction on one element, or of one byte moved to or from the
/// second-level cache: about 12 ps with AVX-512. A thread is worth waking for this much.
const WORK_PER_THREAD: usize = 5_000_000;
/// The second is for less. It is often still awake from the last kernel, and is not waited for if it is not.
const LEAST_SHARED: usize = 3_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Set {
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Level(Set);

impl Set {
    /// The size of a vector, and the number of vector registers.
    pub const fn registers(self) -> (usize, usize) {
        match self {
            Self::Baseline => (16, if cfg!(target_arch = "aarch64") { 32 } else { 16 }),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => (32, 16),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => (64, 32),
        }
    }
}

/// The best level, or the one that `TENSOR_SIMD` names.
static CHOSEN: LazyLock<Level> = LazyLock::new(|| {
    let wanted = std::env::var("TENSOR_SIMD").ok();
    let named = Level::available().find(|level| Some(level.name()) == wanted.as_deref());
    named.or(Level::available().max()).expect("every processor has the baseline")
});

impl Level {
    /// Every level that this processor has.
    pub fn available() -> impl Iterator<Item = Self> + Clone {
        #[cfg(target_arch = "x86_64")]
        let sets = {
            macro_rules! has {
                ($($feature:tt)*) => { true $(&& is_x86_feature_detected!($feature))* };
            }
            let avx2 = has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "popcnt");
            let avx512 = avx2 && has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl");
            [(Set::Baseline, true), (Set::Avx2, avx2), (Set::Avx512, avx512)]
        };
        #[cfg(not(target_arch = "x86_64"))]
        let sets = [(Set::Baseline, true)];
        sets.into_iter().filter_map(|(set, present)| present.then_some(Self(set)))
    }

    /// The level of kernels launched from this thread.
    #[inline]
    pub fn current() -> Self {
        OVERRIDES.get().level.unwrap_or_else(|| *CHOSEN)
    }

    /// Launches the kernels in `work` at this level, so that one process can test them all.
    pub fn force<R>(self, work: impl FnOnce() -> R) -> R {
        with_setting(&OVERRIDES, Overrides { level: Some(self), ..OVERRIDES.get() }, work)
    }

    /// As `TENSOR_SIMD` and `explain!` spell it.
    pub fn name(self) -> &'static str {
        match self.0 {
            Set::Baseline if cfg!(target_arch = "aarch64") => "neon",
            Set::Baseline => "baseline",
            #[cfg(target_arch = "x86_64")]
            Set::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Set::Avx512 => "avx512",
        }
    }

    /// Whether it runs the variants of direct forms. On x86-64 they are compiled for AVX2 alone.
    pub(crate) fn has_variants(self) -> bool {
        !cfg!(target_arch = "x86_64") || self.0 != Set::Baseline
    }

    /// Whether it has an instruction that adds products of bytes exactly.
    #[inline]
    pub(crate) fn has_byte_products(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self.0 == Set::Avx512 && is_x86_feature_detected!("avx512vnni");
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    #[inline(always)]
    pub(crate) fn set(self) -> Set {
        self.0
    }

    #[inline]
    pub(crate) fn registers(self) -> (usize, usize) {
        self.0.registers()
    }
}

/// The bytes of each core's caches that blocks are sized for.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Caches {
    pub first: usize,
    pub second: usize,
}

static CACHES: LazyLock<Caches> = LazyLock::new(|| {
    let [first, second, _] = gemm_common::cache::CACHE_INFO.map(|cache| cache.cache_bytes);
    // A large second level may be shared, and blocks gain little from more than half of it.
    let second = second.min((second / 2).max(512 << 10));
    Caches { first: first.clamp(16 << 10, 48 << 10), second: second.clamp(256 << 10, 1 << 20) }
});

/// One of the two ways to run a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Strategy {
    /// As the loop nest that its macro wrote.
    Direct,
    /// A stage at a time, in vector loops and tiles.
    Staged,
}

/// What tests have asked of the kernels that one thread launches, so that quick cases reach every method.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Overrides {
    level: Option<Level>,
    pub strategy: Option<Strategy>,
    pub eager: bool,
    pub unchecked: bool,
    pub fine: bool,
}

thread_local! {
    static OVERRIDES: Cell<Overrides> =
        const { Cell::new(Overrides { level: None, strategy: None, eager: false, unchecked: false, fine: false }) };
}

impl Overrides {
    #[inline]
    pub fn current() -> Self {
        OVERRIDES.get()
    }

    /// Whether even a small program is to be planned.
    #[inline]
    pub fn wants_plans(self) -> bool {
        self.strategy.is_some() || self.fine
    }
}

impl Strategy {
    /// Runs the statements in `work` in this form, wherever it is right for them.
    pub fn force<R>(self, work: impl FnOnce() -> R) -> R {
        with_setting(&OVERRIDES, Overrides { strategy: Some(self), ..OVERRIDES.get() }, work)
    }
}

/// Shares even the smallest kernels that `work` plans among the pool's threads, and gives a device small chunks.
pub fn eagerly<R>(work: impl FnOnce() -> R) -> R {
    with_setting(&OVERRIDES, Overrides { eager: true, ..OVERRIDES.get() }, work)
}

/// Has the kernels in `work` traverse and recompute every temporary that they can, in chunks of a few elements,
/// and cut a recurrence into the most batches.
pub fn finely<R>(work: impl FnOnce() -> R) -> R {
    with_setting(&OVERRIDES, Overrides { fine: true, ..OVERRIDES.get() }, work)
}

/// Runs the kernels in `work` as without overflow checks, so that a debug build tests the loops of an optimised one.
pub fn unchecked<R>(work: impl FnOnce() -> R) -> R {
    with_setting(&OVERRIDES, Overrides { unchecked: true, ..OVERRIDES.get() }, work)
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Target {
    pub level: Level,
    pub caches: Caches,
    pub device: Option<Capabilities>,
    pub overrides: Overrides,
}

impl Target {
    /// The processor, as this thread is to use it.
    #[inline]
    pub fn cpu() -> Self {
        Self { level: Level::current(), caches: *CACHES, device: None, overrides: OVERRIDES.get() }
    }

    /// Whether `work` is too little to share, whatever the pool.
    #[inline]
    pub fn is_serial(work: usize) -> bool {
        work < LEAST_SHARED
    }

    /// How many of a pool's threads `work` is worth.
    pub fn threads(&self, work: usize, pool: impl FnOnce() -> usize) -> usize {
        match Self::is_serial(work) {
            false => pool().min((work / WORK_PER_THREAD).max(2)),
            true if self.overrides.eager => pool(),
            true => 1,
        }
    }
}
