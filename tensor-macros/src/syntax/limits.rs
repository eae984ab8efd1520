//! Refuses input whose tree would be deep enough to overflow the compiler's stack, before anything parses it.

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use syn::{Error, Result};

use super::tokens::{ends_value, is_punct, is_word, trees};

/// Of brackets, types and assignments, which take far more stack than operators do.
const MAX_DEPTH: usize = 96;
const MAX_OPERATORS: usize = 512;

/// The most axes that a tensor has.
pub const MAX_RANK: usize = 64;

/// With those that cannot end a value, these are the words that an expression or a type can follow.
const PREFIXES: [&str; 9] = ["move", "yield", "become", "box", "async", "static", "const", "dyn", "impl"];
/// Types may follow these.
const TYPED: [&str; 9] = ["as", "fn", "impl", "dyn", "struct", "enum", "trait", "type", "where"];

/// The expression that some tokens are part of.
#[derive(Default)]
struct Chain {
    operators: usize,
    /// The most operators on any path into its brackets.
    inner: usize,
    /// Whether it may be in a type.
    typed: bool,
    /// The open lists of type arguments, in which a comma ends nothing.
    angles: usize,
    /// The `&`, `*` and `->` that lead into a type.
    pointers: usize,
    /// Each has all the rest as its right side.
    assignments: usize,
    /// Whether it is among a closure's parameters, where a comma ends nothing either.
    in_parameters: bool,
}

fn is_any(token: &TokenTree, words: &[&str]) -> bool {
    words.iter().any(|word| is_word(token, word))
}

fn is_operator(token: &TokenTree) -> bool {
    match token {
        TokenTree::Punct(punct) => !":#,;".contains(punct.as_char()),
        _ => !ends_value(token) || is_any(token, &PREFIXES),
    }
}

/// The character that the token at `at` starts a longer operator with.
fn joint(tokens: &[TokenTree], at: Option<usize>) -> Option<char> {
    match tokens.get(at?)? {
        TokenTree::Punct(punct) if punct.spacing() == Spacing::Joint => Some(punct.as_char()),
        _ => None,
    }
}

impl Chain {
    fn leave_type(&mut self) {
        (self.typed, self.angles, self.pointers) = (false, 0, 0);
    }

    fn pass(&mut self, tokens: &[TokenTree], at: usize) {
        let is_value = |back: usize| {
            let is_lifetime = joint(tokens, at.checked_sub(back + 1)) == Some('\'');
            at >= back && ends_value(&tokens[at - back]) && !is_operator(&tokens[at - back]) && !is_lifetime
        };
        let (token, before) = (&tokens[at], joint(tokens, at.checked_sub(1)));
        self.operators += usize::from(is_operator(token));
        let TokenTree::Punct(punct) = token else {
            self.typed |= is_any(token, &TYPED);
            return if is_any(token, &["if", "match", "while"]) {
                self.leave_type()
            };
        };
        let after = tokens.get(at + 1).filter(|_| punct.spacing() == Spacing::Joint);
        let precedes = |next: char| after.is_some_and(|after| is_punct(after, next));
        let is_shift = before.is_some_and(|own| "<>".contains(own)) && joint(tokens, at.checked_sub(2)) == before;
        let compares = precedes('=') || precedes('>') || (before.is_some_and(|own| "=<>!.".contains(own)) && !is_shift);
        self.assignments += usize::from(punct.as_char() == '=' && !compares);
        match (before, punct.as_char()) {
            (before, ':') => self.typed |= before != Some(':') && !precedes(':'),
            (Some('-'), '>') => (self.typed, self.pointers) = (true, self.pointers + 1),
            (Some('='), '>') => *self = Self { operators: self.operators, inner: self.inner, ..Self::default() },
            (_, '>') => self.angles = self.angles.saturating_sub(1),
            // The two halves of a shift.
            (_, '<') if (is_value(1) && precedes('<')) || (before == Some('<') && is_value(2)) => {}
            (_, '<') if self.typed || !is_value(1) => (self.typed, self.angles) = (true, self.angles + 1),
            (_, '|') => {
                self.in_parameters = !self.in_parameters && !is_value(1) && before != Some('|');
                self.leave_type();
            }
            (_, '&' | '*' | '/' | '%' | '^' | '.' | '-') if is_value(1) && !precedes('>') => self.leave_type(),
            (_, '=' | '+') if self.angles == 0 => self.leave_type(),
            (_, '&' | '*') => self.pointers += usize::from(self.typed),
            _ => {}
        }
    }
}

/// Gives the number of tokens, if they are within the limits.
pub fn check(input: &TokenStream) -> Result<usize> {
    let mut count = 0;
    height(input.clone(), 0, false, &mut count).map(|_| count)
}

/// The most operators on any path into some tokens.
fn height(tokens: TokenStream, around: usize, typed: bool, count: &mut usize) -> Result<usize> {
    let (tokens, mut chain, mut most) = (trees(tokens), Chain { typed, ..Chain::default() }, 0);
    *count += tokens.len();
    for (at, token) in tokens.iter().enumerate() {
        let starts_item = is_word(token, "fn") && matches!(tokens.get(at + 1), Some(TokenTree::Ident(_)));
        if is_punct(token, ';') || starts_item || (is_punct(token, ',') && chain.angles == 0 && !chain.in_parameters) {
            chain = Chain { typed, ..Chain::default() };
        }
        chain.pass(&tokens, at);
        let depth = around
            + chain.angles
            + chain.pointers
            + chain.assignments.saturating_sub(1)
            + usize::from(matches!(token, TokenTree::Group(_)));
        if depth > MAX_DEPTH {
            let span = if let TokenTree::Group(group) = token { group.span_open() } else { token.span() };
            let message = format!("brackets and types nest at most {MAX_DEPTH} deep in a macro; split this with `let`");
            return Err(Error::new(span, message));
        }
        if let TokenTree::Group(group) = token {
            // Calls and subscripts chain too.
            chain.operators += usize::from(matches!(tokens[..at].last(), Some(TokenTree::Group(_))));
            // Only an enum's braces hold types that nothing in them announces.
            let is_enum = || tokens[..at].iter().rev().take(MAX_OPERATORS).any(|word| is_word(word, "enum"));
            let typed = chain.typed && (group.delimiter() != Delimiter::Brace || is_enum());
            chain.inner = chain.inner.max(height(group.stream(), depth, typed, count)?);
        }
        most = most.max(chain.operators + chain.inner);
        if most > MAX_OPERATORS {
            let message =
                format!("an expression in a macro has at most {MAX_OPERATORS} operators; split it with `let`");
            return Err(Error::new(token.span(), message));
        }
    }
    Ok(most)
}
