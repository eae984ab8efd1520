//! Which form a call takes, and that remembered plans change nothing.

use rayon::ThreadPoolBuilder;
use tensor::__private::Strategy;
use tensor::prelude::*;

ufunc! {
    fn blend(a: f32, b: f32) -> f32 { 0.25 * a + b }
    fn decay(g: f32, w: &mut f32) { *w -= 0.5 * g; }
}

#[test]
fn small_calls_take_their_direct_forms() {
    let (a, v) = (Tensor::<f32, R2>::ones([3, 3]), Tensor::<f32, R1>::ones([3]));
    assert_eq!(explain!([i, j] = sum(a[i, k] * a[k, j] for k)).kernels(), ["direct"]);
    assert_eq!(explain!([i] = (v[i] - mean(v[j] for j)) * v[wrap(i + 1)]).kernels(), ["direct"]);
    assert_eq!(explain!(2.0 * a + v).kernels(), ["direct"]);
}

#[test]
fn elementwise_calls_are_explained() {
    let (x, mut y) = (Tensor::<f32, R2>::ones([300, 200]), Tensor::<f32, R2>::zeros([200, 300]));
    let t = x.t();
    for plan in [explain!(2.0 * t + y), explain!(fuse!(y += t)), explain!(blend(&t, &y)), explain!(decay(&t, &mut y))] {
        assert_eq!(plan.kernels(), ["map"], "{plan}");
        assert!(plan.to_string().contains("[200, 300]"), "{plan}");
    }
    assert_eq!(y.sum(), 0.0, "`explain!` runs nothing");
}

#[test]
fn a_temporary_is_stored_if_that_lowers_the_order_of_the_cost() {
    let a = Tensor::<f32, R2>::ones([40, 40]);
    let plan = explain!([i, l] = sum(sum(a[i, j] * a[j, k] for j).tanh() * a[k, l] for k));
    assert!(!plan.kernels().contains(&"direct"), "{plan}");
}

/// One call site, whose plans differ by shape, strides and the value of a coefficient.
fn site(x: &TensorRef<f32, R2>, step: usize) -> Vec<u32> {
    let y = comprehend!([i] = sum((x[i, step * k] - mean(x[i, j] for j)).powi(2) for k));
    y.iter().map(|value| value.to_bits()).collect()
}

#[test]
fn no_result_depends_on_earlier_calls_or_on_the_pool() {
    let x = Rng::seed(3).normal([700, 700], 0.0f32, 1.0);
    let cases = Vec::from_iter((1..=600).step_by(7).flat_map(|n| {
        let part = x.slice(s![..n, ..n]);
        [(part, 1), (part, 2), (part.t(), 1), (x.slice(s![..n, 3..n + 3]), 1)]
    }));
    let pool = |threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let (one, three) = (pool(1), pool(3));
    for (x, step) in cases.iter().step_by(5).chain(cases.iter().rev().step_by(9)) {
        // A new thread remembers no plan.
        let fresh = pool(1).install(|| site(x, *step));
        assert_eq!(one.install(|| site(x, *step)), fresh, "{:?}", x.shape());
        assert_eq!(three.install(|| site(x, *step)), fresh, "{:?}", x.shape());
    }
}

#[test]
fn a_thread_may_meet_more_shapes_than_it_remembers() {
    let x = Tensor::from_fn([1200], |[n]| n as i64);
    for n in (1..=1200).chain(1..=10) {
        let x = x.slice(s![..n]);
        assert_eq!(Strategy::Staged.force(|| comprehend!(sum(x[i] for i))), (n * (n - 1) / 2) as i64);
    }
}
