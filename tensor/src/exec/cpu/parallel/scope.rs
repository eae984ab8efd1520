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

use rayon::Yield;

/// A thread waits awake for its helpers for up to this long. Waking it could take as long, in a virtual machine.
const AWAKE: Duration = Duration::from_millis(2);

/// A helper waits awake for the thread's next kernel, for this fraction of the time that it has helped, within these bounds.
const PATIENCE: u32 = 4;
const LINGER: [Duration; 2] = [Duration::from_micros(100), AWAKE];
/// Meanwhile, it looks for the pool's other jobs this often.
const TURN: Duration = Duration::from_micros(20);
/// It does so this often however closely the kernels follow each other. It then becomes a new job, which lets any `join`
/// that its thread was waiting in go on.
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

/// What one helper knows.
struct Helper {
    /// The count of posts when it last looked.
    seen: usize,
    helped: Duration,
    /// When it stops waiting for more.
    until: Instant,
}

/// Waits while a condition holds, for up to that long. Another thread may have the core meanwhile.
fn wait_awake(longest: Duration, holds: impl Fn() -> bool) {
    let since = Instant::now();
    while holds() && since.elapsed() < longest {
        std::thread::yield_now();
    }
}

thread_local! {
    /// It is taken while it is in use, so a kernel inside another gets its own.
    static SCOPE: Cell<Option<Arc<Scope>>> = const { Cell::new(None) };
}

impl Scope {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect(UNPOISONED)
    }

    /// Joins the posted work, if that wants a helper, and says whether the helper is expected again. It is if it has
    /// worked, and it is not yet time that it `leaves`.
    fn take_part(&self, helper: &mut Helper, leaves: Instant) -> bool {
        let mut state = self.state();
        state.expected -= 1;
        helper.seen = self.posts.load(Relaxed);
        let Some((work, worker)) = state.posted.as_mut().and_then(|(work, workers)| Some((*work, workers.next()?)))
        else {
            return false;
        };
        self.working.fetch_add(1, Relaxed);
        drop(state);
        let started = Instant::now();
        let mut panic = panic::catch_unwind(AssertUnwindSafe(|| work(worker))).err();
        let (ended, mut state) = (Instant::now(), self.state());
        if state.panic.is_none() {
            state.panic = panic.take();
        }
        state.expected += usize::from(ended < leaves);
        let was_last = self.working.fetch_sub(1, Relaxed) == 1;
        drop(state);
        if was_last {
            self.idle.notify_one();
        }
        helper.helped += ended - started;
        helper.until = ended + (helper.helped / PATIENCE).clamp(LINGER[0], LINGER[1]);
        ended < leaves
    }

    /// Takes part in the thread's kernels for as long as they follow each other closely, and the pool has no other job.
    fn help(self: Arc<Self>, mut helper: Helper) {
        let leaves = Instant::now() + STAY;
        loop {
            wait_awake(TURN, || self.posts.load(Relaxed) == helper.seen);
            if self.take_part(&mut helper, leaves) {
                continue;
            }
            // It is not expected while it may be running another job, so the thread would send for a new helper.
            if Instant::now() >= helper.until || rayon::yield_now() != Some(Yield::Idle) {
                return;
            }
            self.state().expected += 1;
            if Instant::now() >= leaves {
                return rayon::spawn(move || self.help(helper));
            }
        }
    }

    /// Takes the work down, and waits for the helpers that have joined it. Gives the free numbers, or a helper's panic.
    fn join(&self) -> Result<Range<usize>, Box<dyn Any + Send>> {
        let free = self.state().posted.take().map_or(0..0, |(_, workers)| workers);
        wait_awake(AWAKE, || self.working.load(Relaxed) > 0);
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
        let seen = scope.posts.fetch_add(1, Relaxed);
        drop(state);
        for _ in 0..wanted {
            let scope = Arc::clone(&scope);
            rayon::spawn(move || {
                scope.help(Helper { seen, helped: Duration::ZERO, until: Instant::now() + LINGER[0] })
            });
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
    fn other_jobs_get_their_turn_between_kernels_and_the_helper_comes_back() {
        let (both, (sender, receiver)) = (Barrier::new(2), mpsc::channel());
        pool(2).install(move || {
            for _ in 0..3 {
                with_helpers(2, &|_| _ = both.wait());
                let sender = sender.clone();
                rayon::spawn(move || _ = sender.send(()));
                // This thread runs no job, and leaves the helper no time between kernels.
                while receiver.try_recv().is_err() {
                    with_helpers(2, &|_| std::thread::sleep(Duration::from_micros(200)));
                }
            }
        });
    }

    #[test]
    fn a_helper_that_takes_a_long_job_is_replaced() {
        let (both, started, released) = (Barrier::new(2), Arc::new(Barrier::new(2)), Arc::new(Barrier::new(2)));
        pool(3).install(|| {
            for _ in 0..10 {
                with_helpers(2, &|_| (both.wait(), std::thread::sleep(Duration::from_millis(1))).1);
                let barriers = [&started, &released].map(Arc::clone);
                rayon::spawn(move || barriers.iter().for_each(|own| _ = own.wait()));
                started.wait();
                with_helpers(2, &|_| _ = both.wait());
                released.wait();
            }
        });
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
