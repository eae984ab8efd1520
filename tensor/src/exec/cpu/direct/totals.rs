//! The totals of a direct form: one of each, or one for each lane of a strip.
//!
//! Each unsafe function needs a lane that its argument was made for. What needs a monoid is a function and not a
//! method, so that rustc complains of a wrong one only once.

use std::mem::MaybeUninit;

use crate::base::{DType, Element};
use crate::exec::cpu::body::context::Context;
use crate::exec::cpu::body::stream::Types;
use crate::math::Isa;
use crate::math::methods::{Arithmetic, Compare};
use crate::math::monoid::{Extreme, Monoid, Sum};
use crate::math::summation::Total;
use crate::plan::direct::STRIP;

/// A value for each of up to `N` lanes. No vector of them straddles two cache lines.
#[repr(align(32))]
pub struct Lanes<T, const N: usize>([MaybeUninit<T>; N]);

/// An array with none of its lanes set.
#[inline(always)]
pub fn lanes<T, const N: usize>() -> Lanes<T, N> {
    Lanes([const { MaybeUninit::uninit() }; N])
}

impl<T: Copy, const N: usize> Lanes<T, N> {
    /// # Safety
    /// The lane has been set.
    #[inline(always)]
    pub unsafe fn get(&self, lane: usize) -> T {
        // SAFETY: The lane is in the array, and is initialised.
        unsafe { *(&raw const self.0).cast::<T>().add(lane) }
    }

    /// # Safety
    /// The lane is below `N`.
    #[inline(always)]
    pub unsafe fn set(&mut self, lane: usize, value: T) {
        // SAFETY: The lane is in the array.
        unsafe { *(&raw mut self.0).cast::<T>().add(lane) = value }
    }

    /// # Safety
    /// `count` is from 1 to `N`.
    #[inline(always)]
    unsafe fn fill(&mut self, mut count: usize, value: T) {
        // A few are set by vector stores, and not by a call.
        const FEW: usize = 16;
        if N >= FEW && count <= FEW {
            return self.0[..FEW].fill(MaybeUninit::new(value));
        }
        while N > 1 && count > 1 {
            count -= 1;
            // SAFETY: The lane is below `N`.
            unsafe { self.set(count, value) };
        }
        self.0[0].write(value);
    }
}

/// The running results of the monoid `M`. A few floats are added plainly, as a user's loop would add them, and the sums
/// of such runs go to a `Total`.
pub struct Totals<C, M, const N: usize> {
    recent: Lanes<C, N>,
    /// Every other product of a single run is added here, since each multiply-add waits for the last.
    other: Option<C>,
    earlier: Lanes<Total<C, M>, N>,
    count: usize,
    /// How many more values the run has room for, and whether one has ended.
    left: usize,
    has_earlier: bool,
}

/// The values in a run. Ending one costs a strip more, as its totals are in memory.
pub(crate) const fn run(lanes: usize) -> usize {
    if lanes == STRIP { 96 } else { 64 }
}

/// Totals for `count` lanes. If those were set here, their arrays would be copied whole.
///
/// # Safety
/// They are given to [`begin`] before they are read or advanced.
#[inline(always)]
pub unsafe fn totals<M: Monoid<C>, C: Element, const N: usize>(count: usize) -> Totals<C, M, N> {
    Totals { recent: lanes(), other: None, earlier: lanes(), count, left: const { run(N) }, has_earlier: false }
}

/// Gives each lane the result of nothing.
///
/// # Safety
/// Their count is from 1 to `N`.
#[inline(always)]
pub unsafe fn begin<M: Monoid<C>, C: Element, const N: usize>(totals: &mut Totals<C, M, N>) {
    // SAFETY: There are that many lanes.
    unsafe { totals.recent.fill(totals.count, M::identity()) };
}

/// Has a single total of floats take its products by turns with another, if its loop may be `long`.
#[inline(always)]
pub fn alternate<C: Element, const N: usize>(totals: &mut Totals<C, Sum, N>, long: bool) {
    if const { N == 1 && matches!(C::DTYPE, DType::F32 | DType::F64) } && long {
        totals.other = Some(C::ZERO);
    }
}

impl<C: Element, M: Monoid<C>, const N: usize> Totals<C, M, N> {
    /// # Safety
    /// It has this lane.
    #[inline(always)]
    unsafe fn run(&self, lane: usize) -> C {
        // SAFETY: The lane has a run.
        let recent = unsafe { self.recent.get(lane) };
        match self.other {
            Some(other) if const { N == 1 } => M::combine(Isa::BASELINE, recent, other),
            _ => recent,
        }
    }
}

/// Makes their type the compute type of an operand.
#[inline(always)]
pub fn of_type<S, C, M, const N: usize>(_: Types<S, C>, _: &Totals<C, M, N>) {}

