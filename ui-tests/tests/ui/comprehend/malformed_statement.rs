use tensor::prelude::*;

fn main() {
    let (a, x) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![1.0f32, 2.0]);
    let mut y = tensor![0.0f32, 0.0];
    let _ = comprehend!();
    let _ = comprehend!([i] =);
    let _ = comprehend!([i] = x[i] *);
    let _ = comprehend!([i + 1] = x[i]);
    let _ = comprehend!([i] += x[i]);
    let _ = comprehend!(y[i] %= x[i] for i);
    let _ = comprehend!(let [i] = x[i]; 0);
    let _ = comprehend!(for i in 0..2 { y[i] = x[i] });
    let _ = comprehend!(y = x[i] for i);
    let _ = comprehend!(#[on] [i] = x[i]);
}
