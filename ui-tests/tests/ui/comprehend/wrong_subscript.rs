use tensor::prelude::*;

fn main() {
    let (a, x) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![1.0f32, 2.0]);
    let _ = comprehend!([i, j] = a[i][j]);
    let _ = comprehend!([i, j] = a[[i, j]]);
    let _ = comprehend!([i, j] = a.t()[i, j]);
    let _ = comprehend!([i] = a[i, 0..2]);
    let _ = comprehend!([i] = { let t = x[i]; t[0] });
    let _ = comprehend!(let t[i] = x[i]; [i] = t[i, i]);
    let _ = comprehend!([i] = a[pad(i, 1.0), pad(i, 2.0)] for i in 0..3);
    let _ = comprehend!([i] = x[wrap(i, 2)] for i in 0..3);
}
