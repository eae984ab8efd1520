//! One untyped allocation.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::num::NonZero;
use std::ptr::NonNull;

use super::mirror::Twin;
use super::{Mirror, Residence};
use crate::base::{Device, Error};
use crate::driver::{Memory, Runtime};

const CACHE_LINE: usize = 64;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// From this size on, up to two spare pages are a fair price to [`stagger`] a buffer.
const MEDIUM: usize = 4 * PAGE;
/// From this size on, a buffer has a whole huge page wherever it starts.
const LARGE: usize = 2 * HUGE_PAGE;
/// From this size on, a spare huge page is a fair price to start at one.
const HUGE: usize = 8 * HUGE_PAGE;

const LOG_ALIGN: u64 = 0x3f;
const ADOPTED: u64 = 0x40;
const MIRRORED: u64 = 0x80;
const STAGGER: u64 = 0xf00;
const SIZE_SHIFT: u32 = 12;
/// More memory than any machine has.
const MAX_SIZE: u64 = u64::MAX >> SIZE_SHIFT;

/// Memory for elements. Dropping it frees the memory, and drops no element.
///
/// The library's own buffers ask for spare bytes with no alignment and align themselves
/// within those: aligned allocation is several times slower, and cannot get lazily zeroed pages.
pub struct RawBuffer {
    /// The allocation, or an aligned dangling pointer if its size is zero; if `MIRRORED`, a boxed [`Mirror`].
    base: NonNull<u8>,
    /// The allocation's size, `ADOPTED` if a `Vec` made it, the logarithm of an alignment, and as `STAGGER` how far
    /// past a multiple of that the elements start. They share a word to keep tensors small.
    packed: u64,
}

// SAFETY: the buffer owns plain bytes; what is stored in them is its owner's concern.
unsafe impl Send for RawBuffer {}
// SAFETY: a shared buffer gives out nothing but its address.
unsafe impl Sync for RawBuffer {}

impl RawBuffer {
    /// Uninitialised room for `len` elements, aligned to at least 64 bytes.
    #[inline(always)]
    pub(crate) fn new(len: usize, element: Layout) -> Result<Self, Error> {
        let bytes = len.saturating_mul(element.size());
        if (1..MEDIUM).contains(&bytes) && element.align() <= CACHE_LINE {
            Self::request(bytes, bytes, CACHE_LINE, 0, false)
        } else {
            Self::allocate(len, element, false)
        }
    }

    /// Like [`new`](Self::new), with every byte zero.
    #[inline]
    pub(crate) fn zeroed(len: usize, element: Layout) -> Result<Self, Error> {
        Self::allocate(len, element, true)
    }

    /// That many zero bytes, of which few will be written, so that huge pages would be cleared in vain.
    pub(crate) fn sparse(bytes: usize) -> Result<Self, Error> {
        if bytes == 0 { Self::new(0, Layout::new::<u8>()) } else { Self::request(bytes, bytes, CACHE_LINE, 0, true) }
    }

    fn allocate(len: usize, element: Layout, zeroed: bool) -> Result<Self, Error> {
        let bytes = len.saturating_mul(element.size());
        let (align, offset) = match bytes {
            ..MEDIUM => (CACHE_LINE, 0),
            MEDIUM..HUGE => (PAGE, stagger()),
            HUGE.. => (HUGE_PAGE, stagger()),
        };
        let (align, offset) = (align.max(element.align()), offset & !(element.align() - 1));
        if bytes == 0 {
            let address = NonZero::new(align).expect("an alignment is not zero");
            return Ok(Self::from_parts(NonNull::without_provenance(address), 0, align, 0));
        }
        let span = page_span(bytes.saturating_add(offset));
        let buffer = Self::request(bytes, span, align, offset, zeroed)?;
        if bytes >= LARGE {
            advise_huge_pages(buffer.as_ptr().wrapping_sub(offset), span);
        }
        Ok(buffer)
    }

    /// Asks the allocator for a span that starts at a multiple of `align`, to hold some bytes, not none, from `offset` on.
    /// The span's first page has to be wholly ours: the allocator writes just before its block, and a page that has
    /// been touched does not become huge.
    #[inline(always)]
    fn request(bytes: usize, span: usize, align: usize, offset: usize, zeroed: bool) -> Result<Self, Error> {
        let size = span.saturating_add(align - 1);
        let refused = || Error::OutOfMemory { bytes };
        let layout = Layout::from_size_align(size, 1).ok().filter(|_| size as u64 <= MAX_SIZE).ok_or_else(refused)?;
        // SAFETY: the size is not zero.
        let base = unsafe { if zeroed { alloc::alloc_zeroed(layout) } else { alloc::alloc(layout) } };
        Ok(Self::from_parts(NonNull::new(base).ok_or_else(refused)?, size, align, offset as u64))
    }

    #[inline]
    fn from_parts(base: NonNull<u8>, size: usize, align: usize, flags: u64) -> Self {
        let packed = (size as u64) << SIZE_SHIFT | flags | u64::from(align.trailing_zeros());
        Self { base, packed }
    }

