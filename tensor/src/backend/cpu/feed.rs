//! Presents each port of a block to a body as dense rows, through scratch memory where it is not.

use smallvec::SmallVec;

use super::copy::{Grid, Transfer};
use super::cutting::even;
use super::fetch::{Block, Piece, Place};
use super::level::Level;
use super::lookahead::Lookahead;
use super::row::Rows;
use super::scratch::{Carver, STACK, odd_lines};
use crate::kernel::context::{Fault, Report};
use crate::kernel::nest::{Flow, Nest, Port};

/// Rows shorter than this are run end to end, as one long row.
pub(super) const SHORT: usize = 48;
/// A body runs this many positions at a time where one value stands for a whole row, so that few copies of it serve.
const PIECE: usize = 256;
/// The most rows whose copies are kept for later blocks, as suits an image's channels.
const FEW_ROWS: usize = 4;
/// The most cache lines that are asked for between two pieces.
const MOST_LINES: usize = 16;
/// The scratch memory of a block, which has to stay in the first-level cache.
const STAGING: usize = 20 << 10;
/// The same for transposed operands, whose long runs from main memory matter more.
const TRANSPOSING: usize = STACK - (32 << 10);
/// How many times that may be taken from the heap.
const WIDENING: usize = 10;

/// How a nest's first two axes are cut into blocks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Blocking {
    pub cols: usize,
    pub rows: usize,
    /// Whether a block's rows follow each other without gaps.
    pub flat: bool,
    /// Whether some operand is denser down the block than along it.
    pub transposing: bool,
    /// Whether rows may be run in pieces.
    in_pieces: bool,
}

/// Whether a port is denser along axis `down` than along the first, where it is not dense.
pub(super) fn crosses(nest: &Nest, port: &Port, down: usize) -> bool {
    let [along, down] = [0, down].map(|axis| nest.pace(port, &nest.axes[axis]).unsigned_abs());
    port.flow != Flow::Index && down != 0 && down < along && along > port.size
}

/// Whether a port might have to be copied.
pub(super) fn is_staged(nest: &Nest, port: &Port, flat: bool) -> bool {
    let [along, down] = [&nest.axes[0], &nest.axes[1]];
    let size = port.size as isize;
    let dense = (along.len == 1 || along.steps[port.form] == size)
        && (!flat || down.len == 1 || down.steps[port.form] == size.wrapping_mul(along.len as isize));
    port.flow != Flow::Fixed && !(dense && port.edges.is_empty() && is_lendable(port))
}

/// Whether a port has one value for each row, which is found in place.
fn is_repeated(nest: &Nest, port: &Port) -> bool {
    port.flow == Flow::Read && port.edges.is_empty() && port.widen.is_none() && nest.axes[0].steps[port.form] == 0
}

fn is_lendable(port: &Port) -> bool {
    port.widen.is_none() && !matches!(port.flow, Flow::Index | Flow::Recycle)
}

impl Blocking {
    /// `sink` is the size of a value that is kept in scratch memory for each position, if any.
    /// Rows of under `flat_below` positions are run end to end; it is 0 if there is no body to run.
    /// A block has at most `limit` positions.
    pub fn new(nest: &Nest, ports: &[Port], sink: usize, flat_below: usize, limit: usize) -> Self {
        let (width, height) = (nest.axes[0].len, nest.axes[1].len);
        let (flat, mut bytes, mut transposing) = (width < flat_below, sink, false);
        let in_pieces = flat_below > 0 && !flat && width >= 2 * PIECE && ports.iter().all(|port| port.guard.is_none());
        let mut padding = 0;
        for port in ports.iter().filter(|port| is_staged(nest, port, flat) && !(in_pieces && is_repeated(nest, port))) {
            bytes += port.value_size();
            padding += 128;
            transposing |= height > 1 && crosses(nest, port, 1);
        }
        let square = transposing && !flat && height > 8;
        let budget = if square { TRANSPOSING } else { STAGING };
        let area = budget.checked_div(bytes).map_or(limit, |area| area.clamp(2 * SHORT, limit));
        // Each staged row is padded by up to two cache lines, and the block still has to fit the stack.
        let tallest = |cols: usize| if square { (STACK / (cols * bytes + padding)).max(1) } else { height };
        if width.saturating_mul(height) <= area && height <= tallest(width) {
            return Self { cols: width, rows: height, flat, transposing, in_pieces };
        }
        let most = match (square, transposing) {
            _ if flat => width,
            (true, _) => (2 * area.isqrt()).max(area / height) / 16 * 16,
            (_, true) => (area / height).max(64) / 16 * 16,
            _ => area / 16 * 16,
        };
        let cols = if most < width { width.div_ceil(width.div_ceil(most)).next_multiple_of(16) } else { width };
        let rows = match (area / cols).min(tallest(cols)).clamp(1, height) {
            _ if transposing && !square && !flat => height,
            rows if rows > 16 && rows < height => rows / 16 * 16,
            rows => rows,
        };
        Self { cols, rows, flat, transposing, in_pieces }
    }

