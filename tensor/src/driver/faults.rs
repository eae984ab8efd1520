//! Brings a kernel's fault back to the host.
//!
//! Each thread has a *ledger* for each device: a record in device memory that the first faulting kernel
//! fills, and a list of the launches that might have. So one thread's mistake is never another's error.

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Handle, Memory, Runtime};
use crate::base::Error;

/// What the CPU and a device both say of [`Hazard::TotalOverflow`].
pub(crate) const TOTAL_OVERFLOWS: &str = "a sum or a product of integers overflows; widen the values with `as`";

/// A place in a kernel that can fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hazard {
    DivideByZero,
    Overflow,
    TotalOverflow,
    NoCandidate,
    /// A subscript of this access may be outside this axis.
    Outside(&'static str, usize),
    /// This assignment may write an element twice.
    Collision(&'static str),
}

/// A kernel, and where it was launched from.
#[derive(Clone, Copy)]
pub(crate) struct Suspect {
    pub operation: &'static str,
    pub location: &'static Location<'static>,
    pub hazards: &'static [Hazard],
}

/// As `report` in the kernels' prelude writes it: the hazard's number from 1, the suspect's number,
/// the subscript, and the length of its axis.
type Record = [i64; 4];

pub(crate) struct Ledger {
    record: Memory,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    suspects: Vec<Suspect>,
    numbers: HashMap<(usize, usize, usize), usize>,
    /// Whether any has been launched since the record was read.
    pending: bool,
}

thread_local! {
    static LEDGERS: RefCell<Vec<Arc<Ledger>>> = const { RefCell::new(Vec::new()) };
}

/// This thread's ledger, if it has one.
pub(crate) fn existing(runtime: &Runtime) -> Option<Arc<Ledger>> {
    let is_own = |ledger: &&Arc<Ledger>| ledger.record.runtime.device == runtime.device;
    LEDGERS.try_with(|ledgers| ledgers.borrow().iter().find(is_own).cloned()).ok().flatten()
}

/// This thread's ledger.
pub(crate) fn ledger(runtime: &'static Runtime) -> Result<Arc<Ledger>, Error> {
    if let Some(ledger) = existing(runtime) {
        return Ok(ledger);
    }
    let ledger = Arc::new(Ledger { record: runtime.allocate(size_of::<Record>())?, state: Mutex::default() });
    ledger.clear()?;
    // A thread that is ending leaves the ledger to the tensors that it writes.
    _ = LEDGERS.try_with(|ledgers| ledgers.borrow_mut().push(ledger.clone()));
    Ok(ledger)
}

/// Reports the first fault of this thread's kernels, once.
pub(crate) fn check(runtime: &Runtime) -> Result<(), Error> {
    existing(runtime).map_or(Ok(()), |ledger| ledger.check())
}

impl Ledger {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn clear(&self) -> Result<(), Error> {
        // SAFETY: The record is that driver's, and has this size.
        unsafe { self.record.runtime.driver.upload(self.record.handle, &[0; size_of::<Record>()]) }
    }

    /// Has `launch` queue a kernel, given the record and the suspect's number.
    pub fn watch<V>(&self, suspect: Suspect, launch: impl FnOnce(Handle, usize) -> V) -> V {
        let Suspect { operation, location, hazards } = suspect;
        let (key, state) = (
            (operation.as_ptr().addr(), std::ptr::from_ref(location).addr(), hazards.as_ptr().addr()),
            &mut *self.state(),
        );
        let number = *state.numbers.entry(key).or_insert_with(|| {
            state.suspects.push(suspect);
            state.suspects.len() - 1
        });
        state.pending = true;
        launch(self.record.handle, number)
    }

    /// Waits for the suspects, if there are any.
    pub fn check(&self) -> Result<(), Error> {
        let (mut state, mut record, Memory { runtime, handle, .. }) = (self.state(), Record::default(), &self.record);
        if !std::mem::take(&mut state.pending) {
            return Ok(());
        }
        // SAFETY: The record is that driver's, and has this size.
        unsafe { runtime.driver.download(*handle, 0, record.as_mut_ptr().cast(), size_of::<Record>()) }?;
        let [hazard, suspect, position, len] = record;
        if hazard == 0 {
            return Ok(());
        }
        self.clear()?;
        let Suspect { operation, location, hazards } = state.suspects[suspect as usize];
        let place = format_args!("in the kernel at {location}, on {}", runtime.device);
        Err(match hazards[hazard as usize - 1] {
            Hazard::DivideByZero => Error::arithmetic(operation, format_args!("integer division by zero, {place}")),
            Hazard::Overflow => Error::arithmetic(operation, format_args!("index arithmetic overflows, {place}")),
            Hazard::TotalOverflow => Error::arithmetic(operation, format_args!("{TOTAL_OVERFLOWS}, {place}")),
            Hazard::NoCandidate => Error::shape(
                operation,
                format_args!("`argmin` and `argmax` need at least one value, and have none, {place}"),
            ),
            Hazard::Outside(text, axis) => Error::index(
                operation,
                format_args!(
                    "`{text}` is out of bounds: it reaches {position} on axis {axis} of length {len}, {place}"
                ),
            ),
            Hazard::Collision(text) => Error::index(
                operation,
                format_args!(
                    "`{text}` would write an element twice, {place}; to combine the writes, use `+=`, `min=` or `max=`"
                ),
            ),
        })
    }
}
