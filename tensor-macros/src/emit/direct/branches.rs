//! Takes the branches of a body in the nest itself, so that a side that is not taken loads nothing.
//!
//! A body gets all its arguments at once. That suits a vector loop, and a scalar one whose loads are cheap. But where a
//! filter guards gathers, boundaries or an inner reduction, a plain loop would skip those.

use proc_macro2::TokenStream;
use quote::quote;
use syn::BinOp;

use super::scope::{Inside, Nest};
use crate::check::condition::signed_conjuncts;
use crate::check::tree::{Expr, Op};
use crate::emit::expr::Emitter;
use crate::lower::stage::{Load, Stage, Work};

/// A branch that skips fewer instructions than this is not worth being mispredicted.
const WORTH_SKIPPING: usize = 6;

/// Whether an expression evaluates its first argument, and then perhaps some of the others.
fn is_branch(expr: &Expr) -> bool {
    matches!(
        (&expr.op, expr.args.len()),
        (Op::If, 3) | (Op::Match(_), _) | (Op::Binary(BinOp::And(_) | BinOp::Or(_)), 2)
    )
}

/// Whether an expression evaluates all its arguments, and declares nothing for them.
fn is_strict(expr: &Expr) -> bool {
    !is_branch(expr) && (expr.is_number() || matches!((&expr.op, expr.args.len()), (Op::Block(true) | Op::Not, 1)))
}

/// The conditions that the filter of a reduction or a scatter starts with, as far as none depends on these indices.
fn settled<'s>(stage: &'s Stage, open: &[usize]) -> Vec<(&'s Expr, bool)> {
    let (Op::If, [filter, _, Expr { op: Op::Identity(own), .. }]) = (&stage.body.op, &stage.body.args[..]) else {
        return Vec::new();
    };
    let moves = |part: &Expr| match part.op {
        Op::Load(n, _) => match &stage.loads[n] {
            Load::Element(element) => open.iter().any(|own| element.indices.contains(own)),
            Load::Index(index) => open.contains(index),
            Load::Bounds(_) | Load::Table(..) => false,
        },
        _ => false,
    };
    let is_neutral = match &stage.work {
        Work::Reduce(reducer) => reducer.is_same(own) && !reducer.gives_position(),
        Work::Scatter(assignment) => assignment.reducer().is_some_and(|reducer| reducer.is_same(own)),
        _ => false,
    };
    let skips = is_neutral && stage.ordered.is_empty();
    signed_conjuncts(filter, true).into_iter().take_while(|own| skips && !own.0.any(moves) && !own.0.jumps()).collect()
}

