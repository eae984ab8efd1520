//! Shares tasks among the threads of the caller's rayon pool.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::level::Level;
use crate::base::recording::in_pool;
use crate::base::scoped::with_setting;
use crate::kernel::context::Fault;

/// Work is counted in units of one vector instruction on one element: about 12 ps with AVX-512.
/// A thread is worth waking for this much.
const WORK_PER_THREAD: usize = 5_000_000;

/// The work of moving one byte to or from the second-level cache.
pub(crate) const WORK_PER_BYTE: usize = 1;

/// A thread outside the pool waits awake for this long after its last task, because waking it would delay the result.
const AWAKE: Duration = Duration::from_micros(50);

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
}

impl Cpu {
    #[inline]
    pub fn current() -> Self {
        Self { level: Level::current(), parallel: true, may_allocate: false }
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

/// One thread's supply of task numbers.
pub(crate) struct Tasks<'a> {
    batch: Range<usize>,
    shared: Option<&'a Shared>,
}

struct Shared {
    next: AtomicUsize,
    count: usize,
    threads: usize,
}

impl Shared {
    /// Takes up to `most` tasks. Batches get shorter, so that the threads finish together however fast each is.
    fn take(&self, most: usize) -> Option<Range<usize>> {
        let end = |start: usize| start + ((self.count - start) / (2 * self.threads)).min(most).max(1);
        let start = self.next.fetch_update(Relaxed, Relaxed, |start| (start < self.count).then(|| end(start))).ok()?;
        Some(start..end(start))
    }
}

impl Tasks<'_> {
    /// The tasks in batches that are as long as may be. They should all cost about the same.
    pub fn batches(&mut self) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(|| {
            let batch = if self.batch.is_empty() { self.shared?.take(usize::MAX)? } else { self.batch.clone() };
            self.batch = batch.end..batch.end;
            Some(batch)
        })
    }
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.batch.next().or_else(|| {
            let shared = self.shared?;
            // Long batches keep threads out of each other's pages, but some tasks may cost far more than others.
            self.batch = shared.take(shared.count / (8 * shared.threads))?;
            self.batch.next()
        })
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
        return worker(&mut Tasks { batch: 0..count, shared: None });
    }
    let (shared, working) = (Shared { next: AtomicUsize::new(0), count, threads }, AtomicUsize::new(threads));
    let earliest = Mutex::new(None::<(usize, Fault)>);
    let work = || {
        let mut tasks = Tasks { batch: 0..0, shared: Some(&shared) };
        if let Err(fault) = worker(&mut tasks) {
            shared.next.fetch_max(count, Relaxed);
            let mut earliest = earliest.lock().expect("nothing panics under this lock");
            if earliest.is_none_or(|(task, _)| tasks.batch.start < task) {
                *earliest = Some((tasks.batch.start, fault));
            }
        }
        working.fetch_sub(1, Relaxed);
    };
    in_pool(|| {
        rayon::in_place_scope(|scope| {
            (1..threads).for_each(|_| scope.spawn(|_| work()));
            work();
            let since = Instant::now();
            while working.load(Relaxed) > 0 && rayon::current_thread_index().is_none() && since.elapsed() < AWAKE {
                std::hint::spin_loop();
            }
        })
    });
    earliest.into_inner().expect("nothing panics under this lock").map_or(Ok(()), |(_, fault)| Err(fault))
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
