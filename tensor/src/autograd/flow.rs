//! A gradient on its way through the graph.

use std::any::Any;

use crate::ir::view::View;
use crate::{DType, Device, Dyn, Element, Float, Rank, Tensor, TensorCow, TensorRef, TensorView};

/// The gradient of a `Var` of halves stays in single precision until it reaches a leaf, so it rounds once.
pub(super) enum Flow {
    Single(Tensor<f32>),
    Double(Tensor<f64>),
}

/// The gradient that a backward pass starts from. It is copied only if an operation needs its own.
pub(super) struct Lent<'a> {
    /// Its elements, if they are row-major.
    dense: Option<View<'a>>,
    device: Device,
    copy: Box<dyn Fn() -> Flow + 'a>,
}

impl<'a> Lent<'a> {
    pub fn new<T: Float, R: Rank>(gradient: &'a TensorRef<T, R>) -> Self {
        let copy = Box::new(|| Flow::new(retyped::<T, T::Compute, _>(gradient.to_owned().into_dyn())));
        Self {
            dense: gradient.is_contiguous().then(|| gradient.erased().typed::<T>()),
            device: gradient.device(),
            copy,
        }
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn copied(&self) -> Flow {
        (self.copy)()
    }

    /// It is there if the elements are row-major, and of this type.
    pub fn view<C: Float>(&self) -> Option<TensorView<'a, C, Dyn>> {
        let View { first, shape, strides, residence, .. } = self.dense.filter(|own| own.dtype() == C::DTYPE)?;
        // SAFETY: These are the elements of a tensor of `C`, which is borrowed for `'a`.
        Some(unsafe { TensorView::from_raw_parts(first.cast(), residence, shape, strides) })
    }
}

const fn same<A: Element, B: Element>() -> bool {
    A::DTYPE as u8 == B::DTYPE as u8
}

/// A tensor with elements of type `U`, which is copied only if they have another.
#[inline]
pub fn retyped<T: Element, U: Element, R: Rank>(x: Tensor<T, R>) -> Tensor<U, R> {
    if const { same::<T, U>() } {
        let slot: &mut dyn Any = &mut Some(x);
        slot.downcast_mut().and_then(Option::take).expect("the types are the same")
    } else {
        x.cast()
    }
}

/// [`retyped`], of a borrowed tensor.
pub(super) fn viewed_as<T: Element, U: Element, R: Rank>(x: &TensorRef<T, R>) -> TensorCow<'_, U, R> {
    if const { same::<T, U>() } {
        let View { first, shape, strides, residence, .. } = x.erased();
        // SAFETY: Each element type has its own `DTYPE`, so these are elements of `U`, which stay borrowed.
        unsafe { TensorView::from_raw_parts(first.cast(), residence, shape, strides) }.into()
    } else {
        x.cast().into()
    }
}

/// The gradient of a tensor of `shape`, from that of a broadcast of it, unless that has no more elements.
pub(super) fn summed<C: Float>(gradient: &TensorRef<C, Dyn>, shape: &[usize]) -> Option<Tensor<C>> {
    (gradient.len() != shape.iter().product::<usize>()).then(|| {
        let added = gradient.rank() - shape.len();
        let axes: Vec<_> = (0..gradient.rank()).filter(|&axis| axis < added || shape[axis - added] == 1).collect();
        gradient.sum_axes(axes).into_shape(shape)
    })
}

impl Flow {
    pub fn new<C: Float>(gradient: Tensor<C>) -> Self {
        if const { matches!(C::DTYPE, DType::F64) } {
            Self::Double(retyped(gradient))
        } else {
            Self::Single(retyped(gradient))
        }
    }

    pub fn into_tensor<C: Float>(self) -> Tensor<C> {
        match self {
            Self::Single(gradient) => retyped(gradient),
            Self::Double(gradient) => retyped(gradient),
        }
    }

    pub fn device(&self) -> Device {
        match self {
            Self::Single(gradient) => gradient.device(),
            Self::Double(gradient) => gradient.device(),
        }
    }

    /// Undoes a broadcast or a reshape.
    pub fn fitted(self, shape: &[usize]) -> Self {
        fn fit<C: Float>(gradient: Tensor<C>, shape: &[usize]) -> Tensor<C> {
            if gradient.axes().0 == shape {
                return gradient;
            }
            summed(&gradient, shape).unwrap_or_else(|| gradient.into_shape(shape))
        }
        match self {
            Self::Single(gradient) => Self::Single(fit(gradient, shape)),
            Self::Double(gradient) => Self::Double(fit(gradient, shape)),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Single(mut total), Self::Single(more)) => {
                total += &more;
                Self::Single(total)
            }
            (Self::Double(mut total), more) | (more, Self::Double(mut total)) => {
                total += &more.into_tensor::<f64>();
                Self::Double(total)
            }
        }
    }
}
