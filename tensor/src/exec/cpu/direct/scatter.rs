//! Applies a direct form's values to *rows* of its destination: elements that are all written together, or single ones.
//!
//! Floats are added in place, and by Kahan's summation where plain addition could drift:
//!
//! - A single element gets that for a value that is small beside it. Any other errs by a few dozen of its own ulps.
//! - Where few elements share many values, each has a [`Total`] instead, since Kahan's steps wait for each other.
//! - A longer row gets it once it has had [`RUN`] values.
//! - Halves always do, in `f32` copies of the rows that are written. Each rounds once, at the end.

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
use crate::math::summation::Total;
use crate::plan::direct::{Accuracy, RUN};

/// The memory that a scatter's plan asks for.
pub(crate) struct Ledger {
    pub accuracy: Accuracy,
    /// The errors or the totals of single elements, or else the counters of rows. They start as zeros. A counter beyond [`RUN`]
    /// numbers a row of errors in `pool`.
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
    /// Adds any totals to their elements.
    ///
    /// # Safety
    /// The destination starts at `first`, has this type, and has had all the ledger's values.
    pub unsafe fn settle(&self, first: *mut u8, dtype: DType) {
        unsafe fn add<C: Arithmetic>(ledger: &Ledger, first: *mut u8) {
            let (elements, totals) =
                (first.wrapping_offset(ledger.accuracy.lowest), ledger.zeros.cast::<Total<C, Sum>>());
            for n in 0..ledger.accuracy.bytes / size_of::<Total<C, Sum>>() {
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
                _ if !self.accuracy.has_totals => {}
                DType::F32 => add::<f32>(self, first),
                DType::F64 => add::<f64>(self, first),
                DType::Complex32 => add::<Complex<f32>>(self, first),
                DType::Complex64 => add::<Complex<f64>>(self, first),
                _ => unreachable!("only these drift"),
            }
        }
    }

    /// Clears the errors of one more row, and gives the counter that leads to them.
    ///
    /// # Safety
    /// The pool has room for another row of that many bytes.
    #[inline(never)]
    unsafe fn take(&self, bytes: usize) -> u32 {
        let n = self.taken.fetch_add(1, Relaxed);
        // SAFETY: This row of the pool is no other's.
        unsafe { self.pool.add(n as usize * bytes).write_bytes(0, bytes) };
        RUN + 1 + n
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
        Self { first, len, ledger, accuracy: ledger.accuracy, zeros: ledger.zeros, widened, operator: PhantomData }
    }

    /// The row at an offset, which is to get one more value.
    ///
    /// # Safety
    /// The destination has a dense row there, which no other thread uses. `C` is the compute type of `S`, and the
    /// ledger is as a plan for such rows asks.
    #[inline(always)]
    pub unsafe fn row(&mut self, offset: isize) -> Row<O, C> {
        let (Accuracy { lowest, shift, bytes, .. }, mut errors) = (self.accuracy, None);
        if const { is_half::<S>() } {
            // SAFETY: Halves have copies, and the destination has this row.
            let row = unsafe { self.widened.as_mut().unwrap_unchecked().row(offset) }.cast::<C>();
            return Row(row, Some(row.wrapping_add(self.len)), PhantomData);
        }
        if const { !S::DTYPE.is_integer() } && bytes > 0 {
            // SAFETY: Each row has a counter of its own, and the pool has room for all that can pass `RUN`.
            unsafe {
                let count = &mut *self.zeros.cast::<u32>().offset(offset.wrapping_sub(lowest) >> shift);
                if *count < RUN {
                    *count = count.wrapping_add(1);
                } else {
                    if *count == RUN {
                        crate::base::hint::cold_path();
                        *count = self.ledger.take(self.len * size_of::<C>());
                    }
                    errors = Some(self.ledger.pool.cast::<C>().add(count.wrapping_sub(RUN + 1) as usize * self.len));
                }
            }
        }
        Row(self.first.wrapping_byte_offset(offset).cast(), errors, PhantomData)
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
    // SAFETY: The destination has this element. It has a total if any has. Otherwise it has an error unless the tolerance
    // is infinite, and nothing is small by that.
    unsafe {
        if const { is_half::<S>() } {
            row = scatterer.row(offset);
        } else if const { O::KIND.drifts(C::DTYPE) } {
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
