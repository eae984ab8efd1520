//! Stochastic gradient descent.

use super::saving::{Named, params};
use super::state::State;
use super::step::{DECAY, RATE, Rule, Setting, Update, flush, least_moment, setting, step};
use crate::driver::capture::Tracked;
use crate::{Float, Gradients, Params, Tensor, TensorView, TensorViewMut, ufunc};

const MOMENTUM: Setting = Setting("the momentum", f64::INFINITY);

// `C` is the compute type of `T`, so a weight rounds once.
ufunc! {
    fn descend<T: Float, C: Float>(w: T, g: T, rate: C, decay: C) -> T {
        flush(w as C - rate * (g as C + decay * w as C), C::MIN_POSITIVE) as T
    }

    fn descend_in_place<T: Float, C: Float>(w: &mut T, g: T, rate: C, decay: C) { *w = descend(*w, g, rate, decay); }

    // A small velocity is dropped only while nothing adds to it, since the rate may be as large as it is small.
    fn roll<T: Float, C: Float>(w: T, g: T, velocity: &mut C, rate: C, decay: C, momentum: C, least: C) -> T {
        let pull = g as C + decay * w as C;
        *velocity = flush(momentum * *velocity + pull, if pull == 0.0 { least } else { 0.0 as C });
        flush(w as C - rate * *velocity, C::MIN_POSITIVE) as T
    }

    fn roll_in_place<T: Float, C: Float>(w: &mut T, g: T, velocity: &mut C, rate: C, decay: C, momentum: C, least: C) {
        *w = roll(*w, g, velocity, rate, decay, momentum, least);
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
    settings: Tracked<Settings>,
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
        let rate = RATE.checked(learning_rate);
        Self { settings: Tracked::new(Settings { rate, momentum: 0.0, decay: 0.0 }), state: State::new(&["velocity"]) }
    }

    /// Sets the share of the velocity that each step keeps.
    #[must_use]
    #[track_caller]
    pub fn momentum(mut self, momentum: impl Into<f64>) -> Self {
        self.settings = Tracked::new(Settings { momentum: MOMENTUM.checked(momentum), ..self.settings.get() });
        self
    }

    /// Sets the multiple of each weight that is added to its gradient.
    #[must_use]
    #[track_caller]
    pub fn weight_decay(mut self, decay: impl Into<f64>) -> Self {
        self.settings = Tracked::new(Settings { decay: DECAY.checked(decay), ..self.settings.get() });
        self
    }

    /// The learning rate.
    pub fn learning_rate(&self) -> f64 {
        self.settings.get().rate
    }

    /// Changes the learning rate, and keeps the state.
    #[track_caller]
    pub fn set_learning_rate(&mut self, learning_rate: impl Into<f64>) {
        let rate = RATE.checked(learning_rate);
        self.settings.update(move |settings| settings.rate = rate);
    }

    /// Updates each leaf in `params` that has a gradient. Clones of one leaf take one step, and stay tied.
    ///
    /// # Panics
    /// If none has a gradient; or if `params` holds a computed `Var`, an outdated clone, or a leaf whose state has
    /// another shape or type.
    #[track_caller]
    pub fn step(&mut self, params: &mut (impl Params + ?Sized), gradients: &Gradients) {
        self.step_where(params, gradients, |_| true);
    }

    /// Like [`step`](Self::step), for the leaves whose names `filter` accepts. Clones of a leaf go by the first of
    /// their names. State is kept under the full names, so one optimiser can step several groups.
    ///
    /// ```
    /// use tensor::optim::Sgd;
    /// use tensor::prelude::*;
    ///
    /// #[derive(Params)]
    /// struct Layer { w: Var<f64, R1>, b: Var<f64, R1> }
    ///
    /// let mut layer = Layer { w: tensor![1.0].require_grad(), b: tensor![1.0].require_grad() };
    /// let gradients = (&layer.w + &layer.b).backward();
    /// Sgd::new(0.5).step_where(&mut layer, &gradients, |name| name == "w");
    /// assert_close!(layer.w.item(), 0.5, atol = 1e-6);
    /// assert_eq!(layer.b.item(), 1.0);
    /// ```
    ///
    /// # Panics
    /// As `step` would for those leaves alone, and if there are none.
    #[track_caller]
    pub fn step_where(
        &mut self,
        params: &mut (impl Params + ?Sized),
        gradients: &Gradients,
        mut filter: impl FnMut(&str) -> bool,
    ) {
        step(&self.settings, &mut self.state, params, gradients, &mut filter);
    }
}

impl Settings {
    fn named(&mut self) -> [Named<'_>; 3] {
        let Self { rate, momentum, decay } = self;
        [("learning_rate", RATE, rate), ("momentum", MOMENTUM, momentum), ("weight_decay", DECAY, decay)]
    }

    /// The kernel's scalars. Without momentum it takes the first two.
    fn scalars<T: Float>(&self) -> [T::Compute; 4] {
        [self.rate, self.decay, self.momentum, least_moment::<T>()].map(setting::<T>)
    }
}

impl Rule for Settings {
    fn moments(&self) -> usize {
        usize::from(self.momentum != 0.0)
    }

    fn scalars<T: Float>(&self, _: u64) -> Vec<T::Compute> {
        self.scalars::<T>().into()
    }

    fn in_place<T: Float>(
        &self,
        mut w: TensorViewMut<'_, T>,
        Update { gradient, mut moments, .. }: Update<'_, T, T::Compute>,
    ) {
        let [rate, decay, momentum, least] = self.scalars::<T>();
        match moments.pop() {
            Some(v) => {
                roll_in_place::<T, T::Compute, _, _, _, _, _, _, _>(&mut w, gradient, v, rate, decay, momentum, least)
            }
            None => descend_in_place::<T, T::Compute, _, _, _, _>(&mut w, gradient, rate, decay),
        }
    }

    fn anew<T: Float>(
        &self,
        w: TensorView<'_, T>,
        Update { gradient, mut moments, .. }: Update<'_, T, T::Compute>,
    ) -> Tensor<T> {
        let [rate, decay, momentum, least] = self.scalars::<T>();
        match moments.pop() {
            Some(v) => roll::<T, T::Compute, _, _, _, _, _, _, _>(w, gradient, v, rate, decay, momentum, least),
            None => descend::<T, T::Compute, _, _, _, _>(w, gradient, rate, decay),
        }
    }
}

params! {
    /// Beside the settings, the state of a parameter `w` is `w.steps` and, with momentum, `w.velocity`.
    Sgd
}
