//! Splits a comprehension into steps that each make a new tensor, and reduce only at the top.
//!
//! A backward pass reads these tensors. Some are [`wide`]: far larger than what they are made from. The steps around
//! those are rewritten so that the run time can take them a chunk at a time: see [`masks`], [`softmax`] and [`picks`].

mod centring;
pub mod fusion;
pub mod graph;
mod homogeneity;
mod masks;
mod picks;
pub mod slices;
mod softmax;
mod wide;

use std::collections::BTreeSet;

use proc_macro2::{Ident, Span};
use quote::{format_ident, quote};
use syn::BinOp;

use self::graph::{Graph, Write};
use crate::check::affine::Affine;
use crate::check::build::{binary, branch, enclosed, exact, index, updated};
use crate::check::condition::split_distance;
use crate::check::model::{Model, Operand, Origin, Range, Statement};
use crate::check::ranges::accesses;
use crate::check::tree::{Expr, Mode, Op, Reducer, Reduction};
use crate::check::writes::is_injective;
use crate::normalise::compound::Purpose;
use crate::normalise::filter::unfiltered;
use crate::normalise::{Guard, Hoist};
use crate::syntax::comprehension::Assignment;
use crate::syntax::tokens::RUN;

pub struct Step {
    pub target: Expr,
    /// With the ordered indices, if it is in a recurrence.
    pub over: Vec<usize>,
    pub recurrence: Option<usize>,
    pub kind: StepKind,
    pub value: Expr,
    pub text: String,
}

pub enum StepKind {
    Map,
    /// The value is a reduction, which is evaluated where the guard holds. If it is `masked`, only some of its
    /// results are used.
    Reduce {
        guard: Expr,
        masked: bool,
    },
    /// The target starts as a copy of this operand. Only `=`, `+=` and `-=` never collide.
    Update(usize, Assignment),
    /// The target is the caller's, and nothing reads it.
    Output(Assignment),
}

impl Step {
    pub fn operand(&self) -> usize {
        self.target.operand().expect("a target is an access")
    }

    /// The statements that compute it.
    pub fn writes(&self, graph: &mut Graph) -> Vec<Write> {
        let write = |assignment, value| {
            let (target, over, text) = (self.target.clone(), self.over.clone(), self.text.clone());
            Write { target, assignment, over, recurrence: self.recurrence, value, text }
        };
        match (&self.kind, &self.value.op) {
            (StepKind::Reduce { guard, .. }, Op::Reduce(reduction))
                if graph.is_wide(self.operand()) && reduction.reducer.adds() && self.value.args.len() == 2 =>
            {
                vec![write(None, graph.where_used(self.value.clone(), guard))]
            }
            (StepKind::Reduce { guard, .. }, Op::Reduce(reduction)) => {
                vec![write(None, branch(guard.clone(), self.value.clone(), skipped(reduction, self.value.span)))]
            }
            (&StepKind::Update(old, assignment), _) => {
                let axes = graph.fresh_axes(old);
                let copy = graph.definition(self.operand(), axes.clone(), graph.at(old, &axes));
                vec![copy, write(Some(assignment), self.value.clone())]
            }
            (&StepKind::Output(assignment), _) => vec![write(Some(assignment), self.value.clone())],
            _ => vec![write(None, self.value.clone())],
        }
    }
}

/// Stands for a reduction where it is not evaluated.
fn skipped(reduction: &Reduction, span: Span) -> Expr {
    match &reduction.reducer {
        reducer if reducer.gives_position() => Expr::integer(0, span),
        reducer => Expr::leaf(Op::Identity(reducer.clone()), span),
    }
}

pub struct Steps {
    pub graph: Graph,
    pub steps: Vec<Step>,
    /// The latest version of each of the operands that were written.
    pub current: Vec<usize>,
    /// The first value of each of the indices that were written, unless it is zero.
    starts: Vec<Option<Expr>>,
    /// The current recurrence, and the tensors that depend on it.
    recurrence: Option<usize>,
    changing: BTreeSet<usize>,
    /// The tensors that are updated, and those that the caller gets or gives to be written.
    updated: BTreeSet<usize>,
    outputs: Vec<usize>,
    /// The wide tensors whose definitions have been copied to where they are read.
    unfolded: BTreeSet<usize>,
    /// The operands of which only slices are written, and the copies of what is read of them.
    sliced: BTreeSet<usize>,
    copies: BTreeSet<usize>,
    /// Whether a backward pass follows.
    has_gradient: bool,
    /// Whether they will run much faster than the statements as they were written.
    pub gains: bool,
}

