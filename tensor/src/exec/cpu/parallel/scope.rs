//! A fork-join scope on the caller's rayon pool.
//!
//! A thread that waited in one of rayon's scopes would take on other jobs meanwhile, and so deadlock if it held a lock
//! that they want. Here it waits only for helpers that have started, and runs nothing else. Nor does it wait for a
//! helper to wake: one that comes too late goes away, or joins the thread's next kernel.

use std::any::Any;
use std::cell::Cell;
use std::mem;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// A thread waits awake for this long after its last task, because waking it would delay the result.
const AWAKE: Duration = Duration::from_micros(50);

/// A helper waits this long for the thread's next kernel, since waking again would take as long as a short one.
const LINGER: Duration = Duration::from_micros(100);
/// It does so only for this long after it came, so that the pool's other jobs get their turn.
const STAY: Duration = Duration::from_millis(2);

const UNPOISONED: &str = "nothing panics under this lock";

/// What each thread does, given its number as a worker, from 0.
type Work<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Default)]
struct State {
    /// The work that is wanted now, and the worker numbers that are free. It is borrowed only until it is taken down.
    posted: Option<(Work<'static>, Range<usize>)>,
    /// The helpers that have been sent for and have not come, or that linger.
    expected: usize,
    panic: Option<Box<dyn Any + Send>>,
}

/// Where one thread meets its helpers.
#[derive(Default)]
struct Scope {
    state: Mutex<State>,
    /// The helpers at work. It changes only while the state is locked.
    working: AtomicUsize,
    /// How many works have been posted. It changes only while the state is locked.
    posts: AtomicUsize,
    idle: Condvar,
}

thread_local! {
    /// It is taken while it is in use, so a kernel inside another gets its own.
    static SCOPE: Cell<Option<Arc<Scope>>> = const { Cell::new(None) };
}

impl Scope {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect(UNPOISONED)
    }

    fn help(&self) {
        let came = Instant::now();
        while let Some(seen) = self.take_part(came + STAY) {
            let since = Instant::now();
            while self.posts.load(Relaxed) == seen && since.elapsed() < LINGER {
                std::thread::yield_now();
            }
        }
    }

    /// Joins the posted work, if that wants a helper. One that then stays is expected again, and gets the count of posts.
    fn take_part(&self, leaves: Instant) -> Option<usize> {
        let mut state = self.state();
        state.expected -= 1;
        let (work, worker) = state.posted.as_mut().and_then(|(work, workers)| Some((*work, workers.next()?)))?;
        self.working.fetch_add(1, Relaxed);
        drop(state);
        let mut panic = panic::catch_unwind(AssertUnwindSafe(|| work(worker))).err();
        let (stays, mut state) = (Instant::now() < leaves, self.state());
        if state.panic.is_none() {
            state.panic = panic.take();
        }
        state.expected += usize::from(stays);
        let (seen, was_last) = (self.posts.load(Relaxed), self.working.fetch_sub(1, Relaxed) == 1);
        drop(state);
        if was_last {
            self.idle.notify_one();
        }
        stays.then_some(seen)
    }

    /// Takes the work down, and waits for the helpers that have joined it. Gives the free numbers, or a helper's panic.
    fn join(&self) -> Result<Range<usize>, Box<dyn Any + Send>> {
        let (free, since) = (self.state().posted.take().map_or(0..0, |(_, workers)| workers), Instant::now());
        while self.working.load(Relaxed) > 0 && since.elapsed() < AWAKE {
            std::hint::spin_loop();
        }
        let mut state = self.idle.wait_while(self.state(), |_| self.working.load(Relaxed) > 0).expect(UNPOISONED);
        state.panic.take().map_or(Ok(free), Err)
    }
}

/// Runs `work` here as worker 0, and as the other `workers` on any threads that come before that returns.
/// Gives the numbers that nobody took. If any thread panics, so does this, once all have stopped.
pub(crate) fn with_helpers(workers: usize, work: Work<'_>) -> Range<usize> {
    let scope = SCOPE.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let own = panic::catch_unwind(AssertUnwindSafe(|| {
        let mut state = scope.state();
        // SAFETY: A helper uses the work only while it counts as working, which it starts to do only while the
        // work is posted. `join` ends both before this function returns or unwinds.
        state.posted = Some((unsafe { mem::transmute::<Work<'_>, Work<'static>>(work) }, 1..workers));
        let wanted = (workers - 1).saturating_sub(state.expected);
        state.expected += wanted;
        scope.posts.fetch_add(1, Relaxed);
        drop(state);
        for _ in 0..wanted {
            let scope = Arc::clone(&scope);
            rayon::spawn(move || scope.help());
        }
        work(0);
    }));
    let free = scope.join();
    let _ = SCOPE.try_with(|kept| kept.set(Some(scope)));
    own.and(free).unwrap_or_else(|panic| panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    fn pool(threads: usize) -> rayon::ThreadPool {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
    }

    #[test]
    fn every_worker_is_taken_if_the_work_lasts() {
        let (all, taken) = (Barrier::new(3), AtomicUsize::new(0));
        pool(3).install(|| {
            for _ in 0..3 {
                let work = |worker: usize| _ = (all.wait(), taken.fetch_add(1 << (8 * worker), Relaxed));
                assert!(with_helpers(3, &work).is_empty());
            }
        });
        assert_eq!(taken.into_inner(), 0x03_03_03);
    }

    #[test]
    fn helpers_that_cannot_come_are_not_waited_for_or_sent_for_again() {
        pool(1).install(|| {
            (0..5).for_each(|_| assert_eq!(with_helpers(4, &|worker| assert_eq!(worker, 0)), 1..4));
            assert_eq!(SCOPE.take().unwrap().state().expected, 3);
        });
    }

    #[test]
    fn a_thread_that_waits_takes_on_no_other_job() {
        let (both, (sender, receiver)) = (Barrier::new(2), mpsc::channel());
        let receiver = Mutex::new(receiver);
        let work = |worker: usize| {
            both.wait();
            if worker == 0 {
                let sender = sender.clone();
                rayon::spawn(move || _ = sender.send(()));
            } else {
                // Only the waiting thread is free to run that job.
                assert!(receiver.lock().unwrap().recv_timeout(Duration::from_millis(50)).is_err());
            }
        };
        pool(2).install(|| with_helpers(2, &work));
    }

    #[test]
    fn a_panic_on_either_side_comes_after_the_other_has_finished() {
        let pool = pool(2);
        for failing in [0, 1] {
            let (both, finished) = (Barrier::new(2), AtomicUsize::new(0));
            let work = |worker: usize| {
                both.wait();
                if worker == failing {
                    panic::resume_unwind(Box::new(worker));
                }
                std::thread::sleep(Duration::from_millis(10));
                finished.fetch_add(1, Relaxed);
            };
            let outcome = pool.install(|| panic::catch_unwind(AssertUnwindSafe(|| with_helpers(2, &work))));
            assert_eq!((outcome.unwrap_err().downcast_ref(), finished.into_inner()), (Some(&failing), 1));
        }
    }
}
