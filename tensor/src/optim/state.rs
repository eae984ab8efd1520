//! What an optimiser remembers of each parameter.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ptr;
use std::sync::{Arc, Weak};

use crate::autograd::graph::Node;
use crate::autograd::leaf::Leaf;
use crate::autograd::retyped;
use crate::base::OrPanic;
use crate::{DType, Device, Float, Rank, Tensor, Var};

/// A running value for each element, in the parameter's compute type.
#[derive(Clone, Debug)]
pub(super) enum Moment {
    Single(Var<f32>),
    Double(Var<f64>),
}

impl Moment {
    pub fn new<C: Float>(values: Tensor<C>) -> Self {
        if const { matches!(C::DTYPE, DType::F64) } {
            Self::Double(retyped::<C, f64, _>(values).constant())
        } else {
            Self::Single(retyped::<C, f32, _>(values).constant())
        }
    }

    /// Whether it has this type and shape.
    pub fn fits(&self, dtype: DType, shape: &[usize]) -> bool {
        match self {
            Self::Single(var) => dtype == DType::F32 && var.value().axes().0 == shape,
            Self::Double(var) => dtype == DType::F64 && var.value().axes().0 == shape,
        }
    }

    /// The values, which are of type `C`, on `device`.
    pub fn get<C: Float>(&mut self, device: Device) -> &mut Tensor<C> {
        let var: &mut dyn Any = match self {
            Self::Single(var) => var,
            Self::Double(var) => var,
        };
        let values = var.downcast_mut::<Var<C>>().expect("it fits").value_mut();
        if values.device() != device {
            *values = std::mem::take(values).to(device).or_panic();
        }
        values
    }
}

/// The leaf that an entry belongs to, as it was last seen. A loaded entry has none.
#[derive(Clone, Debug, Default)]
struct Owner {
    leaf: Weak<Leaf>,
    /// That of its `Var`.
    address: usize,
    /// The least `id` of a leaf that was made after that.
    next_id: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Entry {
    owner: Owner,
    pub steps: u64,
    pub moments: Vec<Moment>,
}

impl Entry {
    pub fn loaded(steps: u64, moments: Vec<Moment>) -> Self {
        Self { owner: Owner::default(), steps, moments }
    }

    pub fn fits<T: Float, R: Rank>(&self, var: &Var<T, R>) -> bool {
        self.moments.iter().all(|moment| moment.fits(T::DTYPE.compute(), var.value().axes().0))
    }
}

/// An entry for each parameter, by its name. Those that have had a step are saved.
#[derive(Clone, Debug)]
pub(super) struct State {
    /// The names of an entry's moments.
    pub moments: &'static [&'static str],
    entries: BTreeMap<String, Entry>,
    namesakes: HashMap<String, Namesakes>,
}

/// Finds the entries of one name by their numbers, so that a step for each of many leaves takes linear time.
#[derive(Clone, Debug, Default)]
struct Namesakes {
    /// Those that have had an owner, which come first: the address of its leaf, that of its `Var`, and its `next_id`.
    by_leaf: HashMap<usize, usize>,
    by_address: BTreeSet<(usize, usize)>,
    by_age: BTreeSet<(u64, usize)>,
}

impl State {
    pub fn new(moments: &'static [&'static str]) -> Self {
        Self::loaded(moments, BTreeMap::new())
    }

    pub fn loaded(moments: &'static [&'static str], entries: BTreeMap<String, Entry>) -> Self {
        Self { moments, entries, namesakes: HashMap::new() }
    }

    pub fn entries(&self) -> &BTreeMap<String, Entry> {
        &self.entries
    }

    /// The entry of a leaf. Leaves of one name, which are stepped in separate calls, are numbered as they are met.
    ///
    /// A leaf that has none takes that of the leaf it replaces, which was last stepped before it was made: one whose
    /// variable it was assigned to, even if a snapshot of that lives on, or else the first that no `Var` stands for.
    pub fn entry<T: Float, R: Rank>(&mut self, name: &str, var: &Var<T, R>) -> &mut Entry {
        let ((id, version), address) = (var.leaf().expect("it is a leaf"), ptr::from_ref(var).addr());
        let key = |n: usize| if n == 0 { name.to_owned() } else { format!("{name}#{n}") };
        let (own, leaf) = (self.namesakes.entry(name.to_owned()).or_default(), Arc::as_ptr(version.leaf()).addr());
        let entry = |n: usize| &self.entries[&key(n)];
        let assigned = || {
            let mut numbers = own.by_address.range((address, 0)..=(address, usize::MAX)).map(|own| own.1);
            numbers.find(|&n| entry(n).owner.next_id <= id && entry(n).fits(var))
        };
        let free = || {
            let older = own.by_age.range(..=(id, usize::MAX)).map(|own| own.1);
            older.filter(|&n| entry(n).owner.leaf.upgrade().is_none_or(|leaf| !leaf.has_vars())).min()
        };
        let n = own.by_leaf.get(&leaf).copied().or_else(assigned).or_else(free).unwrap_or(own.by_age.len());
        let entry = self.entries.entry(key(n)).or_default();
        let new = Owner { leaf: Arc::downgrade(version.leaf()), address, next_id: Node::next_id() };
        let old = std::mem::replace(&mut entry.owner, new);
        own.by_leaf.remove(&old.leaf.as_ptr().addr());
        own.by_address.remove(&(old.address, n));
        own.by_age.remove(&(old.next_id, n));
        own.by_leaf.insert(leaf, n);
        own.by_address.insert((address, n));
        own.by_age.insert((entry.owner.next_id, n));
        entry
    }
}
