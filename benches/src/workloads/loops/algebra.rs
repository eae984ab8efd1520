//! Dense linear algebra and statistics, after the definitions in PolyBench.

use tensor::prelude::*;

use super::{apply, axpy, dot, product, table};

/// The columns less their means.
fn centred(x: &[f64], columns: usize) -> Vec<f64> {
    let mut mean = vec![0.0; columns];
    x.chunks_exact(columns).for_each(|row| axpy(&mut mean, columns as f64 / x.len() as f64, row));
    table(x.len() / columns, columns, |i, j| x[i * columns + j] - mean[j])
}

/// `xᵀ x`.
fn gram(x: &[f64], columns: usize) -> Vec<f64> {
    let mut totals = vec![0.0; columns * columns];
    for row in x.chunks_exact(columns) {
        totals.chunks_exact_mut(columns).zip(row).for_each(|(totals, &a)| axpy(totals, a, row));
    }
    totals
}

rows! { Loops, "loops/";
    "gemm" (n = 250) (a: f64[n, n] in -1.0..1.0, b: f64[n, n] in -1.0..1.0, c: f64[n, n] in -1.0..1.0)
    { comprehend!([i, j] = 1.2 * c[i, j] + sum(1.5 * a[i, k] * b[k, j] for k)) }
    { product(a, b, n).iter().zip(c).map(|(ab, c)| 1.2 * c + 1.5 * ab).collect::<Vec<_>>() }

    "gemm/few-rows" (m = 4, n = 1000) (a: f32[m, n] in -1.0..1.0, b: f32[n, n] in -1.0..1.0)
    { comprehend!([i, j] = sum(a[i, k] * b[k, j] * 0.125 for k)) }
    { product(a, b, n).iter().map(|ab| 0.125 * ab).collect::<Vec<_>>() }

    "gemm/shallow" (m = 32, n = 1024) (a: f32[n, m] in -1.0..1.0, b: f32[m, n] in -1.0..1.0, c: f32[n, n] in -1.0..1.0)
    { let mut c = c.clone(); c.add_matmul(1.0, &a, &b); c }
    { let mut ab = product(a, b, n); axpy(&mut ab, 1.0, c); ab }

    "2mm" (n = 180) (a: f64[n, n] in -1.0..1.0, b: f64[n, n] in -1.0..1.0, c: f64[n, n] in -1.0..1.0)
    { comprehend!([i, l] = 1.5 * sum(a[i, j] * b[j, k] * c[k, l] for j, k)) }
    { product(&product(a, b, n), c, n).iter().map(|abc| 1.5 * abc).collect::<Vec<_>>() }

    "3mm" (n = 160) (a: f64[n, n] in -1.0..1.0, b: f64[n, n] in -1.0..1.0, c: f64[n, n] in -1.0..1.0,
        d: f64[n, n] in -1.0..1.0)
    { comprehend!([i, m] = sum(a[i, j] * b[j, k] * c[k, l] * d[l, m] for j, k, l)) }
    { product(&product(a, b, n), &product(c, d, n), n) }

    "chain-with-exp" (n = 150) (a: f64[n, n] in -1.0..1.0)
    { comprehend!(sum(a[i, j].exp() * a[j, k] * a[k, l] for i, j, k, l)) }
    {
        let sums = apply(a, &apply(a, &vec![1.0; n]));
        a.iter().zip(sums.iter().cycle()).map(|(a, sum)| a.exp() * sum).sum::<f64>()
    }

    "atax" (n = 1000) (a: f64[n, n] in -1.0..1.0, x: f64[n] in -1.0..1.0)
    { comprehend!([j] = sum(a[i, j] * sum(a[i, k] * x[k] for k) for i)) }
    { let mut y = vec![0.0; n]; a.chunks_exact(n).for_each(|row| axpy(&mut y, dot(row, x), row)); y }

    "bicg" (n = 1000) (a: f64[n, n] in -1.0..1.0, p: f64[n] in -1.0..1.0, r: f64[n] in -1.0..1.0)
    {
        <[_; 2]>::from(
            comprehend! { let s[j] = sum(r[i] * a[i, j] for i); let q[i] = sum(a[i, j] * p[j] for j); (s, q) },
        )
    }
    {
        let mut s = vec![0.0; n];
        let q = a.chunks_exact(n).zip(r).map(|(row, &r)| { axpy(&mut s, r, row); dot(row, p) }).collect();
        [s, q]
    }

    "gesummv" (n = 1000) (a: f64[n, n] in -1.0..1.0, b: f64[n, n] in -1.0..1.0, x: f64[n] in -1.0..1.0)
    { comprehend!([i] = sum(1.5 * a[i, j] * x[j] + 1.2 * b[i, j] * x[j] for j)) }
    { a.chunks_exact(n).zip(b.chunks_exact(n)).map(|(a, b)| 1.5 * dot(a, x) + 1.2 * dot(b, x)).collect::<Vec<_>>() }

    "gemver" (n = 800)
        (a: f64[n, n] in -1.0..1.0, u: f64[2, n] in -1.0..1.0, v: f64[2, n] in -1.0..1.0, y: f64[n] in -1.0..1.0)
    {
        comprehend! {
            let b[i, j] = a[i, j] + u[0, i] * v[0, j] + u[1, i] * v[1, j];
            let x[j] = sum(1.2 * b[i, j] * y[i] for i);
            [i] = sum(1.5 * b[i, j] * x[j] for j)
        }
    }
    {
        let (b, mut x) = (table(n, n, |i, j| a[i * n + j] + u[i] * v[j] + u[n + i] * v[n + j]), vec![0.0; n]);
        b.chunks_exact(n).zip(y).for_each(|(row, y)| axpy(&mut x, 1.2 * y, row));
        apply(&b, &x).iter().map(|w| 1.5 * w).collect::<Vec<_>>()
    }

    "syrk" (n = 240) (a: f64[n, n] in -1.0..1.0)
    { comprehend!([i, j] = if j <= i { sum(a[i, k] * a[j, k] for k) } else { 0.0 }) }
    { table(n, n, |i, j| if j <= i { dot(&a[i * n..][..n], &a[j * n..][..n]) } else { 0.0 }) }

    "syr2k" (n = 200) (a: f64[n, n] in -1.0..1.0, b: f64[n, n] in -1.0..1.0)
    { comprehend!([i, j] = if j <= i { sum(a[j, k] * b[i, k] + b[j, k] * a[i, k] for k) } else { 0.0 }) }
    {
        let term = |i: usize, j: usize| dot(&a[j * n..][..n], &b[i * n..][..n]);
        table(n, n, |i, j| if j <= i { term(i, j) + term(j, i) } else { 0.0 })
    }

    "symm" (n = 200) (a: f64[n, n] in -1.0..1.0, b: f64[n, n] in -1.0..1.0)
    { comprehend!([i, j] = sum(a[i.max(k), i.min(k)] * b[k, j] for k) for i in 0..n) }
    { product(&table(n, n, |i, k| a[i.max(k) * n + i.min(k)]), b, n) }

    "trmm" (n = 200) (a: f64[n, n] in -1.0..1.0, b: f64[n, n] in -1.0..1.0)
    { comprehend!([i, j] = b[i, j] + sum(a[k, i] * b[k, j] for k in i + 1..n)) }
    {
        let mut c = b.to_vec();
        for (i, c) in c.chunks_exact_mut(n).enumerate() {
            (i + 1..n).for_each(|k| axpy(c, a[k * n + i], &b[k * n..][..n]));
        }
        c
    }

    "trmm/filter" (n = 200) (a: f64[n, n] in -1.0..1.0, b: f64[n, n] in -1.0..1.0)
    { comprehend!([i, j] = sum(a[i, k] * b[k, j] for k if k > i)) }
    {
        let mut c = vec![0.0; n * n];
        for (i, c) in c.chunks_exact_mut(n).enumerate() {
            (i + 1..n).for_each(|k| axpy(c, a[i * n + k], &b[k * n..][..n]));
        }
        c
    }

    "banded" (n = 50_000, width = 9) (band: f64[n, width] in -1.0..1.0, x: f64[n + width - 1] in -1.0..1.0)
    { comprehend!([i] = sum(band[i, k] * x[i + k] for k)) }
    { band.chunks_exact(width).zip(x.windows(width)).map(|(row, x)| dot(row, x)).collect::<Vec<_>>() }

    "doitgen" (n = 50) (a: f64[n, n, n] in -1.0..1.0, c: f64[n, n] in -1.0..1.0)
    { comprehend!([r, q, p] = sum(a[r, q, s] * c[s, p] for s)) }
    { product(a, c, n) }

    "trisolv" (n = 600) (l: f64[n, n] = |at| if at % (n + 1) == 0 { 2.0 } else { 0.001 }, b: f64[n] in -1.0..1.0)
    {
        let mut x = b.clone();
        for i in 0..n {
            x[[i]] = (b[[i]] - comprehend!(sum(l[i, j] * x[j] for j in 0..i))) / l[[i, i]];
        }
        x
    }
    {
        let mut x = b.to_vec();
        (0..n).for_each(|i| x[i] = (b[i] - dot(&l[i * n..][..i], &x[..i])) / l[i * n + i]);
        x
    }

    "lu" (n = 200) (a: f64[n, n] = |at| if at % (n + 1) == 0 { n as f64 } else { (at % 7) as f64 / 7.0 })
    {
        let mut a = a.clone();
        for k in 0..n - 1 {
            let (row, column) = (a.index_axis(0, k).to_owned(), a.index_axis(1, k) / a[[k, k]]);
            comprehend!(a[i, j] -= column[i] * row[j] for i in k + 1..n, j in k + 1..n);
            comprehend!(a[i, k] = column[i] for i in k + 1..n);
        }
        a
    }
    {
        let mut a = a.to_vec();
        for k in 0..n - 1 {
            let (above, below) = a.split_at_mut((k + 1) * n);
            for row in below.chunks_exact_mut(n) {
                let factor = row[k] / above[k * n + k];
                row[k] = factor;
                axpy(&mut row[k + 1..], -factor, &above[k * n + k + 1..]);
            }
        }
        a
    }

    "floyd-warshall" (n = 200) (path: i32[n, n] in 1.0..999.0)
    {
        let mut path = path.clone();
        for k in 0..n {
            let (from, to) = (path.index_axis(1, k).to_owned(), path.index_axis(0, k).to_owned());
            comprehend!(path[i, j] min= from[i] + to[j] for i, j);
        }
        path
    }
    {
        let mut path = path.to_vec();
        for k in 0..n {
            let to = path[k * n..][..n].to_vec();
            for row in path.chunks_exact_mut(n) {
                let from = row[k];
                row.iter_mut().zip(&to).for_each(|(best, to)| *best = (*best).min(from + to));
            }
        }
        path
    }

    "covariance" (m = 100, len = 600) (x: f64[len, m] in -1.0..1.0)
    {
        comprehend! {
            let centre[a] = mean(x[n, a] for n);
            [a, b] = sum((x[n, a] - centre[a]) * (x[n, b] - centre[b]) for n) / (len - 1) as f64
        }
    }
    { gram(&centred(x, m), m).iter().map(|total| total / (len - 1) as f64).collect::<Vec<_>>() }

    "correlation" (m = 100, len = 600) (x: f64[len, m] in -1.0..1.0)
    { let z = (&x - x.mean_axes([0])) / x.std_axes([0], 0); z.t().matmul(&z) / len as f64 }
    { let g = gram(&centred(x, m), m); table(m, m, |a, b| g[a * m + b] / (g[a * m + a] * g[b * m + b]).sqrt()) }

    "gram/long" (m = 16, len = 100_000) (x: f64[len, m] in -1.0..1.0)
    { comprehend!([a, b] = sum(x[n, a] * x[n, b] for n)) }
    { gram(x, m) }

    "quadratic-form" (n = 1000) (a: f64[n, n] in 0.0..1.0, x: f64[n] in 0.0..1.0)
    { comprehend!(sum(x[i] * a[i, j] * x[j] for i, j)) }
    { dot(x, &apply(a, x)) }

    "block-scales" (n = 1024) (w: u8[n, n] in 0.0..255.0, scale: f32[n, n / 32] in 0.0..1.0, x: f32[n] in -1.0..1.0)
    { comprehend!([o] = sum(w[o, i] as f32 * scale[o, i / 32] * x[i] for i)) }
    {
        let block = |(w, x): (&[u8], &[f32])| w.iter().zip(x).map(|(&w, x)| f32::from(w) * x).sum::<f32>();
        let row = |(w, scale): (&[u8], &[f32])| {
            w.chunks_exact(32).zip(x.chunks_exact(32)).map(block).zip(scale).map(|(b, s)| b * s).sum()
        };
        w.chunks_exact(n).zip(scale.chunks_exact(n / 32)).map(row).collect::<Vec<f32>>()
    }

    "grouped-queries" (heads = 9, len = 1000, width = 64)
        (q: f32[heads, width] in -1.0..1.0, k: f32[heads / 3, len, width] in -1.0..1.0)
    { comprehend!([h, s] = sum(q[h, d] * k[h / 3, s, d] for d)) }
    { table(heads, len, |h, s| dot(&q[h * width..][..width], &k[(h / 3 * len + s) * width..][..width])) }
}
