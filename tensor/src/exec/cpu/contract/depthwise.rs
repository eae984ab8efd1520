//! Sums the taps of a window with vectors across its channels, from copies of a patch of each factor.

use std::marker::PhantomData;

use smallvec::SmallVec;

use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::scratch::with_scratch;
use crate::exec::cpu::parallel::share;
use crate::exec::cpu::stage::bound::Bound;
use crate::exec::cpu::stage::copy::Transfer;
use crate::ir::fault::Fault;
use crate::ir::nest::{Forms, Port, advance, seek};
use crate::math::Isa;
use crate::math::methods::Arithmetic;
use crate::plan::arena::Carver;
use crate::plan::cpu::depthwise::{Depthwise, Patch, Span, VECTORS};
use crate::plan::schedule::Epilogue;
use crate::plan::target::Level;

/// The results in a register tile. Square windows of 3, 5 and 7 nearly fill their last.
const ROWS: usize = 5;

/// Consecutive pixels whose elements are evenly spaced, from an offset on, or else are all padding.
#[derive(Clone, Copy)]
struct Run {
    offset: Option<isize>,
    step: isize,
    pixel: usize,
    count: usize,
}

/// One thread's copy of a port's patch.
struct Pixels<'a> {
    nest: &'a Bound<'a>,
    port: &'a Port,
    patch: &'a Patch,
    /// Its columns are the channels.
    grid: Grid,
    /// The runs, and the forms of the edges that they were found for.
    runs: SmallVec<[Run; 64]>,
    edges: Option<SmallVec<[isize; 4]>>,
    /// The port's form and the number of channels, for the elements that it holds.
    held: Option<(isize, usize)>,
}

impl Pixels<'_> {
    /// The runs along a span, in order.
    fn along(&self, at: &[isize], Span { form, first, step, len }: Span) -> SmallVec<[Run; 4]> {
        let Some(edge) = self.nest.edges_of(self.port).iter().find(|edge| edge.form == form) else {
            return SmallVec::from_slice(&[Run { offset: Some(first), step, pixel: 0, count: len }]);
        };
        let (mut runs, mut pixel) = (SmallVec::new(), 0);
        while pixel < len {
            let stretch = edge.mode.stretch(at[form].wrapping_add(first).wrapping_add_unsigned(pixel), 1, edge.len);
            let (offset, count) = (stretch.start.map(|start| start * edge.stride), stretch.count.min(len - pixel));
            runs.push(Run { offset, step: stretch.step * edge.stride, pixel, count });
            pixel += count;
        }
        runs
    }

    /// Finds the runs of the patch at a corner, unless its edges are as they were. Says whether they are new.
    fn locate(&mut self, at: &[isize]) -> bool {
        let edges = self.nest.edges_of(self.port).iter().map(|edge| at[edge.form]);
        if self.edges.as_ref().is_some_and(|own| own.iter().copied().eq(edges.clone())) {
            return false;
        }
        (self.edges, self.held) = (Some(edges.collect()), None);
        let (mut runs, mut pitch) = (SmallVec::<[Run; 64]>::from_slice(&self.along(at, self.patch.spans[0])), 1);
        for spans in self.patch.spans.windows(2) {
            pitch *= spans[0].len;
            let inner = std::mem::take(&mut runs);
            for outer in self.along(at, spans[1]) {
                for (n, run) in (0..outer.count).flat_map(|n| inner.iter().map(move |run| (n, run))) {
                    let offset = outer.offset.zip(run.offset).map(|own| own.0 + n as isize * outer.step + own.1);
                    runs.push(Run { offset, pixel: (outer.pixel + n) * pitch + run.pixel, ..*run });
                }
            }
        }
        self.runs = runs;
        true
    }

    /// The copies to the pixels from the operand, for that many channels.
    fn transfers(&self, at: &[isize], cols: usize) -> impl Iterator<Item = Transfer> {
        let (first, col) = (self.nest.address(self.port, at), self.nest.axes[0].steps[self.port.form]);
        self.runs.iter().filter_map(move |run| {
            let source = Grid { first: first.wrapping_offset(run.offset?), col, row: run.step };
            Some(Transfer { source, target: self.grid.from(0, run.pixel), cols, rows: run.count })
        })
    }

    /// Fills the pixels with the patch at a corner, unless they hold it.
    ///
    /// # Safety
    /// The nest is valid, and `at` is the corner of one of its tasks, which has that many channels.
    unsafe fn load(&mut self, level: Level, at: &[isize], cols: usize) {
        let port = self.port;
        // SAFETY: A run's elements are the port's, or its fill value, and the pixels have room for the patch.
        let copy = |transfer: Transfer| unsafe { transfer.read(level, port) };
        if self.locate(at) {
            let (source, cols) = (Grid::rows(self.nest.fill(port), 0, 0), (self.grid.row / self.grid.col) as usize);
            for run in self.runs.iter().filter(|run| run.offset.is_none()) {
                copy(Transfer { source, target: self.grid.from(0, run.pixel), cols, rows: run.count });
            }
        }
        if self.held.replace((at[port.form], cols)) != Some((at[port.form], cols)) {
            self.transfers(at, cols).for_each(copy);
        }
    }
}

/// Each result's sum over the taps, for the channels of one pixel.
struct Sums<'a, C> {
    plan: &'a Depthwise,
    factors: [*mut u8; 2],
    totals: Grid,
    /// Whether those are yet to be initialised.
    fresh: bool,
    element: PhantomData<C>,
}

