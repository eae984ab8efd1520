//! `ufunc!` and `fuse!`.

use tensor::prelude::*;
use tensor::ufuncs::{gt, select};

use crate::{Inputs, check};

ufunc! {
    #[grad]
    fn mish<T: Float>(x: T) -> T { x * (1.0 + x.exp()).ln().tanh() }

    #[grad]
    fn polar(x: f64, y: f64) -> (f64, f64, bool) { (x.hypot(y), y.atan2(x), x > y) }

    /// Newton's method, whose derivative tends to that of the root.
    #[grad]
    fn root<T: Float>(x: T, most: u32) -> T {
        let (mut guess, mut steps) = (1.0, 0u32);
        loop {
            let next = 0.5 * (guess + x / guess);
            if steps == most { return next; }
            (guess, steps) = (next, steps + 1u32);
        }
    }

    #[grad]
    fn mixed(mut x: f64, y: f64, kind: i32) -> f64 {
        let late;
        let mut total = 0.0;
        let (radius, angle, _) = polar(x, y);
        match kind {
            0 => late = mish(radius),
            1 | 2 => late = angle.sin_cos().1,
            other => late = other as f64,
        }
        while x < 2.0 {
            x = 1.5 * x.abs() + 0.25;
            total += x * { total *= 0.5; y };
            if total > 1.0 { break; }
        }
        match total * late { product if product < 0.0 => -product, product => product % 0.7 }
    }
}

#[test]
fn ufuncs() {
    for mut inputs in Inputs::on_each_device() {
        let (x, y, kinds) = (inputs.leaf([3, 4]), inputs.within([3, 1], 0.5..2.0), inputs.put(tensor![0, 1, 2, 3]));
        check!(x => mish(x));
        check!(y => root(y, 8u32));
        check!(x, y => {
            let (radius, angle, _): (_, _, Tensor<bool>) = polar(x, y);
            radius * angle
        });
        check!(x => polar(0.5, x).1);
        check!(x, y => mixed(x, y, &kinds));
        check!(x, y => select(gt(x, 0.0), x, y));
    }
}

#[test]
fn a_ufunc_still_takes_tensors_and_scalars() {
    let (scalar, plain): (f64, Tensor<f64, R1>) = (mish(0.5), mish(tensor![0.5]));
    assert_eq!(plain.item(), scalar);
    assert_eq!(mish(tensor![0.5].require_grad()).item(), scalar);
}

#[test]
fn fused_expressions() {
    for mut inputs in Inputs::on_each_device() {
        let (x, y, alpha) = (inputs.leaf([2, 3]), inputs.within(3, 1.1..2.0), 0.3);
        let mask = inputs.put(tensor![[true], [false]]);
        check!(x, y => fuse!(#[grad] let t = mish(x * alpha); if mask { t / y } else { root(y, 8) - t.max(x) }));
        check!(x, y => {
            let (sum, product) = fuse!(#[grad] (x + y, x.mul_add(y, x)));
            sum * product
        });
        check!(x, y => {
            let (mut z, mut copy) = (x.clone(), x.clone());
            fuse!(#[grad] z *= z + y);
            fuse!(#[grad] copy = y.ln());
            z + copy
        });
        // The methods that no built-in ufunc has.
        check!(x, y => fuse!(#[grad] (y + x.abs()).log(y) + x.midpoint(y) * (5.0 * x).rem_euclid(y)
            + x.clamp(-0.2 * y, 0.3 * y) + x.min(y - 1.5).norm_sqr() + y.powi(-2) + (x as i32) as f64));
    }
}
