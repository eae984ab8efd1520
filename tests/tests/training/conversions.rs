//! Loading floats of another type.

use tensor::prelude::*;

use crate::{Checkpoint, assert_says, leaf};

fn converts<S: Float, T: Float>() {
    let values = tensor![[0.1, -1e-6, 1.0 + 2f64.powi(-11) + 2f64.powi(-40)], [7e4, -0.0, f64::INFINITY]].cast::<S>();
    let (saved, expected) =
        (Checkpoint::of(&(values.clone().require_grad(), values.clone(), values.clone())), values.cast::<T>());
    for device in Device::all() {
        let zeros = || Tensor::<T, R2>::zeros_on([2, 3], device).unwrap();
        let (var, plain, placeholder) = saved.loaded((zeros().require_grad(), zeros(), Tensor::<T, R2>::zeros([0, 0])));
        assert!(var.requires_grad() && var.device() == device && plain.device() == device);
        for loaded in [var.value(), &plain, &placeholder] {
            assert_eq!(format!("{:?}", loaded.to_vec()), format!("{:?}", expected.to_vec()));
        }
    }
}

#[test]
fn every_float_loads_as_every_other() {
    fn from<S: Float>() {
        converts::<S, f16>();
        converts::<S, bf16>();
        converts::<S, f32>();
        converts::<S, f64>();
    }
    from::<f16>();
    from::<bf16>();
    from::<f32>();
    from::<f64>();
}

#[test]
fn nothing_else_converts() {
    let floats = Checkpoint::of(&tensor![1.0f64]);
    assert_says(&floats.refusal(&mut tensor![0i64]), &["holds f64 of shape [1], not i64"]);
    assert_says(&floats.refusal(&mut tensor![Complex::new(0.0f32, 0.0)]), &["holds f64 of shape [1], not"]);
    assert_says(&floats.refusal(&mut tensor![0.0f32, 0.0]), &["has shape [1], not [2]"]);
    assert_says(&Checkpoint::of(&tensor![1i32]).refusal(&mut leaf(0.0)), &["holds i32 of shape [1], not f32"]);
    assert_says(&Checkpoint::of(&0.1f64).refusal(&mut 0.0f32), &["holds f64 of shape [], not f32"]);
    assert_says(&Checkpoint::of(&vec![0.1f64]).refusal(&mut vec![0.0f32]), &["holds f64 of shape [1], not f32"]);
}
