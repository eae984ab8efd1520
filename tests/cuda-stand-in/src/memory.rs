//! Device memory, pinned memory, and copies.

use std::collections::BTreeMap;
use std::ffi::c_uint;
use std::ptr;
use std::sync::Mutex;

use crate::context::{self, Context};
use crate::counts::count;
use crate::settings::SETTINGS;
use crate::table::Handle;
use crate::{OUT_OF_MEMORY, SUCCESS, Status, graph, stream};

/// What `cuMemAlloc` promises.
const ALIGNMENT: usize = 256;
/// At least a page of any system.
const GUARD: usize = 64 << 10;
/// As a float it is NaN.
const POISON: u8 = 0xff;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Card(Context),
    Pinned,
}

/// The size and the owner of each, by its address.
static ALLOCATIONS: Mutex<BTreeMap<usize, (usize, Owner)>> = Mutex::new(BTreeMap::new());

/// Panics unless one allocation of `owner` has all these bytes.
pub fn expect_inside(address: usize, bytes: usize, owner: Owner) {
    let nearest = ALLOCATIONS.lock().unwrap().range(..=address).next_back().map(|(&start, &own)| (start, own));
    let is_inside = nearest.is_some_and(|(start, own)| address + bytes <= start + own.0 && own.1 == owner);
    assert!(is_inside, "{bytes} bytes at {address:#x} are in no allocation of {owner:?}");
}

/// Whether the current card has this much left.
pub fn has_room(bytes: usize) -> bool {
    let (owner, allocations) = (Owner::Card(context::current()), ALLOCATIONS.lock().unwrap());
    bytes <= SETTINGS.capacity - allocations.values().filter(|own| own.1 == owner).map(|own| own.0).sum::<usize>()
}

/// Maps pages that cannot be touched, in place of those at `start` unless that is 0.
///
/// # Safety
/// Nothing uses the pages that it replaces.
unsafe fn forbid(start: usize, bytes: usize) -> usize {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let flags = if start == 0 { flags } else { flags | libc::MAP_FIXED };
    // SAFETY: The pages are new, or nothing uses them.
    let mapped = unsafe { libc::mmap(ptr::with_exposed_provenance_mut(start), bytes, libc::PROT_NONE, flags, -1, 0) };
    assert_ne!(mapped, libc::MAP_FAILED);
    mapped.expose_provenance()
}

/// The bytes between an allocation's guards, and its offset there, which puts it as near their end as it can be.
fn placement(bytes: usize) -> (usize, usize) {
    let span = bytes.next_multiple_of(GUARD);
    (span, span - bytes.next_multiple_of(ALIGNMENT))
}

fn allocate(bytes: usize, owner: Owner) -> usize {
    assert!(bytes > 0, "an allocation has no bytes");
    graph::expect_no_capture("an allocation");
    count("allocation");
    let (span, offset) = placement(bytes);
    // SAFETY: The mapping is new, and has the span between its two guards.
    let address = unsafe {
        let start = ptr::with_exposed_provenance_mut::<u8>(forbid(0, span + 2 * GUARD) + GUARD);
        assert_eq!(libc::mprotect(start.cast(), span, libc::PROT_READ | libc::PROT_WRITE), 0);
        start.add(offset).write_bytes(POISON, if SETTINGS.is_dry { 0 } else { bytes });
        start.addr() + offset
    };
    ALLOCATIONS.lock().unwrap().insert(address, (bytes, owner));
    address
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: &mut usize, bytes: usize) -> Status {
    if !has_room(bytes) {
        return OUT_OF_MEMORY;
    }
    *address = allocate(bytes, Owner::Card(context::current()));
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(address: &mut usize, bytes: usize, _flags: c_uint) -> Status {
    context::current();
    *address = allocate(bytes, Owner::Pinned);
    SUCCESS
}

/// It does not wait, so work that is still queued on the memory crashes.
#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: usize) -> Status {
    graph::expect_no_capture("freeing memory");
    count("free");
    let (bytes, owner) = ALLOCATIONS.lock().unwrap().remove(&address).expect("nothing is allocated there");
    assert_eq!(owner, Owner::Card(context::current()));
    let (span, offset) = placement(bytes);
    // SAFETY: These are the allocation's own pages, which the caller has given up.
    unsafe { forbid(address - offset, span) };
    SUCCESS
}

/// Queues a copy between two addresses, each of which has to be its owner's.
fn copy(target: (usize, Owner), source: (usize, Owner), bytes: usize, stream: Handle) -> Status {
    let check = move || [target, source].into_iter().for_each(|(address, owner)| expect_inside(address, bytes, owner));
    check();
    assert!(target.0.abs_diff(source.0) >= bytes, "the two sides of a copy overlap");
    stream::enqueue(stream, None, move || {
        check();
        let [target, source] = [target.0, source.0].map(ptr::with_exposed_provenance_mut::<u8>);
        // SAFETY: Both lie in live allocations, and do not overlap.
        unsafe { target.copy_from_nonoverlapping(source, bytes) }
    })
}

fn on_card(address: usize) -> (usize, Owner) {
    (address, Owner::Card(context::current()))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyHtoDAsync_v2(target: usize, source: usize, bytes: usize, stream: Handle) -> Status {
    count("upload");
    copy(on_card(target), (source, Owner::Pinned), bytes, stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoHAsync_v2(target: usize, source: usize, bytes: usize, stream: Handle) -> Status {
    count("download");
    copy((target, Owner::Pinned), on_card(source), bytes, stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(target: usize, source: usize, bytes: usize, stream: Handle) -> Status {
    copy(on_card(target), on_card(source), bytes, stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyPeerAsync(
    target: usize,
    target_context: Context,
    source: usize,
    source_context: Context,
    bytes: usize,
    stream: Handle,
) -> Status {
    copy((target, Owner::Card(target_context)), (source, Owner::Card(source_context)), bytes, stream)
}
