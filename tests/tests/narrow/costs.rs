//! What a narrow product stores.

use tensor::__private::{tally, unchecked};
use tensor::prelude::*;

use crate::has_decoders;

#[test]
fn a_weight_is_never_stored_whole() {
    let (rows, columns) = (8192, 4096);
    for device in Device::all() {
        let code = Tensor::<u8, R2>::zeros_on([rows, columns / 2], device).unwrap();
        let scale = Tensor::<f16, R2>::zeros_on([rows, columns / 32], device).unwrap();
        for tokens in [1, 5, 64] {
            let x = Tensor::<f32, R2>::zeros_on([tokens, columns], device).unwrap();
            let explain = || explain!([t, o] = sum(x[t, i] * scale[o, i / 32] * (code[o, i / 2] >> (i % 2 * 4) & 15) as f32 for i));
            let bytes = tally(explain).bytes;
            assert!(bytes <= rows * columns, "{bytes} bytes for {tokens} rows on {device}:\n{}", explain());
            assert!(device != Device::Cpu || !has_decoders() || explain().kernels() == ["decode"], "{}", explain());
        }
    }
}

#[test]
fn bytes_are_multiplied_narrow() {
    let (x, w) = (Tensor::<i8, R2>::zeros([128, 512]), Tensor::<i8, R2>::zeros([512, 512]));
    let plan = unchecked(|| explain!([t, o] = sum(x[t, i] as i32 * w[o, i] as i32 for i))).to_string();
    assert!(plan.contains("-bit integers where they fit") || !has_decoders(), "{plan}");
}
