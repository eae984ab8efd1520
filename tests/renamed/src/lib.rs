//! A strict crate that knows the library as `arrays`. Most of the test is that it builds, and passes clippy.

#![forbid(unsafe_code, unused_imports, unused_parens, unused_braces)]
#![deny(warnings, missing_docs, missing_debug_implementations, missing_copy_implementations)]
#![deny(rust_2018_idioms, trivial_casts, trivial_numeric_casts, unused_qualifications, unused_results, unreachable_pub)]
#![deny(clippy::all, clippy::pedantic, clippy::nursery)]

use arrays::prelude::*;

ufunc! {
    /// A generic body with a branch.
    #[grad]
    pub fn leaky<T: Float>(x: T, slope: T) -> T { if x > 0.0 { x } else { slope * x } }

    /// Updates in place, and ignores an argument.
    pub fn decay(weight: &mut f32, rate: f32, _step: u32) { *weight -= rate * leaky(*weight, 0.5); }

    /// Two results from a loop.
    pub fn halvings(mut n: u32) -> (u32, bool) {
        let mut steps = 0;
        while n > 1 {
            if n % 2 == 1 { return (steps, false); }
            n /= 2;
            steps += 1;
        }
        (steps, true)
    }

    /// A reduction.
    #[reduce(identity = 0)]
    pub fn either(a: u32, b: u32) -> u32 { a | b }

    /// Any Rust.
    #[host]
    pub fn width(word: &str, padding: usize) -> usize { word.len() + padding }

    /// A lifted function.
    pub fn ones(n: u64) -> u32 = u64::count_ones;
}

/// The softmax of each row.
#[must_use]
pub fn softmax(x: &Tensor<f32, R2>) -> Tensor<f32, R2> {
    comprehend! {
        let top[n] = max(x[n, d] for d);
        let total[n] = sum((x[n, d] - top[n]).exp() for d);
        [n, d] = (x[n, d] - top[n]).exp() / total[n]
    }
}

/// A product, a stencil, a scatter and a loop in a body.
///
/// # Errors
/// If the shapes disagree.
pub fn mixture(a: &Tensor<f32, R2>, ids: &[u8], out: &mut [f32]) -> Result<f32, arrays::Error> {
    // A keyword since the 2024 edition, which is the macros' own.
    let gen = 2.0;
    let square = try_comprehend!([i, j] = sum(a[i, k] * a[k, j] for k))?;
    comprehend!(out[ids[i]] += square[i, pad(i + 1)] for i);
    fuse!(out *= leaky(gen, 0.0));
    Ok(comprehend!(sum(out[k] for i, k in 0..ids[i])))
}

/// Each word's share of the letters.
#[must_use]
pub fn shares(words: &[String], out: &mut [usize]) -> Tensor<String, R1> {
    comprehend!(#[host] out[i] += words[i].len() for i);
    comprehend!(
        #[host]
        [i] = format!("{}/{}", words[i].len(), sum(words[k].len() for k))
    )
}

/// Weights to train.
#[derive(Debug, Params)]
pub struct Model {
    /// One for each input.
    pub weights: Var<f32, R1>,
}

/// A loss with a call and a variable in it.
#[must_use]
pub fn loss(model: &Model, x: &[f32]) -> Var<f32, R0> {
    let squares = fuse!(#[grad] let mut own = model.weights; own *= own; own);
    comprehend!(#[grad] sum(leaky(squares[i] * x[i], 0.5) for i))
}

#[test]
fn gradients_are_derived() {
    let model = Model { weights: tensor![1.0, 3.0].require_grad() };
    assert_eq!(loss(&model, &[2.0, -1.0]).backward().get(&model.weights), Some(&tensor![4.0, -3.0]));
    assert_eq!(model.param_names(), ["weights"]);
}

#[test]
fn the_kernels_run() {
    let (mut weights, mut out, mut lens) = (tensor![-2.0, 2.0], [0.0; 2], [0; 2]);
    decay(&mut weights, 0.5, 0);
    assert_eq!(weights, tensor![-1.5, 1.0]);
    assert_eq!((halvings(12), either(1, 4), width("ab", 1), ones(7)), ((2, false), 5, 3, 3));
    assert_eq!(softmax(&tensor![[1.0, 1.0]]), tensor![[0.5, 0.5]]);
    assert_close!(mixture(&tensor![[1.0, 2.0], [3.0, 4.0]], &[0, 1], &mut out).unwrap(), 20.0);
    assert_eq!(shares(&["a".to_owned(), "bc".to_owned()], &mut lens)[1], "2/3");
}
