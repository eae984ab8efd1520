//! The order in which a traversal visits its chunks, and what its masks make of each.
//!
//! Each axis is cut into bands, and a task is one band of each. An axis that every result keeps has a band for each chunk.
//! Any other has one band, unless it is one of a pair of which each result keeps either. The tasks then run in rounds,
//! along the diagonals of a Latin square, so that no two in a round add to the same elements.

use smallvec::SmallVec;

use crate::plan::cpu::blocking::part;
use crate::plan::schedule::LoopAxis;

/// A chunk's number along each axis.
pub(crate) type Chunk = SmallVec<[usize; 4]>;

/// The positions at which `Σ scale · position < bound`.
#[derive(Clone)]
pub(crate) struct HalfSpace {
    pub scales: SmallVec<[i64; 4]>,
    pub bound: i128,
}

impl HalfSpace {
    /// Whether it has the whole of a chunk, or if not `whole`, any of it.
    fn has(&self, axes: &[LoopAxis], chunk: &[usize], whole: bool) -> bool {
        let terms = self.scales.iter().zip(axes).zip(chunk).map(|((&scale, axis), &n)| {
            let range = axis.range(n);
            i128::from(scale) * if (scale > 0) == whole { range.end - 1 } else { range.start } as i128
        });
        terms.sum::<i128>() < self.bound
    }
}

/// How much of a chunk the masks let through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cover {
    Empty,
    Partial,
    Full,
}

#[derive(Clone, Default)]
pub(crate) struct Itinerary {
    /// The number of bands along each axis.
    pub bands: Vec<usize>,
    /// The pair, whose numbers of bands are equal.
    pub pair: Option<[usize; 2]>,
    /// For each result, what a position has to be in to change it.
    pub reaches: Vec<Vec<HalfSpace>>,
    /// What a position has to be in to pass every mask.
    pub passes: Vec<HalfSpace>,
}

/// Counts through ranges as an odometer does.
fn product(ranges: SmallVec<[std::ops::Range<usize>; 4]>) -> impl Iterator<Item = Chunk> {
    std::iter::successors(Some(Chunk::from_iter(ranges.iter().map(|own| own.start))), move |last| {
        let axis = (0..last.len()).rfind(|&axis| last[axis] + 1 < ranges[axis].end)?;
        let later = ranges[axis + 1..].iter().map(|own| own.start);
        Some(last[..axis].iter().copied().chain([last[axis] + 1]).chain(later).collect())
    })
}

impl Itinerary {
    pub fn rounds(&self) -> usize {
        self.pair.map_or(1, |[axis, _]| self.bands[axis])
    }

    /// The number of tasks in a round.
    pub fn tasks(&self) -> usize {
        self.bands.iter().product::<usize>() / self.rounds()
    }

    /// The chunks of a task, in order.
    pub fn chunks(&self, axes: &[LoopAxis], round: usize, mut task: usize) -> impl Iterator<Item = Chunk> + use<> {
        let mut bands = Chunk::from_elem(0, axes.len());
        for axis in (0..axes.len()).rev().filter(|&axis| self.pair.is_none_or(|pair| pair[1] != axis)) {
            (bands[axis], task) = (task % self.bands[axis], task / self.bands[axis]);
        }
        if let Some([first, second]) = self.pair {
            bands[second] = (bands[first] + round) % self.rounds();
        }
        product((0..axes.len()).map(|axis| part(axes[axis].chunks(), self.bands[axis], bands[axis])).collect())
    }

    /// Every chunk, in row-major order.
    pub fn all(axes: &[LoopAxis]) -> impl Iterator<Item = Chunk> + use<> {
        product(axes.iter().map(|axis| 0..axis.chunks()).collect())
    }

    pub fn cover(&self, axes: &[LoopAxis], chunk: &[usize]) -> Cover {
        match () {
            () if !self.reaches.iter().any(|all| all.iter().all(|own| own.has(axes, chunk, false))) => Cover::Empty,
            () if self.passes.iter().all(|own| own.has(axes, chunk, true)) => Cover::Full,
            () => Cover::Partial,
        }
    }
}
