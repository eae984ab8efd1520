//! Subscripts and ranges from data: sparse matrices, graphs and histograms.

use tensor::prelude::*;

use super::axpy;

/// Where a row starts, if each has 4 to 22 entries, and 13 on average.
fn row_start(row: usize) -> i32 {
    (13 * row + row * row % 10) as i32
}

fn entries(ends: &[i32]) -> std::ops::Range<usize> {
    ends[0] as usize..ends[1] as usize
}

rows! { Loops, "loops/";
    "spmv" (n = 30_000)
        (start: i32[n + 1] = row_start, column: i32[13 * n] in 0.0..n as f64,
            value: f64[13 * n] in -1.0..1.0, x: f64[n] in -1.0..1.0)
    { comprehend!([i] = sum(value[p] * x[column[p]] for p in start[i]..start[i + 1])) }
    { start.windows(2).map(|ends| entries(ends).map(|p| value[p] * x[column[p] as usize]).sum()).collect::<Vec<f64>>() }

    "spmm" (n = 4000, width = 32)
        (start: i32[n + 1] = row_start, column: i32[13 * n] in 0.0..n as f64,
            value: f32[13 * n] in -1.0..1.0, x: f32[n, width] in -1.0..1.0)
    { comprehend!([i, d] = sum(value[p] * x[column[p], d] for p in start[i]..start[i + 1])) }
    {
        let mut y = vec![0.0; n * width];
        for (y, ends) in y.chunks_exact_mut(width).zip(start.windows(2)) {
            entries(ends).for_each(|p| axpy(y, value[p], &x[column[p] as usize * width..]));
        }
        y
    }

    "page-rank" (n = 50_000, edges = 400_000)
        (from: i32[edges] in 0.0..n as f64, to: i32[edges] in 0.0..n as f64, rank: f32[n] in 0.0..1.0)
    { let mut next = rank.zeros_like(); comprehend!(next[to[e]] += 0.85 * rank[from[e]] for e); next }
    {
        let mut next = vec![0.0; n];
        from.iter().zip(to).for_each(|(&from, &to)| next[to as usize] += 0.85 * rank[from as usize]);
        next
    }

    "messages" (n = 10_000, edges = 60_000, width = 64)
        (from: i32[edges] in 0.0..n as f64, to: i32[edges] in 0.0..n as f64, x: f32[n, width] in -1.0..1.0)
    { let mut y = x.zeros_like(); comprehend!(y[to[e], d] += x[from[e], d] for e, d); y }
    {
        let mut y = vec![0.0; n * width];
        from.iter()
            .zip(to)
            .for_each(|(&from, &to)| axpy(&mut y[to as usize * width..][..width], 1.0, &x[from as usize * width..]));
        y
    }

    "segment-sums" (groups = 50, len = 50_000, width = 16)
        (group: i32[len] in 0.0..groups as f64, x: f32[len, width] in 0.0..1.0)
    { let mut y = Tensor::<f32, R2>::zeros([groups, width]); comprehend!(y[group[n], d] += x[n, d] for n, d); y }
    {
        let mut y = vec![0.0; groups * width];
        group.iter().zip(x.chunks_exact(width)).for_each(|(&group, x)| axpy(&mut y[group as usize * width..], 1.0, x));
        y
    }

    "histogram" (len = 1_000_000) (bytes: u8[len] in 0.0..256.0)
    { let mut counts = Tensor::<i32, R1>::zeros([256]); comprehend!(counts[bytes[n]] += 1 for n); counts }
    { let mut counts = vec![0i32; 256]; bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1); counts }

    "histogram/weighted" (len = 1_000_000, bins = 1000) (radius: f64[len] in 0.0..1.0, weight: f64[len] in 0.0..1.0)
    {
        let mut h = Tensor::<f64, R1>::zeros([bins]);
        comprehend!(h[(radius[n] * bins as f64) as i64] += weight[n] for n);
        h
    }
    {
        let mut h = vec![0.0; bins];
        radius.iter().zip(weight).for_each(|(radius, weight)| h[(radius * bins as f64) as usize] += weight);
        h
    }

    "histogram/pairs" (len = 1000, bins = 100) (v: f32[len] in 0.0..0.99)
    {
        let mut h = Tensor::<i32, R1>::zeros([bins]);
        comprehend!(h[((v[i] - v[j]).abs() * 100.0) as i64] += 1 for i, j);
        h
    }
    {
        let mut h = vec![0i32; bins];
        v.iter().for_each(|a| v.iter().for_each(|b| h[((a - b).abs() * 100.0) as usize] += 1));
        h
    }

    "ring-means" (len = 20_000, bins = 100) (radius: f64[len] in 0.0..100.0, value: f64[len] in 0.0..1.0)
    { comprehend!([b] = mean(value[n] for n if radius[n] >= b as f64 && radius[n] < (b + 1) as f64) for b in 0..bins) }
    {
        let ring = |b: usize| {
            let inside = radius.iter().zip(value).filter(|&(&radius, _)| radius >= b as f64 && radius < (b + 1) as f64);
            let (total, count) = inside.fold((0.0, 0.0), |(total, count), (_, value)| (total + value, count + 1.0));
            total / count
        };
        (0..bins).map(ring).collect::<Vec<f64>>()
    }

    "few-rows-of-halves" (rows = 2000, width = 64) (id: i32[20, 2] in 0.0..rows as f64, x: f32[2, width] in 0.0..1.0)
    {
        let mut table = Tensor::<bf16, R2>::zeros([rows, width]);
        for step in 0..20 {
            comprehend!(table[id[step, n], d] += x[n, d] for n, d);
        }
        table.cast::<f32>()
    }
    {
        let mut table = vec![bf16::ZERO; rows * width];
        for (&id, x) in id.iter().zip(x.chunks_exact(width).cycle()) {
            table[id as usize * width..].iter_mut().zip(x).for_each(|(old, x)| *old = bf16::from_f32(old.to_f32() + x));
        }
        table.iter().map(|value| value.to_f32()).collect::<Vec<_>>()
    }

    "look-up" (len = 1_000_000) (bytes: u8[len] in 0.0..256.0, table: f32[256] in 0.0..1.0)
    { comprehend!([n] = table[bytes[n]]) }
    { bytes.iter().map(|&byte| table[usize::from(byte)]).collect::<Vec<_>>() }

    "binary-search" (len = 50_000, count = 1000) (edges: f32[count] = |at| at as f32, x: f32[len] in 0.0..999.0)
    {
        comprehend!([n] = {
            let (mut low, mut high) = (0i64, count as i64);
            while low < high {
                let middle = (low + high) / 2;
                if edges[middle] < x[n] { low = middle + 1; } else { high = middle; }
            }
            low
        })
    }
    { x.iter().map(|x| edges.partition_point(|edge| edge < x) as i64).collect::<Vec<_>>() }
}
