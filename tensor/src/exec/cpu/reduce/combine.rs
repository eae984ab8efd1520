//! The loops that combine values with the elements of a destination, once for each operator and type.

use std::marker::PhantomData;

use crate::base::{DType, Element};
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::memory::grid::Grid;
use crate::ir::formula::Operator;
use crate::ir::shuffle::PADDED;
use crate::math::Isa;
use crate::math::methods::Arithmetic;
use crate::math::monoid::{Monoid, Sum};
use crate::math::summation::kahan;
use crate::plan::cpu::scatter::CHAINS;
use crate::plan::target::Level;

/// What an assignment operator does with an element and a value.
pub trait Assigner<C: Element>: 'static {
    /// The same, for planners and devices.
    const KIND: Operator;

    /// The element's new value.
    fn apply(isa: Isa, element: C, value: C) -> C;

    /// Whether that wraps.
    #[inline(always)]
    fn overflows(_: Isa, _element: C, _value: C) -> bool {
        false
    }

    /// The element's new value and its rounding error, given the old ones.
    #[inline(always)]
    fn compensated(isa: Isa, element: C, error: C, value: C) -> (C, C) {
        (Self::apply(isa, element, value), error)
    }

    /// What a private copy of the destination starts from, and how that is merged, if it can be.
    fn merger() -> Option<(C, &'static dyn Combine)>;
}

/// The operator of the monoid `M`.
pub struct By<M>(M);

impl<C: Element, M: Monoid<C>> Assigner<C> for By<M> {
    const KIND: Operator = M::OPERATOR;

    #[inline(always)]
    fn apply(isa: Isa, element: C, value: C) -> C {
        M::combine(isa, element, value)
    }

    #[inline(always)]
    fn overflows(isa: Isa, element: C, value: C) -> bool {
        M::overflows(isa, element, value)
    }

    fn merger() -> Option<(C, &'static dyn Combine)> {
        Some((M::identity(), combiner::<C, Self>()))
    }
}

/// `+=`, or `-=` if it `SUBTRACTS`.
pub enum Add<const SUBTRACTS: bool> {}

impl<C: Arithmetic, const SUBTRACTS: bool> Assigner<C> for Add<SUBTRACTS> {
    const KIND: Operator = if SUBTRACTS { Operator::Difference } else { Operator::Sum };

    #[inline(always)]
    fn apply(isa: Isa, element: C, value: C) -> C {
        if SUBTRACTS { C::wrapping_sub(isa, element, value) } else { C::wrapping_add(isa, element, value) }
    }

    #[inline(always)]
    fn overflows(isa: Isa, element: C, value: C) -> bool {
        if SUBTRACTS { C::sub_overflows(isa, element, value) } else { C::add_overflows(isa, element, value) }
    }

    #[inline(always)]
    fn compensated(isa: Isa, element: C, error: C, value: C) -> (C, C) {
        kahan(isa, element, error, if SUBTRACTS { C::wrapping_neg(isa, value) } else { value })
    }

    fn merger() -> Option<(C, &'static dyn Combine)> {
        Some((<Sum as Monoid<C>>::identity(), combiner::<C, Add<false>>()))
    }
}

/// `/=`. The body has seen to it that no integer value is zero.
pub enum Divide {}

impl<C: Arithmetic> Assigner<C> for Divide {
    const KIND: Operator = Operator::Divide;

    #[inline(always)]
    fn apply(isa: Isa, element: C, value: C) -> C {
        C::wrapping_div(isa, element, value)
    }

    fn merger() -> Option<(C, &'static dyn Combine)> {
        None
    }
}

/// Room for the rounding errors of the elements in `bytes` from the address `first`.
#[derive(Clone, Copy)]
pub struct Errors {
    pub(crate) first: usize,
    pub(crate) bytes: usize,
    pub(crate) memory: *mut u8,
}

// SAFETY: It only holds an address. A thread uses the errors of the elements that it alone writes.
unsafe impl Sync for Errors {}

impl Errors {
    pub(crate) const NONE: Self = Self { first: 0, bytes: 0, memory: std::ptr::null_mut() };

    /// Whether any element from one to another has an error.
    #[inline(always)]
    fn meets<C>(&self, first: *mut C, last: *mut C) -> bool {
        first.addr() < self.first + self.bytes && last.addr() >= self.first
    }

    /// Where an element's error is kept, if it is.
    #[inline(always)]
    fn of<C>(&self, element: *mut C) -> Option<*mut C> {
        let offset = element.addr().wrapping_sub(self.first);
        (offset < self.bytes).then(|| self.memory.wrapping_add(offset).cast())
    }
}

/// What is watched as values are combined.
#[derive(Clone, Copy)]
pub struct Care {
    /// Whether integers may not overflow.
    pub(crate) checks: bool,
    pub(crate) errors: Errors,
}

