//! Everything that decides a kernel's source, and where its launch puts the numbers that do not.

use smallvec::SmallVec;

use crate::base::formula::{Formula, Operator, Reducer};
use crate::base::{DType, Mode};

/// Elements along each side of a contraction's tile, and of a transposed one.
pub(super) const TILE: usize = 64;
pub(super) const TRANSPOSED_TILE: usize = 32;
/// The elements that each thread of a strided map takes, and that one of a reduction takes at a time.
pub(super) const PER_THREAD: usize = 4;
/// The elements that each thread of a scan takes.
pub(super) const SCAN_RUN: usize = 32;
/// The local memory that a kernel may use. OpenCL promises this much.
pub(super) const LOCAL_BYTES: usize = 32 << 10;
/// The numbers that a scheme has for itself.
pub(super) const SETTINGS: usize = 7;

/// One kernel: a step, or several that each group runs on its own row.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Recipe {
    pub steps: SmallVec<[Step; 1]>,
    /// Whether offsets need 64 bits.
    pub long: bool,
    /// For each of its steps' buffers, whether another may reach an element that one of the two writes.
    pub aliased: SmallVec<[bool; 16]>,
    /// Whether its words are too many to be an argument, and so are in a buffer.
    pub spilled: bool,
}

/// A loop nest without its sizes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Step {
    pub scheme: Scheme,
    pub formula: Formula,
    pub ports: SmallVec<[Port; 6]>,
    /// How many axes each of the scheme's sides has room for. In a fused kernel the row is one more side.
    pub sides: SmallVec<[usize; 5]>,
}

/// How threads share a nest. Each variant lists its sides, and then its settings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Scheme {
    /// The one axis. Whether every operand is aligned for this many elements at a time.
    Dense(usize),
    /// The inner axis and the rest. The logarithm of the threads along the first, its pieces, and the phase.
    Strided(Ending),
    /// The destination's dense axis, that of these ports, and the rest.
    Transposed(u64),
    /// The kept axes and the reduced ones. The logarithm of the threads that share a result, whether those are
    /// neighbours, the parts of each reduction, their length, how many partial results to reduce in place of the
    /// body, whether to add to the destination, and the first position.
    Reduce(Reducer),
    /// Rows, lanes, steps and the batch, with the ports that vary along the lanes. Whether the narrow ports
    /// are dense along the steps, the same of the wide ones, and whether to add to the destination.
    Tile { reducer: Reducer, wide: u64, depth: usize },
    /// The axes inside the scanned one, that, and those outside. Whether to give only each run's total, and
    /// the length of a run.
    Scan(Reducer),
}

/// What a strided map does with its values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Ending {
    Store,
    /// The same, unless the ledger has a fault, such as that `Claim` found.
    StoreIfSound(&'static str),
    /// Signs each element of the destination with its position, or in phase 1, finds that another has.
    Claim(&'static str),
    /// Combines atomically, and perhaps checks for overflow.
    Scatter {
        operator: Operator,
        checked: bool,
    },
    /// The same with a thread for each row, whose sides are the axes that collide and the others.
    ScatterInOrder {
        operator: Operator,
        checked: bool,
    },
    /// Adds floats atomically, and keeps their rounding errors in a buffer like the destination's.
    /// The phases clear the errors, add the values, and add the errors.
    Compensated(Operator),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Port {
    Element(Element),
    Scalar(DType),
    Index,
    Bounds,
    Table { stored: DType, rank: usize },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Element {
    pub stored: DType,
    /// The type that the body sees.
    pub value: DType,
    pub read: bool,
    pub written: bool,
    /// Whether a miss is a fault only if the body uses the element.
    pub guarded: bool,
    pub edges: Vec<Edge>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Edge {
    pub mode: Mode,
    pub gathered: bool,
    /// The access and the axis, if it is a fault to be outside.
    pub site: Option<(&'static str, usize)>,
}

/// How many of a kernel's forms, words and buffers something has.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub forms: usize,
    pub words: usize,
    pub buffers: usize,
}

impl Port {
    /// An element's words are the start, length and stride of each edge, then its fill value. A table's are its
    /// origin, then the same three of each axis. An element has a buffer, and so has each gathered edge.
    pub fn counts(&self) -> Counts {
        match self {
            Self::Element(Element { edges, .. }) => Counts {
                forms: 1 + edges.len(),
                words: if edges.is_empty() { 0 } else { 3 * edges.len() + 2 },
                buffers: 1 + edges.iter().filter(|edge| edge.gathered).count(),
            },
            Self::Scalar(_) | Self::Bounds => Counts { words: 2, ..Counts::default() },
            Self::Index => Counts { forms: 1, ..Counts::default() },
            Self::Table { rank, .. } => Counts { forms: 0, words: 1 + 3 * rank, buffers: 1 },
        }
    }
}

impl Reducer {
    /// Whether an `i64` goes with each value: the position that it finds, or the carries of a checked sum.
    pub(super) fn has_tally(&self) -> bool {
        self.finds || (self.checked && self.operator.adds())
    }
}

impl Step {
    /// What the ports before the `n`th have together.
    pub fn before(&self, n: usize) -> Counts {
        self.ports[..n].iter().map(Port::counts).fold(Counts::default(), |sum, own| Counts {
            forms: sum.forms + own.forms,
            words: sum.words + own.words,
            buffers: sum.buffers + own.buffers,
        })
    }

    pub fn forms(&self) -> usize {
        self.before(self.ports.len()).forms
    }

    // A step's words are its settings, the origin of each form, its sides, its ports' words, and two for each
    // argument. A side is its number of positions, and for each axis, its length and a step for each form.

    pub fn side_start(&self, side: usize) -> usize {
        SETTINGS + self.forms() + self.sides[..side].iter().map(|axes| 1 + axes * (1 + self.forms())).sum::<usize>()
    }

    pub fn port_start(&self, port: usize) -> usize {
        self.side_start(self.sides.len()) + self.before(port).words
    }

    pub fn words(&self) -> usize {
        self.port_start(self.ports.len()) + 2 * self.formula.arguments.len()
    }

    /// The types of the buffers that follow its ports': partial results with their positions or carries, or errors.
    pub fn partials(&self) -> SmallVec<[DType; 2]> {
        match self.scheme {
            Scheme::Reduce(reducer) | Scheme::Scan(reducer) => {
                [reducer.identity.dtype].into_iter().chain(reducer.has_tally().then_some(DType::I64)).collect()
            }
            Scheme::Strided(Ending::Compensated(_)) if let Some(Port::Element(destination)) = self.ports.last() => {
                [destination.stored].into_iter().collect()
            }
            _ => SmallVec::new(),
        }
    }
}
