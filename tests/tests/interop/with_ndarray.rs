use std::ptr;
use std::rc::Rc;

use ndarray::{Array, Array2, ArrayD, ArrayView, ArrayViewMut, Axis, IxDyn, ShapeBuilder, arr0, array};
use tensor::prelude::*;
use tensor_tests::{assert_panics, every_layout};

use crate::{check_writes, counting};

#[test]
fn views_of_every_layout_cross_without_a_copy() {
    every_layout(&[[3, 4, 5]], |trial, lens| {
        let view = trial.input::<i32, _>(lens);
        let array = ArrayView::from(view);
        let back = TensorView::from(array);
        assert_eq!((array.shape(), back.shape()), (&view.shape()[..], view.shape()));
        assert!(view.iter().zip(&array).all(|(ours, theirs)| ptr::eq(ours, theirs)));
        assert!(view.iter().zip(back).all(|(ours, back)| ptr::eq(ours, back)));
        assert_eq!(array.is_standard_layout(), view.is_contiguous());
        assert_eq!(ArrayView::from(view.into_dyn()), array.into_dyn());
    });
}

#[test]
fn writes_cross_in_both_directions() {
    check_writes(|view| ArrayViewMut::from(view).iter_mut().zip(1..).for_each(|(element, n)| *element = -n));
    check_writes(|view| {
        let back = TensorViewMut::from(ArrayViewMut::from(view.into_dyn()));
        back.into_iter().zip(1..).for_each(|(element, n)| *element = -n);
    });
}

#[test]
fn kernels_read_and_write_arrays() {
    let (a, mut c) = (array![[1, 2], [3, 4]], Array2::zeros((2, 4).f()));
    let row = array![10, 20];
    let (a, b) = (TensorView::from(a.slice(ndarray::s![..;-1, ..])), TensorView::from(row.broadcast((2, 2)).unwrap()));
    let (left, right) = c.multi_slice_mut((ndarray::s![.., ..;2], ndarray::s![.., 1..;2]));
    let (mut left, mut right) = (TensorViewMut::from(left), TensorViewMut::from(right));
    left.assign(a);
    right += &b;
    left += 1;
    assert_eq!(c, array![[4, 10, 5, 20], [2, 10, 3, 20]]);
}

#[test]
fn ranks_correspond() {
    assert_eq!(ArrayView::from(Tensor::scalar(7).view()), arr0(7));
    assert_eq!(Tensor::from(arr0(7)), Tensor::scalar(7));
    assert_eq!(ArrayView::from(counting([1, 2, 1, 2, 1, 2]).view())[[0, 1, 0, 1, 0, 1]], 7);
    assert_eq!(Array::from(counting([2; 8]).into_dyn())[&[1; 8][..]], 255);

    let deep = ArrayD::<u8>::zeros(IxDyn(&[1; 65]));
    assert_panics(|| TensorView::from(deep.view()), "from: rank 65 is above the limit of 64");
    assert_panics(|| Tensor::from(deep.clone()), "from: rank 65 is above the limit of 64");
    let message = "from: shape [4611686018427387904] is too large: its size overflows";
    assert_panics(|| TensorView::from(arr0(1u64).broadcast(1 << 62).unwrap()).len(), message);
}

#[test]
fn a_row_major_array_keeps_its_memory() {
    let array = array![[1, 2, 3], [4, 5, 6]];
    let first = array.as_ptr();
    let tensor = Tensor::from(array);
    assert_eq!((tensor.as_ptr(), &tensor), (first, &tensor![[1, 2, 3], [4, 5, 6]]));
    assert_eq!(Array::from(tensor).as_ptr(), first);
    assert_eq!(Array::from(counting([2, 2]).into_t()), array![[0, 2], [1, 3]]);
}

#[test]
fn an_array_that_was_cut_in_place_drops_the_rest() {
    let cuts: [fn(&mut Array2<Rc<i32>>); 5] = [
        |array| array.slice_collapse(ndarray::s![1..2, ..]),
        |array| array.slice_collapse(ndarray::s![.., 1..]),
        |array| array.slice_collapse(ndarray::s![2..2, ..]),
        |array| array.invert_axis(Axis(0)),
        |array| array.swap_axes(0, 1),
    ];
    for cut in cuts {
        let elements: Vec<_> = (0..6).map(Rc::new).collect();
        let mut array = Array::from_shape_vec((3, 2), elements.clone()).unwrap();
        cut(&mut array);
        let expected = TensorView::from(array.view()).map(|element| **element);
        let tensor = Tensor::from(array);
        assert_eq!(tensor.map(|element| **element), expected);
        assert_eq!(elements.iter().map(Rc::strong_count).sum::<usize>(), 6 + tensor.len());
    }
}
