//! Guesses from the subscripts which variants of a direct form are worth compiling.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Lanewise, Statement, Unrolled};
use crate::check::tree::{Expr, Mode, Op};
use crate::lower::shift::Shift;
use crate::lower::stage::{Element, Load, Position, Stage, Work};

/// The lengths that loops are unrolled for.
pub(super) const SHORT: [usize; 3] = [2, 3, 4];
/// Beyond these, unrolling would cost more to compile than it could save.
const MAX_SHORT_INDICES: usize = 4;
const MAX_UNROLLED_COST: usize = 200;
const MAX_DENSE_NODES: usize = 40;

/// The operands whose strides a variant knows, each with a count. That many last axes are short, and they and the axis
/// before them are dense.
pub type Packed = BTreeMap<usize, usize>;

/// What a nest may take for granted.
#[derive(Clone, Default)]
pub(super) struct Shape {
    /// The indices that have the short length, where there is one.
    pub short: Vec<usize>,
    pub packed: Packed,
    /// Whether its variant knows only strides.
    pub is_dense: bool,
    /// The index that runs in strips, and whether those are rows of a scatter.
    pub lane: Option<usize>,
    pub by_rows: bool,
    /// Whether reductions run in strips of their own last index instead.
    pub folds: bool,
}

impl Shape {
    pub fn unrolled(own: &Unrolled) -> Self {
        Self {
            short: own.indices.clone(),
            packed: own.packed.clone(),
            is_dense: own.indices.is_empty(),
            ..Self::default()
        }
    }

    pub fn lanewise(own: &Lanewise) -> Self {
        let (packed, lane) = (own.packed.clone(), Some(own.index).filter(|_| !own.folds));
        Self { packed, lane, by_rows: own.by_rows, folds: own.folds, ..Self::default() }
    }
}

impl Element {
    /// Whether some subscript may have to be checked or landed where it is used.
    fn is_irregular(&self) -> bool {
        self.conditional || self.subscripts.iter().any(|own| !matches!(own, (Position::Affine(_), Mode::Checked)))
    }
}

