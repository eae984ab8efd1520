//! Chooses the vector instructions at run time, and compiles a loop for each choice.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use crate::base::scoped::with_setting;
use crate::math::Isa;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Set {
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Level(Set);

thread_local! {
    static FORCED: Cell<Option<Level>> = const { Cell::new(None) };
}

/// The best level, or the one that `TENSOR_SIMD` names.
static CHOSEN: LazyLock<Level> = LazyLock::new(|| {
    let wanted = std::env::var("TENSOR_SIMD").ok();
    let named = Level::available().find(|level| Some(level.name()) == wanted.as_deref());
    named.or(Level::available().max()).expect("every processor has the baseline")
});

impl Level {
    /// Every level that this processor has.
    pub fn available() -> impl Iterator<Item = Self> {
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
        FORCED.get().unwrap_or_else(|| *CHOSEN)
    }

    /// Launches the kernels in `work` at this level, so that one process can test them all.
    pub fn force<R>(self, work: impl FnOnce() -> R) -> R {
        with_setting(&FORCED, Some(self), work)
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

    /// The level for a short loop over main memory. The compiler unrolls one to four vectors a turn, and AMD's
    /// prefetchers follow that worse with AVX-512's. Both levels give the same results.
    pub(crate) fn for_streaming(self) -> Self {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512 => Self(Set::Avx2),
            _ => self,
        }
    }

    /// The size of a vector, and the number of vector registers.
    pub(crate) fn registers(self) -> (usize, usize) {
        match self.0 {
            Set::Baseline => (Baseline::BYTES, Baseline::REGISTERS),
            #[cfg(target_arch = "x86_64")]
            Set::Avx2 => (Avx2::BYTES, Avx2::REGISTERS),
            #[cfg(target_arch = "x86_64")]
            Set::Avx512 => (Avx512::BYTES, Avx512::REGISTERS),
        }
    }

    /// Runs a loop that needs no exclusive memory.
    ///
    /// # Safety
    /// As for [`Loop::run`].
    #[inline(always)]
    pub(crate) unsafe fn run<K: Loop>(self, kernel: &K) {
        // SAFETY: The caller's promise.
        unsafe { self.run_into(kernel, [&mut [], &mut [], &mut [], &mut []]) }
    }

    /// # Safety
    /// As for [`Loop::run`].
    #[inline(always)]
    pub(crate) unsafe fn run_into<K: Loop>(self, kernel: &K, [a, b, c, d]: [Exclusive<'_>; 4]) {
        // SAFETY: A level exists only if the processor has it, and the caller answers for the loop.
        unsafe {
            match self.0 {
                Set::Baseline => baseline(kernel, a, b, c, d),
                #[cfg(target_arch = "x86_64")]
                Set::Avx2 => avx2(kernel, a, b, c, d),
                #[cfg(target_arch = "x86_64")]
                Set::Avx512 => avx512(kernel, a, b, c, d),
            }
        }
    }
}

/// Memory that a loop writes. Arriving as a reference, it is known to overlap nothing else, so the
/// compiler vectorises without testing addresses and keeps constants in registers.
pub(crate) type Exclusive<'a> = &'a mut [MaybeUninit<u8>];

/// A level, as a type.
pub(crate) trait Lanes {
    const ISA: Isa;
    /// The size of a vector.
    const BYTES: usize;
    const REGISTERS: usize;
}

/// Code to compile once for each level. Everything that `run` calls in its inner loop must be
/// `#[inline(always)]`, or it is compiled for the baseline.
pub(crate) trait Loop {
    /// `outputs` are the addresses of the exclusive memory, through which alone it may be reached.
    ///
    /// # Safety
    /// The processor has `L`, and the addresses that the loop holds are valid for what it does.
    unsafe fn run<L: Lanes>(&self, outputs: [*mut u8; 4]);
}

macro_rules! levels {
    ($($(#[cfg($cfg:meta)])? $name:ident $entry:ident: $isa:expr, $bytes:expr, $registers:expr $(,
        $features:literal)?;)*) => {$(
        $(#[cfg($cfg)])?
        enum $name {}

        $(#[cfg($cfg)])?
        impl Lanes for $name {
            const ISA: Isa = $isa;
            const BYTES: usize = $bytes;
            const REGISTERS: usize = $registers;
        }

        $(#[cfg($cfg)])?
        $(#[target_feature(enable = $features)])?
        #[inline(never)]
        unsafe fn $entry<K: Loop>(kernel: &K, a: Exclusive<'_>, b: Exclusive<'_>, c: Exclusive<'_>, d: Exclusive<'_>) {
            let outputs = [a.as_mut_ptr().cast(), b.as_mut_ptr().cast(), c.as_mut_ptr().cast(), d.as_mut_ptr().cast()];
            // SAFETY: The caller's promise.
            unsafe { kernel.run::<$name>(outputs) }
        }
    )*};
}

levels! {
    Baseline baseline: Isa::BASELINE, 16, if cfg!(target_arch = "aarch64") { 32 } else { 16 };
    #[cfg(target_arch = "x86_64")]
    Avx2 avx2: Isa { fma: true }, 32, 16, "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt";
    #[cfg(target_arch = "x86_64")]
    Avx512 avx512: Isa { fma: true }, 64, 32,
        "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512cd,avx512dq,avx512vl";
}
