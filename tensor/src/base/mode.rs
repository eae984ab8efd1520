//! What a subscript means outside its axis.

/// A subscript's boundary mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// None: it is an error to be outside.
    Checked,
    /// A fill value.
    Pad,
    /// The nearest element.
    Clamp,
    /// The axis repeats.
    Wrap,
    /// The axis is mirrored, without repeating its ends.
    Reflect,
}
