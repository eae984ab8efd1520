//! Whether a matrix is singular to working precision. Rounding seldom leaves a pivot of exactly zero.

use faer::linalg::solvers::{PartialPivLu, Solve};
use faer::{Mat, MatRef};

use super::batch::Flaw;
use super::{Field, narrow, wide};
use crate::Complex;

type Vector = Vec<Complex<f64>>;

/// The factors, unless their rounding errors could be all that keeps the matrix from being singular.
///
/// Inverse iteration finds the vectors `u` and `v` that the matrix comes nearest to annulling, and `uᴴ A v` is compared
/// with what the factors' errors add to it. Scaling a row or a column changes both alike, so units do not matter.
pub(super) fn regular<T: Field>(a: MatRef<'_, T>) -> Result<PartialPivLu<T>, Flaw> {
    let (n, lu) = (a.nrows(), PartialPivLu::new(a));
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
