//! The functions of `ufunc!`, and the expression of `fuse!`.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::quote_spanned;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, Block, Error, Expr, Result, Signature, Stmt, Token, Visibility};

use super::attributes::Attributes;
use super::comprehension::{Assignment, find_assignment};
use super::tokens::{
    RUN, SUBSCRIPTS, is_punct, is_word, name_runs, parse, regroup, stream, take, take_expression, trees,
};

pub struct Ufuncs(pub Vec<Ufunc>);

pub struct Ufunc {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub signature: Signature,
    pub definition: Definition,
}

pub enum Definition {
    /// Its braces. It is parsed apart, so that a slip in it leaves the signature to its callers.
    Body(Group),
    /// `= path;`
    Lifted(Expr),
}

/// Makes each shape in a signature parse as the type of an array, with its extents in a marker unless they are a length.
fn mark_shapes(tokens: TokenStream) -> TokenStream {
    let marked = tokens.into_iter().map(|token| match &token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket => {
            let inside = trees(name_runs(group.stream()));
            let Some(at) = inside.iter().position(|own| is_punct(own, ';')) else { return token };
            let (element, extents) = (stream(&inside[..=at]), stream(&inside[at + 1..]));
            if syn::parse2::<Expr>(extents.clone()).is_ok() && !inside.iter().any(|own| is_word(own, RUN)) {
                return token;
            }
            let marker = Ident::new(SUBSCRIPTS, group.span());
            regroup(group, quote_spanned!(group.span()=> #element #marker!(#extents)))
        }
        TokenTree::Group(group) if group.delimiter() != Delimiter::Brace => regroup(group, mark_shapes(group.stream())),
        _ => token,
    });
    marked.collect()
}

impl Parse for Ufuncs {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        Self::functions.parse2(mark_shapes(take(input)?))
    }
}

impl Ufuncs {
    fn functions(input: ParseStream<'_>) -> Result<Self> {
        let mut ufuncs = Vec::new();
        while !input.is_empty() {
            let (attributes, visibility, signature) =
                (input.call(Attribute::parse_outer)?, input.parse()?, input.parse()?);
            let definition = match input.parse::<Option<Token![=]>>()? {
                Some(_) => {
                    let function = input.parse()?;
                    input.parse::<Token![;]>()?;
                    Definition::Lifted(function)
                }
                None if input.peek(syn::token::Brace) => Definition::Body(input.parse()?),
                None => return Err(input.error("expected a body in braces, or `= function;` to lift a function")),
            };
            ufuncs.push(Ufunc { attributes, visibility, signature, definition });
        }
        Ok(Self(ufuncs))
    }
}

pub struct Fuse {
    pub attributes: Attributes,
    /// The statements, with the right side of an assignment as the last.
    pub body: Vec<Stmt>,
    pub destination: Option<(Expr, Assignment)>,
}

impl Parse for Fuse {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let attributes = Attributes::of_call(input.call(Attribute::parse_outer)?)?;
        if let Some(device) = &attributes.device {
            return Err(Error::new_spanned(device, "`fuse!` runs where its tensors are, so it takes no `#[on]`"));
        }
        let all = take_expression(input)?;
        let tokens = &all[..all.len() - usize::from(all.last().is_some_and(|last| is_punct(last, ';')))];
        if tokens.is_empty() {
            return Err(Error::new(Span::call_site(), "expected an expression, such as `2.0 * x + y`"));
        }
        let last = tokens.rsplit(|token| is_punct(token, ';')).next().unwrap_or_default();
        let is_clause =
            |&at: &usize| last.iter().skip(at).all(|token| super::tokens::group(token, Delimiter::Brace).is_none());
        if let Some(at) = super::tokens::trailing_for(last).filter(is_clause) {
            return Err(Error::new(last[at].span(), "an elementwise kernel has no indices: use `comprehend!`"));
        }
        // The last statement starts after a `;`, or after a loop or an `if` that is a statement.
        let after = tokens.iter().rposition(|token| is_punct(token, ';')).map_or(0, |at| at + 1);
        let starts = (after..tokens.len())
            .filter(|&at| at == after || super::tokens::group(&tokens[at - 1], Delimiter::Brace).is_some());
        for start in starts {
            if let Some((left, right, assignment)) = find_assignment(&tokens[start..])? {
                let destination = syn::parse2(stream(&tokens[start..start + left]))?;
                if start + right == tokens.len() {
                    return Err(Error::new(tokens[start + right - 1].span(), "expected an expression after `=`"));
                }
                let value = parse(Expr::parse, &tokens[start + right..])?;
                let mut body = statements(&tokens[..start])?;
                body.push(Stmt::Expr(value, None));
                return Ok(Self { attributes, body, destination: Some((destination, assignment)) });
            }
        }
        if let Some(semicolon) = all.get(tokens.len()) {
            return Err(Error::new(
                semicolon.span(),
                "this `fuse!` has no value: remove the `;`, or assign to a tensor",
            ));
        }
        Ok(Self { attributes, body: statements(tokens)?, destination: None })
    }
}

pub fn statements(tokens: &[TokenTree]) -> Result<Vec<Stmt>> {
    parse(Block::parse_within, tokens)
}
