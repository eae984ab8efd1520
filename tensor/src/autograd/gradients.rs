//! What a backward pass gives, and the arithmetic on all of it at once.

use std::any::Any;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::{self, Debug};
use std::ops::AddAssign;

use super::Var;
use super::flow::viewed_as;
use super::norm;
use crate::base::Convert;
use crate::{DType, Device, Float, Rank, Tensor, TensorCow, TensorViewMut, bf16, f16, ufunc};

/// The gradient of each leaf that a result depends on, from [`Var::backward`].
///
/// `+=` accumulates the gradients of several results. The default has none.
///
/// ```
/// use tensor::prelude::*;
///
/// let w = tensor![1.0, 2.0].require_grad();
/// let mut gradients = Gradients::default();
/// for batch in [tensor![1.0, 0.0], tensor![3.0, 4.0]] {
///     gradients += w.dot(&batch).backward();
/// }
/// assert_eq!(gradients.get(&w).unwrap(), &tensor![4.0, 4.0]);
/// ```
#[derive(Default)]
pub struct Gradients(HashMap<u64, Erased>);

/// A leaf's gradient, which is a tensor of the leaf's type and rank.
pub(super) type Erased = Box<dyn AnyGradient>;

/// It only gives views, so that no kernel is compiled for each type and rank of leaf.
pub(super) trait AnyGradient: Any + Send + Sync {
    fn dtype(&self) -> DType;
    fn place(&self) -> (&[usize], Device);
    fn elements(&self) -> Elements<'_>;
    fn elements_mut(&mut self) -> ElementsMut<'_>;
}

/// Defines the views of a gradient of each float type.
macro_rules! floats {
    ($($variant:ident $ty:ty),*) => {
        pub(super) enum Elements<'a> { $($variant(TensorCow<'a, $ty>)),* }
        pub(super) enum ElementsMut<'a> { $($variant(TensorViewMut<'a, $ty>)),* }

        impl<T: Float, R: Rank> AnyGradient for Tensor<T, R> {
            fn dtype(&self) -> DType {
                T::DTYPE
            }

            fn place(&self) -> (&[usize], Device) {
                (self.axes().0, self.device())
            }

            fn elements(&self) -> Elements<'_> {
                $(if const { matches!(T::DTYPE, DType::$variant) } {
                    Elements::$variant(viewed_as::<T, $ty, R>(self).into_dyn())
                } else)* { unreachable!("there is no other float") }
            }

            fn elements_mut(&mut self) -> ElementsMut<'_> {
                $(if const { matches!(T::DTYPE, DType::$variant) } {
                    let same = (self as &mut dyn Any).downcast_mut::<Tensor<$ty, R>>().expect("it has this type");
                    ElementsMut::$variant(same.view_mut().into_dyn())
                } else)* { unreachable!("there is no other float") }
            }
        }

        impl Elements<'_> {
            fn measure(&self) -> norm::Measuring<'_> {
                match self { $(Self::$variant(elements) => norm::measure(elements)),* }
            }
        }

        impl ElementsMut<'_> {
            fn add(self, more: Elements<'_>) {
                match (self, more) {
                    $((Self::$variant(mut total), Elements::$variant(more)) => total += &more,)*
                    _ => unreachable!("the gradients of one leaf have one type"),
                }
            }

            fn scale(self, factor: f64) {
                match self { $(Self::$variant(elements) => scale(elements, factor)),* }
            }
        }
    };
}

floats!(F16 f16, Bf16 bf16, F32 f32, F64 f64);

ufunc! {
    fn multiply<T: Float, C: Float>(x: &mut T, first: C, second: C) { *x = (*x as C * first * second) as T; }
}

/// A factor that the compute type cannot hold is applied as its square root, twice.
fn scale<T: Float>(mut x: TensorViewMut<'_, T>, factor: f64) {
    let [least, most]: [f64; 2] =
        [<T::Compute as Float>::MIN_POSITIVE, <T::Compute as Float>::MAX].map(Convert::convert);
    let root = factor.abs().sqrt();
    let factors = if (least..=most).contains(&factor.abs()) { [factor, 1.0] } else { [root.copysign(factor), root] };
    let [first, second]: [T::Compute; 2] = factors.map(Convert::convert);
    multiply::<T, T::Compute, _, _, _>(&mut x, first, second);
}

