//! Kernels that combine values along some axes: in a group, and in tiles.

use super::source::{Term, put};
use super::step::{Forms, Stepper};
use super::total::{RUN, Total};
use super::types::name;
use super::values::Item;
use crate::base::DType;
use crate::driver::THREADS;
use crate::ir::formula::Reducer;
use crate::plan::device::recipe::{PER_THREAD, Setting, TILE};

/// The threads that share a result meet this many at a time.
const MEETING: usize = THREADS.isqrt();
/// The side of the square of results that one thread of a tile keeps in registers.
const BLOCK: usize = TILE / THREADS.isqrt();

impl Stepper<'_> {
    /// The result of a reduction that finds a position.
    pub(super) fn position_found(&self, reducer: &Reducer, total: &Total) -> Option<Term> {
        let at = total.tally.as_ref().filter(|_| reducer.finds)?;
        Some(Term::new(DType::I64, format_args!("({} + {at})", self.long_setting(Setting::Start))))
    }

    /// Stores a reduction's value, or if `adds`, combines it with what is there.
    fn finish(&mut self, reducer: &Reducer, forms: &Forms, total: &Total, adds: &str) {
        let port = self.outputs().start;
        let address = self.locate(port, forms);
        if let Some(found) = self.position_found(reducer, total) {
            return self.store(port, &address, &found);
        }
        put!(self.source, "if ({adds}) {{");
        let old = Total { value: self.load_at(port, &address), tally: None };
        total.merge(self.source, reducer, &old);
        put!(self.source, "}}");
        total.check(self.source, reducer);
        self.store(port, &address, &total.value);
    }

    /// A few threads share each result, and meet in local memory. A long reduction is cut into parts, and a
    /// second launch of the same kernel combines those.
    pub(super) fn reduce(&mut self, reducer: &Reducer) {
        let (results, count, dtype) = (self.len(0), self.len(1), reducer.identity.dtype);
        let [shift, neighbours, parts, part_len, waiting, adds] = [
            Setting::LogThreads,
            Setting::Neighbours,
            Setting::Parts,
            Setting::PartLen,
            Setting::Partials,
            Setting::Accumulates,
        ]
        .map(|own| self.setting(own));
        put!(self.source, "I lanes = 1 << {shift}, width = {THREADS} >> {shift}, apart = {neighbours} ? 1 : width;");
        put!(self.source, "I lane = {neighbours} ? THREAD & (lanes - 1) : THREAD / width;");
        put!(self.source, "I column = {neighbours} ? THREAD >> {shift} : THREAD & (width - 1);");
        put!(self.source, "I tile = {};", if self.around.is_empty() { "GROUP" } else { "0" });
        put!(self.source, "I part = tile % {parts}, result = tile / {parts} * width + column;");
        let (origin, total) = (self.origin(), Total::empty(self.source, reducer));
        put!(self.source, "if (result < {results}) {{");
        put!(self.source, "for (I n = lane; n < {waiting}; n += lanes) {{");
        total.merge(
            self.source,
            reducer,
            &Total::stored(reducer, &self.partials(), &format!("n * {results} + result")),
        );
        put!(self.source, "}}");
        let corner = self.walk(&origin, 0, "result");
        put!(self.source, "I end = {count} - part * {part_len} < {part_len} ? {count} : (part + 1) * {part_len};");
        let run = Total::has_runs(reducer).then(|| Total::empty(self.source, reducer));
        put!(self.source, "for (I first = part * {part_len} + lane; first < end; first += lanes * {RUN}) {{");
        put!(self.source, "I stop = end - first < lanes * {RUN} ? end : first + lanes * {RUN};");
        put!(self.source, "for (I batch = first; batch < stop; batch += lanes * {PER_THREAD}) {{");
        let (_, parameters) = self.open_batch(&corner, 1, ["batch", "lanes", "stop"]);
        let values = self.evaluate(parameters, [dtype]);
        run.as_ref().unwrap_or(&total).absorb(self.source, reducer, &values, "position");
        (0..2).for_each(|_| put!(self.source, "}}"));
        run.inspect(|run| total.end_run(self.source, reducer, run));
        (0..2).for_each(|_| put!(self.source, "}}"));

        let shared = total.per_thread(self.source);
        let own = Total::stored(reducer, &shared, "THREAD");
        own.set(self.source, &total);
        // Two rounds, and no loop of them: PoCL's time to compile grows exponentially with barriers that may be skipped.
        for (gap, end) in [(MEETING, "lanes".to_owned()), (1, format!("lanes && n < {MEETING}"))] {
            put!(self.source, "BARRIER;");
            put!(self.source, "if (lane < {gap}) {{");
            put!(self.source, "UNROLL_BY_4 for (I n = {gap}; n < {end}; n += {gap}) {{");
            total.merge(self.source, reducer, &Total::stored(reducer, &shared, "THREAD + n * apart"));
            put!(self.source, "}}");
            own.set(self.source, &total);
            put!(self.source, "}}");
        }
        put!(self.source, "if (lane == 0 && result < {results} && {parts} > 1) {{");
        Total::stored(reducer, &self.partials(), &format!("part * {results} + result")).set(self.source, &own);
        put!(self.source, "}} else if (lane == 0 && result < {results}) {{");
        let corner = self.walk(&origin, 0, "result");
        self.finish(reducer, &corner, &total, &adds);
        put!(self.source, "}}");
    }

    /// A group takes a square of results. It brings `depth` steps of each operand into local memory at a time.
    pub(super) fn tile(&mut self, reducer: &Reducer, wide: u64, depth: usize) {
        let ([rows, lanes, steps], dtype) = ([0, 1, 2].map(|side| self.len(side)), reducer.identity.dtype);
        put!(self.source, "I across = ({lanes} + {TILE} - 1) / {TILE}, down = ({rows} + {TILE} - 1) / {TILE};");
        put!(self.source, "I first0 = GROUP / across % down * {TILE}, first1 = GROUP % across * {TILE};");
        put!(
            self.source,
            "I own0 = THREAD / ({TILE} / {BLOCK}) * {BLOCK}, own1 = THREAD % ({TILE} / {BLOCK}) * {BLOCK};"
        );
        let origin = self.origin();
        let corner = self.walk(&origin, 3, "GROUP / across / down");
        let each = format!("UNROLL for (I n0 = 0; n0 < {BLOCK}; n0++) UNROLL for (I n1 = 0; n1 < {BLOCK}; n1++)");
        let mut square = |stem: &str| {
            let (arrays, empty) = ([stem.to_owned(), format!("{stem}_tallies")], Total::empty(self.source, reducer));
            for (array, term) in arrays.iter().zip([&empty.value].into_iter().chain(&empty.tally)) {
                put!(self.source, "{} {array}[{BLOCK} * {BLOCK}];", name(term.dtype));
                put!(self.source, "{each} {array}[n0 * {BLOCK} + n1] = {term};");
            }
            Total::stored(reducer, &arrays, &format!("n0 * {BLOCK} + n1"))
        };
        let (total, run) = (square("totals"), Total::has_runs(reducer).then(|| square("runs")));

        // Each operand's side, type and panel.
        let panels: Vec<_> = (0..self.outputs().start)
            .map(|port| {
                let value = self.element(port).map_or(DType::I64, |element| element.value);
                (
                    (wide >> port & 1) as usize,
                    value,
                    self.source.local(value, format_args!("[{depth}][{TILE} + {BLOCK}]")),
                )
            })
            .collect();
        put!(self.source, "I done = 0;");
        put!(self.source, "do {{");
        put!(self.source, "I count = {steps} - done < {depth} ? {steps} - done : {depth};");
        for (side, len) in [&rows, &lanes].into_iter().enumerate() {
            let along = self.setting([Setting::NarrowAlongSteps, Setting::WideAlongSteps][side]);
            put!(self.source, "UNROLL for (I taken = 0; taken < {depth} * {TILE}; taken += {THREADS}) {{");
            put!(self.source, "I n = taken + THREAD;");
            put!(self.source, "I step = {along} ? n % {depth} : n / {TILE}, x = {along} ? n / {depth} : n % {TILE};");
            put!(self.source, "if (n < {depth} * {TILE} && step < count) {{");
            // Past the end, the last position is repeated, so that the body sees only values that it would have.
            let forms = self.walk(&corner, side, &format!("first{side} + x < {len} ? first{side} + x : {len} - 1"));
            let forms = self.walk(&forms, 2, "done + step");
            for (port, (_, _, panel)) in panels.iter().enumerate().filter(|(_, panel)| panel.0 == side) {
                let value = self.load(port, &forms);
                put!(self.source, "{panel}[step][x] = {};", value.term());
            }
            (0..2).for_each(|_| put!(self.source, "}}"));
        }
        put!(self.source, "BARRIER;");
        put!(self.source, "UNROLL_BY_4 for (I step = 0; step < count; step++) {each} {{");
        let parameters = panels
            .iter()
            .map(|(side, value, panel)| {
                Item::Scalar(self.source.bind(*value, format_args!("{panel}[step][own{side} + n{side}]")))
            })
            .collect();
        let values = self.evaluate(parameters, [dtype]);
        run.as_ref().unwrap_or(&total).absorb(self.source, reducer, &values, "0");
        put!(self.source, "}}");
        if let Some(run) = &run {
            put!(self.source, "if ((done + {depth}) % {RUN} == 0 || done + {depth} >= {steps}) {each} {{");
            total.end_run(self.source, reducer, run);
            put!(self.source, "}}");
        }
        put!(self.source, "BARRIER;");
        put!(self.source, "}} while ((done += {depth}) < {steps});");

        put!(self.source, "{each} if (first0 + own0 + n0 < {rows} && first1 + own1 + n1 < {lanes}) {{");
        let forms = self.walk(&corner, 0, "first0 + own0 + n0");
        let forms = self.walk(&forms, 1, "first1 + own1 + n1");
        self.finish(reducer, &forms, &total, &self.setting(Setting::Accumulates));
        put!(self.source, "}}");
    }
}
