//! Plain Rust loops over slices, in their best order, with rows shared among the pool's threads.

use rayon::prelude::*;

use crate::input::Input;

/// Folds `step(total, a[i, k], b[k, j])` over `k`. The innermost loop runs along a row, so it vectorises.
pub fn product<T: Copy + Send + Sync>(
    a: &Input<T, 2>,
    b: &Input<T, 2>,
    identity: T,
    step: impl Fn(T, T, T) -> T + Sync,
) -> Input<T, 2> {
    let ([rows, depth], [_, columns]) = (a.shape, b.shape);
    let mut data = vec![identity; rows * columns];
    data.par_chunks_mut(columns).zip(a.data.par_chunks(depth)).for_each(|(totals, a_row)| {
        for (&x, b_row) in a_row.iter().zip(b.data.chunks_exact(columns)) {
            for (total, &y) in totals.iter_mut().zip(b_row) {
                *total = step(*total, x, y);
            }
        }
    });
    Input { shape: [rows, columns], data }
}

pub fn transpose<T: Copy>(a: &Input<T, 2>) -> Input<T, 2> {
    let [rows, columns] = a.shape;
    let data = (0..columns).flat_map(|j| (0..rows).map(move |i| a.data[i * columns + j])).collect();
    Input { shape: [columns, rows], data }
}

/// The mean of each element's four neighbours. Without `wrap`, the border of `v` is left as it is.
pub fn stencil(u: &Input<f32, 2>, v: &mut Input<f32, 2>, wrap: bool) {
    let [h, w] = u.shape;
    let row = |i: usize| &u.data[i % h * w..][..w];
    v.data.par_chunks_mut(w).enumerate().for_each(|(i, out)| {
        if !wrap && (i == 0 || i == h - 1) {
            return;
        }
        let (above, here, below) = (row(i + h - 1), row(i), row(i + 1));
        let neighbours = above[1..].iter().zip(&below[1..]).zip(here.iter().zip(&here[2..]));
        for (out, ((up, down), (left, right))) in out[1..].iter_mut().zip(neighbours) {
            *out = 0.25 * (up + down + left + right);
        }
        if wrap {
            out[0] = 0.25 * (above[0] + below[0] + here[w - 1] + here[1]);
            out[w - 1] = 0.25 * (above[w - 1] + below[w - 1] + here[w - 2] + here[0]);
        }
    });
}
