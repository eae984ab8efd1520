//! Filters, scans, moments and maps of long arrays.

use tensor::prelude::*;

use super::{axpy, dot};

rows! { Loops, "loops/";
    "fir" (len = 200_000, taps = 16) (x: f32[len + taps - 1] in -1.0..1.0, w: f32[taps] in -1.0..1.0)
    { comprehend!([i] = sum(x[i + k] * w[k] for k)) }
    {
        let mut y = vec![0.0; len];
        for (y, start) in y.chunks_mut(2048).zip((0..).step_by(2048)) {
            w.iter().enumerate().for_each(|(k, &w)| axpy(y, w, &x[start + k..]));
        }
        y
    }

    "autocorrelation" (len = 20_000, lags = 100) (x: f64[len] in 0.0..1.0)
    { comprehend!([lag] = sum(x[i] * x[i + lag] for i in 0..len - lag) for lag in 0..lags) }
    { (0..lags).map(|lag| dot(x, &x[lag..])).collect::<Vec<_>>() }

    "polynomial-product" (len = 1000) (a: f64[len] in 0.0..1.0, b: f64[len] in 0.0..1.0)
    { let mut c = Tensor::<f64, R1>::zeros([2 * len - 1]); comprehend!(c[i + j] += a[i] * b[j] for i, j); c }
    { let mut c = vec![0.0; 2 * len - 1]; a.iter().enumerate().for_each(|(i, &a)| axpy(&mut c[i..], a, b)); c }

    "horner" (len = 200_000, terms = 12) (x: f32[len] in -1.0..1.0, c: f32[terms] in 0.0..1.0)
    { comprehend!([n] = { let mut total = 0.0; for k in 0..terms { total = total * x[n] + c[k]; } total }) }
    { x.iter().map(|x| c.iter().fold(0.0, |total, c| total * x + c)).collect::<Vec<f32>>() }

    "clip-and-mix" (len = 1_000_000) (a: i32[len] in 0.0..1000.0, b: i32[len] in 0.0..1000.0)
    { fuse!(a.clamp(2, 10) * 4 + b * 3 + 9) }
    { a.iter().zip(b).map(|(a, b)| a.clamp(&2, &10) * 4 + b * 3 + 9).collect::<Vec<_>>() }

    "trace-of-tanh" (n = 700) (a: f64[n, n] in -1.0..1.0)
    { comprehend!([i, j] = a[i, j] + sum(a[k, k].tanh() for k)) }
    {
        let trace: f64 = a.iter().step_by(n + 1).map(|a| a.tanh()).sum();
        a.iter().map(|a| a + trace).collect::<Vec<_>>()
    }

    "softmax/short-rows" (rows = 50_000, width = 10) (x: f32[rows, width] in -4.0..4.0)
    { x.softmax(1) }
    {
        let mut y = x.to_vec();
        for row in y.chunks_exact_mut(width) {
            let top = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            let total: f32 = row.iter_mut().map(|x| { *x = (*x - top).exp(); *x }).sum();
            row.iter_mut().for_each(|x| *x /= total);
        }
        y
    }

    "cumsum" (len = 1_000_000) (x: f64[len] in 0.0..1.0)
    { x.cumsum(0) }
    { let mut total = 0.0; x.iter().map(|x| { total += x; total }).collect::<Vec<_>>() }

    "cumsum/columns" (n = 1000) (x: f32[n, n] in 0.0..1.0)
    { x.cumsum(0) }
    {
        let mut y = x.to_vec();
        for start in (n..n * n).step_by(n) {
            let (above, below) = y.split_at_mut(start);
            axpy(&mut below[..n], 1.0, &above[start - n..]);
        }
        y
    }

    "products-of-rows" (n = 700) (x: f64[n, n] in 0.99..1.01)
    { x.prod_axis(1) }
    { x.chunks_exact(n).map(|row| row.iter().product()).collect::<Vec<f64>>() }

    "variances" (n = 1000) (x: f32[n, n] in 0.0..1.0)
    { x.var_axis(1, 0) }
    {
        let variance = |row: &[f32]| {
            let mean = row.iter().sum::<f32>() / n as f32;
            row.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / n as f32
        };
        x.chunks_exact(n).map(variance).collect::<Vec<_>>()
    }

    "sort" (len = 200_000) (x: f64[len] in -1.0..1.0)
    { x.sort(0) }
    { let mut y = x.to_vec(); y.sort_unstable_by(f64::total_cmp); y }
}
