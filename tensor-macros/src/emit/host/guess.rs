//! Guesses the element type of a `#[host]` recurrence, which rustc cannot infer through the cycle: it is that of the base
//! case, or of what the state is combined with. Stating the type turns this off.

use std::collections::BTreeSet;

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};

use crate::check::tree::{Expr, Fragment, Op};
use crate::emit::expr::{Emitter, numbered, private};
use crate::syntax::comprehension::peel;
use crate::syntax::tokens::{names, regroup};

/// The tokens, with a name in each hole.
fn named(fragments: &[Fragment]) -> TokenStream {
    let tokens = fragments.iter().map(|fragment| match fragment {
        Fragment::Tokens(tokens) => tokens.clone(),
        Fragment::Group(group, inside) => regroup(group, named(inside)).into_token_stream(),
        Fragment::Hole(arg, _) => numbered("hole", *arg).into_token_stream(),
    });
    tokens.collect()
}

fn hole<'e>(name: &proc_macro2::Ident, args: &'e [Expr]) -> Option<&'e Expr> {
    args.get(name.to_string().strip_prefix("__hole")?.parse::<usize>().ok()?)
}

struct Guess<'a> {
    emitter: &'a Emitter<'a>,
    /// The operands whose types are not known yet.
    open: &'a BTreeSet<usize>,
    /// Whether a literal will do.
    takes_literals: bool,
}

impl Guess<'_> {
    fn filled(&self, tokens: TokenStream, args: &[Expr]) -> TokenStream {
        let fill = |token: TokenTree| match &token {
            TokenTree::Group(group) => regroup(group, self.filled(group.stream(), args)).into_token_stream(),
            TokenTree::Ident(name) => {
                hole(name, args).map_or_else(|| token.to_token_stream(), |arg| self.emitter.expr(arg))
            }
            _ => token.into_token_stream(),
        };
        tokens.into_iter().map(fill).collect()
    }

    fn of(&self, expr: &Expr) -> Option<TokenStream> {
        match &expr.op {
            Op::Host(fragments) => self.of_rust(&syn::parse2(named(fragments)).ok()?, &expr.args),
            Op::Reduce(own) if own.reducer.gives_position() => Some(quote!(0i64)),
            Op::Reduce(_) => self.of(&expr.args[0]),
            _ => self.is_known(expr).then(|| self.emitter.expr(expr)),
        }
    }

    fn is_known(&self, expr: &Expr) -> bool {
        matches!(expr.op, Op::Access(_))
            && !expr
                .any(|own| matches!(own.op, Op::Reduce(_)) || own.operand().is_some_and(|own| self.open.contains(&own)))
            && !expr.has_free_local()
    }

    fn of_rust(&self, expr: &syn::Expr, args: &[Expr]) -> Option<TokenStream> {
        let (tokens, inside) = (expr.to_token_stream(), |own: &syn::Expr| self.of_rust(own, args));
        let names = names(tokens.clone());
        let tail =
            |block: &syn::Block| if let [syn::Stmt::Expr(only, None)] = &block.stmts[..] { inside(only) } else { None };
        match peel(expr) {
            syn::Expr::Reference(own) => inside(&own.expr),
            syn::Expr::Cast(own) => Some(own.ty.to_token_stream()).map(|ty| quote!(0u8 as #ty)),
            _ if names.iter().filter_map(|name| hole(name, args)).all(|own| self.is_known(own)) => {
                (self.takes_literals || !names.is_empty()).then(|| self.filled(tokens, args))
            }
            syn::Expr::Path(own) => self.of(hole(own.path.get_ident()?, args)?),
            syn::Expr::Binary(own) => inside(&own.left).or_else(|| inside(&own.right)),
            syn::Expr::Unary(own) => inside(&own.expr),
            syn::Expr::MethodCall(own) => inside(&own.receiver).or_else(|| inside(own.args.first()?)),
            syn::Expr::Call(own) => own.args.iter().find_map(inside),
            syn::Expr::If(own) => tail(&own.then_branch).or_else(|| inside(&own.else_branch.as_ref()?.1)),
            syn::Expr::Block(own) => tail(&own.block),
            _ => None,
        }
    }
}

impl Emitter<'_> {
    /// Code that is never run, and ties what a recurrence makes to those types.
    pub(super) fn guess_types(&self, recurrence: usize) -> TokenStream {
        let (made, mut code) = (&self.model.recurrences[recurrence].made, TokenStream::new());
        let definitions = Vec::from_iter(self.model.steps(recurrence).filter(|own| own.defines));
        let mut open = BTreeSet::from_iter(definitions.iter().filter_map(|own| own.destination.operand()));
        open.retain(|own| !made.contains(own) || self.model.operands[*own].stored.is_none());
        let reads_early = |operand: usize| {
            self.model
                .steps(recurrence)
                .any(|own| own.unfinished.contains(&operand) && own.value.any(|own| own.operand() == Some(operand)))
        };
        while open.iter().any(|&own| reads_early(own))
            && let Some((operand, sample)) = [false, true].into_iter().find_map(|takes_literals| {
                definitions.iter().find_map(|statement| {
                    let operand =
                        statement.destination.operand().filter(|own| open.contains(own) && made.contains(own))?;
                    Some((operand, Guess { emitter: self, open: &open, takes_literals }.of(&statement.value)?))
                })
            })
        {
            let (view, indices) =
                (numbered("o", operand), self.model.steps(recurrence).flat_map(|own| own.indices.clone()));
            let (counters, host) = (indices.clone().map(|index| self.index(index)), private("host"));
            let binds = indices.map(|index| self.name_indices(&[index]));
            code.extend(quote!(if false { #(let #counters = 0i64; #binds)* #host.would_hold(&#view, &(#sample)); }));
            open.remove(&operand);
        }
        code
    }
}
