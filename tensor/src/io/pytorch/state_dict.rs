//! Finds the tensors in a parsed pickle, and names each by the path that leads to it.

use std::collections::BTreeMap;
use std::io;

use super::globals::Global;
use super::pickle::{Id, Object, Pickle, damaged};
use super::view::View;
use crate::Dims;
use crate::io::file::{self, invalid};
use crate::layout::MAX_RANK;

const MAX_DEPTH: usize = 64;
/// Containers that repeat each other could name exponentially many tensors, so a walk may make only this many bytes of
/// names and shapes for each byte of the pickle, and `FREE_BYTES` more.
const MAX_GROWTH: usize = 16;
const FREE_BYTES: usize = 1 << 20;

/// The tensors by name. A number, text or `None` is an error, unless `skips_values`.
pub(super) fn tensors(bytes: &[u8], skips_values: bool) -> io::Result<BTreeMap<String, View>> {
    let Pickle { objects, root } = Pickle::parse(bytes)?;
    let budget = bytes.len() * MAX_GROWTH + FREE_BYTES;
    let mut walk = Walk { objects: &objects, skips_values, budget, tensors: BTreeMap::new() };
    walk.visit(root, "", 0)?;
    Ok(walk.tensors)
}

struct Walk<'a> {
    objects: &'a [Object<'a>],
    skips_values: bool,
    budget: usize,
    tensors: BTreeMap<String, View>,
}

impl<'a> Walk<'a> {
    fn spend(&mut self, bytes: usize) -> io::Result<()> {
        let left = self.budget.checked_sub(bytes);
        self.budget = left.ok_or_else(|| invalid("has a pickle that repeats its parts too often"))?;
        Ok(())
    }

    fn visit(&mut self, id: Id, name: &str, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(invalid(format_args!("nests containers more than {MAX_DEPTH} deep, or one in itself")));
        }
        self.spend(name.len() + size_of::<Id>())?;
        let child = |key: &str| if depth == 0 { key.to_owned() } else { format!("{name}.{key}") };
        let what = match &self.objects[id] {
            Object::Dict(items) => {
                return items.as_chunks().0.iter().try_for_each(|&[key, value]| {
                    let name = match self.objects[key] {
                        Object::Str(key) => child(key),
                        Object::Int(key) => child(&key.to_string()),
                        _ => return Err(invalid(format_args!("has a key under {name:?} that is not a str or an int"))),
                    };
                    self.visit(value, &name, depth + 1)
                });
            }
            Object::List(items) | Object::Tuple(items) => {
                let mut items = items.iter().enumerate();
                return items.try_for_each(|(n, &item)| self.visit(item, &child(&n.to_string()), depth + 1));
            }
            &Object::Call(function, arguments) => return self.add(name, function, arguments),
            Object::None => "None",
            Object::Int(_) => "an int",
            Object::Str(_) => "a str",
            Object::Other(what) => what,
            Object::Global(_) => "a type or a function",
            Object::Persistent(_) => "a bare storage",
        };
        if self.skips_values {
            return Ok(());
        }
        Err(invalid(format_args!("holds {what} at {name:?}, not a tensor; `open_partial` leaves such values out")))
    }

    fn add(&mut self, name: &str, function: Global, arguments: Id) -> io::Result<()> {
        let view = file::naming_tensor(name, || {
            self.unwrap(function, arguments).ok_or_else(|| damaged("these are not the arguments of a tensor"))
        })?;
        self.spend(size_of::<View>() + view.storage.len() + 2 * size_of_val(&*view.shape))?;
        match self.tensors.insert(name.to_owned(), view) {
            Some(_) => Err(invalid(format_args!("two tensors are named {name:?}"))),
            None => Ok(()),
        }
    }

    /// Looks through a parameter, and then through a tensor's attributes.
    fn unwrap(&self, mut function: Global, mut arguments: Id) -> Option<View> {
        if let Global::RebuildParameter = function {
            let Object::Call(inner, own) = self.objects[*self.tuple(arguments)?.first()?] else { return None };
            (function, arguments) = (inner, own);
        }
        if let Global::RebuildFromType = function {
            let &[inner, _class, own, _attributes] = self.tuple(arguments)? else { return None };
            (function, arguments) = (self.global(inner)?, own);
        }
        self.view(function, self.tuple(arguments)?)
    }

    fn view(&self, function: Global, arguments: &[Id]) -> Option<View> {
        let (&[storage, offset, shape, strides, _requires_grad, _hooks], rest) = arguments.split_first_chunk()?;
        let Object::Persistent(storage) = self.objects[storage] else { return None };
        let &[tag, class, key, _device, _len] = self.tuple(storage)? else { return None };
        let [Object::Str("storage"), &Object::Global(Global::Storage(stored)), &Object::Str(key)] =
            [tag, class, key].map(|id| &self.objects[id])
        else {
            return None;
        };
        let (dtype, flags) = match (function, rest) {
            (Global::RebuildTensor, flags) => (Ok(stored), flags),
            (Global::RebuildTypedTensor, [dtype, flags @ ..]) => match self.global(*dtype)? {
                Global::ElementType(dtype) => (dtype, flags),
                _ => return None,
            },
            _ => return None,
        };
        // Only the flags that are set are saved.
        let is_lazy = match flags.first().map(|&flags| &self.objects[flags]) {
            None | Some(Object::None) => false,
            Some(Object::Dict(flags)) => !flags.is_empty(),
            _ => return None,
        };
        let (offset, shape, strides) = (self.size(offset)?, self.sizes(shape)?, self.sizes(strides)?);
        (shape.len() == strides.len()).then(|| View { storage: key.to_owned(), dtype, offset, shape, strides, is_lazy })
    }

    fn global(&self, id: Id) -> Option<Global> {
        if let Object::Global(global) = self.objects[id] { Some(global) } else { None }
    }

    fn tuple(&self, id: Id) -> Option<&'a [Id]> {
        if let Object::Tuple(items) = &self.objects[id] { Some(items) } else { None }
    }

    fn size(&self, id: Id) -> Option<usize> {
        if let Object::Int(size) = self.objects[id] { size.try_into().ok() } else { None }
    }

    fn sizes(&self, id: Id) -> Option<Dims> {
        self.tuple(id).filter(|sizes| sizes.len() <= MAX_RANK)?.iter().map(|&size| self.size(size)).collect()
    }
}
