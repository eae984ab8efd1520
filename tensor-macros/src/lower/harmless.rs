//! What the text shows can neither wrap nor fault: arithmetic on floats, and tests of indices.

use syn::{BinOp, Lit, Type};

use crate::check::methods::Typed;
use crate::check::model::Model;
use crate::check::tree::{Expr, Op};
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
