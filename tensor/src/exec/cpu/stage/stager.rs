//! Presents each port of a block to a body as dense rows, through scratch memory where it is not.

use std::sync::Arc;

use smallvec::SmallVec;

use super::bound::Bound;
use super::copy::{Layers, Transfer};
use super::gather::{Block, Piece, Place};
use crate::exec::cpu::body::context::Report;
use crate::exec::cpu::body::row::{Pieces, Rows};
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::prefetch::Prefetcher;
use crate::ir::fault::Fault;
use crate::ir::nest::{Flow, Forms, Port, advance};
use crate::ir::shuffle::Shuffles;
use crate::plan::cpu::blocking::{Blocking, StagedPort, Staging, is_lendable, is_repeated};
use crate::plan::target::Level;

/// The positions that are run between two rounds of prefetches.
const STRETCH: usize = 256;

struct Held {
    /// The port's scratch memory.
    memory: *mut u8,
    /// The form, columns and rows of what that holds, if it can be used again.
    holds: Option<(isize, usize, usize)>,
    staged: bool,
    repeated: bool,
    shuffles: Option<Arc<Shuffles>>,
}

impl Held {
    /// Fills a repeated port's memory with a piece's copies of the value that each of some rows has, unless it holds
    /// those.
    ///
    /// # Safety
    /// The rows are in a block of a valid nest, and the plan has room for as many.
    #[inline(always)]
    unsafe fn repeat(&mut self, level: Level, port: &Port, block: &Block<'_>, row: usize, [cols, rows]: [usize; 2]) {
        let wanted = Some((block.form(port.form, 0, row), cols, rows));
        if std::mem::replace(&mut self.holds, wanted) != wanted {
            let target = Grid::rows(self.memory, port.size, cols * port.size);
            // SAFETY: The source has one element for each row, and the plan set aside a piece for each.
            unsafe { Transfer { source: block.grid(port).from(0, row), target, cols, rows }.run(level, port.size) };
        }
    }
}

/// One thread's means of running a body on blocks.
pub(crate) struct Stager<'a> {
    level: Level,
    ports: &'a [Port],
    blocking: Blocking,
    slots: SmallVec<[Held; 20]>,
    /// Where each port's rows are, for the current block.
    pub grids: SmallVec<[Grid; 20]>,
    /// Room for the address of a row of each port, and of a sink.
    addresses: SmallVec<[*mut u8; 21]>,
    prefetches: bool,
    misses: Option<usize>,
    missed: bool,
    pub scratch: *mut u8,
    scaled: bool,
}

impl<'a> Stager<'a> {
    /// `scratch` is the memory that the staging was laid out in.
    ///
    /// # Safety
    /// The nest is valid.
    #[inline(always)]
    pub unsafe fn new(level: Level, nest: &Bound<'a>, staging: &Staging, scratch: *mut u8) -> Self {
        let &Staging { blocking, ref ports, misses, scaled, prefetches } = staging;
        let (slots, grids, addresses) = Default::default();
        let mut own = Self {
            level,
            ports: &nest.nest.ports[..ports.len()],
            blocking,
            slots,
            grids,
            addresses,
            prefetches,
            misses,
            missed: false,
            scratch,
            scaled,
        };
        for (&StagedPort { offset, repeated, shuffled }, port) in ports.iter().zip(&nest.nest.ports) {
            // SAFETY: The nest is valid.
            let shuffles = if shuffled { unsafe { nest.shuffles(level, port) } } else { None };
            own.slots.push(Held {
                memory: scratch.wrapping_add(offset),
                holds: None,
                staged: false,
                repeated,
                shuffles,
            });
        }
        own.addresses.resize(ports.len() + 1, std::ptr::null_mut());
        own
    }

