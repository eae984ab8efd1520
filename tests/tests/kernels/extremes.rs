//! Valid input that libraries are known to get wrong.

use tensor::prelude::*;

#[test]
fn empty_axes_broadcast_and_multiply() {
    let (none, one) = (Tensor::<f32, R1>::zeros([0]), tensor![1.0f32]);
    assert_eq!(fuse!(none + one).shape(), [0]);
    let (a, b, mut c) = (Tensor::<f32, R2>::ones([2, 0]), Tensor::<f32, R2>::ones([0, 3]), tensor![[7.0f32; 3]; 2]);
    comprehend!(c[i, j] = sum(a[i, k] * b[k, j] for k) for i, j);
    assert_eq!(c, tensor![[0.0; 3]; 2]);
}

#[test]
fn empty_reductions_give_their_identities() {
    let (x, n, flags) = (Vec::<f32>::new(), Vec::<i32>::new(), Vec::<bool>::new());
    assert_eq!(comprehend!([] = prod(x[i] for i)).item(), 1.0);
    assert_eq!(comprehend!(logsumexp(x[i] for i)), f32::NEG_INFINITY);
    assert_eq!((comprehend!(min(n[i] for i)), comprehend!(max(n[i] for i))), (i32::MAX, i32::MIN));
    assert_eq!((comprehend!(all(flags[i] for i)), comprehend!(any(flags[i] for i))), (true, false));
    assert!(comprehend!(mean(x[i] for i)).is_nan());
    let scale = f32::INFINITY;
    assert_eq!(comprehend!(sum(scale * x[i] * x[i] for i)), 0.0);
}

#[test]
fn a_broadcast_batch_is_multiplied() {
    let (ones, b) = (Tensor::<f32, R3>::ones([1, 32, 32]), Tensor::<f32, R3>::ones([32, 32, 32]));
    let a = ones.broadcast_to([32, 32, 32]);
    assert_eq!(comprehend!([s, i, j] = sum(a[s, i, k] * b[s, k, j] for k)), Tensor::full([32, 32, 32], 32.0));
}

#[test]
fn a_product_with_long_rows_overwrites_nan() {
    let wide = Tensor::from_fn([64, 1792], |[i, k]| ((i + 3 * k) % 5) as f32);
    let (a, b) = (wide.slice(s![.., ..256]), Tensor::from_fn([9, 256], |[j, k]| ((j * k) % 3) as f32));
    let mut c = Tensor::full([9, 64], f32::NAN);
    comprehend!(c[j, i] = sum(a[i, k] * b[j, k] for k) for i, j);
    assert_eq!(c, Tensor::from_fn([9, 64], |[j, i]| (0..256).map(|k| a[[i, k]] * b[[j, k]]).sum()));
}

#[test]
fn without_overflow_checks_integer_products_are_exact_or_wrap() {
    tensor::__private::unchecked(|| {
        let (x, y) = ([i32::MAX, i32::MAX - 1], [i32::MAX, i32::MIN]);
        assert_eq!(comprehend!(sum(x[i] * y[i] for i)), 1);
        let (a, b) = (Tensor::from_fn([9, 2], |[_, k]| x[k] as i64), Tensor::from_fn([2, 17], |[k, _]| y[k] as i64));
        assert_eq!(comprehend!([i, j] = sum(a[i, k] * b[k, j] for k)), Tensor::full([9, 17], 1));
        assert_eq!(comprehend!(sum(x[i] for i)), -3);

        let (large, ones, two) = ([i32::MAX / 2; 2], [1; 2], 2);
        assert_eq!(comprehend!(sum(two * large[i] * ones[i] for i)), -4);
    });
}

