//! The parts of `s!`.

use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, ExprLit, Lit, Token};

use super::limits::MAX_RANK;
use super::literal::ungrouped;

/// The parts in order, of which at most one is an ellipsis.
pub struct Slice(pub Vec<Part>);

pub enum Part {
    Ellipsis,
    /// A position, a range or `NewAxis`. Only its type tells which.
    Value {
        value: Box<Expr>,
        step: Option<Box<Expr>>,
    },
}

impl Parse for Slice {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let mut parts = Vec::new();
        while !input.is_empty() {
            // Each part but the ellipsis takes an axis or makes one.
            if parts.len() > 2 * MAX_RANK {
                return Err(input.error(format!("s!: too many parts for a tensor, which has at most {MAX_RANK} axes")));
            }
            if let Some(dots) = input.parse::<Option<Token![...]>>()? {
                if parts.iter().any(|part| matches!(part, Part::Ellipsis)) {
                    return Err(Error::new_spanned(
                        dots,
                        "s!: `...` can appear only once; write `..` for one whole axis",
                    ));
                }
                parts.push(Part::Ellipsis);
            } else {
                parts.push(Part::Value { value: Box::new(ungrouped(&input.parse()?).clone()), step: step(input)? });
            }
            if !input.is_empty() {
                if input.peek(Token![:]) {
                    return Err(input.error("s!: write a range as `start..end`, or `start..end;step`"));
                }
                input.parse::<Token![,]>()?;
            }
        }
        Ok(Self(parts))
    }
}

fn step(input: ParseStream<'_>) -> syn::Result<Option<Box<Expr>>> {
    if input.parse::<Option<Token![;]>>()?.is_none() {
        return Ok(None);
    }
    let step = input.parse()?;
    if matches!(ungrouped(&step), Expr::Lit(ExprLit { lit: Lit::Int(size), .. }) if size.base10_digits() == "0") {
        return Err(Error::new_spanned(step, "s!: a step cannot be zero"));
    }
    Ok(Some(Box::new(step)))
}
