//! Estimates what the stages of a direct form cost where they run. The run time chooses among forms by that.

use super::Part;
use super::scope::Nest;
use crate::check::tree::Op;
use crate::lower::bounds::Bound;
use crate::lower::stage::{Element, Load, Position, Stage, Work};

/// A form with more stages than this would cost more to compile than it could save.
const MAX_PARTS: usize = 32;

/// A body that costs this much has a function in it, whose steps wait for each other unless they are vectors.
pub(super) const HEAVY: usize = 24;

/// A band is taken to be its range over this.
const BAND: usize = 16;

/// The instructions of a subscript that may leave its axis, and those that an inlined reduction is taken to have.
const LANDING: usize = 3;
const INNER_REDUCTION: usize = 24;
/// Those that could have run while the processor recovers from a branch that it did not expect.
const MISPREDICTED: usize = 24;

impl Nest<'_> {
    /// Whether a stage's body runs in each lane.
    fn is_in_lanes(&self, stage: &Stage) -> bool {
        self.varies(&stage.store.indices)
            || (self.shape.folds && self.shape.lane == stage.reduced.last().copied() && self.shape.lane.is_some())
    }

    /// Whether a subscript has to be compared with its axis in each step of the loop over an index.
    fn lands(&self, element: &Element, axis: usize, index: Option<usize>) -> bool {
        let (statement, position) = (self.statement, &element.subscripts[axis].0);
        index.is_some_and(|index| statement.indices_of(position).contains(&index))
            && !statement.limits.is_inside(statement.emitter.model, element.operand, axis, position)
    }

    /// A rough count of the instructions that an element takes in each step of the innermost loop.
    pub fn load_cost(&self, element: &Element) -> usize {
        let (statement, inner) = (self.statement, self.innermost());
        if !inner.is_some_and(|inner| element.indices.contains(&inner)) {
            return 0;
        }
        let inlined = |operand: &usize| {
            statement
                .inlined
                .get(operand)
                .map(|&n| &statement.stages[n])
                .map(|own| if own.reduced.is_empty() { own.cost() + own.loads.len() } else { INNER_REDUCTION })
        };
        let subscript = |(axis, (position, _)): (usize, &(Position, _))| match position {
            _ if !self.lands(element, axis, inner) => 0,
            Position::Gathered(table) => LANDING + inlined(table).unwrap_or(1),
            _ => LANDING,
        };
        // One that moves along another axis than its last may take a cache line at each step.
        let is_along = |last: &(Position, _)| inner.is_some_and(|inner| statement.indices_of(&last.0).contains(&inner));
        let load = if element.subscripts.last().is_some_and(is_along) { 1 } else { 3 };
        inlined(&element.operand)
            .unwrap_or_else(|| load + element.subscripts.iter().enumerate().map(subscript).sum::<usize>())
    }

    /// A rough count of the scalar instructions for each of a stage's values, in the current loops.
    pub fn scalar_cost(&self, stage: &Stage) -> usize {
        let lane = self.shape.lane.filter(|_| self.is_in_lanes(stage));
        // Other subscripts land further out, and a strip's affine ones once for all its lanes.
        let lands = |&(element, axis): &(&Element, usize)| {
            self.lands(element, axis, lane.or(self.innermost()))
                && self.lane_step(&element.subscripts[axis].0).is_none()
        };
        let subscripts =
            stage.elements().flat_map(|element| (0..element.subscripts.len()).map(move |axis| (element, axis)));
        let combining = match stage.work {
            Work::Reduce(_) | Work::Product(_) => 2,
            Work::Scatter(_) => 4,
            _ => 0,
        };
        let waits =
            if lane.is_none() && !stage.body.has_loop() && stage.cost() >= HEAVY { stage.cost() / 2 } else { 0 };
        let cost = stage.cost() + waits + stage.loads.len() + LANDING * subscripts.filter(lands).count() + combining;
        let spared = self.unfiltered(stage).map_or(0, |body| {
            stage.body.cost().saturating_sub(body.cost())
                + (0..stage.loads.len()).filter(|&n| !body.uses_load(n)).count()
        });
        let cost = cost - spared;
        if self.is_lazy(stage) { cost - (cost / 4).max(self.untaken(stage, cost) / 2) } else { cost }
    }

    /// How much less than its `cost` a body that is one branch takes, where that does not go to its costly side.
    fn untaken(&self, stage: &Stage, cost: usize) -> usize {
        let (Op::If, [test, ..]) = (&stage.body.op, &stage.body.args[..]) else { return 0 };
        let load = |(n, load): (usize, &Load)| match load {
            Load::Element(element) if test.uses_load(n) => self.load_cost(element),
            _ => 0,
        };
        cost.saturating_sub(test.cost() + stage.loads.iter().enumerate().map(load).sum::<usize>() + MISPREDICTED)
    }

    /// Notes that a stage runs in the current loops.
    pub fn add_part(&mut self, n: usize, cost: usize) -> Option<()> {
        let stage = &self.statement.stages[n];
        let (varies, mut loops) =
            (self.is_in_lanes(stage), Vec::from_iter(self.scopes.iter().filter_map(|own| own.index)));
        loops.retain(|&index| stage.ordered.iter().all(|own| own.index != index));
        if self.scopes.last().is_some_and(|own| own.is_lane) {
            loops.pop();
        }
        loops.sort_by_key(|&index| varies && self.shape.lane == Some(index));
        // One bound leaves a triangle, and two that face each other a band. A branch is taken half of the time.
        // A few taps are cut short only at the borders.
        let model = self.statement.emitter.model;
        let is_long = |own: &&Bound| !model.is_band(own.index);
        let bounds = Vec::from_iter(self.bounds(stage).filter(is_long));
        let faces = |own: &&Bound| bounds.iter().any(|other| own.faces(other));
        let is_halved = !bounds.is_empty() || self.scopes.iter().any(|own| own.is_branch);
        let thinning = if bounds.iter().any(faces) { BAND } else { 1 + usize::from(is_halved) };
        // A bound that moves from lane to lane is tested in each, on indices that fill twice the room of most values.
        let cost = if self.bounds(stage).count() < stage.bounds.len() { 2 * cost } else { cost };
        let limits = bounds.into_iter().cloned().collect();
        self.parts.push(Part { stage: n, loops, cost, thinning, limits, vectorises: varies && self.is_dense(stage) });
        (self.parts.len() <= MAX_PARTS).then_some(())
    }

    /// Whether a stage's accesses move from lane to lane only along their last axes, by constant steps. Its
    /// stores leave no gaps.
    fn is_dense(&self, stage: &Stage) -> bool {
        let mut stored = stage.elements().filter(|own| !self.statement.inlined.contains_key(&own.operand));
        stored.all(|element| {
            if std::ptr::eq(element, &stage.store) && self.stores_apart(stage) {
                return true;
            }
            let is_near = |step: i64| step.unsigned_abs() <= 1 || !std::ptr::eq(element, &stage.store);
            element.subscripts.iter().rev().enumerate().all(|(back, (position, _))| {
                !self.varies(&self.statement.indices_of(position))
                    || (back == 0 && self.lane_step(position).and_then(|own| own.constant()).is_some_and(is_near))
            })
        })
    }
}
