//! `tensor::linalg`. Factors that are not unique are checked by what they multiply to.

use tensor::linalg::*;
use tensor::prelude::*;
use tensor_tests::layout::Kind;
use tensor_tests::{Value, devices};

use crate::recorded::{Array, Case, array, cases, layouts};

fn adjoint(x: &Array) -> Array {
    x.t().map(|z| z.conj())
}

/// `x`, with each column times its element of `values`.
fn stretched(x: &Array, values: &Array) -> Array {
    x * &values.unsqueeze(-2)
}

fn check_orthonormal(case: &Case, columns: &Array, tolerance: f64) {
    let gram = adjoint(columns).matmul(columns);
    let identity = Tensor::eye(gram.shape()[gram.rank() - 1]).broadcast_to(gram.shape()).to_owned();
    case.compare(&gram, &identity, tolerance);
}

fn check<T: Field + Value>(case: &Case, place: (Kind, Device), tolerance: f64) {
    let (mut a, mut b) = (case.placed::<T>(0, place), case.placed::<T>(case.arguments.len() - 1, place));
    let (a, b, given) = (a.view(), b.view(), &case.arguments[case.arguments.len() - 1]);
    let compare = |ours: &Array, expected: &Array| case.compare(ours, expected, tolerance);
    let results = match &case.function[..] {
        "solve" => vec![array(&solve(&a, &b).unwrap())],
        "lstsq" => vec![array(&lstsq(&a, &b).unwrap())],
        "inv" => vec![array(&inv(&a).unwrap())],
        "matrix_power" => vec![array(&matrix_power(&a, case.number(1) as i64).unwrap())],
        "cholesky" => vec![array(&cholesky(&a).unwrap())],
        "det" => {
            let (sign, logarithm) = slogdet(&a).unwrap();
            vec![array(&det(&a).unwrap()), array(&sign), array(&logarithm)]
        }
        "eigh" => {
            let (values, vectors) = eigh(&a).map(|(values, vectors)| (array(&values), array(&vectors))).unwrap();
            check_orthonormal(case, &vectors, tolerance);
            compare(&given.matmul(&vectors), &stretched(&vectors, &values));
            compare(&array(&eigvalsh(&a).unwrap()), &values);
            vec![values]
        }
        "eig" => {
            let (values, vectors) = eig(&a).map(|(values, vectors)| (array(&values), array(&vectors))).unwrap();
            compare(&given.matmul(&vectors), &stretched(&vectors, &values));
            let lengths = adjoint(&vectors).matmul(&vectors).diagonal_at(0, -2, -1).to_owned();
            compare(&lengths, &lengths.ones_like());
            let sorted = |mut values: Array| {
                let (len, key) = (given.shape()[given.rank() - 1].max(1), |z: &Complex<f64>| z.re + 0.123 * z.im);
                values
                    .as_mut_slice()
                    .unwrap()
                    .chunks_mut(len)
                    .for_each(|row| row.sort_by(|a, b| key(a).total_cmp(&key(b))));
                values
            };
            let expected = sorted(case.results[0].clone());
            compare(&sorted(array(&eigvals(&a).unwrap())), &expected);
            return compare(&sorted(values), &expected);
        }
        "qr" => {
            let [thin, full] = [qr(&a), qr_full(&a)].map(|pair| pair.map(|(q, r)| (array(&q), array(&r))).unwrap());
            for (q, r) in [&thin, &full] {
                check_orthonormal(case, q, tolerance);
                compare(&q.matmul(r), given);
                assert_eq!(r.triu(0), *r);
            }
            assert_eq!(full.1.shape(), given.shape());
            Vec::from_iter(case.results.iter().map(|_| thin.1.map(|z| z.norm().into())))
        }
        "svd" => {
            let values = array(&svdvals(&a).unwrap());
            let count = values.shape()[values.rank() - 1];
            for (is_full, factors) in [(false, svd(&a)), (true, svd_full(&a))] {
                let (u, s, v) = factors.map(|(u, s, vh)| (array(&u), array(&s), adjoint(&array(&vh)))).unwrap();
                compare(&s, &values);
                let [u, v] = [u, v].map(|x| {
                    check_orthonormal(case, &x, tolerance);
                    assert_eq!(x.shape()[x.rank() - 1], if is_full { x.shape()[x.rank() - 2] } else { count });
                    x.slice_axis(-1, ..count).to_owned()
                });
                compare(&stretched(&u, &s).matmul(&adjoint(&v)), given);
            }
            vec![values, array(&matrix_rank(&a).unwrap()), array(&pinv(&a).unwrap())]
        }
        function => panic!("nothing runs {function}"),
    };
    case.check(&results, tolerance);
}

