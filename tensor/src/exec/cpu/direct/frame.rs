//! The direct forms that `comprehend!` writes, and what they know of a call.

use crate::base::Element;
use crate::exec::cpu::body::context::{Context, Report};
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::body::stream::Types;
use crate::exec::cpu::body::table::Table;
use crate::exec::cpu::reduce::combine::{Assigner, Combiner, Errors};
use crate::ir::fault::Fault;
use crate::ir::ranges::{Extent, Span};
use crate::ir::view::View;
use crate::math::methods::Arithmetic;
use crate::math::monoid::{Monoid, Sum};
use crate::math::summation::Accumulator;
use crate::plan::buffer::Buffer;
use crate::plan::target::Level;

/// Runs an `#[inline(always)]` closure, compiled for the level.
///
/// # Safety
/// The closure may be called with this argument.
#[inline(always)]
pub(crate) unsafe fn inlined<A, F: Fn(&Context, &A) + Copy>(
    level: Level,
    function: &F,
    argument: &A,
) -> Result<(), Fault> {
    struct Call<'a, A, F>(&'a F, &'a A, *mut Report);

    impl<A, F: Fn(&Context, &A) + Copy> Compiled for Call<'_, A, F> {
        #[inline(always)]
        unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
            // A copy of what it captures is known to stay as it is.
            let (context, function) = (Context::new(L::ISA), *self.0);
            function(&context, self.1);
            // SAFETY: The report outlives the call.
            context.close(unsafe { &mut *self.2 });
        }
    }

    let mut report = Report::default();
    // SAFETY: The loop only calls the closure.
    unsafe { level.run_scalar(&Call(function, argument, &raw mut report)) };
    report.check()
}

/// A compiled direct form, with its types erased.
pub trait DirectNest: Sync {
    /// # Safety
    /// The frame is of the call that the form was written for, whose ranges are solved, and none of its statement's
    /// is empty. What it reads has been written, and no other thread uses what it writes.
    unsafe fn run(&self, level: Level, frame: &Frame<'_>) -> Result<(), Fault>;
}

/// A direct form.
pub struct Nested<F>(F);

impl<F: Fn(&Context, &Frame<'_>) + Copy + Sync> Nested<F> {
    /// `function` must be an `#[inline(always)]` closure. It returns at a subscript that lands nowhere.
    #[inline(always)]
    pub fn new(function: F) -> Self {
        Self(function)
    }
}

impl<F: Fn(&Context, &Frame<'_>) + Copy + Sync> DirectNest for Nested<F> {
    unsafe fn run(&self, level: Level, frame: &Frame<'_>) -> Result<(), Fault> {
        // SAFETY: The frame is the closure's own.
        unsafe { inlined(level, &self.0, frame) }
    }
}

/// The operands and the ranges of one run of a direct form.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub(crate) borrowed: &'a [View<'a>],
    /// The first element of each operand.
    pub(crate) addresses: &'a [*mut u8],
    /// The planned layouts, if there are any, which say what holds only a chunk.
    pub(crate) buffers: &'a [Buffer],
    /// Each index's range: the whole, the current chunk, and the part of that to run.
    pub(crate) whole: &'a [Span],
    pub(crate) chunk: &'a [Span],
    pub(crate) part: &'a [Span],
    pub(crate) errors: Errors,
    /// Whether it is a fault for a sum or a product of integers to overflow.
    pub checks: bool,
}

// SAFETY: It only holds addresses. Threads are given parts of an index whose values have their own elements.
unsafe impl Sync for Frame<'_> {}

