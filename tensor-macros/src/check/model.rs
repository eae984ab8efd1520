//! What a kernel names outside its expressions: operands, indices and captured values.

use proc_macro2::{Ident, Span, TokenStream};
use quote::ToTokens;
use syn::Type;

use super::affine::Affine;
use super::build::index;
use super::tree::{Access, Expr, Local, Mode, Op};
use crate::syntax::comprehension::{Assignment, peel};
use crate::syntax::hygiene::{same_name, same_place};
use crate::syntax::tokens::{RUN, text};

#[derive(Clone, Default)]
pub struct Model {
    pub operands: Vec<Operand>,
    pub indices: Vec<Index>,
    /// The variables and fields that are read once.
    pub captures: Vec<TokenStream>,
    /// The Rust expressions in subscripts and ranges.
    pub outside: Vec<TokenStream>,
    pub statements: Vec<Statement>,
    pub recurrences: Vec<Recurrence>,
    pub conditions: Vec<Condition>,
    /// The greatest number of a variable.
    pub locals: usize,
}

#[derive(Clone)]
pub struct Operand {
    pub name: String,
    pub span: Span,
    pub origin: Origin,
    /// Unless it is borrowed, the index that defines each axis.
    pub axes: Vec<usize>,
    /// The type that it stores, if that is not what is computed.
    pub stored: Option<Type>,
    pub written: bool,
    /// Whether the caller gets it.
    pub is_result: bool,
    /// Each number of subscripts that it is given, and where first.
    pub ranks: Vec<(usize, Span)>,
    /// The subscripts that are `...`.
    pub runs: Vec<usize>,
    /// Whether its tensor has one axis for `...`, as only those that a gradient makes for itself do.
    pub is_flat: bool,
    pub policy: Policy,
}

/// What is known of an operand of a kernel that has been cut from steps.
#[derive(Clone, Default)]
pub struct Policy {
    /// Whether it can be far larger than what it is made from, and whether a backward pass makes it for that reason.
    pub is_wide: bool,
    pub is_recomputed: bool,
    /// If it is a sum whose terms are proportional to the exponential of the negative of a maximum: that, and the axis
    /// that this has for each of that one's.
    pub relative_to: Option<(usize, Vec<usize>)>,
    /// If it is a result that the caller may do without, whether it is wanted.
    pub wanted: Option<TokenStream>,
    /// The `Option` of a tensor that has its elements already.
    pub saved: Option<TokenStream>,
}

#[derive(Clone)]
pub enum Origin {
    Borrowed(TokenStream),
    /// Declared by `let`; without subscripts if the flag is set.
    Named(Ident, bool),
    /// The value of a statement without a name.
    Unnamed,
    /// Lifted out of an expression.
    Lifted,
}

#[derive(Clone)]
pub struct Index {
    pub name: Ident,
    pub range: Range,
    /// What its name stands for, if it only counts those values: a range's steps, or those from a varying start.
    pub value: Option<Expr>,
}

#[derive(Clone)]
pub enum Range {
    Inferred,
    /// The same, from this start.
    From(Expr),
    /// Its start and its end, which mention no index.
    Given(Expr, Expr),
    /// From 0 to the greatest value of this affine function of other indices.
    Hull(Expr),
    /// Known only inside the body.
    Varying,
}

impl Range {
    /// Whether the operands give its end.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Inferred | Self::From(_))
    }

    /// Its first value, unless that is zero or varies.
    pub fn start(&self) -> Option<&Expr> {
        let (Self::From(start) | Self::Given(start, _)) = self else { return None };
        Some(start).filter(|start| start.constant() != Some(0))
    }
}

/// `destination op= value for indices if filter`.
#[derive(Clone)]
pub struct Statement {
    /// An access.
    pub destination: Expr,
    pub assignment: Assignment,
    /// Whether it makes its destination.
    pub defines: bool,
    pub value: Expr,
    pub filter: Option<Filter>,
    /// The indices that it runs over, in each step if it has those.
    pub over: Vec<usize>,
    /// Those and its reductions', after the ordered ones if it is the first of a recurrence.
    pub indices: std::ops::Range<usize>,
    pub recurrence: Option<usize>,
    /// What it, or a later statement of that, makes. It reads those only at earlier steps, and they give it no range.
    pub unfinished: Vec<usize>,
    pub text: String,
}

/// Where a statement runs.
#[derive(Clone)]
pub struct Filter {
    pub condition: Expr,
    /// Whether it only cuts dependent ranges from their hulls.
    pub is_of_ranges: bool,
}

/// Statements that run once for each combination of some ordered indices.
#[derive(Clone)]
pub struct Recurrence {
    /// Outermost first.
    pub ordered: Vec<Ordered>,
    /// The tensors that it makes with an axis for each of those. Any other lasts for one step.
    pub made: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Ordered {
    pub index: usize,
    pub reversed: bool,
}

impl Ordered {
    /// What each step adds to it.
    pub fn direction(self) -> i64 {
        if self.reversed { -1 } else { 1 }
    }
}

/// What has to hold of the ranges, unless one of the read's indices has an empty one.
#[derive(Clone)]
pub enum Condition {
    /// The read is this many steps back, which is at least one.
    Earlier { read: Expr, distance: Affine },
    /// Along one of the axes, the read's subscript never has a value that the write's has.
    Apart { read: Expr, write: Expr, axes: Vec<[Affine; 2]> },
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

