//! Runs `#[host]` comprehensions: plain loops in logical order, with every access checked when it is reached.

use std::collections::{HashSet, TryReserveError};
use std::iter::{Product, Sum};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::ufunc::{TASKS_PER_THREAD, refuse_devices};
use crate::base::recording::{is_recording, recording};
use crate::base::{Convert, Device, Element, Error, Mode};
use crate::exec::cpu::body::context::{Context, Report};
use crate::exec::cpu::parallel::for_each;
use crate::glue::capture::Averaged;
use crate::glue::in_body;
use crate::ir::fault::{Fault, Miss};
use crate::ir::problem::Loops;
use crate::ir::program::Program;
use crate::ir::ranges::{OPERATION, Ranges, with_solved};
use crate::ir::run::Run;
use crate::layout::{R0, Rank, checked_len};
use crate::math::Isa;
use crate::math::bounds::{Float, Ordered};
use crate::math::methods::{Analytic, Arithmetic};
use crate::math::monoid::{self, Monoid};
use crate::math::summation::Total;
use crate::plan::display::Plan;
use crate::storage::reserve_vec;
use crate::tensor::{Tensor, TensorRef};

/// An error on its way out through the user's code, which may hold it in closures.
struct Escape(Error);

#[cold]
pub(super) fn escape(error: Error) -> ! {
    if cfg!(panic = "unwind") { panic::resume_unwind(Box::new(Escape(error))) } else { panic!("{error}") }
}

/// Leaves with an error if a collection could not make room for `len` values of `T`.
pub(crate) fn expect_room<T>(reserved: Result<(), TryReserveError>, len: usize) {
    reserved.unwrap_or_else(|_| escape(Error::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) }));
}

/// Adds a value to a reduction's list.
#[inline]
pub fn push<T>(values: &mut Vec<T>, value: T) {
    expect_room::<T>(values.try_reserve(1), values.len() + 1);
    values.push(value);
}

/// The shape of an operand.
pub fn shape_of<T, R: Rank>(tensor: &TensorRef<T, R>) -> Vec<usize> {
    tensor.axes().0.to_vec()
}

/// The values of a reduction, in order.
pub struct Terms<T>(pub Vec<T>);

/// Reduces numbers as any kernel does, for a caller that has overflow `checks` on or off. Called on `&mut Terms`.
pub trait NumberTerms<T> {
    /// Their sum.
    fn total(&mut self, checks: bool) -> T;
    /// Their product.
    fn product(&mut self, checks: bool) -> T;
}

impl<T: Arithmetic> NumberTerms<T> for Terms<T> {
    fn total(&mut self, checks: bool) -> T {
        reduced::<T, monoid::Sum>(self.0.iter().copied(), checks)
    }

    fn product(&mut self, checks: bool) -> T {
        reduced::<T, monoid::Prod>(self.0.iter().copied(), checks)
    }
}

fn reduced<C: Element, M: Monoid<C>>(values: impl Iterator<Item = C>, checks: bool) -> C {
    let (context, mut report) = (Context::new(Isa::BASELINE), Report::default());
    let total = values.fold(Total::<C, M>::empty(), |total, value| {
        context.total_overflows(checks && total.overflows(context.isa, value));
        total.with(context.isa, value)
    });
    context.close(&mut report);
    report.check().map_or_else(|fault| escape(fault.into_error(OPERATION)), |()| total.get())
}

/// Finds the extreme of numbers as any kernel does. Called on `&mut Terms`.
pub trait OrderedTerms<T> {
    /// The greatest or the least.
    fn extreme(&mut self, greatest: bool) -> T;
}

impl<T: Ordered> OrderedTerms<T> for Terms<T> {
    fn extreme(&mut self, greatest: bool) -> T {
        if self.0.is_empty() { if greatest { T::LEAST } else { T::GREATEST } } else { self.0[self.position(greatest)] }
    }
}

/// Reduces any other type through the standard traits.
#[allow(missing_docs)]
pub trait OtherTerms<T> {
    fn total(&mut self, _checks: bool) -> T
    where
        T: Sum;
    fn product(&mut self, _checks: bool) -> T
    where
        T: Product;
    fn extreme(&mut self, greatest: bool) -> T
    where
        T: PartialOrd;
}

