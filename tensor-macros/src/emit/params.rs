//! The expansion of `#[derive(Params)]`.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Fields, Ident, Member, Result};

use super::expr::private;
use crate::syntax::tokens::{generated, names};

/// A derive gets no `$crate`, so the name that the user gave the library is looked up in the manifest.
fn library() -> TokenStream {
    let name = match crate_name("tensor-dsl") {
        Ok(FoundCrate::Name(name)) if name != "tensor_dsl" => format_ident!("{name}"),
        _ => format_ident!("tensor"),
    };
    quote!(::#name)
}

fn is_skipped(field: &Field) -> Result<bool> {
    let mut own = field.attrs.iter().filter(|attribute| attribute.path().is_ident("params"));
    own.try_fold(false, |_, attribute| match attribute.parse_args::<Ident>() {
        Ok(word) if word == "skip" => Ok(true),
        _ => Err(Error::new_spanned(attribute, "expected `#[params(skip)]`")),
    })
}

pub fn params(input: &DeriveInput) -> Result<TokenStream> {
    let variants: Vec<(TokenStream, &Fields)> = match &input.data {
        Data::Struct(data) => vec![(quote!(Self), &data.fields)],
        Data::Enum(data) => {
            let path = |name: &Ident| quote!(Self::#name);
            data.variants.iter().map(|variant| (path(&variant.ident), &variant.fields)).collect()
        }
        Data::Union(data) => return Err(Error::new(data.union_token.span, "a union cannot derive `Params`")),
    };
    let (library, [name, visitor], mut generics) =
        (library(), ["name", "visitor"].map(private), input.generics.clone());
    let is_parameter = |name: &Ident| input.generics.type_params().any(|parameter| parameter.ident == *name);
    let mut arms = [TokenStream::new(), TokenStream::new()];
    for (path, fields) in variants {
        let (mut patterns, mut visits) = (Vec::new(), [TokenStream::new(), TokenStream::new()]);
        for (n, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
            if is_skipped(field)? {
                continue;
            }
            let (ty, span) = (&field.ty, generated(field.ty.span()));
            let label = if let Member::Named(name) = &member { name.unraw().to_string() } else { n.to_string() };
            let variable = format_ident!("__field{n}", span = span);
            patterns.push(quote!(#member: #variable));
            for (visits, method) in visits.iter_mut().zip(["visit", "visit_mut"].map(|own| Ident::new(own, span))) {
                visits.extend(quote_spanned! {span=>
                    let __path = #library::__private::grad::child(#name, #label);
                    <#ty as #library::Params>::#method(#variable, &__path, #visitor);
                });
            }
            // A bound on a type that holds this one would be a cycle.
            let inside = names(ty.to_token_stream());
            if inside.iter().any(is_parameter) && !inside.iter().any(|own| *own == input.ident || own == "Self") {
                generics.make_where_clause().predicates.push(syn::parse_quote!(#ty: #library::Params));
            }
        }
        arms.iter_mut()
            .zip(visits)
            .for_each(|(arms, visits)| arms.extend(quote!(#path { #(#patterns,)* .. } => { #visits })));
    }
    let (ident, (parameters, arguments, predicates), [shared, mutable]) =
        (&input.ident, generics.split_for_impl(), arms);
    Ok(quote! {
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #parameters #library::Params for #ident #arguments #predicates {
            fn visit(&self, #name: &str, #visitor: &mut impl #library::autograd::Visitor) {
                match self { #shared }
            }

            fn visit_mut(&mut self, #name: &str, #visitor: &mut impl #library::autograd::VisitorMut) {
                match self { #mutable }
            }
        }
    })
}
