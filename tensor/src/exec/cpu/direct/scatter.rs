//! Applies a direct form's values to *rows* of its destination: elements that are all written together, or single ones.
//!
//! Floats are added in place, and by Kahan's summation where plain addition could drift:
//!
//! - A single element gets that for a value that is small beside it. Any other errs by a few dozen of its own ulps.
//! - Where few elements share many values, each has a [`Total`] instead, since Kahan's steps wait for each other.
//! - A longer row is moved to a spare row after each [`RUN`] values, and added that way to what is there. It gets the total
//!   back at the end. So where a value goes never waits for the row's counter.
//! - Halves are always added that way, in `f32` copies of the rows that are written. Each rounds once, at the end.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use num_complex::Complex;

use crate::base::{DType, Element};
use crate::exec::cpu::body::context::Context;
use crate::exec::cpu::reduce::combine::Assigner;
use crate::ir::formula::Operator;
use crate::math::Isa;
use crate::math::methods::Arithmetic;
use crate::math::monoid::{Monoid, Sum};
use crate::math::summation::{Total, kahan};
use crate::plan::direct::{Accuracy, RUN, spare_bytes};

/// The memory that a scatter's plan asks for.
pub(crate) struct Ledger {
    pub accuracy: Accuracy,
    /// The errors or the totals of single elements, or else the counters of rows. They start as zeros. A counter's
    /// quotient by [`RUN`] is zero, or one more than the number of the row's [`Spare`] in `pool`.
    pub zeros: *mut u8,
    pub pool: *mut u8,
    pub taken: AtomicU32,
}

// SAFETY: A thread uses the counters and the errors of the elements that it alone writes.
unsafe impl Sync for Ledger {}

/// That of a scatter that needs none.
pub(crate) static NO_LEDGER: Ledger = Ledger {
    accuracy: Accuracy::PLAIN,
    zeros: std::ptr::null_mut(),
    pool: std::ptr::null_mut(),
    taken: AtomicU32::new(0),
};

/// The sum of what the operator `O` makes of each value and zero.
struct Change<O>(O);

impl<C: Element, O: Assigner<C>> Monoid<C> for Change<O> {
    const OPERATOR: Operator = Operator::Sum;

    fn identity() -> C {
        C::ZERO
    }

    fn combine(_: Isa, _: C, _: C) -> C {
        unreachable!("a total of floats does its own arithmetic")
    }
}

impl Ledger {
    /// Runs a scatter, and then settles it, even if it meets a fault or panics: until then, rows lack what they held before.
    ///
    /// # Safety
    /// The scatter's destination starts at `first` and has this type. No thread uses the ledger once `scatter` has ended.
    pub unsafe fn keep<V>(&self, first: *mut u8, dtype: DType, scatter: impl FnOnce(&Self) -> V) -> V {
        struct Settling<'a>(&'a Ledger, *mut u8, DType);

        impl Drop for Settling<'_> {
            fn drop(&mut self) {
                // SAFETY: This is the destination, and the scatter has ended.
                unsafe { self.0.settle(self.1, self.2) }
            }
        }

        let _settling = Settling(self, first, dtype);
        scatter(self)
    }

    /// Gives the elements what their totals and spare rows hold.
    ///
    /// # Safety
    /// The destination starts at `first`, has this type, and gets no more of the ledger's values.
    unsafe fn settle(&self, first: *mut u8, dtype: DType) {
        unsafe fn add<C: Arithmetic>(ledger: &Ledger, first: *mut u8) {
            // SAFETY: These have been taken, for rows of the destination.
            (0..ledger.taken.load(Relaxed)).for_each(|n| unsafe { ledger.spare::<C>(n).give_back() });
            let (elements, totals) =
                (first.wrapping_offset(ledger.accuracy.lowest), ledger.zeros.cast::<Total<C, Sum>>());
            for n in 0..if ledger.accuracy.has_totals { ledger.accuracy.bytes / size_of::<Total<C, Sum>>() } else { 0 }
            {
                // SAFETY: There is a total at each offset. One that is not zero is that of an element of this scatter's.
                unsafe {
                    let (total, element) = (*totals.add(n), elements.cast::<C>().wrapping_add(n));
                    if total.get() != C::ZERO {
                        *element = total.with(Isa::BASELINE, *element).get();
                    }
                }
            }
        }
        // SAFETY: The totals have the destination's type.
        unsafe {
            match dtype {
                _ if !self.accuracy.has_totals && self.accuracy.pool == 0 => {}
                DType::F32 => add::<f32>(self, first),
                DType::F64 => add::<f64>(self, first),
                DType::Complex32 => add::<Complex<f32>>(self, first),
                DType::Complex64 => add::<Complex<f64>>(self, first),
                _ => unreachable!("only these drift"),
            }
        }
    }

    fn spare<C>(&self, n: u32) -> Spare<C> {
        let len = self.accuracy.row;
        Spare { values: self.pool.wrapping_add(n as usize * spare_bytes(len * size_of::<C>())).cast(), len }
    }

    /// Ends a run of a row that has this counter, and gives the counter for the next.
    ///
    /// # Safety
    /// The row has floats of this type, and no other thread uses it. The pool has room for any spare that it lacks.
    #[inline(never)]
    unsafe fn end_run<C: Element>(&self, row: *mut C, counter: u32) -> u32 {
        let n = (counter / RUN).checked_sub(1).unwrap_or_else(|| self.taken.fetch_add(1, Relaxed));
        let spare = self.spare::<C>(n);
        // SAFETY: This part of the pool is the row's alone.
        unsafe {
            match C::DTYPE {
                _ if counter < RUN => {
                    spare.values.copy_from_nonoverlapping(row, spare.len);
                    spare.values.add(spare.len).write_bytes(0, spare.len);
                    row.write_bytes(0, spare.len);
                    spare.row().write_unaligned(row);
                }
                DType::F32 => self.spare::<f32>(n).flush(),
                DType::F64 => self.spare::<f64>(n).flush(),
                DType::Complex32 => self.spare::<Complex<f32>>(n).flush(),
                _ => self.spare::<Complex<f64>>(n).flush(),
            }
        }
        (n + 1) * RUN
    }
}

