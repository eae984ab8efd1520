//! What can be an operand: any rank, lists of arrays, and places.

use tensor::prelude::*;

fn row_sums<R: Rank>(x: &TensorRef<f32, R>) -> Tensor<f32, R::Smaller> {
    comprehend!([...] = sum(x[..., k] for k))
}

fn doubled<R: Rank>(x: &TensorRef<f32, R>) -> Tensor<f32, R> {
    comprehend!([..., k] = 2.0 * x[..., k])
}

#[test]
fn the_rank_of_a_result_is_static() {
    let x = Tensor::<f32, R3>::ones([2, 3, 4]);
    let (matrix, scalar): (Tensor<f32, R2>, Tensor<f32, R0>) = (row_sums(&x), row_sums(&tensor![1.0, 2.0]));
    assert_eq!((matrix.shape(), scalar.item()), ([2, 3], 3.0));
    let outer: Tensor<f32, R4> = comprehend!([..., i, j] = x[..., i] * x[..., j]);
    assert_eq!(outer.shape(), [2, 3, 4, 4]);
    assert_eq!(doubled(&x.into_dyn()), Tensor::full([2, 3, 4], 2.0).into_dyn());
}

#[test]
fn runs_must_agree() {
    let (x, y) = (Tensor::<f32, R3>::ones([2, 3, 4]), Tensor::<f32, R3>::ones([1, 3, 4]));
    let error = try_comprehend!([..., k] = x[..., k] + y[..., k]).unwrap_err().to_string();
    assert!(error.contains("`...` has two shapes: [2, 3] in `x[..., k]`, and [1, 3] in `y[..., k]`"), "{error}");
    let v = tensor![1.0f32].into_dyn();
    let error = try_comprehend!([..., i, j] = v[..., i, j]).unwrap_err().to_string();
    assert!(error.contains("has 2 subscripts beside `...`, but `v` has shape [1]"), "{error}");
}

#[test]
fn lists_of_arrays() {
    let mut points = vec![[1.0, 2.0, 2.0], [0.0, 3.0, 4.0f64]];
    assert_eq!(comprehend!([n] = sum(points[n, c] * points[n, c] for c).sqrt()), tensor![3.0, 5.0]);
    comprehend!(points[n, c] -= c as f64 for n, c);
    assert_eq!(TensorView::from_rows(&points), tensor![[1.0, 1.0, 0.0], [0.0, 2.0, 2.0]]);
    assert_eq!(TensorView::from_rows(&points).as_slice().unwrap().as_ptr(), points.as_ptr().cast());
    let (cube, borrowed) = ([[[1, 2], [3, 4]], [[5, 6], [7, 8]]], &points[..]);
    assert_eq!(comprehend!([k] = sum(cube[i, i, k] for i)), tensor![8, 10]);
    assert_eq!(comprehend!(max(borrowed[n, 1] for n)), 2.0);
}

#[test]
fn places() {
    struct Layer {
        w: Tensor<i32, R2>,
    }
    let (mut layers, l) = (vec![Layer { w: tensor![[1, 2]] }, Layer { w: tensor![[3, 4]] }], 1);
    let (ws, v, k) = ([tensor![[5]], tensor![[6]]], [2.0, 4.0], 3usize);
    assert_eq!(comprehend!([i, o] = layers[l].w[o, i] + layers[0].w[o, i] + ws[l][o, 0]), tensor![[10], [12]]);
    comprehend!(layers[l].w[o, i] *= 2 for o, i);
    assert_eq!(layers[1].w, tensor![[6, 8]]);
    assert_eq!(comprehend!([i] = v[i] / v.len() as f64 + (i + k) as f64), tensor![4.0, 6.0]);
}