impl<C: Arithmetic> Compiled for Sums<'_, C> {
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        // SAFETY: The plan was made for this level, so its pixels have these lanes.
        unsafe {
            if const { VECTORS * L::BYTES / size_of::<C>() == 32 } {
                self.in_lanes::<32>(L::ISA)
            } else if const { VECTORS * L::BYTES / size_of::<C>() == 16 } {
                self.in_lanes::<16>(L::ISA)
            } else if const { VECTORS * L::BYTES / size_of::<C>() == 8 } {
                self.in_lanes::<8>(L::ISA)
            } else {
                self.in_lanes::<4>(L::ISA)
            }
        }
    }
}

impl<C: Arithmetic> Sums<'_, C> {
    /// # Safety
    /// The factors are the plan's patches, whose pixels have `LANES` initialised elements. There are as many totals for
    /// each result, which are initialised unless they are fresh.
    #[inline(always)]
    unsafe fn in_lanes<const LANES: usize>(&self, isa: Isa) {
        let Self { plan, factors: [weights, image], totals, fresh, .. } = *self;
        for (tile, windows) in plan.windows.chunks(ROWS).enumerate() {
            macro_rules! tile {
                ($($row:literal $name:ident)*) => {{
                    // Where the results run out, the last is repeated.
                    let corners = [$(image.wrapping_offset(windows[(windows.len() - 1).min($row)])),*];
                    $(let mut $name = [C::ZERO; LANES];)*
                    for &[weight, tap] in &plan.taps {
                        let weight = weights.offset(weight).cast::<C>();
                        for lane in 0..LANES {
                            $(
                                let value = *corners[$row].wrapping_offset(tap).cast::<C>().add(lane);
                                $name[lane] = C::accumulate(isa, value, *weight.add(lane), $name[lane]);
                            )*
                        }
                    }
                    $(if $row < windows.len() {
                        let total = totals.at(0, tile * ROWS + $row).cast::<[C; LANES]>();
                        if fresh {
                            *total = $name;
                        } else {
                            let mut spare = $name;
                            let (mut old, new) = (*total, std::hint::black_box(&mut spare));
                            (0..LANES).for_each(|lane| old[lane] = C::wrapping_add(isa, old[lane], new[lane]));
                            *total = old;
                        }
                    })*
                }};
            }
            // SAFETY: The plan's offsets lead to pixels of its patches, and each result has its totals.
            unsafe { tile!(0 a 1 b 2 c 3 d 4 e) }
        }
    }
}

/// # Safety
/// The nest is valid, multiplies in `f32` or `f64`, and the plan is its own at this level.
pub(crate) unsafe fn run(level: Level, nest: &Bound<'_>, plan: &Depthwise, threads: usize) -> Result<(), Fault> {
    let (size, channels, mut carver) = (nest.destination().size, &nest.axes[0], Carver::default());
    let outer = |reduced: bool| nest.axes[plan.inner + 1..].iter().filter(move |axis| axis.is_reduced() == reduced);
    let [kept, steps] = [false, true].map(|reduced| outer(reduced).map(|axis| axis.len).product::<usize>());
    let (blocks, places) = (
        channels.len.div_ceil(plan.lanes),
        plan.patches.each_ref().map(|own| carver.take(own.pixels() * plan.lanes * size)),
    );
    let run_task = |task: usize, [weights, image, results]: &mut [Pixels<'_>; 3]| {
        let (mut corner, first) = (Forms::from_slice(nest.origin), task % blocks * plan.lanes);
        advance(&mut corner, channels, first);
        seek(&mut corner, outer(false), task / blocks);
        let (cols, adds, mut at) =
            (plan.lanes.min(channels.len - first), plan.epilogue == Epilogue::Accumulate, corner.clone());
        results.locate(&corner);
        let lent = results.transfers(&corner, cols).map(|own| own.source).next();
        let lent = lent.filter(|own| results.runs.len() == 1 && cols == plan.lanes && own.col == size as isize);
        // SAFETY: Each step is the corner of a task of the nest, whose results are this thread's. The patches are
        // loaded before they are summed, and so are the results if they are added to.
        unsafe {
            if adds && lent.is_none() {
                results.transfers(&corner, cols).for_each(|own| own.run(level, size));
            }
            for step in 0..steps {
                at.copy_from_slice(&corner);
                seek(&mut at, outer(true), step);
                weights.load(level, &at, cols);
                image.load(level, &at, cols);
                let (factors, totals) = ([weights.grid.first, image.grid.first], lent.unwrap_or(results.grid));
                let fresh = step == 0 && !adds;
                match size {
                    4 => level.run(&Sums::<f32> { plan, factors, totals, fresh, element: PhantomData }),
                    _ => level.run(&Sums::<f64> { plan, factors, totals, fresh, element: PhantomData }),
                }
            }
            for own in results.transfers(&corner, cols).filter(|_| lent.is_none()) {
                Transfer { source: own.target, target: own.source, ..own }.run(level, size);
            }
        }
    };
    share(threads, kept * blocks, &|tasks| {
        with_scratch(carver.bytes, &mut |scratch| {
            if !channels.len.is_multiple_of(plan.lanes) {
                // SAFETY: It has that many bytes. The lanes beyond the channels are summed too, and never stored.
                unsafe { scratch.write_bytes(0, carver.bytes) };
            }
            let mut pixels = [0, 1, 2].map(|n| {
                let (port, patch) = (&nest.ports[n], &plan.patches[n]);
                let grid = Grid::rows(scratch.wrapping_add(places[n]), size, plan.lanes * size);
                Pixels { nest, port, patch, grid, runs: SmallVec::new(), edges: None, held: None }
            });
            tasks.for_each(|task| run_task(task, &mut pixels));
            Ok(())
        })
    })
}
