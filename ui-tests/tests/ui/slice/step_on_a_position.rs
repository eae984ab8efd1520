use tensor::prelude::*;

fn main() {
    let _ = s![2;2];
}