    /// Takes over a `Vec`'s memory. Its elements stay in place, and become the caller's to drop.
    pub(crate) fn adopt<T>(elements: Vec<T>) -> Self {
        let size = elements.capacity() * size_of::<T>();
        assert!(size as u64 <= MAX_SIZE, "no allocation is this large");
        let base = NonNull::new(ManuallyDrop::new(elements).as_mut_ptr()).expect("a Vec's pointer is not null");
        if size >= LARGE {
            // Pages that are untouched become huge at once, and the system merges the others in time.
            let skipped = base.cast::<u8>().align_offset(HUGE_PAGE).min(size);
            advise_huge_pages(
                base.as_ptr().cast::<u8>().wrapping_add(skipped),
                (size - skipped) / HUGE_PAGE * HUGE_PAGE,
            );
        }
        Self::from_parts(base.cast(), size, align_of::<T>(), ADOPTED)
    }

    /// Whether a `Vec<T>` can take this memory over.
    pub(crate) fn suits_vec<T>(&self) -> bool {
        self.packed & ADOPTED != 0
            && self.align() == align_of::<T>()
            && self.size().checked_rem(size_of::<T>()) == Some(0)
    }

    /// # Safety
    /// The buffer [suits](Self::suits_vec) a `Vec<T>`, and starts with `len` elements that nothing else owns.
    pub(crate) unsafe fn into_vec<T>(self, len: usize) -> Vec<T> {
        let (first, capacity) = (self.as_ptr().cast(), self.size() / size_of::<T>());
        mem::forget(self);
        // SAFETY: a `Vec` allocated this size and alignment, and nothing else owns the first `len` elements.
        unsafe { Vec::from_raw_parts(first, len, capacity) }
    }

    /// Where the elements start: never null, and unchanged by moving the buffer.
    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut u8 {
        if let Some(mirror) = self.residence().mirror() {
            return mirror.start();
        }
        let base = self.base.as_ptr();
        base.wrapping_add((base.addr().wrapping_neg() & (self.align() - 1)) + (self.packed & STAGGER) as usize)
    }

    #[inline]
    pub(crate) fn residence(&self) -> Residence {
        if self.packed & MIRRORED == 0 { Residence::HOST } else { Residence::of(self.base.as_ptr().cast()) }
    }

    /// Uninitialised room for `bytes` of elements, on a device or else on the host.
    #[inline]
    pub(crate) fn on(runtime: Option<&'static Runtime>, bytes: usize) -> Result<Self, Error> {
        let Some(runtime) = runtime else { return Self::new(bytes, Layout::new::<u8>()) };
        let memory = runtime.allocate(bytes)?;
        Ok(Self::mirrored(Mirror::new(Twin::beside(&memory, bytes)?, memory, bytes, false)))
    }

    fn mirrored(mirror: Mirror) -> Self {
        Self { base: NonNull::from(Box::leak(Box::new(mirror))).cast(), packed: MIRRORED }
    }

    /// The buffer on `device`, or else where it was, and why.
    ///
    /// # Safety
    /// It starts with `bytes` of elements.
    #[track_caller]
    pub(crate) unsafe fn move_to(self, device: Device, bytes: usize) -> (Self, Result<(), Error>) {
        let prepared = match device.runtime() {
            Ok(runtime) => self.prepare_move(runtime, bytes),
            Err(error) => Err(error),
        };
        match prepared {
            // SAFETY: The buffer starts with the elements, and this is its own move.
            Ok(prepared) => (unsafe { self.moved(prepared, bytes) }, Ok(())),
            Err(error) => (self, Err(error)),
        }
    }

    /// Does the part of a move that can fail: reserves the memory of a device, if there is one, and takes the
    /// elements off any other.
    #[track_caller]
    fn prepare_move(&self, runtime: Option<&'static Runtime>, bytes: usize) -> Result<Move, Error> {
        let (memory, residence) = (runtime.map(|runtime| runtime.allocate(bytes)).transpose()?, self.residence());
        let Some(mirror) = residence.mirror() else { return Ok(Move { memory, on_host: true, copy: None }) };
        mirror.note_read();
        let on_host = !memory.as_ref().map_or(Ok(false), |memory| mirror.fetch(memory))?;
        let copy = if memory.is_none() { mirror.copy_if_reserved()? } else { None };
        if on_host && copy.is_none() {
            mirror.use_on_host()?;
        }
        Ok(Move { memory, on_host, copy })
    }

    /// Finishes the move.
    ///
    /// # Safety
    /// The buffer starts with `bytes` of elements of this type, unchanged since it [prepared](Self::prepare_move) this move.
    unsafe fn moved(self, Move { memory, on_host, copy }: Move, bytes: usize) -> Self {
        let twin = match self.residence().is_mirrored() {
            false => Twin::Buffer(self),
            // SAFETY: `mirrored` boxed it, and `self` is not dropped.
            true => unsafe { Box::from_raw(ManuallyDrop::new(self).base.as_ptr().cast::<Mirror>()) }.into_twin(),
        };
        match (memory, twin) {
            (Some(memory), twin) => Self::mirrored(Mirror::new(twin, memory, bytes, on_host)),
            (None, Twin::Buffer(host)) => host,
            (None, Twin::Reserved(_)) => copy.expect("the elements have been copied out"),
        }
    }

