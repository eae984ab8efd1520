//! Ufuncs over axes.

use tensor::autograd::check_gradients;
use tensor::prelude::*;
use tensor_tests::{assert_panics, everywhere};

/// Not the size of that name.
const N: usize = 100;

ufunc! {
    #[grad]
    pub fn rms_norm<T: Float>(x: [T; ..., D], gain: [T; D], eps: T) -> [T; ..., D] {
        let scale[...] = 1.0 / (mean(x[..., d] * x[..., d] for d) + eps).sqrt();
        [..., d] = x[..., d] * scale[...] * gain[d]
    }

    #[grad]
    fn dot<T: Float>(a: [T; N], b: [T; N]) -> T {
        sum(a[i] * b[i] for i) / N as T
    }

    #[grad]
    fn smooth(x: [f64; ..., L], keep: [f64;], lengths: [i32; ...]) -> ([f64; ..., L], [f64; ...]) {
        let y[..., t] = keep[] * y[..., pad(t - 1)] + x[..., t] scan t;
        let total[...] = sum(y[..., t] for t) / lengths[...] as f64;
        (y, total)
    }

    fn correlate<T: Num>(x: [T; ..., N], taps: [T; K]) -> [T; ..., N - K + 1] {
        [..., i] = 2 * sum(x[..., i + k] * taps[k] for k)
    }

    fn cross(a: [i32; ..., 3], b: [i32; ..., 3]) -> [i32; ..., 3] {
        [..., i] = a[..., wrap(i + 1)] * b[..., wrap(i + 2)] - a[..., wrap(i + 2)] * b[..., wrap(i + 1)] for i in 0..3
    }

    fn centre<T: Float>(x: &mut [T; ..., D]) {
        let mu[...] = mean(x[..., d] for d);
        x[..., d] -= mu[...] for ..., d;
    }

    #[grad]
    fn running_sum<T: Float>(x: [T; L]) -> [T; L] {
        let total[t] = total[pad(t - 1)] + x[t] scan t;
        total
    }

    fn one_hot(label: [i64; ...], classes: usize) -> [u8; ..., classes] {
        [..., c] = (label[...] == c) as u8
    }

    fn too_short(x: [f32; N]) -> [f32; N] {
        [i] = x[i + 1]
    }

    #[host]
    fn longest(words: [String; ..., W]) -> [usize; ...] {
        [...] = max(words[..., w].len() for w)
    }
}

#[test]
fn types_ranks_and_forms() {
    fn generic<T: Float, R: Rank>(x: &TensorRef<T, R>, gain: &[T]) -> Tensor<T, R> {
        rms_norm(x, gain, T::ZERO)
    }
    for device in everywhere() {
        let (x, gain) =
            (tensor![[3.0f32, -3.0], [0.5, 0.5]].to(device).unwrap(), tensor![1.0, 2.0].to(device).unwrap());
        let y: Tensor<f32, R2> = rms_norm(&x, &gain, 0.0);
        assert_eq!(y.to_vec(), [1.0, -2.0, 1.0, 2.0]);
        assert_eq!(generic(&x.index_axis(0, 0), &[4.0, 1.0]).to_vec(), [4.0, -1.0]);
        assert_eq!(rms_norm(x.cast::<f16>().into_dyn(), gain.cast::<f16>(), 0.0).cast::<f32>().to_vec(), y.to_vec());
        assert_eq!(dot(&gain, [3.0, 4.0]), 5.5);
    }
    assert_eq!(correlate(tensor![[1i64, 2, 3, 4]], vec![1, 10]), tensor![[42, 64, 86]]);
    assert_eq!(correlate(tensor![1.0], [1.0, 1.0, 1.0]).len(), N - 100);
    assert_eq!(cross(tensor![1, 0, 0], tensor![0, 1, 0]), tensor![0, 0, 1]);
    assert_eq!(one_hot([2, 0], 3), tensor![[0, 0, 1], [1, 0, 0]]);
    assert_eq!(longest(tensor![["a", "abc"], ["ab", ""]].map(|word| word.to_string())), tensor![3, 2]);
    let (x, gain) = (tensor![[1.0]], [1.0]);
    assert!(explain!(rms_norm(&x, gain, 0.0)).to_string().contains("scale"));
}

