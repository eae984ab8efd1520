//! Declares indices, and resolves their ranges: those with no end, with a step, and that depend on other indices.

use proc_macro2::{Ident, Span};
use syn::spanned::Spanned;
use syn::{Error, Lit};

use super::affine::Affine;
use super::build::{binary, exact, index, method};
use super::model::Range;
use super::resolver::{Binding, Resolver};
use super::tree::{Expr, Op};
use crate::syntax::clause::{Bounds, Declaration};
use crate::syntax::comprehension::peel;
use crate::syntax::tokens::{RUN, text};

/// The most indices in one statement.
pub const MAX_INDICES: usize = 60;

/// A range as it was written. Its end is excluded.
pub struct Interval {
    start: Expr,
    end: Option<Expr>,
    step: Option<Expr>,
    /// Whether the steps are counted down from the end.
    descends: bool,
}

/// The value of an integer literal, which may be negated.
fn literal(expr: &syn::Expr) -> Option<i64> {
    match peel(expr) {
        syn::Expr::Lit(syn::ExprLit { lit: Lit::Int(value), .. }) if !value.suffix().starts_with('f') => {
            value.base10_parse().ok()
        }
        syn::Expr::Unary(syn::ExprUnary { op: syn::UnOp::Neg(_), expr, .. }) => literal(expr)?.checked_neg(),
        _ => None,
    }
}

/// The affine functions that a bound is the `extreme` of, each of which is a looser bound.
pub fn candidates<'a>(bound: &'a Expr, extreme: &str) -> Vec<&'a Expr> {
    match &bound.op {
        _ if Affine::of(bound).is_some() => vec![bound],
        Op::Method(own) if own.name == extreme => bound.args.iter().flat_map(|arg| candidates(arg, extreme)).collect(),
        _ => Vec::new(),
    }
}

fn difference(end: &Expr, start: &Expr) -> Expr {
    exact(end.clone(), "-", start.clone())
}

impl Interval {
    fn is_fixed(&self) -> bool {
        self.start.is_fixed() && self.end.as_ref().is_none_or(Expr::is_fixed)
    }

    /// The value that a counter of its steps stands for.
    fn value(&self, counter: Expr) -> Expr {
        let steps = self.step.clone().map_or(counter.clone(), |step| exact(step, "*", counter));
        match (&self.end, self.descends) {
            (Some(end), true) => exact(exact(end.clone(), "-", Expr::integer(1, end.span)), "-", steps),
            _ => exact(self.start.clone(), "+", steps),
        }
    }

    /// The number of its steps. A step that is not positive divides by zero.
    fn count(&self) -> Option<Expr> {
        let (len, step) = (difference(self.end.as_ref()?, &self.start), self.step.clone()?);
        let [zero, one] = [0, 1].map(|value| Expr::integer(value, step.span));
        let divisor = if step.constant().is_some() { step.clone() } else { method("max", [step.clone(), zero]) };
        Some(exact(exact(len, "+", exact(step, "-", one)), "/", divisor))
    }

    /// Whether a value is between its ends.
    fn contains(&self, value: &Expr) -> Expr {
        let above = binary(value.clone(), ">=", self.start.clone());
        self.end.clone().map_or(above.clone(), |end| above.and(binary(value.clone(), "<", end)))
    }
}

impl Resolver {
    /// Brings an index into scope, with no range yet.
    pub fn declare_index(&mut self, name: &Ident, first: usize) -> usize {
        // A reduction over `...` may be inside a statement over it.
        if matches!(self.lookup(name), Some(Binding::Index(_))) && name != RUN {
            self.fail(name, format!("`{name}` is an index here already: give this one another name"));
        } else if self.model.indices.len() == first + MAX_INDICES {
            self.fail(name, format!("a statement has at most {MAX_INDICES} indices"));
        }
        let index = self.model.index(name.clone(), Range::Inferred);
        self.scope.push((name.clone(), Binding::Index(index)));
        index
    }

