//! Models and optimisers in `.safetensors` files.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::path::Path;

use super::{AnyTensor, SafeTensors, SafeTensorsWriter};
use crate::autograd::generated::child;
use crate::autograd::{Visitor, VisitorMut};
use crate::optim::{Entry, Moment, STEPS, State};
use crate::{DType, Dyn, Error, Float, Params, R0, Rank, Var};

/// Writes each `Var` of a model, or the state of an optimiser, under its name. A failure leaves an older file whole.
///
/// ```
/// use tensor::io::{SafeTensors, save_params};
/// use tensor::prelude::*;
///
/// #[derive(Params)]
/// struct Net { w: Var<f32, R1> }
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("net.safetensors");
/// save_params(&path, &Net { w: tensor![1.0, 2.0].require_grad() })?;
///
/// let mut net = Net { w: Tensor::zeros(2).require_grad() };
/// SafeTensors::open(&path)?.load_into(&mut net)?;
/// assert_eq!(net.w.value(), &tensor![1.0, 2.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn save_params(path: impl AsRef<Path>, params: &(impl Params + ?Sized)) -> Result<(), Error> {
    let (mut held, mut writer) = (Held(Vec::new()), SafeTensorsWriter::new());
    params.visit("", &mut held);
    held.0.iter().for_each(|(name, var)| var.add_to(name, &mut writer));
    writer.write(path)
}

trait Savable {
    fn add_to<'a>(&'a self, name: &str, writer: &mut SafeTensorsWriter<'a>);
}

impl<T: Float, R: Rank> Savable for Var<T, R> {
    fn add_to<'a>(&'a self, name: &str, writer: &mut SafeTensorsWriter<'a>) {
        writer.add(name, self.value());
    }
}

/// Clones, which share their values.
struct Held(Vec<(String, Box<dyn Savable>)>);

impl Visitor for Held {
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &Var<T, R>) {
        self.0.push((name.to_owned(), Box::new(var.clone())));
    }
}

impl SafeTensors {
    /// Gives each `Var` of a model the tensor of its name, or replaces the state of an optimiser.
    ///
    /// Each `Var` stays on its device, and a leaf stays the same leaf. A model ignores the file's other tensors.
    /// A missing tensor, or one of another type or shape, is an error, after which `params` is as it was.
    pub fn load_into(&self, params: &mut (impl Params + ?Sized)) -> Result<(), Error> {
        let mut reader = Reader { file: self, read: Ok(Loaded::default()) };
        params.visit_mut("", &mut reader);
        params.visit_mut("", &mut reader.read?);
        Ok(())
    }

    fn wrong<V>(&self, detail: impl Display) -> Result<V, Error> {
        Err(Error::Format { path: self.path.clone(), detail: detail.to_string() })
    }

    fn read_var<T: Float, R: Rank>(&self, name: &str, var: &Var<T, R>) -> Result<Box<dyn Any>, Error> {
        let value = self.get::<T, R>(name)?;
        if value.shape() != var.shape() {
            return self.wrong(format_args!("tensor {name:?} has shape {:?}, not {:?}", value.shape(), var.shape()));
        }
        Ok(Box::new(value.to(var.device())?))
    }

    /// Every tensor whose name starts with `name` has to be part of an entry.
    fn read_state(&self, name: &str, state: &State) -> Result<BTreeMap<String, Entry>, Error> {
        let (prefix, names, mut entries) = (child(name, ""), self.names(), BTreeMap::new());
        for (whole, own) in names.iter().filter_map(|whole| Some((whole, whole.strip_prefix(&prefix)?))) {
            let (key, part) = own.rsplit_once('.').unwrap_or(("", own));
            let sibling = |part: &str| prefix.clone() + &child(key, part);
            if !(part == STEPS || state.moments.contains(&part)) || !names.contains(&sibling(STEPS).as_str()) {
                return self.wrong(format_args!("tensor {whole:?} is not part of this optimiser's state"));
            }
            if part != STEPS {
                continue;
            }
            let steps = self.get::<f64, R0>(whole)?.item();
            if steps.fract() != 0.0 || !(0.0..=i64::MAX as f64).contains(&steps) {
                return self.wrong(format_args!("tensor {whole:?} holds {steps}, which is not a number of steps"));
            }
            // An optimiser with one moment may not be using it.
            let is_kept = |part: &&&str| state.moments.len() > 1 || names.contains(&sibling(part).as_str());
            let moments = state.moments.iter().filter(is_kept).map(|part| self.read_moment(&sibling(part)));
            let entry = Entry { steps: steps as u64, moments: moments.collect::<Result<_, _>>()?, ..Entry::default() };
            entries.insert(key.to_owned(), entry);
        }
        Ok(entries)
    }

    fn read_moment(&self, name: &str) -> Result<Moment, Error> {
        let values: AnyTensor = self.get_any(name)?;
        match values.dtype() {
            DType::F32 => values.into_tensor::<f32, Dyn>().map(Moment::new),
            DType::F64 => values.into_tensor::<f64, Dyn>().map(Moment::new),
            other => self.wrong(format_args!("tensor {name:?} holds {other}, not f32 or f64")),
        }
    }
}

/// All that was read, in the order of the visits. As a visitor, it puts that in place.
#[derive(Default)]
struct Loaded {
    values: VecDeque<Box<dyn Any>>,
    states: VecDeque<BTreeMap<String, Entry>>,
}

const SAME_VISITS: &str = "`visit_mut` shows the same `Var`s each time";

impl VisitorMut for Loaded {
    fn var<T: Float, R: Rank>(&mut self, _: &str, var: &mut Var<T, R>) {
        var.set_value(*self.values.pop_front().and_then(|value| value.downcast().ok()).expect(SAME_VISITS));
    }

    fn state(&mut self, _: &str, state: &mut State) {
        state.entries = self.states.pop_front().expect(SAME_VISITS);
    }
}

struct Reader<'a> {
    file: &'a SafeTensors,
    read: Result<Loaded, Error>,
}

impl Reader<'_> {
    fn attempt(&mut self, read: impl FnOnce(&SafeTensors, &mut Loaded) -> Result<(), Error>) {
        if let Ok(loaded) = &mut self.read
            && let Err(error) = read(self.file, loaded)
        {
            self.read = Err(error);
        }
    }
}

impl VisitorMut for Reader<'_> {
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &mut Var<T, R>) {
        self.attempt(|file, loaded| file.read_var(name, var).map(|value| loaded.values.push_back(value)));
    }

    fn state(&mut self, name: &str, state: &mut State) {
        self.attempt(|file, loaded| file.read_state(name, state).map(|entries| loaded.states.push_back(entries)));
    }
}
