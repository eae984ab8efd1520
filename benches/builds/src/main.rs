//! Fifty macro calls of the kinds that programs make. Building this is the benchmark.

use std::hint::black_box as keep;

use tensor::prelude::*;

ufunc! {
    fn mish<T: Float>(x: T) -> T { x * (1.0 + x.exp()).ln().tanh() }
    fn polar(x: f32, y: f32) -> (f32, f32) { (x.hypot(y), y.atan2(x)) }
    fn leaky(x: f32, slope: f32) -> f32 { if x > 0.0 { x } else { slope * x } }
    fn momentum(g: f32, w: &mut f32, m: &mut f32) { *m = 0.9 * *m + g; *w -= 0.01 * *m; }
    fn hash(n: u32) -> u32 { (n ^ (n >> 16)).wrapping_mul(0x7feb_352d) }
    fn collatz(n: u32) -> u32 {
        let (mut n, mut steps) = (n, 0);
        while n > 1 { n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 }; steps += 1; }
        steps
    }
    fn turn(z: Complex<f32>, angle: f32) -> Complex<f32> { z * Complex::new(angle.cos(), angle.sin()) }
    #[reduce(identity = 0)] fn either(a: u32, b: u32) -> u32 { a | b }
    #[host] fn name(n: u32) -> String { n.to_string() }
    #[grad] fn swish(x: f32) -> f32 { x / (1.0 + (-x).exp()) }
}

fn ufuncs(x: &Tensor<f32, R2>, n: &Tensor<u32, R1>) {
    let (mut w, mut m) = (x.clone(), x.clone());
    momentum(x, &mut w, &mut m);
    keep((mish(x), polar(x, x), leaky(x, 0.1), hash(n), collatz(n), name(n)));
    keep((turn(x.cast::<Complex<f32>>(), 0.5), either::reduce(n, 0), swish(w.require_grad()).sum().backward()));
}

fn expressions(x: &Tensor<f32, R2>, v: &Tensor<f32, R1>, n: &Tensor<u32, R1>) {
    let (alpha, mut y) = (0.5f32, x.clone());
    keep(fuse!(alpha * x + v));
    keep(fuse!((x - v).exp()));
    keep(fuse!(let t = x * x; t / (1.0 + t)));
    keep(fuse!(x > 0.0 && v < 1.0));
    keep(fuse!((x as f64).sqrt()));
    keep(fuse!((x * 255.0).clamp(0.0, 255.0) as u8));
    keep(fuse!(n * n + 1));
    keep(fuse!(mish(x) as bf16));
    fuse!(y += if x > 0.0 { x } else { 0.01 * x });
    fuse!(y = x.sin() * v);
}

fn maps(x: &Tensor<f32, R2>, v: &Tensor<f32, R1>, n: &Tensor<u32, R1>) {
    let (mut y, mut counts) = (x.clone(), n.clone());
    keep(comprehend!([i, j] = x[j, i] + v[j]));
    keep(comprehend!([i, j] = (i - j) as f32 for i in 0..4, j in 0..4));
    keep(comprehend!([i] = v[i + 1] - v[i]));
    keep(comprehend!([i, i] = v[i]));
    keep(comprehend!([t, d] = x[n[t], d]));
    keep(comprehend!([i, j] = x[wrap(i - 1), j] + x[wrap(i + 1), j] - 2.0 * x[i, j]));
    comprehend!(y[i, j] = 0.5 * (x[i, j - 1] + x[i, j + 1]) for i, j in 1..3);
    comprehend!(counts[n[i]] += 1 for i);
}

fn reductions(x: &Tensor<f32, R2>, v: &Tensor<f32, R1>, n: &Tensor<u32, R1>) {
    keep(comprehend!(sum(v[i] * v[i] for i)));
    keep(comprehend!([j] = mean(x[i, j] for i)));
    keep(comprehend!([i] = max(x[i, j].abs() for j)));
    keep(comprehend!([i] = argmax(x[i, j] for j)));
    keep(comprehend!([i] = logsumexp(x[i, j] for j)));
    keep(comprehend!(any(n[i] == 3 for i)));
    keep(comprehend!([i] = sum(v[k] for k in 0..=i) for i in 0..4));
    keep(comprehend!([k, d] = mean(x[i, d] for i if n[i] == k) for k in 0..2));
    keep(comprehend!([h, w] = max(x[2 * h + p, 2 * w + q] for p in 0..2, q in 0..2)));
}

fn contractions(x: &Tensor<f32, R2>, v: &Tensor<f32, R1>, image: &Tensor<f32, R3>, kernel: &Tensor<f32, R4>) {
    keep(comprehend!([i] = sum(x[i, k] * v[k] for k)));
    keep(comprehend!([i, j] = (sum(x[i, k] * x[k, j] for k) + v[j]).tanh()));
    keep(comprehend!([i, j] = sum(x[i, k] * x[k, l] * x[l, j] for k, l)));
    keep(comprehend!([b, i, j] = sum(image[b, i, k] * image[b, j, k] for k)));
    keep(comprehend!([i, j] = min(x[i, k] + x[k, j] for k)));
    keep(comprehend!([i, j] = sum((x[i, k] - x[j, k]).abs() for k)));
    keep(comprehend!([i] = argmin(sum((x[i, d] - x[k, d]).powi(2) for d) for k)));
    keep(comprehend!([f, h, w] = sum(image[c, pad(h + p - 1), pad(w + q - 1)] * kernel[f, c, p, q] for c, p, q)
        for h in 0..4, w in 0..4));
}

fn blocks(x: &Tensor<f32, R2>, v: &Tensor<f32, R1>) {
    keep(comprehend! {
        let top[n] = max(x[n, d] for d);
        let total[n] = sum((x[n, d] - top[n]).exp() for d);
        [n, d] = (x[n, d] - top[n]).exp() / total[n]
    });
    keep(comprehend! {
        let centre[n] = mean(x[n, d] for d);
        let spread[n] = mean((x[n, d] - centre[n]).powi(2) for d).sqrt();
        [n, d] = (x[n, d] - centre[n]) / spread[n] * v[d]
    });
    let w = x.clone().require_grad();
    let h = comprehend!(#[grad] [n, j] = (sum(x[n, k] * w[k, j] for k) + v[j]).max(0.0));
    keep(comprehend!(#[grad] mean(h[n, j] * h[n, j] for n, j)).backward());
}

fn main() {
    let (x, v, n) = (Tensor::ones([4, 4]), Tensor::ones([4]), tensor![0, 1, 2, 3]);
    ufuncs(&x, &n);
    expressions(&x, &v, &n);
    maps(&x, &v, &n);
    reductions(&x, &v, &n);
    contractions(&x, &v, &Tensor::ones([4, 4, 4]), &Tensor::ones([2, 4, 3, 3]));
    blocks(&x, &v);
}
