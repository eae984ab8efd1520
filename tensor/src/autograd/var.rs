//! A tensor that remembers how it was computed.

use std::any::Any;
use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use super::flow::Lent;
use super::gradients::Gradients;
use super::graph::{Edge, Link, Node, backward, record, tracks_gradients};
use super::leaf::Version;
use crate::base::OrPanic;
use crate::tensor::Shared;
use crate::{Device, Dyn, Element, Error, Float, Rank, Tensor, TensorRef};

/// A tensor of floats whose operations are recorded, so that [`backward`](Self::backward) can differentiate them.
///
/// It has the operators and the differentiable methods of a tensor, and is an operand of any kernel marked
/// `#[grad]`.
///
/// Clones share their gradient, and their value until one is changed. Once a clone of a leaf has been stepped or
/// loaded, the others are snapshots: they can be read, but recording through one panics while a newer one lives, or
/// once two steps in a row have gone to clones that were dropped unread. Clones that are passed
/// to the same step stay tied.
///
/// ```
/// use tensor::prelude::*;
///
/// let w = tensor![1.0, -2.0].require_grad();
/// let loss = (&w * &w + 3.0 * &w).sum();
/// assert_eq!(loss.item(), 2.0);
/// assert_eq!(loss.backward().get(&w).unwrap(), &tensor![5.0, -1.0]);
/// ```
pub struct Var<T, R: Rank = Dyn> {
    pub(super) value: Shared<T, R>,
    pub(crate) node: Link,
    /// Which of the node's results it is.
    pub(super) slot: usize,
}

/// The gradient of a `Var` of `T`, between operations.
pub(super) type Gradient<T> = Tensor<<T as Element>::Compute>;

impl<T: Float, R: Rank> Tensor<T, R> {
    /// Makes the tensor a leaf: a [`Var`] that [`backward`](Var::backward) gives a gradient for.
    pub fn require_grad(self) -> Var<T, R> {
        Var { value: self.into(), node: Some(Node::leaf::<T, R>()), slot: 0 }
    }

    /// Makes the tensor a [`Var`] that needs no gradient. A backward pass shares it, and never copies it.
    pub fn constant(self) -> Var<T, R> {
        Var { value: self.into(), node: None, slot: 0 }
    }
}

impl<T: Float, R: Rank> Var<T, R> {
    /// The tensor. For a view of another `Var`, such as a slice or a transpose, the first call makes a row-major copy.
    #[track_caller]
    pub fn value(&self) -> &Tensor<T, R> {
        self.shared().tensor()
    }

    /// The tensor, for a change that is not recorded. It is copied first if a clone, a view or a graph holds it, so
    /// they keep the old value. A leaf stays the same leaf, and its first change after `backward` counts as a step.
    pub fn value_mut(&mut self) -> &mut Tensor<T, R> {
        self.note_change(Version::after_change);
        self.value.make_mut()
    }

    /// If it is a leaf, the number that its clones share, and its version.
    pub(crate) fn leaf(&self) -> Option<(u64, &Version)> {
        self.node.as_ref().and_then(|node| Some((node.id(), node.version()?)))
    }

    /// Gives a leaf the version that `number` finds, if it finds one. Its clones keep theirs.
    pub(crate) fn note_change(&mut self, number: impl FnOnce(&Version) -> Option<u64>) {
        if let Some(node) = &mut self.node
            && let Some(number) = node.version().and_then(number)
        {
            *node = node.with_version(number);
        }
    }

    /// Says that an optimiser has changed it.
    pub(crate) fn note_step(&mut self) {
        self.note_change(|version| Some(version.after_step()));
    }

    /// The tensor, if nothing else holds it.
    pub(crate) fn unshared(&mut self) -> Option<&mut Tensor<T, R>> {
        self.value.get_mut()
    }

    /// Replaces the tensor, without the copy that [`value_mut`](Self::value_mut) might make.
    pub(crate) fn set_value(&mut self, value: Tensor<T, R>) {
        self.value.residence().note_replaced();
        self.value = value.into();
    }

