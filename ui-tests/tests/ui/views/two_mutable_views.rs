use tensor::prelude::*;

fn main() {
    let mut x = tensor![1, 2];
    let (mut a, mut b) = (x.slice_mut(s![..1]), x.slice_mut(s![..]));
    b[0] = 3;
    a[0] = 4;
}
