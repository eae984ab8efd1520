//! Lifts parts of an expression into temporaries.

use std::collections::BTreeSet;

use syn::BinOp;

use super::inline::inline_first;
use super::stage::{Stage, Work};
use crate::check::affine::Affine;
use crate::check::methods::Typed;
use crate::check::model::{Model, Origin, Range};
use crate::check::tree::{Expr, Mode, Op};

/// A part that costs this much is worth a temporary if it mentions fewer indices than its stage.
const COSTLY: usize = 8;

/// When an expression is evaluated.
#[derive(Clone, Default)]
pub struct Guard {
    /// Conditions that can be evaluated in any stage.
    conditions: Vec<Expr>,
    /// Whether there are others too.
    opaque: bool,
}

impl Guard {
    pub fn is_conditional(&self) -> bool {
        self.opaque || !self.conditions.is_empty()
    }

    pub fn opaque(&self) -> Self {
        Self { opaque: true, ..self.clone() }
    }

    pub fn when(&self, model: &Model, condition: &Expr) -> Self {
        match () {
            () if condition.is_truth() => self.clone(),
            () if self.opaque || model.is_local(condition) || condition.jumps() => self.opaque(),
            () => Self { conditions: self.conditions.iter().chain([condition]).cloned().collect(), opaque: false },
        }
    }
}

pub struct Lowering<'a> {
    pub model: &'a mut Model,
    pub stages: Vec<Stage>,
    /// What the current statement has lifted, by its key.
    pub lifted: Vec<(String, Expr)>,
}

impl Model {
    pub fn is_lifted(&self, operand: usize) -> bool {
        matches!(self.operands[operand].origin, Origin::Lifted)
    }

    /// Whether an expression can be evaluated where it would not have been, with no fault and no endless loop.
    pub fn is_harmless(&self, expr: &Expr) -> bool {
        let inferred = |index: &usize| matches!(self.indices[*index].range, Range::Inferred);
        match &expr.op {
            Op::Access(access) if self.is_lifted(access.operand) => return true,
            Op::Access(access) => {
                let inside = |(subscript, &mode): (&Expr, &Mode)| match (Affine::of(subscript), mode) {
                    (Some(affine), Mode::Checked) => affine.bare().is_some_and(|index| inferred(&index)),
                    (affine, _) => affine.is_some() && mode == Mode::Pad && !subscript.any(Expr::divides),
                };
                return self.operands[access.operand].axes.iter().all(inferred)
                    && expr.args.iter().zip(&access.modes).all(inside);
            }
            Op::Reduce(reduction) if reduction.reducer.gives_position() => return false,
            Op::While(_) | Op::For(_) | Op::Call(_) | Op::Widen | Op::Exact(_) => return false,
            _ => {}
        }
        !expr.divides() && expr.args.iter().all(|arg| self.is_harmless(arg))
    }
}

