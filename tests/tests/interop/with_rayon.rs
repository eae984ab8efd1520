use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use tensor::__private::eagerly;
use tensor::prelude::*;
use tensor_tests::every_layout;

use crate::{MATRICES, counting};

#[test]
fn the_views_are_those_of_the_serial_iterator() {
    every_layout(&[[5, 7]], |trial, lens| {
        let x = trial.input::<i32, _>(lens);
        for axis in [0, -1] {
            let views: Vec<_> = x.axis_iter(axis).into_par_iter().with_max_len(1).collect();
            assert!(x.axis_iter(axis).eq(views));
        }
    });
}

#[test]
fn a_used_iterator_gives_what_is_left() {
    let x = counting([9]);
    let mut views = x.axis_iter(0);
    views.nth(1);
    views.next_back();
    let left: Vec<_> = views.into_par_iter().rev().skip(1).with_max_len(2).map(|view| view.item()).collect();
    assert_eq!(left, [6, 5, 4, 3, 2]);
}

#[test]
fn each_view_is_written_once() {
    for (matrix, axis) in MATRICES.into_iter().flat_map(|matrix| [(matrix, 0), (matrix, 1)]) {
        let mut expected = counting([4, 5, 6]);
        let add = |(n, mut view): (usize, TensorViewMut<'_, i32, R1>)| view += 1000 * (n as i32 + 1);
        matrix(&mut expected).into_axis_iter(axis).enumerate().for_each(add);
        for device in Device::all() {
            let mut x = counting([4, 5, 6]).to(device).unwrap();
            matrix(&mut x).into_axis_iter(axis).into_par_iter().enumerate().with_max_len(1).for_each(add);
            assert_eq!(x, expected, "on {device}");
        }
    }
}

#[test]
fn a_task_may_launch_threaded_kernels() {
    let x = Tensor::from_fn([24, 9, 40], |[n, i, j]| ((n + i * j) % 7) as f32);
    let mut products = Tensor::<f32, R3>::zeros([24, 9, 9]);
    ThreadPoolBuilder::new().num_threads(3).build().unwrap().install(|| {
        let pairs = products.axis_iter_mut(0).into_par_iter().zip(x.axis_iter(0));
        pairs.for_each(|(mut product, x)| eagerly(|| x.matmul_into(&x.t(), &mut product)));
    });
    assert_eq!(products, x.matmul(&x.t()));
}

#[test]
fn writing_needs_only_send() {
    let mut cells = Tensor::full([3, 2], std::cell::Cell::new(1));
    cells.axis_iter_mut(0).into_par_iter().for_each(|row| row[1].set(2));
    assert_eq!(cells.map(|cell| cell.get()), tensor![[1, 2]; 3]);
}
