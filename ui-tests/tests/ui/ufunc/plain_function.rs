use tensor::prelude::*;

fn helper(x: f32) -> f32 {
    x
}

ufunc! {
    #[host] fn hosted(x: f32) -> f32 { x }
    fn first(x: f32) -> f32 { helper(x) * 2.0 }
    fn second(x: f32) -> f32 { hosted(x).exp() }
}

fn main() {}