    #[inline]
    fn size(&self) -> usize {
        (self.packed >> SIZE_SHIFT) as usize
    }

    #[inline]
    fn align(&self) -> usize {
        1 << (self.packed & LOG_ALIGN)
    }
}

/// A move that can no longer fail.
struct Move {
    /// Its place on a device, unless it goes to the host.
    memory: Option<Memory>,
    /// Whether the elements are on the host, and not in that place yet.
    on_host: bool,
    /// The elements, if they go to the host and the twin cannot be a buffer there.
    copy: Option<RawBuffer>,
}

impl Drop for RawBuffer {
    #[inline]
    fn drop(&mut self) {
        if self.size() != 0 {
            let align = if self.packed & ADOPTED != 0 { self.align() } else { 1 };
            // SAFETY: this is the layout that `allocate`, or the adopted `Vec`, allocated `base` with.
            unsafe { alloc::dealloc(self.base.as_ptr(), Layout::from_size_align_unchecked(self.size(), align)) }
        } else if self.packed & MIRRORED != 0 {
            // SAFETY: `mirrored` boxed it.
            unsafe { drop_mirror(self.base.cast()) }
        }
    }
}

/// The room for that many bytes. A huge buffer that would fill half of its last huge page takes all of it.
fn page_span(bytes: usize) -> usize {
    if bytes >= HUGE && bytes % HUGE_PAGE >= HUGE_PAGE / 2 {
        bytes.checked_next_multiple_of(HUGE_PAGE).unwrap_or(bytes)
    } else {
        bytes
    }
}

/// Where in a page the next buffer starts. Left to the allocator, buffers of one size often start a cache line apart
/// in their pages. A loop's loads from one then seem to the processor to depend on its stores to another, which makes
/// it up to four times slower.
fn stagger() -> usize {
    thread_local! {
        static NEXT: Cell<usize> = const { Cell::new(0) };
    }
    NEXT.replace((NEXT.get() + 0x500) & STAGGER as usize)
}

/// # Safety
/// The mirror was boxed, and is not used again.
#[cold]
unsafe fn drop_mirror(mirror: NonNull<Mirror>) {
    // SAFETY: The mirror was boxed, and is not used again.
    drop(unsafe { Box::from_raw(mirror.as_ptr()) });
}

/// An empty `Vec` with room for `len` elements that are about to be written.
pub(crate) fn reserve_vec<T>(len: usize) -> Result<Vec<T>, Error> {
    let bytes = len.saturating_mul(size_of::<T>());
    let mut elements = Vec::<T>::new();
    elements.try_reserve_exact(len).map_err(|_| Error::OutOfMemory { bytes })?;
    if bytes >= LARGE {
        let start = elements.as_mut_ptr().cast::<u8>();
        let unaligned = start.addr().wrapping_neg() % HUGE_PAGE;
        advise_huge_pages(start.wrapping_add(unaligned), bytes - unaligned);
    }
    Ok(elements)
}

/// Page faults dominate the first write to a large buffer, and a huge page takes one in place of 512.
#[cfg(all(target_os = "linux", not(miri)))]
pub(super) fn advise_huge_pages(start: *mut u8, bytes: usize) {
    // SAFETY: each page holds bytes of ours, and this advice changes no contents. A refusal costs only speed.
    unsafe { libc::madvise(start.cast(), bytes, libc::MADV_HUGEPAGE) };
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn advise_huge_pages(_start: *mut u8, _bytes: usize) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_huge_page_is_inside_the_allocation() {
        for (past, offset) in [(0, 0), (0, 0xf00), (16, 0), (16, 0x100), (64, 0xf00), (HUGE_PAGE - 1, 0xf00)] {
            let base = NonNull::without_provenance(NonZero::new(8 * HUGE_PAGE + past).unwrap());
            let start = RawBuffer::from_parts(base, 0, HUGE_PAGE, offset as u64).as_ptr().addr();
            assert_eq!(start, base.addr().get().next_multiple_of(HUGE_PAGE) + offset);
        }
    }

    #[test]
    fn elements_fit_with_bounded_waste() {
        for bytes in [1, MEDIUM - 1, MEDIUM, LARGE, HUGE - 1, HUGE, HUGE + HUGE_PAGE / 2, HUGE + HUGE_PAGE - 1] {
            // Every stagger comes up in turn.
            for _ in 0..16 {
                let buffer = RawBuffer::new(bytes, Layout::new::<u8>()).unwrap();
                assert!(buffer.as_ptr().addr() + bytes <= buffer.base.addr().get() + buffer.size());
                assert!(buffer.size() < bytes + buffer.align() + PAGE + if bytes < HUGE { 0 } else { HUGE_PAGE / 2 });
            }
        }
    }
}
