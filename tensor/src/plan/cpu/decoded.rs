//! Plans a product whose weight is decoded as it is used: in registers for a few rows, and into panels for many.
//!
//! The input is packed once for a block of rows, in the order of the decoder's lanes. A task is some of the results of
//! such a block. Segments of the sum depend on the sizes alone, so the result does not depend on the threads.

use std::ops::Range;

use super::blocking::even;
use super::tile_shapes::{MAX_ROWS, TileKind};
use crate::base::{DType, Few};
use crate::ir::decoding::{Decoding, LANES, Scaling};
use crate::ir::nest::{Axis, Flow, Nest};
use crate::ir::program::{Load, Program};
use crate::plan::Planner;
use crate::plan::arena::{Carver, odd_lines};
use crate::plan::bind::{axis_of, axis_order};
use crate::plan::roles::extents;
use crate::plan::schedule::{Epilogue, Label, Method};
use crate::plan::work::Work;

/// The longest sum. A few rows of the input are held whole, and the segments' totals are added in order.
pub(crate) const MOST_STEPS: usize = 1 << 16;
/// The most rows in a block. Decoding the weight again for each costs a few hundredths of its products.
pub(crate) const BLOCK_ROWS: usize = 256;
/// The most bytes of a packed block.
const BLOCK_BYTES: usize = 4 << 20;
/// The rows that share each decoded vector while it is in a register.
pub(crate) const FUSED_ROWS: usize = 4;
/// The lines whose dot products of integers are taken together.
pub(crate) const DOT_LINES: usize = 8;
/// The rows of the input that are rearranged at a time.
pub(crate) const STAGED_ROWS: usize = 16;
/// The lanes of the widest tile of integers, which has whole vectors at every level.
pub(crate) const INTEGER_PANEL: usize = 64;
/// A decoder prefetches this many weights ahead, which covers the latency of main memory.
const LEAD: usize = 4096;

/// The positions of a nest's first axes.
pub(crate) const LANE: usize = 0;
pub(crate) const OUTER: usize = 1;
pub(crate) const LINE: usize = 2;

/// Where the weights come from.
#[derive(Clone, Copy)]
pub(crate) enum Supply {
    /// The stage's decoder. These are the forms of the indices of the first three axes.
    Formula([Option<usize>; 3]),
    /// This port, which holds halves or `f32`.
    Matrix(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// Each vector of weights is multiplied as soon as it is decoded.
    Fused,
    /// A few lines of integers are narrowed, and each row takes its dot products with those.
    Dots,
    /// A panel of weights is decoded, and register tiles run with the input's rows as their lanes.
    Tiles,
}

/// Some of a sum's steps.
#[derive(Clone)]
pub(crate) struct Segment {
    pub outer: Range<usize>,
    /// Positions of the lanes, or of the lines if it is those that are summed.
    pub run: Range<usize>,
    /// The length of that when it is packed, and the steps that are packed before this segment.
    pub padded: usize,
    pub offset: usize,
}

impl Segment {
    pub fn steps(&self) -> usize {
        self.outer.len() * self.padded
    }
}

/// Offsets in one thread's scratch memory.
pub(crate) struct Regions {
    /// The packed input; for each block of its steps, what the weights' bias adds to the sum, and its scale.
    pub input: usize,
    pub biases: usize,
    pub input_scales: usize,
    /// Two areas for some rows on their way there.
    pub staged: [usize; 2],
    /// Decoded weights, the same with their lines interleaved, and their scales.
    pub weights: [usize; 2],
    pub weight_scales: usize,
    /// A task's totals, and those of one segment.
    pub totals: [usize; 2],
    pub bytes: usize,
}

pub(crate) struct Decoded {
    pub supply: Supply,
    pub form: Form,
    /// The type of the factors, and the input's port.
    pub dtype: DType,
    pub input: usize,
    pub scaling: Scaling,
    pub epilogue: Epilogue,
    /// Whether the lanes are results, and the lines are summed.
    pub is_across: bool,
    pub interleave: usize,
    /// The lanes that come in whole vectors. Any others are decoded in parts.
    pub whole: usize,
    /// The other axes: reduced ones, the input's own, and those of the weight.
    pub reduced: Range<usize>,
    pub rows: Range<usize>,
    pub batch: Range<usize>,
    /// How many positions of the batch in a row share their input.
    pub sharing: usize,
    /// The segments at each position of the other reduced axes, and their steps in all.
    pub segments: Vec<Segment>,
    pub steps: usize,
    /// The rows of a block, that many with a tile's padding, and those that are packed side by side.
    pub height: usize,
    pub padded_height: usize,
    pub panel: usize,
    /// The most results in a task, and the lines that are decoded at a time.
    pub width: usize,
    pub band: usize,
    /// The bytes of a row of [`Regions::weights`].
    pub pitch: usize,
    /// How many lines ahead to prefetch.
    pub lead: usize,
    /// The fewest bytes that an integer may be narrowed to, or else the size of a factor.
    pub narrowest: usize,
    pub regions: Regions,
}

impl Decoded {
    /// The results of each task in a block.
    pub fn pieces(&self, nest: &Nest) -> usize {
        let (whole, len) = self.results(nest);
        whole.div_ceil(self.width) + (len - whole).div_ceil(self.width)
    }