/// `lens` names an array of the length of each index, and then of each axis of each borrowed operand.
/// Without a gradient, only borrowed operands are updated, and those are not read.
pub fn split(mut model: Model, lens: &Ident, has_gradient: bool) -> Steps {
    keep_every_step(&mut model);
    let statements = std::mem::take(&mut model.statements);
    let sliced = if has_gradient { slices::sliced(&model, &statements) } else { BTreeSet::new() };
    for operand in Vec::from_iter((0..model.operands.len()).filter(|&own| model.operands[own].is_borrowed())) {
        for axis in 0..model.subscripts(operand) {
            let own = &model.operands[operand];
            let name = if own.runs.contains(&axis) { RUN.to_owned() } else { format!("axis{axis}") };
            let index = model.index(format_ident!("{name}", span = own.span), Range::Inferred);
            model.operands[operand].axes.push(index);
        }
    }
    let starts: Vec<_> = model.indices.iter().map(|index| index.range.start().cloned()).collect();
    let (classes, current) = (equal_lengths(&model, &statements, &starts), (0..model.operands.len()).collect());
    let mut graph = Graph { model, ..Graph::default() };
    let len = |n: usize| match graph.model.constant_range(n).and_then(|[start, end]| end.checked_sub(start)) {
        Some(len) => Expr::integer(len.max(0), Span::call_site()),
        None => graph.model.outside(quote!(#lens[#n]), Span::call_site()),
    };
    let each = Vec::from_iter((0..classes.len()).map(len));
    graph.lens = classes.into_iter().map(|class| each[class].clone()).collect();
    let updated = statements.iter().filter(|own| !own.defines).filter_map(|own| own.destination.operand()).collect();
    let is_output = |own: &Operand| own.is_result || (own.is_borrowed() && own.written);
    let outputs = (0..graph.model.operands.len()).filter(|&own| is_output(&graph.model.operands[own])).collect();
    let (steps, recurrence, changing, unfolded, copies, gains) = Default::default();
    let mut steps = Steps {
        graph,
        steps,
        current,
        starts,
        recurrence,
        changing,
        updated,
        outputs,
        unfolded,
        sliced,
        copies,
        has_gradient,
        gains,
    };
    for item in statements.chunk_by(|a, b| a.recurrence == b.recurrence) {
        let (first, recurrence) = (steps.steps.len(), item[0].recurrence);
        (steps.recurrence, steps.changing) = (recurrence, item[0].unfinished.iter().copied().collect());
        item.iter().for_each(|statement| steps.statement(statement.clone()));
        // What does not depend on a recurrence comes before it.
        steps.steps[first..].sort_by_key(|step| step.recurrence);
    }
    steps.drop_unfolded();
    steps.study_maxima();
    steps.note_slices();
    steps.note_formulas();
    steps
}

/// Gives the ordered indices to the temporaries that last for one step, since the backward pass reads them.
fn keep_every_step(model: &mut Model) {
    for number in 0..model.statements.len() {
        let statement = &model.statements[number];
        let (Some(recurrence), Some(operand)) = (statement.recurrence, statement.destination.operand()) else {
            continue;
        };
        if statement.unfinished.contains(&operand) {
            continue;
        }
        let (ordered, own) =
            (Vec::from_iter(model.ordered(statement).iter().map(|own| own.index)), &mut model.operands[operand]);
        own.axes.splice(..0, ordered.iter().copied());
        own.runs.iter_mut().for_each(|axis| *axis += ordered.len());
        for (n, statement) in model.statements.iter_mut().enumerate().filter(|own| own.1.recurrence == Some(recurrence))
        {
            statement.unfinished.extend((n <= number).then_some(operand));
            for expr in [&mut statement.destination, &mut statement.value] {
                expr.rewrite(&mut |part| {
                    if let Op::Access(access) = &mut part.op
                        && access.operand == operand
                    {
                        access.modes.splice(..0, ordered.iter().map(|_| Mode::Checked));
                        part.args.splice(..0, ordered.iter().map(|&own| index(own, part.span)));
                    }
                });
            }
        }
    }
}

/// For each index, one that inference is sure to give the same length, the same for all that have it.
fn equal_lengths(model: &Model, statements: &[Statement], starts: &[Option<Expr>]) -> Vec<usize> {
    let mut classes: Vec<usize> = (0..model.indices.len()).collect();
    for item in statements.chunk_by(|a, b| a.recurrence.is_some() && a.recurrence == b.recurrence) {
        let mut uses = Vec::new();
        for written in item.iter().flat_map(accesses) {
            let axes = model.operands[written.access.operand].axes.iter().enumerate();
            for ((axis, affine), &mode) in axes.zip(written.affine(model)).zip(&written.access.modes) {
                let exact = affine.filter(|_| mode == Mode::Checked);
                uses.extend(exact.map(|affine| (written.access.operand, axis, affine.bare())));
            }
        }
        for &(operand, axis @ (_, &own), bare) in &uses {
            let is_whole = starts[own].is_none() && !uses.contains(&(operand, axis, None));
            if let Some(index) = bare.filter(|&index| is_whole && matches!(model.indices[index].range, Range::Inferred))
            {
                let (from, to) = (classes[index], classes[own]);
                classes.iter_mut().filter(|class| **class == from).for_each(|class| *class = to);
            }
        }
    }
    classes
}

impl Steps {
    fn statement(&mut self, statement: Statement) {
        let Statement { destination, assignment, defines, value, over, text, recurrence, .. } =
            unfiltered(&mut self.graph.model, statement);
        let (first, value) = (self.steps.len(), self.rebased(value));
        let mut value = enclosed(self.expr(value, &Guard::default()));
        if defines {
            let over = if recurrence.is_some() { Vec::from_iter(destination.indices()) } else { over };
            let is_whole = |step: &&mut Step| {
                value.operand() == Some(step.operand()) && step.over == over && destination.args.len() == over.len()
            };
            match self.steps[first..].last_mut().filter(is_whole) {
                Some(step) => (step.target, step.text, step.recurrence) = (destination, text, recurrence),
                None => {
                    self.steps.push(Step { target: destination, over, recurrence, kind: StepKind::Map, value, text })
                }
            }
            return self.note_width();
        }
        let written = destination.operand().expect("a destination is an access");
        let (place, old, mut assignment) = (self.rebased(destination), self.current[written], assignment);
        let is_sliced = self.sliced.contains(&written);
        let place = if is_sliced { place } else { self.expr(place, &Guard::default()) };
        match assignment {
            _ if !self.has_gradient => {
                return self.steps.push(Step {
                    target: place,
                    over,
                    recurrence,
                    kind: StepKind::Output(assignment),
                    value,
                    text,
                });
            }
            Assignment::Set | Assignment::Add | Assignment::Sub => {}
            _ if is_injective(&place, over.iter().copied()) => {
                let old = self.slice(&place, &Guard::default()).unwrap_or_else(|| place.clone());
                (value, assignment) = (updated(assignment, old, value), Assignment::Set);
            }
            // The backward pass finds the winner by comparing values, which have to be the very same.
            Assignment::Min | Assignment::Max if value.operand().is_none() => {
                value = self.step(over.clone(), StepKind::Map, value, "the right side");
            }
            _ => {}
        }
        if is_sliced && self.graph.whole(&place).is_none() {
            value = self.step(over.clone(), StepKind::Map, value, "the right side");
        } else {
            self.sliced.remove(&written);
        }
        let new = self.graph.twin(self.graph.model.operands[old].name.clone(), old);
        self.graph.model.operands[new].stored = self.graph.model.operands[old].stored.clone();
        self.graph.model.operands[new].origin = Origin::Unnamed;
        self.current[written] = new;
        let (mut target, mut over, mut kind) = (place.redirected(new), over, StepKind::Update(old, assignment));
        // One value may be written to an element many times, and gets that one's gradient once.
        if assignment == Assignment::Set && value.indices().is_empty() && !is_injective(&place, over.iter().copied()) {
            let (axes, truth) = (self.graph.fresh_axes(old), Expr::truth(value.span));
            let unmarked =
                self.step(axes.clone(), StepKind::Map, Expr::new(Op::Not, [truth.clone()], value.span), "false");
            let unmarked = unmarked.operand().expect("it is an access");
            let (marks, update) = (self.graph.twin("written", unmarked), StepKind::Update(unmarked, assignment));
            self.steps.push(Step {
                target: place.redirected(marks),
                over,
                recurrence,
                kind: update,
                value: truth,
                text: text.clone(),
            });
            value = branch(self.graph.at(marks, &axes), value, self.graph.at(old, &axes));
            (target, over, kind) = (self.graph.at(new, &axes), axes, StepKind::Map);
        }
        self.steps.push(Step { target, over, recurrence, kind, value, text });
    }

    /// In terms of the latest version of each operand, and of indices and axes that start at zero.
    fn rebased(&self, mut expr: Expr) -> Expr {
        expr.rewrite(&mut |part| {
            split_distance(part);
            if let Op::Len(index) = part.op {
                *part = self.graph.lens[index].clone();
            }
            let start = match &mut part.op {
                Op::Index(index) => &self.starts[*index],
                Op::Reduce(reduction) if reduction.reducer.gives_position() => &self.starts[reduction.indices[0]],
                Op::Access(access) => {
                    let axes = self.graph.model.operands[access.operand].axes.iter();
                    for (subscript, &axis) in part.args.iter_mut().zip(axes) {
                        if let Some(start) = &self.starts[axis] {
                            *subscript = exact(subscript.clone(), "-", start.clone());
                        }
                    }
                    access.operand = self.current[access.operand];
                    &None
                }
                _ => &None,
            };
            if let Some(start) = start {
                *part = exact(part.clone(), "+", start.clone());
            }
        });
        expr
    }

    fn step(&mut self, mut over: Vec<usize>, kind: StepKind, value: Expr, text: &str) -> Expr {
        if let Some(known) = self.shared(&over, &kind, &value) {
            return known;
        }
        let changes = |expr: &Expr| expr.any(|part| part.operand().is_some_and(|own| self.changing.contains(&own)));
        let is_guarded = matches!(&kind, StepKind::Reduce { guard, .. } if changes(guard));
        let recurrence = self.recurrence.filter(|_| is_guarded || changes(&value));
        if let Some(own) = recurrence {
            let ordered = self.graph.model.recurrences[own].ordered.iter().map(|own| own.index);
            over = BTreeSet::from_iter(ordered.chain(over)).into_iter().collect();
        }
        let operand = self.graph.tensor(format!("s{}", self.steps.len()), value.span, over.clone());
        self.changing.extend(recurrence.map(|_| operand));
        let target = self.graph.at(operand, &over);
        let text = format!("{} = {text}", target.text());
        self.steps.push(Step { target: target.clone(), over, recurrence, kind, value, text });
        self.note_width();
        target
    }

    /// Makes a step of a reduction as it is, if it can have one.
    fn reduced(&mut self, expr: Expr, guard: &Guard, whole: bool) -> Expr {
        let Some(condition) = guard.condition(&self.graph.model, &expr, whole) else { return expr };
        let (reduction, over, span) = (expr.reduction().clone(), &expr.indices() | &condition.indices(), expr.span);
        let (kind, value) = match reduction.reducer.is_discrete() || matches!(reduction.reducer, Reducer::Ufunc(_)) {
            true => (StepKind::Map, branch(condition, expr, skipped(&reduction, span))),
            false => (StepKind::Reduce { guard: condition, masked: guard.is_conditional() }, expr),
        };
        self.step(over.into_iter().collect(), kind, value, &reduction.text)
    }

    /// Copies those that are one element, so that the backward pass does not keep the list.
    fn subscripts(&mut self, subscripts: &mut [Expr], guard: &Guard) {
        for subscript in subscripts.iter_mut().filter(|own| own.indices().is_empty()) {
            let is_listed =
                |part: &Expr| part.operand().is_some_and(|own| self.graph.model.operands[own].is_borrowed());
            let condition = guard.condition(&self.graph.model, subscript, false);
            if subscript.any(is_listed) && self.has_gradient && condition.is_some_and(|own| own.is_truth()) {
                let copy = self.step(Vec::new(), StepKind::Map, subscript.clone(), "a subscript");
                *subscript = Expr::new(Op::Widen, [copy], subscript.span);
            }
        }
    }
}

impl Hoist for Steps {
    const PURPOSE: Purpose = Purpose::Derivative;

    fn model(&mut self) -> &mut Model {
        &mut self.graph.model
    }

    fn count(&self, indices: &[usize], _: Span) -> Expr {
        let lens = indices.iter().map(|&index| self.graph.lens[index].clone());
        lens.reduce(|left, right| exact(left, "*", right)).expect("a reduction has an index")
    }

    fn reduction(&mut self, expr: Expr, guard: &Guard) -> Expr {
        let expr = self.with_fixed_range(expr, guard);
        let free = if self.is_within_mask(&expr, guard) { Some(expr.clone()) } else { self.filtered_by(&expr, guard) };
        let (expr, guard) = if let Some(own) = free { (own, &Guard::default()) } else { (expr, guard) };
        let (mut reduction, Expr { mut args, span, .. }) = (expr.reduction().clone(), expr);
        // An extreme is found again by `argmin` or `argmax`, which take one index, unless it is that of a window.
        let is_pooling = reduction.varying.is_empty()
            && args[0].operand().is_some()
            && args[0].args.iter().all(|subscript| !subscript.any(|part| matches!(part.op, Op::Reduce(_))))
            && args[0].args.iter().any(|subscript| subscript.indices().len() > 1);
        if matches!(reduction.reducer, Reducer::Min | Reducer::Max) && reduction.indices.len() > 1 && !is_pooling {
            let own = usize::from(reduction.varying.contains(&reduction.indices[0]));
            let (indices, varying) = (reduction.indices.split_off(1), reduction.varying.split_off(own));
            let bounds: Vec<_> = args.drain(2..2 + 2 * own).collect();
            let rest = Expr::new(Op::Reduce(Reduction { indices, varying, ..reduction.clone() }), args, span);
            args = [rest, Expr::truth(span)].into_iter().chain(bounds).collect();
        }
        let mut expr = Expr::new(Op::Reduce(reduction), args, span);
        if !expr.reduction().reducer.is_discrete() {
            self.terms(&mut expr, guard);
        }
        // The largest value and the sum are steps of their own, since a large result has rounded the sum away. Where
        // they cannot be, it stays whole until the backward pass writes it as loops.
        match expr.reduction().reducer {
            Reducer::LogSumExp if self.is_over_wide(&expr, guard) => self.log_sum_exp(&expr),
            Reducer::LogSumExp if guard.condition(&self.graph.model, &expr, false).is_none() => expr,
            _ => self.decompose(expr, guard),
        }
    }

    fn primitive(&mut self, mut expr: Expr, guard: &Guard) -> Expr {
        if self.has_gradient {
            self.detach_centre(&mut expr);
        }
        self.store_parts(&mut expr, guard);
        let rewritten = match expr.reduction().reducer {
            Reducer::Max if self.is_over_wide(&expr, guard) => Some(self.maximum(&expr)),
            Reducer::Sum | Reducer::Total if self.is_over_wide(&expr, guard) => self.weighted_sum(&expr),
            _ => None,
        };
        // A product runs faster whole than under a condition.
        let whole = is_product(&expr.args[0]);
        rewritten.unwrap_or_else(|| self.reduced(expr, guard, whole))
    }

    fn element(&mut self, mut access: Expr, guard: &Guard) -> Expr {
        let Op::Access(own) = &access.op else { unreachable!("an element is an access") };
        self.subscripts(&mut access.args[..own.modes.len()], guard);
        self.pick(&access, guard).or_else(|| self.slice(&access, guard)).unwrap_or(access)
    }
}

fn is_product(expr: &Expr) -> bool {
    expr.operand().is_some() || (matches!(expr.op, Op::Binary(BinOp::Mul(_))) && expr.args.iter().all(is_product))
}

/// The index, if a subscript is one and no more.
pub fn bare(subscript: &Expr) -> Option<usize> {
    Affine::of(subscript)?.bare()
}

/// The position of a point among all those of some indices, in row-major order.
pub fn ordinal(graph: &Graph, indices: &[usize], span: Span) -> Expr {
    // The number of points has been checked, and checked arithmetic would not vectorise.
    let next = |earlier, &own: &usize| binary(binary(earlier, "*", graph.lens[own].clone()), "+", index(own, span));
    indices.iter().fold(Expr::integer(0, span), next)
}
