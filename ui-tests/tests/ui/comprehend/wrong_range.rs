use tensor::prelude::*;

fn main() {
    let (x, ends, mut u) = (tensor![1.0f32, 2.0], [1], tensor![[1.0f32]]);
    let _ = comprehend!([i] = x[i] for i in (0..2).rev());
    let _ = comprehend!([i] = x[i] for i in (0..2).step_by(0));
    let _ = comprehend!([i] = x[i] for i if i > 0);
    let _ = comprehend!([i, j] = x[i] for j in 0..i);
    comprehend!(u[i, j] = 0.0 for i, j in 0..ends[i]);
    comprehend!(u[i, j] = 0.0 for i, j in (i..).step_by(2));
    comprehend!(u[i, 0] = 0.0 scan i in (0..).rev().step_by(2));
    comprehend!(u[wrap(i + 1), clamp(j)] = 0.0 for i in 0..1, j in 0..1 if i == j);
    comprehend!(u[i, j] = 0.0 for i in 0..j, j);
    comprehend!(u[i, 0] = 0.0 for i in (0..4).step_by(2).step_by(2));
    comprehend!(u[i, 0] = 0.0 for i in ends);
    comprehend!(u[i, j] = 0.0 scan i if i > 0 for j if j > 0);
}
