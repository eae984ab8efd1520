//! A buffer that lives on a device, and which side holds its latest elements.
//!
//! Such a buffer has a *twin* on the host, which for a large one is only addresses until an element is read there.
//! Views keep host addresses, and kernels find their offsets from those.

use std::alloc::Layout;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::RawBuffer;
use super::reservation::Reservation;
use crate::base::{Device, Error, HAS_DRIVERS, OrPanic};
use crate::driver::faults::{self, FaultLog};
use crate::driver::{Memory, Runtime, capture};

/// From this size on, an allocator would ask the system for each twin.
const LARGE_TWIN: usize = 64 << 10;

/// The host's side of a buffer on a device.
pub(super) enum Twin {
    Buffer(RawBuffer),
    Reserved(Reservation),
}

impl Twin {
    /// One for a device's memory, with room for this many bytes.
    pub fn beside(memory: &Memory, bytes: usize) -> Result<Self, Error> {
        match (bytes >= LARGE_TWIN).then(|| Reservation::new(memory.bytes)).flatten() {
            Some(reservation) => Ok(Self::Reserved(reservation)),
            None => RawBuffer::new(bytes, Layout::new::<u8>()).map(Self::Buffer),
        }
    }
}

pub(crate) struct Mirror {
    /// The twin's first byte.
    start: *mut u8,
    pub memory: Memory,
    pub bytes: usize,
    /// Changes only under the lock.
    on_host: AtomicBool,
    state: Mutex<State>,
}

struct State {
    twin: Twin,
    on_device: bool,
    /// That of the thread whose kernel wrote it last.
    writer: Option<Arc<FaultLog>>,
}

impl Mirror {
    /// The elements are in the twin if `on_host`, and otherwise are about to be written on the device.
    pub(super) fn new(twin: Twin, memory: Memory, bytes: usize, on_host: bool) -> Self {
        let start = match &twin {
            Twin::Buffer(buffer) => buffer.as_ptr(),
            Twin::Reserved(reservation) => reservation.start(),
        };
        let state = Mutex::new(State { twin, on_device: !on_host, writer: None });
        Self { start, memory, bytes, on_host: on_host.into(), state }
    }

    pub(super) fn into_twin(self) -> Twin {
        self.state.into_inner().unwrap_or_else(PoisonError::into_inner).twin
    }

