//! Hints to the optimiser.

/// Marks the branch that calls it as rare, as `std::hint::cold_path` does from Rust 1.95 on.
#[cold]
#[inline]
pub(crate) fn cold_path() {}

/// The same, as a call that stays. The optimiser forgets the other mark when it merges branches, and may then put the
/// rare code in the middle of a loop.
#[cold]
#[inline(never)]
pub(crate) extern "C" fn cold_call() {
    std::hint::black_box(());
}
