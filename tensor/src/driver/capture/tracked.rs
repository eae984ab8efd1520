//! Values on the host that a replay changes and reads as its step would, such as a random stream's position.

use std::fmt::{self, Debug};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::recorder::{self, Birth};
use super::validity::Dependents;

/// It acts as a plain `T`, whose clones are independent. Replacing it ends the recordings that use it.
pub(crate) struct Tracked<T> {
    cell: Arc<Mutex<T>>,
    dependents: Dependents,
    birth: Option<Birth>,
}

fn lock<T>(cell: &Mutex<T>) -> MutexGuard<'_, T> {
    cell.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T: Clone + Send + 'static> Tracked<T> {
    pub fn new(value: T) -> Self {
        Self::made_by(move || value.clone())
    }

    /// If a step makes it, each replay makes its value again.
    fn made_by(make: impl Fn() -> T + 'static) -> Self {
        let (cell, birth) = (Arc::new(Mutex::new(make())), recorder::note_tracked());
        if birth.is_some() {
            let cell = cell.clone();
            recorder::note_action(move |_| *lock(&cell) = make());
        }
        Self { cell, dependents: Dependents::default(), birth }
    }

    pub fn get(&self) -> T {
        lock(&self.cell).clone()
    }

    /// Changes it now, and at this point of each replay.
    pub fn update(&mut self, change: impl Fn(&mut T) + 'static) {
        change(&mut lock(&self.cell));
        if let Some(recording) = recorder::current() {
            self.dependents.add(&recording, true);
            let cell = self.cell.clone();
            recorder::note_action(move |_| change(&mut lock(&cell)));
        }
    }

    /// A way for the recording that is being made to read it.
    pub fn reader(&self) -> impl Fn() -> T + use<T> {
        recorder::current().inspect(|recording| self.dependents.add(recording, false));
        let cell = self.cell.clone();
        move || lock(&cell).clone()
    }
}

impl<T> Drop for Tracked<T> {
    fn drop(&mut self) {
        match self.birth.is_some_and(recorder::forget_tracked) {
            true => self.dependents.end_others(false),
            false => self.dependents.end_all(),
        }
    }
}

impl<T: Clone + Send + 'static> Clone for Tracked<T> {
    fn clone(&self) -> Self {
        Self::made_by(self.reader())
    }
}

impl<T: Clone + Default + Send + 'static> Default for Tracked<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Clone + PartialEq + Send + 'static> PartialEq for Tracked<T> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<T: Clone + Eq + Send + 'static> Eq for Tracked<T> {}

impl<T: Debug> Debug for Tracked<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        lock(&self.cell).fmt(f)
    }
}
