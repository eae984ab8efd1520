//! Whether a matrix is singular to working precision. Rounding seldom leaves a pivot of exactly zero.

use std::ops::Range;

use faer::linalg::solvers::{PartialPivLu, Solve};
use faer::{Mat, MatRef};

use super::batch::Flaw;
use super::{Field, narrow, wide};
use crate::Complex;

type Vector = Vec<Complex<f64>>;

/// The most rows for which a quick bound on the condition is tried.
const SMALL: usize = 24;

/// The factors, unless their rounding errors could be all that keeps the matrix from being singular.
///
/// Inverse iteration finds the vectors `u` and `v` that the matrix comes nearest to annulling, and `uᴴ A v` is compared
/// with what the factors' errors add to it. Scaling a row or a column changes both alike, so units do not matter.
pub(super) fn regular<T: Field>(a: MatRef<'_, T>) -> Result<PartialPivLu<T>, Flaw> {
    let (n, lu) = (a.nrows(), PartialPivLu::new(a));
    if is_plainly_regular(&lu) {
        return Ok(lu);
    }
    // Any start with no pattern will do.
    let start: Vector = (1..=n).map(|i| (i as f64).powi(2).sin().into()).collect();
    let (mut u, mut v, mut form) = (start.clone(), start, 0.0);
    for _ in 0..2 {
        (v, _) = normalised(&lu.solve(right_side(a, &u, &v)));
        let side = right_side(a.transpose(), &v, &u);
        let (next, largest) = normalised(&lu.solve_adjoint(&side));
        u = next;
        form = (0..n).map(|j| wide(side[(j, 0)]).l1_norm() * v[j].l1_norm()).sum::<f64>() / largest;
    }
    // Rounding errors add in quadrature.
    let (lower, upper, order) = (lu.L(), lu.U(), lu.P().arrays().0);
    let variance = (0..n).map(|k| {
        let left: f64 = (k..n).map(|i| (u[order[i]] * wide(lower[(i, k)])).norm_sqr()).sum();
        left * (k..n).map(|j| (wide(upper[(k, j)]) * v[j]).unscale(form).norm_sqr()).sum::<f64>()
    });
    let share = variance.sum::<f64>().sqrt() * T::ROUNDING * (2.0 + (n as f64).sqrt());
    (share < 1.0).then_some(lu).ok_or("is singular to working precision")
}

/// Whether even errors that all added up would stay far from making it singular: `|U⁻¹| |L⁻¹| |L| |U|` is small. That is
/// bounded by substitutions in which nothing cancels, which settles most small matrices quickly.
fn is_plainly_regular<T: Field>(lu: &PartialPivLu<T>) -> bool {
    let (n, size) = (lu.L().nrows(), |own: T| wide(own).l1_norm());
    if n > SMALL {
        return false;
    }
    let (lower, upper, mut sums) = (lu.L(), lu.U(), [0.0; SMALL]);
    let row = |factor: MatRef<'_, T>, i: usize, columns: Range<usize>, sums: &[f64]| {
        columns.map(|j| size(factor[(i, j)]) * sums[j]).sum::<f64>()
    };
    (0..n).for_each(|i| sums[i] = row(upper, i, i..n, &[1.0; SMALL]));
    (0..n).rev().for_each(|i| sums[i] += row(lower, i, 0..i, &sums));
    (0..n).for_each(|i| sums[i] += row(lower, i, 0..i, &sums));
    (0..n).rev().for_each(|i| sums[i] = (sums[i] + row(upper, i, i + 1..n, &sums)) / size(upper[(i, i)]));
    sums.iter().all(|sum| sum * T::ROUNDING * (n as f64) < 1e-2)
}

/// The mean of each row of `|a|` times `|sizes|`, turned to the angle of `angles`, so that nothing cancels.
fn right_side<T: Field>(a: MatRef<'_, T>, angles: &Vector, sizes: &Vector) -> Mat<T> {
    let n = a.nrows();
    Mat::from_fn(n, 1, |i, _| {
        let size: f64 = (0..n).map(|j| wide(a[(i, j)]).l1_norm() * (sizes[j].l1_norm() / n as f64)).sum();
        let length = angles[i].l1_norm();
        narrow(if length > 0.0 { angles[i].unscale(length) * size } else { size.into() })
    })
}

/// A column over its largest element, and the size of that.
fn normalised<T: Field>(column: &Mat<T>) -> (Vector, f64) {
    let elements = (0..column.nrows()).map(|i| wide(column[(i, 0)]));
    let largest = elements.clone().map(|z| z.l1_norm()).fold(0.0, f64::max);
    (elements.map(|z| z.unscale(largest)).collect(), largest)
}
