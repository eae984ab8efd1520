//! The run of axes that `...` stands for.
//!
//! A macro writes it as one index. Where the strides of every operand let its axes be merged, it is one axis too.
//! Otherwise the program is rewritten with an index for each group of axes that can be, and only its stages run.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use smallvec::SmallVec;

use super::program::{
    Access, Affine, Index, IndexRange, Load, Number, Operand, Position, Program, Recurrence, Stage, Subscript,
};
use super::ranges::{OPERATION, Span};
use super::view::{Shape, View};
use crate::base::Error;

/// The most groups. A nest's sets of axes are words.
const MOST_GROUPS: usize = 24;

/// The lengths of the axes that `...` stands for.
#[derive(Default)]
pub struct Run(pub(crate) Shape);

impl Run {
    /// A shape, with those in place of one axis.
    #[inline]
    pub fn spread(&self, shape: &[usize], axis: usize) -> SmallVec<[usize; 8]> {
        shape[..axis].iter().chain(&self.0).chain(&shape[axis + 1..]).copied().collect()
    }
}

/// How the run of one call is merged.
#[derive(Default)]
pub(crate) struct Merging {
    pub run: Run,
    /// The length of each group, and the position in the run of its innermost axis, if it has one.
    groups: SmallVec<[(usize, Option<usize>); 4]>,
}

/// The shape and the strides of an operand.
pub(crate) type Layout = (Shape, SmallVec<[isize; 8]>);

/// The first axis of a borrowed operand's run, if it has all of those.
fn spread_at(program: &Program, operand: usize) -> Option<usize> {
    let own = &program.operands[operand];
    own.runs.first().copied().filter(|_| !own.is_flat)
}

/// Whether each position along an axis is as far on as a whole inner one reaches. A bare shape has no strides.
pub(crate) fn joins(view: &View<'_>, outer: usize, inner: usize) -> bool {
    view.strides.is_empty() || view.strides[inner].checked_mul(view.shape[inner] as isize) == Some(view.strides[outer])
}

impl Merging {
    /// Fails unless the operands agree on the run.
    pub fn of(program: &Program, operands: &[View<'_>]) -> Result<Self, Error> {
        let mut first = None::<(&[usize], &str)>;
        for &(count, operand, text) in program.ranks.iter().filter(|own| own.1 < operands.len()) {
            let (Some(axis), shape) = (spread_at(program, operand), operands[operand].shape) else { continue };
            let Some(len) = (shape.len() + 1).checked_sub(count) else {
                let (name, count) = (program.operands[operand].name, count - 1);
                let detail =
                    format_args!("`{text}` has {count} subscripts beside `...`, but `{name}` has shape {shape:?}");
                return Err(Error::shape(OPERATION, detail));
            };
            let (own, (run, other)) =
                (&shape[axis..axis + len], *first.get_or_insert((&shape[axis..axis + len], text)));
            if own != run {
                let detail = format_args!(
                    "`...` has two shapes: {run:?} in `{other}`, and {own:?} in `{text}`; nothing is broadcast"
                );
                return Err(Error::shape(OPERATION, detail));
            }
        }
        let (run, mut groups) = (first.map_or(&[][..], |own| own.0), SmallVec::<[(usize, Option<usize>); 4]>::new());
        for inner in (0..run.len()).filter(|&axis| run[axis] != 1) {
            let is_joined = |outer: usize| {
                let mut spread =
                    operands.iter().enumerate().filter_map(|(n, view)| Some((spread_at(program, n)?, view)));
                run.contains(&0) || spread.all(|(axis, view)| joins(view, axis + outer, axis + inner))
            };
            match groups.last_mut() {
                Some((len, Some(outer))) if is_joined(*outer) => (*len, *outer) = (*len * run[inner], inner),
                _ => groups.push((run[inner], Some(inner))),
            }
        }
        if groups.len() > MOST_GROUPS {
            let detail = format_args!(
                "`...` stands for more than {MOST_GROUPS} axes that cannot be merged; copy the operands first"
            );
            return Err(Error::shape(OPERATION, detail));
        }
        groups.extend(groups.is_empty().then_some((1, None)));
        Ok(Self { run: Run(run.into()), groups })
    }

    pub fn is_one_axis(&self) -> bool {
        self.groups.len() == 1
    }

    /// Each operand with an axis for each group, or with one for them all, whose stride is right only if it is one.
    pub fn layouts(&self, program: &Program, operands: &[View<'_>], as_one: bool) -> SmallVec<[Layout; 4]> {
        let one = [(self.groups.iter().map(|own| own.0).product(), self.groups[0].1)];
        let groups = if as_one { &one } else { &self.groups[..] };
        let layout = |(operand, view): (usize, &View<'_>)| {
            let (own, mut layout, mut axis) = (&program.operands[operand], Layout::default(), 0);
            let stride = |axis: usize| view.strides.get(axis).copied().unwrap_or(0);
            for subscript in 0.. {
                let axes = match own.runs.contains(&subscript) {
                    true if own.is_flat => {
                        let inside = |n: usize| groups[n + 1..].iter().map(|own| own.0 as isize).product::<isize>();
                        let len = |n: usize| if as_one { view.shape[axis] } else { groups[n].0 };
                        layout.extend((0..groups.len()).map(|n| (len(n), stride(axis) * inside(n))));
                        1
                    }
                    true => {
                        layout.extend(
                            groups.iter().map(|&(len, inner)| (len, inner.map_or(0, |own| stride(axis + own)))),
                        );
                        self.run.0.len()
                    }
                    false if axis == view.shape.len() => break,
                    false => {
                        layout.extend([(view.shape[axis], stride(axis))]);
                        1
                    }
                };
                axis += axes;
            }
            layout
        };
        operands.iter().enumerate().map(layout).collect()
    }

    /// The program with an index for each group, and the ranges of that, given those of the program as it is.
    pub fn expand(&self, program: &'static Program, spans: &[Span]) -> (&'static Program, Vec<Span>) {
        static EXPANDED: LazyLock<Mutex<HashMap<(usize, usize), &'static Program>>> = LazyLock::new(Mutex::default);
        let expansion = Expansion { program, groups: self.groups.len() };
        let key = (std::ptr::from_ref(program).addr(), expansion.groups);
        let mut known = EXPANDED.lock().unwrap_or_else(PoisonError::into_inner);
        let each = expansion.runs().flat_map(|_| &self.groups).map(|&(len, _)| Span { start: 0, len });
        (
            known.entry(key).or_insert_with(|| Box::leak(Box::new(expansion.program()))),
            spans.iter().copied().chain(each).collect(),
        )
    }
}

/// The views of some operands with these layouts.
pub(crate) fn views<'a>(operands: &[View<'_>], layouts: &'a [Layout]) -> SmallVec<[View<'a>; 4]> {
    let view = |(&View { first, size, usage, residence, dtype, .. }, (shape, strides)): (&View<'_>, &'a Layout)| View {
        first,
        shape,
        strides,
        size,
        usage,
        residence,
        dtype,
    };
    operands.iter().zip(layouts).map(view).collect()
}

