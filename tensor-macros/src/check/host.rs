//! Finds the accesses and reductions in a `#[host]` expression, and leaves every other token alone.

use proc_macro2::{Delimiter, Ident, TokenTree};
use quote::ToTokens;
use syn::parse::Parse;
use syn::visit::Visit;

use super::body::root;
use super::laziness::Laziness;
use super::resolver::{Binding, Resolver};
use super::tree::{Expr, Fragment, Op};
use crate::syntax::tokens::{
    OVER, SUBSCRIPTS, ends_value, format_fields, group, is_punct, is_word, mark, names, parse, regroup, stream, text,
    trailing_for, trees,
};

/// The names that an expression's patterns bind.
struct Binders(Vec<Ident>);

impl Visit<'_> for Binders {
    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.0.push(pattern.ident.clone());
    }
}

/// Undoes [`mark`].
fn unmarked(tokens: Vec<TokenTree>) -> Vec<TokenTree> {
    match &tokens[..] {
        [marker, _, TokenTree::Group(inside)] if is_word(marker, SUBSCRIPTS) || is_word(marker, OVER) => {
            trees(inside.stream())
        }
        _ => tokens
            .into_iter()
            .map(|token| match &token {
                TokenTree::Group(group) => regroup(group, stream(&unmarked(trees(group.stream())))),
                _ => token,
            })
            .collect(),
    }
}

/// The length of the path of names at the start of `tokens`, joined by `.` or by `::`.
fn path_len(tokens: &[TokenTree], separator: &str) -> usize {
    let (mut len, step) = (1, separator.len() + 1);
    while tokens.len() >= len + step
        && tokens[len..].iter().zip(separator.chars()).all(|(token, character)| is_punct(token, character))
        && matches!(tokens[len + step - 1], TokenTree::Ident(_) | TokenTree::Literal(_))
    {
        len += step;
    }
    len
}

impl Resolver {
    pub fn host_value(&mut self, tokens: &[TokenTree]) -> Expr {
        let (tokens, mut binders) = (unmarked(tokens.to_vec()), Binders(Vec::new()));
        match parse(syn::Expr::parse, &tokens) {
            Ok(expr) => binders.visit_expr(&expr),
            Err(error) => return self.report(error),
        }
        self.scoped(|this| {
            binders.0.iter().for_each(|name| _ = this.declare(name));
            let mut args = Vec::new();
            let fragments = this.fragments(&tokens, false, &mut args);
            Expr::new(Op::Host(fragments), args, tokens[0].span())
        })
    }

    /// Part of a subscript or a bound.
    pub fn host_position(&mut self, expr: &syn::Expr) -> Expr {
        let name = root(expr).and_then(|path| path.path.get_ident());
        match name.map(|name| (self.lookup(name), self.model.temporary(name))) {
            Some((Some(Binding::Index(_)) | None, None)) => self.place(expr),
            _ => self.host_value(&trees(expr.to_token_stream())),
        }
    }

    /// Whether `place[subscripts]` is an access, rather than Rust's own indexing.
    fn is_access(&self, place: &Ident, subscripts: &[TokenTree]) -> bool {
        let is_index = |name: &Ident| matches!(self.lookup(name), Some(Binding::Index(_)));
        let is_range = subscripts.windows(2).any(|pair| is_punct(&pair[0], '.') && is_punct(&pair[1], '.'));
        let is_rusts = match subscripts {
            [only] if group(only, Delimiter::Bracket).is_some() => true,
            _ => is_range || subscripts.first().is_some_and(|first| is_punct(first, '&')),
        };
        let is_operand =
            self.model.temporary(place).is_some() || self.model.operands.iter().any(|operand| *place == operand.name);
        let is_ours = is_operand
            || subscripts.is_empty()
            || subscripts.iter().any(|token| is_punct(token, ','))
            || names(stream(subscripts)).iter().any(is_index);
        self.lookup(place).is_none() && !is_rusts && is_ours
    }

    /// An access or a reduction at the start of `tokens`, and its length.
    fn notation(&mut self, name: &Ident, tokens: &[TokenTree]) -> Option<(Expr, usize)> {
        let (mut fields, path) = (path_len(tokens, "."), path_len(tokens, "::"));
        let inside = |at: usize, delimiter| {
            tokens.get(at).and_then(|token| group(token, delimiter)).map(|group| trees(group.stream()))
        };
        while let Some(subscripts) = inside(fields, Delimiter::Bracket) {
            if self.is_access(name, &subscripts) {
                return Some((self.access(&syn::parse2(mark(&tokens[..=fields])).ok()?), fields + 1));
            }
            // An element of Rust's may be on the way to an operand, whose subscripts then have a comma.
            fields += path_len(&tokens[fields..], ".");
            let is_list =
                inside(fields, Delimiter::Bracket).is_some_and(|own| own.iter().any(|own| is_punct(own, ',')));
            if !is_list {
                break;
            }
        }
        if let Some(inside) = inside(path, Delimiter::Parenthesis).filter(|inside| trailing_for(inside).is_some()) {
            return Some((
                self.reduction(&syn::parse2(stream(&tokens[..path])).ok()?, &inside, text(&stream(&tokens[..=path]))),
                path + 1,
            ));
        }
        let scalar = self
            .model
            .temporary(name)
            .filter(|&temporary| self.lookup(name).is_none() && self.model.operands[temporary].axes.is_empty());
        scalar.map(|temporary| (self.model.whole(temporary), 1))
    }

    /// Arguments without a hole only record which indices and variables the tokens mention.
    fn fragments(&mut self, tokens: &[TokenTree], conditional: bool, args: &mut Vec<Expr>) -> Vec<Fragment> {
        let (mut fragments, mut at, mut laziness) = (Vec::new(), 0, Laziness::new(conditional));
        while let Some(token) = tokens.get(at) {
            laziness.pass(tokens, at);
            let is_member = at > 0
                && (is_punct(&tokens[at - 1], '.') || is_punct(&tokens[at - 1], ':'))
                && !(at > 1 && is_punct(&tokens[at - 2], '.'));
            let is_member = is_member && (is_punct(&tokens[at - 1], '.') || (at > 1 && is_punct(&tokens[at - 2], ':')));
            let mut mentioned = Vec::new();
            match token {
                TokenTree::Ident(name) if !is_member && ends_value(token) => {
                    if let Some((expr, len)) = self.notation(name, &tokens[at..]) {
                        fragments.push(Fragment::Hole(args.len(), laziness.covers(tokens, at)));
                        args.push(expr);
                        at += len;
                        continue;
                    }
                    mentioned.push(name.to_string());
                }
                // A format string may name them too.
                TokenTree::Literal(literal) => mentioned.extend(format_fields(&literal.to_string())),
                _ => {}
            }
            for name in mentioned {
                args.extend(self.scope.iter().rev().find(|(other, _)| *other == name).map(
                    |(_, binding)| match binding {
                        Binding::Index(index) => self.model.value_of(*index, token.span()),
                        Binding::Local(local) | Binding::Reference(local) => {
                            Expr::leaf(Op::Local(local.clone()), token.span())
                        }
                    },
                ));
            }
            fragments.push(match token {
                TokenTree::Group(group) => {
                    let inside = self.fragments(&trees(group.stream()), laziness.covers(tokens, at), args);
                    Fragment::Group(group.clone(), inside)
                }
                _ => Fragment::Tokens(token.to_token_stream()),
            });
            at += 1;
        }
        fragments
    }
}
