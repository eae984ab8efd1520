use tensor::prelude::*;

fn send<T: Send>() {}

fn main() {
    send::<tensor::iter::Iter<std::cell::Cell<i32>, R1>>();
}
