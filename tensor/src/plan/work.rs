//! A nest that is yet to be given a method, and the rewrites that every target needs first.

use std::rc::Rc;

use super::Planner;
use super::bind::Crowding;
use super::buffer::Buffer;
use super::device::pointwise::Fused;
use super::pairing;
use super::pairing::{AxisSet, members};
use super::schedule::{Epilogue, Label, Method, Uses};
use crate::base::{DType, Few};
use crate::ir::formula::Reducer;
use crate::ir::nest::{Axis, AxisKind, Flow, Nest, Port, Source};
use crate::ir::problem::Task;
use crate::ir::ranges::is_countable;

#[derive(Clone)]
pub(super) struct Work {
    pub stage: usize,
    pub uses: Uses,
    pub task: Task,
    pub nest: Nest,
    /// A rough count of the body's vector instructions.
    pub cost: usize,
    pub epilogue: Epilogue,
    /// The first value of the reduced index, for reductions that give one.
    pub start: i64,
    /// The destination as the user wrote it, if only its data can show that no element is written twice.
    pub distinct: Option<&'static str>,
    pub crowding: Crowding,
    /// The elementwise stages that a device runs on each of its values.
    pub fused: Option<Rc<Fused>>,
}

impl Work {
    pub fn new(stage: usize, task: Task, nest: Nest, cost: usize) -> Self {
        let (uses, epilogue, crowding) = (Uses::Stage, Epilogue::Store, Crowding::default());
        Self { stage, uses, task, nest, cost, epilogue, start: 0, distinct: None, crowding, fused: None }
    }

    /// The same, on another nest, and so with nothing fused.
    pub fn over(&self, nest: Nest) -> Self {
        Self { nest, crowding: self.crowding.clone(), fused: None, ..*self }
    }

    /// Its reduction, if it has one.
    pub fn reducer(&self) -> Option<Reducer> {
        match self.task {
            Task::Reduce { reducer, .. } => Some(reducer),
            Task::Product(dtype) => Some(Reducer::dot(dtype)),
            _ => None,
        }
    }

    /// What a map is called.
    pub fn map_name(&self) -> &'static str {
        match &self.nest.edges[..] {
            [] if matches!(self.task, Task::Copy) => "copy",
            [] => "map",
            edges if edges.iter().any(|edge| edge.table.is_some()) => "gather",
            _ => "stencil",
        }
    }
}

