//! The expansion of `s!`: a list of typed parts.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Expr, ExprLit, ExprRange, ExprUnary, Lit, LitInt, RangeLimits, UnOp};

use crate::syntax::slice::{Part, Slice};

pub fn slice(library: &TokenTree, Slice(parts): &Slice) -> TokenStream {
    let runtime = quote!(#library::__private::slice);
    let list = parts.iter().rfold(quote!(()), |rest, part| {
        let part = match part {
            Part::Ellipsis => quote!(#runtime::Ellipsis),
            Part::Value { value, step } => {
                let value = if let Expr::Range(ends) = &**value { range(&runtime, ends) } else { position(value) };
                match step.as_deref().map(position) {
                    Some(step) => quote!(#library::AxisRange::span(#value).stepped(#step)),
                    None => quote!(#runtime::IntoPart::into_part(#value)),
                }
            }
        };
        quote!((#part, #rest))
    });
    quote!(#runtime::of(#list))
}

/// No Rust range is built: its ends would need one type, and lints would call `1..-1` empty.
fn range(runtime: &TokenStream, ExprRange { start, limits, end, .. }: &ExprRange) -> TokenStream {
    let start = start.as_deref().map_or(quote!(0isize), position);
    let end = end.as_deref().map(position).map(|end| match limits {
        RangeLimits::HalfOpen(_) => quote!(.before(#end)),
        RangeLimits::Closed(_) => quote!(.through(#end)),
    });
    quote!(#runtime::Span::starting(#start) #end)
}

fn position(expr: &Expr) -> TokenStream {
    match expr {
        // A range needs the parentheses in `(n - 1)..`, but as an argument they would be linted.
        Expr::Paren(inner) => position(&inner.expr),
        // Left alone, a literal would be an `i32`, which is too small for a long axis.
        Expr::Lit(ExprLit { lit: Lit::Int(integer), .. }) if integer.suffix().is_empty() => {
            // The span is the macro's own, because lints on a literal read the text that it points at.
            let span = Span::mixed_site().located_at(integer.span());
            LitInt::new(&format!("{}isize", integer.base10_digits()), span).into_token_stream()
        }
        Expr::Unary(ExprUnary { op: op @ UnOp::Neg(_), expr, .. }) if matches!(**expr, Expr::Lit(_)) => {
            let size = position(expr);
            quote!(#op #size)
        }
        _ => expr.to_token_stream(),
    }
}
