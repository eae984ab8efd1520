//! What the text shows can neither wrap nor fault: arithmetic on floats, and tests of indices.
//! A subscript can be rewritten as such.

use syn::{BinOp, Lit, Type, parse_quote};

use crate::check::build::{binary, branch, method};
use crate::check::methods::Typed;
use crate::check::model::Model;
use crate::check::tree::{Access, Expr, Mode, Op, Pattern};
use crate::syntax::tokens::text;

fn is_float_type(ty: &Type) -> bool {
    ["f32", "f64"].contains(&text(ty).as_str())
}

/// Whether an operation gives a float, whatever its arguments are.
fn gives_float(op: &Op) -> bool {
    matches!(op, Op::Literal(Lit::Float(_)) | Op::Generic(Lit::Float(_), _))
        || matches!(op, Op::Method(method) if ["Analytic", "Floating"].contains(&method.home))
}

/// Whether the text shows that all its arithmetic is on floats: some is, and nothing changes type.
pub(super) fn is_floating(expr: &Expr) -> bool {
    let keeps_type = match &expr.op {
        Op::Access(_) => return false,
        Op::Block(true) if expr.args.len() == 1 => true,
        Op::Method(method) => method.result == Typed::Same,
        op => matches!(
            op,
            Op::Binary(BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_))
                | Op::Negate
                | Op::Literal(_)
                | Op::Generic(..)
                | Op::Capture(_)
        ),
    };
    keeps_type
        && (gives_float(&expr.op) || expr.args.iter().any(is_floating))
        && !expr.any(|part| matches!(part.op, Op::Cast(_) | Op::If | Op::Let(..)))
}

/// Whether the text shows that a value is a float.
pub(super) fn is_float(expr: &Expr) -> bool {
    is_floating(expr) || expr.stored_type().is_some_and(is_float_type)
}

/// Whether the text shows that a value is a float, which can be computed where it would not have been.
pub(super) fn is_harmless_float(model: &Model, expr: &Expr) -> bool {
    harmless_arithmetic(model, expr) == Some(true)
}

/// The same for a comparison of such floats, or of indices.
pub(super) fn is_harmless_test(model: &Model, expr: &Expr) -> bool {
    use BinOp::{And, Eq, Ge, Gt, Le, Lt, Ne, Or};
    let expr = expr.peeled();
    match expr.op {
        Op::Binary(And(_) | Or(_)) | Op::Not => expr.args.iter().all(|arg| is_harmless_test(model, arg)),
        Op::Binary(Eq(_) | Ne(_) | Lt(_) | Le(_) | Gt(_) | Ge(_)) => {
            expr.args.iter().all(|arg| is_harmless_value(model, arg))
        }
        _ => false,
    }
}

/// If an expression is harmless provided that it is a float, whether the text shows that it is one.
fn harmless_arithmetic(model: &Model, expr: &Expr) -> Option<bool> {
    let expr = expr.peeled();
    let same = match &expr.op {
        Op::Cast(ty) => return is_harmless_value(model, &expr.args[0]).then(|| is_float_type(ty)),
        Op::Binary(BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_) | BinOp::Div(_)) | Op::Negate => &expr.args[..],
        Op::Method(method) if method.result == Typed::Same => match method.parameters {
            [Typed::Other] => is_harmless_value(model, &expr.args[1]).then_some(&expr.args[..1])?,
            all => all.iter().all(|own| *own == Typed::Same).then_some(&expr.args[..])?,
        },
        op => return (is_leaf(expr) && model.is_harmless(expr)).then(|| gives_float(op)),
    };
    same.iter().try_fold(gives_float(&expr.op), |shows, arg| Some(harmless_arithmetic(model, arg)? || shows))
}

fn is_leaf(expr: &Expr) -> bool {
    expr.args.is_empty() || matches!(expr.op, Op::Access(_))
}

/// Whether a value of any type is harmless.
fn is_harmless_value(model: &Model, expr: &Expr) -> bool {
    let expr = expr.peeled();
    match (&expr.op, &expr.args[..]) {
        (Op::Binary(op) | Op::Exact(op), [dividend, divisor])
            if matches!((op, &dividend.op), (BinOp::Div(_) | BinOp::Rem(_), Op::Index(_))) =>
        {
            !expr.divides() && divisor.constant() != Some(-1)
        }
        (Op::Method(method), args) if ["wrapping_add", "wrapping_mul"].contains(&method.name) => {
            args.iter().all(|arg| is_harmless_value(model, arg))
        }
        (Op::Widen, _) => model.is_harmless(expr),
        _ => (is_leaf(expr) && model.is_harmless(expr)) || is_harmless_float(model, expr),
    }
}

/// A subscript that has the same value wherever this one does not fault, and never does, if there is a plain way to write one.
pub(super) fn unfailing(model: &Model, subscript: &Expr) -> Option<Expr> {
    let args = || subscript.args.iter().map(|arg| unfailing(model, arg)).collect::<Option<Vec<_>>>();
    let span = subscript.span;
    Some(match &subscript.op {
        Op::Index(_) | Op::Literal(_) => subscript.clone(),
        Op::Widen if subscript.is_fixed() => subscript.clone(),
        Op::Widen => Expr::new(Op::Cast(parse_quote!(::core::primitive::i64)), args()?, span),
        Op::Exact(BinOp::Add(_)) => method("wrapping_add", args()?),
        Op::Exact(BinOp::Sub(_)) => method("wrapping_sub", args()?),
        Op::Exact(BinOp::Mul(_)) => method("wrapping_mul", args()?),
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
