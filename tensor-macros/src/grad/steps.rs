//! Splits a comprehension into steps that each make a new tensor, and reduce only at the top.
//!
//! The backward pass reads these tensors instead of computing their reductions again.

use proc_macro2::{Ident, Span};
use quote::{format_ident, quote};
use syn::BinOp;

use super::graph::{Graph, Write};
use crate::check::affine::Affine;
use crate::check::build::{binary, branch, enclosed, exact, index, updated};
use crate::check::model::{Index, Model, Origin, Range, Statement};
use crate::check::ranges::accesses;
use crate::check::tree::{Expr, Mode, Op, Reducer, Reduction};
use crate::check::writes::is_injective;
use crate::normalise::compound::Purpose;
use crate::normalise::{Guard, Hoist};
use crate::syntax::comprehension::Assignment;

pub struct Step {
    pub target: Expr,
    pub over: Vec<usize>,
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
}

impl Step {
    pub fn operand(&self) -> usize {
        self.target.operand().expect("a target is an access")
    }

    /// The statements that compute it.
    pub fn writes(&self, graph: &mut Graph) -> Vec<Write> {
        let write = |assignment, value| {
            let (target, over, text) = (self.target.clone(), self.over.clone(), self.text.clone());
            Write { target, assignment, over, value, text }
        };
        match (&self.kind, &self.value.op) {
            (StepKind::Reduce { guard, .. }, Op::Reduce(reduction)) => {
                vec![write(None, branch(guard.clone(), self.value.clone(), skipped(reduction, self.value.span)))]
            }
            (&StepKind::Update(old, assignment), _) => {
                let axes = graph.fresh_axes(old);
                let copy = graph.definition(self.operand(), axes.clone(), graph.at(old, &axes));
                vec![copy, write(Some(assignment), self.value.clone())]
            }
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
}

/// `lens` names an array of the length of each index, and then of each axis of each borrowed operand.
pub fn split(mut model: Model, lens: &Ident) -> Steps {
    let statements = std::mem::take(&mut model.statements);
    for operand in model.operands.iter_mut().filter(|operand| operand.is_borrowed()) {
        for axis in 0..operand.ranks.first().map_or(0, |&(rank, _)| rank) {
            operand.axes.push(model.indices.len());
            let name = format_ident!("axis{axis}", span = operand.span);
            model.indices.push(Index { name, range: Range::Inferred });
        }
    }
    let start = |range: &Range| match range {
        Range::Given(start, _) if start.constant() != Some(0) => Some(start.clone()),
        _ => None,
    };
    let starts: Vec<_> = model.indices.iter().map(|index| start(&index.range)).collect();
    let (classes, current) = (equal_lengths(&model, &statements, &starts), (0..model.operands.len()).collect());
    let mut graph = Graph { model, lens: Vec::new() };
    let len = |n: usize| match graph.model.constant_range(n).and_then(|[start, end]| end.checked_sub(start)) {
        Some(len) => Expr::integer(len.max(0), Span::call_site()),
        None => graph.model.outside(quote!(#lens[#n]), Span::call_site()),
    };
    let each = Vec::from_iter((0..classes.len()).map(len));
    graph.lens = classes.into_iter().map(|class| each[class].clone()).collect();
    let mut steps = Steps { graph, steps: Vec::new(), current, starts };
    statements.into_iter().for_each(|statement| steps.statement(statement));
    steps
}

/// For each index, one that inference is sure to give the same length, the same for all that have it.
fn equal_lengths(model: &Model, statements: &[Statement], starts: &[Option<Expr>]) -> Vec<usize> {
    let mut classes: Vec<usize> = (0..model.indices.len()).collect();
    for statement in statements {
        let mut uses = Vec::new();
        for written in accesses(statement) {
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
        let Statement { destination, assignment, defines, value, over, text, .. } = statement;
        let (first, value) = (self.steps.len(), self.rebased(value));
        let mut value = enclosed(self.expr(value, &Guard::default()));
        if defines {
            let is_whole = |step: &&mut Step| {
                value.operand() == Some(step.operand()) && step.over == over && destination.args.len() == over.len()
            };
            match self.steps[first..].last_mut().filter(is_whole) {
                Some(step) => (step.target, step.text) = (destination, text),
                None => self.steps.push(Step { target: destination, over, kind: StepKind::Map, value, text }),
            }
            return;
        }
        let written = destination.operand().expect("a destination is an access");
        let place = self.rebased(destination);
        let (place, old, mut assignment) = (self.expr(place, &Guard::default()), self.current[written], assignment);
        match assignment {
            Assignment::Set | Assignment::Add | Assignment::Sub => {}
            _ if is_injective(&place, over.iter().copied()) => {
                (value, assignment) = (updated(assignment, place.clone(), value), Assignment::Set);
            }
            // The backward pass finds the winner by comparing values, which have to be the very same.
            Assignment::Min | Assignment::Max if value.operand().is_none() => {
                value = self.step(over.clone(), StepKind::Map, value, "the right side");
            }
            _ => {}
        }
        let new = self.graph.twin(self.graph.model.operands[old].name.clone(), old);
        self.graph.model.operands[new].stored = self.graph.model.operands[old].stored.clone();
        self.graph.model.operands[new].origin = Origin::Unnamed;
        self.current[written] = new;
        self.steps.push(Step {
            target: place.redirected(new),
            over,
            kind: StepKind::Update(old, assignment),
            value,
            text,
        });
    }

    /// In terms of the latest version of each operand, and of indices and axes that start at zero.
    fn rebased(&self, mut expr: Expr) -> Expr {
        expr.rewrite(&mut |part| {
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

    fn step(&mut self, over: Vec<usize>, kind: StepKind, value: Expr, text: &str) -> Expr {
        let operand = self.graph.tensor(format!("s{}", self.steps.len()), value.span, over.clone());
        let target = self.graph.at(operand, &over);
        let text = format!("{} = {text}", target.text());
        self.steps.push(Step { target: target.clone(), over, kind, value, text });
        target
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
            Reducer::LogSumExp if guard.condition(&self.graph.model, &expr, false).is_none() => expr,
            _ => self.decompose(expr, guard),
        }
    }

    fn primitive(&mut self, expr: Expr, guard: &Guard) -> Expr {
        // A product runs faster whole than under a condition.
        let Some(condition) = guard.condition(&self.graph.model, &expr, is_product(&expr.args[0])) else { return expr };
        let (reduction, over, span) = (expr.reduction().clone(), &expr.indices() | &condition.indices(), expr.span);
        let (kind, value) = match reduction.reducer.is_discrete() || matches!(reduction.reducer, Reducer::Ufunc(_)) {
            true => (StepKind::Map, branch(condition, expr, skipped(&reduction, span))),
            false => (StepKind::Reduce { guard: condition, masked: guard.is_conditional() }, expr),
        };
        self.step(over.into_iter().collect(), kind, value, &reduction.text)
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
