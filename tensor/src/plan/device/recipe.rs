//! Everything that decides a kernel's source, and where its launch puts the numbers that do not.

use smallvec::SmallVec;

use crate::base::{DType, Mode};
use crate::ir::formula::{Formula, Operator, Reducer};

/// Elements along each side of a contraction's tile.
pub(crate) const TILE: usize = 64;
/// The elements that each thread of a strided map takes, and that one of a reduction takes at a time.
pub(crate) const PER_THREAD: usize = 4;
/// Neighbouring threads that read together, and that a shuffle reaches.
pub(crate) const WARP: usize = 32;
/// The local memory that a kernel may use. OpenCL promises this much.
pub(crate) const LOCAL_BYTES: usize = 32 << 10;
/// The numbers that a scheme has for itself.
pub(crate) const SETTINGS: usize = 7;

/// One kernel: a step, or several that each group runs on its own row.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    pub steps: SmallVec<[KernelStep; 1]>,
    /// How it loops over those, if they are a recurrence's.
    pub stepping: Option<Stepping>,
    /// Whether offsets need 64 bits.
    pub long: bool,
    /// For each of its steps' buffers, whether another may reach an element that one of the two writes.
    pub aliased: SmallVec<[bool; 16]>,
    /// Whether its words are too many to be an argument, and so are in a buffer.
    pub spilled: bool,
    pub condition: Option<Condition>,
    pub registers: Option<Registers>,
}

/// The variables in which a kernel's steps keep their rows.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Registers {
    /// The elements of a row that a thread takes, and how many of those are neighbours. A row is whole runs of such.
    pub per_thread: usize,
    pub width: usize,
    /// For each port of each step, unless it is loaded wherever it is used.
    pub steps: Vec<Vec<Option<Holding>>>,
}

/// A port's variable, and whether the step moves that from memory before it runs, or to memory afterwards.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Holding {
    pub variable: usize,
    pub spread: Spread,
    pub loads: bool,
    pub stores: bool,
}

/// How a port's elements lie along a row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Spread {
    /// It has only one.
    Uniform,
    /// Each run is one access.
    Wide,
    Strided,
}

/// A kernel runs only if the element of one more buffer is finite, or only if it is not.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Condition {
    pub dtype: DType,
    pub is_finite: bool,
}

/// Who takes a lane of a recurrence. Each step has two more sides: the lanes, and the ordered indices.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Stepping {
    ByThread,
    ByGroup,
    /// A group, whose threads take the rows of a wavefront with this skew. Its two indices are two further sides.
    Wavefront(usize),
}

/// A loop nest without its sizes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct KernelStep {
    pub scheme: Scheme,
    pub formula: Formula,
    pub ports: SmallVec<[KernelPort; 6]>,
    /// How many axes each of the scheme's sides has room for. In a fused kernel the row is one more side.
    pub sides: SmallVec<[usize; 5]>,
    pub pointwise: Option<Pointwise>,
    /// The words that are in its source, each with its value, in order.
    pub constants: Vec<(u16, u8)>,
}

/// Elementwise stages that go on from each value of a step. Their inputs and their outputs are its last ports.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Pointwise {
    /// The type that the step's own value is rounded to, as if it were stored.
    pub stored: DType,
    pub inputs: usize,
    pub stages: Vec<PointwiseStage>,
    /// The value that each output gets.
    pub outputs: Vec<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PointwiseStage {
    pub formula: Formula,
    pub parameters: Vec<Wire>,
    pub stored: DType,
}

/// Where such a stage gets a parameter.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Wire {
    Input(usize),
    /// The step's own is the first, and each stage adds one.
    Value(usize),
}

/// Neighbours that a thread of a reduction takes together: results, or terms of one result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Vectors {
    pub width: usize,
    pub is_kept: bool,
    /// The ports that have one access for them, and those that have one element. Any other is loaded for each.
    pub wide: u64,
    pub uniform: u64,
}

/// How threads share a nest. Each variant lists its sides.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Scheme {
    /// None: a thread takes its one position.
    Point,
    /// The one axis, which each thread takes this many elements of.
    Dense(usize),
    /// A run of this many elements, which a thread takes, and the rest. The `uniform` ports have one element for a run,
    /// and the others have one access.
    Runs {
        width: usize,
        uniform: u64,
    },
    /// The inner axis and the rest.
    Strided(Ending),
    /// The destination's dense axis, that of the `staged` ports, and the rest. A group takes a square with this side.
    Transposed {
        staged: u64,
        side: usize,
    },
    /// The kept axes, the reduced ones, and perhaps a vector.
    Reduce(Reducer, Option<Vectors>),
    /// Rows, lanes, steps and the batch, with the ports that vary along the lanes.
    Tile {
        reducer: Reducer,
        wide: u64,
        depth: usize,
    },
    /// The axes inside the scanned one, that, and those outside. Runs of a given length go through local memory.
    Scan(Reducer, Option<usize>),
    /// In a kernel with [`Registers`], the positions of a row, and the rows: for one position, for a map, and for a total.
    RowPoint,
    RowMap,
    RowTotal(Reducer),
}

