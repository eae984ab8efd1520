//! Assigning, joining, padding and picking, against positions worked out one at a time.

use std::fmt::Debug;

use tensor::prelude::*;
use tensor_tests::assert_panics;

use crate::counting;
use crate::model::positions;

/// Mostly tiny, with empty axes; sometimes one axis is longer than a tile or a band.
pub fn random_shape(rng: &mut fastrand::Rng) -> Vec<usize> {
    let mut shape = Vec::from_iter((0..rng.usize(1..=3)).map(|_| rng.choice([0, 1, 1, 2, 2, 3, 3, 4, 5, 9]).unwrap()));
    if rng.u8(..4) == 0 {
        let long = rng.usize(..shape.len());
        shape[long] = rng.usize(60..300);
    }
    shape
}

/// Memory that holds a tensor with its axes permuted, and some cropped, stepped or reversed.
pub struct Scattered<T> {
    memory: Tensor<T>,
    order: Vec<usize>,
    steps: Vec<isize>,
    margin: usize,
}

impl<T: Clone + Default> Scattered<T> {
    pub fn new(x: &TensorRef<T>, rng: &mut fastrand::Rng) -> Self {
        let mut order = Vec::from_iter(0..x.rank());
        rng.shuffle(&mut order);
        let steps = Vec::from_iter(order.iter().map(|_| rng.choice([1isize, 1, 1, -1, 2, -2]).unwrap()));
        let (margin, mut shape) = (rng.usize(..2), x.shape());
        for (axis, &stored) in order.iter().enumerate() {
            shape[stored] = x.shape()[axis] * steps[axis].unsigned_abs() + margin;
        }
        let mut scattered = Self { memory: Tensor::full(shape, T::default()), order, steps, margin };
        scattered.view_mut().iter_mut().zip(x).for_each(|(slot, element)| *slot = element.clone());
        scattered
    }

    pub fn view_mut(&mut self) -> TensorViewMut<'_, T> {
        let mut view = self.memory.permute_mut(&self.order);
        for (axis, &step) in self.steps.iter().enumerate() {
            view = view.into_swap_axes(0, axis).into_slice(s![self.margin..;step]).into_swap_axes(0, axis);
        }
        view
    }

    pub fn view(&mut self) -> TensorView<'_, T> {
        self.view_mut().into_view()
    }
}

fn with(position: &[usize], axis: usize, index: usize) -> Vec<usize> {
    [&position[..axis], &[index], &position[axis + 1..]].concat()
}

/// Some axes shortened to 1.
fn broadcastable(shape: &[usize], rng: &mut fastrand::Rng) -> Vec<usize> {
    shape.iter().map(|&len| if rng.u8(..4) == 0 { 1 } else { len }).collect()
}

