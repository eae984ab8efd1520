//! What is recorded, kept and freed.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tensor::autograd::{GradientCheck, check_gradients};
use tensor::optim::Adam;
use tensor::prelude::*;
use tensor_tests::assert_panics;

use crate::gradient;

#[test]
fn a_value_used_twice_gets_both_contributions() {
    let w = tensor![3.0].require_grad();
    let square = &w * &w;
    let y = &square * &square + &square;
    assert_eq!(gradient(&y, &w), [4.0 * 27.0 + 6.0]);
    // The graph is still there.
    assert_eq!(y.backward_with(&tensor![0.5]).get(&w).unwrap(), &tensor![57.0]);
    assert!(y.backward().get(&square).is_none());
}

#[test]
fn a_deep_graph_needs_no_deep_stack() {
    let run = || {
        let w = tensor![1.0].require_grad();
        let y = (0..100_000).fold(w.clone(), |y, _| y + &w);
        assert_eq!(gradient(&y, &w), [100_001.0]);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap();
}

#[test]
fn constants_have_no_gradient() {
    let (w, c) = (tensor![2.0].require_grad(), tensor![5.0].constant());
    let y = &w * w.detach() * no_grad(|| w.square()) * &c;
    assert_eq!(gradient(&y, &w), [40.0]);
    assert!(y.backward().get(&c).is_none() && !c.square().requires_grad());
    assert!(std::panic::catch_unwind(|| no_grad(|| panic!("inside"))).is_err());
    assert!(w.square().requires_grad());
}

#[test]
fn a_graph_keeps_the_values_that_it_saw() {
    let (mut w, mut x) = (tensor![2.0].require_grad(), tensor![3.0]);
    let y = fuse!(
        #[grad]
        w * w
            * x
    );
    w.value_mut().fill(10.0);
    x.fill(0.0);
    assert_eq!(gradient(&y, &w), [12.0]);
    no_grad(|| w -= 1.0);
    assert_eq!(gradient(&w.square(), &w), [18.0]);
}

#[test]
fn nothing_is_copied_or_computed_in_vain() {
    const BYTES: u64 = 8 << 16;
    let (w, plain) = (tensor![0.5].require_grad(), Tensor::<f64, R1>::ones(1 << 16));
    let constant = plain.clone().constant();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let tensors = |work: &(dyn Fn() -> Var<f64, R0> + Sync)| {
        pool.install(|| {
            drop(work().backward());
            allocation_counter::measure(|| drop(work().backward())).bytes_total / BYTES
        })
    };
    assert_eq!(tensors(&|| comprehend!(#[grad] sum(plain[i] + w[0] for i))), 0);
    assert_eq!(tensors(&|| comprehend!(#[grad] sum(plain[i] * w[0] for i))), 1);
    assert_eq!(tensors(&|| comprehend!(#[grad] sum(constant[i] * w[0] for i))), 0);
}

#[test]
fn a_given_gradient_is_read_where_it_lies() {
    let (w, plain) = (tensor![0.5].require_grad(), Tensor::<f64, R2>::ones([256, 256]));
    let given = Tensor::from_fn([256, 256], |[i, j]| f64::from(i < j));
    let (y, upper) = comprehend! { #[grad]
        let y[i, j] = plain[i, j] * w[0];
        let upper[i, j] = if i < j { plain[i, j] * w[0] } else { 0.0 };
        (y, upper)
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let (half, alone) = (255.0 * 128.0, comprehend!(#[grad] [i, j] = plain[i, j] * w[0]));
    pool.install(|| {
        assert_eq!(alone.backward_with(&given).get(&w).unwrap(), &tensor![half]);
        assert!(allocation_counter::measure(|| drop(alone.backward_with(&given))).bytes_total < 8 << 15);
    });
    for (result, given, expected) in [(&y, given.t(), half), (&upper, given.view(), half), (&upper, given.t(), 0.0)] {
        assert_eq!(result.backward_with(&given).get(&w).unwrap(), &tensor![expected]);
    }
}

#[test]
fn no_grad_does_not_reach_the_jobs_that_its_thread_runs_while_it_waits() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let (w, recorded) = (tensor![1.0].require_grad(), AtomicBool::new(false));
    let (both, has_run) = (Barrier::new(2), Barrier::new(2));
    // The other thread stays inside the `join` until the job has run, so the caller has to take that as it waits.
    pool.install(|| {
        rayon::in_place_scope(|scope| {
            let hold = || {
                both.wait();
                scope.spawn(|_| {
                    recorded.store(w.exp().requires_grad(), Relaxed);
                    has_run.wait();
                });
                has_run.wait();
            };
            assert!(!no_grad(|| (rayon::join(|| both.wait(), hold), w.exp())).1.requires_grad());
        });
    });
    assert!(recorded.into_inner());
}

#[test]
fn no_grad_covers_every_thread_of_a_host_ufunc() {
    ufunc! {
        #[host(parallel)]
        fn records(both: &Barrier) -> bool {
            both.wait();
            tensor![1.0].require_grad().exp().requires_grad()
        }
    }
    let (pool, both) = (rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap(), tensor![Barrier::new(2)]);
    assert_eq!(pool.install(|| no_grad(|| records(both.broadcast_to([2])))), tensor![false; 2]);
    assert_eq!(pool.install(|| records(both.broadcast_to([2]))), tensor![true; 2]);
}

#[test]
fn a_checkpoint_sees_a_leaf_that_only_a_helping_thread_uses() {
    let w = tensor![2.0].require_grad();
    let held = w.clone();
    let compute = move || {
        let (caller, both) = (std::thread::current().id(), Barrier::new(2));
        let part = |_: i64| {
            both.wait();
            if std::thread::current().id() == caller { held.detach() } else { held.square() }
        };
        Var::concat(0, comprehend!(#[host(parallel)] [i] = part(i) for i in 0..2).iter())
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    assert_eq!(pool.install(|| gradient(&tensor::autograd::checkpoint(compute), &w)), [4.0]);
}

#[test]
fn memory_stays_flat_while_training() {
    let (mut w, mut adam) = (tensor![1.0, 2.0].require_grad(), Adam::new(1e-3));
    let mut train = |steps: usize| {
        for _ in 0..steps {
            let loss = w.square().sum();
            adam.step(&mut w, &loss.backward());
        }
    };
    train(2);
    assert_eq!(allocation_counter::measure(|| train(1000)).bytes_current, 0);
}

#[test]
fn the_checker_finds_a_wrong_gradient() {
    let mut params = vec![tensor![1.0, 2.0].require_grad()];
    let dropped = |params: &Vec<Var<f64, R1>>| &params[0] * params[0].detach();
    let mismatch = check_gradients(&mut params, dropped).unwrap_err();
    assert!(mismatch.to_string().starts_with("the gradient of `0[0]` is"), "{mismatch}");
    assert_close!(mismatch.estimate, 2.0 * mismatch.gradient);
    assert_eq!(params[0].value(), &tensor![1.0, 2.0]);
    GradientCheck::default().rtol(0.6).run(&mut params, dropped).unwrap();
}

#[test]
fn misuse() {
    let w = tensor![1.0, 2.0].require_grad();
    let message = "backward: shape [2] does not have exactly one element; reduce it first, or use `backward_with`";
    assert_panics(|| w.backward(), message);
    let message = "backward_with: a gradient of shape [3] on cpu does not fit a value of shape [2] on cpu";
    assert_panics(|| w.backward_with(&tensor![0.0; 3]), message);
    let message = "step: `0` was computed from other `Var`s, so it has no gradient; call `require_grad` last";
    assert_panics(|| Adam::new(0.1).step(&mut [w.square()], &Gradients::default()), message);
    assert_panics(|| Adam::new(0.1).betas(0.9, 1.0), "the second beta must be at least 0 and below 1, and is 1");
    assert_panics(|| &w + tensor![0.0; 3], "add: shapes [2] and [3] do not broadcast");
}
