use tensor::prelude::*;

fn main() {
    let mut words: Tensor<&'static str, R1> = tensor!["a"];
    let short = String::from("b");
    let mut view: TensorViewMut<&str, R1> = words.view_mut();
    view[0] = &short;
}
