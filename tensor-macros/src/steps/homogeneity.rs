//! Follows what happens to each tensor if a maximum is raised, as `exp(x - m)` shrinks.
//!
//! If no result changes, the gradient through the maximum is zero, and need not be computed. And a sum that only shrinks
//! in that way can be begun before the maximum is known.

use std::collections::BTreeMap;

use syn::BinOp;

use super::{Step, StepKind, Steps, bare};
use crate::check::tree::{Expr, Mode, Op, Reducer};

/// What raising the maximum by `δ` does to a value. The indices say which of its elements is meant.
#[derive(Clone, PartialEq)]
enum Effect {
    None,
    /// It is zero before and after.
    Zero,
    /// It gains this many times `δ`.
    Shifts(i32, Vec<usize>),
    /// It is multiplied by the exponential of that.
    Scales(i32, Vec<usize>),
    Unknown,
}

impl Effect {
    /// That on the logarithm of a value that scales, or on the exponential of one that shifts.
    fn swapped(self) -> Self {
        match self {
            Self::Shifts(times, rows) => Self::Scales(times, rows),
            Self::Scales(times, rows) => Self::Shifts(times, rows),
            other => other.strict(),
        }
    }

    fn strict(self) -> Self {
        if self == Self::Zero { Self::None } else { self }
    }

    /// That on a sum, with `sign` times another.
    fn plus(self, sign: i32, other: Self) -> Self {
        match (self, other) {
            (own, Self::Zero) => own,
            (Self::Zero, other @ Self::Scales(..)) => other,
            (own @ Self::Scales(..), other) if own == other => own,
            (own, other) => own.strict().shifted(sign, other),
        }
    }

    fn shifted(self, sign: i32, other: Self) -> Self {
        match (self, other) {
            (own @ (Self::None | Self::Shifts(..)), Self::None) => own,
            (Self::None, Self::Shifts(times, rows)) => Self::Shifts(sign * times, rows),
            (Self::Shifts(a, rows), Self::Shifts(b, theirs)) if rows == theirs && a.abs().max(b.abs()) < 1 << 20 => {
                if a + sign * b == 0 { Self::None } else { Self::Shifts(a + sign * b, rows) }
            }
            _ => Self::Unknown,
        }
    }

    /// That on a product, with another to the power `sign`.
    fn times(self, sign: i32, other: Self) -> Self {
        self.swapped().shifted(sign, other.swapped()).swapped()
    }
}

struct Study<'a> {
    /// That on each tensor so far, with the axes that say which element is meant.
    tensors: BTreeMap<usize, Effect>,
    /// Whether the maximum may be of only some terms, and so be negative infinity.
    is_running: bool,
    steps: &'a Steps,
}

