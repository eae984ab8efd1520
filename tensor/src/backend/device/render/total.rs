//! The running result of a reduction.

use super::body::apply;
use super::source::{Source, Term, put};
use super::values::Item;
use crate::base::DType;
use crate::base::formula::{Operator, Reducer};

/// A value, and if the reduction finds one, its position, which is negative while there is none.
#[derive(Clone)]
pub(super) struct Total {
    pub value: Term,
    pub position: Option<Term>,
}

impl Total {
    /// New variables that hold the result of reducing nothing.
    pub fn empty(source: &mut Source, reducer: &Reducer) -> Self {
        let identity = source.constant(reducer.identity);
        Self {
            value: source.bind(identity.dtype, identity),
            position: reducer.finds.then(|| source.bind(DType::I64, -1)),
        }
    }

    /// The elements at `at` of an array for values and one for positions.
    pub fn stored(reducer: &Reducer, [values, positions]: &[String; 2], at: &str) -> Self {
        let position = reducer.finds.then(|| Term::new(DType::I64, format_args!("{positions}[{at}]")));
        Self { value: Term::new(reducer.identity.dtype, format_args!("{values}[{at}]")), position }
    }

    pub fn set(&self, source: &mut Source, other: &Self) {
        let pairs = [(&self.value, &other.value)].into_iter().chain(self.position.iter().zip(&other.position));
        pairs.for_each(|(place, value)| put!(source, "{place} = {value};"));
    }

    /// Takes in a later total.
    pub fn merge(&self, source: &mut Source, reducer: &Reducer, later: &Self) {
        let (Some(best), Some(at)) = (&self.position, &later.position) else {
            let combined = combine(source, reducer.operator, &self.value, &later.value);
            return put!(source, "{} = {combined};", self.value);
        };
        let method = if reducer.operator == Operator::Min { "min_wins" } else { "max_wins" };
        let wins = source.call(method, &[&later.value, at, &self.value, best]);
        put!(source, "if ({wins}) {{ {} = {}; {best} = {at}; }}", self.value, later.value);
    }

    /// Takes in what a body gave at a position.
    pub fn absorb(&self, source: &mut Source, reducer: &Reducer, values: &[Term], position: &str) {
        if matches!(reducer.operator, Operator::Squares | Operator::Dot) {
            let sum = source.call("accumulate", &[&values[0], &values[values.len() - 1], &self.value]);
            return put!(source, "{} = {sum};", self.value);
        }
        let position = reducer.finds.then(|| Term::new(DType::I64, position));
        self.merge(source, reducer, &Self { value: values[0].clone(), position });
    }
}

pub(super) fn combine(source: &mut Source, operator: Operator, earlier: &Term, later: &Term) -> Term {
    let method = match operator {
        Operator::Sum | Operator::Squares | Operator::Dot => "wrapping_add",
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
