//! Sums along an axis, and blocks that reduce each row and then use the result.

use ndarray::{ArrayViewMut1, Axis};
use rayon::prelude::*;
use tensor::prelude::*;

use super::Workload;
use crate::contest::Contest;

const SIDE: usize = 4096;

pub fn workloads() -> Vec<Workload> {
    vec![
        Workload::new("sum/axis0", |contest| axis_sum(contest, 0)),
        Workload::new("sum/axis1", |contest| axis_sum(contest, 1)),
        Workload::new("softmax", softmax),
        Workload::new("layer-norm", layer_norm),
    ]
}

fn axis_sum(contest: &mut Contest, axis: usize) {
    let x = contest.uniform::<f32, 2>([SIDE, SIDE], -1.0..1.0);

    contest.peer("ndarray", || x.ndarray(), move |x| x.sum_axis(Axis(axis)));
    #[cfg(feature = "peers")]
    contest.peer("candle", || x.candle(), move |x| x.sum(axis));
    #[cfg(feature = "burn")]
    contest.peer("burn", || x.burn(), move |x| x.clone().sum_dim(axis).squeeze_dim::<1>(axis));
    contest.python("sum_axis", &[&x, &axis]);

    let x = x.tensor();
    contest.ours(move || x.sum_axis(axis));
}

fn softmax(contest: &mut Contest) {
    let x = contest.uniform::<f32, 2>([SIDE, SIDE], -4.0..4.0);

    let arrays = || x.ndarray();
    contest.peer("ndarray", arrays, |x| {
        map_rows(x, |mut row| {
            let top = row.fold(f32::NEG_INFINITY, |top, &x| top.max(x));
            row.mapv_inplace(|x| (x - top).exp());
            row /= row.sum();
        })
    });
    #[cfg(feature = "peers")]
    {
        let tensors = || x.candle();
        contest.peer("candle", tensors, |x| {
            let powers = x.broadcast_sub(&x.max_keepdim(1)?)?.exp()?;
            powers.broadcast_div(&powers.sum_keepdim(1)?)
        });
    }
    #[cfg(feature = "burn")]
    contest.peer("burn", || x.burn(), |x| burn_tensor::activation::softmax(x.clone(), 1));
    contest.python("softmax", &[&x]);

    let x = x.tensor();
    contest.ours(move || {
        comprehend! {
            let top[n] = max(x[n, d] for d);
            let total[n] = sum((x[n, d] - top[n]).exp() for d);
            [n, d] = (x[n, d] - top[n]).exp() / total[n]
        }
    });
}

fn layer_norm(contest: &mut Contest) {
    let x = contest.uniform::<f32, 2>([SIDE, SIDE], -1.0..3.0);
    let [gain, bias] = [0.5..1.5, -1.0..1.0].map(|range| contest.uniform::<f32, 1>([SIDE], range));

    let arrays = || (x.ndarray(), gain.ndarray(), bias.ndarray());
    contest.peer("ndarray", arrays, |(x, gain, bias)| {
        map_rows(x, |mut row| {
            row -= row.sum() / SIDE as f32;
            let scale = 1.0 / (row.dot(&row) / SIDE as f32 + 1e-5).sqrt();
            ndarray::Zip::from(row).and(gain).and(bias).for_each(|x, gain, bias| *x = *x * scale * gain + bias);
        })
    });
    #[cfg(feature = "peers")]
    {
        let tensors = || (x.candle(), gain.candle(), bias.candle());
        contest.peer("candle", tensors, |(x, gain, bias)| {
            let centred = x.broadcast_sub(&x.mean_keepdim(1)?)?;
            let sigma = (centred.sqr()?.mean_keepdim(1)? + 1e-5)?.sqrt()?;
            centred.broadcast_div(&sigma)?.broadcast_mul(gain)?.broadcast_add(bias)
        });
    }
    #[cfg(feature = "burn")]
    contest.peer(
        "burn",
        || (x.burn(), gain.burn(), bias.burn()),
        |(x, gain, bias)| burn_tensor::module::layer_norm(x.clone(), gain.clone(), Some(bias.clone()), 1e-5),
    );
    contest.python("layer_norm", &[&x, &gain, &bias]);

    let (x, gain, bias) = (x.tensor(), gain.tensor(), bias.tensor());
    contest.ours(move || {
        comprehend! {
            let mu[n] = mean(x[n, d] for d);
            let sigma[n] = (mean((x[n, d] - mu[n]).powi(2) for d) + 1e-5).sqrt();
            [n, d] = (x[n, d] - mu[n]) / sigma[n] * gain[d] + bias[d]
        }
    });
}

/// A copy of `x` with each row updated while it is in cache.
fn map_rows(x: &ndarray::Array2<f32>, update: impl Fn(ArrayViewMut1<f32>) + Sync) -> ndarray::Array2<f32> {
    let mut y = ndarray::Array2::zeros(x.dim());
    y.outer_iter_mut().into_par_iter().zip(x.outer_iter()).for_each(|(mut row, source)| {
        row.assign(&source);
        update(row);
    });
    y
}
