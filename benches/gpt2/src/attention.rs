//! Causal attention over a cache of keys and values.

use tensor::prelude::*;

use crate::matrix::Rows;

/// Where some tokens stand in a text.
pub struct Place<'a> {
    /// The position of the first. It is a tensor, so that a recorded step can serve any.
    pub(crate) start: &'a Tensor<i64, R0>,
    /// The most that it can be.
    pub(crate) latest: usize,
}

/// One block's keys and values. Each is laid out so that its product finds its results side by side.
pub struct Memory {
    /// By head, feature and position.
    pub(crate) keys: Tensor<f32, R3>,
    /// By head, position and feature.
    pub(crate) values: Tensor<f32, R3>,
}

impl Memory {
    /// Stores some tokens' keys and values, and lets each token attend to those up to itself. The three are by token,
    /// head and feature. Each head of the keys serves a group of the queries' heads.
    pub(crate) fn attend(
        &mut self,
        [q, k, v]: [TensorView<'_, f32, R3>; 3],
        &Place { start, latest }: &Place<'_>,
    ) -> Rows {
        comprehend! {
            self.keys[h, d, start[] + t] = k[t, h, d] for h, t, d;
            self.values[h, start[] + t, d] = v[t, h, d] for h, t, d;
        }

        let ([tokens, all, size], [_, heads, _]) = (q.shape(), k.shape());
        let (q, scale) = (q.reshape([tokens, heads, all / heads, size]), 1.0 / (size as f32).sqrt());
        let (keys, values) =
            (self.keys.slice(s![.., .., ..latest + tokens]), self.values.slice(s![.., ..latest + tokens, ..]));
        let mixed = comprehend! {
            let product[h, g, t, u] = sum(q[t, h, g, d] * keys[h, d, u] for d);
            let score[h, g, t, u] = product[h, g, t, u] * scale + if u <= start[] + t { 0.0 } else { f32::NEG_INFINITY };
            let top[h, g, t] = max(score[h, g, t, u] for u);
            let weight[h, g, t, u] = (score[h, g, t, u] - top[h, g, t]).exp();
            let total[h, g, t] = sum(weight[h, g, t, u] for u);
            [t, h, g, d] = sum(weight[h, g, t, u] * values[h, u, d] for u) / total[h, g, t]
        };
        mixed.into_shape([tokens, all * size])
    }
}
