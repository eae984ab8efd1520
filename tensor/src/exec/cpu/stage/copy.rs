//! Copies a two-dimensional block between any strides, knowing only the size of its elements.

use std::mem::{MaybeUninit, swap};
use std::ptr;

use half::{bf16, f16};
use num_complex::Complex;

use super::transpose::transpose;
use crate::base::{DType, Element};
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::body::halves;
use crate::exec::cpu::memory::grid::Grid;
use crate::ir::nest::Port;
use crate::plan::target::Level;

/// Going down rows that are this many bytes apart waits for memory at each one.
pub(crate) const DISTANT: usize = 2048;

/// A copy of `cols × rows` elements.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub source: Grid,
    pub target: Grid,
    pub cols: usize,
    pub rows: usize,
}

/// Calls `$function::<Word, ..>` with a type of `$size` bytes.
macro_rules! by_size {
    ($size:expr, $word:ident => $call:expr) => {
        match $size {
            1 => by_size!(@ u8, $word, $call),
            2 => by_size!(@ u16, $word, $call),
            4 => by_size!(@ u32, $word, $call),
            8 => by_size!(@ u64, $word, $call),
            16 => by_size!(@ u128, $word, $call),
            size => unreachable!("no element has {size} bytes"),
        }
    };
    (@ $ty:ty, $word:ident, $call:expr) => {{
        type $word = $ty;
        $call
    }};
}
pub(crate) use by_size;

impl Transfer {
    #[inline(always)]
    fn transposed(self) -> Self {
        Self { source: self.source.transposed(), target: self.target.transposed(), cols: self.rows, rows: self.cols }
    }

    #[inline(always)]
    pub fn part(self, col: usize, row: usize, cols: usize, rows: usize) -> Self {
        Self { source: self.source.from(col, row), target: self.target.from(col, row), cols, rows }
    }