impl Lowering<'_> {
    /// The condition under which to evaluate `expr` in a stage of its own, if it can have one.
    /// `wraps` says that no arithmetic in it can overflow.
    pub fn condition(&self, expr: &Expr, guard: &Guard, wraps: bool) -> Option<Expr> {
        let (harmless, own, truth) = (self.model.is_harmless(expr), expr.indices(), Expr::truth(expr.span));
        let kept = match () {
            () if self.model.is_local(expr) || (guard.opaque && !harmless) => return None,
            () if harmless && wraps => 0,
            // A condition on further indices would have it evaluated for each of those.
            () if harmless => {
                guard.conditions.iter().take_while(|condition| condition.indices().is_subset(&own)).count()
            }
            () => guard.conditions.len(),
        };
        Some(guard.conditions[..kept].iter().cloned().fold(truth, Expr::and))
    }

    /// Adds a temporary over `indices`, and gives the access to it.
    pub fn temporary(&mut self, indices: &BTreeSet<usize>, at: &Expr) -> Expr {
        let count = (0..self.model.operands.len()).filter(|&operand| self.model.is_lifted(operand)).count();
        let operand = self.model.add(format!("t{count}"), at.span, Origin::Lifted, indices.iter().copied().collect());
        self.model.whole(operand)
    }

    /// Computes an expression in a stage of its own.
    pub fn lift(&mut self, mut expr: Expr) -> Expr {
        let key = expr.key();
        if let Some((_, access)) = self.lifted.iter().find(|(other, _)| Some(other) == key.as_ref()) {
            return access.clone();
        }
        let indices = expr.indices();
        self.lift_invariants(&mut expr, &indices);
        let access = self.temporary(&indices, &expr);
        let text = format!("{} = {}", access.text(), expr.sketch(self.model));
        self.stages.push(Stage::new(
            self.model,
            text,
            [indices.into_iter().collect(), Vec::new()],
            &access,
            Work::Map,
            expr,
        ));
        self.lifted.extend(key.map(|key| (key, access.clone())));
        access
    }

    /// Lifts the costly parts of a stage's body that mention only some of its indices.
    pub fn lift_invariants(&mut self, expr: &mut Expr, indices: &BTreeSet<usize>) {
        let is_number = match &expr.op {
            Op::Method(method) => !matches!(method.result, Typed::Pair(..)),
            Op::Binary(_) | Op::Negate | Op::Cast(_) | Op::Library(..) => true,
            Op::Access(_) | Op::Reduce(_) => return,
            _ => false,
        };
        let own = expr.indices();
        let is_smaller = !own.is_empty() && own.len() < indices.len() && own.is_subset(indices);
        if is_number
            && is_smaller
            && expr.cost() >= COSTLY
            && !self.model.is_local(expr)
            && !expr.jumps()
            && !expr.any(|part| matches!(part.op, Op::Old))
        {
            *expr = self.lift(expr.clone());
            return;
        }
        for n in (0..expr.args.len()).filter(|&n| !expr.is_conditional(n)).collect::<Vec<_>>() {
            self.lift_invariants(&mut expr.args[n], indices);
        }
    }

    /// Lifts the reductions and the gathered subscripts in an expression, innermost first.
    pub fn expr(&mut self, mut expr: Expr, guard: &Guard) -> Expr {
        if let Op::Reduce(_) = expr.op {
            return self.reduction(expr, guard);
        }
        for n in 0..expr.args.len() {
            let negated = |condition: &Expr| Expr::new(Op::Not, [condition.clone()], condition.span);
            let own = match (&expr.op, n) {
                (Op::If | Op::Binary(BinOp::And(_)), 1) => guard.when(self.model, &expr.args[0]),
                (Op::If, 2) | (Op::Binary(BinOp::Or(_)), 1) => guard.when(self.model, &negated(&expr.args[0])),
                _ if expr.is_conditional(n) => guard.opaque(),
                _ => guard.clone(),
            };
            expr.args[n] = self.expr(expr.args[n].clone(), &own);
            if let Op::Block(_) = expr.op {
                inline_first(self.model, &mut expr.args[n..]);
            }
        }
        let Op::Access(access) = &expr.op else { return expr };
        let subscripts = &mut expr.args[..access.modes.len()];
        if subscripts.iter().any(|subscript| self.model.is_local(subscript)) {
            return expr;
        }
        for subscript in subscripts {
            if self.model.affine(subscript, guard.is_conditional()).is_some() {
                continue;
            }
            match self.condition(subscript, guard, false) {
                Some(condition) if condition.is_truth() => *subscript = self.lift(subscript.clone()),
                Some(condition) => {
                    *subscript = self.lift(Expr::new(
                        Op::If,
                        [condition, subscript.clone(), Expr::integer(0, subscript.span)],
                        subscript.span,
                    ))
                }
                None => {}
            }
        }
        expr
    }
}

impl Expr {
    /// How an access was written.
    pub fn text(&self) -> &str {
        if let Op::Access(access) = &self.op { &access.text } else { unreachable!("only an access keeps its text") }
    }

    /// Says roughly what it computes, for `explain!`.
    pub fn sketch(&self, model: &Model) -> String {
        let arg = |n: usize| match self.args[n].op {
            Op::Binary(_) | Op::Exact(_) | Op::Cast(_) => format!("({})", self.args[n].sketch(model)),
            _ => self.args[n].sketch(model),
        };
        let list = |from: usize| self.args[from..].iter().map(|arg| arg.sketch(model)).collect::<Vec<_>>().join(", ");
        let text = crate::syntax::tokens::text;
        match &self.op {
            Op::Access(access) => access.text.clone(),
            Op::Index(index) => model.names([*index]),
            Op::Capture(n) => text(&model.captures[*n]),
            Op::Constant(path) => text(path),
            Op::Literal(literal) => quote::quote!(#literal).to_string().trim_end_matches("i64").to_owned(),
            Op::Binary(op) | Op::Exact(op) => format!("{} {} {}", arg(0), quote::quote!(#op), arg(1)),
            Op::Cast(ty) => format!("{} as {}", arg(0), text(&quote::quote!(#ty))),
            Op::Method(method) => format!("{}.{}({})", arg(0), method.name, list(1)),
            Op::Negate => format!("-{}", arg(0)),
            Op::Widen => list(0),
            Op::Block(true) if self.args.len() == 1 => format!("({})", list(0)),
            Op::Library(function, _) => format!("{}({})", text(function).trim_start_matches("in_body::"), list(0)),
            _ => "…".to_owned(),
        }
    }
}
