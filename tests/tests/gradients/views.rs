//! Views of a `Var`: their gradients, what they share, and what they cost.

use tensor::optim::{Adam, Sgd};
use tensor::prelude::*;

use crate::{Inputs, check, gradient};

/// The bytes that `work` allocates on one thread, once its plans are made.
fn allocated<V>(work: impl Fn() -> V + Sync) -> u64 {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        drop(work());
        allocation_counter::measure(|| drop(work())).bytes_total
    })
}

#[test]
fn views_of_views() {
    for mut inputs in Inputs::on_each_device() {
        let x = inputs.leaf([3, 4, 2]);
        check!(x => x.permute([2, 0, 1]).flip(1).slice(s![.., 1.., ..;-2]).index_axis(0, -1));
        check!(x => x.flip(0).diagonal_at(1, 0, 1).unsqueeze(1).t().squeeze(-1));
        check!(x => x.reshape([4, 6]).t().slice_axis(0, 1..5).reshape([2, 2, 4]).index_axis(1, 1));
        check!(x => x.swap_axes(0, 1).flatten().slice_axis(0, 3..9));
        check!(x => x.index_axis(2, 0).broadcast_to([2, 3, 4]).flip(2).slice(s![.., 1..]));
        check!(x => x.index_axis(2, 1).t().windows(&[2, 2][..]).index_axis(0, 1));
        check!(x => x.slice_axis(1, 2..2).flip(0).sum() + x.flip(1).take(1, [-1, 0, 3]).sum());
        check!(x => x.slice_axis(1, 1..) * x.slice_axis(1, ..3).flip(0) * x.sum());
    }
}

#[test]
fn a_view_that_is_used_whole_and_in_parts() {
    for mut inputs in Inputs::on_each_device() {
        let x = inputs.leaf([3, 3]);
        check!(x => {
            let turned = x.exp().t();
            (turned.index_axis(0, 1) * &turned + turned.take(0, [2, 2, 0])).matmul(&turned)
        });
    }
}

#[test]
fn products_of_transposed_views() {
    for mut inputs in Inputs::on_each_device() {
        let (a, b, v, batch) = (inputs.leaf([3, 2]), inputs.leaf([4, 3]), inputs.leaf([3]), inputs.leaf([2, 4, 3]));
        check!(a, b => a.t().matmul(&b.t()));
        check!(a, b, v => a.t().matmul(v).sum() * v.matmul(&b.t()));
        check!(b, batch => batch.matmul(&b.t()) + b.matmul(&batch.t()) + batch.matmul(&batch.t()));
        check!(b, batch => b.slice_axis(0, ..2).flip(1).t().matmul(&batch.permute([2, 0, 1])));
        check!(b, batch => batch.matmul(&b.unsqueeze(0).t()));
    }
}

#[test]
fn parts_in_several_precisions() {
    let x = tensor![1.0f32, 2.0, 3.0].require_grad();
    let (wide, narrow) = (|| x.slice_axis(0, 1..).cast::<f64>().square().sum(), || x.slice_axis(0, ..2).sum());
    assert_eq!(gradient(&(wide() + narrow().cast::<f64>()).cast(), &x), [1.0, 5.0, 6.0]);
    assert_eq!(gradient(&(narrow().cast::<f64>() + wide()).cast(), &x), [1.0, 5.0, 6.0]);

    // A `bf16` cannot count past 256.
    let x = Tensor::<bf16, R1>::ones([2]).require_grad();
    let parts = Var::stack(0, (0..512).map(|_| x.index_axis(0, 1)));
    assert_eq!(gradient(&parts, &x), [bf16::ZERO, bf16::from_f32(512.0)]);
}

#[test]
fn a_view_gives_a_row_major_tensor_of_its_own() {
    let mut x = tensor![[1.0, 2.0], [3.0, 4.0]].require_grad();
    let (turned, mut repeated) = (x.t(), x.index_axis(0, 0).broadcast_to([2, 2]));
    repeated.value_mut()[[0, 0]] = 9.0;
    x.value_mut()[[0, 1]] = 7.0;
    assert_eq!(repeated.into_value(), tensor![[9.0, 2.0], [1.0, 2.0]]);
    assert_eq!(x.value(), &tensor![[1.0, 7.0], [3.0, 4.0]]);
    assert!(turned.exp().value().is_contiguous() && turned.softmax(0).value().is_contiguous());
    assert!(turned.matmul(&turned).sum().backward().get(&x).unwrap().is_contiguous());
    drop(x);
    assert_eq!(turned.value().as_slice().unwrap(), [1.0, 3.0, 2.0, 4.0]);
    assert_eq!(turned.to_string(), turned.value().to_string());
    assert_eq!(turned.clone().into_value(), turned.into_value());
}

