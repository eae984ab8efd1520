//! Runs a kernel's groups of threads. Each thread is a coroutine, which yields at a barrier.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use crate::kernel::Kernel;

/// The only size of a group that the library launches.
pub const THREADS: u32 = 256;
const STACK_BYTES: usize = 256 << 10;

/// Whoever holds these may run a kernel.
static STACKS: Mutex<Vec<DefaultStack>> = Mutex::new(Vec::new());

thread_local! {
    /// That of the coroutine which is running.
    static YIELDER: Cell<*const Yielder<(), ()>> = const { Cell::new(ptr::null()) };
}

extern "C" fn barrier() {
    let own = YIELDER.get();
    // SAFETY: A yielder lives as long as its coroutine, and this call is inside that.
    unsafe { own.as_ref() }.expect("the kernel was thought to have no barrier").suspend(());
    YIELDER.set(own);
}

/// The thread that takes the `n`th turn: backwards, or in a scattered order.
fn thread_at(n: u32, round: u32) -> u32 {
    if round.is_multiple_of(2) { THREADS - 1 - n } else { (77 * n + 13) % THREADS }
}

/// Runs the groups, from the last to the first.
///
/// # Safety
/// `arguments` has the address of a value for each of the kernel's parameters.
pub unsafe fn run(kernel: &Kernel, groups: u32, arguments: *const *const c_void) {
    let (mut stacks, call) = (STACKS.lock().unwrap(), kernel.call);
    // SAFETY: The arguments are the kernel's, and the lock is held.
    let call = move || unsafe { call(arguments) };
    for group in (0..groups).rev() {
        (kernel.begin_group)(group, barrier);
        if kernel.has_barriers {
            run_in_turns(kernel, group, &mut stacks, call);
            continue;
        }
        for n in 0..THREADS {
            (kernel.choose_thread)(thread_at(n, group));
            call();
        }
    }
}

/// In each round, every thread runs up to its next barrier.
fn run_in_turns(kernel: &Kernel, group: u32, stacks: &mut Vec<DefaultStack>, call: impl Fn() + Copy + 'static) {
    stacks.resize_with(THREADS as usize, || DefaultStack::new(STACK_BYTES).unwrap());
    let mut threads = Vec::from_iter(stacks.drain(..).map(|stack| {
        Coroutine::with_stack(stack, move |yielder: &Yielder<(), ()>, ()| {
            YIELDER.set(yielder);
            call();
        })
    }));
    for round in group.. {
        let mut ended = 0;
        for thread in (0..THREADS).map(|n| thread_at(n, round)) {
            (kernel.choose_thread)(thread);
            ended += u32::from(threads[thread as usize].resume(()) == CoroutineResult::Return(()));
        }
        if ended > 0 {
            assert_eq!(ended, THREADS, "some threads of a group have ended while others wait at a barrier");
            break;
        }
    }
    YIELDER.set(ptr::null());
    stacks.extend(threads.into_iter().map(Coroutine::into_stack));
}
