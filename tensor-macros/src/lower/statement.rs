//! Lowers each statement to the stages that compute and store its values.

use std::collections::BTreeSet;

use super::lift::Lowering;
use super::stage::{Element, Position, Stage, Work};
use crate::check::build::assigned;
use crate::check::model::{Model, Statement};
use crate::check::tree::{Expr, Mode, Op, Reducer, Reduction};
use crate::check::writes::is_injective;
use crate::normalise::{Guard, Hoist};
use crate::syntax::comprehension::Assignment;

pub fn lower(model: &mut Model) -> Vec<Stage> {
    let statements = std::mem::take(&mut model.statements);
    let mut lowering = Lowering { model, stages: Vec::new(), lifted: Vec::new() };
    for (n, statement) in statements.iter().enumerate() {
        let first = lowering.stages.len();
        lowering.lifted.clear();
        lowering.statement(statement);
        lowering.stages[first..].iter_mut().for_each(|stage| stage.statement = n);
    }
    let stages = lowering.stages;
    model.statements = statements;
    stages
}

impl Lowering<'_> {
    fn statement(&mut self, statement: &Statement) {
        let Statement { assignment, defines, .. } = *statement;
        let (mut value, mentioned) = (statement.value.clone(), statement.destination.indices());
        if value.returns() {
            value = Expr::new(Op::Returning, [value], statement.value.span);
        }
        // Writes that collide along a whole index are a reduction, which is faster. A product has to start from the
        // element, though, to stay in range wherever its own steps do.
        let (mut kept, absent): (Vec<usize>, Vec<usize>) =
            statement.over.iter().partition(|index| mentioned.contains(index));
        let reducer = match assignment {
            Assignment::Add | Assignment::Sub => Some(Reducer::Total),
            Assignment::Min => Some(Reducer::Min),
            Assignment::Max => Some(Reducer::Max),
            Assignment::Set | Assignment::Mul | Assignment::Div => None,
        };
        match reducer.filter(|_| !absent.is_empty()) {
            Some(reducer) => {
                let (span, text) =
                    (value.span, format!("the right side, reduced for {}", self.model.names(absent.iter().copied())));
                value = Expr::new(
                    Op::Reduce(Reduction { reducer, indices: absent, varying: Vec::new(), varied: false, text }),
                    [value, Expr::truth(span)],
                    span,
                );
            }
            None => kept.clone_from(&statement.over),
        }

        let first = self.stages.len();
        let (store, mut value) =
            (self.expr(statement.destination.clone(), &Guard::default()), self.expr(value, &Guard::default()));
        let (indices, element) = (BTreeSet::from_iter(kept.iter().copied()), Element::of(self.model, &store, false));
        self.lift_invariants(&mut value, &indices);
        let injective = is_injective(&store, kept.iter().copied());
        let exact =
            element.subscripts.iter().all(|subscript| matches!(subscript, (Position::Affine(_), Mode::Checked)));
        let feeds = |stage: &&mut Stage| {
            matches!(&value.op, Op::Access(access) if access.operand == stage.store.operand)
                && stage.store.indices == indices
                && !stage.reads(element.operand)
        };
        let feeder = self.stages[first..].last_mut().filter(feeds).filter(|_| injective && exact);
        let work = match (feeder, assignment) {
            (Some(feeder), _) if defines => {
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
            (_, Assignment::Set) => Work::CheckedMap,
            _ => Work::Scatter(assignment),
        };
        let body = if matches!(work, Work::Scatter(_)) { value } else { assigned(assignment, value) };
        self.stages.push(Stage::new(self.model, statement.text.clone(), [kept, Vec::new()], &store, work, body));
    }
}
