//! Layers of networks, forward and backward, beside PyTorch in whichever channel order suits it.

use tensor::prelude::*;

use super::Workload;
use super::training::Checked;
use crate::contest::Contest;
use crate::input::Input;
use crate::suite::Suite;

/// Declares both rows of each layer: its key in `peers.py`, its float operands, any integer ones with their bounds, and
/// its formula. The backward pass finds the gradient of every float operand, and the first's is checked.
macro_rules! layers {
    ($(
        $key:literal
        ($first:ident $first_shape:tt $(, $operand:ident $shape:tt)* $(; $id:ident $len:tt < $bound:literal)*)
        { $($formula:tt)* }
    )*) => {
        pub fn workloads() -> Vec<Workload> {
            let layers = [$(($key, (|contest, backward| {
                let $first = contest.uniform::<f32, _>($first_shape, -1.0..1.0);
                $(let $operand = contest.uniform::<f32, _>($shape, -1.0..1.0);)*
                $(let $id = contest.uniform::<i64, _>($len, 0.0..f64::from($bound));)*
                if !backward {
                    contest.python(concat!("layer_", $key), &[&$first $(, &$operand)* $(, &$id)*]);
                    let ($first, $($operand,)* $($id,)*) = ($first.tensor(), $($operand.tensor(),)* $($id.tensor(),)*);
                    return contest.ours(move || comprehend! { $($formula)* });
                }
                let (result, first) = {
                    let $first = $first.tensor().require_grad();
                    $(let $operand = $operand.tensor().require_grad();)*
                    $(let $id = $id.tensor();)*
                    (comprehend! { #[grad] $($formula)* }, $first)
                };
                let gradient: Input<f32, 1> = contest.uniform([result.value().len()], -1.0..1.0);
                contest.python(concat!("layer_", $key, "_backward"), &[&gradient, &$first $(, &$operand)* $(, &$id)*]);
                let gradient = gradient.tensor().into_shape(result.shape());
                contest.ours(move || Checked(result.backward_with(&gradient), first.clone()));
            }) as fn(&mut Contest, bool))),*];
            let passes = [("", false), ("/backward", true)];
            let rows = layers.into_iter().flat_map(|(key, declare)| passes.map(|(pass, backward)| {
                Workload::of(Suite::Layers, format!("layers/{key}{pass}"), move |contest| declare(contest, backward))
            }));
            rows.collect()
        }
    };
}

layers! {
    "conv-bias-relu" (x [4, 32, 28, 28], k [32, 32, 3, 3], b [32]) {
        [n, f, h, w] = (sum(x[n, c, pad(h + p - 1), pad(w + q - 1)] * k[f, c, p, q] for c, p, q) + b[f]).max(0.0)
            for h in 0..28, w in 0..28
    }
    "conv-strided" (x [4, 32, 28, 28], k [64, 32, 3, 3]) {
        [n, f, h, w] = sum(x[n, c, pad(2 * h + p - 1), pad(2 * w + q - 1)] * k[f, c, p, q] for c, p, q)
            for h in 0..14, w in 0..14
    }
    "conv-dilated" (x [4, 32, 28, 28], k [32, 32, 3, 3]) {
        [n, f, h, w] = sum(x[n, c, pad(h + 2 * p - 2), pad(w + 2 * q - 2)] * k[f, c, p, q] for c, p, q)
            for h in 0..28, w in 0..28
    }
    "conv-pointwise" (x [8, 96, 14, 14], k [192, 96]) { [n, f, h, w] = sum(x[n, c, h, w] * k[f, c] for c) }
    "conv-depthwise" (x [8, 96, 14, 14], k [96, 3, 3]) {
        [n, c, h, w] = sum(x[n, c, pad(h + p - 1), pad(w + q - 1)] * k[c, p, q] for p, q) for h in 0..14, w in 0..14
    }
    "conv-depthwise-7-last" (x [8, 14, 14, 96], k [7, 7, 96]) {
        [n, h, w, c] = sum(x[n, pad(h + p - 3), pad(w + q - 3), c] * k[p, q, c] for p, q) for h in 0..14, w in 0..14
    }
    "conv-grouped" (x [2, 64, 14, 14], k [64, 16, 3, 3]) {
        [n, o, h, w] = sum(x[n, o / 16 * 16 + c, pad(h + p - 1), pad(w + q - 1)] * k[o, c, p, q] for c, p, q)
            for h in 0..14, w in 0..14
    }
    "conv-transposed" (x [4, 32, 14, 14], k [32, 16, 2, 2]) {
        let y[n, f, h, w] = 0.0 for n in 0..4, f in 0..16, h in 0..28, w in 0..28;
        y[n, f, 2 * h + p, 2 * w + q] += x[n, c, h, w] * k[c, f, p, q] for n, f, c, h, w, p, q;
        y
    }
    "max-pool" (x [8, 32, 56, 56]) { [n, c, h, w] = max(x[n, c, 2 * h + p, 2 * w + q] for p in 0..2, q in 0..2) }
    "bilinear" (x [4, 16, 28, 28]) {
        [n, c, h, w] = {
            let (up, left) = (if h % 2 == 0 { 0.25 } else { 0.75 }, if w % 2 == 0 { 0.25 } else { 0.75 });
            up * (left * x[n, c, clamp((h - 1).div_euclid(2)), clamp((w - 1).div_euclid(2))]
                + (1.0 - left) * x[n, c, clamp((h - 1).div_euclid(2)), clamp((w + 1) / 2)])
                + (1.0 - up) * (left * x[n, c, clamp((h + 1) / 2), clamp((w - 1).div_euclid(2))]
                + (1.0 - left) * x[n, c, clamp((h + 1) / 2), clamp((w + 1) / 2)])
        } for h in 0..56, w in 0..56
    }
    "layer-norm" (x [1024, 768], gain [768], bias [768]) {
        let centre[n] = mean(x[n, d] for d);
        let spread[n] = (mean((x[n, d] - centre[n]).powi(2) for d) + 1e-5).sqrt();
        [n, d] = (x[n, d] - centre[n]) / spread[n] * gain[d] + bias[d]
    }
    "group-norm" (x [8, 8, 8, 784], gain [8, 8]) {
        let centre[n, g] = mean(x[n, g, c, s] for c, s);
        let spread[n, g] = (mean((x[n, g, c, s] - centre[n, g]).powi(2) for c, s) + 1e-5).sqrt();
        [n, g, c, s] = (x[n, g, c, s] - centre[n, g]) / spread[n, g] * gain[g, c]
    }
    "rotary" (x [256, 8, 2, 32], cosine [256, 32], sine [256, 32]) {
        [t, h, half, d] = x[t, h, half, d] * cosine[t, d] + (2 * half - 1) as f32 * x[t, h, 1 - half, d] * sine[t, d]
    }
    "relative-positions" (q [4, 128, 32], table [255, 32]) {
        [h, t, s] = sum(q[h, t, d] * table[s - t + 127, d] for d) for s in 0..128
    }
    "experts" (x [64, 128], w [8, 128, 128]; expert [64] < 8) { [t, o] = sum(w[expert[t], o, i] * x[t, i] for i) }
    "embedding" (table [20_000, 256]; id [2048] < 20_000) { [t, d] = table[id[t], d] }
    "graph" (x [5000, 64], weight [40_000]; from [40_000] < 5000; to [40_000] < 5000) {
        let y[n, d] = x[n, d];
        y[to[e], d] += weight[e] * x[from[e], d] for e, d;
        y
    }
}
