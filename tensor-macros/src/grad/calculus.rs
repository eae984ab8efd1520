//! The arithmetic of derivatives.
//!
//! The macros see no types, so a derivative has to compile whether an operand holds floats, integers or
//! `bool`s. Every derivative in a kernel therefore has one float type, and each value is converted to
//! that before it is used in one. The conversion is a call of a ufunc, since the type may have no name.
//!
//! The derivative of a part of a formula can be out of range where that of the whole is not. A formula in which
//! that can happen carries its derivatives as extended-range numbers, which have a separate exponent.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use proc_macro2::{Ident, Span};
use quote::format_ident;
use syn::{Lit, Path};

use super::product::{Product, extend};
use crate::check::build::{binary, method};
use crate::check::model::intern;
use crate::check::tree::{Expr, Local, Op};
use crate::syntax::tokens::{generated, text};

/// The ufuncs of the library that derivatives call.
const HELPERS: [&str; 8] =
    ["like", "chain", "quotient", "chain3", "chain_over", "extended_product", "sech_squared", "digamma"];

#[derive(Clone)]
pub enum Factor {
    /// A value of the kernel, in its own type.
    Primal(Expr),
    /// A value in the type of derivatives, or a tuple of them.
    Ready(Expr),
    /// A ready value that is zero, or between a half and one in magnitude.
    Share(Expr),
    /// A ready value to divide by, whose reciprocal may be out of range.
    Divisor(Expr),
    /// An extended-range number, or a tuple of them.
    Extended(Expr),
}

/// A product, which stays apart so that a sum of it can be seen to be a contraction. `None` is zero.
pub type Tangent = Option<Vec<Factor>>;

impl Factor {
    pub fn expr(&self) -> &Expr {
        let (Self::Primal(expr) | Self::Ready(expr) | Self::Share(expr) | Self::Divisor(expr) | Self::Extended(expr)) =
            self;
        expr
    }

    /// The same for factors that are sure to be equal, and whether it divides.
    pub fn key(&self) -> Option<(String, bool)> {
        let value = match self.expr() {
            Expr { op: Op::Call(path), args, .. } if path.is_ident("__grad_like") => &args[0],
            value => value,
        };
        Some((value.key()?, matches!(self, Self::Divisor(_))))
    }

    pub fn expr_mut(&mut self) -> &mut Expr {
        let (Self::Primal(expr) | Self::Ready(expr) | Self::Share(expr) | Self::Divisor(expr) | Self::Extended(expr)) =
            self;
        expr
    }
}

pub struct Calculus {
    /// Any value in the type of derivatives.
    sample: Expr,
    /// The ufuncs whose derivatives are called.
    pub callees: RefCell<Vec<Path>>,
    /// The greatest number of a variable.
    pub locals: Cell<usize>,
    /// The variables that hold the running result of a reduction.
    pub totals: RefCell<BTreeSet<usize>>,
    /// The first argument's share of a tie, if a caller decides that.
    pub tie: Option<Expr>,
    /// Whether the formula at hand carries its derivatives in extended range, and whether it has proved to need that.
    pub extends: Cell<bool>,
    pub must_extend: Cell<bool>,
    /// Whether a derivative passes through a cast to `f64`.
    pub is_double: Cell<bool>,
    /// The helpers that have been called.
    pub helpers: RefCell<BTreeSet<&'static str>>,
}

pub fn alias(name: impl std::fmt::Display, at: Span) -> Ident {
    format_ident!("__grad_{name}", span = generated(at))
}

/// Whether a path is such a name for a helper, which is sure to be a ufunc.
pub fn is_helper(path: &Path) -> bool {
    let name = path.get_ident().map(Ident::to_string).unwrap_or_default();
    name.strip_prefix("__grad_").is_some_and(|own| HELPERS.contains(&own))
}

impl Calculus {
    pub fn new(sample: Expr, locals: usize) -> Self {
        let (callees, totals, extends, must_extend, is_double, helpers) = Default::default();
        Self { sample, callees, locals: Cell::new(locals), totals, tie: None, extends, must_extend, is_double, helpers }
    }

    pub fn local(&self) -> Local {
        let id = self.locals.get() + 1;
        self.locals.set(id);
        Local { id, name: format_ident!("__local{id}", span = Span::mixed_site()) }
    }

