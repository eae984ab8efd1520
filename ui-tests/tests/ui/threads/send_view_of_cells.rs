use tensor::prelude::*;

fn send<T: Send>() {}

fn main() {
    send::<TensorView<std::cell::Cell<i32>, R1>>();
}
