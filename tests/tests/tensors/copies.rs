//! Copies of numbers that are large enough for vector shuffles, tiles and threads.

use tensor::__private::{Level, eagerly};
use tensor::prelude::*;

use crate::movement::Scattered;

/// Channels, small planes, colliding rows and tiles.
const SHAPES: [&[usize]; 8] =
    [&[2100], &[5, 150, 3], &[4, 20, 33], &[40, 8, 9], &[64, 128], &[3, 1, 30, 2, 17], &[700, 2, 2], &[130, 260]];

fn copy_every_way<T: Element + Default>(make: impl Fn(u64) -> T + Sync) {
    let (mut rng, pool) =
        (fastrand::Rng::with_seed(size_of::<T>() as u64), rayon::ThreadPoolBuilder::new().num_threads(3));
    let (pool, levels) = (pool.build().unwrap(), Vec::from_iter(Level::available()));
    for (round, &shape) in SHAPES.iter().cycle().take(3 * SHAPES.len()).enumerate() {
        let x = Tensor::from_fn(shape, |_| make(rng.u64(..)));
        let (mut source, mut target) = (Scattered::new(&x, &mut rng), Scattered::new(&x.flip(0), &mut rng));
        let (source, mut target) = (source.view_mut(), target.view_mut());
        let case = format!("{shape:?}, from {:?} to {:?}", source.strides(), target.strides());
        let mut check = || {
            assert!(source.to_owned() == x && source.to_order(Order::ColumnMajor) == x, "{case}");
            target.assign(&source);
            assert!(target == x, "{case}");
            target.fill(make(1));
            assert!(target.iter().all(|&element| element == make(1)), "{case}");
            let stacked = stack(-1, [source.view(), target.view(), x.view()]);
            assert!(stacked.axis_iter(-1).zip([source.view(), target.view(), x.view()]).all(|(a, b)| a == b), "{case}");
        };
        let level = levels[round % levels.len()];
        if rng.bool() { level.force(check) } else { pool.install(|| level.force(|| eagerly(&mut check))) }
    }
}

#[test]
fn every_size_of_element() {
    copy_every_way(|bits| bits % 2 == 1);
    copy_every_way(|bits| bits as i16);
    copy_every_way(|bits| bits as f32);
    copy_every_way(|bits| Complex::new(bits as f32, bits as u8 as f32));
    copy_every_way(|bits| u128::from(bits) * 0x1_0000_0001_0000);
}

#[test]
fn a_transposed_copy_from_main_memory() {
    let x = Tensor::from_fn([1100, 601], |[i, j]| (i * 601 + j) as u64);
    let copy = x.t().to_owned();
    assert!(copy.indexed_iter().all(|([j, i], &element)| element == (i * 601 + j) as u64));
}

#[test]
fn another_type_of_a_numbers_size_is_cloned() {
    struct Generation(u32);
    impl Clone for Generation {
        fn clone(&self) -> Self {
            Self(self.0 + 1)
        }
    }
    assert!(Tensor::from_fn([64, 64], |_| Generation(0)).t().to_owned().iter().all(|copy| copy.0 == 1));
}

#[test]
fn spaced_rows_of_every_short_length() {
    fn check<T: Element>(make: impl Fn(usize) -> T) {
        for (step, len) in (1..=4).flat_map(|step| (1..40).map(move |len| (step, len))) {
            // The last row ends where the memory does.
            let x = Tensor::from_fn([9, (len - 1) * step + 2], |[i, j]| make(1000 * i + j));
            let mut y = Tensor::from_fn([9, len + 1], |_| make(7));
            y.slice_mut(s![.., ..len]).assign(x.slice(s![.., 1..;step]));
            let expected =
                Tensor::from_fn([9, len + 1], |[i, j]| make(if j < len { 1000 * i + 1 + step * j } else { 7 }));
            assert!(y == expected, "{len} elements, {step} apart");
        }
    }
    check(|n| n as f32);
    check(|n| n as u64 * 0x1_0000_0001);
}
