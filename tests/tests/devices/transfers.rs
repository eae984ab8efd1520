//! Elements cross between the host and a device only when they must, and the latest write always wins.

use tensor::prelude::*;
use tensor_tests::devices;

use crate::faults::panic_message;

#[test]
fn the_latest_write_is_read() {
    for device in devices() {
        let mut x = tensor![[1i32, 2], [3, 4]].to(device).unwrap();
        assert_eq!(x.sum(), 10);
        x[[0, 0]] = 5;
        assert_eq!((x[[0, 0]], x.sum()), (5, 14));
        x += 1;
        x.slice_mut(s![1, ..]).iter_mut().for_each(|element| *element *= 2);
        x *= 10;
        assert_eq!(x, tensor![[60, 30], [80, 100]]);
        assert!(format!("{x:?}").contains(&device.to_string()));

        let moved = x.slice(s![..;-1, 1]).to(Device::Cpu).unwrap();
        assert_eq!((moved.device(), moved.to_vec()), (Device::Cpu, vec![100, 30]));
        let columns = x.into_t().to(Device::Cpu).unwrap().to(device).unwrap();
        assert_eq!((columns.strides(), (&columns + 0).into_vec()), ([1, 2], vec![60, 80, 30, 100]));
        for other in devices() {
            assert_eq!((&columns + 1).to(other).unwrap().sum(), 274);
        }
    }
}

#[test]
fn views_that_coexist_stay_on_the_device() {
    for device in devices() {
        let mut x = Tensor::arange(0, 6, 1).into_shape([3, 2]).to(device).unwrap();
        let (mut top, mut rest) = x.split_at_mut(0, 1);
        top += 10;
        rest -= &top;
        assert_eq!((rest.t().to_vec(), top.slice(s![0, 1]).item()), (vec![-8, -6, -8, -6], 11));
        assert!(panic_message(|| top[[0, 0]]).contains("other mutable views"));
        assert!(panic_message(|| rest.iter_mut().count()).contains("other mutable views"));
        std::thread::scope(|scope| {
            for (mut row, n) in x.axis_iter_mut(0).zip(1..) {
                scope.spawn(move || row *= n);
            }
        });
        assert_eq!(x, tensor![[10, 11], [-16, -16], [-18, -18]]);
    }
}

#[test]
fn a_tensor_beside_a_slice_of_itself() {
    for device in devices() {
        let x = tensor![1, 2, 3, 4].to(device).unwrap();
        let (reversed, last) = (x.flip(0), &x.as_slice().unwrap()[3..]);
        assert_eq!(comprehend!([i] = sum(reversed[i] * last[k] for k)), tensor![16, 12, 8, 4]);
    }
}

/// CUDA's transfers go through two pinned buffers of 4 MiB.
#[test]
fn long_transfers_arrive_whole() {
    let x = Tensor::<i64, R1>::arange(0, (3 << 19) + 5, 1);
    for device in devices() {
        let [first, second] = [x.clone(), &x * 4].map(|own| own.to(device).unwrap());
        let sum = &first + &second;
        assert!(sum.slice_axis(0, 1 << 20..).to_vec() == (&x * 5).slice_axis(0, 1 << 20..).to_vec());
        assert!(sum == &x * 5);
    }
}

/// A large result has only addresses on the host until it is read there.
#[test]
fn large_results_are_read_changed_and_moved() {
    let x = Tensor::<i32, R1>::arange(0, 50_000, 1);
    for device in devices() {
        let there = x.view().to(device).unwrap();
        let (unread, mut changed) = (&there + 1, &there + 2);
        changed[[7]] = 9;
        assert!(&changed - 2 == x && unread.to(Device::Cpu).unwrap() - 1 == x);
        changed[[7]] = 0;
        assert_eq!(changed.to(Device::Cpu).unwrap().into_vec()[6..9], [8, 0, 10]);
    }
}

