//! Matrices of quantised blocks. Each type is one formula, which serves prompts, decoding and look-ups, on any device.

use anyhow::{Result, bail};
use tensor::io::{BlockType, Quantized};
use tensor::prelude::*;

use crate::matrix::Rows;

/// What the codes of `IQ4_NL` and `IQ4_XS` stand for.
const LEVELS: [f32; 16] = [-127., -104., -83., -65., -49., -35., -22., -10., 1., 13., 25., 38., 53., 69., 89., 113.];

/// The fields of the blocks, each by row and block. Those that a type lacks are empty.
pub(crate) struct Blocks {
    kind: BlockType,
    scale: Tensor<f16, R2>,
    min: Tensor<f16, R2>,
    /// One for each group within a block.
    sub_scale: Tensor<i8, R3>,
    sub_min: Tensor<i8, R3>,
    high: Tensor<u8, R3>,
    code: Tensor<u8, R3>,
    levels: Tensor<f32, R1>,
}

/// The rows of activations from which it pays to round those to integers.
const MANY_ROWS: usize = 16;

/// Rounds each block of activations to 16 bits, and gives its scale.
fn rounded(x: &TensorRef<f32, R3>) -> (Tensor<i16, R3>, Rows) {
    let step = comprehend!([t, b] = max(x[t, b, k].abs() for k) / 32767.0);
    (comprehend!([t, b, k] = (x[t, b, k] * (1.0 / step[t, b])).round_ties_even() as i16), step)
}

/// Makes the product and the look-up from each type's weight in row `o`, at place `k` of block `b`. The first types
/// give an integer, which the block's scale multiplies. A processor takes twice as many products of those at a time.
macro_rules! formulas {
    ($fields:pat, [$o:ident, $b:ident, $k:ident]; $scale:ident * { $($whole:ident => $integer:tt,)* } $($kind:ident => $weight:tt,)*) => {
        impl Blocks {
            fn by_integers(&self, x: &TensorRef<f32, R3>) -> Option<Rows> {
                #[allow(unused_variables, reason = "the other types have more fields")]
                let $fields = self;
                match self.kind {
                    $(BlockType::$whole => {
                        let (x, step) = rounded(x);
                        Some(comprehend!([t, $o] = sum(sum(x[t, $b, $k] as i32 * $integer for $k) as f32 * step[t, $b] * $scale[$o, $b] for $b)))
                    })*
                    _ => None,
                }
            }
        }
        formulas!($fields, [$o, $b, $k]; $($whole => ($scale[$o, $b] * $integer as f32),)* $($kind => $weight,)*);
    };
    ($fields:pat, [$o:ident, $b:ident, $k:ident]; $($kind:ident => $weight:tt,)*) => {
        impl Blocks {
            pub fn apply(&self, x: &TensorRef<f32, R2>) -> Rows {
                let ($fields, [rows, _]) = (self, x.shape());
                let x = x.reshape([rows, self.scale.shape()[1], self.kind.block_len()]);
                if rows >= MANY_ROWS && x.device() == Device::Cpu && let Some(product) = self.by_integers(&x) {
                    return product;
                }
                match self.kind {
                    $(BlockType::$kind => comprehend!([t, $o] = sum(x[t, $b, $k] * $weight for $b, $k)),)*
                    _ => unreachable!("loading refuses any other type"),
                }
            }

            pub fn rows(&self, tokens: &Tensor<u32, R1>) -> Rows {
                let ($fields, [_, blocks], len) = (self, self.scale.shape(), self.kind.block_len());
                let rows = match self.kind {
                    $(BlockType::$kind => {
                        comprehend!([t, $b, $k] = { let $o = tokens[t]; $weight } for $b in 0..blocks, $k in 0..len)
                    })*
                    _ => unreachable!("loading refuses any other type"),
                };
                rows.into_shape([tokens.len(), blocks * len])
            }

            fn has_formula(kind: BlockType) -> bool {
                matches!(kind, $(BlockType::$kind)|*)
            }
        }
    };
}

