//! Giving every rank the root's model. The `Var`s go one by one, and all the rest as a snapshot that the others load.

mod receiver;
mod snapshot;

use std::collections::HashMap;

use self::receiver::Receiver;
use self::snapshot::Snapshot;
use super::World;
use super::call::Call;
use super::transport::Transport;
use crate::autograd::VisitorMut;
use crate::{Device, Error, Float, Params, Rank, Var};

const OPERATION: &str = "broadcast";

impl World {
    /// Gives a tensor, a model or a whole run the value that it has on rank `root`.
    ///
    /// The effect is that of loading the root's checkpoint. So numbers, text, `Rng`s and an optimiser's state are
    /// copied too, and a list of data or a tensor without elements takes the root's layout. Each tensor stays on its
    /// device, and a leaf stays the same leaf.
    pub fn broadcast(&self, params: &mut (impl Params + ?Sized), root: usize) -> Result<(), Error> {
        let mut survey = Survey { call: Call::new(OPERATION), devices: Vec::new() };
        survey.call.fact("the root", root);
        params.visit_mut("", &mut survey);
        let snapshot = if root >= self.size() {
            Err(Error::argument(OPERATION, format_args!("root {root} is out of range for {} ranks", self.size())))
        } else if root == self.rank() {
            Snapshot::of(params)
        } else {
            Ok(Snapshot::default())
        };
        let (snapshot, transport) = self.begin(&survey.call, snapshot)?;
        let snapshot = transport.run(OPERATION, || snapshot.broadcast(&self.host, root))?;

        let mut receiver = (root != self.rank()).then(|| Receiver::new(snapshot, root, &survey.devices));
        let checked = receiver.as_mut().map_or(Ok(()), |receiver| receiver.check(params));
        self.agree(&Call::new(OPERATION), checked)?;

        transport.run(OPERATION, || {
            receiver.into_iter().for_each(|receiver| receiver.commit(params));
            let mut vars = Vars { transport: &transport, root, versions: HashMap::new(), outcome: Ok(()) };
            params.visit_mut("", &mut vars);
            vars.outcome
        })
    }
}

/// Describes the `Var`s.
struct Survey {
    call: Call,
    /// That of each.
    devices: Vec<Device>,
}

impl VisitorMut for Survey {
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &mut Var<T, R>) {
        self.call.var(name, var);
        self.devices.push(var.device());
    }
}

/// Sends or receives each `Var`.
struct Vars<'a> {
    transport: &'a Transport<'a>,
    root: usize,
    /// The version that all clones of a leaf get.
    versions: HashMap<u64, u64>,
    outcome: Result<(), Error>,
}

impl Vars<'_> {
    fn transfer<T: Float, R: Rank>(&mut self, var: &mut Var<T, R>) -> Result<(), Error> {
        let (transport, value) = (self.transport, var.value());
        if transport.host.rank == self.root {
            transport.broadcast(&mut transport.stage(value)?, self.root)?;
        } else {
            let mut staged = transport.zeros(value.len())?;
            transport.broadcast(&mut staged, self.root)?;
            var.set_value(staged.into_shape(value.axes().0).to(value.device())?.into_rank()?);
        }
        // On the root too, so that a clone which is left behind is outdated on all ranks alike.
        if let Some((id, version)) = var.leaf() {
            let number = *self.versions.entry(id).or_insert_with(|| version.newest() + 1);
            var.note_change(|_| Some(number));
        }
        Ok(())
    }
}

impl VisitorMut for Vars<'_> {
    fn var<T: Float, R: Rank>(&mut self, _: &str, var: &mut Var<T, R>) {
        if self.outcome.is_ok() {
            self.outcome = self.transfer(var);
        }
    }
}
