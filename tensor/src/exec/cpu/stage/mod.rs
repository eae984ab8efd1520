//! Presents blocks of any layout to a loop as dense rows, and runs maps and copies.

pub(crate) mod bound;
#[cfg(target_arch = "x86_64")]
mod channels;
pub(crate) mod copy;
pub(crate) mod gather;
pub(crate) mod map;
#[cfg(target_arch = "x86_64")]
mod masked;
pub(crate) mod shuffle;
pub(crate) mod stager;
pub(crate) mod transpose;
