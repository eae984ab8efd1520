//! Eigenvalues and eigenvectors.

use faer::{Mat, MatRef, Side};

use super::balance::balanced;
use super::batch::{Batch, Flaw, scaled};
use super::{Field, Real, Vectors, wide};
use crate::{Complex, Element, Error, Rank, Tensor, TensorRef};

const UNSETTLED: Flaw = "has eigenvalues that did not converge";

/// The eigenvalues of a symmetric or Hermitian matrix in ascending order, and orthonormal eigenvectors as columns.
/// Only the lower triangle is used.
pub fn eigh<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<(Vectors<Real<T>, R>, Tensor<T, R>), Error> {
    let mut batch = Batch::of_squares("eigh", a)?;
    let (mut values, mut vectors) = (batch.output(&[batch.rows])?, batch.output(&[batch.rows; 2])?);
    let pair = |a: MatRef<'_, T>| {
        let (a, scale) = scaled(a);
        let eigen = a.self_adjoint_eigen(Side::Lower).or(Err(UNSETTLED))?;
        Ok((rescaled(eigen.S().column_vector().iter(), scale), eigen.U().to_owned()))
    };
    batch.each_lower(pair, |own| {
        values.extend(own.0);
        vectors.push(&own.1);
    })?;
    Ok((values.finish()?, vectors.finish()?))
}

/// The eigenvalues of [`eigh`] alone.
pub fn eigvalsh<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<Vectors<Real<T>, R>, Error> {
    let mut batch = Batch::of_squares("eigvalsh", a)?;
    let mut values = batch.output(&[batch.rows])?;
    let of_matrix = |a: MatRef<'_, T>| {
        let (a, scale) = scaled(a);
        Ok(rescaled(a.self_adjoint_eigenvalues(Side::Lower).or(Err(UNSETTLED))?.iter(), scale))
    };
    batch.each_lower(of_matrix, |own| values.extend(own))?;
    values.finish()
}

/// The eigenvalues of any square matrix, in no particular order, and eigenvectors of length 1 as columns. Both are
/// complex, even for a real matrix.
pub fn eig<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<(Vectors<T::Complex, R>, Tensor<T::Complex, R>), Error> {
    let mut batch = Batch::of_squares("eig", a)?;
    let (mut values, mut vectors) = (batch.output(&[batch.rows])?, batch.output(&[batch.rows; 2])?);
    let pair = |a: MatRef<'_, T>| {
        let (a, scale, units) = prepared(a);
        let (eigen, n) = (a.eigen().or(Err(UNSETTLED))?, a.nrows());
        let values = Vec::from_iter(eigen.S().column_vector().iter().map(joined));
        let mut vectors = normalised(Mat::from_fn(n, n, |i, j| joined(&eigen.U()[(i, j)])));
        replace_wrong_vectors(&a, &values, &mut vectors)?;
        let vectors = normalised(Mat::from_fn(n, n, |i, j| vectors[(i, j)] * units[i]));
        Ok((Vec::from_iter(values.iter().map(|value| value * scale)), vectors))
    };
    batch.each(pair, |own| {
        values.extend(own.0);
        vectors.push(&own.1);
    })?;
    Ok((values.finish()?, vectors.finish()?))
}

/// faer's back substitution can overflow or cancel at a repeated eigenvalue. Where a vector's residual shows that,
/// the null space of `a` less that eigenvalue gives the vectors of all its copies.
fn replace_wrong_vectors<T: Field>(
    a: &Mat<T>,
    values: &[Complex<f64>],
    vectors: &mut Mat<Complex<f64>>,
) -> Result<(), Flaw> {
    let n = a.nrows();
    let a = Mat::from_fn(n, n, |i, j| wide(a[(i, j)]));
    let (images, root) = (&a * &*vectors, (n as f64).sqrt());
    let noise = 4.0 * root * T::ROUNDING * a.norm_l2();
    let mut is_right = Vec::from_iter((0..n).map(|j| {
        let residual: f64 = (0..n).map(|i| (images[(i, j)] - values[j] * vectors[(i, j)]).norm_sqr()).sum();
        // A length that overflowed has left a vector of zeros.
        residual.sqrt() <= 2.0 * root * noise && vectors.col(j).norm_l2() > 0.5
    }));
    while let Some(wrong) = is_right.iter().position(|is_right| !is_right) {
        let value = values[wrong];
        let shifted = Mat::from_fn(n, n, |i, j| if i == j { a[(i, j)] - value } else { a[(i, j)] });
        let svd = shifted.svd().or(Err(UNSETTLED))?;
        let singular_values = svd.S().column_vector();
        if !(0.0..=2.0 * root * noise).contains(&singular_values[n - 1].re) {
            return Err(UNSETTLED);
        }
        let nullity = singular_values.iter().filter(|s| s.re <= noise).count().max(1);
        for (copy, j) in (0..n).filter(|&j| j == wrong || (values[j] - value).norm() <= noise).enumerate() {
            vectors.col_mut(j).copy_from(svd.V().col(n - 1 - copy % nullity));
            is_right[j] = true;
        }
    }
    Ok(())
}

/// The eigenvalues of [`eig`] alone.
pub fn eigvals<T: Field, R: Rank>(a: &TensorRef<T, R>) -> Result<Vectors<T::Complex, R>, Error> {
    let mut batch = Batch::of_squares("eigvals", a)?;
    let mut values = batch.output(&[batch.rows])?;
    let of_matrix = |a: MatRef<'_, T>| {
        let (a, scale, _) = prepared(a);
        Ok(Vec::from_iter(a.eigenvalues().or(Err(UNSETTLED))?.iter().map(|value| joined(value) * scale)))
    };
    batch.each(of_matrix, |own| values.extend(own))?;
    values.finish()
}

/// A matrix that is [`balanced`] and then [`scaled`], its scale, and the units of its rows.
fn prepared<T: Field>(a: MatRef<'_, T>) -> (Mat<T>, f64, Vec<f64>) {
    let (a, units) = balanced(a);
    let (a, scale) = scaled(a.as_ref());
    (a, scale, units)
}

/// With columns of length 1.
fn normalised(mut vectors: Mat<Complex<f64>>) -> Mat<Complex<f64>> {
    for mut vector in vectors.col_iter_mut() {
        let length = vector.as_ref().iter().fold(0.0, |sum, z| z.norm().hypot(sum));
        vector.as_mut().iter_mut().for_each(|z| *z = z.unscale(length));
    }
    vectors
}

fn joined<P: Element>(z: &Complex<P>) -> Complex<f64> {
    Complex::new(wide(z.re).re, wide(z.im).re)
}

/// Real values of a matrix that was [`scaled`], as those of the original.
pub(super) fn rescaled<'a, V: Element>(values: impl Iterator<Item = &'a V>, scale: f64) -> Vec<f64> {
    values.map(|&value| wide(value).re * scale).collect()
}
