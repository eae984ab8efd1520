//! The five-point stencil, written into an existing grid.

use tensor::prelude::*;

use super::Workload;
use crate::contest::Contest;
use crate::plain;

pub fn workloads() -> Vec<Workload> {
    vec![Workload::new("stencil/interior", interior), Workload::new("stencil/wrap", wrapped)]
}

fn interior(contest: &mut Contest) {
    let [u, v] = [(); 2].map(|()| contest.uniform::<f32, 2>([4096, 4096], -1.0..1.0));

    contest.peer_into("Rust loop", || (u.clone(), v.clone()), |u, v| plain::stencil(u, v, false));
    contest.python("stencil_interior", &[&u, &v]);

    let u = u.tensor();
    let [h, w] = u.shape();
    contest.ours_into(v.tensor(), move |v| {
        comprehend!(v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
                    for i in 1..h - 1, j in 1..w - 1);
    });
}

fn wrapped(contest: &mut Contest) {
    let [u, v] = [(); 2].map(|()| contest.uniform::<f32, 2>([4096, 4096], -1.0..1.0));

    contest.peer_into("Rust loop", || (u.clone(), v.clone()), |u, v| plain::stencil(u, v, true));
    contest.python("stencil_wrap", &[&u, &v]);

    let u = u.tensor();
    contest.ours_into(v.tensor(), move |v| {
        comprehend!(v[i, j] = 0.25 * (u[wrap(i - 1), j] + u[wrap(i + 1), j] + u[i, wrap(j - 1)] + u[i, wrap(j + 1)])
                    for i, j);
    });
}
