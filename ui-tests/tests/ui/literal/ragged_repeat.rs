use tensor::prelude::*;

fn main() {
    let n = 3;
    let _ = tensor![[0; n], [1, 2, 3], [4; 2]];
}
