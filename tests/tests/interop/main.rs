//! Other crates' traits and types. faer is slow to build, so its tests need `--features faer`.

mod translation;
mod with_approx;
#[cfg(feature = "faer")]
mod with_faer;
mod with_ndarray;
mod with_rayon;
mod with_serde;

use tensor::prelude::*;

/// 0, 1, 2 and so on, in row-major order.
fn counting<R: Rank>(shape: impl tensor::IntoShape<R>) -> Tensor<i32, R> {
    let mut next = 0..;
    Tensor::from_fn(shape, |_| next.next().unwrap())
}

type Selection = fn(&mut Tensor<i32, R3>) -> TensorViewMut<'_, i32, R2>;

/// Mutable matrices of every kind of layout, in a tensor of shape `[4, 5, 6]`.
const MATRICES: [Selection; 9] = [
    |x| x.index_axis_mut(0, 1),
    |x| x.index_axis_mut(0, 1).into_t(),
    |x| x.slice_mut(s![1.., 2, ..;2]),
    |x| x.slice_mut(s![..;-1, 1..4, 3]),
    |x| x.slice_mut(s![3, ..;-2, ..;-5]),
    |x| x.flip_mut(0).into_diagonal(),
    |x| x.slice_mut(s![2..3;-1, 0, ..]),
    |x| x.slice_mut(s![1, 5..5, ..;-1]),
    |x| x.slice_mut(s![NewAxis, 3, 4, NewAxis, 5]),
];

/// Checks that `number` writes -1, -2 and so on to a matrix in row-major order, and to nothing around it.
fn check_writes(number: impl Fn(TensorViewMut<'_, i32, R2>)) {
    for device in Device::all() {
        for matrix in MATRICES {
            let (mut x, mut expected) = (counting([4, 5, 6]).to(device).unwrap(), counting([4, 5, 6]));
            // On a device, these leave the newest values there before the write, and read them there after it.
            x += 1;
            number(matrix(&mut x));
            x -= 1;
            matrix(&mut expected).iter_mut().zip(1..).for_each(|(element, n)| *element = -n - 1);
            assert_eq!(x, expected, "on {device}");
        }
    }
}
