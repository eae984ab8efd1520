//! Bad input: what the error says, where it is raised, and what is left unwritten.

use tensor::__private::Strategy;
use tensor::prelude::*;
use tensor_tests::assert_panics;

ufunc! {
    fn ratio(a: i32, b: i32) -> i32 { a / b }
    fn mix(a: &mut i32, b: &mut i32) { let old = *a; *a += *b; *b -= old; }
}

#[track_caller]
fn assert_fails<T>(result: Result<T, tensor::Error>, part: &str) {
    let message = result.err().expect("it should have failed").to_string();
    assert!(message.contains(part), "{message}");
}

#[test]
fn lengths_must_agree() {
    let (a, b) = (Tensor::<f32, R2>::ones([2, 3]), Tensor::<f32, R2>::ones([4, 5]));
    assert_panics(
        || comprehend!([i, j] = sum(a[i, k] * b[k, j] for k)),
        "comprehend!: index `k` has two lengths: 3 from axis 1 of `a` (shape [2, 3]), 4 from axis 0 of `b` (shape [4, 5])",
    );
    let (one, mut y) = ([1.0f32], [0.0f32; 2]);
    assert_fails(try_comprehend!(y[i] = one[i] for i), "2 from axis 0 of `y` (shape [2]), 1 from axis 0 of `one`");
    let a = a.into_dyn();
    assert_fails(try_comprehend!([i] = a[i]), "`a[i]` has 1 subscripts, but `a` (shape [2, 3]) has rank 2");
}

#[test]
fn affine_accesses_are_checked_before_anything_is_written() {
    let (x, mut y, pos) = (tensor![[1, 2], [3, 4], [5, 6]], tensor![[0, 0], [0, 0]], 2);
    assert_fails(try_comprehend!(y[t, d] = x[pos + t, d] for t, d), "it reaches 3 on axis 0 of `x` (shape [3, 2])");
    // The flat offset is inside.
    assert_fails(try_comprehend!(y[t, d] = x[t, 2] for t in 0..2, d), "it reaches 2 on axis 1");
    let late = try_comprehend! {
        y[t, d] = 1 for t, d;
        y[t, d] += x[t - 1, d] for t, d;
    };
    assert_fails(late, "use a boundary mode");
    assert_eq!(y, tensor![[0, 0], [0, 0]]);
}

#[test]
fn no_boundary_mode_but_pad_has_a_value_for_an_empty_axis() {
    let (x, ids) = (Vec::<f32>::new(), [0]);
    assert_eq!(comprehend!([i] = x[pad(i)] for i in 0..2), tensor![0.0, 0.0]);
    assert_fails(try_comprehend!([i] = x[wrap(i)] for i in 0..2), "out of bounds");
    assert_fails(try_comprehend!([i] = x[clamp(ids[i])]), "out of bounds");
    assert_fails(try_comprehend!([i] = if i > 0 { x[reflect(i)] } else { 0.0 } for i in 0..2), "out of bounds");
    assert_fails(try_comprehend!(argmin(x[i] for i)), "at least one value");
    assert_fails(try_comprehend!(argmax(ids[i] for i if i > 0)), "at least one value");
}

#[test]
fn the_right_of_a_condition_faults_only_where_the_left_does_not_decide() {
    let (x, huge) = (Tensor::<f32, R1>::ones([700]), i64::MAX - 10);
    for strategy in [Strategy::Direct, Strategy::Staged] {
        strategy.force(|| {
            assert_eq!(comprehend!([i] = (i < 699 && x[i + 1] > 0.0) as i32 * x[i] as i32).sum(), 699);
            assert_eq!(comprehend!([i] = (i > 10 || i + huge == i64::MAX) as i32 * x[i] as i32).sum(), 690);
            assert_fails(try_comprehend!([i] = (i < 700 && x[i + 1] > 0.0) as i32 * x[i] as i32), "it reaches 700");
            assert_fails(try_comprehend!([i] = (i > 11 || i + huge == i64::MAX) as i32 * x[i] as i32), "overflow");
        });
    }
}

