//! Prefetches memory a little at a time while a tile computes, so that fetching and arithmetic overlap.
//!
//! Prefetching a whole block at once stalls: a core has room for only a dozen lines in flight.

use super::grid::Grid;

/// The most bytes for each step. Processors fetch lines in pairs.
const FASTEST: usize = 128;

/// Prefetches a cache line, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch_line(line: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is always present, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast())
    };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: A prefetch never faults, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
    };
    let _ = line;
}

/// A place in some evenly spaced runs of memory, which need not be valid.
#[derive(Clone, Copy)]
pub(crate) struct Prefetcher {
    next: *const u8,
    /// The end of the current run.
    end: *const u8,
    run: usize,
    pitch: isize,
    pace: usize,
}

/// The bytes to prefetch in each run. One that starts inside a line may end inside one more.
#[inline(always)]
fn covering(first: *const u8, run: usize, pitch: isize) -> usize {
    run + if (first.addr() | pitch as usize).is_multiple_of(64) { 0 } else { 63 }
}

impl Prefetcher {
    /// It prefetches nothing.
    pub const IDLE: Self = Self { next: std::ptr::null(), end: std::ptr::null(), run: 0, pitch: 0, pace: 0 };

    /// Covers a block of elements in about that many steps, if they are dense in either direction.
    pub fn new(grid: Grid, [cols, rows]: [usize; 2], size: usize, steps: usize) -> Option<Self> {
        let (run, pitch, count) = match size as isize {
            dense if grid.col == dense => (cols * size, grid.row, rows),
            dense if grid.row == dense => (rows * size, grid.col, cols),
            _ => return None,
        };
        let (run, count) = if pitch == run as isize { (run * count, 1) } else { (run, count) };
        let run = covering(grid.first, run, pitch);
        let pace = (run * count).div_ceil(steps.max(1)).min(FASTEST);
        Some(Self { next: grid.first, end: grid.first.wrapping_add(run), run, pitch, pace })
    }

    /// Covers runs of that many bytes, a cache line at each step.
    #[inline(always)]
    pub fn by_line(first: *const u8, bytes: usize, pitch: isize) -> Self {
        let run = covering(first, bytes, pitch);
        Self { next: first, end: first.wrapping_add(run), run, pitch, pace: 64 }
    }

    /// Takes that many steps at once.
    #[inline(always)]
    pub fn leap(&mut self, steps: usize) {
        // A copy stays in registers.
        let mut own = *self;
        (0..steps).for_each(|_| own.step());
        *self = own;
    }

    #[inline(always)]
    pub fn step(&mut self) {
        if self.pace == 0 {
            return;
        }
        prefetch_line(self.next);
        self.next = self.next.wrapping_add(self.pace);
        if self.next >= self.end {
            crate::base::hint::cold_path();
            self.end = self.end.wrapping_offset(self.pitch);
            self.next = self.end.wrapping_sub(self.run);
        }
    }
}
