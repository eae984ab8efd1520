//! Code whose types are generic, or are left to Rust's defaults.

use tensor::prelude::*;
use tensor::{MatmulRank, ufuncs};

fn standardise<T: Float, R: Rank>(x: &TensorRef<T, R>, bias: &TensorRef<T, R1>, scale: T) -> (Tensor<T, R>, T) {
    let mut y: Tensor<T, R> = (x - x.mean_axes([-1])) / x.std_axes([-1], 0) * scale;
    y += bias;
    let total: T = y.abs().clamp(T::ZERO, scale).sum() + y.max() - ufuncs::sub(scale, &y).max();
    (-y, total)
}

fn project<T: Num, R: MatmulRank<R2>>(x: &TensorRef<T, R>, w: &TensorRef<T, R2>) -> Tensor<T, R::Product> {
    x.matmul(&w.t())
}

#[test]
fn generic_code_keeps_its_types() {
    assert_eq!(standardise(&tensor![[1.0, 3.0]], &tensor![0.0, 1.0], 2.0), (tensor![[2.0, -3.0]], 3.0));
    assert_eq!(project(&tensor![1.0, 2.0], &tensor![[3.0, 4.0]]), tensor![11.0]);
}

#[test]
fn literals_need_no_suffix() {
    let (a, b) = (tensor![0.0, 2.0], tensor![[1.0], [3.0]]);
    assert_eq!((&a + &b).sum(), 12.0);
    assert_eq!((&a * 2.0).exp()[[0]], 1.0);
    assert_eq!((&a / a.sum()).abs().max(), 1.0);
    assert_eq!(((&a - a.mean()) / a.std(0)).max(), 1.0);
    assert_eq!(1.0 - &a, tensor![1.0, -1.0]);
    assert_eq!((&a + &b).mean_axis(0).square().to_vec(), [4.0, 16.0]);
    assert_eq!((tensor![1, 2] * 3 + 1).max(), 7);
    let single = tensor![1.0f32, 4.0];
    assert_eq!((4.0 * &single).sqrt().sum(), 6.0);
}

#[test]
fn the_standard_traits_do_not_hide_methods() {
    let mut x = tensor![3.0f64, 1.0];
    assert_eq!([x.min(), x.view().max(), x.flatten().min(), x.view_mut().max()], [1.0, 3.0, 1.0, 3.0]);
    let borrowed: &mut TensorRef<f64, R1> = &mut x;
    assert_eq!((borrowed.max(), borrowed.sum(), borrowed.all()), (3.0, 4.0, true));
    assert!(x.view().clamp(0.0, 2.0).eq(&tensor![2.0, 1.0]));
}

#[test]
fn products_have_static_ranks() {
    let (v, m, b) = (Tensor::<f64, R1>::ones([2]), Tensor::<f64, R2>::ones([2, 2]), Tensor::<f64, R3>::ones([3, 2, 2]));
    assert_eq!(v.matmul(&v).shape(), [0; 0]);
    assert_eq!([m.matmul(&v).shape(), v.matmul(&m).shape(), m.dot(&v).shape()], [[2]; 3]);
    assert_eq!([b.matmul(&v).shape(), v.matmul(&b).shape()], [[3, 2]; 2]);
    assert_eq!([b.matmul(&m).shape(), m.matmul(&b).shape()], [[3, 2, 2]; 2]);
    let loose: Tensor<f64, Dyn> = m.matmul(&v.view().into_dyn());
    assert_eq!((loose.to_vec(), v.dot(&v)), (vec![2.0, 2.0], 2.0));
}
