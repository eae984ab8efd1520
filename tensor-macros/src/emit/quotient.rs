//! Finds the float divisions that a reciprocal can do exactly: those of a converted integer by a constant.
//!
//! Such a dividend is finite, and is not tiny unless it is zero. Any other would need tests that cost more than dividing.

use proc_macro2::{Delimiter, Group, Span};
use quote::{ToTokens, quote};
use syn::{BinOp, Lit};

use super::expr::private;
use crate::check::body::PRIMITIVES;
use crate::check::tree::{Expr, Local, Op, Pattern};
use crate::syntax::tokens::text;

/// The integer may first be shifted or scaled this many times, by literals within this factor of 1.
/// It then stays in the range that `in_body::over_constant` asks for.
const STEPS: usize = 2;
const FACTOR: f64 = 65536.0;

/// A division as a block that uses the reciprocal, if the types turn out to be an integer and a float.
pub fn by_reciprocal(division: &Expr) -> Option<Expr> {
    let (Op::Binary(BinOp::Div(_)), [dividend, divisor]) = (&division.op, &division.args[..]) else { return None };
    let path = path_to_cast(dividend, STEPS).filter(|_| is_constant(divisor))?;
    let span = division.span;
    let local = |name: &str| Local { id: 0, name: private(name) };
    let [whole, a, b] = ["whole", "dividend", "divisor"].map(|name| Expr::leaf(Op::Local(local(name)), span));
    let bind = |name: &str, mutable: bool, value: Expr| {
        Expr::new(Op::Let(Pattern::Bind(local(name), mutable.then(Default::default)), None), [value], span)
    };

    let mut dividend = dividend.clone();
    let cast = path.iter().rev().fold(&mut dividend, |expr, &arg| &mut expr.args[arg]);
    let Op::Cast(ty) = &cast.op else { unreachable!("the path leads to a cast") };
    // In a group, the type's tokens keep their own spans.
    let ty = Group::new(Delimiter::None, ty.to_token_stream());
    cast.op = Op::Library(quote!(in_body::cast_noting_whole::<_, #ty>), false);
    cast.args.push(Expr::new(Op::Lend, [whole.clone()], span));
    // The operator stays, to be checked as any other is. Where it is not needed, the compiler drops it.
    let plain = Expr::new(division.op.clone(), [a.clone(), b.clone()], span);
    let statements = [
        bind("whole", true, Expr::leaf(Op::Literal(Lit::Bool(syn::LitBool::new(false, Span::mixed_site()))), span)),
        bind("dividend", false, dividend),
        bind("divisor", false, divisor.clone()),
        Expr::new(Op::Library(quote!(in_body::over_constant), true), [plain, whole, a, b], span),
    ];
    Some(Expr::new(Op::Block(true), statements, span))
}

/// The arguments that lead to a cast, innermost first, through at most that many steps.
fn path_to_cast(expr: &Expr, steps: usize) -> Option<Vec<usize>> {
    let arg = match (&expr.op, &expr.args[..]) {
        (Op::Cast(ty), [value]) => {
            let name = text(ty);
            let may_be_float = name.starts_with('f') || !PRIMITIVES.contains(&name.as_str());
            return (may_be_float && !is_constant(value)).then(Vec::new);
        }
        (Op::Binary(BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_)), [left, right]) if steps > 0 => {
            [right, left].into_iter().position(is_moderate)?
        }
        _ => return None,
    };
    let mut path = path_to_cast(&expr.args[arg], steps - 1)?;
    path.push(arg);
    Some(path)
}

fn is_moderate(expr: &Expr) -> bool {
    match &expr.op {
        Op::Literal(Lit::Float(literal)) | Op::Generic(Lit::Float(literal), _) => {
            literal.base10_parse().is_ok_and(|value: f64| (1.0 / FACTOR..=FACTOR).contains(&value))
        }
        Op::Witnessed(_) => is_moderate(&expr.args[0]),
        _ => false,
    }
}

fn is_constant(expr: &Expr) -> bool {
    match expr.op {
        Op::Literal(_) | Op::Generic(..) | Op::Constant(_) => true,
        Op::Witnessed(_) | Op::Negate | Op::Cast(_) | Op::Binary(_) => expr.args.iter().all(is_constant),
        _ => false,
    }
}