    /// Makes this stand for a result that was computed from it. Under `no_grad` a leaf stays one, as an update needs.
    pub(super) fn replace(&mut self, result: Self) {
        self.value.residence().note_replaced();
        if !tracks_gradients() && self.leaf().is_some() {
            self.note_change(Version::after_change);
            self.value = result.value.into_whole();
        } else {
            *self = result;
        }
    }

    /// The tensor, which is copied if a clone, a view or a graph holds it, or if this is a view.
    pub fn into_value(self) -> Tensor<T, R> {
        let value = self.shared().clone();
        drop(self);
        value.into_tensor()
    }

    /// A constant that shares this value: no gradient passes through it.
    pub fn detach(&self) -> Self {
        Self { value: self.shared().clone(), node: None, slot: 0 }
    }

    /// Whether it is a leaf, or was recorded as computed from one.
    pub fn requires_grad(&self) -> bool {
        self.node.is_some()
    }

    /// The only element. Panics unless there is exactly one.
    #[track_caller]
    pub fn item(&self) -> T {
        self.shared().item()
    }

    /// The length of each axis.
    pub fn shape(&self) -> R::Shape {
        self.value.shape()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.value.rank()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.value.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.value.is_empty()
    }

    /// Where the elements live.
    pub fn device(&self) -> Device {
        self.value.device()
    }

    /// The gradient of its one element by each leaf that it was computed from.
    ///
    /// The graph is left as it is, and is freed with the last `Var` that was computed through it.
    ///
    /// # Panics
    /// Unless there is exactly one element, and it was recorded as computed from a leaf.
    #[must_use = "the gradients are returned, not stored in the leaves"]
    #[track_caller]
    pub fn backward(&self) -> Gradients {
        let unit = self.unit("backward");
        backward(self.recorded("backward"), self.slot, Lent::new(&unit))
    }

    /// Like [`backward`](Self::backward), but frees what each operation has kept once the pass is through it, unless
    /// another `Var` still holds that. The gradients then take the place of the activations.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let w = tensor![1.0, 2.0].require_grad();
    /// let gradients = w.square().sum().into_gradients();
    /// assert_eq!(gradients.get(&w).unwrap(), &tensor![2.0, 4.0]);
    /// ```
    #[must_use = "the gradients are returned, not stored in the leaves"]
    #[track_caller]
    pub fn into_gradients(self) -> Gradients {
        let (unit, node, slot) = (self.unit("into_gradients"), self.recorded("into_gradients"), self.slot);
        drop(self);
        backward(node, slot, Lent::new(&unit))
    }

    /// The gradient of its one element by itself.
    #[track_caller]
    fn unit(&self, operation: &str) -> Tensor<T, R> {
        assert!(
            self.len() == 1,
            "{operation}: shape {:?} does not have exactly one element; reduce it first, or use `backward_with`",
            self.shape()
        );
        self.value.ones_like()
    }

    /// Like [`backward`](Self::backward), for the sum of its elements times those of `gradient`.
    ///
    /// # Panics
    /// Unless `gradient` has this shape and device, and this was recorded as computed from a leaf.
    #[must_use = "the gradients are returned, not stored in the leaves"]
    #[track_caller]
    pub fn backward_with(&self, gradient: &TensorRef<T, R>) -> Gradients {
        let (ours, theirs) = ((self.shape(), self.device()), (gradient.shape(), gradient.device()));
        assert!(
            ours == theirs,
            "backward_with: a gradient of shape {:?} on {} does not fit a value of shape {:?} on {}",
            theirs.0,
            theirs.1,
            ours.0,
            ours.1
        );
        backward(self.recorded("backward_with"), self.slot, Lent::new(gradient))
    }

    #[track_caller]
    fn recorded(&self, operation: &str) -> Arc<Node> {
        let Some(node) = &self.node else {
            panic!(
                "{operation}: the value was not recorded, so it has no gradients: it was computed under `no_grad`, \
                 or from no `Var` that came from `require_grad`"
            )
        };
        node.in_graph().clone()
    }