/// Rewrites a program, once for the life of the process. The new indices follow the old, which keep their numbers.
struct Expansion {
    program: &'static Program,
    groups: usize,
}

fn leak<T>(items: impl IntoIterator<Item = T>) -> &'static [T] {
    Vec::from_iter(items).leak()
}

impl Expansion {
    fn runs(&self) -> impl Iterator<Item = usize> {
        (0..self.program.indices.len()).filter(|&index| self.program.indices[index].name == "...")
    }

    /// The indices that take the place of one.
    fn parts(&self, index: usize) -> std::ops::Range<usize> {
        let first = self.runs().position(|own| own == index).map(|n| self.program.indices.len() + n * self.groups);
        first.map_or(index..index + 1, |first| first..first + self.groups)
    }

    fn indices(&self, indices: &[usize]) -> &'static [usize] {
        leak(indices.iter().flat_map(|&index| self.parts(index)))
    }

    fn access(&self, access: &Access) -> Access {
        let subscripts = access.subscripts.iter().flat_map(|&subscript| {
            if let Position::Affine(affine) = subscript.position
                && let Some(parts) = affine.bare().map(|own| self.parts(own))
            {
                let bare = |index| Position::Affine(Affine { terms: leak([(index, Number::Constant(1))]), ..affine });
                Vec::from_iter(parts.map(|index| Subscript { position: bare(index), ..subscript }))
            } else {
                vec![subscript]
            }
        });
        Access { subscripts: leak(subscripts), ..*access }
    }

    fn program(&self) -> Program {
        let Program { operands, indices, units, recurrences, stages, .. } = *self.program;
        let operands = operands.iter().map(|own| {
            let outermost =
                own.outermost + own.runs.iter().filter(|&&axis| axis < own.outermost).count() * (self.groups - 1);
            Operand { axes: self.indices(own.axes), runs: &[], outermost, ..*own }
        });
        let part = Index { name: "...", range: IndexRange::Inferred(Number::Constant(0), &[]) };
        let stages = stages.iter().map(|stage| {
            let loads = stage
                .loads
                .iter()
                .map(|&load| if let Load::Element(own) = load { Load::Element(self.access(&own)) } else { load });
            let (kept, reduced, store) =
                (self.indices(stage.kept), self.indices(stage.reduced), self.access(&stage.store));
            Stage { kept, reduced, loads: leak(loads), store, direct: &[], unrolled: None, lanewise: None, ..*stage }
        });
        Program {
            operands: leak(operands),
            ranks: &[],
            indices: leak(indices.iter().copied().chain(std::iter::repeat_n(part, self.runs().count() * self.groups))),
            statements: &[],
            conditions: &[],
            units,
            recurrences: leak(recurrences.iter().map(|own| Recurrence { direct: &[], strips: None, ..*own })),
            stages: leak(stages),
            maxima: self.program.maxima,
            decodings: &[],
        }
    }
}