/// A total with a run more. It is not inlined, as most loops never get here.
#[inline(never)]
fn with_run<M: Monoid<C>, C: Element>(earlier: Option<Total<C, M>>, recent: C) -> Total<C, M> {
    earlier.map_or(Total::new(recent), |earlier| earlier.with(Isa::BASELINE, recent))
}

/// Starts a new run in each lane.
#[inline(always)]
pub fn end_run<M: Monoid<C>, C: Element, const N: usize>(totals: &mut Totals<C, M, N>) {
    if const { !M::OPERATOR.drifts(C::DTYPE) } {
        return;
    }
    crate::base::hint::cold_path();
    // SAFETY: Each of the lanes has a run, and an earlier total if one has ended.
    unsafe {
        if const { N == 1 } {
            let earlier = if totals.has_earlier { Some(totals.earlier.get(0)) } else { None };
            totals.earlier.set(0, with_run(earlier, totals.run(0)));
            totals.other = totals.other.and(Some(M::identity()));
        } else {
            if !totals.has_earlier {
                totals.earlier.fill(totals.count, Total::empty());
            }
            for lane in 0..totals.count {
                totals.earlier.set(lane, totals.earlier.get(lane).with(Isa::BASELINE, totals.recent.get(lane)));
            }
        }
        totals.recent.fill(totals.count, M::identity());
    }
    (totals.left, totals.has_earlier) = (const { run(N) }, true);
}

/// The end of the run from `next`, which is below `end`. A total of that range alone needs no count of its values.
#[inline(always)]
pub fn run_from(next: i64, end: i64) -> i64 {
    if end.wrapping_sub(next) as u64 > const { run(1) as u64 } {
        next.wrapping_add(const { run(1) as i64 })
    } else {
        end
    }
}

/// Makes room for one more value in each lane.
#[inline(always)]
pub fn advance<M: Monoid<C>, C: Element, const N: usize>(totals: &mut Totals<C, M, N>) {
    if const { M::OPERATOR.drifts(C::DTYPE) } {
        if totals.left == 0 {
            end_run(totals);
        }
        totals.left = totals.left.wrapping_sub(1);
    }
}

/// Makes room for up to `wanted` more values, and at least one. Gives how many.
#[inline(always)]
pub(crate) fn reserve<M: Monoid<C>, C: Element>(totals: &mut Totals<C, M, 1>, wanted: u64) -> u64 {
    advance(totals);
    let more = (totals.left as u64).min(wanted.wrapping_sub(1));
    if const { M::OPERATOR.drifts(C::DTYPE) } {
        totals.left = totals.left.wrapping_sub(more as usize);
    }
    more.wrapping_add(1)
}

/// Takes one more value. If the caller `checks`, it is a fault for integers to overflow.
///
/// # Safety
/// The totals have this lane.
#[inline(always)]
pub unsafe fn absorb<M: Monoid<C>, C: Element, const N: usize>(
    context: &Context,
    checks: bool,
    (totals, lane): (&mut Totals<C, M, N>, usize),
    value: C,
) {
    // SAFETY: The lane has a run.
    unsafe {
        let recent = totals.recent.get(lane);
        if const { M::OPERATOR.may_overflow(C::DTYPE) } {
            context.total_overflows(checks & M::overflows(context.isa, recent, value));
        }
        totals.recent.set(lane, M::absorb(context.isa, recent, value));
    }
}

/// The same for the first `count` values of a strip. They are taken in any order where that may be.
///
/// # Safety
/// Those have been set.
#[inline(always)]
pub unsafe fn absorb_strip<M: Monoid<C>, C: Element, const N: usize>(
    context: &Context,
    checks: bool,
    totals: &mut Totals<C, M, N>,
    (values, count): (&Lanes<C, STRIP>, usize),
) {
    const WIDTH: usize = 8;
    let (isa, mut partial) = (context.isa, [M::identity(); WIDTH]);
    let whole = if M::OPERATOR.keeps_order(C::DTYPE, checks) { 0 } else { count / WIDTH * WIDTH };
    // SAFETY: Only the lanes that are set are read, and the totals have a first.
    unsafe {
        if whole > 0 {
            for first in (0..whole).step_by(WIDTH) {
                for (lane, own) in partial.iter_mut().enumerate() {
                    *own = M::absorb(isa, *own, values.get(first + lane));
                }
            }
            for half in [4, 2, 1] {
                (0..half).for_each(|lane| partial[lane] = M::combine(isa, partial[lane], partial[lane + half]));
            }
            advance(totals);
            totals.recent.set(0, M::combine(isa, totals.recent.get(0), partial[0]));
        }
        for lane in whole..count {
            advance(totals);
            absorb(context, checks, (totals, 0), values.get(lane));
        }
    }
}