fn check_everything<T: Clone + Default + PartialEq + Debug>(seed: u64, element: fn(i32) -> T) {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let shape = random_shape(rng);
    let (rank, axis) = (shape.len(), rng.usize(..shape.len()));
    let (len, back) = (shape[axis], axis as isize - rank as isize);
    let make = |shape: &[usize], start: i32| counting(shape).map(|value| element(start + value));
    let dense = make(&shape, 1);
    let mut scattered = Scattered::new(&dense, rng);
    let x = scattered.view();

    let other = make(&with(&shape, axis, rng.usize(..4)), 100_000);
    let expected =
        Tensor::from_fn(with(&shape, axis, len + other.shape()[axis]), |at| match at[axis].checked_sub(len) {
            Some(index) => other[with(&at, axis, index)].clone(),
            None => x[at].clone(),
        });
    assert_eq!(concat(back, [x.view(), Scattered::new(&other, rng).view()]), expected, "seed {seed}");

    let (other, new_axis) = (make(&shape, 100_000), rng.usize(..=rank));
    assert!(stack(new_axis, [x.view(), other.view()]).axis_iter(new_axis).eq([x.view(), other.view()]), "seed {seed}");

    let counts = Vec::from_iter(shape.iter().map(|_| rng.usize(..3)));
    let tiled = Vec::from_iter(shape.iter().zip(&counts).map(|(len, count)| len * count));
    let source = |at: &[usize]| Vec::from_iter(at.iter().zip(&shape).map(|(index, len)| index % len));
    assert_eq!(x.tile(counts), Tensor::from_fn(tiled, |at| x[source(&at)].clone()), "seed {seed}");

    let shift = rng.i64(-700..700);
    let rolled = |at: &[usize]| x[with(at, axis, (at[axis] as i64 - shift).rem_euclid(len as i64) as usize)].clone();
    assert_eq!(x.roll(back, shift), Tensor::from_fn(&shape, |at| rolled(&at)), "seed {seed}");

    let widths = Vec::from_iter(shape.iter().map(|_| (rng.usize(..6), rng.usize(..3))));
    let padded = Vec::from_iter(shape.iter().zip(&widths).map(|(len, (before, after))| before + len + after));
    let mode = rng.choice([Pad::Edge, Pad::Wrap, Pad::Reflect]).unwrap();
    let mode = if x.is_empty() || rng.u8(..4) == 0 { Pad::Constant(element(-1)) } else { mode };
    let land = |mut index: isize, len: isize| {
        while !(0..len).contains(&index) {
            index = match mode {
                Pad::Edge => index.clamp(0, len - 1),
                Pad::Wrap => index.rem_euclid(len),
                Pad::Reflect if len == 1 => 0,
                Pad::Reflect => {
                    if index < 0 {
                        -index
                    } else {
                        2 * (len - 1) - index
                    }
                }
                _ => return None,
            }
        }
        Some(index as usize)
    };
    let expected = Tensor::from_fn(padded, |at| {
        let landed = (0..rank).map(|axis| land(at[axis] as isize - widths[axis].0 as isize, shape[axis] as isize));
        landed.collect::<Option<Vec<_>>>().map_or(element(-1), |at| x[at].clone())
    });
    assert_eq!(x.pad(&widths, mode), expected, "seed {seed}");

    let picks = if len == 0 { 0 } else { rng.usize(..7) };
    let from_start = |index: i16| index.rem_euclid(len as i16) as usize;
    let indices = Vec::from_iter((0..picks).map(|_| rng.i16(-(len as i16)..len as i16)));
    let taken = with(&shape, axis, picks);
    let expected = Tensor::from_fn(&taken, |at| x[with(&at, axis, from_start(indices[at[axis]]))].clone());
    assert_eq!(x.take(back, &indices), expected, "seed {seed}");

    let lanes = with(&broadcastable(&shape, rng), axis, picks);
    let indices = Tensor::from_fn(lanes, |_| rng.i16(-(len as i16)..len as i16));
    let whole = indices.broadcast_to(&taken);
    let expected = Tensor::from_fn(&taken, |at| x[with(&at, axis, from_start(whole[&at]))].clone());
    assert_eq!(x.take_along_axis(back, Scattered::new(&indices, rng).view()), expected, "seed {seed}");

    let density = rng.f32();
    let mask = Tensor::from_fn(&broadcastable(&shape, rng)[rng.usize(..=rank)..], |_| rng.f32() < density);
    let whole = mask.broadcast_to(&shape);
    let chosen = Vec::from_iter(positions(&shape).into_iter().filter(|at| whole[at]));
    assert_eq!(x.masked_select(&mask), Tensor::from_iter(chosen.iter().map(|at| x[at].clone())), "seed {seed}");
    let found = Tensor::from_fn([chosen.len(), rank], |[n, axis]| chosen[n][axis] as i64);
    assert_eq!(stack(1, whole.nonzero()), found, "seed {seed}");

    // The margins and the gaps must stay as they are.
    let untouched = |scattered: &Scattered<T>| scattered.memory.iter().filter(|&value| *value == T::default()).count();
    let gaps = untouched(&scattered);
    scattered.view_mut().masked_fill(Scattered::new(&mask, rng).view(), element(-1));
    let expected = Tensor::from_fn(&shape, |at| if whole[&at] { element(-1) } else { dense[at].clone() });
    assert_eq!(scattered.view(), expected, "seed {seed}");
    let source = make(&broadcastable(&shape, rng)[rng.usize(..2)..], 100_000);
    scattered.view_mut().assign(Scattered::new(&source, rng).view());
    assert_eq!(scattered.view(), source.broadcast_to(&shape), "seed {seed}");
    scattered.view_mut().fill(element(-2));
    assert_eq!(scattered.view(), Tensor::full(&shape, element(-2)), "seed {seed}");
    assert_eq!(untouched(&scattered), gaps, "seed {seed}");
}

#[test]
fn every_operation_agrees_with_its_definition_on_any_layout() {
    (0..300).for_each(|seed| check_everything(seed, |value| value));
    (300..400).for_each(|seed| check_everything(seed, |value| value.to_string()));
}

#[test]
fn large_transposes_and_narrow_parts() {
    let x = counting([300, 256]);
    let mut y = Tensor::zeros([256, 300]);
    y.flip_mut(1).assign(x.t());
    assert_eq!(y.flip(1), x.t());
    assert_eq!(stack(1, x.axis_iter(0)), x.t());
    let cube = counting([3, 5, 70, 2]);
    assert_eq!(stack(2, cube.axis_iter(2)), cube);
    assert_eq!(concat(1, x.split(1, 128)), x);
    assert_eq!(concat(1, x.split(1, [1, 3, 3, 10, 40, 100, 101, 200])), x);
    assert_eq!(x.t().take(0, Tensor::arange(255, -1, -1)), x.t().flip(0));
}

