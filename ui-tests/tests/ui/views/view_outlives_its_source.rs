use tensor::prelude::*;

fn of_a_slice(data: Vec<i32>) -> TensorView<'static, i32, R1> {
    TensorView::from_slice([2], &data).unwrap()
}

fn reshaped(x: Tensor<i32, R2>) -> TensorCow<'static, i32, R1> {
    x.reshape([4])
}

fn main() {}
