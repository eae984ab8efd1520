//! Compiles a loop for each SIMD level, and calls the one that a plan asks for.
//!
//! Nothing vectorises in an unoptimised build, so there the loops around a user's formula are compiled just once.

use std::mem::MaybeUninit;

use crate::math::Isa;
use crate::plan::target::{Level, Set};

impl Level {
    /// Runs a loop that needs no exclusive memory.
    ///
    /// # Safety
    /// As for [`Compiled::run`].
    #[inline(always)]
    pub(crate) unsafe fn run<K: Compiled>(self, kernel: &K) {
        // SAFETY: The addresses that the loop holds are valid, and it uses no exclusive memory.
        unsafe { self.run_into(kernel, [&mut [], &mut [], &mut [], &mut []]) }
    }

    /// The instructions that it has, which a loop that is compiled just once cannot tell from its own level.
    #[inline(always)]
    pub(crate) fn isa<L: Simd>(self) -> Isa {
        if cfg!(unoptimised) && self.set() != Set::Baseline { Isa { fma: true } } else { L::ISA }
    }

    /// Runs a loop that gains nothing from AVX-512, and so is not compiled for it. It asks [`Self::isa`].
    ///
    /// # Safety
    /// As for [`Compiled::run`].
    #[inline(always)]
    pub(crate) unsafe fn run_scalar<K: Compiled>(self, kernel: &K) {
        // SAFETY: A level exists only if the processor has it, and each above the baseline includes AVX2.
        unsafe {
            match self.set() {
                #[cfg(all(target_arch = "x86_64", not(unoptimised)))]
                Set::Avx2 | Set::Avx512 => avx2(kernel, &mut [], &mut [], &mut [], &mut []),
                _ => baseline(kernel, &mut [], &mut [], &mut [], &mut []),
            }
        }
    }

    /// Runs a loop that is compiled just once.
    ///
    /// # Safety
    /// As for [`Compiled::run`], and the processor has a level that [has variants](Self::has_variants).
    #[inline(always)]
    pub(crate) unsafe fn run_variant<K: Compiled>(kernel: &K) {
        #[cfg(target_arch = "x86_64")]
        use avx2 as entry;
        #[cfg(not(target_arch = "x86_64"))]
        use baseline as entry;
        // SAFETY: The processor has this level, and the addresses that the loop holds are valid.
        unsafe { entry(kernel, &mut [], &mut [], &mut [], &mut []) }
    }

    /// Runs a loop that differs between levels only in its speed and by [`Self::isa`].
    ///
    /// # Safety
    /// As for [`Compiled::run`].
    #[inline(always)]
    pub(crate) unsafe fn run_alike<K: Compiled>(self, kernel: &K, [a, b, c, d]: [Exclusive<'_>; 4]) {
        // SAFETY: Every processor has the baseline, and the addresses that the loop holds are valid.
        unsafe { if cfg!(unoptimised) { baseline(kernel, a, b, c, d) } else { self.run_into(kernel, [a, b, c, d]) } }
    }

    /// # Safety
    /// As for [`Compiled::run`].
    #[inline(always)]
    pub(crate) unsafe fn run_into<K: Compiled>(self, kernel: &K, [a, b, c, d]: [Exclusive<'_>; 4]) {
        // SAFETY: A level exists only if the processor has it, and the addresses that the loop holds are valid.
        unsafe {
            match self.set() {
                Set::Baseline => baseline(kernel, a, b, c, d),
                #[cfg(target_arch = "x86_64")]
                Set::Avx2 => avx2(kernel, a, b, c, d),
                #[cfg(target_arch = "x86_64")]
                Set::Avx512 => avx512(kernel, a, b, c, d),
            }
        }
    }
}

/// Calls a closure that is always inlined. Unoptimised, all the loops that call it then share one copy.
#[cfg_attr(not(unoptimised), inline(always))]
pub(crate) fn shared<A, B, C, V>(function: &impl Fn(A, B, C) -> V, a: A, b: B, c: C) -> V {
    function(a, b, c)
}

/// Memory that a loop writes. Arriving as a reference, it is known to overlap nothing else (`noalias`), so the
/// compiler vectorises without testing addresses and keeps constants in registers.
pub(crate) type Exclusive<'a> = &'a mut [MaybeUninit<u8>];

/// A level, as a type.
pub(crate) trait Simd {
    const ISA: Isa;
    /// The size of a vector.
    const BYTES: usize;
    const REGISTERS: usize;
}

/// Code to compile once for each level. Everything that `run` calls in its inner loop must be
/// `#[inline(always)]`, or it is compiled for the baseline.
pub(crate) trait Compiled {
    /// `outputs` are the addresses of the exclusive memory, through which alone it may be reached.
    ///
    /// # Safety
    /// The processor has `L`, and the addresses that the loop holds are valid for what it does.
    unsafe fn run<L: Simd>(&self, outputs: [*mut u8; 4]);
}

macro_rules! levels {
    ($($(#[cfg($cfg:meta)])? $name:ident $entry:ident: $isa:expr $(,
        $features:literal)?;)*) => {$(
        $(#[cfg($cfg)])?
        pub(crate) enum $name {}

        $(#[cfg($cfg)])?
        impl Simd for $name {
            const ISA: Isa = $isa;
            const BYTES: usize = Set::$name.registers().0;
            const REGISTERS: usize = Set::$name.registers().1;
        }

        /// # Safety
        /// As for [`Compiled::run`], at this level.
        $(#[cfg($cfg)])?
        $(#[target_feature(enable = $features)])?
        #[inline(never)]
        unsafe fn $entry<K: Compiled>(kernel: &K, a: Exclusive<'_>, b: Exclusive<'_>, c: Exclusive<'_>, d: Exclusive<'_>) {
            let outputs = [a.as_mut_ptr().cast(), b.as_mut_ptr().cast(), c.as_mut_ptr().cast(), d.as_mut_ptr().cast()];
            // SAFETY: The processor has this level, the loop's addresses are valid, and `outputs` are exclusive.
            unsafe { kernel.run::<$name>(outputs) }
        }
    )*};
}

levels! {
    Baseline baseline: Isa::BASELINE;
    #[cfg(target_arch = "x86_64")]
    Avx2 avx2: Isa { fma: true }, "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt";
    #[cfg(target_arch = "x86_64")]
    Avx512 avx512: Isa { fma: true },
        "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512cd,avx512dq,avx512vl";
}
