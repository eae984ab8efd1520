//! Reading a checkpoint. One visit reads and checks everything, and only then does a second put it in place.

use std::any::Any;
use std::collections::{HashMap, HashSet, VecDeque};
use std::io;

use super::halves;
use super::manifest::Manifest;
use crate::autograd::VisitorMut;
use crate::autograd::params::checkpoint::{Layout, Loader, Place, Request, Shape};
use crate::autograd::params::child;
use crate::base::{Convert, OrPanic};
use crate::io::catalog::Catalog;
use crate::io::file::{self, invalid, listed};
use crate::io::stored::{Wanted, portable};
use crate::io::{AnyTensor, Gguf, PyTorchFile, SafeTensors};
use crate::{Complex, DType, Device, Dyn, Element, Error, Float, Params, Rank, Tensor, Var, bf16, f16};

/// What [`SafeTensors::load_partial`] found on one side only. The variant of an enum is named as `field::Variant`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unmatched {
    /// The parts that the file lacks, in the order of the fields. They were left as they were.
    pub missing: Vec<String>,
    /// What the file has and no part took, sorted.
    pub unused: Vec<String>,
}

impl SafeTensors {
    /// Gives each part of a model, an optimiser or a whole run the value that was saved under its name.
    ///
    /// Each tensor stays on its device, and a leaf stays the same leaf. A `Var` or a tensor of `f16`, `bf16`, `f32` or
    /// `f64` loads from any of those, as [`cast`](crate::TensorRef::cast) converts. A part that the file lacks, a tensor
    /// that no part takes, and any other difference of type or shape are errors, after which `params` is as it was.
    ///
    /// A file that has no format version, such as another program's, need hold only the `Var`s.
    ///
    /// ```
    /// use tensor::io::{SafeTensors, save_params};
    /// use tensor::prelude::*;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("w.safetensors");
    /// save_params(&path, &tensor![0.5f32, 2.0].cast::<bf16>().require_grad())?;
    ///
    /// let mut w = tensor![0.0f32, 0.0].require_grad();
    /// SafeTensors::open(&path)?.load_into(&mut w)?;
    /// assert_eq!(w.value(), &tensor![0.5, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load_into(&self, params: &mut (impl Params + ?Sized)) -> Result<(), Error> {
        load(self, self.manifest()?, false, &mut |reader| params.visit_mut("", reader)).map(drop)
    }

    /// Like [`load_into`](Self::load_into), but it loads what both sides have, and lists the rest. A tensor whose
    /// type or shape does not fit is still an error.
    ///
    /// ```
    /// use tensor::io::{SafeTensors, save_params};
    /// use tensor::prelude::*;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("layers.safetensors");
    /// let layers = |count: usize| Vec::from_iter((0..count).map(|_| tensor![1.0f32].require_grad()));
    /// save_params(&path, &layers(3))?;
    ///
    /// let unmatched = SafeTensors::open(&path)?.load_partial(&mut layers(2))?;
    /// assert!(unmatched.missing.is_empty());
    /// assert_eq!(unmatched.unused, ["2"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load_partial(&self, params: &mut (impl Params + ?Sized)) -> Result<Unmatched, Error> {
        load(self, self.manifest()?, true, &mut |reader| params.visit_mut("", reader))
    }

    fn manifest(&self) -> Result<Option<Manifest>, Error> {
        file::naming(self.path(), || Manifest::decode(self.metadata()))
    }
}

impl Gguf {
    /// Like [`SafeTensors::load_into`] from another program's file. A quantised tensor is decoded to `f32` first.
    pub fn load_into(&self, params: &mut (impl Params + ?Sized)) -> Result<(), Error> {
        load(self, None, false, &mut |reader| params.visit_mut("", reader)).map(drop)
    }

    /// Like [`load_into`](Self::load_into), but it loads what both sides have, and lists the rest.
    pub fn load_partial(&self, params: &mut (impl Params + ?Sized)) -> Result<Unmatched, Error> {
        load(self, None, true, &mut |reader| params.visit_mut("", reader))
    }
}

