//! Working memory that costs no allocation: the stack, then buffers that each thread keeps.

use std::alloc::Layout;
use std::cell::RefCell;
use std::mem::MaybeUninit;

use crate::ir::fault::Fault;
use crate::plan::arena::{KEPT, STACK};
use crate::storage::RawBuffer;

const SMALL: usize = 3 << 10;
const MEDIUM: usize = 40 << 10;

thread_local! {
    static SPARE: RefCell<Vec<(RawBuffer, usize)>> = const { RefCell::new(Vec::new()) };
}

type User<'a> = &'a mut dyn FnMut(*mut u8) -> Result<(), Fault>;

/// Room for a `T` that starts a cache line, and is reached through a pointer.
#[repr(C, align(64))]
pub(crate) struct Aligned<T>(T);

/// Lends `user` that many uninitialised bytes, aligned to a cache line.
pub(crate) fn with_scratch(bytes: usize, user: User<'_>) -> Result<(), Fault> {
    match bytes {
        ..=SMALL => on_stack::<SMALL>(user),
        _ if bytes <= MEDIUM => on_stack::<MEDIUM>(user),
        _ if bytes <= STACK => on_stack::<STACK>(user),
        _ => on_heap(bytes, user),
    }
}

/// Like [`with_scratch`], for memory that is held around a method, whose own may take most of the stack.
#[inline]
pub(crate) fn with_small_scratch(bytes: usize, user: User<'_>) -> Result<(), Fault> {
    if bytes <= MEDIUM { with_scratch(bytes, user) } else { on_heap(bytes, user) }
}

/// Never inlined, so that a small request does not probe the pages of a large frame.
#[inline(never)]
fn on_stack<const BYTES: usize>(user: User<'_>) -> Result<(), Fault> {
    let mut memory = MaybeUninit::<Aligned<[u8; BYTES]>>::uninit();
    user(memory.as_mut_ptr().cast())
}

fn on_heap(bytes: usize, user: User<'_>) -> Result<(), Fault> {
    let memory = Scratch::new(bytes)?;
    user(memory.as_ptr())
}

/// Uninitialised memory from the thread's spare buffers, to which it returns.
pub(crate) struct Scratch(Option<(RawBuffer, usize)>);

impl Scratch {
    pub fn new(bytes: usize) -> Result<Self, Fault> {
        let spare = if bytes <= KEPT { SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten() } else { None };
        Ok(Self(Some(match spare {
            Some((buffer, size)) if size >= bytes => (buffer, size),
            _ => (RawBuffer::new(bytes, Layout::new::<u8>()).map_err(|_| Fault::OutOfMemory(bytes))?, bytes),
        })))
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.0.as_ref().expect("it has a buffer until it is dropped").0.as_ptr()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| spare.borrow_mut().extend(self.0.take().filter(|&(_, size)| size <= KEPT)));
    }
}
