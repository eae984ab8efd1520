//! What an optimiser remembers of each parameter.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use crate::autograd::generated::child;
use crate::autograd::graph::Node;
use crate::autograd::{Visitor, retyped};
use crate::base::OrPanic;
use crate::{DType, Device, Float, Tensor, Var};

/// The name of an entry's number of steps.
pub(crate) const STEPS: &str = "steps";

/// A running value for each element, in the parameter's compute type.
#[derive(Clone, Debug)]
pub(crate) enum Moment {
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

    /// The values, on `device`, unless they have another type or shape.
    pub(super) fn get<C: Float>(&mut self, shape: &[usize], device: Device) -> Option<&mut Tensor<C>> {
        let var: &mut dyn Any = match self {
            Self::Single(var) => var,
            Self::Double(var) => var,
        };
        let values = var.downcast_mut::<Var<C>>()?.value_mut();
        if values.device() != device {
            *values = std::mem::take(values).to(device).or_panic();
        }
        Some(values).filter(|values| values.axes().0 == shape)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Entry {
    /// The leaf that it belongs to. If that is gone, or the entry was loaded, the next of its name takes it.
    pub owner: Weak<Node>,
    pub steps: u64,
    pub moments: Vec<Moment>,
}

/// An entry for each parameter, by its name. Those that have had a step are saved.
#[derive(Clone, Debug)]
pub struct State {
    /// The names of an entry's moments.
    pub(crate) moments: &'static [&'static str],
    pub(crate) entries: BTreeMap<String, Entry>,
}

impl State {
    pub(super) fn new(moments: &'static [&'static str]) -> Self {
        Self { moments, entries: BTreeMap::new() }
    }

    /// The entry of a leaf. Leaves of one name, which are stepped in separate calls, are numbered as they are met.
    pub(super) fn entry(&mut self, name: &str, leaf: &Arc<Node>) -> &mut Entry {
        let keys = || (0..).map(|n: usize| if n == 0 { name.to_owned() } else { format!("{name}#{n}") });
        let owner = |key: &String| self.entries.get(key).map(|entry| &entry.owner);
        let mut taken = keys().take_while(|key| owner(key).is_some());
        let own = taken.find(|key| owner(key).is_some_and(|owner| owner.as_ptr() == Arc::as_ptr(leaf)));
        let key = own.or_else(|| keys().find(|key| owner(key).is_none_or(|owner| owner.strong_count() == 0)));
        let entry = self.entries.entry(key.expect("there is no end to the keys")).or_default();
        entry.owner = Arc::downgrade(leaf);
        entry
    }

    pub(super) fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        for (key, entry) in self.entries.iter().filter(|(_, entry)| entry.steps > 0) {
            let name = if key.is_empty() { name.to_owned() } else { child(name, key) };
            visitor.var(&child(&name, STEPS), &Tensor::scalar(entry.steps as f64).constant());
            for (moment, label) in entry.moments.iter().zip(self.moments) {
                match moment {
                    Moment::Single(var) => visitor.var(&child(&name, label), var),
                    Moment::Double(var) => visitor.var(&child(&name, label), var),
                }
            }
        }
    }
}
