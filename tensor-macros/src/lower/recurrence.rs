//! Prepares the statements of a recurrence: what does not depend on it moves ahead of it, and what a step reads of
//! its own destination is stored before that is written.

use std::collections::BTreeSet;
use std::mem::{swap, take};

use super::lift::{COSTLY, Lowering};
use super::meeting::Meeting;
use super::stage::Element;
use crate::check::build::reduce;
use crate::check::model::{Model, Statement};
use crate::check::ranges::accesses;
use crate::check::tree::{Expr, Op, Reducer, Reduction};
use crate::check::writes::{is_injective, same_element};
use crate::normalise::filter::{suits_hulls, unfiltered};
use crate::syntax::comprehension::Assignment;

impl Model {
    /// Whether a recurrence may load an element of what it makes before that is written. A body's loads come before its
    /// conditions, so only their distances can show that it does not.
    pub fn loads_ahead(&self, operand: usize) -> bool {
        let Some(recurrence) = self.recurrences.iter().position(|own| own.made.contains(&operand)) else {
            return false;
        };
        let (ordered, write) = (&self.recurrences[recurrence].ordered, Element::of(self, &self.whole(operand), false));
        self.steps(recurrence).any(|statement| {
            accesses(statement).iter().filter(|read| read.access.operand == operand).any(|read| {
                let Some(meeting) = Meeting::of(ordered, &write, &Element::of(self, read.expr, true)) else {
                    return false;
                };
                match ordered.iter().map(|own| meeting.distances.get(&own.index)).find(|own| *own != Some(&0)) {
                    Some(distance) => distance.is_none_or(|&distance| distance < 0),
                    None => statement.unfinished.contains(&operand),
                }
            })
        })
    }
}

/// Makes a selection of each light `if` on data. With no lanes to run as vectors, its branch would be mispredicted.
fn select_by_data(model: &Model, expr: &mut Expr) {
    const LIGHT: usize = 6;
    expr.args.iter_mut().for_each(|arg| select_by_data(model, arg));
    fn is_plain(part: &Expr) -> bool {
        match &part.op {
            Op::Access(_) | Op::Literal(_) | Op::Generic(..) | Op::Capture(_) | Op::Index(_) => true,
            Op::Block(true) => part.args.len() == 1 && is_plain(&part.args[0]),
            _ => (part.is_number() || matches!(part.op, Op::Select)) && part.args.iter().all(is_plain),
        }
    }
    let is_light = |side: &Expr| side.cost() <= LIGHT && is_plain(side) && model.is_harmless(side);
    if let (Op::If, [condition, then, otherwise]) = (&expr.op, &expr.args[..])
        && condition.any(|part| part.operand().is_some())
        && is_light(then)
        && is_light(otherwise)
    {
        expr.op = Op::Select;
    }
}

