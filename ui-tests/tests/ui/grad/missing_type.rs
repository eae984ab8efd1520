use tensor::prelude::*;

fn layer<T: Float>(x: &Var<T, R1>) -> Var<T, R1> {
    comprehend!(#[grad] [i] = x[i] * x[i])
}

fn main() {
    let w = Tensor::<f32, R2>::zeros([3, 3]).require_grad();
    let h = Tensor::zeros([2, 3]).constant();
    let _ = comprehend!(#[grad] [i, j] = (sum(h[i, k] * w[k, j] for k) + h[i, j]).tanh());
}
