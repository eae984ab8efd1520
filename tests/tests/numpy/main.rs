//! Functions that NumPy has too, against what `record.py` recorded from it.
#![forbid(unsafe_code)]

mod arrays;
mod csv;
mod draws;
#[cfg(feature = "fft")]
mod fft;
#[cfg(feature = "linalg")]
mod linalg;
mod recorded;
mod standard;
