//! Stochastic gradient descent.

use super::state::State;
use super::step::{Rule, Update, checked, setting, step};
use crate::autograd::{Visitor, VisitorMut};
use crate::{Float, Gradients, Params, Tensor, TensorView, TensorViewMut, ufunc};

// `C` is the compute type of `T`, so a weight rounds once.
ufunc! {
    fn descend<T: Float, C: Float>(w: T, g: T, rate: C, decay: C) -> T {
        (w as C - rate * (g as C + decay * w as C)) as T
    }

    fn descend_in_place<T: Float, C: Float>(w: &mut T, g: T, rate: C, decay: C) { *w = descend(*w, g, rate, decay); }

    fn roll<T: Float, C: Float>(w: T, g: T, velocity: &mut C, rate: C, decay: C, momentum: C) -> T {
        *velocity = momentum * *velocity + (g as C + decay * w as C);
        (w as C - rate * *velocity) as T
    }

    fn roll_in_place<T: Float, C: Float>(w: &mut T, g: T, velocity: &mut C, rate: C, decay: C, momentum: C) {
        *w = roll(*w, g, velocity, rate, decay, momentum);
    }
}

/// Gradient descent: `velocity = momentum * velocity + (gradient + weight_decay * w)`, then `w -= rate * velocity`.
///
/// ```
/// use tensor::optim::Sgd;
/// use tensor::prelude::*;
///
/// let (mut w, mut sgd) = (tensor![1.0, 2.0].require_grad(), Sgd::new(0.25).momentum(0.9));
/// let gradients = w.square().sum().backward();
/// sgd.step(&mut w, &gradients);
/// assert_eq!(w.value(), &tensor![0.5, 1.0]);
/// ```
///
/// # Panics
/// A setting that is negative or not finite is refused where it is given.
#[derive(Clone, Debug)]
pub struct Sgd {
    settings: Settings,
    state: State,
}

#[derive(Clone, Debug)]
struct Settings {
    rate: f64,
    momentum: f64,
    decay: f64,
}

impl Sgd {
    /// Plain descent, with no momentum and no decay.
    #[track_caller]
    pub fn new(learning_rate: impl Into<f64>) -> Self {
        let rate = checked("the learning rate", learning_rate, f64::INFINITY);
        Self { settings: Settings { rate, momentum: 0.0, decay: 0.0 }, state: State::new(&["velocity"]) }
    }

    /// Sets the share of the velocity that each step keeps.
    #[must_use]
    #[track_caller]
    pub fn momentum(mut self, momentum: impl Into<f64>) -> Self {
        self.settings.momentum = checked("the momentum", momentum, f64::INFINITY);
        self
    }

    /// Sets the multiple of each weight that is added to its gradient.
    #[must_use]
    #[track_caller]
    pub fn weight_decay(mut self, decay: impl Into<f64>) -> Self {
        self.settings.decay = checked("the weight decay", decay, f64::INFINITY);
        self
    }

    /// The learning rate.
    pub fn learning_rate(&self) -> f64 {
        self.settings.rate
    }

    /// Changes the learning rate, and keeps the state.
    #[track_caller]
    pub fn set_learning_rate(&mut self, learning_rate: impl Into<f64>) {
        self.settings.rate = checked("the learning rate", learning_rate, f64::INFINITY);
    }

    /// Updates each leaf in `params` that has a gradient.
    ///
    /// # Panics
    /// If `params` holds a computed `Var`, or one whose state has another shape or type.
    #[track_caller]
    pub fn step(&mut self, params: &mut (impl Params + ?Sized), gradients: &Gradients) {
        step(&self.settings, &mut self.state, params, gradients);
    }
}

impl Rule for Settings {
    fn moments(&self) -> usize {
        usize::from(self.momentum != 0.0)
    }

    fn in_place<T: Float>(
        &self,
        mut w: TensorViewMut<'_, T>,
        Update { gradient, mut moments, .. }: Update<'_, T, T::Compute>,
    ) {
        let [rate, decay, momentum] = [self.rate, self.decay, self.momentum].map(setting::<T>);
        match moments.pop() {
            Some(v) => roll_in_place::<T, T::Compute, _, _, _, _, _, _>(&mut w, gradient, v, rate, decay, momentum),
            None => descend_in_place::<T, T::Compute, _, _, _, _>(&mut w, gradient, rate, decay),
        }
    }

    fn anew<T: Float>(
        &self,
        w: TensorView<'_, T>,
        Update { gradient, mut moments, .. }: Update<'_, T, T::Compute>,
    ) -> Tensor<T> {
        let [rate, decay, momentum] = [self.rate, self.decay, self.momentum].map(setting::<T>);
        match moments.pop() {
            Some(v) => roll::<T, T::Compute, _, _, _, _, _, _>(w, gradient, v, rate, decay, momentum),
            None => descend::<T, T::Compute, _, _, _, _>(w, gradient, rate, decay),
        }
    }
}

/// The state of a parameter `w` is `w.steps` and, with momentum, `w.velocity`.
#[diagnostic::do_not_recommend]
impl Params for Sgd {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        self.state.visit(name, visitor);
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        visitor.state(name, &mut self.state);
    }
}
