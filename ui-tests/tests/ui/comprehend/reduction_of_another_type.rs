use tensor::prelude::*;

fn main() {
    let (n, z) = (tensor![1i32, 2], tensor![Complex::new(1.0f32, 0.0)]);
    let _ = comprehend!(mean(n[i] for i));
    let _ = comprehend!(#[host] mean(n[i] for i));
    let _ = comprehend!(any(n[i] for i));
    let _ = comprehend!(logsumexp(n[i] for i));
    let _ = comprehend!(max(z[i] for i));
    let _ = comprehend!(argmax(z[i] for i));
}
