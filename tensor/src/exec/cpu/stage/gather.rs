//! Finds a port's elements in a block of a nest, across its boundaries and gathers, and copies them.

use std::mem::MaybeUninit;

use arrayvec::ArrayVec;

use super::bound::Bound;
use super::copy::{Layers, ListedRows, Transfer, by_size};
use crate::base::Mode;
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::prefetch::prefetch_line;
use crate::ir::fault::{Fault, Miss};
use crate::ir::nest::{Edge, Flow, Port, advance, seek};
use crate::ir::shuffle::PADDED;
use crate::plan::cpu::blocking::Blocks;
use crate::plan::target::Level;

/// How many gathered elements are located at a time.
pub(crate) const BATCH: usize = 256;
/// The offset of a gathered element that is an error.
const OUTSIDE: isize = isize::MIN;

/// Gathered rows are prefetched this many ahead, up to that many bytes of each. The processor follows a longer one.
const ROWS_AHEAD: usize = 8;
const PREFETCHED: usize = 256;
/// Finding a row costs little beside copying one of more bytes than this.
const PICKED: usize = 1024;

/// A rectangle of a nest's positions.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub nest: &'a Bound<'a>,
    /// The forms at its corner, and their steps along it.
    pub at: &'a [isize],
    pub col_steps: &'a [isize],
    pub row_steps: &'a [isize],
    pub cols: usize,
    pub rows: usize,
}

/// Where part of a block is.
pub(crate) enum Place<'a> {
    Regular(Grid),
    /// One row, at these offsets from the port's base.
    Gathered(&'a [isize]),
    Padded,
    Outside(Miss),
}

pub(crate) struct Piece<'a> {
    pub col: usize,
    pub row: usize,
    pub cols: usize,
    pub rows: usize,
    pub place: Place<'a>,
}

impl<'a> Block<'a> {
    /// A block along the nest's first two axes.
    #[inline]
    pub fn new(nest: &'a Bound<'a>, at: &'a [isize], cols: usize, rows: usize) -> Self {
        Self { nest, at, col_steps: &nest.axes[0].steps, row_steps: &nest.axes[1].steps, cols, rows }
    }

    /// The first block of the `n`th task, whose corner is kept in `at`, and its number of layers.
    pub fn nth(nest: &'a Bound<'a>, blocks: &Blocks, mut n: usize, at: &'a mut [isize]) -> (Self, usize) {
        let mut lens = [blocks.blocking.cols, blocks.blocking.rows, blocks.layers];
        at.copy_from_slice(nest.origin);
        for ((axis, len), &count) in nest.axes.iter().zip(&mut lens).zip(&blocks.counts) {
            let start = if count > 1 { n % count * *len } else { 0 };
            advance(at, axis, start);
            (*len, n) = ((*len).min(axis.len - start), if count > 1 { n / count } else { n });
        }
        seek(at, nest.axes.iter().skip(3), n);
        (Self::new(nest, at, lens[0], lens[1]), if nest.axes.len() > 2 { lens[2] } else { 1 })
    }

    #[inline]
    pub fn form(&self, form: usize, col: usize, row: usize) -> isize {
        let along = self.col_steps[form].wrapping_mul(col as isize);
        self.at[form].wrapping_add(along).wrapping_add(self.row_steps[form].wrapping_mul(row as isize))
    }

    /// A port's elements, leaving out what its edges add.
    #[inline]
    pub fn grid(&self, port: &Port) -> Grid {
        Grid { first: self.nest.address(port, self.at), col: self.col_steps[port.form], row: self.row_steps[port.form] }
    }

