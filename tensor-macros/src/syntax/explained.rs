//! The input of `explain!`: a comprehension, an elementwise formula, or one call of a ufunc.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::parse::{Parse, ParseStream};
use syn::{ExprCall, Result};

use super::comprehension::Comprehension;
use super::tokens::{is_punct, is_word, trees};
use super::ufunc::Fuse;

pub enum Explained {
    Comprehension(Comprehension),
    /// What `fuse!` takes. It may be inside that macro's call.
    Fuse(Fuse),
    /// A call that borrows a tensor, which no formula does.
    Call(ExprCall),
}

/// Whether anything is subscripted, or has a `for`. The brackets of an attribute do not count.
fn has_indices(tokens: TokenStream) -> bool {
    let tokens = trees(tokens);
    tokens.iter().enumerate().any(|(n, token)| match token {
        TokenTree::Group(own) if own.delimiter() == Delimiter::Bracket => n == 0 || !is_punct(&tokens[n - 1], '#'),
        TokenTree::Group(own) => has_indices(own.stream()),
        token => is_word(token, "for"),
    })
}

impl Parse for Explained {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let tokens: TokenStream = input.parse()?;
        match &trees(tokens.clone())[..] {
            [name, bang, TokenTree::Group(body)] if is_word(name, "fuse") && is_punct(bang, '!') => {
                return syn::parse2(body.stream()).map(Self::Fuse);
            }
            [path @ .., TokenTree::Group(arguments)] if is_path(path) && borrows(arguments) => {
                return syn::parse2(tokens).map(Self::Call);
            }
            _ => {}
        }
        if tokens.is_empty() || has_indices(tokens.clone()) {
            syn::parse2(tokens).map(Self::Comprehension)
        } else {
            syn::parse2(tokens).map(Self::Fuse)
        }
    }
}

fn is_path(tokens: &[TokenTree]) -> bool {
    !tokens.is_empty() && tokens.iter().all(|token| matches!(token, TokenTree::Ident(_)) || is_punct(token, ':'))
}

/// Whether these are a call's arguments, of which one is borrowed, and not a reduction's.
fn borrows(arguments: &Group) -> bool {
    let tokens = trees(arguments.stream());
    arguments.delimiter() == Delimiter::Parenthesis
        && tokens.split(|token| is_punct(token, ',')).any(|own| own.first().is_some_and(|first| is_punct(first, '&')))
        && !tokens.iter().any(|token| is_word(token, "for"))
}
