//! Makes index notation parse as Rust, and prints tokens back as the user wrote them.
//!
//! syn parses neither `a[i, k]` nor a trailing `for`. Each is wrapped in a marker macro, whose contents
//! syn leaves alone, to be parsed when names are resolved.

use proc_macro2::{Delimiter, Group, Ident, Spacing, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::Result;
use syn::parse::{ParseStream, Parser};

pub const SUBSCRIPTS: &str = "__subscripts";
pub const OVER: &str = "__over";
/// The name that stands for `...`.
pub const RUN: &str = "__run";

pub fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

pub fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

pub fn group(token: &TokenTree, delimiter: Delimiter) -> Option<&Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group),
        _ => None,
    }
}

pub fn trees(tokens: TokenStream) -> Vec<TokenTree> {
    tokens.into_iter().collect()
}

pub fn stream(tokens: &[TokenTree]) -> TokenStream {
    tokens.iter().cloned().collect()
}

/// Whether an expression can end with this token.
pub fn ends_value(token: &TokenTree) -> bool {
    const KEYWORDS: [&str; 10] = ["in", "return", "break", "if", "else", "match", "while", "let", "mut", "as"];
    match token {
        TokenTree::Punct(punct) => punct.as_char() == '?',
        TokenTree::Ident(ident) => !KEYWORDS.iter().any(|keyword| ident == keyword),
        _ => true,
    }
}

/// Where a `for` that declares indices is: after an expression, not at the start of a statement.
pub fn trailing_for(tokens: &[TokenTree]) -> Option<usize> {
    (1..tokens.len())
        .find(|&at| is_word(&tokens[at], "for") && (ends_value(&tokens[at - 1]) || is_punct(&tokens[at - 1], '>')))
}

/// Takes all of a macro's input.
pub fn take(input: ParseStream<'_>) -> Result<TokenStream> {
    input.parse().map(super::hygiene::reveal)
}

/// The tokens of a macro that is an expression, which may end in a comma as a call may.
pub fn take_expression(input: ParseStream<'_>) -> Result<Vec<TokenTree>> {
    let mut tokens = trees(take(input)?);
    tokens.pop_if(|last| is_punct(last, ','));
    Ok(tokens)
}

pub fn regroup(old: &Group, tokens: TokenStream) -> TokenTree {
    let mut group = Group::new(old.delimiter(), tokens);
    group.set_span(old.span());
    group.into()
}

/// Gives each `...` a name, so that it parses as an index does.
pub fn name_runs(tokens: TokenStream) -> TokenStream {
    let (tokens, mut named, mut at) = (trees(tokens), Vec::new(), 0);
    let is_joint = |token: &TokenTree| matches!(token, TokenTree::Punct(punct) if punct.spacing() == Spacing::Joint);
    while let Some(token) = tokens.get(at) {
        let dots = tokens.get(at..at + 3).filter(|dots| dots.iter().all(|own| is_punct(own, '.')));
        let is_run = dots.is_some_and(|dots| dots[..2].iter().all(is_joint));
        named.push(match token {
            _ if is_run => Ident::new(RUN, Span::call_site().located_at(token.span())).into(),
            TokenTree::Group(group) => regroup(group, name_runs(group.stream())),
            token => token.clone(),
        });
        at += if is_run { 3 } else { 1 };
    }
    stream(&named)
}

