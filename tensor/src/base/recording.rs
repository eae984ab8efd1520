//! Whether a thread records operations for their gradients.

use std::cell::Cell;

use super::scoped::with_setting;

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(true) };
}

pub(crate) fn is_recording() -> bool {
    RECORDING.get()
}

/// Runs `work` with recording on or off.
pub(crate) fn recording<V>(on: bool, work: impl FnOnce() -> V) -> V {
    with_setting(&RECORDING, on, work)
}

/// Runs something that waits for rayon's threads. Meanwhile this one may take on any other job of the program,
/// which is not inside this thread's `no_grad`.
pub(crate) fn in_pool<V>(work: impl FnOnce() -> V) -> V {
    recording(true, work)
}
