//! Reductions that stay inside a body, as loops on one thread.

use super::{Frame, Tree};
use crate::base::DType;
use crate::driver::faults::FaultKind;
use crate::exec::device::render::source::{Term, put};
use crate::exec::device::render::total::{RUN, Total};
use crate::exec::device::render::values::Item;
use crate::ir::formula::Reducer;

impl Frame<'_> {
    /// Loops over the indices, whose ends are `bounds`, around `inside`.
    fn over(
        &mut self,
        indices: &[usize],
        bounds: &[Tree],
        inside: &mut dyn FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        let Some((&index, indices)) = indices.split_first() else { return inside(self) };
        let (start, end, at) = (self.term(&bounds[0])?, self.term(&bounds[1])?, self.source.fresh("index"));
        self.indices.push((index, Term::new(DType::I64, &at)));
        let header = format!("for (i64 {at} = {start}; {at} < {end} && !fault; {at}++) ");
        self.scope(&header, |this| this.over(indices, &bounds[2..], inside));
        self.indices.pop().map(drop)
    }

    pub(super) fn reduce(&mut self, reducer: Reducer, indices: &[usize], args: &[Tree]) -> Option<Item> {
        let (total, count) = (Total::empty(self.source, &reducer), self.source.bind(DType::I64, 0));
        let has_runs = Total::has_runs(&reducer);
        let run = if has_runs { Total::empty(self.source, &reducer) } else { total.clone() };
        // Positions are counted from the first value, as a negative one stands for none.
        let first = self.source.bind(DType::I64, 0);
        self.over(indices, &args[2..], &mut |this| {
            let filter = this.term(&args[1])?;
            this.scope(&format!("if ({filter}) "), |this| {
                let (value, at) = (this.term(&args[0])?, this.indices.last()?.1.clone());
                put!(this.source, "if ({count}++ == 0) {first} = {at};");
                run.absorb(this.source, &reducer, &[value], &format!("({at} - {first})"));
                has_runs.then(|| {
                    this.scope(&format!("if ({count} % {RUN} == 0) "), |this| {
                        total.end_run(this.source, &reducer, &run)
                    });
                })
            })
        })?;
        if has_runs {
            total.merge(self.source, &reducer, &run);
        }
        total.check(self.source, &reducer);
        let Some(position) = total.tally.filter(|_| reducer.finds) else { return Some(Item::Scalar(total.value)) };
        self.source.raise_if(format_args!("{position} < 0"), FaultKind::NoCandidate);
        Some(Item::Scalar(self.source.bind(DType::I64, format_args!("{position} < 0 ? 0 : {first} + {position}"))))
    }
}
