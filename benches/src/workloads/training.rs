//! A training step of the digits network, and backward passes beside their forward passes.

use anyhow::Result;
use tensor::optim::Adam;
use tensor::prelude::*;

use super::Workload;
use crate::contest::Contest;
use crate::input::Input;
use crate::values::{Outcome, Values};

type Forward<R, const N: usize> = fn(&[Var<f32, R>; N]) -> Var<f32, R>;

pub fn workloads() -> Vec<Workload> {
    vec![
        Workload::new("train/digits", digits),
        Workload::new("backward/product", product),
        Workload::new("backward/convolution", convolution),
        Workload::new("backward/softmax-block", |contest| softmax(contest, softmax_block)),
        Workload::new("backward/softmax-method", |contest| softmax(contest, |[x]| x.softmax(1))),
    ]
}

impl<R: Rank> Outcome for Var<f32, R>
where
    Tensor<f32, R>: Outcome,
{
    fn values(&self) -> Result<Values> {
        self.value().values()
    }
}

#[derive(Params)]
struct Network {
    w0: Var<f32, R2>,
    b0: Var<f32, R1>,
    w1: Var<f32, R2>,
    b1: Var<f32, R1>,
}

/// The first layer's gradient has passed through everything else.
impl Outcome for Network {
    fn values(&self) -> Result<Values> {
        self.w0.values()
    }
}

/// Forward, backward and Adam, for a batch of 32 through 64, 128 and 10 units.
fn digits(contest: &mut Contest) {
    let x = contest.uniform::<f32, 2>([32, 64], -1.0..1.0);
    let labels = Input { shape: [32], data: (0..32i64).map(|n| n % 10).collect() };
    let [w0, w1] = [[64, 128], [128, 10]].map(|shape| contest.uniform::<f32, 2>(shape, -0.2..0.2));
    let [b0, b1] = [128, 10].map(|len| contest.uniform::<f32, 1>([len], -0.1..0.1));

    // Adam's first step is the sign of the gradient, which rounding decides where that is nearly zero.
    contest.tolerance.outliers = 0.001;
    contest.python("training_step", &[&x, &labels, &w0, &b0, &w1, &b1]);

    let (x, labels, mut adam) = (x.tensor(), labels.tensor(), Adam::new(0.005));
    let ([w0, w1], [b0, b1]) =
        ([w0, w1].map(|w| w.tensor().require_grad()), [b0, b1].map(|b| b.tensor().require_grad()));
    contest.ours_into(Network { w0, b0, w1, b1 }, move |net| {
        let score = comprehend! { #[grad]
            let h[n, j] = (sum(x[n, i] * net.w0[i, j] for i) + net.b0[j]).max(0.0);
            [n, c] = sum(h[n, j] * net.w1[j, c] for j) + net.b1[c]
        };
        let loss = comprehend!(#[grad] mean(logsumexp(score[n, c] for c) - score[n, labels[n]] for n));
        adam.step(net, &loss.backward());
    });
}

/// Every gradient, of which that of one operand is checked.
pub struct Checked<R: Rank>(pub Gradients, pub Var<f32, R>);

impl<R: Rank> Outcome for Checked<R>
where
    Tensor<f32, R>: Outcome,
{
    fn values(&self) -> Result<Values> {
        self.0.get(&self.1).expect("the result depends on it").values()
    }
}

/// Enters both passes of a function of some leaves. The backward pass finds the gradient of each.
fn both_passes<R: Rank, const N: usize>(
    contest: &mut Contest,
    gradient: Tensor<f32, R>,
    operands: [Tensor<f32, R>; N],
    forward: Forward<R, N>,
) where
    Tensor<f32, R>: Outcome,
{
    let leaves = operands.map(Tensor::require_grad);
    let (result, first) = (forward(&leaves), leaves[0].clone());
    contest.ours(move || Checked(result.backward_with(&gradient), first.clone()));
    contest.forward(move || forward(&leaves));
}

fn product(contest: &mut Contest) {
    let [gradient, a, b] = [(); 3].map(|()| contest.uniform::<f32, 2>([1024, 1024], -1.0..1.0));
    contest.python("matmul_backward", &[&gradient, &a, &b]);
    both_passes(
        contest,
        gradient.tensor(),
        [a.tensor(), b.tensor()],
        |[a, b]| comprehend!(#[grad] [i, j] = sum(a[i, k] * b[k, j] for k)),
    );
}

fn convolution(contest: &mut Contest) {
    let shapes = [[8, 64, 56, 56], [8, 64, 56, 56], [64, 64, 3, 3]];
    let [gradient, x, kernel] = shapes.map(|shape| contest.uniform::<f32, 4>(shape, -1.0..1.0));
    contest.python("convolution_backward", &[&gradient, &x, &kernel]);
    both_passes(contest, gradient.tensor(), [x.tensor(), kernel.tensor()], |[x, kernel]| {
        comprehend!(#[grad] [n, f, h, w] = sum(x[n, c, pad(h + p - 1), pad(w + q - 1)] * kernel[f, c, p, q] for c, p, q)
                    for h in 0..56, w in 0..56)
    });
}

fn softmax(contest: &mut Contest, forward: Forward<R2, 1>) {
    let [gradient, x] = [-1.0..1.0, -4.0..4.0].map(|range| contest.uniform::<f32, 2>([4096, 4096], range));
    // In the block, a row's largest element also gets two sums that cancel, and are hundreds of times its size.
    contest.tolerance.single = 2e-4;
    contest.python("softmax_backward", &[&gradient, &x]);
    both_passes(contest, gradient.tensor(), [x.tensor()], forward);
}

fn softmax_block([x]: &[Var<f32, R2>; 1]) -> Var<f32, R2> {
    comprehend! { #[grad]
        let top[n] = max(x[n, d] for d);
        let total[n] = sum((x[n, d] - top[n]).exp() for d);
        [n, d] = (x[n, d] - top[n]).exp() / total[n]
    }
}
