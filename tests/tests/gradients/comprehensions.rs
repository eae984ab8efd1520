//! Each construct of `comprehend!`.

use tensor::prelude::*;
use tensor::ufuncs::{gelu, maximum, sigmoid};

use crate::{Inputs, check};

#[test]
fn products() {
    for mut inputs in Inputs::on_each_device() {
        let (a, b, c, bias) = (inputs.leaf([3, 4]), inputs.leaf([4, 2]), inputs.leaf([2, 3]), inputs.leaf(2));
        check!(a, b, bias => comprehend!(#[grad] [n, j] = (sum(a[n, k] * b[k, j] for k) + bias[j]).tanh()));
        check!(a, b, c => comprehend!(#[grad] sum(0.5 * a[i, j] * b[j, k] * c[k, i] for i, j, k)));
        check!(a => comprehend!(#[grad] [i, j] = sum(gelu(a[i, k]) * a[j, k] for k)));
        check!(a, b => comprehend!(#[grad] [i, j] = sum((a[i, k] - b[k, j]).abs() for k)));
        check!(a, b => comprehend!(#[grad] [i, j] = min(a[i, k] + b[k, j] for k)));
        let counts = inputs.put(tensor![[1u8, 0], [2, 3], [0, 4], [5, 1]]);
        check!(a => comprehend!(#[grad] [i, j] = sum(a[i, k] * (counts[k, j] / 2) as f64 for k)));
    }
}

#[test]
fn blocks() {
    for mut inputs in Inputs::on_each_device() {
        let (x, gain, scale) = (inputs.leaf([3, 4]), inputs.leaf(4), inputs.leaf([]));
        check!(x => comprehend! { #[grad]
            let top[n] = max(x[n, d] for d);
            let total[n] = sum((x[n, d] - top[n]).exp() for d);
            [n, d] = (x[n, d] - top[n]).exp() / total[n]
        });
        check!(x, gain => {
            let (mu, y) = comprehend! { #[grad]
                let mu[n] = mean(x[n, d] for d);
                let y[n, d] = (x[n, d] - mu[n]) / (mean((x[n, e] - mu[n]).powi(2) for e) + 1e-5).sqrt() * gain[d];
                (mu, y)
            };
            y * mu.unsqueeze(1)
        });
        check!(x, scale => comprehend! { #[grad]
            let score[i, j] = if j <= i { scale[] * sum(x[i, d] * x[j, d] for d) } else { f64::NEG_INFINITY };
            [i, d] = sum((score[i, j] - logsumexp(score[i, k] for k)).exp() * x[j, d] for j)
        });
        // A temporary keeps the index values that defined it.
        check!(gain => comprehend! { #[grad]
            let step[i] = (gain[i] - gain[i - 1]).sin() * i as f64 for i in 1..4;
            let first = step[1];
            [i] = step[i] * step[clamp(i + 1)] + first for i in 2..4
        });
    }
}

#[test]
fn reductions() {
    for mut inputs in Inputs::on_each_device() {
        let (x, labels) = (inputs.leaf([4, 3]), inputs.put(tensor![2, 0, 2, 1]));
        check!(x => comprehend!(#[grad] mean(logsumexp(x[n, c] for c) - x[n, labels[n]] for n)));
        check!(x => comprehend!(#[grad] [k, d] = mean(x[n, d] for n if labels[n] == k) for k in 0..3));
        check!(x => comprehend!(#[grad] [n] = prod(1.0 + x[n, d] for d if d != n)));
        check!(x => comprehend!(#[grad] max(x[n, d] * x[n, 0] for n, d if x[n, d] < 0.5)));
        check!(x => comprehend!(#[grad] [i] = sum(x[k, 0] * sum(x[i, d] * x[k, d] for d) for k in 0..=i)));
        check!(x => comprehend!(#[grad] [n] = x[n, argmax(x[n, d].abs() for d in 1..3)].exp()));
        check!(x => comprehend!(#[grad] [i] = min(x[k, l] for k in 0..=i, l in k..3) for i in 0..3));
        check!(x => comprehend!(#[grad] [n] = maximum(x[n, d].sin() for d)));
    }
}

#[test]
fn windows_and_boundaries() {
    for mut inputs in Inputs::on_each_device() {
        let (x, kernel) = (inputs.leaf([2, 2, 4, 3]), inputs.leaf([2, 2, 3, 2]));
        check!(x, kernel => comprehend!(#[grad] [n, f, h, w] =
            sum(x[n, c, pad(h + p - 1), pad(2 * w + q - 1)] * kernel[f, c, p, q] for c, p, q) for h in 0..5, w in 0..2));
        check!(x => comprehend!(#[grad] [n, c, h, w] = max(x[n, c, 2 * h + p, w + q] for p in 0..2, q in 0..2)));
        // The sizes decide between a convolution and a scatter.
        for (len, window, outputs, stride) in [(7, 3, 4, 2), (9, 2, 3, 3), (6, 3, 5, 1), (14, 12, 1, 1), (5, 2, 3, 0)] {
            let (u, taps) = (inputs.leaf(len), inputs.leaf(window));
            check!(u, taps => comprehend!(#[grad] [i] = sum(u[pad(stride * i + k - 1)] * taps[k] for k) for i in 0..outputs));
            check!(u => comprehend!(#[grad] [i] = mean(u[pad(i + stride * k)] for k in 0..window) for i in 0..outputs));
        }
        let (u, taps) = (inputs.leaf(7), inputs.leaf(3));
        check!(u => comprehend!(#[grad] [i] = (u[i + 1] - u[i]).powi(3)));
        check!(u => comprehend!(#[grad] [i] = u[wrap(i + 3)] * u[reflect(2 * i - 4)] + u[clamp(i - 2)] for i in 0..9));
        check!(u, taps => comprehend!(#[grad] [i] = u[pad(i - 2, taps[0] * taps[1])].exp() for i in 0..10));
        check!(u => comprehend!(#[grad] [i] = if i > 0 { u[i - 1] * u[6 / i] } else { u[i] }));
    }
}

#[test]
fn gathers_and_diagonals() {
    for mut inputs in Inputs::on_each_device() {
        let (table, values, x) = (inputs.leaf([3, 3]), inputs.leaf(5), inputs.leaf(3));
        let (ids, rows) = (inputs.put(tensor![2u32, 0, 2, 2, 1]), [0usize, 3, 3, 5]);
        check!(table => comprehend!(#[grad] [t, d] = table[ids[t], d] * table[d, d]));
        check!(x => comprehend!(#[grad] [i, i] = sigmoid(x[i])));
        check!(values, x => comprehend!(#[grad] [i] = sum(values[p] * x[ids[p]] for p in rows[i]..rows[i + 1])));
        check!(values => comprehend!(#[grad] [i] = max(values[p] for p in rows[i]..rows[i + 1]).max(-2.0)));
    }
}

#[test]
fn writes() {
    for mut inputs in Inputs::on_each_device() {
        let (w, base, bins) =
            (inputs.within(5, 0.5..1.5), inputs.within(3, 0.9..1.1), inputs.put(tensor![2, 0, 2, 2, 0]));
        check!(w, base => comprehend! { #[grad]
            let h[b] = base[b].ln();
            h[bins[i]] += w[i] * w[i] for i;
            h[pad(i - 1)] -= w[i] for i;
            h[b] *= base[b] for b;
            h[b] = h[b].sin() + w[b + 1] for b in 1..3;
            h
        });
        check!(w, base => comprehend! { #[grad]
            let h[b] = base[b];
            h[bins[i]] max= 1.1 * w[i] for i;
            h[bins[i]] *= w[i] for i;
            h[clamp(i)] /= w[i] for i;
            h
        });
        check!(w, base => {
            let mut total = base.clone();
            comprehend!(#[grad] total[bins[i]] += w[i].exp() for i);
            total
        });
    }
}

#[test]
fn loops() {
    for mut inputs in Inputs::on_each_device() {
        let (x, w) = (inputs.leaf([2, 4]), inputs.leaf(2));
        // A recurrence, which reads another element each time round.
        check!(x, w => comprehend!(#[grad] [n] = {
            let mut state = w[1];
            for t in 0..3 + n {
                if t == 1 { continue; }
                state = (w[0] * state + x[n, t]).tanh();
            }
            state
        }));
        // Reductions that cannot leave the body.
        check!(x => comprehend!(#[grad] [n] = {
            let mut scale = x[n, 0];
            scale *= scale;
            if scale > 2.0 { return 0.0; }
            mean(scale * x[n, d] for d) + logsumexp(x[n, d] / scale for d if d != 2)
        }));
        check!(x => comprehend!(#[grad] [n] = {
            let centre = mean(x[n, d] for d);
            let side = match n { 0 => 1, _ => 3 };
            sum((x[n, d] - centre).powi(2) for d) * x[n, side]
        }));
    }
}

#[test]
fn divided_subscripts() {
    for mut inputs in Inputs::on_each_device() {
        // The divisor divides the first length, and not the second.
        for heads in [6, 5] {
            let (q, k, group) = (inputs.leaf([heads, 2]), inputs.leaf([3, 2]), 2);
            check!(q, k => comprehend!(#[grad] [h] = sum(q[h, d] * k[h / group, d] * k[h % 3, 1 - d] for d)));
            check!(k => comprehend!(#[grad] [h, w] = k[h / 2, w / 2].sin() * h as f64 for h in 0..heads, w in 0..4));
        }
    }
}

#[test]
fn ranges_from_data_of_very_different_lengths() {
    for mut inputs in Inputs::on_each_device() {
        let (ends, column) = (inputs.put(tensor![[0, 4, 4, 5], [3, 1, 2, 5]]), inputs.put(tensor![2, 0, 1, 2, 0]));
        let (value, x, gain) = (inputs.leaf(5), inputs.leaf([3, 2]), inputs.leaf(3));
        check!(value, x, gain => comprehend!(#[grad] [b, i, d] = if i != b + 1 {
            sum(gain[i] * value[p] * x[column[p], d] for p in ends[b, i]..ends[b, i + 1] if p != 1)
        } else { 0.0 } for i in 0..3));
    }
}

#[test]
fn windows_that_overlap_or_are_empty() {
    for mut inputs in Inputs::on_each_device() {
        let x = inputs.leaf([5, 4]);
        for side in [3, 0] {
            check!(x => comprehend!(#[grad] [h, w] = max(x[pad(2 * h + p - 1, -9.0), clamp(w + 2 * q)] for p in 0..side, q in 0..2)
                .max(-2.0) for h in 0..3, w in 0..4));
        }
        check!(x => comprehend!(#[grad] [h, w] = min(x[h + p, w + q] for p in 0..2, q in 0..2 if p + q > h).min(2.0)
            for h in 0..4, w in 0..3));
    }
}

#[test]
fn strided_windows_of_many_filters() {
    for mut inputs in Inputs::on_each_device() {
        let (x, k, last) = (inputs.leaf([1, 2, 5, 6]), inputs.leaf([16, 2, 3, 3]), inputs.leaf([3, 2, 16]));
        check!(x => comprehend!(#[grad] [n, f, h, w] =
            sum(x[n, c, pad(2 * h + p - 1), pad(2 * w + q - 1)] * k[f, c, p, q] for c, p, q) for h in 0..3, w in 0..3));
        let x = inputs.leaf([9, 2]);
        check!(x => comprehend!(#[grad] [h, f] = sum(x[2 * h + p, c] * last[p, c, f] for p, c)));
        let q = inputs.leaf([2, 5, 2]);
        check!(q, x => comprehend!(#[grad] [h, t, s] = sum(q[h, t, d] * x[s - t + 4, d] for d) for s in 0..5));
    }
}

#[test]
fn gathers_under_masks() {
    for mut inputs in Inputs::on_each_device() {
        let (x, w, id) = (inputs.leaf([3, 5]), inputs.leaf(2), inputs.put(tensor![1, 0, -7, 1, 2]));
        let mask = inputs.put(Tensor::from_fn([3, 5], |[i, k]| [0, 1, 3].contains(&k) && i != k));
        let (size, none) = (2, 0);
        check!(x, w => comprehend!(#[grad] [i] = sum(w[id[k]] * x[i, k] for k if mask[i, k])));
        check!(x, w => comprehend!(#[grad] [i, k] = if mask[i, k] { x[i, k] * w[id[k]] } else { 0.5 * x[i, k] }));
        check!(x, w => comprehend!(#[grad] [i] = sum(w[k / size] * x[i, k] for k if k <= i + 1)));
        check!(x, w => comprehend!(#[grad] [i, k] = if mask[i, k] && none != 0 { w[k / none] } else { x[i, k] * w[0] }));
    }
}

#[test]
fn distances_from_a_mean_and_from_other_centres() {
    for mut inputs in Inputs::on_each_device() {
        let (x, y) = (inputs.leaf([3, 3]), inputs.leaf([3, 3]));
        check!(x => comprehend!(#[grad] let c[n] = mean(x[n, d] for d); [n] = c[n] / sum((x[n, d] - c[n]).powi(2) for d)));
        check!(x => comprehend!(#[grad] let c[n] = mean(x[d, n] for d); [n] = sum((x[n, d] - c[n]).powi(2) for d)));
        check!(x => comprehend!(#[grad] let c[n] = mean(x[n, d] for d in 0..2); [n] = sum((x[n, d] - c[n]).powi(2) for d)));
        check!(x => comprehend!(#[grad] let c[n] = mean(x[n, d] for d if d != n); [n] = sum((x[n, d] - c[n]).powi(2) for d)));
        check!(x, y => comprehend!(#[grad] let c[n] = mean(y[n, d] for d); [n] = sum((x[n, d] - c[n]).powi(2) for d)));
        check!(x => comprehend! { #[grad]
            let centre[n] = mean(x[n, d] for d);
            [n] = sum((x[n, d] - centre[n]).powi(2) for d if d != 1) + sum((x[n, d] - centre[2 - n]).powi(2) for d)
        });
    }
}

#[test]
fn windows_that_wrap() {
    for mut inputs in Inputs::on_each_device() {
        let (x, k, long) = (inputs.leaf([4, 5]), inputs.leaf([3, 2]), inputs.leaf(7));
        for (rows, cols) in [(4, 5), (3, 5), (4, 7)] {
            check!(x, k => comprehend!(#[grad] [h, w] =
                sum(x[wrap(h + p - 1), wrap(w - 2 * q)] * k[p, q] for p, q) for h in 0..rows, w in 0..cols));
        }
        check!(x, long => comprehend!(#[grad] [h, w] = sum(x[wrap(h - p), pad(w + 1)] * long[p] for p) for h in 0..4, w in 0..5));
        check!(x, k => comprehend!(#[grad] [h, w] = sum(x[wrap(2 * h + p), w] * k[p, 0] for p) for h in 0..4));
    }
}

#[test]
fn extremes_of_segments() {
    for mut inputs in Inputs::on_each_device() {
        let (x, ends) = (inputs.leaf([9, 3]), inputs.put(tensor![0, 3, 3, 4, 2, 9]));
        let valid = inputs.put(Tensor::from_fn([9], |[p]| p % 3 != 0));
        check!(x => comprehend!(#[grad] [b, d] = max(x[p, d] for p in ends[b]..ends[b + 1]).max(-9.0)));
        check!(x => comprehend!(#[grad] [b, d] = min(x[p, d] for p in ends[b]..ends[b + 1] if valid[p]).min(9.0)));
        check!(x => comprehend!(#[grad] [b, d] = max(x[p, d] * x[p, 0] for p in ends[b]..ends[b + 1] if valid[p]).max(-99.0)));
        check!(x => comprehend!(#[grad] [b, d] =
            if b % 2 == 0 { min(x[p + 4, d] for p in ends[b] - 4..ends[b + 1] - 4) } else { 0.0 }));
    }
}