#[test]
fn threads_share_a_device() {
    for device in devices() {
        let x = Tensor::<i32, R1>::ones_on([1000], device).unwrap();
        std::thread::scope(|scope| {
            for n in 0..4 {
                let x = &x;
                scope.spawn(move || {
                    (0..20).for_each(|step| assert_eq!((x[[step]], (x * n).sum()), (1, 1000 * i64::from(n))))
                });
            }
        });
    }
}

#[test]
fn files_hold_a_devices_elements() {
    for device in devices() {
        let (mut x, folder) = (&tensor![[1, 2], [3, 4]].to(device).unwrap() * 2, tempfile::tempdir().unwrap());
        tensor::io::write_npy(folder.path().join("x.npy"), &x.t()).unwrap();
        assert_eq!(tensor::io::read_npy::<i32, R2>(folder.path().join("x.npy")).unwrap(), tensor![[2, 6], [4, 8]]);
        for (axis, expected) in [(0, tensor![[6, 8]]), (1, tensor![[4], [8]])] {
            let (_, half) = x.split_at_mut(axis, 1);
            tensor::io::write_npy(folder.path().join("x.npy"), &half).unwrap();
            assert_eq!(tensor::io::read_npy::<i32, R2>(folder.path().join("x.npy")).unwrap(), expected);
        }
    }
}

/// The counts are those of the whole process, so this runs in one of its own.
#[test]
fn counts() {
    crate::alone(&[("TENSOR_CACHE_DIR", "")], check_counts);
}

fn check_counts() {
    for device in devices() {
        let x = Tensor::<f32, R2>::ones([70, 70]).to(device).unwrap();
        assert_eq!((device.stats().uploads, device.stats().allocations), (0, 1));
        let y = (x.matmul(&x).softmax(1) * 70.0).take(0, x.argsort(0).index_axis(1, 0)).cumsum(1).pad(1, Pad::Edge);
        let y = y
            + Rng::seed(1).on(device).unwrap().uniform([1], 0.0f32..1e-9)
            + Tensor::<f32, R0>::ones_on([], device).unwrap();
        assert_eq!(device.stats().downloads, 0);
        assert_close!(y.map(|&value| value).slice(s![0, -1]), Tensor::scalar(71.0));
        assert_eq!((y[[0, 0]].round(), device.stats().uploads, device.stats().downloads), (2.0, 1, 1));

        let sizes = [1, 2, 7, 64, 1000, 4099, 100_000];
        let inputs = sizes.map(|len| Tensor::<f32, R1>::ones_on([len], device).unwrap());
        let before = device.stats();
        for (x, scale) in inputs.iter().zip(1..) {
            let scale = scale as f32;
            fuse!(scale * x + 1.0);
        }
        assert_eq!(device.stats().compilations - before.compilations, 1);
        let round = || {
            for (x, shift) in inputs.iter().zip(1..) {
                assert_eq!(comprehend!(sum(x[i] + shift as f32 for i)), (x.len() * (shift + 1)) as f32);
            }
            device.stats()
        };
        let (first, second) = (round(), round());
        // The longest has a kernel with wide loads.
        assert_eq!((first.compilations - before.compilations, second.allocations), (3, first.allocations));

        let empty = Tensor::<f32, R2>::zeros_on([0, 3], device).unwrap().exp();
        assert_eq!((empty.to_vec().len(), device.stats().launches), (0, second.launches));
    }
}

#[test]
fn a_tensor_that_cannot_move_comes_back() {
    let x = tensor![[1, 2, 3], [4, 5, 6]].to_order(Order::ColumnMajor);
    for device in tensor_tests::everywhere() {
        let error = x.clone().to(device).unwrap().to(Device::Cuda(99)).unwrap_err();
        let back = error.into_tensor::<i32, R2>().unwrap();
        assert_eq!((back.device(), back.strides(), &back), (device, x.strides(), &x));
    }
}
