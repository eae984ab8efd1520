//! Sums of products: matrices, vectors, batches, integers and a contraction of five operands.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array3, Zip};
use tensor::prelude::*;

use super::Workload;
use crate::contest::Contest;
use crate::plain;

/// Enters our spellings of `a` times `b`.
macro_rules! our_products {
    ($contest:ident, $a:ident, $b:ident, matmul) => {{
        let (a, b) = ($a.tensor(), $b.tensor());
        $contest.ours_by("matmul", move || a.matmul(&b));
    }};
    ($contest:ident, $a:ident, $b:ident, comprehend) => {{
        let (a, b) = ($a.tensor(), $b.tensor());
        $contest.ours_by("comprehend!", move || comprehend!([i, j] = sum(a[i, k] * b[k, j] for k)));
    }};
    ($contest:ident, $a:ident, $b:ident, both) => {{
        our_products!($contest, $a, $b, matmul);
        our_products!($contest, $a, $b, comprehend);
    }};
}

/// A square product of floats or complex numbers. The peers that have no complex numbers are named where they apply.
macro_rules! float_product {
    ($label:literal, $type:ty, $n:literal, $spellings:ident $(, $candle:literal, $burn:literal)?) => {
        Workload::new(concat!("matmul/", $label, "/", $n), |contest| {
            let [a, b] = [(); 2].map(|()| contest.uniform::<$type, 2>([$n, $n], -1.0..1.0));

            contest.peer("ndarray", || (a.ndarray(), b.ndarray()), |(a, b)| a.dot(b));
            #[cfg(feature = "peers")]
            {
                $(contest.peer($candle, || (a.candle(), b.candle()), |(a, b)| a.matmul(b));)?
                contest.peer("faer", || (a.faer_transposed(), b.faer_transposed()), |(a, b)| b * a);
            }
            $(
                #[cfg(feature = "burn")]
                contest.peer($burn, || (a.burn(), b.burn()), |(a, b)| a.clone().matmul(b.clone()));
            )?
            contest.python("matmul", &[&a, &b]);

            our_products!(contest, a, b, $spellings);
        })
    };
}

/// The square product of one integer type, with elements as large as can be without overflow.
macro_rules! integer_product {
    ($type:ty, $n:literal) => {
        Workload::new(concat!("matmul/", stringify!($type), "/", $n), |contest| {
            let limit = (<$type>::MAX as f64 / f64::from($n)).sqrt();
            let [a, b] = [(); 2].map(|()| contest.uniform::<$type, 2>([$n, $n], -limit..limit));

            if contest.is_exhaustive() {
                contest.peer("ndarray", || (a.ndarray(), b.ndarray()), |(a, b)| a.dot(b));
            }
            contest.peer(
                "Rust loop",
                || (a.clone(), b.clone()),
                |(a, b)| plain::product(a, b, 0, |sum, x, y| sum + x * y),
            );
            #[cfg(feature = "burn")]
            contest.peer("burn", || (a.burn_int(), b.burn_int()), |(a, b)| a.clone().matmul(b.clone()));
            contest.python("integer_matmul", &[&a, &b]);

            our_products!(contest, a, b, both);
        })
    };
}

pub fn workloads() -> Vec<Workload> {
    vec![
        float_product!("f32", f32, 64, both, "candle", "burn"),
        float_product!("f32", f32, 256, comprehend, "candle", "burn"),
        float_product!("f32", f32, 1024, matmul, "candle", "burn"),
        float_product!("f64", f64, 1024, comprehend, "candle", "burn"),
        float_product!("complex-f32", Complex<f32>, 256, matmul),
        float_product!("complex-f64", Complex<f64>, 256, comprehend),
        integer_product!(i32, 1024),
        integer_product!(i64, 1500),
        Workload::new("matvec/row-major", matvec_by_rows),
        Workload::new("matvec/column-major", matvec_by_columns),
        Workload::new("batched", batched),
        Workload::new("four-index", four_index),
    ]
}

fn matvec_by_rows(contest: &mut Contest) {
    let a = contest.uniform::<f32, 2>([4096, 4096], -1.0..1.0);
    let x = contest.uniform::<f32, 1>([4096], -1.0..1.0);

    contest.peer("ndarray", || (a.ndarray(), x.ndarray()), |(a, x)| a.dot(x));
    #[cfg(feature = "peers")]
    {
        contest.peer("candle", || (a.candle(), x.candle()), |(a, x)| a.matmul(&x.unsqueeze(1)?)?.squeeze(1));
        contest.peer("faer", || (a.faer_transposed(), x.faer()), |(a, x)| a.transpose() * x);
    }
    #[cfg(feature = "burn")]
    contest.peer(
        "burn",
        || (a.burn(), x.burn()),
        |(a, x)| a.clone().matmul(x.clone().unsqueeze_dim(1)).squeeze_dim::<1>(1),
    );
    contest.python("matmul", &[&a, &x]);

    let tensors = || (a.tensor(), x.tensor());
    let (a, x) = tensors();
    contest.ours_by("matmul", move || a.matmul(&x));
    let (a, x) = tensors();
    contest.ours_by("comprehend!", move || comprehend!([i] = sum(a[i, k] * x[k] for k)));
}

