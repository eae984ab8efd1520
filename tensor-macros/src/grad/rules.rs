//! The derivative of each operator and method.

use syn::{BinOp, Lit};

use super::calculus::{Calculus, Factor, Tangent};
use crate::check::build::{binary, branch, method};
use crate::check::methods::{Method, operator};
use crate::check::tree::{Expr, Op};
use crate::syntax::tokens::text;

/// The partial derivatives by the receiver `x` and the arguments `y` and `z`, where `r` is the result. Each is a
/// list of factors, and a missing one is zero. `/` marks a [divisor](Factor::Divisor), and `%` a [share](Factor::Share).
/// A factor is in range wherever the arguments and the result are.
///
/// The methods of complex numbers mention `x` in order to convert it, which does not compile for those.
#[rustfmt::skip]
const PARTIALS: &[(&str, &[&str])] = &[
    ("wrapping_add", &["", ""]),
    ("wrapping_sub", &["", "-1.0"]),
    ("wrapping_neg", &["-1.0"]),
    ("wrapping_div", &["/ y", "r; -1.0; / y"]),
    ("wrapping_rem rem_euclid", &["", "((r - x) / y).round()"]),
    ("mul_add", &["y", "x", ""]),
    ("midpoint", &["0.5", "0.5"]),
    ("conj re fract next_up next_down __below", &[""]),
    ("__with_slope", &["z"]),
    ("im arg", &["x.im()"]),
    ("inv powu l1_norm", &["x"]),
    ("powc scale unscale", &["x", "x"]),
    ("abs norm", &["% if x == 0.0 { 0.0 } else { x.signum() }"]),
    ("norm_sqr", &["x; 2.0"]),
    ("copysign", &["% x.signum() * r.signum()"]),
    ("to_degrees", &["57.29577951308232"]),
    ("to_radians", &["0.017453292519943295"]),
    ("recip", &["r; -1.0; / x"]),
    ("sqrt", &["0.5; / r"]),
    ("cbrt", &["/ 3.0 * r * r"]),
    ("hypot", &["x; / r", "y; / r"]),
    ("powf __power", &[
        "y; x.powf(if (y >= 1.0) | (x == 0.0) { y - 1.0 } else { y }); / if (y >= 1.0) | (x == 0.0) { 1.0 } else { x }",
        "r; if x == 0.0 { 0.0 } else { x.ln() }",
    ]),
    ("exp", &["r"]),
    ("__weight", &["r", "r; -1.0"]),
    ("exp2", &["r; 0.6931471805599453"]),
    ("exp_m1", &["x.exp()"]),
    ("ln", &["/ x"]),
    ("log2", &["1.4426950408889634; / x"]),
    ("log10", &["0.4342944819032518; / x"]),
    ("ln_1p", &["/ 1.0 + x"]),
    ("log", &["/ x; / y.ln()", "r; -1.0; / y; / y.ln()"]),
    ("sin", &["x.cos()"]),
    ("cos", &["-x.sin()"]),
    ("tan", &["1.0 + r * r"]),
    ("asin", &["/ ((1.0 - x) * (1.0 + x)).sqrt()"]),
    ("acos", &["-1.0; / ((1.0 - x) * (1.0 + x)).sqrt()"]),
    ("atan", &["/ 1.0 + x * x"]),
    ("atan2", &["y; / x.hypot(y); / x.hypot(y)", "x; -1.0; / x.hypot(y); / x.hypot(y)"]),
    ("sinh", &["x.cosh()"]),
    ("cosh", &["x.sinh()"]),
    ("tanh", &["sech_squared(x)"]),
    ("asinh", &["/ x.hypot(1.0)"]),
    ("acosh", &["/ (x - 1.0).sqrt() * (x + 1.0).sqrt()"]),
    ("atanh", &["/ (1.0 - x) * (1.0 + x)"]),
    ("erf", &["1.1283791670955126 * (-x * x).exp()"]),
    ("erfc", &["-1.1283791670955126 * (-x * x).exp()"]),
    ("gamma", &["r; digamma(x)"]),
    ("ln_gamma", &["digamma(x)"]),
];

/// The methods of floats that count as constant, as most are between their jumps.
const STEPS: [&str; 8] = ["floor", "ceil", "round", "round_ties_even", "trunc", "signum", "div_euclid", "__detached"];

