use tensor::prelude::*;

fn main() {
    let _ = s![1:3, ..];
}
