//! The expansion of `tensor!`. It binds no names, so the user's expressions see only their own.

use proc_macro2::{TokenStream, TokenTree};
use quote::{format_ident, quote};
use syn::Expr;

use crate::syntax::literal::{Contents, Literal};

const MAX_STATIC_RANK: usize = 8;

pub fn literal(library: &TokenTree, node: &Literal) -> TokenStream {
    let runtime = quote!(#library::__private::literal);
    let mut elements = Vec::new();
    match (&node.contents, flatten(node, &mut elements)) {
        (Contents::Repeat { row, count }, _) => {
            let row = literal(library, row);
            quote!(#runtime::repeat(#row, #count))
        }
        (Contents::List(rows), false) => {
            let rows = rows.iter().map(|row| literal(library, row));
            quote!(#runtime::stack([#(#rows),*]))
        }
        _ => {
            let shape = &node.shape;
            let rank = match shape.len() {
                rank @ ..=MAX_STATIC_RANK => format_ident!("R{rank}"),
                _ => format_ident!("Dyn"),
            };
            quote!(#runtime::list::<#library::#rank, _, _>(&[#(#shape),*], [#(#elements),*]))
        }
    }
}

/// Collects the elements, and tells whether that is all there is: whether nothing is repeated.
fn flatten<'a>(node: &'a Literal, elements: &mut Vec<&'a Expr>) -> bool {
    match &node.contents {
        Contents::Element(element) => {
            elements.push(element);
            true
        }
        Contents::List(rows) => rows.iter().all(|row| flatten(row, elements)),
        Contents::Repeat { .. } => false,
    }
}
