use tensor::prelude::*;

fn main() {
    let (x, words, name) = (tensor![1.0f32], tensor![String::new()], String::new());
    let _ = fuse!(x + name);
    let _ = fuse!(words + words);
    let _ = fuse!(x as String);
    let _ = fuse!(x + missing);
}
