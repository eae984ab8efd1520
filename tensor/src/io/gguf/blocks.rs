//! The types of quantised block, and where each keeps its fields.

use std::fmt::{self, Display};
use std::ops::Range;

/// How a GGUF tensor is quantised, under llama.cpp's names. Each row is cut into blocks of weights that share a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(non_camel_case_types, reason = "these are the format's own names")]
pub enum BlockType {
    /// 32 codes of 4 bits: `scale * (code - 8)`. Byte `k` holds code `k` in its low half, and `k + 16` above it.
    Q4_0,
    /// 32 codes of 4 bits, packed as in `Q4_0`: `scale * code + min`.
    Q4_1,
    /// 32 codes of 5 bits: `scale * (code - 16)`. Four bits are packed as in `Q4_0`, and the fifth is high bit `k`.
    Q5_0,
    /// 32 codes of 5 bits, packed as in `Q5_0`: `scale * code + min`.
    Q5_1,
    /// 32 signed codes of 8 bits: `scale * code`.
    Q8_0,
    /// 256 codes of 2 bits, with a sub-scale and a sub-minimum of 4 bits for each 16.
    Q2_K,
    /// 256 codes of 3 bits, with a sub-scale of 6 bits for each 16.
    Q3_K,
    /// 256 codes of 4 bits, with a sub-scale and a sub-minimum of 6 bits for each 32.
    Q4_K,
    /// 256 codes of 5 bits, with a sub-scale and a sub-minimum of 6 bits for each 32.
    Q5_K,
    /// 256 codes of 6 bits, with a signed sub-scale of 8 bits for each 16.
    Q6_K,
    /// 32 codes of 4 bits, packed as in `Q4_0`, which choose among 16 uneven levels.
    IQ4_NL,
    /// 256 codes of 4 bits for the levels of `IQ4_NL`, with a sub-scale of 6 bits for each 32.
    IQ4_XS,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Scale,
    Min,
    SubScales,
    HighBits,
    Codes,
}

impl BlockType {
    pub(super) fn from_id(id: u32) -> Option<Self> {
        Some(match id {
            2 => Self::Q4_0,
            3 => Self::Q4_1,
            6 => Self::Q5_0,
            7 => Self::Q5_1,
            8 => Self::Q8_0,
            10 => Self::Q2_K,
            11 => Self::Q3_K,
            12 => Self::Q4_K,
            13 => Self::Q5_K,
            14 => Self::Q6_K,
            20 => Self::IQ4_NL,
            23 => Self::IQ4_XS,
            _ => return None,
        })
    }

    /// A block's fields in order, with their bytes. All sizes are even, so every `f16` is aligned.
    fn fields(self) -> &'static [(Field, usize)] {
        use Field::{Codes, HighBits, Min, Scale, SubScales};
        match self {
            Self::Q4_0 | Self::IQ4_NL => &[(Scale, 2), (Codes, 16)],
            Self::Q4_1 => &[(Scale, 2), (Min, 2), (Codes, 16)],
            Self::Q5_0 => &[(Scale, 2), (HighBits, 4), (Codes, 16)],
            Self::Q5_1 => &[(Scale, 2), (Min, 2), (HighBits, 4), (Codes, 16)],
            Self::Q8_0 => &[(Scale, 2), (Codes, 32)],
            Self::Q2_K => &[(SubScales, 16), (Codes, 64), (Scale, 2), (Min, 2)],
            Self::Q3_K => &[(HighBits, 32), (Codes, 64), (SubScales, 12), (Scale, 2)],
            Self::Q4_K => &[(Scale, 2), (Min, 2), (SubScales, 12), (Codes, 128)],
            Self::Q5_K => &[(Scale, 2), (Min, 2), (SubScales, 12), (HighBits, 32), (Codes, 128)],
            Self::Q6_K => &[(Codes, 128), (HighBits, 64), (SubScales, 16), (Scale, 2)],
            Self::IQ4_XS => &[(Scale, 2), (SubScales, 6), (Codes, 128)],
        }
    }

    /// Which bytes of a block hold a field, if this type has it.
    pub(super) fn place(self, field: Field) -> Option<Range<usize>> {
        let mut end = 0;
        self.fields().iter().find_map(|&(own, bytes)| {
            end += bytes;
            (own == field).then_some(end - bytes..end)
        })
    }

    /// The number of weights in a block.
    pub fn block_len(self) -> usize {
        if self.place(Field::SubScales).is_some() { 256 } else { 32 }
    }

    /// The number of bytes in a block.
    pub fn block_bytes(self) -> usize {
        self.fields().iter().map(|(_, bytes)| bytes).sum()
    }
}

impl Display for BlockType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// The name of a type that the format has and [`BlockType`] lacks.
pub(super) fn unsupported_name(id: u32) -> Option<&'static str> {
    Some(match id {
        9 => "Q8_1",
        15 => "Q8_K",
        16 => "IQ2_XXS",
        17 => "IQ2_XS",
        18 => "IQ3_XXS",
        19 => "IQ1_S",
        21 => "IQ3_S",
        22 => "IQ2_S",
        29 => "IQ1_M",
        34 => "TQ1_0",
        35 => "TQ2_0",
        39 => "MXFP4",
        40 => "NVFP4",
        41 => "Q1_0",
        _ => return None,
    })
}
