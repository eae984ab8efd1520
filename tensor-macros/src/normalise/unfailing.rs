//! Rewrites a subscript so that it can be evaluated where it would not have been.

use syn::{BinOp, parse_quote};

use crate::check::build::{binary, branch, method};
use crate::check::model::Model;
use crate::check::tree::{Access, Expr, Mode, Op, Pattern};

/// Takes the test for an overflow out of an operation.
pub fn let_wrap(part: &mut Expr) {
    let name = match part.op {
        Op::Exact(BinOp::Add(_)) => "wrapping_add",
        Op::Exact(BinOp::Sub(_)) => "wrapping_sub",
        Op::Exact(BinOp::Mul(_)) => "wrapping_mul",
        Op::Widen => return part.op = Op::Cast(parse_quote!(::core::primitive::i64)),
        _ => return,
    };
    *part = method(name, std::mem::take(&mut part.args));
}

/// A subscript that has the same value wherever this one does not fault, and never does, if there is a plain way to write one.
pub fn unfailing(model: &Model, subscript: &Expr) -> Option<Expr> {
    let args = || subscript.args.iter().map(|arg| unfailing(model, arg)).collect::<Option<Vec<_>>>();
    let span = subscript.span;
    Some(match &subscript.op {
        Op::Index(_) | Op::Literal(_) => subscript.clone(),
        Op::Widen if subscript.is_fixed() => subscript.clone(),
        Op::Widen | Op::Exact(BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_)) => {
            let mut own = Expr::new(subscript.op.clone(), args()?, span);
            let_wrap(&mut own);
            own
        }
        Op::Exact(op @ (BinOp::Div(_) | BinOp::Rem(_))) => {
            let [dividend, mut divisor] = args()?.try_into().ok()?;
            if subscript.divides() {
                let is_zero = binary(divisor.clone(), "==", Expr::integer(0, span));
                divisor = branch(is_zero, Expr::integer(1, span), divisor);
            }
            method(if matches!(op, BinOp::Div(_)) { "wrapping_div" } else { "wrapping_rem" }, [dividend, divisor])
        }
        Op::Method(own) if ["min", "max"].contains(&own.name) => Expr::new(subscript.op.clone(), args()?, span),
        // What comes before its value only checks that.
        Op::Block(true) => {
            let (value, checks) = subscript.args.split_last()?;
            checks
                .iter()
                .all(|own| matches!(own.op, Op::Let(Pattern::Ignore, _)))
                .then(|| unfailing(model, value))??
        }
        Op::Access(access) => {
            let is_table = |own: &Expr| own.operand().is_some_and(|own| model.is_lifted(own));
            let is_plain = |(own, mode): (&Expr, &Mode)| {
                matches!(mode, Mode::Checked | Mode::Pad) && (is_table(own) || model.affine(own, true).is_some())
            };
            let is_given = model.operands[access.operand].is_borrowed() && subscript.args.len() == access.modes.len();
            (is_given && subscript.args.iter().zip(&access.modes).all(is_plain)).then_some(())?;
            let padded = Access { modes: vec![Mode::Pad; access.modes.len()], is_whole: false, ..access.clone() };
            Expr::new(Op::Access(padded), subscript.args.clone(), span)
        }
        _ => return None,
    })
}