impl<T> OtherTerms<T> for &mut Terms<T> {
    fn total(&mut self, _checks: bool) -> T
    where
        T: Sum,
    {
        self.0.drain(..).sum()
    }

    fn product(&mut self, _checks: bool) -> T
    where
        T: Product,
    {
        self.0.drain(..).product()
    }

    fn extreme(&mut self, greatest: bool) -> T
    where
        T: PartialOrd,
    {
        let position = self.position(greatest);
        self.0.swap_remove(position)
    }
}

impl<T: PartialOrd> Terms<T> {
    /// Where the first extreme is, or the first value that is not ordered with itself.
    pub fn position(&self, greatest: bool) -> usize {
        let (values, unordered) = (&self.0, |value: &T| value.partial_cmp(value).is_none());
        let beyond = |best: usize, n: usize| if greatest { values[n] > values[best] } else { values[n] < values[best] };
        let found = values
            .iter()
            .position(unordered)
            .or_else(|| (0..values.len()).reduce(|best, n| if beyond(best, n) { n } else { best }));
        found.unwrap_or_else(|| escape(Fault::NoCandidate.into_error(OPERATION)))
    }
}

impl<T> Terms<T> {
    /// Combines them by a ufunc.
    pub fn fold(self, identity: T, function: impl FnMut(T, T) -> T) -> T {
        self.0.into_iter().fold(identity, function)
    }

    /// Their mean.
    pub fn mean(&self) -> T
    where
        T: Element<Compute: Averaged + Arithmetic>,
    {
        let total = reduced::<_, monoid::Sum>(self.0.iter().map(|&value| T::to_compute(value)), false);
        T::from_compute(in_body::mean(total, self.0.len() as i64))
    }

    /// Their variance.
    pub fn variance(&self) -> T
    where
        T: Float,
    {
        let values = Terms(Vec::from_iter(self.0.iter().map(|&value| T::convert::<f64>(value))));
        let centre = values.mean();
        let offset = Terms(Vec::from_iter(values.0.iter().map(|value| value - centre))).mean();
        f64::convert(Terms(Vec::from_iter(values.0.iter().map(|value| (value - centre - offset).powi(2)))).mean())
    }

    /// The logarithm of the sum of their exponentials.
    pub fn logsumexp(&mut self) -> T
    where
        T: Float,
    {
        let shift = in_body::shift(Isa::BASELINE, T::to_compute(OrderedTerms::extreme(self, true)));
        let terms = self.0.iter().map(|&value| Analytic::exp(Isa::BASELINE, T::to_compute(value) - shift));
        let total = reduced::<_, monoid::Sum>(terms, false);
        T::from_compute(Analytic::ln(Isa::BASELINE, total) + shift)
    }
}

/// `max=` or `min=`, which keep a value that is not ordered with itself.
pub fn keep_extreme<T: PartialOrd>(element: &mut T, value: T, greatest: bool) {
    if value.partial_cmp(&value).is_none() || if greatest { value > *element } else { value < *element } {
        *element = value;
    }
}

/// The element of a tensor of rank 0.
pub fn only<T>(tensor: Tensor<T, R0>) -> T {
    tensor.into_vec().pop().expect("rank 0 has one element")
}

/// A comprehension whose ranges are solved.
pub struct Host<'a>(pub(super) Ranges<'a>, Run);

// SAFETY: Its views are shapes alone, so their pointers are null and are never read.
unsafe impl Sync for Host<'_> {}

pub use super::steps::Steps;

