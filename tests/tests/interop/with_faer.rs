use std::ptr;

use faer::{ColMut, ColRef, Mat, MatMut, MatRef, RowMut, RowRef};
use tensor::prelude::*;
use tensor_tests::every_layout;

use crate::{check_writes, counting};

#[test]
fn views_of_every_layout_cross_without_a_copy() {
    every_layout(&[[3, 4]], |trial, lens| {
        let view = trial.input::<i32, _>(lens);
        let matrix = MatRef::from(view);
        let back = TensorView::from(matrix);
        assert_eq!([[matrix.nrows(), matrix.ncols()], back.shape()], [view.shape(); 2]);
        for ([i, j], element) in view.indexed_iter() {
            let (column, row) = (ColRef::from(view.index_axis(1, j)), RowRef::from(view.index_axis(0, i)));
            let (column_back, row_back) = (TensorView::from(matrix.col(j)), TensorView::from(matrix.row(i)));
            let found = [&matrix[(i, j)], &back[[i, j]], &column[i], &row[j], &column_back[i], &row_back[j]];
            assert!(found.into_iter().all(|found| ptr::eq(found, element)));
        }
    });
}

#[test]
fn writes_cross_in_both_directions() {
    check_writes(|view| {
        let elements = MatMut::from(view).row_iter_mut().flat_map(|row| row.iter_mut());
        elements.zip(1..).for_each(|(element, n)| *element = -n);
    });
    check_writes(|view| {
        let back = TensorViewMut::from(MatMut::from(view));
        back.into_iter().zip(1..).for_each(|(element, n)| *element = -n);
    });

    let mut x = counting([2, 2]);
    TensorViewMut::from(ColMut::from(x.slice_mut(s![..;-1, 0]))).assign([7, 8]);
    TensorViewMut::from(RowMut::from(x.slice_mut(s![1, ..;-1])))[0] = 9;
    assert_eq!(x, tensor![[8, 1], [7, 9]]);
}

#[test]
fn an_owned_matrix_may_be_padded_or_empty() {
    let mut matrix = Mat::from_fn(3, 2, |i, j| Complex::new(i as f64, j as f64));
    let expected = Tensor::from_fn([3, 2], |[i, j]| Complex::new(i as f64, j as f64));
    assert_eq!(TensorView::from(matrix.as_ref().try_as_col_major().unwrap()), expected);
    TensorViewMut::from(matrix.as_mut()).assign(expected.flip(0));
    assert_eq!(matrix[(0, 1)], Complex::new(2.0, 1.0));

    let empty = Mat::<f64>::zeros(0, 3);
    assert_eq!(TensorView::from(empty.as_ref().reverse_cols()).as_slice(), Some(&[][..]));
}
