//! What finite differences cannot check: ties, branches not taken, empty ranges, and other types.

use tensor::prelude::*;
use tensor::ufuncs::{gt, maximum, minimum, select};

use crate::{Inputs, gradient};

#[test]
fn the_first_of_ties_gets_the_gradient() {
    for inputs in Inputs::on_each_device() {
        let x = inputs.put(tensor![[1.0, 3.0, 3.0], [3.0, 1.0, 1.0]]).require_grad();
        assert_eq!(gradient(&comprehend!(#[grad] max(x[i, j] for i, j)), &x), [0.0, 1.0, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!(gradient(&x.min_axis(1), &x), [1.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
        let folded = comprehend!(#[grad] [j] = maximum(x[0, k] for k in j..3) for j in 0..1);
        assert_eq!(gradient(&folded, &x), [0.0, 1.0, 0.0, 0.0, 0.0, 0.0]);
        let mut raised = x.clone();
        fuse!(#[grad] raised max= 3.0);
        assert_eq!(gradient(&raised, &x), [0.0, 1.0, 1.0, 1.0, 0.0, 0.0]);
        assert_eq!(gradient(&(&x - 1.0).relu(), &x), [0.0, 1.0, 1.0, 1.0, 0.0, 0.0]);
        let pooled = comprehend!(#[grad] [w] = max(x[p, pad(w + q, 0.0)] for p, q in 0..2) for w in 0..3);
        assert_eq!(gradient(&pooled, &x), [0.0, 2.0, 1.0, 0.0, 0.0, 0.0]);
        let pooled = comprehend!(#[grad] [w] = min(x[p, w + q] for p, q in 0..2 if p + q > 0) for w in 0..2);
        assert_eq!(gradient(&pooled, &x), [0.0, 0.0, 0.0, 0.0, 2.0, 0.0]);
        let least = comprehend!(#[grad] let least[j] = 3.0 for j in 0..2; least[j / 2] min= x[i, j] for i, j; least);
        assert_eq!(gradient(&least, &x), [1.0, 0.0, 0.0, 0.0, 0.0, 1.0]);
    }
}

#[test]
fn two_arguments_share_a_tie() {
    for inputs in Inputs::on_each_device() {
        let [x, y] = [tensor![0.0, 1.0, 2.0], tensor![1.0; 3]].map(|values| inputs.put(values).require_grad());
        let larger = [x.maximum(&y), fuse! { #[grad] x.max(y) }, comprehend! { #[grad] [i] = maximum(x[i], y[i]) }];
        let smaller = [minimum(&x, &y), fuse! { #[grad] x.minimum(y) }, comprehend! { #[grad] [i] = x[i].min(y[i]) }];
        for (larger, smaller) in larger.iter().zip(&smaller) {
            assert_eq!([gradient(larger, &x), gradient(smaller, &y)], [[0.0, 0.5, 1.0]; 2]);
            assert_eq!([gradient(larger, &y), gradient(smaller, &x)], [[1.0, 0.5, 0.0]; 2]);
        }
        let z = inputs.put(tensor![0.0]).require_grad();
        let loss = fuse! { #[grad] z.max(0.0) - z * y + (-z.abs()).exp().ln_1p() };
        assert_eq!(gradient(&loss.index_axis(0, 0), &z), [-0.5]);
    }
}

#[test]
fn a_clamped_value_at_a_bound_keeps_its_gradient() {
    for inputs in Inputs::on_each_device() {
        // The last bounds cross.
        let [x, low, high] = [tensor![0.0, 1.0, 2.0, 3.0, 0.0], tensor![1.0; 5], tensor![2.0, 2.0, 2.0, 2.0, 0.0]]
            .map(|values| inputs.put(values).require_grad());
        for y in [x.clamp(&low, &high), fuse! { #[grad] x.clamp(low, high) }] {
            assert_eq!(gradient(&y, &x), [0.0, 1.0, 1.0, 0.0, 0.0]);
            assert_eq!(gradient(&y, &low), [1.0, 0.0, 0.0, 0.0, 0.0]);
            assert_eq!(gradient(&y, &high), [0.0, 0.0, 0.0, 1.0, 1.0]);
        }
    }
}

#[test]
fn a_branch_not_taken_adds_no_nan() {
    for inputs in Inputs::on_each_device() {
        let x = inputs.put(tensor![4.0, 0.0, -1.0]).require_grad();
        let results = [
            fuse!(#[grad] let root = x.sqrt(); if x > 0.0 { root } else { 0.0 }),
            select(gt(&x, 0.0), x.sqrt(), 0.0),
            x.relu().sqrt(),
            comprehend!(#[grad] let root[i] = x[i].sqrt(); [i] = if x[i] > 0.0 { root[i] } else { 0.0 }),
        ];
        results.iter().for_each(|result| assert_eq!(gradient(result, &x), [0.25, 0.0, 0.0]));

        let (rows, w) = (inputs.put(tensor![[1.0, 2.0], [f64::NAN, f64::INFINITY]]), inputs.put(tensor![[1.0; 2]; 2]));
        let (valid, w) = (inputs.put(tensor![true, false]), w.require_grad());
        let y = comprehend!(#[grad] [n, j] = if valid[n] { sum(rows[n, k] * w[k, j] for k) } else { 0.0 });
        assert_eq!(gradient(&y, &w), [1.0, 1.0, 2.0, 2.0]);
    }
}

#[test]
fn empty_ranges() {
    for mut inputs in Inputs::on_each_device() {
        let (x, w) = (inputs.leaf([2, 0]), inputs.leaf(2));
        let y = comprehend!(#[grad] [n] = max(w[n] * x[n, d] for d).max(w[n]) + sum(x[n, d] * w[n] for d));
        assert_eq!((gradient(&y, &w), gradient(&y, &x)), (vec![1.0, 1.0], vec![]));
        assert_eq!(gradient(&(w.unsqueeze(1) + &x), &w), [0.0, 0.0]);
    }
}

fn quadratic<T: Float>(a: &Var<T, R2>, x: &TensorRef<T, R2>) -> Var<T, R0> {
    comprehend!(#[grad] (0.5 as T * sum(sum(a[i, k] * x[k, j] for k).powi(2) for i, j)) as T)
}

#[test]
fn halves_and_mixed_precision() {
    let (a, x) = (tensor![[1.0f32, 2.0]].cast::<bf16>().require_grad(), tensor![[1.0f32], [-2.0]].cast::<bf16>());
    assert_eq!(gradient(&quadratic(&a, &x), &a), [-3.0, 6.0].map(bf16::from_f32));

    // In `f16`, adding 1 to 2048 changes nothing.
    let one = tensor![f16::ONE].require_grad();
    assert_eq!(gradient(&(one.broadcast_to([4096]) * 1.0), &one), [f16::from_f32(4096.0)]);

    let (single, double) = (tensor![2.0f32].require_grad(), tensor![3.0f64].require_grad());
    let gradients = (fuse!(
        #[grad]
        single
            * double as f32
    )
    .cast::<f64>()
        + &double)
        .backward();
    assert_eq!((gradients.get(&single).unwrap().item(), gradients.get(&double).unwrap().item()), (3.0, 3.0));
}

#[test]
fn errors_are_those_of_the_formula_as_written() {
    let (a, ids) = (Tensor::<f32, R2>::ones([2, 3]).require_grad(), [0, 2]);
    let error = try_comprehend!(#[grad] [i, j] = sum(a[i, k] * a[k, j] for k)).unwrap_err();
    assert!(error.to_string().contains("index `k` has two lengths: 3 from axis 1 of `a`"), "{error}");
    let error = try_comprehend!(#[grad] [t] = a[ids[t], 0]).unwrap_err();
    assert!(error.to_string().contains("`a[ids[t], 0]` is out of bounds"), "{error}");
    assert_eq!(explain!(#[grad] [i] = a[i, 0]).kernels().len(), 1);
}

#[test]
fn an_extreme_that_is_rounded_to_a_half() {
    for t in Inputs::on_each_device() {
        let (x, bin) = (t.put(tensor![1.001f32, 1.002, 0.5, -3.3]).require_grad(), t.put(tensor![0, 0, 0, 1]));
        let peak = comprehend! { #[grad]
            let peak[b] = -9.0f32 as bf16 for b in 0..2;
            peak[bin[n]] max= x[n] for n;
            peak
        };
        let gradients = peak.backward_with(&peak.value().ones_like());
        assert_eq!(gradients.get(&x).unwrap().to_vec(), [0.0, 1.0, 0.0, 1.0]);
    }
}

/// Past the sizes at which kernels are tiled, fused by rows and shared between threads.
#[test]
fn large_operands() {
    for mut inputs in Inputs::on_each_device() {
        let (x, w) = (inputs.leaf([700, 20]), inputs.leaf([20, 130]));
        let g = inputs.leaf([700, 130]);
        let derived = comprehend! { #[grad]
            let score[n, c] = sum(x[n, k] * w[k, c] for k);
            [n, c] = score[n, c] - logsumexp(score[n, d] for d)
        };
        let [derived, built_in] = [derived, x.matmul(&w).log_softmax(1)].map(|y| y.backward_with(g.value()));
        for leaf in [&x, &w] {
            let [derived, built_in] = [&derived, &built_in].map(|all| Tensor::from(all.get(leaf).unwrap().to_vec()));
            assert_close!(derived, built_in, rtol = 1e-9, atol = 1e-10);
        }
    }
}

#[test]
fn the_last_point_of_a_large_window_wins() {
    for inputs in Inputs::on_each_device() {
        let x = inputs.put(Tensor::from_fn([16, 17], |[h, w]| (17 * h + w) as f32)).require_grad();
        let winners =
            |y: Var<f32, R2>| Vec::from_iter(gradient(&y, &x).into_iter().zip(0..).filter(|own| own.0 != 0.0));
        // These have 255 points and 256.
        let y = comprehend!(#[grad] [h, w] = max(x[h + p, w + q] for p in 0..15, q in 0..17 if p + h > 0) for h in 0..2, w in 0..1);
        assert_eq!(winners(y), [(1.0, 15 * 17 - 1), (1.0, 16 * 17 - 1)]);
        let y = comprehend!(#[grad] [h, w] = max(x[h + p, w + q] for p in 0..16, q in 0..16 if p + h > 0) for h in 0..1, w in 0..2);
        assert_eq!(winners(y), [(1.0, 16 * 17 - 2), (1.0, 16 * 17 - 1)]);
    }
}

#[test]
fn a_large_product_in_a_branch_adds_no_nan() {
    for inputs in Inputs::on_each_device() {
        let valid = inputs.put(Tensor::from_fn([64], |[n]| n % 4 != 0));
        let w = inputs.put(Tensor::<f32, R2>::ones([40, 50])).require_grad();
        for hidden in [3.0, f32::NAN, f32::INFINITY] {
            let rows = inputs.put(Tensor::from_fn([64, 40], |[n, _]| if n % 4 != 0 { 2.0 } else { hidden }));
            let y = comprehend!(#[grad] [n, j] = if valid[n] { sum(rows[n, k] * w[k, j] for k) } else { 0.0 });
            assert_eq!(gradient(&y, &w), [96.0; 2000]);
            let y = comprehend!(#[grad] [k, j] = sum(rows[n, k] * w[n % 40, j] for n if valid[n]));
            assert_eq!(gradient(&y, &w).iter().sum::<f32>(), 96.0 * 2000.0);
        }
    }
}

#[test]
fn the_first_extreme_of_a_segment_wins() {
    for inputs in Inputs::on_each_device() {
        let x = inputs.put(tensor![2.0f32, 5.0, 5.0, 9.0, f32::NAN, f32::NAN, f32::NEG_INFINITY]).require_grad();
        let ends = inputs.put(tensor![0, 3, 3, 6, 7]);
        let elements = comprehend!(#[grad] [b] = max(x[p] for p in ends[b]..ends[b + 1]));
        let values = comprehend!(#[grad] [b] = max(x[p] + 1.0 for p in ends[b]..ends[b + 1]));
        for y in [elements, values] {
            assert_eq!(gradient(&y, &x), [0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 1.0]);
        }
    }
}