/// Reads the elements of a tensor, as [`Steps`] has a method to.
pub trait Elements<T> {
    /// An element, unless `pad` leaves it outside.
    fn element_at_site<const N: usize>(&self, host: &Host<'_>, site: Site<N>) -> Option<&T>;
}

impl<T, R: Rank> Elements<T> for TensorRef<T, R> {
    #[inline]
    fn element_at_site<const N: usize>(&self, host: &Host<'_>, site: Site<N>) -> Option<&T> {
        host.locate(site).map(|landed| &self[&host.position(site.0, landed)[..]])
    }
}

/// The element of an access without `pad`.
#[inline]
pub fn landed<T>(element: Option<&T>) -> &T {
    element.expect("only `pad` lands nowhere")
}

/// An access: the operand, how the user wrote it, and its subscripts.
pub type Site<const N: usize> = (usize, &'static str, [(i64, Mode); N]);

impl<'a> Host<'a> {
    /// Solves the ranges, and runs `statements`.
    pub fn run<V>(
        program: &'static Program,
        on: Option<Device>,
        devices: &[Device],
        shapes: &'a [&'a [usize]],
        values: &'a [i64],
        statements: impl FnOnce(&Host<'_>) -> V,
    ) -> Result<V, Error> {
        refuse_devices(OPERATION, on.into_iter().chain(devices.iter().copied()))?;
        let run = |ranges: Ranges<'_>, run| panic::catch_unwind(AssertUnwindSafe(|| statements(&Host(ranges, run))));
        with_solved(program, values, shapes, run)?.map_err(|payload| match payload.downcast::<Escape>() {
            Ok(escape) => escape.0,
            Err(payload) => panic::resume_unwind(payload),
        })
    }

    /// Says how the statements would run.
    pub fn explain(&self, statements: &[&str], parallel: bool) -> Plan {
        let mut plan = Plan::new(Loops::Program(&self.0, &[]));
        statements.iter().for_each(|statement| plan.host(statement, parallel));
        plan
    }

    /// An index's range.
    #[inline]
    pub fn range(&self, index: usize) -> Range<i64> {
        self.0.spans[index].start..self.0.spans[index].end()
    }

    /// Runs code that may meet a fault, such as index arithmetic.
    #[inline]
    pub fn checked<V>(&self, code: impl FnOnce(&Context) -> V) -> V {
        let (context, mut report) = (Context::new(Isa::BASELINE), Report::default());
        let value = code(&context);
        context.close(&mut report);
        report.check().map_or_else(|fault| escape(self.0.error(fault)), |()| value)
    }

    /// The position that subscripts land on, unless `pad` leaves them outside.
    #[inline]
    pub fn locate<const N: usize>(&self, (operand, text, subscripts): Site<N>) -> Option<[usize; N]> {
        let (mut landed, mut inside) = ([0; N], true);
        for (axis, (position, mode)) in subscripts.into_iter().enumerate() {
            let span = self.0.axis(operand, axis);
            match mode.land(position.saturating_sub(span.start), span.len) {
                Some(at) => landed[axis] = at,
                None if mode == Mode::Pad => inside = false,
                None => escape(self.0.error(Fault::Outside(Miss { text, operand, axis, position }))),
            }
        }
        inside.then_some(landed)
    }

    /// The position in an operand's tensor, where `...` has its own axes.
    #[inline]
    pub fn position<const N: usize>(&self, operand: usize, landed: [usize; N]) -> SmallVec<[usize; 8]> {
        let Some(&axis) = self.0.program.operands[operand].runs.first() else { return landed[..].into() };
        let (mut position, mut rest) = (self.1.spread(&landed, axis), landed[axis]);
        for own in position[axis..axis + self.1.0.len()].iter_mut().rev() {
            (*own, rest) = (rest % *own, rest / *own);
        }
        position
    }

    fn volume<const N: usize>(&self, indices: [usize; N]) -> usize {
        checked_len(OPERATION, &indices.map(|index| self.0.spans[index].len), 1).unwrap_or_else(|error| escape(error))
    }

    /// The values of the indices at their `flat`th combination.
    #[inline]
    fn point<const N: usize>(&self, indices: [usize; N], mut flat: usize) -> [i64; N] {
        let mut point = [0; N];
        for (value, index) in point.iter_mut().zip(indices).rev() {
            let span = self.0.spans[index];
            (*value, flat) = if flat < span.len {
                (span.start + flat as i64, 0)
            } else {
                (span.start + (flat % span.len) as i64, flat / span.len)
            };
        }
        point
    }

    /// Every combination of the indices' values, in logical order.
    pub fn points<const N: usize>(&self, indices: [usize; N]) -> impl Iterator<Item = [i64; N]> {
        (0..self.volume(indices)).map(move |flat| self.point(indices, flat))
    }

    pub(super) fn room<T>(len: usize) -> Vec<T> {
        reserve_vec(len).unwrap_or_else(|error| escape(error))
    }

    /// The value of `function` at each combination, on this thread.
    pub fn serial<T, const N: usize>(&self, indices: [usize; N], function: impl FnMut([i64; N]) -> T) -> Vec<T> {
        let mut values = Self::room(self.volume(indices));
        values.extend(self.points(indices).map(function));
        values
    }

    /// The same on several threads.
    pub fn parallel<T: Send, const N: usize>(
        &self,
        indices: [usize; N],
        function: impl Fn([i64; N]) -> T + Sync,
    ) -> Vec<T> {
        let (len, threads, records) = (self.volume(indices), rayon::current_num_threads(), is_recording());
        let piece = len.div_ceil(TASKS_PER_THREAD * threads).max(1);
        let mut pieces: Vec<Vec<T>> = (0..len.div_ceil(piece)).map(|_| Vec::new()).collect();
        for_each(threads, pieces.iter_mut().enumerate(), |(n, values)| {
            let flats = n * piece..len.min((n + 1) * piece);
            *values = Self::room(flats.len());
            // Every thread is inside the caller's `no_grad`, or none is.
            recording(records, || values.extend(flats.map(|flat| function(self.point(indices, flat)))));
        });
        let mut values = Self::room(len);
        pieces.into_iter().for_each(|own| values.extend(own));
        values
    }

    /// An operand that the program owns, from its elements in order.
    pub fn tensor<R: Rank, T>(&self, _: R, operand: usize, values: Vec<T>) -> Tensor<T, R> {
        let (shape, run) = (self.0.shape(operand), self.0.program.operands[operand].runs.first());
        Tensor::from_vec(&run.map_or(shape.clone(), |&axis| self.1.spread(&shape, axis))[..], values)
            .and_then(Tensor::into_rank)
            .unwrap_or_else(|error| escape(error))
    }

    /// One whose axes repeat an index, from the elements of its diagonal. The others have their default value.
    pub fn diagonal<R: Rank, T: Default, const N: usize>(
        &self,
        rank: R,
        operand: usize,
        indices: [usize; N],
        values: Vec<T>,
    ) -> Tensor<T, R> {
        let len = checked_len(OPERATION, &self.0.shape(operand), size_of::<T>()).unwrap_or_else(|error| escape(error));
        let mut all = Self::room(len);
        all.resize_with(len, T::default);
        for (point, value) in self.points(indices).zip(values) {
            all[self.flat(self.0.program.operands[operand].axes.iter().map(|index| {
                (
                    *index,
                    point[indices.iter().position(|other| other == index).expect("each axis has one of the indices")],
                )
            }))] = value;
        }
        self.tensor(rank, operand, all)
    }

    fn flat(&self, values: impl Iterator<Item = (usize, i64)>) -> usize {
        values.fold(0, |flat, (index, value)| {
            flat * self.0.spans[index].len + (value - self.0.spans[index].start) as usize
        })
    }

    /// Fails if two of the writes have one position.
    pub fn distinct<T, const N: usize>(&self, operand: usize, text: &str, writes: &[(Option<[usize; N]>, T)]) {
        let mut seen = HashSet::new();
        expect_room::<[usize; N]>(seen.try_reserve(writes.len()), writes.len());
        if let Some(position) = writes.iter().filter_map(|write| write.0).find(|&position| !seen.insert(position)) {
            escape(self.0.collision(text, operand, &position));
        }
    }

    /// Room for the value of a reduction at each combination of the outer indices that it mentions.
    pub fn memo<T, const N: usize>(&self, indices: [usize; N]) -> Vec<OnceLock<T>> {
        self.serial(indices, |_| OnceLock::new())
    }

    /// One of those values, which is computed the first time that it is asked for.
    #[inline]
    pub fn recall<T: Clone, const N: usize>(
        &self,
        memo: &[OnceLock<T>],
        point: [(usize, i64); N],
        reduction: impl FnOnce() -> T,
    ) -> T {
        let cell = &memo[self.flat(point.into_iter())];
        // Waiting for another thread could deadlock if the reduction uses the pool itself.
        cell.get().cloned().unwrap_or_else(|| {
            let value = reduction();
            cell.get_or_init(|| value).clone()
        })
    }
}
