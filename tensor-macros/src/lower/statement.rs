//! Lowers each statement to the stages that compute and store its values.

use std::collections::BTreeSet;

use super::decoding::add_decodings;
use super::lift::Lowering;
use super::mask::add_unfiltered;
use super::stage::{Element, Position, Stage, Work};
use crate::check::build::{assigned, enclosed, reduce};
use crate::check::condition::split_distance;
use crate::check::model::{Model, Statement};
use crate::check::tree::{Expr, Mode, Op, Reducer};
use crate::check::writes::is_injective;
use crate::normalise::filter::unfiltered;
use crate::normalise::{Guard, Hoist};
use crate::syntax::comprehension::Assignment;
use crate::syntax::tokens::text;

pub fn lower(model: &mut Model) -> Vec<Stage> {
    let (statements, mut stages) = (model.statements.clone(), Vec::<Stage>::new());
    let mut lowering =
        Lowering { model, stages: Vec::new(), lifted: Vec::new(), ordered: Vec::new(), units: 0, shortcut: None };
    // Where the steps of the current recurrence start.
    let mut steps = 0;
    for (n, statement) in statements.iter().enumerate() {
        let (mut statement, mut ahead) = (statement.clone(), Vec::new());
        (statement.value, lowering.ordered) =
            (enclosed(statement.value.clone()), lowering.model.ordered(&statement).to_vec());
        statement.value.rewrite(&mut split_distance);
        statement.filter.iter_mut().for_each(|own| own.condition.rewrite(&mut split_distance));
        if n == 0 || statements[n - 1].recurrence != statement.recurrence {
            steps = stages.len();
        }
        match statement.recurrence {
            Some(own) => {
                let changing = lowering.model.steps(own).filter_map(|own| own.destination.operand()).collect();
                lowering.step(statement, &changing, &mut ahead);
            }
            None => {
                if statement.over.is_empty() && statement.filter.is_none() {
                    lowering.total_each_step(&mut statement.value);
                }
                let statement = unfiltered(lowering.model, statement);
                lowering.statement(&statement);
            }
        }
        lowering.stages.iter_mut().chain(&mut ahead).for_each(|stage| stage.statement = n);
        let count = ahead.len();
        stages.splice(steps..steps, ahead);
        steps += count;
        stages.append(&mut lowering.stages);
    }
    add_unfiltered(&mut stages);
    lowering.add_upkeep(&mut stages);
    add_decodings(lowering.model, &mut stages);
    stages
}

impl Lowering<'_> {
    /// A right side, reduced along the indices that the left lacks.
    pub(super) fn combined(&self, reducer: Reducer, absent: Vec<usize>, value: Expr) -> Expr {
        let (span, text) =
            (value.span, format!("the right side, reduced for {}", self.model.names(absent.iter().copied())));
        reduce(reducer, absent, value, Expr::truth(span), &text)
    }

    /// If a product is scattered to strided windows, stores it with a plane of positions for each tap. Those are the
    /// rows of its tiles.
    fn put_windows_outside(&mut self, store: &Element, value: &mut Expr) -> Option<()> {
        let is_plain =
            |own: &&mut Stage| matches!(own.work, Work::Product(_)) && own.mask.is_none() && own.decodings.is_empty();
        let stage = self.stages.last_mut().filter(is_plain).filter(|own| value.operand() == Some(own.store.operand))?;
        (self.model.is_lifted(stage.store.operand) && stage.unit == self.units).then_some(())?;
        let is_unit = |step: &Expr| step.constant() == Some(1);
        let strided = store.affines().map(|own| &own.1.terms).filter(|own| own.len() > 1 && !own.values().all(is_unit));
        let (taps, positions): (Vec<_>, Vec<_>) = strided.flatten().partition(|own| is_unit(own.1));
        taps.iter().chain(&positions).find(|own| stage.kept.last() == Some(own.0))?;
        let first = stage.kept.iter().position(|index| positions.iter().any(|own| own.0 == index))?;
        stage.kept[first..].sort_by_key(|index| taps.iter().all(|own| own.0 != index));
        self.model.operands[stage.store.operand].axes.clone_from(&stage.kept);
        *value = self.model.whole(stage.store.operand);
        stage.store = Element::of(self.model, value, false);
        Some(())
    }

    /// Lowers a statement that has no filter.
    pub(super) fn statement(&mut self, statement: &Statement) {
        let Statement { assignment, defines, .. } = *statement;
        let (mut value, mentioned) = (statement.value.clone(), statement.destination.indices());
        (self.units, self.lifted) = (self.units + 1, Vec::new());
        // Writes that collide along a whole index are a reduction, which is faster. A product has to start from the
        // element, though, to stay in range wherever its own steps do.
        let (mut kept, absent): (Vec<usize>, Vec<usize>) =
            statement.over.iter().partition(|index| mentioned.contains(index));
        match assignment.reducer().filter(|_| !absent.is_empty()) {
            Some(reducer) => value = self.combined(reducer, absent, value),
            None => kept.clone_from(&statement.over),
        }

        let first = self.stages.len();
        let (store, mut value) =
            (self.expr(statement.destination.clone(), &Guard::default()), self.expr(value, &Guard::default()));
        let (indices, element) = (BTreeSet::from_iter(kept.iter().copied()), Element::of(self.model, &store, false));
        self.lift_invariants(&mut value, &indices);
        let (injective, is_uniform) = (is_injective(&store, kept.iter().copied()), self.free(&value).is_empty());
        let exact =
            element.subscripts.iter().all(|subscript| matches!(subscript, (Position::Affine(_), Mode::Checked)));
        // A new tensor has the type of a final cast, so storing a value there is that cast.
        let stored = self.model.operands[element.operand].stored.as_ref().filter(|_| defines);
        let is_cast = matches!((&value.op, stored), (Op::Cast(own), Some(stored)) if text(own) == text(stored));
        let feeds = |stage: &&mut Stage| {
            matches!(&if is_cast { &value.args[0] } else { &value }.op, Op::Access(access) if access.operand == stage.store.operand)
                && stage.store.indices == indices
                && !stage.reads(element.operand)
        };
        let feeder = self.stages[first..].last_mut().filter(feeds).filter(|_| injective && exact);
        let work = match (feeder, assignment) {
            (Some(feeder), _) if defines && !is_cast => {
                // The temporary was made last, and nothing else has seen it.
                self.model.operands.pop();
                (feeder.store, feeder.kept, feeder.text) = (element, kept, statement.text.clone());
                return;
            }
            (Some(Stage { work: Work::Reduce(_) | Work::Product(_), .. }), Assignment::Set) => Work::Forward(false),
            (Some(Stage { work: Work::Reduce(reducer) | Work::Product(reducer), .. }), Assignment::Add)
                if reducer.adds() =>
            {
                Work::Forward(true)
            }
            _ if injective => Work::Map,
            (_, Assignment::Set) if is_uniform => Work::Fill,
            (_, Assignment::Set) => Work::CheckedMap,
            _ => Work::Scatter(assignment),
        };
        if matches!(work, Work::Scatter(_)) {
            self.put_windows_outside(&element, &mut value);
        }
        let body = if matches!(work, Work::Scatter(_)) { value } else { assigned(assignment, value) };
        self.stages.push(Stage::new(self, statement.text.clone(), [kept, Vec::new()], &store, work, body));
    }
}