impl Planner<'_> {
    pub(super) fn work(&mut self, mut work: Work) {
        let is_empty = |axis: &Axis| axis.len == 0 && !(axis.is_reduced() && work.reducer().is_some());
        if work.nest.axes.iter().any(is_empty) {
            return;
        }
        self.widen_sources(&mut work);
        match work.task {
            Task::Reduce { reducer, .. } if reducer.finds && work.nest.volume() == 0 => {
                return self.emit(work, Label::Kernel("reduce"), Method::NoCandidate, 1);
            }
            // With no terms, the factors beyond a pair do not matter.
            Task::Product(_) if work.nest.volume() == 0 => _ = work.nest.ports.drain(2..work.nest.ports.len() - 1),
            Task::Product(dtype) => match self.lone_factor(&work.nest, dtype) {
                Some(lone) => return self.scoped(|own| own.sum_alone(work, lone)),
                None if work.nest.ports.len() > 3 => return self.scoped(|own| own.chain(work, dtype)),
                None => {}
            },
            _ => {}
        }
        if self.target.device.is_some() { self.on_device(work) } else { self.on_cpu(work) }
    }

    /// Where there is no body to convert the sources, they are converted as they are read.
    pub(super) fn widen_sources(&self, work: &mut Work) {
        match work.task {
            Task::Product(dtype) => self.widen(&mut work.nest, |_| dtype),
            Task::Reduce { has_body: false, .. } => self.widen(&mut work.nest, DType::compute),
            _ => {}
        }
    }

    pub(super) fn widen(&self, nest: &mut Nest, to: impl Fn(DType) -> DType) {
        let sources = nest.ports.len() - 1;
        for port in nest.ports[..sources].iter_mut().filter(|port| port.flow == Flow::Read) {
            let from = self.buffers[port.operand()].dtype;
            port.widen = (from != to(from)).then(|| (from, to(from)));
        }
    }

    /// Copies a nest's source to its destination, one of which holds halves.
    pub(super) fn convert(&mut self, stage: usize, nest: Nest) {
        let [from, to] = [0, 1].map(|port| self.buffers[nest.ports[port].operand()].dtype);
        self.work(Work { uses: Uses::Conversion(from, to), ..Work::new(stage, Task::Map, nest, 8) });
    }

    /// Contracts three or more factors, two at a time.
    fn chain(&mut self, mut work: Work, dtype: DType) {
        let (nest, size) = (&mut work.nest, dtype.size());
        nest.sort_axes();
        let destination = nest.ports.pop().expect("every nest has a destination");
        let set = |test: &dyn Fn(usize) -> bool| {
            (0..nest.axes.len()).filter(|&axis| test(axis)).fold(0, |set: AxisSet, axis| set | 1 << axis)
        };
        let mut factors: Vec<AxisSet> =
            nest.ports.iter().map(|port| set(&|axis| nest.varies(port, &nest.axes[axis]))).collect();
        // An axis along which every factor is broadcast still has to be run.
        factors[0] |= set(&|axis| factors.iter().all(|factor| factor >> axis & 1 == 0));
        let lens: Vec<usize> = nest.axes.iter().map(|axis| axis.len).collect();
        let pairs = pairing::order(&factors, set(&|axis| !nest.axes[axis].is_reduced()), &lens);
        let volume = |axes: AxisSet| members(axes).fold(1usize, |volume, axis| volume.saturating_mul(lens[axis]));
        if !pairs.iter().all(|pair| is_countable(volume(pair.axes))) {
            self.uncountable = Some(work.stage);
            return;
        }
        // Each intermediate result has one reader, after which its memory serves for another.
        let (given, mut spare) = (factors.len(), Vec::new());
        for (n, pair) in pairs.iter().enumerate() {
            let nest = &mut work.nest;
            let (mut result, mut epilogue) = (destination.clone(), work.epilogue);
            if n + 1 < pairs.len() {
                // The result follows the larger factor's memory order, with the other's axes outside.
                let larger = pair.factors.into_iter().max_by_key(|&own| volume(factors[own])).expect("a pair has two");
                let (mut order, mut steps) = (Vec::from_iter(members(pair.kept)), vec![0; lens.len()]);
                order.sort_few_by_key(|&axis| {
                    nest.pace(&nest.ports[larger], &nest.axes[axis]).unsigned_abs().wrapping_sub(1)
                });
                let bytes = order.iter().fold(size, |step, &axis| {
                    steps[axis] = step as isize;
                    step.saturating_mul(lens[axis])
                });
                let operand = spare.pop().unwrap_or_else(|| self.temporary(dtype, 0));
                self.buffers[operand] = Buffer::flat(operand, dtype, volume(pair.kept));
                self.arena.add(operand, bytes, false);
                let port = nest.push_port(Flow::Read, Source::Elements(operand), size, |axis| steps[axis]);
                (result, epilogue) = (Port { flow: Flow::Write, ..port.clone() }, Epilogue::Store);
                factors.push(pair.kept);
            }
            spare.extend(pair.factors.into_iter().filter(|&own| own >= given).map(|own| nest.ports[own].operand()));
            let ports = pair.factors.iter().map(|&factor| nest.ports[factor].clone()).chain([result]).collect();
            let kind = |axis: usize| AxisKind::reduced_if(pair.kept >> axis & 1 == 0);
            let axes = members(pair.axes).map(|axis| Axis { kind: kind(axis), ..nest.axes[axis].clone() }).collect();
            let nest = Nest { axes, ports, ..nest.clone() };
            let fused = work.fused.clone().filter(|_| n + 1 == pairs.len());
            self.work(Work { epilogue, fused, ..work.over(nest) });
        }
    }
}
