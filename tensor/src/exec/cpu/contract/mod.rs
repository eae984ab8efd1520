//! Contractions: register tiles, their packing, windows, and the gemm crate.

pub(crate) mod convolve;
pub(crate) mod correlate;
pub(crate) mod depthwise;
pub(crate) mod dots;
pub(crate) mod gemm;
pub(crate) mod macro_kernel;
pub(crate) mod micro_kernel;
pub(crate) mod pack;
pub(crate) mod products;
pub(crate) mod slab;
pub(crate) mod strips;
pub(crate) mod tiled;
