//! Padded 3×3 convolutions of eight 56×56 images.

#[cfg(feature = "burn")]
use burn_tensor::{module::conv2d, ops::ConvOptions};
use tensor::prelude::*;

use super::Workload;
use crate::contest::Contest;

pub fn workloads() -> Vec<Workload> {
    vec![Workload::new("conv/dense", dense), Workload::new("conv/grouped", grouped)]
}

fn dense(contest: &mut Contest) {
    let [x, kernel] = [[8, 64, 56, 56], [64, 64, 3, 3]].map(|shape| contest.uniform::<f32, 4>(shape, -1.0..1.0));

    #[cfg(feature = "peers")]
    contest.peer("candle", || (x.candle(), kernel.candle()), |(x, kernel)| x.conv2d(kernel, 1, 1, 1, 1));
    #[cfg(feature = "burn")]
    contest.peer(
        "burn",
        || (x.burn(), kernel.burn()),
        |(x, kernel)| conv2d(x.clone(), kernel.clone(), None, ConvOptions::new([1, 1], [1, 1], [1, 1], 1)),
    );
    contest.python("convolution", &[&x, &kernel]);

    let (x, kernel) = (x.tensor(), kernel.tensor());
    contest.ours(move || {
        comprehend!([n, f, h, w] = sum(x[n, c, pad(h + p - 1), pad(w + q - 1)] * kernel[f, c, p, q] for c, p, q)
                    for h in 0..56, w in 0..56)
    });
}

/// 32 groups of 4 channels. The group has an axis of its own, which the peers merge with the next at no cost.
fn grouped(contest: &mut Contest) {
    let [x, kernel] = [[8, 32, 4, 56, 56], [32, 4, 4, 3, 3]].map(|shape| contest.uniform::<f32, 5>(shape, -1.0..1.0));

    #[cfg(feature = "peers")]
    {
        let tensors = || (x.candle(), kernel.candle());
        contest.peer("candle", tensors, |(x, kernel)| {
            x.flatten(1, 2)?.conv2d(&kernel.flatten(0, 1)?, 1, 1, 1, 32)?.reshape(x.shape())
        });
    }
    #[cfg(feature = "burn")]
    contest.peer(
        "burn",
        || (x.burn(), kernel.burn()),
        |(x, kernel)| {
            let options = ConvOptions::new([1, 1], [1, 1], [1, 1], 32);
            conv2d(x.clone().flatten(1, 2), kernel.clone().flatten(0, 1), None, options).reshape(x.dims())
        },
    );
    contest.python("grouped_convolution", &[&x, &kernel]);

    let (x, kernel) = (x.tensor(), kernel.tensor());
    contest.ours(move || {
        comprehend!([n, g, f, h, w] =
                    sum(x[n, g, c, pad(h + p - 1), pad(w + q - 1)] * kernel[g, f, c, p, q] for c, p, q)
                    for h in 0..56, w in 0..56)
    });
}