impl Study<'_> {
    fn of(&self, expr: &Expr) -> Effect {
        let (expr, arg) = (expr.peeled(), |n: usize| self.of(&expr.peeled().args[n]));
        let is_steady = |args: &[Expr]| args.iter().all(|own| self.of(own).strict() == Effect::None);
        let name = if let Op::Method(method) = expr.op { method.name } else { "" };
        match (&expr.op, name) {
            _ if expr.is_zero() => Effect::Zero,
            (Op::Access(own), _) if self.tensors.contains_key(&own.operand) => {
                let rows =
                    |axes: &[usize]| axes.iter().map(|&axis| self.steps.graph.along(expr, axis)).collect::<Option<_>>();
                match &self.tensors[&own.operand] {
                    _ if !is_steady(&expr.args) || own.modes.iter().any(|&mode| mode != Mode::Checked) => {
                        Effect::Unknown
                    }
                    Effect::Shifts(times, axes) => {
                        rows(axes).map_or(Effect::Unknown, |own| Effect::Shifts(*times, own))
                    }
                    Effect::Scales(times, axes) => {
                        rows(axes).map_or(Effect::Unknown, |own| Effect::Scales(*times, own))
                    }
                    _ => Effect::Unknown,
                }
            }
            (Op::Binary(BinOp::Add(_)), _) => arg(0).plus(1, arg(1)),
            (Op::Binary(BinOp::Sub(_)), _) => arg(0).plus(-1, arg(1)),
            (Op::Negate, _) => Effect::Zero.plus(-1, arg(0)),
            (Op::Binary(BinOp::Mul(_)), _) => arg(0).times(1, arg(1)),
            (Op::Binary(BinOp::Div(_)), _) => arg(0).times(-1, arg(1)),
            (_, "recip") => Effect::None.times(-1, arg(0)),
            (_, "__weight") => Effect::None.shifted(1, arg(0).strict()).shifted(-1, arg(1).strict()).swapped(),
            (_, "exp") if !self.is_running => Effect::None.shifted(1, arg(0).strict()).swapped(),
            (_, "ln") => Effect::None.shifted(1, arg(0).swapped()),
            // These tell whether the maximum is of nothing.
            (Op::Binary(BinOp::And(_)), _)
                if !self.is_running
                    && matches!(
                        (expr.args[0].call_of("is_infinite"), expr.args[1].call_of("is_sign_negative")),
                        (Some([a]), Some([b])) if a.is_same(b) && matches!(self.of(a), Effect::Shifts(..))
                    ) =>
            {
                Effect::None
            }
            (Op::If, _) if expr.args.len() == 3 && is_steady(&expr.args[..1]) => match (arg(1), arg(2)) {
                (Effect::Zero, own @ Effect::Scales(..)) | (own @ Effect::Scales(..), Effect::Zero) => own,
                (then, otherwise) => {
                    Some(then.strict()).filter(|own| *own == otherwise.strict()).unwrap_or(Effect::Unknown)
                }
            },
            (Op::Reduce(own), _)
                if matches!(own.reducer, Reducer::Sum | Reducer::Total) && is_steady(&expr.args[1..]) =>
            {
                match arg(0) {
                    Effect::Scales(times, rows) if !rows.iter().any(|row| own.indices.contains(row)) => {
                        Effect::Scales(times, rows)
                    }
                    other => Some(other.strict()).filter(|own| *own == Effect::None).unwrap_or(Effect::Unknown),
                }
            }
            _ if is_steady(&expr.args) => Effect::None,
            _ => Effect::Unknown,
        }
    }

    fn step(&mut self, step: &Step) {
        let axes = |rows: Vec<usize>| {
            let axis = |row: usize| step.target.args.iter().position(|own| bare(own) == Some(row));
            rows.into_iter().map(axis).collect::<Option<Vec<_>>>().filter(|_| step.target.args.len() == step.over.len())
        };
        let is_steady = |expr: &Expr| self.of(expr).strict() == Effect::None;
        let effect = match (&step.kind, self.of(&step.value).strict()) {
            (StepKind::Reduce { guard, .. }, _) if !is_steady(guard) => Effect::Unknown,
            (StepKind::Update(old, _), _) if self.tensors.contains_key(old) => Effect::Unknown,
            _ if !is_steady(&step.target) => Effect::Unknown,
            (_, Effect::None) => return,
            (StepKind::Update(..) | StepKind::Output(_), _) => Effect::Unknown,
            (_, Effect::Shifts(times, rows)) => axes(rows).map_or(Effect::Unknown, |own| Effect::Shifts(times, own)),
            (_, Effect::Scales(times, rows)) => axes(rows).map_or(Effect::Unknown, |own| Effect::Scales(times, own)),
            _ => Effect::Unknown,
        };
        self.tensors.insert(step.operand(), effect);
    }
}

impl Steps {
    /// The effects of raising the maximum that a step finds.
    fn effects(&self, step: usize, is_running: bool) -> BTreeMap<usize, Effect> {
        let own = (self.steps[step].operand(), Effect::Shifts(1, (0..self.steps[step].target.args.len()).collect()));
        let mut study = Study { tensors: [own].into(), is_running, steps: self };
        self.steps[step + 1..].iter().for_each(|step| study.step(step));
        study.tensors
    }

    /// Notes which maxima cancel, and which sums can be taken along with one.
    pub(super) fn study_maxima(&mut self) {
        let is_maximum = |step: &&Step| {
            step.kind.guard().is_some()
                && matches!(&step.value.op, Op::Reduce(own) if matches!(own.reducer, Reducer::Max))
        };
        let maxima = Vec::from_iter(self.steps.iter().filter(is_maximum).map(Step::operand));
        for (n, step) in self.steps.iter().enumerate().filter(|_| self.graph.model.recurrences.is_empty()) {
            let reads_maximum = step.value.any(|part| part.operand().is_some_and(|own| maxima.contains(&own)));
            // One that has been raised to a floor can cancel too.
            let is_raised =
                matches!(step.kind, StepKind::Map) && reads_maximum && step.value.peeled().call_of("max").is_some();
            if !(is_raised || maxima.contains(&step.operand())) || step.target.args.len() != step.over.len() {
                continue;
            }
            let effects = self.effects(n, false);
            if self.outputs.iter().all(|&own| !effects.contains_key(&self.current[own])) {
                self.graph.cancelled.insert(step.operand());
            }
            for (operand, effect) in
                self.effects(n, true).into_iter().filter(|_| step.kind.guard().is_some_and(Expr::is_truth))
            {
                let is_sum = |own: &Step| {
                    matches!(&own.kind, StepKind::Reduce { guard, .. } if guard.is_truth()) && own.operand() == operand
                };
                if let (Effect::Scales(-1, axes), true) = (effect, self.steps.iter().any(is_sum)) {
                    self.graph.model.operands[operand].policy.relative_to = Some((step.operand(), axes));
                }
            }
        }
    }
}