    /// The largest regular piece that starts at an element, and has at most `rows` rows.
    /// Its height does not depend on the column.
    ///
    /// # Safety
    /// The block is in its nest, whose tables are initialised.
    #[inline]
    pub unsafe fn piece(&self, port: &Port, col: usize, row: usize) -> Piece<'static> {
        let (mut cols, mut rows, mut grid) = (self.cols - col, self.rows - row, self.grid(port).from(col, row));
        let mut absent = None;
        for edge in self.nest.edges_of(port) {
            let (along, down) = (self.col_steps[edge.form], self.row_steps[edge.form]);
            // SAFETY: The position is in the nest, whose tables are initialised.
            let position = unsafe { self.nest.position(edge, self.form(edge.form, col, row)) };
            let start = if edge.table.is_none() {
                let across = edge.mode.stretch(position as isize, along, edge.len);
                cols = cols.min(across.count);
                grid.col = grid.col.wrapping_add(across.step.wrapping_mul(edge.stride));
                if along == 0 && down != 0 {
                    let below = edge.mode.stretch(position as isize, down, edge.len);
                    rows = rows.min(below.count);
                    grid.row = grid.row.wrapping_add(below.step.wrapping_mul(edge.stride));
                } else if down != 0 {
                    rows = rows.min(self.rows_inside(edge, row));
                    grid.row = grid.row.wrapping_add(down.wrapping_mul(edge.stride));
                }
                across.start
            } else {
                (cols, rows) = (if along == 0 { cols } else { 1 }, if down == 0 { rows } else { 1 });
                edge.mode.land(position, edge.len).map(|start| start as isize)
            };
            match start {
                Some(start) => grid.first = grid.first.wrapping_offset(start.wrapping_mul(edge.stride)),
                None if edge.mode == Mode::Pad => absent = absent.or(Some(Place::Padded)),
                None => absent = Some(Place::Outside(edge.miss(position))),
            }
        }
        Piece { col, row, cols, rows, place: absent.unwrap_or(Place::Regular(grid)) }
    }

    /// For an edge that varies both ways, how many whole rows from `row` on are inside its axis; at least one.
    fn rows_inside(&self, edge: &Edge, row: usize) -> usize {
        let ends = [0, self.cols - 1]
            .map(|col| Mode::Checked.stretch(self.form(edge.form, col, row), self.row_steps[edge.form], edge.len));
        ends.iter().map(|end| end.start.map_or(1, |_| end.count)).min().unwrap_or(1)
    }

    /// The port's elements, if the whole block is regular.
    ///
    /// # Safety
    /// As for [`piece`](Self::piece).
    #[inline]
    pub unsafe fn regular(&self, port: &Port) -> Option<Grid> {
        if port.edges.is_empty() {
            return Some(self.grid(port));
        }
        // SAFETY: The block is in its nest, whose tables are initialised.
        match unsafe { self.piece(port, 0, 0) } {
            Piece { place: Place::Regular(grid), cols, rows, .. } if (cols, rows) == (self.cols, self.rows) => {
                Some(grid)
            }
            _ => None,
        }
    }

    /// Covers the block with pieces. A piece that is outside its axis is a fault, unless the port is guarded.
    ///
    /// # Safety
    /// As for [`piece`](Self::piece).
    pub unsafe fn pieces(&self, level: Level, port: &Port, visit: &mut dyn FnMut(Piece<'_>)) -> Result<(), Fault> {
        let gathers = self.cols > 1
            && self.nest.edges_of(port).iter().any(|edge| edge.table.is_some() && self.col_steps[edge.form] != 0);
        let mut offsets = MaybeUninit::<[isize; BATCH]>::uninit();
        let picks_rows = |edge: &&Edge| !gathers && edge.table.is_some() && self.row_steps[edge.form] != 0;
        let picker = self.nest.edges_of(port).first().filter(picks_rows);
        let (mut row, mut ahead) = (0, 1);
        while row < self.rows {
            let (mut col, mut height) = (0, 1);
            while let Some(edge) = picker.filter(|_| ahead < self.rows.min(row + ROWS_AHEAD)) {
                // SAFETY: The row is in the block, and the nest's tables are initialised.
                unsafe { self.prefetch(port, edge, ahead) };
                ahead += 1;
            }
            let piece = |col: usize| {
                // SAFETY: The element is in the block, and the nest's tables are initialised.
                match (unsafe { self.piece(port, col, row) }, port.guard) {
                    (Piece { place: Place::Outside(miss), .. }, None) => Err(Fault::Outside(miss)),
                    (piece, _) => Ok(piece),
                }
            };
            while gathers && col < self.cols {
                // SAFETY: These columns are in the block, and there are at most `BATCH` of them.
                let (mut left, is_sound) =
                    unsafe { self.locate(level, port, (col, row), BATCH.min(self.cols - col), &mut offsets) };
                while let Some(is_outside) = left.first().map(|&own| own == OUTSIDE) {
                    let ends = |&own: &isize| (own == OUTSIDE) != is_outside;
                    let cols = if is_sound { left.len() } else { left.iter().position(ends).unwrap_or(left.len()) };
                    let place = if is_outside { piece(col)?.place } else { Place::Gathered(&left[..cols]) };
                    visit(Piece { col, row, cols, rows: 1, place });
                    (col, left) = (col + cols, &left[cols..]);
                }
            }
            while col < self.cols {
                let piece = piece(col)?;
                (col, height) = (col + piece.cols, piece.rows);
                visit(piece);
            }
            row += height;
        }
        Ok(())
    }

    /// Where a port's row starts, by the edges that do not move along it, unless it is all padding. The block starts
    /// at the column `first`.
    ///
    /// # Safety
    /// As for [`piece`](Self::piece), and the row is in the block.
    #[inline(always)]
    pub unsafe fn row_start(&self, port: &Port, first: usize, row: usize) -> Result<Option<*mut u8>, Fault> {
        let mut start = Some(self.grid(port).at(first.wrapping_neg(), row));
        for edge in self.nest.edges_of(port).iter().filter(|edge| self.col_steps[edge.form] == 0) {
            // SAFETY: The position is in the nest, whose tables are initialised.
            let position = unsafe { self.nest.position(edge, self.form(edge.form, 0, row)) };
            start = match edge.mode.land(position, edge.len) {
                Some(landed) => start.map(|own| own.wrapping_offset((landed as isize).wrapping_mul(edge.stride))),
                None if edge.mode == Mode::Pad => None,
                None => return Err(Fault::Outside(edge.miss(position))),
            };
        }
        Ok(start)
    }

    /// How many rows at a time have starts that are evenly spaced: all, unless a subscript picks them.
    pub fn even_rows(&self, port: &Port) -> usize {
        if self.nest.edges_of(port).iter().all(|edge| self.row_steps[edge.form] == 0) { self.rows } else { 1 }
    }

    /// Whether a port has short dense rows that tables pick.
    pub fn picks_rows(&self, port: &Port) -> bool {
        let edges = self.nest.edges_of(port);
        edges.iter().any(|edge| edge.table.is_some() && self.row_steps[edge.form] != 0)
            && edges.iter().all(|edge| self.col_steps[edge.form] == 0)
            && (port.widen.is_none() && self.col_steps[port.form] == port.size as isize)
            && (16..=PICKED).contains(&(self.cols * port.size))
    }

    /// [`fetch`](Self::fetch), for such a port. A batch of rows is found and prefetched before any is copied. One that
    /// is outside is a fault, even if the port is guarded.
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn pick_rows(&self, level: Level, port: &Port, target: Grid) -> Result<(), Fault> {
        let (bytes, mut rows) = (self.cols * port.size, ArrayVec::<_, 16>::new());
        for row in 0..self.rows {
            // SAFETY: The row is in the block, and the target has room for it.
            unsafe {
                if let Some(start) = self.row_start(port, 0, row)? {
                    (0..PREFETCHED.min(bytes)).step_by(64).for_each(|n| prefetch_line(start.wrapping_add(n)));
                    rows.push([start, target.at(0, row)]);
                } else {
                    let (source, target) = (Grid::rows(self.nest.fill(port), 0, 0), target.from(0, row));
                    Transfer { source, target, cols: self.cols, rows: 1 }.run(level, port.size);
                }
                if rows.is_full() || row + 1 == self.rows {
                    level.run(&ListedRows { rows: &rows, bytes });
                    rows.clear();
                }
            }
        }
        Ok(())
    }

    /// Prefetches the start of a row that an edge picks.
    ///
    /// # Safety
    /// As for [`piece`](Self::piece), and the row is in the block.
    #[inline]
    unsafe fn prefetch(&self, port: &Port, edge: &Edge, row: usize) {
        // SAFETY: The position is in the nest, whose tables are initialised.
        let position = unsafe { self.nest.position(edge, self.form(edge.form, 0, row)) } as isize;
        let first = self.grid(port).at(0, row).wrapping_offset(position.wrapping_mul(edge.stride));
        (0..PREFETCHED.min(self.cols * port.size)).step_by(64).for_each(|n| prefetch_line(first.wrapping_add(n)));
    }

    /// The offsets of `cols` elements of a row, and whether none of them is an error.
    ///
    /// # Safety
    /// As for [`piece`](Self::piece). The elements are in the block, and there are at most [`BATCH`].
    unsafe fn locate<'o>(
        &self,
        level: Level,
        port: &Port,
        (col, row): (usize, usize),
        cols: usize,
        offsets: &'o mut MaybeUninit<[isize; BATCH]>,
    ) -> (&'o [isize], bool) {
        let mut sound = true;
        let first = offsets.as_mut_ptr().cast::<isize>();
        // SAFETY: The elements are in the block, and `Locate` initialises the `cols` offsets, which fit.
        unsafe {
            let exclusive = std::slice::from_raw_parts_mut(first.cast(), cols * size_of::<isize>());
            let locate = Locate { block: self, port, col, row, cols, sound: &raw mut sound };
            level.run_into(&locate, [exclusive, &mut [], &mut [], &mut []]);
            (std::slice::from_raw_parts(first, cols), sound)
        }
    }

    /// Copies a port's elements to dense rows. A guarded one that is outside reads as zero.
    ///
    /// # Safety
    /// As for [`piece`](Self::piece), and `target` has room for the block.
    #[inline]
    pub unsafe fn fetch(&self, level: Level, port: &Port, target: Grid) -> Result<(), Fault> {
        // SAFETY: The one layer is the block.
        unsafe { self.fetch_layers(level, port, (target, Layers::ONE), &mut |_, _, _| {}) }
    }

    /// The same for several blocks, whose pieces are found once. `seen` hears of each of the first one's, and where it goes.
    ///
    /// # Safety
    /// As for that, for each layer. No edge of the port moves from one to the next, and an index has only one.
    pub unsafe fn fetch_layers(
        &self,
        level: Level,
        port: &Port,
        (target, layers): (Grid, Layers),
        seen: &mut dyn FnMut(&Piece<'_>, Grid, Layers),
    ) -> Result<(), Fault> {
        if port.flow == Flow::Index {
            let steps =
                [self.at[port.form], self.col_steps[port.form], self.row_steps[port.form]].map(|step| step as i64);
            // SAFETY: `target` has room for the block, in dense rows of `i64`.
            unsafe { level.run(&Count { target, steps, cols: self.cols, rows: self.rows }) };
            return Ok(());
        }
        let copy = |first: Transfer, layers: Layers| {
            // SAFETY: The source is the port's elements or its fill value, and `target` has room for each piece.
            layers.transfers(first, port.size).for_each(|own| unsafe { own.read(level, port) })
        };
        if port.edges.is_empty() {
            let (source, Self { cols, rows, .. }) = (self.grid(port), *self);
            seen(&Piece { col: 0, row: 0, cols, rows, place: Place::Regular(source) }, target, layers);
            copy(Transfer { source, target, cols, rows }, layers);
            return Ok(());
        }
        let fill = self.nest.fill(port);
        let mut visit = |piece: Piece<'_>| {
            let Piece { cols, rows, .. } = piece;
            let target = target.from(piece.col, piece.row);
            seen(&piece, target, layers);
            let offsets = match piece.place {
                Place::Regular(source) => return copy(Transfer { source, target, cols, rows }, layers),
                Place::Gathered(offsets) => offsets,
                Place::Padded | Place::Outside(_) => {
                    let source = Grid::rows(fill, 0, 0);
                    return copy(Transfer { source, target, cols, rows }, Layers { source: 0, ..layers });
                }
            };
            let mut narrow = MaybeUninit::<[u64; BATCH]>::uninit();
            for n in 0..layers.count as isize {
                let base = self.nest.base(port).wrapping_offset(layers.source.wrapping_mul(n));
                let target = Grid { first: target.first.wrapping_offset(layers.target * n), ..target };
                let dense = if port.widen.is_some() { narrow.as_mut_ptr().cast() } else { target.first };
                // SAFETY: The offsets are the port's elements in each layer. What is widened has at most 8 bytes.
                unsafe { by_size!(port.size, Word => gather::<Word>(base, fill, offsets, dense.cast())) };
                if port.widen.is_some() {
                    copy(Transfer { source: Grid::rows(dense, port.size, 0), target, cols, rows }, Layers::ONE);
                }
            }
        };
        // SAFETY: The block is in its nest, whose tables are initialised.
        unsafe { self.pieces(level, port, &mut visit) }
    }

    /// Copies dense rows to a port's elements.
    ///
    /// # Safety
    /// As for [`piece`](Self::piece), and `source` holds the block.
    pub unsafe fn store(&self, level: Level, port: &Port, source: Grid) -> Result<(), Fault> {
        let mut visit = |Piece { col, row, cols, rows, place }: Piece<'_>| {
            let source = source.from(col, row);
            // SAFETY: `source` holds the piece, and its place is among the port's elements.
            unsafe {
                match place {
                    Place::Regular(target) => Transfer { source, target, cols, rows }.run(level, port.size),
                    Place::Gathered(offsets) => {
                        by_size!(port.size, Word => place_each::<Word>(source.first.cast(), self.nest.base(port), offsets))
                    }
                    Place::Padded | Place::Outside(_) => {}
                }
            }
        };
        // SAFETY: The block is in its nest, whose tables are initialised.
        unsafe { self.pieces(level, port, &mut visit) }
    }
}

