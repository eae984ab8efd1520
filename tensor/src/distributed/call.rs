//! A description of one rank's call, and how it differs from another's.

use std::collections::HashMap;
use std::fmt::Display;

use crate::layout::resolve_axis;
use crate::{Device, Element, Error, Float, Rank, TensorRef, Var};

/// Something that has to be the same on every rank: what it is, and its value.
pub(super) type Fact = (String, String);

/// One rank's call of a collective.
pub(super) struct Call {
    pub operation: &'static str,
    pub facts: Vec<Fact>,
    /// Where its tensors are. Ranks need not agree on that.
    pub devices: Vec<Device>,
    /// The name of the first clone of each leaf, by the leaf's number.
    leaves: HashMap<u64, String>,
}

impl Call {
    pub fn new(operation: &'static str) -> Self {
        let facts = vec![("the operation".to_owned(), format!("`{operation}`"))];
        Self { operation, facts, devices: Vec::new(), leaves: HashMap::new() }
    }

    pub fn fact(&mut self, what: impl Display, value: impl Display) {
        self.facts.push((what.to_string(), value.to_string()));
    }

    fn device(&mut self, device: Device) {
        if !self.devices.contains(&device) {
            self.devices.push(device);
        }
    }

    /// Adds a tensor that has one shape on every rank.
    pub fn tensor<T: Element, R: Rank>(&mut self, x: &TensorRef<T, R>) {
        self.device(x.device());
        self.fact("the element type", T::DTYPE);
        self.fact("the shape", format_args!("{:?}", x.axes().0));
    }

    /// Adds a tensor that may have any length along `axis`, and gives that axis counted from the start.
    pub fn slab<T: Element, R: Rank>(&mut self, x: &TensorRef<T, R>, axis: isize) -> Result<usize, Error> {
        let shape = x.axes().0;
        let axis = resolve_axis(self.operation, axis, shape)?;
        let mut lens = Vec::from_iter(shape.iter().map(usize::to_string));
        lens[axis] = "_".to_owned();
        self.device(x.device());
        self.fact("the element type", T::DTYPE);
        self.fact("the axis", axis);
        self.fact("the shape", format_args!("[{}]", lens.join(", ")));
        Ok(axis)
    }

    /// Adds a part of a model, and says whether it is the first clone of a leaf.
    pub fn var<T: Float, R: Rank>(&mut self, name: &str, var: &Var<T, R>) -> bool {
        let id = var.leaf().map(|(id, _)| id);
        let first = id.and_then(|id| self.leaves.get(&id));
        let kind = match (id, first) {
            (None, _) => " that is not a leaf".to_owned(),
            (_, Some(first)) => format!(" tied to {}", part(first)),
            _ => String::new(),
        };
        let new_leaf = id.filter(|_| first.is_none());
        self.leaves.extend(new_leaf.map(|id| (id, name.to_owned())));
        self.device(var.device());
        self.fact(part(name), format_args!("a `Var` of {} and shape {:?}{kind}", T::DTYPE, var.shape()));
        new_leaf.is_some()
    }
}

/// What a message calls the part of a model that has this name.
pub(super) fn part(name: &str) -> String {
    if name.is_empty() { "the value".to_owned() } else { format!("`{name}`") }
}

/// The first difference between the facts of rank 0 and those of another rank.
pub(super) fn difference(first: &[Fact], other: &[Fact], rank: usize) -> Option<String> {
    let place = (0..first.len().max(other.len())).find(|&place| first.get(place) != other.get(place))?;
    let (first, other) = (&first[place..], &other[place..]);
    let lacks = |facts: &[Fact], fact: &Fact| facts.iter().all(|(what, _)| *what != fact.0);
    let on = |what: &str, ours: &str, theirs: &str| format!("{what}: {ours} on rank 0, but {theirs} on rank {rank}");
    Some(match (first.first(), other.first()) {
        (Some(ours), Some(theirs)) if ours.0 == theirs.0 => on(&ours.0, &ours.1, &theirs.1),
        (Some(ours), Some(theirs)) if lacks(other, ours) == lacks(first, theirs) => {
            on(if lacks(other, ours) { "a name" } else { "the order of the names" }, &ours.0, &theirs.0)
        }
        (Some(ours), _) if lacks(other, ours) => on(&ours.0, &ours.1, "missing"),
        (_, theirs) => theirs.map(|theirs| on(&theirs.0, "missing", &theirs.1))?,
    })
}