    /// Widens square blocks beyond what the stack holds, to at most `limit` positions. The operands that are not
    /// transposed then arrive from main memory in long runs too.
    pub fn widened(self, nest: &Nest, limit: usize) -> Self {
        let (width, height, area) = (nest.axes[0].len, nest.axes[1].len, self.cols * self.rows);
        if !self.transposing || self.flat || self.rows < 32 || self.cols == width || limit <= area {
            return self;
        }
        // With a power of two, the transposed runs start and end where cache lines do.
        let rows = if self.rows < height { 1 << self.rows.ilog2() } else { height };
        Self { cols: even(width, limit.min(WIDENING * area) / rows, 16).min(width), rows, ..self }
    }

    /// The distance between staged rows. Transposing writes down a column, which must not stay in one cache set.
    fn pitch(self, cols: usize, size: usize) -> usize {
        match if self.flat { cols } else { self.cols } * size {
            bytes if self.flat || self.rows == 1 => bytes,
            bytes if self.transposing => odd_lines(bytes),
            bytes if cols < SHORT => bytes,
            bytes => bytes.next_multiple_of(64),
        }
    }
}

#[derive(Clone, Copy)]
struct Slot {
    /// Where its scratch memory starts.
    offset: usize,
    /// The form, columns and rows of what that memory holds, if it can be used again.
    holds: Option<(isize, usize, usize)>,
    staged: bool,
    /// Whether that memory holds a piece's copies of the value that a row has, for one row or a few.
    repeated: bool,
}

/// One thread's means of running a body on blocks.
#[derive(Clone)]
pub(super) struct Feeder<'a> {
    level: Level,
    ports: &'a [Port],
    blocking: Blocking,
    slots: SmallVec<[Slot; 20]>,
    /// Where each port's rows are, for the current block.
    pub grids: SmallVec<[Grid; 20]>,
    /// Where the guarded loads that are outside at each position are noted, one bit each.
    misses: Option<usize>,
    missed: bool,
    pub scratch: *mut u8,
    /// Whether the last port is constant along each row, and is wanted as one value for the row.
    scaled: bool,
    /// Whether a repeated port has room for a piece of each row.
    keeps_rows: bool,
    /// Where the last block that was run in pieces had the first operand that it copied.
    previous: *mut u8,
}

// SAFETY: A shared feeder is only cloned; each thread gives its clone its own scratch memory.
unsafe impl Sync for Feeder<'_> {}

impl<'a> Feeder<'a> {
    pub fn new(
        level: Level,
        nest: &Nest,
        ports: &'a [Port],
        blocking: Blocking,
        scaled: bool,
        carver: &mut Carver,
    ) -> Self {
        let Blocking { cols, rows, flat, .. } = blocking;
        let repeated_size: usize = ports.iter().filter(|port| is_repeated(nest, port)).map(|port| port.size).sum();
        let (mut slots, keeps_rows) = (SmallVec::new(), rows <= FEW_ROWS && rows * PIECE * repeated_size <= STAGING);
        for (n, port) in ports.iter().enumerate() {
            let repeated = blocking.in_pieces && is_repeated(nest, port);
            let bytes = match port.value_size() {
                size if scaled && n + 1 == ports.len() => size * rows,
                size if repeated => size * PIECE * if keeps_rows { rows } else { 1 },
                size if is_staged(nest, port, flat) => blocking.pitch(cols, size) * rows,
                _ => 0,
            };
            slots.push(Slot { offset: carver.take(bytes), holds: None, staged: false, repeated });
        }
        let misses = ports.iter().any(|port| port.guard.is_some()).then(|| carver.take(cols * rows * size_of::<u32>()));
        Self {
            level,
            ports,
            blocking,
            slots,
            grids: SmallVec::new(),
            misses,
            missed: false,
            scratch: std::ptr::null_mut(),
            scaled,
            keeps_rows,
            previous: std::ptr::null_mut(),
        }
    }