/// An operator, with its type erased. Its loops say whether they checked, and found an overflow.
pub trait Combine: Sync {
    /// The operator, and the type of its values.
    fn kind(&self) -> (Operator, DType);

    /// How a private copy of the destination is merged, if it can be.
    fn merger(&self) -> Option<&'static dyn Combine>;

    /// Starts such a copy.
    ///
    /// # Safety
    /// There is a merger, and room for `len` elements.
    unsafe fn clear(&self, copy: *mut u8, len: usize);

    /// Applies dense rows of `values` to `target`, in order.
    ///
    /// # Safety
    /// Both hold the block, and no other thread uses the target's elements or their errors.
    unsafe fn block(&self, level: Level, target: Grid, values: Grid, lens: [usize; 2], care: Care) -> bool;

    /// The same for dense rows of `cols` elements, each of which is listed before its values. It checks for no overflow.
    ///
    /// # Safety
    /// No other thread uses those elements or their errors, and the values are apart from them.
    unsafe fn rows(&self, level: Level, rows: &[[*mut u8; 2]], cols: usize, errors: Errors);

    /// # Safety
    /// There is a value for each offset, which is `PADDED` or leads to an element that, like its error, no other
    /// thread uses.
    unsafe fn gathered(&self, base: *mut u8, offsets: &[isize], values: *const u8, care: Care) -> bool;
}

struct Combiner<C, O>(PhantomData<fn() -> (C, O)>);

/// The operator `O` on `C`.
#[inline]
pub fn combiner<C: Element, O: Assigner<C>>() -> &'static dyn Combine {
    &Combiner::<C, O>(PhantomData)
}

impl<C: Element, O: Assigner<C>> Combiner<C, O> {
    const CHECKS: bool = O::KIND.may_overflow(C::DTYPE);
    const COMPENSATES: bool = O::KIND.drifts(C::DTYPE);

    /// Applies one value, and says whether that overflowed.
    ///
    /// # Safety
    /// The element is valid, and so is its error if `errors` has one.
    #[inline(always)]
    unsafe fn one(isa: Isa, element: *mut C, value: C, errors: &Errors) -> bool {
        // SAFETY: Both are valid, and this thread's alone.
        unsafe {
            let old = *element;
            match errors.of(element).filter(|_| Self::COMPENSATES) {
                Some(error) => (*element, *error) = O::compensated(isa, old, *error, value),
                None => *element = O::apply(isa, old, value),
            }
            O::overflows(isa, old, value)
        }
    }
}

impl<C: Element, O: Assigner<C>> Combine for Combiner<C, O> {
    fn kind(&self) -> (Operator, DType) {
        (O::KIND, C::DTYPE)
    }

    fn merger(&self) -> Option<&'static dyn Combine> {
        O::merger().map(|(_, merger)| merger)
    }

    unsafe fn clear(&self, copy: *mut u8, len: usize) {
        let (identity, _) = O::merger().expect("only an operator with a merger has copies");
        // SAFETY: The copy has room for `len` elements.
        (0..len).for_each(|n| unsafe { copy.cast::<C>().add(n).write(identity) });
    }

    unsafe fn block(&self, level: Level, target: Grid, values: Grid, [cols, rows]: [usize; 2], care: Care) -> bool {
        let mut overflowed = false;
        let apply =
            Apply::<C, O> { target, values, cols, rows, care, overflowed: &raw mut overflowed, types: PhantomData };
        // SAFETY: Both grids hold the block, and `overflowed` outlives the loop.
        unsafe { level.run(&apply) };
        overflowed
    }

    unsafe fn rows(&self, level: Level, rows: &[[*mut u8; 2]], cols: usize, errors: Errors) {
        // SAFETY: The rows are as the caller says.
        unsafe { level.run_scalar(&ApplyToRows::<C, O> { level, rows, cols, errors, types: PhantomData }) }
    }

    unsafe fn gathered(&self, base: *mut u8, offsets: &[isize], values: *const u8, care: Care) -> bool {
        let mut overflowed = false;
        let mut apply = |n: usize| {
            // SAFETY: The offset leads to an element, and there is a value for it.
            overflowed |= unsafe {
                Self::one(Isa::BASELINE, base.offset(offsets[n]).cast(), *values.cast::<C>().add(n), &care.errors)
            };
        };
        let mut whole = 0;
        while offsets.get(whole).is_some_and(|&offset| offset != PADDED) {
            apply(whole);
            whole += 1;
        }
        // A branch on each of the rest would be mispredicted.
        for (start, batch) in (whole..).step_by(64).zip(offsets[whole..].chunks(64)) {
            let mut kept = batch.iter().rev().fold(0u64, |bits, &offset| bits << 1 | u64::from(offset != PADDED));
            while kept != 0 {
                apply(start + kept.trailing_zeros() as usize);
                kept &= kept - 1;
            }
        }
        care.checks && overflowed
    }
}