formulas! {
    Blocks { scale, min, sub_scale, sub_min, high, code, levels, .. }, [o, b, k];
    scale * {
        Q8_0 => (code[o, b, k] as i8 as i32),
        Q4_0 => ((code[o, b, k % 16] as i32 >> (k / 16 * 4) & 15) - 8),
        Q5_0 => ((code[o, b, k % 16] as i32 >> (k / 16 * 4) & 15 | (high[o, b, k / 8] as i32 >> (k % 8) & 1) << 4) - 16),
    }
    Q4_1 => (scale[o, b] * (code[o, b, k % 16] as i32 >> (k / 16 * 4) & 15) as f32 + min[o, b]),
    Q5_1 => (scale[o, b] * (code[o, b, k % 16] as i32 >> (k / 16 * 4) & 15 | (high[o, b, k / 8] as i32 >> (k % 8) & 1) << 4) as f32
        + min[o, b]),
    IQ4_NL => (scale[o, b] * levels[code[o, b, k % 16] as i32 >> (k / 16 * 4) & 15]),
    IQ4_XS => (scale[o, b] * sub_scale[o, b, k / 32] as f32 * levels[code[o, b, k / 32 * 16 + k % 16] as i32 >> (k / 16 % 2 * 4) & 15]),
    Q2_K => (scale[o, b] * sub_scale[o, b, k / 16] as f32 * (code[o, b, k / 128 * 32 + k % 32] as i32 >> (k / 32 % 4 * 2) & 3) as f32
        - min[o, b] * sub_min[o, b, k / 16] as f32),
    Q3_K => (scale[o, b] * sub_scale[o, b, k / 16] as f32 * ((code[o, b, k / 128 * 32 + k % 32] as i32 >> (k / 32 % 4 * 2) & 3
        | (high[o, b, k % 32] as i32 >> (k / 32) & 1) << 2) - 4) as f32),
    Q4_K => (scale[o, b] * sub_scale[o, b, k / 32] as f32 * (code[o, b, k / 64 * 32 + k % 32] as i32 >> (k / 32 % 2 * 4) & 15) as f32
        - min[o, b] * sub_min[o, b, k / 32] as f32),
    Q5_K => (scale[o, b] * sub_scale[o, b, k / 32] as f32 * (code[o, b, k / 64 * 32 + k % 32] as i32 >> (k / 32 % 2 * 4) & 15
        | (high[o, b, k % 32] as i32 >> (k / 32) & 1) << 4) as f32 - min[o, b] * sub_min[o, b, k / 32] as f32),
    Q6_K => (scale[o, b] * sub_scale[o, b, k / 16] as f32 * ((code[o, b, k / 128 * 64 + k % 64] as i32 >> (k / 64 % 2 * 4) & 15
        | (high[o, b, k / 128 * 32 + k % 32] as i32 >> (k / 32 % 4 * 2) & 3) << 4) - 32) as f32),
}

/// The scale and the minimum of each group, a byte each, from the bits `s` that a block packs them in.
fn unpack_groups(kind: BlockType, s: &TensorRef<u8, R3>) -> [Tensor<i8, R3>; 2] {
    let none = Tensor::zeros([0; 3]);
    match kind {
        BlockType::Q2_K => [0, 4].map(|shift| comprehend!([o, b, g] = (s[o, b, g] >> shift & 15) as i8)),
        BlockType::Q4_K | BlockType::Q5_K => [0, 4].map(|at| {
            comprehend!([o, b, g] = (if g < 4 { s[o, b, at + g] & 63 } else {
                s[o, b, g + 4] >> at & 15 | s[o, b, at + g - 4] >> 6 << 4
            }) as i8 for g in 0..8)
        }),
        BlockType::Q3_K => [
            comprehend!([o, b, g] = ((s[o, b, g % 8] >> (g / 8 * 4) & 15 | (s[o, b, 8 + g % 4] >> (g / 4 * 2) & 3) << 4) as i32 - 32) as i8
                for g in 0..16),
            none,
        ],
        BlockType::IQ4_XS => [
            comprehend!([o, b, g] = ((s[o, b, 2 + g / 2] >> (g % 2 * 4) & 15 | (s[o, b, g / 4] >> (g % 4 * 2) & 3) << 4) as i32 - 32) as i8
                for g in 0..8),
            none,
        ],
        _ => [s.cast(), none],
    }
}