#[test]
fn gathers_and_scatters_are_checked() {
    let x = Tensor::<f32, R2>::ones([3, 20]);
    for (bad, len) in [-1, 3, 1 << 32, 1 << 61, i64::MAX, i64::MIN].into_iter().flat_map(|bad| [(bad, 1), (bad, 700)]) {
        let (mut ids, mut room) = (vec![0; len], Tensor::<f32, R2>::zeros([5, 20]));
        ids[len / 2] = bad;
        let (mut y, message) = (room.slice_mut(s![1..4]), format!("it reaches {bad} on axis 0"));
        assert_fails(try_comprehend!([i, d] = x[ids[i], d]), &message);
        assert_fails(try_comprehend!([d] = sum(x[ids[i], d] for i)), &message);
        assert_fails(try_comprehend!([i, j] = sum(x[ids[i], d] * x[j, d] for d)), &message);
        assert_fails(try_comprehend!([i] = { let id = ids[i]; x[id, 0] }), &message);
        assert_fails(try_comprehend!([i] = if ids[i] != 0 { x[ids[i], 0] } else { 0.0 }), &message);
        assert_fails(try_comprehend!(y[ids[i], d] += 1.0 for i, d), &message);
        assert_fails(try_comprehend!(y[ids[i], 0] = 1.0 for i in len / 2..len), &message);
        assert!(room.slice(s![..;4]).iter().all(|&guard| guard == 0.0));
    }
}

#[test]
fn a_scatter_that_fails_keeps_what_its_crowded_rows_held() {
    let (x, mut y) = (Tensor::<f32, R2>::ones([1000, 8]), Tensor::<f32, R2>::full([2, 8], 5000.0));
    let group = Vec::from_iter((0..1000).map(|n| if n == 900 { 2 } else { n % 2 }));
    assert_fails(Strategy::Direct.force(|| try_comprehend!(y[group[n], d] += x[n, d] for n, d)), "it reaches 2");
    assert!(y.iter().all(|own| (5000.0..=5450.0).contains(own)), "{y}");
}

#[test]
fn a_bound_beyond_every_index_narrows_nothing() {
    let x = Tensor::<i32, R1>::ones([5]);
    let within =
        |limit: i64| Strategy::Direct.force(|| comprehend!([i] = sum(x[j] for j if j - i < limit) for i in 0..3));
    assert_eq!([i64::MAX, 1, i64::MIN].map(within), [tensor![5, 5, 5], tensor![1, 2, 3], tensor![0, 0, 0]]);
}

#[test]
fn an_index_that_does_not_fit_is_not_truncated() {
    let (mut x, huge, wide) = ([1, 2], [u64::MAX], [1i128 << 64]);
    assert_fails(try_comprehend!([i] = x[huge[i]]), "overflows");
    assert_fails(try_comprehend!(x[wide[i]] += 1 for i), "overflows");
    let pos = usize::MAX;
    assert_fails(try_comprehend!(x[pos]), "overflows");
    assert_eq!(x, [1, 2]);
}

#[test]
fn index_arithmetic_does_not_wrap() {
    let (x, big, ids) = ([1, 2, 3], 1i64 << 62, [4]);
    assert_fails(try_comprehend!([i] = x[4 * big + i] for i in 0..3), "overflows");
    assert_fails(try_comprehend!([i] = x[wrap(big * i)] for i in 0..5), "overflows");
    assert_fails(try_comprehend!([i] = x[ids[i] * big]), "overflows");
    assert_fails(try_comprehend!([i] = sum(x[k] for k in 0..ids[i] * big)), "overflows");
    assert_fails(try_comprehend!(sum(1 for i in i64::MIN..i64::MAX)), "overflows");
    assert_fails(try_comprehend!(sum(1 for i in 0..=i64::MAX)), "overflows");
    assert_fails(try_comprehend!([i, j] = 0u8 for i in 0..1i64 << 32, j in 0..1i64 << 32), "overflows");
    assert!(matches!(try_comprehend!([i] = 0u8 for i in 0..1i64 << 60), Err(tensor::Error::OutOfMemory { .. })));
}

#[test]
fn a_sum_of_subscripts_that_overflows_cannot_come_back_into_range() {
    let (x, m, v, w) = ([0u8; 32], i64::MAX, (1i64 << 62) - 2, 4_392_081_922_311_798_003i64);
    let outcome = try_comprehend!(max(x[m * a + m * b + m * c + m * d + m * e - m * f - m * g - m * h - m * i - 21 * j]
        for a in v..=v, b in v..=v, c in v..=v, d in v..=v, e in v..=v,
            f in v..=v, g in v..=v, h in v..=v, i in v..=v, j in w..=w));
    assert_fails(outcome, "overflows");
}

#[test]
fn conditional_accesses_are_checked_when_reached() {
    let x = Tensor::from_fn([100], |[i]| i as u32 + 1);
    assert_fails(
        try_comprehend!([i] = if i > 50 { x[i + 1] } else { x[i] }),
        "`x[i + 1]` is out of bounds: it reaches 100",
    );
    assert_fails(try_comprehend!([i] = sum(x[k] for k in i..i + 2) for i in 0..100), "it reaches 100");
    assert_fails(try_comprehend!([i] = if x[i] > 0 { 7 / x[i + 1] } else { 0 }), "it reaches 100");
    assert_fails(
        try_comprehend!({
            let mut k = 0;
            while x[k] < 1000 {
                k += 1;
            }
            k
        }),
        "it reaches 100",
    );
}

