//! Adam.

use super::state::State;
use super::step::{Rule, Update, checked, setting, step};
use crate::autograd::{Visitor, VisitorMut};
use crate::{Float, Gradients, Params, Tensor, TensorView, TensorViewMut, ufunc};

// `C` is the compute type of `T`, so a weight rounds once. `a` and `b` are one less each beta.
ufunc! {
    fn adam<T: Float, C: Float>(
        w: T, g: T, m: &mut C, v: &mut C, a: C, b: C, rate: C, epsilon: C, decay: C, kept: C,
    ) -> T {
        let pull = g as C + decay * w as C;
        *m += a * (pull - *m);
        *v += b * (pull * pull - *v);
        (kept * w as C - rate * *m / (v.sqrt() + epsilon)) as T
    }

    fn adam_in_place<T: Float, C: Float>(
        w: &mut T, g: T, m: &mut C, v: &mut C, a: C, b: C, rate: C, epsilon: C, decay: C, kept: C,
    ) {
        *w = adam(*w, g, m, v, a, b, rate, epsilon, decay, kept);
    }
}

/// Adam, with bias correction. With [`decoupled_weight_decay`](Self::decoupled_weight_decay) it is AdamW.
///
/// ```
/// use tensor::optim::Adam;
///
/// let adam = Adam::new(3e-4).betas(0.9, 0.95).decoupled_weight_decay(0.1);
/// assert_eq!(adam.learning_rate(), 3e-4);
/// ```
///
/// # Panics
/// A setting that is negative or not finite, or a beta that is not below 1, is refused where it is given.
#[derive(Clone, Debug)]
pub struct Adam {
    settings: Settings,
    state: State,
}

#[derive(Clone, Debug)]
struct Settings {
    rate: f64,
    betas: [f64; 2],
    epsilon: f64,
    decay: f64,
    decoupled_decay: f64,
}

impl Adam {
    /// With betas of 0.9 and 0.999, an epsilon of `1e-8`, and no decay.
    #[track_caller]
    pub fn new(learning_rate: impl Into<f64>) -> Self {
        let rate = checked("the learning rate", learning_rate, f64::INFINITY);
        let settings = Settings { rate, betas: [0.9, 0.999], epsilon: 1e-8, decay: 0.0, decoupled_decay: 0.0 };
        Self { settings, state: State::new(&["mean", "mean_square"]) }
    }

    /// Sets the shares that each step keeps of the running means of the gradient and of its square.
    #[must_use]
    #[track_caller]
    pub fn betas(mut self, first: impl Into<f64>, second: impl Into<f64>) -> Self {
        self.settings.betas = [checked("the first beta", first, 1.0), checked("the second beta", second, 1.0)];
        self
    }

    /// Sets what is added to the root of the mean square, which divides each step.
    #[must_use]
    #[track_caller]
    pub fn epsilon(mut self, epsilon: impl Into<f64>) -> Self {
        self.settings.epsilon = checked("epsilon", epsilon, f64::INFINITY);
        self
    }

    /// Sets the multiple of each weight that is added to its gradient.
    #[must_use]
    #[track_caller]
    pub fn weight_decay(mut self, decay: impl Into<f64>) -> Self {
        self.settings.decay = checked("the weight decay", decay, f64::INFINITY);
        self
    }

    /// Makes each step first multiply the weights by `1 - learning_rate * decay`.
    #[must_use]
    #[track_caller]
    pub fn decoupled_weight_decay(mut self, decay: impl Into<f64>) -> Self {
        self.settings.decoupled_decay = checked("the weight decay", decay, f64::INFINITY);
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

impl Settings {
    /// The kernel's scalars. Both corrections are folded into the rate and epsilon.
    fn scalars<T: Float>(&self, steps: u64) -> [T::Compute; 6] {
        let (&Self { rate, betas, epsilon, decay, decoupled_decay }, steps) = (self, steps as f64);
        let (first, second) = (1.0 - betas[0].powf(steps), (1.0 - betas[1].powf(steps)).sqrt());
        [1.0 - betas[0], 1.0 - betas[1], rate * second / first, epsilon * second, decay, 1.0 - rate * decoupled_decay]
            .map(setting::<T>)
    }
}

impl Rule for Settings {
    fn moments(&self) -> usize {
        2
    }

    fn in_place<T: Float>(
        &self,
        mut w: TensorViewMut<'_, T>,
        Update { gradient, moments, steps }: Update<'_, T, T::Compute>,
    ) {
        let [a, b, rate, epsilon, decay, kept] = self.scalars::<T>(steps);
        let [m, v] = moments.try_into().expect("there are two moments");
        adam_in_place::<T, T::Compute, _, _, _, _, _, _, _, _, _, _>(
            &mut w, gradient, m, v, a, b, rate, epsilon, decay, kept,
        );
    }

    fn anew<T: Float>(
        &self,
        w: TensorView<'_, T>,
        Update { gradient, moments, steps }: Update<'_, T, T::Compute>,
    ) -> Tensor<T> {
        let [a, b, rate, epsilon, decay, kept] = self.scalars::<T>(steps);
        let [m, v] = moments.try_into().expect("there are two moments");
        adam::<T, T::Compute, _, _, _, _, _, _, _, _, _, _>(w, gradient, m, v, a, b, rate, epsilon, decay, kept)
    }
}

/// The state of a parameter `w` is `w.steps`, `w.mean` and `w.mean_square`.
#[diagnostic::do_not_recommend]
impl Params for Adam {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        self.state.visit(name, visitor);
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        visitor.state(name, &mut self.state);
    }
}