/// # Safety
/// Each offset is `PADDED` or leads to an element, and `target` has room for them all.
pub(crate) unsafe fn gather<W: Copy>(base: *const u8, fill: *const u8, offsets: &[isize], target: *mut W) {
    for (n, &offset) in offsets.iter().enumerate() {
        let source = if offset == PADDED { fill } else { base.wrapping_offset(offset) };
        // SAFETY: `source` is an element or the fill value, and `target` has room for one for each offset.
        unsafe { target.add(n).write_unaligned(source.cast::<W>().read_unaligned()) };
    }
}

/// # Safety
/// As for [`gather`], the other way round.
pub(crate) unsafe fn place_each<W: Copy>(source: *const W, base: *mut u8, offsets: &[isize]) {
    for (n, &offset) in offsets.iter().enumerate().filter(|(_, offset)| **offset != PADDED) {
        // SAFETY: An offset that is not `PADDED` leads to an element, and `source` has one for each offset.
        unsafe { base.offset(offset).cast::<W>().write_unaligned(source.add(n).read_unaligned()) };
    }
}

struct Locate<'a> {
    block: &'a Block<'a>,
    port: &'a Port,
    col: usize,
    row: usize,
    cols: usize,
    sound: *mut bool,
}

impl Compiled for Locate<'_> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, [offsets, ..]: [*mut u8; 4]) {
        let Self { block, port, col, row, cols, .. } = *self;
        let offsets = offsets.cast::<isize>();
        let (first, step) = (block.form(port.form, col, row), block.col_steps[port.form]);
        // SAFETY: `locate` lends the offsets and the flag, and the tables are initialised at these positions.
        unsafe {
            for n in 0..cols {
                *offsets.add(n) = first.wrapping_add(step.wrapping_mul(n as isize));
            }
            let (offsets, mut absent) = (std::slice::from_raw_parts_mut(offsets, cols), false);
            for &edge in block.nest.edges_of(port) {
                let (first, step) = (block.form(edge.form, col, row), block.col_steps[edge.form]);
                if let Some(landed) =
                    edge.mode.land(block.nest.position(&edge, first), edge.len).filter(|_| !absent && step == 0)
                {
                    let shift = (landed as isize).wrapping_mul(edge.stride);
                    offsets.iter_mut().for_each(|offset| *offset = offset.wrapping_add(shift));
                    continue;
                }
                if edge.table.is_some() && step == size_of::<i64>() as isize && edge.site.position == 0 {
                    let positions =
                        std::slice::from_raw_parts(block.nest.bases[edge.form].offset(first).cast::<u64>(), cols);
                    let moved = |offset: isize, by: u64| offset.wrapping_add((by as isize).wrapping_mul(edge.stride));
                    let fits = positions.iter().fold(0, |largest, &position| position.max(largest)) < edge.len as u64;
                    if fits && !absent {
                        offsets.iter_mut().zip(positions).for_each(|(offset, &by)| *offset = moved(*offset, by));
                        continue;
                    }
                    if fits || edge.mode == Mode::Pad {
                        for (offset, &by) in offsets.iter_mut().zip(positions) {
                            let lands = (by < edge.len as u64) & (*offset > PADDED);
                            *offset = if lands { moved(*offset, by) } else { PADDED.min(*offset) };
                        }
                        absent = true;
                        continue;
                    }
                }
                for (n, offset) in offsets.iter_mut().enumerate() {
                    let position = block.nest.position(&edge, first.wrapping_add(step.wrapping_mul(n as isize)));
                    *offset = match edge.mode.land(position, edge.len) {
                        Some(_) if *offset <= PADDED => *offset,
                        Some(landed) => offset.wrapping_add((landed as isize).wrapping_mul(edge.stride)),
                        None if edge.mode == Mode::Pad => PADDED.min(*offset),
                        None => OUTSIDE,
                    };
                    absent |= *offset <= PADDED;
                }
            }
            *self.sound = !absent || !offsets.contains(&OUTSIDE);
        }
    }
}

/// Writes an index's values.
struct Count {
    target: Grid,
    /// The first, and its steps along and down.
    steps: [i64; 3],
    cols: usize,
    rows: usize,
}

impl Compiled for Count {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        let Self { target, steps: [first, along, down], cols, rows } = *self;
        for row in 0..rows {
            let (line, mut value) =
                (target.at(0, row).cast::<i64>(), first.wrapping_add(down.wrapping_mul(row as i64)));
            for col in 0..cols {
                // SAFETY: `target` has room for `rows` dense rows of `cols` values.
                unsafe { *line.add(col) = value };
                value = value.wrapping_add(along);
            }
        }
    }
}
