//! Finds the temporaries that can be cut into chunks along with a large one, and the jobs that make and read them.

use std::collections::BTreeMap;

use super::{Item, Survey};
use crate::ir::problem::Task;
use crate::ir::program::StageKind;
use crate::ir::ranges::Span;
use crate::plan::fusion::{Job, Touch};

pub(super) struct Region {
    /// The range of each axis that is cut.
    pub spans: Vec<Span>,
    /// The temporaries that have all those, each with its own axis for each.
    pub members: BTreeMap<usize, Vec<usize>>,
    /// The items that make or read them, each with its index along each.
    pub inside: BTreeMap<usize, Vec<usize>>,
    /// For each axis, the indices along it whose ranges direct forms and scatters read as they run.
    pub watched: Vec<Vec<usize>>,
}

/// Why some axes cannot be cut.
pub(super) enum Obstacle {
    /// This one has to stay whole.
    Axis(usize),
    /// This stage has to run in its staged form.
    Direct(usize),
    /// No axis can be.
    All,
}

impl Survey<'_> {
    /// The region around a temporary, with as many of its axes as can be cut.
    pub(super) fn region(&self, items: &[Item], seed: usize) -> Result<Region, Obstacle> {
        let mut axes = Vec::from_iter((0..self.ranges.rank(seed)).filter(|&axis| self.ranges.axis(seed, axis).len > 1));
        while !axes.is_empty() {
            match self.along(items, seed, &axes) {
                Err(Obstacle::Axis(axis)) => _ = axes.remove(axis),
                found => return found,
            }
        }
        Err(Obstacle::All)
    }

    fn along(&self, items: &[Item], seed: usize, axes: &[usize]) -> Result<Region, Obstacle> {
        let spans = axes.iter().map(|&axis| self.ranges.axis(seed, axis)).collect();
        let (members, watched) = ([(seed, axes.to_vec())].into(), vec![Vec::new(); axes.len()]);
        let (mut region, mut open) = (Region { spans, members, inside: BTreeMap::new(), watched }, vec![seed]);
        while let Some(member) = open.pop() {
            for (n, item) in items.iter().enumerate() {
                for touch in item.touches.iter().filter(|touch| touch.operand == member) {
                    let ([job], None) = (&item.jobs[..], &item.route) else { return Err(Obstacle::All) };
                    let indices = self.indices(&region, job, touch)?;
                    let known = region.inside.entry(n).or_insert_with(|| indices.clone());
                    if let Some(axis) = (0..axes.len()).find(|&axis| known[axis] != indices[axis]) {
                        return Err(Obstacle::Axis(axis));
                    }
                    for other in &item.touches {
                        if let Some(own) = self.axes_of(other, &indices)?
                            && !region.members.contains_key(&other.operand)
                        {
                            region.members.insert(other.operand, own);
                            open.push(other.operand);
                        }
                    }
                }
            }
        }
        region.inside.iter().try_for_each(|(&n, indices)| self.admit(&region, &items[n].jobs[0], indices))?;
        self.watch(items, &mut region).map(|()| region)
    }

    /// Lists the watched indices. Each has to be along one axis, and along none in any other job that watches.
    fn watch(&self, items: &[Item], Region { members, inside, watched, .. }: &mut Region) -> Result<(), Obstacle> {
        let all = || inside.iter().map(|(&n, indices)| (&items[n], &items[n].jobs[0], indices));
        let watchers = || all().filter(|own| own.1.is_direct || own.1.stage.kind == StageKind::Scatter);
        for (item, job, indices) in watchers() {
            // A direct form finds a temporary's chunk by the indices that define that.
            let held =
                item.touches.iter().filter(|_| job.is_direct).filter_map(|own| members.get_key_value(&own.operand));
            for (axis, all) in watched.iter_mut().enumerate() {
                all.push(indices[axis]);
                all.extend(held.clone().map(|(&member, axes)| self.ranges.program.operands[member].axes[axes[axis]]));
            }
        }
        let is_elsewhere = |axis: usize, index: usize| {
            watched[..axis].iter().any(|own| own.contains(&index))
                || watchers().any(|(_, job, indices)| indices[axis] != index && job.has_index(self.ranges, index))
        };
        match (0..watched.len()).find(|&axis| watched[axis].iter().any(|&index| is_elsewhere(axis, index))) {
            Some(axis) => Err(watchers()
                .find(|own| own.1.is_direct)
                .map_or(Obstacle::Axis(axis), |own| Obstacle::Direct(own.1.number))),
            None => Ok(()),
        }
    }

    /// A job's index along each axis, from its use of a member.
    fn indices(&self, region: &Region, job: &Job, touch: &Touch) -> Result<Vec<usize>, Obstacle> {
        let mut indices = Vec::new();
        for (n, &axis) in region.members[&touch.operand].iter().enumerate() {
            let index = touch.indices.get(axis).copied().flatten();
            let fits = |index: &usize| {
                let span = region.spans[n];
                self.ranges.spans[*index] == span && self.ranges.axis(touch.operand, axis) == span
            };
            let index = index.filter(fits).filter(|own| !indices.contains(own)).ok_or(Obstacle::Axis(n))?;
            if !job.stage.indices().any(|own| own == index) {
                return Err(if job.is_direct { Obstacle::Direct(job.number) } else { Obstacle::Axis(n) });
            }
            indices.push(index);
        }
        Ok(indices)
    }

    /// The axes along which a temporary has these indices, if it has them all. One that is too large to store, and lacks
    /// only some, keeps those whole.
    fn axes_of(&self, touch: &Touch, indices: &[usize]) -> Result<Option<Vec<usize>>, Obstacle> {
        let own = &self.ranges.program.operands[touch.operand];
        if !own.role.is_temporary() || own.zeroed {
            return Ok(None);
        }
        let is_part = indices.iter().filter(|&&index| touch.axis_of(index).is_some()).count() > 1;
        match indices.iter().position(|&index| touch.axis_of(index).is_none()) {
            None => Ok(indices.iter().map(|&index| touch.axis_of(index)).collect()),
            Some(axis) if is_part && self.is_too_large(touch.operand) => Err(Obstacle::Axis(axis)),
            Some(_) => Ok(None),
        }
    }

    /// Checks that a job can run a chunk at a time.
    fn admit(&self, region: &Region, job: &Job, indices: &[usize]) -> Result<(), Obstacle> {
        let is_member = region.members.contains_key(&job.store.operand);
        // A chunk is in cache, where a direct form gains only by doing without temporaries.
        let is_alone = self.ranges.program.units.iter().any(|own| own.stages == (job.number..job.number + 1));
        let is_plain = job.stage.mask.is_none() && job.stage.kind != StageKind::Scatter;
        if job.is_direct && !(is_member && is_plain && !(is_alone && job.stage.reduced.is_empty())) {
            return Err(Obstacle::Direct(job.number));
        }
        let stored = self.buffers[job.store.operand].dtype;
        let adds_up = match self.tasks[job.number] {
            _ if matches!(job.stage.kind, StageKind::CheckedMap | StageKind::Fill) => return Err(Obstacle::All),
            Task::Scatter(operator, dtype) => dtype == stored && !operator.keeps_order(dtype, self.checks),
            Task::Product(dtype) => dtype == stored && !(self.checks && dtype.is_integer()),
            Task::Reduce { reducer, .. } => {
                let dtype = reducer.identity.dtype;
                dtype == stored && !reducer.finds && !reducer.operator.keeps_order(dtype, self.checks)
            }
            _ => true,
        };
        let axis = indices.iter().position(|&index| !adds_up && !job.keeps(index));
        axis.map_or(Ok(()), |axis| Err(Obstacle::Axis(axis)))
    }
}