/// The method that does what an operation does, if a derivative can pass through it.
pub fn smooth(op: &Op) -> Option<&'static str> {
    use BinOp::*;
    Some(match op {
        Op::Negate => "wrapping_neg",
        Op::Binary(op @ (Add(_) | Sub(_) | Mul(_) | Div(_) | Rem(_))) => operator(op),
        Op::Method(Method { name, home, .. }) if *home != "Integer" && !name.starts_with("is_") => {
            Some(*name).filter(|name| !STEPS.contains(name))?
        }
        _ => return None,
    })
}

impl Calculus {
    /// The derivative of a [`smooth`] operation, from those of its arguments. It is `Err` if there is no rule.
    pub fn apply(&self, name: &str, expr: &Expr, tangents: Vec<Tangent>) -> Result<Tangent, ()> {
        let (span, first) = (expr.span, tangents[0].clone());
        let times = |tangent: Tangent, more: Vec<Factor>| tangent.map(|factors| [factors, more].concat());
        if tangents.iter().all(Option::is_none) {
            return Ok(None);
        }
        if let Some(shares) = self.shares(name, expr) {
            let terms = tangents.into_iter().zip(shares);
            return Ok(self.sum(terms.map(|(tangent, share)| times(tangent, vec![Factor::Share(share)])), span));
        }
        let pair = |partials: [&str; 2]| {
            let members = partials.map(|partial| self.value(times(first.clone(), self.factors(partial, expr)), span));
            self.carried(Expr::new(Op::Tuple, members, span))
        };
        Ok(match name {
            "sin_cos" => pair(["x.cos()", "-x.sin()"]),
            "to_polar" => pair(["x", "x"]),
            "powi" => times(first, self.power(&expr.args[0], &expr.args[1])),
            "powf" if expr.args[1].number().is_some_and(|power| power >= 1.0) => {
                times(first, self.factors("y; x.powf(y - 1.0)", expr))
            }
            "wrapping_mul" if is_same(&expr.args[0], &expr.args[1]) => times(first, self.factors("x; 2.0", expr)),
            "wrapping_mul" => {
                let terms = tangents.into_iter().enumerate().map(|(side, own)| Some(multiplied(own?, expr, side)));
                self.sum(terms, span)
            }
            _ => {
                let (_, partials) =
                    PARTIALS.iter().find(|(names, _)| names.split(' ').any(|own| own == name)).ok_or(())?;
                let terms = tangents.into_iter().zip(*partials).filter(|(tangent, _)| tangent.is_some());
                self.sum(terms.map(|(tangent, partial)| times(tangent, self.factors(partial, expr))), span)
            }
        })
    }

    /// Each argument's share of the gradient, if the result of a method is one of them.
    fn shares(&self, name: &str, expr: &Expr) -> Option<Vec<Expr>> {
        let compare =
            |left: usize, op: &str, right: usize| binary(expr.args[left].clone(), op, expr.args[right].clone());
        let is_first = || self.like(binary(expr.clone(), "==", expr.args[0].clone()));
        // Beside a constant, the result tells which argument it is, but for a tie.
        let beats = |op: &str| match expr.args[1].number() {
            Some(_) => self.like(binary(expr.clone(), op, expr.args[1].clone())),
            None => is_first(),
        };
        let first = match name {
            "min" | "minimum" => branch(compare(0, "==", 1), self.tie(expr), beats("<")),
            "max" | "maximum" => branch(compare(0, "==", 1), self.tie(expr), beats(">")),
            "__minimum" | "__maximum" => is_first(),
            "clamp" => {
                let each = [
                    binary(compare(0, ">=", 1), "&", compare(0, "<=", 2)),
                    binary(compare(0, "<", 1), "&", compare(1, "<=", 2)),
                    binary(compare(0, ">", 2), "|", compare(1, ">", 2)),
                ];
                return Some(each.map(|is_chosen| self.like(is_chosen)).into());
            }
            _ => return None,
        };
        Some(vec![first.clone(), binary(self.constant(1.0, expr.span), "-", first)])
    }