impl<'a> Statement<'a> {
    /// A root, and the stages that are inlined into it.
    pub(super) fn members(&self, root: usize) -> Vec<&'a Stage> {
        let mut members = vec![&self.stages[root]];
        for (&operand, &n) in self.inlined.iter().rev() {
            if members.iter().any(|own| own.reads(operand) || own.elements().any(|own| own.gathers_by(operand))) {
                members.push(&self.stages[n]);
            }
        }
        members
    }

    /// Their accesses to memory.
    fn elements(&self, root: usize) -> Vec<&'a Element> {
        let all = self.members(root).into_iter().flat_map(Stage::elements);
        all.filter(|element| !self.inlined.contains_key(&element.operand)).collect()
    }

    /// The indices that a subscript depends on.
    pub(super) fn indices_of(&self, position: &Position) -> BTreeSet<usize> {
        match position {
            Position::Affine(affine) => affine.terms.keys().copied().collect(),
            &Position::Gathered(table) => self.emitter.model.operands[table].axes.iter().copied().collect(),
            Position::Computed => BTreeSet::new(),
        }
    }

    /// What a gathered subscript is, if it is an affine one that is moved by an element that can always be loaded.
    pub(super) fn shift(&self, position: &Position) -> Option<&'a Shift> {
        let Position::Gathered(table) = position else { return None };
        self.stages[*self.inlined.get(table)?].shift.as_ref().filter(|Shift { by, .. }| {
            let mut subscripts = by.subscripts.iter().enumerate();
            subscripts.all(|(axis, own)| self.limits.is_inside(self.emitter.model, by.operand, axis, &own.0))
        })
    }

    /// How far a subscript moves with an index, if it does, and by the same each time.
    pub(super) fn step_of<'p>(&'p self, position: &'p Position, index: usize) -> Option<&'p Expr> {
        match position {
            Position::Affine(affine) => affine.terms.get(&index),
            _ => self.shift(position).filter(|own| !own.by.indices.contains(&index))?.affine.terms.get(&index),
        }
    }

    /// The operands that some elements step through along their last axes, as an index moves.
    pub(super) fn along(&self, elements: impl IntoIterator<Item = &'a Element>, index: usize) -> Packed {
        let is_along =
            |own: &&'a Element| own.subscripts.last().is_some_and(|last| self.step_of(&last.0, index).is_some());
        elements
            .into_iter()
            .filter(is_along)
            .filter(|own| !self.inlined.contains_key(&own.operand))
            .map(|own| (own.operand, 0))
            .collect()
    }

    /// The index along which a reduction can run in strips, unless the text shows that it is short.
    pub(super) fn folded(&self, stage: &Stage) -> Option<usize> {
        let is_long = |&index: &usize| {
            self.emitter.model.constant_range(index).is_none_or(|own| own[1] > own[0].saturating_add(8))
        };
        let finds = matches!(&stage.work, Work::Reduce(own) if own.gives_position());
        stage.reduced.last().copied().filter(is_long).filter(|_| !finds && !stage.body.has_loop())
    }

    /// The shape in which a root of a recurrence's step vectorises: along its destination, or else its reductions.
    pub(super) fn vectorised(&self, root: usize) -> Option<Shape> {
        if !self.stages[root].kept.is_empty() {
            return self.strips(root).as_ref().map(Shape::lanewise);
        }
        let indices = Vec::from_iter(self.members(root).into_iter().filter_map(|own| self.folded(own)));
        let packed = indices.iter().flat_map(|&index| self.along(self.elements(root), index)).collect();
        (!indices.is_empty()).then_some(Shape { packed, folds: true, ..Shape::default() })
    }

    /// The index that a subscript depends on, if there is just one.
    fn lone_index(&self, (position, _): &(Position, Mode)) -> Option<usize> {
        let indices = self.indices_of(position);
        indices.first().copied().filter(|_| indices.len() == 1)
    }

    /// The loops of a root, outermost first. Writes that may collide keep their order. Others follow the destination's
    /// axes, except that the indices of inlined reductions come first, which keeps those from being repeated.
    pub(super) fn loops(&self, root: usize) -> Vec<usize> {
        let (stage, mut loops) = (&self.stages[root], self.stages[root].kept.clone());
        if !matches!(stage.work, Work::Scatter(_)) {
            loops.sort_by_key(|index| {
                let inlined = self.inlined.values().map(|&own| &self.stages[own]);
                let reductions = inlined.filter(|own| !own.reduced.is_empty() && own.kept.contains(index)).count();
                let axis = stage.store.affines().filter(|own| own.1.terms.contains_key(index)).map(|own| own.0).max();
                (Reverse(reductions), axis)
            });
        }
        loops
    }

    /// The last axes of matrices hold coordinates, channels and the like.
    pub(super) fn unrolled(&self, root: usize) -> Option<Unrolled> {
        let (members, elements, stage) = (self.members(root), self.elements(root), &self.stages[root]);
        let axes_of = |index: usize| {
            let axes =
                elements.iter().flat_map(|own| own.subscripts.iter().enumerate().map(move |axis| (own.operand, axis)));
            let axes = axes.filter(|(_, (_, own))| self.indices_of(&own.0).contains(&index));
            Vec::from_iter(axes.map(|(operand, (axis, own))| (operand, axis, self.lone_index(own).is_some())))
        };
        // One that shares an axis with the outermost is as long as that.
        let outermost = self.loops(root).first().map_or(Vec::new(), |&index| axes_of(index));
        let may_be_short = |&index: &usize| {
            axes_of(index).iter().all(|own| own.2 && !outermost.contains(own))
                && stage.ordered.iter().all(|own| own.index != index)
                && self
                    .emitter
                    .model
                    .constant_range(index)
                    .is_none_or(|[start, end]| start == 0 && SHORT.contains(&(end as usize)))
        };
        let last = elements
            .iter()
            .filter(|own| own.subscripts.len() > 1)
            .filter_map(|own| Some((own, self.lone_index(own.subscripts.last()?)?)));
        // The destination's last axis may be one of an image, which has its channels after that.
        let is_pixel = |index: usize| {
            let beside = |own: &&&Element| own.operand != stage.store.operand && own.indices.contains(&index);
            elements.iter().filter(beside).any(|own| outermost.iter().any(|axis| axis.0 == own.operand))
        };
        let last = last.filter(|(own, index)| own.operand != stage.store.operand || !is_pixel(*index));
        let short = BTreeSet::from_iter(last.map(|own| own.1).filter(may_be_short));
        // The staged form does well enough by short rows alone, and by a product of two matrices unless it turns points.
        let is_batch = short.len() > 1 && elements.iter().any(|own| own.subscripts.len() > 2);
        let is_nested = members[1..].iter().any(|stage| stage.reduced.iter().any(|own| short.contains(own)));
        let gains = !short.is_empty() && (is_batch || is_nested || elements.iter().any(|own| own.is_irregular()));
        let turns_points = short.len() == 2 && matches!(stage.work, Work::Product(_)) && elements.len() == 3;
        let suits = |&len: &usize| {
            short.iter().all(|&index| self.emitter.model.constant_range(index).is_none_or(|own| own[1] == len as i64))
        };
        let (lens, cost) = (
            Vec::from_iter(SHORT.into_iter().filter(suits).filter(|&len| gains || (turns_points && len == 3))),
            members.iter().map(|own| own.cost()).sum::<usize>(),
        );
        if short.len() > MAX_SHORT_INDICES || cost > MAX_UNROLLED_COST || lens.is_empty() {
            return None;
        }
        let mut packed = Packed::new();
        for element in &elements {
            let is_short = |own: &&(Position, Mode)| self.lone_index(own).is_some_and(|index| short.contains(&index));
            let count = element.subscripts.iter().rev().take_while(is_short).count();
            packed.entry(element.operand).and_modify(|own| *own = count.max(*own)).or_insert(count);
        }
        packed.retain(|_, count| *count > 0);
        Some(Unrolled { indices: short.into_iter().collect(), lens, packed })
    }

    /// The same with no short index, for a small body that gathers. Strides would take a third of its instructions.
    pub(super) fn dense(&self, root: usize) -> Option<Unrolled> {
        let (members, elements) = (self.members(root), self.elements(root));
        let tables = members.iter().flat_map(|own| &own.loads).filter_map(|load| match *load {
            Load::Table(operand, 1..) => Some(operand),
            _ => None,
        });
        let mut packed = Packed::from_iter(tables.map(|own| (own, 0)));
        let is_gathered = |own: &&Element| matches!(own.subscripts.last(), Some((Position::Gathered(_), _)));
        let mut nodes = 0;
        members.iter().for_each(|own| own.body.visit(&mut |_| nodes += 1));
        let gathers = !packed.is_empty() || elements.iter().any(is_gathered);
        packed.extend(elements.iter().filter(|own| !own.subscripts.is_empty()).map(|own| (own.operand, 0)));
        let suits = gathers && nodes <= MAX_DENSE_NODES && self.stages[root].ordered.is_empty();
        suits.then_some(Unrolled { indices: Vec::new(), lens: vec![1], packed })
    }

    /// The variant in strips, if the staged form would not do as well.
    pub(super) fn lanewise(&self, root: usize) -> Option<Lanewise> {
        let (members, elements, stage) = (self.members(root), self.elements(root), &self.stages[root]);
        let strips @ Lanewise { index, .. } = self.strips(root)?;
        // The staged form vectorises what has none of these, and does it for every layout.
        let is_outer = elements.iter().any(|own| !own.indices.is_empty() && !own.indices.contains(&index));
        let has_loops = members.iter().any(|own| own.body.has_loop() || !own.bounds.is_empty());
        let is_fixed = |&index: &usize| self.emitter.model.constant_range(index).is_some();
        let counts_taps = members.iter().any(|own| {
            own.reduced.iter().all(is_fixed)
                && own.loads.iter().any(|load| matches!(load, Load::Index(index) if own.reduced.contains(index)))
        });
        // A single row has its boundaries only at its two ends.
        let is_row = members.len() == 1 && stage.kept.len() == 1 && stage.reduced.is_empty();
        let is_irregular = elements.iter().any(|own| if is_row { own.conditional } else { own.is_irregular() });
        let is_scatter = matches!(stage.work, Work::Scatter(_));
        let picks_rows =
            matches!(stage.body.peeled().op, Op::Match(_)) && stage.body.looks_up() && stage.kept.len() > 1;
        (is_scatter || picks_rows || has_loops || counts_taps || is_irregular || (stage.updates && is_outer))
            .then_some(strips)
    }

    /// The same along the terms of a triangular or a banded reduction. The staged form would visit the whole rectangle.
    pub(super) fn folding(&self, root: usize) -> Option<Lanewise> {
        let members = self.members(root);
        // The parts of a `mean` or of a `logsumexp` share their index.
        let mut folded = members.iter().filter_map(|own| Some((own, self.folded(own)?)));
        let (stage, index) = folded.next().filter(|own| !self.emitter.model.is_band(own.1))?;
        folded.all(|own| own.1 == index).then_some(())?;
        let packed = self.along(self.elements(root), index);
        (!stage.bounds.is_empty() && stage.ordered.is_empty()).then_some(Lanewise {
            index,
            packed,
            parts: Vec::new(),
            by_rows: false,
            folds: true,
        })
    }

    /// Strips run along the destination's last axis.
    pub(super) fn strips(&self, root: usize) -> Option<Lanewise> {
        let (members, elements, stage) = (self.members(root), self.elements(root), &self.stages[root]);
        let (last, others) = stage.store.subscripts.split_last()?;
        let along = self.indices_of(&last.0);
        let index = self.loops(root).into_iter().rfind(|own| along.contains(own))?;
        let is_scatter = matches!(stage.work, Work::Scatter(_));
        let by_rows = is_scatter
            && matches!(last, (Position::Affine(affine), Mode::Checked) if affine.bare().is_some())
            && !others.iter().any(|own| self.indices_of(&own.0).contains(&index));
        if is_scatter && !by_rows && stage.kept.last() != Some(&index) {
            return None;
        }
        let mut packed = self.along(elements, index);
        for load in members.iter().flat_map(|own| &own.loads) {
            if let &Load::Table(operand, 1..) = load {
                packed.insert(operand, 0);
            }
        }
        Some(Lanewise { index, packed, parts: Vec::new(), by_rows, folds: false })
    }
}
