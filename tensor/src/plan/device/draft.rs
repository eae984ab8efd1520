//! Splits an arranged nest into what decides its source, and the words and buffers of its launch.

use super::recipe::{ElementPort, KernelEdge, KernelPort, KernelStep, Recipe, SETTINGS, Scheme, Setting};
use crate::base::{DType, Few, Mode};
use crate::ir::formula::{Formula, Value};
use crate::ir::nest::{Axis, Edge, Flow, Nest, Port, Source};
use crate::ir::problem::{Allocation, Loops, Task, WIDEST_ACCESS};
use crate::ir::view::Usage;
use crate::plan::Planner;
use crate::plan::buffer::Buffer;
use crate::plan::schedule::{Label, Method, Run, Step, Uses};
use crate::plan::work::Work;

/// Up to this, 32 bits have room for an offset and for what a kernel adds to one.
const SHORT_OFFSET: usize = 1 << 30;

/// With this many positions, a kernel gains from knowing which of its steps are 0 and 1: its neighbouring accesses then
/// share their arithmetic. Smaller launches of all layouts share one kernel.
const LARGE: usize = 1 << 19;

/// Divides any number below 2^31 by `len`, as a product with its low half and a shift by its high half. It is Granlund
/// and Montgomery's, rounded up. With an empty axis, every quotient is zero.
fn reciprocal(len: usize) -> u64 {
    if !(1..=SHORT_OFFSET).contains(&len) {
        return 0;
    }
    let shift = 31 + len.next_power_of_two().ilog2();
    u64::from(shift) << 32 | (1u64 << shift).div_ceil(len as u64)
}

/// What only a call can add to a word, and the next if it is a value.
#[derive(Clone, Copy)]
pub(crate) enum Late {
    /// How many elements of this size an operand starts into its buffer.
    Offset(usize, usize),
    /// The value of an operand that is a scalar.
    Scalar(usize, DType),
    /// One of the call's fill values.
    Fill(usize, DType),
    /// One of the arguments of a stage's formula.
    Argument { stage: usize, n: usize },
    /// This many times the number of the current step along one of the ordered indices.
    Step { axis: usize, pace: isize },
}

/// One kernel, and all that it is launched with.
pub(crate) struct KernelLaunch {
    pub recipe: Recipe,
    pub groups: usize,
    pub words: Vec<u64>,
    /// Each with its word.
    pub late: Vec<(usize, Late)>,
    /// The operands whose buffers it takes.
    pub buffers: Vec<usize>,
    /// The elementwise stages that it runs after its own.
    pub fused: Vec<usize>,
}

/// One step of a launch.
#[derive(Clone)]
pub(super) struct Draft {
    pub step: KernelStep,
    pub arguments: LaunchArguments,
    /// Whether it is worth a kernel that has its layout in its source.
    is_large: bool,
}

#[derive(Clone, Default)]
pub(super) struct LaunchArguments {
    pub words: Vec<u64>,
    late: Vec<(usize, Late)>,
    /// Each operand, with whether it is written.
    pub buffers: Vec<(usize, bool)>,
    long: bool,
    fused: Vec<usize>,
}

impl Draft {
    pub fn set(&mut self, setting: Setting, value: impl TryInto<u64>) -> &mut Self {
        let (word, value) = (setting.word(), value.try_into().ok().expect("a setting fits a word"));
        self.arguments.words[word] = value;
        if self.is_large && setting.is_layout() {
            self.step.constants.push((word as u16, value as u8));
            self.step.constants.sort_few_by_key(|&own| own);
        }
        self
    }
}

/// Axes that a kernel walks as one, innermost first.
#[derive(Clone, Copy)]
pub(super) struct AxisGroup<'a> {
    axes: &'a [Axis],
    room: usize,
}

impl<'a> AxisGroup<'a> {
    pub fn one(axis: &'a Axis) -> Self {
        Self { axes: std::slice::from_ref(axis), room: 1 }
    }

    /// Spare room lets most shapes and layouts share a kernel.
    pub fn of(axes: &'a [Axis]) -> Self {
        Self { axes, room: axes.len().next_power_of_two().max(2) }
    }

