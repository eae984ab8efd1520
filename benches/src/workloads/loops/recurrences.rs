//! Filters, recurrent layers, dynamic programs and sweeps.

use tensor::prelude::*;
use tensor::ufuncs::sigmoid;

use super::{axpy, dot};

rows! { Recurrences, "scan/";
    "running-sum" (len = 1_000_000) (x: f64[len] in 0.0..1.0)
    { comprehend!(let y[t] = y[pad(t - 1)] + x[t] scan t; y) }
    { let mut total = 0.0; x.iter().map(|x| { total += x; total }).collect::<Vec<_>>() }

    "biquads" (channels = 32, len = 20_000) (x: f32[channels, len] in -1.0..1.0)
    { comprehend! {
        let y[c, t] = 0.2 * x[c, t] + 0.4 * x[c, pad(t - 1)] + 0.2 * x[c, pad(t - 2)]
            - 0.3 * y[c, pad(t - 2)] + 0.5 * y[c, pad(t - 1)] scan t;
        y
    } }
    {
        let mut y = Vec::with_capacity(x.len());
        for row in x.chunks_exact(len) {
            let (mut x1, mut x2, mut y1, mut y2) = (0.0, 0.0, 0.0, 0.0f32);
            y.extend(row.iter().map(|&x| {
                (x1, x2, y1, y2) = (x, x1, 0.2 * x + 0.4 * x1 + 0.2 * x2 - 0.3 * y2 + 0.5 * y1, y1);
                y1
            }));
        }
        y
    }

    "state-space" (len = 1000, width = 512) (a: f32[len, width] in 0.0..1.0, x: f32[len, width] in -1.0..1.0)
    { comprehend!(let h[t, d] = a[t, d] * h[pad(t - 1), d] + x[t, d] scan t; h) }
    {
        let mut h = x.to_vec();
        for t in 1..len {
            let (last, now) = h[(t - 1) * width..].split_at_mut(width);
            now.iter_mut().zip(last).zip(&a[t * width..]).for_each(|((h, last), a)| *h += a * *last);
        }
        h
    }

    "selective-state-space" (len = 500, width = 128, states = 16)
    (x: f32[len, width] in -1.0..1.0, dt: f32[len, width] in 0.0..0.2, a: f32[width, states] in -2.0..0.0,
        b: f32[len, states] in -1.0..1.0, c: f32[len, states] in -1.0..1.0)
    { comprehend! {
        let h[t, d, n] = (dt[t, d] * a[d, n]).exp() * h[pad(t - 1), d, n] + dt[t, d] * x[t, d] * b[t, n] scan t;
        [t, d] = sum(h[t, d, n] * c[t, n] for n)
    } }
    {
        let (mut h, mut y) = (vec![0.0f32; width * states], Vec::with_capacity(x.len()));
        for (t, (b, c)) in b.chunks_exact(states).zip(c.chunks_exact(states)).enumerate() {
            for (d, (h, a)) in h.chunks_exact_mut(states).zip(a.chunks_exact(states)).enumerate() {
                let (dt, x) = (dt[t * width + d], x[t * width + d]);
                h.iter_mut().zip(a).zip(b).for_each(|((h, a), b)| *h = (dt * a).exp() * *h + dt * x * b);
                y.push(dot(h, c));
            }
        }
        y
    }

    "rnn" (len = 100, batch = 16, width = 128) (u: f32[len, batch, width] in -1.0..1.0, w: f32[width, width] in -0.1..0.1)
    { comprehend!(let h[t, b, j] = (u[t, b, j] + sum(h[pad(t - 1), b, k] * w[k, j] for k)).tanh() scan t; h) }
    {
        let mut h = u.to_vec();
        for row in 0..len * batch {
            let (before, now) = h[..(row + 1) * width].split_at_mut(row * width);
            if row >= batch {
                before[(row - batch) * width..].iter().zip(w.chunks_exact(width)).for_each(|(&h, w)| axpy(now, h, w));
            }
            now.iter_mut().for_each(|h| *h = h.tanh());
        }
        h
    }

    "lstm" (steps = 100, batch = 4, width = 64)
    (x: f32[steps, batch, 4, width] in -1.0..1.0, w: f32[width, 4, width] in -0.1..0.1)
    { comprehend! {
        scan t in 0..steps {
            let z[t, b, g, j] = x[t, b, g, j] + sum(h[pad(t - 1), b, k] * w[k, g, j] for k);
            let c[t, b, j] = sigmoid(z[t, b, 0, j]) * c[pad(t - 1), b, j] + sigmoid(z[t, b, 1, j]) * z[t, b, 2, j].tanh();
            let h[t, b, j] = sigmoid(z[t, b, 3, j]) * c[t, b, j].tanh();
        }
        h
    } }
    {
        let (mut h, mut c, mut z) = (Vec::<f32>::new(), vec![0.0f32; batch * width], vec![0.0; 4 * width]);
        let logistic = |z: f32| 1.0 / (1.0 + (-z).exp());
        for (row, x) in x.chunks_exact(4 * width).enumerate() {
            z.copy_from_slice(x);
            if row >= batch {
                h[(row - batch) * width..].iter().zip(w.chunks_exact(4 * width)).for_each(|(&h, w)| axpy(&mut z, h, w));
            }
            h.extend(c[row % batch * width..][..width].iter_mut().enumerate().map(|(j, c)| {
                *c = logistic(z[j]) * *c + logistic(z[width + j]) * z[2 * width + j].tanh();
                logistic(z[3 * width + j]) * c.tanh()
            }));
        }
        h
    }

    "viterbi" (len = 1000, states = 48)
    (e: f32[len, states] in -1.0..0.0, p: f32[states] in -1.0..0.0, a: f32[states, states] in -1.0..0.0)
    { comprehend!(let v[t, s] = e[t, s] + if t == 0 { p[s] } else { max(v[t - 1, r] + a[r, s] for r) } scan t; v) }
    {
        let (mut v, mut best) = (Vec::with_capacity(e.len()), p.to_vec());
        for (t, e) in e.chunks_exact(states).enumerate() {
            v.extend(e.iter().zip(&best).map(|(e, best)| e + best));
            best.fill(f32::NEG_INFINITY);
            for (v, a) in v[t * states..].iter().zip(a.chunks_exact(states)) {
                best.iter_mut().zip(a).for_each(|(best, a)| *best = best.max(v + a));
            }
        }
        v
    }

    "hidden-markov" (len = 5000, states = 8) (e: f64[len, states] in -1.0..0.0, a: f64[states, states] in -3.0..-1.0)
    { comprehend! {
        let f[t, s] = e[t, s] + logsumexp(f[pad(t - 1), r] + a[r, s] for r) scan t;
        logsumexp(f[len - 1, s] for s)
    } }
    {
        let (mut f, mut last) = (vec![0.0; states], vec![0.0f64; states]);
        let total = |term: &dyn Fn(usize) -> f64| {
            let top = (0..states).map(term).fold(f64::NEG_INFINITY, f64::max);
            top + (0..states).map(|r| (term(r) - top).exp()).sum::<f64>().ln()
        };
        for e in e.chunks_exact(states) {
            f.iter_mut().enumerate().for_each(|(s, f)| *f = e[s] + total(&|r| last[r] + a[r * states + s]));
            std::mem::swap(&mut f, &mut last);
        }
        total(&|s| last[s])
    }

    "back-substitution" (n = 600) (u: f64[n, n] = |at| if at % (n + 1) == 0 { 4.0 } else { (at % 7) as f64 / n as f64 }, b: f64[n] in -1.0..1.0)
    { comprehend!(let x[i] = (b[i] - sum(u[i, k] * x[k] for k in i + 1..n)) / u[i, i] scan i in (0..n).rev(); x) }
    {
        let mut x = vec![0.0; n];
        for (i, u) in u.chunks_exact(n).enumerate().rev() {
            x[i] = (b[i] - dot(&u[i + 1..], &x[i + 1..])) / u[i];
        }
        x
    }

    "edit-distance" (m = 1000, n = 1200) (a: u8[m] in 0.0..4.0, b: u8[n] in 0.0..4.0)
    { comprehend! {
        let d[i, j]: i64 = if i == 0 { j } else if j == 0 { i } else {
            (d[i - 1, j] + 1).min(d[i, j - 1] + 1).min(d[i - 1, j - 1] + (a[i - 1] != b[j - 1]) as i64)
        } scan i in 0..=m, j in 0..=n;
        d[m, n]
    } }
    {
        let mut row = Vec::from_iter(0..=n as i64);
        for a in a {
            let (mut diagonal, mut left) = (row[0], row[0] + 1);
            row[0] = left;
            for (d, b) in row[1..].iter_mut().zip(b) {
                (left, diagonal) = ((*d + 1).min(left + 1).min(diagonal + i64::from(a != b)), *d);
                *d = left;
            }
        }
        row[n]
    }

    "time-warping" (m = 800, n = 900) (a: f32[m] in -1.0..1.0, b: f32[n] in -1.0..1.0)
    { comprehend! {
        let d[i, j] = (a[i] - b[j]).abs() + d[pad(i - 1), j].min(d[i, pad(j - 1)]).min(d[pad(i - 1), pad(j - 1)]) scan i, j;
        d
    } }
    {
        let (mut d, mut row) = (Vec::with_capacity(m * n), vec![0.0f32; n]);
        for a in a {
            let (mut diagonal, mut left) = (0.0, 0.0);
            for (d, b) in row.iter_mut().zip(b) {
                (left, diagonal) = ((a - b).abs() + d.min(left).min(diagonal), *d);
                *d = left;
            }
            d.extend_from_slice(&row);
        }
        d
    }

    "gauss-seidel" (m = 500, n = 500) (start: f64[m, n] in 0.0..1.0)
    {
        let mut u = start.clone();
        comprehend!(u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) scan i in 1..m - 1, j in 1..n - 1);
        u
    }
    {
        let mut u = start.to_vec();
        for i in 1..m - 1 {
            let (above, rest) = u[(i - 1) * n..].split_at_mut(n);
            let (row, below) = rest.split_at_mut(n);
            (1..n - 1).for_each(|j| row[j] = 0.25 * (above[j] + below[j] + row[j - 1] + row[j + 1]));
        }
        u
    }

    "floyd-warshall" (n = 200) (start: f32[n, n] in 0.0..1.0)
    { let mut d = start.clone(); comprehend!(d[i, j] min= d[i, k] + d[k, j] scan k for i, j); d }
    {
        let mut d = start.to_vec();
        for k in 0..n {
            let pivot = d[k * n..][..n].to_vec();
            for row in d.chunks_exact_mut(n) {
                let first = row[k];
                row.iter_mut().zip(&pivot).for_each(|(d, rest)| *d = d.min(first + rest));
            }
        }
        d
    }

    "heat" (n = 2000, steps = 500) (start: f64[n] in 0.0..1.0)
    { let mut u = start.clone(); comprehend!(scan t in 0..steps { u[i] += 0.2 * (u[i - 1] - 2.0 * u[i] + u[i + 1]) for i in 1..n - 1; }); u }
    {
        let (mut u, mut next) = (start.to_vec(), start.to_vec());
        for _ in 0..steps {
            next[1..].iter_mut().zip(u.windows(3)).for_each(|(next, u)| *next = u[1] + 0.2 * (u[0] - 2.0 * u[1] + u[2]));
            std::mem::swap(&mut u, &mut next);
        }
        u
    }

    "knapsack" (items = 200, room = 5000) (weight: i32[items] in 1.0..100.0, worth: i32[items] in 1.0..100.0)
    { comprehend! {
        let best[i, r] = if r >= weight[i] { best[pad(i - 1), r].max(best[pad(i - 1), r - weight[i]] + worth[i]) } else { best[pad(i - 1), r] }
            scan i for r in 0..=room;
        best[items - 1, room]
    } }
    {
        let (mut best, mut last) = (vec![0; room + 1], vec![0i32; room + 1]);
        for (&weight, worth) in weight.iter().zip(worth) {
            best.copy_from_slice(&last);
            best[weight as usize..].iter_mut().zip(&last).for_each(|(best, last)| *best = (last + worth).max(*best));
            std::mem::swap(&mut best, &mut last);
        }
        last[room]
    }
}
