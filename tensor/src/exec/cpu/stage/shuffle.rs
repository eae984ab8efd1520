//! Copies rows whose elements are gathered alike, by shuffling whole vectors.

use std::sync::Arc;

use arrayvec::ArrayVec;

use super::bound::Bound;
use super::copy::{Transfer, by_size};
use super::gather::Block;
use crate::base::Mode;
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::memory::grid::Grid;
use crate::ir::fault::Fault;
use crate::ir::nest::{Edge, Port};
use crate::ir::shuffle::{PADDED, Shuffle, Shuffles, lanes};
use crate::plan::cpu::blocking::SHUFFLED_ROWS;
use crate::plan::target::Level;

impl Bound<'_> {
    /// The shuffles of a port that [is shuffled](crate::plan::cpu::blocking::is_shuffled): the plan's, or else those of
    /// its tables. They start from the [start of a row](Block::row_start). There are none if a subscript is an error.
    ///
    /// # Safety
    /// The nest's tables are initialised.
    pub unsafe fn shuffles(&self, level: Level, port: &Port) -> Option<Arc<Shuffles>> {
        if port.shuffles.is_some() {
            return port.shuffles.clone();
        }
        let (steps, len) = (&self.axes[0].steps, self.axes[0].len as isize);
        let mut offsets = Vec::from_iter((0..len).map(|col| col.wrapping_mul(steps[port.form])));
        for edge in self.edges_of(port).iter().filter(|edge| steps[edge.form] != 0) {
            for (offset, col) in offsets.iter_mut().zip(0..len) {
                let value = self.origin[edge.form].wrapping_add(col.wrapping_mul(steps[edge.form]));
                // SAFETY: The position is in the nest, whose tables are initialised.
                *offset = match edge.mode.land(unsafe { self.position(edge, value) }, edge.len) {
                    Some(landed) if *offset != PADDED => {
                        offset.wrapping_add((landed as isize).wrapping_mul(edge.stride))
                    }
                    None if edge.mode != Mode::Pad => return None,
                    _ => PADDED,
                };
            }
        }
        let make = if std::ptr::eq(port, self.destination()) { Shuffles::adding } else { Shuffles::gathering };
        make(level.registers().0, port.size, &offsets).map(Arc::new)
    }
}

impl Block<'_> {
    /// [`fetch`](Self::fetch), by a port's shuffles. A row that is outside is a fault, even if the port is guarded.
    ///
    /// # Safety
    /// As for that. The shuffles are for this level, and the block starts and ends where some of them do.
    pub unsafe fn shuffle(&self, level: Level, port: &Port, shuffles: &Shuffles, target: Grid) -> Result<(), Fault> {
        let moves = |edge: &&Edge| edge.table.is_some() && self.col_steps[edge.form] != 0;
        let form = self.nest.edges_of(port).iter().find(moves).expect("it gathers").form;
        let first = ((self.at[form] - self.nest.origin[form]) / self.col_steps[form]) as usize;
        let (size, fill, shift) = (port.size, self.nest.fill(port), lanes(level.registers().0, port.size).ilog2());
        let shuffles = &shuffles.all[first >> shift..=(first + self.cols - 1) >> shift];
        let (mut rows, together, step) = (ArrayVec::<_, 32>::new(), self.even_rows(port), self.row_steps[port.form]);
        // SAFETY: The rows are in the block, and the target has room for them.
        unsafe {
            for row in (0..self.rows).step_by(together) {
                let Some(start) = self.row_start(port, first, row)? else {
                    let (source, target) = (Grid::rows(fill, 0, 0), target.from(0, row));
                    Transfer { source, target, cols: self.cols, rows: together }.run(level, size);
                    continue;
                };
                for n in 0..together {
                    rows.push([
                        start.wrapping_offset(step.wrapping_mul(n as isize)),
                        target.at(first.wrapping_neg(), row + n),
                    ]);
                    if rows.is_full() {
                        Shuffling { shuffles, rows: &rows, size, fill }.run(level);
                        rows.clear();
                    }
                }
            }
            Shuffling { shuffles, rows: &rows, size, fill }.run(level);
        }
        Ok(())
    }
}

