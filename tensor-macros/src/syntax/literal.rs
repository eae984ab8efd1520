//! The nested lists of `tensor!`.

use proc_macro2::{Delimiter, Group, Span, TokenStream};
use quote::ToTokens;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, ExprLit, Lit};

use super::limits::MAX_RANK;

/// A literal, or one of its rows. It is not ragged in any length that the text shows.
pub struct Literal {
    pub contents: Contents,
    /// `None` for a length that is known only at run time.
    pub shape: Vec<Option<usize>>,
}

pub enum Contents {
    Element(Box<Expr>),
    List(Vec<Literal>),
    Repeat { row: Box<Literal>, count: Box<Expr> },
}

impl Parse for Literal {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        // The macro's own brackets are the outermost list.
        let list = Group::new(Delimiter::Bracket, input.parse::<TokenStream>()?);
        let literal = Self::new(&syn::parse2(list.into_token_stream())?)?;
        match literal.shape.len() {
            ..=MAX_RANK => Ok(literal),
            rank => Err(Error::new(
                Span::call_site(),
                format!("tensor!: this has {rank} axes, above the limit of {MAX_RANK}"),
            )),
        }
    }
}

impl Literal {
    fn new(expr: &Expr) -> syn::Result<Self> {
        match ungrouped(expr) {
            Expr::Array(list) => Self::list(list.elems.iter()),
            Expr::Repeat(repeat) => {
                let row = Box::new(Self::new(&repeat.expr)?);
                let shape = [&[written_len(&repeat.len)], &row.shape[..]].concat();
                Ok(Self { contents: Contents::Repeat { row, count: repeat.len.clone() }, shape })
            }
            _ => Ok(Self { contents: Contents::Element(Box::new(expr.clone())), shape: Vec::new() }),
        }
    }

    fn list<'a>(items: impl Iterator<Item = &'a Expr>) -> syn::Result<Self> {
        let mut rows = Vec::new();
        let mut common: Option<Vec<Option<usize>>> = None;
        for item in items {
            let row = Self::new(item)?;
            let expected = common.get_or_insert_with(|| row.shape.clone());
            unify(expected, &row.shape).map_err(|problem| Error::new_spanned(item, format!("tensor!: {problem}")))?;
            rows.push(row);
        }
        let shape = [vec![Some(rows.len())], common.unwrap_or_default()].concat();
        Ok(Self { contents: Contents::List(rows), shape })
    }
}

/// Adds what one more row shows to the shape of those before it.
fn unify(expected: &mut [Option<usize>], found: &[Option<usize>]) -> Result<(), String> {
    let depth = |shape: &[_]| match shape.len() {
        0 => "an element".to_owned(),
        rank => format!("a row of rank {rank}"),
    };
    if expected.len() != found.len() {
        let (expected, found) = (depth(expected), depth(found));
        return Err(format!("this is {found}, but the first is {expected}; parentheses make an array an element"));
    }
    if expected.iter().zip(found).any(|pair| matches!(pair, (Some(expected), Some(found)) if expected != found)) {
        return Err(format!("this row has {}, but an earlier one has {}", describe(found), describe(expected)));
    }
    expected.iter_mut().zip(found).for_each(|(expected, found)| *expected = expected.or(*found));
    Ok(())
}

fn describe(shape: &[Option<usize>]) -> String {
    let lengths: Vec<_> = shape.iter().map(|len| len.map_or("_".to_owned(), |len| len.to_string())).collect();
    match &lengths[..] {
        [len] => format!("length {len}"),
        _ => format!("shape [{}]", lengths.join(", ")),
    }
}

fn written_len(count: &Expr) -> Option<usize> {
    let Expr::Lit(ExprLit { lit: Lit::Int(len), .. }) = ungrouped(count) else { return None };
    len.base10_parse().ok()
}

/// Looks through the invisible brackets that `macro_rules!` puts around an `$expr`.
pub(super) fn ungrouped(expr: &Expr) -> &Expr {
    if let Expr::Group(group) = expr { ungrouped(&group.expr) } else { expr }
}