    /// Prefetchers for the block after this one, each with the cache lines that a stretch stands for.
    fn ahead(&self, block: &Block<'_>) -> SmallVec<[(Prefetcher, usize); 4]> {
        let (Block { nest, cols, rows, .. }, ports) = (*block, if self.prefetches { self.ports } else { &[] });
        let prefetcher = |port: &Port| {
            let (grid, layer) = (block.grid(port), nest.axes.get(2).filter(|_| cols == nest.axes[0].len));
            let first = layer.map_or(grid.at(cols, 0), |axis| grid.first.wrapping_offset(axis.steps[port.form]));
            let own = Prefetcher::new(Grid { first, ..grid }, [cols, rows], port.size, cols * rows * port.size / 64)?;
            Some((own, STRETCH * port.size / 64))
        };
        ports.iter().filter(|port| is_lendable(port) && !is_repeated(nest, port)).filter_map(prefetcher).collect()
    }

    /// Sets [`grids`](Self::grids).
    ///
    /// # Safety
    /// The block is in the nest that the stager was made for, and within its blocking. The nest is valid.
    pub unsafe fn stage(&mut self, block: &Block<'_>) -> Result<(), Fault> {
        let Block { cols, rows, .. } = *block;
        self.grids.clear();
        self.missed = false;
        for (port, slot) in self.ports.iter().zip(&mut self.slots) {
            let size = port.value_size();
            if self.scaled && self.grids.len() + 1 == self.ports.len() {
                let rows = if self.blocking.flat { 1 } else { rows };
                let (column, grid) = (Block { cols: 1, rows, ..*block }, Grid::rows(slot.memory, size, size));
                // SAFETY: The column is part of the block, which is in a valid nest.
                let grid = match unsafe { column.regular(port) }.filter(|_| is_lendable(port)) {
                    Some(lent) => lent,
                    // SAFETY: The column is in the nest, and the plan set aside a value for each row.
                    None => unsafe { column.fetch(self.level, port, grid) }.map(|()| grid)?,
                };
                self.grids.push(Grid { col: 0, ..grid });
                continue;
            }
            let dense = |grid: &Grid| {
                (cols == 1 || grid.col == size as isize)
                    && (!self.blocking.flat || rows == 1 || grid.row == (cols * size) as isize)
            };
            let lent = match port.flow {
                Flow::Fixed => Some(Grid::rows(block.nest.base(port), 0, 0)),
                _ if slot.repeated => Some(Grid::rows(slot.memory, 0, self.blocking.repeats().1 * size)),
                _ if is_lendable(port) && slot.shuffles.is_none() => {
                    // SAFETY: The block is in the nest, which is valid.
                    unsafe { block.regular(port) }.filter(dense).map(|grid| Grid { col: size as isize, ..grid })
                }
                _ => None,
            };
            slot.staged = lent.is_none();
            if let Some(grid) = lent {
                self.grids.push(grid);
                continue;
            }
            let mut grid = Grid::rows(slot.memory, size, self.blocking.pitch(cols, size));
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
            let by_rows = match &slot.shuffles {
                // SAFETY: The block is in the nest, and its columns start at a multiple of sixteen.
                Some(shuffles) => Some(unsafe { block.shuffle(self.level, port, shuffles, grid) }),
                // SAFETY: The block is in the nest, and the plan set aside room for the port.
                None => block.picks_rows(port).then(|| unsafe { block.pick_rows(self.level, port, grid) }),
            };
            // A guarded row that is outside may go unused.
            if let Some(outcome) = by_rows.filter(|own| own.is_ok() || port.guard.is_none()) {
                outcome?;
                continue;
            }
            let mut note = |piece: &Piece<'_>, _, _| {
                let (Some(offset), Some(guard), Place::Outside(_)) = (self.misses, port.guard, &piece.place) else {
                    return;
                };
                // SAFETY: the plan set aside a word for each position, and they are cleared before they are read.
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
            // SAFETY: The block is in the nest, and the plan set aside room for any port that is not always lent.
            unsafe { block.fetch_layers(self.level, port, (grid, Layers::ONE), &mut note) }?;
        }
        Ok(())
    }

