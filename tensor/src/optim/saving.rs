//! An optimiser's settings and state in a checkpoint.

use std::collections::BTreeMap;

use super::state::{Entry, Moment, State};
use super::step::Setting;
use crate::autograd::Visitor;
use crate::autograd::params::checkpoint::{Loader, Request, Shape};
use crate::autograd::params::child;
use crate::{DType, Float, Tensor, Var};

/// The name of an entry's number of steps.
const STEPS: &str = "steps";

/// A setting's name in a file, what it may be, and its value.
pub(super) type Named<'a> = (&'static str, Setting, &'a mut f64);

/// The entry of an unnamed `Var` has the optimiser's own name.
fn entry_name(optimiser: &str, key: &str) -> String {
    if key.is_empty() { optimiser.to_owned() } else { child(optimiser, key) }
}

pub(super) fn visit(name: &str, settings: &[Named<'_>], state: &State, visitor: &mut impl Visitor) {
    fn show<C: Float>(name: &str, var: &Var<C>, visitor: &mut impl Visitor) {
        match visitor.as_saver() {
            Some(saver) => saver.elements(name, var.value(), None),
            None => visitor.var(name, var),
        }
    }

    if let Some(saver) = visitor.as_saver() {
        settings.iter().for_each(|(label, _, value)| saver.slice(&child(name, label), &[], &[**value]));
    }
    for (key, entry) in state.entries().iter().filter(|(_, entry)| entry.steps.get() > 0) {
        let name = entry_name(name, key);
        show(&child(&name, STEPS), &Tensor::scalar(entry.steps.get() as f64).into_dyn().constant(), visitor);
        for (moment, label) in entry.moments.iter().zip(state.moments) {
            match moment {
                Moment::Single(var) => show(&child(&name, label), var, visitor),
                Moment::Double(var) => show(&child(&name, label), var, visitor),
            }
        }
    }
}

/// Whether a file has all of these settings.
pub(super) fn has(name: &str, settings: &[Named<'_>], loader: &dyn Loader) -> bool {
    settings.iter().all(|(label, ..)| loader.stored(&child(name, label)).is_some())
}

pub(super) fn load(name: &str, settings: &mut [Named<'_>], state: &mut State, loader: &mut dyn Loader) {
    // Without a format version, no entries is how an optimiser that had taken no step was saved.
    let is_in_file = !loader.is_versioned() || has(name, settings, loader);
    for (label, setting, value) in settings {
        let parse = |saved: &[f64]| setting.check(saved[0]).map_err(|why| format!("is out of range: {why}"));
        **value = loader.parse(&child(name, label), Shape::Exactly(&[]), parse).unwrap_or(**value);
    }
    let mut entries = BTreeMap::new();
    for rest in loader.optimiser(name) {
        let (key, part) = rest.rsplit_once('.').unwrap_or(("", &rest));
        if part == STEPS && is_in_file {
            let entry = load_entry(&entry_name(name, key), state.moments, loader);
            entries.extend(entry.map(|entry| (key.to_owned(), entry)));
        }
    }
    if loader.commits() && is_in_file {
        *state = State::loaded(state.moments, entries);
    }
}

fn load_entry(name: &str, labels: &[&str], loader: &mut dyn Loader) -> Option<Entry> {
    let names = labels.iter().map(|label| child(name, label));
    let (present, absent): (Vec<_>, Vec<_>) = names.partition(|name| loader.stored(name).is_some());
    // An optimiser with one moment may not be using it.
    if labels.len() > 1 && !absent.is_empty() {
        absent.iter().for_each(|name| loader.lack(name, true));
        return None;
    }
    let steps = loader.parse(&child(name, STEPS), Shape::Exactly(&[]), |saved: &[f64]| match saved[0] {
        steps if steps.fract() == 0.0 && (0.0..=i64::MAX as f64).contains(&steps) => Ok(steps as u64),
        other => Err(format!("holds {other}, which is not a number of steps")),
    });
    // Both visits read every moment, though only the second gets any.
    let moments: Vec<_> = present.iter().filter_map(|name| load_moment(name, loader)).collect();
    Some(Entry::loaded(steps?, moments))
}

fn load_moment(name: &str, loader: &mut dyn Loader) -> Option<Moment> {
    if loader.stored(name)?.0 == DType::F64 {
        loader.take::<f64>(name, Request::new::<f64>(Shape::OfRank(None))).map(Moment::new)
    } else {
        loader.take::<f32>(name, Request::new::<f32>(Shape::OfRank(None))).map(Moment::new)
    }
}

/// Implements `Params` for an optimiser with the fields `settings` and `state`.
macro_rules! params {
    ($(#[$attribute:meta])* $optimiser:ty) => {
        $(#[$attribute])*
        #[diagnostic::do_not_recommend]
        impl $crate::Params for $optimiser {
            fn visit(&self, name: &str, visitor: &mut impl $crate::autograd::Visitor) {
                super::saving::visit(name, &self.settings.get().named(), &self.state, visitor);
            }

            fn visit_mut(&mut self, name: &str, visitor: &mut impl $crate::autograd::VisitorMut) {
                if let Some(loader) = visitor.as_loader() {
                    let mut settings = self.settings.get();
                    super::saving::load(name, &mut settings.named(), &mut self.state, loader);
                    self.settings = $crate::driver::capture::Tracked::new(settings);
                }
            }

            fn blank_for_loading(name: &str, loader: &dyn $crate::autograd::generated::Loader) -> Option<Box<Self>> {
                let blank = Self::new(0.0);
                super::saving::has(name, &blank.settings.get().named(), loader).then(|| blank.into())
            }
        }
    };
}
pub(super) use params;
