//! Tells which tokens of a `#[host]` expression may go unevaluated.
//!
//! An access among those shortens no range, and is checked when it is reached. Where the tokens leave a
//! doubt, as they do inside a macro, an access counts as one of those.

use proc_macro2::{Delimiter, Spacing, TokenTree};

use crate::syntax::tokens::{ends_value, group, is_punct, is_word, names};

/// What the tokens so far, inside one pair of brackets, say of those that follow.
#[derive(Default)]
pub struct Laziness {
    /// All the rest is conditional: the brackets are, or a `?` may have left them.
    rest: bool,
    /// The rest of this expression is: it follows `&&`, `||`, a closure's parameters or `else if`.
    expression: bool,
    /// Braces in this expression are branches or loops, not blocks or structs.
    braces: bool,
    /// A comma may be among a closure's parameters or type arguments, and so not end the expression.
    lists: bool,
}

impl Laziness {
    pub fn new(conditional: bool) -> Self {
        Self { rest: conditional, ..Self::default() }
    }

    /// Takes note of the token at `at`.
    pub fn pass(&mut self, tokens: &[TokenTree], at: usize) {
        let (previous, next) = (tokens[..at].last(), tokens.get(at + 1));
        match &tokens[at] {
            TokenTree::Punct(punct) => {
                let doubled =
                    punct.spacing() == Spacing::Joint && next.is_some_and(|next| is_punct(next, punct.as_char()));
                let is_operator = previous.is_some_and(|previous| ends_value(previous) && !is_word(previous, "move"));
                match punct.as_char() {
                    ';' => *self = Self::new(self.rest),
                    ',' if !self.lists => *self = Self::new(self.rest),
                    '?' => self.rest = true,
                    '<' => self.lists = true,
                    '&' | '|' if doubled => self.expression = true,
                    '|' if !is_operator && !previous.is_some_and(|previous| is_punct(previous, '|')) => {
                        (self.expression, self.lists) = (true, true);
                    }
                    _ => {}
                }
            }
            TokenTree::Ident(word) => {
                self.braces |= ["if", "else", "match", "while", "for", "loop", "async"].iter().any(|own| word == own);
                self.expression |= word == "else" && next.is_some_and(|next| is_word(next, "if"));
            }
            _ => {}
        }
    }

    /// Whether the token at `at`, which was passed last, or anything inside it may go unevaluated.
    pub fn covers(&self, tokens: &[TokenTree], at: usize) -> bool {
        let is_branch = group(&tokens[at], Delimiter::Brace).is_some_and(|braces| {
            // After these come a macro's tokens, and a block that `break` can leave.
            let is_marked = tokens[..at].last().is_some_and(|last| is_punct(last, '!') || is_punct(last, ':'));
            self.braces || is_marked || names(braces.stream()).iter().any(|name| name == "return")
        });
        self.rest || self.expression || is_branch
    }
}
