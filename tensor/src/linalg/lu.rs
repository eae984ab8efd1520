//! What comes from LU with partial pivoting.

use faer::linalg::solvers::{DenseSolveCore, PartialPivLu, Solve};
use faer::{Mat, MatRef};

use super::batch::{Batch, finite, lifted_columns};
use super::condition::regular;
use super::{Field, Real, Scalars, wide};
use crate::{Complex, Error, MatmulRank, Rank, Tensor, TensorRef};

/// The `x` for which `a.matmul(&x)` is `b`. As in `matmul`, `b` is one vector or matrices, and batches broadcast.
///
/// It is an error if a matrix is singular to working precision: if the rounding errors of its factors could be all
/// that keeps it from being singular. [`lstsq`](super::lstsq) takes any matrix.
pub fn solve<T: Field, R: MatmulRank<S>, S: Rank>(
    a: &TensorRef<T, R>,
    b: &TensorRef<T, S>,
) -> Result<Tensor<T, R::Product>, Error> {
    Batch::of_squares("solve", a)?.solutions((a, b), regular, |lu, b| lu.solve(b))
}

/// The inverse. A singular matrix is an error, as in [`solve`].
pub fn inv<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<Tensor<T, R>, Error> {
    let mut batch = Batch::of_squares("inv", a)?;
    let mut inverses = batch.output(&[batch.rows; 2])?;
    batch.each(|a| Ok(regular(a)?.inverse()), |own| inverses.push(&own))?;
    inverses.finish()
}

/// The product of `n` copies of the matrix, or if `n` is negative, of its inverse.
pub fn matrix_power<T: Field, R: Rank>(a: &TensorRef<T, R>, n: i64) -> Result<Tensor<T, R>, Error> {
    let mut batch = Batch::of_squares("matrix_power", a)?;
    let mut powers = batch.output(&[batch.rows; 2])?;
    let power = |a: MatRef<'_, T>| {
        let base = if n < 0 { regular(a)?.inverse() } else { a.to_owned() };
        let Some(bits) = n.unsigned_abs().checked_ilog2() else { return Ok(Mat::identity(a.nrows(), a.nrows())) };
        Ok((0..bits).rev().fold(base.clone(), |power, bit| {
            let square = &power * &power;
            if n.unsigned_abs() >> bit & 1 == 1 { &square * &base } else { square }
        }))
    };
    batch.each(power, |own| powers.push(&own))?;
    powers.finish()
}

/// The determinant, which is NaN if the matrix holds NaN or infinity.
pub fn det<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<Scalars<T, R>, Error> {
    let mut batch = Batch::of_squares("det", a)?;
    let mut determinants = batch.output(&[])?;
    let determinant = |n| {
        let factors = determinant_factors(batch.matrix(n));
        let step =
            |product: Complex<f64>, factor| Some(product * factor).filter(|z: &Complex<f64>| z.norm().is_normal());
        // A product that leaves the range on the way may still end inside it.
        Ok(factors.iter().try_fold(Complex::ONE, step).unwrap_or_else(|| {
            let (sign, logarithm) = sign_and_logarithm(&factors);
            sign * logarithm.exp()
        }))
    };
    batch.run(determinant, |own| determinants.extend([own]))?;
    determinants.finish()
}

/// The determinant's sign, and the logarithm of its magnitude, which stays in range where [`det`] does not. A
/// determinant of zero gives 0 and negative infinity.
pub fn slogdet<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<(Scalars<T, R>, Scalars<Real<T>, R>), Error> {
    let mut batch = Batch::of_squares("slogdet", a)?;
    let (mut signs, mut logarithms) = (batch.output(&[])?, batch.output(&[])?);
    batch.run(
        |n| Ok(sign_and_logarithm(&determinant_factors(batch.matrix(n)))),
        |(sign, logarithm)| {
            signs.extend([sign]);
            logarithms.extend([logarithm]);
        },
    )?;
    Ok((signs.finish()?, logarithms.finish()?))
}

/// The pivots, each negated if its row was exchanged, and the scales of their columns.
fn determinant_factors<T: Field>(a: MatRef<'_, T>) -> Vec<Complex<f64>> {
    if finite(a).is_err() {
        return vec![Complex::new(f64::NAN, f64::NAN)];
    }
    let (a, scales) = lifted_columns(a);
    let lu = PartialPivLu::new(a.as_ref());
    let mut pivots = Vec::from_iter((0..a.nrows()).map(|i| wide(lu.U()[(i, i)])));
    // What faer leaves after a pivot of zero means nothing.
    if pivots.contains(&Complex::ZERO) {
        return vec![Complex::ZERO];
    }
    let mut order = lu.P().arrays().0.to_vec();
    for (i, pivot) in pivots.iter_mut().enumerate() {
        while order[i] != i {
            let home = order[i];
            order.swap(i, home);
            *pivot = -*pivot;
        }
    }
    pivots.extend(scales.into_iter().filter(|&scale| scale != 1.0).map(Complex::from));
    pivots
}

fn sign_and_logarithm(factors: &[Complex<f64>]) -> (Complex<f64>, f64) {
    let sign = |z: &Complex<f64>| if *z == Complex::ZERO { *z } else { z.unscale(z.norm()) };
    (factors.iter().map(sign).product(), factors.iter().map(|z| z.norm().ln()).sum())
}