struct Apply<C, O> {
    target: Grid,
    values: Grid,
    cols: usize,
    rows: usize,
    care: Care,
    overflowed: *mut bool,
    types: PhantomData<(C, O)>,
}

impl<C: Element, O: Assigner<C>> Compiled for Apply<C, O> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        let Self { target, values, cols, rows, care: Care { checks, errors }, .. } = *self;
        let (step, mut overflowed) = (target.col / size_of::<C>() as isize, false);
        let is_ordered = const { O::KIND.is_ordered(C::DTYPE) };
        let abreast = if is_ordered && step == 0 && target.row != 0 && rows > 1 { rows } else { 0 };
        for first in (0..abreast).step_by(CHAINS) {
            // Where rows run out, the last is repeated.
            let row = |grid: Grid, n: usize| grid.at(0, (first + n).min(rows - 1)).cast::<C>();
            let lines: [*mut C; CHAINS] = std::array::from_fn(|n| row(values, n));
            // SAFETY: The rows are in both grids, and each has an element of its own.
            unsafe {
                let mut totals: [C; CHAINS] = std::array::from_fn(|n| *row(target, n));
                for col in 0..cols {
                    for (total, line) in totals.iter_mut().zip(&lines) {
                        *total = O::apply(L::ISA, *total, *line.add(col));
                    }
                }
                totals.into_iter().enumerate().for_each(|(n, total)| *row(target, n) = total);
            }
        }
        for row in abreast..rows {
            let (elements, values) = (target.at(0, row).cast::<C>(), values.at(0, row).cast::<C>());
            let last = elements.wrapping_offset((cols as isize - 1) * step);
            let has_errors = Combiner::<C, O>::COMPENSATES && errors.meets(elements.min(last), elements.max(last));
            // SAFETY: The row is in both grids. If its two ends have errors, so has every element between them.
            // The compiler adds a vector version of a loop for a step of 1.
            unsafe {
                if let (true, Some(first), Some(_)) = (has_errors, errors.of(elements), errors.of(last)) {
                    for col in 0..cols {
                        let (element, error) =
                            (elements.offset(col as isize * step), first.offset(col as isize * step));
                        (*element, *error) = O::compensated(L::ISA, *element, *error, *values.add(col));
                    }
                } else if has_errors || (Combiner::<C, O>::CHECKS && checks) {
                    for col in 0..cols {
                        let element = elements.offset(col as isize * step);
                        overflowed |= Combiner::<C, O>::one(L::ISA, element, *values.add(col), &errors);
                    }
                } else if step == 0 {
                    let mut total = *elements;
                    for col in 0..cols {
                        total = O::apply(L::ISA, total, *values.add(col));
                    }
                    *elements = total;
                } else {
                    for col in 0..cols {
                        let element = elements.offset(col as isize * step);
                        *element = O::apply(L::ISA, *element, *values.add(col));
                    }
                }
            }
        }
        // SAFETY: `block` lends its own variable.
        unsafe { *self.overflowed = overflowed };
    }
}

struct ApplyToRows<'a, C, O> {
    level: Level,
    rows: &'a [[*mut u8; 2]],
    cols: usize,
    errors: Errors,
    types: PhantomData<(C, O)>,
}

impl<C: Element, O: Assigner<C>> Compiled for ApplyToRows<'_, C, O> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        // A row is too short for the compiler's own vector loop, so it is taken a group at a time, with its loads first.
        const GROUP: usize = 4;
        let (&Self { rows, cols, errors, .. }, isa) = (self, self.level.isa::<L>());
        for &[elements, values] in rows {
            let (elements, values, mut col) = (elements.cast::<C>(), values.cast::<C>(), 0);
            let last = elements.wrapping_add(cols - 1);
            let own = errors.of(last).and(errors.of(elements)).filter(|_| Combiner::<C, O>::COMPENSATES);
            let is_alike = own.is_some() || !errors.meets(elements, last);
            // SAFETY: Both rows have `cols` elements. If both ends have errors, so has every element between them.
            unsafe {
                while col + GROUP <= cols && is_alike {
                    let place = |row: *mut C| row.add(col).cast::<[C; GROUP]>();
                    let (mut new, values) = (*place(elements), *place(values));
                    if let Some(errors) = own {
                        let mut lost = *place(errors);
                        for lane in 0..GROUP {
                            (new[lane], lost[lane]) = O::compensated(isa, new[lane], lost[lane], values[lane]);
                        }
                        *place(errors) = lost;
                    } else {
                        for lane in 0..GROUP {
                            new[lane] = O::apply(isa, new[lane], values[lane]);
                        }
                    }
                    *place(elements) = new;
                    col += GROUP;
                }
                while col < cols {
                    Combiner::<C, O>::one(isa, elements.add(col), *values.add(col), &errors);
                    col += 1;
                }
            }
        }
    }
}