#[test]
fn real_and_complex_in_every_layout() {
    let real = cases(include_str!("recorded/real_matrices.jsonl"));
    let complex = cases(include_str!("recorded/complex_matrices.jsonl"));
    for place in layouts() {
        real.iter().for_each(|case| check::<f64>(case, place, 1e-11));
        real.iter().for_each(|case| check::<f32>(case, place, 1e-3));
        complex.iter().for_each(|case| check::<Complex<f64>>(case, place, 1e-11));
    }
}

#[test]
fn results_go_to_the_operands_device() {
    for device in devices() {
        let [a, b] =
            [tensor![[2.0f64, 0.0], [0.0, 4.0]], tensor![[2.0, 2.0], [4.0, 8.0]]].map(|x| x.to(device).unwrap());
        let x = solve(&a, &b.t()).unwrap();
        assert_eq!((x.device(), &x), (device, &tensor![[1.0, 2.0], [0.5, 2.0]]));
        assert!(matches!(solve(&a, &tensor![1.0, 2.0]), Err(tensor::Error::Device { .. })));
    }
}

fn random(rng: &mut fastrand::Rng, shape: [usize; 2]) -> Tensor<f64, R2> {
    Tensor::from_fn(shape, |_| f64::from(rng.i32(-9..10)))
}

#[test]
fn every_singular_matrix_is_refused_whatever_its_units() {
    let mut rng = fastrand::Rng::with_seed(0);
    for n in (0..600).map(|round| 2 + round % 12).chain([70]) {
        let singular = random(&mut rng, [n, n - 1]).matmul(&random(&mut rng, [n - 1, n]));
        let regular = random(&mut rng, [n, n]) + Tensor::eye(n) * 0.37;
        let units = Vec::from_iter((0..2 * n).map(|_| 2f64.powi(rng.i32(-20..20))));
        let scaled = |a: &Tensor<f64, R2>| Tensor::from_fn([n, n], |[i, j]| a[[i, j]] * units[i] * units[n + j]);
        assert!(inv(&singular).is_err() && inv(&singular.map(|&x| x as f32)).is_err(), "{singular}");
        assert!(inv(&scaled(&singular)).is_err(), "{}", scaled(&singular));
        assert!(inv(&regular).is_ok() && inv(&scaled(&regular)).is_ok(), "{}", scaled(&regular));
    }
    assert!(inv(&random(&mut rng, [200, 200]).map(|&x| x as f32)).is_ok());
    for _ in 0..3000 {
        // Its determinant is a whole number.
        let sparse = Tensor::from_fn([5, 5], |_| if rng.bool() { 0.0 } else { f64::from(rng.i32(-3..4)) });
        assert_eq!(inv(&sparse).is_err(), det(&sparse).unwrap().item().abs() < 0.5, "{sparse}");
    }
    // Its condition number is 10^13.
    assert!(inv(&Tensor::from_fn([10, 10], |[i, j]| 1.0 / (i + j + 1) as f64)).is_ok());
}

#[test]
fn huge_and_tiny_matrices_scale_their_results() {
    let (a, b) = (tensor![[4.0f64, 1.0, 0.5], [1.0, 3.0, -1.0], [0.5, -1.0, 5.0]], tensor![1.0, 2.0, 3.0]);
    for scale in [1e-290, 1e290] {
        let (scaled, back) = (&a * scale, |x: &Tensor<f64, R1>| x / scale);
        assert_close!(solve(&scaled, &(&b * scale)).unwrap(), solve(&a, &b).unwrap());
        assert_close!(lstsq(&scaled, &(&b * scale)).unwrap(), solve(&a, &b).unwrap());
        assert_close!(back(&svdvals(&scaled).unwrap()), svdvals(&a).unwrap());
        assert_close!(back(&eigvalsh(&scaled).unwrap()), eigvalsh(&a).unwrap());
        assert_close!(qr(&scaled).unwrap().1 / scale, qr(&a).unwrap().1);
        assert_close!(cholesky(&scaled).unwrap() / scale.sqrt(), cholesky(&a).unwrap());
        assert_close!(slogdet(&scaled).unwrap().1.item(), det(&a).unwrap().item().ln() + 3.0 * scale.ln());
    }
    let spread = Tensor::from_fn([4, 4], |[i, j]| if i == j { [1e200, -1e200, 1e-200, 1e-200][i] } else { 0.0f64 });
    assert_close!(det(&spread).unwrap().item(), -1.0);
}