/// Wraps lists of subscripts and the insides of reductions in markers.
pub fn mark(tokens: &[TokenTree]) -> TokenStream {
    let marked = tokens.iter().enumerate().map(|(at, token)| {
        let TokenTree::Group(group) = token else { return token.clone() };
        let inside = trees(group.stream());
        let is_list = inside.is_empty() || inside.iter().any(|token| is_punct(token, ','));
        let marker = match group.delimiter() {
            Delimiter::Bracket if is_list && at > 0 && ends_value(&tokens[at - 1]) => SUBSCRIPTS,
            Delimiter::Parenthesis if trailing_for(&inside).is_some() => OVER,
            _ => return regroup(group, mark(&inside)),
        };
        let (marker, inside) = (Ident::new(marker, group.span()), group.stream());
        regroup(group, quote_spanned!(group.span()=> #marker!(#inside)))
    });
    marked.collect()
}

/// Marks some tokens and parses them. If they end too soon, the error is on the last.
pub fn parse<T>(parser: impl FnOnce(ParseStream<'_>) -> Result<T>, tokens: &[TokenTree]) -> Result<T> {
    let mut around = Group::new(Delimiter::Parenthesis, mark(tokens));
    around.set_span(tokens.last().map_or_else(Span::call_site, TokenTree::span));
    let inside = |input: ParseStream<'_>| {
        let inside;
        syn::parenthesized!(inside in input);
        let value = parser(&inside)?;
        if inside.is_empty() {
            Ok(value)
        } else {
            Err(inside.error("expected an operator, or the end of the expression"))
        }
    };
    inside.parse2(around.into_token_stream())
}

/// The contents of a marker.
pub fn unmark(expr: &syn::Expr, marker: &str) -> Option<Vec<TokenTree>> {
    match expr {
        syn::Expr::Macro(call) if call.mac.path.is_ident(marker) => Some(trees(call.mac.tokens.clone())),
        _ => None,
    }
}

/// Every name in some tokens, but for fields and methods.
pub fn names(tokens: TokenStream) -> Vec<Ident> {
    let tokens = trees(tokens);
    let is_member = |at: usize| at > 0 && is_punct(&tokens[at - 1], '.') && !(at > 1 && is_punct(&tokens[at - 2], '.'));
    let found = tokens.iter().enumerate().flat_map(|(at, token)| match token {
        TokenTree::Group(group) => names(group.stream()),
        TokenTree::Ident(ident) if !is_member(at) => vec![ident.clone()],
        _ => Vec::new(),
    });
    found.collect()
}

/// What the braces of a format string name.
pub fn format_fields(text: &str) -> Vec<String> {
    let text = text.replace("{{", "");
    text.split('{').skip(1).filter_map(|field| Some(field.split(['}', ':']).next()?.to_owned())).collect()
}

/// Tokens as text, spaced as rustfmt would space them.
pub fn text(tokens: &impl ToTokens) -> String {
    let tokens = trees(tokens.to_token_stream());
    if let [TokenTree::Ident(marker), _, TokenTree::Group(inside)] = &tokens[..]
        && (marker == SUBSCRIPTS || marker == OVER)
    {
        return text(&inside.stream());
    }
    let (mut text, mut glued) = (String::new(), true);
    for (at, token) in tokens.iter().enumerate() {
        let after_value = at > 0 && ends_value(&tokens[at - 1]);
        let after_joint =
            at > 0 && matches!(&tokens[at - 1], TokenTree::Punct(punct) if punct.spacing() == Spacing::Joint);
        let tight = match token {
            TokenTree::Punct(punct) => ".,;:?".contains(punct.as_char()),
            TokenTree::Group(group) => after_value && group.delimiter() != Delimiter::Brace,
            _ => false,
        };
        if !glued && !tight {
            text.push(' ');
        }
        glued = match token {
            TokenTree::Punct(punct) => match punct.as_char() {
                _ if punct.spacing() == Spacing::Joint => true,
                '.' => true,
                ':' => after_joint,
                '=' => at > 0 && is_punct(&tokens[at - 1], '.'),
                '-' | '!' | '*' | '&' => !after_value && !after_joint,
                _ => false,
            },
            _ => false,
        };
        match token {
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::Parenthesis => ("(", ")"),
                    Delimiter::Bracket => ("[", "]"),
                    Delimiter::Brace => ("{ ", " }"),
                    Delimiter::None => ("", ""),
                };
                text.extend([open, &self::text(&group.stream()), close]);
            }
            token if is_word(token, RUN) => text.push_str("..."),
            token => text.push_str(&token.to_string()),
        }
    }
    text
}

/// A span at the user's tokens that lints take for the macro's own, and whose names the user cannot see.
pub fn generated(at: Span) -> Span {
    Span::mixed_site().located_at(at)
}