/// What a crowded row held before its latest run. The rounding errors of that follow, and then the row's address.
struct Spare<C> {
    values: *mut C,
    len: usize,
}

impl<C> Spare<C> {
    fn row(&self) -> *mut *mut C {
        self.values.wrapping_add(2 * self.len).cast()
    }

    /// Takes the row's run, and has it start another.
    ///
    /// # Safety
    /// It has been started, and no other thread uses it or its row.
    unsafe fn flush(&self)
    where
        C: Arithmetic,
    {
        // SAFETY: The row and its spare are apart, and have these lengths.
        let (row, (values, errors)) = unsafe {
            let row = std::slice::from_raw_parts_mut(self.row().read_unaligned(), self.len);
            (row, std::slice::from_raw_parts_mut(self.values, 2 * self.len).split_at_mut(self.len))
        };
        for ((element, value), error) in row.iter_mut().zip(values).zip(errors) {
            (*value, *error) = kahan(Isa::BASELINE, *value, *error, std::mem::replace(element, C::ZERO));
        }
    }

    /// Leaves the row with its total.
    ///
    /// # Safety
    /// As for [`flush`](Self::flush).
    unsafe fn give_back(&self)
    where
        C: Arithmetic,
    {
        // SAFETY: The row and its spare are apart, and have this length.
        unsafe {
            self.flush();
            self.values.copy_to_nonoverlapping(self.row().read_unaligned(), self.len);
        }
    }
}

/// Copies of some dense rows of halves, by their offsets. Each is followed by its errors.
struct Widened<S: Element> {
    first: *mut S,
    len: usize,
    starts: HashMap<isize, usize>,
    values: Vec<S::Compute>,
}

impl<S: Element> Widened<S> {
    /// # Safety
    /// The destination has a row at this offset, which no other thread uses until this is dropped.
    #[inline(never)]
    unsafe fn row(&mut self, offset: isize) -> *mut S::Compute {
        let Self { first, len, ref mut values, .. } = *self;
        let start = *self.starts.entry(offset).or_insert_with(|| {
            // SAFETY: The row has `len` elements.
            let row = unsafe { std::slice::from_raw_parts(first.byte_offset(offset), len) };
            values.extend(row.iter().map(|&own| S::to_compute(own)).chain(std::iter::repeat_n(S::Compute::ZERO, len)));
            values.len() - 2 * len
        });
        values[start..].as_mut_ptr()
    }
}

impl<S: Element> Drop for Widened<S> {
    fn drop(&mut self) {
        if const { !is_half::<S>() } {
            return;
        }
        for (&offset, &start) in &self.starts {
            for (n, &own) in self.values[start..][..self.len].iter().enumerate() {
                // SAFETY: The offset is that of a row which this scatter has written.
                unsafe { *self.first.byte_offset(offset).add(n) = S::from_compute(own) };
            }
        }
    }
}

const fn is_half<S: Element>() -> bool {
    size_of::<S>() < size_of::<S::Compute>()
}

/// Applies values by the operator `O` to a destination of `S`, whose rows are dense, and have that length.
pub struct Scatterer<'a, O, S: Element, C> {
    first: *mut S,
    len: usize,
    ledger: &'a Ledger,
    /// Copies of the ledger's, which can stay in registers.
    accuracy: Accuracy,
    zeros: *mut u8,
    takes_care: bool,
    widened: Option<Box<Widened<S>>>,
    operator: PhantomData<fn(O, C)>,
}

/// A row and any errors of its elements, for as long as its scatterer gives no other.
pub struct Row<O, C>(*mut C, Option<*mut C>, PhantomData<fn(O)>);

impl<O, C> Clone for Row<O, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<O, C> Copy for Row<O, C> {}

