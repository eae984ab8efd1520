//! Brings a kernel's fault back to the host.
//!
//! Each thread has a *fault log* for each device: a record in device memory that the first faulting kernel
//! fills, and a list of the launches that might have. So one thread's mistake is never another's error.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Handle, Memory, Runtime};
use crate::base::Error;
use crate::base::scoped::with_setting;

/// What the CPU and a device both say of [`FaultKind::TotalOverflow`].
pub(crate) const TOTAL_OVERFLOWS: &str = "a sum or a product of integers overflows; widen the values with `as`";

/// Likewise of [`FaultKind::Unfinished`].
pub(crate) const UNFINISHED: &str = "reads a step of its `scan` that has not run";

/// A place in a kernel that can fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    DivideByZero,
    Overflow,
    TotalOverflow,
    NoCandidate,
    /// A subscript of this access may be outside this axis.
    Outside(&'static str, usize),
    /// This read of a recurrence may be of a step that has not run.
    Unfinished(&'static str),
    /// This assignment may write an element twice.
    Collision(&'static str),
}

/// A kernel, and where it was launched from.
#[derive(Clone, Copy)]
pub(crate) struct LaunchSite {
    pub operation: &'static str,
    pub location: &'static Location<'static>,
    pub fault_kinds: &'static [FaultKind],
}

/// As `report` in the kernels' prelude writes it: the fault kind's number from 1, the launch site's number,
/// the subscript, and the length of its axis.
type Record = [i64; 4];

pub(crate) struct FaultLog {
    record: Memory,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    launch_sites: Vec<LaunchSite>,
    numbers: HashMap<(usize, usize, usize), usize>,
    /// Whether any has been launched since the record was read.
    pending: bool,
}

thread_local! {
    static LOGS: RefCell<Vec<Arc<FaultLog>>> = const { RefCell::new(Vec::new()) };
    static DEFERS: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, whose `try_` forms give the errors of a call, but do not wait for the faults of this or earlier ones.
pub(crate) fn deferring<V>(work: impl FnOnce() -> V) -> V {
    with_setting(&DEFERS, true, work)
}

/// Whether this thread is [`deferring`].
pub(crate) fn are_deferred() -> bool {
    DEFERS.get()
}

/// This thread's fault log, if it has one.
pub(crate) fn existing(runtime: &Runtime) -> Option<Arc<FaultLog>> {
    let is_own = |log: &&Arc<FaultLog>| log.record.runtime.device == runtime.device;
    LOGS.try_with(|logs| logs.borrow().iter().find(is_own).cloned()).ok().flatten()
}

/// This thread's fault log.
pub(crate) fn log(runtime: &'static Runtime) -> Result<Arc<FaultLog>, Error> {
    if let Some(log) = existing(runtime) {
        return Ok(log);
    }
    let log = Arc::new(FaultLog { record: runtime.allocate_unrecorded(size_of::<Record>())?, state: Mutex::default() });
    log.clear()?;
    // A thread that is ending leaves the fault log to the tensors that it writes.
    _ = LOGS.try_with(|logs| logs.borrow_mut().push(log.clone()));
    Ok(log)
}

/// Reports the first fault of this thread's kernels, once.
pub(crate) fn check(runtime: &Runtime) -> Result<(), Error> {
    existing(runtime).map_or(Ok(()), |log| log.check())
}

impl FaultLog {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn clear(&self) -> Result<(), Error> {
        // SAFETY: The record is that driver's, and has this size.
        unsafe { self.record.runtime.driver.upload(self.record.handle, &[0; size_of::<Record>()]) }
    }

    /// Has `launch` queue a kernel, given the record and the launch site's number.
    pub fn watch<V>(&self, launch_site: LaunchSite, launch: impl FnOnce(Handle, usize) -> V) -> V {
        let LaunchSite { operation, location, fault_kinds } = launch_site;
        let (key, state) = (
            (operation.as_ptr().addr(), std::ptr::from_ref(location).addr(), fault_kinds.as_ptr().addr()),
            &mut *self.state(),
        );
        let number = *state.numbers.entry(key).or_insert_with(|| {
            state.launch_sites.push(launch_site);
            state.launch_sites.len() - 1
        });
        state.pending = true;
        launch(self.record.handle, number)
    }

    /// Has `launch` queue kernels that have been watched before.
    pub fn watch_again<V>(&self, launch: impl FnOnce() -> V) -> V {
        let mut state = self.state();
        state.pending = true;
        launch()
    }

    /// Waits for the launch sites, if there are any.
    pub fn check(&self) -> Result<(), Error> {
        let (mut state, mut record, Memory { runtime, handle, .. }) = (self.state(), Record::default(), &self.record);
        if !std::mem::take(&mut state.pending) {
            return Ok(());
        }
        // SAFETY: The record is that driver's, and has this size.
        unsafe { runtime.driver.download(*handle, 0, record.as_mut_ptr().cast(), size_of::<Record>()) }?;
        let [fault_kind, launch_site, position, len] = record;
        if fault_kind == 0 {
            return Ok(());
        }
        self.clear()?;
        let LaunchSite { operation, location, fault_kinds } = state.launch_sites[launch_site as usize];
        let place = format_args!("in the kernel at {location}, on {}", runtime.device);
        Err(match fault_kinds[fault_kind as usize - 1] {
            FaultKind::DivideByZero => Error::arithmetic(operation, format_args!("integer division by zero, {place}")),
            FaultKind::Overflow => Error::arithmetic(operation, format_args!("index arithmetic overflows, {place}")),
            FaultKind::TotalOverflow => Error::arithmetic(operation, format_args!("{TOTAL_OVERFLOWS}, {place}")),
            FaultKind::NoCandidate => Error::shape(
                operation,
                format_args!("`argmin` and `argmax` need at least one value, and have none, {place}"),
            ),
            FaultKind::Outside(text, axis) => Error::index(
                operation,
                format_args!(
                    "`{text}` is out of bounds: it reaches {position} on axis {axis} of length {len}, {place}"
                ),
            ),
            FaultKind::Unfinished(text) => Error::index(operation, format_args!("`{text}` {UNFINISHED}, {place}")),
            FaultKind::Collision(text) => Error::index(
                operation,
                format_args!(
                    "`{text}` would write an element twice, {place}; to combine the writes, use `+=`, `min=` or `max=`"
                ),
            ),
        })
    }
}
