//! The running result of a reduction.

use super::body::apply;
use super::source::{Source, Term, put};
use super::types::name;
use super::values::Item;
use crate::base::DType;
use crate::driver::faults::FaultKind;
use crate::ir::formula::{Operator, Reducer};

/// A thread combines this many values before it adds them to its total, which keeps a long sum accurate.
pub(super) const RUN: usize = 128;

/// A value, and perhaps a tally. If the reduction finds a position, the tally is that, and is negative while there is
/// none. If it is a checked sum, the tally is how often the value has wrapped upwards, less how often downwards.
#[derive(Clone)]
pub(super) struct Total {
    pub value: Term,
    pub tally: Option<Term>,
}

impl Total {
    /// New variables that hold the result of reducing nothing.
    pub fn empty(source: &mut Source, reducer: &Reducer) -> Self {
        let identity = source.constant(reducer.identity);
        Self {
            value: source.bind(identity.dtype, identity),
            tally: reducer.has_tally().then(|| source.bind(DType::I64, -i32::from(reducer.finds))),
        }
    }

    /// The element `at` of new arrays of such, whose `len` elements the loop `each` goes through.
    pub fn array(source: &mut Source, reducer: &Reducer, stem: &str, len: usize, each: &str, at: &str) -> Self {
        let (arrays, empty) = ([stem.to_owned(), format!("{stem}_tallies")], Self::empty(source, reducer));
        for (array, term) in arrays.iter().zip([&empty.value].into_iter().chain(&empty.tally)) {
            put!(source, "{} {array}[{len}];", name(term.dtype));
            put!(source, "{each} {array}[{at}] = {term};");
        }
        Self::stored(reducer, &arrays, at)
    }

    /// New variables that hold the same.
    pub fn copy(&self, source: &mut Source) -> Self {
        let mut copy = |own: &Term| source.bind(own.dtype, own);
        Self { value: copy(&self.value), tally: self.tally.as_ref().map(copy) }
    }

    /// The elements at `at` of an array for values and one for tallies.
    pub fn stored(reducer: &Reducer, [values, tallies]: &[String; 2], at: &str) -> Self {
        let tally = reducer.has_tally().then(|| Term::new(DType::I64, format_args!("{tallies}[{at}]")));
        Self { value: Term::new(reducer.identity.dtype, format_args!("{values}[{at}]")), tally }
    }

    /// Local arrays with room for `count` such for each thread.
    pub fn per_thread(&self, source: &mut Source, count: usize) -> [String; 2] {
        let tallies = self.tally.as_ref().map(|own| source.per_thread("tallies", own.dtype, count));
        [source.per_thread("values", self.value.dtype, count), tallies.unwrap_or_default()]
    }

    /// What another thread of the warp has. Only CUDA has this.
    pub fn shuffled(&self, source: &mut Source, thread: &str) -> Self {
        let mut shuffle = |own: &Term| source.bind(own.dtype, format_args!("SHUFFLE({own}, {thread})"));
        Self { value: shuffle(&self.value), tally: self.tally.as_ref().map(shuffle) }
    }

    /// Whether values are better combined a [`RUN`] at a time. The others are exact, or have to be in order.
    pub fn has_runs(reducer: &Reducer) -> bool {
        !reducer.identity.dtype.is_integer()
            && (reducer.operator.adds() || matches!(reducer.operator, Operator::Ufunc(_)))
    }

    pub fn set(&self, source: &mut Source, other: &Self) {
        let pairs = [(&self.value, &other.value)].into_iter().chain(self.tally.iter().zip(&other.tally));
        pairs.for_each(|(place, value)| put!(source, "{place} = {value};"));
    }

    /// Takes in a later total.
    pub fn merge(&self, source: &mut Source, reducer: &Reducer, later: &Self) {
        if let (Some(best), Some(at), true) = (&self.tally, &later.tally, reducer.finds) {
            let method = if reducer.operator == Operator::Min { "min_wins" } else { "max_wins" };
            let wins = source.call(method, &[&later.value, at, &self.value, best]);
            return put!(source, "if ({wins}) {{ {} = {}; {best} = {at}; }}", self.value, later.value);
        }
        if let Some(carries) = &self.tally {
            let carry = source.call("carry", &[&self.value, &later.value]);
            put!(source, "{carries} += {carry} + {};", later.tally.as_ref().map_or("0", |own| &own.code));
        } else if reducer.checked {
            check(source, reducer.operator, &self.value, &later.value);
        }
        // The order of a reduction is unspecified, and so is which zero or which NaN it keeps.
        let combined = match (reducer.operator, self.value.dtype) {
            (Operator::Min, DType::F32) => source.call("either_minimum", &[&self.value, &later.value]),
            (Operator::Max, DType::F32) => source.call("either_maximum", &[&self.value, &later.value]),
            (operator, _) => combine(source, operator, &self.value, &later.value),
        };
        put!(source, "{} = {combined};", self.value);
    }

    /// Takes in a run, and starts the next. A sum's starts from what rounding took, as in Kahan's summation.
    pub fn end_run(&self, source: &mut Source, reducer: &Reducer, run: &Self) {
        let next = match reducer.operator.adds() {
            true => Self { value: source.call("residue", &[&self.value, &run.value]), tally: None },
            false => Self::empty(source, reducer),
        };
        self.merge(source, reducer, run);
        run.set(source, &next);
    }

    /// Takes in what a body gave at a position.
    pub fn absorb(&self, source: &mut Source, reducer: &Reducer, values: &[Term], position: &str) {
        let mut value = values[0].clone();
        if matches!(reducer.operator, Operator::Squares | Operator::Dot) {
            let other = &values[values.len() - 1];
            if !reducer.checked {
                let sum = source.call("accumulate", &[&value, other, &self.value]);
                return put!(source, "{} = {sum};", self.value);
            }
            check(source, Operator::Prod, &value, other);
            value = combine(source, Operator::Prod, &value, other);
        }
        let tally = reducer.finds.then(|| Term::new(DType::I64, position));
        self.merge(source, reducer, &Self { value, tally });
    }

    /// Raises a fault if a checked sum, which is complete, does not fit its type.
    pub fn check(&self, source: &mut Source, reducer: &Reducer) {
        if let Some(carries) = self.tally.as_ref().filter(|_| !reducer.finds) {
            source.raise_if(carries, FaultKind::TotalOverflow);
        }
    }
}

/// Raises a fault if combining two integers overflows.
pub(super) fn check(source: &mut Source, operator: Operator, earlier: &Term, later: &Term) {
    let method = match operator {
        Operator::Prod => "mul_overflows",
        Operator::Difference => "sub_overflows",
        _ => "add_overflows",
    };
    let overflows = source.call(method, &[earlier, later]);
    source.raise_if(overflows, FaultKind::TotalOverflow);
}

pub(super) fn combine(source: &mut Source, operator: Operator, earlier: &Term, later: &Term) -> Term {
    let method = match operator {
        Operator::Sum | Operator::Squares | Operator::Dot => "wrapping_add",
        Operator::Difference => "wrapping_sub",
        Operator::Prod => "wrapping_mul",
        Operator::Divide => "wrapping_div",
        Operator::Min => "minimum",
        Operator::Max => "maximum",
        Operator::Ufunc(callee) => {
            let parameters = [earlier, later].map(|term| Item::Scalar(source.bind(term.dtype, term)));
            return apply(source, &(callee.0)(), parameters.into(), &[]).pop().unwrap_or_else(|| earlier.clone());
        }
    };
    source.binary(method, earlier, later)
}