    /// # Safety
    /// Both grids hold the block's elements of `size` bytes, and they do not overlap.
    pub unsafe fn run(&self, level: Level, size: usize) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: Both grids hold the block and do not overlap, and a level with such vectors has AVX2.
        if level.registers().0 >= 32 && unsafe { super::channels::regroup(self, size) } {
            return;
        }
        let dense = size as isize;
        let turn = self.cols == 1 || (self.rows > 1 && self.target.col != dense && self.target.row == dense);
        // Copying what the caller has only just stored would stall the processor.
        let transfer = if turn { &self.transposed() } else { self };
        // SAFETY: Both grids hold the block, either way round, in elements of the word's size. They do not overlap.
        unsafe { by_size!(size, Word => level.run(&Typed::<Word>(transfer, []))) }
    }

    /// Copies a port's elements, in the type that it gives them.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and the target has dense rows.
    #[inline]
    pub unsafe fn read(self, level: Level, port: &Port) {
        // SAFETY: The source has the port's elements, and the target has room for them as they are given.
        unsafe {
            match port.widen {
                Some((from, to)) => self.widen(level, from, to),
                None => self.run(level, port.size),
            }
        }
    }

    /// Copies from elements of type `from` to dense rows of type `to`.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    pub unsafe fn widen(self, level: Level, from: DType, to: DType) {
        const SIDE: usize = 32;
        let size = from.size();
        if self.source.col != size as isize && self.cols > 1 {
            let mut narrow = MaybeUninit::<[u64; SIDE * SIDE]>::uninit();
            let between = Grid::rows(narrow.as_mut_ptr().cast(), size, SIDE * size);
            for (row, col) in
                (0..self.rows).step_by(SIDE).flat_map(|row| (0..self.cols).step_by(SIDE).map(move |col| (row, col)))
            {
                let part = self.part(col, row, SIDE.min(self.cols - col), SIDE.min(self.rows - row));
                // SAFETY: The part is in both grids. What is widened has at most 8 bytes, so it fits `narrow`.
                unsafe {
                    Self { target: between, ..part }.run(level, size);
                    Self { source: between, ..part }.widen(level, from, to);
                }
            }
            return;
        }
        // SAFETY: Both grids hold the block in dense rows, of the arm's two types, and they do not overlap.
        unsafe {
            match (from, to) {
                (DType::F16, DType::F32) => level.run(&Widen::<f16, f32>(self, [])),
                (DType::Bf16, DType::F32) => level.run(&Widen::<bf16, f32>(self, [])),
                (DType::F16, DType::Complex32) => level.run(&Widen::<f16, Complex<f32>>(self, [])),
                (DType::Bf16, DType::Complex32) => level.run(&Widen::<bf16, Complex<f32>>(self, [])),
                (DType::F32, DType::Complex32) => level.run(&Widen::<f32, Complex<f32>>(self, [])),
                (DType::F64, DType::Complex64) => level.run(&Widen::<f64, Complex<f64>>(self, [])),
                _ => unreachable!("`{from}` does not multiply `{to}`"),
            }
        }
    }

    /// Copies one element at a time. Inlined with constant steps or lengths, it becomes vector shuffles.
    ///
    /// # Safety
    /// As for [`run`](Self::run), with elements of the size of `W`.
    #[inline(always)]
    pub unsafe fn plain<W: Copy>(self) {
        for row in 0..self.rows {
            let (source, target) = (self.source.at(0, row), self.target.at(0, row));
            for col in 0..self.cols as isize {
                // SAFETY: Both grids have this element. A complex number is aligned only as its parts are.
                unsafe {
                    let word = source.offset(col * self.source.col).cast::<W>().read_unaligned();
                    target.offset(col * self.target.col).cast::<W>().write_unaligned(word);
                }
            }
        }
    }

    /// `plain`, to dense rows from a source with a constant step, at the level `L`.
    ///
    /// # Safety
    /// As for [`plain`](Self::plain), with dense target rows that are not empty, and a source that moves `STEP` elements
    /// a column, from one to four.
    #[inline(always)]
    unsafe fn spaced<W: Copy, L: Simd, const STEP: usize>(self) {
        #[cfg(target_arch = "x86_64")]
        if const { has_masks::<W, L>() } {
            // SAFETY: The block has such steps and is not empty, and the level has AVX-512.
            return unsafe { super::masked::spaced::<W, STEP>(self) };
        }
        // SAFETY: The source has that step.
        unsafe { self.stepping::<W>(STEP as isize) }
    }

    /// # Safety
    /// As for [`spaced`](Self::spaced), with this step, which should be a constant.
    #[inline(always)]
    unsafe fn stepping<W: Copy>(self, step: isize) {
        let size = size_of::<W>() as isize;
        let (source, target) = (Grid { col: step * size, ..self.source }, Grid { col: size, ..self.target });
        // SAFETY: The constants equal the grids' own steps, so this is the same block.
        unsafe { Self { source, target, ..self }.plain::<W>() }
    }

    /// `plain`, to rows of `COLS` elements with no gaps between them.
    ///
    /// # Safety
    /// As for [`plain`](Self::plain). The block has `COLS` columns, and the target is dense.
    #[inline(always)]
    unsafe fn interleave<W: Copy, const COLS: usize>(self) {
        let size = size_of::<W>();
        let transfer = Self { target: Grid::rows(self.target.first, size, COLS * size), cols: COLS, ..self };
        // SAFETY: The constants equal the block's own width and steps, so this is the same block.
        unsafe {
            if self.source.row == size as isize {
                Self { source: Grid { row: size as isize, ..self.source }, ..transfer }.plain::<W>();
            } else {
                transfer.plain::<W>();
            }
        }
    }

    /// Copies dense rows of that many bytes as a first and a last word, which may overlap.
    ///
    /// # Safety
    /// Both grids hold dense rows of `bytes`, which is from one to two words, and they do not overlap.
    #[inline(always)]
    unsafe fn by_ends<E: Copy>(self, bytes: usize) {
        let col = (bytes - size_of::<E>()) as isize;
        let (source, target) = (Grid { col, ..self.source }, Grid { col, ..self.target });
        // SAFETY: Both grids hold the rows, which are one or two words long.
        unsafe { Self { source, target, cols: 2, ..self }.plain::<E>() }
    }

    /// Fills each row in steps of `N` bytes, the last of which overlaps the one before.
    ///
    /// # Safety
    /// As for [`plain`](Self::plain). Rows have at least `N` bytes and are dense, or in the source, constant.
    #[inline(always)]
    unsafe fn stepwise<W: Copy, const N: usize>(self) {
        let last = self.cols * size_of::<W>() - N;
        for row in 0..self.rows {
            let (source, target) = (self.source.at(0, row), self.target.at(0, row));
            let mut offset = 0;
            // SAFETY: The row has at least `N` bytes, and no step ends beyond it. The source is dense or one element.
            unsafe {
                if self.source.col == 0 {
                    let word = source.cast::<W>().read_unaligned();
                    let splat = |at: usize| {
                        (0..N / size_of::<W>()).for_each(|n| target.add(at).cast::<W>().add(n).write_unaligned(word))
                    };
                    while offset < last {
                        splat(offset);
                        offset += N;
                    }
                    splat(last);
                } else {
                    // A plain loop would become a call to `memcpy`, which short rows cannot afford.
                    while offset + 3 * N < last {
                        ptr::copy_nonoverlapping(source.add(offset), target.add(offset), 4 * N);
                        offset = std::hint::black_box(offset) + 4 * N;
                    }
                    for offset in [offset, offset + N, offset + 2 * N] {
                        if offset < last {
                            ptr::copy_nonoverlapping(source.add(offset), target.add(offset), N);
                        }
                    }
                    ptr::copy_nonoverlapping(source.add(last), target.add(last), N);
                }
            }
        }
    }
}

/// Whether a level can mask the words of such elements.
const fn has_masks<W, L: Simd>() -> bool {
    L::BYTES == 64 && matches!(size_of::<W>(), 4 | 8)
}

