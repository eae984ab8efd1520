//! Device memory, which is kept for reuse.
//!
//! A device has one queue, so memory can be handed out again as soon as it is dropped: whatever uses it
//! next is queued after whatever used it last.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{MutexGuard, PoisonError};

use super::{Handle, Runtime};
use crate::base::Error;

const SMALLEST: usize = 512;
/// The sizes between two powers of two. A request is rounded up by at most one part in this many.
const CLASSES: usize = 8;
/// Idle memory is given back once it is this fraction of the device's.
const IDLE_SHARE: usize = 4;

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

    fn release(&self, pool: &mut Pool) {
        // SAFETY: Idle memory is the driver's, and nothing holds it.
        pool.idle.drain().flat_map(|(_, handles)| handles).for_each(|handle| unsafe { self.driver.free(handle) });
        pool.idle_bytes = 0;
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let mut pool = self.runtime.pool();
        if pool.idle_bytes > self.runtime.driver.capacity() / IDLE_SHARE {
            self.runtime.release(&mut pool);
        }
        pool.idle.entry(self.bytes).or_default().push(self.handle);
        pool.idle_bytes += self.bytes;
        pool.used_bytes -= self.bytes;
    }
}
