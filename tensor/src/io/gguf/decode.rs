//! The weights that a block stands for.

use super::blocks::{BlockType, Field};
use crate::f16;

/// What the codes of `IQ4_NL` and `IQ4_XS` stand for.
const LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// Number `n` of those that `bytes` packs in `BITS` bits each. Every type packs them alike: the first `RUN` numbers
/// take the lowest bits of `RUN` bytes, the next take the bits above those, and so on until these bytes are full.
fn unpack<const BITS: usize, const RUN: usize>(bytes: &[u8], n: usize) -> i32 {
    let (run, per_byte) = (n / RUN, 8 / BITS);
    (i32::from(bytes[run / per_byte * RUN + n % RUN]) >> (run % per_byte * BITS)) & ((1 << BITS) - 1)
}

/// The 6-bit sub-scale and sub-minimum of one of the eight groups of `Q4_K` or `Q5_K`. Those of the first four groups
/// have a byte each, whose two spare bits go on top of a nibble for the last four.
fn scale_and_min(bytes: &[u8], group: usize) -> (i32, i32) {
    let [scale, min] = [0, 1].map(|half| match (i32::from(bytes[4 * half + group % 4]), group) {
        (byte, ..4) => byte & 63,
        (byte, _) => unpack::<4, 4>(&bytes[8..], 4 * half + group % 4) | (byte >> 6) << 4,
    });
    (scale, min)
}

fn fill(weights: &mut [[u8; 4]], weight: impl Fn(usize) -> f32) {
    weights.iter_mut().enumerate().for_each(|(k, own)| *own = weight(k).to_le_bytes());
}

/// Writes the weights of one block as little-endian `f32`s. The block's `f16`s are in the host's byte order.
pub(super) fn decode(block_type: BlockType, block: &[u8], weights: &mut [[u8; 4]]) {
    let field = |field| &block[block_type.place(field).unwrap_or_default()];
    let float = |own| field(own).try_into().map_or(0.0, |bytes| f16::from_ne_bytes(bytes).to_f32());
    let (scale, min) = (float(Field::Scale), float(Field::Min));
    let (codes, high, subs) = (field(Field::Codes), field(Field::HighBits), field(Field::SubScales));

    let nibble = |k| unpack::<4, 16>(codes, k);
    let five_bits = |k| nibble(k) | unpack::<1, 1>(high, k) << 4;
    let level = |k| i32::from(LEVELS[nibble(k) as usize]);
    let scaled = |sub_scale: i32, code: i32| scale * sub_scale as f32 * code as f32;
    let shifted = |(sub_scale, sub_min): (i32, i32), code| scaled(sub_scale, code) - min * sub_min as f32;
    match block_type {
        BlockType::Q4_0 => fill(weights, |k| scale * (nibble(k) - 8) as f32),
        BlockType::Q4_1 => fill(weights, |k| scale * nibble(k) as f32 + min),
        BlockType::Q5_0 => fill(weights, |k| scale * (five_bits(k) - 16) as f32),
        BlockType::Q5_1 => fill(weights, |k| scale * five_bits(k) as f32 + min),
        BlockType::Q8_0 => fill(weights, |k| scale * f32::from(codes[k].cast_signed())),
        BlockType::Q2_K => fill(weights, |k| {
            let both = i32::from(subs[k / 16]);
            shifted((both & 15, both >> 4), unpack::<2, 32>(codes, k))
        }),
        BlockType::Q3_K => fill(weights, |k| {
            let sub_scale = unpack::<4, 8>(subs, k / 16) | unpack::<2, 4>(&subs[8..], k / 16) << 4;
            scaled(sub_scale - 32, (unpack::<2, 32>(codes, k) | unpack::<1, 32>(high, k) << 2) - 4)
        }),
        BlockType::Q4_K => fill(weights, |k| shifted(scale_and_min(subs, k / 32), unpack::<4, 32>(codes, k))),
        BlockType::Q5_K => fill(weights, |k| {
            shifted(scale_and_min(subs, k / 32), unpack::<4, 32>(codes, k) | unpack::<1, 32>(high, k) << 4)
        }),
        BlockType::Q6_K => fill(weights, |k| {
            let code = unpack::<4, 64>(codes, k) | unpack::<2, 32>(high, k) << 4;
            scaled(subs[k / 16].cast_signed().into(), code - 32)
        }),
        BlockType::IQ4_NL => fill(weights, |k| scale * level(k) as f32),
        BlockType::IQ4_XS => fill(weights, |k| {
            let sub_scale = unpack::<4, 1>(&subs[2..], k / 32) | unpack::<2, 1>(subs, k / 32) << 4;
            scaled(sub_scale - 32, level(k))
        }),
    }
}
