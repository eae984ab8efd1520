//! What the parts of a run see of a file. Everything is stored as a named tensor, or as a layout.

use std::any::Any;
use std::fmt::Display;

use super::erased;
use crate::{DType, Device, Rank, Tensor, TensorRef};

/// What a container's type leaves open.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    /// Whether an `Option` is `Some`.
    Present(bool),
    /// The length of a list.
    Length(usize),
    /// The variant of an enum.
    Variant(String),
    /// The keys of a map, or the shape of a tensor of text.
    List(Vec<String>),
}

/// Takes the bytes of some elements, piece by piece.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]);

/// Borrowed elements of any type.
pub struct Elements<'a> {
    /// Their type.
    pub dtype: DType,
    /// Their shape.
    pub shape: &'a [usize],
    /// It is there for the user's own tensors, and not for values that are only stored as tensors.
    pub device: Option<Device>,
    /// Gives whole elements, in logical order and the host's byte order.
    pub bytes: &'a dyn Fn(Sink<'_>),
}

/// Takes the parts of a run.
pub trait Saver {
    /// Takes a tensor.
    fn tensor(&mut self, name: &str, elements: Elements<'_>);
    /// Takes a container's layout.
    fn layout(&mut self, name: &str, layout: Layout);
    /// Learns that a part cannot be saved.
    fn refuse(&mut self, name: &str, why: &dyn Display);
}

/// In these functions `T` is an element type, which the callers' bounds cannot always show.
impl dyn Saver + '_ {
    pub(crate) fn slice<T>(&mut self, name: &str, shape: &[usize], values: &[T]) {
        let bytes = &|sink: Sink<'_>| sink(erased::bytes(values));
        self.tensor(name, Elements { dtype: erased::dtype::<T>(), shape, device: None, bytes });
    }

    pub(crate) fn elements<T, R: Rank>(&mut self, name: &str, tensor: &TensorRef<T, R>, device: Option<Device>) {
        let bytes = &|sink: Sink<'_>| match tensor.as_slice() {
            Some(all) => sink(erased::bytes(all)),
            None => tensor.iter().for_each(|element| sink(erased::bytes(std::slice::from_ref(element)))),
        };
        self.tensor(name, Elements { dtype: erased::dtype::<T>(), shape: tensor.axes().0, device, bytes });
    }
}

/// The shapes that a part can take.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    /// Only this.
    Exactly(&'a [usize]),
    /// Any with this many axes, or any at all.
    OfRank(Option<usize>),
}

/// Where a tensor is to be.
#[derive(Clone, Copy)]
pub enum Place {
    /// It is not the user's own tensor.
    Host,
    /// On the device of the tensor that it replaces.
    Stay(Device),
    /// It replaces a mere placeholder, which is on this device.
    Follow(Device),
}

/// Says what is wrong with a `Tensor<T, Dyn>` from a file.
pub type Check<'a> = &'a dyn Fn(&dyn Any) -> Result<(), String>;

/// What a part asks of a file.
pub struct Request<'a> {
    /// The element type.
    pub dtype: DType,
    /// The shape.
    pub shape: Shape<'a>,
    /// The device.
    pub place: Place,
    /// Whether a file without a format version has to have it too.
    pub is_required: bool,
    /// Any further condition.
    pub check: Check<'a>,
}

impl<'a> Request<'a> {
    pub(crate) fn new<T>(shape: Shape<'a>) -> Self {
        Self { dtype: erased::dtype::<T>(), shape, place: Place::Host, is_required: false, check: &|_| Ok(()) }
    }
}

/// Gives the parts of a run their values, in two visits: the first reads and checks, and the second commits.
pub trait Loader {
    /// Whether this is the second visit. Nothing is changed in the first.
    fn commits(&self) -> bool;
    /// A `Tensor<T, Dyn>`, in the second visit and if the file has it.
    fn read(&mut self, name: &str, request: Request<'_>) -> Option<Box<dyn Any>>;
    /// Learns of a part that the file cannot have.
    fn lack(&mut self, name: &str, is_required: bool);
    /// Learns the variant of an enum.
    fn variant(&mut self, name: &str, variant: &str);
    /// Learns of an optimiser, and gives the rest of each name that is under its own.
    fn optimiser(&mut self, name: &str) -> Vec<String>;
    /// Says whether the parts that follow are blanks.
    fn set_filling(&mut self, is_filling: bool);

    /// Whether the part is a blank, from `blank_for_loading`.
    fn is_filling(&self) -> bool;
    /// Whether the file has a format version, and so holds every part of its run.
    fn is_versioned(&self) -> bool;
    /// The type and shape that a tensor is stored with.
    fn stored(&self, name: &str) -> Option<(DType, &[usize])>;
    /// The layout that a container was saved with.
    fn layout(&self, name: &str) -> Option<&Layout>;
    /// In the second visit, the device of something that was saved on one and is now on another.
    fn device(&self, saved: Device, own: Device) -> Device;
}

impl dyn Loader + '_ {
    /// [`read`](Loader::read), of the element type `T`.
    pub(crate) fn take<T>(&mut self, name: &str, request: Request<'_>) -> Option<Tensor<T>> {
        self.read(name, request).map(erased::tensor)
    }

    /// The elements of a tensor that `parse` accepts, as it gives them.
    pub(crate) fn parse<T: 'static, V>(
        &mut self,
        name: &str,
        shape: Shape<'_>,
        parse: impl Fn(&[T]) -> Result<V, String>,
    ) -> Option<V> {
        let parse = |any: &dyn Any| {
            parse(any.downcast_ref::<Tensor<T>>().and_then(|tensor| tensor.as_slice()).expect("it is as requested"))
        };
        let check = &|any: &dyn Any| parse(any).map(drop);
        parse(&*self.read(name, Request { check, ..Request::new::<T>(shape) })?).ok()
    }
}
