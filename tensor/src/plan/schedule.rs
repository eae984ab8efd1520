//! A plan, as a value. It holds no address, so it serves every call with the same shapes, strides and types.

use std::ops::RangeInclusive;

use super::arena::Arena;
use super::buffer::Buffer;
use super::direct::{DirectLoop, Variant};
use super::sliding::Sliding;
use super::traversal::itinerary::{Cover, Itinerary};
use crate::base::DType;
use crate::driver::Gemm;
use crate::ir::nest::{AxisKind, Nest};
use crate::plan::cpu::blocking::Blocks;
use crate::plan::cpu::decoded::Decoded;
use crate::plan::cpu::depthwise::Depthwise;
use crate::plan::cpu::map::{Scanning, StagedMap};
use crate::plan::cpu::product::{Bands, Strips};
use crate::plan::cpu::reduce::TreeReduction;
use crate::plan::cpu::scatter::Scattering;
use crate::plan::cpu::tiling::Tiling;
use crate::plan::cpu::window::Window;
use crate::plan::device::draft::KernelLaunch;

pub(crate) struct Schedule {
    /// The layout of each operand, and then of each of the planner's temporaries.
    pub buffers: Vec<Buffer>,
    pub arena: Arena,
    pub steps: Vec<Step>,
}

#[expect(clippy::large_enum_variant, reason = "nearly every step is a run")]
pub(crate) enum Step {
    Loop(Loop),
    Traversal(Traversal),
    Choice(Choice),
    Run(Run),
}

/// A loop over the chunks of some large temporaries, whose results are added up along the axes that they lack.
pub(crate) struct Traversal {
    /// Its bodies are for chunks in which a mask may be false.
    pub masked: Loop,
    /// Those for chunks in which all are true.
    pub unmasked: Vec<Vec<Step>>,
    pub itinerary: Itinerary,
}

impl Traversal {
    /// The steps for a chunk, unless it needs none.
    pub fn body(&self, chunk: &[usize]) -> Option<&[Step]> {
        let bodies = match self.itinerary.cover(&self.masked.axes, chunk) {
            Cover::Empty => return None,
            Cover::Partial => &self.masked.bodies,
            Cover::Full => &self.unmasked,
        };
        Some(&bodies[self.masked.body_number(chunk)])
    }
}

/// Steps that depend on whether the one element of a temporary is finite.
pub(crate) struct Choice {
    pub operand: usize,
    pub finite: Vec<Step>,
    pub otherwise: Vec<Step>,
}

/// Some steps, run once for each chunk of some axes. With no axes, it only bounds the lives of its temporaries.
#[derive(Default)]
pub(crate) struct Loop {
    /// Outermost first.
    pub axes: Vec<LoopAxis>,
    /// Each thread has its own.
    pub arena: Arena,
    pub threads: usize,
    /// The steps for whole chunks, and then for each combination of [short ones](Self::body).
    pub bodies: Vec<Vec<Step>>,
    /// Where the axes are reduced, what becomes of each chunk's results.
    pub totals: Option<Totals>,
    /// Where they are serial, the operands that keep only their last steps along the first.
    pub windows: Vec<Sliding>,
}

#[derive(Clone)]
pub(crate) struct LoopAxis {
    pub kind: AxisKind,
    pub len: usize,
    pub chunk: usize,
    /// The indices of a program whose ranges it cuts.
    pub indices: Vec<usize>,
    /// How far into those it starts, and whether it takes its chunks from the end. Only one around a recurrence's steps does either.
    pub first: usize,
    pub reversed: bool,
}

/// Each chunk writes a dense list of totals as `operand`. They are merged pairwise, by the stage's reduction, into
/// the memory that the operand has outside the loop.
#[derive(Clone, Copy)]
pub(crate) struct Totals {
    pub stage: usize,
    pub operand: usize,
    pub count: usize,
}

impl LoopAxis {
    pub fn new(kind: AxisKind, len: usize, chunk: usize, indices: Vec<usize>) -> Self {
        Self { kind, len, chunk, indices, first: 0, reversed: false }
    }

    /// The chunk that it takes `n`th: its number from the start, and its positions in the ranges.
    #[inline]
    pub fn take(&self, n: usize) -> (usize, std::ops::Range<usize>) {
        let (range, end) = (self.range(n), self.first + self.len);
        match self.reversed {
            true => (self.chunks() - 1 - n, end - range.end..end - range.start),
            false => (n, self.first + range.start..self.first + range.end),
        }
    }

    pub fn chunks(&self) -> usize {
        self.len.div_ceil(self.chunk)
    }

    /// The positions in the `n`th chunk.
    pub fn range(&self, n: usize) -> std::ops::Range<usize> {
        n * self.chunk..self.len.min((n + 1) * self.chunk)
    }

