use tensor::prelude::*;

// The bound of `std::mem::swap`, whose own error would point into the standard library.
fn swap<T>(_: &mut T, _: &mut T) {}

fn main() {
    let (mut a, mut b) = (tensor![1], tensor![2, 3]);
    let (a, b): (&mut TensorRef<i32, R1>, &mut TensorRef<i32, R1>) = (&mut a, &mut b);
    swap(a, b);
}
