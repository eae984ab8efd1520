//! A matrix of weights, in any format.

use std::str::FromStr;

use anyhow::{Error, Result, bail};
use tensor::io::{AnyTensor, BlockType};
use tensor::prelude::*;

use crate::blocks::Blocks;

/// One row for each token.
pub(crate) type Rows = Tensor<f32, R2>;

/// A format to convert a model's matrices to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weights {
    /// Four bytes each.
    F32,
    /// Two bytes each.
    Bf16,
    /// llama.cpp's `Q8_0`.
    Q8,
    /// llama.cpp's `Q4_0`, but for the tokens' vectors, which are `Q8_0`.
    Q4,
}

impl FromStr for Weights {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "f32" => Self::F32,
            "bf16" => Self::Bf16,
            "q8" => Self::Q8,
            "q4" => Self::Q4,
            _ => bail!("`{name}` is not f32, bf16, q8, q4 or a GGUF file"),
        })
    }
}

/// It has a row for each output.
pub(crate) enum Matrix {
    F32(Tensor<f32, R2>),
    F16(Tensor<f16, R2>),
    Bf16(Tensor<bf16, R2>),
    Blocks(Box<Blocks>),
}

/// Evaluates one expression for a matrix of floats of any type, and another for blocks.
macro_rules! either {
    ($matrix:expr, $floats:ident => $of_floats:expr, $blocks:ident => $of_blocks:expr) => {
        match $matrix {
            Matrix::F32($floats) => $of_floats,
            Matrix::F16($floats) => $of_floats,
            Matrix::Bf16($floats) => $of_floats,
            Matrix::Blocks($blocks) => $of_blocks,
        }
    };
}

impl Matrix {
    /// Some floats in the format of `weights`, or as they are. Rows that blocks would not fill are not quantised.
    pub fn new(stored: AnyTensor, is_transposed: bool, weights: Option<Weights>) -> Result<Self> {
        fn oriented<T: Element>(matrix: Tensor<T, R2>, is_transposed: bool) -> Tensor<T, R2> {
            if is_transposed { matrix.into_permuted([1, 0]) } else { matrix }
        }
        let stored = match stored.dtype() {
            DType::F32 => Self::F32(oriented(stored.into_tensor()?, is_transposed)),
            DType::F16 => Self::F16(oriented(stored.into_tensor()?, is_transposed)),
            DType::Bf16 => Self::Bf16(oriented(stored.into_tensor()?, is_transposed)),
            DType::F64 => Self::F32(oriented(stored.cast().into_rank()?, is_transposed)),
            other => bail!("it holds {other}, not floats"),
        };
        Ok(either!(&stored, w => match weights {
            Some(Weights::F32) if !matches!(stored, Self::F32(_)) => Self::F32(w.cast()),
            Some(Weights::Bf16) if !matches!(stored, Self::Bf16(_)) => Self::Bf16(w.cast()),
            Some(own @ (Weights::Q8 | Weights::Q4)) if w.shape()[1].is_multiple_of(32) => {
                let kind = if own == Weights::Q8 { BlockType::Q8_0 } else { BlockType::Q4_0 };
                Self::Blocks(Box::new(Blocks::quantize(kind, w.shape(), |rows| w.slice(s![rows, ..]).cast())))
            }
            _ => stored,
        }, _blocks => stored))
    }

    pub fn to(self, device: Device) -> Result<Self> {
        Ok(match self {
            Self::F32(w) => Self::F32(w.to(device)?),
            Self::F16(w) => Self::F16(w.to(device)?),
            Self::Bf16(w) => Self::Bf16(w.to(device)?),
            Self::Blocks(blocks) => Self::Blocks(Box::new(blocks.to(device)?)),
        })
    }

    pub fn bytes(&self) -> usize {
        fn bytes<T>(matrix: &Tensor<T, R2>) -> usize {
            matrix.len() * size_of::<T>()
        }
        either!(self, w => bytes(w), blocks => blocks.bytes())
    }

    /// Its product with each row of `x`.
    pub fn apply(&self, x: &TensorRef<f32, R2>) -> Rows {
        either!(self, w => comprehend!([t, o] = sum(x[t, i] * w[o, i] for i)), blocks => blocks.apply(x))
    }

    /// Its row for each token.
    pub fn rows(&self, tokens: &Tensor<u32, R1>) -> Rows {
        either!(self, w => comprehend!([t, i] = w[tokens[t], i] as f32), blocks => blocks.rows(tokens))
    }
}

/// A matrix, and perhaps a bias.
pub(crate) struct Linear {
    pub weight: Matrix,
    pub bias: Option<Tensor<f32, R1>>,
}

impl Linear {
    pub fn apply(&self, x: &TensorRef<f32, R2>) -> Rows {
        let product = self.weight.apply(x);
        if let Some(bias) = &self.bias { product + bias } else { product }
    }
}
