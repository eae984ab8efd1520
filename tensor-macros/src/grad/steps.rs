//! Splits a comprehension into steps that each make a new tensor, and reduce only at the top.
//!
//! The backward pass reads these tensors instead of computing their reductions again.

use proc_macro2::{Ident, Span};
use quote::{format_ident, quote};
use syn::BinOp;

use super::build::{below, binary, branch, enclosed, exact, index, log_of_total, updated};
use super::graph::{Graph, Write};
use crate::check::affine::Affine;
use crate::check::model::{Index, Model, Origin, Range, Statement};
use crate::check::ranges::accesses;
use crate::check::tree::{Expr, Mode, Op, Reducer, Reduction};
use crate::check::writes::is_injective;
use crate::lower::inline_first;
use crate::syntax::comprehension::Assignment;

pub struct Step {
    pub target: Expr,
    pub over: Vec<usize>,
    pub work: Work,
    pub value: Expr,
    pub text: String,
}

pub enum Work {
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
        match (&self.work, &self.value.op) {
            (Work::Reduce { guard, .. }, Op::Reduce(reduction)) => {
                vec![write(None, branch(guard.clone(), self.value.clone(), skipped(reduction, self.value.span)))]
            }
            (&Work::Update(old, assignment), _) => {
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

/// Whether a reducer gives a position or a `bool`.
pub fn is_discrete(reducer: &Reducer) -> bool {
    reducer.gives_position() || matches!(reducer, Reducer::Any | Reducer::All)
}

/// When an expression is evaluated.
#[derive(Clone, Default)]
struct Guard {
    conditions: Vec<Expr>,
    /// Whether there are further conditions, which cannot leave the body.
    opaque: bool,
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
    let each: Vec<_> = (0..classes.len()).map(|n| graph.outside(quote!(#lens[#n]))).collect();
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
        let mut value = enclosed(self.hoist(value, &Guard::default()));
        if defines {
            let is_whole = |step: &&mut Step| {
                value.operand() == Some(step.operand()) && step.over == over && destination.args.len() == over.len()
            };
            match self.steps[first..].last_mut().filter(is_whole) {
                Some(step) => (step.target, step.text) = (destination, text),
                None => self.steps.push(Step { target: destination, over, work: Work::Map, value, text }),
            }
            return;
        }
        let written = destination.operand().expect("a destination is an access");
        let place = self.rebased(destination);
        let (place, old, mut assignment) = (self.hoist(place, &Guard::default()), self.current[written], assignment);
        match assignment {
            Assignment::Set | Assignment::Add | Assignment::Sub => {}
            _ if is_injective(&place, over.iter().copied()) => {
                (value, assignment) = (updated(assignment, place.clone(), value), Assignment::Set);
            }
            // The backward pass finds the winner by comparing values, which have to be the very same.
            Assignment::Min | Assignment::Max if value.operand().is_none() => {
                value = self.step(over.clone(), Work::Map, value, "the right side");
            }
            _ => {}
        }
        let new = self.graph.twin(self.graph.model.operands[old].name.clone(), old);
        self.graph.model.operands[new].stored = self.graph.model.operands[old].stored.clone();
        self.graph.model.operands[new].origin = Origin::Unnamed;
        self.current[written] = new;
        self.steps.push(Step { target: place.redirected(new), over, work: Work::Update(old, assignment), value, text });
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

    fn step(&mut self, over: Vec<usize>, work: Work, value: Expr, text: &str) -> Expr {
        let operand = self.graph.tensor(format!("s{}", self.steps.len()), value.span, over.clone());
        let target = self.graph.at(operand, &over);
        self.steps.push(Step {
            text: format!("{} = {text}", target.text()),
            target: target.clone(),
            over,
            work,
            value,
        });
        target
    }

    fn when(&self, guard: &Guard, condition: &Expr) -> Guard {
        let mut guard = guard.clone();
        guard.opaque |= self.graph.model.is_local(condition) || condition.jumps();
        guard.conditions.extend((!guard.opaque && !condition.is_truth()).then(|| condition.clone()));
        guard
    }

    /// Makes a step of each reduction that can leave the expression, innermost first.
    fn hoist(&mut self, mut expr: Expr, guard: &Guard) -> Expr {
        if let Op::Reduce(reduction) = &expr.op {
            return self.reduction(reduction.clone(), expr.args, expr.span, guard);
        }
        for n in 0..expr.args.len() {
            let own = match (&expr.op, n) {
                (Op::If | Op::Binary(BinOp::And(_)), 1) => self.when(guard, &expr.args[0]),
                (Op::If, 2) | (Op::Binary(BinOp::Or(_)), 1) => {
                    self.when(guard, &Expr::new(Op::Not, [expr.args[0].clone()], expr.span))
                }
                _ => Guard { opaque: guard.opaque || expr.is_conditional(n), ..guard.clone() },
            };
            expr.args[n] = self.hoist(expr.args[n].clone(), &own);
            if let Op::Block(_) = expr.op {
                inline_first(&self.graph.model, &mut expr.args[n..]);
            }
        }
        expr
    }

    fn reduction(&mut self, mut reduction: Reduction, mut args: Vec<Expr>, span: Span, guard: &Guard) -> Expr {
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
        if !is_discrete(&reduction.reducer) {
            let inside = Guard { opaque: guard.opaque || !reduction.varying.is_empty(), ..guard.clone() };
            args[1] = self.hoist(args[1].clone(), &inside);
            args[0] = self.hoist(args[0].clone(), &self.when(&inside, &args[1]));
        }
        if matches!(reduction.reducer, Reducer::LogSumExp) {
            return self.log_sum_exp(reduction, args, span, guard);
        }
        if !matches!(reduction.reducer, Reducer::Mean) {
            return self.lift(Expr::new(Op::Reduce(reduction), args, span), guard);
        }
        let total = Expr::new(Op::Reduce(Reduction { reducer: Reducer::Total, ..reduction.clone() }), args, span);
        let count = if total.args.len() == 2 && total.args[1].is_truth() {
            let lens = reduction.indices.iter().map(|&index| self.graph.lens[index].clone());
            lens.reduce(|left, right| exact(left, "*", right)).expect("a reduction has an index")
        } else {
            let mut count = total.clone();
            count.args[0] = Expr::integer(1, span);
            self.lift(count, guard)
        };
        Expr::new(Op::Library(quote!(in_body::mean), false), [self.lift(total, guard), count], span)
    }

    /// Keeps the largest value and the sum apart, since a large result has rounded the sum away.
    fn log_sum_exp(&mut self, reduction: Reduction, mut args: Vec<Expr>, span: Span, guard: &Guard) -> Expr {
        let by = |reducer, args| Expr::new(Op::Reduce(Reduction { reducer, ..reduction.clone() }), args, span);
        let top = self.lift(by(Reducer::Max, args.clone()), guard);
        if top.operand().is_none() {
            return by(Reducer::LogSumExp, args);
        }
        args[0] = below(args[0].clone(), top.clone());
        log_of_total(self.lift(by(Reducer::Total, args), guard), top)
    }

    fn lift(&mut self, expr: Expr, guard: &Guard) -> Expr {
        let Op::Reduce(reduction) = expr.op.clone() else { unreachable!("only a reduction is lifted") };
        let (harmless, mut over, span) = (self.graph.model.is_harmless(&expr), expr.indices(), expr.span);
        let kept = match () {
            () if self.graph.model.is_local(&expr) || (guard.opaque && !harmless) => return expr,
            // A product runs faster whole than under a condition.
            () if harmless && is_product(&expr.args[0]) => 0,
            () if harmless => guard.conditions.iter().take_while(|own| own.indices().is_subset(&over)).count(),
            () => guard.conditions.len(),
        };
        let masked = guard.opaque || !guard.conditions.is_empty();
        let guard = guard.conditions[..kept].iter().cloned().fold(Expr::truth(span), Expr::and);
        over.extend(guard.indices());
        let (work, value) = match is_discrete(&reduction.reducer) || matches!(reduction.reducer, Reducer::Ufunc(_)) {
            true => (Work::Map, branch(guard, expr, skipped(&reduction, span))),
            false => (Work::Reduce { guard, masked }, expr),
        };
        self.step(over.into_iter().collect(), work, value, &reduction.text)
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
