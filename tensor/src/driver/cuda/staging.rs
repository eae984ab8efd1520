//! Transfers through pinned memory, which a card reads and writes by itself.
//!
//! Two buffers take turns, so that the host copies one piece while the card moves another. Small uploads follow one
//! another in a buffer, so the host waits only if it is 4 MiB or more ahead of the card.

use super::api::{Api, EVENT_DISABLE_TIMING, Failure, Object, check, output};

const PIECE: usize = 4 << 20;
const ALIGNMENT: usize = 256;

pub(super) struct Staging {
    api: &'static Api,
    /// Each with an event that follows its last transfer.
    buffers: [(*mut u8, Object); 2],
    turn: usize,
    /// The bytes of the current buffer that the card may still be using.
    used: usize,
}

impl Staging {
    /// # Safety
    /// A context is current, here and in every other call.
    pub unsafe fn new(api: &'static Api) -> Result<Self, Failure> {
        // SAFETY: A context is current, and nothing reads the memory before it is written.
        let buffer = || unsafe {
            let memory = output(|memory| (api.cuMemHostAlloc)(memory, PIECE, 0))?;
            Ok((memory, output(|event| (api.cuEventCreate)(event, EVENT_DISABLE_TIMING))?))
        };
        Ok(Self { api, buffers: [buffer()?, buffer()?], turn: 0, used: 0 })
    }

    /// Room for at most a piece, which the card has finished with, and the event to record after its transfer.
    ///
    /// # Safety
    /// A context is current.
    unsafe fn take(&mut self, bytes: usize) -> Result<(*mut u8, Object), Failure> {
        if self.used + bytes > PIECE {
            // SAFETY: The event is never destroyed. One that was never recorded counts as finished.
            check(unsafe { (self.api.cuEventSynchronize)(self.buffers[self.turn ^ 1].1) })?;
            (self.turn, self.used) = (self.turn ^ 1, 0);
        }
        let ((buffer, event), start) = (self.buffers[self.turn], self.used);
        self.used += bytes.next_multiple_of(ALIGNMENT);
        Ok((buffer.wrapping_add(start), event))
    }

    /// # Safety
    /// `target` has room for `source`.
    pub unsafe fn upload(&mut self, stream: Object, target: u64, source: &[u8]) -> Result<(), Failure> {
        for (piece, target) in source.chunks(PIECE).zip((target..).step_by(PIECE)) {
            // SAFETY: `target` has room for the piece. The room is idle, and stays untouched until its event.
            unsafe {
                let (room, event) = self.take(piece.len())?;
                room.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                check((self.api.cuMemcpyHtoDAsync_v2)(target, room, piece.len(), stream))?;
                check((self.api.cuEventRecord)(event, stream))?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// Both sides have `bytes`.
    pub unsafe fn download(
        &mut self,
        stream: Object,
        source: u64,
        target: *mut u8,
        bytes: usize,
    ) -> Result<(), Failure> {
        let mut arriving: Option<(*mut u8, Object, usize, usize)> = None;
        for start in (0..bytes).step_by(PIECE).map(Some).chain([None]) {
            // SAFETY: Both sides have `bytes`. A piece that another follows fills its buffer, so the two do not share
            // one, and each is read after its event and before its buffer's next turn.
            unsafe {
                let earlier = arriving.take();
                if let Some(start) = start {
                    let len = PIECE.min(bytes - start);
                    let (room, event) = self.take(len)?;
                    check((self.api.cuMemcpyDtoHAsync_v2)(room, source + start as u64, len, stream))?;
                    check((self.api.cuEventRecord)(event, stream))?;
                    arriving = Some((room, event, start, len));
                }
                if let Some((room, event, start, len)) = earlier {
                    check((self.api.cuEventSynchronize)(event))?;
                    target.add(start).copy_from_nonoverlapping(room, len);
                }
            }
        }
        Ok(())
    }
}
