//! Plans a window that has weights of its own in each channel, with vectors across the channels.
//!
//! Both factors and the results then vary from lane to lane, so no matrix product is hidden in it. A task copies a
//! *patch* of each factor, with its boundaries resolved, to *pixels* that each hold two vectors of channels. Every
//! result and every tap is then at an offset that the plan can list. The gradient of the weights is the same sum, with
//! the taps as its results.

use super::blocking::even;
use super::tile_shapes::vector_lanes;
use super::window::{slides, slides_along};
use crate::base::{DType, Few, Mode};
use crate::ir::nest::{Axis, AxisKind, Nest, Port};
use crate::plan::Planner;
use crate::plan::cost::tile_work;
use crate::plan::roles::Roles;
use crate::plan::schedule::{Epilogue, Label, Loop, LoopAxis, Method};
use crate::plan::work::Work;

/// The vectors in a pixel.
pub(crate) const VECTORS: usize = 2;
/// The most pixels in the patches of a task.
const PIXELS: usize = 1024;
/// The fewest channels that are worth their vectors.
const FEWEST: usize = 8;
/// The most sets of weights for a channel. More make a matrix product.
const MOST_SETS: usize = 4;
/// Channels that lie apart are brought together only for rows shorter than this. Longer rows are vectors as they are.
const SHORT_ROW: usize = 40;
/// A sum with few results and that many terms is cut into up to this many parts, which threads can share. Each part is
/// read once for all its channels.
const PARTS: usize = 16;
const LONG: usize = 1 << 19;

/// One axis of a patch. Its `n`th position has `first + n * step` added to a form: an edge's, or else the port's.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub form: usize,
    pub first: isize,
    pub step: isize,
    pub len: usize,
}

/// The box of a port's elements that a task uses.
pub(crate) struct Patch {
    /// Densest first.
    pub spans: Vec<Span>,
    /// For each of the task's axes, the span that it moves along and by how many positions.
    moves: Vec<(usize, isize)>,
}

impl Patch {
    /// That of some axes, each of which moves at most one of the port's forms.
    fn new(nest: &Nest, port: &Port, axes: &[Axis]) -> Self {
        let edges = nest.edges_of(port);
        let mut spans = Vec::from_iter(edges.iter().map(|edge| Span { form: edge.form, first: 0, step: 1, len: 1 }));
        let (mut moves, mut order) = (vec![(0, 0); axes.len()], Vec::from_iter(0..axes.len()));
        order.sort_few_by_key(|&axis| axes[axis].steps[port.form].unsigned_abs());
        for n in order.into_iter().filter(|&n| nest.varies(port, &axes[n])) {
            let (axis, step) = (&axes[n], axes[n].steps[port.form]);
            // An axis joins a span if it leaves no gap in it, so a patch has no element that its operand lacks.
            let joins = |span: &Span| match span.form == port.form {
                true => step != 0 && step % span.step == 0 && (step / span.step).unsigned_abs() <= span.len,
                false => axis.steps[span.form] != 0,
            };
            let place = spans.iter().position(joins).unwrap_or_else(|| {
                spans.push(Span { form: port.form, first: 0, step: step.abs(), len: 1 });
                spans.len() - 1
            });
            let span = &mut spans[place];
            moves[n] = (place, axis.steps[span.form] / span.step);
            let reach = moves[n].1.saturating_mul(axis.len as isize - 1);
            span.first = span.first.wrapping_add(reach.min(0).wrapping_mul(span.step));
            span.len = span.len.saturating_add(reach.unsigned_abs());
        }
        let stride = |span: &Span| edges.iter().find(|own| own.form == span.form).map_or(span.step, |own| own.stride);
        let mut order = Vec::from_iter(0..spans.len());
        order.sort_few_by_key(|&n| (spans[n].len == 1, stride(&spans[n]).unsigned_abs()));
        moves.iter_mut().for_each(|own| own.0 = order.iter().position(|&n| n == own.0).unwrap_or(0));
        let point = Span { form: port.form, first: 0, step: 1, len: 1 };
        Self { spans: order.into_iter().map(|n| spans[n]).chain([point]).collect(), moves }
    }

    pub fn pixels(&self) -> usize {
        self.spans.iter().fold(1, |pixels, span| pixels.saturating_mul(span.len))
    }

    /// How many pixels on each position of the kept or the reduced axes is. The first starts from the task's corner.
    fn offsets(&self, axes: &[Axis], reduced: bool, from_corner: bool) -> Vec<isize> {
        let pitch = |span: usize| self.spans[..span].iter().map(|own| own.len as isize).product::<isize>();
        let corner = self.spans.iter().enumerate().map(|(n, span)| -span.first / span.step * pitch(n)).sum();
        let own = axes.iter().zip(&self.moves).filter(|own| own.0.is_reduced() == reduced);
        own.fold(vec![if from_corner { corner } else { 0 }], |inner, (axis, &(span, by))| {
            let step = by * pitch(span);
            (0..axis.len as isize).flat_map(|n| inner.iter().map(move |own| own + n * step)).collect()
        })
    }
}

