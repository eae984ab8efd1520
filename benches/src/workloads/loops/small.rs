//! Calls on 3 to 64 elements, whose time is nearly all overhead. Both sides allocate a result, unless it is a scalar.

use tensor::prelude::*;

use super::{apply, axpy, dot, product, table};

rows! { SmallCalls, "small/";
    "add" (n = 12) (a: f64[n] in -1.0..1.0, b: f64[n] in -1.0..1.0)
    { &a + &b }
    { a.iter().zip(b).map(|(a, b)| a + b).collect::<Vec<_>>() }

    "fuse" (n = 16) (a: f64[n] in -1.0..1.0, b: f64[n] in -1.0..1.0)
    { fuse!(2.0 * a + b * b) }
    { a.iter().zip(b).map(|(a, b)| 2.0 * a + b * b).collect::<Vec<_>>() }

    "broadcast" (n = 4) (a: f64[n, n] in -1.0..1.0, b: f64[n] in -1.0..1.0)
    { &a * &b }
    { table(n, n, |i, j| a[i * n + j] * b[j]) }

    "transpose" (n = 4) (a: f64[n, n] in -1.0..1.0)
    { a.t().to_owned() }
    { table(n, n, |i, j| a[j * n + i]) }

    "dot" (n = 3) (a: f64[n] in -1.0..1.0, b: f64[n] in -1.0..1.0)
    { comprehend!(sum(a[i] * b[i] for i)) }
    { dot(a, b) }

    "cross" (n = 3) (a: f64[n] in -1.0..1.0, b: f64[n] in -1.0..1.0)
    { comprehend!([c] = a[wrap(c + 1)] * b[wrap(c + 2)] - a[wrap(c + 2)] * b[wrap(c + 1)] for c in 0..3) }
    { vec![a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]] }

    "outer" (n = 6) (a: f64[n] in -1.0..1.0, b: f64[n] in -1.0..1.0)
    { comprehend!([i, j] = a[i] * b[j]) }
    { table(n, n, |i, j| a[i] * b[j]) }

    "matvec" (n = 3) (a: f64[n, n] in -1.0..1.0, x: f64[n] in -1.0..1.0)
    { comprehend!([i] = sum(a[i, k] * x[k] for k)) }
    { apply(a, x) }

    "matmul" (n = 4) (a: f64[n, n] in -1.0..1.0, b: f64[n, n] in -1.0..1.0)
    { a.matmul(&b) }
    { product(a, b, n) }

    "sandwich" (n = 4) (f: f64[n, n] in -1.0..1.0, p: f64[n, n] in -1.0..1.0)
    { comprehend!([i, l] = sum(f[i, j] * p[j, k] * f[l, k] for j, k)) }
    { let fp = product(f, p, n); table(n, n, |i, l| dot(&fp[i * n..][..n], &f[l * n..][..n])) }

    "sum" (n = 64) (x: f64[n] in 0.0..1.0)
    { x.sum() }
    { x.iter().sum::<f64>() }

    "sum-axis" (n = 4) (x: f64[3, n] in 0.0..1.0)
    { x.sum_axis(0) }
    { let mut y = vec![0.0; n]; x.chunks_exact(n).for_each(|row| axpy(&mut y, 1.0, row)); y }

    "std" (n = 12) (x: f64[n] in 0.0..1.0)
    { x.std(0) }
    {
        let mean = x.iter().sum::<f64>() / n as f64;
        (x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / n as f64).sqrt()
    }

    "argmax" (n = 10) (x: f64[n] in 0.0..1.0)
    { x.argmax() as i64 }
    { (1..n).fold(0, |best, at| if x[at] > x[best] { at } else { best }) as i64 }

    "cumsum" (n = 12) (x: f64[n] in 0.0..1.0)
    { x.cumsum(0) }
    { let mut total = 0.0; x.iter().map(|x| { total += x; total }).collect::<Vec<_>>() }

    "softmax" (n = 10) (x: f64[n] in -4.0..4.0)
    { x.softmax(0) }
    {
        let top = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut y: Vec<f64> = x.iter().map(|x| (x - top).exp()).collect();
        let total: f64 = y.iter().sum();
        y.iter_mut().for_each(|y| *y /= total);
        y
    }

    "gather" (n = 8) (table: f64[32] in 0.0..1.0, id: i32[n] in 0.0..32.0)
    { comprehend!([i] = table[id[i]]) }
    { id.iter().map(|&id| table[id as usize]).collect::<Vec<_>>() }

    "viterbi-step" (n = 8) (score: f64[n] in -1.0..0.0, step: f64[n, n] in -1.0..0.0, emit: f64[n] in -1.0..0.0)
    { comprehend!([j] = max(score[i] + step[i, j] for i) + emit[j]) }
    {
        (0..n)
            .map(|j| (0..n).map(|i| score[i] + step[i * n + j]).fold(f64::NEG_INFINITY, f64::max) + emit[j])
            .collect::<Vec<_>>()
    }
}
