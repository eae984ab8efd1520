//! Seeded random inputs, and each library's own copy of them.

use std::ops::Range;

use ndarray::{Array, Dim, Dimension, IntoDimension};
use tensor::prelude::{Complex, R1, R2, R3, R4, R5, Tensor, TensorView};

/// An element type of inputs.
pub trait Random: bytemuck::Pod + Default + PartialEq {
    /// NumPy's name for the type.
    const DTYPE: &str;

    /// The value in `range` that `bits` select. Both parts of a complex number lie in the range.
    fn from_random_bits(bits: u64, range: &Range<f64>) -> Self;
}

macro_rules! random_reals {
    ($($type:ty: $dtype:literal),*) => {$(
        impl Random for $type {
            const DTYPE: &str = $dtype;

            fn from_random_bits(bits: u64, range: &Range<f64>) -> Self {
                let fraction = (bits >> 11) as f64 / (1u64 << 53) as f64;
                (range.start + fraction * (range.end - range.start)) as Self
            }
        }
    )*};
}
random_reals!(u8: "uint8", i32: "int32", i64: "int64", f32: "float32", f64: "float64");

macro_rules! random_complexes {
    ($($part:ty: $dtype:literal),*) => {$(
        impl Random for Complex<$part> {
            const DTYPE: &str = $dtype;

            fn from_random_bits(bits: u64, range: &Range<f64>) -> Self {
                Complex::new(<$part>::from_random_bits(bits, range), <$part>::from_random_bits(mix(bits), range))
            }
        }
    )*};
}
random_complexes!(f32: "complex64", f64: "complex128");

/// The output function of SplitMix64.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// SplitMix64. It is not the library's generator, so the inputs stay the same when that changes.
#[derive(Default)]
pub struct Generator {
    state: u64,
}

impl Generator {
    /// Uniform values, none of them zero, so that no side can skip work.
    pub fn uniform<T: Random, const N: usize>(&mut self, shape: [usize; N], range: Range<f64>) -> Input<T, N> {
        let mut draw = || loop {
            self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
            let value = T::from_random_bits(mix(self.state), &range);
            if value != T::default() {
                return value;
            }
        };
        Input { shape, data: (0..shape.iter().product()).map(|_: usize| draw()).collect() }
    }
}

/// A row-major array that belongs to no library. The plain loops work on it directly.
#[derive(Clone)]
pub struct Input<T, const N: usize> {
    pub shape: [usize; N],
    pub data: Vec<T>,
}

impl<T: Clone, const N: usize> Input<T, N> {
    pub fn ndarray(&self) -> Array<T, Dim<[usize; N]>>
    where
        [usize; N]: IntoDimension<Dim = Dim<[usize; N]>>,
        Dim<[usize; N]>: Dimension,
    {
        Array::from_shape_vec(self.shape.into_dimension(), self.data.clone()).expect("the data fill the shape")
    }

    #[cfg(feature = "peers")]
    pub fn candle(&self) -> candle_core::Tensor
    where
        T: candle_core::WithDType,
    {
        candle_core::Tensor::from_slice(&self.data, &self.shape[..], &candle_core::Device::Cpu)
            .expect("the data fill the shape")
    }
}

#[cfg(feature = "peers")]
impl<T: Copy> Input<T, 1> {
    pub fn faer(&self) -> faer::Col<T> {
        faer::Col::from_fn(self.shape[0], |i| self.data[i])
    }
}

#[cfg(feature = "peers")]
impl<T: Copy> Input<T, 2> {
    /// faer is column-major, so the same order in memory is the transpose there.
    pub fn faer_transposed(&self) -> faer::Mat<T> {
        let [rows, columns] = self.shape;
        faer::Mat::from_fn(columns, rows, |j, i| self.data[i * columns + j])
    }
}

/// Copies on burn's `flex` back end. They keep their element type, where burn would convert to its default.
#[cfg(feature = "burn")]
impl<T: burn_tensor::Element, const N: usize> Input<T, N> {
    pub fn burn(&self) -> burn_tensor::Tensor<N> {
        self.burn_of_kind()
    }

    pub fn burn_int(&self) -> burn_tensor::Tensor<N, burn_tensor::Int> {
        self.burn_of_kind()
    }

    fn burn_of_kind<K: burn_tensor::kind::Basic>(&self) -> burn_tensor::Tensor<N, K> {
        let data = burn_tensor::TensorData::new(self.data.clone(), self.shape);
        burn_tensor::Tensor::from_data(data, (&burn_tensor::Device::flex(), T::dtype()))
    }
}

macro_rules! tensors {
    ($($axes:literal: $rank:ty),*) => {$(
        impl<T: Clone> Input<T, $axes> {
            pub fn tensor(&self) -> Tensor<T, $rank> {
                // In memory from the library's own allocator, as each peer's copy is in its own.
                TensorView::from_slice(self.shape, &self.data).expect("the data fill the shape").to_owned()
            }
        }
    )*};
}
tensors!(1: R1, 2: R2, 3: R3, 4: R4, 5: R5);
