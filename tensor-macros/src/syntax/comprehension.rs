//! The statements of `comprehend!`. Their expressions stay as tokens until names are resolved.

use proc_macro2::{Delimiter, Group, Spacing, Span, TokenTree};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Expr, Ident, RangeLimits, Result, Token};

use super::attributes::Attributes;
use super::tokens::{group, is_punct, is_word, parse, stream, take_expression, text, trailing_for, trees};

pub struct Comprehension {
    pub attributes: Attributes,
    pub statements: Vec<Statement>,
    /// Whether the last statement is the value, with no `;` after it.
    pub has_value: bool,
}

pub struct Statement {
    pub left: Left,
    pub right: Vec<TokenTree>,
    pub clause: Clause,
    pub text: String,
    pub span: Span,
}

/// What a statement's values go to.
pub enum Left {
    /// Nothing: it is an expression.
    None,
    /// `[i, j] =`
    New(Vec<Ident>),
    /// `let name[i, j] =`, or `let name =`, perhaps with a type.
    Let(Ident, Option<Vec<Ident>>, Option<Box<syn::Type>>),
    /// `name[subscripts] op=`
    Existing(Vec<TokenTree>, Assignment),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignment {
    Set,
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
}

/// `for i, j in a..b if filter`
#[derive(Default)]
pub struct Clause {
    pub declarations: Vec<Declaration>,
    pub filter: Option<(Token![if], Vec<TokenTree>)>,
}

pub struct Declaration {
    pub name: Ident,
    /// The start, the end, and whether that is included.
    pub range: Option<(Expr, Expr, bool)>,
}

/// Takes the brackets and parentheses that a macro's `$e` adds off an expression.
pub fn peel(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => peel(&group.expr),
        Expr::Paren(paren) => peel(&paren.expr),
        _ => expr,
    }
}

/// The start, the end, and whether that is included.
pub fn bounds(range: &Expr) -> Result<(Expr, Expr, bool)> {
    match peel(range) {
        Expr::Range(syn::ExprRange { start: Some(start), end: Some(end), limits, .. }) => {
            Ok((*start.clone(), *end.clone(), matches!(limits, RangeLimits::Closed(_))))
        }
        _ => Err(Error::new_spanned(range, "expected a range with both ends: `a..b` or `a..=b`")),
    }
}

