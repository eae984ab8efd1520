//! Keeps other crates from implementing the traits that `unsafe` code trusts.

/// The type of a hidden constant in each such trait. An impl has to name it, which no other crate can.
///
/// A private supertrait would do as much, but would show in the errors about the trait.
pub struct Seal;
