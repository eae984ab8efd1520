//! All of a run but its `Var`s, as a checkpoint in memory.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::OPERATION;
use crate::autograd::Visitor;
use crate::autograd::params::checkpoint::{Elements, Layout, Saver};
use crate::distributed::call::part;
use crate::distributed::transport::{Host, bytes_mut};
use crate::{Complex, DType, Device, Element, Error, Float, Params, R1, Rank, Tensor, Var, bf16, f16};

#[derive(Default)]
pub(super) struct Snapshot {
    pub index: Index,
    /// The elements of all the tensors, which are values of their types.
    data: Vec<u8>,
}

/// What a snapshot holds.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Index {
    pub tensors: BTreeMap<String, Stored>,
    pub layouts: BTreeMap<String, SavedLayout>,
    /// Where each `Var` is on the root.
    pub devices: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    dtype: String,
    pub shape: Vec<usize>,
    /// Where it is on the root.
    pub device: String,
    bytes: Range<usize>,
}

impl Stored {
    pub fn dtype(&self) -> DType {
        DType::named(&self.dtype).expect("the root wrote a type's name")
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedLayout(#[serde(with = "LayoutFormat")] pub Layout);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Layout")]
enum LayoutFormat {
    Present(bool),
    Length(usize),
    Variant(String),
    List(Vec<String>),
}

impl Snapshot {
    pub fn of(params: &(impl Params + ?Sized)) -> Result<Self, Error> {
        let mut writer = Writer { snapshot: Self::default(), outcome: Ok(()) };
        params.visit("", &mut writer);
        writer.outcome.map(|()| writer.snapshot)
    }

    /// The root's snapshot. Those of the others are empty.
    pub fn broadcast(self, host: &Host, root: usize) -> Result<Self, Error> {
        let Self { index, mut data } = self;
        let (index, len) = host.broadcast_value(&(index, data.len()), root);
        data.try_reserve_exact(len - data.len()).map_err(|_| Error::OutOfMemory { bytes: len })?;
        data.resize(len, 0);
        host.broadcast(&mut data, root);
        Ok(Self { index, data })
    }

    /// The `Tensor<T, Dyn>` that has this name, on `device`. Panics unless there is one.
    pub fn tensor(&self, name: &str, device: Device) -> Result<Box<dyn Any>, Error> {
        let stored = &self.index.tensors[name];
        macro_rules! each {
            ($($ty:ty),*) => {
                $(if stored.dtype() == <$ty>::DTYPE { self.typed::<$ty>(stored, device) } else)* { unreachable!() }
            };
        }
        each! {
            bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize,
            f16, bf16, f32, f64, Complex<f32>, Complex<f64>
        }
    }

    fn typed<T: Element>(&self, stored: &Stored, device: Device) -> Result<Box<dyn Any>, Error> {
        assert_eq!(stored.dtype(), T::DTYPE);
        let mut flat = Tensor::<T, R1>::try_zeros(stored.bytes.len() / size_of::<T>())?;
        // SAFETY: These bytes are the elements of the root's tensor, whose type is `T`.
        unsafe { bytes_mut(&mut flat) }.copy_from_slice(&self.data[stored.bytes.clone()]);
        Ok(Box::new(flat.into_shape(&stored.shape[..]).to(device)?))
    }
}

struct Writer {
    snapshot: Snapshot,
    outcome: Result<(), Error>,
}

const COLLISION: &str = "two parts have this name; rename a field or a key";

impl Visitor for Writer {
    fn var<T: Float, R: Rank>(&mut self, _: &str, var: &Var<T, R>) {
        self.snapshot.index.devices.push(var.device().to_string());
    }

    fn as_saver(&mut self) -> Option<&mut dyn Saver> {
        Some(self)
    }
}

impl Saver for Writer {
    fn tensor(&mut self, name: &str, elements: Elements<'_>) {
        let (Snapshot { index, data }, device) = (&mut self.snapshot, elements.device.unwrap_or_default());
        let (start, bytes) = (data.len(), elements.shape.iter().product::<usize>() * elements.dtype.size());
        // Reading the elements would panic at a kernel's fault.
        let room =
            device.synchronize().and_then(|()| data.try_reserve(bytes).map_err(|_| Error::OutOfMemory { bytes }));
        if room.is_err() {
            self.outcome = room;
            return;
        }
        (elements.bytes)(&mut |bytes| data.extend_from_slice(bytes));
        let (dtype, shape) = (elements.dtype.to_string(), elements.shape.to_vec());
        let stored = Stored { dtype, shape, device: device.to_string(), bytes: start..data.len() };
        if index.tensors.insert(name.to_owned(), stored).is_some() {
            self.refuse(name, &COLLISION);
        }
    }

    fn layout(&mut self, name: &str, layout: Layout) {
        let other = self.snapshot.index.layouts.insert(name.to_owned(), SavedLayout(layout.clone()));
        if other.is_some_and(|other| other.0 != layout) {
            self.refuse(name, &COLLISION);
        }
    }

    fn refuse(&mut self, name: &str, why: &dyn Display) {
        self.outcome = Err(Error::argument(OPERATION, format_args!("{}: {why}", part(name))));
    }
}
