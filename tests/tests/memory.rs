//! With too little memory, a call panics or gives an error. It does not abort the program.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tensor::prelude::*;

const LEN: usize = 1 << 16;

thread_local! {
    /// How many more blocks of at least `LEN` bytes this thread may have.
    static ALLOWED: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Rationed;

// SAFETY: It refuses a request, or leaves it to the system's allocator.
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= LEN && !std::thread::panicking() && ALLOWED.replace(ALLOWED.get().saturating_sub(1)) == 0 {
            return std::ptr::null_mut();
        }
        // SAFETY: The layout is the caller's, whose size is not zero.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: Every block came from the system's allocator, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

/// Refuses the first large block that `call` asks for, then the second, and so on until it has enough.
#[track_caller]
fn survives<V>(call: impl Fn() -> V + Sync) {
    for allowed in 0.. {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let outcome = pool.install(|| (ALLOWED.set(allowed), catch_unwind(AssertUnwindSafe(|| drop(call())))).1);
        let Err(panic) = outcome else { return assert!(allowed > 0, "it needs no large block") };
        let message = panic.downcast_ref::<String>().expect("a formatted message");
        assert!(message.contains("memory"), "{message}");
    }
}

#[test]
fn sorting() {
    let x = Rng::seed(0).uniform([LEN], 0.0f32..1.0);
    survives(|| x.argsort(0));
    survives(|| x.sort(0));
    survives(|| x.top_k(0, LEN / 4));
    survives(|| Rng::seed(0).permutation(LEN));
}

#[test]
fn moving_and_scanning() {
    let (x, id) = (Tensor::<f32, R1>::ones([LEN]), Tensor::arange(0, LEN as i64, 1));
    survives(|| x.take(0, &id));
    survives(|| x.masked_select(fuse!(x > 0.0)));
    survives(|| x.nonzero());
    survives(|| (x.to_vec(), x.clone(), x.map(|value| value + 1.0), x.cumsum(0)));
    survives(|| (x.pad(1, Pad::Edge), x.roll(0, 1), x.tile([2]), concat(0, [&x, &x])));
    survives(|| {
        let mut y = Tensor::<f32, R1>::zeros([8 * LEN]);
        comprehend!(y[id[i]] = x[i] for i);
    });
}

#[test]
fn host_kernels() {
    ufunc! {
        #[host]
        #[reduce(identity = 0)]
        fn larger(a: i64, b: i64) -> i64 { a.max(b) }
    }
    let x = Tensor::arange(0, LEN as i64, 1);
    survives(|| (larger::scan(&x, 0), larger::reduce(x.unsqueeze(0), 0)));
    survives(|| {
        comprehend!(
            #[host(parallel)]
            [i] = x[i] + 1
        )
    });
    survives(|| comprehend!(#[host] argmax(x[i] for i)));
    survives(|| {
        let (mut y, mut z) = (x.clone(), x.cast::<f32>());
        comprehend!(#[host] y[x[i]] = i for i);
        comprehend!(#[host] z[x[i]] += 1.0 for i);
    });
}