    /// For an inner loop. Spare room would put a branch before each of its loads, so one axis gets none.
    pub fn tight(axes: &'a [Axis]) -> Self {
        Self { axes, room: axes.len().next_power_of_two() }
    }

    pub fn len(&self) -> usize {
        self.axes.iter().fold(1, |len, axis| len.saturating_mul(axis.len))
    }
}

/// A form of the nest, which the kernel has in elements of `size` bytes, from the start of the operand's buffer.
struct KernelForm {
    number: usize,
    size: isize,
    operand: Option<usize>,
}

impl LaunchArguments {
    fn value(&mut self, late: Option<Late>) {
        self.late.extend(late.map(|late| (self.words.len(), late)));
        self.words.extend([0; 2]);
    }

    fn axis(&mut self, start: i64, len: usize, stride: isize, size: usize) {
        self.words.extend([start as u64, len as u64, if len > 1 { (stride / size as isize) as u64 } else { 0 }]);
        self.long |= len > SHORT_OFFSET;
    }

    fn append(&mut self, other: &Self) {
        self.late.extend(other.late.iter().map(|&(word, late)| (word + self.words.len(), late)));
        self.words.extend(&other.words);
        self.buffers.extend(&other.buffers);
        self.long |= other.long;
        self.fused.extend(&other.fused);
    }
}

