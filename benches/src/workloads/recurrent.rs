//! Both passes of recurrent layers, beside PyTorch. Each finds the gradient of a loss by every weight.

use tensor::prelude::*;
use tensor::ufuncs::sigmoid;

use super::Workload;
use super::training::Checked;
use crate::contest::Contest;
use crate::suite::Suite;

pub fn workloads() -> Vec<Workload> {
    vec![
        Workload::of(Suite::Recurrences, "scan/train/lstm", lstm),
        Workload::of(Suite::Recurrences, "scan/train/state-space", state_space),
    ]
}

fn lstm(contest: &mut Contest) {
    let (steps, batch, width) = (50, 32, 128);
    let x = contest.uniform::<f32, 3>([steps, batch, width], -1.0..1.0);
    let [u, w] = [(); 2].map(|()| contest.uniform::<f32, 3>([4, width, width], -0.1..0.1));
    let bias = contest.uniform::<f32, 2>([4, width], -0.1..0.1);
    contest.python("lstm_step", &[&x, &u, &w, &bias]);
    let (x, [u, w], bias) = (x.tensor(), [u, w].map(|own| own.tensor().require_grad()), bias.tensor().require_grad());
    contest.ours(move || {
        let loss = comprehend! { #[grad]
            scan t {
                let z[t, b, g, j] =
                    sum(x[t, b, i] * u[g, j, i] for i) + sum(h[pad(t - 1), b, k] * w[g, j, k] for k) + bias[g, j];
                let c[t, b, j] = sigmoid(z[t, b, 1, j]) * c[pad(t - 1), b, j] + sigmoid(z[t, b, 0, j]) * z[t, b, 2, j].tanh();
                let h[t, b, j] = sigmoid(z[t, b, 3, j]) * c[t, b, j].tanh();
            }
            sum(h[t, b, j] * h[t, b, j] for t, b, j)
        };
        Checked(loss.backward(), w.clone())
    });
}

/// A selective state-space layer, whose decay and input depend on the step.
fn state_space(contest: &mut Contest) {
    let (steps, batch, width, states) = (128, 4, 128, 16);
    let [x, dt] = [-1.0..1.0, 0.0..0.2].map(|range| contest.uniform::<f32, 3>([steps, batch, width], range));
    let [into, from] = [(); 2].map(|()| contest.uniform::<f32, 3>([steps, batch, states], -1.0..1.0));
    let a = contest.uniform::<f32, 2>([width, states], -2.0..0.0);
    contest.python("state_space_step", &[&a, &x, &dt, &into, &from]);
    let ([x, dt, into, from], a) =
        ([x, dt, into, from].map(|own| own.tensor().require_grad()), a.tensor().require_grad());
    contest.ours(move || {
        let loss = comprehend! { #[grad]
            let h[t, b, d, n] = (dt[t, b, d] * a[d, n]).exp() * h[pad(t - 1), b, d, n] + dt[t, b, d] * x[t, b, d] * into[t, b, n]
                scan t;
            let y[t, b, d] = sum(h[t, b, d, n] * from[t, b, n] for n);
            sum(y[t, b, d] * y[t, b, d] for t, b, d)
        };
        Checked(loss.backward(), a.clone())
    });
}
