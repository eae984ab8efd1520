//! The dot products of a few rows with each of a list of others, which share their loads.

use std::marker::PhantomData;

use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::reduce::fold_loops::horizontal;
use crate::math::Isa;
use crate::math::methods::Arithmetic;
use crate::math::monoid::{Monoid, Sum};
use crate::plan::target::Level;

/// The most rows at a time.
pub(crate) const DOT_ROWS: usize = 4;

/// Every product of one of `count` dense rows with one of the listed ones.
#[derive(Clone, Copy)]
pub struct Dots<'a> {
    pub(crate) rows: Grid,
    pub(crate) count: usize,
    pub(crate) listed: &'a [*const u8],
    pub(crate) len: usize,
    /// A dense row of totals for each of `rows`, and whether they are yet to be initialised.
    pub(crate) totals: Grid,
    pub(crate) fresh: bool,
}

/// [`run`], with its type erased.
pub(crate) type DotLoop = unsafe fn(Level, &Dots<'_>);

/// # Safety
/// All the rows have `len` elements of `C`, and the totals are valid. `count` is from 1 to [`DOT_ROWS`].
pub(crate) unsafe fn run<C: Arithmetic>(level: Level, dots: &Dots<'_>) {
    // SAFETY: The rows have `len` elements of `C`, the totals are valid, and the block covers `count` rows.
    unsafe {
        match dots.count {
            1 => level.run(&DotBlock::<C, 1>(dots, PhantomData)),
            _ => level.run(&DotBlock::<C, DOT_ROWS>(dots, PhantomData)),
        }
    }
}

struct DotBlock<'a, C, const COUNT: usize>(&'a Dots<'a>, PhantomData<C>);

impl<C: Arithmetic, const COUNT: usize> Compiled for DotBlock<'_, C, COUNT> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        // SAFETY: The rows and the totals are valid, and `count` is from 1 to `COUNT`.
        unsafe {
            match const { L::BYTES / size_of::<C>() } {
                16 => self.in_lanes::<16>(L::ISA),
                8 => self.in_lanes::<8>(L::ISA),
                4 => self.in_lanes::<4>(L::ISA),
                _ => self.in_lanes::<2>(L::ISA),
            }
        }
    }
}

impl<C: Arithmetic, const COUNT: usize> DotBlock<'_, C, COUNT> {
    /// Takes three of the listed rows at a time, with a vector of `V` totals for each product. Where rows run out,
    /// the last is repeated.
    ///
    /// # Safety
    /// As for [`run`], and `count` is at most `COUNT`.
    #[inline(always)]
    unsafe fn in_lanes<const V: usize>(&self, isa: Isa) {
        let Dots { rows, count, listed, len, totals, fresh } = *self.0;
        let left = [0, 1, 2, 3].map(|row: usize| rows.at(0, row.min(count - 1)).cast::<C>());
        for (group, listed) in listed.chunks(3).enumerate() {
            let (right, mut n) = ([0, 1, 2].map(|col: usize| listed[col.min(listed.len() - 1)].cast::<C>()), 0);
            macro_rules! vectors {
                ($($row:literal $col:literal $name:ident)*) => {{
                    $(let mut $name = [<Sum as Monoid<C>>::identity(); V];)*
                    while n + V <= len {
                        for lane in 0..V {
                            $(if const { $row < COUNT } {
                                let factors = (*left[$row].add(n + lane), *right[$col].add(n + lane));
                                $name[lane] = C::accumulate(isa, factors.0, factors.1, $name[lane]);
                            })*
                        }
                        n += V;
                    }
                    std::hint::black_box([$($name),*])
                }};
            }
            // SAFETY: Every row has `len` elements, and each pair has a total, which is initialised unless it is fresh.
            unsafe {
                let vectors = vectors!(0 0 a 0 1 b 0 2 c 1 0 d 1 1 e 1 2 f 2 0 g 2 1 h 2 2 i 3 0 j 3 1 k 3 2 l);
                for row in 0..count {
                    for col in 0..listed.len() {
                        let mut value = horizontal::<C, Sum, V>(isa, vectors[3 * row + col]);
                        for n in n..len {
                            value = C::accumulate(isa, *left[row].add(n), *right[col].add(n), value);
                        }
                        let total = totals.at(3 * group + col, row).cast::<C>();
                        *total = if fresh { value } else { Sum::combine(isa, *total, value) };
                    }
                }
            }
        }
    }
}
