//! Conversions to and from ndarray's arrays and views.

use ndarray::{Array, ArrayView, ArrayViewMut, Axis, Dimension, LayoutRef, ShapeBuilder, StrideShape};
use ndarray::{Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};

use crate::base::OrPanic;
use crate::layout::{Dyn, PerAxis, R0, R1, R2, R3, R4, R5, R6, Rank, checked_len};
use crate::{Tensor, TensorRef, TensorView, TensorViewMut};

fn dimension<D: Dimension>(numbers: impl ExactSizeIterator<Item = usize>) -> D {
    let mut dimension = D::zeros(numbers.len());
    numbers.enumerate().for_each(|(axis, number)| dimension[axis] = number);
    dimension
}

/// ndarray's constructors take no negative stride, so a view is made facing forwards and then turned.
struct Forwards<R: Rank> {
    shape: R::Shape,
    strides: R::Strides,
}

impl<R: Rank> Forwards<R> {
    fn of<T>(tensor: &TensorRef<T, R>) -> Self {
        Self { shape: tensor.shape(), strides: tensor.foreign_strides() }
    }

    fn reversed_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.shape.as_ref().len()).filter(|&axis| self.strides[axis] < 0)
    }

    /// From the element at position zero to that with the lowest address.
    fn lowest(&self) -> isize {
        self.reversed_axes().map(|axis| self.strides[axis] * (self.shape[axis] as isize - 1)).sum()
    }

    fn layout<D: Dimension>(&self) -> StrideShape<D> {
        let shape: D = dimension(self.shape.as_ref().iter().copied());
        // ndarray moves even an empty view's pointer along its strides. Those that it chooses are zero.
        if shape.size() == 0 {
            return shape.into();
        }
        shape.strides(dimension(self.strides.as_ref().iter().map(|stride| stride.unsigned_abs())))
    }

    fn turn<T, D: Dimension>(&self, view: &mut LayoutRef<T, D>) {
        self.reversed_axes().for_each(|axis| view.invert_axis(Axis(axis)));
    }
}

/// The elements in row-major order, in the array's own memory if they are in that order there.
fn elements<T, D: Dimension>(array: Array<T, D>) -> Vec<T> {
    if !array.is_standard_layout() {
        return array.into_iter().collect();
    }
    let len = array.len();
    // An array that was sliced in place still owns what was cut off.
    let (mut elements, start) = array.into_raw_vec_and_offset();
    elements.drain(..start.unwrap_or(0));
    elements.truncate(len);
    elements
}

macro_rules! conversions {
    ($($rank:ident $dimension:ident),*) => {$(
        impl<'a, T> From<TensorView<'a, T, $rank>> for ArrayView<'a, T, $dimension> {
            /// Copies nothing.
            fn from(view: TensorView<'a, T, $rank>) -> Self {
                let forwards = Forwards::of(&view);
                // SAFETY: the layout leads from the lowest address to the view's elements, which are shared for `'a`.
                let mut array = unsafe { Self::from_shape_ptr(forwards.layout(), view.as_ptr().offset(forwards.lowest())) };
                forwards.turn(array.as_mut());
                array
            }
        }

        impl<'a, T> From<TensorViewMut<'a, T, $rank>> for ArrayViewMut<'a, T, $dimension> {
            /// Copies nothing.
            fn from(mut view: TensorViewMut<'a, T, $rank>) -> Self {
                let (first, forwards) = (view.as_mut_ptr(), Forwards::of(&view));
                // SAFETY: the layout leads from the lowest address to each element once, and `view` is consumed.
                let mut array = unsafe { Self::from_shape_ptr(forwards.layout(), first.offset(forwards.lowest())) };
                forwards.turn(array.as_mut());
                array
            }
        }

        impl<'a, T> From<ArrayView<'a, T, $dimension>> for TensorView<'a, T, $rank> {
            /// Copies nothing. Panics above rank 64, or if a broadcast size in bytes overflows.
            #[track_caller]
            fn from(view: ArrayView<'a, T, $dimension>) -> Self {
                // SAFETY: these are the view's elements, which are shared for `'a`.
                unsafe { Self::from_foreign(view.as_ptr(), view.shape(), view.strides()) }
            }
        }

        impl<'a, T> From<ArrayViewMut<'a, T, $dimension>> for TensorViewMut<'a, T, $rank> {
            /// Copies nothing. Panics above rank 64.
            #[track_caller]
            fn from(mut view: ArrayViewMut<'a, T, $dimension>) -> Self {
                // SAFETY: these are the view's elements, which are distinct, and it is consumed.
                unsafe { Self::from_foreign(view.as_mut_ptr(), view.shape(), view.strides()) }
            }
        }

        impl<T> From<Tensor<T, $rank>> for Array<T, $dimension> {
            /// Moves the elements as [`Tensor::into_vec`] does.
            #[track_caller]
            fn from(tensor: Tensor<T, $rank>) -> Self {
                let shape: $dimension = dimension(tensor.shape().iter().copied());
                Self::from_shape_vec(shape, tensor.into_vec()).expect("a tensor's elements fill its shape")
            }
        }

        impl<T> From<Array<T, $dimension>> for Tensor<T, $rank> {
            /// Takes over a row-major array's memory, and moves the elements of any other. Panics above rank 64.
            #[track_caller]
            fn from(array: Array<T, $dimension>) -> Self {
                checked_len("from", array.shape(), size_of::<T>()).or_panic();
                Self::from_vec(<$rank as Rank>::Shape::copy_of(array.shape()), elements(array)).or_panic()
            }
        }
    )*};
}

conversions!(R0 Ix0, R1 Ix1, R2 Ix2, R3 Ix3, R4 Ix4, R5 Ix5, R6 Ix6, Dyn IxDyn);