impl PyTorchFile {
    /// Like [`SafeTensors::load_into`] from another program's file.
    pub fn load_into(&self, params: &mut (impl Params + ?Sized)) -> Result<(), Error> {
        load(self, None, false, &mut |reader| params.visit_mut("", reader)).map(drop)
    }

    /// Like [`load_into`](Self::load_into), but it loads what both sides have, and lists the rest.
    pub fn load_partial(&self, params: &mut (impl Params + ?Sized)) -> Result<Unmatched, Error> {
        load(self, None, true, &mut |reader| params.visit_mut("", reader))
    }
}

fn load(
    file: &dyn Catalog,
    manifest: Option<Manifest>,
    is_partial: bool,
    visit: &mut dyn FnMut(&mut Reader<'_>),
) -> Result<Unmatched, Error> {
    let mut reader = Reader { file, names: file.names(), manifest, state: Progress::default() };
    visit(&mut reader);
    reader.state.error.take().map_or(Ok(()), Err)?;
    let unmatched = reader.unmatched();
    if !is_partial && unmatched != Unmatched::default() {
        return Err(Error::Format { path: file.path().to_owned(), detail: reader.explain(&unmatched) });
    }
    reader.place_the_rest()?;
    reader.state.commits = true;
    visit(&mut reader);
    Ok(unmatched)
}

/// A `Tensor<T, Dyn>`.
type Erased = Box<dyn Any>;

/// A tensor that has been read, and how to move it.
struct Staged {
    tensor: Erased,
    to: fn(Erased, Device) -> Result<Erased, Error>,
}

impl Staged {
    fn of<T: Element>(any: AnyTensor) -> Result<Self, String> {
        let tensor = if any.dtype() == portable(T::DTYPE) {
            any.into_tensor::<T, Dyn>().or_panic()
        } else {
            let wide = integer(any);
            let own: T = Convert::convert(wide);
            if T::convert::<i128>(own) != wide || wide < 0 && T::DTYPE == DType::U128 {
                return Err(format!("holds {wide}, which does not fit {}", T::DTYPE));
            }
            Tensor::scalar(own).into_dyn()
        };
        Ok(Self::holding(tensor))
    }

    fn holding<T: Element>(tensor: Tensor<T>) -> Self {
        let to = |tensor: Erased, device| -> Result<Erased, Error> {
            Ok(Box::new(Tensor::to(*tensor.downcast::<Tensor<T>>().expect("it was staged so"), device)?))
        };
        Self { tensor: Box::new(tensor), to }
    }

    fn new(any: AnyTensor, dtype: DType) -> Result<Self, String> {
        match dtype {
            _ if dtype == any.dtype() => {}
            DType::F16 => return Ok(Self::holding(any.cast_floats::<f16>())),
            DType::Bf16 => return Ok(Self::holding(any.cast_floats::<bf16>())),
            DType::F32 => return Ok(Self::holding(any.cast_floats::<f32>())),
            DType::F64 => return Ok(Self::holding(any.cast_floats::<f64>())),
            _ => {}
        }
        macro_rules! each {
            ($($ty:ty),*) => { $(if dtype == <$ty>::DTYPE { Self::of::<$ty>(any) } else)* { unreachable!() } };
        }
        each! {
            bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize,
            f16, bf16, f32, f64, Complex<f32>, Complex<f64>
        }
    }

    fn to(self, device: Device) -> Result<Self, Error> {
        Ok(Self { tensor: (self.to)(self.tensor, device)?, to: self.to })
    }
}

fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::Bf16 | DType::F32 | DType::F64)
}

/// The one element of a tensor of any integer type that the format has.
fn integer(any: AnyTensor) -> i128 {
    macro_rules! each {
        ($($ty:ty),*) => {
            $(if any.dtype() == <$ty>::DTYPE { any.into_tensor::<$ty, Dyn>().or_panic().item().into() } else)*
            { unreachable!("it is an integer") }
        };
    }
    each!(i8, i16, i32, i64, u8, u16, u32, u64)
}

struct Reader<'a> {
    file: &'a dyn Catalog,
    /// The file's, sorted.
    names: Vec<&'a str>,
    manifest: Option<Manifest>,
    state: Progress,
}

