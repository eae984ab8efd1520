//! Stencils and images.

use tensor::prelude::*;

use super::{axpy, table};

/// The seven-point stencil on the inside of a box.
fn seven_point(u: &[f32], [depth, height, width]: [usize; 3]) -> Vec<f32> {
    let mut v = Vec::with_capacity((depth - 2) * (height - 2) * (width - 2));
    for start in (1..depth - 1).flat_map(|i| (1..height - 1).map(move |j| (i * height + j) * width + 1)) {
        let [a, b, c, d, e, f, centre] =
            [start - height * width, start + height * width, start - width, start + width, start - 1, start + 1, start]
                .map(|at| &u[at..][..width - 2]);
        v.extend((0..width - 2).map(|k| a[k] + b[k] + c[k] + d[k] + e[k] + f[k] - 6.0 * centre[k]));
    }
    v
}

/// The five-point mean, with the border copied.
fn jacobi(a: &[f64], n: usize) -> Vec<f64> {
    let mut b = a.to_vec();
    for i in 1..n - 1 {
        let ([up, here, down], out) = ([i - 1, i, i + 1].map(|row| &a[row * n..][..n]), &mut b[i * n..][..n]);
        (1..n - 1).for_each(|j| out[j] = 0.2 * (here[j] + here[j - 1] + here[j + 1] + up[j] + down[j]));
    }
    b
}

