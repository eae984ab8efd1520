use tensor::prelude::*;

ufunc! {
    fn float<T: Float>(x: T) -> T { x }
    fn int<T: Int>(x: T) -> T { x }
    fn num<T: Num>(x: T) -> T { x }
    fn inexact<T: tensor::Inexact>(x: T) -> T { x }
    fn ordered<T: tensor::Ordered>(x: T) -> T { x }
    fn bits<T: tensor::Bits>(x: T) -> T { x }
}

fn main() {
    float(&tensor![1i32]);
    int(1.0f32);
    num(true);
    inexact(1i32);
    ordered(Complex::new(1.0f32, 0.0));
    bits(1.0f32);
}