    pub fn piece(&self, nest: &Nest, n: usize) -> Range<usize> {
        let (whole, len) = self.results(nest);
        let (start, end) = match n.checked_sub(whole.div_ceil(self.width)) {
            None => (n * self.width, whole),
            Some(later) => (whole + later * self.width, len),
        };
        start..end.min(start + self.width)
    }

    /// Those before the ones that are decoded in parts, and all.
    fn results(&self, nest: &Nest) -> (usize, usize) {
        if self.is_across { (self.whole, nest.axes[LANE].len) } else { (nest.axes[LINE].len, nest.axes[LINE].len) }
    }
}

/// What the two kinds of supply have in common.
#[derive(Clone, Copy)]
struct Outline {
    supply: Supply,
    dtype: DType,
    input: usize,
    scaling: Scaling,
    interleave: usize,
    /// The first three axes.
    axes: [Option<usize>; 3],
}

/// The positions of some axes.
pub(crate) fn volume(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.len).product()
}

/// Cuts a sum into segments of at most about `depth` steps. Runs are cut at multiples of `align`, and padded to `unit`.
fn segments(outer: usize, runs: [Range<usize>; 2], [depth, align, unit]: [usize; 3]) -> (Vec<Segment>, usize) {
    let (mut all, mut offset) = (Vec::new(), 0);
    for whole in runs.into_iter().filter(|run| !run.is_empty()) {
        let len = even(whole.len(), depth.max(align), align);
        for run in whole.clone().step_by(len).map(|start| start..whole.end.min(start + len)) {
            let padded = run.len().next_multiple_of(unit);
            let count = even(outer, (depth / padded).max(1), 1);
            for outer in (0..outer).step_by(count).map(|start| start..outer.min(start + count)) {
                let segment = Segment { outer, run: run.clone(), padded, offset };
                offset += segment.steps();
                all.push(segment);
            }
        }
    }
    (all, offset)
}

