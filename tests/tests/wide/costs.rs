//! What wide formulas cost, by the operations and the bytes that are planned or allocated for them.

use tensor::__private::{Tally, tally};
use tensor::prelude::*;

const MB: usize = 1 << 20;

/// What `work` plans, and the most bytes that it holds, on one thread.
fn measured<V>(work: impl FnOnce() -> V + Send) -> (Tally, usize) {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        let mut planned = Tally::default();
        let allocated = allocation_counter::measure(|| planned = tally(work));
        (planned, allocated.bytes_max as usize)
    })
}

#[test]
fn every_spelling_of_a_mask_skips_chunks() {
    let (tokens, depth, window) = (16_384, 64, 500);
    let [q, k, v] = [(); 3].map(|()| Tensor::<f32, R2>::zeros([tokens, depth]));
    let products = 2.0 * (tokens * tokens * depth) as f64;
    macro_rules! costs {
        ($share:expr, $($formula:tt)*) => {
            let planned = tally(|| explain!($($formula)*));
            let share = planned.operations / products;
            assert!(share > 0.8 * $share && share < 1.2 * $share && planned.bytes < 8 * MB, "{share} and {planned:?}");
        };
    }
    costs! { 1.0,
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        [t, d] = sum((s[t, u] - logsumexp(s[t, w] for w)).exp() * v[u, d] for u)
    }
    costs! { 0.5,
        let s[t, u] = if u > t { f32::NEG_INFINITY } else { sum(q[t, d] * k[u, d] for d) };
        [t, d] = sum((s[t, u] - logsumexp(s[t, w] for w)).exp() * v[u, d] for u)
    }
    costs! { 0.5,
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        [t, d] = sum((s[t, u] - logsumexp(s[t, w] for w in 0..=t)).exp() * v[u, d] for u in 0..=t)
    }
    costs! { 0.5,
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        [t, d] = sum((s[t, u] - logsumexp(s[t, w] for w in t..tokens)).exp() * v[u, d] for u in t..tokens)
    }
    costs! { 0.04,
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        let total[t] = logsumexp(s[t, u] for u in (t - window).max(0)..=t);
        [t, d] = sum((s[t, u] - total[t]).exp() * v[u, d] for u if u <= t && t - u <= window)
    }
    costs! { 0.04,
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        let total[t] = logsumexp(s[t, u] for u in t / window * window..=t);
        [t, d] = sum((s[t, u] - total[t]).exp() * v[u, d] for u in t / window * window..=t)
    }
    // With heads, the filter has few enough of the indices to be worth a temporary, which would hide it.
    let [q, k, v] = [(); 3].map(|()| Tensor::<f32, R3>::zeros([2, tokens, depth]));
    costs! { 0.08,
        let s[h, t, u] = sum(q[h, t, d] * k[h, u, d] for d);
        let total[h, t] = logsumexp(s[h, t, u] for u if u <= t && t - u <= window);
        [h, t, d] = sum((s[h, t, u] - total[h, t]).exp() * v[h, u, d] for u if u <= t && t - u <= window)
    }
}

fn causal(q: &Var<f32, R2>, k: &Var<f32, R2>, v: &Var<f32, R2>) -> Var<f32, R2> {
    comprehend! { #[grad]
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        let total[t] = logsumexp(s[t, u] for u in 0..=t);
        [t, d] = sum((s[t, u] - total[t]).exp() * v[u, d] for u in 0..=t)
    }
}

