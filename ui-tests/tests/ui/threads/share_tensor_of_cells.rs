use tensor::prelude::*;

fn share<T: Sync>() {}

fn main() {
    share::<Tensor<std::cell::Cell<i32>, R1>>();
}
