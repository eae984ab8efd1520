//! The gradients that the library gives.

use tensor::prelude::*;
use tensor_tests::Value;

use crate::observe;
use crate::plain::{Number, Observed, Wide};
use crate::real::cotangent;

/// Gives a leaf's gradient, or zeros if it has none.
type Lookup = Box<dyn Fn(Option<&Gradients>) -> Observed<Wide>>;

/// The operands that a kernel is differentiated by.
#[derive(Default)]
pub struct Leaves(Vec<Lookup>);

impl Leaves {
    /// Makes a leaf of a copy of an operand.
    #[inline(never)]
    pub fn add<T: Float + Number + Value, R: Rank>(&mut self, operand: &TensorRef<T, R>) -> Var<T, R> {
        let leaf = operand.to_owned().require_grad();
        let kept = leaf.clone();
        self.0.push(Box::new(move |gradients| match gradients.and_then(|gradients| gradients.get(&kept)) {
            Some(gradient) => observe(gradient),
            None => Observed::new(kept.shape().as_ref().to_vec(), vec![Number::wide(0.0); kept.len()]),
        }));
        leaf
    }

    /// A result, and its gradient by each leaf.
    #[inline(never)]
    pub fn observe<T: Float + Number + Value, R: Rank>(&self, result: &Var<T, R>) -> Vec<Observed<Wide>> {
        let value = observe(result.value());
        let weights = Tensor::<T>::from_vec(&value.shape[..], (0..result.len()).map(cotangent).collect()).unwrap();
        let weights = weights.to(result.device()).unwrap().into_rank().unwrap();
        let gradients = result.requires_grad().then(|| result.backward_with(&weights));
        [value].into_iter().chain(self.0.iter().map(|lookup| lookup(gradients.as_ref()))).collect()
    }
}
