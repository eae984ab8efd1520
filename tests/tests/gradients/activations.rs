//! Elementwise steps whose derivatives are taken from their results and masks, and which overwrite their gradients.

use tensor::prelude::*;

use crate::{Inputs, check, gradient};

#[test]
fn functions_of_a_product() {
    for mut inputs in Inputs::on_each_device() {
        let (x, w, b) = (inputs.leaf([3, 4]), inputs.leaf([5, 4]), inputs.leaf([5]));
        check!(x, w, b => comprehend!(#[grad] [n, j] = (sum(x[n, k] * w[j, k] for k) + b[j]).max(0.0)));
        check!(x, w, b => comprehend!(#[grad] [n, j] = (sum(x[n, k] * w[j, k] for k) - b[j]).minimum(-0.1)));
        check!(x, w, b => comprehend!(#[grad] [n, j] = sum(x[n, k] * w[j, k] for k).max(b[j])));
        check!(x, w, b => comprehend!(#[grad] [n, j] = (sum(x[n, k] * w[j, k] for k) + b[j]).clamp(-0.3, 0.3)));
        check!(x, w, b => comprehend!(#[grad] [n, j] = (sum(x[n, k] * w[j, k] for k) + b[j]).exp()));
        check!(x, w, b => comprehend!(#[grad] [n, j] = sum(x[n, k] * w[j, k] for k) / (b[j] + 2.0)));
        check!(x, w, b => comprehend! { #[grad]
            let z[n, j] = sum(x[n, k] * w[j, k] for k) + b[j];
            let y[n, j] = if z[n, j] > 0.0 { z[n, j] } else { 0.1 * z[n, j] };
            [j, n] = (y[n, j] + b[j]).max(0.0) + y[n, j]
        });
    }
}

#[test]
fn a_gradient_that_several_operands_get() {
    for mut inputs in Inputs::on_each_device() {
        let (x, y, w) = (inputs.leaf([3, 3]), inputs.leaf([3, 3]), inputs.leaf([3, 3]));
        check!(x, y, w => comprehend!(#[grad] [n, j] = x[n, j] + y[n, j] + sum(y[n, k] * w[j, k] for k)));
        check!(x, y, w => comprehend!(#[grad] [n, j] = x[j, n] + y[n, j] + w[n, j]));
        check!(x, y, w => comprehend!(#[grad] [n, j] = (x[n, j] + sum(y[n, k] * w[j, k] for k)).max(0.0)));
        check!(x, y => comprehend!(#[grad] [..., j] = x[..., j] + y[..., j]));
    }
}

#[test]
fn a_lone_tie_among_many_gets_half() {
    for tie in [None, Some(12_345)] {
        let values = Tensor::from_fn([20_000, 1], |[n, _]| if Some(n) == tie { 1.0f32 } else { (n % 2 * 2) as f32 });
        let (x, w, b) = (values.require_grad(), tensor![[1.0f32]], tensor![-1.0f32].require_grad());
        let y = comprehend!(#[grad] [n, j] = (sum(x[n, k] * w[j, k] for k) + b[j]).max(0.0));
        let shares = Vec::from_iter((0..20_000).map(|n| if Some(n) == tie { 0.5 } else { (n % 2) as f32 }));
        assert_eq!(gradient(&y, &x), shares);
        assert_eq!(gradient(&y, &b), [shares.iter().sum::<f32>()]);
    }
}

#[test]
fn neither_the_result_nor_its_gradient_is_disturbed() {
    let (x, given) = (tensor![[1.0, 2.0], [-3.0, 1.0], [f64::NAN, 0.0]].require_grad(), tensor![2.0, 3.0, 4.0]);
    let y = comprehend!(#[grad] [n] = sum(x[n, k] for k).max(0.0));
    let mut changed = y.clone();
    comprehend!(#[grad] changed[n] = -5.0 for n);
    for _ in 0..2 {
        assert_eq!(y.backward_with(&given).get(&x).unwrap(), &tensor![[2.0, 2.0], [0.0, 0.0], [0.0, 0.0]]);
    }
    assert_eq!(given, tensor![2.0, 3.0, 4.0]);
}
