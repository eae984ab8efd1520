//! Workloads that arithmetic bounds: products, and reductions of the same shape.

use anyhow::Result;
use tensor::prelude::*;

use crate::bench::Bench;

type Matrix = Tensor<f32, R2>;

macro_rules! of_type {
    ($module:ident, $element:ty) => {
        pub mod $module {
            use super::*;

            pub fn matmul(bench: &mut Bench) -> Result<()> {
                let [a, b] = [bench.square(8192)?, bench.square(8192)?].map(|own| own.cast::<$element>());
                bench.run(None, || a.matmul(&b))
            }

            /// The scores of 8 sequences of 512 tokens, with 16 heads of 64.
            pub fn heads(bench: &mut Bench) -> Result<()> {
                let shape = [8, bench.side(512), bench.side(16), bench.side(64)];
                let mut operand = || bench.uniform(shape, -1.0..1.0).map(|own| own.cast::<$element>());
                let (q, k) = (operand()?, operand()?);
                bench.run(None, || comprehend!([b, h, t, u] = sum(q[b, t, h, d] * k[b, u, h, d] for d) as $element))
            }

            /// A padded 3×3 convolution of 64 images of 56 by 56 pixels, with 128 channels, which come last.
            pub fn convolution(bench: &mut Bench) -> Result<()> {
                let (side, channels) = (bench.side(56), bench.side(128));
                let x = bench.uniform([bench.side(64), side, side, channels], -1.0..1.0)?.cast::<$element>();
                let k = bench.uniform([channels, 3, 3, channels], -0.1..0.1)?.cast::<$element>();
                bench.run(None, || {
                    comprehend!([n, h, w, f] = sum(x[n, pad(h + p - 1), pad(w + q - 1), c] * k[f, p, q, c] for p, q, c)
                                as $element for h in 0..side, w in 0..side)
                })
            }

            /// Causal attention over 4 sequences of 2,048 tokens, with 16 heads of 64.
            pub fn attention(bench: &mut Bench) -> Result<()> {
                let shape = [4, bench.side(16), bench.side(2048), 64];
                let mut operand = || bench.uniform(shape, -1.5..1.5).map(|own| own.cast::<$element>());
                let (q, k, v) = (operand()?, operand()?, operand()?);
                bench.run(None, || {
                    comprehend! {
                        let s[b, h, t, u] = 0.125 * sum(q[b, h, t, d] * k[b, h, u, d] for d);
                        let total[b, h, t] = logsumexp(s[b, h, t, u] for u in 0..=t);
                        [b, h, t, d] = sum((s[b, h, t, u] - total[b, h, t]).exp() * v[b, h, u, d] for u in 0..=t)
                            as $element
                    }
                })
            }
        }
    };
}

of_type!(single, f32);
of_type!(half, bf16);

fn pair(bench: &mut Bench, call: fn(&Matrix, &Matrix) -> Matrix) -> Result<()> {
    let (a, b) = (bench.square(2048)?, bench.square(2048)?);
    bench.run(None, || call(&a, &b))
}

pub fn min_plus(bench: &mut Bench) -> Result<()> {
    pair(bench, |a, b| comprehend!([i, j] = min(a[i, k] + b[k, j] for k)))
}

pub fn l1(bench: &mut Bench) -> Result<()> {
    pair(bench, |a, b| comprehend!([i, j] = sum((a[i, k] - b[j, k]).abs() for k)))
}

pub fn integers(bench: &mut Bench) -> Result<()> {
    let side = bench.side(2048);
    let mut factor = || bench.input(|rng| rng.integers([side, side], -100..100i32));
    let (a, b) = (factor()?, factor()?);
    bench.run(None, || a.matmul(&b))
}
