//! What each wrapper in the library passes: `$crate; the user's tokens`.

use proc_macro2::TokenTree;
use syn::Token;
use syn::parse::{Parse, ParseStream};

/// A macro's input.
pub struct Invocation<Body> {
    /// The library's path, under whatever name the user depends on it.
    pub library: TokenTree,
    pub body: Body,
}

impl<Body: Parse> Parse for Invocation<Body> {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let library = input.parse()?;
        input.parse::<Token![;]>()?;
        Ok(Self { library, body: input.parse()? })
    }
}
