//! Takes an optimiser's rule to each parameter.

use super::state::{Moment, State};
use crate::autograd::VisitorMut;
use crate::base::{Convert, OrPanic};
use crate::{Float, Gradients, Params, Rank, Tensor, TensorView, TensorViewMut, Var};

/// One parameter's step. `C` is the compute type of `T`; rustdoc crashes on a field that names it so.
pub(super) struct Update<'a, T, C> {
    pub gradient: TensorView<'a, T>,
    pub moments: Vec<&'a mut Tensor<C>>,
    /// Counting this one.
    pub steps: u64,
}

/// A rule has two forms, so that a parameter which a graph still holds is not copied first.
pub(super) trait Rule {
    /// How many of the state's moments it uses.
    fn moments(&self) -> usize;
    fn in_place<T: Float>(&self, w: TensorViewMut<'_, T>, update: Update<'_, T, T::Compute>);
    fn anew<T: Float>(&self, w: TensorView<'_, T>, update: Update<'_, T, T::Compute>) -> Tensor<T>;
}

/// A setting in the compute type of a parameter.
pub(super) fn setting<T: Float>(value: f64) -> T::Compute {
    Convert::convert(value)
}

/// Checks that a setting is at least 0 and below `limit`.
#[track_caller]
pub(super) fn checked(name: &str, value: impl Into<f64>, limit: f64) -> f64 {
    let value = value.into();
    assert!((0.0..limit).contains(&value), "{name} must be at least 0 and below {limit}, and is {value}");
    value
}

#[track_caller]
pub(super) fn step(rule: &impl Rule, state: &mut State, params: &mut (impl Params + ?Sized), gradients: &Gradients) {
    let mut stepper = Stepper { rule, state, gradients, problem: None };
    params.visit_mut("", &mut stepper);
    if let Some(problem) = stepper.problem {
        panic!("step: {problem}");
    }
}

struct Stepper<'a, U> {
    rule: &'a U,
    state: &'a mut State,
    gradients: &'a Gradients,
    problem: Option<String>,
}

impl<U: Rule> Stepper<'_, U> {
    fn step<T: Float, R: Rank>(&mut self, name: &str, var: &mut Var<T, R>) -> Result<(), String> {
        let Some(node) = &var.node else { return Ok(()) };
        if !node.is_leaf() {
            return Err(format!(
                "`{name}` was computed from other `Var`s, so it has no gradient; call `require_grad` last"
            ));
        }
        // A leaf takes its entry even with no gradient, so that a resumed run numbers those of one name alike.
        let entry = self.state.entry(name, node);
        let Some(gradient) = self.gradients.get(var) else { return Ok(()) };
        let (shape, device) = (gradient.axes().0, var.device());
        while entry.moments.len() < self.rule.moments() {
            entry.moments.push(Moment::new(Tensor::<T::Compute>::zeros_on(shape, device).or_panic()));
        }
        let moments = entry.moments.iter_mut().map(|moment| moment.get(shape, device)).collect::<Option<_>>();
        let Some(moments) = moments.filter(|_| var.value().axes().0 == shape) else {
            return Err(format!(
                "the gradient or the state of `{name}` was not made for {} of shape {:?}",
                T::DTYPE,
                var.shape()
            ));
        };
        entry.steps += 1;
        let update = Update { gradient: gradient.view().into_dyn(), moments, steps: entry.steps };
        match var.unshared() {
            Some(w) => self.rule.in_place(w.view_mut().into_dyn(), update),
            None => var.set_value(self.rule.anew(var.value().view().into_dyn(), update).into_rank().or_panic()),
        }
        Ok(())
    }
}

impl<U: Rule> VisitorMut for Stepper<'_, U> {
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &mut Var<T, R>) {
        if self.problem.is_none() {
            self.problem = self.step(name, var).err();
        }
    }
}
