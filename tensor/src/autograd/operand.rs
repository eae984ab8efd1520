//! The operands and results of `fuse!` and `comprehend!` under `#[grad]`.

use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use super::Var;
use super::flow::viewed_as;
use super::graph::{Edge, Link, Pass};
use super::kind::{Kind, Need, Tracked, Untracked};
use super::shaped::rounded;
use crate::base::OrPanic;
use crate::exec::cpu::body::stream::Types;
use crate::glue::capture::{ScalarVariable, Source, Variable};
use crate::glue::ufunc::Lone;
use crate::ir::program::Program;
use crate::ir::ranges::with_solved;
use crate::plan::target::Overrides;
use crate::tensor::Shared;
use crate::{Device, Dims, Element, Error, Float, Rank, Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};

/// A smaller mask is not worth a look.
const LARGE_MASK: usize = 16 << 10;

/// A `Var`, or a constant operand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand here",
    label = "not a `Var`, a tensor, a view, a slice, an array or a `Vec` of numbers"
)]
pub trait GradOperand {
    /// What the forward kernel gets.
    type Plain: ?Sized;
    /// What the backward kernels get. A slice stays one, as it has no device.
    type Kept: Kept<Plain = Self::Plain>;
    /// Whether it is a `Var`.
    type Kind: Kind;

    /// Its elements.
    fn plain(&self) -> &Self::Plain;
    /// Shares or copies them.
    fn keep(&self) -> Self::Kept;
    /// The same, where only one slice will be read, by a kernel with that many results.
    fn keep_slice(&self, _at: &[(usize, i64)], _results: usize) -> Self::Kept {
        self.keep()
    }
    /// Where its gradient goes.
    #[track_caller]
    fn edge(&self) -> Option<Edge> {
        None
    }
}

/// An operand that outlives its call.
pub trait Kept: Send + Sync + 'static {
    /// What a kernel gets.
    type Plain: ?Sized;

    /// Its elements.
    fn get(&self) -> &Self::Plain;
}

impl<T: Element, R: Rank> Kept for Arc<Tensor<T, R>> {
    type Plain = TensorRef<T, R>;

    fn get(&self) -> &TensorRef<T, R> {
        self
    }
}

impl<T: Element, R: Rank> Kept for Shared<T, R> {
    type Plain = TensorRef<T, R>;

    fn get(&self) -> &TensorRef<T, R> {
        self
    }
}

impl<T: Element> Kept for Vec<T> {
    type Plain = [T];

    fn get(&self) -> &[T] {
        self
    }
}

impl<T: Element> Kept for Lone<T> {
    type Plain = T;

    fn get(&self) -> &T {
        &self.0
    }
}

/// The part of a tensor that is nearest to a position along each of some axes.
fn slice_at<'a, T: Element, R: Rank>(whole: &'a TensorRef<T, R>, at: &[(usize, i64)]) -> TensorView<'a, T, R> {
    at.iter().filter(|own| whole.axes().0[own.0] > 1).fold(whole.view(), |view, &(axis, position)| {
        let position = position.clamp(0, whole.axes().0[axis] as i64 - 1) as usize;
        view.slice_axis(axis, position..position + 1)
    })
}

/// A copy of a slice, which stands at every position of the tensor that it is from.
fn repeated<T: Element, R: Rank>(slice: TensorView<'_, T, R>, whole: &TensorRef<T, R>) -> Shared<T, R> {
    let copy = Shared::from(slice.to_owned());
    let geometry = copy.layout().broadcast_to(whole.shape(), size_of::<T>()).or_panic();
    // SAFETY: the geometry comes from the copy's layout.
    unsafe { copy.select(geometry) }
}

macro_rules! constants {
    ($($generics:tt $plain:ty, $kept:ty, $this:ident => $read:expr, $keep:expr, $more:tt for $($ty:ty),*;)*) => {$($(
        constants!(@one $generics $plain, $kept, $this => $read, $keep, $more $ty);
    )*)*};
    (@one [$($generics:tt)*] $plain:ty, $kept:ty, $this:ident => $read:expr, $keep:expr, {$($more:tt)*} $ty:ty) => {
        #[diagnostic::do_not_recommend]
        impl<T: Element, $($generics)*> GradOperand for $ty {
            type Plain = $plain;
            type Kept = $kept;
            type Kind = Untracked;

            fn plain(&self) -> &$plain {
                let $this = self;
                $read
            }

            fn keep(&self) -> $kept {
                let $this = self.plain();
                $keep
            }

            $($more)*
        }
    };
}

