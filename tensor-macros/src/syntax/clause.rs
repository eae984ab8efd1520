//! What declares indices: `for i, j in a..b if filter`, and `scan t`.

use proc_macro2::TokenTree;
use syn::parse::ParseStream;
use syn::{Error, Expr, Ident, RangeLimits, Result, Token};

use super::comprehension::peel;
use super::tokens::{ends_value, is_punct, is_word, parse, trailing_for};

#[derive(Clone, Default)]
pub struct Clause {
    pub declarations: Vec<Declaration>,
    pub filter: Option<(Token![if], Vec<TokenTree>)>,
}

#[derive(Clone)]
pub struct Declaration {
    pub name: Ident,
    pub range: Option<Bounds>,
}

/// `start..end`, perhaps with `.step_by(step)` and `.rev()`.
#[derive(Clone)]
pub struct Bounds {
    pub start: Expr,
    pub end: Option<Expr>,
    pub inclusive: bool,
    pub step: Option<Expr>,
    /// The `rev`, and whether the steps are counted from the end because it came first.
    pub reversed: Option<(Ident, bool)>,
}

pub fn bounds(range: &Expr) -> Result<Bounds> {
    match peel(range) {
        Expr::Range(syn::ExprRange { start: Some(start), end, limits, .. }) => Ok(Bounds {
            start: *start.clone(),
            end: end.as_deref().cloned(),
            inclusive: matches!(limits, RangeLimits::Closed(_)),
            step: None,
            reversed: None,
        }),
        Expr::MethodCall(call) => match (bounds(&call.receiver)?, call.method.to_string().as_str(), call.args.len()) {
            (inner @ Bounds { reversed: None, .. }, "rev", 0) => {
                Ok(Bounds { reversed: Some((call.method.clone(), false)), ..inner })
            }
            (Bounds { step: None, reversed, start, end, inclusive }, "step_by", 1) => {
                let (step, reversed) = (call.args.first().cloned(), reversed.map(|(word, _)| (word, true)));
                Ok(Bounds { start, end, inclusive, step, reversed })
            }
            _ => Err(Error::new(call.method.span(), "a range takes one `.step_by(n)`, and after `scan`, one `.rev()`")),
        },
        _ => Err(Error::new_spanned(range, "expected a range: `a..b`, `a..=b` or `a..`")),
    }
}

/// Whether the token at `at` follows an expression, which may be a range with no end.
fn follows_value(tokens: &[TokenTree], at: usize) -> bool {
    matches!(&tokens[..at], [.., first, second] if is_punct(first, '.') && is_punct(second, '.'))
        || tokens[..at].last().is_some_and(|last| ends_value(last) && !is_word(last, "for"))
}

/// Whether some tokens start with the word `scan` and an index.
pub fn starts_scan(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [word, name @ TokenTree::Ident(_), ..] if is_word(word, "scan") && ends_value(name) && !is_word(name, "for"))
}

/// Parses what follows the word that some tokens start with.
pub fn clause(tokens: &[TokenTree]) -> Result<Clause> {
    let end = (1..tokens.len()).find(|&at| is_word(&tokens[at], "if") && follows_value(tokens, at));
    let end = end.unwrap_or(tokens.len());
    let declarations = |input: ParseStream<'_>| {
        let mut declarations = Vec::new();
        while !input.is_empty() || declarations.is_empty() {
            let name = input.parse().map_err(|_| {
                let span = if input.is_empty() { tokens[0].span() } else { input.span() };
                Error::new(span, "expected the name of an index")
            })?;
            let range = input.parse::<Option<Token![in]>>()?.map(|_| bounds(&input.parse()?)).transpose()?;
            declarations.push(Declaration { name, range });
            if !input.is_empty() && input.parse::<Option<Token![for]>>()?.is_none() {
                input
                    .parse::<Token![,]>()
                    .map_err(|error| Error::new(error.span(), "expected `,` between indices, or `in` and a range"))?;
            }
        }
        Ok(declarations)
    };
    let declarations = parse(declarations, &tokens[1..end])?;
    match tokens.get(end).map(|word| (Token![if](word.span()), tokens[end + 1..].to_vec())) {
        Some((word, condition)) if condition.is_empty() => {
            Err(Error::new(word.span, "expected a condition after `if`"))
        }
        filter => Ok(Clause { declarations, filter }),
    }
}

/// Splits `expression for clause`.
pub fn split_clause(tokens: &[TokenTree]) -> Result<(&[TokenTree], Clause)> {
    let Some(at) = trailing_for(tokens) else { return Ok((tokens, Clause::default())) };
    Ok((&tokens[..at], clause(&tokens[at..])?))
}

/// Splits the right side of a statement into its expression, its `for`, and the indices of its `scan`.
pub fn split_clauses(tokens: &[TokenTree]) -> Result<(&[TokenTree], Clause, Vec<Declaration>)> {
    let Some(scan) = (1..tokens.len()).find(|&at| starts_scan(&tokens[at..]) && follows_value(tokens, at)) else {
        return split_clause(tokens).map(|(value, free)| (value, free, Vec::new()));
    };
    let end = (scan..tokens.len()).find(|&at| is_word(&tokens[at], "for")).unwrap_or(tokens.len());
    let (ordered, (value, mut free)) = (clause(&tokens[scan..end])?, split_clause(&tokens[..scan])?);
    let after = if end < tokens.len() { clause(&tokens[end..])? } else { Clause::default() };
    free.declarations.extend(after.declarations);
    for filter in ordered.filter.into_iter().chain(after.filter) {
        if let Some((word, _)) = free.filter.replace(filter) {
            return Err(Error::new(word.span, "a statement has one filter: join the conditions with `&&`"));
        }
    }
    Ok((value, free, ordered.declarations))
}
