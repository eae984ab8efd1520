//! Workloads on 2^26 elements that the memory's bandwidth bounds, and one that a launch's cost does.

use anyhow::Result;
use tensor::prelude::*;

use crate::bench::Bench;

const SIDE: usize = 8192;

ufunc! {
    fn adam(g: f32, w: &mut f32, m: &mut f32, v: &mut f32, lr: f32) {
        *m = 0.9 * *m + 0.1 * g;
        *v = 0.999 * *v + 0.001 * g * g;
        *w -= lr * *m / (v.sqrt() + 1e-8);
    }

    fn my_gelu<T: Float>(x: T) -> T {
        0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh())
    }
}

/// A workload that reads or writes its square that many `passes` times.
fn streaming<T: Element, R: Rank>(
    bench: &mut Bench,
    passes: usize,
    call: fn(&Tensor<T, R2>) -> Tensor<T, R>,
) -> Result<()> {
    let x = bench.square(SIDE)?.cast();
    bench.run(Some(passes * size_of::<T>() * x.len()), || call(&x))
}

macro_rules! of_type {
    ($module:ident, $element:ty) => {
        pub mod $module {
            use super::*;

            pub fn gelu(bench: &mut Bench) -> Result<()> {
                streaming::<$element, _>(bench, 2, |x| my_gelu(x))
            }

            pub fn bias(bench: &mut Bench) -> Result<()> {
                streaming::<$element, _>(bench, 2, |x| x + &x.slice(s![0, ..]))
            }

            pub fn stencil(bench: &mut Bench) -> Result<()> {
                streaming::<$element, _>(bench, 2, |u| {
                    let [h, w] = u.shape();
                    comprehend!([i, j] = (0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])) as $element
                                for i in 1..h - 1, j in 1..w - 1)
                })
            }

            pub fn add_transposed(bench: &mut Bench) -> Result<()> {
                streaming::<$element, _>(bench, 3, |x| x + x.t())
            }

            pub fn sum_axis<const AXIS: usize>(bench: &mut Bench) -> Result<()> {
                streaming::<$element, _>(bench, 1, |x| x.sum_axis(AXIS))
            }
        }
    };
}

of_type!(single, f32);
of_type!(half, bf16);

pub fn copy(bench: &mut Bench) -> Result<()> {
    let x = bench.square(SIDE)?;
    let mut y = x.zeros_like();
    y.assign(&x);
    bench.check(&y)?;
    bench.race(Some(2 * 4 * x.len()), &mut || y.assign(&x))
}

pub fn adam_step(bench: &mut Bench) -> Result<()> {
    let (g, mut w, mut m, mut v) = (bench.square(SIDE)?, bench.square(SIDE)?, bench.square(SIDE)?, bench.square(SIDE)?);
    adam(&g, &mut w, &mut m, &mut v, 1e-3);
    bench.check(&w)?;
    bench.race(Some(7 * 4 * g.len()), &mut || adam(&g, &mut w, &mut m, &mut v, 1e-3))
}

fn rows(bench: &mut Bench, len: usize) -> Result<Tensor<f32, R2>> {
    bench.uniform([bench.side(SIDE * SIDE / len), bench.side(len)], 0.1..1.0)
}

pub fn softmax<const LEN: usize>(bench: &mut Bench) -> Result<()> {
    let x = rows(bench, LEN)?;
    bench.run(Some(2 * 4 * x.len()), || {
        comprehend! {
            let top[n] = max(x[n, d] for d);
            let total[n] = sum((x[n, d] - top[n]).exp() for d);
            [n, d] = (x[n, d] - top[n]).exp() / total[n]
        }
    })
}

pub fn layer_norm<const LEN: usize>(bench: &mut Bench) -> Result<()> {
    let (x, len) = (rows(bench, LEN)?, bench.side(LEN));
    let (gain, bias) = (bench.uniform([len], 0.5..1.5)?, bench.uniform([len], 0.5..1.5)?);
    bench.run(Some(2 * 4 * x.len()), || {
        comprehend! {
            let mu[n] = mean(x[n, d] for d);
            let scale[n] = 1.0 / (mean((x[n, d] - mu[n]).powi(2) for d) + 1e-5).sqrt();
            [n, d] = (x[n, d] - mu[n]) * scale[n] * gain[d] + bias[d]
        }
    })
}

pub fn small_ufunc(bench: &mut Bench) -> Result<()> {
    let x = bench.uniform([1024], -4.0..4.0)?;
    bench.run(None, || my_gelu(&x))
}
