//! Lifts parts of an expression into temporaries.

use std::collections::BTreeSet;

use proc_macro2::Span;
use syn::BinOp;

use super::bounds::{bounds, compared};
use super::harmless::{is_harmless_float, is_harmless_test};
use super::stage::{Stage, Work};
use crate::check::methods::Typed;
use crate::check::model::{Model, Ordered, Origin};
use crate::check::tree::{Expr, Op, Shortcut};
use crate::steps::bare;

/// A part that costs this much is worth a temporary if it mentions fewer indices than its stage.
pub const COSTLY: usize = 8;

pub struct Lowering<'a> {
    pub model: &'a mut Model,
    pub stages: Vec<Stage>,
    /// What the current statement has lifted, by its key.
    pub lifted: Vec<(String, Expr)>,
    /// The indices that have one value in each step of the current recurrence. No stage runs over those.
    pub ordered: Vec<Ordered>,
    /// The number of statements so far, counting those that lowering has added.
    pub units: usize,
    /// That of the reduction whose stage is being made.
    pub shortcut: Option<Shortcut>,
}

impl Expr {
    /// Whether it is an operation that gives one number.
    pub fn is_number(&self) -> bool {
        match &self.op {
            Op::Method(method) => !matches!(method.result, Typed::Pair(..)),
            op => matches!(op, Op::Binary(_) | Op::Negate | Op::Cast(_) | Op::Library(..)),
        }
    }

    /// Whether a part of a stage's body needs the stage's `n`th load.
    pub fn uses_load(&self, n: usize) -> bool {
        self.any(|part| matches!(part.op, Op::Load(own, _) | Op::Lookup(own, _) if own == n))
    }

    /// Whether it subscripts an operand itself.
    pub fn looks_up(&self) -> bool {
        self.any(|part| matches!(part.op, Op::Lookup(..)))
    }

    /// Whether it needs that load whichever way its branches go.
    pub fn reaches_load(&self, n: usize) -> bool {
        matches!(self.op, Op::Load(own, _) if own == n)
            || self.args.iter().enumerate().any(|(arg, own)| !self.is_conditional(arg) && own.reaches_load(n))
    }
}