/// Splits `expression for clause`.
pub fn split_clause(tokens: &[TokenTree]) -> Result<(&[TokenTree], Clause)> {
    let Some(at) = trailing_for(tokens) else { return Ok((tokens, Clause::default())) };
    let is_filter = |n: &usize| is_word(&tokens[*n], "if") && super::tokens::ends_value(&tokens[n - 1]);
    let end = (at + 1..tokens.len()).find(is_filter).unwrap_or(tokens.len());
    let declarations = |input: ParseStream<'_>| {
        let mut declarations = Vec::new();
        while !input.is_empty() || declarations.is_empty() {
            let name = input.parse().map_err(|_| {
                Error::new(
                    if input.is_empty() { tokens[at].span() } else { input.span() },
                    "expected the name of an index",
                )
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
    let declarations = parse(declarations, &tokens[at + 1..end])?;
    let filter = tokens.get(end).map(|word| (Token![if](word.span()), tokens[end + 1..].to_vec()));
    match filter {
        Some((word, condition)) if condition.is_empty() => {
            Err(Error::new(word.span, "expected a condition after `if`"))
        }
        filter => Ok((&tokens[..at], Clause { declarations, filter })),
    }
}

/// Finds an assignment operator that follows a place: where it starts, where it ends, and which it is.
pub fn find_assignment(tokens: &[TokenTree]) -> Result<Option<(usize, usize, Assignment)>> {
    let is_place = |at: usize| match &tokens[at] {
        TokenTree::Ident(word) => {
            (at == 0 || is_punct(&tokens[at - 1], '.') || is_punct(&tokens[at - 1], '*'))
                && !["if", "match", "for", "while", "let", "return"].iter().any(|keyword| word == keyword)
        }
        TokenTree::Group(group) => group.delimiter() != Delimiter::Brace,
        TokenTree::Punct(punct) => punct.as_char() == '.' || (at == 0 && punct.as_char() == '*'),
        TokenTree::Literal(_) => at > 0,
    };
    let start = (0..tokens.len()).take_while(|&at| is_place(at)).count();
    let is_joint = |token: &TokenTree| matches!(token, TokenTree::Punct(punct) if punct.spacing() == Spacing::Joint);
    let (operator, equals) = match &tokens[start..] {
        _ if start == 0 => return Ok(None),
        [first, second, ..] if is_punct(first, '=') && is_joint(first) && is_punct(second, '=') => return Ok(None),
        [first, ..] if is_punct(first, '=') => return Ok(Some((start, start + 1, Assignment::Set))),
        [operator, equals, ..] => (operator, equals),
        _ => return Ok(None),
    };
    let assignment = match operator.to_string().as_str() {
        _ if !is_punct(equals, '=') => return Ok(None),
        "+" => Assignment::Add,
        "-" => Assignment::Sub,
        "*" => Assignment::Mul,
        "/" => Assignment::Div,
        "min" => Assignment::Min,
        "max" => Assignment::Max,
        "<" | ">" | "!" => return Ok(None),
        other => {
            return Err(Error::new(
                operator.span(),
                format!("`{other}=` is not an assignment here: use `=`, `+=`, `-=`, `*=`, `/=`, `min=` or `max=`"),
            ));
        }
    };
    Ok(Some((start, start + 2, assignment)))
}

/// The subscripts on the left of a new tensor.
fn bare_names(brackets: &Group) -> Result<Vec<Ident>> {
    let inside = trees(brackets.stream());
    let name = |subscript: &[TokenTree]| {
        syn::parse2(stream(subscript)).map_err(|_| {
            Error::new_spanned(
                stream(subscript),
                "the subscripts of a new tensor are bare index names; to write \
                elsewhere, make the tensor first and assign to it",
            )
        })
    };
    inside.split(|token| is_punct(token, ',')).filter(|subscript| !subscript.is_empty()).map(name).collect()
}

impl Statement {
    fn parse(tokens: &[TokenTree]) -> Result<Self> {
        let (left, rest) = if is_word(&tokens[0], "let") {
            let usage = || {
                Error::new_spanned(
                    stream(&tokens[..tokens.len().min(3)]),
                    "expected `let name[indices] = ...` or `let name = ...`",
                )
            };
            let equals = tokens.iter().position(|token| is_punct(token, '=')).ok_or_else(usage)?;
            let (name, rest) =
                tokens[1 + usize::from(is_word(&tokens[1], "mut"))..equals].split_first().ok_or_else(usage)?;
            let subscripts = rest.first().and_then(|token| group(token, Delimiter::Bracket));
            let ty = match &rest[usize::from(subscripts.is_some())..] {
                [] => None,
                [colon, ty @ ..] if is_punct(colon, ':') => Some(syn::parse2(stream(ty))?),
                _ => return Err(usage()),
            };
            let name = syn::parse2(name.clone().into()).map_err(|_| usage())?;
            (Left::Let(name, subscripts.map(bare_names).transpose()?, ty), &tokens[equals + 1..])
        } else {
            match (find_assignment(tokens)?, group(&tokens[0], Delimiter::Bracket)) {
                (Some((1, end, Assignment::Set)), Some(brackets)) => (Left::New(bare_names(brackets)?), &tokens[end..]),
                (Some((1, ..)), Some(_)) => {
                    return Err(Error::new(
                        tokens[1].span(),
                        "a new tensor has no values to update: use `=`, or name an existing tensor",
                    ));
                }
                (Some((start, end, assignment)), _) => {
                    (Left::Existing(tokens[..start].to_vec(), assignment), &tokens[end..])
                }
                (None, _) => (Left::None, tokens),
            }
        };
        let (right, clause) = split_clause(rest)?;
        if right.is_empty() {
            return Err(Error::new(tokens[tokens.len() - 1].span(), "expected an expression after `=`"));
        }
        Ok(Self { left, right: right.to_vec(), clause, text: text(&stream(tokens)), span: tokens[0].span() })
    }
}

impl Parse for Comprehension {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let attributes = Attributes::of_call(input.call(Attribute::parse_outer)?)?;
        let tokens = take_expression(input)?;
        let Some(last) = tokens.last() else {
            return Err(Error::new(
                Span::call_site(),
                "expected a formula, such as `[i] = 2.0 * x[i]` or `sum(x[i] for i)`",
            ));
        };
        let parts = || tokens.split(|token| is_punct(token, ';')).filter(|part| !part.is_empty());
        if let Some(first) =
            parts().map(|part| &part[0]).find(|first| ["for", "while", "loop"].iter().any(|word| is_word(first, word)))
        {
            let message = "a loop belongs in braces on the right of a statement; to repeat statements, put the macro \
                in a Rust loop";
            return Err(Error::new(first.span(), message));
        }
        Ok(Self {
            attributes,
            statements: parts().map(Statement::parse).collect::<Result<_>>()?,
            has_value: !is_punct(last, ';'),
        })
    }
}
