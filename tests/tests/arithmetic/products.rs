use tensor::prelude::*;

use crate::{in_each_layout, whole};

/// The product, which has the axes `batch` and then those of its matrices.
fn plain<T: Num>(a: &TensorRef<T>, b: &TensorRef<T>, batch: &[usize]) -> Tensor<T> {
    let left = if a.rank() == 1 { a.unsqueeze(0) } else { a.view() };
    let right = if b.rank() == 1 { b.unsqueeze(1) } else { b.view() };
    let (m, k, n) = (left.shape()[left.rank() - 2], left.shape()[left.rank() - 1], right.shape()[right.rank() - 1]);
    let left = left.broadcast_to([batch, &[m, k]].concat()).to_vec();
    let right = right.broadcast_to([batch, &[k, n]].concat()).to_vec();
    let shape = [batch, &[m][..usize::from(a.rank() > 1)], &[n][..usize::from(b.rank() > 1)]].concat();
    let element =
        |at| (0..k).fold(T::ZERO, |sum, p| sum + left[at / n * k + p] * right[(at / (m * n) * k + p) * n + at % n]);
    Tensor::from_vec(&shape[..], (0..shape.iter().product()).map(element).collect()).unwrap()
}

fn check<T: Num>(a: &TensorRef<T>, b: &TensorRef<T>, batch: &[usize]) {
    let expected = plain(a, b, batch);
    in_each_layout(a, |a| in_each_layout(b, |b| assert_eq!(a.matmul(b), expected)));
    let mut c = Tensor::ones(expected.shape()).to_order(Order::ColumnMajor);
    a.matmul_into(b, &mut c);
    assert_eq!(c, expected);
    c.add_matmul(T::ONE, a, b);
    c.add_matmul(T::ONE + T::ONE, a, b);
    assert_eq!(c, expected.map(|&v| v + v + v + v));
}

const SHAPES: [[&[usize]; 3]; 15] = [
    [&[4, 4], &[4, 4], &[]],
    [&[97, 9], &[9, 35], &[]],
    [&[3, 300], &[300, 2], &[]],
    [&[5, 1], &[1, 7], &[]],
    [&[70], &[70], &[]],
    [&[19], &[19, 21], &[]],
    [&[21, 19], &[19], &[]],
    [&[3, 9, 5], &[5, 18], &[3]],
    [&[5], &[3, 5, 4], &[3]],
    [&[3, 4, 5], &[5], &[3]],
    [&[2, 1, 6, 5], &[3, 5, 9], &[2, 3]],
    [&[3, 0], &[0, 4], &[]],
    [&[0], &[0], &[]],
    [&[0, 3], &[3, 4], &[]],
    [&[0, 2, 3], &[1, 3, 4], &[0]],
];

#[test]
fn vectors_matrices_and_batches_in_every_layout() {
    for [left, right, batch] in SHAPES {
        let (a, b) = (whole(left, 5), whole(right, 6));
        check(&a, &b, batch);
        check(&a.map(|&v| v as i32), &b.map(|&v| v as i32), batch);
        check(&a.map(|&v| Complex::new(v, v % 3.0)), &b.map(|&v| Complex::new(v % 4.0, v)), batch);
    }
}

#[test]
fn halves_are_summed_in_single_precision() {
    let rounded = |x: &Tensor<f64>| x.map(|&v| f16::from_f64(v));
    for [left, right, batch] in SHAPES {
        let (a, b) = (whole(left, 7).map(|v| v * 7.0), whole(right, 8));
        let (exact, a, b) = (plain(&a, &b, batch), rounded(&a), rounded(&b));
        in_each_layout(&a, |a| assert_eq!(a.matmul(&b), rounded(&exact)));
        let mut c = Tensor::ones(exact.shape());
        c.add_matmul(0.5, &a, &b);
        assert_eq!(c, rounded(&exact.map(|v| 1.0 + 0.5 * v)));
        a.matmul_into(&b, &mut c);
        assert_eq!(c, rounded(&exact));
    }
    assert_eq!(tensor![f16::ONE; 4096].dot(&tensor![f16::ONE; 4096]).to_f32(), 4096.0);
}

#[test]
fn broadcast_and_padded_operands() {
    let (one, many) = (Tensor::<f64, R3>::ones([1, 32, 32]), Tensor::<f64, R3>::ones([32, 32, 32]));
    assert_eq!(one.broadcast_to([32, 32, 32]).matmul(&many), Tensor::full([32, 32, 32], 32.0));
    let (wide, b) = (whole(&[64, 1792], 9), whole(&[256, 9], 10));
    let a = wide.slice(s![.., 256..512]);
    assert_eq!(a.matmul(&b), plain(&a, &b, &[]));
    assert_eq!(b.t().matmul(&a.t()), plain(&a, &b, &[]).t());
    let column = whole(&[20, 1], 11);
    let repeated = column.broadcast_to(vec![20, 20]);
    assert_eq!(repeated.matmul(&repeated), plain(&repeated, &repeated, &[]));
}

#[test]
fn the_most_axes() {
    let mut shape = vec![1; tensor::MAX_RANK];
    (shape[0], shape[62], shape[63]) = (2, 3, 3);
    let a = whole(&shape, 12);
    assert_eq!(a.matmul(&a), plain(&a, &a, &shape[..62]));
    assert_eq!(a.sum(), a.iter().sum::<f64>());
}

#[test]
fn an_output_is_overwritten_and_its_neighbours_are_not() {
    for k in [0, 1, 40] {
        let (a, b) = (whole(&[20, k], 13), whole(&[k, 18], 14));
        let mut c = Tensor::full([20, 36], f64::NAN);
        a.matmul_into(&b, &mut c.slice_mut(s![..;-1, ..;2]));
        assert_eq!(c.slice(s![..;-1, ..;2]).into_dyn(), plain(&a, &b, &[]));
        assert!(c.slice(s![.., 1..;2]).is_nan().all());
    }
}

#[test]
fn integers_are_exact_or_wrap() {
    let (a, b) = (tensor![i32::MAX, i32::MAX - 1], tensor![i32::MAX, i32::MIN]);
    assert_eq!((a.dot(&b), a.cast::<i64>().dot(&b.cast())), (1, 1));
    let (rows, columns) = (a.broadcast_to([40, 2]).cast::<i64>(), b.broadcast_to([40, 2]).cast::<i64>());
    assert_eq!(rows.matmul(&columns.t()), Tensor::ones([40, 40]));
}

// Larger products may allocate buffers to pack their operands in.
#[test]
fn writing_small_products_into_a_tensor_allocates_nothing() {
    let (a, mut c) = (Tensor::<f64, R3>::ones([2, 6, 6]), Tensor::<f64, R3>::zeros([2, 6, 6]));
    let (halves, mut d) = (tensor![[f16::ONE; 4]; 4], tensor![[f16::ZERO; 4]; 4]);
    let v = tensor![1.0f64; 9];
    let mut work = || {
        a.matmul_into(&a.t(), &mut c);
        c.add_matmul(v.dot(&v), &a, &a);
        c += &a;
        halves.matmul_into(&halves, &mut d);
    };
    work();
    assert_eq!(allocation_counter::measure(work).count_total, 0);
    assert_eq!((c[[1, 2, 3]], d[[1, 2]].to_f32()), (61.0, 4.0));
}
