//! Kernels of running totals.

use super::source::{Term, put};
use super::step::{Forms, Stepper};
use super::total::Total;
use super::types::name;
use crate::driver::THREADS;
use crate::ir::formula::Reducer;
use crate::plan::device::recipe::Setting;

/// Local memory through which a group's runs pass, so that neighbouring threads load and store neighbours.
struct Staging {
    run: usize,
    /// The elements of each thread's run, its row, and its first position.
    values: String,
    rows: String,
    starts: String,
}

impl Stepper<'_> {
    /// Opens a loop in which the threads take the elements of all the group's runs in turn. Gives the forms at each,
    /// and its place in local memory.
    fn open_staged(&mut self, Staging { run, values, rows, starts }: &Staging, origin: &Forms) -> (Forms, String) {
        let (len, outer) = (self.len(1), self.len(2));
        put!(self.source, "UNROLL for (I n = 0; n < {run}; n++) {{");
        put!(self.source, "I owner = n * ({THREADS} / {run}) + THREAD / {run}, along = THREAD % {run};");
        put!(self.source, "if ({rows}[owner] < {outer} && {starts}[owner] + along < {len}) {{");
        let forms = self.walk(origin, 2, &format!("{rows}[owner]"));
        (self.walk(&forms, 1, &format!("{starts}[owner] + along")), format!("{values}[owner][along]"))
    }

    /// Brings the group's runs of this length into local memory.
    fn stage(&mut self, reducer: &Reducer, run: usize, origin: &Forms) -> Staging {
        // One more column keeps the threads' runs in different banks.
        let (dtype, index) = (reducer.identity.dtype, self.index);
        let values = self.source.local(dtype, format_args!("[{THREADS}][{run} + 1]"));
        let [rows, starts] = ["rows", "starts"].map(|stem| self.source.per_thread(stem, index, 1));
        put!(self.source, "{rows}[THREAD] = row; {starts}[THREAD] = number * {run};");
        put!(self.source, "BARRIER;");
        let staging = Staging { run, values, rows, starts };
        // A card stalls where a load is first used, so all are asked for beforehand.
        put!(self.source, "{} early[{run}];", name(dtype));
        let (forms, _) = self.open_staged(&staging, origin);
        let value = self.load(0, &forms);
        put!(self.source, "early[n] = {};", value.term());
        (0..2).for_each(|_| put!(self.source, "}}"));
        let (_, place) = self.open_staged(&staging, origin);
        put!(self.source, "{place} = early[n];");
        (0..2).for_each(|_| put!(self.source, "}}"));
        put!(self.source, "BARRIER;");
        staging
    }

    /// Each thread takes one run. It gives the run's total, or scans it and combines the scanned totals of those
    /// before with each result. To start from those would round at their size with every value.
    pub(super) fn scan(&mut self, reducer: &Reducer, staged_run: Option<usize>) {
        let ([inner, len, outer], [totals_only, run]) =
            ([0, 1, 2].map(|side| self.len(side)), [Setting::TotalsOnly, Setting::RunLen].map(|own| self.setting(own)));
        put!(self.source, "I runs = ({len} - 1) / {run} + 1, own = GROUP * {THREADS} + THREAD;");
        put!(self.source, "I number = own / {inner} % runs, row = own / {inner} / runs;");
        let (origin, dtype) = (self.origin(), reducer.identity.dtype);
        let staging = staged_run.map(|run| self.stage(reducer, run, &origin));
        let place = staging.as_ref().map(|own| Term::new(dtype, format!("{}[THREAD][n - number * {run}]", own.values)));
        put!(self.source, "if (row < {outer}) {{");
        let corner = self.walk(&origin, 0, &format!("own % {inner}"));
        let corner = self.walk(&corner, 2, "row");
        let [before, total, result, pending] = [(); 4].map(|()| Total::empty(self.source, reducer));
        put!(self.source, "if (number > 0 && !{totals_only}) {{");
        before.set(self.source, &Total::stored(reducer, &self.partials(), &format!("own - {inner}")));
        put!(self.source, "}}");
        put!(self.source, "for (I n = number * {run}; n < (number + 1) * {run} && n < {len}; n++) {{");
        let forms = self.walk(&corner, 1, "n");
        let value = place.clone().unwrap_or_else(|| self.load(0, &forms).term().clone());
        let compensates = Total::has_runs(reducer) && reducer.operator.adds();
        (if compensates { &pending } else { &total }).absorb(self.source, reducer, &[value], "n");
        if compensates {
            total.end_run(self.source, reducer, &pending);
        }
        put!(self.source, "if (!{totals_only}) {{");
        result.set(self.source, &total);
        put!(self.source, "if (number > 0) {{");
        result.set(self.source, &before);
        result.merge(self.source, reducer, &total);
        put!(self.source, "}}");
        match &place {
            Some(place) => put!(self.source, "{place} = {};", result.value),
            None => self.store_at(1, &forms, &result.value),
        }
        (0..2).for_each(|_| put!(self.source, "}}"));
        put!(self.source, "if ({totals_only}) {{");
        Total::stored(reducer, &self.partials(), "own").set(self.source, &total);
        (0..2).for_each(|_| put!(self.source, "}}"));
        let Some(staging) = staging else { return };
        put!(self.source, "BARRIER;");
        put!(self.source, "if (!{totals_only})");
        let (forms, place) = self.open_staged(&staging, &origin);
        self.store_at(1, &forms, &Term::new(dtype, place));
        (0..2).for_each(|_| put!(self.source, "}}"));
    }
}
