//! Reductions, gathers, halos and barriers.

use std::time::Duration;

use tensor::prelude::*;

use crate::devices;
use crate::launch::{FINISHED, launch, on_ranks};

const SIZES: &[usize] = &[1, 2, 3, 4];
/// As `f64`s, these take two messages, and no number of ranks divides them.
const LONG: usize = 600_011;

#[test]
fn without_mpirun_there_is_one_rank() {
    let job = launch(None, |world| {
        assert_eq!((world.rank(), world.size()), (0, 1));
        assert_eq!(world.gather(0, &tensor![1, 2]).unwrap(), tensor![1, 2]);
    });
    job.inspect(|job| assert!(job.succeeded && job.output.contains(FINISHED), "{}", job.output));
}

#[test]
fn reductions_take_any_layout_and_device() {
    on_ranks(SIZES, |world| {
        let (rank, size) = (world.rank(), world.size());
        let value = |rank: usize, [i, j]: [usize; 2]| ((7 * rank + 3 * i + 5 * j) % 11) as i32 - 5;
        let all = |at| (0..size).map(move |rank| value(rank, at));
        for device in devices(&world) {
            for shape in [[5, 7], [1, 1], [0, 3]] {
                let own = Tensor::from_fn(shape, |at| value(rank, at));
                let order = [Order::RowMajor, Order::ColumnMajor][rank % 2];
                let mut x = own.to_order(order).to(device).unwrap();
                world.sum(&mut x).unwrap();
                assert_eq!((x.device(), x), (device, Tensor::from_fn(shape, |at| all(at).sum::<i32>())));

                // The first rank's is on the CPU, whatever the device of the others.
                let mut x = own.clone().to(if rank == 0 { Device::Cpu } else { device }).unwrap();
                world.min(&mut x).unwrap();
                assert_eq!(x, Tensor::from_fn(shape, |at| all(at).min().unwrap()));

                let mut wide = Tensor::full_on([shape[0], 2 * shape[1]], 99, device).unwrap();
                let mut part = wide.slice_mut(s![..;-1, ..;2]);
                part.assign(own.to(device).unwrap());
                world.max(&mut part).unwrap();
                assert_eq!(part, Tensor::from_fn(shape, |at| all(at).max().unwrap()));
                assert!(wide.slice(s![.., ..;-2]).iter().all(|&other| other == 99));
            }
        }
    });
}

#[test]
fn reductions_follow_the_rules_for_each_type() {
    on_ranks(&[2, 3, 4], |world| {
        let (rank, size) = (world.rank(), world.size());
        let own = Tensor::from_fn(size + 1, |[n]| if n == rank { f32::NAN } else { rank as f32 });
        let (mut least, mut greatest) = (own.clone(), own);
        world.min(&mut least).and_then(|()| world.max(&mut greatest)).unwrap();
        assert!((0..size).all(|n| least[[n]].is_nan() && greatest[[n]].is_nan()));
        assert_eq!((least[[size]], greatest[[size]]), (0.0, (size - 1) as f32));

        // Added as halves, each 1 would be lost.
        let mut half = Tensor::scalar(f16::from_f32(if rank == 0 { 2048.0 } else { 1.0 }));
        world.sum(&mut half).unwrap();
        assert_eq!(half.item(), f16::from_f32(2047.0 + size as f32));

        let (mut complex, mut wide, mut any) =
            (tensor![Complex::new(1.0f64, -2.0)], tensor![1i128 << 100], tensor![rank == 1, false]);
        world.sum(&mut complex).and_then(|()| world.sum(&mut wide)).and_then(|()| world.max(&mut any)).unwrap();
        assert_eq!(complex.item(), Complex::new(1.0, -2.0) * size as f64);
        assert_eq!((wide.item(), any), ((size as i128) << 100, tensor![true, false]));

        let mut bytes = tensor![1u8, 255];
        world.sum(&mut bytes).unwrap();
        assert_eq!(bytes, tensor![size as u8, (256 - size) as u8]);
    });
}

