use tensor::prelude::*;

fn main() {
    let (a, x) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![1.0f32, 2.0]);
    let mut y = tensor![0.0f32, 0.0];
    let (mut b, ids) = (a.clone(), [0, 0]);
    let _ = comprehend!(y[i] = sum(a[i, k] * y[k] for k) for i);
    let _ = comprehend!(b[i, j] += b[j, i] for i, j);
    let _ = comprehend!(y[ids[i]] += y[ids[i]] for i);
}
