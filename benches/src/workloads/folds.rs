//! Reductions with the shape of a matrix product, but another body.

use ndarray::{Array1, Axis, Zip};
use tensor::prelude::*;

use super::Workload;
use crate::contest::Contest;
use crate::plain;

pub fn workloads() -> Vec<Workload> {
    vec![
        Workload::new("min-plus", min_plus),
        Workload::new("l1-distance", l1_distance),
        Workload::new("k-means", k_means),
    ]
}

fn min_plus(contest: &mut Contest) {
    let [a, b] = [(); 2].map(|()| contest.uniform::<f32, 2>([1024, 1024], 0.0..1.0));

    // A bare comparison is one instruction, which `f32::min` is not.
    let step = |least: f32, x: f32, y: f32| if least < x + y { least } else { x + y };
    contest.peer("Rust loop", || (a.clone(), b.clone()), move |(a, b)| plain::product(a, b, f32::INFINITY, step));
    contest.python("min_plus", &[&a, &b]);

    let (a, b) = (a.tensor(), b.tensor());
    contest.ours(move || comprehend!([i, j] = min(a[i, k] + b[k, j] for k)));
}

fn l1_distance(contest: &mut Contest) {
    let [a, b] = [(); 2].map(|()| contest.uniform::<f32, 2>([1024, 1024], -1.0..1.0));

    let step = |sum: f32, x: f32, y: f32| sum + (x - y).abs();
    contest.peer(
        "Rust loop",
        || (a.clone(), b.clone()),
        move |(a, b)| plain::product(a, &plain::transpose(b), 0.0, step),
    );
    contest.python("l1_distance", &[&a, &b]);

    let (a, b) = (a.tensor(), b.tensor());
    contest.ours(move || comprehend!([i, j] = sum((a[i, k] - b[j, k]).abs() for k)));
}

/// Labels each point with its nearest centre. The peers minimise |c|² − 2x·c, which is a matrix product.
fn k_means(contest: &mut Contest) {
    let [x, c] = [[1_000_000, 32], [64, 32]].map(|shape| contest.uniform::<f32, 2>(shape, -1.0..1.0));
    // The two formulas round differently, so they may settle a near tie differently.
    contest.tolerance.outliers = 2e-5;

    let arrays = || (x.ndarray(), c.ndarray());
    contest.peer("ndarray", arrays, |(x, c)| -> Array1<i64> {
        let norms = c.pow2().sum_axis(Axis(1));
        Zip::from(x.dot(&c.t()).rows()).par_map_collect(|products| {
            let scores = products.iter().zip(&norms).map(|(product, norm)| norm - 2.0 * product);
            scores.zip(0..).fold((f32::INFINITY, 0), |best, next| if next.0 < best.0 { next } else { best }).1
        })
    });
    #[cfg(feature = "peers")]
    {
        let tensors = || (x.candle(), c.candle());
        contest
            .peer("candle", tensors, |(x, c)| x.matmul(&(c * -2.0)?.t()?)?.broadcast_add(&c.sqr()?.sum(1)?)?.argmin(1));
    }
    #[cfg(feature = "burn")]
    contest.peer(
        "burn",
        || (x.burn(), c.burn()),
        |(x, c)| {
            let scores = x.clone().matmul((c.clone() * -2.0).t()) + c.clone().square().sum_dim(1).t();
            scores.argmin(1).squeeze_dim::<1>(1)
        },
    );
    contest.python("k_means", &[&x, &c]);

    let (x, c) = (x.tensor(), c.tensor());
    contest.ours(move || comprehend!([n] = argmin(sum((x[n, d] - c[k, d]).powi(2) for d) for k)));
}
