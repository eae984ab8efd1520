//! The products that reach cuBLAS.

use tensor::prelude::*;

use crate::machine::{CARD, Machine, counted};

#[test]
fn a_long_batch_goes_in_parts() {
    Machine::default().run(|| {
        let x = Rng::seed(0).integers([70_000, 2, 2], -9..10).cast::<f32>();
        let there = x.view().to(CARD).unwrap();
        assert_eq!(counted(|| assert!(there.matmul(&there) == x.matmul(&x))).products, 3);
    });
}
