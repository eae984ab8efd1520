//! Triangular factors.

use faer::linalg::solvers::{Llt, Qr};
use faer::{Mat, MatRef, Side};

use super::batch::{Batch, lifted_columns};
use super::{Field, narrow, wide};
use crate::{Error, Rank, Tensor, TensorRef};

/// The lower triangular `l` for which `a` is `l lᴴ`. Only the lower triangle of `a` is used, and it is an error unless
/// that makes it positive definite.
pub fn cholesky<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<Tensor<T, R>, Error> {
    let mut batch = Batch::of_squares("cholesky", a)?;
    let mut factors = batch.output(&[batch.rows; 2])?;
    let factor = |a: MatRef<'_, T>| Ok(Llt::new(a, Side::Lower).or(Err("is not positive definite"))?.L().to_owned());
    batch.each_lower(factor, |own| factors.push(&own))?;
    factors.finish()
}

/// `(q, r)`, whose product is `a`. `q` has orthonormal columns, as many as the shorter side of `a`, and `r` is upper
/// triangular.
pub fn qr<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<(Tensor<T, R>, Tensor<T, R>), Error> {
    householder(Batch::of("qr", a)?, false)
}

/// Like [`qr`], with a square `q`: NumPy's `mode="complete"`.
pub fn qr_full<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<(Tensor<T, R>, Tensor<T, R>), Error> {
    householder(Batch::of("qr_full", a)?, true)
}

fn householder<T: Field, R: Rank>(
    mut batch: Batch<'_, T>,
    is_full: bool,
) -> Result<(Tensor<T, R>, Tensor<T, R>), Error> {
    let inner = if is_full { batch.rows } else { batch.rows.min(batch.columns) };
    let (mut q, mut r) = (batch.output(&[batch.rows, inner])?, batch.output(&[inner, batch.columns])?);
    let factors = |a: MatRef<'_, T>| {
        let (a, scales) = lifted_columns(a);
        let qr = Qr::new(a.as_ref());
        let r = Mat::from_fn(inner, a.ncols(), |i, j| {
            if i <= j { narrow(wide(qr.thin_R()[(i, j)]) * scales[j]) } else { T::ZERO }
        });
        Ok((if is_full { qr.compute_Q() } else { qr.compute_thin_Q() }, r))
    };
    batch.each(factors, |own: (Mat<T>, Mat<T>)| {
        q.push(&own.0);
        r.push(&own.1);
    })?;
    Ok((q.finish()?, r.finish()?))
}
