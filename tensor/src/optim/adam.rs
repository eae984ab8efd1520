//! Adam.

use super::saving::{Named, params};
use super::state::State;
use super::step::{DECAY, RATE, Rule, Setting, Update, flush, least_moment, setting, step};
use crate::base::Convert;
use crate::driver::capture::Tracked;
use crate::{Float, Gradients, Params, Tensor, TensorView, TensorViewMut, ufunc};

const BETAS: [Setting; 2] = [Setting("the first beta", 1.0), Setting("the second beta", 1.0)];
const EPSILON: Setting = Setting("epsilon", f64::INFINITY);

// `C` is the compute type of `T`, so a weight rounds once. `a` and `b` are one less each beta.
//
// The square of a finite gradient can overflow, but Adam's step does not change with the gradients' scale. So large
// ones are multiplied by `shrink`, a power of two whose inverse is `grow`. A mean square that is too large to be
// stored as it is keeps that scale, and is negated to say so.
ufunc! {
    fn adam<T: Float, C: Float>(
        w: T, g: T, m: &mut C, v: &mut C, a: C, b: C, rate: C, epsilon: C, decay: C, kept: C,
        least_mean: C, least_root: C, least_square: C, shrink: C, grow: C,
    ) -> T {
        let whole = g as C + decay * w as C;
        let is_large = (*v < 0.0) | (whole.abs() > 0.25 * grow);
        let down = if is_large { shrink } else { 1.0 as C };
        let up = if is_large { grow } else { 1.0 as C };
        let (pull, old_mean) = (whole * down, *m * down);
        let old_square = if *v < 0.0 { -*v } else { *v * down * down };
        let root = flush(pull, least_root);
        let mean = flush(old_mean + a * (pull - old_mean), least_mean);
        let square = flush(old_square + b * (root * root - old_square), least_square);
        *m = mean * up;
        *v = if is_large & (square > 0.0625) { -square } else { square * up * up };
        flush(kept * w as C - rate * mean / (square.sqrt() + epsilon * down), C::MIN_POSITIVE) as T
    }

    fn adam_in_place<T: Float, C: Float>(
        w: &mut T, g: T, m: &mut C, v: &mut C, a: C, b: C, rate: C, epsilon: C, decay: C, kept: C,
        least_mean: C, least_root: C, least_square: C, shrink: C, grow: C,
    ) {
        *w = adam(*w, g, m, v, a, b, rate, epsilon, decay, kept, least_mean, least_root, least_square, shrink, grow);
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
    settings: Tracked<Settings>,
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
        let rate = RATE.checked(learning_rate);
        let settings = Settings { rate, betas: [0.9, 0.999], epsilon: 1e-8, decay: 0.0, decoupled_decay: 0.0 };
        Self { settings: Tracked::new(settings), state: State::new(&["mean", "mean_square"]) }
    }

    /// Sets the shares that each step keeps of the running means of the gradient and of its square.
    #[must_use]
    #[track_caller]
    pub fn betas(mut self, first: impl Into<f64>, second: impl Into<f64>) -> Self {
        self.settings = Tracked::new(Settings {
            betas: [BETAS[0].checked(first), BETAS[1].checked(second)],
            ..self.settings.get()
        });
        self
    }

    /// Sets what is added to the root of the mean square, which divides each step.
    #[must_use]
    #[track_caller]
    pub fn epsilon(mut self, epsilon: impl Into<f64>) -> Self {
        self.settings = Tracked::new(Settings { epsilon: EPSILON.checked(epsilon), ..self.settings.get() });
        self
    }

    /// Sets the multiple of each weight that is added to its gradient.
    #[must_use]
    #[track_caller]
    pub fn weight_decay(mut self, decay: impl Into<f64>) -> Self {
        self.settings = Tracked::new(Settings { decay: DECAY.checked(decay), ..self.settings.get() });
        self
    }

    /// Makes each step first multiply the weights by `1 - learning_rate * decay`.
    #[must_use]
    #[track_caller]
    pub fn decoupled_weight_decay(mut self, decay: impl Into<f64>) -> Self {
        self.settings = Tracked::new(Settings { decoupled_decay: DECAY.checked(decay), ..self.settings.get() });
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
    /// use tensor::optim::Adam;
    /// use tensor::prelude::*;
    ///
    /// #[derive(Params)]
    /// struct Layer { w: Var<f64, R1>, b: Var<f64, R1> }
    ///
    /// let mut layer = Layer { w: tensor![1.0].require_grad(), b: tensor![1.0].require_grad() };
    /// let gradients = (&layer.w + &layer.b).backward();
    /// Adam::new(0.5).step_where(&mut layer, &gradients, |name| name == "w");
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
    fn named(&mut self) -> [Named<'_>; 6] {
        let Self { rate, betas: [first, second], epsilon, decay, decoupled_decay } = self;
        [
            ("learning_rate", RATE, rate),
            ("beta1", BETAS[0], first),
            ("beta2", BETAS[1], second),
            ("epsilon", EPSILON, epsilon),
            ("weight_decay", DECAY, decay),
            ("decoupled_weight_decay", DECAY, decoupled_decay),
        ]
    }

    /// The kernel's scalars. Both corrections are folded into the rate and epsilon.
    fn scalars<T: Float>(&self, steps: u64) -> [T::Compute; 11] {
        let (&Self { rate, betas, epsilon, decay, decoupled_decay }, steps) = (self, steps as f64);
        let (first, second) = (1.0 - betas[0].powf(steps), (1.0 - betas[1].powf(steps)).sqrt());
        let (a, b, kept) = (1.0 - betas[0], 1.0 - betas[1], 1.0 - rate * decoupled_decay);
        let (rate, epsilon) = (rate * second / first, epsilon * second);
        let [precision, least_normal]: [f64; 2] =
            [<T::Compute as Float>::EPSILON, <T::Compute as Float>::MIN_POSITIVE].map(Convert::convert);
        // A moment is dropped only where epsilon hides it.
        let least_mean = least_moment::<T>().min(epsilon * precision * precision);
        let least_root = least_moment::<T>().sqrt().min(epsilon * precision);
        let shrink = least_normal.sqrt() / 4.0;
        [a, b, rate, epsilon, decay, kept, least_mean, least_root, least_root * least_root, shrink, 1.0 / shrink]
            .map(setting::<T>)
    }
}

/// Calls a form of the kernel.
macro_rules! apply {
    ($kernel:ident, $settings:expr, $w:expr, $update:expr) => {{
        let Update { gradient, moments, steps } = $update;
        let [a, b, rate, epsilon, decay, kept, mean, root, square, shrink, grow] = $settings.scalars::<T>(steps);
        let [m, v] = moments.try_into().expect("there are two moments");
        $kernel::<T, T::Compute, _, _, _, _, _, _, _, _, _, _, _, _, _, _, _>(
            $w, gradient, m, v, a, b, rate, epsilon, decay, kept, mean, root, square, shrink, grow,
        )
    }};
}

impl Rule for Settings {
    fn moments(&self) -> usize {
        2
    }

    fn scalars<T: Float>(&self, steps: u64) -> Vec<T::Compute> {
        self.scalars::<T>(steps).into()
    }

    fn in_place<T: Float>(&self, mut w: TensorViewMut<'_, T>, update: Update<'_, T, T::Compute>) {
        apply!(adam_in_place, self, &mut w, update);
    }

    fn anew<T: Float>(&self, w: TensorView<'_, T>, update: Update<'_, T, T::Compute>) -> Tensor<T> {
        apply!(adam, self, w, update)
    }
}

params! {
    /// Beside the settings, the state of a parameter `w` is `w.steps`, `w.mean` and `w.mean_square`.
    Adam
}
