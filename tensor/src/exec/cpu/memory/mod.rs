//! Blocks of memory: where they are, scratch copies of them, and prefetching.

pub(crate) mod grid;
pub(crate) mod prefetch;
pub(crate) mod scratch;