impl<'a, O, S: Element, C> Scatterer<'a, O, S, C> {
    #[inline(always)]
    pub(super) fn new(first: *mut S, len: usize, ledger: &'a Ledger) -> Self {
        let widened = if const { is_half::<S>() } {
            Some(Box::new(Widened { first, len, starts: HashMap::new(), values: Vec::new() }))
        } else {
            None
        };
        let (&Ledger { accuracy, zeros, .. }, operator) = (ledger, PhantomData);
        Self { first, len, ledger, accuracy, zeros, takes_care: accuracy.bytes > 0, widened, operator }
    }

    /// The row at an offset, which is to get one more value.
    ///
    /// # Safety
    /// The destination has a dense row there, which no other thread uses. `C` is the compute type of `S`, and the
    /// ledger is as a plan for such rows asks.
    #[inline(always)]
    pub unsafe fn row(&mut self, offset: isize) -> Row<O, C> {
        let Accuracy { lowest, shift, bytes, .. } = self.accuracy;
        if const { is_half::<S>() } {
            // SAFETY: Halves have copies, and the destination has this row.
            let row = unsafe { self.widened.as_mut().unwrap_unchecked().row(offset) }.cast::<C>();
            return Row(row, Some(row.wrapping_add(self.len)), PhantomData);
        }
        let row = self.first.wrapping_byte_offset(offset).cast::<C>();
        if const { !S::DTYPE.is_integer() } && bytes > 0 {
            // SAFETY: Each row has a counter of its own, and the pool has room for all that can pass `RUN`.
            unsafe {
                let counter = &mut *self.zeros.cast::<u32>().offset(offset.wrapping_sub(lowest) >> shift);
                *counter = counter.wrapping_add(1);
                if counter.is_multiple_of(RUN) {
                    crate::base::hint::cold_path();
                    *counter = self.ledger.end_run(row.cast::<S>(), counter.wrapping_sub(RUN));
                }
            }
        }
        Row(row, None, PhantomData)
    }

    /// Whether single elements may need more than their operator.
    #[inline(always)]
    pub fn takes_care(&self) -> bool {
        self.takes_care
    }
}

/// Applies a value to a row's `n`th element. If the caller `checks`, it is a fault for integers to overflow.
///
/// # Safety
/// The row has this element.
#[inline(always)]
pub unsafe fn apply<O: Assigner<C>, C: Element>(context: &Context, checks: bool, (row, n): (Row<O, C>, i64), value: C) {
    // SAFETY: The row has this element and, if it has errors, one for that. No other thread uses them.
    unsafe {
        let element = row.0.offset(n as isize);
        if const { O::KIND.may_overflow(C::DTYPE) } {
            context.total_overflows(checks & O::overflows(context.isa, *element, value));
        }
        if const { O::KIND.drifts(C::DTYPE) }
            && let Some(errors) = row.1
        {
            let error = errors.offset(n as isize);
            (*element, *error) = O::compensated(context.isa, *element, *error, value);
        } else {
            *element = O::apply(context.isa, *element, value);
        }
    }
}

/// The same, for the single element at an offset.
///
/// # Safety
/// As for `Scatterer::row`, and the plan is for single elements.
#[inline(always)]
pub unsafe fn apply_one<O: Assigner<C>, C: Element, S: Element>(
    context: &Context,
    checks: bool,
    (scatterer, offset): (&mut Scatterer<'_, O, S, C>, isize),
    value: C,
) {
    let Accuracy { lowest, tolerance, has_totals, .. } = scatterer.accuracy;
    let mut row = Row(scatterer.first.wrapping_byte_offset(offset).cast::<C>(), None, PhantomData);
    // SAFETY: The destination has this element. It has a total if any has. Otherwise it has an error if care is taken.
    unsafe {
        if const { is_half::<S>() } {
            row = scatterer.row(offset);
        } else if const { O::KIND.drifts(C::DTYPE) } && scatterer.takes_care {
            if has_totals {
                let total = scatterer.zeros.offset(2 * offset.wrapping_sub(lowest)).cast::<Total<C, Change<O>>>();
                *total = (*total).with(context.isa, O::apply(context.isa, C::ZERO, value));
                return;
            }
            let is_small = if const { matches!(C::DTYPE, DType::F32) } {
                C::convert::<f32>(value).abs() * (tolerance as f32) < C::convert::<f32>(*row.0).abs()
            } else {
                let (old, new) = (C::convert::<Complex<f64>>(*row.0), C::convert::<Complex<f64>>(value));
                let is_complex = const { matches!(C::DTYPE, DType::Complex32 | DType::Complex64) };
                new.re.abs() * tolerance < old.re.abs() || (is_complex && new.im.abs() * tolerance < old.im.abs())
            };
            if is_small {
                row.1 = Some(scatterer.zeros.offset(offset.wrapping_sub(lowest)).cast());
            }
        }
        apply(context, checks, (row, 0), value);
    }
}
