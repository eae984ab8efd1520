//! Random chains of views, against a model that copies.

use std::collections::VecDeque;

use fastrand::Rng;
use tensor::prelude::*;

use crate::counting;
use crate::model::{Model, positions};

/// One random view of both.
fn step<'a>(rng: &mut Rng, view: TensorView<'a, i32>, model: Model) -> (TensorView<'a, i32>, Model) {
    let rank = model.shape.len();
    if rank == 0 {
        return (view.unsqueeze(-1), model.repeat(0, 1));
    }
    let axis = rng.usize(..rank);
    let named = if rng.bool() { axis as isize } else { axis as isize - rank as isize };
    let len = model.shape[axis];
    match rng.u8(..10) {
        0 | 1 => {
            let (start, end, step) =
                (rng.usize(..=len / 3), rng.usize(len / 2..=len), [-3, -2, -1, 1, 2][rng.usize(..5)]);
            let mut indices: Vec<_> = (start..end).collect();
            if step < 0 {
                indices.reverse();
            }
            let indices: Vec<_> = indices.into_iter().step_by(isize::unsigned_abs(step)).collect();
            (view.swap_axes(named, -1).slice(s![..., start..end;step]).swap_axes(-1, named), model.take(axis, &indices))
        }
        2 => (view.flip(named), model.take(axis, &Vec::from_iter((0..len).rev()))),
        3 if len > 0 => {
            let index = rng.usize(..len);
            (view.index_axis(named, index as isize - len as isize), model.index(axis, index))
        }
        4 if model.elements.len() < 20_000 => {
            let repeated = model.repeat(axis, rng.usize(1..4));
            (view.unsqueeze(axis).broadcast_to(&repeated.shape), repeated)
        }
        5 if rank > 1 => {
            let offset = rng.isize(-1..=1);
            (view.diagonal_at(offset, 0, 1), model.diagonal(offset))
        }
        6 if rank < 4 && model.elements.len() < 5_000 => {
            let window: Vec<_> = model.shape.iter().map(|&len| rng.usize(1..3).min(len)).collect();
            (view.windows(&window), model.windows(&window))
        }
        7 => {
            let cut = rng.usize(..=len / 2);
            (view.split_at(named, cut).1, model.take(axis, &Vec::from_iter(cut..len)))
        }
        _ => {
            let mut axes: Vec<_> = (0..rank).collect();
            rng.shuffle(&mut axes);
            (view.permute(&axes), model.permute(&axes))
        }
    }
}

fn for_each_chain(
    cases: u64,
    shape: impl Fn(&mut Rng) -> Vec<usize>,
    check: impl Fn(&mut Rng, TensorView<i32>, &Model),
) {
    for seed in 0..cases {
        let mut rng = Rng::with_seed(seed);
        let shape = shape(&mut rng);
        let tensor = counting(&shape).to_order(if rng.bool() { Order::RowMajor } else { Order::ColumnMajor });
        let mut both = (tensor.view(), Model { shape, elements: (0..tensor.len() as i32).collect() });
        for _ in 0..rng.usize(..5) {
            both = step(&mut rng, both.0, both.1);
        }
        println!("seed {seed}: shape {:?}, strides {:?}", both.0.shape(), both.0.strides());
        assert_eq!(both.0.shape(), both.1.shape);
        check(&mut rng, both.0, &both.1);
    }
}

fn small(rng: &mut Rng) -> Vec<usize> {
    (0..rng.usize(..5)).map(|_| if rng.u8(..25) == 0 { 0 } else { rng.usize(1..7) }).collect()
}

/// Several tiles of a copy.
fn large(rng: &mut Rng) -> Vec<usize> {
    match rng.u8(..5) {
        0 => vec![rng.usize(60..140), rng.usize(60..140)],
        1 => vec![rng.usize(30..70), rng.usize(30..70), rng.usize(2..5)],
        2 => vec![rng.usize(2..4), rng.usize(3000..5000)],
        // Rows that collide in the cache.
        3 => vec![rng.usize(60..140), 128],
        _ => (0..9).map(|_| rng.usize(2..4)).collect(),
    }
}

