//! Attention, written as its formula, with four heads of 64. Each kind has a row forward, and one with both passes.

use tensor::prelude::*;

use super::Workload;
use super::training::Checked;
use crate::contest::Contest;
use crate::suite::Suite;

const WINDOW: i64 = 256;
const CAP: f32 = 30.0;
const SCALE: f32 = 0.125;

/// Declares the rows of each spelling: its name, its key in `peers.py`, its numbers of tokens, what it makes first, and
/// its formula.
macro_rules! spellings {
    ($tokens:ident, $q:ident, $k:ident, $v:ident; $(
        $name:literal $key:literal $counts:tt $(let $constant:ident = $value:expr;)? { $($formula:tt)* }
    )*) => {
        pub fn workloads() -> Vec<Workload> {
            let spellings = [$(($name, &$counts[..], (|contest, $tokens, both| {
                let [gradient, $q, $k, $v] = [(); 4].map(|()| contest.uniform::<f32, 3>([4, $tokens, 64], -1.5..1.5));
                if !both {
                    contest.python(concat!("attention_", $key), &[&$q, &$k, &$v]);
                    let [$q, $k, $v] = [$q, $k, $v].map(|own| own.tensor());
                    $(let $constant = $value;)?
                    return contest.ours(move || comprehend! { $($formula)* });
                }
                contest.python(concat!("attention_", $key, "_both"), &[&gradient, &$q, &$k, &$v]);
                let (gradient, [$q, $k, $v]) = (gradient.tensor(), [$q, $k, $v].map(|own| own.tensor().require_grad()));
                $(let $constant = $value.constant();)?
                contest.ours(move || Checked(comprehend! { #[grad] $($formula)* }.backward_with(&gradient), $k.clone()));
            }) as fn(&mut Contest, usize, bool))),*];
            let mut rows = Vec::new();
            for (name, counts, declare) in spellings {
                for (&tokens, (pass, both)) in counts.iter().flat_map(|own| [("forward", false), ("both", true)].map(|pass| (own, pass))) {
                    let name = format!("attention/{name}/{tokens}/{pass}");
                    rows.push(Workload::of(Suite::Attention, name, move |contest| declare(contest, tokens, both)));
                }
            }
            rows
        }
    };
}

spellings! { tokens, q, k, v;
    "causal" "causal" [512, 2048, 8192] {
        let s[h, t, u] = if u <= t { SCALE * sum(q[h, t, d] * k[h, u, d] for d) } else { f32::NEG_INFINITY };
        let total[h, t] = logsumexp(s[h, t, u] for u);
        [h, t, d] = sum((s[h, t, u] - total[h, t]).exp() * v[h, u, d] for u)
    }
    "causal-range" "causal" [2048] {
        let s[h, t, u] = SCALE * sum(q[h, t, d] * k[h, u, d] for d);
        let top[h, t] = max(s[h, t, u] for u in 0..=t);
        let total[h, t] = sum((s[h, t, u] - top[h, t]).exp() for u in 0..=t);
        [h, t, d] = sum((s[h, t, u] - top[h, t]).exp() * v[h, u, d] for u in 0..=t) / total[h, t]
    }
    "mask-tensor" "masked" [2048]
    let mask = comprehend!([t, u] = if u <= t { 0.0 } else { f32::NEG_INFINITY } for t in 0..tokens, u in 0..tokens); {
        let s[h, t, u] = SCALE * sum(q[h, t, d] * k[h, u, d] for d) + mask[t, u];
        let top[h, t] = max(s[h, t, u] for u);
        let e[h, t, u] = (s[h, t, u] - top[h, t]).exp();
        let total[h, t] = sum(e[h, t, u] for u);
        [h, t, d] = sum(e[h, t, u] / total[h, t] * v[h, u, d] for u)
    }
    "windowed" "windowed" [512, 2048, 8192] {
        let s[h, t, u] = SCALE * sum(q[h, t, d] * k[h, u, d] for d);
        let total[h, t] = logsumexp(s[h, t, u] for u if u <= t && t - u < WINDOW);
        [h, t, d] = sum((s[h, t, u] - total[h, t]).exp() * v[h, u, d] for u if u <= t && t - u < WINDOW)
    }
    "biased" "biased" [512, 2048, 4096]
    let slope = tensor![0.25f32, 0.0625, 0.015625, 0.00390625]; {
        let s[h, t, u] = SCALE * sum(q[h, t, d] * k[h, u, d] for d) - slope[h] * (t - u) as f32;
        let total[h, t] = logsumexp(s[h, t, u] for u in 0..=t);
        [h, t, d] = sum((s[h, t, u] - total[h, t]).exp() * v[h, u, d] for u in 0..=t)
    }
    "capped" "capped" [512, 2048, 4096] {
        let s[h, t, u] = CAP * (sum(q[h, t, d] * k[h, u, d] for d) * (SCALE / CAP)).tanh();
        let total[h, t] = logsumexp(s[h, t, u] for u in 0..=t);
        [h, t, d] = sum((s[h, t, u] - total[h, t]).exp() * v[h, u, d] for u in 0..=t)
    }
}
