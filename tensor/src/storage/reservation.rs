//! Addresses with no memory behind them until they are committed.

use std::collections::BTreeMap;
use std::ptr::{self, NonNull};
use std::sync::{Mutex, PoisonError};

use crate::base::Error;

/// The addresses of those that were dropped uncommitted, by their size. Using one again takes no system call.
static IDLE: Mutex<BTreeMap<usize, Vec<usize>>> = Mutex::new(BTreeMap::new());

/// It starts on a page, and counts against no limit on memory until it is [committed](Self::commit).
pub(super) struct Reservation {
    start: NonNull<u8>,
    bytes: usize,
    is_committed: bool,
}

// SAFETY: It owns plain bytes.
unsafe impl Send for Reservation {}

impl Reservation {
    /// Gives `None` if the system refuses, or has no such thing. Sizes should be few, as each has its own idle list.
    pub fn new(bytes: usize) -> Option<Self> {
        let idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner).get_mut(&bytes).and_then(Vec::pop);
        let start = NonNull::new(idle.map_or_else(|| system::reserve(bytes), ptr::with_exposed_provenance_mut))?;
        Some(Self { start, bytes, is_committed: false })
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// Makes it memory that can be read and written.
    pub fn commit(&mut self) -> Result<(), Error> {
        // SAFETY: These are the addresses that were reserved.
        self.is_committed = self.is_committed || unsafe { system::commit(self.start(), self.bytes) };
        if self.is_committed { Ok(()) } else { Err(Error::OutOfMemory { bytes: self.bytes }) }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.is_committed {
            // SAFETY: These are the addresses that were reserved, and their owner is done with them.
            return unsafe { system::release(self.start(), self.bytes) };
        }
        let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        idle.entry(self.bytes).or_default().push(self.start().expose_provenance());
    }
}

/// `reserve` gives null if it fails. The other two are safe to call on what it gave, until that is released.
#[cfg(all(target_os = "linux", not(miri)))]
mod system {
    pub fn reserve(bytes: usize) -> *mut u8 {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: The mapping is new.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_NONE, flags, -1, 0) };
        if start == libc::MAP_FAILED { std::ptr::null_mut() } else { start.cast() }
    }

    pub unsafe fn commit(start: *mut u8, bytes: usize) -> bool {
        super::super::buffer::advise_huge_pages(start, bytes);
        // SAFETY: The mapping is the caller's.
        unsafe { libc::mprotect(start.cast(), bytes, libc::PROT_READ | libc::PROT_WRITE) == 0 }
    }

    pub unsafe fn release(start: *mut u8, bytes: usize) {
        // SAFETY: The mapping is the caller's, and is not used again.
        unsafe { libc::munmap(start.cast(), bytes) };
    }
}

#[cfg(all(windows, not(miri)))]
mod system {
    const COMMIT: u32 = 0x1000;
    const RESERVE: u32 = 0x2000;
    const RELEASE: u32 = 0x8000;
    const READ_WRITE: u32 = 4;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn VirtualAlloc(start: *mut u8, bytes: usize, action: u32, protection: u32) -> *mut u8;
        fn VirtualFree(start: *mut u8, bytes: usize, action: u32) -> i32;
    }

    pub fn reserve(bytes: usize) -> *mut u8 {
        // SAFETY: The region is new.
        unsafe { VirtualAlloc(std::ptr::null_mut(), bytes, RESERVE, READ_WRITE) }
    }

    pub unsafe fn commit(start: *mut u8, bytes: usize) -> bool {
        // SAFETY: The region is the caller's.
        !unsafe { VirtualAlloc(start, bytes, COMMIT, READ_WRITE) }.is_null()
    }

    pub unsafe fn release(start: *mut u8, _bytes: usize) {
        // SAFETY: The region is the caller's, and is not used again. It is released whole, so no size is given.
        unsafe { VirtualFree(start, 0, RELEASE) };
    }
}

/// Elsewhere the allocator is asked. On macOS, what that gives takes no memory until it is touched.
#[cfg(any(not(any(target_os = "linux", windows)), miri))]
mod system {
    pub fn reserve(_bytes: usize) -> *mut u8 {
        std::ptr::null_mut()
    }

    pub unsafe fn commit(_start: *mut u8, _bytes: usize) -> bool {
        unreachable!("nothing was reserved")
    }

    pub unsafe fn release(_start: *mut u8, _bytes: usize) {}
}