    /// The same, in a model whose operands have other numbers.
    pub fn renumbered(&self, number: &dyn Fn(usize) -> usize) -> Self {
        match self {
            Self::Tensor(operand) => Self::Tensor(number(*operand)),
            Self::Scalar(operand) => Self::Scalar(number(*operand)),
            Self::Tuple(all) => Self::Tuple(all.iter().map(|own| own.renumbered(number)).collect()),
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
        let (stored, written, is_result, ranks, is_flat, policy) = Default::default();
        let runs = (0..axes.len()).filter(|&axis| self.is_run(axes[axis])).collect();
        self.operands.push(Operand {
            name,
            span,
            origin,
            axes,
            stored,
            written,
            is_result,
            ranks,
            runs,
            is_flat,
            policy,
        });
        self.operands.len() - 1
    }

    /// `runs` are its subscripts that are `...`. With others, a tensor is another operand.
    pub fn borrow(&mut self, place: TokenStream, span: Span, runs: Vec<usize>) -> usize {
        let is_same =
            |own: &Operand| own.runs == runs && matches!(&own.origin, Origin::Borrowed(own) if same_place(own, &place));
        self.operands.iter().position(is_same).unwrap_or_else(|| {
            let operand = self.add(text(&place), span, Origin::Borrowed(place), Vec::new());
            self.operands[operand].runs = runs;
            operand
        })
    }

    pub fn index(&mut self, name: Ident, range: Range) -> usize {
        self.indices.push(Index { name, range, value: None });
        self.indices.len() - 1
    }

    /// What an index's name stands for.
    pub fn value_of(&self, own: usize, span: Span) -> Expr {
        self.indices[own].value.clone().map_or_else(|| index(own, span), |value| value.at(span))
    }

    /// Whether an index is `...`.
    pub fn is_run(&self, index: usize) -> bool {
        self.indices[index].name == RUN
    }

    /// The number of subscripts that a borrowed operand is first given.
    pub fn subscripts(&self, operand: usize) -> usize {
        self.operands[operand].ranks.first().map_or(0, |own| own.0)
    }

    /// Whether a borrowed operand has enough subscripts to be a list of arrays.
    pub fn may_be_rows(&self, operand: usize) -> bool {
        self.subscripts(operand) > 1 && self.operands[operand].runs.is_empty()
    }

    /// The borrowed operands that show which axes `...` stands for.
    pub fn spread_operands(&self) -> impl Iterator<Item = usize> {
        let shows = |own: &Operand| own.is_borrowed() && !own.runs.is_empty() && !own.is_flat;
        (0..self.operands.len()).filter(move |&operand| shows(&self.operands[operand]))
    }

    /// The axis of a tensor that a recurrence makes, along which an ordered index runs.
    pub fn axis_along(&self, operand: usize, index: usize) -> usize {
        self.operands[operand].axes.iter().position(|&own| own == index).expect("it has each ordered index")
    }

    /// The ordered indices around a statement.
    pub fn ordered(&self, statement: &Statement) -> &[Ordered] {
        statement.recurrence.map_or(&[], |own| &self.recurrences[own].ordered)
    }

    /// The statements of a recurrence.
    pub fn steps(&self, recurrence: usize) -> impl Iterator<Item = &Statement> + Clone {
        self.statements.iter().filter(move |own| own.recurrence == Some(recurrence))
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
        let access = Access { operand, modes: vec![Mode::Checked; indices.len()], is_whole: false, text };
        Expr::new(Op::Access(access), Vec::from_iter(indices.iter().map(|&own| index(own, *span))), *span)
    }

    /// An operand that the program owns, subscripted by the indices that define it.
    pub fn whole(&self, operand: usize) -> Expr {
        self.at(operand, &self.operands[operand].axes)
    }

    pub fn names(&self, indices: impl IntoIterator<Item = usize>) -> String {
        indices.into_iter().map(|index| text(&self.indices[index].name)).collect::<Vec<_>>().join(", ")
    }

    /// Whether any tensor is wide, so that a filter on indices may be a mask.
    pub fn has_wide(&self) -> bool {
        self.operands.iter().any(|own| own.policy.is_wide)
    }

    pub fn is_lifted(&self, operand: usize) -> bool {
        matches!(self.operands[operand].origin, Origin::Lifted)
    }

    /// Whether an expression can be evaluated only inside the body that it is in.
    pub fn is_local(&self, expr: &Expr) -> bool {
        expr.has_free_local() || expr.indices().iter().any(|&index| matches!(self.indices[index].range, Range::Varying))
    }
}