rows! { Loops, "loops/";
    "jacobi-1d" (n = 4000) (a: f64[n] in 0.0..1.0)
    {
        let (mut a, mut b) = (a.clone(), a.clone());
        for _ in 0..200 {
            comprehend!(b[i] = (a[i - 1] + a[i] + a[i + 1]) * 0.33333 for i in 1..n - 1);
            std::mem::swap(&mut a, &mut b);
        }
        a
    }
    {
        let (mut a, mut b) = (a.to_vec(), a.to_vec());
        for _ in 0..200 {
            b[1..].iter_mut().zip(a.windows(3)).for_each(|(b, a)| *b = (a[0] + a[1] + a[2]) * 0.33333);
            std::mem::swap(&mut a, &mut b);
        }
        a
    }

    "jacobi-2d" (n = 700) (a: f64[n, n] in 0.0..1.0)
    {
        let mut b = a.clone();
        comprehend!(b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i - 1, j] + a[i + 1, j])
            for i in 1..n - 1, j in 1..n - 1);
        b
    }
    { jacobi(a, n) }

    "jacobi-2d/branch" (n = 700) (a: f64[n, n] in 0.0..1.0)
    {
        comprehend!([i, j] = if i == 0 || j == 0 || i == n - 1 || j == n - 1 { a[i, j] } else {
            0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i - 1, j] + a[i + 1, j])
        })
    }
    { jacobi(a, n) }

    "heat-3d" (n = 100) (u: f32[n, n, n] in 0.0..1.0)
    {
        comprehend!([i, j, k] = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
            + u[i, j, k - 1] + u[i, j, k + 1]
            - 6.0 * u[i, j, k] for i in 1..n - 1, j in 1..n - 1, k in 1..n - 1)
    }
    { seven_point(u, [n; 3]) }

    "heat-3d/short-rows" (depth = 20, height = 80, width = 40) (u: f32[depth, height, width] in 0.0..1.0)
    {
        comprehend!([i, j, k] = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
            + u[i, j, k - 1] + u[i, j, k + 1]
            - 6.0 * u[i, j, k] for i in 1..depth - 1, j in 1..height - 1, k in 1..width - 1)
    }
    { seven_point(u, [depth, height, width]) }

    "fdtd-2d" (n = 500) (ex: f64[n, n] in 0.0..1.0, ey: f64[n, n] in 0.0..1.0, hz: f64[n, n] in 0.0..1.0)
    {
        let (mut ex, mut ey, mut hz) = (ex.clone(), ey.clone(), hz.clone());
        comprehend! {
            ey[i, j] -= 0.5 * (hz[i, j] - hz[i - 1, j]) for i in 1..n, j;
            ex[i, j] -= 0.5 * (hz[i, j] - hz[i, j - 1]) for i, j in 1..n;
            hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j]) for i in 0..n - 1, j in 0..n - 1;
        }
        hz
    }
    {
        let (mut ex, mut ey, mut hz) = (ex.to_vec(), ey.to_vec(), hz.to_vec());
        ey[n..].iter_mut().zip(hz[n..].iter().zip(&hz)).for_each(|(ey, (here, up))| *ey -= 0.5 * (here - up));
        for (ex, hz) in ex.chunks_exact_mut(n).zip(hz.chunks_exact(n)) {
            ex[1..].iter_mut().zip(hz.windows(2)).for_each(|(ex, hz)| *ex -= 0.5 * (hz[1] - hz[0]));
        }
        for i in 0..n - 1 {
            let (hz, ex, ey, below) =
                (&mut hz[i * n..][..n], &ex[i * n..][..n], &ey[i * n..][..n], &ey[(i + 1) * n..][..n]);
            (0..n - 1).for_each(|j| hz[j] -= 0.7 * (ex[j + 1] - ex[j] + below[j] - ey[j]));
        }
        hz
    }

    "biharmonic" (n = 128, levels = 40) (u: f64[n, n, levels] in 0.0..1.0)
    {
        comprehend! {
            let lap[i, j, k] = 4.0 * u[i, j, k] - (u[i + 1, j, k] + u[i - 1, j, k] + u[i, j + 1, k] + u[i, j - 1, k])
                for i in 1..n - 1, j in 1..n - 1;
            [i, j, k] = 4.0 * lap[i, j, k] - (lap[i + 1, j, k] + lap[i - 1, j, k] + lap[i, j + 1, k] + lap[i, j - 1, k])
                for i in 2..n - 2, j in 2..n - 2
        }
    }
    {
        let laplacian = |u: &[f64], n: usize| {
            let (row, len, mut v) = (n * levels, (n - 2) * levels, Vec::with_capacity((n - 2) * (n - 2) * levels));
            for start in (1..n - 1).map(|i| i * row + levels) {
                let [centre, a, b, c, d] =
                    [start, start + row, start - row, start + levels, start - levels].map(|at| &u[at..][..len]);
                v.extend((0..len).map(|at| 4.0 * centre[at] - (a[at] + b[at] + c[at] + d[at])));
            }
            v
        };
        laplacian(&laplacian(u, n), n - 2)
    }

    "life" (n = 600) (cells: u8[n, n] = |at| u8::from(at * at % 7 < 2))
    {
        comprehend!([i, j] = {
            let alive = sum(cells[wrap(i + p), wrap(j + q)] as i32 for p in -1..=1, q in -1..=1);
            (alive == 3 || (alive == 4 && cells[i, j] == 1)) as u8
        })
    }
    {
        let (mut next, mut sums) = (Vec::with_capacity(n * n), vec![0u8; n + 2]);
        for i in 0..n {
            let [up, here, down] = [i + n - 1, i, i + 1].map(|row| &cells[row % n * n..][..n]);
            sums[1..=n].iter_mut().enumerate().for_each(|(j, sum)| *sum = up[j] + here[j] + down[j]);
            (sums[0], sums[n + 1]) = (sums[n], sums[1]);
            let rule = |(sums, &cell): (&[u8], &u8)| {
                let alive = sums[0] + sums[1] + sums[2];
                u8::from((alive == 3) | ((alive == 4) & (cell == 1)))
            };
            next.extend(sums.windows(3).zip(here).map(rule));
        }
        next
    }

    "blur" (n = 500, taps = 5) (image: f32[n + taps - 1, n + taps - 1] in 0.0..1.0, w: f32[taps, taps] in 0.0..1.0)
    { comprehend!([i, j] = sum(image[i + p, j + q] * w[p, q] for p, q)) }
    {
        let mut out = vec![0.0; n * n];
        for (i, out) in out.chunks_exact_mut(n).enumerate() {
            w.iter()
                .enumerate()
                .for_each(|(tap, &w)| axpy(out, w, &image[(i + tap / taps) * (n + taps - 1) + tap % taps..]));
        }
        out
    }

    "grey" (n = 700, channels = 3) (image: u8[n, n, channels] in 0.0..255.0, w: f32[channels] in 0.0..1.0)
    { comprehend!([i, j] = sum(image[i, j, c] as f32 * w[c] for c)) }
    {
        image
            .chunks_exact(channels)
            .map(|pixel| pixel.iter().zip(w).map(|(&x, w)| f32::from(x) * w).sum())
            .collect::<Vec<f32>>()
    }

    "max-pool" (n = 800) (image: f32[n, n] in 0.0..1.0)
    { comprehend!([i, j] = max(image[2 * i + p, 2 * j + q] for p in 0..2, q in 0..2)) }
    {
        let mut out = Vec::with_capacity(n * n / 4);
        for (top, bottom) in image.chunks_exact(2 * n).map(|rows| rows.split_at(n)) {
            out.extend(
                top.chunks_exact(2).zip(bottom.chunks_exact(2)).map(|(a, b)| a[0].max(a[1]).max(b[0].max(b[1]))),
            );
        }
        out
    }

    "upsample" (n = 200, channels = 3) (image: f32[n, n, channels] in 0.0..1.0)
    { comprehend!([i, j, c] = image[i / 2, j / 2, c] for i in 0..2 * n, j in 0..2 * n) }
    {
        let mut out = Vec::<f32>::with_capacity(4 * image.len());
        for row in image.chunks_exact(n * channels) {
            let start = out.len();
            row.chunks_exact(channels).for_each(|pixel| (0..2).for_each(|_| out.extend(pixel)));
            out.extend_from_within(start..);
        }
        out
    }

    "resize" (n = 200, side = 300, channels = 3) (image: f32[n + 1, n + 1, channels] in 0.0..1.0)
    {
        let ratio = n as f32 / side as f32;
        comprehend!([i, j, c] = {
            let (y, x) = (i as f32 * ratio, j as f32 * ratio);
            let (top, left, down, across) = (y as i64, x as i64, y.fract(), x.fract());
            (1.0 - down) * ((1.0 - across) * image[top, left, c] + across * image[top, left + 1, c])
                + down * ((1.0 - across) * image[top + 1, left, c] + across * image[top + 1, left + 1, c])
        } for i in 0..side, j in 0..side)
    }
    {
        let (ratio, row, mut out) =
            (n as f32 / side as f32, (n + 1) * channels, Vec::with_capacity(side * side * channels));
        for (y, x) in (0..side).flat_map(|i| (0..side).map(move |j| (i as f32 * ratio, j as f32 * ratio))) {
            let (top, left) = (y as usize, x as usize);
            let (at, down, across) = (top * row + left * channels, y - top as f32, x - left as f32);
            let line = |at: usize| (1.0 - across) * image[at] + across * image[at + channels];
            out.extend((at..at + channels).map(|at| (1.0 - down) * line(at) + down * line(at + row)));
        }
        out
    }

    "mandelbrot" (n = 200) (offset: f64[1] = |_| 2.0)
    {
        comprehend!([i, j] = {
            let (a, b) = (j as f64 / 64.0 - offset[0], i as f64 / 64.0 - offset[0]);
            let (mut x, mut y, mut steps) = (0.0, 0.0, 0i32);
            while steps < 50 && x * x + y * y < 4.0 {
                (x, y) = (x * x - y * y + a, 2.0 * x * y + b);
                steps += 1;
            }
            steps
        } for i in 0..n, j in 0..n)
    }
    {
        table(n, n, |i, j| {
            let (a, b) = (j as f64 / 64.0 - offset[0], i as f64 / 64.0 - offset[0]);
            let (mut x, mut y, mut steps) = (0.0, 0.0, 0i32);
            while steps < 50 && x * x + y * y < 4.0 {
                (x, y) = (x * x - y * y + a, 2.0 * x * y + b);
                steps += 1;
            }
            steps
        })
    }
}
