//! The products that reach cuBLAS.

use std::path::Path;

use tensor::__private::eagerly;
use tensor::prelude::*;

use crate::machine::{CARD, Machine, counted};

#[test]
fn a_long_batch_goes_in_parts() {
    Machine::default().run(|| {
        let x = Rng::seed(0).integers([70_000, 2, 2], -9..10).cast::<f32>();
        let there = x.view().to(CARD).unwrap();
        assert_eq!(counted(|| assert!(there.matmul(&there) == x.matmul(&x))).products, 3);
    });
}

/// Small whole numbers, whose products are exact in any order.
fn whole<R: Rank>(shape: impl tensor::IntoShape<R>, seed: u64) -> Tensor<f32, R> {
    Rng::seed(seed).integers(shape, -3..4).cast()
}

/// Asserts that a formula of these tensors takes that many calls of cuBLAS and other launches, and gives the CPU's
/// values, also when its copies are cut into small parts.
macro_rules! check {
    ($counts:expr; $($name:ident),* => $formula:expr) => {{
        let run = |device: Device| {
            $(let $name = $name.view().to(device).unwrap();)*
            $formula
        };
        let (expected, counts) = (run(Device::Cpu), counted(|| run(CARD)));
        assert_eq!([counts.products, counts.launches], $counts, "{}", stringify!($formula));
        assert!(run(CARD) == expected && eagerly(|| run(CARD)) == expected, "{}", stringify!($formula));
    }};
}

#[test]
fn heads_are_looped_over_or_packed() {
    Machine::default().run(|| {
        let (q, k, p) = (whole([2, 9, 3, 8], 0), whole([2, 10, 3, 8], 1), whole([2, 3, 9, 10], 2));
        check!([2, 0]; q, k => comprehend!([b, h, t, u] = sum(q[b, t, h, d] * k[b, u, h, d] for d)));
        check!([2, 0]; p, k => comprehend!([b, t, h, d] = sum(p[b, h, t, u] * k[b, u, h, d] for u)));
        let (q, k) = (whole([9, 9, 8, 8], 3), whole([9, 10, 8, 8], 4));
        check!([1, 2]; q, k => comprehend!([b, h, t, u] = sum(q[b, t, h, d] * k[b, u, h, d] for d)));
    });
}

#[test]
fn convolutions_go_through_im2col() {
    Machine::default().run(|| {
        let (x, w) = (whole([3, 4, 14, 14], 0), whole([8, 4, 3, 3], 1));
        check!([1, 1]; x, w => comprehend!([n, o, i, j] = sum(x[n, c, i + a, j + b] * w[o, c, a, b] for c, a, b)));
        check!([1, 2]; x, w => comprehend!([n, o, i, j] = sum(
            x[n, c, pad(2 * i + a - 1), reflect(2 * j + b - 1)] * w[o, c, a, b] for c, a, b) for i in 0..7, j in 0..7));
        let (x, w) = (whole([2, 9, 9, 4], 2), whole([3, 3, 4, 8], 3));
        check!([1, 1]; x, w => comprehend!([n, i, j, o] = sum(x[n, i + a, j + b, c] * w[a, b, c, o] for a, b, c)));
        // The gradient of the weights, whose sum is longer than one part.
        let (x, g) = (whole([2, 4, 14, 14], 4), whole([2, 8, 12, 12], 5));
        check!([2, 1]; x, g => comprehend!([o, c, a, b] = sum(x[n, c, i + a, j + b] * g[n, o, i, j] for n, i, j)));
    });
}

#[test]
fn any_strides_gathers_halves_and_additions() {
    Machine::default().run(|| {
        let (a, b, rows) = (whole([40, 90], 0), whole([90, 50], 1), Rng::seed(2).integers([70], 0..40i64));
        check!([1, 2]; a, b => a.flip(1).matmul(&b.slice(s![.., ..;2])));
        check!([1, 2]; a, b, rows => comprehend!([i, j] = sum(a[rows[i], k] * b[k, j] for k)));
        check!([1, 3]; a, b => {
            let mut sums = Tensor::<f32, R2>::ones_on([80, 100], a.device()).unwrap();
            comprehend!(sums[2 * i, 2 * j] += a[i, k] * b[k, j] for i, j, k);
            sums
        });
        let (a, b) = (a.cast::<bf16>(), b.cast::<bf16>());
        check!([1, 1]; a, b => a.flip(0).matmul(&b));
    });
}

#[test]
fn all_that_follows_cublas_is_one_pass() {
    Machine::default().run(|| {
        let (x, w, bias) = (whole([40, 90], 0), whole([90, 50], 1), whole([50], 2));
        check!([1, 1]; x, w, bias => comprehend! {
            let biased[i, j] = sum(x[i, k] * w[k, j] for k) + bias[j];
            let active[i, j] = biased[i, j].max(0.0);
            [i, j] = (active[i, j] * biased[i, j]) as bf16
        });
        check!([2, 1]; x, w => comprehend!([i, u] = sum(x[i, k] * w[k, j] * w[u, j] for k, j).max(x[i, u])));
        // These results are not matrices, and that pass is the one that puts them in place.
        let (x, y) = (whole([9, 10, 8], 3), whole([9, 8, 50], 4));
        check!([1, 1]; x, y => comprehend!([i, j, b] = sum(x[b, i, k] * y[b, k, j] for k)));
        check!([1, 1]; x, y, bias => comprehend!([i, j, b] = (sum(x[b, i, k] * y[b, k, j] for k) + bias[j]).max(0.0)));
    });
}

