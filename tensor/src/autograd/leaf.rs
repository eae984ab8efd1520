//! Which clones of a leaf are up to date.
//!
//! A step changes one `Var`, and its clones keep the old value. So each has a version, which counts the steps that it
//! has taken, and one that is behind a living clone is *outdated*: to record through it would train nothing. So would
//! recording through one whose clones are stepped and then dropped, time after time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// Going back to a snapshot may waste one step. This many in a row are a mistake.
const WASTED_STEPS: usize = 2;

/// What the clones of a leaf share.
#[derive(Debug, Default)]
pub(crate) struct Leaf(Mutex<History>);

#[derive(Debug, Default)]
struct History {
    /// How many `Version`s of each number there are.
    living: BTreeMap<u64, usize>,
    /// The newest version when a backward pass last reached the leaf.
    differentiated: u64,
    /// Whether no built-in optimiser has stepped since then.
    awaits_step: bool,
    /// The number of the last version to be dropped unused, and how many of that number in a row have been.
    wasted: (u64, usize),
    /// Who is to be told once no `Var` stands for the leaf, and the number that each knows it by.
    watchers: Vec<(Weak<Abandoned>, usize)>,
}

/// An optimiser's numbers for the leaves that have lost their last `Var`.
#[derive(Debug, Default)]
pub(crate) struct Abandoned(Mutex<BTreeSet<usize>>);

impl Abandoned {
    pub fn add(&self, number: usize) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(number);
    }

    pub fn take(&self) -> BTreeSet<usize> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl History {
    fn newest(&self) -> u64 {
        self.living.last_key_value().map_or(0, |(&number, _)| number)
    }
}

impl Leaf {
    fn history(&self) -> MutexGuard<'_, History> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a `Var` still stands for it. Graphs do not count.
    pub fn has_vars(&self) -> bool {
        !self.history().living.is_empty()
    }

    /// Adds `number` to `list` once no `Var` stands for it, which may be now.
    pub fn report_to(&self, list: &Arc<Abandoned>, number: usize) {
        let mut history = self.history();
        if history.living.is_empty() {
            return list.add(number);
        }
        let watcher = Arc::downgrade(list);
        history.watchers.retain(|(other, _)| other.strong_count() > 0 && !other.ptr_eq(&watcher));
        history.watchers.push((watcher, number));
    }

    pub(super) fn note_gradient(&self) {
        let mut history = self.history();
        (history.differentiated, history.awaits_step) = (history.newest(), true);
    }
}

/// One version of a leaf. Only `Var`s hold it, and graphs do not.
pub(crate) struct Version {
    leaf: Arc<Leaf>,
    number: u64,
    is_used: AtomicBool,
}

impl Version {
    pub(super) fn new(leaf: Arc<Leaf>, number: u64) -> Self {
        *leaf.history().living.entry(number).or_default() += 1;
        Self { leaf, number, is_used: AtomicBool::new(false) }
    }

    pub fn leaf(&self) -> &Arc<Leaf> {
        &self.leaf
    }

    #[cfg(feature = "io")]
    pub fn newest(&self) -> u64 {
        self.leaf.history().newest()
    }

    /// Says that its value has been read.
    pub(super) fn note_use(&self) {
        if !self.is_used.load(Ordering::Relaxed) {
            self.is_used.store(true, Ordering::Relaxed);
        }
    }

    pub(super) fn is_outdated(&self) -> bool {
        let history = self.leaf.history();
        self.number < history.newest() || (history.wasted.0 == self.number + 1 && history.wasted.1 >= WASTED_STEPS)
    }

    /// Whether it was outdated already when the last gradient was taken, so that a step would reach no forward pass.
    pub fn missed_the_gradient(&self) -> bool {
        let history = self.leaf.history();
        self.number < history.differentiated.min(history.newest())
    }

    /// The number after an optimiser's step. Clones that each take the step stay level.
    pub(super) fn after_step(&self) -> u64 {
        self.leaf.history().awaits_step = false;
        self.number + 1
    }

    /// The number after the user's own change, if that is a step: the first change after a gradient that no built-in
    /// optimiser has used. Any other, such as to a moving average that began as a clone, outdates nothing.
    pub(super) fn after_change(&self) -> Option<u64> {
        let history = self.leaf.history();
        (history.awaits_step && history.differentiated == self.number).then_some(self.number + 1)
    }
}

impl Drop for Version {
    fn drop(&mut self) {
        let History { living, wasted, watchers, .. } = &mut *self.leaf.history();
        let before = if wasted.0 == self.number { wasted.1 } else { 0 };
        *wasted = (self.number, if *self.is_used.get_mut() { 0 } else { before + 1 });
        let count = living.get_mut(&self.number).expect("`new` counted it");
        *count -= 1;
        if *count == 0 {
            living.remove(&self.number);
        }
        if living.is_empty() {
            for (list, number) in watchers.drain(..) {
                list.upgrade().inspect(|list| list.add(number));
            }
        }
    }
}

/// What to do about an outdated clone.
pub(crate) const OUTDATED: &str = "an outdated clone of a leaf: another clone has since been stepped or loaded, and \
    this one kept the old value. To tie weights, use the one `Var`, or pass all its clones to the same `step`. To step \
    a group, borrow it: `(&mut a, &mut b)`. To use a snapshot, `detach` it or run under `no_grad`; to train one, make \
    it a new leaf with `value().clone().require_grad()`";
