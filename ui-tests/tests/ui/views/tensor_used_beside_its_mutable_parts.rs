use tensor::prelude::*;

fn halves(x: &mut Tensor<i32, R2>) {
    let (mut top, _) = x.split_at_mut(0, 1);
    top.fill(x.max());
}

fn rows(x: &mut Tensor<i32, R2>) {
    for mut row in x.axis_iter_mut(0) {
        row.fill(x.max());
    }
}

fn copied(view: TensorViewMut<'_, i32, R2>) -> [TensorViewMut<'_, i32, R2>; 2] {
    [view, view]
}

fn product(x: &mut Tensor<i32, R2>) {
    x.t().matmul_into(&x.t(), x);
}

fn assigned(x: &mut Tensor<i32, R2>) {
    let turned = x.t();
    x.assign(turned);
}

fn renamed(x: &mut Tensor<i32, R2>) {
    let turned = x.t();
    comprehend!(x[i, j] = turned[i, j] for i, j);
}

fn main() {}
