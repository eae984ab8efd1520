//! What a kernel names outside its expressions: operands, indices and captured values.

use proc_macro2::{Ident, Span, TokenStream};
use quote::ToTokens;
use syn::Type;

use super::build::index;
use super::tree::{Access, Expr, Local, Mode, Op};
use crate::syntax::comprehension::{Assignment, peel};
use crate::syntax::hygiene::{same_name, same_place};
use crate::syntax::tokens::text;

#[derive(Default)]
pub struct Model {
    pub operands: Vec<Operand>,
    pub indices: Vec<Index>,
    /// The variables and fields that are read once.
    pub captures: Vec<TokenStream>,
    /// The Rust expressions in subscripts and ranges.
    pub outside: Vec<TokenStream>,
    pub statements: Vec<Statement>,
    /// The greatest number of a variable.
    pub locals: usize,
}

pub struct Operand {
    pub name: String,
    pub span: Span,
    pub origin: Origin,
    /// Unless it is borrowed, the index that defines each axis.
    pub axes: Vec<usize>,
    /// The type that it stores, if that is not what is computed.
    pub stored: Option<Type>,
    pub written: bool,
    /// Each number of subscripts that it is given, and where first.
    pub ranks: Vec<(usize, Span)>,
}

pub enum Origin {
    Borrowed(TokenStream),
    /// Declared by `let`; without subscripts if the flag is set.
    Named(Ident, bool),
    /// The value of a statement without a name.
    Unnamed,
    /// Lifted out of an expression.
    Lifted,
}

pub struct Index {
    pub name: Ident,
    pub range: Range,
}

pub enum Range {
    Inferred,
    /// Its start and its end, which mention no index.
    Given(Expr, Expr),
    /// From 0 to the greatest value of this affine function of other indices.
    Hull(Expr),
    /// Known only inside the body.
    Varying,
}

/// `destination op= value for indices`.
pub struct Statement {
    /// An access.
    pub destination: Expr,
    pub assignment: Assignment,
    /// Whether it makes its destination.
    pub defines: bool,
    pub value: Expr,
    /// The indices that it runs over.
    pub over: Vec<usize>,
    /// Those and its reductions'.
    pub indices: std::ops::Range<usize>,
    pub text: String,
}

/// What a comprehension gives.
pub enum Outcome {
    Tensor(usize),
    Scalar(usize),
    Tuple(Vec<Outcome>),
}

impl Outcome {
    /// The part of it that is this operand.
    pub fn member(&self, operand: usize) -> Option<&Self> {
        match self {
            Self::Tensor(own) | Self::Scalar(own) => (*own == operand).then_some(self),
            Self::Tuple(all) => all.iter().find_map(|own| own.member(operand)),
        }
    }

    pub fn members(&self) -> Vec<usize> {
        match self {
            Self::Tensor(operand) | Self::Scalar(operand) => vec![*operand],
            Self::Tuple(all) => all.iter().flat_map(Self::members).collect(),
        }
    }
}

impl Operand {
    pub fn is_borrowed(&self) -> bool {
        matches!(self.origin, Origin::Borrowed(_))
    }
}

/// The position of a value in a list, to which it is added if need be.
pub fn intern<T: Clone>(list: &mut Vec<T>, value: &T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    list.iter().position(|other| is_same(other, value)).unwrap_or_else(|| {
        list.push(value.clone());
        list.len() - 1
    })
}

impl Model {
    pub fn local(&mut self, name: Ident) -> Local {
        self.locals += 1;
        Local { id: self.locals, name }
    }

    pub fn capture(&mut self, place: &syn::Expr) -> usize {
        intern(&mut self.captures, &peel(place).to_token_stream(), same_place)
    }

    /// The latest temporary of this name.
    pub fn temporary(&self, name: &Ident) -> Option<usize> {
        self.operands
            .iter()
            .rposition(|operand| matches!(&operand.origin, Origin::Named(own, _) if same_name(own, name)))
    }

    pub fn add(&mut self, name: String, span: Span, origin: Origin, axes: Vec<usize>) -> usize {
        self.operands.push(Operand { name, span, origin, axes, stored: None, written: false, ranks: Vec::new() });
        self.operands.len() - 1
    }

    pub fn borrow(&mut self, place: TokenStream, span: Span) -> usize {
        let name = text(&place);
        let is_same = |operand: &Operand| matches!(&operand.origin, Origin::Borrowed(own) if same_place(own, &place));
        let known = self.operands.iter().position(is_same);
        known.unwrap_or_else(|| self.add(name, span, Origin::Borrowed(place), Vec::new()))
    }

    pub fn index(&mut self, name: Ident, range: Range) -> usize {
        self.indices.push(Index { name, range });
        self.indices.len() - 1
    }

    /// An `i64` that is computed before the kernel runs.
    pub fn outside(&mut self, value: TokenStream, span: Span) -> Expr {
        self.outside.push(value);
        Expr::leaf(Op::Outside(self.outside.len() - 1), span)
    }

    /// `operand[indices]`.
    pub fn at(&self, operand: usize, indices: &[usize]) -> Expr {
        let Operand { name, span, .. } = &self.operands[operand];
        let text = format!("{name}[{}]", self.names(indices.iter().copied()));
        let access = Access { operand, modes: vec![Mode::Checked; indices.len()], text };
        Expr::new(Op::Access(access), Vec::from_iter(indices.iter().map(|&own| index(own, *span))), *span)
    }

    /// An operand that the program owns, subscripted by the indices that define it.
    pub fn whole(&self, operand: usize) -> Expr {
        self.at(operand, &self.operands[operand].axes)
    }

    pub fn names(&self, indices: impl IntoIterator<Item = usize>) -> String {
        indices.into_iter().map(|index| self.indices[index].name.to_string()).collect::<Vec<_>>().join(", ")
    }

    pub fn is_lifted(&self, operand: usize) -> bool {
        matches!(self.operands[operand].origin, Origin::Lifted)
    }

    /// Whether an expression can be evaluated only inside the body that it is in.
    pub fn is_local(&self, expr: &Expr) -> bool {
        expr.has_free_local() || expr.indices().iter().any(|&index| matches!(self.indices[index].range, Range::Varying))
    }
}
