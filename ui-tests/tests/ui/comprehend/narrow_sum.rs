use tensor::prelude::*;

fn main() {
    let (bytes, flags) = (tensor![1u8, 2], tensor![true, false]);
    let _ = comprehend!(sum(bytes[i] for i));
    let _ = comprehend!(sum(bytes[i] * bytes[i] for i));
    let _ = comprehend!([i] = prod(bytes[k] for k in 0..bytes[i]) for i in 0..2);
    let _ = comprehend!(#[host] sum(bytes[i] for i));
    let _ = comprehend!(sum(flags[i] for i));
}