impl Lowering<'_> {
    /// The indices of an expression that a stage would run over.
    pub fn free(&self, expr: &Expr) -> BTreeSet<usize> {
        expr.indices().into_iter().filter(|&index| self.ordered.iter().all(|own| own.index != index)).collect()
    }

    /// The access to a new temporary.
    pub fn temporary(&mut self, axes: Vec<usize>, span: Span) -> Expr {
        let count = (0..self.model.operands.len()).filter(|&operand| self.model.is_lifted(operand)).count();
        let operand = self.model.add(format!("t{count}"), span, Origin::Lifted, axes);
        self.model.whole(operand)
    }

    /// Adds a stage that writes a new temporary, and gives the access to that. `text` says what it computes.
    pub fn stage(&mut self, text: &str, indices: [Vec<usize>; 2], work: Work, body: Expr, span: Span) -> Expr {
        let access = self.temporary(indices[0].clone(), span);
        self.stages.push(Stage::new(self, format!("{} = {text}", access.text()), indices, &access, work, body));
        access
    }

    /// Computes an expression in a stage of its own.
    pub fn lift(&mut self, expr: Expr) -> Expr {
        self.lift_as(expr, false)
    }

    /// The same. Unless it stays `whole`, its costly parts get stages too.
    pub fn lift_as(&mut self, expr: Expr, whole: bool) -> Expr {
        self.lift_along(expr, whole, &[])
    }

    /// The same for a factor of a product. That takes any layout, so the factor lies as the tensor that it is made from.
    pub fn lift_factor(&mut self, expr: Expr) -> Expr {
        let (indices, mut order) = (self.free(&expr), Vec::new());
        expr.visit(&mut |part| {
            let own = Vec::from_iter(part.args.iter().filter_map(bare).filter(|own| indices.contains(own)));
            if part.operand().is_some() && order.is_empty() && indices.iter().all(|index| own.contains(index)) {
                order = own;
            }
        });
        self.lift_along(expr, false, &order)
    }

    /// The temporary has its axes in this order, if one is given.
    fn lift_along(&mut self, mut expr: Expr, whole: bool, order: &[usize]) -> Expr {
        let key = expr.key();
        if let Some((_, access)) = self.lifted.iter().find(|(other, _)| Some(other) == key.as_ref()) {
            return access.clone();
        }
        let indices = self.free(&expr);
        if !whole {
            self.lift_invariants(&mut expr, &indices);
        }
        let (text, span) = (expr.sketch(self.model), expr.span);
        // The taps of a band come first, so that each has its values side by side.
        let mut axes = Vec::from_iter(indices);
        axes.sort_by_key(|own| (!self.model.is_band(*own), order.iter().position(|other| other == own)));
        let access = self.stage(&text, [axes, Vec::new()], Work::Map, expr, span);
        self.lifted.extend(key.map(|key| (key, access.clone())));
        access
    }

    /// Whether a part of a body that runs over these indices is better computed in a stage of its own.
    fn is_worth_lifting(&self, expr: &Expr, indices: &BTreeSet<usize>) -> bool {
        // The compiler takes arithmetic on scalars out of a loop, but not another loop, or what a stage loads.
        let (own, loads) = (self.free(expr), expr.any(|part| matches!(part.op, Op::Access(_))));
        let is_smaller =
            (!own.is_empty() || expr.has_loop() || loads) && own.len() < indices.len() && own.is_subset(indices);
        // An index has twice the bytes of most values, and so halves the lanes of a loop that computes with it.
        let counts = own.len() + 2 <= indices.len() && !loads;
        let is_value = match &expr.op {
            Op::Call(path) => counts && path.is_ident("__grad_like") && !matches!(expr.args[0].op, Op::Index(_)),
            Op::Exact(_) => expr.any(Expr::divides),
            op => matches!(op, Op::Reduce(_)) || expr.is_number(),
        };
        is_value
            && is_smaller
            && expr.cost() >= if counts { COSTLY / 2 } else { COSTLY }
            && !self.model.is_local(expr)
            && !expr.jumps()
            && !expr.any(|part| matches!(part.op, Op::Old))
            && !self.narrows(expr)
    }

    /// Whether it is a filter on indices that may narrow the loops, or let whole chunks of a wide tensor be skipped.
    fn narrows(&self, expr: &Expr) -> bool {
        (self.model.has_wide() || expr.cost() < COSTLY)
            && !bounds(self.model, expr, &Vec::from_iter(self.free(expr))).is_empty()
    }

    /// Lifts the costly parts of a stage's body that mention only some of its indices.
    pub fn lift_invariants(&mut self, expr: &mut Expr, indices: &BTreeSet<usize>) {
        // The sides of a comparison of indices are no cheaper to load than to compute.
        let is_bound = |own: &Expr| compared(self.model, (own, true), &Vec::from_iter(self.free(own))).is_some();
        if matches!(expr.op, Op::Access(_))
            || (matches!(expr.op, Op::Binary(_)) && expr.cost() < COSTLY && is_bound(expr))
        {
            return;
        }
        if self.is_worth_lifting(expr, indices) {
            *expr = self.lift(expr.clone());
            return;
        }
        let is_reduction = matches!(expr.op, Op::Reduce(_));
        // Of a reduction, only the first varying range is sure to be evaluated.
        let is_reached = |&n: &usize| if is_reduction { matches!(n, 2 | 3) } else { !expr.is_conditional(n) };
        for n in Vec::from_iter((0..expr.args.len()).filter(is_reached)) {
            self.lift_invariants(&mut expr.args[n], indices);
        }
        if matches!(expr.op, Op::If | Op::Binary(BinOp::And(_) | BinOp::Or(_))) && !self.model.has_wide() {
            expr.args[1..].iter_mut().for_each(|side| self.lift_harmless(side, indices));
        }
    }

    /// The same on one side of a branch, for the parts that can do no harm where it is not taken.
    fn lift_harmless(&mut self, expr: &mut Expr, indices: &BTreeSet<usize>) {
        let is_harmless = is_harmless_float(self.model, expr) || is_harmless_test(self.model, expr);
        if is_harmless && self.is_worth_lifting(expr, indices) {
            *expr = self.lift(expr.clone());
        } else if expr.is_number() || matches!(expr.op, Op::If | Op::Block(true)) {
            expr.args.iter_mut().for_each(|arg| self.lift_harmless(arg, indices));
        }
    }
}
