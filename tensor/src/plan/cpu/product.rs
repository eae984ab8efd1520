//! Chooses the method of a contraction: a sum of the products of two factors, or any reduction that suits a tile.

use std::ops::Range;

use super::blocking::even;
use super::tile_shapes::{MAX_ROWS, TileKind};
use super::tiling::Tiling;
use super::window::Window;
use crate::base::DType;
use crate::ir::nest::{Axis, AxisKind, Flow, Nest};
use crate::plan::Planner;
use crate::plan::arena::Carver;
use crate::plan::cost::tile_work;
use crate::plan::roles::{Roles, Side, extents};
use crate::plan::schedule::{Epilogue, Label, Loop, LoopAxis, Method, Step, Totals};
use crate::plan::target::{Caches, Target};
use crate::plan::work::Work;

/// The cost of a multiplication and an addition.
const COST: usize = 2;
/// The least side of a result that fills enough lanes.
const NARROW: usize = 8;
/// A side of a result that two vectors cover.
const SKINNY: usize = 32;
/// A side of a result that may not repay transposing the factors.
const FEW: usize = 4;
/// The most steps of a float sum whose blocks are added in order.
const LONG_SUM: usize = 1 << 14;
/// The most rows and steps of matrices that are read where they lie.
const IN_PLACE: usize = 384;
/// The fewest of their rows that are worth a task.
const STRIP_ROWS: usize = 64;

/// The gemm crate gets real matrices that fit in cache, if their shortest side is in this range. Otherwise the
/// library's own kernel measures faster: it starts sooner, and prefetches from main memory.
const GEMM_SIDES: Range<usize> = 16..1024;
/// Each band of the crate's packs the other factor again, which this many rows or lanes repay.
const BAND: usize = 128;
/// A batch is cut into about this many tasks where the cuts change rounding, and so cannot follow the threads.
const TASKS: usize = 32;

/// How small matrices, with one axis on each side, are shared out.
pub(crate) struct Strips {
    pub roles: Roles,
    /// The rows and the lanes of a task. The last of each takes what is left over.
    pub height: usize,
    pub width: usize,
    /// The wide factor and the result each go through dense rows of scratch memory, unless they have whole vectors.
    /// These are their offsets there, the length of a row, and the size of both.
    pub copies: [Option<usize>; 2],
    pub pitch: usize,
    pub bytes: usize,
    /// To accumulate, the tiles cover the result exactly, where it lies.
    pub epilogue: Epilogue,
}

/// The gemm crate is called for each band of `len` positions along one side.
pub(crate) struct Bands {
    pub roles: Roles,
    pub side: Side,
    pub len: usize,
    pub epilogue: Epilogue,
}

/// Whether tiles beat vectorising a single axis.
fn tiles_pay(caches: Caches, nest: &Nest, roles: &Roles) -> bool {
    let [rows, lanes, steps] = [Side::Rows, Side::Lanes, Side::Steps].map(|side| roles.len(nest, side));
    // A batch of tiny matrices is better vectorised across the batch.
    let crowded = rows * lanes * steps <= 256 && roles.len(nest, Side::Batch) >= 16;
    // Dot products use whole vectors, but would fetch large rows once for each lane.
    let beats_dots = steps < 32 * lanes || (rows >= MAX_ROWS && rows.saturating_mul(steps) > caches.second / 4);
    let gainful = !crowded && rows >= 2 && steps >= 2 && (lanes >= NARROW || (lanes >= 2 && beats_dots));
    gainful && nest.ports.iter().all(|port| port.guard.is_none() && port.flow != Flow::Fixed)
}

/// The rows, the lanes and the steps of a product of plain matrices.
fn matrices<'a>(nest: &'a Nest, roles: &Roles) -> Option<[&'a Axis; 3]> {
    let [[rows], [lanes], [steps]] = [Side::Rows, Side::Lanes, Side::Steps].map(|side| roles.axes(nest, side)) else {
        return None;
    };
    nest.ports.iter().all(|port| port.edges.is_empty() && port.widen.is_none()).then_some([rows, lanes, steps])
}

/// Which factor to load as vectors, given the number of results along each, and whether the larger is out of cache.
fn first_is_wide(nest: &Nest, [first, second]: [usize; 2], streams: bool) -> bool {
    if streams && first.min(second) <= SKINNY {
        // A skinny product reads its large factor where it lies, and transposes its small result instead.
        let large = &nest.ports[usize::from(second > first)];
        let is_dense =
            |axis: &Axis| !axis.is_reduced() && axis.len > 1 && nest.pace(large, axis) == large.size as isize;
        return nest.axes.iter().any(is_dense) == (first >= second);
    }
    // It is the one that varies where the destination is densest, unless that wastes most lanes.
    let varies = |port: usize, axis: &Axis| nest.varies(&nest.ports[port], axis);
    let alone =
        nest.axes.iter().filter(|axis| !axis.is_reduced() && axis.len > 1 && varies(0, axis) != varies(1, axis));
    let densest = alone.min_by_key(|axis| nest.pace(nest.destination(), axis).unsigned_abs());
    let dense_first = densest.is_some_and(|axis| varies(0, axis));
    let (lanes, rows) = if dense_first { (first, second) } else { (second, first) };
    // A window that is packed along its taps is found a few elements at a time.
    let is_window =
        densest.is_some_and(|axis| axis.len < NARROW) && !nest.ports[usize::from(!dense_first)].edges.is_empty();
    dense_first != ((lanes < NARROW && rows > lanes) || (is_window && rows >= NARROW))
}

