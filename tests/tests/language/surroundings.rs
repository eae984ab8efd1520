//! Kernels inside generic functions, methods, closures and macros.

use std::rc::Rc;

use tensor::prelude::*;

ufunc! {
    fn lerp<T: Float>(a: T, b: T, t: T) -> T { a + t * (b - a) }
}

#[test]
fn in_a_generic_function() {
    fn halve<T: Float, R: Rank>(x: &TensorRef<T, R>, shift: T) -> Tensor<T, R> {
        fuse!((0.5 as T * lerp(x, x * x, T::ONE) + shift) as T)
    }
    fn blend<T: Float, R: Rank>(x: &Tensor<T, R>, t: T) -> Tensor<T, R> {
        lerp(x, x, t)
    }
    fn gram<T: Num>(x: TensorView<'_, T, R2>) -> Tensor<T, R2> {
        comprehend!([i, j] = sum(x[i, k] * x[j, k] for k) as T)
    }
    fn centre<T: Float, const N: usize>(x: &mut [T; N]) {
        comprehend! {
            let middle = mean(x[i] for i in 0..N);
            x[i] -= middle for i;
        }
    }
    assert_eq!(halve(&tensor![f16::from_f32(4.0)], f16::ONE), tensor![f16::from_f32(9.0)]);
    assert_eq!(blend(&tensor![2.0], 0.5), tensor![2.0]);
    assert_eq!(gram(tensor![[1, 2], [3, 4]].view()), tensor![[5, 11], [11, 25]]);
    let mut x = [1.0, 5.0];
    centre(&mut x);
    assert_eq!(x, [-2.0, 2.0]);
}

struct Layer {
    w: Tensor<f32, R2>,
    state: (Tensor<f32, R1>, usize),
    bias: Rc<Vec<f32>>,
    eps: f32,
}

impl Layer {
    const GAIN: f32 = 2.0;

    fn forward(&self, x: &[f32]) -> Tensor<f32, R1> {
        comprehend!([i] = Self::GAIN * sum(self.w[i, j] * x[j] for j) + self.bias[i] + self.eps)
    }

    fn step(&mut self) {
        comprehend!(self.state.0[j] += self.w[self.state.1, j] for j);
        fuse!(self.w -= self.eps * self.state.0 * self.w);
    }
}

#[test]
fn in_a_method() {
    let w = tensor![[1.0, 2.0], [3.0, 4.0]];
    let mut layer = Layer { w, state: (tensor![1.0, 0.0], 1), bias: Rc::new(vec![10.0, 20.0]), eps: 0.5 };
    assert_eq!(layer.forward(&[1.0, 1.0]), tensor![16.5, 34.5]);
    layer.step();
    assert_eq!(layer.w, tensor![[-1.0, -2.0], [-3.0, -4.0]]);
}

#[test]
fn in_a_closure_with_scalars_behind_references() {
    let (x, mut total, boxed) = (tensor![1, 2], vec![0, 0], Box::new(100));
    [1, 2, 3].iter().filter(|k| comprehend!(any(x[i] == k for i))).for_each(|k| fuse!(total += k * x + *k + boxed));
    assert_eq!(total, [206, 209]);
    let row = |offset: &usize, out: &mut [i32]| comprehend!(out[i + offset] = x[i] for i in 0..x.len());
    let mut out = [0; 3];
    row(&1, &mut out);
    assert_eq!(out, [0, 1, 2]);
}

#[test]
fn destinations_behind_references() {
    fn fill(a: &mut Tensor<i32, R1>, mut b: TensorViewMut<'_, i32, R1>, c: &mut Vec<i32>) {
        fuse!(*a = a + 1);
        comprehend!(b[i] = a[i] * 2 for i);
        comprehend!((*c)[i] = b[i] + c[i] for i);
        c.push(0);
    }
    let (mut a, mut b, mut c) = (tensor![1, 2], tensor![0, 0], vec![10, 20]);
    fill(&mut a, b.view_mut(), &mut c);
    assert_eq!(c, [14, 26, 0]);
}

#[test]
fn a_macros_fragments_keep_their_precedence() {
    macro_rules! kernels {
        ($name:ident, $t:ty, $x:expr, $y:ident, $scale:expr, $range:expr, $low:literal) => {{
            ufunc! {
                fn $name(v: $t) -> $t { <$t>::max(v, <$t>::MIN) * $scale + match v as i32 { $low..=0 => 1, _ => 0 } as $t }
            }
            comprehend!($y[i] += $x[i] as $t * $scale for i in $range);
            (fuse!($name($x as $t) * $scale), comprehend!(#[host] [i] = $x[i] as $t * $scale))
        }};
    }
    let (pair, mut y) = ((tensor![0, 2], ()), tensor![0.0, 0.0]);
    let (fused, hosted) = kernels!(triple, f32, pair.0, y, 1.0 + 2.0, 1..2, -1);
    assert_eq!((fused, hosted, y), (tensor![3.0, 18.0], tensor![0.0, 6.0], tensor![0.0, 6.0]));
}

#[test]
fn a_macros_names_are_not_its_callers() {
    macro_rules! mix {
        ($a:ident, $b:expr, $c:expr) => {{
            let x = tensor![10, 20];
            (fuse!(let t = x + $a; t * $b), comprehend!([i] = x[i] + $a[i] * $c))
        }};
    }
    let (x, t, i) = (tensor![1, 2], 2, 100);
    assert_eq!(mix!(x, t, i), (tensor![22, 44], tensor![110, 220]));
}

#[test]
fn ranges_take_any_rust_that_names_no_index() {
    let (x, lens) = (tensor![[1, 2, 3]], [1u8, 2]);
    let tail =
        comprehend!([j] = x[0, j] for j in lens[0]..x.shape()[1].min(lens.iter().map(|&n| n as usize).sum::<usize>()));
    assert_eq!(tail, tensor![2, 3]);
}

#[test]
fn an_error_can_be_passed_on() -> Result<(), tensor::Error> {
    let x = tensor![1, 2];
    assert_eq!(try_comprehend!(sum(x[i] for i))?, 3);
    assert_eq!(try_comprehend!(#[on(Device::Cpu)] [i] = i for i in 2..=3)?, tensor![2, 3]);
    Ok(())
}
