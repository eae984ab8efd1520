//! Compares gradients with finite differences.

use std::fmt::{self, Display};

use super::{Gradients, Params, Var, Visitor, VisitorMut, no_grad};
use crate::base::OrPanic;
use crate::{DType, Float, Rank, Rng, Tensor};

/// How [`check_gradients`] compares. Each gradient must be within `atol + rtol * |estimate|` of its estimate.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct GradientCheck {
    step: f64,
    rtol: f64,
    atol: f64,
}

impl Default for GradientCheck {
    fn default() -> Self {
        Self { step: 1e-6, rtol: 1e-5, atol: 1e-7 }
    }
}

/// The first element whose gradient differs from its estimate.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GradientMismatch {
    /// The name of the `Var`.
    pub name: String,
    /// The element's position in it.
    pub position: Vec<usize>,
    /// What the backward pass gave.
    pub gradient: f64,
    /// What finite differences gave.
    pub estimate: f64,
}

impl Display for GradientMismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, position, gradient, estimate } = self;
        write!(f, "the gradient of `{name}{position:?}` is {gradient:e}, but finite differences give {estimate:e}")
    }
}

impl std::error::Error for GradientMismatch {}

/// Checks the gradient of `function` by every element of every leaf in `params` against central differences.
///
/// A result of several elements is summed with fixed random weights. `function` is called twice for each element,
/// so the leaves should be small, and away from where it has a corner. They are left with their values.
///
/// ```
/// use tensor::autograd::check_gradients;
/// use tensor::prelude::*;
///
/// let mut params = (tensor![[0.5, -1.0], [2.0, 0.25]].require_grad(), tensor![1.0, 3.0].require_grad());
/// check_gradients(&mut params, |(a, x)| comprehend!(#[grad] [i] = sum(a[i, k] * x[k] for k).sin()))?;
/// # Ok::<(), tensor::autograd::GradientMismatch>(())
/// ```
///
/// # Panics
/// If there is no leaf, or one does not hold `f64`: differences of less precise values are mostly rounding.
#[track_caller]
pub fn check_gradients<P: Params + ?Sized, R: Rank>(
    params: &mut P,
    function: impl FnMut(&P) -> Var<f64, R>,
) -> Result<(), GradientMismatch> {
    GradientCheck::default().run(params, function)
}

impl GradientCheck {
    /// How far each element is moved either way, relative to its size if that is above 1. The default is `1e-6`.
    pub fn step(self, step: f64) -> Self {
        Self { step, ..self }
    }

    /// The relative tolerance. The default is `1e-5`.
    pub fn rtol(self, rtol: f64) -> Self {
        Self { rtol, ..self }
    }

    /// The absolute tolerance. The default is `1e-7`.
    pub fn atol(self, atol: f64) -> Self {
        Self { atol, ..self }
    }

    /// [`check_gradients`], with these settings.
    #[track_caller]
    pub fn run<P: Params + ?Sized, R: Rank>(
        &self,
        params: &mut P,
        mut function: impl FnMut(&P) -> Var<f64, R>,
    ) -> Result<(), GradientMismatch> {
        self.compare(params, &mut |params| function(params).into_dyn())
    }

    #[track_caller]
    fn compare<P: Params + ?Sized>(
        &self,
        params: &mut P,
        function: &mut dyn FnMut(&P) -> Var<f64>,
    ) -> Result<(), GradientMismatch> {
        let result = function(params);
        let weights = Rng::seed(0).uniform(result.shape(), 0.5..1.5);
        // A result that was not recorded has the gradient zero, which the differences may contradict.
        let backward = || result.backward_with(&weights.clone().to(result.device()).or_panic());
        let gradients = result.requires_grad().then(backward).unwrap_or_default();
        let mut leaves = Leaves { gradients: &gradients, found: Vec::new() };
        params.visit("", &mut leaves);
        assert!(!leaves.found.is_empty(), "check_gradients: there is no `Var` from `require_grad` to check");
        for leaf in leaves.found {
            let Leaf { name, dtype, id, values, gradient } = leaf;
            assert!(dtype == DType::F64, "check_gradients: `{name}` holds {dtype}; cast it to f64 to check it");
            for (position, &value) in values.indexed_iter() {
                let step = self.step * value.abs().max(1.0);
                let [above, below] = [value + step, value - step].map(|moved| {
                    let mut changed = values.clone();
                    changed[position.clone()] = moved;
                    params.visit_mut("", &mut Replace(id, &changed));
                    no_grad(|| function(params)).value().to_vec()
                });
                params.visit_mut("", &mut Replace(id, &values));
                // An element that does not change may be infinite.
                let changes =
                    above.iter().zip(&below).map(|(above, below)| if above == below { 0.0 } else { above - below });
                let estimate =
                    changes.zip(weights.iter()).map(|(change, weight)| change * weight).sum::<f64>() / (2.0 * step);
                let gradient = gradient[position.clone()];
                let is_close = (gradient - estimate).abs() <= self.atol + self.rtol * estimate.abs();
                if !is_close || !estimate.is_finite() {
                    return Err(GradientMismatch { name, position: position.to_vec(), gradient, estimate });
                }
            }
        }
        Ok(())
    }
}

/// What tells a leaf and its clones from other `Var`s.
fn identity<T: Float, R: Rank>(var: &Var<T, R>) -> Option<u64> {
    var.leaf().map(|(id, _)| id)
}

/// Its tensors are on the host.
struct Leaf {
    name: String,
    dtype: DType,
    id: u64,
    values: Tensor<f64>,
    gradient: Tensor<f64>,
}

struct Leaves<'a> {
    gradients: &'a Gradients,
    found: Vec<Leaf>,
}

impl Visitor for Leaves<'_> {
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &Var<T, R>) {
        let Some(id) = identity(var) else { return };
        let on_host = |x: &Tensor<T, R>| {
            Tensor::from_vec(x.axes().0, x.to_vec().into_iter().map(T::convert::<f64>).collect()).or_panic()
        };
        let values = on_host(var.value());
        let gradient = self.gradients.get(var).map_or_else(|| values.zeros_like(), on_host);
        self.found.push(Leaf { name: name.to_owned(), dtype: T::DTYPE, id, values, gradient });
    }
}

/// Gives a leaf, and each clone of it, these values.
struct Replace<'a>(u64, &'a Tensor<f64>);

impl VisitorMut for Replace<'_> {
    fn var<T: Float, R: Rank>(&mut self, _: &str, var: &mut Var<T, R>) {
        if identity(var) == Some(self.0) {
            let values = super::retyped::<f64, T, _>(self.1.clone()).into_rank::<R>().or_panic();
            var.set_value(values.to(var.device()).or_panic());
        }
    }
}
