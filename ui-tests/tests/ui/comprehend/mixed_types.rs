use tensor::prelude::*;

fn main() {
    let (a, x) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![1.0f32, 2.0]);
    let mut y = tensor![0.0f32, 0.0];
    let (d, n) = (tensor![1.0f64, 2.0], tensor![1i32, 2]);
    let _ = comprehend!([i] = x[i] + d[i]);
    let _ = comprehend!([i] = sum(a[i, k] * d[k] for k));
    let _ = comprehend!([i] = x[i] * i);
    let _ = comprehend!(y[i] = d[i] for i);
    let _ = comprehend!(y[i] += sum(d[k] for k) for i);
    let _ = comprehend!(y[n[i]] += d[i] for i);
    let _ = comprehend!([i] = x[pad(i, 1.0f64)] for i in 0..3);
}
