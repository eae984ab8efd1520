//! The arithmetic of derivatives.
//!
//! The macros see no types, so a derivative has to compile whether an operand holds floats, integers or
//! `bool`s. Every derivative in a kernel therefore has one float type, and each value is converted to
//! that before it is used in one. The conversion is a call of a ufunc, since the type may have no name.

use std::cell::{Cell, RefCell};

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Lit, Path};

use super::build::binary;
use crate::check::tree::{Expr, Local, Op};
use crate::syntax::tokens::{generated, text};

/// The ufuncs of the library that derivatives call.
const HELPERS: [&str; 3] = ["like", "chain", "digamma"];

#[derive(Clone)]
pub enum Factor {
    /// A value of the kernel, in its own type.
    Primal(Expr),
    /// A value in the type of derivatives, or a tuple of them.
    Ready(Expr),
}

/// A product, which stays apart so that a sum of it can be seen to be a contraction. `None` is zero.
pub type Tangent = Option<Vec<Factor>>;

impl Factor {
    pub fn expr(&self) -> &Expr {
        let (Self::Primal(expr) | Self::Ready(expr)) = self;
        expr
    }

    pub fn expr_mut(&mut self) -> &mut Expr {
        let (Self::Primal(expr) | Self::Ready(expr)) = self;
        expr
    }
}

pub struct Calculus {
    /// Any value in the type of derivatives.
    model: Expr,
    /// The ufuncs whose derivatives are called.
    callees: RefCell<Vec<Path>>,
    /// The greatest number of a variable.
    pub locals: Cell<usize>,
}

fn alias(name: impl std::fmt::Display, at: Span) -> Ident {
    format_ident!("__grad_{name}", span = generated(at))
}

impl Calculus {
    pub fn new(model: Expr, locals: usize) -> Self {
        Self { model, callees: RefCell::default(), locals: Cell::new(locals) }
    }

    pub fn local(&self) -> Local {
        let id = self.locals.get() + 1;
        self.locals.set(id);
        Local { id, name: format_ident!("__local{id}", span = Span::mixed_site()) }
    }

    pub fn helper(&self, name: &str, args: impl Into<Vec<Expr>>) -> Expr {
        let args = args.into();
        let span = args[0].span;
        Expr::new(Op::Call(alias(name, span).into()), args, span)
    }

    /// A call of the ufunc that takes the arguments of `callee`, then their derivatives, and gives its derivative.
    pub fn derivative(&self, callee: &Path, args: Vec<Expr>, span: Span) -> Expr {
        let mut callees = self.callees.borrow_mut();
        let n = callees.iter().position(|other| text(other) == text(callee)).unwrap_or_else(|| {
            callees.push(callee.clone());
            callees.len() - 1
        });
        Expr::new(Op::Call(alias(n, span).into()), args, span)
    }

    /// Names the ufuncs that have been called. Their own paths are ones that `use` cannot take.
    pub fn aliases(&self, library: &TokenTree) -> TokenStream {
        let allow = quote!(#[allow(dead_code, non_camel_case_types)]);
        let helpers = HELPERS.map(|name| {
            let (alias, name) = (alias(name, Span::call_site()), format_ident!("{name}"));
            quote!(#allow type #alias = #library::__private::grad::#name;)
        });
        let callees = self.callees.borrow();
        let callees = callees.iter().enumerate().map(|(n, callee)| {
            let alias = alias(n, callee.span());
            quote_spanned! {generated(callee.span())=>
                #allow type #alias = <#callee as #library::__private::grad::Differentiable>::Derivative;
            }
        });
        quote!(#(#helpers)* #(#callees)*)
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
        self.helper("like", [value, self.model.clone()])
    }

    pub fn constant(&self, value: f64, span: Span) -> Expr {
        let literal = Expr::leaf(Op::Literal(Lit::new(proc_macro2::Literal::f64_suffixed(value.abs()))), span);
        let literal = if value < 0.0 { Expr::new(Op::Negate, [literal], span) } else { literal };
        self.helper("like", [literal, self.model.clone()])
    }

    pub fn is_one(&self, expr: &Expr) -> bool {
        matches!(&expr.op, Op::Call(path) if path.is_ident("__grad_like"))
            && matches!(&expr.args[0].op, Op::Literal(Lit::Float(one)) if one.base10_parse().ok() == Some(1.0f64))
    }

    pub fn factor(&self, factor: Factor) -> Expr {
        match factor {
            Factor::Primal(value) => self.like(value),
            Factor::Ready(value) => value,
        }
    }

    /// A product that is zero if any factor is, so that what has no effect adds no NaN.
    pub fn product(&self, factors: Vec<Factor>, span: Span) -> Expr {
        let factors = factors.into_iter().map(|factor| self.factor(factor));
        factors.reduce(|left, right| self.helper("chain", [left, right])).unwrap_or_else(|| self.constant(1.0, span))
    }

    pub fn value(&self, tangent: Tangent, span: Span) -> Expr {
        tangent.map_or_else(|| self.constant(0.0, span), |factors| self.product(factors, span))
    }

    pub fn sum(&self, terms: impl IntoIterator<Item = Tangent>, span: Span) -> Tangent {
        terms
            .into_iter()
            .flatten()
            .reduce(|left, right| vec![Factor::Ready(binary(self.product(left, span), "+", self.product(right, span)))])
    }
}
