use tensor::prelude::*;

ufunc! {
    fn two_runs(x: [f32; ..., D, ...]) -> f32 { 0.0 }
    fn text(x: [String; D]) -> f32 { 0.0 }
    fn clash<T: Float>(x: [T; T]) -> T { 0.0 }
    fn small(x: [f32; d]) -> f32 { 0.0 }
    fn pattern((a, b): [f32; D]) -> f32 { 0.0 }
    fn other_subscripts(x: [f32; ..., D]) -> [f32; D] { [d] = x[0, d] }
    fn other_result(x: [f32; N, D]) -> [f32; N, D] { [n] = sum(x[n, d] for d) }
    fn no_value(x: [f32; D]) -> [f32; D] { let y[d] = x[d]; }
    fn no_result(x: [f32; D]) { [d] = x[d] }
    fn too_few(x: [f32; D]) -> ([f32; D], f32) { [d] = x[d] }
    fn writes(x: [f32; D]) { x[d] = 0.0 for d; }
    #[grad]
    fn updates(x: &mut [f32; D]) { x[d] = 0.0 for d; }
    #[reduce(identity = 0.0)]
    fn reduces(x: [f32; D], y: [f32; D]) -> [f32; D] { [d] = x[d] + y[d] }
}

fn main() {}
