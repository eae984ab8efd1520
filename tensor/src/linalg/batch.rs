//! Tensors as batches of faer's matrices, and back.

use faer::{ColRef, Mat, MatRef};

use super::{Field, narrow, wide};
use crate::exec::cpu::parallel::for_each;
use crate::exec::device::common_device;
use crate::layout::{Dims, checked_len, common_shape};
use crate::plan::target::Target;
use crate::storage::reserve_vec;
use crate::{Device, Element, Error, R2, Rank, Tensor, TensorCow, TensorRef};

/// What a decomposition costs beyond its arithmetic, in the back end's units of work.
const OVERHEAD: usize = 10_000;

/// A thread takes matrices of about this many elements at a time, where none counts as fewer than that. Their factors are
/// held until they are copied to the results.
const HELD: usize = 1 << 16;
const LEAST_HELD: usize = 64;

/// What is wrong with one matrix, as the end of a sentence about it.
pub(super) type Flaw = &'static str;

pub(super) struct Batch<'a, T> {
    operation: &'static str,
    elements: TensorCow<'a, T>,
    device: Device,
    /// The leading axes, which its own broadcast to.
    lens: Dims,
    pub rows: usize,
    pub columns: usize,
    /// Whether any of its results has an element.
    has_results: bool,
}

/// A result, which gets its part for one matrix after another.
pub(super) struct Output<U> {
    shape: Dims,
    device: Device,
    elements: Vec<U>,
}

impl<'a, T: Field> Batch<'a, T> {
    pub fn of<R: Rank>(operation: &'static str, x: &'a TensorRef<T, R>) -> Result<Self, Error> {
        let [ref lens @ .., rows, columns] = *x.axes().0 else {
            return Err(Error::shape(operation, format_args!("shape {:?} has fewer than two axes", x.shape())));
        };
        let elements = if x.mirror().is_some() { x.to(Device::Cpu)?.into() } else { TensorCow::from(x) }.into_dyn();
        Ok(Self { operation, elements, device: x.device(), lens: lens.into(), rows, columns, has_results: false })
    }

    pub fn of_squares<R: Rank>(operation: &'static str, x: &'a TensorRef<T, R>) -> Result<Self, Error> {
        let batch = Self::of(operation, x)?;
        if batch.rows != batch.columns {
            return Err(Error::shape(operation, format_args!("the matrices of shape {:?} are not square", x.shape())));
        }
        Ok(batch)
    }

