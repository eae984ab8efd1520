//! Products of two small matrices, which are run without a plan.

use tensor::__private::Level;
use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

#[test]
fn the_factors_may_come_in_either_order_and_be_transposed() {
    every_layout(&[[7, 9, 9], [9, 9, 9]], |t, [m, n, depth]| {
        inputs!(t, f32: a[depth, m], b[n, depth]);
        check!(t, "gemm", { [i, j] = sum(b[j, k] * a[k, i] for k) },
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

/// A batch of one is always planned.
#[test]
fn they_have_the_bits_of_a_planned_product() {
    let mut rng = Rng::seed(5);
    let sides = [1, 2, 4, 5, 7, 8, 9, 17, 40];
    let shapes = sides.iter().flat_map(|&m| sides.iter().flat_map(move |&n| [1, 2, 8, 33].map(|depth| [m, n, depth])));
    for [m, n, depth] in shapes.chain([[128, 70, 128], [6, 128, 72], [129, 8, 3]]) {
        let [a, b, c] = [[m, depth], [depth, n], [n, depth]].map(|shape| rng.uniform::<f32, _>(shape, -1.0..1.0));
        for (level, b) in Level::available().flat_map(|level| [(level, b.view()), (level, c.t())]) {
            level.force(|| {
                let planned = a.reshape([1, m, depth]).matmul(&b).into_shape([m, n]);
                assert_eq!(a.matmul(&b), planned, "{m}×{depth} by {depth}×{n}");
                assert_eq!(comprehend!([i, j] = sum(a[i, k] * b[k, j] for k)), planned, "{m}×{depth} by {depth}×{n}");
            });
        }
    }
}