impl Planner<'_> {
    /// Plans a decoding's own stage.
    pub(super) fn decoding(&mut self, mut work: Work, program: &Program, decoding: &Decoding) {
        let (stage, indices) =
            (&program.stages[work.stage], [Some(decoding.lane), decoding.outer, Some(decoding.line)]);
        let form = |index: usize| {
            let port = stage.loads.iter().position(|load| matches!(load, Load::Index(own) if *own == index));
            port.map(|port| work.nest.ports[port].form)
        };
        let outline = Outline {
            supply: Supply::Formula(indices.map(|index| form(index?))),
            dtype: self.buffers[work.nest.ports[decoding.input()].operand()].dtype.compute(),
            input: decoding.input(),
            scaling: decoding.scaling,
            interleave: decoding.interleave,
            axes: indices.map(|index| Some(axis_of(&axis_order(stage), index?))),
        };
        self.widen(&mut work.nest, DType::compute);
        self.decoded(work, outline);
    }

    /// Plans a product of one block of rows with a larger matrix, which is then read once where it lies, and gives any other back.
    pub(super) fn unless_few_rows(&mut self, given: Work, dtype: DType) -> Option<Work> {
        let ([first, second, _], has_halves) =
            (extents(&given.nest), given.nest.sources().iter().any(|port| port.widen.is_some()));
        // One row of `f32` is a plain dot product.
        if dtype != DType::F32 || !(2 - usize::from(has_halves)..=BLOCK_ROWS).contains(&first.min(second)) {
            return Some(given);
        }
        let mut work = given.clone();
        work.nest.sort_by_sources();
        work.nest.merge_axes();
        let (nest, caches, is_fine) = (&work.nest, self.target.caches, self.target.overrides.fine);
        let outline = |weight: usize| {
            let (port, input) = (&nest.ports[weight], &nest.ports[1 - weight]);
            let all =
                |test: &dyn Fn(&Axis) -> bool| Vec::from_iter((0..nest.axes.len()).filter(|&n| test(&nest.axes[n])));
            let len = |axes: &[usize]| axes.iter().map(|&axis| nest.axes[axis].len).product::<usize>();
            let (steps, rows) = (all(&Axis::is_reduced), all(&|axis| !axis.is_reduced() && !nest.varies(port, axis)));
            let results = all(&|axis| !axis.is_reduced() && nest.varies(port, axis) && !nest.varies(input, axis));
            let is_dense = |axis: &usize| nest.axes[*axis].steps[port.form] == port.size as isize;
            let lane = steps.iter().chain(&results).copied().find(is_dense)?;
            let others = if nest.axes[lane].is_reduced() { &results } else { &steps };
            let line = others.iter().copied().max_by_key(|&axis| nest.axes[axis].len)?;
            let (lanes, lines) = (nest.axes[lane].len, nest.axes[line].len);
            let pays = lanes >= 4 * LANES && lanes % LANES <= lanes / 8 && lines >= 4 && lanes * lines >= LEAD;
            let is_plain = nest.ports.iter().all(|port| port.guard.is_none()) && port.edges.is_empty();
            // The usual tiles would have to transpose a matrix that is dense along the sum.
            let is_long = nest.axes[lane].is_reduced() && lines > 64 && lanes >= 256;
            let gains = match len(&rows) {
                rows if rows <= 2 * FUSED_ROWS => port.widen.is_some() || is_long,
                rows => {
                    is_long
                        && (LANES..=lines.min(BLOCK_ROWS)).contains(&rows)
                        && (port.widen.is_some() || 4 * lanes * lines > caches.second)
                }
            };
            let suits = gains && self.target.level.has_variants() && is_plain && len(&steps) <= MOST_STEPS;
            (suits && nest.destination().edges.is_empty() && (pays || is_fine)).then_some(Outline {
                supply: Supply::Matrix(weight),
                dtype,
                input: 1 - weight,
                scaling: Scaling::None,
                interleave: 1,
                axes: [Some(lane), None, Some(line)],
            })
        };
        let found = (0..2).filter_map(outline).max_by_key(|own| volume_of(nest, own.axes));
        let Some(outline) = found else { return Some(given) };
        self.decoded(Work { cost: 2, ..work }, outline);
        None
    }

    fn decoded(&mut self, mut work: Work, outline: Outline) {
        let (Outline { supply, dtype, input, scaling, interleave, .. }, level) = (outline, self.target.level);
        let ([reduced, rows, batch], sharing) = arrange(&mut work.nest, &outline);
        let (nest, size, is_fine) = (&work.nest, dtype.size(), self.target.overrides.fine);
        let [lanes, outer, lines] = [LANE, OUTER, LINE].map(|axis| nest.axes[axis].len);
        let [repeats, all_rows, batches] = [&reduced, &rows, &batch].map(|axes| volume(&nest.axes[axes.clone()]));
        let (is_across, is_narrowed) = (!nest.axes[LANE].is_reduced(), dtype == DType::I32);
        let form = match () {
            () if is_narrowed && !is_across && all_rows <= 6 => Form::Dots,
            () if all_rows <= if is_narrowed { 4 } else { 2 * FUSED_ROWS } => Form::Fused,
            () => Form::Tiles,
        };

        // A decoder takes its vectors in pairs. A dot product of bytes takes two at once.
        let align = if interleave % 2 == 1 { 2 } else { 1 } * LANES * interleave;
        let unit = if form == Form::Dots && outer == 1 { align } else { LANES * interleave };
        let is_aligned = match supply {
            Supply::Formula([Some(form), ..]) => {
                let mut starts = nest.outer.iter().map(|axis| axis.steps[form]).chain([nest.origin[form]]);
                starts.all(|start| start % align as isize == 0)
            }
            _ => true,
        };
        let whole = if is_aligned { lanes / unit * unit } else { 0 };
        let fused_rows = if all_rows == 1 { 1 } else { FUSED_ROWS };
        // What each of these keeps in the first-level cache: the input, a band of weights, or a line of each step.
        let depth = match form {
            _ if is_fine => 40,
            Form::Fused if is_across => 128,
            Form::Fused => (32 << 10) / size / fused_rows,
            Form::Dots => 2048,
            Form::Tiles if is_across => 256,
            Form::Tiles if is_narrowed => 1024,
            Form::Tiles => 2048 / size,
        };
        let (segments, steps) = match is_across {
            true => segments(1, [0..lines, 0..0], [depth, 4, if form == Form::Tiles { 4 } else { 1 }]),
            false => segments(outer, [0..whole, whole..lanes], [depth, align, unit]),
        };
        let deepest = segments.iter().map(Segment::steps).max().expect("a sum has steps");

        let widest = if is_narrowed { INTEGER_PANEL } else { TileKind::Product.largest(level, dtype).1 };
        let (height, padded_height, panel) = match form {
            Form::Tiles => {
                let most = if is_fine { 80 } else { (BLOCK_BYTES / (repeats * steps * size)).clamp(LANES, BLOCK_ROWS) };
                let height = even(all_rows, most, LANES).min(all_rows);
                let panel = height.next_power_of_two().min(widest).max(LANES);
                (height, height.next_multiple_of(panel), panel)
            }
            Form::Fused => (all_rows, all_rows.next_multiple_of(fused_rows), 1),
            Form::Dots => (all_rows, all_rows, 1),
        };

        // A weight from main memory takes as long as some dozens of products.
        let products = if is_narrowed { all_rows / 2 } else { all_rows * size / 4 };
        let threads = self.threads((lanes * outer * lines * repeats * batches).saturating_mul(products + 32));
        let (results, multiple, most) = match (form, is_across) {
            (Form::Tiles, true) => (lanes, align, 192),
            (Form::Tiles, false) => (lines, 2 * MAX_ROWS, 192),
            (_, true) => (lanes, align, (24 << 10) / size / padded_height),
            (_, false) => (lines, DOT_LINES, (64 << 10) / (repeats * steps)),
        };
        let shares = (if is_across && form == Form::Fused { threads } else { 4 * threads }).div_ceil(batches);
        let most = if threads > 1 { most.min(results.div_ceil(shares)) } else { most };
        let width =
            even(results, if is_fine { multiple } else { most.max(multiple) }, multiple).next_multiple_of(multiple);
        let band = if form == Form::Dots {
            (16 << 10) / deepest.clamp(512, 2048) / DOT_LINES * DOT_LINES
        } else {
            2 * MAX_ROWS
        };
        let lead = match is_across {
            true => (LEAD / width).max(4),
            false if form == Form::Fused => LEAD.div_ceil(deepest),
            false => band,
        };

        let has_bytes =
            level.has_byte_products() && (form == Form::Tiles || segments.iter().all(|own| own.padded % 32 == 0));
        let narrowest = match () {
            () if !is_narrowed || form == Form::Fused => size,
            () if has_bytes => 1,
            () => 2,
        };
        // A tile may run past the last result.
        let padded_width = width + MAX_ROWS;
        let (pitch, decoded_rows) =
            if is_across { (odd_lines(padded_width * size), deepest) } else { (odd_lines(deepest * size), band) };
        let blocks = if is_narrowed { repeats * segments.iter().map(|own| own.outer.len()).sum::<usize>() } else { 0 };
        let (mut carver, total) = (Carver::default(), nest.destination().size);
        let regions = Regions {
            weights: [form != Form::Fused, is_across && narrowest < size]
                .map(|is_used| carver.take(usize::from(is_used) * decoded_rows * pitch)),
            weight_scales: carver.take(if scaling == Scaling::None { 0 } else { 4 * band * (deepest / LANES) }),
            totals: [true, is_across && form == Form::Fused]
                .map(|is_used| carver.take(usize::from(is_used) * padded_width * padded_height * total)),
            input: carver.take(repeats * steps * padded_height * size),
            biases: carver.take(4 * blocks * padded_height),
            input_scales: carver.take(4 * blocks * padded_height),
            staged: [0; 2].map(|_| carver.take(STAGED_ROWS.min(height) * deepest * size)),
            bytes: carver.bytes,
        };
        let plan = Decoded {
            supply,
            form,
            dtype,
            input,
            scaling,
            epilogue: work.epilogue,
            is_across,
            interleave,
            whole,
            reduced,
            rows,
            batch,
            sharing,
            segments,
            steps,
            height,
            padded_height,
            panel,
            width,
            band,
            pitch,
            lead,
            narrowest,
            regions,
        };
        self.emit(work, Label::Kernel("decode"), Method::Decoded(Box::new(plan)), threads);
    }
}