impl Lowering<'_> {
    /// Lowers a statement of a recurrence that writes the operands in `changing`. What moves `ahead` is added to that.
    pub fn step(&mut self, mut statement: Statement, changing: &BTreeSet<usize>, ahead: &mut Vec<super::stage::Stage>) {
        let (ordered, mut around) = (take(&mut self.ordered), BTreeSet::from_iter(statement.over.iter().copied()));
        around.extend(ordered.iter().map(|own| own.index));
        swap(&mut self.stages, ahead);
        let conditional = statement.filter.is_some();
        self.move_ahead(&mut statement.value, changing, &around, conditional);
        if let Some(&Expr { op: Op::Index(last), .. }) = statement.destination.args.last().filter(|_| !conditional)
            && statement.over.contains(&last)
        {
            let is_steady = |access: &Expr| {
                access.operand().is_some_and(|own| !changing.contains(&own))
                    && ordered.iter().all(|own| !access.indices().contains(&own.index))
            };
            self.pack_factors(&mut statement.value, &is_steady, last, &[]);
        }
        swap(&mut self.stages, ahead);
        self.ordered = ordered;

        if statement.over.is_empty() {
            select_by_data(self.model, &mut statement.value);
        }
        if statement.filter.as_ref().is_none_or(|own| own.is_of_ranges) {
            let mut value = statement.value.clone();
            self.copy_reads(&mut value, &statement);
            statement.value = value;
        }
        let mut statement = unfiltered(self.model, statement);
        let (mut destination, over) = (statement.destination.clone(), statement.over.clone());
        for subscript in destination.args.iter_mut() {
            if subscript.any(|part| self.clashes(&statement, part, true)) {
                *subscript = self.stored(subscript.clone(), self.free(subscript).into_iter().collect());
            }
        }
        if statement.value.any(|part| self.clashes(&statement, part, false)) {
            let (kept, absent): (Vec<_>, Vec<_>) = over.iter().partition(|own| destination.indices().contains(own));
            if let Some(reducer) = statement.assignment.reducer().filter(|_| !absent.is_empty()) {
                (statement.value, statement.over) = (self.combined(reducer, absent, statement.value), kept);
            }
            statement.value = self.stored(statement.value.clone(), statement.over.clone());
        }
        self.statement(&Statement { destination, ..statement });
    }

    /// Splits each reduction of a recurrence's whole temporary, so that a statement of its own finds the total of each
    /// step. That can run beside the recurrence, whose steps then need not be kept.
    pub fn total_each_step(&mut self, expr: &mut Expr) {
        let Op::Reduce(reduction) = &expr.op else {
            let reached = Vec::from_iter((0..expr.args.len()).filter(|&n| !expr.is_conditional(n)));
            return reached.into_iter().for_each(|n| self.total_each_step(&mut expr.args[n]));
        };
        let (Reduction { reducer, indices, varied, text, .. }, model, mut time) =
            (reduction.clone(), &*self.model, None);
        expr.args[0].visit(&mut |part| {
            let Some(operand) = part.operand().filter(|&own| !model.operands[own].is_result) else { return };
            if let Some(own) = model.recurrences.iter().find(|own| own.made.contains(&operand))
                && let Op::Index(index) = part.args[model.axis_along(operand, own.ordered[0].index)].op
            {
                time = Some(index).filter(|index| indices.contains(index));
            }
        });
        let splits = matches!(reducer, Reducer::Sum | Reducer::Min | Reducer::Max | Reducer::Any | Reducer::All);
        if let Some(time) = time.filter(|_| splits && !varied && indices.len() > 1 && !model.is_local(expr)) {
            let (rest, span) = (indices.into_iter().filter(|&own| own != time).collect(), expr.span);
            let each = reduce(reducer.clone(), rest, expr.args[0].clone(), expr.args[1].clone(), &text).at(span);
            *expr = reduce(reducer, vec![time], self.stored(each, vec![time]), Expr::truth(span), &text).at(span);
        }
    }

    /// Computes an expression in a statement of its own, and gives the access to its values.
    fn stored(&mut self, value: Expr, over: Vec<usize>) -> Expr {
        let destination = self.temporary(over.clone(), value.span);
        let text = format!("{} = {}", destination.text(), value.sketch(self.model));
        let (assignment, (filter, indices, recurrence, unfinished)) = (Assignment::Set, Default::default());
        let statement = Statement {
            destination,
            assignment,
            defines: true,
            value,
            filter,
            over,
            indices,
            recurrence,
            unfinished,
            text,
        };
        self.statement(&statement);
        statement.destination
    }

    /// Stores the parts that read nothing that changes: reductions, and what the indices `around` would repeat.
    fn move_ahead(&mut self, expr: &mut Expr, changing: &BTreeSet<usize>, around: &BTreeSet<usize>, conditional: bool) {
        let is_steady = |this: &Self, expr: &Expr| {
            !expr.any(|part| part.operand().is_some_and(|own| changing.contains(&own)))
                && !this.model.is_local(expr)
                && !expr.jumps()
                && (!conditional || this.model.is_harmless(expr))
        };
        let is_smaller = |expr: &Expr| !around.is_subset(&expr.indices());
        let pays = match expr.op {
            Op::Reduce(_) => true,
            _ => expr.is_number() && is_smaller(expr) && expr.cost() >= COSTLY,
        };
        if pays && is_steady(self, expr) {
            *expr = self.stored(expr.clone(), expr.indices().into_iter().collect());
            return;
        }
        let mut around = around.clone();
        if let Op::Reduce(reduction) = &expr.op {
            around.extend(&reduction.indices);
        }
        let subscripts = if let Op::Access(access) = &expr.op { access.modes.len() } else { 0 };
        for n in 0..expr.args.len() {
            let (conditional, arg) = (conditional || expr.is_conditional(n), &mut expr.args[n]);
            match n < subscripts
                && self.model.affine(arg, conditional).is_none()
                && is_smaller(arg)
                && is_steady(self, arg)
            {
                true => *arg = self.stored(arg.clone(), arg.indices().into_iter().collect()),
                false => self.move_ahead(arg, changing, &around, conditional),
            }
        }
    }

    /// Copies each matrix that every step's reduction would read across its rows, so that the index `last` of the
    /// destination runs along them. `reduced` has the indices of the reductions around the expression.
    fn pack_factors(&mut self, expr: &mut Expr, is_steady: &dyn Fn(&Expr) -> bool, last: usize, reduced: &[usize]) {
        let is_bare = expr.args.iter().all(|own| matches!(own.op, Op::Index(_)));
        if is_steady(expr) && is_bare && expr.args.len() == expr.indices().len() {
            let mut axes = Vec::from_iter(expr.args.iter().flat_map(Expr::indices));
            if axes.contains(&last)
                && axes.last().is_some_and(|own| reduced.contains(own))
                && !self.model.is_local(expr)
            {
                axes.sort_by_key(|own| (*own == last, !reduced.contains(own)));
                *expr = self.stored(expr.clone(), axes);
            }
            return;
        }
        let mut reduced = reduced.to_vec();
        if let Op::Reduce(reduction) = &expr.op {
            reduced.extend(&reduction.indices);
        }
        for n in 0..expr.args.len() {
            if !expr.is_conditional(n) || !expr.args[n].any(|part| is_steady(part) && !self.model.is_harmless(part)) {
                self.pack_factors(&mut expr.args[n], is_steady, last, &reduced);
            }
        }
    }

    /// Whether one position of a step may read here what another writes. A subscript `locates` the write itself.
    fn clashes(&self, statement: &Statement, read: &Expr, locates: bool) -> bool {
        let Statement { destination, over, .. } = statement;
        if over.is_empty() || read.operand() != destination.operand() {
            return false;
        }
        let is_own = !locates && same_element(destination, read) && is_injective(destination, over.iter().copied());
        let [write, read] = [destination, read].map(|own| Element::of(self.model, own, true));
        !is_own && Meeting::of(&self.ordered, &write, &read).is_some_and(|own| own.may_be_now())
    }

    /// Copies the reads that clash and are smaller than the step, such as a pivot's row.
    fn copy_reads(&mut self, expr: &mut Expr, statement: &Statement) {
        let own = self.free(expr);
        let is_smaller = own.len() < statement.over.len() && own.iter().all(|index| statement.over.contains(index));
        let is_reached = statement.filter.is_none() || suits_hulls(self.model, expr);
        if self.clashes(statement, expr, false) && is_smaller && is_reached && !self.model.is_local(expr) {
            *expr = self.stored(expr.clone(), own.into_iter().collect());
            return;
        }
        for n in (0..expr.args.len()).filter(|&n| !expr.is_conditional(n)).collect::<Vec<_>>() {
            self.copy_reads(&mut expr.args[n], statement);
        }
    }
}
