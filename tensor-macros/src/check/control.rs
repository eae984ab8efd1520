//! Resolves `match` and loops.

use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Lit, Pat};

use super::resolver::Resolver;
use super::tree::{Expr, Loop, Op};
use crate::syntax::clause::{Bounds, bounds};

impl Resolver {
    pub fn choice(&mut self, choice: &syn::ExprMatch) -> Expr {
        fn is_simple(pattern: &Pat) -> bool {
            match pattern {
                Pat::Lit(literal) => matches!(literal.lit, Lit::Int(_) | Lit::Bool(_) | Lit::Byte(_)),
                Pat::Range(_) | Pat::Wild(_) | Pat::Path(_) => true,
                Pat::Ident(name) => name.subpat.is_none() && !name.ident.to_string().contains(char::is_lowercase),
                Pat::Or(cases) => cases.cases.iter().all(is_simple),
                Pat::Tuple(tuple) => tuple.elems.iter().all(is_simple),
                Pat::Paren(inner) => is_simple(&inner.pat),
                _ => false,
            }
        }
        let (mut args, mut arms) = (vec![self.expr(&choice.expr)], Vec::new());
        for arm in &choice.arms {
            let (pattern, guard) = if let Pat::Guard(guarded) = &arm.pat {
                (&*guarded.pat, Some(&*guarded.guard))
            } else {
                (&arm.pat, None)
            };
            self.scoped(|this| {
                let local = match pattern {
                    _ if is_simple(pattern) => None,
                    Pat::Ident(name)
                        if name.by_ref.is_none() && name.subpat.iter().all(|(_, inner)| is_simple(inner)) =>
                    {
                        Some(this.declare(&name.ident))
                    }
                    _ => {
                        this.unportable(pattern, "a pattern that is not made of integers");
                        None
                    }
                };
                arms.push((pattern.to_token_stream(), local));
                args.extend([
                    guard.map_or_else(|| Expr::truth(arm.span()), |guard| this.expr(guard)),
                    this.expr(&arm.body),
                ]);
            });
        }
        Expr::new(Op::Match(arms), args, choice.match_token.span)
    }

    pub fn loop_body(&mut self, body: &syn::Block) -> Expr {
        self.scoped(|this| {
            this.exits.0 += 1;
            this.block(&body.stmts, body.span())
        })
    }

    pub fn repeat(&mut self, repeat: &syn::ExprForLoop) -> Expr {
        let Ok(Bounds { start, end: Some(end), inclusive, step: None, reversed }) = bounds(&repeat.expr) else {
            return self.unportable(&repeat.expr, "a loop over anything but a range `a..b`");
        };
        let reversed = reversed.is_some();
        let mut args: Vec<_> =
            [start, end].iter().map(|bound| self.outside(bound).unwrap_or_else(|| self.expr(bound))).collect();
        if args.iter().any(Expr::is_index_typed) {
            args = args.into_iter().map(|arg| self.widened(arg)).collect();
        }
        self.scoped(|this| {
            let (label, variable) = (repeat.label.as_ref().map(|label| label.name.clone()), this.pattern(&repeat.pat));
            this.note_position(&variable, &args);
            args.push(this.loop_body(&repeat.body));
            Expr::new(Op::For(Loop { label, variable, inclusive, reversed }), args, repeat.for_token.span)
        })
    }
}
