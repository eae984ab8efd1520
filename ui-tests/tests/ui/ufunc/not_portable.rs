use tensor::prelude::*;

ufunc! {
    fn printing(x: f32) -> f32 { println!("{x}"); x }
    fn closure(x: f32) -> f32 { let _ = |y: f32| y; x }
    fn text(x: f32) -> f32 { let _ = "x"; x }
    fn array(x: f32) -> f32 { let _ = [x, x]; x }
    fn structure(x: f32) -> f32 { let _ = Point { x }; x }
    fn field(x: f32) -> f32 { x.value }
    fn range(x: i32) -> i32 { let _ = 0..x; x }
    fn conditional(x: i32) -> i32 { if let 0 = x { 1 } else { x } }
    fn diverging(x: i32) -> i32 { let 0 = x else { return 1 }; x }
    fn question(x: f32) -> f32 { x? }
    fn unchecked(x: f32) -> f32 { unsafe { x } }
    fn awaiting(x: f32) -> f32 { x.await }
    fn pattern(x: f32) -> f32 { let [_, _] = x; x }
    fn variant(x: i32) -> i32 { match x { Some(_) => 1, _ => 0 } }
    fn stepping(x: i32) -> i32 { for _ in (0..x).step_by(2) {} x }
    fn computed(x: f32) -> f32 { (x + x)(x) }
}

fn main() {}