#[test]
fn a_constant_factor_of_a_product_has_any_type_that_multiplies() {
    let (x, z, i) = (tensor![1.0f32, 2.0], tensor![Complex::new(1.0f32, 1.0); 2], Complex::new(0.0f32, 1.0));
    assert_eq!(comprehend!(sum(0.5 * x[k] * 4.0 * x[k] for k)), 10.0);
    assert_eq!(comprehend!(sum(i * x[k] * x[k] for k)), Complex::new(0.0, 5.0));
    assert_eq!(comprehend!(sum(z[k] * x[k] * 2.0 for k)), Complex::new(6.0, 6.0));
    let (untyped, n) = (tensor![1.0, 2.0], [3u64, 4]);
    assert_eq!(comprehend!(sum(5.0 * untyped[k] * untyped[k] for k).sqrt()), 5.0);
    assert_eq!(comprehend!(sum(2 * n[k] * n[k] for k)), 50);
}

#[test]
fn scopes_ranges_and_identities() {
    let (a, b) = (tensor![1.0, 2.0], tensor![1, 2, 3, 4, 5]);
    assert_eq!(comprehend!(sum(a[i] * a[i] for i) + 1.0), 6.0);
    assert_eq!(comprehend!([i, j] = b[i] + b[j + 3]), Tensor::from_fn([5, 2], |[i, j]| (i + j + 5) as i32));
    assert_eq!(comprehend!(max(-a[i] for i)), -1.0);
    assert!(comprehend!(all(b[i] > 0 for i)));

    let (mut c, w, h) = ([0; 4], [1, 2], [1, 2, 3]);
    comprehend!(c[j + k] += w[j] * h[k] for j, k);
    assert_eq!(c, [1, 4, 7, 6]);
}

#[test]
fn nan_wins_and_survives() {
    let x = tensor![1.0, f32::NAN, 3.0];
    assert!(comprehend!(max(x[i] for i)).is_nan());
    assert_eq!(comprehend!(argmax(x[i] for i)), 1);
    assert!(fuse!(x.clamp(0.0, 2.0))[1].is_nan());
}

#[test]
fn long_sums_stay_accurate() {
    let (ones, halves) = (Tensor::<f32, R1>::ones([2]), Tensor::<f16, R1>::ones([4096]));
    let x = ones.broadcast_to([20_000_000, 2]);
    assert_eq!(comprehend!([j] = mean(x[i, j] for i)), tensor![1.0, 1.0]);
    assert_eq!(comprehend!(sum(halves[i] for i)), 4096.0);
}

#[test]
fn far_subscripts_with_boundary_modes() {
    let (x, far) = (tensor![1, 2, 3], [i64::MIN, i64::MAX]);
    assert_eq!(comprehend!([i] = x[pad(far[i])] + 10 * x[clamp(far[i])] + 100 * x[wrap(far[i])]), tensor![210, 230]);
    assert_eq!(comprehend!([i] = x[reflect(far[i])]), tensor![1, 2]);
    let (start, stride) = (1i64 << 60, 1i64 << 59);
    assert_eq!(comprehend!([i] = x[i - start] for i in start..start + 3), x);
    assert_eq!(comprehend!([i, j] = x[pad(stride * i + j)] for i in -1..2, j in 0..2), tensor![[0, 0], [1, 2], [0, 0]]);
}

#[test]
fn a_subscript_may_be_a_block() {
    let (x, mut y) = (tensor![1, 2, 3], [0; 5]);
    comprehend!(y[{ let k = 2 - i; k * k }] = x[i] for i);
    assert_eq!(y, [3, 2, 0, 0, 1]);
    comprehend!(y[argmax(x[k] * (i - 1) as i32 for k)] += 10 for i in 0..3);
    assert_eq!(y, [23, 2, 10, 0, 1]);
}

/// These sizes use threads without being made to.
#[test]
fn large_kernels_give_the_same_bits_on_any_number_of_threads() {
    let x = Tensor::from_fn([224, 224], |[i, j]| ((i * 31 + j * 17) % 101) as f32 / 101.0 - 0.5);
    let run = |threads: usize| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let plan = explain!([i, j] = sum(x[i, k] * x[k, j] for k)).to_string();
            assert!(plan.contains(&format!("threads: {threads}")), "{plan}");
            (
                comprehend!([i, j] = sum(x[i, k] * x[k, j] for k)),
                comprehend!(sum((x[i, j] - x[k, j]).exp() for i, j, k in 0..8)),
            )
        })
    };
    assert_eq!(run(1), run(2));
}
