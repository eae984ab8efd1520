//! What a thread knows of the two runs of a checkpoint.
//!
//! The first is *watched*: it records nothing, but notes whether it would have, and refuses an outdated clone as a
//! recorded run does. The second is the *replay*. It is recorded, and uses the clones that the first did, however many
//! steps have been taken since.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::base::recording::recording;
use crate::base::scoped::with_setting;

/// Why a thread does not record, if it does not.
#[derive(Clone, Copy, PartialEq)]
enum Watch {
    /// It is helping another thread, which does not, with a `#[host]` kernel.
    Inherited,
    /// It is in `no_grad`.
    Off,
    /// It is in a watched run, which may have used a `Var` that needs a gradient.
    On { has_need: bool },
}

thread_local! {
    static WATCH: Cell<Watch> = const { Cell::new(Watch::Inherited) };
    static REPLAYING: Cell<bool> = const { Cell::new(false) };
}

/// How often helpers have used a `Var` that needs a gradient. They cannot tell whose run they are part of, so each use
/// counts for every watched run. At worst, one of those is then replayed in vain.
static HELPERS_NEEDS: AtomicU64 = AtomicU64::new(0);

/// Gives the value of `work`, and whether it would have recorded anything.
pub(super) fn watched<V>(work: impl FnOnce() -> V) -> (V, bool) {
    with_setting(&WATCH, Watch::On { has_need: false }, || {
        let (before, value) = (HELPERS_NEEDS.load(Ordering::Relaxed), recording(false, work));
        (value, WATCH.get() == Watch::On { has_need: true } || HELPERS_NEEDS.load(Ordering::Relaxed) != before)
    })
}

pub(super) fn unwatched<V>(work: impl FnOnce() -> V) -> V {
    with_setting(&WATCH, Watch::Off, work)
}

pub(super) fn is_watching() -> bool {
    matches!(WATCH.get(), Watch::On { .. })
}

/// Says that a `Var` that needs a gradient has been used while nothing is recorded.
pub(super) fn note_need() {
    match WATCH.get() {
        Watch::Inherited => _ = HELPERS_NEEDS.fetch_add(1, Ordering::Relaxed),
        Watch::Off => {}
        Watch::On { .. } => WATCH.set(Watch::On { has_need: true }),
    }
}

pub(super) fn replayed<V>(work: impl FnOnce() -> V) -> V {
    with_setting(&REPLAYING, true, || recording(true, work))
}

pub(super) fn is_replaying() -> bool {
    REPLAYING.get()
}
