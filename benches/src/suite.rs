//! The suites. Each is judged as a whole, by the geometric mean of its ratios and by its floor, the worst of them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Suite {
    /// Beside the fastest of the other libraries and a plain loop.
    Core,
    /// Beside a plain loop.
    Loops,
    /// Beside a plain loop, which is allowed a little more time for the call.
    SmallCalls,
    /// Beside PyTorch.
    Layers,
    /// Beside a plain loop, or for a training step, PyTorch.
    Recurrences,
}

impl Suite {
    pub const ALL: [Self; 5] = [Self::Core, Self::Loops, Self::SmallCalls, Self::Layers, Self::Recurrences];

    pub fn name(self) -> &'static str {
        match self {
            Self::Core => "Core",
            Self::Loops => "Loops",
            Self::SmallCalls => "Small calls",
            Self::Layers => "Layers",
            Self::Recurrences => "Recurrences",
        }
    }

    /// The mean and the floor to reach. Core has none: it should be no slower than in the last release.
    pub fn targets(self) -> Option<[f64; 2]> {
        match self {
            Self::Core => None,
            Self::Loops => Some([1.5, 0.7]),
            Self::SmallCalls => Some([1.0, 0.7]),
            Self::Layers => Some([1.2, 0.6]),
            Self::Recurrences => Some([2.0, 0.8]),
        }
    }

    /// The seconds that are added to a peer's time.
    pub fn allowance(self) -> f64 {
        if self == Self::SmallCalls { 60e-9 } else { 0.0 }
    }
}