    /// The path of one of the library's ufuncs.
    pub fn path(&self, name: &str, span: Span) -> Path {
        self.helpers.borrow_mut().insert(HELPERS.iter().find(|own| **own == name).expect("it is a helper"));
        alias(name, span).into()
    }

    pub fn helper(&self, name: &str, args: impl Into<Vec<Expr>>) -> Expr {
        let args = args.into();
        let span = args[0].span;
        Expr::new(Op::Call(self.path(name, span)), args, span)
    }

    /// The share of a tie that goes to the first argument of a method or a call. In a reduction, that gets it all.
    pub fn tie(&self, of: &Expr) -> Expr {
        match of.args.first().is_some_and(|first| self.is_total(first)) {
            true => self.constant(1.0, of.span),
            false => self.tie.clone().unwrap_or_else(|| self.constant(0.5, of.span)),
        }
    }

    pub fn is_total(&self, expr: &Expr) -> bool {
        matches!(&expr.op, Op::Local(local) if self.totals.borrow().contains(&local.id))
    }

    /// A call of the ufunc that takes the arguments of `callee`, their derivatives and a [`tie`](Self::tie), and gives
    /// its derivative.
    pub fn derivative(&self, callee: &Path, args: Vec<Expr>, span: Span) -> Expr {
        self.must_extend.set(true);
        let n = intern(&mut self.callees.borrow_mut(), callee, |left, right| text(left) == text(right));
        Expr::new(Op::Call(alias(n, span).into()), args, span)
    }

    /// A value in the type of derivatives.
    pub fn like(&self, mut value: Expr) -> Expr {
        // Literals have lost the surroundings that gave them their type.
        if let Op::Literal(Lit::Int(whole)) = &value.op {
            return self.constant(whole.base10_parse().unwrap_or(f64::MAX), value.span);
        }
        if !value.any(|part| matches!(part.op, Op::Local(_) | Op::Capture(_) | Op::Call(_))) {
            value.rewrite(&mut |part| {
                if let Op::Generic(literal, None) = &part.op {
                    part.op = Op::Literal(literal.clone());
                }
            });
        }
        self.helper("like", [value, self.sample.clone()])
    }

    pub fn constant(&self, value: f64, span: Span) -> Expr {
        let literal = Expr::leaf(Op::Literal(Lit::new(proc_macro2::Literal::f64_suffixed(value.abs()))), span);
        let literal = if value < 0.0 { Expr::new(Op::Negate, [literal], span) } else { literal };
        self.helper("like", [literal, self.sample.clone()])
    }

    /// A product that is zero if any factor is, so that what has no effect adds no NaN.
    pub fn product(&self, factors: Vec<Factor>, span: Span) -> Expr {
        Product::new(self, factors, span).plain()
    }

    /// A derivative as one value, of the kind that the formula at hand carries.
    pub fn value(&self, tangent: Tangent, span: Span) -> Expr {
        let Some(factors) = tangent else {
            let zero = self.constant(0.0, span);
            return if self.extends.get() { extend(zero) } else { zero };
        };
        let product = Product::new(self, factors, span);
        if self.extends.get() {
            return product.in_extended_range();
        }
        self.must_extend.set(self.must_extend.get() || !product.is_in_range());
        product.plain()
    }

    /// The derivative that such a value stands for.
    pub fn carried(&self, value: Expr) -> Tangent {
        let is_extension = matches!(value.op, Op::Method(method) if method.name == "__extended");
        Some(match () {
            () if is_extension => return Some(Vec::from_iter(value.args.into_iter().flat_map(ready))),
            () if self.extends.get() => vec![Factor::Extended(value)],
            () => Vec::from_iter(ready(value)),
        })
    }

    pub fn sum(&self, terms: impl IntoIterator<Item = Tangent>, span: Span) -> Tangent {
        terms.into_iter().flatten().map(Some).reduce(|left, right| {
            let [left, right] = [left, right].map(|term| self.value(term, span));
            self.carried(if self.extends.get() { method("__plus", [left, right]) } else { binary(left, "+", right) })
        })?
    }
}

/// A ready value as a factor, unless it is one.
fn ready(value: Expr) -> Option<Factor> {
    (value.number() != Some(1.0)).then_some(Factor::Ready(value))
}