#[derive(Default)]
struct Progress {
    commits: bool,
    is_filling: bool,
    error: Option<Error>,
    /// What each request of the first visit found.
    staged: VecDeque<Option<Staged>>,
    /// Those of them that replace a placeholder: the position, the saved device and the placeholder's, if not blank.
    unplaced: Vec<(usize, Device, Option<Device>)>,
    /// Where the tensors that were saved on a device are now, if that is another.
    moves: HashMap<Device, Device>,
    missing: Vec<String>,
    used: HashSet<String>,
    /// What the names of each optimiser's parts start with.
    optimisers: Vec<String>,
    /// The version that all loaded clones of a leaf get.
    versions: HashMap<u64, u64>,
}

fn variant_name(name: &str, variant: &str) -> String {
    format!("{name}::{variant}")
}

impl Reader<'_> {
    fn fetch(&self, name: &str, request: &Request<'_>) -> io::Result<Staged> {
        let (mut dtype, mut shape) = self.file.describe(name)?;
        if halves(request.dtype) == Some(dtype)
            && let [outer @ .., 2] = shape
        {
            (dtype, shape) = (request.dtype, outer);
        }
        // Programs do not agree on the type of a counter.
        let is_counter = matches!((request.shape, request.place), (Shape::Exactly([]), Place::Host))
            && dtype.is_integer()
            && request.dtype.is_integer();
        // Only the user's own tensors convert. A setting or a log is stored as one too, and comes back exactly.
        let converts = !matches!(request.place, Place::Host) && is_float(dtype) && is_float(request.dtype);
        let rank = if let Shape::OfRank(rank) = request.shape { rank } else { None };
        Wanted { dtype: (!is_counter && !converts).then_some(request.dtype), rank }
            .check(dtype, shape)
            .map_err(invalid)?;
        if let Shape::Exactly(wanted) = request.shape
            && wanted != shape
        {
            return Err(invalid(format_args!("has shape {shape:?}, not {wanted:?}")));
        }
        let staged = Staged::new(self.file.read_as(name, dtype, shape)?, request.dtype).map_err(invalid)?;
        (request.check)(&*staged.tensor).map_err(invalid)?;
        Ok(staged)
    }

    fn stage(&mut self, name: &str, request: &Request<'_>) -> Result<Option<Staged>, Error> {
        if !self.file.contains(name) {
            self.lack(name, request.is_required);
            return Ok(None);
        }
        self.state.used.insert(name.to_owned());
        let staged = file::naming(self.file.path(), || file::naming_tensor(name, || self.fetch(name, request)))?;
        let saved = self.manifest.as_ref().map(|manifest| manifest.devices.get(name).copied().unwrap_or_default());
        match (request.place, saved) {
            (Place::Host, _) => Ok(Some(staged)),
            (Place::Follow(own), Some(saved)) => {
                self.state.unplaced.push((self.state.staged.len(), saved, (!self.state.is_filling).then_some(own)));
                Ok(Some(staged))
            }
            (Place::Stay(own) | Place::Follow(own), saved) => {
                if let Some(saved) = saved.filter(|&saved| saved != own) {
                    self.state.moves.entry(saved).or_insert(own);
                }
                staged.to(own).map(Some)
            }
        }
    }

    /// A run that is loaded where it was saved gets all its devices back. In one that has been moved, each part keeps
    /// the device that the program gave it, and a new part goes where the tensors that were beside it went.
    fn destination(&self, saved: Device, own: Option<Device>) -> Device {
        let moves = &self.state.moves;
        own.filter(|_| !moves.is_empty()).or(moves.get(&saved).copied()).unwrap_or(saved)
    }

    /// Moves the tensors whose devices depend on those of the others.
    fn place_the_rest(&mut self) -> Result<(), Error> {
        for (position, saved, own) in std::mem::take(&mut self.state.unplaced) {
            let device = Some(self.destination(saved, own)).filter(|device| device.synchronize().is_ok());
            let slot = &mut self.state.staged[position];
            *slot = slot.take().map(|staged| staged.to(device.or(own).unwrap_or_default())).transpose()?;
        }
        Ok(())
    }

    fn unmatched(&mut self) -> Unmatched {
        let layouts = self.manifest.iter().flat_map(|manifest| &manifest.layouts);
        let variants = layouts.filter_map(|(name, layout)| match layout {
            Layout::Variant(variant) => Some(variant_name(name, variant)),
            _ => None,
        });
        let all = self.names.iter().map(|&name| name.to_owned()).chain(variants);
        let mut unused: Vec<_> = all.filter(|name| !self.state.used.contains(name)).collect();
        unused.sort();
        Unmatched { missing: std::mem::take(&mut self.state.missing), unused }
    }

    fn explain(&self, Unmatched { missing, unused }: &Unmatched) -> String {
        const LISTED: usize = 64;
        let lists = [("missing from the file", missing), ("unused in the file", unused)];
        let lists = lists.iter().filter(|(_, names)| !names.is_empty());
        let mut clauses: Vec<_> = lists.map(|(what, names)| format!("{what}: {}", listed(names, LISTED))).collect();
        let stray = unused.iter().find(|name| self.state.optimisers.iter().any(|prefix| name.starts_with(prefix)));
        clauses.extend(stray.map(|name| format!("{name:?} is not part of this optimiser's state")));
        format!("does not match what it is loaded into; {}. `load_partial` loads the rest", clauses.join("; "))
    }
}

