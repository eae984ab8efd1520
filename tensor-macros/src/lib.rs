//! The procedural macros of `tensor`. Use them through that crate, which passes them its own path.

mod check;
mod emit;
mod grad;
mod lower;
mod syntax;

use proc_macro::TokenStream;

use crate::emit::comprehension::Form;
use crate::syntax::Invocation;
use crate::syntax::attributes::Venue;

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

/// Expands `tensor::ufunc!`.
#[doc(hidden)]
#[proc_macro]
pub fn ufunc(input: TokenStream) -> TokenStream {
    let Invocation { library, body } = syn::parse_macro_input!(input);
    emit::ufunc::ufuncs(&library, &body).into()
}

/// Expands `tensor::fuse!`.
#[doc(hidden)]
#[proc_macro]
pub fn fuse(input: TokenStream) -> TokenStream {
    expression(syn::parse(input).and_then(|Invocation::<syntax::ufunc::Fuse> { library, body }| {
        if body.attributes.venue != Venue::Portable {
            return Ok(emit::host_fuse::host_fuse(&library, &body));
        }
        let (model, expr) = check::ufunc::check_fuse(&body)?;
        if body.attributes.grad.is_some() {
            return grad::fuse::fuse(&library, &body, model, expr);
        }
        Ok(emit::fuse::fuse(&library, &body, &model, &expr))
    }))
}

/// Expands `tensor::comprehend!`.
#[doc(hidden)]
#[proc_macro]
pub fn comprehend(input: TokenStream) -> TokenStream {
    comprehension(input, Form::Run)
}

/// Expands `tensor::try_comprehend!`.
#[doc(hidden)]
#[proc_macro]
pub fn try_comprehend(input: TokenStream) -> TokenStream {
    comprehension(input, Form::Try)
}

/// Expands `tensor::explain!`.
#[doc(hidden)]
#[proc_macro]
pub fn explain(input: TokenStream) -> TokenStream {
    comprehension(input, Form::Explain)
}

/// Implements `Params` for a struct or an enum, naming each `Var` in it by the path of fields that leads there.
///
/// Every field implements `Params`, or is marked `#[params(skip)]`.
#[proc_macro_derive(Params, attributes(params))]
pub fn params(input: TokenStream) -> TokenStream {
    emit::params::params(&syn::parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn comprehension(input: TokenStream, form: Form) -> TokenStream {
    expression(syn::parse(input).and_then(|Invocation { library, body }| {
        let (mut model, outcome) = check::comprehension::check(&body)?;
        if body.attributes.grad.is_some() {
            return grad::comprehension::comprehension(&library, &body.attributes, model, &outcome, form);
        }
        let stages = if body.attributes.venue == Venue::Portable { lower::lower(&mut model) } else { Vec::new() };
        Ok(emit::comprehension::comprehension(&library, &body.attributes, &model, &stages, &outcome, form))
    }))
}

/// Several errors are one expression only inside a block.
fn expression(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    let errors = |error: syn::Error| {
        let errors = error.into_compile_error();
        quote::quote!({ #errors })
    };
    expansion.unwrap_or_else(errors).into()
}