/// How a block is repeated along a third axis: how often, and the bytes that its source and its target move by.
#[derive(Clone, Copy)]
pub(crate) struct Layers {
    pub count: usize,
    pub source: isize,
    pub target: isize,
}

impl Layers {
    pub const ONE: Self = Self { count: 1, source: 0, target: 0 };

    /// The transfers that copy every layer, given that of the first. Their rows run along the layers where that is faster.
    #[inline]
    pub fn transfers(mut self, mut first: Transfer, size: usize) -> impl Iterator<Item = Transfer> {
        let transposes = |step: isize| first.source.col != size as isize && step == size as isize;
        if self.count > 1 && (transposes(self.source), self.count) > (transposes(first.source.row), first.rows) {
            swap(&mut self.count, &mut first.rows);
            swap(&mut self.source, &mut first.source.row);
            swap(&mut self.target, &mut first.target.row);
        }
        (0..self.count as isize).map(move |n| {
            let moved =
                |grid: Grid, step: isize| Grid { first: grid.first.wrapping_offset(step.wrapping_mul(n)), ..grid };
            Transfer { source: moved(first.source, self.source), target: moved(first.target, self.target), ..first }
        })
    }
}

struct Typed<'a, W>(&'a Transfer, [W; 0]);

impl<W: Copy> Compiled for Typed<'_, W> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        let (transfer, size) = (*self.0, size_of::<W>() as isize);
        let Transfer { source, target, cols, rows } = transfer;
        let bytes = cols * size_of::<W>();
        let straight = source.col == size || source.col == 0;
        // SAFETY: Both grids hold the block and do not overlap, and each arm's test is its callee's condition.
        unsafe {
            match cols {
                0 => {}
                _ if target.col != size => transfer.plain::<W>(),
                _ if source.col == size && (8..16).contains(&bytes) => transfer.by_ends::<u64>(bytes),
                _ if source.col == size && (4..8).contains(&bytes) => transfer.by_ends::<u32>(bytes),
                _ if source.col == size && (2..4).contains(&bytes) => transfer.by_ends::<u16>(bytes),
                2 if target.row == 2 * size => transfer.interleave::<W, 2>(),
                3 if target.row == 3 * size => transfer.interleave::<W, 3>(),
                4 if target.row == 4 * size && source.col != size => transfer.interleave::<W, 4>(),
                _ if source.col == size && bytes > 1024 => {
                    (0..rows).for_each(|row| ptr::copy_nonoverlapping(source.at(0, row), target.at(0, row), bytes));
                }
                _ if straight && bytes >= 64 => transfer.stepwise::<W, 64>(),
                _ if const { has_masks::<W, L>() } && source.col == size && bytes > 32 => transfer.spaced::<W, L, 1>(),
                _ if straight && bytes >= 16 => transfer.stepwise::<W, 16>(),
                // A loop along so short a row would take longer to start than to run.
                ..8 if rows > cols => transfer.transposed().plain::<W>(),
                _ if source.col == -size => transfer.stepping::<W>(-1),
                _ if source.col == 2 * size => transfer.spaced::<W, L, 2>(),
                _ if source.col == 3 * size => transfer.spaced::<W, L, 3>(),
                _ if source.col == 4 * size => transfer.spaced::<W, L, 4>(),
                _ if source.row == size && rows > 1 => transpose::<W, L>(transfer),
                _ => transfer.plain::<W>(),
            }
        }
    }
}

/// Copies rows of 16 bytes or more, each from the first of two addresses to the second.
pub(super) struct ListedRows<'a> {
    pub rows: &'a [[*mut u8; 2]],
    pub bytes: usize,
}

impl Compiled for ListedRows<'_> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        for row in self.rows {
            let [source, target] = row.map(|first| Grid::rows(first, 1, 0));
            let own = Transfer { source, target, cols: self.bytes, rows: 1 };
            // SAFETY: Both rows have that many bytes, and they do not overlap.
            unsafe { if own.cols >= 64 { own.stepwise::<u8, 64>() } else { own.stepwise::<u8, 16>() } }
        }
    }
}

struct Widen<S, C>(Transfer, [(S, C); 0]);

impl<S: Element, C: Element> Compiled for Widen<S, C> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        let Transfer { source, target, cols, rows } = self.0;
        for row in 0..rows {
            let (source, target) = (source.at(0, row).cast::<S>(), target.at(0, row).cast::<C>());
            if const { matches!((S::DTYPE, C::DTYPE), (DType::F16, DType::F32)) } {
                // SAFETY: The processor has `L`. Both rows have `cols` dense elements, and they do not overlap.
                unsafe { halves::widen::<L>(source.cast(), target.cast(), cols) };
                continue;
            }
            for col in 0..cols {
                // SAFETY: Both rows have `cols` dense elements, of types `S` and `C`.
                unsafe { *target.add(col) = S::convert(*source.add(col)) };
            }
        }
    }
}
