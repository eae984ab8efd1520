//! Parlett and Reinsch's balancing, which faer leaves out. Eigenvalues err by a share of the matrix's norm, so without
//! it they would depend on the units of the variables.

use faer::{Mat, MatRef};

use super::{Field, narrow, wide};

/// Units stay within this factor of 1, so that an eigenvector can be multiplied by them.
const LARGEST_UNIT: f64 = 1e150;

/// `D⁻¹ A D`, in which each row is about as long as its column, and the diagonal of `D`. That holds powers of two, so
/// nothing is rounded.
pub(super) fn balanced<T: Field>(a: MatRef<'_, T>) -> (Mat<T>, Vec<f64>) {
    let n = a.nrows();
    let (mut a, mut units, mut has_changed) = (Mat::from_fn(n, n, |i, j| wide(a[(i, j)])), vec![1.0; n], true);
    while std::mem::take(&mut has_changed) {
        for (i, unit) in units.iter_mut().enumerate() {
            // With the diagonal element in both, a matrix that is nearly triangular keeps accurate eigenvectors.
            let (column, row) = (a.col(i).norm_l2(), a.row(i).norm_l2());
            let factor = (0.5 * (row.log2() - column.log2())).round().exp2();
            let is_in_range = (1.0 / LARGEST_UNIT..LARGEST_UNIT).contains(&(*unit * factor));
            if is_in_range && column * factor + row / factor < 0.95 * (column + row) {
                for j in (0..n).filter(|&j| j != i) {
                    a[(j, i)] *= factor;
                    a[(i, j)] /= factor;
                }
                (*unit, has_changed) = (*unit * factor, true);
            }
        }
    }
    (Mat::from_fn(n, n, |i, j| narrow(a[(i, j)])), units)
}