    /// The derivative of `x.powi(n)`. For a negative `n`, the next lower power can be out of range.
    fn power(&self, x: &Expr, n: &Expr) -> Vec<Factor> {
        let whole = |value| Expr::leaf(Op::Literal(Lit::new(proc_macro2::Literal::i32_suffixed(value))), n.span);
        let power = |n: Expr| Factor::Primal(method("powi", [x.clone(), n]));
        let (lower, is_negative) = (method("wrapping_sub", [n.clone(), whole(1)]), binary(n.clone(), "<", whole(0)));
        let mut factors = match n.number() {
            Some(2.0) => vec![Factor::Primal(x.clone())],
            Some(0.0..) => vec![power(lower)],
            Some(_) => vec![power(n.clone()), Factor::Divisor(self.like(x.clone()))],
            None => vec![
                power(branch(is_negative.clone(), n.clone(), lower)),
                Factor::Divisor(branch(is_negative, self.like(x.clone()), self.constant(1.0, n.span))),
            ],
        };
        factors.push(Factor::Primal(n.clone()));
        factors
    }

    fn factors(&self, partial: &str, of: &Expr) -> Vec<Factor> {
        let ready = |formula: &str| self.formula(&syn::parse_str(formula).expect("the table has Rust"), of);
        let factor = |formula: &str| match formula.split_at(1) {
            ("/", divisor) => Factor::Divisor(ready(divisor)),
            ("%", share) => Factor::Share(ready(share)),
            _ => variable(formula, of).map_or_else(|| Factor::Ready(ready(formula)), Factor::Primal),
        };
        partial.split_terminator(';').map(str::trim).map(factor).collect()
    }

    fn formula(&self, formula: &syn::Expr, of: &Expr) -> Expr {
        use syn::Expr as E;
        let inner = |formula: &syn::Expr| self.formula(formula, of);
        let tail = |block: &syn::Block| match &block.stmts[..] {
            [syn::Stmt::Expr(value, None)] => inner(value),
            _ => unreachable!("a branch in the table is one expression"),
        };
        match formula {
            E::Lit(_) => self.constant(text(formula).parse().expect("a literal in the table is a float"), of.span),
            E::Path(_) => self.like(variable(&text(formula), of).expect("the table has no other names")),
            E::Paren(paren) => inner(&paren.expr),
            E::Block(block) => tail(&block.block),
            E::Unary(negated) => Expr::new(Op::Negate, [inner(&negated.expr)], of.span),
            E::Binary(both) => Expr::binary(both.op, inner(&both.left), inner(&both.right)),
            E::MethodCall(call) => {
                let args = [&*call.receiver].into_iter().chain(&call.args).map(inner);
                method(&call.method.to_string(), Vec::from_iter(args))
            }
            E::Call(call) => self.helper(&text(&call.func), Vec::from_iter(call.args.iter().map(inner))),
            E::If(syn::ExprIf { cond, then_branch, else_branch: Some((_, otherwise)), .. }) => {
                branch(inner(cond), tail(then_branch), inner(otherwise))
            }
            _ => unreachable!("the table has nothing else"),
        }
    }
}

/// The derivative of a product, from that of one side. The derivative of a quotient by its divisor has the quotient as a
/// factor, and the product takes the place of that, which leaves one factor fewer to keep in range.
fn multiplied(mut factors: Vec<Factor>, product: &Expr, side: usize) -> Vec<Factor> {
    let divides = factors.iter().any(|own| matches!(own, Factor::Divisor(_)));
    let is_side =
        |own: &&mut Factor| divides && matches!(own, Factor::Primal(own) if is_same(own, &product.args[side]));
    match factors.iter_mut().find(is_side) {
        Some(own) => *own = Factor::Primal(product.clone()),
        None => factors.push(Factor::Primal(product.args[1 - side].clone())),
    }
    factors
}

fn variable(name: &str, of: &Expr) -> Option<Expr> {
    if name == "r" {
        Some(of.clone())
    } else {
        Some(of.args[["x", "y", "z"].iter().position(|own| *own == name)?].clone())
    }
}

/// Whether two expressions are sure to have one value.
fn is_same(left: &Expr, right: &Expr) -> bool {
    match &left.op {
        Op::Local(left) => right.is_variable(left.id),
        _ => left.key().is_some_and(|key| Some(key) == right.key()),
    }
}