/// Some factors, multiplied from left to right. If the caller `checks`, it is a fault for integers to overflow.
#[inline(always)]
pub fn product<C: Arithmetic, const FACTORS: usize>(context: &Context, checks: bool, factors: [C; FACTORS]) -> C {
    let mut product = factors[0];
    for &factor in &factors[1..] {
        context.total_overflows(checks & C::mul_overflows(context.isa, product, factor));
        product = C::wrapping_mul(context.isa, product, factor);
    }
    product
}

/// Takes the product of two or more factors, taken from left to right.
///
/// # Safety
/// The totals have this lane.
#[inline(always)]
pub unsafe fn add_factors<C: Arithmetic, const N: usize, const FACTORS: usize>(
    context: &Context,
    checks: bool,
    (totals, lane): (&mut Totals<C, Sum, N>, usize),
    factors: [C; FACTORS],
) {
    let (isa, mut product, mut next) = (context.isa, factors[0], 1);
    while const { FACTORS > 2 } && next + 1 < FACTORS {
        context.total_overflows(checks & C::mul_overflows(isa, product, factors[next]));
        (product, next) = (C::wrapping_mul(isa, product, factors[next]), next + 1);
    }
    // SAFETY: The lane has a run.
    unsafe {
        let (recent, last) = (totals.recent.get(lane), factors[FACTORS - 1]);
        if const { C::DTYPE.is_integer() } {
            let wraps = C::add_overflows(isa, recent, C::wrapping_mul(isa, product, last));
            context.total_overflows(checks & (wraps | C::mul_overflows(isa, product, last)));
        }
        let sum = C::accumulate(isa, product, last, recent);
        // The totals of a strip are in memory, where the compiler cannot see that they have no other.
        let sum = match &mut totals.other {
            Some(other) if const { N == 1 } => std::mem::replace(other, sum),
            _ => sum,
        };
        totals.recent.set(lane, sum);
    }
}

/// A lane's result.
///
/// # Safety
/// The totals have this lane.
#[inline(always)]
pub unsafe fn result<M: Monoid<C>, C: Element, const N: usize>(totals: &Totals<C, M, N>, lane: usize) -> C {
    #[inline(never)]
    fn ended<M: Monoid<C>, C: Element>(earlier: Total<C, M>, recent: C) -> C {
        earlier.with(Isa::BASELINE, recent).get()
    }
    // SAFETY: The lane has a run, and an earlier total if one has ended.
    unsafe {
        let recent = totals.run(lane);
        if const { !M::OPERATOR.drifts(C::DTYPE) } || !totals.has_earlier {
            recent
        } else if const { N == 1 } {
            ended(totals.earlier.get(lane), recent)
        } else {
            totals.earlier.get(lane).with(Isa::BASELINE, recent).get()
        }
    }
}

/// Passes on a total that is to be added to an element. If the caller `checks` and that would overflow, it is a fault.
#[inline(always)]
pub fn addend<A: Arithmetic, B: Element>(context: &Context, checks: bool, element: A, total: B) -> B {
    let overflows =
        const { A::DTYPE.is_integer() } && checks && A::add_overflows(context.isa, element, B::convert(total));
    context.total_overflows(overflows);
    if overflows { B::ZERO } else { total }
}

/// The extreme values so far, and the positions of those.
pub struct Search<C, const N: usize> {
    best: Lanes<C, N>,
    /// The results.
    pub positions: Lanes<i64, N>,
}

/// A search that has no lane until [`begin_search`].
#[inline(always)]
pub fn search<C, const N: usize>() -> Search<C, N> {
    Search { best: lanes(), positions: lanes() }
}

/// Begins it in `count` lanes. Its first position is `start`.
///
/// # Safety
/// `count` is from 1 to `N`.
#[inline(always)]
pub unsafe fn begin_search<M: Extreme<C>, C: Compare, const N: usize>(
    search: &mut Search<C, N>,
    count: usize,
    start: i64,
) {
    // SAFETY: There are that many lanes.
    unsafe {
        search.best.fill(count, M::identity());
        search.positions.fill(count, start);
    }
}

/// Takes the value at a later position.
///
/// # Safety
/// The search has this lane.
#[inline(always)]
pub unsafe fn offer<M: Extreme<C>, C: Compare, const N: usize>(
    context: &Context,
    (search, lane): (&mut Search<C, N>, usize),
    position: i64,
    value: C,
) {
    // SAFETY: The lane has been set.
    unsafe {
        let kept = (search.best.get(lane), search.positions.get(lane));
        let (best, position) = if M::displaces(context.isa, kept.0, value) { (value, position) } else { kept };
        search.best.set(lane, best);
        search.positions.set(lane, position);
    }
}
