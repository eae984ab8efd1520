//! What every driver shares: counted transfers and launches, and a cache of built kernels.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::pool::{Memory, Pool};
use super::{Driver, Handle, capture};
use crate::base::{Device, Error};

/// What a device has been asked to do, from [`Device::stats`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Copies from the host: of a tensor, or of a slice that travels with a kernel.
    pub uploads: u64,
    /// Copies of a tensor to the host.
    pub downloads: u64,
    /// Requests for memory that the pool passed on to the driver.
    pub allocations: u64,
    /// Kernels and library calls queued.
    pub launches: u64,
    /// The products among those that cuBLAS took.
    pub blas_calls: u64,
    /// Recordings queued by a [`Graph`](crate::Graph). What is in them is not counted again.
    pub replays: u64,
    /// Kernels that were in no cache.
    pub compilations: u64,
}

/// An open device.
pub(crate) struct Runtime {
    pub device: Device,
    pub driver: Box<dyn Driver>,
    pub(super) pool: Mutex<Pool>,
    /// By source.
    kernels: Mutex<HashMap<String, Handle>>,
    uploads: AtomicU64,
    downloads: AtomicU64,
    pub(super) allocations: AtomicU64,
    pub launches: AtomicU64,
    pub blas_calls: AtomicU64,
    pub(super) replays: AtomicU64,
    compilations: AtomicU64,
}

impl Runtime {
    pub(super) fn new(device: Device, driver: Box<dyn Driver>) -> Self {
        let (pool, kernels, uploads, downloads, allocations, launches, blas_calls, replays, compilations) =
            Default::default();
        Self {
            device,
            driver,
            pool,
            kernels,
            uploads,
            downloads,
            allocations,
            launches,
            blas_calls,
            replays,
            compilations,
        }
    }

    pub(super) fn stats(&self) -> Stats {
        Stats {
            uploads: self.uploads.load(Relaxed),
            downloads: self.downloads.load(Relaxed),
            allocations: self.allocations.load(Relaxed),
            launches: self.launches.load(Relaxed),
            blas_calls: self.blas_calls.load(Relaxed),
            replays: self.replays.load(Relaxed),
            compilations: self.compilations.load(Relaxed),
        }
    }

    /// The kernel that has this source.
    pub fn build(&self, source: &str) -> Result<Handle, Error> {
        let kernels = || self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&kernel) = kernels().get(source) {
            return Ok(kernel);
        }
        // Threads compile side by side. Two that race for one kernel both build it.
        let (kernel, compiled) = self.driver.build(source)?;
        self.compilations.fetch_add(compiled.into(), Relaxed);
        Ok(*kernels().entry(source.to_owned()).or_insert(kernel))
    }
}

impl Memory {
    /// Fills its start. Panics unless it has room.
    pub fn upload(&self, source: &[u8]) -> Result<(), Error> {
        assert!(source.len() <= self.bytes);
        if source.is_empty() {
            return Ok(());
        }
        self.runtime.uploads.fetch_add(1, Relaxed);
        capture::note_upload(self, source);
        // SAFETY: The memory is that driver's, and has room.
        unsafe { self.runtime.driver.upload(self.handle, source) }
    }

    /// Panics unless it has these bytes.
    ///
    /// # Safety
    /// `target` has room for them, and nothing else uses it.
    pub unsafe fn download(&self, range: std::ops::Range<usize>, target: *mut u8) -> Result<(), Error> {
        assert!(range.end <= self.bytes);
        if range.is_empty() {
            return Ok(());
        }
        self.runtime.downloads.fetch_add(1, Relaxed);
        // SAFETY: The memory is that driver's and has these bytes, and `target` has room for them.
        unsafe { self.runtime.driver.download(self.handle, range.start, target, range.len()) }
    }
}
