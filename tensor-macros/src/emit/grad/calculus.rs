//! What derivatives need to have in scope: a value of their type, and the ufuncs that they call.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;

use crate::emit::expr::with_callee;
use crate::grad::calculus::{Calculus, alias};
use crate::syntax::tokens::generated;

impl Calculus {
    /// A unit of the type of derivatives: that of `least`, unless a cast or the `Var` of one of `needs` is more precise.
    pub fn unit(&self, least: TokenStream, needs: impl IntoIterator<Item = Ident>) -> TokenStream {
        match self.is_double.get() {
            true => quote!(1.0f64),
            false => needs.into_iter().fold(least, |unit, need| quote!(#need.widen(#unit))),
        }
    }

    /// Names the ufuncs that have been called. Their own paths are ones that `use` cannot take.
    pub fn aliases(&self, library: &TokenTree) -> TokenStream {
        let allow = quote!(#[allow(dead_code, non_camel_case_types)]);
        let helpers = self.helpers.borrow();
        let helpers = helpers.iter().map(|name| {
            let (alias, name) = (alias(name, Span::call_site()), format_ident!("{name}"));
            quote!(#allow type #alias = #library::__private::grad::#name;)
        });
        let callees = self.callees.borrow();
        let callees = callees.iter().enumerate().map(|(n, callee)| {
            let alias = alias(n, callee.span());
            let (span, rt, own) = (generated(callee.span()), quote!(#library::__private), format_ident!("{alias}_"));
            let derived = quote_spanned! {span=>
                #[allow(non_local_definitions)]
                #[diagnostic::do_not_recommend]
                impl #rt::grad::Differentiable for #own {
                    type Derivative = <__Callee as #rt::grad::Differentiable>::Derivative;
                }
            };
            let derived = with_callee(&rt, callee, &derived, span);
            quote_spanned! {span=>
                #allow enum #own {}
                const _: () = { #derived };
                #allow type #alias = <#own as #rt::grad::Differentiable>::Derivative;
            }
        });
        quote!(#(#helpers)* #(#callees)*)
    }
}
