use tensor::prelude::*;

fn main() {
    let x = tensor![1, 2];
    x.broadcast_to([3, 2])[[0, 0]] = 5;
}