#[test]
fn subnormal_matrices_keep_their_digits() {
    let (a, scale) = (tensor![[2.0f64, 1.0], [1.0, 3.0]], 1e-310);
    let tiny = &a * scale;
    assert_close!(qr(&tiny).unwrap().1.map(|r| r / scale), qr(&a).unwrap().1);
    assert_close!(slogdet(&tiny).unwrap().1.item(), 5f64.ln() + 2.0 * scale.ln());
    assert_close!(lstsq(&tiny, &tiny).unwrap(), Tensor::eye(2));
}

#[test]
fn eigenvalues_do_not_depend_on_units() {
    let mut rng = fastrand::Rng::with_seed(3);
    for n in 2..12 {
        let half = random(&mut rng, [n, n]);
        let (symmetric, units) = (&half + half.t(), Vec::from_iter((0..n).map(|_| 10f64.powi(rng.i32(-30..30)))));
        let a = Tensor::from_fn([n, n], |[i, j]| symmetric[[i, j]] * units[i] / units[j]);
        let (expected, (values, vectors)) = (eigvalsh(&symmetric).unwrap(), eig(&a).unwrap());
        for values in [&values, &eigvals(&a).unwrap()] {
            assert_close!(values.map(|z| z.re).sort(0), expected, rtol = 0.0, atol = 1e-11);
        }
        for (value, vector) in values.iter().zip(vectors.axis_iter(1)) {
            let own = Tensor::from_fn([n], |[i]| vector[i].re / units[i]);
            let own = &own / own.abs().max();
            assert_close!(symmetric.matmul(&own), &own * value.re, rtol = 0.0, atol = 1e-9);
        }
    }
}

#[test]
fn the_upper_triangle_may_hold_anything() {
    let a = tensor![[2e-20f64, 1e-20], [1e-20, 3e-20]];
    for rubbish in [f64::NAN, 1e300] {
        let mut lower = a.clone();
        lower[[0, 1]] = rubbish;
        assert_eq!(eigh(&lower).unwrap(), eigh(&a).unwrap());
        assert_eq!(eigvalsh(&lower).unwrap(), eigvalsh(&a).unwrap());
        assert_eq!(cholesky(&lower).unwrap(), cholesky(&a).unwrap());
    }
}

#[test]
fn right_sides_share_their_matrixs_factors() {
    let mut rng = fastrand::Rng::with_seed(4);
    let (a, b) = (random(&mut rng, [6, 3]).into_shape([2, 1, 3, 3]), random(&mut rng, [12, 2]).into_shape([4, 3, 2]));
    for x in [solve(&a, &b), lstsq(&a, &b)] {
        assert_close!(a.matmul(&x.unwrap()), b.broadcast_to([2, 4, 3, 2]));
    }
    let (a, b) = (random(&mut rng, [40, 40]), random(&mut rng, [50, 40]).into_shape([50, 40, 1]));
    let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    // The first call allocates the thread's buffer for products.
    let [_, bytes] =
        [(); 2].map(|()| alone.install(|| allocation_counter::measure(|| drop(solve(&a, &b).unwrap())).bytes_total));
    assert!(bytes < 25 * size_of::<[[f64; 40]; 40]>() as u64, "{bytes}");
}