/// Each unsafe function needs numbers, ranks and types that are those of the frame's program.
impl Frame<'_> {
    /// The first value of an index to run, and the one after the last.
    ///
    /// # Safety
    /// The program has this index.
    #[inline(always)]
    pub unsafe fn range(&self, index: usize) -> (i64, i64) {
        // SAFETY: There is a span for each index.
        let span = unsafe { self.part.get_unchecked(index) };
        (span.start, span.end())
    }

    /// The same for a reduction, which threads never share.
    ///
    /// # Safety
    /// The program has this index.
    #[inline(always)]
    pub unsafe fn whole_range(&self, index: usize) -> (i64, i64) {
        // SAFETY: There is a span for each index.
        let span = unsafe { self.bounds(index) };
        (span.start, span.end())
    }

    /// The whole range of an index.
    ///
    /// # Safety
    /// The program has this index.
    #[inline(always)]
    pub unsafe fn bounds(&self, index: usize) -> Span {
        // SAFETY: There is a span for each index.
        unsafe { *self.whole.get_unchecked(index) }
    }

    /// An operand of the caller's.
    ///
    /// # Safety
    /// The program borrows this operand, which has these types and `N` axes.
    #[inline(always)]
    pub unsafe fn borrowed<S, C, const N: usize>(&self, _: Types<S, C>, operand: usize) -> Table<S, C, N> {
        let mut axes = [Extent { span: Span::default(), stride: 0 }; N];
        // SAFETY: The operand exists, and has `N` axes.
        unsafe {
            let View { first, shape, strides, .. } = *self.borrowed.get_unchecked(operand);
            let mut axis = 0;
            while axis < N {
                axes[axis].span.len = *shape.as_ptr().add(axis);
                axes[axis].stride = (*strides.as_ptr().add(axis)).wrapping_mul(size_of::<S>() as isize);
                axis += 1;
            }
            Table::new(first, operand, axes)
        }
    }

    /// One of the program's, which is row-major over these indices.
    ///
    /// # Safety
    /// The program owns this operand, which has these types and these indices as its axes.
    #[inline(always)]
    pub unsafe fn owned<S, C, const N: usize>(
        &self,
        _: Types<S, C>,
        operand: usize,
        indices: [usize; N],
    ) -> Table<S, C, N> {
        let held = if self.buffers.get(operand).is_some_and(|own| own.chunked != 0) { self.chunk } else { self.whole };
        let (mut axes, mut stride, mut axis) = ([Extent { span: Span::default(), stride: 0 }; N], size_of::<S>(), N);
        // SAFETY: The operand and the indices exist.
        unsafe {
            while axis > 0 {
                axis -= 1;
                axes[axis] = Extent { span: *held.as_ptr().add(indices[axis]), stride: stride as isize };
                stride = stride.wrapping_mul(axes[axis].span.len);
            }
            Table::new(*self.addresses.get_unchecked(operand), operand, axes)
        }
    }

    /// Applies a value to the element at an offset, which others may share.
    ///
    /// # Safety
    /// The table is the stage's destination, and holds `C`s. The offset leads to an element that no other thread uses.
    #[inline(always)]
    pub unsafe fn scatter<O: Assigner<C>, S, C: Element, const N: usize>(
        &self,
        context: &Context,
        checks: bool,
        (table, offset): (&Table<S, C, N>, isize),
        value: C,
    ) {
        // SAFETY: The offset leads to an element. Halves are never scattered this way, so it has the type `C`.
        let overflows =
            unsafe { Combiner::<C, O>::one(context.isa, table.element(offset).cast(), value, &self.errors) };
        context.total_overflows(checks & overflows);
    }
}

/// The empty total of an operand's compute type.
#[inline(always)]
pub fn accumulator<M: Monoid<C>, S, C: Element>(_: Types<S, C>) -> Accumulator<C, M> {
    Accumulator::empty()
}

/// Adds a value to a total. As a method, this would repeat rustc's complaint about a wrong monoid.
#[inline(always)]
pub fn absorb<M: Monoid<C>, C: Element>(context: &Context, checks: bool, total: &mut Accumulator<C, M>, value: C) {
    context.total_overflows(checks & total.absorb(context.isa, value));
}

/// A total's result.
#[inline(always)]
pub fn finish<M: Monoid<C>, C: Element>(context: &Context, total: &Accumulator<C, M>) -> C {
    total.get(context.isa)
}

/// Adds the product of two or more factors, taken from left to right, to a sum.
#[inline(always)]
pub fn add_factors<C: Arithmetic, const N: usize>(
    context: &Context,
    checks: bool,
    total: &mut Accumulator<C, Sum>,
    factors: [C; N],
) {
    let (isa, mut product, mut next) = (context.isa, factors[0], 1);
    while next + 1 < N {
        context.total_overflows(checks & C::mul_overflows(isa, product, factors[next]));
        (product, next) = (C::wrapping_mul(isa, product, factors[next]), next + 1);
    }
    context.total_overflows(checks & total.add_product(isa, product, factors[N - 1]));
}
