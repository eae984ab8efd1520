use tensor::prelude::*;

fn main() {
    let x = tensor![[1, 2], [3, 4]];
    let _: TensorView<i32, R2> = x.slice(s![0, ..]);
}
