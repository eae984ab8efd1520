//! A tensor of quantised blocks, and views of their fields.

use std::fmt::{self, Debug};
use std::{io, slice};

use super::blocks::{BlockType, Field};
use super::decode::decode;
use crate::base::OrPanic;
use crate::io::AnyTensor;
use crate::io::stored::Stored;
use crate::{DType, Dims, Dyn, R1, R2, R3, Tensor, TensorView, f16};

/// The blocks of a quantised tensor, laid out as its [`Gguf`](super::Gguf) file has them.
///
/// Each field of the blocks is a strided view, with the axes `[row, block]` or `[row, block, byte]`. The rows are all
/// the tensor's axes but the last. [`BlockType`] says what the fields mean.
///
/// ```no_run
/// use tensor::io::{BlockType, Gguf};
/// use tensor::prelude::*;
///
/// let weight = Gguf::open("model.gguf")?.get_quantized("blk.0.attn_q.weight")?;
/// assert_eq!(weight.block_type(), BlockType::Q8_0);
/// let (scale, code) = (weight.scales(), weight.signed_codes());
/// let first = scale[[0, 0]].to_f32() * f32::from(code[[0, 0, 0]]);
/// assert_eq!(first, weight.dequantize()[[0, 0]]);
/// # Ok::<(), tensor::Error>(())
/// ```
#[derive(Clone)]
pub struct Quantized {
    block_type: BlockType,
    shape: Dims,
    /// The blocks' bytes. As `f16`s they are aligned for the scales, which are in the host's byte order.
    data: Tensor<f16, R1>,
}

impl Quantized {
    /// Has `read` fetch the blocks of a tensor whose shape has been checked.
    pub(super) fn read(
        block_type: BlockType,
        shape: &[usize],
        read: impl FnOnce(Stored) -> io::Result<AnyTensor>,
    ) -> io::Result<Self> {
        let (blocks, words) = (shape.iter().product::<usize>() / block_type.block_len(), block_type.block_bytes() / 2);
        // Most of the bytes are codes, which must stay in their order.
        let stored = Stored { big_endian: cfg!(target_endian = "big"), ..Stored::new(DType::F16, &[blocks * words]) };
        let mut data = read(stored)?.into_tensor::<f16, R1>().or_panic();
        if cfg!(target_endian = "big") {
            for place in [Field::Scale, Field::Min].into_iter().filter_map(|field| block_type.place(field)) {
                let floats = data.iter_mut().skip(place.start / 2).step_by(words);
                floats.for_each(|float| *float = f16::from_bits(float.to_bits().swap_bytes()));
            }
        }
        Ok(Self { block_type, shape: shape.into(), data })
    }

    /// How the weights are quantised.
    pub fn block_type(&self) -> BlockType {
        self.block_type
    }

    /// The shape of the weights that the blocks stand for.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Each block's scale.
    pub fn scales(&self) -> TensorView<'_, f16, R2> {
        self.floats(Field::Scale).expect("every type has a scale")
    }

    /// Each block's minimum in `Q4_1` and `Q5_1`, or the scale of its sub-minimums in `Q2_K`, `Q4_K` and `Q5_K`.
    pub fn mins(&self) -> Option<TensorView<'_, f16, R2>> {
        self.floats(Field::Min)
    }

    /// The bytes that pack each block's codes, apart from any [`high_bits`](Self::high_bits).
    pub fn codes(&self) -> TensorView<'_, u8, R3> {
        self.field(self.bytes(), Field::Codes).expect("every type has codes")
    }

    /// The same bytes as `i8`s, which is what the codes of `Q8_0` are.
    pub fn signed_codes(&self) -> TensorView<'_, i8, R3> {
        let bytes = self.bytes();
        // SAFETY: `i8` has the layout of `u8`, and any bits are one.
        let signed = unsafe { slice::from_raw_parts(bytes.as_ptr().cast::<i8>(), bytes.len()) };
        self.field(signed, Field::Codes).expect("every type has codes")
    }

    /// The bytes that pack the top bits of each block's codes, in the types of 3, 5 and 6 bits.
    pub fn high_bits(&self) -> Option<TensorView<'_, u8, R3>> {
        self.field(self.bytes(), Field::HighBits)
    }

    /// The bytes that pack the scales and minimums of the groups within each block, in the types of 256 weights.
    pub fn sub_scales(&self) -> Option<TensorView<'_, u8, R3>> {
        self.field(self.bytes(), Field::SubScales)
    }

    /// The weights that the blocks stand for.
    ///
    /// # Panics
    /// If there is no memory for them.
    #[track_caller]
    pub fn dequantize(&self) -> Tensor<f32, Dyn> {
        match self.decode() {
            Ok(weights) => weights.into_tensor().or_panic(),
            Err(error) => panic!("dequantize: {error}"),
        }
    }

    pub(super) fn decode(&self) -> io::Result<AnyTensor> {
        Stored::new(DType::F32, &self.shape).fill(|bytes| {
            let blocks = self.bytes().chunks_exact(self.block_type.block_bytes());
            let weights = bytes.as_chunks_mut().0.chunks_exact_mut(self.block_type.block_len());
            blocks.zip(weights).for_each(|(block, weights)| decode(self.block_type, block, weights));
            Ok(())
        })
    }

    fn words(&self) -> &[f16] {
        self.data.as_slice().expect("the blocks are contiguous")
    }

    fn bytes(&self) -> &[u8] {
        let words = self.words();
        // SAFETY: an `f16` is two initialised bytes, and these are borrowed for as long as `self`.
        unsafe { slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
    }

    fn floats(&self, field: Field) -> Option<TensorView<'_, f16, R2>> {
        Some(self.field(self.words(), field)?.index_axis(2, 0))
    }

    /// Views a field in `data`, which is all the blocks as elements of one or two bytes.
    fn field<'a, T>(&self, data: &'a [T], field: Field) -> Option<TensorView<'a, T, R3>> {
        let place = self.block_type.place(field)?;
        let [start, len, block] =
            [place.start, place.len(), self.block_type.block_bytes()].map(|bytes| bytes / size_of::<T>());
        let (row, outer) = self.shape.split_last().expect("blocks lie along an axis");
        let (rows, blocks) = (outer.iter().product(), row / self.block_type.block_len());
        let strides = [blocks * block, block, 1].map(usize::cast_signed);
        // An empty tensor has no first block.
        let data = data.get(start..).unwrap_or_default();
        Some(TensorView::from_slice_strided([rows, blocks, len], strides, data).or_panic())
    }
}

impl Debug for Quantized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Quantized");
        fields.field("block_type", &self.block_type).field("shape", &self.shape).finish_non_exhaustive()
    }
}
