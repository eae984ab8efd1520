//! Our calls inside a program's own `par_iter`: under its locks, its `OnceLock`s and its `no_grad`.
//! Few threads hide these faults, so the pools have eight.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, mpsc};
use std::thread::sleep;
use std::time::Duration;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tensor::__private::eagerly;
use tensor::prelude::*;

/// The watchdog's patience. A test that passes takes a small part of it.
const PATIENCE: Duration = Duration::from_secs(240);
const TASKS: usize = 32;

fn pool() -> ThreadPool {
    ThreadPoolBuilder::new().num_threads(8).build().unwrap()
}

/// Runs `test` in a new pool, and fails if it hangs.
fn watched(test: impl FnOnce() + Send + 'static) {
    let (ended, watchdog) = mpsc::channel::<()>();
    let thread = std::thread::spawn(move || (pool().install(test), drop(ended)));
    assert_ne!(watchdog.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Timeout), "it hangs");
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// Asserts that a thread runs no other job while it is in `call`, and then that `call` ends under a lock
/// and in a `OnceLock`. A foreign job that wanted either would hang it.
fn takes_no_foreign_job<V: Send + Sync>(call: impl Fn() -> V + Send + Sync + 'static) {
    thread_local! {
        static IN_CALL: Cell<bool> = const { Cell::new(false) };
    }
    watched(move || {
        let (call, done, intruded) = (|| eagerly(&call), AtomicBool::new(false), AtomicBool::new(false));
        // Brief jobs are always to be had, so a thread that waits in rayon's way is all but sure to take one.
        fn busy<'a>(scope: &rayon::Scope<'a>, flags @ [done, intruded]: [&'a AtomicBool; 2]) {
            intruded.fetch_or(IN_CALL.get(), Relaxed);
            if !done.load(Relaxed) {
                scope.spawn(move |scope| busy(scope, flags));
                sleep(Duration::from_micros(200));
            }
        }
        rayon::scope(|scope| {
            let flags = [&done, &intruded];
            scope.spawn(move |scope| busy(scope, flags));
            sleep(Duration::from_millis(5));
            IN_CALL.set(true);
            (0..4).for_each(|_| drop(call()));
            IN_CALL.set(false);
            done.store(true, Relaxed);
        });
        assert!(!intruded.into_inner(), "a waiting thread ran a foreign job");

        let (lock, once) = (Mutex::new(()), OnceLock::new());
        (0..TASKS / 4)
            .into_par_iter()
            .for_each(|_| _ = (once.get_or_init(call), lock.lock().map(|_held| call()).unwrap()));
    });
}

#[test]
fn products() {
    let (a, b) = (Tensor::<f32, R2>::ones([1024, 32]), Tensor::<f32, R2>::ones([32, 1024]));
    let total = Mutex::new(Tensor::<f32, R2>::zeros([1024, 1024]));
    takes_no_foreign_job(move || total.lock().unwrap().add_matmul(1.0, &a, &b));
}

#[test]
fn sorts_and_permutations() {
    let x = Rng::seed(0).uniform([20_000], 0.0f64..1.0);
    takes_no_foreign_job(move || (assert!(x.sort(0).iter().is_sorted()), Rng::seed(1).permutation(20_000)));
}

#[test]
fn host_kernels() {
    ufunc! {
        #[host(parallel)]
        fn slowly(x: i64) -> i64 { sleep(Duration::from_micros(300)); x }
    }
    let x = Tensor::arange(0i64, 64, 1);
    takes_no_foreign_job(move || {
        assert_eq!(
            comprehend!(
                #[host(parallel)]
                [i] = slowly(x[i])
            ),
            slowly(&x)
        )
    });
}

#[test]
fn other_kernels_and_gradients() {
    let (x, id) = (Tensor::<f32, R2>::ones([300, 40]).require_grad(), vec![3; 300]);
    takes_no_foreign_job(move || {
        let rows = comprehend!(#[grad] [i, j] = x[id[i], j].exp()).softmax(1).cumsum(0);
        no_grad(|| x.value().var_axis(0, 0));
        rows.matmul(&x.t()).sum().backward()
    });
}

/// Each task takes a gradient, and then has `wait` wait for other threads inside `no_grad`.
fn gradients_beside(wait: impl Fn() + Send + Sync + 'static) {
    watched(move || {
        let (w, lost) = (tensor![1.0f32, 2.0].require_grad(), AtomicUsize::new(0));
        for _ in 0..20 {
            (0..TASKS).into_par_iter().with_max_len(1).for_each(|_| {
                let loss = w.square().sum();
                if loss.requires_grad() {
                    assert_eq!(loss.backward().get(&w), Some(&tensor![2.0, 4.0]));
                } else {
                    lost.fetch_add(1, Relaxed);
                }
                assert!(!no_grad(|| (wait(), w.exp())).1.requires_grad());
            });
        }
        assert_eq!(lost.into_inner(), 0, "that many tasks ran inside another's `no_grad`");
    });
}

#[test]
fn no_grad_around_an_inner_par_iter() {
    gradients_beside(|| (0..4).into_par_iter().for_each(|n| sleep(Duration::from_micros(100 + 300 * n))));
}

#[test]
fn no_grad_around_another_pool() {
    let other = pool();
    gradients_beside(move || other.install(|| sleep(Duration::from_micros(300))));
}

#[test]
fn a_parallel_host_kernel_is_wholly_inside_no_grad() {
    watched(|| {
        let w = tensor![1.0f32].require_grad();
        let records = |_| (sleep(Duration::from_micros(300)), w.exp().requires_grad()).1;
        assert!(!no_grad(|| comprehend!(#[host(parallel)] [i] = records(i) for i in 0..64)).any());
        assert!(comprehend!(#[host(parallel)] [i] = records(i) for i in 0..64).all());
    });
}
