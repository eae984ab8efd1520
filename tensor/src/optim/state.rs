//! What an optimiser remembers of each parameter.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::ptr;

use super::namesakes::Namesakes;
use crate::autograd::retyped;
use crate::base::OrPanic;
use crate::driver::capture::Tracked;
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

#[derive(Clone, Debug, Default)]
pub(super) struct Entry {
    pub steps: Tracked<u64>,
    pub moments: Vec<Moment>,
}

impl Entry {
    pub fn loaded(steps: u64, moments: Vec<Moment>) -> Self {
        Self { steps: Tracked::new(steps), moments }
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
    pub fn entry<T: Float, R: Rank>(&mut self, name: &str, var: &Var<T, R>) -> &mut Entry {
        let (id, version) = var.leaf().expect("it is a leaf");
        let key = |n: usize| if n == 0 { name.to_owned() } else { format!("{name}#{n}") };
        let fits = |n: usize| self.entries[&key(n)].fits(var);
        let namesakes = self.namesakes.entry(name.to_owned()).or_default();
        let n = namesakes.number(id, version.leaf(), ptr::from_ref(var).addr(), &fits);
        self.entries.entry(key(n)).or_default()
    }
}
