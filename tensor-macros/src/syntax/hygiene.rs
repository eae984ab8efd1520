//! Keeps Rust's meaning for tokens that reach a kernel through the user's own `macro_rules!`.

use proc_macro2::{Delimiter, Group, Ident, Spacing, Span, TokenStream, TokenTree};
use syn::Expr;

use super::tokens::{generated, group, is_punct, names, regroup, text, trees};

/// Whether two names are one variable: a macro's own `x` is not its caller's.
pub fn same_name(a: &Ident, b: &Ident) -> bool {
    // Spans have no `==`. Two at one location print alike only if names resolve alike in them.
    let context = |name: &Ident| format!("{:?}", Span::call_site().resolved_at(name.span()));
    a == b && context(a) == context(b)
}

/// Whether two variables, or paths of fields, are one place.
pub fn same_place(a: &TokenStream, b: &TokenStream) -> bool {
    let spelling = |place| text(place).trim_start_matches('*').to_owned();
    spelling(a) == spelling(b) && names(a.clone()).iter().zip(&names(b.clone())).all(|(a, b)| same_name(a, b))
}

/// Opens the invisible brackets around each `$x` that is a name, and makes them parentheses where
/// precedence depends on them: rustc ignores invisible ones that a procedural macro gives back.
pub fn reveal(tokens: TokenStream) -> TokenStream {
    let (tokens, mut revealed) = (trees(tokens), TokenStream::new());
    for (at, token) in tokens.iter().enumerate() {
        let TokenTree::Group(outer) = token else {
            revealed.extend([token.clone()]);
            continue;
        };
        let inside = reveal(outer.stream());
        if outer.delimiter() != Delimiter::None {
            revealed.extend([regroup(outer, inside)]);
        } else if is_name(&trees(inside.clone())) {
            revealed.extend(inside);
        } else if needs_parentheses(&inside, tokens.get(at + 1)) {
            let mut parentheses = Group::new(Delimiter::Parenthesis, inside);
            parentheses.set_span(generated(outer.span()));
            revealed.extend([TokenTree::Group(parentheses)]);
        } else {
            revealed.extend([regroup(outer, inside)]);
        }
    }
    revealed
}

/// One token, a path, or a path of fields.
fn is_name(tokens: &[TokenTree]) -> bool {
    let is_part = |token: &TokenTree| match token {
        TokenTree::Punct(punct) => {
            punct.as_char() == ':' || (punct.as_char() == '.' && punct.spacing() == Spacing::Alone)
        }
        TokenTree::Group(_) => false,
        _ => true,
    };
    let are_words = |pair: &[TokenTree]| pair.iter().all(|token| !matches!(token, TokenTree::Punct(_)));
    tokens.len() == 1 || (tokens.iter().all(is_part) && !tokens.windows(2).any(are_words))
}

fn needs_parentheses(tokens: &TokenStream, next: Option<&TokenTree>) -> bool {
    let is_postfix = |next: &TokenTree| match next {
        TokenTree::Punct(punct) => is_punct(next, '?') || (is_punct(next, '.') && punct.spacing() == Spacing::Alone),
        _ => group(next, Delimiter::Bracket).or(group(next, Delimiter::Parenthesis)).is_some(),
    };
    match syn::parse2(tokens.clone()) {
        Ok(Expr::Binary(_) | Expr::Cast(_) | Expr::Range(_) | Expr::Closure(_)) => true,
        Ok(Expr::Unary(_) | Expr::Reference(_)) => next.is_some_and(is_postfix),
        _ => false,
    }
}
