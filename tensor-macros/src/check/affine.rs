//! Subscripts that are linear in the indices.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::Span;
use syn::{BinOp, Lit};

use super::budget;
use super::build::{index, method};
use super::tree::{Expr, Op};

/// `offset + Σ coefficient · index`. Its numbers are expressions that can be evaluated before the kernel runs.
#[derive(Clone)]
pub struct Affine {
    pub terms: BTreeMap<usize, Expr>,
    pub offset: Expr,
}

impl Expr {
    /// Its value, if it is an integer literal.
    pub fn constant(&self) -> Option<i64> {
        match &self.op {
            Op::Literal(Lit::Int(literal)) => literal.base10_parse().ok(),
            _ => None,
        }
    }

    /// Whether it can be evaluated before the kernel runs.
    pub fn is_fixed(&self) -> bool {
        !self.has_free_local()
            && !self.any(|expr| {
                matches!(expr.op, Op::Index(_) | Op::Access(_) | Op::Reduce(_) | Op::Host(_) | Op::Len(_) | Op::Old)
            })
    }

    /// Whether it is arithmetic on indices of which a condition has none. It is then evaluated wherever any value of
    /// those passes that.
    pub fn is_apart_from(&self, condition: &Self) -> bool {
        let is_data = |part: &Self| matches!(part.op, Op::Access(_) | Op::Reduce(_) | Op::Call(_) | Op::While(_));
        !self.any(is_data)
            && !self.indices().is_empty()
            && self.indices().is_disjoint(&condition.indices())
            && !condition.indices().is_empty()
    }

    /// Whether it might divide by zero.
    pub fn divides(&self) -> bool {
        let divides = match &self.op {
            Op::Binary(op) | Op::Exact(op) | Op::Assign(Some(op)) => {
                matches!(op, BinOp::Div(_) | BinOp::Rem(_) | BinOp::DivAssign(_) | BinOp::RemAssign(_))
            }
            Op::Method(method) => method.divides(),
            _ => false,
        };
        divides && {
            let divisor = &self.args[1];
            let divisor = if matches!(divisor.op, Op::Witnessed(_)) { &divisor.args[0] } else { divisor };
            !(matches!(divisor.op, Op::Literal(_)) && divisor.constant() != Some(0))
        }
    }

