//! Shares tasks among the threads of the caller's rayon pool.

use std::cell::Cell;
use std::sync::Mutex;

use super::crew::with_helpers;
use super::level::Level;
use super::tasks::{Dealer, Tasks};
use crate::base::scoped::with_setting;
use crate::kernel::context::Fault;

/// Work is counted in units of one vector instruction on one element: about 12 ps with AVX-512.
/// A thread is worth waking for this much.
const WORK_PER_THREAD: usize = 5_000_000;

/// The work of moving one byte to or from the second-level cache.
pub(crate) const WORK_PER_BYTE: usize = 1;

thread_local! {
    static EAGER: Cell<bool> = const { Cell::new(false) };
}

/// Shares even the smallest kernels that `work` launches among the pool's threads, so that quick tests
/// reach the code that large ones run.
pub fn eagerly<R>(work: impl FnOnce() -> R) -> R {
    with_setting(&EAGER, true, work)
}

/// How a nest may be run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpu {
    pub level: Level,
    /// False inside a task, where the other threads are busy already.
    pub parallel: bool,
    /// Whether it may take memory from the heap only to be faster, because the call allocates anyway.
    pub may_allocate: bool,
    /// Whether it is a fault for a sum or a product of integers to overflow.
    pub checks: bool,
}

impl Cpu {
    #[inline]
    pub fn current() -> Self {
        Self { level: Level::current(), parallel: true, may_allocate: false, checks: false }
    }

    pub fn serial(self) -> Self {
        Self { parallel: false, ..self }
    }

    /// Whether `work` is too little to share, whatever the pool.
    #[inline]
    pub fn is_small(work: usize) -> bool {
        work < 2 * WORK_PER_THREAD
    }

    /// What `work` counts as, if its first four threads each need that many times less.
    pub fn hastened(work: usize, times: usize) -> usize {
        work.saturating_mul(times).min(4 * WORK_PER_THREAD).max(work)
    }

    /// How many threads `work` is worth.
    pub fn threads(self, work: usize) -> usize {
        if self.parallel && !Self::is_small(work) {
            rayon::current_num_threads().min(work / WORK_PER_THREAD)
        } else if self.parallel && EAGER.get() {
            rayon::current_num_threads()
        } else {
            1
        }
    }
}

/// Runs `worker` on up to `threads` threads, this one included, until the tasks `0..count` are done.
/// If several fail, the fault is the earliest task's, as it is on one thread.
pub(crate) fn share(
    threads: usize,
    count: usize,
    worker: &(dyn Fn(&mut Tasks<'_>) -> Result<(), Fault> + Sync),
) -> Result<(), Fault> {
    let threads = threads.min(count);
    if threads <= 1 {
        return worker(&mut Tasks::all(count));
    }
    let (dealer, earliest) = (Dealer::new(count, threads), Mutex::new(None::<(usize, Fault)>));
    let work = &|thread: usize| {
        let mut tasks = dealer.tasks(thread);
        if let Err(fault) = worker(&mut tasks) {
            let reached = tasks.abandon();
            let mut earliest = earliest.lock().expect("nothing panics under this lock");
            if earliest.is_none_or(|(task, _)| reached < task) {
                *earliest = Some((reached, fault));
            }
        }
    };
    let absent = with_helpers(threads, work);
    // Threads take the tasks of those that are absent, unless a fault stops them.
    if earliest.lock().expect("nothing panics under this lock").is_some() {
        absent.for_each(work);
    }
    earliest.into_inner().expect("nothing panics under this lock").map_or(Ok(()), |(_, fault)| Err(fault))
}

/// Has up to `threads` threads, this one included, do some `work` on each of the items.
pub(crate) fn for_each<I: ExactSizeIterator + Send>(threads: usize, items: I, work: impl Fn(I::Item) + Sync) {
    if threads.min(items.len()) <= 1 {
        return items.for_each(work);
    }
    let (count, items) = (items.len(), Mutex::new(items));
    let next = || items.lock().expect("nothing panics under this lock").next();
    with_helpers(threads.min(count), &|_| std::iter::from_fn(next).for_each(&work));
}

/// An address that tasks share, each keeping to its own part of the memory.
#[derive(Clone, Copy)]
pub(crate) struct Partitioned<T = u8>(pub *mut T);

// SAFETY: It only holds an address; whoever dereferences that answers for the partition.
unsafe impl<T> Sync for Partitioned<T> {}

impl<T> Partitioned<T> {
    /// The address `count` elements on.
    #[inline]
    pub fn at(&self, count: usize) -> *mut T {
        self.0.wrapping_add(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_fault_is_found_among_the_tasks_of_an_absent_thread() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        for first in 0..60 {
            let fail = |task: usize| if task >= first { Err(Fault::OutOfMemory(task)) } else { Ok(()) };
            let outcome = pool.install(|| share(3, 60, &|tasks| tasks.try_for_each(fail)));
            assert!(matches!(outcome, Err(Fault::OutOfMemory(task)) if task == first), "{outcome:?}, not {first}");
        }
    }
}