impl Gradients {
    /// The gradient of a `Var` from [`require_grad`](Tensor::require_grad), with its shape and on its device.
    ///
    /// It is `None` if the result does not depend on that `Var`, and for constants and computed `Var`s.
    pub fn get<T: Float, R: Rank>(&self, var: &Var<T, R>) -> Option<&Tensor<T, R>> {
        (&**self.0.get(&var.node.as_ref()?.id())? as &dyn Any).downcast_ref()
    }

    /// Like [`get`](Self::get), for changing a gradient before a step.
    pub fn get_mut<T: Float, R: Rank>(&mut self, var: &Var<T, R>) -> Option<&mut Tensor<T, R>> {
        (&mut **self.0.get_mut(&var.node.as_ref()?.id())? as &mut dyn Any).downcast_mut()
    }

    /// Multiplies every gradient by `factor`, in place.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let w = tensor![1.0, 2.0].require_grad();
    /// let mut gradients = w.square().sum().backward();
    /// gradients.scale(0.5);
    /// assert_eq!(gradients.get(&w).unwrap(), &tensor![1.0, 2.0]);
    /// ```
    pub fn scale(&mut self, factor: impl Into<f64>) {
        self.scale_by(factor.into());
    }

    fn scale_by(&mut self, factor: f64) {
        self.0.values_mut().for_each(|gradient| gradient.elements_mut().scale(factor));
    }

    /// The Euclidean norm of all the gradients together, or 0 if there are none.
    ///
    /// No square overflows or underflows on the way. The result depends on neither the order of the leaves nor the
    /// number of threads. It is NaN if an element is, and otherwise infinite if one is.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let (a, b) = (tensor![0.0f32].require_grad(), tensor![0.0f32].require_grad());
    /// assert_eq!((3.0 * &a + 4.0 * &b).backward().norm(), 5.0);
    /// ```
    pub fn norm(&self) -> f64 {
        let elements = Vec::from_iter(self.0.values().map(|gradient| gradient.elements()));
        norm::together(elements.iter().map(Elements::measure).collect())
    }

    /// Scales the gradients down so that their [`norm`](Self::norm) is at most `limit`, and returns what it was before.
    ///
    /// As in PyTorch, the factor is `limit / (norm + 1e-6)`, unless that is above 1. A norm that is not finite leaves
    /// NaNs among the gradients, so test it to skip such a step.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let w = tensor![3.0, 4.0].require_grad();
    /// let mut gradients = w.square().sum().backward();
    /// assert_eq!(gradients.clip_norm(1.0), 10.0);
    /// assert_close!(gradients.get(&w).unwrap(), tensor![0.6, 0.8], atol = 1e-6);
    /// ```
    ///
    /// # Panics
    /// If `limit` is negative or NaN.
    #[track_caller]
    pub fn clip_norm(&mut self, limit: impl Into<f64>) -> f64 {
        let limit = limit.into();
        assert!(limit >= 0.0, "clip_norm: the limit must be at least 0, and is {limit}");
        let norm = self.norm();
        let factor = limit / (norm + 1e-6);
        if factor < 1.0 || factor.is_nan() {
            self.scale_by(factor);
        }
        norm
    }

    /// Adds to the gradient of the leaf with this number.
    pub(super) fn add(&mut self, leaf: u64, gradient: Erased) {
        match self.0.entry(leaf) {
            Entry::Occupied(mut total) => total.get_mut().elements_mut().add(gradient.elements()),
            Entry::Vacant(place) => _ = place.insert(gradient),
        }
    }
}

/// Adds the gradients of the leaves that both have, in each leaf's own type, and takes over the others.
///
/// # Panics
/// If a leaf's two gradients differ in shape or device. Nothing has been added then.
impl AddAssign for Gradients {
    #[track_caller]
    fn add_assign(&mut self, other: Self) {
        for (leaf, more) in &other.0 {
            let theirs = more.place();
            let ours = self.0.get(leaf).map_or(theirs, |total| total.place());
            assert!(
                ours == theirs,
                "add_assign: a leaf of {} has a gradient of shape {:?} on {}, and another of shape {:?} on {}",
                more.dtype(),
                ours.0,
                ours.1,
                theirs.0,
                theirs.1
            );
        }
        other.0.into_iter().for_each(|(leaf, more)| self.add(leaf, more));
    }
}

impl Debug for Gradients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gradients").field("len", &self.0.len()).finish_non_exhaustive()
    }
}