#[test]
fn arguments_take_many_forms() {
    let (a, b) = (tensor![1, 2], tensor![3]);
    let (joined, parts) = (tensor![1, 2, 3], vec![a.clone(), b.clone()]);
    assert_eq!(concat(0, &parts), joined);
    assert_eq!(concat(0, &[&a, &b][..]), joined);
    assert_eq!(concat(0, [a.flatten(), b.flatten()]), joined);
    assert_eq!(concat(0, parts), joined);
    assert_eq!(stack(0, [Tensor::scalar(1), Tensor::scalar(2)]), a);

    let table: Tensor<i32, R2> = counting([3, 2]);
    let rows: Tensor<i32, R3> = table.take(0, tensor![[2usize], [0]]);
    assert_eq!(rows, tensor![[[4, 5]], [[0, 1]]]);
    assert_eq!(table.take(1, Tensor::scalar(-1i8)), tensor![1, 3, 5]);
    assert_eq!(counting(300).take(0, [i8::MIN, i8::MAX]), tensor![172, 127]);
    assert_eq!(table.tile(2), concat(1, [&table, &table]));
    assert_eq!(Tensor::scalar(7).tile([1, 2]), tensor![[7, 7]]);
    assert_eq!(Tensor::scalar(7).pad(3, Pad::Edge), Tensor::scalar(7));
    assert_eq!(a.pad((1, 0), Pad::Constant(9)), tensor![9, 1, 2]);
    assert_eq!(joined.roll(0, u64::MAX), joined);
    assert_eq!(tensor![[1], [2]].take_along_axis(0, tensor![[1, 0, 1]]), tensor![[2, 1, 2]]);
    assert_eq!(tensor![0.0, -0.0, f32::NAN, 1.0].nonzero(), [tensor![2, 3]]);

    let mut c = a.zeros_like();
    c.assign(tensor![[[5, 6]]]);
    assert_eq!(c, tensor![5, 6]);
}

#[test]
fn an_empty_part_adds_nothing() {
    let x = counting([2, 3]);
    assert_eq!(concat(1, [&x, &counting([2, 0])]), x);
}

#[test]
fn assigning_again_allocates_nothing() {
    let (mut x, y) = (counting(vec![70, 90, 3]), counting(vec![3, 90, 70]));
    let mut assign = || {
        x.assign(y.permute([2, 1, 0]));
        x.slice_mut(s![1.., ..;-2]).fill(0);
        x.masked_fill([true, false, true], 1);
    };
    assign();
    assert_eq!(allocation_counter::measure(assign).count_total, 0);
}

#[test]
fn misuse_names_the_operation_and_writes_nothing() {
    let (mut x, y) = (counting([2, 3]), counting([3, 2]));
    assert_panics(|| x.assign(&y), "assign: cannot broadcast a source of shape [3, 2] to [2, 3]");
    assert_panics(|| x.masked_fill([true, true], 9), "masked_fill: cannot broadcast a mask of shape [2] to [2, 3]");
    assert_eq!(x, counting([2, 3]));
    assert_panics(|| x.masked_select([true; 2]), "masked_select: cannot broadcast a mask of shape [2] to [2, 3]");
    let message = "concat: part 1 has shape [3, 2] and part 0 has [2, 3]; only axis 0 may differ";
    assert_panics(|| concat(0, [&x, &y]), message);
    assert_panics(|| concat(2, [&x]), "concat: axis 2 is out of range for shape [2, 3]");
    assert_panics(|| concat(0, Vec::<Tensor<u8>>::new()), "concat: there are no parts to join");
    let message = "stack: part 1 has shape [3, 2] and part 0 has [2, 3]; they must be equal";
    assert_panics(|| stack(0, [&x, &y]), message);
    assert_panics(|| stack(-4, [&x]), "stack: new axis -4 is out of range for parts of shape [2, 3]");
    assert_panics(|| x.take(1, [0, -4]), "take: index -4 is out of bounds for axis 1 of shape [2, 3]");
    let message = format!("take: index {} is out of bounds for axis 0 of shape [2, 3]", u128::MAX);
    assert_panics(|| x.take(0, [u128::MAX]), &message);
    assert_panics(|| counting(0).take(0, [0]), "take: index 0 is out of bounds for axis 0 of shape [0]");
    let message = "take_along_axis: indices of shape [3, 2] do not fit shape [2, 3] along axis 1";
    assert_panics(|| x.take_along_axis(1, &y), message);
    let message = "take_along_axis: index 3 is out of bounds for axis 1 of shape [2, 3]";
    assert_panics(|| x.take_along_axis(1, &x), message);
    let message = "pad: widths [(1, 1)] must have one pair for each axis of shape [2, 3]";
    assert_panics(|| x.pad([(1, 1)], Pad::Edge), message);
    let message = "pad: axis 0 of shape [0] is empty, so only a constant can pad it";
    assert_panics(|| counting(0).pad(1, Pad::Wrap), message);
    let message = format!("pad: shape [{}] is too large: its size overflows", usize::MAX);
    assert_panics(|| counting(2).pad(usize::MAX, Pad::Wrap), &message);
    assert_panics(|| counting(2).tile(1 << 63), &message.replace("pad", "tile"));
    assert_panics(|| x.roll(2, 1), "roll: axis 2 is out of range for shape [2, 3]");
}