/// The nest's first axis is the channels, the next are a task's own, and the rest are outside those. Its second port is
/// the windowed factor.
pub(crate) struct Depthwise {
    /// The number of a task's axes.
    pub inner: usize,
    /// The channels in a pixel.
    pub lanes: usize,
    /// That of each port.
    pub patches: [Patch; 3],
    /// The byte offset of the window of each pixel of results, and of each tap in both factors.
    pub windows: Vec<isize>,
    pub taps: Vec<[isize; 2]>,
    pub epilogue: Epilogue,
}

/// The windowed factor and the axis of the channels, if the nest suits.
fn find(nest: &Nest) -> Option<(usize, usize)> {
    let image = nest.ports[..2].iter().position(|port| slides(nest, port))?;
    let [weights, image] = [1 - image, image].map(|n| (n, &nest.ports[n]));
    let is_plain = |port: &Port| {
        let edges = nest.edges_of(port);
        let moved = |axis: &Axis| {
            edges.iter().map(|own| own.form).chain([port.form]).filter(|&own| axis.steps[own] != 0).count()
        };
        port.guard.is_none()
            && edges.iter().all(|edge| edge.table.is_none() && edge.mode != Mode::Checked)
            && nest.axes.iter().all(|axis| moved(axis) <= 1)
    };
    (nest.ports.iter().all(is_plain) && nest.destination().edges.is_empty()).then_some(())?;
    let kept = || (0..nest.axes.len()).filter(|&n| !nest.axes[n].is_reduced());
    let sets = kept().map(|n| &nest.axes[n]).filter(|axis| nest.varies(weights.1, axis) && !nest.varies(image.1, axis));
    let is_channel = |axis: &Axis| {
        axis.len >= FEWEST
            && !slides_along(nest, image.1, axis)
            && nest.sources().iter().all(|port| axis.steps[port.form] != 0)
    };
    let pace = |axis: &Axis| nest.pace(image.1, axis).unsigned_abs();
    let channels = kept().filter(|&n| is_channel(&nest.axes[n])).min_by_key(|&n| pace(&nest.axes[n]))?;
    let mut denser = nest.axes.iter().filter(|axis| (1..pace(&nest.axes[channels])).contains(&pace(axis)));
    let pays = sets.map(|axis| axis.len).product::<usize>() <= MOST_SETS && denser.all(|axis| axis.len < SHORT_ROW);
    pays.then_some((image.0, channels))
}

/// Puts the channels first, and then the axes along which windows overlap. Gives the number of those.
fn arrange(nest: &mut Nest, channels: usize) -> usize {
    let channels = nest.axes.remove(channels);
    let (weights, image) = (nest.ports[0].clone(), nest.ports[1].clone());
    let Patch { moves, .. } = Patch::new(nest, &image, &nest.axes);
    let mut axes = Vec::from_iter(std::mem::take(&mut nest.axes).into_iter().zip(&moves));
    let is_in_window = |span: usize| moves.iter().filter(|own| own.0 == span && own.1 != 0).count() > 1;
    let is_outer = |(axis, moved): &(Axis, &(usize, isize))| {
        moved.1 == 0 || !is_in_window(moved.0) || (!axis.is_reduced() && nest.varies(&weights, axis))
    };
    let pace =
        |axis: &Axis| nest.pace(if axis.is_reduced() { &image } else { nest.destination() }, axis).unsigned_abs();
    axes.sort_few_by_key(|own| (is_outer(own), pace(&own.0)));
    let inner = axes.iter().filter(|own| !is_outer(own)).count();
    nest.axes = [channels].into_iter().chain(axes.into_iter().map(|own| own.0)).collect();
    inner
}

/// The part of each of its axes that a task takes, so that its patches stay in cache and its lists are short.
fn chunks(nest: &Nest, inner: usize) -> Vec<LoopAxis> {
    let (whole, mut axes) = (&nest.axes[1..=inner], nest.axes[1..=inner].to_vec());
    let pixels = |axes: &[Axis]| {
        let taps = axes.iter().filter(|axis| axis.is_reduced()).map(|axis| axis.len).product();
        nest.ports.iter().map(|port| Patch::new(nest, port, axes).pixels()).fold(taps, usize::saturating_add) / 2
    };
    while pixels(&axes) > PIXELS {
        // Rows stay longer than columns, as memory is read along them.
        let weight = |&n: &usize| axes[n].len as f64 * (nest.spread(&axes[n]) as f64).powf(0.25);
        let longer = (0..inner).filter(|&n| axes[n].len > 1).max_by(|a, b| weight(a).total_cmp(&weight(b)));
        let n = longer.expect("single positions have few pixels");
        axes[n].len = even(whole[n].len, axes[n].len * 3 / 4, 1);
    }
    whole.iter().zip(axes).map(|(whole, own)| LoopAxis::new(whole.kind, whole.len, own.len, Vec::new())).collect()
}

