//! Our side of each workload, as a user would write it. `peers.py` has the others under the same name.

use anyhow::{Result, ensure};
use tensor::prelude::*;
use tensor_gpt2::{Config, Gpt2, Model, Sampler, Source};

use crate::bench::Bench;
use crate::first_call;

/// A name, a target, and our side.
pub type Workload = (&'static str, &'static str, fn(&mut Bench) -> Result<()>);
type Matrix = Tensor<f32, R2>;

const STREAMING: &str = "90% and 1×";

/// The workload whose bandwidth the others are measured against.
pub const COPY: &str = "copy";

pub const ALL: &[Workload] = &[
    (COPY, "", copy),
    ("adam", STREAMING, adam_step),
    ("gelu", STREAMING, |bench| streaming(bench, 2, |x| my_gelu(x))),
    ("stencil", STREAMING, |bench| streaming(bench, 2, stencil)),
    ("add-transposed", STREAMING, |bench| streaming(bench, 3, |x| x + x.t())),
    ("sum-axis0", STREAMING, |bench| streaming(bench, 1, |x| x.sum_axis(0))),
    ("sum-axis1", STREAMING, |bench| streaming(bench, 1, |x| x.sum_axis(1))),
    ("softmax", "1×", |bench| streaming(bench, 2, softmax)),
    ("layer-norm", "1×", layer_norm),
    ("matmul-f32", "0.98×", |bench| pair(bench, 8192, |a, b| a.matmul(b))),
    ("matmul-bf16", "0.98×", |bench| {
        let [a, b] = [bench.square(8192)?, bench.square(8192)?].map(|factor| factor.cast::<bf16>());
        bench.run(None, || a.matmul(&b))
    }),
    ("min-plus", "3×", |bench| pair(bench, 2048, |a, b| comprehend!([i, j] = min(a[i, k] + b[k, j] for k)))),
    ("l1", "3×", |bench| pair(bench, 2048, |a, b| comprehend!([i, j] = sum((a[i, k] - b[j, k]).abs() for k)))),
    ("matmul-i32", "3×", |bench| {
        let side = bench.side(2048);
        let mut factor = || bench.input(|rng| rng.integers([side, side], -100..100i32));
        let (a, b) = (factor()?, factor()?);
        bench.run(None, || a.matmul(&b))
    }),
    ("small-ufunc", "1.5×", |bench| {
        let x = bench.input(|rng| rng.uniform([1024], -4.0f32..4.0))?;
        bench.run(None, || my_gelu(&x))
    }),
    ("gpt2-decode", "2×", decode),
    ("first-call", "under 150 ms", |bench| first_call::measure(bench, false)),
    ("first-call-cached", "under 10 ms", |bench| first_call::measure(bench, true)),
];

ufunc! {
    fn adam(g: f32, w: &mut f32, m: &mut f32, v: &mut f32, lr: f32) {
        *m = 0.9 * *m + 0.1 * g;
        *v = 0.999 * *v + 0.001 * g * g;
        *w -= lr * *m / (v.sqrt() + 1e-8);
    }

    fn my_gelu(x: f32) -> f32 {
        0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh())
    }
}

/// A workload on 2^26 elements that reads or writes that many `passes` times.
fn streaming<R: Rank>(bench: &mut Bench, passes: usize, call: fn(&Matrix) -> Tensor<f32, R>) -> Result<()> {
    let x = bench.square(8192)?;
    bench.run(Some(passes * 4 * x.len()), || call(&x))
}

fn pair(bench: &mut Bench, side: usize, call: fn(&Matrix, &Matrix) -> Matrix) -> Result<()> {
    let (a, b) = (bench.square(side)?, bench.square(side)?);
    bench.run(None, || call(&a, &b))
}

fn copy(bench: &mut Bench) -> Result<()> {
    let x = bench.square(8192)?;
    let mut y = x.zeros_like();
    y.assign(&x);
    bench.check(&y)?;
    bench.race(Some(2 * 4 * x.len()), &mut || y.assign(&x))
}

