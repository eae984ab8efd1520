//! Starting and ending MPI.

use std::cell::OnceCell;
use std::fmt::{self, Debug};

use super::call::Call;
use super::transport::{Cards, Host};
use crate::Error;

/// The processes that `mpirun` started, each of which is a *rank*.
///
/// Every method but [`rank`](Self::rank) and [`size`](Self::size) is collective: all ranks call it, in the same order.
/// If they disagree on the method or its arguments, or one rank's are wrong, all get an error and nothing is changed.
/// The world can still be used after that.
///
/// Dropping it, also in a panic, makes every later call of the other ranks an error, and waits until they have dropped
/// theirs. It stays on the thread that made it.
pub struct World {
    /// Comes first, so that NCCL stops before MPI does.
    pub(super) cards: Cards,
    pub(super) host: Host,
    /// Which rank has left, once one has. Nothing is sent after that.
    pub(super) departure: OnceCell<String>,
}

impl World {
    /// Starts MPI, and waits for the other ranks. A program that no `mpirun` started is a world of one.
    ///
    /// MPI starts only once in a process, so a second call is an error, even after the first world is dropped.
    pub fn init() -> Result<Self, Error> {
        Ok(Self { host: Host::start()?, cards: Cards::default(), departure: OnceCell::new() })
    }

    /// This process's number, from 0 to below [`size`](Self::size).
    pub fn rank(&self) -> usize {
        self.host.rank
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.host.size
    }

    /// Waits until every rank has called it. It does not wait for kernels that are queued on a device.
    pub fn barrier(&self) -> Result<(), Error> {
        self.agree(&Call::new("barrier"), Ok(()))
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.leave(if std::thread::panicking() { "has panicked" } else { "has dropped its `World`" });
    }
}

impl Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