#[test]
fn halves_are_rounded_once_as_they_are_stored() {
    Machine::default().run(|| {
        let halves = |shape: [usize; 2], seed| (whole(shape, seed) + 4.0).cast::<bf16>();
        let (a, b) = (halves([40, 300], 0), halves([300, 50], 1));
        check!([1, 0]; a, b => a.matmul(&b));
        check!([0, 1]; a, b => a.slice(s![..1, ..]).matmul(&b));
        check!([1, 1]; a, b => {
            let mut c = Tensor::<bf16, R2>::zeros_on([50, 40], a.device()).unwrap();
            comprehend!(c[j, i] = sum(a[i, k] * b[k, j] for k) for i, j);
            c
        });
        // Two calls add to each result, and cuBLAS has no product of one half that gives the other.
        let (x, y) = (whole([2, 9, 130], 2).cast::<f16>(), whole([2, 10, 130], 3).cast::<f16>());
        check!([2, 2]; x, y => {
            let mut c = Tensor::<f16, R2>::zeros_on([9, 10], x.device()).unwrap();
            comprehend!(c[i, j] = sum(x[n, i, k] * y[n, j, k] for n, k) for i, j);
            c
        });
        check!([1, 2]; a, b => {
            let mut c = Tensor::<f16, R2>::zeros_on([40, 50], a.device()).unwrap();
            comprehend!(c[i, j] = sum(a[i, k] * b[k, j] for k) for i, j);
            c
        });
    });
}

#[test]
fn what_a_mask_hides_may_be_anything() {
    Machine::default().run(|| {
        let attend = |device: Device, values: &Tensor<f32, R3>| {
            let (x, v) = (whole([2, 40, 8], 0).to(device).unwrap(), values.to(device).unwrap().require_grad());
            let mixed = comprehend! { #[grad]
                let s[h, t, u] = 0.1 * sum(x[h, t, d] * x[h, u, d] for d);
                let total[h, t] = logsumexp(s[h, t, u] for u in 0..=t);
                [h, t, d] = sum((s[h, t, u] - total[h, t]).exp() * v[h, u, d] for u in 0..=t)
            };
            let gradient = mixed.sum().backward().get(&v).unwrap().to(Device::Cpu).unwrap();
            (mixed.into_value().to(Device::Cpu).unwrap(), gradient)
        };
        let mut values = whole([2, 40, 8], 1);
        for last in [1.0, f32::INFINITY, f32::NAN] {
            values[[1, 39, 3]] = last;
            let (expected, mut actual) = (attend(Device::Cpu, &values), None);
            assert_eq!(counted(|| actual = Some(attend(CARD, &values))).products, 3);
            for (mixed, gradient) in [actual.unwrap(), eagerly(|| attend(CARD, &values))] {
                assert_close!(mixed.slice(s![.., ..39, ..]), expected.0.slice(s![.., ..39, ..]), atol = 1e-5);
                assert_close!(gradient, expected.1, atol = 1e-5);
                assert_eq!(mixed[[1, 39, 3]].is_finite(), last.is_finite());
            }
        }
    });
}

/// A tile is told by its array `totals`. The only ones are those that stand by for values that are not finite.
#[test]
fn attention_and_convolutions_reach_cublas_in_both_passes() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cuda-stand-in/layers");
    Machine::dry().with("TENSOR_DUMP_DIR", folder.display()).run(|| {
        _ = std::fs::remove_dir_all(&folder);
        let leaf = |shape: [usize; 4]| Tensor::<f32, R4>::ones_on(shape, CARD).unwrap().require_grad();
        let [q, k, v] = [[8, 2048, 12, 64]; 3].map(leaf);
        let attention = counted(|| {
            let mixed = comprehend! { #[grad]
                let s[b, h, t, u] = 0.125 * sum(q[b, t, h, d] * k[b, u, h, d] for d);
                let total[b, h, t] = logsumexp(s[b, h, t, u] for u in 0..=t);
                [b, t, h, d] = sum((s[b, h, t, u] - total[b, h, t]).exp() * v[b, u, h, d] for u in 0..=t)
            };
            mixed.sum().backward()
        });
        let (x, w) = (leaf([64, 64, 56, 56]), leaf([64, 64, 3, 3]));
        let convolution = counted(|| {
            let y = comprehend!(#[grad] [n, o, i, j] = sum(
                x[n, c, pad(i + a - 1), pad(j + b - 1)] * w[o, c, a, b] for c, a, b) for i in 0..56, j in 0..56);
            y.sum().backward()
        });
        assert!(attention.products >= 6 && convolution.products >= 3, "{attention:?} {convolution:?}");
        for entry in std::fs::read_dir(&folder).unwrap().map(Result::unwrap) {
            let source = std::fs::read_to_string(entry.path()).unwrap();
            assert!(
                !source.contains(" totals[") || source.contains("*condition"),
                "{} is a tile",
                entry.path().display()
            );
        }
    });
}
