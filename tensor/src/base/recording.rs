//! Whether a thread records operations for their gradients.
//!
//! A thread of a rayon pool that waits, as for an inner `par_iter`, runs other jobs meanwhile, and those are not inside
//! its `no_grad`. rayon has no hook for that, but it says in what order jobs are taken: the thread's own, newest
//! first, then broadcasts, and only then stolen ones. So a *guard* job is left in front of each kind of foreign
//! job. A thread that comes to a guard with recording off must be waiting. The guard then runs one foreign job
//! with recording on, and puts itself back.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::scoped::with_setting;

/// A guard that finds no job lets its thread sleep for an eighth of the time that it has waited, if that is in this range.
const SLEEP: [Duration; 2] = [Duration::from_micros(20), Duration::from_micros(500)];

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(true) };
    /// Whether a guard is among this thread's broadcasts.
    static BROADCAST: Cell<bool> = const { Cell::new(false) };
    /// Whether the last job was only a broadcast guard.
    static WAS_IDLE: Cell<bool> = const { Cell::new(false) };
    /// The newest guard among its own jobs, which lives until some thread runs it, and where on the stack it was posted.
    static NEWEST: RefCell<(Weak<()>, usize)> = const { RefCell::new((Weak::new(), 0)) };
}

pub(crate) fn is_recording() -> bool {
    RECORDING.get()
}

/// Runs `work` with recording on or off.
pub(crate) fn recording<V>(on: bool, work: impl FnOnce() -> V) -> V {
    if !on {
        post_guards(None);
    }
    with_setting(&RECORDING, on, work)
}

/// Posts the guards that a thread of a pool lacks. It may have been `idle` since some time.
#[inline(never)]
fn post_guards(idle: Option<Instant>) {
    let Some(owner) = rayon::current_thread_index() else { return };
    if !BROADCAST.replace(true) {
        rayon::spawn_broadcast(move |thread| {
            WAS_IDLE.set(true);
            if thread.index() == owner {
                BROADCAST.set(false);
                guard(idle);
            }
        });
    }
    // A loop of calls needs one guard, or they would pile up.
    let depth = (&raw const owner).addr();
    let is_posted = NEWEST.with_borrow(|(alive, place)| alive.strong_count() > 0 && *place == depth);
    if !is_posted && rayon_core::current_thread_has_pending_tasks() == Some(true) {
        let alive = Arc::new(());
        NEWEST.set((Arc::downgrade(&alive), depth));
        rayon::spawn(move || {
            drop(alive);
            guard(None);
        });
    }
}

fn guard(idle: Option<Instant>) {
    if is_recording() {
        return;
    }
    WAS_IDLE.set(false);
    while with_setting(&RECORDING, true, rayon::yield_now) == Some(rayon::Yield::Executed) {
        if !WAS_IDLE.replace(false) {
            return post_guards(None);
        }
    }
    let since = idle.unwrap_or_else(Instant::now);
    match since.elapsed() / 8 {
        sleep if sleep < SLEEP[0] => std::thread::yield_now(),
        sleep => std::thread::sleep(sleep.min(SLEEP[1])),
    }
    post_guards(Some(since));
}
