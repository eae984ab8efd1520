//! Other crates' traits and types. Each file is named after its crate.

#[cfg(feature = "approx")]
mod approx;
#[cfg(feature = "faer")]
mod faer;
#[cfg(feature = "ndarray")]
mod ndarray;
mod rayon;
#[cfg(feature = "serde")]
mod serde;

pub use self::rayon::{ParAxisIter, ParAxisIterMut};