    /// A text that two expressions share only if they are the same, where that is easy to tell.
    pub fn key(&self) -> Option<String> {
        budget::spend(budget::MAKE);
        let head = match &self.op {
            Op::Literal(literal) => quote::quote!(#literal).to_string(),
            Op::Generic(literal, ty) => quote::quote!(#literal #ty).to_string(),
            Op::Constant(path) => path.to_string(),
            Op::Capture(n) => format!("capture {n}"),
            Op::Outside(n) => format!("outside {n}"),
            Op::Index(n) => format!("index {n}"),
            Op::Len(n) => format!("len {n}"),
            Op::Access(access) => format!("access {} {:?}", access.operand, access.modes),
            Op::Binary(op) => quote::quote!(#op).to_string(),
            Op::Exact(op) => format!("exact {}", quote::quote!(#op)),
            Op::Cast(ty) => format!("as {}", quote::quote!(#ty)),
            Op::Method(method) => format!(".{}", method.name),
            Op::Library(function, _) => function.to_string(),
            Op::Block(true) if self.args.len() == 1 => return self.args[0].key(),
            Op::Negate => "negate".to_owned(),
            Op::Not => "not".to_owned(),
            Op::Widen => "widen".to_owned(),
            _ => return None,
        };
        Some(format!("{head}({})", self.args.iter().map(Self::key).collect::<Option<Vec<_>>>()?.join(", ")))
    }
}

/// `left op right`, folded where that is sure not to overflow.
fn combine(op: BinOp, left: Expr, right: Expr) -> Expr {
    let (span, same) = (left.span, left.key().is_some() && left.key() == right.key());
    let folded = match (op, left.constant(), right.constant()) {
        (BinOp::Add(_), Some(a), Some(b)) => a.checked_add(b),
        (BinOp::Sub(_), Some(a), Some(b)) => a.checked_sub(b),
        (BinOp::Mul(_), Some(a), Some(b)) => a.checked_mul(b),
        (BinOp::Add(_) | BinOp::Sub(_), _, Some(0)) | (BinOp::Mul(_), _, Some(1)) => return left,
        (BinOp::Add(_), Some(0), _) | (BinOp::Mul(_), Some(1), _) => return right,
        (BinOp::Mul(_), Some(0), _) | (BinOp::Mul(_), _, Some(0)) => Some(0),
        (BinOp::Sub(_), ..) if same => Some(0),
        _ => None,
    };
    folded.map_or_else(|| Expr::new(Op::Exact(op), [left, right], span), |value| Expr::integer(value, span))
}

/// Removes from `open` each index that is the only open one of some function, with a coefficient that passes a test,
/// until there is none.
pub fn eliminate(open: &mut BTreeSet<usize>, functions: &[Affine], test: impl Fn(&Expr) -> bool) {
    while let Some(index) = functions.iter().find_map(|affine| {
        match Vec::from_iter(affine.terms.iter().filter(|(index, _)| open.contains(index)))[..] {
            [(&only, coefficient)] if test(coefficient) => Some(only),
            _ => None,
        }
    }) {
        open.remove(&index);
    }
}

impl Affine {
    /// Analyses a widened expression.
    pub fn of(expr: &Expr) -> Option<Self> {
        let zero = || Expr::integer(0, expr.span);
        let mut affine = match (&expr.op, &expr.args[..]) {
            (Op::Index(index), _) => Self { terms: [(*index, Expr::integer(1, expr.span))].into(), offset: zero() },
            (&Op::Exact(op @ (BinOp::Add(_) | BinOp::Sub(_))), [left, right]) => {
                let (mut left, right) = (Self::of(left)?, Self::of(right)?);
                for (index, coefficient) in right.terms {
                    let own = left.terms.remove(&index).unwrap_or_else(zero);
                    left.terms.insert(index, combine(op, own, coefficient));
                }
                Self { terms: left.terms, offset: combine(op, left.offset, right.offset) }
            }
            (Op::Block(true), [only]) => Self::of(only)?,
            (&Op::Exact(op @ BinOp::Mul(_)), [left, right]) => {
                let (left, right) = (Self::of(left)?, Self::of(right)?);
                let (scale, other) = if left.terms.is_empty() { (left, right) } else { (right, left) };
                let times = |number: Expr| combine(op, scale.offset.clone(), number);
                let terms = other.terms.into_iter().map(|(index, coefficient)| (index, times(coefficient))).collect();
                scale.terms.is_empty().then_some(Self { terms, offset: times(other.offset) })?
            }
            _ => expr.is_fixed().then(|| Self { terms: BTreeMap::new(), offset: expr.clone() })?,
        };
        affine.terms.retain(|_, coefficient| coefficient.constant() != Some(0));
        Some(affine)
    }

    /// The index, if the function is that index and no more.
    pub fn bare(&self) -> Option<usize> {
        let (&index, coefficient) = self.terms.first_key_value()?;
        (self.terms.len() == 1 && coefficient.constant() == Some(1) && self.offset.constant() == Some(0))
            .then_some(index)
    }

    /// The function, for indices that are known to keep it from overflowing.
    pub fn to_expr(&self, span: Span) -> Expr {
        self.terms.iter().fold(self.offset.clone(), |total, (&own, coefficient)| {
            let term = method("wrapping_mul", [coefficient.clone(), index(own, span)]).at(span);
            method("wrapping_add", [total, term]).at(span)
        })
    }

    /// As [`Expr::key`].
    pub fn key(&self) -> Option<String> {
        self.to_expr(self.offset.span).key()
    }
}