    /// A copy on `device`, whose gradient comes back here. A parameter is moved before `require_grad` instead.
    pub fn to(&self, device: Device) -> Result<Self, Error> {
        let home = self.device();
        if device == home {
            return Ok(self.clone());
        }
        Ok(self.derive(self.shared().clone().into_tensor().to(device)?, || {
            move |gradient: Gradient<T>| gradient.to(home).or_panic()
        }))
    }

    /// A copy with elements of another float type.
    #[track_caller]
    pub fn cast<U: Float>(&self) -> Var<U, R> {
        self.passing(self.value.cast::<U>())
    }

    /// Forgets the static rank.
    pub fn into_dyn(self) -> Var<T, Dyn> {
        self.into_rank().or_panic()
    }

    /// Gives it the rank type `S`, or fails if it has another number of axes.
    pub fn into_rank<S: Rank>(self) -> Result<Var<T, S>, Error> {
        if let Some(same) = (&self as &dyn Any).downcast_ref::<Var<T, S>>() {
            return Ok(same.clone());
        }
        let shape = self.value.view().into_rank::<S>()?.shape();
        Ok(self.into_shape(shape))
    }

    /// A result whose gradient is this one's, or that of a broadcast or a reshape of this.
    #[track_caller]
    pub(super) fn passing<U, S: Rank>(&self, value: impl Into<Shared<U, S>>) -> Var<U, S> {
        Var { value: value.into(), node: record([self.edge()], |pass| pass.forward()), slot: 0 }
    }

    #[track_caller]
    pub(super) fn edge(&self) -> Option<Edge> {
        Edge::new(&self.node, self.slot, self.value.axes().0, self.device())
    }

    /// The result of an operation on this alone. If a gradient is needed, `prepare` gives the function from the
    /// result's to this one's, or to that of a broadcast or a reshape of this.
    #[track_caller]
    pub(super) fn derive<U, S: Rank, F>(&self, value: impl Into<Shared<U, S>>, prepare: impl FnOnce() -> F) -> Var<U, S>
    where
        F: Fn(Gradient<T>) -> Gradient<T> + Send + Sync + 'static,
    {
        let node = self.edge().and_then(|edge| {
            let backward = prepare();
            record([Some(edge)], move |pass| {
                let gradient = pass.take(0, &[], T::Compute::ONE);
                pass.give(0, backward(gradient));
            })
        });
        Var { value: value.into(), node, slot: 0 }
    }

    /// Like [`derive`](Self::derive), where the function adds to this one's row-major gradient so far.
    #[track_caller]
    pub(super) fn derive_adding<S: Rank, F>(
        &self,
        value: impl Into<Shared<T, S>>,
        prepare: impl FnOnce() -> F,
    ) -> Var<T, S>
    where
        F: Fn(&mut Gradient<T>, &TensorRef<T::Compute>) + Send + Sync + 'static,
    {
        let node = self.edge().and_then(|edge| {
            let add = prepare();
            record([Some(edge)], move |pass| {
                let (gradient, mut total) = (pass.read(0, &[], T::Compute::ONE), pass.total(0, T::Compute::ONE));
                add(&mut total, &gradient);
                pass.give(0, total);
            })
        });
        Var { value: value.into(), node, slot: 0 }
    }
}

impl<T, R: Rank> Var<T, R> {
    /// The value, to be read.
    pub(super) fn shared(&self) -> &Shared<T, R> {
        self.node.as_ref().inspect(|node| node.note_use());
        &self.value
    }
}

impl<T, R: Rank> Clone for Var<T, R> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), node: self.node.clone(), slot: self.slot }
    }
}

impl<T: Float, R: Rank> Display for Var<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&**self.shared(), f)
    }
}

impl<T: Debug, R: Rank> Debug for Var<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Var")
            .field("value", &self.shared().view())
            .field("requires_grad", &self.node.is_some())
            .finish()
    }
}
