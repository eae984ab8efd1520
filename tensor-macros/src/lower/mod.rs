//! Turns a comprehension's statements into stages: loop nests that each have one body and one store.
//!
//! Whatever mentions fewer indices than its surroundings, or reduces some, is lifted into a temporary of
//! its own ([`lift`]). That leaves stages that the run time knows how to run well ([`stage`]), and the run
//! time puts them back together, a few rows at a time, where that keeps temporaries in cache. What has to hold of
//! the subscripts before any of them runs is in [`limits`].

pub mod bounds;
pub mod decoding;
mod harmless;
pub mod lift;
pub mod limits;
pub mod mask;
pub mod meeting;
pub mod quotient;
mod recurrence;
mod reduce;
pub mod running;
pub mod shift;
pub mod stage;
mod statement;
pub mod term;

pub use statement::lower;