impl Blocks {
    fn new(kind: BlockType, scale: Tensor<f16, R2>, code: Tensor<u8, R3>) -> Self {
        let (min, high, [sub_scale, sub_min]) =
            (Tensor::zeros([0; 2]), Tensor::zeros([0; 3]), [(); 2].map(|()| Tensor::zeros([0; 3])));
        Self { kind, scale, min, sub_scale, sub_min, high, code, levels: Tensor::from(LEVELS.to_vec()) }
    }

    /// Copies each field of a file's blocks to a tensor of its own.
    pub fn from_file(stored: &Quantized) -> Result<Self> {
        let kind = stored.block_type();
        if !Self::has_formula(kind) {
            bail!("there is no formula for blocks of {kind}");
        }
        let mut blocks = Self::new(kind, stored.scales().to_owned(), stored.codes().to_owned());
        blocks.min = stored.mins().map_or(blocks.min, |own| own.to_owned());
        blocks.high = stored.high_bits().map_or(blocks.high, |own| own.to_owned());
        if let Some(packed) = stored.sub_scales() {
            [blocks.sub_scale, blocks.sub_min] = unpack_groups(kind, &packed);
        }
        Ok(blocks)
    }

    /// Rounds to `Q8_0` or `Q4_0` as llama.cpp does. `read` gives some rows, whose length is a multiple of 32.
    pub fn quantize(
        kind: BlockType,
        [rows, columns]: [usize; 2],
        read: impl Fn(std::ops::Range<usize>) -> Rows,
    ) -> Self {
        let (blocks, is_byte) = (columns / 32, kind == BlockType::Q8_0);
        let mut scales = Tensor::<f16, R2>::zeros([rows, blocks]);
        let mut codes = Tensor::<u8, R3>::zeros([rows, blocks, if is_byte { 32 } else { 16 }]);
        for first in (0..rows).step_by(256) {
            let w = read(first..rows.min(first + 256));
            let w = w.reshape([w.shape()[0], blocks, 32]);
            let peak = comprehend!([o, b] = w[o, b, argmax(w[o, b, k].abs() for k)]);
            let step = if is_byte { peak.abs() / 127.0 } else { peak / -8.0 };
            let inverse = fuse!(if step == 0.0 { 0.0 } else { 1.0 / step });
            comprehend!(scales[first + o, b] = step[o, b] as f16 for o, b);
            if is_byte {
                comprehend!(codes[first + o, b, k] = (w[o, b, k] * inverse[o, b]).round() as i8 as u8 for o, b, k);
            } else {
                let nibble = comprehend!([o, b, k] = ((w[o, b, k] * inverse[o, b] + 8.5) as u8).min(15));
                comprehend!(codes[first + o, b, k] = nibble[o, b, k] | nibble[o, b, k + 16] << 4 for o, b, k);
            }
        }
        Self::new(kind, scales, codes)
    }

    pub fn to(self, device: Device) -> Result<Self> {
        Ok(Self {
            kind: self.kind,
            scale: self.scale.to(device)?,
            min: self.min.to(device)?,
            sub_scale: self.sub_scale.to(device)?,
            sub_min: self.sub_min.to(device)?,
            high: self.high.to(device)?,
            code: self.code.to(device)?,
            levels: self.levels.to(device)?,
        })
    }

    pub fn bytes(&self) -> usize {
        2 * (self.scale.len() + self.min.len())
            + self.sub_scale.len()
            + self.sub_min.len()
            + self.high.len()
            + self.code.len()
    }
}
