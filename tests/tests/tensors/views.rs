use tensor::prelude::*;

use crate::counting;
use tensor_tests::assert_panics;

#[test]
fn every_kind_of_slice() {
    let x = counting([6]);
    assert_eq!(x.slice(s![1..3]), tensor![1, 2]);
    assert_eq!(x.slice(s![1..=3]), tensor![1, 2, 3]);
    assert_eq!(x.slice(s![-2..]), tensor![4, 5]);
    assert_eq!(x.slice(s![..=-1]), x);
    assert_eq!(x.slice(s![1..-1;2]), tensor![1, 3]);
    assert_eq!(x.slice(s![1..5;-2]), tensor![4, 2]);
    assert_eq!(x.slice(s![..;isize::MIN]), tensor![5]);
    assert_eq!(x.slice(s![..;usize::MAX]), tensor![0]);
    assert_eq!(x.slice(s![-6]).item(), 0);
    assert!(x.slice(s![6..]).is_empty() && x.slice(s![4..2]).is_empty() && x.slice(s![..0;-1]).is_empty());
    assert_eq!(x.slice(s![]), x);
}

#[test]
fn slices_take_natural_arguments() {
    let x = counting([3, 4]);
    let (row, columns, step) = (1usize, 0..4u8, -2i64);
    assert_eq!(x.slice(s![row, columns;step]), tensor![7, 5]);
    assert_eq!(x.slice(s![(row + 1).., row..-1,]), tensor![[9, 10]]);
    let last = s![-1, ...];
    assert_eq!((x.slice(last).len(), x.t().slice(last).len()), (4, 3));
    assert_eq!(x.slice_axis(-1, 2..), x.slice(s![..., 2..]));
    assert_eq!(x.index_axis(row, -1), tensor![3, 7, 11]);
    assert_eq!(x.permute([1, 0]), x.permute(&[row, 0][..]));
    assert_eq!(x.permute(vec![-1, 0]), x.swap_axes(0, row));
    assert_eq!(Tensor::scalar(1u8).broadcast_to([1 << 33]).slice(s![5_000_000_000..]).len(), 3_589_934_592);
}

#[test]
fn ranks_stay_static() {
    let x = counting([2, 3, 4, 5]);
    let [] = x.slice(s![0, 1, 2, -1]).shape();
    let [a, b, c] = x.slice(s![1]).flip(0).shape();
    assert_eq!((a, b, c), (3, 4, 5));
    let (untyped, range) = (1, 0..2);
    let [_, _, _] = x.slice(s![untyped, range, 0..untyped]).shape();
    assert_eq!(x.slice(s![NewAxis, ..., 0, NewAxis]).shape(), [1, 2, 3, 4, 1]);
    let _: TensorView<i32, R8> = counting([1; 8]).slice(s![NewAxis, 0]);
    let _: TensorView<i32, Dyn> = counting([1; 8]).slice(s![NewAxis]);
    let _: TensorView<i32, R8> = x.windows([1; 4]);

    fn last<R: Rank>(x: &TensorRef<i32, R>) -> TensorView<'_, i32, R::Smaller> {
        x.slice(s![-1, ...])
    }
    assert_eq!(last(&counting([2, 2])), last(&counting(vec![2, 2])));
}