/// A number that a scheme takes at each launch, so that new sizes seldom need new source.
#[derive(Clone, Copy)]
pub(crate) enum Setting {
    /// Whether every operand of a dense map is aligned for its wide accesses.
    Aligned,
    /// The logarithm of the threads along the inner axis, or of those that share a result.
    LogThreads,
    /// The groups along the inner axis.
    Pieces,
    /// Which of an ending's launches this is.
    Phase,
    /// Whether the threads that share a result are neighbours.
    Neighbours,
    /// The parts of each reduction, and their length.
    Parts,
    PartLen,
    /// How many partial results to reduce in place of the body.
    Partials,
    /// Whether to add to the destination.
    Accumulates,
    /// The first position of the reduced index.
    Start,
    /// Whether a tile's narrow ports, and its wide ones, are dense along the steps.
    NarrowAlongSteps,
    WideAlongSteps,
    /// Whether a scan gives only each run's total, and the length of a run.
    TotalsOnly,
    RunLen,
}

impl Setting {
    /// Whether it is one of a few values, and the same in all the launches that a call makes of one kernel.
    pub fn is_layout(self) -> bool {
        matches!(
            self,
            Self::Aligned | Self::LogThreads | Self::Neighbours | Self::NarrowAlongSteps | Self::WideAlongSteps
        )
    }

    /// Its place among the [`SETTINGS`]. Those of different schemes share one.
    pub fn word(self) -> usize {
        match self {
            Self::Aligned | Self::LogThreads | Self::NarrowAlongSteps | Self::TotalsOnly => 0,
            Self::Pieces | Self::Neighbours | Self::WideAlongSteps | Self::RunLen => 1,
            Self::Phase | Self::Parts => 2,
            Self::PartLen => 3,
            Self::Partials => 4,
            Self::Accumulates => 5,
            Self::Start => 6,
        }
    }
}

/// What a strided map does with its values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Ending {
    Store,
    /// The same, unless the fault log has a fault, such as that `Claim` found.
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
pub(crate) enum KernelPort {
    Element(ElementPort),
    Scalar(DType),
    Index,
    Bounds,
    Table { stored: DType, rank: usize },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ElementPort {
    pub stored: DType,
    /// The type that the body sees.
    pub value: DType,
    pub read: bool,
    pub written: bool,
    /// Whether a miss is a fault only if the body uses the element.
    pub guarded: bool,
    pub edges: Vec<KernelEdge>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct KernelEdge {
    pub mode: Mode,
    pub gathered: bool,
    /// The access and the axis, if it is a fault to be outside.
    pub site: Option<(&'static str, usize)>,
}

/// How many of a kernel's forms, words and buffers something has.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub forms: usize,
    pub words: usize,
    pub buffers: usize,
}

impl KernelPort {
    /// An element's words are the start, length and stride of each edge, then its fill value. A table's are its
    /// origin, then the same three of each axis. An element has a buffer, and so has each gathered edge.
    pub fn counts(&self) -> Counts {
        match self {
            Self::Element(ElementPort { edges, .. }) => Counts {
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
    pub(crate) fn has_tally(&self) -> bool {
        self.finds || (self.checked && self.operator.adds())
    }
}

impl KernelStep {
    /// What the ports before the `n`th have together.
    pub fn before(&self, n: usize) -> Counts {
        self.ports[..n].iter().map(KernelPort::counts).fold(Counts::default(), |sum, own| Counts {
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
    // Between one axis and the next is the reciprocal of the first one's length.

    pub fn axis_start(&self, side: usize, axis: usize) -> usize {
        self.side_start(side) + 1 + axis * (2 + self.forms())
    }

    pub fn side_start(&self, side: usize) -> usize {
        SETTINGS + self.forms() + self.sides[..side].iter().map(|axes| axes * (2 + self.forms())).sum::<usize>()
    }

    /// The words that follow from how its operands are laid out, and seldom change with their sizes.
    pub fn layout_words(&self) -> impl Iterator<Item = usize> {
        let axes = (0..self.sides.len()).flat_map(|side| (0..self.sides[side]).map(move |axis| (side, axis)));
        let of_axes =
            axes.flat_map(|(side, axis)| self.axis_start(side, axis)..=self.axis_start(side, axis) + self.forms());
        let of_ports = self.ports.iter().enumerate().flat_map(|(n, port)| {
            let (first, axes) = match port {
                KernelPort::Element(own) => (self.port_start(n), own.edges.len()),
                KernelPort::Table { rank, .. } => (self.port_start(n) + 1, *rank),
                _ => (0, 0),
            };
            (0..axes).flat_map(move |axis| [first + 3 * axis, first + 3 * axis + 2])
        });
        of_axes.chain(of_ports)
    }

    pub fn port_start(&self, port: usize) -> usize {
        self.side_start(self.sides.len()) + self.before(port).words
    }

    /// Its own, and then that of each pointwise stage.
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        [&self.formula].into_iter().chain(self.pointwise.iter().flat_map(|own| &own.stages).map(|own| &own.formula))
    }

    /// Where the arguments of the `n`th of those start.
    pub fn argument_start(&self, n: usize) -> usize {
        self.port_start(self.ports.len()) + 2 * self.formulas().take(n).map(|own| own.arguments.len()).sum::<usize>()
    }

    pub fn words(&self) -> usize {
        self.argument_start(usize::MAX)
    }

    /// The types of the buffers that follow its ports': partial results with their positions or carries, or errors.
    pub fn partials(&self) -> SmallVec<[DType; 2]> {
        match (&self.scheme, self.ports.last()) {
            (Scheme::Reduce(reducer, _) | Scheme::Scan(reducer, _), _) => {
                [reducer.identity.dtype].into_iter().chain(reducer.has_tally().then_some(DType::I64)).collect()
            }
            (Scheme::Strided(Ending::Compensated(_)), Some(KernelPort::Element(destination))) => {
                [destination.stored].into_iter().collect()
            }
            _ => SmallVec::new(),
        }
    }
}
