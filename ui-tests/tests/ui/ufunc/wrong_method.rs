use tensor::prelude::*;

ufunc! {
    fn unknown(x: f32) -> f32 { x.squash() }
    fn numpy(x: f32) -> f32 { x.log1p() }
    fn natural(x: f32) -> f32 { x.log() }
    fn activation(x: f32) -> f32 { x.sigmoid() }
    fn conversion(x: f32) -> f64 { x.into() }
    fn half(x: f32) -> f16 { f16::from_f32(x) }
    fn associated<T: Float>(x: T) -> T { T::from(x) }
    fn turbofish(x: f32) -> f32 { unknown::<f32>(x) }
}

fn main() {}
