//! Presents each port of a block to a body as dense rows, through scratch memory where it is not.

use smallvec::SmallVec;

use super::blocking::{Blocking, PIECE, STAGING, is_lendable, is_repeated, is_staged};
use super::copy::{Grid, Transfer, prefetch_line};
use super::fetch::{Block, Piece, Place};
use super::level::Level;
use super::row::Rows;
use super::scratch::Carver;
use crate::kernel::context::{Fault, Report};
use crate::kernel::nest::{Flow, Forms, Nest, Port, advance};

/// The most rows whose copies are kept for later blocks, as suits an image's channels.
const FEW_ROWS: usize = 4;
/// The most cache lines that are asked for between two pieces.
const MOST_LINES: usize = 16;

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

impl Slot {
    /// Fills `target`, which is a repeated port's memory, for the rows from `top` on, unless it holds those.
    /// It has a piece for each of the block's rows, or else one for that row.
    #[inline(always)]
    unsafe fn repeat(&mut self, level: Level, port: &Port, block: &Block<'_>, top: usize, target: Grid) {
        let rows = if target.row == 0 { 1 } else { block.rows };
        let wanted = Some((block.form(port.form, 0, top), PIECE, rows));
        if self.holds != wanted {
            self.holds = wanted;
            let (source, target) = (block.grid(port).from(0, top), Grid { col: port.size as isize, ..target });
            // SAFETY: The source is a column of the block, and the caller vouches for the target.
            unsafe { Transfer { source, target, cols: PIECE, rows }.run(level, port.size) };
        }
    }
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
    /// Room for the address of a row of each port, and of a sink.
    addresses: SmallVec<[*mut u8; 21]>,
    /// Where the guarded loads that are outside at each position are noted, one bit each.
    misses: Option<usize>,
    missed: bool,
    pub scratch: *mut u8,
    /// Whether the last port is constant along each row, and is wanted as one value for the row.
    scaled: bool,
    /// Whether any port is repeated, and whether those have room for a piece of each row.
    repeats: bool,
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
        let (mut slots, keeps_rows) =
            (SmallVec::<[Slot; 20]>::new(), rows <= FEW_ROWS && rows * PIECE * repeated_size <= STAGING);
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
            repeats: slots.iter().any(|slot| slot.repeated),
            slots,
            grids: SmallVec::new(),
            addresses: SmallVec::from_elem(std::ptr::null_mut(), ports.len() + 1),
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
                _ if slot.repeated => {
                    let pitch = if self.keeps_rows && block.row_steps[port.form] != 0 { size * PIECE } else { 0 };
                    let grid = Grid::rows(self.scratch.wrapping_add(slot.offset), 0, pitch);
                    // SAFETY: The caller's promise; `new` set aside room for that many pieces.
                    unsafe { slot.repeat(self.level, port, block, 0, grid) };
                    Some(grid)
                }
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
        unsafe {
            self.stage(block)?;
            self.grids.extend(sink);
            self.run_staged(body, block)
        }
    }

    /// Runs `body` on a block and on those that follow it along the third axis, `layers` in all.
    /// They are all staged alike, so that is decided once.
    ///
    /// # Safety
    /// As for [`run`](Self::run), for each layer. If there are several, the nest has no edges.
    pub unsafe fn run_layers(&mut self, body: &dyn Rows, block: &Block<'_>, layers: usize) -> Result<(), Fault> {
        // SAFETY: The caller's promise.
        unsafe { self.run(body, block, None) }?;
        if layers == 1 {
            return Ok(());
        }
        let (axis, mut at) = (&block.nest.axes[2], Forms::from_slice(block.at));
        let moving: SmallVec<[(usize, isize); 20]> =
            self.ports.iter().map(|port| axis.steps[port.form]).enumerate().filter(|&(_, step)| step != 0).collect();
        for _ in 1..layers {
            advance(&mut at, axis, 1);
            let block = Block { at: &at, ..*block };
            for &(n, step) in &moving {
                let (port, slot, grid) = (&self.ports[n], &mut self.slots[n], &mut self.grids[n]);
                if slot.repeated {
                    // SAFETY: The caller's promise.
                    unsafe { slot.repeat(self.level, port, &block, 0, *grid) };
                } else if !slot.staged {
                    grid.first = grid.first.wrapping_offset(step);
                } else if port.flow != Flow::Write {
                    let rows = if grid.row == 0 { 1 } else { block.rows };
                    slot.holds = None;
                    // SAFETY: The caller's promise, and the first layer had this room.
                    unsafe { Block { rows, ..block }.fetch(self.level, port, *grid, &mut |_| {}) }?;
                }
            }
            // SAFETY: The layer is staged.
            unsafe { self.run_staged(body, &block) }?;
        }
        Ok(())
    }

    /// Runs a block that is staged, and copies its results to their places.
    unsafe fn run_staged(&mut self, body: &dyn Rows, block: &Block<'_>) -> Result<(), Fault> {
        // SAFETY: The caller's promise.
        unsafe {
            match () {
                () if self.missed => self.run_guarded(body, block),
                () if self.repeats => self.run_in_pieces(body, block),
                () => self.run_rows(body, block),
            }
        }?;
        for ((port, slot), &grid) in self.ports.iter().zip(&self.slots).zip(&self.grids) {
            if slot.staged && port.flow.writes() {
                // SAFETY: The body has written the whole block.
                unsafe { block.store(self.level, port, grid) }?;
            }
        }
        Ok(())
    }

    #[inline]
    unsafe fn run_rows(&mut self, body: &dyn Rows, block: &Block<'_>) -> Result<(), Fault> {
        let (len, rows) = if self.blocking.flat { (block.cols * block.rows, 1) } else { (block.cols, block.rows) };
        let (grids, mut report) = (&self.grids[..], Report::default());
        let addresses = &mut self.addresses[..grids.len()];
        for row in 0..rows {
            addresses.iter_mut().zip(grids).for_each(|(address, grid)| *address = grid.at(0, row));
            // SAFETY: Each grid has dense rows of the block's elements.
            unsafe { body.row(self.level, addresses.as_ptr(), len, &mut report) };
        }
        report.check()
    }

    /// Where the next block will copy its first such operand from, if the blocks are evenly spaced,
    /// and the number of cache lines that it has for each of `turns`.
    fn next_copy(&mut self, block: &Block<'_>, turns: usize) -> Option<(*mut u8, usize)> {
        let is_copied = |(port, slot): &(&Port, &Slot)| slot.staged && port.flow == Flow::Read && port.edges.is_empty();
        let (port, _) = self.ports.iter().zip(&self.slots).find(is_copied)?;
        let grid = block.grid(port);
        let previous = std::mem::replace(&mut self.previous, grid.first);
        let [along, down] = [grid.col * (block.cols as isize - 1), grid.row * (block.rows as isize - 1)];
        let leap = grid.first.addr().wrapping_sub(previous.addr());
        let lowest = grid.first.wrapping_offset(along.min(0) + down.min(0)).wrapping_add(leap);
        let lines = ((along.unsigned_abs() + down.unsigned_abs()) / 64 + 2).div_ceil(turns);
        (lines <= MOST_LINES && leap != 0 && !previous.is_null()).then_some((lowest, lines))
    }

    unsafe fn run_in_pieces(&mut self, body: &dyn Rows, block: &Block<'_>) -> Result<(), Fault> {
        let turns = block.rows * block.cols.div_ceil(PIECE);
        let (mut ahead, lines) = self.next_copy(block, turns).unwrap_or((std::ptr::null_mut(), 0));
        let (grids, mut report) = (&self.grids[..], Report::default());
        let (addresses, result) = (&mut self.addresses[..grids.len()], grids[grids.len() - 1]);
        // The processor does not follow results that are written to a few planes by turns.
        let result_bytes = if lines > 0 && block.rows > 1 { result.col as usize * PIECE } else { 0 };
        for row in 0..block.rows {
            if !self.keeps_rows {
                for ((port, slot), &grid) in self.ports.iter().zip(&mut self.slots).zip(grids) {
                    if slot.repeated {
                        // SAFETY: The caller's promise.
                        unsafe { slot.repeat(self.level, port, block, row, grid) };
                    }
                }
            }
            let mut col = 0;
            while col < block.cols {
                addresses.iter_mut().zip(grids).for_each(|(address, grid)| *address = grid.at(col, row));
                ahead = prefetch(ahead, 64 * lines);
                prefetch(result.at(col + block.cols, row), result_bytes);
                // SAFETY: Each address leads to that many of the block's elements, or to copies of a row's one.
                unsafe { body.row(self.level, addresses.as_ptr(), PIECE.min(block.cols - col), &mut report) };
                col += PIECE;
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

/// Asks for that many bytes, four cache lines at a time, and says where it stopped.
#[inline(always)]
fn prefetch(mut next: *mut u8, bytes: usize) -> *mut u8 {
    let end = next.wrapping_add(bytes);
    while next < end {
        (0..4).for_each(|line| prefetch_line(next.wrapping_add(64 * line)));
        next = next.wrapping_add(256);
    }
    next
}