impl<'a> Nest<'a> {
    /// The conditions of a stage's filter that are settled before its loops over these indices, which are its last.
    fn settled<'s>(&self, stage: &'s Stage, loops: &[usize]) -> Vec<(&'s Expr, bool)> {
        settled(stage, &Vec::from_iter(loops.iter().copied().chain(self.shape.lane)))
    }

    /// Runs the last of the loops that a stage's filter is in, unless that has already failed.
    pub fn unless_filtered(&mut self, stage: &Stage, loops: &[usize], inside: Inside<'_, 'a>) -> Option<()> {
        let filtered = if stage.reduced.is_empty() { &stage.kept } else { &stage.reduced };
        if !filtered.contains(&loops[0]) {
            return inside(self);
        }
        let around = self.innermost().filter(|_| loops.len() < filtered.len());
        let tested = around.map_or(0, |around| self.settled(stage, &[&[around], loops].concat()).len());
        let signed = |&(own, holds): &(&Expr, bool)| {
            if holds { own.clone() } else { Expr::new(Op::Not, [own.clone()], own.span) }
        };
        let Some(filter) = self.settled(stage, loops)[tested..].iter().map(signed).reduce(Expr::and) else {
            return inside(self);
        };
        let (test, code) = (self.lazily(stage, &filter)?, self.side(inside)?);
        self.push(quote!(if #test { #code }));
        Some(())
    }

    /// What the loads that only the sides of a branch need would take.
    fn skipped(&self, stage: &Stage, branch: &Expr) -> usize {
        let cost = |(n, load): (usize, &Load)| match load {
            Load::Element(element) if branch.uses_load(n) && !branch.args[0].uses_load(n) => self.load_cost(element),
            _ => 0,
        };
        stage.loads.iter().enumerate().map(cost).sum()
    }

    fn has_costly_side(&self, stage: &Stage, expr: &Expr) -> bool {
        match () {
            () if is_branch(expr) && self.skipped(stage, expr) >= WORTH_SKIPPING => true,
            () if is_branch(expr) => self.has_costly_side(stage, &expr.args[0]),
            () => is_strict(expr) && expr.args.iter().any(|arg| self.has_costly_side(stage, arg)),
        }
    }

    /// Whether a stage's body is better computed [`lazily`](Self::lazily) here.
    pub fn is_lazy(&self, stage: &Stage) -> bool {
        self.shape.lane.is_none()
            && stage.ordered.is_empty()
            && !stage.body.jumps()
            && self.has_costly_side(stage, &stage.body)
    }

    /// Computes part of a body, with the loads of each costly side inside that.
    pub fn lazily(&mut self, stage: &Stage, expr: &Expr) -> Option<TokenStream> {
        let rest = self.after_branches(stage, expr)?;
        self.evaluate(stage, &rest).map(|value| quote!(#value))
    }

    /// Takes the branches of an expression that have costly sides, and gives what is left to compute.
    fn after_branches(&mut self, stage: &Stage, expr: &Expr) -> Option<Expr> {
        if !self.has_costly_side(stage, expr) {
            return Some(expr.clone());
        }
        if !is_branch(expr) {
            let args = expr.args.iter().map(|arg| self.after_branches(stage, arg)).collect::<Option<Vec<_>>>()?;
            return Some(Expr::new(expr.op.clone(), args, expr.span));
        }
        let (test, value) = (self.lazily(stage, &expr.args[0])?, self.name());
        let mut side = |side: &Expr| self.side(&mut |nest| nest.lazily(stage, side).map(|value| nest.push(value)));
        let sides = expr.args[1..].iter().map(&mut side).collect::<Option<Vec<_>>>()?;
        self.push(match (&expr.op, &sides[..]) {
            (Op::Binary(op), [right]) => quote!(let #value = #test #op { #right };),
            (Op::Match(arms), _) => {
                let arms = Emitter::arms(arms, expr, &Vec::from_iter(sides.iter().map(|side| quote!({ #side }))));
                quote!(let #value = match #test { #arms };)
            }
            (_, [then, otherwise]) => quote!(let #value = if #test { #then } else { #otherwise };),
            _ => unreachable!("a branch has one side or two"),
        });
        Some(self.local(value).read())
    }

    /// Runs `inside` for the side of a branch that is taken, if that is the same in every lane and some side looks elements
    /// up. Those are then checked once for the strip. Otherwise it gets the whole.
    pub fn on_taken_side(
        &mut self,
        stage: &Stage,
        expr: &Expr,
        inside: &mut dyn FnMut(&mut Self, &Expr) -> Option<()>,
    ) -> Option<()> {
        let own = expr.peeled();
        if !self.is_uniform_branch(stage, own) {
            return inside(self, expr);
        }
        let (test, is_match) = (self.evaluate(stage, &own.args[0])?, matches!(own.op, Op::Match(_)));
        let mut side = |(n, side): (usize, &Expr)| {
            let code = self.block(&mut |nest| match is_match && n % 2 == 0 {
                true => nest.evaluate(stage, side).map(|guard| nest.push(quote!(#guard))),
                false => nest.on_taken_side(stage, side, inside),
            })?;
            Some(quote!({ #code }))
        };
        let sides = own.args[1..].iter().enumerate().map(&mut side).collect::<Option<Vec<_>>>()?;
        self.push(match (&own.op, &sides[..]) {
            (Op::Match(arms), _) => {
                let arms = Emitter::arms(arms, own, &sides);
                quote!(match #test { #arms })
            }
            (_, [then, otherwise]) => quote!(if #test #then else #otherwise),
            _ => unreachable!("an `if` with a value has two sides"),
        });
        Some(())
    }

    /// Whether that would take the branch. The variables of a `match` are then uniform.
    pub fn is_uniform_branch(&mut self, stage: &Stage, expr: &Expr) -> bool {
        let is_choice = matches!((&expr.op, expr.args.len()), (Op::If, 3) | (Op::Match(_), _));
        if !(is_choice && expr.looks_up() && !expr.jumps() && self.is_uniform(stage, &expr.args[0])) {
            return false;
        }
        let Op::Match(arms) = &expr.op else { return true };
        self.uniform.extend(arms.iter().filter_map(|own| Some(own.1.as_ref()?.id)));
        expr.args[1..].iter().step_by(2).all(|guard| self.is_uniform(stage, guard))
    }
}