impl Planner<'_> {
    /// The buffer that an operand lies in. What the call allocates has its own.
    pub(super) fn allocation(&self, operand: usize) -> Allocation {
        match self.problem.operands.get(operand) {
            Some(view) if view.usage != Usage::New => self.problem.allocations[operand],
            _ => Allocation { owner: operand, bytes: self.buffers[operand].bytes(), misalignment: 0 },
        }
    }

    /// Whether a port is dense along a nest's first axis, with each run of `width` there aligned for one access, wherever
    /// it is along the others and those `around` them.
    pub(super) fn has_wide_accesses(&self, nest: &Nest, port: &Port, width: usize, around: &[Axis]) -> bool {
        let (inner, bytes) = (&nest.axes[0], WIDEST_ACCESS.min(width * port.size));
        let is_whole = |step: isize| step.unsigned_abs().is_multiple_of(bytes);
        let others = nest.axes[1..].iter().chain(around).filter(|axis| axis.len > 1);
        (inner.len == 1 || inner.steps[port.form] == port.size as isize)
            && is_whole(nest.origin[port.form].wrapping_add_unsigned(self.allocation(port.operand()).misalignment))
            && others.chain(&nest.outer).all(|axis| is_whole(axis.steps[port.form]))
            && nest.edges_of(port).iter().all(|edge| inner.steps[edge.form] == 0 && is_whole(edge.stride))
    }

    /// The words that a kernel has room for. One is kept for the fault log.
    pub(super) fn argument_words(&self) -> usize {
        self.target.device.expect("the plan is a device's").argument_words
    }

    /// Adds a port's forms, and its buffers and words.
    fn port(&self, nest: &Nest, port: &Port, forms: &mut Vec<KernelForm>, all: &mut LaunchArguments) -> KernelPort {
        let operand = match port.source {
            Source::Index => {
                forms.push(KernelForm { number: port.form, size: 1, operand: None });
                return KernelPort::Index;
            }
            Source::Bounds(index) => {
                let Loops::Program(ranges, _) = self.problem.loops else { unreachable!("only a program has indices") };
                all.words.extend([ranges.spans[index].start as u64, ranges.spans[index].len as u64]);
                return KernelPort::Bounds;
            }
            Source::Table(operand) => {
                let Buffer { dtype, ref axes, .. } = self.buffers[operand];
                all.buffers.push((operand, false));
                all.late.push((all.words.len(), Late::Offset(operand, dtype.size())));
                all.words.push(0);
                axes.iter().for_each(|axis| all.axis(axis.span.start, axis.span.len, axis.stride, dtype.size()));
                return KernelPort::Table { stored: dtype, rank: axes.len() };
            }
            Source::Elements(operand) => operand,
        };
        let (stored, written) = (self.buffers[operand].dtype, port.flow.writes());
        if port.flow == Flow::Fixed {
            all.value(Some(Late::Scalar(operand, stored)));
            return KernelPort::Scalar(stored);
        }
        all.buffers.push((operand, written));
        forms.push(KernelForm { number: port.form, size: stored.size() as isize, operand: Some(operand) });
        let edge = |&Edge { form, table, mode, len, stride, site }: &Edge| {
            all.buffers.extend(table.map(|table| (table, false)));
            forms.push(KernelForm { number: form, size: if table.is_some() { 8 } else { 1 }, operand: table });
            all.axis(site.position, len, stride, stored.size());
            let may_miss = mode == Mode::Checked || (len == 0 && mode != Mode::Pad);
            KernelEdge { mode, gathered: table.is_some(), site: may_miss.then_some((site.text, site.axis)) }
        };
        let edges: Vec<_> = nest.edges_of(port).iter().map(edge).collect();
        if !edges.is_empty() {
            all.value(port.fill.map(|fill| Late::Fill(fill, stored)));
        }
        let (value, guarded) = (port.widen.map_or(stored.compute(), |(_, to)| to), port.guard.is_some());
        KernelPort::Element(ElementPort { stored, value, read: port.flow != Flow::Write, written, guarded, edges })
    }

    /// What a kernel computes at each of a work's positions.
    pub(super) fn formula(&self, work: &Work) -> Formula {
        match (work.uses, work.task) {
            (Uses::Zeros, _) => {
                Formula::constant(Value::zero(self.buffers[work.nest.ports[0].operand()].dtype.compute()))
            }
            (Uses::Conversion(..), _) | (_, Task::Copy | Task::Scan(_)) => Formula::copy(),
            (_, Task::Product(_)) => Formula::pair(),
            _ => self.problem.formulas[work.stage].clone(),
        }
    }

    /// Lays out the words as [`KernelStep`] says. The caller adds the settings, and the buffers of any partial results.
    pub(super) fn draft(&self, work: &Work, scheme: Scheme, sides: &[AxisGroup<'_>]) -> Draft {
        let (nest, mut forms, mut of_ports) = (&work.nest, Vec::new(), LaunchArguments::default());
        let ports = match (&work.fused, work.reducer()) {
            (Some(fused), Some(_)) => nest.sources().iter().chain(&fused.ports),
            _ => nest.ports.iter().chain(&[]),
        };
        let ports = ports.map(|port| self.port(nest, port, &mut forms, &mut of_ports)).collect();
        let mut all = LaunchArguments { words: vec![0; SETTINGS], ..LaunchArguments::default() };
        let step = |form: &KernelForm, axis: &Axis| if axis.len > 1 { axis.steps[form.number] / form.size } else { 0 };
        for form in &forms {
            let origin = nest.origin[form.number] / form.size;
            all.late.extend(form.operand.map(|operand| (all.words.len(), Late::Offset(operand, form.size as usize))));
            let serial = nest.outer.iter().take(self.serial.len());
            let paces = serial.clone().enumerate().map(|(axis, own)| Late::Step { axis, pace: step(form, own) });
            all.late.extend(paces.map(|late| (all.words.len(), late)));
            all.words.push(origin as u64);
            // An operand's offsets are inside its buffer, whose size is looked at below.
            let ends = sides
                .iter()
                .flat_map(|side| side.axes)
                .chain(serial)
                .map(|axis| step(form, axis).unsigned_abs().saturating_mul(axis.len));
            all.long |= ends.fold(origin.unsigned_abs(), usize::saturating_add) > SHORT_OFFSET;
        }
        for side in sides {
            all.words.push(side.len() as u64);
            for n in 0..side.room {
                // A kernel divides by an axis's length, so a spare one has one position.
                let (axis, len) = (side.axes.get(n), side.axes.get(n).map_or(1, |axis| axis.len));
                all.words.push(len as u64);
                all.words.extend(forms.iter().map(|form| axis.map_or(0, |axis| step(form, axis)) as u64));
                all.words.extend((n + 1 < side.room).then(|| reciprocal(len)));
            }
            all.long |= side.len() > SHORT_OFFSET;
        }
        all.append(&of_ports);
        let elements = |operand: usize| self.allocation(operand).bytes / self.buffers[operand].dtype.size();
        all.long |= all.buffers.iter().any(|&(operand, _)| elements(operand) >= SHORT_OFFSET);
        let formula = self.formula(work);
        for n in 0..formula.arguments.len() {
            all.value((work.uses == Uses::Stage).then_some(Late::Argument { stage: work.stage, n }));
        }
        for (own, &stage) in work.fused.iter().flat_map(|own| own.pointwise.stages.iter().zip(&own.stages)) {
            (0..own.formula.arguments.len()).for_each(|n| all.value(Some(Late::Argument { stage, n })));
            all.fused.push(stage);
        }
        let pointwise = work.fused.as_ref().map(|own| own.pointwise.clone());
        let (rooms, constants) = (sides.iter().map(|side| side.room).collect(), Vec::new());
        let mut step = KernelStep { scheme, formula, ports, sides: rooms, pointwise, constants };
        debug_assert_eq!(all.words.len(), step.words());
        let positions = sides.iter().map(AxisGroup::len).fold(1, usize::saturating_mul);
        let least = if self.target.overrides.eager { 1 } else { LARGE };
        let is_large = positions >= least && !matches!(scheme, Scheme::Dense(_));
        let words = step.layout_words().filter(|&word| is_large && all.words[word] <= 1);
        step.constants = words.filter_map(|word| Some((word.try_into().ok()?, all.words[word] as u8))).collect();
        Draft { step, arguments: all, is_large }
    }

    /// Adds a kernel of these steps, which `explain!` calls `name`.
    pub(super) fn launch(&mut self, work: &Work, name: &'static str, drafts: &[Draft], groups: usize) {
        self.queue(work, name, self.assemble(drafts, groups));
    }

    /// A kernel of these steps.
    pub(super) fn assemble(&self, drafts: &[Draft], groups: usize) -> KernelLaunch {
        // The first word is the launch's number in the fault log.
        let mut all = LaunchArguments { words: vec![0], ..LaunchArguments::default() };
        drafts.iter().for_each(|draft| all.append(&draft.arguments));
        let LaunchArguments { words, late, buffers, long, fused } = all;
        let is_shared = |&(operand, _): &(usize, bool)| {
            let mut same =
                buffers.iter().filter(|other| self.allocation(other.0).owner == self.allocation(operand).owner);
            same.clone().count() > 1 && same.any(|other| other.1)
        };
        // These gain nothing from knowing otherwise, so they have one kernel for every case.
        let assumes_so = matches!(drafts[0].step.scheme, Scheme::Dense(_) | Scheme::Runs { .. } | Scheme::Scan(..));
        let recipe = Recipe {
            steps: drafts.iter().map(|own| own.step.clone()).collect(),
            stepping: None,
            long,
            aliased: buffers.iter().map(|own| assumes_so || is_shared(own)).collect(),
            spilled: words.len() + buffers.len() >= self.argument_words(),
            condition: None,
            registers: None,
        };
        KernelLaunch { recipe, groups, words, late, buffers: buffers.iter().map(|own| own.0).collect(), fused }
    }

    pub(super) fn queue(&mut self, work: &Work, name: &'static str, launch: KernelLaunch) {
        let (stage, uses, label, method) =
            (work.stage, Uses::Stage, Label::Kernel(name), Method::Launch(Box::new(launch)));
        self.steps.push(Step::Run(Run { stage, uses, nest: Nest::default(), label, method, threads: 1 }));
    }
}

#[cfg(test)]
mod tests {
    use super::{SHORT_OFFSET, reciprocal};

    #[test]
    fn a_reciprocal_divides_exactly() {
        let (mut rng, top) = (fastrand::Rng::with_seed(0), i32::MAX as usize);
        let near_powers = (1..30).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
        for len in
            (1..2000).chain(near_powers).chain([SHORT_OFFSET]).chain((0..2000).map(|_| rng.usize(1..SHORT_OFFSET)))
        {
            let word = reciprocal(len);
            for at in [0, len - 1, len, top / len * len - 1, top / len * len, top] {
                assert_eq!((at as u64 * u64::from(word as u32)) >> (word >> 32), (at / len) as u64, "{at} / {len}");
            }
        }
    }
}
