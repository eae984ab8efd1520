//! The operators and methods of a `Var`.

use tensor::prelude::*;
use tensor::ufuncs::{atan2, copysign, hypot};

use crate::{Inputs, check};

#[test]
fn operators() {
    for mut inputs in Inputs::on_each_device() {
        let (a, b, plain) =
            (inputs.leaf([2, 1, 3]), inputs.within([2, 1], 0.3..0.6), inputs.put(tensor![1.0, 2.0, 3.0]));
        check!(a, b => (a + b) * (b - a) / -b);
        check!(a, b => a % b);
        check!(a => &plain * (2.0 - a) / plain.flip(0) + 1.0);
        check!(a, b => {
            let mut total = a * b;
            total += a;
            total *= b;
            total
        });
    }
}

#[test]
fn functions() {
    macro_rules! each {
        ($x:ident: $($name:ident)*) => { $(check!($x => $x.$name());)* };
    }
    for mut inputs in Inputs::on_each_device() {
        let (x, positive) = (inputs.leaf(6), inputs.within(6, 1.1..4.0));
        each!(x: abs square recip cbrt exp exp2 exp_m1 ln_1p sin cos tan asin acos atan sinh cosh tanh asinh);
        each!(x: atanh erf erfc gamma ln_gamma factorial floor fract sign to_radians to_degrees);
        each!(x: sigmoid relu gelu gelu_tanh);
        each!(positive: sqrt ln log2 log10 acosh gamma);
        check!(x, positive => positive.pow(x) + x.powi(2) * x.powi(5) + x.pow(3.0));
        check!(x, positive => x.maximum(0.1) + x.minimum(positive - 2.0) * x.clamp(-0.5, positive * 0.2));
        check!(x, positive => atan2(x, positive) + hypot(x, positive) + copysign(positive, x));
        // Where the formulas change.
        let whole = inputs.put(tensor![0.0, 1.0, 4.0]).require_grad();
        each!(whole: sigmoid gelu_tanh factorial);
    }
}

#[test]
fn reductions() {
    for mut inputs in Inputs::on_each_device() {
        let x = inputs.leaf([2, 3, 2]);
        check!(x => x.sum() * x.mean_axis(1) + x.sum_axes([0, -1]).mean());
        check!(x => x.prod_axis(1) + x.prod());
        check!(x => x.var_axes([0, 2], 1) * x.std_axis(0, 0));
        check!(x => x.max_axis(-2) * x.min() + x.max_axes([0, 1]));
        check!(x => x.softmax(1));
        check!(x => x.log_softmax(-1));
        check!(x => x.cumsum(1) + x.cumprod(-2));
        let zeros = inputs.put(tensor![[2.0, 0.0, 3.0, 0.5], [0.0, 4.0, 0.0, 2.0]]).require_grad();
        check!(zeros => zeros.cumprod(1) + zeros.prod_axes([1]));
    }
}

#[test]
fn products() {
    let shapes: [&[usize]; 5] = [&[3], &[3, 3], &[2, 3, 3], &[1, 3, 3], &[2, 1, 3, 3]];
    for mut inputs in Inputs::on_each_device() {
        for (left, right) in shapes.iter().flat_map(|left| shapes.map(|right| (*left, right))) {
            let (a, b) = (inputs.leaf(left), inputs.leaf(right));
            check!(a, b => a.matmul(b));
        }
        let (a, b) = (inputs.leaf([2, 4]), inputs.leaf([4, 3]));
        check!(a => a.matmul(b.value()));
        check!(b => a.detach().matmul(b));
    }
}

#[test]
fn views_and_joins() {
    for mut inputs in Inputs::on_each_device() {
        let (x, y) = (inputs.leaf([2, 3, 4]), inputs.leaf([2, 1, 4]));
        check!(x => x.slice(s![-1, NewAxis, 1.., ..;-2]));
        check!(x => x.permute([2, 0, -2]).t().flip(0).swap_axes(0, 1).reshape([4, INFER]));
        check!(x => x.diagonal().flatten().slice_axis(0, 2..6) + x.diagonal_at(1, 1, 2).index_axis(1, -1).sum());
        check!(x => x.split_at(1, -1).1 * &x.split(2, 2)[1].sum());
        check!(y => y.squeeze(1).unsqueeze(0).broadcast_to([3, 2, 4]).into_shape([6, 4]));
        check!(x, y => Var::concat(-2, [y, x, &y.value().zeros_like().constant(), y]));
        check!(y => Var::stack(1, [y.exp(), y.clone()]));
    }
}

#[test]
fn selections() {
    for mut inputs in Inputs::on_each_device() {
        let (x, mask) = (inputs.leaf([3, 4]), inputs.put(tensor![true, false, false, true]));
        let indices = inputs.put(tensor![[3, -1], [0, 3], [1, 1]]);
        check!(x => x.take(1, &indices));
        check!(x => x.take_along_axis(1, &indices));
        check!(x => x.masked_select(&mask));
        check!(x => {
            let mut filled = x.clone();
            filled.masked_fill(&mask, 2.0);
            filled
        });
        for with in [Pad::Constant(1.0), Pad::Edge, Pad::Wrap, Pad::Reflect] {
            check!(x => x.pad((1, 4), with));
        }
        check!(x => x.roll(1, -1).tile([2, 1]).windows([2, 2]));
        check!(x => x.sort(0) * x.top_k(1, 1).0);
    }
}

#[test]
fn products_whose_batches_broadcast_both_ways() {
    for mut inputs in Inputs::on_each_device() {
        let (a, b, v) = (inputs.leaf([2, 1, 3, 2, 4]), inputs.leaf([3, 1, 4, 2]), inputs.leaf(4));
        check!(a, b => a.matmul(b));
        check!(a, v => a.matmul(v));
        check!(v, b => v.matmul(b));
    }
}
