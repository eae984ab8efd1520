//! The passes of each macro, in order. They need no compiler around them, so tests can run them.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::quote;
use syn::{Error, ExprCall, Result};

use crate::check::budget;
use crate::check::model::{Model, Outcome};
use crate::emit::comprehension::Form;
use crate::syntax::attributes::{Attributes, Portability};
use crate::syntax::explained::Explained;
use crate::syntax::{Invocation, limits};
use crate::{check, emit, lower, syntax};

#[derive(Clone, Copy)]
pub enum Macro {
    Tensor,
    Slice,
    Ufunc,
    Fuse,
    Comprehend(Form),
    Params,
}

impl Macro {
    pub fn gives_items(self) -> bool {
        matches!(self, Self::Ufunc | Self::Params)
    }

    /// The expansion, or the errors.
    pub fn expand(self, input: TokenStream) -> TokenStream {
        let expansion = limits::check(&input).and_then(|tokens| budget::within(tokens, || self.passes(input)));
        expansion.map_err(Error::into_compile_error).unwrap_or_else(|errors| {
            // Several errors are one expression only inside a block.
            if self.gives_items() { errors } else { quote!({ #errors }) }
        })
    }

    fn passes(self, input: TokenStream) -> Result<TokenStream> {
        match self {
            Self::Tensor => {
                syn::parse2(input).map(|Invocation { library, body }| emit::literal::literal(&library, &body))
            }
            Self::Slice => syn::parse2(input).map(|Invocation { library, body }| emit::slice::slice(&library, &body)),
            Self::Ufunc => syn::parse2(input).map(|Invocation { library, body }| emit::ufunc::ufuncs(&library, &body)),
            Self::Fuse => fuse(syn::parse2(input)?),
            Self::Comprehend(Form::Explain) => explain(syn::parse2(input)?),
            Self::Comprehend(form) => comprehension(syn::parse2(input)?, form),
            Self::Params => emit::params::params(&syn::parse2(input)?),
        }
    }
}

fn fuse(Invocation { library, body }: Invocation<syntax::ufunc::Fuse>) -> Result<TokenStream> {
    if body.attributes.portability != Portability::Portable {
        return Ok(emit::host_fuse::host_fuse(&library, &body));
    }
    let (model, expr) = check::ufunc::check_fuse(&body)?;
    if body.attributes.grad.is_some() {
        return emit::grad::fuse::fuse(&library, &body, model, expr);
    }
    Ok(emit::fuse::fuse(&library, &body, &model, &expr, Form::Run))
}

fn explain(Invocation { library, body }: Invocation<Explained>) -> Result<TokenStream> {
    match body {
        Explained::Comprehension(body) => comprehension(Invocation { library, body }, Form::Explain),
        Explained::Fuse(body)
            if body.attributes.portability != Portability::Portable || body.attributes.grad.is_some() =>
        {
            Err(Error::new(Span::call_site(), "`explain!` takes an elementwise formula without `#[host]` or `#[grad]`"))
        }
        Explained::Fuse(body) => {
            let (model, expr) = check::ufunc::check_fuse(&body)?;
            Ok(emit::fuse::fuse(&library, &body, &model, &expr, Form::Explain))
        }
        Explained::Call(ExprCall { func, args, .. }) => Ok(quote!(#func::__explain(#args))),
    }
}

fn comprehension(input: Invocation<syntax::comprehension::Comprehension>, form: Form) -> Result<TokenStream> {
    let Invocation { library, body } = input;
    let (model, outcome) = check::comprehension::check(&body)?;
    block(&library, &body.attributes, model, &outcome, form)
}

/// The passes of a comprehension that follow its checks.
pub fn block(
    library: &TokenTree,
    attributes: &Attributes,
    mut model: Model,
    outcome: &Outcome,
    form: Form,
) -> Result<TokenStream> {
    if attributes.grad.is_some() {
        return emit::grad::comprehension::comprehension(library, attributes, model, outcome, form);
    }
    let is_portable = attributes.portability == Portability::Portable;
    if is_portable && let Some(code) = emit::stepped::stepped(library, attributes, &model, outcome, form)? {
        return Ok(code);
    }
    let stages = if is_portable { lower::lower(&mut model) } else { Vec::new() };
    Ok(emit::comprehension::comprehension(library, attributes, &model, &stages, outcome, form))
}