/// A nest in the order of a plan's, and the number of a task's axes, if it is such a window.
fn arranged(nest: &Nest) -> Option<(Nest, usize)> {
    let mut nest = nest.ports[..2].iter().any(|port| slides(nest, port)).then(|| nest.clone())?;
    nest.sort_axes();
    nest.face_forwards();
    let (image, channels) = find(&nest)?;
    nest.ports.swap(image, 1);
    let inner = arrange(&mut nest, channels);
    let cut =
        nest.axes[1..].iter().zip(chunks(&nest, inner)).map(|(axis, cut)| Axis { len: cut.chunk, ..axis.clone() });
    let axes = Vec::from_iter(cut);
    // The taps of a dilated window would leave most of a patch unread.
    let is_used = Patch::new(&nest, &nest.ports[1], &axes).pixels() <= axes.iter().map(|axis| axis.len).product();
    (is_used && inner > 0).then_some((nest, inner))
}

impl Planner<'_> {
    /// Plans a product that is such a window, and gives any other back.
    pub(super) fn unless_depthwise(&mut self, work: Work, dtype: DType) -> Option<Work> {
        let Some((nest, inner)) = matches!(dtype, DType::F32 | DType::F64).then(|| arranged(&work.nest)).flatten()
        else {
            return Some(work);
        };
        let mut long = work.clone();
        let roles = Roles::assign(&mut long.nest, 0b10);
        self.unless_long(long, &roles)?;
        let (own, lanes) = (work.over(nest), VECTORS * vector_lanes(dtype, self.target.level.registers().0));

        let (nest, outer) = (&own.nest, inner + 1..own.nest.axes.len());
        let kept = outer.clone().map(|n| &nest.axes[n]).filter(|axis| !axis.is_reduced()).map(|axis| axis.len);
        let tasks = kept.product::<usize>() * nest.axes[0].len.div_ceil(lanes);
        let is_shared = tasks < PARTS && nest.volume() >= LONG;
        let Some(axis) = outer.rev().find(|&n| is_shared && nest.axes[n].is_reduced()) else {
            self.in_patches(own, inner, lanes);
            return None;
        };
        self.scoped(|planner| {
            let (partial, kept, count) = planner.totals(&own, None, None);
            let (mut nest, len) = (partial.clone(), partial.axes[axis].len);
            let parts = (1..=PARTS).rfind(|&parts| len.is_multiple_of(parts)).expect("one divides it");
            nest.split(axis, len / parts);
            let last = nest.axes.last_mut().expect("it has been split");
            (last.kind, last.steps[partial.destination().form]) = (AxisKind::Parallel, (count * dtype.size()) as isize);
            planner.in_patches(Work { epilogue: Epilogue::Store, ..own.over(nest) }, inner, lanes);
            planner.add_up(&own, partial, &kept, parts);
        });
        None
    }

    /// Plans an arranged nest, with a run for the whole chunks and one for each combination of short ones.
    fn in_patches(&mut self, work: Work, inner: usize, lanes: usize) {
        let (cuts, pixel) = (chunks(&work.nest, inner), (lanes * work.nest.destination().size) as isize);
        for (run, covered) in Loop::coverage(&cuts).into_iter().enumerate() {
            let (mut nest, mut epilogue) = (work.nest.clone(), work.epilogue);
            for ((axis, cut), range) in (1..).zip(&cuts).zip(covered) {
                if cut.kind == AxisKind::Reduce && range.start > 0 {
                    epilogue = Epilogue::Accumulate;
                }
                nest.restrict(axis, range.clone());
                if range.len() > cut.chunk {
                    nest.split(axis, cut.chunk);
                }
            }
            let mut outer = nest.axes.split_off(inner + 1);
            outer.sort_few_by_key(|axis| nest.pace(&nest.ports[1], axis).unsigned_abs());
            nest.axes.extend(outer);
            let axes = &nest.axes[1..=inner];
            let patches = [0, 1, 2].map(|port| Patch::new(&nest, &nest.ports[port], axes));
            let mut windows = vec![0; patches[2].pixels()];
            let [image, results] = [1, 2].map(|port| patches[port].offsets(axes, false, true));
            results.into_iter().zip(image).for_each(|(result, own)| windows[result as usize] = own * pixel);
            let [weights, image] = [0, 1].map(|port| patches[port].offsets(axes, true, port == 0));
            let taps = weights.into_iter().zip(image).map(|own| [own.0 * pixel, own.1 * pixel]).collect();
            let label = if run == 0 { Label::Kernel("window") } else { Label::Part("border") };
            let (threads, plan) =
                (self.threads(work_of(&nest)), Depthwise { inner, lanes, patches, windows, taps, epilogue });
            self.emit(work.over(nest), label, Method::Depthwise(Box::new(plan)), threads);
        }
    }
}

/// Each product loads a vector, and few taps share the copying of a pixel.
fn work_of(nest: &Nest) -> usize {
    tile_work(nest, nest.volume(), 6)
}
