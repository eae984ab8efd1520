//! Groups consecutive stages that can run a few rows at a time, so that their temporaries stay in cache.
//!
//! A *thread* through a group is one kept index of each stage, all with the same range, such that
//! whatever the group writes is only ever subscripted by those, bare and on one axis. Fixing the
//! thread's value then selects a part of the work that is independent of every other.

use std::ops::Range;

use smallvec::SmallVec;

use super::bind::Buffer;
use super::program::{Access, Kind, Load, Position, Role, Stage};
use super::ranges::{Sized, Span};

/// The elements of its largest operand that a chunk should cover.
const CHUNK: usize = 1 << 15;
/// A chunk should read runs of at least this many bytes.
const RUN: usize = 2048;
/// A product packs the factor that all chunks share once for each. These many rows pay for a small and a large one.
const ROWS: [usize; 2] = [96, 576];
const LARGE_FACTOR: usize = 1 << 14;

/// An index of each stage of a group.
type Thread = SmallVec<[usize; 8]>;
type Threads = SmallVec<[Thread; 4]>;

/// Stages that run together.
pub(crate) struct Group {
    pub stages: Range<usize>,
    /// The threads that are cut, outermost first, each with the length of its pieces.
    pub cuts: SmallVec<[(Thread, usize); 2]>,
}

/// A use of an operand by a stage: each axis's index if it is bare, and whether the stage writes it.
struct Touch {
    operand: usize,
    indices: SmallVec<[Option<usize>; 8]>,
    writes: bool,
}

fn touches(sized: &Sized<'_>, stage: &'static Stage) -> SmallVec<[Touch; 8]> {
    let mut touches = SmallVec::new();
    for (access, writes) in stage.reads().map(|access| (access, false)).chain([(&stage.store, true)]) {
        touches.push(Touch {
            operand: access.operand,
            indices: access.subscripts.iter().map(|subscript| subscript.bare()).collect(),
            writes,
        });
        for subscript in access.subscripts {
            if let Position::Gathered(operand) = subscript.position {
                let indices = sized.program.operands[operand].axes.iter().map(|&index| Some(index)).collect();
                touches.push(Touch { operand, indices, writes: false });
            }
        }
    }
    for load in stage.loads {
        if let &Load::Table(operand) = load {
            touches.push(Touch { operand, indices: SmallVec::new(), writes: false });
        }
    }
    touches
}

/// Whether a stage reads or writes an operand.
pub(crate) fn uses(sized: &Sized<'_>, stage: &'static Stage, operand: usize) -> bool {
    touches(sized, stage).iter().any(|touch| touch.operand == operand)
}

impl Touch {
    fn axis_of(&self, index: usize) -> Option<usize> {
        self.indices.iter().position(|&other| other == Some(index))
    }
}

fn mentions(sized: &Sized<'_>, access: &Access, index: usize) -> bool {
    access.subscripts.iter().any(|subscript| match &subscript.position {
        Position::Affine(affine) => affine.mentions(index),
        Position::Gathered(table) => sized.program.operands[*table].axes.contains(&index),
        Position::Computed => false,
    })
}

fn volume(sized: &Sized<'_>, indices: impl Iterator<Item = usize>) -> usize {
    indices.fold(1, |volume, index| volume.saturating_mul(sized.spans[index].len))
}

/// Whether a stage does the same work when it is run in parts.
fn is_divisible(stage: &Stage) -> bool {
    let subscripts = stage.store.subscripts;
    let diagonal = (1..subscripts.len())
        .any(|axis| subscripts[axis].bare().is_some() && subscripts[..axis].contains(&subscripts[axis]));
    !diagonal && stage.kind != Kind::CheckedMap && (stage.kind != Kind::Product || stage.loads.len() == 2)
}

struct Planner<'a> {
    sized: &'a Sized<'a>,
    buffers: &'a [Buffer],
    start: usize,
    /// Those of each stage so far.
    touches: SmallVec<[SmallVec<[Touch; 8]>; 6]>,
}

