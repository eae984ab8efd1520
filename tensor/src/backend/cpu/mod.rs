//! The CPU back end.
//!
//! A body is compiled into one dense loop for each SIMD level ([`row`]), and perhaps a register tile
//! ([`tile`]). The drivers ([`map`], [`reduce`], [`scatter`], [`contract`]) are not generic: they cut a
//! nest into blocks, and [`feed`] copies whichever operands are not dense into scratch memory that stays
//! in cache. So every layout and boundary mode gets the same vector loop.

mod blocking;
#[cfg(target_arch = "x86_64")]
mod channels;
pub(crate) mod combine;
pub(crate) mod contract;
mod convolve;
mod copy;
mod correlate;
mod crew;
mod cutting;
mod direct;
mod dots;
mod feed;
mod fetch;
pub(crate) mod fold;
mod gemm;
mod halves;
pub(crate) mod leaves;
pub(crate) mod level;
mod lookahead;
pub(crate) mod map;
mod matrices;
mod pack;
pub(crate) mod position;
pub(crate) mod product;
pub(crate) mod recycle;
pub(crate) mod reduce;
pub(crate) mod relayout;
pub(crate) mod row;
pub(crate) mod scan;
pub(crate) mod scatter;
pub(crate) mod scratch;
mod slab;
pub(crate) mod stream;
mod sweep;
mod tasks;
pub(crate) mod threads;
pub(crate) mod tile;
mod tiny;
mod transpose;
#[cfg(all(target_arch = "x86_64", not(miri)))]
mod unrolled;
mod veil;
mod window;

pub(crate) use copy::by_size;
pub(crate) use matrices::Matrices;
pub(crate) use threads::Cpu;
