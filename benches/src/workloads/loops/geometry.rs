//! Points in three dimensions, and pairs of them. The loops know that a point is three numbers.

use tensor::prelude::*;

use super::dot;

fn points<T>(flat: &[T]) -> &[[T; 3]] {
    flat.as_chunks().0
}

fn squared_distance(p: &[f64; 3], q: &[f64; 3]) -> f64 {
    (p[0] - q[0]).powi(2) + (p[1] - q[1]).powi(2) + (p[2] - q[2]).powi(2)
}

rows! { Loops, "loops/";
    "rotate" (len = 100_000) (p: f32[len, 3] in -1.0..1.0, r: f32[3, 3] in -1.0..1.0)
    { comprehend!([n, a] = sum(r[a, b] * p[n, b] for b)) }
    {
        let r = points(r);
        points(p).iter().map(|p| [0, 1, 2].map(|a| dot(&r[a], p))).collect::<Vec<_>>().into_flattened()
    }

    "4x4-products" (len = 20_000) (a: f32[len, 4, 4] in -1.0..1.0, b: f32[len, 4, 4] in -1.0..1.0)
    { comprehend!([n, i, j] = sum(a[n, i, k] * b[n, k, j] for k)) }
    {
        let product = |(a, b): (&[f32; 16], &[f32; 16])| -> [f32; 16] {
            std::array::from_fn(|at| (0..4).map(|k| a[at / 4 * 4 + k] * b[4 * k + at % 4]).sum())
        };
        a.as_chunks().0.iter().zip(b.as_chunks().0).map(product).collect::<Vec<_>>().into_flattened()
    }

    "cross" (len = 100_000) (p: f32[len, 3] in -1.0..1.0, q: f32[len, 3] in -1.0..1.0)
    {
        comprehend!([n, c] = p[n, wrap(c + 1)] * q[n, wrap(c + 2)] - p[n, wrap(c + 2)] * q[n, wrap(c + 1)]
            for c in 0..3)
    }
    {
        let cross = |(p, q): (&[f32; 3], &[f32; 3])| {
            [p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]]
        };
        points(p).iter().zip(points(q)).map(cross).collect::<Vec<_>>().into_flattened()
    }

    "next-component" (len = 100_000) (p: f32[len, 3] in -1.0..1.0)
    { comprehend!([n, c] = p[n, c] - p[n, (c + 1) % 3]) }
    { points(p).iter().map(|p| [p[0] - p[1], p[1] - p[2], p[2] - p[0]]).collect::<Vec<_>>().into_flattened() }

    "unit-vectors" (len = 100_000) (p: f32[len, 3] in -1.0..1.0)
    { comprehend!([n, c] = p[n, c] / sum(p[n, d] * p[n, d] for d).sqrt()) }
    {
        points(p)
            .iter()
            .map(|p| {
                let norm = dot(p, p).sqrt();
                p.map(|x| x / norm)
            })
            .collect::<Vec<_>>()
            .into_flattened()
    }

    "bonds" (atoms = 30_000, len = 100_000) (p: f64[atoms, 3] in -1.0..1.0, bond: i32[len, 2] in 0.0..atoms as f64)
    { comprehend!([b] = sum((p[bond[b, 0], c] - p[bond[b, 1], c]).powi(2) for c).sqrt()) }
    {
        let p = points(p);
        bond.chunks_exact(2)
            .map(|ends| squared_distance(&p[ends[0] as usize], &p[ends[1] as usize]).sqrt())
            .collect::<Vec<_>>()
    }

    "arc-distance" (len = 50_000) (a: f64[2, len] in 0.0..1.0, b: f64[2, len] in 0.0..1.0)
    {
        comprehend!([n] = {
            let h = ((b[0, n] - a[0, n]) / 2.0).sin().powi(2)
                + a[0, n].cos() * b[0, n].cos() * ((b[1, n] - a[1, n]) / 2.0).sin().powi(2);
            2.0 * h.sqrt().atan2((1.0 - h).sqrt())
        })
    }
    {
        let arc = |n: usize| {
            let h = ((b[n] - a[n]) / 2.0).sin().powi(2)
                + a[n].cos() * b[n].cos() * ((b[len + n] - a[len + n]) / 2.0).sin().powi(2);
            2.0 * h.sqrt().atan2((1.0 - h).sqrt())
        };
        (0..len).map(arc).collect::<Vec<_>>()
    }

    "n-body" (len = 1000) (p: f64[len, 3] in -1.0..1.0, mass: f64[len] in 0.0..1.0)
    {
        comprehend! {
            let r2[i, j] = sum((p[j, d] - p[i, d]).powi(2) for d) + 0.01;
            [i, c] = sum(mass[j] * (p[j, c] - p[i, c]) / (r2[i, j] * r2[i, j].sqrt()) for j)
        }
    }
    {
        let pull = |own: &[f64; 3]| points(p).iter().zip(mass).fold([0.0; 3], |total, (other, mass)| {
            let r2 = squared_distance(own, other) + 0.01;
            let weight = mass / (r2 * r2.sqrt());
            [0, 1, 2].map(|c| total[c] + weight * (other[c] - own[c]))
        });
        points(p).iter().map(pull).collect::<Vec<_>>().into_flattened()
    }

    "pair-energy" (len = 1000) (p: f64[len, 3] in -1.0..1.0, q: f64[len] in 0.0..1.0)
    { comprehend!(sum(q[i] * q[j] / sum((p[i, d] - p[j, d]).powi(2) for d).sqrt() for i, j in 0..i)) }
    {
        let p = points(p);
        (0..len)
            .map(|i| {
                p[..i]
                    .iter()
                    .zip(q)
                    .map(|(other, charge)| q[i] * charge / squared_distance(&p[i], other).sqrt())
                    .sum::<f64>()
            })
            .sum::<f64>()
    }

    "nearest-other" (len = 1500) (x: f64[len, 3] in -1.0..1.0)
    { comprehend!([i] = argmin(sum((x[i, d] - x[j, d]).powi(2) for d) for j if i != j)) }
    {
        let nearest = |(i, own): (usize, &[f64; 3])| {
            let others = points(x).iter().map(|other| squared_distance(own, other)).enumerate();
            others
                .fold(
                    (0, f64::INFINITY),
                    |best, (j, distance)| if distance < best.1 && i != j { (j as i64, distance) } else { best },
                )
                .0
        };
        points(x).iter().enumerate().map(nearest).collect::<Vec<_>>()
    }

    "logsumexp-of-pairs" (len = 700) (x: f64[len, 3] in -1.0..1.0)
    { comprehend!(logsumexp(sum(x[i, d] * x[j, d] for d) for i, j)) }
    {
        let scores = || points(x).iter().flat_map(|p| points(x).iter().map(move |q| dot(p, q)));
        let top = scores().fold(f64::NEG_INFINITY, f64::max);
        scores().map(|score| (score - top).exp()).sum::<f64>().ln() + top
    }

    "scatter-matrix" (len = 600) (x: f64[len, 3] in -1.0..1.0)
    { comprehend!([a, b] = sum((x[i, a] - x[j, a]) * (x[i, b] - x[j, b]) for i, j)) }
    {
        let mut totals = [0.0; 9];
        for p in points(x) {
            for gap in points(x).iter().map(|q| [p[0] - q[0], p[1] - q[1], p[2] - q[2]]) {
                totals.iter_mut().enumerate().for_each(|(at, total)| *total += gap[at / 3] * gap[at % 3]);
            }
        }
        totals.to_vec()
    }

    "bounding-box" (len = 300_000) (p: f32[len, 3] in -1.0..1.0)
    { p.max_axis(0) - p.min_axis(0) }
    {
        let widen = |ends: [(f32, f32); 3], p: &[f32; 3]| [0, 1, 2].map(|c| (ends[c].0.min(p[c]), ends[c].1.max(p[c])));
        points(p).iter().fold([(f32::INFINITY, f32::NEG_INFINITY); 3], widen).map(|(low, high)| high - low).to_vec()
    }
}
