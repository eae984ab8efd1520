//! Moves bytes between the cards of several processes, by NCCL. The work joins each card's one queue.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr;

use super::Cuda;
use super::api::Object;
use super::library::bindings;
use crate::base::{Device, Error};
use crate::driver::{Driver, Handle};

/// NCCL 2.7 added `ncclSend` and `ncclRecv`.
const OLDEST_VERSION: c_int = 2700;

/// What the processes find each other by.
pub(crate) type UniqueId = [u8; 128];

/// The same, as a struct that is passed by value.
#[repr(C)]
pub(super) struct Id(UniqueId);

/// `ncclUint8`.
const BYTES: c_int = 1;

bindings! {
    Library = nccl in ["nccl"];
    fn ncclGetVersion(version: *mut c_int);
    fn ncclGetUniqueId(id: *mut UniqueId);
    fn ncclCommInitRank(communicator: *mut Object, size: c_int, id: Id, rank: c_int);
    fn ncclCommAbort(communicator: Object);
    fn ncclCommDestroy(communicator: Object);
    fn ncclGroupStart();
    fn ncclGroupEnd();
    fn ncclBroadcast(
        source: *mut c_void, target: *mut c_void, count: usize, dtype: c_int, root: c_int,
        communicator: Object, stream: Object,
    );
    fn ncclAllGather(
        source: *mut c_void, target: *mut c_void, count: usize, dtype: c_int, communicator: Object, stream: Object,
    );
    fn ncclSend(source: *mut c_void, count: usize, dtype: c_int, peer: c_int, communicator: Object, stream: Object);
    fn ncclRecv(target: *mut c_void, count: usize, dtype: c_int, peer: c_int, communicator: Object, stream: Object);
}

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
    library: &'static Library,
    communicator: Object,
}

/// The library, if one that is recent enough can be loaded.
fn library() -> Option<&'static Library> {
    let mut version = 0;
    // SAFETY: There is room for the number.
    Library::get().filter(|own| unsafe { (own.ncclGetVersion)(&raw mut version) } == 0 && version >= OLDEST_VERSION)
}

pub(crate) fn is_present() -> bool {
    library().is_some()
}

/// A new id, for one process to give to the others.
pub(crate) fn unique_id() -> Option<UniqueId> {
    let mut id = [0; _];
    // SAFETY: There is room for an id.
    (unsafe { (library()?.ncclGetUniqueId)(&raw mut id) } == 0).then_some(id)
}

impl Nccl {
    /// Waits for the other processes. NCCL refuses two that share a card.
    pub fn connect(device: Device, id: UniqueId, rank: usize, size: usize) -> Option<Self> {
        let (card, library) = (device.runtime().ok()??.driver.as_cuda()?, library()?);
        let mut communicator = ptr::null_mut();
        // SAFETY: The library is loaded, and `within` makes current the card that the communicator is for.
        let status = card.within("starting NCCL", || unsafe {
            Ok((library.ncclCommInitRank)(&raw mut communicator, size as c_int, Id(id), rank as c_int))
        });
        (status.ok()? == 0).then(|| Self { card, library, communicator })
    }

    /// Frees it without waiting for processes that could not connect.
    pub fn abort(self) {
        let nccl = ManuallyDrop::new(self);
        // SAFETY: The communicator is live, and is not used again.
        _ = nccl.call("stopping NCCL", |communicator, _| unsafe { (nccl.library.ncclCommAbort)(communicator) });
    }

    pub fn device(&self) -> Device {
        self.card.name
    }

    /// Makes some calls with the communicator and the stream, in the card's context.
    fn call(&self, doing: &str, calls: impl FnOnce(Object, Object) -> c_int) -> Result<(), Error> {
        match self.card.within(doing, || Ok(calls(self.communicator, self.card.stream)))? {
            0 => Ok(()),
            status => Err(Error::device(format_args!(
                "{}: {doing} failed with status {status} of NCCL; `NCCL_DEBUG=WARN` says why",
                self.device()
            ))),
        }
    }

    /// Queues a copy of the root's region to every other process's.
    ///
    /// # Safety
    /// The region is in this card's memory, and is exclusive.
    pub unsafe fn broadcast(&self, region: Region, root: usize) -> Result<(), Error> {
        let (pointer, root) = (region.pointer(), root as c_int);
        // SAFETY: The region is in this card's memory, and NCCL allows it to be both source and target.
        self.call("a broadcast", |communicator, stream| unsafe {
            (self.library.ncclBroadcast)(pointer, pointer, region.bytes, BYTES, root, communicator, stream)
        })
    }

    /// Queues a copy of each process's `source` to its place in every `target`.
    ///
    /// # Safety
    /// The regions are in this card's memory. `target` is exclusive, and has room for a `source` of each process.
    pub unsafe fn all_gather(&self, source: Region, target: Region) -> Result<(), Error> {
        // SAFETY: The regions are in this card's memory, and `target` has room for all that arrives.
        self.call("a gather", |communicator, stream| unsafe {
            (self.library.ncclAllGather)(source.pointer(), target.pointer(), source.bytes, BYTES, communicator, stream)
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
                (self.library.ncclSend)(region.pointer(), region.bytes, BYTES, peer as c_int, communicator, stream)
            };
            // SAFETY: The region is in this card's memory, and is exclusive.
            let receive = |(peer, region): (usize, Region)| unsafe {
                (self.library.ncclRecv)(region.pointer(), region.bytes, BYTES, peer as c_int, communicator, stream)
            };
            // SAFETY: The group is ended below, even after an error.
            let started = unsafe { (self.library.ncclGroupStart)() };
            if started != 0 {
                return started;
            }
            let failed = sends.into_iter().map(send).chain(receives.into_iter().map(receive)).find(|&own| own != 0);
            // SAFETY: A group has been started.
            failed.unwrap_or(unsafe { (self.library.ncclGroupEnd)() })
        })
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        _ = self.card.synchronize();
        // SAFETY: The communicator is live, its queued work has run, and it is not used again.
        _ = self.call("stopping NCCL", |communicator, _| unsafe { (self.library.ncclCommDestroy)(communicator) });
    }
}