    /// Sets [`grids`](Self::grids).
    ///
    /// # Safety
    /// The block is in the nest that the feeder was made for, and within its blocking. The scratch memory is set.
    pub unsafe fn stage(&mut self, block: &Block<'_>) -> Result<(), Fault> {
        let Block { cols, rows, .. } = *block;
        self.grids.clear();
        self.missed = false;
        for (port, slot) in self.ports.iter().zip(&mut self.slots) {
            let size = port.value_size();
            if self.scaled && self.grids.len() + 1 == self.ports.len() {
                let rows = if self.blocking.flat { 1 } else { rows };
                let (column, grid) =
                    (Block { cols: 1, rows, ..*block }, Grid::rows(self.scratch.wrapping_add(slot.offset), size, size));
                // SAFETY: The caller's promise; `new` set aside a value for each row.
                let grid = match unsafe { column.regular(port) }.filter(|_| is_lendable(port)) {
                    Some(lent) => lent,
                    // SAFETY: As above.
                    None => unsafe { column.fetch(self.level, port, grid, &mut |_| {}) }.map(|()| grid)?,
                };
                self.grids.push(Grid { col: 0, ..grid });
                continue;
            }
            let dense = |grid: &Grid| {
                (cols == 1 || grid.col == size as isize)
                    && (!self.blocking.flat || rows == 1 || grid.row == (cols * size) as isize)
            };
            let lent = match port.flow {
                Flow::Fixed => Some(Grid::rows(port.base, 0, 0)),
                _ if slot.repeated => Some(block.grid(port)),
                _ if is_lendable(port) => {
                    // SAFETY: The caller's promise.
                    unsafe { block.regular(port) }.filter(dense).map(|grid| Grid { col: size as isize, ..grid })
                }
                _ => None,
            };
            slot.staged = lent.is_none();
            if let Some(grid) = lent {
                self.grids.push(grid);
                continue;
            }
            let mut grid = Grid::rows(self.scratch.wrapping_add(slot.offset), size, self.blocking.pitch(cols, size));
            let mut block = *block;
            if !self.blocking.flat
                && !port.flow.writes()
                && port.guard.is_none()
                && !block.nest.varies(port, &block.nest.axes[1])
            {
                (block.rows, grid.row) = (1, 0);
            }
            self.grids.push(grid);
            let (form, flat) = (block.at[port.form], self.blocking.flat);
            let covers = |held: (isize, usize, usize)| {
                held.0 == form && (held.1 == cols || (held.1 > cols && !flat)) && held.2 >= block.rows
            };
            if port.flow == Flow::Write || slot.holds.is_some_and(covers) {
                continue;
            }
            slot.holds = Some((form, cols, block.rows))
                .filter(|_| port.edges.is_empty() && matches!(port.flow, Flow::Read | Flow::Index));
            let mut note = |piece: &Piece<'_>| {
                let (Some(offset), Some(guard)) = (self.misses, port.guard) else { return };
                // SAFETY: `new` set aside a word for each position, and they are cleared before they are read.
                let misses = unsafe {
                    let first = self.scratch.add(offset).cast::<u32>();
                    if !std::mem::replace(&mut self.missed, true) {
                        first.write_bytes(0, cols * rows);
                    }
                    std::slice::from_raw_parts_mut(first, cols * rows)
                };
                for row in piece.row..piece.row + piece.rows {
                    misses[row * cols + piece.col..][..piece.cols].iter_mut().for_each(|bits| *bits |= 1 << guard);
                }
            };
            // SAFETY: The caller's promise; `new` set aside room for any port that is not always lent.
            unsafe { block.fetch(self.level, port, grid, &mut note) }?;
        }
        Ok(())
    }

    /// Runs `body` on a block. With a `sink`, its one result goes there, to rows without gaps.
    ///
    /// # Safety
    /// As for [`stage`](Self::stage). The ports and the sink are the body's, and no other thread uses what it writes.
    pub unsafe fn run(&mut self, body: &dyn Rows, block: &Block<'_>, sink: Option<Grid>) -> Result<(), Fault> {
        // SAFETY: The caller's promise.
        unsafe { self.stage(block) }?;
        self.grids.extend(sink);
        if self.missed {
            // SAFETY: The block is staged.
            unsafe { self.run_guarded(body, block) }?;
        } else if self.blocking.in_pieces && self.slots.iter().any(|slot| slot.repeated) {
            // SAFETY: As above.
            unsafe { self.run_in_pieces(body, block) }?;
        } else {
            let (len, rows) = if self.blocking.flat { (block.cols * block.rows, 1) } else { (block.cols, block.rows) };
            let mut addresses: SmallVec<[*mut u8; 20]> = self.grids.iter().map(|grid| grid.first).collect();
            let mut report = Report::default();
            for _ in 0..rows {
                // SAFETY: Each grid has dense rows of the block's elements.
                unsafe { body.row(self.level, addresses.as_ptr(), len, &mut report) };
                addresses
                    .iter_mut()
                    .zip(&self.grids)
                    .for_each(|(address, grid)| *address = address.wrapping_offset(grid.row));
            }
            report.check()?;
        }
        for ((port, slot), &grid) in self.ports.iter().zip(&self.slots).zip(&self.grids) {
            if slot.staged && port.flow.writes() {
                // SAFETY: The body has written the whole block.
                unsafe { block.store(self.level, port, grid) }?;
            }
        }
        Ok(())
    }

    /// The memory that the next block will copy for its first such operand, if the blocks are evenly spaced,
    /// and the number of cache lines that it has for each of `turns`.
    fn next_copy(&mut self, block: &Block<'_>, turns: usize) -> Option<(Lookahead, usize)> {
        let is_copied = |(port, slot): &(&Port, &Slot)| slot.staged && port.flow == Flow::Read && port.edges.is_empty();
        let (port, _) = self.ports.iter().zip(&self.slots).find(is_copied)?;
        let grid = block.grid(port);
        let previous = std::mem::replace(&mut self.previous, grid.first);
        let bytes = grid.at(block.cols - 1, block.rows - 1).addr().wrapping_sub(grid.first.addr());
        let first = grid.first.wrapping_add(grid.first.addr().wrapping_sub(previous.addr()));
        let lines = (bytes / 64 + 2).div_ceil(turns);
        (lines <= MOST_LINES && first != grid.first && !previous.is_null())
            .then(|| (Lookahead::by_line(first, bytes + port.size, 0), lines))
    }

    unsafe fn run_in_pieces(&mut self, body: &dyn Rows, block: &Block<'_>) -> Result<(), Fault> {
        let turns = block.rows * block.cols.div_ceil(PIECE);
        let (mut ahead, lines) = self.next_copy(block, turns).unwrap_or((Lookahead::IDLE, 0));
        let (grids, mut report) = (&self.grids[..], Report::default());
        let mut addresses: SmallVec<[*mut u8; 20]> = grids.iter().map(|grid| grid.first).collect();
        for row in 0..block.rows {
            addresses.iter_mut().zip(grids).for_each(|(address, grid)| *address = grid.at(0, row));
            for (n, slot) in self.slots.iter_mut().enumerate().filter(|(_, slot)| slot.repeated) {
                let (size, source) = (self.ports[n].size, grids[n]);
                // The rows whose copies are kept together with this one's.
                let (top, rows) = match source.row {
                    0 => (0, 1),
                    _ if self.keeps_rows => (0, block.rows),
                    _ => (row, 1),
                };
                let target = Grid::rows(self.scratch.wrapping_add(slot.offset), size, size * PIECE);
                let wanted = (block.form(self.ports[n].form, 0, top), PIECE, rows);
                if slot.holds.replace(wanted) != Some(wanted) {
                    // SAFETY: The source is a column of the block, and `new` set aside room for that many pieces.
                    unsafe {
                        Transfer { source: source.from(0, top), target, cols: PIECE, rows }.run(self.level, size)
                    };
                }
                addresses[n] = target.at(0, (row - top).min(rows - 1));
            }
            for col in (0..block.cols).step_by(PIECE) {
                (0..lines).for_each(|_| ahead.step());
                // SAFETY: Each address leads to that many of the block's elements, or to copies of a row's one.
                unsafe { body.row(self.level, addresses.as_ptr(), PIECE.min(block.cols - col), &mut report) };
                for (address, grid) in addresses.iter_mut().zip(grids) {
                    *address = address.wrapping_offset(grid.col * PIECE as isize);
                }
            }
        }
        report.check()
    }

    /// Runs each stretch in which the same guarded loads are outside, and checks that the body used none of them.
    unsafe fn run_guarded(&self, body: &dyn Rows, block: &Block<'_>) -> Result<(), Fault> {
        let offset = self.misses.expect("only a guarded port misses");
        // SAFETY: `stage` has written a word for each position.
        let misses =
            unsafe { std::slice::from_raw_parts(self.scratch.add(offset).cast::<u32>(), block.cols * block.rows) };
        for (row, misses) in misses.chunks(block.cols).enumerate() {
            let mut col = 0;
            for stretch in misses.chunk_by(|a, b| a == b) {
                let run = |col: usize, len: usize| {
                    let addresses: SmallVec<[*mut u8; 20]> = self.grids.iter().map(|grid| grid.at(col, row)).collect();
                    let mut report = Report::default();
                    // SAFETY: The stretch is part of a staged row.
                    unsafe { body.row(self.level, addresses.as_ptr(), len, &mut report) };
                    let used = |port: &&Port| {
                        port.guard.is_some_and(|guard| stretch[0] >> guard & 1 == 1 && report.reached(guard))
                    };
                    (self.ports.iter().find(used), report)
                };
                let (used, report) = run(col, stretch.len());
                if let Some(port) = used {
                    let found = (col..col + stretch.len()).find_map(|col| Some((run(col, 1).0?, col)));
                    let (port, col) = found.unwrap_or((port, col));
                    // SAFETY: The caller vouches for the block.
                    if let Place::Outside(miss) = unsafe { block.piece(port, col, row) }.place {
                        return Err(Fault::Outside(miss));
                    }
                }
                report.check()?;
                col += stretch.len();
            }
        }
        Ok(())
    }
}
