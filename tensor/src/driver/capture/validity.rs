//! Ends recordings when what they rely on changes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::recorder;

/// Whether a recording may still be replayed. A replay holds the lock until it is queued.
pub(super) struct Validity(Mutex<bool>);

impl Validity {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(true)))
    }

    pub fn lock(&self) -> MutexGuard<'_, bool> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The recordings that rely on something, each with whether it writes that.
#[derive(Default)]
pub(crate) struct Dependents(Mutex<Vec<(Arc<Validity>, bool)>>);

impl Dependents {
    fn list(&self) -> MutexGuard<'_, Vec<(Arc<Validity>, bool)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, recording: &Arc<Validity>, writes: bool) {
        let mut list = self.list();
        if let Some(known) = list.iter_mut().find(|own| Arc::ptr_eq(&own.0, recording)) {
            return known.1 |= writes;
        }
        list.retain(|own| *own.0.lock());
        list.push((recording.clone(), writes));
    }

    /// Ends those that `which` accepts. Any replay of theirs has been queued when it returns.
    fn end(&self, which: impl Fn(&Arc<Validity>, bool) -> bool) {
        self.list().extract_if(.., |own| which(&own.0, own.1)).for_each(|own| *own.0.lock() = false);
    }

    pub fn end_all(&self) {
        self.end(|_, _| true);
    }

    pub fn end_writers(&self) {
        self.end(|_, writes| writes);
    }

    /// Ends all, or only the writers, but not the recording that this thread is making.
    pub fn end_others(&self, only_writers: bool) {
        let own = recorder::current();
        self.end(|other, writes| (writes || !only_writers) && own.as_ref().is_none_or(|own| !Arc::ptr_eq(own, other)));
    }

    /// Whether a replay may write it.
    pub fn has_writer(&self) -> bool {
        self.list().iter().any(|(recording, writes)| *writes && *recording.lock())
    }
}
