//! Loading the root's snapshot. One visit reads and checks, and a second commits once every rank has passed the first.

use std::any::Any;
use std::collections::{HashMap, HashSet, VecDeque};

use super::OPERATION;
use super::snapshot::Snapshot;
use crate::autograd::VisitorMut;
use crate::autograd::params::checkpoint::{Layout, Loader, Place, Request, Shape};
use crate::autograd::params::child;
use crate::distributed::call::part;
use crate::{DType, Device, Error, Float, Params, Rank, Var};

pub(super) struct Receiver {
    snapshot: Snapshot,
    root: usize,
    /// This rank's device for what the root has on the device of that name.
    devices: HashMap<String, Device>,
    /// What each request of the first visit found.
    staged: VecDeque<Box<dyn Any>>,
    used: HashSet<String>,
    error: Option<Error>,
    commits: bool,
    is_filling: bool,
}

impl Receiver {
    /// `devices` has that of each `Var`.
    pub fn new(snapshot: Snapshot, root: usize, devices: &[Device]) -> Self {
        let devices = snapshot.index.devices.iter().cloned().zip(devices.iter().copied()).collect();
        let (staged, used) = Default::default();
        Self { snapshot, root, devices, staged, used, error: None, commits: false, is_filling: false }
    }

    /// Changes nothing.
    pub fn check(&mut self, params: &mut (impl Params + ?Sized)) -> Result<(), Error> {
        params.visit_mut("", self);
        if let Some(name) = self.snapshot.index.tensors.keys().find(|name| !self.used.contains(*name)) {
            self.error.get_or_insert(self.mismatch(name, "is missing", "has it"));
        }
        self.error.take().map_or(Ok(()), Err)
    }

    pub fn commit(mut self, params: &mut (impl Params + ?Sized)) {
        self.commits = true;
        params.visit_mut("", &mut self);
    }

    fn mismatch(&self, name: &str, own: &str, roots: &str) -> Error {
        Error::argument(OPERATION, format_args!("{} {own}, but the root, rank {}, {roots}", part(name), self.root))
    }

    fn absent(&self, name: &str) -> Error {
        self.mismatch(name, "exists", "lacks it")
    }

    fn stage(&mut self, name: &str, request: &Request<'_>) -> Result<Box<dyn Any>, Error> {
        let stored = self.snapshot.index.tensors.get(name).ok_or_else(|| self.absent(name))?;
        if stored.dtype() != request.dtype {
            return Err(self.mismatch(name, &format!("holds {}", request.dtype), &format!("holds {}", stored.dtype())));
        }
        let other_shape = match request.shape {
            Shape::Exactly(own) if own != stored.shape => Some(format!("has shape {own:?}")),
            Shape::OfRank(Some(axes)) if axes != stored.shape.len() => Some(format!("has {axes} axes")),
            _ => None,
        };
        if let Some(own) = other_shape {
            return Err(self.mismatch(name, &own, &format!("has shape {:?}", stored.shape)));
        }
        let device = match request.place {
            Place::Host => Device::Cpu,
            // A part that is new here goes beside the tensors that it is beside on the root.
            Place::Follow(own) if self.is_filling => self.devices.get(&stored.device).copied().unwrap_or(own),
            Place::Follow(own) => own,
            Place::Stay(own) => *self.devices.entry(stored.device.clone()).insert_entry(own).get(),
        };
        let tensor = self.snapshot.tensor(name, device)?;
        (request.check)(&*tensor)
            .map_err(|why| self.mismatch(name, "is of another kind", &format!("has one that {why}")))?;
        self.used.insert(name.to_owned());
        Ok(tensor)
    }
}

impl Loader for Receiver {
    fn commits(&self) -> bool {
        self.commits
    }

    fn read(&mut self, name: &str, request: Request<'_>) -> Option<Box<dyn Any>> {
        if self.commits {
            return Some(self.staged.pop_front().expect("`visit_mut` shows the same parts each time"));
        }
        if self.error.is_none() {
            match self.stage(name, &request) {
                Ok(tensor) => self.staged.push_back(tensor),
                Err(error) => self.error = Some(error),
            }
        }
        None
    }

    fn lack(&mut self, name: &str, _: bool) {
        self.error.get_or_insert(self.absent(name));
    }

    fn variant(&mut self, name: &str, variant: &str) {
        let roots = match self.layout(name) {
            Some(Layout::Variant(roots)) if roots == variant => return,
            Some(Layout::Variant(roots)) => format!("has `{roots}`"),
            _ => "has no enum there".to_owned(),
        };
        self.error.get_or_insert(self.mismatch(name, &format!("is the variant `{variant}`"), &roots));
    }

    fn optimiser(&mut self, name: &str) -> Vec<String> {
        let prefix = child(name, "");
        self.snapshot.index.tensors.keys().filter_map(|name| name.strip_prefix(&prefix)).map(str::to_owned).collect()
    }

    fn set_filling(&mut self, is_filling: bool) {
        self.is_filling = is_filling;
    }

    fn is_filling(&self) -> bool {
        self.is_filling
    }

    fn is_versioned(&self) -> bool {
        true
    }

    fn stored(&self, name: &str) -> Option<(DType, &[usize])> {
        self.snapshot.index.tensors.get(name).map(|stored| (stored.dtype(), &stored.shape[..]))
    }

    fn layout(&self, name: &str) -> Option<&Layout> {
        self.snapshot.index.layouts.get(name).map(|saved| &saved.0)
    }

    fn device(&self, saved: Device, own: Device) -> Device {
        self.devices.get(&saved.to_string()).copied().filter(|_| self.is_filling).unwrap_or(own)
    }
}

impl VisitorMut for Receiver {
    /// The `Var`s are not in the snapshot.
    fn var<T: Float, R: Rank>(&mut self, _: &str, _: &mut Var<T, R>) {}

    fn as_loader(&mut self) -> Option<&mut dyn Loader> {
        Some(self)
    }
}
