use tensor::prelude::*;

fn main() {
    let (a, x) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![1.0f32, 2.0]);
    let mut y = tensor![0.0f32, 0.0];
    let _ = comprehend!([i] = x[i];);
    let _ = comprehend!(let t[i] = x[i]);
    let _ = comprehend!(let t[i] = x[i]; (t, t));
    let _ = comprehend!(let t[i] = x[i]; (t, sum(t[i] for i)));
}