impl<'a> Planner<'a> {
    /// A group of one stage, and the threads through that.
    fn new(sized: &'a Sized<'a>, buffers: &'a [Buffer], start: usize) -> (Self, Threads) {
        let stage = &sized.program.stages[start];
        let is_written =
            |index: &&usize| stage.store.subscripts.iter().any(|subscript| subscript.bare() == Some(**index));
        let threads = stage.kept.iter().filter(is_written).map(|&index| Thread::from_slice(&[index])).collect();
        (Self { sized, buffers, start, touches: [touches(sized, stage)].into_iter().collect() }, threads)
    }

    /// Adds the next stage, and keeps the threads that go on through it.
    fn extend(&mut self, threads: &mut Threads) {
        self.touches.push(touches(self.sized, &self.sized.program.stages[self.start + self.touches.len()]));
        let mut taken = Thread::new();
        threads.retain(|thread| {
            let index = self.continuation(thread).filter(|index| !taken.contains(index));
            taken.extend(index);
            thread.extend(index);
            index.is_some()
        });
    }

    /// The index of the latest stage that continues a thread.
    fn continuation(&self, thread: &[usize]) -> Option<usize> {
        let (latest, earlier) = self.touches.split_last().expect("a group has a stage");
        let stage = &self.sized.program.stages[self.start + earlier.len()];
        stage.kept.iter().copied().find(|&index| {
            let links = || {
                earlier.iter().zip(thread).flat_map(|(touches, &index)| touches.iter().map(move |touch| (touch, index)))
            };
            let (mut linked, mut consistent) = (false, true);
            for touch in latest {
                let axis = touch.axis_of(index);
                consistent &= !touch.writes || axis.is_some();
                for (other, theirs) in links().filter(|(other, _)| other.operand == touch.operand) {
                    let agrees = axis.is_some() && other.axis_of(theirs) == axis;
                    linked |= agrees;
                    consistent &= agrees || !(touch.writes || other.writes);
                }
            }
            // Cutting an index cuts it in every stage that has it.
            let mut stages =
                self.sized.program.stages[self.start..].iter().zip(thread).filter(|(_, theirs)| **theirs != index);
            let apart = stages.all(|(other, theirs)| {
                !other.indices().any(|any| any == index) && !stage.indices().any(|any| any == *theirs)
            });
            linked && consistent && apart && self.sized.spans[index] == self.sized.spans[thread[0]]
        })
    }

    /// The shortest piece of a thread that keeps runs of memory long, and products efficient.
    fn shortest(&self, thread: &[usize]) -> usize {
        let stages = &self.sized.program.stages[self.start..];
        let mut shortest = 1;
        for ((stage, touches), &index) in stages.iter().zip(&self.touches).zip(thread) {
            for touch in touches {
                let (Some(axis), axes) = (touch.axis_of(index), &self.buffers[touch.operand].axes) else { continue };
                let stride = axes[axis].stride.unsigned_abs();
                if stride > 0 && axes.iter().any(|other| other.span.len > 1 && other.stride.unsigned_abs() > stride) {
                    shortest = shortest.max(RUN.div_ceil(stride));
                }
            }
            for shared in
                stage.reads().filter(|access| !stage.reduced.is_empty() && !mentions(self.sized, access, index))
            {
                let (own, rest): (Thread, Thread) =
                    stage.kept.iter().copied().partition(|&kept| mentions(self.sized, shared, kept));
                let size = volume(self.sized, own.iter().chain(stage.reduced).copied());
                let rows = volume(self.sized, rest.into_iter().filter(|&kept| kept != index)).max(1);
                shortest = shortest.max(if own.is_empty() {
                    1
                } else {
                    ROWS[usize::from(size > LARGE_FACTOR)].div_ceil(rows)
                });
            }
        }
        shortest
    }