impl Planner<'_> {
    /// A reduction of a body whose `wide` arguments could be a tile's.
    pub(super) fn around_body(&mut self, mut work: Work, wide: u64) {
        let roles = Roles::assign(&mut work.nest, wide);
        if !tiles_pay(self.target.caches, &work.nest, &roles) {
            return self.reduce(work, "reduce");
        }
        self.tiled(work, roles, TileKind::Body);
    }

    pub(super) fn product(&mut self, work: Work, dtype: DType) {
        let Some(work) = self.unless_few_rows(work, dtype) else { return };
        let Some(mut work) = self.unless_depthwise(work, dtype) else { return };
        let (nest, Target { level, caches, .. }) = (&mut work.nest, self.target);
        if let Some(window) =
            matches!(dtype, DType::F32 | DType::F64).then(|| Window::find(self.target, nest)).flatten()
        {
            return self.window(work, window);
        }
        let [first, second, steps] = extents(nest);
        // Tiles would transpose both factors if they are dense along the sum, which a few results cannot repay.
        let is_dense = |axis: &Axis| {
            axis.len >= 32 && nest.sources().iter().all(|port| nest.pace(port, axis) == port.size as isize)
        };
        let is_few = first.min(second) <= FEW && first.max(second) <= 64;
        if first.min(second) < 2 || (is_few && nest.axes.iter().any(|axis| axis.is_reduced() && is_dense(axis))) {
            return self.reduce(Work { cost: 1, ..work }, "dot");
        }
        let streams =
            steps >= 64 && first.max(second).saturating_mul(steps).saturating_mul(dtype.size()) > caches.second;
        if first_is_wide(nest, [first, second], streams) {
            nest.ports.swap(0, 1);
        }
        let roles = Roles::assign(nest, 0b10);
        let (pays, is_complex) =
            (tiles_pay(caches, nest, &roles), matches!(dtype, DType::Complex32 | DType::Complex64));
        if let Some([rows, lanes, steps]) = matrices(nest, &roles) {
            let [along, down] = [lanes, steps].map(|axis| axis.steps[nest.ports[1].form]);
            let pitch =
                (lanes.len * dtype.size()).max(if along == dtype.size() as isize { down.unsigned_abs() } else { 0 });
            let is_small =
                rows.len.max(steps.len) <= IN_PLACE && pitch.saturating_mul(steps.len) <= caches.first / 8 * 9;
            let vector = TileKind::Product.shape(level, dtype, 1, 1).1;
            // Tiles that overlapped would add twice.
            let is_exact = rows.len.is_multiple_of(2)
                && lanes.len.is_multiple_of(vector)
                && lanes.steps[nest.destination().form] == dtype.size() as isize;
            let may_store = work.epilogue == Epilogue::Store || is_exact;
            if !is_complex && is_small && (pays || lanes.len >= vector) && rows.len >= 2 && may_store {
                return self.strips(work, roles, dtype);
            }
            let least = rows.len.min(lanes.len).min(steps.len);
            let suits_gemm = match () {
                () if dtype.is_integer() => false,
                () if is_complex => least >= GEMM_SIDES.start / 2,
                () => !streams && GEMM_SIDES.contains(&least),
            };
            // The crate does not say that it takes a zero stride.
            let moves =
                [(0, rows), (0, steps), (1, lanes), (1, steps)].map(|(port, axis)| axis.steps[nest.ports[port].form]);
            if suits_gemm && !moves.contains(&0) {
                return self.bands(work, roles);
            }
        }
        if pays {
            self.tiled(Work { cost: COST, ..work }, roles, TileKind::Product)
        } else {
            self.reduce(Work { cost: 1, ..work }, "dot")
        }
    }

    fn strips(&mut self, work: Work, roles: Roles, dtype: DType) {
        let (nest, level, size, mut carver) = (&work.nest, self.target.level, dtype.size(), Carver::default());
        let [rows, lanes, steps, batch] =
            [Side::Rows, Side::Lanes, Side::Steps, Side::Batch].map(|side| roles.len(nest, side));
        let pitch = TileKind::Product.shape(level, dtype, 1, lanes).1 * size;
        let copies = [(1, steps), (2, rows)].map(|(port, lines)| {
            let is_dense = roles.axes(nest, Side::Lanes)[0].steps[nest.ports[port].form] == size as isize;
            (pitch > lanes * size || !is_dense).then(|| carver.take(lines * pitch))
        });
        // A task is a product of the batch. If there are too few of those it is a strip of one, at least a cache
        // line wide, or else some of that strip's rows.
        let (threads, (tallest, widest)) =
            (self.threads(tile_work(nest, nest.volume(), COST)), TileKind::Product.largest(level, dtype));
        let wanted = if threads > 1 { (8 * threads).div_ceil(batch) } else { 1 };
        let width = if wanted > 1 { widest.max(64 / size).min(lanes) } else { lanes };
        let height = (rows / wanted.div_ceil(lanes / width)).max(STRIP_ROWS).next_multiple_of(tallest).min(rows);
        let strips = Strips { roles, height, width, copies, pitch, bytes: carver.bytes, epilogue: work.epilogue };
        self.emit(work, Label::Kernel("strips"), Method::Strips(strips), threads);
    }

    fn bands(&mut self, work: Work, roles: Roles) {
        let Some(work) = self.unless_long(work, &roles) else { return };
        let [rows, lanes, batch] = [Side::Rows, Side::Lanes, Side::Batch].map(|side| roles.len(&work.nest, side));
        let (side, whole) = if rows >= lanes { (Side::Rows, rows) } else { (Side::Lanes, lanes) };
        let total = tile_work(&work.nest, work.nest.volume(), COST);
        let wanted = if Target::is_serial(total / batch) { 1 } else { TASKS.div_ceil(batch) };
        let bands = Bands {
            roles,
            side,
            len: even(whole, whole.div_ceil(wanted).max(BAND), BAND / 2),
            epilogue: work.epilogue,
        };
        self.emit(work, Label::Kernel("gemm"), Method::Library(bands), self.threads(total));
    }

    fn tiled(&mut self, work: Work, roles: Roles, kind: TileKind) {
        let Some(mut work) = self.unless_long(work, &roles) else { return };
        if let TileKind::Body = kind {
            self.widen(&mut work.nest, DType::compute);
        }
        let threads = |positions: usize| self.threads(tile_work(&work.nest, positions, work.cost));
        let (all, dtype) = (threads(work.nest.volume()), work.reducer().expect("a tile reduces").identity.dtype);
        let tile = kind.largest(self.target.level, dtype);
        let tiling = Tiling::new(self.target.caches, &work, roles, tile, all, |positions| threads(positions) == all);
        self.emit(work, Label::Kernel("tile"), Method::Tiled(tiling), all);
    }

    /// Blocks of steps are added to the totals in order. So a long sum of floats is planned here, as a loop over
    /// short ones whose totals are added pairwise. Any other work is given back.
    pub(super) fn unless_long(&mut self, work: Work, roles: &Roles) -> Option<Work> {
        let (reducer, mut steps) = (work.reducer().expect("a contraction reduces"), roles.len(&work.nest, Side::Steps));
        let (dtype, nest) = (reducer.identity.dtype, &work.nest);
        if steps <= LONG_SUM || !reducer.operator.drifts(dtype) {
            return Some(work);
        }
        let (mut cut, mut axes) = (Vec::new(), Vec::new());
        for axis in roles.range(Side::Steps).rev() {
            let len = nest.axes[axis].len;
            if steps > LONG_SUM {
                steps /= len;
                cut.push(axis);
                axes.push(LoopAxis::new(AxisKind::Reduce, len, even(len, LONG_SUM / steps, 1), Vec::new()));
            }
        }
        self.scoped(|planner| {
            let (partial, kept, count) = planner.totals(&work, None, None);
            let body = |covered: Vec<Range<usize>>| {
                let mut nest = partial.clone();
                for ((&axis, own), range) in cut.iter().zip(&axes).zip(covered) {
                    nest.restrict(axis, range);
                    nest.cut(axis, own.chunk);
                }
                planner.apart(|planner| planner.on_cpu(Work { epilogue: Epilogue::Store, ..work.over(nest) })).0
            };
            let bodies = Loop::coverage(&axes).into_iter().map(body).collect();
            let totals = Some(Totals { stage: work.stage, operand: partial.destination().operand(), count });
            planner.steps.push(Step::Loop(Loop { bodies, totals, ..Loop::over(axes) }));
            planner.add_up(&work, partial, &kept, 1);
        });
        None
    }

    fn window(&mut self, work: Work, mut window: Window) {
        let (nest, label) = (&work.nest, Label::Kernel("window"));
        let threads = self.threads(tile_work(nest, nest.volume(), COST));
        if window.positions == Side::Lanes {
            if threads > 1 {
                window.split(nest, 4 * threads);
            }
            let method = Method::Convolve(window, work.epilogue);
            return self.emit(work, label, method, threads);
        }
        // A part's slabs are added in order, so many slabs need more parts to keep their accuracy.
        let [groups, slabs] = window.len(nest);
        let parts = TASKS.div_ceil(groups).clamp(slabs.isqrt(), slabs);
        let order = if window.has_tiles { [Side::Rows, Side::Lanes] } else { [Side::Lanes, Side::Rows] };
        let kept = Vec::from_iter(order.into_iter().chain([Side::Batch]).flat_map(|side| window.roles.range(side)));
        self.scoped(|planner| {
            let (partial, kept, _) = planner.totals(&work, Some(kept), None);
            planner.emit(work.over(partial.clone()), label, Method::Correlate(window, parts), threads);
            planner.add_up(&work, partial, &kept, parts);
        });
    }
}
