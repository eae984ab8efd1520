//! Counts what plans would do, so that tests can check the order of a cost without a clock.

use std::cell::Cell;

use super::arena::Arena;
use super::schedule::{Method, Run, Schedule, Step};
use super::traversal::itinerary::Itinerary;
use crate::base::scoped::with_setting;
use crate::ir::problem::Loops;
use crate::ir::program::Part;
use crate::ir::ranges::Ranges;

/// What some calls have planned. Small calls have no plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// The positions of all their loop nests on the CPU.
    pub operations: f64,
    /// The most bytes of temporaries that one of them holds, on one thread.
    pub bytes: usize,
}

thread_local! {
    static TALLY: Cell<Option<Tally>> = const { Cell::new(None) };
}

/// The tally of the calls that `work` runs or explains on this thread.
pub fn tally<V>(work: impl FnOnce() -> V) -> Tally {
    let count = || {
        work();
        TALLY.get().unwrap_or_default()
    };
    with_setting(&TALLY, Some(Tally::default()), count)
}

/// Adds a call to the tally, if one is being kept.
pub(crate) fn note(loops: Loops<'_>, schedule: &Schedule) {
    if let Some(all) = TALLY.get() {
        let own = of_steps(loops, &schedule.arena, &schedule.steps, 1.0);
        TALLY.set(Some(Tally { operations: all.operations + own.operations, bytes: all.bytes.max(own.bytes) }));
    }
}

/// The positions of a direct form, in every step of its recurrence if it has one.
fn of_parts(ranges: &Ranges<'_>, parts: &[Part], recurrence: Option<usize>) -> f64 {
    let ordered = recurrence.iter().flat_map(|&own| ranges.program.recurrences[own].ordered).map(|own| own.0);
    ranges.volume(ordered) as f64
        * parts.iter().map(|part| ranges.volume(part.loops.iter().copied()) as f64).sum::<f64>()
}

/// That of some steps, which are run once for each of some chunks. Every chunk counts as a whole one.
fn of_steps(loops: Loops<'_>, arena: &Arena, steps: &[Step], chunks: f64) -> Tally {
    let mut all = Tally::default();
    for step in steps {
        match (step, loops) {
            (Step::Loop(own), _) => {
                let inner = of_steps(loops, &own.arena, &own.bodies[0], chunks * own.chunks() as f64);
                all = Tally { operations: all.operations + inner.operations, bytes: all.bytes.max(inner.bytes) };
            }
            (Step::Traversal(own), _) => {
                let visited = Itinerary::all(&own.masked.axes).filter(|chunk| own.body(chunk).is_some()).count();
                let inner = of_steps(loops, &own.masked.arena, &own.unmasked[0], chunks * visited as f64);
                all = Tally { operations: all.operations + inner.operations, bytes: all.bytes.max(inner.bytes) };
            }
            (Step::Choice(own), _) => {
                all.operations += of_steps(loops, &Arena::default(), &own.finite, chunks).operations
            }
            (Step::Run(run @ Run { method: Method::Direct(own), .. }), Loops::Program(ranges, _)) => {
                let parts = own.variant.parts(&ranges.program.stages[run.stage]);
                let units = ranges.program.units.iter().filter(|unit| unit.stages.contains(&run.stage));
                all.operations += of_parts(ranges, parts, units.filter_map(|unit| unit.recurrence).next());
            }
            (Step::Run(Run { method: Method::Recurrence(own, _), .. }), Loops::Program(ranges, _)) => {
                all.operations += of_parts(ranges, ranges.program.recurrences[*own].direct, Some(*own));
            }
            (Step::Run(run), _) => all.operations += chunks * run.nest.volume() as f64,
        }
    }
    Tally { bytes: arena.0.iter().map(|own| own.bytes).fold(all.bytes, usize::saturating_add), ..all }
}