#[test]
fn neither_pass_holds_the_matrix() {
    let leaf = |rows: usize| Tensor::<f32, R2>::ones([rows, 2]).require_grad();
    // Each matrix would take 16 MiB.
    let (q, k, v) = (leaf(2048), leaf(2048), leaf(2048));
    let attention = measured(|| causal(&q, &k, &v).sum().backward());
    let kernel = measured(|| {
        comprehend!(#[grad] sum((-sum((q[i, d] - k[j, d]).powi(2) for d)).exp() * v[j, 0] for i, j)).backward()
    });
    let (x, w, label) = (leaf(128), leaf(32_768), vec![7; 128]);
    let loss = measured(|| {
        comprehend! { #[grad]
            let score[n, c] = sum(x[n, d] * w[c, d] for d);
            mean(logsumexp(score[n, c] for c) - score[n, label[n]] for n)
        }
        .backward()
    });
    let nearest = measured(|| {
        comprehend! { #[grad]
            let c[i, j] = sum((q[i, d] - k[j, d]).powi(2) for d);
            sum(min(c[i, j] for j) for i) + sum(min(c[i, j] for i) for j)
        }
        .backward()
    });
    let heads = Tensor::<f32, R3>::ones([2, 1536, 2]).require_grad();
    let (start, keep) = (Vec::from_iter((0..1536).map(|t| t % 3)), [true; 1536]);
    let dilated = measured(|| {
        comprehend! { #[grad]
            let s[h, t, u] = sum(heads[h, t, d] * heads[h, u, d] for d);
            let total[h, t] = logsumexp(s[h, t, u] for u in (t % 3..=t).step_by(3));
            sum(sum((s[h, t, u] - total[h, t]).exp() * heads[h, u, d] for u in (t % 3..=t).step_by(3)) for h, t, d)
        }
        .backward()
    });
    let filtered = measured(|| {
        comprehend! { #[grad]
            let s[h, t, u] = sum(heads[h, t, d] * heads[h, u, d] for d);
            sum(logsumexp(s[h, t, u] for u in start[t]..=t if keep[u]) for h, t)
        }
        .backward()
    });
    for (planned, bytes) in [attention, kernel, loss, nearest, dilated, filtered] {
        assert!(planned.operations > 4e6 && bytes < 4 * MB, "{planned:?} and {bytes} bytes");
    }
}

#[test]
fn a_branch_around_the_last_sum_keeps_its_products() {
    let ([q, k, v], is_query) = ([(); 3].map(|()| Tensor::<f32, R2>::ones([2048, 64])), [true; 2048]);
    let plan = explain! {
        let s[t, u] = sum(q[t, d] * k[u, d] for d);
        let total[t] = logsumexp(s[t, u] for u in 0..=t);
        [t, d] = if is_query[t] { sum((s[t, u] - total[t]).exp() * v[u, d] for u in 0..=t) } else { 0.0 }
    };
    let products = plan.kernels().iter().filter(|own| ["tile", "gemm", "strips"].contains(own)).count();
    assert!(products >= 2, "{plan}");
}

#[test]
fn a_pass_may_have_an_empty_result() {
    let (q, none) = (Tensor::<f32, R2>::ones([2048, 2]), Tensor::<f32, R2>::ones([2048, 0]));
    let y = comprehend! {
        let s[t, u] = sum(q[t, d] * q[u, d] for d);
        [t, c] = sum((s[t, u] - logsumexp(s[t, w] for w)).exp() * none[u, c] for u)
    };
    assert_eq!(y.shape(), [2048, 0]);
}

#[test]
fn nothing_is_saved_where_no_gradient_is_needed() {
    let x = Tensor::<f32, R2>::ones([512, 512]);
    macro_rules! layers {
        ($x:ident $($attribute:tt)*) => {
            comprehend! { $($attribute)*
                let a[i, j] = ($x[i, j] - mean($x[i, k] for k)).tanh();
                let b[i, j] = a[i, j] * max(a[i, k] for k);
                [i] = sum(b[i, j].exp() for j)
            }
        };
    }
    let (leaf, constant) = (x.clone().require_grad(), x.clone().constant());
    let plain = measured(|| layers!(x)).1;
    assert!(plain < MB / 2);
    assert!(measured(|| no_grad(|| layers!(leaf #[grad]))).1 < plain + MB / 8);
    assert!(measured(|| layers!(constant #[grad])).1 < plain + MB / 8);
}