    /// The `x` of each `a x = b`, where `solve` finds it from the factors of `a`, which right sides share. A `b` of
    /// rank 1 is one column.
    pub fn solutions<R: Rank, S: Rank, Out: Rank, Factors: Send + Sync>(
        mut self,
        (a, b): (&TensorRef<T, R>, &TensorRef<T, S>),
        factorise: impl Fn(MatRef<'_, T>) -> Result<Factors, Flaw> + Sync,
        solve: impl Fn(&Factors, MatRef<'_, T>) -> Mat<T> + Sync,
    ) -> Result<Tensor<T, Out>, Error> {
        common_device(self.operation, [a.residence(), b.residence()].into_iter(), None)?;
        let (is_vector, sides) = (b.rank() == 1, b.view().into_dyn());
        let sides = if is_vector { sides.unsqueeze(1) } else { sides };
        if sides.rank() < 2 || sides.axes().0[sides.rank() - 2] != self.rows {
            let detail = format_args!("a right side of shape {:?} does not fit shape {:?}", b.shape(), a.shape());
            return Err(Error::shape(self.operation, detail));
        }
        let mut sides = Batch::of(self.operation, &sides)?;
        sides.lens = common_shape(self.operation, &self.lens, &sides.lens)?;
        sides.device = self.device;
        let mut x = sides.output(&[self.columns, sides.columns][..if is_vector { 1 } else { 2 }])?;
        self.has_results = sides.has_results;
        if sides.has_results && sides.count()? == self.count()? {
            let own = |n| Ok(solve(&factorise(finite(self.matrix(n))?)?, sides.matrix(n)));
            self.run(own, |own| x.push(&own))?;
            return x.finish();
        }
        let mut factors = reserve_vec(self.count()?)?;
        self.each(factorise, |own| factors.push(own))?;
        let solved = |n| {
            let position = sides.position(n);
            let own = self.lens.iter().zip(&position[position.len() - self.lens.len()..]);
            Ok(solve(&factors[own.fold(0, |at, (len, index)| at * len + index % len)], sides.matrix(n)))
        };
        if sides.has_results {
            sides.run(solved, |own| x.push(&own))?;
        }
        x.finish()
    }

    fn count(&self) -> Result<usize, Error> {
        checked_len(self.operation, &self.lens, 1)
    }

    /// The matrix at a row-major position of the leading axes.
    pub fn matrix(&self, n: usize) -> MatRef<'_, T> {
        let (mut view, position) = (self.elements.view(), self.position(n));
        for &index in &position[position.len() + 2 - view.rank()..] {
            view = view.index_axis(0, if view.axes().0[0] == 1 { 0 } else { index });
        }
        view.into_rank::<R2>().expect("two axes are left").into()
    }

    fn position(&self, mut n: usize) -> Dims {
        let mut position = self.lens.clone();
        position.iter_mut().rev().for_each(|index| (n, *index) = (n / *index, n % *index));
        position
    }

    /// Has `take` get the `work` of each matrix, which has to be finite.
    pub fn each<V: Send>(
        &self,
        work: impl Fn(MatRef<'_, T>) -> Result<V, Flaw> + Sync,
        take: impl FnMut(V),
    ) -> Result<(), Error> {
        self.run(|n| work(finite(self.matrix(n))?), take)
    }

    /// The same with zeros above the diagonal, whatever was there.
    pub fn each_lower<V: Send>(
        &self,
        work: impl Fn(MatRef<'_, T>) -> Result<V, Flaw> + Sync,
        take: impl FnMut(V),
    ) -> Result<(), Error> {
        let of_lower = |n| {
            let whole = self.matrix(n);
            let lower = Mat::from_fn(self.rows, self.columns, |i, j| if j <= i { whole[(i, j)] } else { T::ZERO });
            work(finite(lower.as_ref())?)
        };
        self.run(of_lower, take)
    }

    /// The same for each position, in order, up to the first flaw. Empty matrices with empty results need none.
    pub fn run<V: Send>(
        &self,
        work: impl Fn(usize) -> Result<V, Flaw> + Sync,
        mut take: impl FnMut(V),
    ) -> Result<(), Error> {
        let (count, size) = (self.count()?, self.rows.saturating_mul(self.columns));
        if size == 0 && !self.has_results {
            return Ok(());
        }
        let cost = size.saturating_mul(self.rows.min(self.columns)).saturating_add(OVERHEAD);
        let threads = Target::cpu().threads(count.saturating_mul(cost), rayon::current_num_threads);
        let (round, mut results) = (threads * HELD.div_ceil(size.max(LEAST_HELD)), Vec::new());
        for first in (0..count).step_by(round) {
            results.resize_with(round.min(count - first), || None);
            let part = results.len().div_ceil(threads);
            for_each(threads, results.chunks_mut(part).enumerate(), |(task, results)| {
                results.iter_mut().zip(first + task * part..).for_each(|(result, n)| *result = Some(work(n)));
            });
            for (result, n) in results.drain(..).zip(first..) {
                take(result.expect("each has run").map_err(|flaw| self.refuse(n, flaw))?);
            }
        }
        Ok(())
    }

    fn refuse(&self, n: usize, flaw: Flaw) -> Error {
        let place = if self.lens.is_empty() { String::new() } else { format!(" at {:?}", self.position(n)) };
        Error::arithmetic(self.operation, format_args!("the matrix{place} {flaw}"))
    }

    /// Room for a result with the leading axes and then these.
    pub fn output<U: Element>(&mut self, axes: &[usize]) -> Result<Output<U>, Error> {
        let shape: Dims = self.lens.iter().chain(axes).copied().collect();
        let len = checked_len(self.operation, &shape, size_of::<U>())?;
        self.has_results |= len > 0;
        Ok(Output { shape, device: self.device, elements: reserve_vec(len)? })
    }
}

impl<U: Element> Output<U> {
    pub fn extend<V: Element>(&mut self, elements: impl IntoIterator<Item = V>) {
        self.elements.extend(elements.into_iter().map(V::convert::<U>));
    }

    pub fn push<V: Element>(&mut self, matrix: &Mat<V>) {
        self.extend(row_major(matrix.as_ref()));
    }

    pub fn finish<S: Rank>(self) -> Result<Tensor<U, S>, Error> {
        Tensor::<U>::from_vec(&self.shape[..], self.elements)?.into_rank()?.to(self.device)
    }
}

fn row_major<V: Copy>(matrix: MatRef<'_, V>) -> impl Iterator<Item = V> {
    (0..matrix.nrows()).flat_map(move |i| (0..matrix.ncols()).map(move |j| matrix[(i, j)]))
}

pub(super) fn finite<T: Field>(matrix: MatRef<'_, T>) -> Result<MatRef<'_, T>, Flaw> {
    row_major(matrix).all(|element| wide(element).is_finite()).then_some(matrix).ok_or("holds NaN or infinity")
}

/// A power of two near the largest part.
fn magnitude<T: Field>(matrix: MatRef<'_, T>) -> f64 {
    let largest = row_major(matrix).map(wide).fold(0.0, |largest, z| z.re.abs().max(z.im.abs()).max(largest));
    f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE)
}

/// The matrix over its [`magnitude`], and that. faer's iterations square their elements.
pub(super) fn scaled<T: Field>(matrix: MatRef<'_, T>) -> (Mat<T>, f64) {
    let scale = magnitude(matrix);
    (Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| narrow(wide(matrix[(i, j)]).unscale(scale))), scale)
}

/// The matrix with each column of tiny elements over its [`magnitude`], and those divisors. LU and QR round as they
/// did, but faer takes the reciprocal of a pivot, and that of a subnormal number overflows.
pub(super) fn lifted_columns<T: Field>(matrix: MatRef<'_, T>) -> (Mat<T>, Vec<f64>) {
    let divisor = |column: ColRef<'_, T>| Some(magnitude(column.as_mat())).filter(|&size| size < T::ROUNDING);
    let scales = Vec::from_iter(matrix.col_iter().map(|column| divisor(column).unwrap_or(1.0)));
    (Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| narrow(wide(matrix[(i, j)]).unscale(scales[j]))), scales)
}