#[test]
fn a_long_sum_has_the_same_bits_on_every_rank() {
    on_ranks(&[2, 3], |world| {
        let of = |rank: usize| Rng::seed(rank as u64).normal([1, LONG], 0.0f64, 1.0);
        let mut x = of(world.rank());
        world.sum(&mut x).unwrap();
        assert_close!(x, (1..world.size()).fold(of(0), |total, rank| total + of(rank)), atol = 1e-14);
        assert!(world.gather(0, &x).unwrap() == x.tile([world.size(), 1]));
    });
}

#[test]
fn a_gather_joins_parts_of_any_length() {
    on_ranks(SIZES, |world| {
        let of = |rank: usize| Tensor::from_fn([3, [2, 0, 5, 1][rank]], |[i, j]| (100 * rank + 10 * i + j) as u16);
        let whole = concat(1, (0..world.size()).map(of));
        for device in devices(&world) {
            let own = of(world.rank()).to(device).unwrap();
            let joined = world.gather(if world.rank() == 0 { -1 } else { 1 }, &own).unwrap();
            assert_eq!((joined.device(), &joined), (device, &whole));
            assert_eq!(world.gather(0, &own.t()).unwrap(), whole.t());
        }
        assert_eq!(world.gather(0, &Tensor::<bool, R2>::zeros([2, 0])).unwrap().shape(), [2 * world.size(), 0]);
    });
}

#[test]
fn halos_get_the_nearest_rows_of_the_neighbours() {
    on_ranks(SIZES, |world| {
        let (rank, size) = (world.rank(), world.size());
        for (device, width) in devices(&world).into_iter().flat_map(|device| [0, 1, 2].map(|width| (device, width))) {
            let rows = |rank: usize| width + rank % 3;
            let (first, len) = ((0..rank).map(rows).sum::<usize>(), rows(rank) + 2 * width);
            let grid = |is_known: &dyn Fn(usize) -> bool| {
                Tensor::from_fn([len, 3], |[i, j]| if is_known(i) { (10 * (first + i) + j) as i32 } else { -1 })
            };
            let before = grid(&|i| i >= width && i < len - width);
            let after = grid(&|i| (rank > 0 || i >= width) && (rank + 1 < size || i < len - width));

            let (mut by_rows, mut by_columns) = (before.view().to(device).unwrap(), before.t().to(device).unwrap());
            world.exchange_halo(&mut by_rows, 0, width).unwrap();
            world.exchange_halo(&mut by_columns, -1, width).unwrap();
            assert_eq!(by_rows, after);
            assert_eq!(by_columns, after.t());
        }
    });
}

#[test]
fn a_halo_may_be_longer_than_a_message() {
    on_ranks(&[2], |world| {
        let row = |rank: usize| Rng::seed(rank as u64).normal(LONG, 0.0f64, 1.0);
        let mut grid = row(world.rank()).tile([3, 1]);
        world.exchange_halo(&mut grid, 0, 1).unwrap();
        assert!(grid == stack(0, [0, world.rank(), 1].map(row)));
    });
}

#[test]
fn a_barrier_waits_for_the_last_rank() {
    on_ranks(SIZES, |world| {
        let folder = tempfile::tempdir().unwrap();
        let mut path = folder.path().join("done").to_str().unwrap().to_owned();
        world.broadcast(&mut path, 0).unwrap();
        if world.rank() + 1 == world.size() {
            std::thread::sleep(Duration::from_millis(200));
            std::fs::write(&path, "").unwrap();
        }
        world.barrier().unwrap();
        assert!(std::fs::exists(&path).unwrap());
        world.barrier().unwrap();
    });
}

#[test]
#[ignore = "needs 13 GiB of memory"]
fn counts_past_two_billion_are_whole() {
    on_ranks(&[2], |world| {
        let len = (1 << 31) + 5;
        let mut x = Tensor::<u8, R1>::zeros(len);
        (x[[0]], x[[len - 1]]) = (1, 7 + world.rank() as u8);
        let joined = world.gather(0, &x.slice_axis(0, if world.rank() == 0 { 0..len } else { 0..1 })).unwrap();
        assert_eq!((joined.len(), joined[[len - 1]], joined[[len]]), (len + 1, 7, 1));
        drop(joined);
        world.broadcast(&mut x, 1).unwrap();
        assert_eq!((x[[0]], x[[len - 1]]), (1, 8));
    });
}