#[test]
fn misuse_names_the_operation_and_the_shapes() {
    let mut x = counting([2, 3]);
    assert_panics(|| x.slice(s![.., 1..4]), "slice: range 1..4 is out of bounds for axis 1 of shape [2, 3]");
    assert_panics(|| x.slice(s![..=2]), "slice: range 0..=2 is out of bounds for axis 0 of shape [2, 3]");
    assert_panics(|| x.slice(s![-3..]), "slice: range -3.. is out of bounds for axis 0 of shape [2, 3]");
    assert_panics(|| x.slice(s![..;x[[0, 0]]]), "slice: range 0..;0 has a step of zero for axis 0 of shape [2, 3]");
    assert_panics(|| x.slice_mut(s![-3]).len(), "slice: position -3 is out of bounds for axis 0 of shape [2, 3]");
    assert_panics(|| x.slice(s![0, 0, 0]), "slice: 3 axes are sliced, but shape [2, 3] has 2");
    assert_panics(|| x.flip(-3), "flip: axis -3 is out of range for shape [2, 3]");
    assert_panics(|| x.permute([1, -1]), "permute: [1, -1] must name each axis of shape [2, 3] once");
    assert_panics(|| x.permute([0]), "permute: [0] must name each axis of shape [2, 3] once");
    assert_panics(|| x.squeeze(0), "squeeze: axis 0 of shape [2, 3] does not have length 1");
    assert_panics(|| x.unsqueeze(3), "unsqueeze: axis 3 is out of range for shape [2, 3]");
    assert_panics(|| x.diagonal_at(0, 1, -1), "diagonal: axis 1 of shape [2, 3] is named twice");
    assert_panics(|| x.broadcast_to([4, 3]), "broadcast_to: cannot broadcast shape [2, 3] to [4, 3]");
    assert_panics(|| x.windows([3, 1]), "windows: a window of shape [3, 1] does not fit [2, 3]");
    assert_panics(|| x.split_at(0, 3), "split_at: position 3 is out of bounds for axis 0 of shape [2, 3]");
    assert_panics(|| x.split(1, 2), "split: axis 1 of shape [2, 3] does not divide into 2 equal parts");
    assert_panics(|| x.split(1, [2, 1]), "split: positions [2, 1] are not in order along axis 1 of shape [2, 3]");
    assert_panics(|| x.axis_iter(2), "axis_iter: axis 2 is out of range for shape [2, 3]");
    let message = "reshape: cannot turn shape [2, 3] into [INFER, 4]: the numbers of elements differ";
    assert_panics(|| x.reshape([INFER, 4]), message);
    let message = "into_shape: cannot turn shape [2, 3] into [5]: the numbers of elements differ";
    assert_panics(|| x.into_shape([5]), message);
}

#[test]
fn shapes_from_input_give_errors() {
    let mut x = counting([2, 3]);
    assert!(x.try_slice(s![usize::MAX]).is_err() && x.try_slice(s![..=isize::MAX]).is_err());
    assert!(x.try_slice_mut(s![2]).is_err() && x.try_slice(s![1]).is_ok());
    assert!(x.try_broadcast_to([3]).is_err() && x.try_broadcast_to([1 << 62, 2, 3]).is_err());
    assert!(x.try_reshape([INFER, INFER]).is_err() && x.try_reshape([INFER, 0]).is_err());
    assert!(x.try_reshape([(1 << 63) + 3, 2]).is_err());
    assert!(counting([0, 3]).try_reshape([0, INFER]).is_err());
    assert!(counting([0, 3]).try_reshape([0, 1 << 40, 1 << 40]).is_err());
    assert_eq!(counting([0, 3]).reshape([INFER, 5]).shape(), [0, 5]);
    assert!(counting(vec![1; 64]).try_slice(s![NewAxis]).is_err());
    assert!(x.into_dyn().into_rank::<R3>().is_err());
}

#[test]
fn flattening_follows_logical_order() {
    assert_eq!(counting([2, 2, 2]).permute([2, 1, 0]).flatten(), tensor![0, 4, 2, 6, 1, 5, 3, 7]);
}

#[test]
fn an_empty_axis_broadcasts_from_one() {
    assert_eq!(tensor![1].broadcast_to([0]).shape(), [0]);
    assert!(counting([0]).try_broadcast_to([1]).is_err());
}

#[test]
fn windows_over_reversed_columns() {
    let expected = tensor![[[[2, 1], [5, 4]], [[1, 0], [4, 3]]], [[[5, 4], [8, 7]], [[4, 3], [7, 6]]]];
    assert_eq!(counting([3, 3]).flip(1).windows([2, 2]), expected);
}

#[test]
fn diagonals() {
    let x = counting([3, 4]);
    assert_eq!(x.diagonal(), tensor![0, 5, 10]);
    assert_eq!(x.diagonal_at(2, 0, 1), tensor![2, 7]);
    assert_eq!(x.diagonal_at(-2, 0, 1), tensor![8]);
    assert!(x.diagonal_at(isize::MIN, 0, 1).is_empty());
    assert_eq!(counting([2, 2, 2]).diagonal(), tensor![[0, 6], [1, 7]]);
}

