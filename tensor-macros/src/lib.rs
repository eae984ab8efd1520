//! The procedural macros of `tensor`. Use them through that crate, which passes them its own path.

mod check;
mod emit;
mod expand;
#[cfg(test)]
mod fuzz;
mod grad;
mod lower;
mod normalise;
mod steps;
mod syntax;

use proc_macro::TokenStream;

use crate::emit::comprehension::Form;
use crate::expand::Macro;

/// Expands `tensor::tensor!`.
#[doc(hidden)]
#[proc_macro]
pub fn tensor(input: TokenStream) -> TokenStream {
    Macro::Tensor.expand(input.into()).into()
}

/// Expands `tensor::s!`.
#[doc(hidden)]
#[proc_macro]
pub fn s(input: TokenStream) -> TokenStream {
    Macro::Slice.expand(input.into()).into()
}

/// Expands `tensor::ufunc!`.
#[doc(hidden)]
#[proc_macro]
pub fn ufunc(input: TokenStream) -> TokenStream {
    Macro::Ufunc.expand(input.into()).into()
}

/// Expands `tensor::fuse!`.
#[doc(hidden)]
#[proc_macro]
pub fn fuse(input: TokenStream) -> TokenStream {
    Macro::Fuse.expand(input.into()).into()
}

/// Expands `tensor::comprehend!`.
#[doc(hidden)]
#[proc_macro]
pub fn comprehend(input: TokenStream) -> TokenStream {
    Macro::Comprehend(Form::Run).expand(input.into()).into()
}

/// Expands `tensor::try_comprehend!`.
#[doc(hidden)]
#[proc_macro]
pub fn try_comprehend(input: TokenStream) -> TokenStream {
    Macro::Comprehend(Form::Try).expand(input.into()).into()
}

/// Expands `tensor::explain!`.
#[doc(hidden)]
#[proc_macro]
pub fn explain(input: TokenStream) -> TokenStream {
    Macro::Comprehend(Form::Explain).expand(input.into()).into()
}

/// Implements `Params` for a struct or an enum, naming each part of it by the path of fields that leads there.
///
/// Every field implements `Params`, or is marked `#[params(skip)]`.
#[proc_macro_derive(Params, attributes(params))]
pub fn params(input: TokenStream) -> TokenStream {
    Macro::Params.expand(input.into()).into()
}
