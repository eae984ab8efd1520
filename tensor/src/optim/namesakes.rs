//! Numbers the leaves that an optimiser meets under one name, as when each is stepped in a call of its own.
//!
//! No search passes over the other leaves, so a step for each of many takes linear time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use crate::autograd::graph::Node;
use crate::autograd::leaf::{Abandoned, Leaf};

/// The leaf that has a number, as it was last seen.
#[derive(Clone, Debug)]
struct Owner {
    leaf: Weak<Leaf>,
    /// That of its `Var`.
    address: usize,
    /// The least `id` of a leaf that was made after that.
    next_id: u64,
}

/// Numbers that a leaf may take over, if it was made after their owners were last seen.
#[derive(Clone, Debug, Default)]
struct Candidates {
    /// Those that were too recent for the last leaf to ask, by their owners' `next_id`.
    recent: BTreeSet<(u64, usize)>,
    /// The others, each with that `next_id`.
    older: BTreeMap<usize, u64>,
}

impl Candidates {
    fn insert(&mut self, n: usize, owner: &Owner) {
        self.recent.insert((owner.next_id, n));
    }

    fn remove(&mut self, n: usize, owner: &Owner) {
        self.recent.remove(&(owner.next_id, n));
        self.older.remove(&n);
    }

    fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.older.is_empty()
    }

    /// The least that `fits`, for the leaf `id`.
    fn first(&mut self, id: u64, fits: &dyn Fn(usize) -> bool) -> Option<usize> {
        while let Some(&(next_id, n)) = self.recent.first().filter(|first| first.0 <= id) {
            self.recent.pop_first();
            self.older.insert(n, next_id);
        }
        let mut from = 0;
        loop {
            let (&n, &next_id) = self.older.range(from..).next()?;
            if next_id > id {
                self.older.remove(&n);
                self.recent.insert((next_id, n));
            } else if fits(n) {
                return Some(n);
            }
            from = n + 1;
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Namesakes {
    owners: Vec<Owner>,
    /// By the address of each owner's leaf, and of its `Var`.
    by_leaf: HashMap<usize, usize>,
    by_address: HashMap<usize, Candidates>,
    /// Those whose leaves no `Var` stands for, and the news of more.
    free: Candidates,
    abandoned: Arc<Abandoned>,
}

impl Namesakes {
    /// The number of the leaf `id`, whose `Var` is at `address`.
    ///
    /// A leaf that has none takes that of the leaf it replaces, which was last stepped before it was made: one whose
    /// variable it was assigned to and whose state `fits`, even if a snapshot of that lives on, or else the first that
    /// no `Var` stands for.
    pub fn number(&mut self, id: u64, leaf: &Arc<Leaf>, address: usize, fits: &dyn Fn(usize) -> bool) -> usize {
        let own = self.by_leaf.get(&Arc::as_ptr(leaf).addr()).copied();
        let n = own.or_else(|| self.by_address.get_mut(&address)?.first(id, fits));
        let n = n.or_else(|| self.first_free(id)).unwrap_or(self.owners.len());
        let owner = Owner { leaf: Arc::downgrade(leaf), address, next_id: Node::next_id() };
        if n == self.owners.len() {
            self.owners.push(owner);
        } else {
            let old = std::mem::replace(&mut self.owners[n], owner);
            self.forget(n, &old);
        }
        self.by_leaf.insert(Arc::as_ptr(leaf).addr(), n);
        self.by_address.entry(address).or_default().insert(n, &self.owners[n]);
        if own.is_none() {
            leaf.report_to(&self.abandoned, n);
        }
        n
    }

    fn forget(&mut self, n: usize, owner: &Owner) {
        self.by_leaf.remove(&owner.leaf.as_ptr().addr());
        self.free.remove(n, owner);
        let neighbours = self.by_address.get_mut(&owner.address).expect("each owner is listed");
        neighbours.remove(n, owner);
        if neighbours.is_empty() {
            self.by_address.remove(&owner.address);
        }
    }

    fn first_free(&mut self, id: u64) -> Option<usize> {
        for n in self.abandoned.take() {
            // The news may be of an earlier owner.
            if self.owners[n].leaf.upgrade().is_none_or(|leaf| !leaf.has_vars()) {
                self.free.remove(n, &self.owners[n]);
                self.free.insert(n, &self.owners[n]);
            }
        }
        self.free.first(id, &|_| true)
    }
}

/// A clone gets its own news.
impl Clone for Namesakes {
    fn clone(&self) -> Self {
        let abandoned = Arc::<Abandoned>::default();
        for (n, owner) in self.owners.iter().enumerate() {
            match owner.leaf.upgrade() {
                Some(leaf) => leaf.report_to(&abandoned, n),
                None => abandoned.add(n),
            }
        }
        let (owners, by_leaf, by_address) = (self.owners.clone(), self.by_leaf.clone(), self.by_address.clone());
        Self { owners, by_leaf, by_address, free: Candidates::default(), abandoned }
    }
}