constants! {
    [R: Rank] TensorRef<T, R>, Shared<T, R>, x => x, x.to_owned().into(), {
        fn keep_slice(&self, at: &[(usize, i64)], _: usize) -> Shared<T, R> {
            repeated(slice_at(self.plain(), at), self.plain())
        }
    } for Tensor<T, R>, TensorRef<T, R>, TensorView<'_, T, R>, TensorViewMut<'_, T, R>, TensorCow<'_, T, R>;
    [] [T], Vec<T>, x => x, x.to_vec(), {} for [T], Vec<T>;
    [const N: usize] [T], Vec<T>, x => x, x.to_vec(), {} for [T; N];
    [] T, Lone<T>, x => &x.0, Lone(*x), {} for Lone<T>;
}

#[diagnostic::do_not_recommend]
impl<T: Float, R: Rank> GradOperand for Var<T, R> {
    type Plain = TensorRef<T, R>;
    type Kept = Shared<T, R>;
    type Kind = Tracked<T>;

    fn plain(&self) -> &TensorRef<T, R> {
        self.shared()
    }

    fn keep(&self) -> Self::Kept {
        self.value.clone()
    }

    /// A small slice is copied, so that the next one can be written in place.
    fn keep_slice(&self, at: &[(usize, i64)], results: usize) -> Self::Kept {
        let slice = slice_at(self.plain(), at);
        let is_small = slice.len() <= results.saturating_mul(8) && slice.len() < self.plain().len() / 8;
        if is_small && self.leaf().is_none() { repeated(slice, self.plain()) } else { self.keep() }
    }

    fn edge(&self) -> Option<Edge> {
        Var::edge(self)
    }
}

macro_rules! pointers {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<O: GradOperand + ?Sized> GradOperand for $ty {
            type Plain = O::Plain;
            type Kept = O::Kept;
            type Kind = O::Kind;

            fn plain(&self) -> &O::Plain {
                O::plain(self)
            }

            fn keep(&self) -> O::Kept {
                O::keep(self)
            }

            fn keep_slice(&self, at: &[(usize, i64)], results: usize) -> O::Kept {
                O::keep_slice(self, at, results)
            }

            fn edge(&self) -> Option<Edge> {
                O::edge(self)
            }
        }
    )*};
}

pointers!(&O, &mut O, Box<O>, Rc<O>, Arc<O>);

/// Reads a variable of `fuse!` that is not a scalar. Called on `&&&Variable`.
pub trait OperandVariable<'a, V: ?Sized> {
    /// The variable.
    fn scalar_or_tensor(self) -> &'a V;
}

impl<'a, V: GradOperand + ?Sized> OperandVariable<'a, V> for &&&Variable<'a, V> {
    fn scalar_or_tensor(self) -> &'a V {
        self.0
    }
}

/// An operand, with methods that no trait of the user's can take over.
pub struct Input<'a, O: ?Sized>(&'a O);

/// Borrows an operand.
pub fn operand<O: GradOperand + ?Sized>(operand: &O) -> Input<'_, O> {
    Input(operand)
}

#[allow(missing_docs)]
impl<'a, O: GradOperand + ?Sized> Input<'a, O> {
    pub fn plain(&self) -> &'a O::Plain {
        self.0.plain()
    }

    #[track_caller]
    pub fn edge(&self) -> Option<Edge> {
        self.0.edge()
    }

    #[track_caller]
    pub fn need(&self) -> Need<O::Kind> {
        Need::new(&self.edge())
    }

    pub fn save<K: Kind>(&self, need: Need<K>) -> Saved<O::Kept> {
        Saved(need.then(|| self.0.keep()))
    }

    pub fn save_slice<K: Kind, const N: usize>(
        &self,
        need: Need<K>,
        axes: [usize; N],
        positions: Result<[i64; N], Error>,
        result: &[usize],
    ) -> Saved<O::Kept> {
        let Ok(positions) = positions else { return self.save(need) };
        let at: [_; N] = std::array::from_fn(|n| (axes[n], positions[n]));
        Saved(need.then(|| self.0.keep_slice(&at, result.iter().product())))
    }
}

