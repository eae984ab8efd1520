use tensor::prelude::*;

fn main() {
    let (x, mut u) = (tensor![1.0f32, 2.0], tensor![[1.0f32]]);
    let _ = comprehend!(let y[t] = y[pad(t - 1)] + x[t]; y);
    let _ = comprehend!(let y[t] = y[t] + x[t] scan t; y);
    let _ = comprehend!(let y[t] = y[pad(t + 1)] + x[t] scan t; y);
    let _ = comprehend!(let y[t] = y[pad(t - 1)] + x[t] scan t in (0..2).rev(); y);
    let _ = comprehend!(let y[t] = y[pad(t - 1)] + 1.0 scan t; y);
    let _ = comprehend!(let y[i] = x[i] scan t in 0..3; y);
    let _ = comprehend!(let y[t, i, i] = x[i] scan t in 0..3; y);
    let _ = comprehend!(let y[t] = x[t] scan t for t; y);
    let _ = comprehend!(let y[t] = x[t] scan t in (0..2).step_by(2); y);
    let _ = comprehend!(let y[...] = x[...] scan ...; y);
    let _ = comprehend!(scan t { let a[t] = b[t] + x[t]; let b[t] = a[t]; } a);
    let _ = comprehend!(scan t { let a[t] = x[t]; let a[t] = x[t]; } a);
    let _ = comprehend!(scan t in 0..2 { let a[i] = x[i]; } a);
    comprehend!(scan t in 0..2 { u[i, j] += 1.0 scan i, j; });
    comprehend!(scan t in 0..2 if t > 0 { u[0, 0] += 1.0; });
    let _ = comprehend!(let y[t] = x[t] scan t; y[y.len() - 1]);
    comprehend!(scan t in 0..2 {});
    comprehend!(scan t in 0..2; u[0, 0] += 1.0;);
    comprehend!(for t in 0..2 { u[0, 0] += 1.0; });
    comprehend!(#[grad] u[i, j] = u[pad(i - 1), j] scan i for j);
}
