//! Multiplies out the factors of a derivative, so that it overflows or underflows only if its true value does.
//!
//! Up to three factors can be put in a safe order. More are multiplied in extended range, which costs more.

use proc_macro2::Span;

use super::calculus::{Calculus, Factor};
use crate::check::build::{binary, method};
use crate::check::tree::{Expr, Op};

/// Literals are multiplied together while their product is within this factor of 1.
const MODERATE: f64 = 16.0;

/// An extended-range product is normalized after this many factors, each of which can double its significand.
const NORMALIZE_EVERY: usize = 16;

/// Factors, sorted by how they can leave the range of floats.
pub struct Product<'a> {
    calculus: &'a Calculus,
    span: Span,
    constant: f64,
    shares: Vec<Expr>,
    multipliers: Vec<Expr>,
    divisors: Vec<Expr>,
    extended: Vec<Expr>,
}

pub fn extend(value: Expr) -> Expr {
    method("__extended", [value])
}

impl<'a> Product<'a> {
    pub fn new(calculus: &'a Calculus, factors: Vec<Factor>, span: Span) -> Self {
        let (shares, multipliers, divisors, extended) = Default::default();
        let mut product = Self { calculus, span, constant: 1.0, shares, multipliers, divisors, extended };
        for factor in factors {
            let divides = matches!(factor, Factor::Divisor(_));
            let folded = factor.expr().number().map(|own| product.constant * if divides { own.recip() } else { own });
            match (folded.filter(|folded| (MODERATE.recip()..=MODERATE).contains(&folded.abs())), factor) {
                (Some(folded), _) => product.constant = folded,
                (_, Factor::Primal(value)) => product.multipliers.push(calculus.like(value)),
                (_, Factor::Ready(value)) => product.multipliers.push(value),
                (_, Factor::Share(value)) => product.shares.push(value),
                (_, Factor::Divisor(value)) => product.divisors.push(value),
                (_, Factor::Extended(value)) => product.extended.push(value),
            }
        }
        product
    }

    /// Whether it is in range whenever its factors are.
    pub fn is_in_range(&self) -> bool {
        let growing = self.multipliers.len() + usize::from(self.constant.abs() > 1.0);
        growing <= 1 && self.divisors.is_empty() && self.extended.is_empty()
    }

    /// The number of its factors that can have any size.
    pub fn unbounded(&self) -> usize {
        self.multipliers.len() + self.divisors.len() + self.extended.len()
    }

    /// Its value in the type of derivatives. A lone factor is given as it is, and may be a tuple.
    pub fn plain(self) -> Expr {
        let (calculus, span, is_late) = (self.calculus, self.span, self.constant.abs() > 1.0);
        if !self.extended.is_empty() || self.divisors.len() > 1 || self.multipliers.len() + self.divisors.len() > 3 {
            return method("__narrowed", [self.in_extended_range()]);
        }
        let scale = |value: Expr| match self.constant {
            1.0 => value,
            -1.0 => Expr::new(Op::Negate, [value], span),
            constant => binary(value, "*", calculus.constant(constant, span)),
        };
        let mut multipliers = self.multipliers.into_iter();
        let first = multipliers
            .next()
            .into_iter()
            .chain(self.shares)
            .reduce(|left, right| calculus.helper("chain", [left, right]));
        // What makes the product smaller goes first, and what makes it larger goes last.
        let (first, is_late) = match first {
            Some(first) => (if is_late { first } else { scale(first) }, is_late),
            None => (calculus.constant(self.constant, span), false),
        };
        let name = match (multipliers.len(), self.divisors.len()) {
            (0, 0) => return if is_late { scale(first) } else { first },
            (1, 0) => "chain",
            (0, _) => "quotient",
            (_, 0) => "chain3",
            _ => "chain_over",
        };
        let value = calculus.helper(name, Vec::from_iter([first].into_iter().chain(multipliers).chain(self.divisors)));
        if is_late { scale(value) } else { value }
    }

    /// Its value as an extended-range number. A lone factor that is one is given as it is, and may be a tuple.
    pub fn in_extended_range(self) -> Expr {
        let is_empty = self.extended.is_empty() && self.multipliers.is_empty() && self.shares.is_empty();
        let constant = (self.constant != 1.0 || is_empty).then(|| self.calculus.constant(self.constant, self.span));
        // Shares and a moderate constant stay in range together.
        let moderate =
            self.shares.into_iter().reduce(|left, right| self.calculus.helper("chain", [left, right])).into_iter();
        let moderate = moderate.chain(constant).reduce(|left, right| binary(left, "*", right));
        let mut multipliers = self.extended.into_iter().chain(self.multipliers.into_iter().chain(moderate).map(extend));
        let first = multipliers.next().expect("an empty product has a constant");
        let divisors = self.divisors.into_iter().map(|divisor| ("__over", extend(divisor)));
        let steps = multipliers.map(|multiplier| ("__times", multiplier)).chain(divisors);
        steps.enumerate().fold(first, |product, (n, (name, factor))| {
            let product = method(name, [product, factor]);
            if (n + 1).is_multiple_of(NORMALIZE_EVERY) { method("__normalized", [product]) } else { product }
        })
    }
}