/// A value that is kept if a backward kernel that reads it will run.
pub struct Saved<K>(Option<K>);

/// Holds a [`Saved`] of what the forward kernel made, so that the last backward pass can free it as soon as it is used.
pub struct Held<K>(Mutex<Option<K>>);

impl<K: Clone> Held<K> {
    /// Takes charge of it.
    pub fn new(saved: Saved<K>) -> Self {
        Self(Mutex::new(saved.0))
    }

    /// Gives it to a pass, which is given the only one unless another may follow.
    pub fn lend(&self, pass: &Pass<'_>) -> Saved<K> {
        let mut held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Saved(if pass.is_last() { held.take() } else { held.clone() })
    }
}

impl<K: Kept> Saved<K> {
    /// Its elements.
    pub fn get(&self) -> &K::Plain {
        made(&self.0).get()
    }
}

impl<T: Element, R: Rank> Saved<Arc<Tensor<T, R>>> {
    /// A tensor that the forward kernel has made, if it was wanted.
    pub fn made(tensor: Option<Tensor<T, R>>) -> Self {
        Self(tensor.map(Arc::new))
    }

    /// That tensor, for a result.
    pub fn share(&self) -> Arc<Tensor<T, R>> {
        made(&self.0).clone()
    }

    /// Its elements, in the type of gradients.
    pub fn converted<C: Float>(&self, _unit: C) -> TensorCow<'_, C, R> {
        let _ = super::scalar::Real::<T>::CHECKED;
        viewed_as::<T, C, R>(made::<Arc<_>>(&self.0))
    }
}

impl<T: Element, R: Rank> Saved<Shared<T, R>> {
    /// Its elements, in the type of gradients.
    pub fn converted<C: Float>(&self, _unit: C) -> TensorCow<'_, C, R> {
        let _ = super::scalar::Real::<T>::CHECKED;
        viewed_as::<T, C, R>(self.get())
    }
}

impl<R: Rank> Saved<Shared<bool, R>> {
    /// A mask that the forward kernel has made, if it was wanted. One of ties is nearly always false throughout, and is
    /// then kept as one element. A device would have to be waited for.
    pub fn mask(mask: Option<Tensor<bool, R>>) -> Self {
        Self(mask.map(|mask| {
            if mask.len() < LARGE_MASK || mask.device() != Device::Cpu || mask.any() {
                return mask.into();
            }
            repeated(slice_at(&mask, &Vec::from_iter((0..mask.rank()).map(|axis| (axis, 0)))), &mask)
        }))
    }
}

impl<T: Element> Saved<Vec<T>> {
    /// Its elements, in the type of gradients.
    pub fn converted<C: Float>(&self, _unit: C) -> Vec<C> {
        let _ = super::scalar::Real::<T>::CHECKED;
        self.get().iter().map(|&element| T::convert(element)).collect()
    }
}

/// What was computed for the sake of an operand that needs a gradient.
pub fn made<V>(value: &Option<V>) -> &V {
    value.as_ref().expect("whatever needs this was the reason to keep it")
}

/// A value of the type that gradients are computed in.
pub fn unit<S, C: Element>(_: Types<S, C>) -> C {
    C::ONE
}

/// A unit as a variable of a kernel. It is seen to be a scalar even before rustc has inferred its type.
pub struct Unit<C>(pub C);

impl<C: Element> ScalarVariable<C> for &&Variable<'_, Unit<C>> {
    fn scalar(self) -> Lone<C> {
        Lone(self.0.0)
    }
}

/// An operand's shape.
pub fn shape<S: Source + ?Sized>(operand: &S) -> Dims {
    operand.source().axes().0.into()
}

