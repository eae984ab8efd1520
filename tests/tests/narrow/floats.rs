//! Weights that are decoded to floats.

use tensor::__private::finely;
use tensor::prelude::*;

use crate::{Draw, check, each_size, products};

/// Makes a test of a weight in row `o` and column `i`, given the columns and the operands.
macro_rules! formats {
    ([$o:ident, $i:ident], $draw:ident, $rows:ident; $($name:ident: $columns:literal { $($operands:tt)* } $weight:tt;)*) => {$(
        #[test]
        fn $name() {
            each_size(|$draw, [tokens, $rows]| {
                let x: Tensor<f32, R2> = $draw.floats([tokens, $columns]);
                $($operands)*
                let whole = comprehend!([$o, $i] = $weight for $o in 0..$rows, $i in 0..$columns);
                check!($draw, products(&x, &whole); [t, $o] = sum(x[t, $i] * $weight for $i) for $o in 0..$rows);
            });
        }
    )*};
}

ufunc! {
    fn minifloat(code: u8) -> f32 {
        let size = ((code & 3) as f32 + 4.0) * (1 << (code >> 2 & 3)) as f32;
        if code >= 128 { -size } else { size }
    }
}

const PER_BYTE: usize = 4;

formats! {
    [o, i], draw, rows;
    bytes_with_a_scale_for_each_block: 150 {
        let (code, scale): (Tensor<i8, R2>, Tensor<f16, R2>) = (draw.codes([rows, 150]), draw.floats([rows, 5]));
    } (scale[o, i / 32] * code[o, i] as f32);
    nibbles_side_by_side_with_an_offset: 134 {
        let (code, scale, min): (Tensor<u8, R2>, Tensor<f32, R2>, Tensor<bf16, R1>) =
            (draw.codes([rows, 67]), draw.floats([rows, 3]), draw.floats([rows]));
    } (scale[o, i / 64] * (code[o, i / 2] >> (i % 2 * 4) & 15) as f32 + min[o]);
    blocks_whose_size_is_not_known: 96 {
        let group = [1, 7, 16, 32, 48][rows % 5];
        let (code, scale): (Tensor<i8, R2>, Tensor<f32, R2>) = (draw.codes([rows, 96]), draw.floats([rows, 96]));
    } (scale[o, i / group] * code[o, i] as f32);
    a_short_table: 128 {
        let (code, level): (Tensor<u8, R2>, Tensor<f32, R1>) = (draw.codes([rows, 64]), draw.floats([16]));
    } (level[code[o, i / 32 * 16 + i % 16] >> (i / 16 % 2 * 4) & 15]);
    a_table_for_each_row_and_a_constant_packing: 140 {
        let (code, level): (Tensor<u8, R2>, Tensor<f16, R2>) = (draw.codes([rows, 35]), draw.floats([rows, 4]));
    } (level[o, code[o, i / PER_BYTE] >> (i % PER_BYTE * 2) & 3] as f32);
    a_book_of_vectors: 72 {
        let (code, book): (Tensor<u8, R2>, Tensor<f32, R2>) = (draw.codes([rows, 9]), draw.floats([256, 8]));
    } (book[code[o, i / 8], i % 8]);
    words_packed_along_the_sum_and_dense_along_the_results: 88 {
        let (code, scale): (Tensor<u32, R2>, Tensor<f16, R2>) = (draw.codes([11, rows]), draw.floats([3, rows]));
    } (scale[i / 32, o] * ((code[i / 8, o] >> (i % 8 * 4) & 15) as i32 - 8) as f32);
    words_packed_along_the_results: 45 {
        let code: Tensor<u32, R2> = draw.codes([45, rows.div_ceil(8)]);
    } ((code[i, o / 8] >> (o % 8 * 4) & 15) as f32);
    a_function_of_a_code: 70 {
        let code: Tensor<u8, R2> = draw.codes([rows, 70]);
    } (minifloat(code[o, i]));
    variables_and_branches: 128 {
        let (code, scale): (Tensor<u8, R2>, Tensor<u8, R2>) = (draw.codes([rows, 128]), draw.codes([rows, 4]));
    } {
        let group = i / 32;
        let factor = if group < 2 { scale[o, group] & 3 } else { scale[o, group - 2] >> 6 };
        factor as f32 * (code[o, i] as i32 - 128) as f32
    };
}

#[test]
fn blocks_as_axes_batches_and_accumulation() {
    each_size(|draw, [tokens, rows]| {
        let x: Tensor<f32, R4> = draw.floats([2, tokens, 3, 32]);
        let (code, scale): (Tensor<u8, R4>, Tensor<f16, R3>) =
            (draw.codes([2, rows, 3, 16]), draw.floats([2, rows, 3]));
        let old: Tensor<f32, R2> = draw.floats([tokens, rows]);
        let whole = comprehend!([o, h, b, k] = scale[h, o, b] * (code[h, o, b, k % 16] >> (k / 16 * 4) & 15) as f32 for k in 0..32);
        let sums = products(&x.permute([1, 0, 2, 3]).reshape([tokens, 192]), &whole.reshape([rows, 192]));
        let expected = sums + old.cast::<f64>().to(Device::Cpu).unwrap();
        check! { draw, expected.clone();
            let y[t, o] = old[t, o];
            y[t, o] += sum(x[h, t, b, k] * scale[h, o, b] * (code[h, o, b, k % 16] >> (k / 16 * 4) & 15) as f32 for h, b, k) for t, o;
            y
        }
        check! { draw, expected;
            let w[h, o, b, k] = scale[h, o, b] * (code[h, o, b, k % 16] >> (k / 16 * 4) & 15) as f32 for k in 0..32;
            let part[h, t, o] = sum(x[h, t, b, k] * w[h, o, b, k] for b, k);
            [t, o] = old[t, o] + part[0, t, o] + part[1, t, o]
        }
    });
}

