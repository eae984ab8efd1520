//! Kernels that combine values along some axes: in a group, and in tiles.

use super::source::{Term, put};
use super::step::{Forms, Stepper};
use super::total::{RUN, Total};
use super::values::Item;
use crate::base::DType;
use crate::driver::THREADS;
use crate::ir::formula::Reducer;
use crate::plan::device::recipe::{PER_THREAD, Setting, TILE, Vectors};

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

    /// How many of its ports the body reads.
    fn sources(&self) -> usize {
        self.outputs().start - self.step.pointwise.as_ref().map_or(0, |own| own.inputs)
    }

    /// Stores a reduction's value or what its epilogue makes of that, or if `adds`, combines it with what is there.
    fn finish(&mut self, reducer: &Reducer, forms: &Forms, total: &Total, adds: &str) {
        if let Some(pointwise) = &self.step.pointwise {
            total.check(self.source, reducer);
            let value = self.position_found(reducer, total).unwrap_or_else(|| total.value.clone());
            let inputs = Vec::from_iter((self.sources()..self.outputs().start).map(|port| self.load(port, forms)));
            let values = self.pointwise(pointwise, &value, &inputs);
            return self.outputs().zip(&values).for_each(|(port, value)| self.store_at(port, forms, value));
        }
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

    /// A few threads share each result, or each vector of results, and meet in local memory. A long reduction is cut
    /// into parts, and a second launch of the same kernel combines those.
    pub(super) fn reduce(&mut self, reducer: &Reducer, vectors: Option<Vectors>) {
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
        // A thread's results, and the terms that each gets from a position.
        let [members, terms] =
            [true, false].map(|is_kept| vectors.filter(|own| own.is_kept == is_kept).map_or(1, |own| own.width));
        let each = format!("UNROLL for (I member = 0; member < {members}; member++)");
        let (open_each, member) = if members > 1 { (format!("{each} {{"), "member") } else { ("{".to_owned(), "0") };
        let partials = self.partials();
        let partial = |part: &str| {
            Total::stored(reducer, &partials, &format!("({part} * {results} + result) * {members} + {member}"))
        };
        put!(self.source, "I lanes = 1 << {shift}, width = {THREADS} >> {shift}, apart = {neighbours} ? 1 : width;");
        put!(self.source, "I lane = {neighbours} ? THREAD & (lanes - 1) : THREAD / width;");
        put!(self.source, "I column = {neighbours} ? THREAD >> {shift} : THREAD & (width - 1);");
        put!(self.source, "I tile = {};", if self.around.is_empty() { "GROUP" } else { "0" });
        put!(self.source, "I part = tile % {parts}, result = tile / {parts} * width + column;");
        let origin = self.origin();
        let mut empty = |stem: &str| match members {
            1 => Total::empty(self.source, reducer),
            _ => Total::array(self.source, reducer, stem, members, &each, member),
        };
        let (total, run) = (empty("sums"), Total::has_runs(reducer).then(|| empty("runs")));
        put!(self.source, "if (result < {results}) {{");
        put!(self.source, "for (I n = lane; n < {waiting}; n += lanes) {open_each}");
        total.merge(self.source, reducer, &partial("n"));
        put!(self.source, "}}");
        let (corner, len) = (self.walk(&origin, 0, "result"), RUN / terms);
        put!(self.source, "I end = {count} - part * {part_len} < {part_len} ? {count} : (part + 1) * {part_len};");
        put!(self.source, "for (I first = part * {part_len} + lane; first < end; first += lanes * {len}) {{");
        put!(self.source, "I stop = end - first < lanes * {len} ? end : first + lanes * {len};");
        put!(self.source, "for (I batch = first; batch < stop; batch += lanes * {PER_THREAD}) {{");
        let (_, parameters) = self.open_batch(&corner, 1, ["batch", "lanes", "stop"], self.sources(), vectors);
        let values = self.evaluate(parameters, [dtype]);
        let position = if terms > 1 { format!("(position * {terms} + member)") } else { "position".to_owned() };
        run.as_ref().unwrap_or(&total).absorb(self.source, reducer, &values, &position);
        (0..2 + usize::from(vectors.is_some())).for_each(|_| put!(self.source, "}}"));
        if let Some(run) = &run {
            self.source.line(&open_each);
            total.end_run(self.source, reducer, run);
            put!(self.source, "}}");
        }
        (0..2).for_each(|_| put!(self.source, "}}"));

        let shared = total.per_thread(self.source, members);
        let of = |thread: &str| Total::stored(reducer, &shared, &format!("{member} * {THREADS} + {thread}"));
        self.source.line(&open_each);
        of("THREAD").set(self.source, &total);
        put!(self.source, "}}");
        // Two rounds, and no loop of them: PoCL's time to compile grows exponentially with barriers that may be skipped.
        for (gap, end) in [(MEETING, "lanes".to_owned()), (1, format!("lanes && n < {MEETING}"))] {
            put!(self.source, "BARRIER;");
            put!(self.source, "if (lane < {gap}) {open_each}");
            put!(
                self.source,
                "{}for (I n = {gap}; n < {end}; n += {gap}) {{",
                if members > 1 { "ROLLED " } else { "UNROLL_BY_4 " }
            );
            total.merge(self.source, reducer, &of("THREAD + n * apart"));
            put!(self.source, "}}");
            of("THREAD").set(self.source, &total);
            put!(self.source, "}}");
        }
        put!(
            self.source,
            "if (lane == 0 && result < {results}) ROLLED for (I member = 0; member < {members}; member++) {{"
        );
        let total = of("THREAD").copy(self.source);
        put!(self.source, "if ({parts} > 1) {{");
        partial("part").set(self.source, &total);
        put!(self.source, "}} else {{");
        let mut forms = self.walk(&origin, 0, "result");
        if members > 1 {
            forms = self.walk(&forms, 2, "member");
        }
        self.finish(reducer, &forms, &total, &adds);
        (0..2).for_each(|_| put!(self.source, "}}"));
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
        let mut square =
            |stem: &str| Total::array(self.source, reducer, stem, BLOCK * BLOCK, &each, &format!("n0 * {BLOCK} + n1"));
        let (total, run) = (square("totals"), Total::has_runs(reducer).then(|| square("runs")));

        // Each operand's side, type and panel.
        let panels: Vec<_> = (0..self.sources())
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