/// Some shuffles, and the rows to apply them to.
pub(crate) struct Shuffling<'a> {
    pub shuffles: &'a [Shuffle],
    /// Where the offsets start from, and where the first column would be.
    pub rows: &'a [[*mut u8; 2]],
    pub size: usize,
    /// What stands for an element that is absent.
    pub fill: *const u8,
}

impl Shuffling<'_> {
    /// # Safety
    /// The shuffles were made for this level and size. In each row, their offsets lead to elements, and the target has
    /// their columns. Only `f32` and `f64` are added.
    pub unsafe fn run(&self, level: Level) {
        // SAFETY: Each row has the elements and the columns.
        unsafe { level.run(self) }
    }

    /// # Safety
    /// As for [`run`](Self::run), with elements of the size of `W`.
    #[inline(never)]
    unsafe fn one_by_one<W: Copy>(&self, shuffle: &Shuffle, rows: &[[*mut u8; 2]]) {
        for &[source, target] in rows {
            for (n, &offset) in shuffle.offsets[..shuffle.len as usize].iter().enumerate() {
                let from = if offset == Shuffle::ABSENT { self.fill } else { source.wrapping_offset(offset as isize) };
                let to = target.wrapping_add((shuffle.col as usize + n) * size_of::<W>());
                // SAFETY: Both lead to elements, which are floats if they are added.
                unsafe {
                    match (shuffle.adds, size_of::<W>()) {
                        (true, 4) => *to.cast::<f32>() += *from.cast::<f32>(),
                        (true, 8) => *to.cast::<f64>() += *from.cast::<f64>(),
                        _ => to.cast::<W>().write_unaligned(from.cast::<W>().read_unaligned()),
                    }
                }
            }
        }
    }

    /// # Safety
    /// As for [`run`](Self::run), at the level `L`.
    #[inline(always)]
    unsafe fn apply<L: Simd, const ROWS: usize>(&self, rows: [[*mut u8; 2]; ROWS]) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: The fill value has the elements' size.
        let fill = unsafe {
            match self.size {
                4 => i64::from(self.fill.cast::<u32>().read()).wrapping_mul(0x1_0000_0001),
                8 => self.fill.cast::<i64>().read_unaligned(),
                _ => 0,
            }
        };
        let mut left = self.shuffles;
        while let Some(first) = left.first() {
            let terms;
            (terms, left) = left.split_at(first.terms.into());
            // SAFETY: The rows suit the shuffles, which have windows only at a level with such vectors.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                if const { L::BYTES >= 32 } && first.is_local {
                    if const { L::BYTES == 64 } && (first.terms, first.count) == (1, Some(1)) {
                        x86::one_window((self.size, fill), first, rows);
                        continue;
                    }
                    x86::apply::<L, ROWS>((self.size, fill), terms, rows);
                    continue;
                }
                terms.iter().for_each(|own| by_size!(self.size, Word => self.one_by_one::<Word>(own, &rows)));
            }
        }
    }
}

