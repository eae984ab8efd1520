//! Work that is tall or large enough for threads to share in ways of their own.

use rayon::ThreadPoolBuilder;
use tensor::__private::{Strategy, eagerly, finely};
use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

/// What `work` gives on one thread, having checked that two and three give the same.
fn on_any_threads<V: PartialEq + Send>(work: impl Fn() -> V + Sync) -> V {
    let [one, two, three] = [1, 2, 3]
        .map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| eagerly(&work)));
    assert!(one == two && one == three, "the threads changed a result");
    one
}

/// Small integers, so that every order of summing gives the same result.
fn matrix(rng: &mut Rng, rows: usize, cols: usize) -> Tensor<f32, R2> {
    rng.integers([rows, cols], -3i32..4).cast()
}

/// Checks `c = a·b` by a weighted sum of each row.
fn assert_product(a: &TensorRef<f32, R2>, b: &TensorRef<f32, R2>, c: &TensorRef<f32, R2>) {
    let times = |matrix: &TensorRef<f32, R2>, vector: &[f64]| -> Vec<f64> {
        let dot = |row: &[f32]| row.iter().zip(vector).map(|(&a, b)| f64::from(a) * b).sum();
        matrix.to_vec().chunks(vector.len()).map(dot).collect()
    };
    let probe: Vec<f64> = (0..c.shape()[1]).map(|n| (n * n % 997 + 1) as f64).collect();
    assert_eq!(times(c, &probe), times(a, &times(b, &probe)), "{:?} by {:?}", a.strides(), b.strides());
}

#[test]
fn threads_pack_each_block_together() {
    let mut rng = Rng::seed(1);
    // The first has two blocks of steps, and the second several strips of lanes.
    for [m, depth, n] in [[293, 531, 259], [301, 11, 4099]] {
        for order in [Order::RowMajor, Order::ColumnMajor] {
            let (a, b) = (matrix(&mut rng, m, depth), matrix(&mut rng, depth, n).to_order(order).to_owned());
            assert_product(&a, &b, &on_any_threads(|| a.matmul(&b)));
        }
    }
}

#[test]
fn middling_products_are_shared_in_strips_and_bands() {
    let mut rng = Rng::seed(4);
    for [m, depth, n] in [[64, 140, 131], [67, 33, 4301], [203, 512, 41], [383, 9, 19], [133, 20, 7], [7, 5, 70]] {
        for order in [Order::RowMajor, Order::ColumnMajor] {
            let (a, b) = (matrix(&mut rng, 2 * m, depth), matrix(&mut rng, depth, n).to_order(order).to_owned());
            let batch = a.reshape([2, m, depth]);
            assert_product(&a, &b, &on_any_threads(|| a.matmul(&b)));
            let turned = a.to_order(Order::ColumnMajor);
            assert_product(&a, &b, &on_any_threads(|| turned.matmul(&b)));
            // Each product of this batch has its own wide factor.
            let scaled = comprehend!([s, k, j] = b[k, j] * (s + 1) as f32 for s in 0..2);
            let c = on_any_threads(|| batch.matmul(&scaled));
            for s in 0..2 {
                assert_product(&batch.slice(s![s, .., ..]), &scaled.slice(s![s, .., ..]), &c.slice(s![s, .., ..]));
            }
        }
    }
}

#[test]
fn rounding_does_not_depend_on_how_a_product_is_shared() {
    let mut rng = Rng::seed(5);
    for [m, depth, n] in [[293, 531, 193], [203, 130, 141], [133, 20, 7]] {
        let [a, b] = [[m, depth], [depth, n]].map(|shape| rng.uniform::<f32, _>(shape, -1.0..1.0));
        on_any_threads(|| a.matmul(&b));
        let [a, b] = [a, b].map(|real| real.map(|&x| Complex::new(x, 0.3 - x * x)));
        on_any_threads(|| a.matmul(&b));
    }
}

#[test]
fn rows_that_share_cache_sets_are_packed() {
    let mut rng = Rng::seed(2);
    let (whole, b) = (matrix(&mut rng, 521, 512), matrix(&mut rng, 13, 2051));
    for a in [whole.slice(s![.., 3..16]), whole.slice(s![..;-1, 3..16])] {
        assert_product(&a, &b, &on_any_threads(|| a.matmul(&b)));
    }
}