#[test]
fn writing_to_existing_tensors() {
    let (mut x, mut out, mut value) = (tensor![[1.0, 3.0], [2.0, 8.0]], Tensor::zeros([2, 2]), 0.0);
    centre(&mut x);
    rms_norm::call_into(&mut out.view_mut().into_permuted([1, 0]), &x, [1.0, 2.0], 0.0);
    assert_eq!(out, tensor![[-1.0, -1.0], [2.0, 2.0]]);
    dot::call_into(&mut value, [1.0, 2.0], [4.0, 1.0]);
    let mut totals = tensor![0.0, 0.0];
    smooth::call_into((&mut out, &mut totals), &x, Tensor::full([], 0.5), [1, 2]);
    assert_eq!((value, out, totals), (3.0, tensor![[-1.0, 0.5], [-3.0, 1.5]], tensor![-0.5, -0.75]));
}

#[test]
fn sizes_must_agree() {
    let (x, mut short) = (Tensor::<f32, R2>::ones([2, 3]), Tensor::zeros([2, 2]));
    let error = |result: Result<Tensor<f32, R2>, tensor::Error>| result.unwrap_err().to_string();
    assert_panics(
        || rms_norm(&x, [1.0; 4], 0.0),
        "rms_norm: `gain: [T; D]` has shape [4], but `D` is 3 in `x: [T; ..., D]`",
    );
    assert!(error(rms_norm::try_call(&x, x.view().into_dyn(), 0.0)).ends_with("has shape [2, 3], but needs rank 1"));
    assert_panics(
        || rms_norm::call_into(&mut short, &x, [1.0; 3], 0.0),
        "rms_norm: the result `[T; ..., D]` has shape [2, 2], but `D` is 3 in `x: [T; ..., D]`",
    );
    assert_panics(|| cross([1, 2], [1, 2]), "cross: `a: [i32; ..., 3]` has shape [2], but needs 3 for `3`");
    let unequal = cross::try_call(tensor![[1, 2, 3]], [1, 2, 3]).unwrap_err().to_string();
    assert!(unequal.contains("`...` is [1] in `a: [i32; ..., 3]`, and nothing is broadcast"), "{unequal}");
    assert!(too_short::try_call([1.0, 2.0]).unwrap_err().to_string().contains("the result `[f32; N]` has shape [1]"));
}

#[test]
fn gives_a_var_if_any_argument_is_one() {
    for device in Device::all() {
        let mut rng = Rng::seed(1);
        let mut leaf = |shape: &[usize]| rng.uniform(shape, -1.0..1.0).to(device).unwrap().require_grad();
        let mut leaves: Vec<Var<f64>> = vec![leaf(&[2, 2, 3]), leaf(&[3]), leaf(&[])];
        let lengths = tensor![[1, 2], [3, 4]].to(device).unwrap();
        let layers = |leaves: &Vec<Var<f64>>| {
            let (y, total) = smooth(rms_norm(&leaves[0], &leaves[1], 0.1), &leaves[2], &lengths);
            y.sum() * total.sum() + dot([1.0, 2.0, 3.0], &leaves[1])
        };
        check_gradients(&mut leaves, layers).unwrap();
        let _: Var<f64, R1> = rms_norm([1.0, 2.0, 3.0], &leaves[1], 0.1);
    }
}

#[test]
fn a_returned_temporary_is_rounded_once() {
    let ones = Tensor::<f16, R1>::ones([4000]);
    assert_eq!(running_sum(&ones)[[3999]], f16::from_f32(4000.0));
    let ones = ones.require_grad();
    let totals = running_sum(&ones);
    assert_eq!(totals.value()[[3999]], f16::from_f32(4000.0));
    assert_eq!(totals.sum().backward().get(&ones).unwrap()[[0]], f16::from_f32(4000.0));
}