    /// The range of a declaration, if it has one. Only one that `is_ordered` can be reversed.
    pub fn interval(&mut self, declaration: &Declaration, is_ordered: bool) -> Option<Interval> {
        let (Bounds { start, end, inclusive, step, reversed }, name) = (declaration.range.as_ref()?, &declaration.name);
        if name == RUN {
            self.fail(start, "`...` stands for whole axes, so it takes no range");
            return None;
        }
        if let (Some(first @ 0..), Some(last @ ..0)) = (literal(start), end.as_ref().and_then(literal)) {
            let dots = if *inclusive { "..=" } else { ".." };
            let message = format!(
                "`{first}{dots}{last}` is empty: unlike in `s![]`, a negative bound does not count from the end. \
                With `n` as the axis's length, write `for {name} in {first}{dots}n - {}`",
                last.unsigned_abs()
            );
            self.fail(end, message);
        }
        let descends = matches!(reversed, Some((_, true)));
        match reversed {
            Some((word, _)) if !is_ordered => {
                _ = self.fail(word, "only the indices of `scan` have an order to reverse")
            }
            Some((word, true)) if end.is_none() => {
                _ = self.fail(word, "these steps are counted from the end: state that")
            }
            _ => {}
        }
        let mut resolve = |bound: &syn::Expr| match literal(bound) {
            Some(value) => Expr::integer(value, bound.span()),
            None => self.position(bound, true),
        };
        let (start, end, step) = (resolve(start), end.as_ref().map(&mut resolve), step.as_ref().map(resolve));
        if let Some(step) = step.as_ref().filter(|own| !own.is_fixed() || own.constant().is_some_and(|own| own < 1)) {
            self.report(Error::new(step.span, "a step is positive, and depends on no index"));
        }
        let end = end.map(|end| if *inclusive { exact(end.clone(), "+", Expr::integer(1, end.span)) } else { end });
        Some(Interval { start, end, step, descends })
    }

    /// Gives an index a range that depends on no other.
    fn fix(&mut self, own: usize, interval: Interval) {
        let span = self.model.indices[own].name.span();
        if interval.step.is_some() {
            self.model.indices[own].value = Some(interval.value(index(own, span)));
        }
        self.model.indices[own].range = match (interval.count(), interval.end) {
            (Some(count), _) => Range::Given(Expr::integer(0, span), count),
            (None, Some(end)) => Range::Given(interval.start, end),
            (None, None) if interval.step.is_some() || interval.start.constant() == Some(0) => Range::Inferred,
            (None, None) => Range::From(interval.start),
        };
    }

    /// A value that an affine function is never below, if the text shows one.
    fn lowest(&self, bound: &Expr) -> Option<Expr> {
        let Affine { terms, offset } = Affine::of(bound)?;
        terms.into_iter().try_fold(offset, |sum, (own, coefficient)| {
            let range = &self.model.indices[own].range;
            (coefficient.constant()? > 0 && !matches!(range, Range::Varying)).then_some(())?;
            let term = range.start().map(|start| exact(coefficient, "*", start.clone()));
            Some(Affine::of(&term.map_or(sum.clone(), |term| exact(sum, "+", term)))?.offset)
        })
    }

    /// Gives an index whose start varies, and whose end is inferred, its whole range. Gives the filter that it needs.
    fn open(&mut self, own: usize, interval: Interval, span: Span) -> Expr {
        if let Some(step) = &interval.step {
            self.report(Error::new(step.span, "a range with a step and a varying start needs its end"));
        }
        let (filter, start) = (interval.contains(&index(own, span)), self.lowest(&interval.start));
        self.fix(own, Interval { start: start.unwrap_or(Expr::integer(0, span)), step: None, ..interval });
        filter
    }

    /// Gives a reduction's index its range. Gives the filter that it needs, and its ends if those vary.
    pub fn reduced_range(&mut self, own: usize, interval: Interval) -> (Expr, Option<[Expr; 2]>) {
        let span = self.model.indices[own].name.span();
        let ends = match (interval.count(), &interval.end) {
            _ if interval.is_fixed() => {
                self.fix(own, interval);
                return (Expr::truth(span), None);
            }
            (_, None) => return (self.open(own, interval, span), None),
            (Some(count), _) => {
                self.model.indices[own].value = Some(interval.value(index(own, span)));
                [Expr::integer(0, span), count]
            }
            (None, Some(end)) => [interval.start.clone(), end.clone()],
        };
        self.model.indices[own].range = Range::Varying;
        (Expr::truth(span), Some(ends))
    }