/// The length of each of a program's indices, and then of each axis of each borrowed operand.
pub fn lengths<const N: usize>(
    program: &'static Program,
    values: Result<[i64; N], Error>,
    shapes: &[&[usize]],
) -> Result<Vec<i64>, Error> {
    with_solved(program, &values?, shapes, |ranges, _| {
        let axes = ranges.operands.iter().flat_map(|own| own.shape).copied();
        ranges.spans.iter().map(|span| span.len).chain(axes).map(|len| len as i64).collect()
    })
}

/// Whether a wide tensor of this shape is saved for the backward pass, and not made again from sources of those shapes.
/// A pass that makes it again skips what a mask hides, so it pays sooner if there is one.
pub fn is_worth_saving(shape: &[i64], sources: &[&[i64]], is_masked: bool) -> bool {
    let len = |shape: &[i64]| shape.iter().map(|&len| len as f64).product::<f64>();
    let (least, times) = if is_masked { (65536.0, 1.0) } else { (262144.0, 2.0) };
    !Overrides::current().fine && len(shape) <= (times * sources.iter().map(|own| len(own)).sum::<f64>()).max(least)
}

/// What a result holds.
#[diagnostic::on_unimplemented(
    message = "a `#[grad]` kernel gives a `Var`, which holds real floats, and this gives `{Self}`",
    note = "compute a result that has no gradient in a kernel of its own, from `x.value()`"
)]
pub trait Recordable {}

#[diagnostic::do_not_recommend]
impl<T: Float> Recordable for T {}

/// One result of an operation.
pub fn output<T: Recordable, R: Rank>(value: Arc<Tensor<T, R>>, node: &Link, slot: usize) -> Var<T, R> {
    Var { value: value.into(), node: node.clone(), slot }
}

/// What can be assigned to. As a method, it reborrows a `&mut` variable that is not itself mutable.
pub trait VarDestination {
    /// Itself.
    fn as_var_to_write(&mut self) -> &mut Self {
        self
    }
}

impl<T, R: Rank> VarDestination for Var<T, R> {}

/// Nothing implements it.
#[diagnostic::on_unimplemented(
    message = "a `#[grad]` kernel writes only to a `Var`, as a plain tensor would drop the gradient",
    note = "make the destination a `Var` with `.constant()`"
)]
pub trait WritableVar {}

/// Gives any other destination that error.
pub trait NoVarDestination<T, R: Rank> {
    /// Cannot be called.
    fn as_var_to_write(&self) -> &mut Var<T, R>
    where
        Self: WritableVar,
    {
        unreachable!("nothing is a `WritableVar`")
    }
}

impl<T, R: Rank> NoVarDestination<T, R> for TensorRef<T, R> {}
impl<T> NoVarDestination<T, crate::R1> for [T] {}

/// Makes `destination` stand for `value`, which is rounded to its type and has its shape.
#[track_caller]
pub fn assign<T: Float, R: Rank, C: Float, S: Rank>(destination: &mut Var<T, R>, value: Var<C, S>) {
    let (ours, theirs) = (destination.value.axes().0, value.value.axes().0);
    assert!(ours == theirs, "fuse!: a result of shape {theirs:?} does not fit a destination of shape {ours:?}");
    destination.replace(rounded(value.into_rank::<R>().or_panic()));
}

/// The elements of a destination that is written in place. They are copied first if anything else holds them.
#[track_caller]
pub fn elements<T: Float, R: Rank>(destination: &mut Var<T, R>) -> TensorViewMut<'_, T, R> {
    destination.value.make_mut().view_mut()
}

/// Makes a destination that has been written in place stand for one result of an operation.
pub fn relink<T: Float, R: Rank>(destination: &mut Var<T, R>, node: &Link, slot: usize) {
    destination.replace(Var { value: destination.value.clone(), node: node.clone(), slot });
}

/// `value` broadcast to the shape of a destination.
#[track_caller]
pub fn spread<C: Float, S: Rank, T: Element, R: Rank>(
    value: Var<C, S>,
    destination: &(impl GradOperand<Plain = TensorRef<T, R>> + ?Sized),
) -> Var<C, R> {
    let shape = destination.plain().shape();
    if value.value.axes().0 == shape.as_ref() { value.into_rank().or_panic() } else { value.broadcast_to(shape) }
}
