//! The ranges of each thread's recent small calls, which would take longer to solve again than to run.

use std::cell::Cell;

use crate::base::DType;
use crate::ir::program::{Program, StageKind};
use crate::ir::ranges::Span;
use crate::ir::view::View;

/// Call sites share this many entries, by a hash of their addresses.
const ENTRIES: usize = 32;
const WORDS: usize = 24;
const INDICES: usize = 12;

struct Entry {
    /// The address of the program, which fixes the number of words and of spans once the ranks are the same.
    program: Cell<usize>,
    words: [Cell<u64>; WORDS],
    /// Whether it scatters. It is then not recalled for halves, with which it may not be small.
    scatters: Cell<bool>,
    spans: [Cell<Span>; INDICES],
}

thread_local! {
    static RECENT: [Entry; ENTRIES] = const { [const { Entry::new() }; ENTRIES] };
}

impl Entry {
    const fn new() -> Self {
        let spans = [const { Cell::new(Span { start: 0, len: 0 }) }; INDICES];
        Self { program: Cell::new(0), words: [const { Cell::new(0) }; WORDS], scatters: Cell::new(false), spans }
    }
}

/// All that decides a call's ranges, and whether it is small.
#[derive(Clone, Copy)]
pub(crate) struct Sizes<'a> {
    pub program: &'static Program,
    pub operands: &'a [View<'a>],
    pub types: &'a [DType],
    pub values: &'a [i64],
}

impl Sizes<'_> {
    /// Its program's address, and the entry for that.
    #[inline(always)]
    fn place(self) -> (usize, usize) {
        let address = std::ptr::from_ref(self.program).addr();
        (address, ((address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - ENTRIES.ilog2())) as usize)
    }

    /// Whether `visit` accepts each of its words.
    #[inline(always)]
    fn all(self, mut visit: impl FnMut(u64) -> bool) -> bool {
        for operand in self.operands {
            let rank = 2 * operand.shape.len() as u64 + u64::from(operand.residence.is_mirrored());
            if !visit(rank) || !operand.shape.iter().all(|&len| visit(len as u64)) {
                return false;
            }
        }
        self.values.iter().all(|&value| visit(value.cast_unsigned()))
    }

    /// Fills `spans`, if the last small call from this site had the same sizes.
    #[inline(always)]
    pub fn recall(self, spans: &mut [Span]) -> bool {
        let (program, slot) = self.place();
        RECENT
            .try_with(
                #[inline(always)]
                |entries| {
                    let (entry, mut words) = (&entries[slot], entries[slot].words.iter());
                    let is_same = spans.len() <= INDICES
                        && entry.program.get() == program
                        && !(entry.scatters.get() && self.types.iter().any(|&own| own != own.compute()))
                        && self.all(
                            #[inline(always)]
                            |word| words.next().is_some_and(|own| own.get() == word),
                        );
                    if is_same {
                        spans.iter_mut().zip(&entry.spans).for_each(|(span, own)| *span = own.get());
                    }
                    is_same
                },
            )
            .unwrap_or(false)
    }

    /// Notes that it is small, and has these ranges.
    pub fn remember(self, spans: &[Span]) {
        let (program, slot) = self.place();
        RECENT.with(|entries| {
            let (entry, mut words) = (&entries[slot], entries[slot].words.iter());
            let fits = self.all(|word| words.next().map(|own| own.set(word)).is_some());
            entry.program.set(if fits { program } else { 0 });
            entry.scatters.set(self.program.stages.iter().any(|stage| stage.kind == StageKind::Scatter));
            entry.spans.iter().zip(spans).for_each(|(own, span)| own.set(*span));
        });
    }
}