impl Loader for Reader<'_> {
    fn commits(&self) -> bool {
        self.state.commits
    }

    fn read(&mut self, name: &str, request: Request<'_>) -> Option<Erased> {
        if self.state.commits {
            let staged = self.state.staged.pop_front().expect("`visit_mut` shows the same parts each time");
            return staged.map(|staged| staged.tensor);
        }
        if self.state.error.is_none() {
            match self.stage(name, &request) {
                Ok(staged) => self.state.staged.push_back(staged),
                Err(error) => self.state.error = Some(error),
            }
        }
        None
    }

    fn lack(&mut self, name: &str, is_required: bool) {
        if is_required || self.is_versioned() {
            self.state.missing.push(name.to_owned());
        }
    }

    fn variant(&mut self, name: &str, variant: &str) {
        if matches!(self.layout(name), Some(Layout::Variant(saved)) if saved == variant) {
            self.state.used.insert(variant_name(name, variant));
        } else {
            self.lack(&variant_name(name, variant), false);
        }
    }

    fn optimiser(&mut self, name: &str) -> Vec<String> {
        let prefix = child(name, "");
        let later = &self.names[self.names.partition_point(|&name| name < prefix.as_str())..];
        let names = later.iter().map_while(|name| name.strip_prefix(&prefix)).map(str::to_owned).collect();
        self.state.optimisers.push(prefix);
        names
    }

    fn set_filling(&mut self, is_filling: bool) {
        self.state.is_filling = is_filling;
    }

    fn is_filling(&self) -> bool {
        self.state.is_filling
    }

    fn is_versioned(&self) -> bool {
        self.manifest.is_some()
    }

    fn stored(&self, name: &str) -> Option<(DType, &[usize])> {
        self.file.contains(name).then(|| self.file.describe(name).ok())?
    }

    fn layout(&self, name: &str) -> Option<&Layout> {
        self.manifest.as_ref()?.layouts.get(name)
    }

    fn device(&self, saved: Device, own: Device) -> Device {
        self.destination(saved, (!self.state.is_filling).then_some(own))
    }
}

impl VisitorMut for Reader<'_> {
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &mut Var<T, R>) {
        let (shape, place) = (Shape::Exactly(var.value().axes().0), Place::Stay(var.device()));
        let request = Request { place, is_required: true, ..Request::new::<T>(shape) };
        let Some(value) = <dyn Loader>::take(self, name, request) else { return };
        var.set_value(value.into_rank().or_panic());
        if let Some((id, version)) = var.leaf() {
            let number = *self.state.versions.entry(id).or_insert_with(|| version.newest() + 1);
            var.note_change(|_| Some(number));
        }
    }

    fn as_loader(&mut self) -> Option<&mut dyn Loader> {
        Some(self)
    }
}
