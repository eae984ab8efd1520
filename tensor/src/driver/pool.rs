//! Device memory, which is kept for reuse.
//!
//! A device has one queue, so memory can be handed out again as soon as it is dropped: whatever uses it
//! next is queued after whatever used it last. It goes back to the driver only when something does not fit,
//! so a loop that fits allocates nothing after its first round.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{MutexGuard, PoisonError};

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
}

impl Runtime {
    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn allocate(&'static self, wanted: usize) -> Result<Memory, Error> {
        let (mut pool, capacity) = (self.pool(), self.driver.capacity());
        let step = 1 << (wanted / CLASSES).max(SMALLEST).ilog2();
        let bytes = wanted.max(1).checked_next_multiple_of(step).unwrap_or(usize::MAX);
        let largest = self.driver.largest_allocation() / SMALLEST * SMALLEST;
        if wanted > largest && wanted <= capacity {
            return Err(Error::device(format_args!(
                "{}: out of memory: cannot allocate {wanted} bytes, as the device allows {largest} in one buffer; \
                split the tensor",
                self.device
            )));
        }
        let bytes = if wanted <= largest { bytes.min(largest) } else { bytes };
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
        Ok(Memory { runtime: self, handle, bytes })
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
        let mut pool = self.runtime.pool();
        pool.idle.entry(self.bytes).or_default().push(self.handle);
        pool.idle_bytes += self.bytes;
        pool.used_bytes -= self.bytes;
    }
}
