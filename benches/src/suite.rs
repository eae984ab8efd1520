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
    /// Beside PyTorch's fused attention, or its best spelling.
    Attention,
    /// Beside PyTorch.
    TrainingSteps,
    /// Beside llama.cpp.
    LanguageModel,
}

impl Suite {
    pub const ALL: [Self; 8] = [
        Self::Core,
        Self::Loops,
        Self::SmallCalls,
        Self::Layers,
        Self::Recurrences,
        Self::Attention,
        Self::TrainingSteps,
        Self::LanguageModel,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Core => "Core",
            Self::Loops => "Loops",
            Self::SmallCalls => "Small calls",
            Self::Layers => "Layers",
            Self::Recurrences => "Recurrences",
            Self::Attention => "Attention",
            Self::TrainingSteps => "Training steps",
            Self::LanguageModel => "Language model",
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
            Self::Attention | Self::LanguageModel => Some([1.0, 0.8]),
            Self::TrainingSteps => Some([1.3, 0.9]),
        }
    }

    /// Whether it has a target for memory, so that the peers' is measured too.
    pub fn compares_memory(self) -> bool {
        matches!(self, Self::Attention | Self::TrainingSteps)
    }

    /// The seconds that are added to a peer's time.
    pub fn allowance(self) -> f64 {
        if self == Self::SmallCalls { 60e-9 } else { 0.0 }
    }
}
