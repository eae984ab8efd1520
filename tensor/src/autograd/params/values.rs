//! Numbers, text and the other small values of a run.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::slice;
use std::sync::{Mutex, PoisonError};

use super::checkpoint::{Loader, Request, Saver, Shape};
use super::{Params, Visitor, VisitorMut, child};
use crate::driver::capture::Tracked;
use crate::{Complex, DType, Device, Rng, bf16, f16};

/// Implements `Params` for types that hold no `Var`, given how each is saved and loaded.
macro_rules! values {
    ($($($ty:ty),* = $blank:expr, $save:expr, $load:expr;)*) => {$($(
        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl Params for $ty {
            fn visit(&self, name: &str, visitor: &mut impl Visitor) {
                let save: fn(&Self, &str, &mut dyn Saver) = $save;
                visitor.as_saver().into_iter().for_each(|saver| save(self, name, saver));
            }

            fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
                let load: fn(&Self, &str, &mut dyn Loader) -> Option<Self> = $load;
                if let Some(value) = visitor.as_loader().and_then(|loader| load(self, name, loader)) {
                    *self = value;
                }
            }

            fn blank_for_loading(name: &str, loader: &dyn Loader) -> Option<Box<Self>> {
                loader.stored(name).map(|_| Box::new($blank))
            }
        }
    )*)*};
}

values! {
    bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f16, bf16, f32, f64, Complex<f32>, Complex<f64>
        = Self::default(),
        |value, name, saver| saver.slice(name, &[], slice::from_ref(value)),
        |_, name, loader| loader.take(name, Request::new::<Self>(Shape::Exactly(&[])))?.into_vec().pop();
    char = '\0',
        |value, name, saver| saver.slice(name, &[], &[u32::from(*value)]),
        |_, name, loader| loader.parse(name, Shape::Exactly(&[]), |code: &[u32]| {
            char::from_u32(code[0]).ok_or_else(|| format!("holds {}, which is not a `char`", code[0]))
        });
    String = String::new(),
        |value, name, saver| save_text(value, name, saver),
        |_, name, loader| load_text(name, loader, "text", |text| Some(text.to_owned()));
    // Nothing else could own other text for as long as the field borrows it.
    &str = "",
        |value, name, saver| save_text(value, name, saver),
        |own, name, loader| {
            let text = load_text(name, loader, "text", |text| Some(text.to_owned()))?;
            (text != *own).then(|| interned(&text))
        };
    DType = DType::Bool,
        |value, name, saver| save_text(value.name(), name, saver),
        |_, name, loader| load_text(name, loader, "an element type", DType::named);
    Device = Device::Cpu,
        |value, name, saver| save_text(&value.to_string(), name, saver),
        |own, name, loader| {
            load_text(name, loader, "a device", |text| text.parse().ok()).map(|saved| loader.device(saved, *own))
        };
}

fn save_text(text: &str, name: &str, saver: &mut dyn Saver) {
    saver.slice(name, &[text.len()], text.as_bytes());
}

fn load_text<V>(name: &str, loader: &mut dyn Loader, what: &str, parse: fn(&str) -> Option<V>) -> Option<V> {
    loader.parse(name, Shape::OfRank(Some(1)), |bytes: &[u8]| {
        str::from_utf8(bytes).ok().and_then(parse).ok_or_else(|| format!("does not hold {what}"))
    })
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl Params for Rng {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        if visitor.as_saver().is_some() {
            self.seed.visit(&child(name, "seed"), visitor);
            self.position.get().visit(&child(name, "position"), visitor);
            self.device.visit(&child(name, "device"), visitor);
        }
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        if visitor.as_loader().is_some() {
            self.seed.visit_mut(&child(name, "seed"), visitor);
            let mut position = self.position.get();
            position.visit_mut(&child(name, "position"), visitor);
            self.position = Tracked::new(position);
            let mut device = self.device;
            device.visit_mut(&child(name, "device"), visitor);
            // The stream is the same on any device, so one that this machine lacks is no loss.
            if device != self.device && device.synchronize().is_ok() {
                self.device = device;
            }
        }
    }

    fn blank_for_loading(name: &str, loader: &dyn Loader) -> Option<Box<Self>> {
        ["seed", "position"]
            .iter()
            .all(|part| loader.stored(&child(name, part)).is_some())
            .then(|| Self::seed(0).into())
    }
}

macro_rules! empty {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Params for $ty {
            fn visit(&self, _: &str, _: &mut impl Visitor) {}
            fn visit_mut(&mut self, _: &str, _: &mut impl VisitorMut) {}

            fn blank_for_loading(_: &str, _: &dyn Loader) -> Option<Box<Self>> {
                Some(Box::default())
            }
        }
    )*};
}

empty!([] (), [T: ?Sized] PhantomData<T>);

/// A copy that lasts as long as the program. Loading the same text again makes no other.
pub(super) fn interned(text: &str) -> &'static str {
    static ALL: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = all.get(text).copied().unwrap_or_else(|| text.to_owned().leak());
    all.insert(kept);
    kept
}
