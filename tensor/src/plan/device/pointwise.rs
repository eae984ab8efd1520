//! Runs elementwise stages in the kernel of the stage before them: as the epilogue of a product or a reduction, such as
//! a bias and an activation, or as the rest of a map.
//!
//! Their forms join that stage's nest, so they follow whatever a scheme does to its axes.

use std::rc::Rc;

use super::recipe::{Pointwise, PointwiseStage, Wire};
use super::registers::reached;
use super::rows::is_used_elsewhere;
use crate::base::DType;
use crate::ir::nest::{Axis, Edge, Flow, Nest, Port, Source};
use crate::ir::problem::Task;
use crate::ir::program::StageKind;
use crate::ir::ranges::Ranges;
use crate::plan::Planner;
use crate::plan::bind::Binder;
use crate::plan::fusion::Job;
use crate::plan::schedule::Epilogue;
use crate::plan::work::Work;

/// No stage joins a kernel that has this many forms, as each is an argument for every axis.
const MOST_FORMS: usize = 32;

/// The elementwise stages that a work has taken on.
pub(in crate::plan) struct Fused {
    pub(super) pointwise: Pointwise,
    /// The number of each in the program.
    pub(super) stages: Vec<usize>,
    /// Their inputs, and then their outputs. A map's nest has these too. A reduction's has only the last.
    pub(super) ports: Vec<Port>,
}

/// A work, and the stages that have joined it so far.
#[derive(Clone)]
struct Fusion {
    /// Its nest's ports are its sources.
    first: Work,
    inputs: Vec<Port>,
    /// Each destination, with the number of its latest value. That of the latest stage is last.
    written: Vec<(Port, usize)>,
    stages: Vec<(usize, PointwiseStage)>,
}

/// Whether two ports have the same element at each position.
fn coincide(nest: &Nest, [one, other]: [&Port; 2]) -> bool {
    let mut axes = nest.axes.iter().chain(&nest.outer).filter(|axis| axis.len > 1);
    matches!(one.source, Source::Elements(_))
        && one.source == other.source
        && [one, other].iter().all(|own| own.edges.is_empty() && own.guard.is_none() && own.flow != Flow::Fixed)
        && nest.origin[one.form] == nest.origin[other.form]
        && axes.all(|axis| axis.steps[one.form] == axis.steps[other.form])
}

/// Whether a job has fewer indices than an earlier one, as a function of a bias has, and can as well run before it.
fn can_precede(ranges: &Ranges<'_>, job: &Job, earlier: &Job) -> bool {
    job.stage.kept.len() < earlier.stage.kept.len()
        && !job.uses(ranges, earlier.store.operand)
        && !earlier.uses(ranges, job.store.operand)
}

impl Fusion {
    /// For each of its axes, the one of a map that reads what it has written in the same order, unless that is reduced
    /// or has one position.
    fn matching<'a>(&self, map: &'a Nest) -> Option<Vec<Option<&'a Axis>>> {
        let mut pairs = self.written.iter().flat_map(|(own, _)| map.ports.iter().map(move |port| (own, port)));
        pairs.find_map(|(own, port)| {
            (own.source == port.source).then_some(())?;
            let mut left = Vec::from_iter(map.axes.iter().filter(|axis| axis.len > 1));
            let matching = self.first.nest.axes.iter().map(|axis| {
                if axis.is_reduced() || axis.len == 1 {
                    return Some(None);
                }
                let is_same = |other: &&Axis| (other.len, other.steps[port.form]) == (axis.len, axis.steps[own.form]);
                left.iter().position(is_same).map(|place| Some(left.remove(place)))
            });
            matching.collect::<Option<_>>().filter(|_| left.is_empty())
        })
    }

    /// A map's port, with its forms in this nest.
    fn adopt(&mut self, map: &Nest, matching: &[Option<&Axis>], port: &Port) -> Port {
        let nest = &mut self.first.nest;
        let mut copy = |form: usize| {
            let own = nest.push_form(map.origin[form], |axis| matching[axis].map_or(0, |axis| axis.steps[form]));
            nest.outer.iter_mut().zip(&map.outer).for_each(|(axis, theirs)| axis.steps[own] = theirs.steps[form]);
            own
        };
        let form = copy(port.form);
        let edges = Vec::from_iter(map.edges_of(port).iter().map(|edge| Edge { form: copy(edge.form), ..*edge }));
        let first = nest.edges.len();
        nest.edges.extend(edges);
        Port { form, edges: first..nest.edges.len(), ..port.clone() }
    }

    /// Where a stage finds what a port reads.
    fn wire(&mut self, port: &Port) -> Wire {
        if let Some(&(_, value)) = self.written.iter().find(|own| coincide(&self.first.nest, [&own.0, port])) {
            return Wire::Value(value);
        }
        self.inputs.push(Port { flow: if port.flow == Flow::Update { Flow::Read } else { port.flow }, ..port.clone() });
        Wire::Input(self.inputs.len() - 1)
    }
}

