//! Shares tasks among the threads of the caller's rayon pool.

pub(crate) mod queue;
mod scope;

use std::sync::Mutex;

use self::queue::Queue;
use self::scope::with_helpers;
use crate::ir::fault::Fault;

pub(crate) use queue::Tasks;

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
    let (queue, earliest) = (Queue::new(count, threads), Mutex::new(None::<(usize, Fault)>));
    let work = &|thread: usize| {
        let mut tasks = queue.tasks(thread);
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

// SAFETY: It only holds an address. Following that is unsafe, and each task keeps to its own part.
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
