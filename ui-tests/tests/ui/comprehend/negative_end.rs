use tensor::prelude::*;

fn main() {
    let (u, mut out) = (tensor![1.0, 2.0, 3.0], tensor![0.0; 3]);
    comprehend!(out[i] = u[i - 1] + u[i + 1] for i in 1..-1);
    let _ = comprehend!(sum(u[i] for i in 0..=-2));
}
