//! The singular value decomposition, and what comes from it.

use faer::{Mat, MatRef};

use super::batch::{Batch, Flaw, scaled};
use super::eigen::rescaled;
use super::{Field, Real, Scalars, Vectors, narrow, wide};
use crate::{Error, MatmulRank, Rank, Tensor, TensorRef};

const UNSETTLED: Flaw = "has singular values that did not converge";

/// `u`, `s` and `vh`.
pub type Svd<T, R> = (Tensor<T, R>, Vectors<Real<T>, R>, Tensor<T, R>);

/// `(u, s, vh)`, for which `a` is `u diag(s) vh`. The singular values `s` descend, and are as many as the shorter side
/// of `a`. So are the orthonormal columns of `u` and rows of `vh`, as with NumPy's `full_matrices=False`.
pub fn svd<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<Svd<T, R>, Error> {
    decompose(Batch::of("svd", a)?, false)
}

/// Like [`svd`], with square `u` and `vh`.
pub fn svd_full<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<Svd<T, R>, Error> {
    decompose(Batch::of("svd_full", a)?, true)
}

/// The singular values alone, in descending order.
pub fn svdvals<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<Vectors<Real<T>, R>, Error> {
    let mut batch = Batch::of("svdvals", a)?;
    let mut s = batch.output(&[batch.rows.min(batch.columns)])?;
    batch.each(values, |own| s.extend(own))?;
    s.finish()
}

/// The number of singular values above the largest times the longer side times the type's `EPSILON`.
pub fn matrix_rank<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<Scalars<i64, R>, Error> {
    let mut batch = Batch::of("matrix_rank", a)?;
    let mut ranks = batch.output(&[])?;
    batch.each(|a| Ok(rank(a, &values(a)?)), |own| ranks.extend([own]))?;
    ranks.finish()
}

/// The shortest `x` that brings `a.matmul(&x)` nearest to `b`, for a matrix of any shape and rank. Singular values
/// that [`matrix_rank`] does not count are taken for zero. Shapes are as in [`solve`](super::solve).
pub fn lstsq<T: Field, R: MatmulRank<S>, S: Rank>(
    a: &TensorRef<T, R>,
    b: &TensorRef<T, S>,
) -> Result<Tensor<T, R::Product>, Error> {
    Batch::of("lstsq", a)?.solutions((a, b), Pseudoinverse::of, |inverse, b| inverse.finish(&inverse.uh * b))
}

/// The Moore-Penrose pseudoinverse, with the cutoff of [`lstsq`].
pub fn pinv<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<Tensor<T, R>, Error> {
    let mut batch = Batch::of("pinv", a)?;
    let mut inverses = batch.output(&[batch.columns, batch.rows])?;
    batch.each(|a| Pseudoinverse::of(a).map(|own| own.finish(own.uh.clone())), |own| inverses.push(&own))?;
    inverses.finish()
}

struct Factors<T> {
    u: Mat<T>,
    s: Vec<f64>,
    vh: Mat<T>,
}

fn factors<T: Field>(a: MatRef<'_, T>, is_full: bool) -> Result<Factors<T>, Flaw> {
    let (a, scale) = scaled(a);
    let svd = if is_full { a.svd() } else { a.thin_svd() }.or(Err(UNSETTLED))?;
    let (s, v) = (rescaled(svd.S().column_vector().iter(), scale), svd.V());
    Ok(Factors {
        u: svd.U().to_owned(),
        s,
        vh: Mat::from_fn(v.ncols(), v.nrows(), |i, j| narrow(wide(v[(j, i)]).conj())),
    })
}

fn values<T: Field>(a: MatRef<'_, T>) -> Result<Vec<f64>, Flaw> {
    let (a, scale) = scaled(a);
    Ok(rescaled(a.singular_values().or(Err(UNSETTLED))?.iter(), scale))
}

fn decompose<T: Field, R: Rank>(mut batch: Batch<'_, T>, is_full: bool) -> Result<Svd<T, R>, Error> {
    let (rows, columns, count) = (batch.rows, batch.columns, batch.rows.min(batch.columns));
    let (mut u, mut s) = (batch.output(&[rows, if is_full { rows } else { count }])?, batch.output(&[count])?);
    let mut vh = batch.output(&[if is_full { columns } else { count }, columns])?;
    batch.each(
        |a| factors(a, is_full),
        |own| {
            u.push(&own.u);
            s.extend(own.s);
            vh.push(&own.vh);
        },
    )?;
    Ok((u.finish()?, s.finish()?, vh.finish()?))
}

fn rank<T: Field>(a: MatRef<'_, T>, s: &[f64]) -> usize {
    s.iter().take_while(|&&value| value > T::ROUNDING * a.nrows().max(a.ncols()) as f64 * s[0]).count()
}

/// `v diag(1 / s) uh`, with the singular values that count.
struct Pseudoinverse<T> {
    v: Mat<T>,
    s: Vec<f64>,
    uh: Mat<T>,
}

impl<T: Field> Pseudoinverse<T> {
    fn of(a: MatRef<'_, T>) -> Result<Self, Flaw> {
        let Factors { u, s, vh } = factors(a, false)?;
        let rank = rank(a, &s);
        let v = Mat::from_fn(a.ncols(), rank, |i, k| narrow(wide(vh[(k, i)]).conj()));
        Ok(Self { v, s, uh: Mat::from_fn(rank, a.nrows(), |k, j| narrow(wide(u[(j, k)]).conj())) })
    }

    /// Its product with `b`, given that of `uh`. It divides, since `1 / s` may overflow where the result does not.
    fn finish(&self, mut projected: Mat<T>) -> Mat<T> {
        for (row, &value) in projected.row_iter_mut().zip(&self.s) {
            row.iter_mut().for_each(|element| *element = narrow(wide(*element).unscale(value)));
        }
        &self.v * &projected
    }
}