fn volume_of(nest: &Nest, axes: [Option<usize>; 3]) -> usize {
    axes.into_iter().flatten().map(|axis| nest.axes[axis].len).product()
}

/// Puts the three axes of an outline first, and groups the others. Gives the reduced ones, the rows and the batch,
/// and the positions of that along which the input does not vary.
fn arrange(nest: &mut Nest, outline: &Outline) -> ([Range<usize>; 3], usize) {
    let inputs = match outline.scaling {
        Scaling::Both => &nest.ports[..2],
        _ => &nest.ports[outline.input..=outline.input],
    };
    let group = |axis: &Axis| {
        let has_weights = match outline.supply {
            Supply::Formula(_) => nest.ports.iter().any(|port| port.flow == Flow::Index && nest.varies(port, axis)),
            Supply::Matrix(port) => nest.varies(&nest.ports[port], axis),
        };
        match () {
            () if axis.is_reduced() => 0,
            () if !has_weights => 1,
            () => 2 + usize::from(inputs.iter().any(|port| nest.varies(port, axis))),
        }
    };
    let others = (0..nest.axes.len()).filter(|&axis| nest.axes[axis].len > 1 && !outline.axes.contains(&Some(axis)));
    let mut others = Vec::from_iter(others.map(|axis| (group(&nest.axes[axis]), nest.axes[axis].clone())));
    others.sort_few_by_key(|(group, axis)| (*group, nest.pace(nest.destination(), axis).unsigned_abs()));
    let count = |group: usize| others.iter().filter(|own| own.0 == group).count();
    let (reduced, rows) = (3 + count(0), count(1));
    let sharing = others.iter().filter(|own| own.0 == 2).map(|own| own.1.len).product();
    let first = outline.axes.iter().flatten().map(|&axis| nest.axes[axis].clone());
    nest.axes = first.chain(others.into_iter().map(|own| own.1)).collect();
    if outline.axes[OUTER].is_none() {
        nest.bring(None, OUTER, true);
    }
    let mut end = reduced + rows;
    for axis in (reduced + 1..end).rev() {
        end -= usize::from(nest.merge_into_inner(axis));
    }
    if rows == 0 {
        nest.bring(None, end, false);
        end += 1;
    }
    ([3..reduced, reduced..end, end..nest.axes.len()], sharing)
}
