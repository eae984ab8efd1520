use tensor::prelude::*;

fn main() {
    let (w, mut plain) = (tensor![1.0f32].require_grad(), tensor![0.0f32]);
    let _ = comprehend!(#[grad] argmax(w[i] for i));
    comprehend!(#[grad] plain[i] += w[i] for i);
    fuse!(#[grad] plain += w);
}
