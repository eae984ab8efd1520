//! Short ways to write and rewrite trees.

use proc_macro2::Span;
use syn::{BinOp, Lit};

use super::methods::Method;
use super::tree::{Expr, Local, Op, Pattern, Reducer, Reduction};
use crate::syntax::comprehension::Assignment;

fn operator(text: &str) -> BinOp {
    syn::parse_str(text).expect("it is an operator")
}

pub fn binary(left: Expr, op: &str, right: Expr) -> Expr {
    Expr::binary(operator(op), left, right)
}

/// Arithmetic on indices.
pub fn exact(left: Expr, op: &str, right: Expr) -> Expr {
    let span = left.span;
    Expr::new(Op::Exact(operator(op)), [left, right], span)
}

pub fn method(name: &str, args: impl Into<Vec<Expr>>) -> Expr {
    let args = args.into();
    let span = args[0].span;
    Expr::new(Op::Method(Method::known(name)), args, span)
}

/// `if`, unless the condition is always true.
pub fn branch(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    let span = then.span;
    if condition.is_truth() { then } else { Expr::new(Op::If, [condition, then, otherwise], span) }
}

/// `if` as a statement.
pub fn when(condition: Expr, statement: Expr) -> Expr {
    let span = statement.span;
    Expr::new(Op::If, [condition, Expr::new(Op::Block(false), [statement], span)], span)
}

pub fn block(statements: impl IntoIterator<Item = Expr>, value: Expr) -> Expr {
    let span = value.span;
    Expr::new(Op::Block(true), Vec::from_iter(statements.into_iter().chain([value])), span)
}

pub fn bind(pattern: Pattern, value: Expr) -> Expr {
    let span = value.span;
    Expr::new(Op::Let(pattern, None), [value], span)
}

pub fn index(index: usize, span: Span) -> Expr {
    Expr::leaf(Op::Index(index), span)
}

/// A reduction over fixed ranges.
pub fn reduce(reducer: Reducer, indices: Vec<usize>, body: Expr, filter: Expr, text: &str) -> Expr {
    let (span, text) = (body.span, text.to_owned());
    let reduction = Reduction { reducer, indices, varying: Vec::new(), varied: false, shortcut: None, text };
    Expr::new(Op::Reduce(reduction), [body, filter], span)
}

/// `old op value`.
pub fn assigned(assignment: Assignment, value: Expr) -> Expr {
    let (span, old) = (value.span, Expr::leaf(Op::Old, value.span));
    let op = match assignment {
        Assignment::Set => return value,
        Assignment::Add => Op::Binary(BinOp::Add(syn::Token![+](span))),
        Assignment::Sub => Op::Binary(BinOp::Sub(syn::Token![-](span))),
        Assignment::Mul => Op::Binary(BinOp::Mul(syn::Token![*](span))),
        Assignment::Div => Op::Binary(BinOp::Div(syn::Token![/](span))),
        Assignment::Min => Op::Method(Method::known("minimum")),
        Assignment::Max => Op::Method(Method::known("maximum")),
    };
    Expr::new(op, [old, value], span)
}

/// The value that an assignment stores. With `min=` and `max=`, the old value wins a tie.
pub fn updated(assignment: Assignment, old: Expr, value: Expr) -> Expr {
    let mut new = assigned(assignment, value);
    new.args[0] = old;
    match assignment {
        Assignment::Min => new.op = Op::Method(Method::known("__minimum")),
        Assignment::Max => new.op = Op::Method(Method::known("__maximum")),
        _ => {}
    }
    new
}

/// A body that can stand inside another expression, because its `return` leaves only itself.
pub fn enclosed(body: Expr) -> Expr {
    let span = body.span;
    if body.returns() { Expr::new(Op::Returning, [body], span) } else { body }
}

impl Local {
    pub fn read(&self) -> Expr {
        Expr::leaf(Op::Local(self.clone()), self.name.span())
    }

    pub fn bind(&self, value: Expr) -> Expr {
        bind(Pattern::Bind(self.clone(), None), value)
    }

    pub fn bind_mut(&self, value: Expr) -> Expr {
        bind(Pattern::Bind(self.clone(), Some(syn::Token![mut](self.name.span()))), value)
    }

    pub fn assign(&self, value: Expr) -> Expr {
        Expr::new(Op::Assign(None), [self.read(), value], self.name.span())
    }
}

impl Expr {
    /// Changes everything in it and then itself.
    pub fn rewrite(&mut self, change: &mut impl FnMut(&mut Self)) {
        self.args.iter_mut().for_each(|arg| arg.rewrite(change));
        change(self);
    }

    /// Puts a value in the place of the parts that pass a test.
    pub fn replace(&mut self, test: &impl Fn(&Self) -> bool, value: &Self) {
        match test(self) {
            true => *self = value.clone(),
            false => self.args.iter_mut().for_each(|arg| arg.replace(test, value)),
        }
    }

    /// Replaces an index wherever it stands.
    pub fn substitute(&mut self, index: usize, value: &Self) {
        self.replace(&|part| matches!(part.op, Op::Index(own) if own == index), value);
    }

    /// The same, with errors about it reported at another place.
    pub fn at(self, span: Span) -> Self {
        Self { span, ..self }
    }

    pub fn with_index(mut self, index: usize, value: &Self) -> Self {
        self.substitute(index, value);
        self
    }

    /// Replaces some indices all at once.
    pub fn renamed(mut self, names: &[(usize, Self)]) -> Self {
        self.rewrite(&mut |part| {
            if let Some((_, value)) = names.iter().find(|own| matches!(part.op, Op::Index(index) if index == own.0)) {
                *part = value.clone();
            }
        });
        self
    }

    /// Without the brackets around it.
    pub fn peeled(&self) -> &Self {
        if let (Op::Block(true), [only]) = (&self.op, &self.args[..]) { only.peeled() } else { self }
    }

    /// The arguments, if it is a call of this method.
    pub fn call_of(&self, name: &str) -> Option<&[Self]> {
        matches!(self.peeled().op, Op::Method(method) if method.name == name).then(|| &self.peeled().args[..])
    }

    /// The value of a number that is written out.
    pub fn number(&self) -> Option<f64> {
        match &self.op {
            Op::Literal(Lit::Float(number)) | Op::Generic(Lit::Float(number), _) => number.base10_parse().ok(),
            Op::Literal(Lit::Int(number)) | Op::Generic(Lit::Int(number), _) => number.base10_parse().ok(),
            Op::Negate => self.args[0].number().map(|value| -value),
            Op::Call(path) if path.is_ident("__grad_like") => self.args[0].number(),
            _ => None,
        }
    }

    /// Whether the text shows that it is zero.
    pub fn is_zero(&self) -> bool {
        matches!(self.peeled().op, Op::Zero) || self.peeled().number() == Some(0.0)
    }

    /// The operand of an access.
    pub fn operand(&self) -> Option<usize> {
        if let Op::Access(access) = &self.op { Some(access.operand) } else { None }
    }

    /// How a reduction reduces.
    pub fn reduction(&self) -> &Reduction {
        if let Op::Reduce(reduction) = &self.op { reduction } else { unreachable!("it is a reduction") }
    }

    /// An access to the same place in another operand.
    pub fn redirected(&self, operand: usize) -> Self {
        let mut other = self.clone();
        if let Op::Access(access) = &mut other.op {
            access.operand = operand;
        }
        other
    }
}
