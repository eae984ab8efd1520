//! The most memory that a call holds at once, beyond what was there before it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};

static COUNTING: AtomicBool = AtomicBool::new(false);
static HELD: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

/// The system's allocator. It counts on every thread, but not while a call is timed.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[inline]
fn count(gained: usize, lost: usize) {
    if COUNTING.load(Relaxed) {
        let change = gained as isize - lost as isize;
        PEAK.fetch_max(HELD.fetch_add(change, Relaxed) + change, Relaxed);
    }
}

// SAFETY: Every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        // SAFETY: The layout's size is not zero, as this trait asks of its caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        // SAFETY: The layout's size is not zero, as this trait asks of its caller.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size, layout.size());
        // SAFETY: The block came from the system's allocator, with this layout.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, layout.size());
        // SAFETY: The block came from the system's allocator, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Starts to count.
pub fn start() {
    [&HELD, &PEAK].into_iter().for_each(|bytes| bytes.store(0, Relaxed));
    COUNTING.store(true, Relaxed);
}

/// The peak since then, in bytes. That includes a call's result, and not the scratch memory that threads already kept.
pub fn stop() -> usize {
    COUNTING.store(false, Relaxed);
    PEAK.load(Relaxed) as usize
}