fn matvec_by_columns(contest: &mut Contest) {
    let a = contest.uniform::<f32, 2>([4096, 4096], -1.0..1.0);
    let x = contest.uniform::<f32, 1>([4096], -1.0..1.0);

    contest.peer("ndarray", || (a.ndarray(), x.ndarray()), |(a, x)| a.t().dot(x));
    #[cfg(feature = "peers")]
    {
        contest.peer("candle", || (a.candle(), x.candle()), |(a, x)| a.t()?.matmul(&x.unsqueeze(1)?)?.squeeze(1));
        contest.peer("faer", || (a.faer_transposed(), x.faer()), |(a, x)| a * x);
    }
    #[cfg(feature = "burn")]
    contest.peer(
        "burn",
        || (a.burn(), x.burn()),
        |(a, x)| a.clone().t().matmul(x.clone().unsqueeze_dim(1)).squeeze_dim::<1>(1),
    );
    contest.python("transposed_matmul", &[&a, &x]);

    let tensors = || (a.tensor(), x.tensor());
    let (a, x) = tensors();
    contest.ours_by("matmul", move || a.t().matmul(&x));
    let (a, x) = tensors();
    contest.ours_by("comprehend!", move || comprehend!([i] = sum(a[k, i] * x[k] for k)));
}

fn batched(contest: &mut Contest) {
    let [a, b] = [[500, 26, 72], [500, 72, 26]].map(|shape| contest.uniform::<f32, 3>(shape, -1.0..1.0));

    let arrays = || (a.ndarray(), b.ndarray());
    contest.peer("ndarray", arrays, |(a, b)| {
        let mut c = Array3::zeros([500, 26, 26]);
        let triples = Zip::from(a.outer_iter()).and(b.outer_iter()).and(c.outer_iter_mut());
        triples.par_for_each(|a, b, mut c| general_mat_mul(1.0, &a, &b, 0.0, &mut c));
        c
    });
    #[cfg(feature = "peers")]
    contest.peer("candle", || (a.candle(), b.candle()), |(a, b)| a.matmul(b));
    #[cfg(feature = "burn")]
    contest.peer("burn", || (a.burn(), b.burn()), |(a, b)| a.clone().matmul(b.clone()));
    contest.python("matmul", &[&a, &b]);

    let tensors = || (a.tensor(), b.tensor());
    let (a, b) = tensors();
    contest.ours_by("matmul", move || a.matmul(&b));
    let (a, b) = tensors();
    contest.ours_by("comprehend!", move || comprehend!([n, i, j] = sum(a[n, i, k] * b[n, k, j] for k)));
}

/// Changes the basis of all four axes. Taken as written it costs N⁸; one axis at a time, 4N⁵.
fn four_index(contest: &mut Contest) {
    const N: usize = 32;
    let g = contest.uniform::<f32, 4>([N; 4], -1.0..1.0);
    let c = contest.uniform::<f32, 2>([N; 2], -1.0..1.0);

    let arrays = || (g.ndarray(), c.ndarray());
    contest.peer("ndarray", arrays, |(g, c)| {
        // Each step transforms the first axis and moves it to the end.
        let step = |g: &ndarray::Array4<f32>| {
            let matrix = g.to_shape([N, N * N * N]).expect("the sizes match");
            matrix.t().dot(c).into_shape_clone([N; 4]).expect("the sizes match")
        };
        step(&step(&step(&step(g))))
    });
    #[cfg(feature = "burn")]
    contest.peer(
        "burn",
        || (g.burn(), c.burn()),
        |(g, c)| (0..4).fold(g.clone(), |g, _| g.reshape([N, N * N * N]).t().matmul(c.clone()).reshape([N; 4])),
    );
    contest.python("four_index", &[&g, &c]);

    let (g, c) = (g.tensor(), c.tensor());
    contest.ours(
        move || comprehend!([p, q, r, s] = sum(c[i, p] * c[j, q] * c[k, r] * c[l, s] * g[i, j, k, l] for i, j, k, l)),
    );
}
