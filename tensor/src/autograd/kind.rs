//! Whether an operand can need a gradient, as a type. No backward kernel is compiled for one that cannot.

use std::marker::PhantomData;

use super::graph::Edge;
use crate::math::methods::Floating;
use crate::{Error, Float};

/// The more precise of the types that two floats compute in.
type Wider<A, B> = <<A as Float>::FloatCompute as Floating>::Wider<<B as Float>::FloatCompute>;

/// `Tracked` for a `Var`, and `Untracked` for anything else.
pub trait Kind: 'static {
    /// The kind of two operands together.
    type Or<Other: Kind>: Kind;
    /// A float with the precision of the most precise `Var`.
    type Float: Float;
    /// The type of the gradients of a kernel that has these operands, and would otherwise compute them in `C`.
    type Gradient<C: Float>: Float;
    /// `V` for a `Var`, and otherwise `P`.
    type Either<V, P>;

    /// Calls `work` for a `Var`.
    fn then<V>(work: impl FnOnce() -> V) -> Option<V>;

    /// Calls `tracked` for a `Var`, and otherwise `plain`.
    fn either<V, P>(
        tracked: impl FnOnce() -> Result<V, Error>,
        plain: impl FnOnce() -> Result<P, Error>,
    ) -> Result<Self::Either<V, P>, Error>;
}

pub struct Tracked<T>(PhantomData<T>);
/// The kind of a constant.
pub enum Untracked {}

impl<T: Float> Kind for Tracked<T> {
    type Or<Other: Kind> = Tracked<Wider<T, Other::Float>>;
    type Float = T;
    type Gradient<C: Float> = Wider<C, T>;
    type Either<V, P> = V;

    #[inline]
    fn then<V>(work: impl FnOnce() -> V) -> Option<V> {
        Some(work())
    }

    #[inline]
    fn either<V, P>(
        tracked: impl FnOnce() -> Result<V, Error>,
        _: impl FnOnce() -> Result<P, Error>,
    ) -> Result<V, Error> {
        tracked()
    }
}

impl Kind for Untracked {
    type Or<Other: Kind> = Other;
    type Float = f32;
    type Gradient<C: Float> = C;
    type Either<V, P> = P;

    #[inline]
    fn then<V>(_: impl FnOnce() -> V) -> Option<V> {
        None
    }

    #[inline]
    fn either<V, P>(
        _: impl FnOnce() -> Result<V, Error>,
        plain: impl FnOnce() -> Result<P, Error>,
    ) -> Result<P, Error> {
        plain()
    }
}

/// Whether any of some operands, of kind `K` together, needs a gradient.
pub struct Need<K>(bool, PhantomData<fn() -> K>);

impl<K> Clone for Need<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Need<K> {}

impl Need<Tracked<f32>> {
    /// That of an operand whose kind is not known.
    pub fn of(edge: &Option<Edge>) -> Self {
        Self::new(edge)
    }
}

impl<K: Kind> Need<K> {
    pub(super) fn new(edge: &Option<Edge>) -> Self {
        Self(edge.is_some(), PhantomData)
    }

    /// With further operands.
    pub fn or<Other: Kind>(self, other: Need<Other>) -> Need<K::Or<Other>> {
        Need(self.0 || other.0, PhantomData)
    }

    /// A unit of the type of gradients that is precise enough for these operands too.
    pub fn widen<C: Float>(self, _unit: C) -> K::Gradient<C> {
        crate::Element::ONE
    }

    /// Calls `work` if a gradient is needed.
    pub fn then<V>(self, work: impl FnOnce() -> V) -> Option<V> {
        if self.0 { K::then(work) } else { None }
    }
}