    fn cuts(&self, threads: &[Thread]) -> SmallVec<[(Thread, usize); 2]> {
        let stages = &self.sized.program.stages[self.start..][..self.touches.len()];
        let mut cuts = SmallVec::new();
        let mut divided = 1;
        for thread in threads {
            let len = self.sized.spans[thread[0]].len;
            let covered = |(stage, &index): (&'static Stage, &usize)| {
                let accesses = stage.reads().chain([&stage.store]).filter(|access| mentions(self.sized, access, index));
                let size = |access: &Access| {
                    let whole =
                        self.sized.shape(access.operand).iter().fold(1usize, |len, &axis| len.saturating_mul(axis));
                    whole.min(volume(self.sized, stage.indices().filter(|&index| mentions(self.sized, access, index))))
                };
                accesses.map(size).max()
            };
            let largest = stages.iter().zip(thread).filter_map(covered).max().unwrap_or(0) / divided;
            if largest <= 2 * CHUNK {
                break;
            }
            let piece = (CHUNK / largest.div_ceil(len)).max(self.shortest(thread));
            if piece.saturating_mul(2) <= len {
                cuts.push((thread.clone(), len.div_ceil(len / piece)));
                divided *= len / piece;
            }
        }
        cuts
    }
}

/// The group that begins at a stage. `buffers` gives every operand's layout as a whole.
pub(crate) fn group(sized: &Sized<'_>, buffers: &[Buffer], start: usize) -> Group {
    let stages = sized.program.stages;
    let mut best = Group { stages: start..start + 1, cuts: SmallVec::new() };
    if start + 1 == stages.len() || !is_divisible(&stages[start]) || volume(sized, stages[start].indices()) <= 2 * CHUNK
    {
        return best;
    }
    let (mut planner, mut threads) = Planner::new(sized, buffers, start);
    for end in (start + 1..stages.len()).take_while(|&end| is_divisible(&stages[end])) {
        planner.extend(&mut threads);
        let cuts = planner.cuts(&threads);
        if cuts.is_empty() {
            break;
        }
        best = Group { stages: start..end + 1, cuts };
    }
    best
}

/// The threads through some stages, if there are any. Each combination of their values is an independent row.
pub(crate) fn rows(sized: &Sized<'_>, stages: Range<usize>) -> Option<Threads> {
    let (mut planner, mut threads) = Planner::new(sized, &[], stages.start);
    (1..stages.len()).for_each(|_| planner.extend(&mut threads));
    (sized.program.stages[stages].iter().all(is_divisible) && !threads.is_empty()).then_some(threads)
}

impl Group {
    /// The number of chunks.
    pub fn chunks(&self, spans: &[Span]) -> usize {
        self.cuts.iter().map(|(thread, piece)| spans[thread[0]].len.div_ceil(*piece)).product()
    }

    /// Narrows `spans`, which cover every index's whole range, to one chunk.
    pub fn narrow(&self, spans: &mut [Span], mut chunk: usize) {
        for (thread, piece) in self.cuts.iter().rev() {
            let whole = spans[thread[0]];
            let (count, skipped) = (whole.len.div_ceil(*piece), chunk % whole.len.div_ceil(*piece) * piece);
            let span = Span { start: whole.start + skipped as i64, len: (*piece).min(whole.len - skipped) };
            thread.iter().for_each(|&index| spans[index] = span);
            chunk /= count;
        }
    }

    /// Whether no other group uses a temporary, so that only a chunk of it need exist.
    pub fn confines(&self, sized: &Sized<'_>, operand: usize) -> bool {
        let uses = |stage: &'static Stage| uses(sized, stage, operand);
        let (before, after) = (&sized.program.stages[..self.stages.start], &sized.program.stages[self.stages.end..]);
        sized.program.operands[operand].role == Role::Temporary && !before.iter().chain(after).any(uses)
    }
}
