//! Trees as text for people.

use super::model::Model;
use super::tree::{Expr, Op};
use crate::syntax::tokens::text;

impl Expr {
    /// How an access was written.
    pub fn text(&self) -> &str {
        if let Op::Access(access) = &self.op { &access.text } else { unreachable!("only an access keeps its text") }
    }

    /// Says roughly what it computes, for `explain!`.
    pub fn sketch(&self, model: &Model) -> String {
        let arg = |n: usize| match self.args[n].op {
            Op::Binary(_) | Op::Exact(_) | Op::Cast(_) => format!("({})", self.args[n].sketch(model)),
            _ => self.args[n].sketch(model),
        };
        let list = |from: usize| self.args[from..].iter().map(|arg| arg.sketch(model)).collect::<Vec<_>>().join(", ");
        match &self.op {
            Op::Access(access) => access.text.clone(),
            Op::Index(index) => model.names([*index]),
            Op::Capture(n) => text(&model.captures[*n]),
            Op::Constant(path) => text(path),
            Op::Literal(literal) | Op::Generic(literal, _) => {
                quote::quote!(#literal).to_string().trim_end_matches("i64").to_owned()
            }
            Op::Binary(op) | Op::Exact(op) => format!("{} {} {}", arg(0), quote::quote!(#op), arg(1)),
            Op::Cast(ty) => format!("{} as {}", arg(0), text(&quote::quote!(#ty))),
            Op::Method(method) => format!("{}.{}({})", arg(0), method.name, list(1)),
            Op::Negate => format!("-{}", arg(0)),
            Op::Not => format!("!{}", arg(0)),
            Op::If if self.args.len() == 3 => {
                let [test, yes, no] = [0, 1, 2].map(|n| self.args[n].sketch(model));
                format!("if {test} {{ {yes} }} else {{ {no} }}")
            }
            Op::Reduce(reduction) => reduction.text.clone(),
            Op::Widen => list(0),
            Op::Block(true) if self.args.len() == 1 => format!("({})", list(0)),
            Op::Library(function, _) => format!("{}({})", text(function).trim_start_matches("in_body::"), list(0)),
            _ => "…".to_owned(),
        }
    }
}