impl Compiled for Shuffling<'_> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        let (own, (groups, rest)) = (Shuffling { ..*self }, self.rows.as_chunks::<SHUFFLED_ROWS>());
        // SAFETY: Each row has the elements and the columns.
        unsafe {
            for &rows in groups {
                own.apply::<L, SHUFFLED_ROWS>(rows);
            }
            for &row in rest {
                own.apply::<L, 1>([row]);
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use crate::exec::cpu::body::dispatch::Simd;
    use crate::ir::shuffle::{Shuffle, WORD};

    /// The words that a shuffle stores, as bits, and the bytes before them in a row.
    #[inline(always)]
    fn place(shuffle: &Shuffle, size: usize) -> (u16, usize) {
        (((1u32 << (shuffle.len as usize * size / WORD)) - 1) as u16, shuffle.col as usize * size)
    }

    /// [`apply`] with AVX-512, for the commonest vector: that of one shuffle, which has one window.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub(super) unsafe fn one_window<const ROWS: usize>(
        (size, fill): (usize, i64),
        own: &Shuffle,
        rows: [[*mut u8; 2]; ROWS],
    ) {
        let ((stored, start), window) = (place(own, size), own.windows[0]);
        // SAFETY: Masks keep each load to the wanted elements, and each store to the shuffle's columns.
        unsafe {
            let places = _mm512_cvtepu8_epi32(_mm_loadu_si128(own.places.as_ptr().cast()));
            for [source, target] in rows {
                let loaded =
                    _mm512_maskz_loadu_epi32(window.loaded, source.wrapping_offset(window.offset as isize).cast());
                let vector = _mm512_mask_permutexvar_epi32(_mm512_set1_epi64(fill), window.chosen, places, loaded);
                _mm512_mask_storeu_epi32(target.wrapping_add(start).cast(), stored, vector);
            }
        }
    }

    /// Makes one vector of each row, as the sum of what some shuffles give.
    ///
    /// # Safety
    /// As for [`run`](super::Shuffling::run). `fill` is repeated to eight bytes, the shuffles have windows, and `L` has
    /// AVX2 at least.
    #[inline(always)]
    pub(super) unsafe fn apply<L: Simd, const ROWS: usize>(
        (size, fill): (usize, i64),
        terms: &[Shuffle],
        rows: [[*mut u8; 2]; ROWS],
    ) {
        let (stored, start) = place(&terms[0], size);
        macro_rules! sum {
            ($fill:expr, $places:ident, |$all:ident, $own:ident, $window:ident, $first:ident| $take:expr, |$a:ident, $b:ident| $add:expr) => {{
                let mut sums = [$fill; ROWS];
                for term in terms {
                    let ($own, mut all) = ($places(_mm_loadu_si128(term.places.as_ptr().cast())), [$fill; ROWS]);
                    for $window in term.windows.iter().take(term.count.unwrap_or(0).into()) {
                        for row in 0..ROWS {
                            let ($all, $first) =
                                (all[row], rows[row][0].wrapping_offset($window.offset as isize).cast());
                            all[row] = $take;
                        }
                    }
                    for row in 0..if term.adds { ROWS } else { 0 } {
                        let ($a, $b) = (sums[row], all[row]);
                        all[row] = $add;
                    }
                    sums = all;
                }
                sums
            }};
        }
        // SAFETY: Masks keep each load to the wanted elements, and each store to the shuffles' columns.
        unsafe {
            if const { L::BYTES == 64 } {
                let sums = sum!(
                    _mm512_castsi512_ps(_mm512_set1_epi64(fill)),
                    _mm512_cvtepu8_epi32,
                    |all, places, window, first| _mm512_mask_permutexvar_ps(
                        all,
                        window.chosen,
                        places,
                        _mm512_maskz_loadu_ps(window.loaded, first)
                    ),
                    |a, b| if size == 4 {
                        _mm512_add_ps(a, b)
                    } else {
                        _mm512_castpd_ps(_mm512_add_pd(_mm512_castps_pd(a), _mm512_castps_pd(b)))
                    }
                );
                for row in 0..ROWS {
                    _mm512_mask_storeu_ps(rows[row][1].wrapping_add(start).cast(), stored, sums[row]);
                }
                return;
            }
            // Each bit goes to the sign of its word.
            macro_rules! mask {
                ($bits:expr) => {
                    _mm256_sllv_epi32(
                        _mm256_set1_epi32($bits.into()),
                        _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24),
                    )
                };
            }
            let sums = sum!(
                _mm256_castsi256_ps(_mm256_set1_epi64x(fill)),
                _mm256_cvtepu8_epi32,
                |all, places, window, first| {
                    let moved = _mm256_permutevar8x32_ps(_mm256_maskload_ps(first, mask!(window.loaded)), places);
                    _mm256_blendv_ps(all, moved, _mm256_castsi256_ps(mask!(window.chosen)))
                },
                |a, b| if size == 4 {
                    _mm256_add_ps(a, b)
                } else {
                    _mm256_castpd_ps(_mm256_add_pd(_mm256_castps_pd(a), _mm256_castps_pd(b)))
                }
            );
            // Masked stores can be slow here.
            for row in 0..ROWS {
                match (stored, rows[row][1].wrapping_add(start).cast()) {
                    (0xff, target) => _mm256_storeu_ps(target, sums[row]),
                    (_, target) => _mm256_maskstore_ps(target, mask!(stored), sums[row]),
                }
            }
        }
    }
}