fn check_copies(_: &mut Rng, view: TensorView<i32>, model: &Model) {
    let expected = Some(&model.elements[..]);
    assert_eq!(view.to_vec(), model.elements);
    assert_eq!(view.to_owned().as_slice(), expected);
    assert_eq!(view.contiguous().as_slice(), expected);
    assert_eq!(view.map(|&element| element).as_slice(), expected);
    assert!(view.as_slice().is_none_or(|elements| elements == model.elements));
    assert_eq!(view.to_order(Order::ColumnMajor).into_vec(), model.elements);
}

#[test]
fn copies_agree() {
    for_each_chain(1500, small, check_copies);
    for_each_chain(80, large, check_copies);
}

#[test]
fn transposes_of_every_element_size_agree() {
    fn check<T: Clone + PartialEq>(element: impl Fn(&i32) -> T) {
        let x = counting([3, 75, 512]).map(element);
        for view in [x.t(), x.permute([2, 1, 0]), x.flip(1).slice(s![..., 3..;-2]).t()] {
            assert!(view.to_vec().iter().eq(view));
        }
    }
    check(|&i| (i % 251) as u8);
    check(|&i| i);
    check(|&i| [i; 3]);
    check(|&i| [i; 40]);
    check(|&i| Box::new(i));
}

#[test]
fn positions_agree() {
    for_each_chain(1000, small, |_, view, model| {
        let expected = positions(&model.shape).into_iter().zip(&model.elements);
        assert!(expected.clone().all(|(position, &element)| view[position] == element));
        assert!(view.indexed_iter().map(|(position, element)| (position.to_vec(), element)).eq(expected));
        for (axis, &len) in model.shape.iter().enumerate() {
            let parts = view.axis_iter(axis).rev().map(|part| part.to_vec());
            assert!(parts.eq((0..len).rev().map(|index| model.index(axis, index).elements)));
        }
    });
}

#[test]
fn iterators_agree_from_both_ends() {
    for_each_chain(2000, small, |rng, view, model| {
        let (mut ours, mut theirs) = (view.iter(), VecDeque::from_iter(&model.elements));
        for _ in 0..rng.usize(..20) {
            match rng.usize(..8) {
                0..3 => assert_eq!(ours.next(), theirs.pop_front()),
                3..7 => assert_eq!(ours.next_back(), theirs.pop_back()),
                _ => {
                    let skipped = rng.usize(..12);
                    theirs.drain(..skipped.min(theirs.len()));
                    assert_eq!(ours.nth(skipped), theirs.pop_front());
                }
            }
            assert_eq!(ours.len(), theirs.len());
        }
        ours.for_each(|element| assert_eq!(Some(element), theirs.pop_front()));
        assert!(theirs.is_empty());
    });
}

#[test]
fn a_reshape_copies_only_when_no_strides_would_do() {
    for_each_chain(3000, small, |rng, view, model| {
        let mut shape = Vec::new();
        let mut left = view.len();
        for _ in 0..rng.usize(..4) {
            let divisors: Vec<_> = (1..=left.max(3)).filter(|&len| left.is_multiple_of(len)).collect();
            shape.push(divisors[rng.usize(..divisors.len())]);
            left /= shape[shape.len() - 1];
        }
        let reshaped = view.reshape([&shape[..], &[INFER]].concat());
        shape.push(left);
        assert_eq!((reshaped.shape().to_vec(), reshaped.to_vec()), (shape.clone(), model.elements.clone()));

        // Strides exist exactly when each step along an axis moves the same distance.
        let addresses: Vec<_> = view.iter().map(|element| std::ptr::from_ref(element).addr() as isize).collect();
        let all = positions(&shape);
        let expressible = (0..shape.len()).all(|axis| {
            let gap: usize = shape[axis + 1..].iter().product();
            let steps = (0..all.len()).filter(|&flat| all[flat][axis] > 0);
            steps.into_iter().all(|flat| addresses[flat] - addresses[flat - gap] == addresses[gap] - addresses[0])
        });
        assert_eq!(matches!(reshaped, TensorCow::Borrowed(_)), expressible);
    });
}
