use tensor::prelude::*;

ufunc! {
    fn single(x: f32) -> f32 { x }
    fn same<T: Float>(x: T, y: T) -> T { x + y }
    fn update(x: &mut f32) { *x += 1.0; }
    #[host] fn length(s: &String) -> usize { s.len() }
    #[host] fn clear(s: &mut String) { s.clear() }
}

fn main() {
    let (x, y) = (tensor![1.0f32], tensor![1.0f64]);
    single(&y);
    single(1i32);
    single("one");
    single(&vec![1.0f32]);
    same(&x, &y);
    update(&mut x.view());
    single::call_into(&mut y.clone(), &x);
    length(&x);
    clear(&mut x.clone());
}