#[test]
fn a_step_leaves_views_as_they_were() {
    let mut w = tensor![1.0, 2.0].require_grad();
    let (flipped, gradients) = (w.flip(0).detach(), w.sum().backward());
    Sgd::new(1.0).step(&mut w, &gradients);
    assert_eq!((flipped.value(), w.value()), (&tensor![2.0, 1.0], &tensor![0.0, 1.0]));
}

const SIDE: usize = 256;
const BYTES: u64 = (4 * SIDE * SIDE) as u64;

#[test]
fn views_copy_nothing() {
    let x = Tensor::<f32, R2>::ones([SIDE, SIDE]).require_grad();
    let bytes = allocated(|| {
        let turned = (x.t(), x.permute([1, 0]), x.swap_axes(0, 1), x.flip(0), x.unsqueeze(0).squeeze(0));
        let parts = (x.slice(s![1..]), x.slice_axis(1, 1..), x.split(0, 2), x.split_at(1, 5), x.diagonal());
        let repeated = (x.broadcast_to([2, SIDE, SIDE]).index_axis(0, 1), x.windows([2, 2]));
        (turned, parts, repeated, x.flatten(), x.t().reshape([2, SIDE / 2, SIDE]), x.clone().into_dyn())
    });
    assert!(bytes < BYTES / 8, "{bytes}");
    let turned = x.t();
    let bytes = allocated(|| (comprehend!(#[grad] sum(turned[i, j] for i, j)), turned.sum(), turned.mean_axis(0)));
    assert!(bytes < BYTES / 2, "{bytes}");
}

#[test]
fn a_transposed_factor_costs_what_a_plain_one_does() {
    let [h, w] = [2, SIDE].map(|rows| Tensor::<f32, R2>::ones([rows, SIDE]).require_grad());
    let plain = allocated(|| (h.matmul(&w) + h.matmul(&w)).sum().backward());
    let turned = allocated(|| (h.matmul(&w.t()) + h.matmul(&w.t())).sum().backward());
    assert!(turned < plain + BYTES / 2, "{turned} against {plain}");
}

#[test]
fn parts_in_a_loop_cost_only_themselves() {
    type Read = fn(&Var<f32, R2>, usize) -> Var<f32, R0>;
    let reads: [Read; 7] = [
        |x, t| x.index_axis(0, t).sum(),
        |x, t| x.slice(s![t, 1..]).sum(),
        |x, t| x.slice_axis(0, t..t + 1).sum(),
        |x, t| x.split_at(0, t).1.index_axis(0, 0).sum(),
        |x, t| x.t().reshape([2, SIDE / 2, INFER]).index_axis(2, t).sum(),
        |x, t| x.diagonal_at(-(t as isize), 0, 1).sum(),
        |x, t| x.take(0, [t, 0]).sum(),
    ];
    for (n, read) in reads.into_iter().enumerate() {
        let [short, long] = [100, 400].map(|steps| {
            let x = Tensor::<f32, R2>::ones([steps, SIDE]).require_grad();
            allocated(|| (1..steps).fold(read(&x, 0), |total, t| total + read(&x, t)).backward())
        });
        assert!(long < 5 * short, "read {n}: {short} bytes, and then {long}");
    }
    let [short, long] = [100, 400].map(|steps| {
        let x = Tensor::<f32, R1>::ones([steps * SIDE]).require_grad();
        let rows = || (0..steps).map(|t| x.take(0, [t]));
        allocated(|| Var::concat(0, x.split(0, steps).into_iter().chain(rows())).sum().backward())
    });
    assert!(long < 5 * short, "{short} bytes, and then {long}");
}

#[test]
fn a_step_under_a_living_graph_makes_one_new_weight() {
    let (mut w, mut adam) = (Tensor::<f32, R2>::ones([SIDE, SIDE]).require_grad(), Adam::new(0.1));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let mut step = |keeps_loss: bool| {
        let loss = w.t().square().sum();
        let (gradients, _loss) = (loss.backward(), keeps_loss.then_some(loss));
        pool.install(|| allocation_counter::measure(|| adam.step(&mut w, &gradients)).bytes_total / BYTES)
    };
    assert_eq!([false, true, false].map(&mut step)[1..], [1, 0]);
}
