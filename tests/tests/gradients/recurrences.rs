//! Gradients through `scan` and `...`.

use tensor::prelude::*;
use tensor::ufuncs::sigmoid;

use crate::{Inputs, check, gradient};

#[test]
fn lanes() {
    for mut inputs in Inputs::on_each_device() {
        let (a, x, decay) = (inputs.leaf([5, 3]), inputs.leaf([5, 3]), inputs.leaf(5));
        check!(decay => comprehend!(#[grad] let y[t] = y[pad(t - 1)] + decay[t] scan t; y));
        check!(a, x => comprehend!(#[grad] let h[t, d] = a[t, d] * h[pad(t - 1), d] + x[t, d] scan t; h));
        check!(decay, x => comprehend! { #[grad]
            let h[n, t] = (decay[n] * h[n, pad(t + 1)]).sin() * x[n, t] + h[n, pad(t + 2)] + x[n, t] scan t in (0..3).rev();
            sum(h[n, 0] * h[n, 0] for n)
        });
    }
}

#[test]
fn layers() {
    for mut inputs in Inputs::on_each_device() {
        let (u, w) = (inputs.leaf([4, 2, 3]), inputs.leaf([3, 3]));
        check!(u, w => comprehend! { #[grad]
            let h[t, b, j] = (u[t, b, j] + sum(h[pad(t - 1), b, k] * w[k, j] for k)).tanh() scan t;
            h
        });
        let (x, w, steps) = (inputs.leaf([3, 2, 4, 2]), inputs.leaf([2, 4, 2]), 3);
        check!(x, w => comprehend! { #[grad]
            scan t in 0..steps {
                let z[t, b, g, j] = x[t, b, g, j] + sum(h[pad(t - 1), b, k] * w[k, g, j] for k);
                let c[t, b, j] = sigmoid(z[t, b, 0, j]) * c[pad(t - 1), b, j] + sigmoid(z[t, b, 1, j]) * z[t, b, 2, j].tanh();
                let h[t, b, j] = sigmoid(z[t, b, 3, j]) * c[t, b, j].tanh();
            }
            h
        });
        let (start, moves, e) = (inputs.leaf(3), inputs.leaf([3, 3]), inputs.leaf([4, 3]));
        check!(start, moves, e => comprehend! { #[grad]
            scan t {
                let mixed[j] = sum(if t == 0 { start[k] } else { h[t - 1, k] } * moves[k, j] for k);
                let h[t, j] = mixed[j].tanh() * e[t, j] + mixed[j];
            }
            h
        });
    }
}

#[test]
fn dynamic_programs() {
    for mut inputs in Inputs::on_each_device() {
        let (e, p, a) = (inputs.leaf([4, 3]), inputs.leaf(3), inputs.leaf([3, 3]));
        check!(e, p, a => comprehend! { #[grad]
            let v[t, s] = e[t, s] + if t == 0 { p[s] } else { max(v[t - 1, r] + a[r, s] for r) } scan t;
            v
        });
        let (u, n) = (inputs.within([3, 3], 1.0..2.0), 3);
        check!(u, p => comprehend! { #[grad]
            let x[i] = (p[i] - sum(u[i, k] * x[k] for k in i + 1..n)) / u[i, i] scan i in (0..n).rev();
            x
        });
        check!(e => comprehend! { #[grad]
            let r[i, j] = e[i, j] - ((-r[pad(i - 1), j]).exp() + (-r[i, pad(j - 1)]).exp() + (-r[pad(i - 1), pad(j - 1)]).exp()).ln()
                scan i, j;
            r
        });
    }
}

#[test]
fn any_rank() {
    for mut inputs in Inputs::on_each_device() {
        let (x, w, bias) = (inputs.leaf([2, 3, 4]), inputs.leaf([4, 2]), inputs.leaf(2));
        check!(x, w, bias => comprehend!(#[grad] [..., j] = (sum(x[..., k] * w[k, j] for k) + bias[j]).tanh()));
        check!(x => {
            let turned = x.permute([1, 0, 2]);
            comprehend! { #[grad]
                let spread[k] = var(turned[..., k] for ...);
                let y[..., k] = y[..., pad(k - 1)] * spread[k] + turned[..., k] scan k;
                y
            }
        });
    }
}

#[test]
fn ranges_of_statements() {
    for mut inputs in Inputs::on_each_device() {
        let (x, v) = (inputs.leaf([4, 4]), inputs.leaf(7));
        check!(v => comprehend!(#[grad] [i] = v[i + 1] * v[i - 1] + sum(v[k] * v[k] for k in (1..6).step_by(2)) for i in 1..));
        check!(x, v => comprehend! { #[grad]
            let y[i, j] = x[i, j].sin();
            y[i, j] += x[j, i] * v[j] for i, j in 0..=i;
            y[i, j] = v[i + j] for i, j if (i + j) % 3 == 0;
            y[0, j] = y[1, j] * y[2, j] for j;
            y
        });
    }
}

#[test]
fn detach_stops_the_gradient() {
    let x = tensor![1.0, 2.0, 3.0].require_grad();
    assert_eq!(
        gradient(
            &comprehend!(
                #[grad]
                [i] = x[i] * x[i].detach()
            ),
            &x
        ),
        [1.0, 2.0, 3.0]
    );
    assert_eq!(gradient(&comprehend!(#[grad] [i] = x[i] * sum(x[j] for j).detach()), &x), [6.0; 3]);
}
