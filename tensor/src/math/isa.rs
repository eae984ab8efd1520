//! What the instructions that a loop is compiled for can do.

/// Passed to every maths function. It is a constant once the function is inlined into a loop,
/// so tests of it cost nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa {
    /// Whether a fused multiply-add is one instruction. Without one, `mul_add` is a slow library call.
    pub fma: bool,
}

impl Isa {
    /// The instructions that the program is built for.
    pub const BASELINE: Self = Self { fma: cfg!(any(target_feature = "fma", target_arch = "aarch64")) };
}