impl Planner<'_> {
    /// Plans the first job with the elementwise ones that follow it, if there are any, after the small jobs between
    /// them. Gives how many it has taken.
    pub(super) fn launch_pointwise(&mut self, binder: &Binder<'_>, jobs: &[Job]) -> Option<usize> {
        let mut first = self.fusible(binder, jobs.first().filter(|_| jobs.len() > 1)?)?;
        // BLAS runs none of our code. But if its results have to be copied into place, that copy can.
        if let (Task::Product(dtype), 3) = (first.task, first.nest.ports.len())
            && self.arranged(&mut first.nest.clone(), dtype).is_some_and(|own| !own.1.packed[2])
        {
            return None;
        }
        let destination = first.nest.ports.pop().filter(|port| port.flow == Flow::Write)?;
        let stored = self.buffers[destination.operand()].dtype;
        let mut fusion = Fusion { first, inputs: Vec::new(), written: vec![(destination, 0)], stages: Vec::new() };
        let (mut members, mut hoisted, mut count) = (vec![jobs[0]], Vec::new(), 1);
        for (n, job) in jobs.iter().enumerate().skip(1) {
            if let Some(longer) = self.fusible(binder, job).and_then(|map| self.joined(fusion.clone(), &map)) {
                hoisted.extend(&jobs[count..n]);
                members.push(*job);
                (fusion, count) = (longer, n + 1);
            } else if !members.iter().all(|member| can_precede(binder.ranges, job, member)) {
                break;
            }
        }
        if fusion.stages.is_empty() {
            return None;
        }
        self.launch_all(binder, &hoisted);
        self.work(self.fused_work(fusion, stored, &|operand| is_used_elsewhere(binder.ranges, &members, operand)));
        Some(count)
    }

    /// A job's work, if that stores each of its values plainly.
    fn fusible(&self, binder: &Binder<'_>, job: &Job) -> Option<Work> {
        let is_plain = job.epilogue == Epilogue::Store && job.stage.mask.is_none() && job.stage.kind != StageKind::Fill;
        let work = is_plain.then(|| self.bind(binder, job))?;
        let suits = match work.task {
            Task::Copy | Task::Map => work.distinct.is_none(),
            Task::Reduce { .. } | Task::Product(_) => true,
            Task::Scan(_) | Task::Scatter(..) => false,
        };
        (suits && work.nest.volume() > 0 && work.nest.destination().edges.is_empty()).then_some(work)
    }

    /// A fusion with one more stage, if that is a map over its results.
    fn joined(&self, mut fusion: Fusion, map: &Work) -> Option<Fusion> {
        // Few of a reduction's threads have a result, and a body with a table may loop over that.
        let has_table = map.nest.ports.iter().any(|port| matches!(port.source, Source::Table(_)));
        let suits = map.reducer().is_none() && !(has_table && fusion.first.reducer().is_some());
        let matching = fusion.matching(&map.nest).filter(|_| suits && fusion.first.nest.origin.len() < MOST_FORMS)?;
        let mut ports = Vec::from_iter(map.nest.ports.iter().map(|port| fusion.adopt(&map.nest, &matching, port)));
        let parameters = ports.iter().filter(|port| port.flow != Flow::Write).map(|port| fusion.wire(port)).collect();
        let destination = Port { flow: Flow::Write, ..ports.pop()? };
        let (formula, stored) = (self.formula(map), self.buffers[destination.operand()].dtype);
        fusion.stages.push((map.stage, PointwiseStage { formula, parameters, stored }));
        fusion.written.retain(|own| !coincide(&fusion.first.nest, [&own.0, &destination]));
        fusion.written.push((destination, fusion.stages.len()));
        self.positions_are_independent(&fusion).then_some(fusion)
    }

    /// Whether each element that is written is reached only at that position, and so by one thread.
    fn positions_are_independent(&self, Fusion { first, inputs, written, .. }: &Fusion) -> bool {
        let nest = &first.nest;
        written.iter().all(|(own, _)| {
            let owner = self.allocation(own.operand()).owner;
            let meets = |port: &&Port| reached(nest, port).any(|operand| self.allocation(operand).owner == owner);
            let others = nest.ports.iter().chain(inputs).chain(written.iter().map(|own| &own.0));
            others.filter(meets).all(|port| coincide(nest, [own, port]))
                && (first.reducer().is_none() || !nest.ports.iter().any(|port| meets(&port)))
        })
    }

    /// A value is stored only if it is the last, if it `is_used_elsewhere`, or if the next step of a recurrence may load it.
    fn fused_work(&self, fusion: Fusion, stored: DType, is_used_elsewhere: &dyn Fn(usize) -> bool) -> Work {
        let Fusion { mut first, inputs, mut written, stages } = fusion;
        written.retain(|(own, value)| {
            let is_loaded = first.nest.ports.iter().chain(&inputs).any(|port| port.source == own.source);
            *value == stages.len() || is_loaded || is_used_elsewhere(own.operand())
        });
        let ((destinations, outputs), (numbers, stages)): ((Vec<_>, _), _) =
            (written.into_iter().unzip(), stages.into_iter().unzip());
        let pointwise = Pointwise { stored, inputs: inputs.len(), stages, outputs };
        let ports = [inputs, destinations].concat();
        first.nest.ports.extend_from_slice(&ports[if first.reducer().is_some() { ports.len() - 1 } else { 0 }..]);
        Work { fused: Some(Rc::new(Fused { pointwise, stages: numbers, ports })), ..first }
    }
}