#[test]
fn a_short_batch_of_tall_products_is_added_to_a_destination() {
    every_layout(&[[2, 290, 9, 5], [3, 299, 35, 3]], |t, [batch, m, n, depth]| {
        inputs!(t, f16: a[batch, m, depth], b[batch, depth, n]);
        check!(t, crate::PRODUCT, f32: c[batch, m, n], { c[s, i, j] += a[s, i, k] * b[s, k, j] for s, i, j, k },
            points([batch, m, n, depth]).for_each(|[s, i, j, k]| c[[s, i, j]] += a.at([s, i, k]) * b.at([s, k, j])));
    });
}

#[test]
fn a_body_has_several_wide_operands() {
    let mut rng = Rng::seed(3);
    let (x, [y, w]) = (matrix(&mut rng, 291, 150), [(); 2].map(|()| matrix(&mut rng, 67, 150)));
    let distances = on_any_threads(|| comprehend!([i, j] = sum(w[j, d] * (x[i, d] - y[j, d]).abs() for d)));
    for (i, j) in (0..291).map(|i| (i, i % 67)) {
        assert_eq!(distances[[i, j]], (0..150).map(|d| w[[j, d]] * (x[[i, d]] - y[[j, d]]).abs()).sum::<f32>());
    }
}

#[test]
fn a_fault_in_either_half_of_a_block_is_reported() {
    let (a, mut b) = (Tensor::<i32, R2>::ones([290, 300]), Tensor::<i32, R2>::ones([300, 70]));
    let mut steps = Tensor::from_fn([300], |[k]| k as i64);
    (b[[299, 69]], steps[[298]]) = (0, 300);
    let messages = on_any_threads(|| {
        let packing = try_comprehend!([i, j] = sum(a[i, k] * b[steps[k], j] for k));
        let sweeping = try_comprehend!([i, j] = sum(a[i, k] / b[k, j] for k));
        [packing, sweeping].map(|outcome| outcome.unwrap_err().to_string())
    });
    assert!(messages[0].contains("300") && messages[1].contains("zero"), "{messages:?}");
}

#[test]
fn transposed_operands_from_main_memory() {
    for [m, n] in [[331, 1103], [75, 4999]] {
        let a = Tensor::from_fn([m, n], |[i, j]| (i * n + j) as f64);
        let b = Tensor::from_fn([n, m], |[j, i]| (3 * i + 7 * j) as f64);
        let expected = Tensor::from_fn([m, n], |[i, j]| a[[i, j]] - b[[j, i]]);
        assert_eq!(on_any_threads(|| &a - b.t()), expected);
        assert_eq!(on_any_threads(|| comprehend!([i, j] = a[i, j] - b[j, i])), expected);
    }
}

#[test]
fn threads_take_whole_batches_of_a_recurrent_layer() {
    let mut rng = Rng::seed(5);
    for (batch, width) in [(37, 160), (3, 5)] {
        let x = rng.uniform([20, batch, 2, width], -1.0f32..1.0).require_grad();
        let w = rng.uniform([width, 2, width], -0.1f32..0.1).require_grad();
        macro_rules! layer {
            ($kernel:ident, $x:ident, $w:ident $(, $grad:tt)?) => {
                $kernel! { $(#$grad)?
                    scan t {
                        let z[t, b, g, j] = $x[t, b, g, j] + sum(h[pad(t - 1), b, k] * $w[k, g, j] for k);
                        let c[t, b, j] = 0.5 * c[pad(t - 2), b, j] + z[t, b, 0, j].tanh();
                        let h[t, b, j] = z[t, b, 1, j].sin() * c[t, b, j];
                    }
                    h
                }
            };
        }
        let passes = |x: &Var<f32, R4>| {
            let (h, (plain_x, plain_w)) = (layer!(comprehend, x, w, [grad]), (x.value(), w.value()));
            let gradient = h.square().sum().backward().get(x).unwrap().clone();
            [layer!(comprehend, plain_x, plain_w).into_dyn(), h.into_value().into_dyn(), gradient.into_dyn()]
        };
        let together =
            on_any_threads(|| if batch == 37 { passes(&x) } else { finely(|| Strategy::Staged.force(|| passes(&x))) });
        for lane in [0, batch / 2, batch - 1] {
            let alone = passes(&x.value().slice(s![.., lane..=lane, .., ..]).to_owned().require_grad());
            for (together, alone) in together.iter().zip(&alone) {
                assert_close!(together.index_axis(1, lane), alone.index_axis(1, 0), atol = 1e-3);
            }
        }
        let (x, w) = (x.value(), w.value());
        let plan = layer!(explain, x, w).to_string();
        assert_eq!(plan.contains("in chunks of 19 of b"), batch == 37, "{plan}");
    }
}
