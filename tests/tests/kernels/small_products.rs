//! Products of two small matrices, at the edges of their tiles.

use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

#[test]
fn the_factors_may_come_in_either_order_and_be_transposed() {
    every_layout(&[[7, 9, 9], [9, 9, 9]], |t, [m, n, depth]| {
        inputs!(t, f32: a[depth, m], b[n, depth]);
        check!(t, crate::PRODUCT, { [i, j] = sum(b[j, k] * a[k, i] for k) },
            table([m, n], |[i, j]| sum([depth], |[k]| a.at([k, i]) * b.at([j, k]))));
    });
}

#[test]
fn only_the_given_ranges_take_part() {
    let mut rng = Rng::seed(3);
    for side in [5, 12] {
        let [a, b, old] = [(); 3].map(|()| rng.integers([side, side], -9i32..9));
        let (mut c, mut expected) = (old.clone(), old);
        comprehend!(c[i, j] = sum(a[i, k] * b[k, j] for k in 1..side) for i in 2..side, j);
        for (i, j) in (2..side).flat_map(|i| (0..side).map(move |j| (i, j))) {
            expected[[i, j]] = (1..side).map(|k| a[[i, k]] * b[[k, j]]).sum();
        }
        assert_eq!(c, expected);
    }
}

#[test]
fn a_diagonal_is_not_taken_for_a_matrix() {
    let mut rng = Rng::seed(4);
    for side in [5, 12] {
        let [a, b] = [(); 2].map(|()| rng.integers([side, side], -9i32..9));
        let expected = Tensor::from_fn([side, side], |[i, j]| (0..side).map(|k| a[[k, k]] * b[[i, j]]).sum::<i32>());
        assert_eq!(comprehend!([i, j] = sum(a[k, k] * b[i, j] for k)), expected);
    }
}
