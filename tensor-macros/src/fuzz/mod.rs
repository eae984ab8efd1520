//! No input makes a macro panic, overflow the stack or hang.

mod corpus;
mod growth;
mod mutation;

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;

use crate::emit::comprehension::Form;
use crate::expand::Macro;

/// What the compiler's thread has, less some for the compiler.
const STACK: usize = 7 << 20;

fn named(name: &str) -> Option<Macro> {
    Some(match name {
        "tensor" => Macro::Tensor,
        "s" => Macro::Slice,
        "ufunc" => Macro::Ufunc,
        "fuse" => Macro::Fuse,
        "comprehend" => Macro::Comprehend(Form::Run),
        "try_comprehend" => Macro::Comprehend(Form::Try),
        "explain" => Macro::Comprehend(Form::Explain),
        "Params" => Macro::Params,
        _ => return None,
    })
}

/// Expands a macro as the library's wrapper would call it.
fn expand(name: &str, input: TokenStream) -> TokenStream {
    match named(name).expect("it is one of the macros") {
        Macro::Params => Macro::Params.expand(input),
        other => other.expand(quote!(tensor; #input)),
    }
}

/// The message of the first error in an expansion.
fn first_error(expansion: TokenStream) -> Option<String> {
    let mut tokens = expansion.into_iter();
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Ident(name) if name == "compile_error" => return tokens.nth(1).map(|text| text.to_string()),
            TokenTree::Group(group) => {
                if let Some(message) = first_error(group.stream()) {
                    return Some(message);
                }
            }
            _ => {}
        }
    }
    None
}
