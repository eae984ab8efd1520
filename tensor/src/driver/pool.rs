//! Device memory, which is kept for reuse.
//!
//! A device has one queue, so memory can be handed out again as soon as it is dropped: whatever uses it
//! next is queued after whatever used it last. It goes back to the driver only when something does not fit,
//! so a loop that fits allocates nothing after its first round.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{MutexGuard, PoisonError};

use super::capture::{self, Birth, Dependents};
use super::{Handle, Runtime};
use crate::base::{Device, Error};

const SMALLEST: usize = 512;
/// The sizes between two powers of two. A request is rounded up by at most one part in this many.
const CLASSES: usize = 8;

#[derive(Default)]
pub(super) struct Pool {
    idle: HashMap<usize, Vec<Handle>>,
    idle_bytes: usize,
    used_bytes: usize,
}

/// Uninitialised memory on a device, aligned for any access.
pub(crate) struct Memory {
    pub runtime: &'static Runtime,
    pub handle: Handle,
    /// At least as many as were asked for, and a multiple of 16.
    pub bytes: usize,
    /// The recordings that use it.
    pub dependents: Dependents,
    pub(super) birth: Option<Birth>,
}

impl Memory {
    fn new(runtime: &'static Runtime, handle: Handle, bytes: usize) -> Self {
        Self { runtime, handle, bytes, dependents: Dependents::default(), birth: None }
    }

    /// The next owner of memory that is being dropped, and is not to go back to the pool.
    pub(super) fn successor(&self) -> Self {
        Self::new(self.runtime, self.handle, self.bytes)
    }
}

impl Runtime {
    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If this thread is recording a step, the memory is that one's.
    pub fn allocate(&'static self, wanted: usize) -> Result<Memory, Error> {
        let reused = capture::reuse(self, self.rounded(wanted)?);
        let mut memory = reused.map_or_else(|| self.allocate_unrecorded(wanted), Ok)?;
        capture::adopt(&mut memory);
        Ok(memory)
    }

    /// The size that a request gets.
    fn rounded(&self, wanted: usize) -> Result<usize, Error> {
        let step = 1 << (wanted / CLASSES).max(SMALLEST).ilog2();
        let bytes = wanted.max(1).checked_next_multiple_of(step).unwrap_or(usize::MAX);
        let largest = self.driver.largest_allocation() / SMALLEST * SMALLEST;
        if wanted > largest && wanted <= self.driver.capacity() {
            return Err(Error::device(format_args!(
                "{}: out of memory: cannot allocate {wanted} bytes, as the device allows {largest} in one buffer; \
                split the tensor",
                self.device
            )));
        }
        Ok(if wanted <= largest { bytes.min(largest) } else { bytes })
    }

    pub(super) fn allocate_unrecorded(&'static self, wanted: usize) -> Result<Memory, Error> {
        let (bytes, mut pool, capacity) = (self.rounded(wanted)?, self.pool(), self.driver.capacity());
        let mut handle = pool.idle.get_mut(&bytes).and_then(Vec::pop);
        if handle.is_some() {
            pool.idle_bytes -= bytes;
        } else if bytes <= capacity - pool.used_bytes {
            // OpenCL may promise memory that it does not have, so the pool keeps count.
            if bytes <= capacity - pool.used_bytes - pool.idle_bytes {
                handle = self.driver.allocate(bytes)?;
            }
            if handle.is_none() {
                self.release(&mut pool);
                handle = self.driver.allocate(bytes)?;
            }
            self.allocations.fetch_add(handle.is_some().into(), Relaxed);
        }
        let handle = handle.ok_or_else(|| {
            let (device, used) = (self.device, pool.used_bytes);
            Error::device(format_args!(
                "{device}: out of memory: cannot allocate {wanted} bytes, with {used} of {capacity} in use by this \
                program; drop some tensors, make them smaller, or free the device of other programs"
            ))
        })?;
        pool.used_bytes += bytes;
        Ok(Memory::new(self, handle, bytes))
    }

    /// Frees the idle memory, and says whether there was any.
    fn release(&self, pool: &mut Pool) -> bool {
        let idle = Vec::from_iter(pool.idle.drain().flat_map(|(_, handles)| handles));
        pool.idle_bytes = 0;
        if !idle.is_empty() {
            // SAFETY: Idle memory is the driver's, and nothing holds it.
            unsafe { self.driver.free(&idle) };
        }
        !idle.is_empty()
    }
}

/// Frees a device's idle memory, and says whether there was any.
pub(super) fn release(device: Device) -> bool {
    device.opened().is_some_and(|runtime| runtime.release(&mut runtime.pool()))
}

impl Drop for Memory {
    fn drop(&mut self) {
        if capture::take_back(self) {
            return self.dependents.end_others(false);
        }
        self.dependents.end_all();
        let mut pool = self.runtime.pool();
        pool.idle.entry(self.bytes).or_default().push(self.handle);
        pool.idle_bytes += self.bytes;
        pool.used_bytes -= self.bytes;
    }
}
