//! Writing a checkpoint. A visitor cannot keep what it is shown, so one visit plans the header, and a second writes
//! each tensor to its place. Nothing is copied.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::iter::Zip;
use std::path::Path;
use std::{slice, vec};

use super::halves;
use super::manifest::Manifest;
use crate::autograd::Visitor;
use crate::autograd::params::checkpoint::{Elements, Layout, Saver};
use crate::io::file::{self, invalid};
use crate::io::safetensors::{Described, encode_header};
use crate::io::source::write_little_endian;
use crate::io::stored::portable;
use crate::{Device, Error, Float, Params, Rank, Var};

/// Writes a checkpoint: every part of a model, an optimiser or a whole run, under its name.
///
/// It returns once the data is on the disk. A failure, such as two parts with one name, leaves an older file whole.
///
/// ```
/// use tensor::io::{SafeTensors, save_params};
/// use tensor::prelude::*;
///
/// #[derive(Params)]
/// struct Run { w: Var<f32, R1>, epoch: usize }
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("run.safetensors");
/// save_params(&path, &Run { w: tensor![1.0, 2.0].require_grad(), epoch: 3 })?;
///
/// let mut run = Run { w: Tensor::zeros(2).require_grad(), epoch: 0 };
/// SafeTensors::open(&path)?.load_into(&mut run)?;
/// assert_eq!((run.w.value(), run.epoch), (&tensor![1.0, 2.0], 3));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn save_params(path: impl AsRef<Path>, params: &(impl Params + ?Sized)) -> Result<(), Error> {
    let path = path.as_ref();
    file::naming(path, || write(path, &|saver| params.visit("", &mut Saving(saver))))
}

struct Saving<'a>(&'a mut dyn Saver);

impl Visitor for Saving<'_> {
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &Var<T, R>) {
        self.0.elements(name, var.value(), Some(var.device()));
    }

    fn as_saver(&mut self) -> Option<&mut dyn Saver> {
        Some(self.0)
    }
}

fn write(path: &Path, visit: &dyn Fn(&mut dyn Saver)) -> io::Result<()> {
    let mut plan = Plan::default();
    visit(&mut plan);
    if let Some(problem) = plan.problem {
        return Err(invalid(problem));
    }
    if plan.tensors.is_empty() && plan.manifest.layouts.is_empty() {
        return Err(invalid("there is nothing to save: the value has no field that is not skipped"));
    }
    let (header, starts) = encode_header(&plan.manifest.encode(), &plan.tensors)?;
    file::replace(path, |output| {
        output.write_all(&header)?;
        let places = plan.tensors.iter().zip(starts);
        let mut writer = Writer { output, places, result: Ok(()) };
        visit(&mut writer);
        writer.result?;
        if writer.places.next().is_some() {
            return Err(changed());
        }
        // Also under a new name, since older checkpoints are often deleted next.
        output.flush()?;
        output.get_ref().sync_data()
    })
}

fn changed() -> io::Error {
    invalid("the value changed while it was being saved: `visit` has to show the same parts each time")
}

fn describe(name: &str, elements: &Elements<'_>) -> Described {
    let half = halves(elements.dtype);
    let shape = elements.shape.iter().copied().chain(half.map(|_| 2)).collect();
    Described { name: name.to_owned(), dtype: half.unwrap_or(portable(elements.dtype)), shape }
}

#[derive(Default)]
struct Plan {
    tensors: Vec<Described>,
    names: HashSet<String>,
    manifest: Manifest,
    problem: Option<String>,
}

const COLLISION: &str = "two parts have this name, so one would be lost; rename a field or a key";

impl Saver for Plan {
    fn tensor(&mut self, name: &str, elements: Elements<'_>) {
        if !self.names.insert(name.to_owned()) {
            self.refuse(name, &COLLISION);
        }
        self.tensors.push(describe(name, &elements));
        let device = elements.device.filter(|&device| device != Device::Cpu);
        self.manifest.devices.extend(device.map(|device| (name.to_owned(), device)));
    }

    fn layout(&mut self, name: &str, layout: Layout) {
        if self.manifest.layouts.insert(name.to_owned(), layout.clone()).is_some_and(|other| other != layout) {
            self.refuse(name, &COLLISION);
        }
    }

    fn refuse(&mut self, name: &str, why: &dyn Display) {
        self.problem.get_or_insert_with(|| format!("{name:?}: {why}"));
    }
}

struct Writer<'a, 'f> {
    output: &'a mut BufWriter<&'f File>,
    places: Zip<slice::Iter<'a, Described>, vec::IntoIter<u64>>,
    result: io::Result<()>,
}

impl Writer<'_, '_> {
    fn write(&mut self, name: &str, elements: &Elements<'_>) -> io::Result<()> {
        let place = self.places.next().filter(|(planned, _)| **planned == describe(name, elements));
        let mut result = self.output.seek(SeekFrom::Start(place.ok_or_else(changed)?.1)).map(drop);
        (elements.bytes)(&mut |bytes| {
            if result.is_ok() {
                result = write_little_endian(elements.dtype, bytes, self.output);
            }
        });
        result
    }
}

impl Saver for Writer<'_, '_> {
    fn tensor(&mut self, name: &str, elements: Elements<'_>) {
        if self.result.is_ok() {
            self.result = self.write(name, &elements);
        }
    }

    fn layout(&mut self, _: &str, _: Layout) {}
    fn refuse(&mut self, _: &str, _: &dyn Display) {}
}
