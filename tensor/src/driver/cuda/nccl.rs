//! Moves bytes between the cards of several processes, by NCCL. The work joins each card's one queue.

use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::OnceLock;

use cudarc::nccl::result::{self, NcclError, NcclStatus};
use cudarc::nccl::sys::{self, ncclDataType_t::ncclUint8};

use super::Cuda;
use crate::base::{Device, Error};
use crate::driver::{Driver, Handle};

/// NCCL 2.7 added `ncclSend` and `ncclRecv`.
const OLDEST_VERSION: c_int = 2700;

/// What the processes find each other by.
pub(crate) type UniqueId = [u8; 128];

/// Some bytes of a card's memory.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub address: Handle,
    pub bytes: usize,
}

impl Region {
    fn pointer(self) -> *mut c_void {
        ptr::without_provenance_mut(self.address as usize)
    }
}

/// One process's end of an NCCL communicator.
pub(crate) struct Nccl {
    card: &'static Cuda,
    communicator: sys::ncclComm_t,
}

/// Whether a recent enough library can be loaded. cudarc does not look for it as `libnccl.so.2`.
pub(crate) fn is_present() -> bool {
    static IS_PRESENT: OnceLock<bool> = OnceLock::new();
    *IS_PRESENT.get_or_init(|| {
        // SAFETY: This only loads NVIDIA's library.
        let is_loaded = unsafe { sys::is_culib_present() };
        is_loaded && result::get_nccl_version().is_ok_and(|version| version >= OLDEST_VERSION)
    })
}

/// A new id, for one process to give to the others.
pub(crate) fn unique_id() -> Option<UniqueId> {
    is_present().then(result::get_uniqueid)?.ok().map(|id| id.internal.map(|byte| byte.to_ne_bytes()[0]))
}

impl Nccl {
    /// Waits for the other processes. NCCL refuses two that share a card.
    pub fn connect(device: Device, id: UniqueId, rank: usize, size: usize) -> Option<Self> {
        let card = device.runtime().ok()??.driver.as_cuda().filter(|_| is_present())?;
        let id = sys::ncclUniqueId { internal: id.map(|byte| c_char::from_ne_bytes([byte])) };
        let mut communicator = ptr::null_mut();
        // SAFETY: The library is loaded, and `within` makes current the card that the communicator is for.
        let status = card.within("starting NCCL", || unsafe {
            Ok(result::comm_init_rank(&raw mut communicator, size as c_int, id, rank as c_int))
        });
        status.ok()?.ok().map(|_| Self { card, communicator })
    }

    /// Frees it without waiting for processes that could not connect.
    pub fn abort(self) {
        let nccl = ManuallyDrop::new(self);
        // SAFETY: The communicator is live, and is not used again.
        _ = nccl.call("stopping NCCL", |communicator, _| unsafe { result::comm_abort(communicator) });
    }

    pub fn device(&self) -> Device {
        self.card.name
    }

    /// Makes some calls with the communicator and the stream, in the card's context.
    fn call(
        &self,
        doing: &str,
        calls: impl FnOnce(sys::ncclComm_t, sys::cudaStream_t) -> Result<NcclStatus, NcclError>,
    ) -> Result<(), Error> {
        let status = self.card.within(doing, || Ok(calls(self.communicator, self.card.stream.cast())))?;
        status.map(drop).map_err(|error| {
            Error::device(format_args!(
                "{}: {doing} failed with {:?}; `NCCL_DEBUG=WARN` says why",
                self.device(),
                error.0
            ))
        })
    }

    /// Queues a copy of the root's region to every other process's.
    ///
    /// # Safety
    /// The region is in this card's memory, and is exclusive.
    pub unsafe fn broadcast(&self, region: Region, root: usize) -> Result<(), Error> {
        let (pointer, root) = (region.pointer(), root as c_int);
        // SAFETY: The region is in this card's memory, and NCCL allows it to be both source and target.
        self.call("a broadcast", |communicator, stream| unsafe {
            result::broadcast(pointer, pointer, region.bytes, ncclUint8, root, communicator, stream)
        })
    }

    /// Queues a copy of each process's `source` to its place in every `target`.
    ///
    /// # Safety
    /// The regions are in this card's memory. `target` is exclusive, and has room for a `source` of each process.
    pub unsafe fn all_gather(&self, source: Region, target: Region) -> Result<(), Error> {
        // SAFETY: The regions are in this card's memory, and `target` has room for all that arrives.
        self.call("a gather", |communicator, stream| unsafe {
            result::all_gather(source.pointer(), target.pointer(), source.bytes, ncclUint8, communicator, stream)
        })
    }

    /// Queues messages to and from the processes that they name, as one group, so that none blocks another.
    ///
    /// # Safety
    /// The regions are in this card's memory, and those of `receives` are exclusive.
    pub unsafe fn exchange(
        &self,
        sends: impl IntoIterator<Item = (usize, Region)>,
        receives: impl IntoIterator<Item = (usize, Region)>,
    ) -> Result<(), Error> {
        self.call("an exchange", |communicator, stream| {
            // SAFETY: The region is in this card's memory.
            let send = |(peer, region): (usize, Region)| unsafe {
                result::send(region.pointer(), region.bytes, ncclUint8, peer as c_int, communicator, stream).map(drop)
            };
            // SAFETY: The region is in this card's memory, and is exclusive.
            let receive = |(peer, region): (usize, Region)| unsafe {
                result::recv(region.pointer(), region.bytes, ncclUint8, peer as c_int, communicator, stream).map(drop)
            };
            result::group_start()?;
            let queued = sends.into_iter().try_for_each(send).and_then(|()| receives.into_iter().try_for_each(receive));
            // A group is ended even after an error.
            queued.and(result::group_end())
        })
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        _ = self.card.synchronize();
        // SAFETY: The communicator is live, its queued work has run, and it is not used again.
        _ = self.call("stopping NCCL", |communicator, _| unsafe { result::comm_destroy(communicator) });
    }
}
