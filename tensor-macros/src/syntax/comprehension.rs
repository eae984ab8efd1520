//! The statements of `comprehend!`. Their expressions stay as tokens until names are resolved.

use proc_macro2::{Delimiter, Group, Spacing, Span, TokenTree};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Expr, Ident, Result};

use super::attributes::Attributes;
use super::clause::{Clause, Declaration, clause, split_clauses, starts_scan};
use super::tokens::{group, is_punct, is_word, name_runs, stream, take_expression, text, trees};

#[derive(Clone)]
pub struct Comprehension {
    pub attributes: Attributes,
    pub items: Vec<Item>,
    /// Whether the last statement is the value, with no `;` after it.
    pub has_value: bool,
}

/// A statement, or those of a `scan` group.
#[derive(Clone)]
pub struct Item {
    /// The indices of its `scan`, if it has one.
    pub ordered: Vec<Declaration>,
    pub statements: Vec<Statement>,
    pub is_group: bool,
}

#[derive(Clone)]
pub struct Statement {
    pub left: Left,
    pub right: Vec<TokenTree>,
    pub clause: Clause,
    pub text: String,
    pub span: Span,
}

/// What a statement's values go to.
#[derive(Clone)]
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

/// Takes the brackets and parentheses that a macro's `$e` adds off an expression.
pub fn peel(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => peel(&group.expr),
        Expr::Paren(paren) => peel(&paren.expr),
        _ => expr,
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
                "the subscripts of a new tensor are bare index names: give a base case with `pad` or `if` on the right, or \
                make the tensor first and assign to it",
            )
        })
    };
    inside.split(|token| is_punct(token, ',')).filter(|subscript| !subscript.is_empty()).map(name).collect()
}

impl Statement {
    /// It, and the indices of its `scan`.
    fn parse(tokens: &[TokenTree]) -> Result<(Self, Vec<Declaration>)> {
        if ["for", "while", "loop"].iter().any(|word| is_word(&tokens[0], word)) {
            let message = "a loop belongs in braces on the right of a statement; to repeat statements, put them in \
                `scan t in 0..n { ... }`";
            return Err(Error::new(tokens[0].span(), message));
        }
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
        let (right, clause, ordered) = split_clauses(rest)?;
        if right.is_empty() {
            return Err(Error::new(tokens[tokens.len() - 1].span(), "expected an expression after `=`"));
        }
        Ok((Self { left, right: right.to_vec(), clause, text: text(&stream(tokens)), span: tokens[0].span() }, ordered))
    }
}

/// The group `scan indices { statements }`, whose braces are the last of these tokens.
fn scan_group(tokens: &[TokenTree], braces: &Group) -> Result<Item> {
    let Clause { declarations: ordered, filter } = clause(&tokens[..tokens.len() - 1])?;
    if let Some((word, _)) = filter {
        return Err(Error::new(word.span, "a `scan` group has no filter: give that to its statements"));
    }
    let inner = items(&trees(braces.stream()))?;
    if let Some(nested) = inner.iter().find_map(|item| item.ordered.first()) {
        let message = "a `scan` cannot be inside another: list the indices together, as in `scan i, j`";
        return Err(Error::new(nested.name.span(), message));
    }
    if inner.is_empty() {
        return Err(Error::new(braces.span(), "expected the statements of each step"));
    }
    Ok(Item { ordered, statements: inner.into_iter().flat_map(|item| item.statements).collect(), is_group: true })
}

fn items(mut tokens: &[TokenTree]) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    while !tokens.is_empty() {
        let mut end = tokens.iter().position(|token| is_punct(token, ';')).unwrap_or(tokens.len());
        if starts_scan(tokens) {
            let braces = (0..end).find_map(|at| Some((at + 1, group(&tokens[at], Delimiter::Brace)?)));
            let usage = "`scan` follows its statement, or comes before several in braces: `scan t { ... }`";
            let (after, braces) = braces.ok_or_else(|| Error::new(tokens[0].span(), usage))?;
            items.push(scan_group(&tokens[..after], braces)?);
            end = after;
        } else if end > 0 {
            let (statement, ordered) = Statement::parse(&tokens[..end])?;
            items.push(Item { ordered, statements: vec![statement], is_group: false });
        }
        tokens = &tokens[end.max(1)..];
    }
    Ok(items)
}

impl Comprehension {
    pub fn new(attributes: Attributes, tokens: &[TokenTree], at: Span) -> Result<Self> {
        let items = items(&trees(name_runs(stream(tokens))))?;
        let Some(last) = tokens.last() else {
            return Err(Error::new(at, "expected a formula, such as `[i] = 2.0 * x[i]` or `sum(x[i] for i)`"));
        };
        let has_value = !is_punct(last, ';') && items.last().is_some_and(|item| !item.is_group);
        Ok(Self { attributes, items, has_value })
    }
}

impl Parse for Comprehension {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let attributes = Attributes::of_call(input.call(Attribute::parse_outer)?)?;
        Self::new(attributes, &take_expression(input)?, Span::call_site())
    }
}