fn adam_step(bench: &mut Bench) -> Result<()> {
    let (g, mut w, mut m, mut v) = (bench.square(8192)?, bench.square(8192)?, bench.square(8192)?, bench.square(8192)?);
    adam(&g, &mut w, &mut m, &mut v, 1e-3);
    bench.check(&w)?;
    bench.race(Some(7 * 4 * g.len()), &mut || adam(&g, &mut w, &mut m, &mut v, 1e-3))
}

fn stencil(u: &Matrix) -> Matrix {
    let [h, w] = u.shape();
    comprehend!([i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) for i in 1..h - 1, j in 1..w - 1)
}

fn softmax(x: &Matrix) -> Matrix {
    comprehend! {
        let top[n] = max(x[n, d] for d);
        let total[n] = sum((x[n, d] - top[n]).exp() for d);
        [n, d] = (x[n, d] - top[n]).exp() / total[n]
    }
}

fn layer_norm(bench: &mut Bench) -> Result<()> {
    let (x, side) = (bench.square(8192)?, bench.side(8192));
    let mut vector = || bench.input(|rng| rng.uniform([side], 0.5f32..1.5));
    let (gain, bias) = (vector()?, vector()?);
    bench.run(Some(2 * 4 * x.len()), || {
        comprehend! {
            let mu[n] = mean(x[n, d] for d);
            let scale[n] = 1.0 / (mean((x[n, d] - mu[n]).powi(2) for d) + 1e-5).sqrt();
            [n, d] = (x[n, d] - mu[n]) * scale[n] * gain[d] + bias[d]
        }
    })
}

/// With all but the last of 128 tokens in the cache, chooses 64 more, one pass each.
fn decode(bench: &mut Bench) -> Result<()> {
    let source = match std::env::var_os("GPT2_MODEL") {
        Some(model) => Source::new(model)?,
        None => {
            let full = Config::DISTILGPT2;
            let (width, vocabulary) = (full.heads * bench.side(full.width / full.heads), bench.side(full.vocabulary));
            Source::random(&Config { width, vocabulary, end_of_text: vocabulary as u32 - 1, ..full }, 0)?
        }
    };
    let (model, len, steps) = (Gpt2::load(&source, None, bench.device)?, bench.side(128), bench.side(64));
    let Config { heads, vocabulary, .. } = *model.config();
    let prompt = bench.input(|rng| rng.integers([len], 0..vocabulary as i64))?;
    let prompt: Vec<_> = prompt.iter().map(|&token| token as u32).collect();
    let (mut cache, mut sampler) = (model.cache(len + steps)?, Sampler::new(0.0, 0, bench.device)?);
    model.read(&prompt[..len - 1], &mut cache)?;
    let mut call = |observe: &mut dyn FnMut(&Tensor<f32, R1>, u32)| {
        cache.truncate(len - 1);
        let mut token = prompt[len - 1];
        for _ in 0..steps {
            let logits = model.read(&[token], &mut cache).expect("the text fits the context");
            token = sampler.choose(&logits);
            observe(&logits, token);
        }
    };

    // Rounding can break a near tie either way, so the peer reads our tokens, and the logits are compared.
    let (mut logits, mut tokens) = (Vec::new(), Vec::new());
    call(&mut |own, token| {
        logits.extend(own.to_vec());
        tokens.push(i64::from(token));
    });
    let logits = Tensor::from_fn([steps, vocabulary], |[step, token]| logits[step * vocabulary + token]);
    ensure!(logits.argmax_axis(1).to_vec() == tokens, "the device did not choose the likeliest tokens");
    bench.input(|_| Tensor::from_fn([steps], |[step]| tokens[step]))?;
    bench.input(|_| tensor![heads as i64])?;
    bench.file(source.file("model.safetensors")?);
    bench.check(&logits)?;
    bench.race(None, &mut || call(&mut |_, _| {}))
}
