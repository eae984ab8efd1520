use tensor::prelude::*;

fn send<T: Send>() {}

fn main() {
    send::<Tensor<std::rc::Rc<i32>, R1>>();
}
