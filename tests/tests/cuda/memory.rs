//! The card's memory and the host's.

use tensor::prelude::*;

use crate::machine::{CARD, Machine, assert_says, counted};

const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;

fn bytes(count: usize) -> Result<Tensor<u8, R1>, tensor::Error> {
    Tensor::zeros_on([count], CARD)
}

#[test]
fn a_tensor_may_be_larger_than_the_hosts_memory() {
    Machine::dry().with("STAND_IN_MIB", 4 << 20).run(|| {
        let rows = Tensor::<f64, R2>::zeros_on([1 << 17, 1 << 20], CARD).unwrap();
        let doubled = &rows * 2.0;
        assert_eq!(doubled.slice(s![-1, ..3]).to_vec().len(), 3);
        // Only a system that promises any amount would grant this, and then the download would never end.
        if std::fs::read_to_string("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.trim() == "0") {
            let error = doubled.to(Device::Cpu).unwrap_err();
            assert_says(&error, &["out of memory", "on the host"]);
            assert_eq!(error.into_tensor::<f64, R2>().unwrap().device(), CARD);
        }
    });
}

#[test]
fn a_loop_that_fits_keeps_its_temporaries() {
    Machine::dry().run(|| {
        let round = || [25, 20, 10, 5].map(|size| bytes(size * GIB).unwrap());
        drop(round());
        let counts = counted(|| (0..3).for_each(|_| drop(round())));
        assert_eq!([counts.allocations, counts.frees, counts.waits], [0; 3]);
        assert_eq!(counted(|| CARD.release_memory()).frees, 4);
    });
}

#[test]
fn a_full_card_is_an_error_and_stays_usable() {
    Machine::default().with("STAND_IN_MIB", 16).run(|| {
        let (x, most) = (tensor![1, 2].to(CARD).unwrap(), bytes(12 * MIB).unwrap());
        assert_says(bytes(6 * MIB).unwrap_err(), &["cuda:0", "out of memory", "drop some tensors"]);
        let error = Tensor::<u8, R1>::ones([6 * MIB]).to(CARD).unwrap_err();
        assert_eq!((&x + &x).to_vec(), [2, 4]);
        drop(most);
        let moved = error.into_tensor::<u8, R1>().unwrap().to(CARD).unwrap();
        assert_eq!((&moved.slice(s![-2..]) + 1).to_vec(), [2, 2]);
    });
}

#[test]
fn a_kernel_and_cublas_get_the_memory_that_the_pool_holds() {
    Machine::dry().with("STAND_IN_MIB", 61).run(|| {
        let x = Tensor::<f32, R2>::ones_on([8, 8], CARD).unwrap();
        // This loads the kernel that fills bytes.
        bytes(1).unwrap();
        let most = bytes(60 * MIB).unwrap();
        assert_says(try_comprehend!([i] = x[i, i].exp()).unwrap_err(), &["loading a kernel", "out of memory"]);
        drop(most);
        try_comprehend!([i] = x[i, i].exp()).unwrap();

        let most = bytes(56 * MIB).unwrap();
        assert_says(x.try_matmul(&x).unwrap_err(), &["starting cuBLAS", "out of memory", "drop some tensors"]);
        drop(most);
        assert_eq!(counted(|| x.matmul(&x)).products, 1);
    });
}

#[test]
fn cards_copy_to_each_other_without_the_host() {
    Machine::default().with("STAND_IN_CARDS", 2).run(|| {
        let x = Tensor::<i32, R1>::arange(0, 20_000, 1);
        let (made, mut moved) = (x.view().to(CARD).unwrap() + 1, None);
        let counts = counted(|| moved = made.to(Device::Cuda(1)).ok());
        assert_eq!([counts.uploads, counts.downloads], [0, 0]);
        assert_eq!(moved.unwrap() - 1, x);
    });
}