#[test]
fn views_outlive_the_views_they_came_from() {
    let x = counting(vec![2, 3]);
    let view = x.t().slice(s![1.., ..]).flip(0).unsqueeze(0).squeeze(0).split_at(0, 1).0;
    let (flat, element, mut rows) = (x.t().flatten(), x.t().get([0, 1]), x.t().axis_iter(0));
    let owned: Tensor<i32> = view.to_owned();
    assert_eq!(owned, tensor![[2, 5]]);
    assert_eq!((flat[1], element, rows.next().unwrap()[1]), (3, Some(&3), 3));
}

#[test]
fn mutable_views_write_through() {
    let mut x = Tensor::<i32, R2>::zeros([3, 3]);
    x.diagonal_mut().map_inplace(|element| *element = 1);
    x.t_mut()[[0, 1]] = 2;
    x.flip_mut(0).into_permuted([1, 0]).into_unsqueeze(0).into_slice(s![0, 1])[0] = 3;
    x.reshape_mut([INFER]).unwrap()[2] = 4;
    assert_eq!(x, tensor![[1, 0, 4], [2, 1, 0], [0, 3, 1]]);

    let error = x.t_mut().try_into_shape([9]).unwrap_err();
    assert_eq!(error.to_string(), "reshape_mut: turning shape [3, 3] with strides [1, 3] into [9] needs a copy");
}

#[test]
fn split_views_are_written_from_several_threads() {
    let mut x = Tensor::<usize, R2>::zeros([2, 4]);
    let (left, mut right) = x.split_at_mut(1, -1);
    std::thread::scope(|scope| {
        for (index, mut part) in left.into_split(1, 3).into_iter().enumerate() {
            scope.spawn(move || part.map_inplace(|element| *element = index));
        }
        right[[1, 0]] = 9;
    });
    assert_eq!(x, tensor![[0, 1, 2, 0], [0, 1, 2, 9]]);
}

#[test]
fn owned_tensors_move_only_when_not_dense() {
    let kept = |change: fn(Tensor<i32>) -> Tensor<i32>, shape: &[usize]| {
        let x = counting(shape);
        let address = x.as_ptr();
        change(x).as_ptr() == address
    };
    assert!(kept(|x| x.into_t(), &[2, 3]));
    assert!(kept(|x| x.into_permuted([2, 1, 0]), &[2, 3, 4]));
    assert!(kept(|x| x.into_t().into_shape(vec![3, 1, 2]), &[2, 3]));
    assert!(!kept(|x| x.into_t(), &[2, 3, 4]));

    let x = counting([2, 3, 4]);
    assert_eq!(x.clone().into_t(), x.t());
    assert_eq!(x.clone().into_permuted([2, 1, 0]).into_shape([4, 6]), x.permute([2, 1, 0]).reshape([4, 6]));
    let columns = x.to_order(Order::ColumnMajor);
    assert_eq!((columns.clone().strides(), columns.to_owned().strides()), ([1, 2, 6], [12, 4, 1]));
}

#[test]
fn views_allocate_nothing() {
    fn exercise<R: Rank>(x: &mut TensorRef<i32, R>) -> usize {
        let view = x.t().slice(s![NewAxis, ..;-1, 0]).permute([2, 0, 1]).flip(0).unsqueeze(0).squeeze(0);
        let lengths = view.windows(&[1, 1, 1][..]).len() + view.broadcast_to([5, 3, 1, 2]).diagonal().len();
        let visited = view.iter().rev().count() + view.axis_iter(0).map(|row| row.len()).sum::<usize>();
        lengths + visited + x.reshape([4, INFER]).len() + x.split_at_mut(0, 1).1.len()
    }
    let (mut fixed, mut dynamic) = (counting([2, 3, 4]), counting(vec![2, 3, 4]));
    let heap = allocation_counter::measure(|| assert_eq!(exercise(&mut fixed), exercise(&mut dynamic)));
    assert_eq!(heap.count_total, 0);
}