    fn ends_short(&self) -> bool {
        !self.len.is_multiple_of(self.chunk)
    }
}

impl Loop {
    /// One on a single thread, with no bodies yet.
    pub fn over(axes: Vec<LoopAxis>) -> Self {
        Self { axes, threads: 1, ..Self::default() }
    }

    /// One with the same steps for every chunk.
    pub fn around(axes: Vec<LoopAxis>, mut steps: impl FnMut() -> Vec<Step>) -> Self {
        Self { bodies: Self::coverage(&axes).iter().map(|_| steps()).collect(), ..Self::over(axes) }
    }

    pub fn chunks(&self) -> usize {
        self.axes.iter().map(LoopAxis::chunks).product()
    }

    /// The steps for a chunk, given its number along each axis.
    pub fn body(&self, chunk: &[usize]) -> &[Step] {
        &self.bodies[self.body_number(chunk)]
    }

    /// Each axis that ends in a short chunk has one bit of it.
    fn body_number(&self, chunk: &[usize]) -> usize {
        let short = self.axes.iter().zip(chunk).filter(|(axis, _)| axis.ends_short());
        short.fold(0, |body, (axis, &n)| 2 * body + usize::from(n + 1 == axis.chunks()))
    }

    /// For each body that a loop over `axes` needs, the positions that it covers along each.
    pub fn coverage(axes: &[LoopAxis]) -> Vec<Vec<std::ops::Range<usize>>> {
        axes.iter().fold(vec![Vec::new()], |bodies, axis| {
            let whole = axis.len / axis.chunk * axis.chunk;
            let parts = [0..whole, whole..axis.len];
            let parts = &parts[..1 + usize::from(axis.ends_short())];
            let extended = |body: &Vec<_>, part| body.iter().chain([part]).cloned().collect();
            bodies.iter().flat_map(|body| parts.iter().map(move |part| extended(body, part))).collect()
        })
    }
}

/// One nest, and how to run it.
pub(crate) struct Run {
    pub stage: usize,
    pub uses: Uses,
    /// It is empty for a comprehension's direct form, which has its own loops.
    pub nest: Nest,
    pub label: Label,
    pub method: Method,
    pub threads: usize,
}

/// The compiled loops that a run calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Uses {
    /// Its stage's.
    Stage,
    /// Those that stand in for its stage's product of integers under overflow checks.
    Checked,
    /// Its stage's reduction alone, on results of that.
    Totals,
    /// The library's, which convert between these types.
    Conversion(DType, DType),
    /// A device's, which write zeros.
    Zeros,
}

/// What `explain!` calls a run.
#[derive(Clone, Copy)]
pub(crate) enum Label {
    /// The method of a step.
    Kernel(&'static str),
    /// Something that goes with one, such as a border.
    Part(&'static str),
}

impl Label {
    pub fn name(self) -> &'static str {
        let (Self::Kernel(name) | Self::Part(name)) = self;
        name
    }
}

/// What is done with finished totals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Epilogue {
    Store,
    /// They are combined with what the destination holds.
    Accumulate,
}

pub(crate) enum Method {
    /// The loop nest that a macro wrote.
    Direct(DirectLoop),
    /// That of the recurrence with this number.
    Recurrence(usize, Variant),
    /// A body's vector loop, over blocks whose operands are copied to dense rows where they are not.
    Staged(StagedMap),
    /// Blocks that are copied with no body.
    Copy(Blocks),
    /// Blocks that get the result of reducing nothing.
    Identity(Blocks),
    /// A fault, since a position is wanted among no values.
    NoCandidate,
    /// A check that the destination, which has these byte offsets, is nowhere written twice.
    Distinct(&'static str, RangeInclusive<isize>),
    /// Vector reductions of blocks, merged pairwise.
    Tree(TreeReduction),
    Scatter(Scattering),
    Scan(Scanning),
    /// A register tile over packed blocks.
    Tiled(Tiling),
    /// A register tile over small matrices, where they lie.
    Strips(Strips),
    /// A register tile over shifted copies of a window.
    Convolve(Window, Epilogue),
    /// Sums over the positions of such copies, which fill a list of totals for each of that many parts.
    Correlate(Window, usize),
    /// Vectors across the channels of a window, which each have their own weights.
    Depthwise(Box<Depthwise>),
    /// Weights that are decoded in registers, or into panels for tiles.
    Decoded(Box<Decoded>),
    /// The gemm crate.
    Library(Bands),
    /// A kernel on a device.
    Launch(Box<KernelLaunch>),
    /// A device's BLAS, or these steps if that refuses. Its three offsets move by so much along each ordered index.
    Blas(Gemm, Vec<[usize; 3]>, Vec<Step>),
}
