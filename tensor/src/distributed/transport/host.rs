//! Moves bytes between processes, by MPI. MPI ends the whole job if one of its calls fails.

use std::marker::PhantomData;

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::{Process, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// MPI counts with an `i32`, so longer messages are cut. At this size a message's latency no longer matters.
pub(in crate::distributed) const MESSAGE_BYTES: usize = 4 << 20;

/// MPI, from its start to its end.
pub(in crate::distributed) struct Host {
    pub rank: usize,
    pub size: usize,
    /// A duplicate, which the program's own messages cannot enter. It is freed before MPI ends.
    communicator: SimpleCommunicator,
    _universe: Universe,
    /// MPI is told that only one thread calls it.
    _not_send: PhantomData<*const ()>,
}

impl Host {
    pub fn start() -> Result<Self, Error> {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).ok_or_else(|| {
            Error::argument("World::init", "MPI has been started already, and starts only once; keep the first `World`")
        })?;
        let communicator = universe.world().duplicate();
        let (rank, size) = (communicator.rank() as usize, communicator.size() as usize);
        Ok(Self { rank, size, communicator, _universe: universe, _not_send: PhantomData })
    }

    fn process(&self, rank: usize) -> Process<'_> {
        self.communicator.process_at_rank(rank as mpi::Rank)
    }

    /// Ends every rank.
    pub fn abort(&self) -> ! {
        self.communicator.abort(1)
    }

    /// Each word, with the bits that are set in it on any rank.
    pub fn bitwise_or(&self, words: &[u64]) -> Vec<u64> {
        let (mut all, len) = (vec![0; words.len()], MESSAGE_BYTES / size_of::<u64>());
        for (own, all) in words.chunks(len).zip(all.chunks_mut(len)) {
            self.communicator.all_reduce_into(own, all, SystemOperation::bitwise_or());
        }
        all
    }

    /// The `len` of each rank.
    pub fn lens(&self, len: usize) -> Vec<usize> {
        let mut lens = vec![0; self.size];
        self.communicator.all_gather_into(&len, &mut lens[..]);
        lens
    }

    pub fn broadcast(&self, bytes: &mut [u8], root: usize) {
        bytes.chunks_mut(MESSAGE_BYTES).for_each(|message| self.process(root).broadcast_into(message));
    }

    /// The `value` of the root.
    pub fn broadcast_value<V: Serialize + DeserializeOwned>(&self, value: &V, root: usize) -> V {
        let encode = || postcard::to_allocvec(value).expect("a `Vec` has room");
        let mut bytes = if self.rank == root { encode() } else { Vec::new() };
        let mut len = bytes.len();
        self.process(root).broadcast_into(&mut len);
        bytes.resize(len, 0);
        self.broadcast(&mut bytes, root);
        postcard::from_bytes(&bytes).expect("all ranks run one version of this library")
    }

    /// Sends each rank its equal part of `source`, which is at most one message.
    pub fn all_to_all(&self, source: &[u8], target: &mut [u8]) {
        assert!(source.len() == target.len() && source.len().is_multiple_of(self.size));
        self.communicator.all_to_all_into(source, target);
    }

    /// Joins the `source` of every rank in `target`, which is at most one message.
    pub fn all_gather(&self, source: &[u8], target: &mut [u8]) {
        assert_eq!(source.len() * self.size, target.len());
        self.communicator.all_gather_into(source, target);
    }

    /// Sends `source` to `peer`, which sends as much back.
    pub fn swap(&self, source: &[u8], target: &mut [u8], peer: usize) {
        let peer = self.process(peer);
        for (source, target) in source.chunks(MESSAGE_BYTES).zip(target.chunks_mut(MESSAGE_BYTES)) {
            mpi::point_to_point::send_receive_into(source, &peer, target, &peer);
        }
    }
}
