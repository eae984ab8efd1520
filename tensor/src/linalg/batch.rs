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
}

impl<'a, T: Field> Batch<'a, T> {
    pub fn of<R: Rank>(operation: &'static str, x: &'a TensorRef<T, R>) -> Result<Self, Error> {
        let [ref lens @ .., rows, columns] = *x.axes().0 else {
            return Err(Error::shape(operation, format_args!("shape {:?} has fewer than two axes", x.shape())));
        };
        let elements = if x.mirror().is_some() { x.to(Device::Cpu)?.into() } else { TensorCow::from(x) }.into_dyn();
        Ok(Self { operation, elements, device: x.device(), lens: lens.into(), rows, columns })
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
        self,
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
        let factors = self.each(factorise)?;
        let solved = sides.run(|n| {
            let position = sides.position(n);
            let own = self.lens.iter().zip(&position[position.len() - self.lens.len()..]);
            Ok(solve(&factors[own.fold(0, |at, (len, index)| at * len + index % len)], sides.matrix(n)))
        })?;
        let shape = [self.columns, sides.columns];
        sides.tensor(&shape[..if is_vector { 1 } else { 2 }], solved.iter().flat_map(|x| row_major(x.as_ref())))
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

    /// `work` of each matrix, which has to be finite.
    pub fn each<V: Send>(&self, work: impl Fn(MatRef<'_, T>) -> Result<V, Flaw> + Sync) -> Result<Vec<V>, Error> {
        self.run(|n| work(finite(self.matrix(n))?))
    }

    /// The same with zeros above the diagonal, whatever was there.
    pub fn each_lower<V: Send>(&self, work: impl Fn(MatRef<'_, T>) -> Result<V, Flaw> + Sync) -> Result<Vec<V>, Error> {
        self.run(|n| {
            let whole = self.matrix(n);
            let lower = Mat::from_fn(self.rows, self.columns, |i, j| if j <= i { whole[(i, j)] } else { T::ZERO });
            work(finite(lower.as_ref())?)
        })
    }

    /// `work` of each position, or the first flaw.
    pub fn run<V: Send>(&self, work: impl Fn(usize) -> Result<V, Flaw> + Sync) -> Result<Vec<V>, Error> {
        let count = checked_len(self.operation, &self.lens, size_of::<Option<Result<V, Flaw>>>())?;
        let cost = (self.rows * self.columns).saturating_mul(self.rows.min(self.columns)).saturating_add(OVERHEAD);
        let threads = Target::cpu().threads(count.saturating_mul(cost), rayon::current_num_threads);
        let (mut results, part) = (reserve_vec(count)?, count.div_ceil(threads).max(1));
        results.resize_with(count, || None);
        for_each(threads, results.chunks_mut(part).enumerate(), |(task, results)| {
            results.iter_mut().zip(task * part..).for_each(|(result, n)| *result = Some(work(n)));
        });
        let report = |n: usize, flaw: Flaw| {
            let place = if self.lens.is_empty() { String::new() } else { format!(" at {:?}", self.position(n)) };
            Error::arithmetic(self.operation, format_args!("the matrix{place} {flaw}"))
        };
        let settle = |(n, result): (usize, Option<Result<V, Flaw>>)| {
            result.expect("each has run").map_err(|flaw| report(n, flaw))
        };
        results.into_iter().enumerate().map(settle).collect()
    }

    /// A result with the leading axes and then these.
    pub fn tensor<U: Element, V: Element, S: Rank>(
        &self,
        axes: &[usize],
        elements: impl Iterator<Item = V>,
    ) -> Result<Tensor<U, S>, Error> {
        let shape: Dims = self.lens.iter().chain(axes).copied().collect();
        Tensor::<U>::collect(self.operation, &shape, elements.map(V::convert))?.into_rank()?.to(self.device)
    }

    pub fn matrices<'m, U: Element, V: Element, S: Rank>(
        &self,
        shape: [usize; 2],
        matrices: impl Iterator<Item = &'m Mat<V>>,
    ) -> Result<Tensor<U, S>, Error> {
        self.tensor(&shape, matrices.flat_map(|matrix| row_major(matrix.as_ref())))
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
