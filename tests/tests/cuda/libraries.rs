//! Missing and unsuitable libraries, and other users of CUDA in the process.

use std::ffi::c_int;

use tensor::prelude::*;

use crate::machine::{CARD, Machine, assert_says, counted, function};

/// The card is refused for this reason, and the program goes on without it.
fn expect_refusal(parts: &[&str]) {
    let error = tensor![1, 2].to(CARD).unwrap_err();
    assert_says(&error, parts);
    let x = error.into_tensor::<i32, R1>().unwrap();
    assert_eq!([Device::best(), Device::best()], [Device::Cpu; 2]);
    assert_eq!(x.to(Device::best()).unwrap().sum(), 3);
}

#[test]
fn without_a_driver_nothing_is_said() {
    let body = || expect_refusal(&["cuda:0", "libcuda", "install"]);
    Machine::dry().without("cuda").run_and_read(body, |errors| assert_eq!(errors, ""));
}

#[test]
fn a_driver_without_a_card() {
    Machine::dry().with("STAND_IN_CARDS", 0).run(|| expect_refusal(&["CUDA_ERROR_NO_DEVICE", "nvidia-smi"]));
}

#[test]
fn a_card_without_nvrtc_is_passed_over_aloud() {
    Machine::dry().without("nvrtc").run_and_read(
        || expect_refusal(&["libnvrtc", "install"]),
        |errors| assert_eq!(errors.matches("using cpu in place of cuda:0: NVRTC").count(), 1, "{errors}"),
    );
}

#[test]
fn a_driver_that_is_older_than_nvrtc() {
    Machine::dry().with("STAND_IN_DRIVER", 12040).run(|| expect_refusal(&["too new", "update the driver"]));
}

#[test]
fn without_cublas_products_run_in_tiles() {
    let body = || {
        let x = Tensor::from_fn([9, 9], |[i, j]| (i * j % 5) as f32);
        let there = x.view().to(CARD).unwrap();
        assert_eq!(counted(|| (0..2).for_each(|_| assert_eq!(there.matmul(&there), x.matmul(&x)))).products, 0);
        assert_eq!(CARD.stats().blas_calls, 0);
    };
    Machine::default()
        .without("cublas")
        .run_and_read(body, |errors| assert_eq!(errors.matches("cuBLAS (libcublas) was not found").count(), 1));
}

#[test]
fn a_thread_keeps_its_own_context() {
    Machine::default().with("STAND_IN_CARDS", 2).run(|| {
        // SAFETY: These are their types.
        let (push, get): (extern "C" fn(usize) -> c_int, extern "C" fn(&mut usize) -> c_int) =
            unsafe { (function("cuCtxPushCurrent_v2"), function("cuCtxGetCurrent")) };
        // The stand-in numbers contexts from 1.
        for theirs in [0, 2] {
            assert!(theirs == 0 || push(theirs) == 0);
            let (x, mut current) = (Tensor::<f32, R2>::ones_on([4, 4], CARD).unwrap(), usize::MAX);
            assert_eq!(x.matmul(&x).sum(), 64.0);
            assert_eq!((get(&mut current), current), (0, theirs));
        }
    });
}

#[test]
fn the_kernels_of_one_call_are_compiled_in_parallel() {
    Machine::dry().run(|| {
        let x = Tensor::<f32, R2>::ones_on([9, 9], CARD).unwrap();
        let (before, cores) = (CARD.stats().compilations, std::thread::available_parallelism().unwrap().get());
        let centre = || {
            comprehend! {
                let top[j] = max(x[i, j] for i);
                [i, j] = x[i, j] - top[i] - top[j]
            }
        };
        let counts = counted(centre);
        assert_eq!((counts.launches, counts.compilers), (2, cores.min(2) as u64));
        assert_eq!((counted(centre).compilers, CARD.stats().compilations - before), (0, 2));
    });
}

#[test]
fn a_capture_that_another_library_spoils_is_made_again() {
    Machine::default().with("STAND_IN_SPOILT", 20).run(|| {
        let mut x = tensor![1, 2].to(CARD).unwrap();
        assert_says(CARD.capture(|| x *= 10).unwrap_err(), &["making a graph", "901"]);
        let mut graph = CARD.capture(|| x *= 10).unwrap();
        assert_eq!(counted(|| graph.replay().unwrap()).replays, 1);
        drop(graph);
        assert_eq!(x, tensor![1000, 2000]);
    });
}