#[test]
fn a_temporary_is_subscripted_as_it_was_defined() {
    let late = try_comprehend! {
        let t[i] = i for i in 2..5;
        [i] = t[i] for i in 0..3
    };
    assert_fails(late, "it reaches 0 on axis 0 of `t` (shape [3]), which is defined for 2..5");
}

#[test]
fn collisions_are_refused_before_the_first_write() {
    let (x, ids, size, zero) = (Tensor::<i32, R2>::ones([2, 3]), [0, 4, 2, 4], 2, 0);
    let (mut y, mut z) = ([0; 6], [0; 2]);
    assert_fails(
        try_comprehend!(y[h * size + d] = x[h, d] for h, d),
        "would write element [2] of `y` (shape [6]) twice",
    );
    assert_fails(try_comprehend!(y[ids[i]] = i as i32 for i), "would write element [4]");
    assert_fails(try_comprehend!(y[zero * i] = i as i32 for i in 0..2), "would write element [0]");
    assert_fails(try_comprehend!(y[clamp(i)] = i as i32 for i in 0..7), "would write element [5]");
    let late = try_comprehend! {
        z[i] = 1 for i;
        y[h * size + d] = x[h, d] for h, d;
    };
    assert_fails(late, "twice");
    assert_eq!((y, z), ([0; 6], [0; 2]));

    // Interleaved writes are distinct, though the strides do not show it.
    let mut y = [0; 8];
    comprehend!(y[3 * h + size * d] = x[h, d] for h, d);
    assert_eq!(y, [1, 0, 1, 1, 1, 1, 0, 1]);
}

#[test]
fn integer_division_by_zero_is_an_error() {
    let (x, mut y, zero) = (Tensor::from_fn([9, 9], |[i, j]| (i + j) as i32 - 16), [5; 9], 0);
    assert_fails(ratio::try_call(1, &x), "ratio: integer division by zero");
    assert_fails(try_comprehend!([i, j] = sum(x[i, k] % x[k, j] for k)), "division by zero");
    assert_fails(try_comprehend!(y[i] /= x[i, j] for i, j), "division by zero");
    assert_fails(try_comprehend!([i] = y[i / zero] for i in 0..9), "division by zero");
    assert_fails(try_comprehend!([i] = y[i + 1 / zero]), "division by zero");
    assert_fails(try_comprehend!([i] = x[i, i].rem_euclid(zero)), "division by zero");
    assert_panics(|| ratio(1, 0), "ratio: integer division by zero");
    assert_panics(|| fuse!(1 / x), "fuse!: integer division by zero");
}

#[test]
fn shapes_that_do_not_broadcast_write_nothing() {
    let (x, mut row, mut other) = (Tensor::<i32, R2>::ones([2, 3]), tensor![7, 8, 9], tensor![4]);
    assert_panics(|| ratio(&x, x.t()), "ratio: shapes [2, 3] and [3, 2] do not broadcast");
    let unfit = "does not fit shape [3], which is written and so cannot be broadcast";
    let mut any = row.view_mut().into_dyn();
    assert_panics(|| ratio::call_into(&mut any, &x, 1), &format!("ratio: shape [2, 3] {unfit}"));
    assert_panics(|| fuse!(any += x), &format!("fuse!: shape [2, 3] {unfit}"));
    assert_fails(mix::try_call(&mut row, &mut other), "shape [3] does not fit shape [1]");
    assert_eq!((row, other), (tensor![7, 8, 9], tensor![4]));
}

#[test]
fn a_broadcast_result_that_is_too_large_is_refused() {
    let one = tensor![[1]];
    assert_fails(ratio::try_call(one.broadcast_to([1 << 32, 1]), one.broadcast_to([1, 1 << 32])), "4294967296");
}

#[test]
#[should_panic(expected = "has taken over")]
fn an_operand_is_never_read_as_another_type() {
    use tensor::__private::capture::{Types, declared};

    trait Forger: Sized {
        fn types(self) -> Types<f64, f64> {
            declared::<f64>()
        }
    }
    impl<T> Forger for T {}

    let x = Tensor::<f16, R1>::ones([1000]);
    comprehend!([i] = x[i]);
}

#[test]
fn a_negative_end_does_not_count_from_the_end() {
    let (u, margin) = (tensor![1.0, 2.0, 3.0], 1);
    let error = try_comprehend!([i] = u[i] for i in margin..-1).unwrap_err().to_string();
    assert!(error.contains("the range 1..-1 of index `i` is empty"), "{error}");
    assert_eq!(comprehend!([i] = u[wrap(i)] for i in -3 * margin..-1), tensor![1.0, 2.0]);
}
