//! Sums of products of narrow integers, which are exact.

use tensor::prelude::*;

use crate::{check, each_size, products};

#[test]
fn bytes_of_either_sign() {
    each_size(|draw, [tokens, rows]| {
        let (x, w): (Tensor<i8, R2>, Tensor<i8, R2>) = (draw.codes([tokens, 201]), draw.codes([rows, 201]));
        check!(draw, products(&x, &w); [t, o] = sum(x[t, i] as i32 * w[o, i] as i32 for i));
        let (x, w): (Tensor<u8, R2>, Tensor<i8, R2>) = (draw.codes([tokens, 99]), draw.codes([99, rows]));
        check!(draw, products(&x, &w.t()); [t, o] = sum(x[t, i] as i32 * w[i, o] as i32 for i));
    });
}

#[test]
fn the_largest_values_do_not_saturate_and_one_that_is_wide_is_not_cut() {
    each_size(|draw, [tokens, rows]| {
        for (fill, outlier) in [(-128, -128), (127, 128), (-128, -32_768), (3, 70_000)] {
            let x = Tensor::<i8, R2>::full([tokens, 128], -128).to(draw.1).unwrap();
            let w = Tensor::from_fn([rows, 128], |at| if at == [rows - 2, 77] { outlier } else { fill } << 1)
                .to(draw.1)
                .unwrap();
            let whole = comprehend!([o, i] = w[o, i] >> 1);
            check!(draw, products(&x, &whole); [t, o] = sum(x[t, i] as i32 * (w[o, i] >> 1) for i));
        }
    });
}

#[test]
fn blocks_of_integers_with_scales_on_both_sides() {
    each_size(|draw, [tokens, rows]| {
        let (x, x_scale): (Tensor<i8, R3>, Tensor<f32, R2>) = (draw.codes([tokens, 5, 32]), draw.floats([tokens, 5]));
        let (code, scale): (Tensor<u8, R3>, Tensor<f16, R2>) = (draw.codes([rows, 5, 16]), draw.floats([rows, 5]));
        let input = comprehend!([t, b, k] = x_scale[t, b] * x[t, b, k] as f32).into_shape([tokens, 160]);
        let whole = comprehend!([o, b, k] = scale[o, b] * ((code[o, b, k % 16] >> (k / 16 * 4) & 15) as i32 - 8) as f32 for k in 0..32);
        check! { draw, products(&input, &whole.into_shape([rows, 160]));
            let dot[t, o, b] = sum(x[t, b, k] as i32 * ((code[o, b, k % 16] >> (k / 16 * 4) & 15) as i32 - 8) for k);
            [t, o] = sum(dot[t, o, b] as f32 * x_scale[t, b] * scale[o, b] for b)
        }
    });
}