    /// Runs `body` on a block. With a `sink`, its one result goes there, to rows without gaps.
    ///
    /// # Safety
    /// As for [`stage`](Self::stage). The ports and the sink are the body's, and no other thread uses what it writes.
    pub unsafe fn run(&mut self, body: &dyn Rows, block: &Block<'_>, sink: Option<Grid>) -> Result<(), Fault> {
        // SAFETY: The block is in the nest and within the blocking, and once it is staged the grids are the body's.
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
        // SAFETY: The first layer is a block of the nest, within the blocking, and its results are this thread's.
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
                    continue;
                } else if !slot.staged {
                    grid.first = grid.first.wrapping_offset(step);
                } else if port.flow != Flow::Write {
                    let rows = if grid.row == 0 { 1 } else { block.rows };
                    slot.holds = None;
                    // SAFETY: The layer is in the nest, and the first layer had this room.
                    unsafe { Block { rows, ..block }.fetch(self.level, port, *grid) }?;
                }
            }
            // SAFETY: The layer is staged.
            unsafe { self.run_staged(body, &block) }?;
        }
        Ok(())
    }

    /// Runs a block that is staged, and copies its results to their places.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and the grids hold this block.
    unsafe fn run_staged(&mut self, body: &dyn Rows, block: &Block<'_>) -> Result<(), Fault> {
        // SAFETY: The grids hold the block, and `stage` has noted any misses.
        unsafe {
            match () {
                () if self.missed => self.run_guarded(body, block),
                () if self.slots.iter().any(|slot| slot.repeated) => match self.uniform(body) {
                    Some(uniform) => {
                        let ports = self.ports.iter().zip(&self.slots).zip(&mut self.grids);
                        ports.filter(|own| own.0.1.repeated).for_each(|((port, _), grid)| *grid = block.grid(port));
                        self.run_rows(uniform, block)
                    }
                    None => self.run_in_pieces(body, block),
                },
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

    /// The form of a body that takes one value for a row from just the ports that are repeated, if it has one.
    fn uniform<'b>(&self, body: &'b dyn Rows) -> Option<&'b dyn Rows> {
        let (same, uniform) = body.uniform().filter(|_| !self.prefetches)?;
        self.slots.iter().enumerate().all(|(n, slot)| slot.repeated == (same >> n & 1 == 1)).then_some(uniform)
    }

    /// # Safety
    /// As for [`run_staged`](Self::run_staged). The body takes just one element of any port that is repeated.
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

    /// # Safety
    /// As for [`run_staged`](Self::run_staged).
    unsafe fn run_in_pieces(&mut self, body: &dyn Rows, block: &Block<'_>) -> Result<(), Fault> {
        let (grids, mut report, mut ahead) = (&self.grids[..], Report::default(), self.ahead(block));
        let (addresses, (together, piece)) = (&mut self.addresses[..grids.len()], self.blocking.repeats());
        let steps = SmallVec::<[isize; 21]>::from_iter(grids.iter().map(|grid| grid.col * piece as isize));
        let stretch = if ahead.is_empty() { block.cols } else { STRETCH };
        for first in (0..block.rows).step_by(together) {
            let rows = together.min(block.rows - first);
            for (port, slot) in self.ports.iter().zip(&mut self.slots).filter(|(_, slot)| slot.repeated) {
                // SAFETY: The rows are in the block that was staged.
                unsafe { slot.repeat(self.level, port, block, first, [piece, rows]) };
            }
            for row in 0..rows {
                let mut col = 0;
                while col < block.cols {
                    for (address, grid) in addresses.iter_mut().zip(grids) {
                        *address = grid.at(col, if grid.col == 0 { row } else { first + row });
                    }
                    ahead.iter_mut().for_each(|(ahead, lines)| ahead.leap(*lines));
                    let pieces = Pieces { len: stretch.min(block.cols - col), piece, steps: &steps };
                    // SAFETY: Each address leads to that many of the block's elements, or to copies of a row's one.
                    unsafe { body.pieces(self.level, addresses.as_ptr(), &pieces, &mut report) };
                    col += stretch;
                }
            }
        }
        report.check()
    }

    /// Runs each stretch in which the same guarded loads are outside, and checks that the body used none of them.
    ///
    /// # Safety
    /// As for [`run_staged`](Self::run_staged). The block has misses, and no port is repeated.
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
                    // SAFETY: The element is in the block that was staged.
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