    /// Gives a statement's index its range, or if that varies, a hull. Gives the filter that cuts the range from that.
    pub fn statement_range(&mut self, own: usize, interval: Interval, may_vary: bool) -> Expr {
        let (name, span) = (text(&self.model.indices[own].name), self.model.indices[own].name.span());
        let ends = || [&interval.start].into_iter().chain(&interval.end);
        let Some(bound) = ends().find(|bound| !bound.is_fixed()) else {
            self.fix(own, interval);
            return Expr::truth(span);
        };
        let problem = match ends().flat_map(Expr::indices).max() {
            Some(last) if ends().any(|end| end.indices().contains(&own)) && last >= own => Error::new(
                span,
                format!("`{name}` is both an index and a Rust value in this statement: rename the index"),
            ),
            _ if !may_vary => Error::new(
                bound.span,
                "a new tensor, and a `scan` group, have fixed ranges: use `if` on the right, or write to an existing \
                tensor",
            ),
            Some(last) if last > own => {
                Error::new(bound.span, format!("declare `{name}` after the indices that its range depends on"))
            }
            _ if interval.end.is_none() => return self.open(own, interval, span),
            _ => match self.hull(own, &interval, span) {
                Some(filter) => return filter,
                None => Error::new(
                    bound.span,
                    "the ends of a write's range are sums of multiples of earlier indices, or a `min` or `max` of those: for \
                    any other, give it a fixed range and a filter, or compute the position from an index that counts",
                ),
            },
        };
        self.report(problem);
        Expr::truth(span)
    }

    /// A band is counted from its start. Any other range keeps its values, so that bare subscripts stay bare.
    fn hull(&mut self, own: usize, interval: &Interval, span: Span) -> Option<Expr> {
        let (counter, whole_end) = (index(own, span), interval.end.as_ref()?);
        let (starts, ends) = match interval.step {
            Some(_) => (candidates(&interval.start, ""), candidates(whole_end, "")),
            None => (candidates(&interval.start, "max"), candidates(whole_end, "min")),
        };
        let width = |&(start, end): &(&Expr, &Expr)| {
            Affine::of(&difference(end, start)).filter(|len| len.terms.is_empty()).map(|len| len.offset)
        };
        let pairs = starts.iter().flat_map(|&start| ends.iter().map(move |&end| (start, end)));
        let (start, end) = pairs.min_by_key(|pair| (width(pair).is_none() || pair.0.is_fixed(), !pair.1.is_fixed()))?;
        let (width, lowest) = (width(&(start, end)), self.lowest(start).filter(|_| interval.step.is_none()));
        let (range, value) = match (width.clone().filter(|_| !start.is_fixed()), lowest) {
            (None, Some(lowest)) if end.is_fixed() => (Range::Given(lowest, end.clone()), None),
            (None, Some(lowest)) if lowest.constant().is_some_and(|own| own >= 0) => (Range::Hull(end.clone()), None),
            _ => {
                let loose =
                    Interval { start: start.clone(), end: Some(end.clone()), step: interval.step.clone(), ..*interval };
                let band = width.clone().map(|width| Range::Given(Expr::integer(0, span), width));
                (band.unwrap_or_else(|| Range::Hull(difference(end, start))), Some(loose.value(counter.clone())))
            }
        };
        let is_exact = width.is_some()
            && interval.step.is_none()
            && std::ptr::eq(start, &interval.start)
            && std::ptr::eq(end, whole_end);
        (self.model.indices[own].range, self.model.indices[own].value) = (range, value.clone());
        Some(if is_exact { Expr::truth(span) } else { interval.contains(&value.unwrap_or(counter)) })
    }
}
