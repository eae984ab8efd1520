//! Elementwise stages that run in the kernel of the stage before them.

use tensor::prelude::*;

use crate::whole;

/// Asserts that a comprehension of these tensors has these kernels, and agrees with the CPU.
macro_rules! check {
    ($kernels:expr; $($name:ident),* => $($formula:tt)*) => {
        for device in tensor_tests::devices() {
            $(let $name = TensorRef::to(&$name, device).unwrap();)*
            let plan = explain!($($formula)*);
            assert_eq!(plan.kernels(), $kernels, "{plan}");
        }
        agree!($($name),* => comprehend!($($formula)*));
    };
}

// These are integers, so that no device gives them to BLAS.
#[test]
fn a_tile_adds_the_bias_and_activates() {
    let (x, w, bias) = (whole([3, 23, 20]).cast::<i32>(), whole([20, 70]).cast::<i32>(), whole([70]));
    check! { ["tile"]; x, w, bias =>
        let sums[b, t, j] = sum(x[b, t, k] * w[k, j] for k);
        let biased[b, t, j] = sums[b, t, j] as f32 + bias[j];
        [j, b, t] = biased[b, t, j].max(0.0) + x[b, pad(t - 1), 0] as f32 * j as f32
    }
    // The part that depends on one index alone is computed first.
    check!(["map", "tile"]; x, w, bias => [b, t, j] = sum(x[b, t, k] * w[k, j] for k) as f32 * bias[j].abs().sqrt().floor());
    check!(["tile", "tile"]; x, w => [b, t, u] = sum(x[b, t, k] * w[k, j] * w[u, j] for k, j).max(t as i32));
    let (image, filters, slope) = (whole([2, 3, 9, 9]).cast::<i32>(), whole([5, 3, 3, 3]).cast::<i32>(), 3);
    check! { ["tile"]; image, filters =>
        let sums[n, o, i, j] = sum(image[n, c, pad(i + a - 1), pad(j + b - 1)] * filters[o, c, a, b] for c, a, b)
            for i in 0..9, j in 0..9;
        [n, o, i, j] = if sums[n, o, i, j] > 0 { sums[n, o, i, j] } else { sums[n, o, i, j] / slope }
    }
}

#[test]
fn a_long_sum_is_finished_by_its_last_launch() {
    let (a, b, x) = (whole([9, 1100]), whole([1100, 72]), whole([1100]));
    check!(["tile", "reduce"]; a, b => [i, j] = 2.0 * max(a[i, k] - b[k, j] for k) + a[i, j] for i in 0..9, j in 0..72);
    check!(["dot", "dot"]; b, x => [j] = (sum(x[k] * b[k, j] for k) + b[0, j]).max(0.0));
    check!(["reduce"]; a => [i] = 2 * argmax(a[i, k] for k in 3..20) + i as i64);
}

#[test]
fn a_value_is_stored_if_another_stage_needs_it() {
    let (a, b) = (whole([8, 9]), whole([9, 8]));
    check! { ["tile", "map"]; a, b =>
        let least[i, j] = min(a[i, k] + b[k, j] for k);
        let twice[i, j] = 2.0 * least[i, j];
        [i, j] = twice[i, j] - twice[j, i] + least[7 - i, j]
    }
    agree!(a, b => comprehend! {
        let least[i, j] = min(a[i, k] + b[k, j] for k);
        let half[i, j] = (least[i, j] * 77.7) as f16;
        let back[i, j] = half[i, j] + 0.5;
        (least, back)
    });
}

#[test]
fn nothing_is_overwritten_while_it_is_read() {
    let (x, w) = (whole([70, 70]), whole([70, 70]));
    agree!(x, w => {
        let (mut y, mut z) = (x.clone(), x.clone());
        comprehend! {
            let most[i, j] = max(y[i, k] + w[k, j] for k);
            y[i, j] += most[i, j] for i, j;
        };
        comprehend! {
            let turned[i, j] = z[j, i] + 1.0;
            z[i, j] = turned[i, j] * 2.0 for i, j;
        };
        comprehend! {
            let step[i, j] = z[i, j] - w[i, j];
            z[i, j] += step[i, j] for i, j;
            y[i, j] *= z[i, j] for i, j;
        };
        (y, z)
    });
}

#[test]
fn maps_in_a_row_are_one_kernel_with_no_temporary() {
    let (x, bias) = (whole([50, 96]), whole([96]));
    for device in tensor_tests::devices() {
        let (x, bias) = (x.view().to(device).unwrap(), bias.view().to(device).unwrap());
        let plan = explain! {
            let biased[n, d] = x[n, d] + bias[d];
            let gate[n, d] = biased[n, d] > 0.0;
            [n, d] = if gate[n, d] { biased[n, d] } else { x[n, d] }
        };
        let text = plan.to_string();
        assert!(plan.kernels() == ["map"] && text.contains("f32x4") && !text.contains("temporary"), "{plan}");
    }
}

#[test]
fn a_fault_in_an_epilogue_is_reported() {
    for device in tensor_tests::devices() {
        let (x, divisors) = (whole([3, 9]).cast::<i32>().to(device).unwrap(), tensor![1, 0, 2].to(device).unwrap());
        let error = try_comprehend!([i] = sum(x[i, k] for k) / divisors[i]).unwrap_err();
        assert!(error.to_string().contains("division by zero"), "{error}");
    }
}