#[test]
fn repeated_eigenvalues_have_true_eigenvectors() {
    fn vectors_of(a: Tensor<f64, R2>) -> Array {
        let (values, vectors) = eig(&a).map(|(values, vectors)| (array(&values), array(&vectors))).unwrap();
        let residuals = array(&a).matmul(&vectors) - stretched(&vectors, &values);
        assert!(residuals.iter().all(|z| z.norm() < 1e-11), "{a}");
        assert!(adjoint(&vectors).matmul(&vectors).diagonal().iter().all(|z| (z - 1.0).norm() < 1e-11), "{a}");
        vectors
    }
    let flags = |is_set: fn(usize, usize) -> bool| Tensor::from_fn([40, 40], |[i, j]| f64::from(is_set(i, j)));
    vectors_of(flags(|i, j| j == i + 1));
    vectors_of(flags(|i, j| i <= j));
    // This one is symmetric, so its vectors are a basis.
    assert_eq!(matrix_rank(&vectors_of(flags(|i, j| (i + j) % 2 == 1))).unwrap().item(), 40);
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        vectors_of(Tensor::from_fn([8, 8], |_| if rng.u8(..4) == 0 { f64::from(rng.i32(-1..2)) } else { 0.0 }));
    }
}

#[test]
fn large_matrices_and_batches() {
    let mut rng = fastrand::Rng::with_seed(1);
    let batch = random(&mut rng, [900, 3]).into_shape([300, 3, 3]) + Tensor::eye(3) * 0.37;
    assert_close!(inv(&batch).unwrap().matmul(&batch), Tensor::eye(3).broadcast_to([300, 3, 3]));
    // Past faer's thresholds for blocks, and of rank 40.
    let a = random(&mut rng, [150, 40]).matmul(&random(&mut rng, [40, 130]));
    let ((q, r), (u, s, vh)) = (qr(&a).unwrap(), svd(&a).unwrap());
    assert_close!(q.matmul(&r), a);
    assert_close!((u * s).matmul(&vh), a);
    assert_eq!(matrix_rank(&a).unwrap().item(), 40);
}

#[test]
fn a_long_batch_holds_little_beyond_its_results() {
    let batch = random(&mut fastrand::Rng::with_seed(2), [16_000, 2]).into_shape([8000, 2, 2]) + Tensor::eye(2) * 30.0;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let held = pool.install(|| allocation_counter::measure(|| drop(solve(&batch, &tensor![1.0, 2.0]).unwrap())));
    assert!(held.bytes_max < 600_000, "{held:?}");
    let mut flawed = batch.clone();
    flawed.index_axis_mut(0, 7000).fill(1.0);
    assert!(inv(&flawed).unwrap_err().to_string().contains("the matrix at [7000] is singular"));
    assert_eq!(inv(&Tensor::<f64, R3>::zeros([1 << 40, 0, 0])).unwrap().shape(), [1 << 40, 0, 0]);
}

#[test]
fn bad_input_names_its_cause() {
    fn message<V>(result: Result<V, tensor::Error>) -> String {
        result.err().expect("an error").to_string()
    }
    let (good, singular) = (Tensor::<f64, R2>::eye(3), Tensor::arange(1.0, 10.0, 1.0).into_shape([3, 3]));
    let (wide, b) = (Tensor::<f64, R2>::ones([2, 3]), tensor![1.0, 2.0, 3.0]);
    assert_eq!(message(solve(&singular, &b)), "solve: the matrix is singular to working precision");
    assert_eq!(message(inv(&good.zeros_like())), "inv: the matrix is singular to working precision");
    let batch = stack(0, [&good, &singular, &singular]);
    assert_eq!(message(inv(&batch)), "inv: the matrix at [1] is singular to working precision");
    assert_eq!(message(cholesky(&batch)), "cholesky: the matrix at [1] is not positive definite");
    assert_eq!(message(svd(&good.full_like(f64::NAN))), "svd: the matrix holds NaN or infinity");
    assert!(det(&good.full_like(f64::NAN)).unwrap().item().is_nan());
    assert_eq!(message(det(&wide)), "det: the matrices of shape [2, 3] are not square");
    assert_eq!(message(qr(&b)), "qr: shape [3] has fewer than two axes");
    assert_eq!(message(lstsq(&wide, &b)), "lstsq: a right side of shape [3] does not fit shape [2, 3]");
    assert_eq!(message(solve(&batch, &Tensor::ones([2, 3, 1]))), "solve: shapes [3] and [2] do not broadcast");
}