#[test]
fn part_of_a_named_weight_and_a_choice_of_experts() {
    each_size(|draw, [tokens, rows]| {
        let (x, code): (Tensor<f32, R2>, Tensor<u8, R3>) = (draw.floats([tokens, 70]), draw.codes([2, rows, 35]));
        let all = comprehend!([e, o, i] = (code[e, o, i / 2] >> (i % 2 * 4) & 15) as f32 - 8.0 for i in 0..70);
        let (stacked, [first, second]) =
            (code.reshape([2 * rows, 35]), [0, 1].map(|e| products(&x, &all.index_axis(0, e))));
        check! { draw, second.clone();
            let w[o, i] = (stacked[o, i / 2] >> (i % 2 * 4) & 15) as f32 - 8.0 for i in 0..70;
            [t, o] = sum(x[t, i] * w[rows + o, i] for i) for o in 0..rows
        }
        let outcome = finely(|| {
            try_comprehend! {
                let w[o, i] = (stacked[o, i / 2] >> (i % 2 * 4) & 15) as f32 - 8.0 for o in 0..rows, i in 0..70;
                [t, o] = sum(x[t, i] * w[o + 1, i] for i) for o in 0..rows
            }
        });
        assert!(outcome.unwrap_err().to_string().contains("w[o + 1, i]"));

        let (pick, gate) = ([1u32, 0, 1], [0.5f32, 2.0, 1.0]);
        check! { draw, 2.0 * first + 1.5 * second;
            [t, o] = sum(gate[k] * sum(x[t, i] * ((code[pick[k], o, i / 2] >> (i % 2 * 4) & 15) as f32 - 8.0) for i) for k)
        }
    });
}

#[test]
fn a_few_rows_read_halves_where_they_lie() {
    each_size(|draw, [tokens, rows]| {
        let (x, w): (Tensor<f32, R2>, Tensor<bf16, R2>) =
            (draw.floats([tokens % 8 + 1, 70]), draw.floats([rows + 9, 70]));
        check!(draw, products(&x, &w); [t, o] = sum(x[t, i] * w[o, i] for i));
        let w: Tensor<f16, R2> = draw.floats([70, rows + 9]);
        check!(draw, products(&x, &w.t()); [t, o] = sum(x[t, i] * w[i, o] for i));
    });
}

#[test]
fn a_block_of_rows_has_its_halves_decoded_into_panels() {
    let draw = &mut Draw(Rng::seed(0), Device::Cpu);
    for tokens in [17, 70] {
        let (x, w): (Tensor<bf16, R2>, Tensor<bf16, R2>) = (draw.floats([tokens, 270]), draw.floats([75, 270]));
        check!(draw, products(&x, &w); [t, o] = sum(x[t, i] * w[o, i] for i));
    }
}

#[test]
fn a_code_or_a_scale_outside_its_table_is_an_error() {
    for (tokens, len) in [(1, 12), (1, 100), (20, 12)] {
        let (x, level) = (Tensor::<f32, R2>::ones([tokens, 64]), Tensor::<f32, R1>::ones([len]));
        let mut code = Tensor::<u8, R2>::zeros([40, 64]);
        code[[39, 50]] = len as u8;
        let error =
            finely(|| try_comprehend!([t, o] = sum(x[t, i] * level[code[o, i]] for i))).unwrap_err().to_string();
        assert!(error.contains("level[code[o, i]]") && error.contains(&len.to_string()), "{error}");

        let scale = Tensor::<f32, R2>::ones([40, 3]);
        let outcome = finely(|| try_comprehend!([t, o] = sum(x[t, i] * scale[o, i / 16] * code[o, i] as f32 for i)));
        assert!(outcome.unwrap_err().to_string().contains("scale[o, i / 16]"));
    }
}

#[test]
fn gradients_pass_through_narrow_weights() {
    each_size(|draw, [tokens, rows]| {
        let (x, g): (Tensor<f32, R2>, Tensor<f32, R2>) = (draw.floats([tokens, 64]), draw.floats([tokens, rows]));
        let (code, scale): (Tensor<i8, R2>, Tensor<f32, R2>) = (draw.codes([rows, 64]), draw.floats([rows, 2]));
        let whole = comprehend!([i, o] = scale[o, i / 32] * code[o, i] as f32);
        let x = x.require_grad();
        let gradients = finely(|| {
            comprehend!(#[grad] [t, o] = sum(x[t, i] * scale[o, i / 32] * code[o, i] as f32 for i)).backward_with(&g)
        });
        assert_eq!(gradients.get(&x).unwrap().cast::<f64>().to_vec(), products(&g, &whole).to_vec());
    });
}
