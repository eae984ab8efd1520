//! One thread's copy of part of a windowed factor, and where each tap reads it.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::pack::{Positions, pack_seeing};
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::stage::bound::Bound;
use crate::exec::cpu::stage::copy::{Layers, Transfer};
use crate::exec::cpu::stage::gather::{Piece, Place};
use crate::ir::fault::Fault;
use crate::ir::nest::{Axis, Forms, Nest, advance, seek};
use crate::plan::cpu::blocking::part;
use crate::plan::cpu::window::Window;
use crate::plan::roles::Side;
use crate::plan::target::Level;

/// The most copies that are remembered.
const MOST_COPIES: usize = 16;

/// The copies that loaded a small slab, for which finding the pieces takes longer than moving them. They serve another
/// that meets the same boundaries, and its padding is in place already.
struct Copies {
    at: Forms,
    lens: [usize; 2],
    transfers: ArrayVec<(Transfer, Layers), MOST_COPIES>,
}

pub(crate) struct Slab<'a> {
    nest: &'a Bound<'a>,
    window: &'a Window,
    planes: Grid,
    /// Where each tap starts, and the width of slab that this is for.
    starts: *mut *const u8,
    cols: Option<usize>,
    copies: Option<Copies>,
    /// The forms at its first position.
    pub at: Forms,
    /// The axes of a plane, cut to its positions.
    pub plane: SmallVec<[Axis; 2]>,
}

impl<'a> Slab<'a> {
    /// The size of its memory.
    pub fn bytes(nest: &Nest, window: &Window) -> usize {
        window.planes * window.pitch + window.roles.len(nest, window.taps) * size_of::<*const u8>()
    }

    pub fn new(nest: &'a Bound<'a>, window: &'a Window, memory: *mut u8) -> Self {
        let planes = Grid::rows(memory, nest.destination().size, window.pitch);
        let (starts, at) = (planes.at(0, window.planes).cast(), Forms::from_slice(nest.origin));
        let plane = window.roles.axes(nest, window.positions)[..window.rank].iter().cloned().collect();
        Self { nest, window, planes, starts, cols: None, copies: None, at, plane }
    }

    /// All the positions of a side that no slab cuts.
    pub fn whole(&self, side: Side) -> Positions<'a> {
        let roles = &self.window.roles;
        Positions { axes: roles.axes(self.nest, side), range: 0..roles.len(self.nest, side) }
    }

    /// All of its own positions.
    pub fn positions(&self) -> Positions<'_> {
        Positions { axes: &self.plane, range: 0..self.plane.iter().map(|axis| axis.len).product() }
    }

    /// Where each tap's elements start, at its [place](Window::places). They are dense, in the order of the positions.
    pub fn taps(&self) -> &[*const u8] {
        // SAFETY: Once there is a width, `load` has listed every tap.
        self.cols
            .map_or(&[], |_| unsafe { std::slice::from_raw_parts(self.starts, self.whole(self.window.taps).range.end) })
    }

    /// The same as the wide argument of a sliding tile, once the slab is loaded.
    pub fn listed(&self) -> Grid {
        Grid::rows(self.starts.cast(), 0, 0)
    }

    /// Moves to the `n`th slab of a group, and copies it.
    ///
    /// # Safety
    /// The nest's ports are valid at every position, and the window was found in it and has such a slab.
    /// The memory has [`Self::bytes`], is aligned to a cache line, and is the slab's alone for as long as that lives.
    pub unsafe fn load(&mut self, level: Level, group: usize, mut n: usize) -> Result<(), Fault> {
        let (nest, window @ &Window { slide, rank, .. }) = (self.nest, self.window);
        let (positions, taps) = (window.roles.axes(nest, window.positions), self.whole(window.taps));
        self.at.copy_from_slice(nest.origin);
        seek(&mut self.at, window.roles.axes(nest, Side::Batch), group);
        for ((cut, axis), count) in self.plane.iter_mut().zip(positions).zip(&window.counts[2 - rank..]) {
            let range = part(axis.len, *count, n % count);
            advance(&mut self.at, axis, range.start);
            (cut.len, n) = (range.len(), n / count);
        }
        seek(&mut self.at, &positions[rank..], n);

        let (shared, others) = (&taps.axes[taps.axes.len() - 1], window.planes / slide.period);
        let (cols, height) = (if rank == 2 { self.plane[0].len } else { 1 }, self.plane[rank - 1].len);
        let (port, forms) = (&nest.ports[1], &self.at);
        let is_alike = |own: &&Copies| {
            own.lens == [cols, height] && nest.edges_of(port).iter().all(|edge| own.at[edge.form] == forms[edge.form])
        };
        if let Some(Copies { at, transfers, .. }) = self.copies.as_ref().filter(is_alike) {
            for &(own @ Transfer { source, .. }, layers) in transfers {
                let first = source.first.wrapping_offset(forms[port.form].wrapping_sub(at[port.form]));
                for own in layers.transfers(Transfer { source: Grid { first, ..source }, ..own }, port.size) {
                    // SAFETY: The edges land as they did, so this slab has the same pieces, that far from the other's.
                    unsafe { own.run(level, port.size) };
                }
            }
            return Ok(());
        }
        let mut transfers = port.widen.is_none().then(ArrayVec::new);
        let mut seen =
            |&Piece { cols, rows, ref place, .. }: &Piece<'_>, target: Grid, layers| match (place, &mut transfers) {
                (&Place::Regular(source), Some(own)) if !own.is_full() => {
                    own.push((Transfer { source, target, cols, rows }, layers))
                }
                (Place::Padded, _) => {}
                _ => transfers = None,
            };
        for tap in 0..if self.cols.replace(cols) == Some(cols) { 0 } else { shared.len } {
            let row = slide.reach(if slide.shift < 0 { tap } else { shared.len - 1 - tap }, shared.len);
            let planes = self.planes.from(row * cols, tap % slide.period * others);
            for (n, &place) in window.places[tap * others..][..others].iter().enumerate() {
                // SAFETY: The memory has room for every tap.
                unsafe { self.starts.add(place as usize).write(planes.at(0, n)) };
            }
        }
        let outcome = (0..slide.period).try_for_each(|first| {
            let (reach, mut corner) = (slide.reach(first, shared.len), Forms::from_slice(&self.at));
            if slide.shift < 0 {
                advance(&mut corner, shared, reach / slide.shift.unsigned_abs() * slide.period);
            }
            self.plane[rank - 1].len = height + reach;
            let taps = Positions { range: first * others..(first + 1) * others, ..taps };
            let target = self.planes.from(0, taps.range.start);
            // SAFETY: The nest is valid, a window has no guards, and the planes have room. A period's taps all exist,
            // and the slab is no lower than the shift, so each row beyond it is one that another tap reads within it.
            unsafe { pack_seeing(level, (nest, port), &corner, [&self.positions(), &taps], target, &mut seen) }
        });
        self.plane[rank - 1].len = height;
        let copies = |transfers| Copies { at: self.at.clone(), lens: [cols, height], transfers };
        self.copies = transfers.filter(|_| outcome.is_ok()).map(copies);
        outcome
    }
}
