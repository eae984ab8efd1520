//! The procedural macros of `tensor`. Use them through that crate, which passes them its own path.

mod emit;
mod syntax;

use proc_macro::TokenStream;

use crate::syntax::Invocation;

/// Expands `tensor::tensor!`.
#[doc(hidden)]
#[proc_macro]
pub fn tensor(input: TokenStream) -> TokenStream {
    let Invocation { library, body } = syn::parse_macro_input!(input);
    emit::literal::literal(&library, &body).into()
}

/// Expands `tensor::s!`.
#[doc(hidden)]
#[proc_macro]
pub fn s(input: TokenStream) -> TokenStream {
    let Invocation { library, body } = syn::parse_macro_input!(input);
    emit::slice::slice(&library, &body).into()
}