    pub fn runtime(&self) -> &'static Runtime {
        self.memory.runtime
    }

    /// Whether the host has the latest elements.
    pub fn is_on_host(&self) -> bool {
        self.on_host.load(Ordering::Relaxed)
    }

    /// The host address of the first byte.
    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Uploads the elements, unless the device has them. A kernel that `writes` leaves the host's stale.
    ///
    /// # Safety
    /// Nothing is writing the host's elements; if it `writes`, nothing refers to them.
    pub unsafe fn use_on_device(&self, writes: bool) -> Result<(), Error> {
        let mut state = self.state();
        if !state.on_device {
            // A replay may hold a temporary in memory that has had no upload yet.
            self.memory.dependents.end_others(false);
            // SAFETY: The host has the elements, as the device does not. Nothing writes them, and they have no padding.
            self.memory.upload(unsafe { std::slice::from_raw_parts(self.start(), self.bytes) })?;
            state.on_device = true;
        }
        if writes {
            self.on_host.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Tells a step that is being captured that it has taken the elements off the device.
    #[track_caller]
    pub(super) fn note_read(&self) {
        capture::object("reads a tensor on the host", "leave it in the graph's state, and read it between replays");
    }

    /// Has whoever reads it check this fault log.
    pub fn check_on_read(&self, log: &Arc<FaultLog>) {
        self.state().writer = Some(log.clone());
    }

    fn check(&self, state: &State) -> Result<(), Error> {
        faults::check(self.runtime()).and_then(|()| state.writer.as_ref().map_or(Ok(()), |log| log.check()))
    }

    /// Downloads the elements, unless the host has them. Reports a fault that they may have come from.
    #[inline]
    pub fn use_on_host(&self) -> Result<(), Error> {
        if self.on_host.load(Ordering::Acquire) { Ok(()) } else { self.download() }
    }

    #[cold]
    fn download(&self) -> Result<(), Error> {
        let mut state = self.state();
        if !self.on_host.load(Ordering::Relaxed) {
            // References may be made from now on, and a replay would leave the elements stale.
            self.memory.dependents.end_writers();
            self.check(&state)?;
            if let Twin::Reserved(reservation) = &mut state.twin {
                reservation.commit()?;
            }
            // SAFETY: Nothing refers to stale elements, and other readers wait for the lock.
            unsafe { self.memory.download(0..self.bytes, self.start()) }?;
            self.on_host.store(true, Ordering::Release);
        }
        Ok(())
    }

    /// Copies some bytes out, and leaves the host's elements alone.
    ///
    /// # Safety
    /// Nothing is writing the host's elements, and `target` has room.
    #[track_caller]
    pub unsafe fn copy_out(&self, range: Range<usize>, target: *mut u8) -> Result<(), Error> {
        self.note_read();
        // SAFETY: Nothing is writing the host's elements, and `target` has room for the range.
        unsafe {
            self.use_on_device(false)?;
            self.check(&self.state())?;
            self.memory.download(range, target)
        }
    }

    /// The elements in a new buffer of the host, unless the twin is one. Its owner calls this, so nothing writes them.
    pub(super) fn copy_if_reserved(&self) -> Result<Option<RawBuffer>, Error> {
        if matches!(self.state().twin, Twin::Buffer(_)) {
            return Ok(None);
        }
        let copy = RawBuffer::new(self.bytes, Layout::new::<u8>())?;
        // SAFETY: The copy has room, nothing writes the elements, and the twin is committed if it has them.
        unsafe {
            match self.is_on_host() {
                true => copy.as_ptr().copy_from_nonoverlapping(self.start, self.bytes),
                false => self.copy_out(0..self.bytes, copy.as_ptr())?,
            }
        }
        Ok(Some(copy))
    }

    /// Takes the elements from another device's memory, if the two drivers can do that without the host.
    pub(super) fn fetch(&self, target: &Memory) -> Result<bool, Error> {
        let (state, peer) = (self.state(), &*self.runtime().driver);
        if self.on_host.load(Ordering::Relaxed) {
            return Ok(false);
        }
        peer.synchronize().and_then(|()| self.check(&state))?;
        assert!(self.bytes <= target.bytes);
        // SAFETY: Both have this size, and the peer's queue has run.
        let copied = unsafe { target.runtime.driver.fetch(target.handle, peer, self.memory.handle, self.bytes) };
        copied.transpose().map(|copied| copied.is_some())
    }
}

/// Where the elements of a tensor or view are: a mirror's address, or none, with a flag in the lowest bit.
///
/// With a mirror, the flag says that other mutable views share the buffer, so the host may not touch it.
/// Without, it says that the elements are a slice or a scalar, which goes wherever its kernel runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Residence(*const Mirror);

// A panic leaves a mirror as it was, or as it was about to be.
impl std::panic::UnwindSafe for Residence {}
impl std::panic::RefUnwindSafe for Residence {}

impl Residence {
    pub const HOST: Self = Self(ptr::null());
    pub const TRAVELLING: Self = Self(ptr::without_provenance(1));

    pub(super) fn of(mirror: *const Mirror) -> Self {
        Self(mirror)
    }

    #[inline]
    pub fn is_mirrored(self) -> bool {
        HAS_DRIVERS && self.0.addr() > 1
    }

    /// That of a mutable view that others share its buffer with.
    #[inline]
    pub fn parted(self) -> Self {
        if self.is_mirrored() { Self(self.0.map_addr(|address| address | 1)) } else { self }
    }

    #[inline]
    pub fn is_parted(self) -> bool {
        self.is_mirrored() && self.0.addr() & 1 == 1
    }

    /// Whoever holds a residence also borrows its buffer, for at least as long as it borrows this.
    #[inline]
    pub fn mirror(&self) -> Option<&Mirror> {
        // SAFETY: A mirror lives as long as its buffer.
        self.is_mirrored().then(|| unsafe { &*self.0.map_addr(|address| address & !1) })
    }

    #[inline]
    pub fn device(self) -> Device {
        self.mirror().map_or(Device::Cpu, |mirror| mirror.runtime().device)
    }

    /// Says that the elements have gained an owner, who expects them to stay as they are.
    #[inline]
    pub fn note_shared(self) {
        self.mirror().inspect(|mirror| mirror.memory.dependents.end_others(true));
    }

    /// Says that an owner has put other elements in the place of these, which may live on.
    #[inline]
    pub fn note_replaced(self) {
        self.mirror().inspect(|mirror| mirror.memory.dependents.end_others(false));
    }

    /// Makes the host's elements valid. If they are `written`, the device's no longer are.
    #[inline]
    #[track_caller]
    pub fn reach(self, written: bool) {
        if self.is_mirrored() {
            self.reach_mirror(written);
        }
    }

    #[cold]
    #[track_caller]
    fn reach_mirror(self, written: bool) {
        let mirror = self.mirror().expect("the caller has looked");
        assert!(
            !self.is_parted(),
            "this view shares a tensor on {} with other mutable views, so it gives no references to its elements; use \
            a kernel, `item` or `to_vec`",
            self.device()
        );
        mirror.note_read();
        mirror.use_on_host().or_panic();
        if written {
            mirror.memory.dependents.end_all();
            mirror.state().on_device = false;
        }
    }
}
