//! Transfers through pinned memory, which a card reads and writes by itself.
//!
//! Two buffers take turns, so that the host copies one piece while the card moves another.

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUstream};

const PIECE: usize = 4 << 20;

pub(super) struct Staging {
    /// Each with an event that follows its last transfer.
    buffers: [(*mut u8, CUevent); 2],
    turn: usize,
}

impl Staging {
    /// # Safety
    /// A context is current, here and in every other call.
    pub unsafe fn new() -> Result<Self, DriverError> {
        let buffer = || {
            // SAFETY: A context is current, and nothing reads the memory before it is written.
            let memory = unsafe { result::malloc_host(PIECE, 0) }?;
            Ok((memory.cast(), result::event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING)?))
        };
        Ok(Self { buffers: [buffer()?, buffer()?], turn: 0 })
    }

    /// The next buffer, once the card has finished with it.
    ///
    /// # Safety
    /// A context is current.
    unsafe fn next(&mut self) -> Result<(*mut u8, CUevent), DriverError> {
        self.turn ^= 1;
        // SAFETY: The event is never destroyed. One that was never recorded counts as finished.
        unsafe { result::event::synchronize(self.buffers[self.turn].1) }.map(|()| self.buffers[self.turn])
    }

    /// # Safety
    /// `target` has room for `source`.
    pub unsafe fn upload(&mut self, stream: CUstream, target: u64, source: &[u8]) -> Result<(), DriverError> {
        for (piece, target) in source.chunks(PIECE).zip((target..).step_by(PIECE)) {
            // SAFETY: `target` has room for the piece. The buffer is idle, and stays untouched until its event.
            unsafe {
                let (buffer, event) = self.next()?;
                buffer.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                sys::cuMemcpyHtoDAsync_v2(target, buffer.cast(), piece.len(), stream).result()?;
                result::event::record(event, stream)?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// Both sides have `bytes`.
    pub unsafe fn download(
        &mut self,
        stream: CUstream,
        source: u64,
        target: *mut u8,
        bytes: usize,
    ) -> Result<(), DriverError> {
        let mut arriving: Option<(*mut u8, CUevent, usize, usize)> = None;
        for start in (0..bytes).step_by(PIECE).map(Some).chain([None]) {
            // SAFETY: Both sides have `bytes`. A buffer is read only after its event, and before its next turn.
            unsafe {
                let earlier = arriving.take();
                if let Some(start) = start {
                    let ((buffer, event), len) = (self.next()?, PIECE.min(bytes - start));
                    sys::cuMemcpyDtoHAsync_v2(buffer.cast(), source + start as u64, len, stream).result()?;
                    result::event::record(event, stream)?;
                    arriving = Some((buffer, event, start, len));
                }
                if let Some((buffer, event, start, len)) = earlier {
                    result::event::synchronize(event)?;
                    target.add(start).copy_from_nonoverlapping(buffer, len);
                }
            }
        }
        Ok(())
    }
}
