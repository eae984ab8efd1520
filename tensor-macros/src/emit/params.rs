//! The expansion of `#[derive(Params)]`.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Fields, Ident, Member, Result, Type};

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

/// Whether the type may have no size, and so cannot be made by value.
fn may_be_unsized(input: &DeriveInput) -> bool {
    let Data::Struct(data) = &input.data else { return false };
    let (generics, predicates) = (&input.generics, &input.generics.where_clause);
    names(quote!(#generics #predicates)).iter().any(|name| name == "Sized")
        || data.fields.iter().next_back().is_some_and(|field| matches!(field.ty, Type::Slice(_)))
}

pub fn params(input: &DeriveInput) -> Result<TokenStream> {
    let variants: Vec<(Option<&Ident>, &Fields)> = match &input.data {
        Data::Struct(data) => vec![(None, &data.fields)],
        Data::Enum(data) => data.variants.iter().map(|variant| (Some(&variant.ident), &variant.fields)).collect(),
        Data::Union(data) => return Err(Error::new(data.union_token.span, "a union cannot derive `Params`")),
    };
    let (library, [name, visitor, loader], mut generics) =
        (library(), ["name", "visitor", "loader"].map(private), input.generics.clone());
    let runtime = quote!(#library::__private::grad);
    let is_parameter = |name: &Ident| input.generics.type_params().any(|parameter| parameter.ident == *name);
    let (mut arms, mut labels, mut blanks) = ([TokenStream::new(), TokenStream::new()], Vec::new(), Vec::new());
    for (variant, fields) in variants {
        let path = variant.map_or(quote!(Self), |variant| quote!(Self::#variant));
        let (mut patterns, mut visits, mut parts) = (Vec::new(), [TokenStream::new(), TokenStream::new()], Vec::new());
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
                    let __path = #runtime::child(#name, #label);
                    <#ty as #library::Params>::#method(#variable, &__path, #visitor);
                });
            }
            parts.push(quote_spanned! {span=>
                #member: *<#ty as #library::Params>::blank_for_loading(&#runtime::child(#name, #label), #loader)?
            });
            // A bound on a type that holds this one would be a cycle.
            let inside = names(ty.to_token_stream());
            if inside.iter().any(is_parameter) && !inside.iter().any(|own| *own == input.ident || own == "Self") {
                generics.make_where_clause().predicates.push(syn::parse_quote!(#ty: #library::Params));
            }
        }
        arms.iter_mut()
            .zip(visits)
            .for_each(|(arms, visits)| arms.extend(quote!(#path { #(#patterns,)* .. } => { #visits })));
        let label = variant.map(|variant| variant.unraw().to_string());
        labels.extend(label.as_ref().map(|label| quote!(#path { .. } => #label)));
        // No file has a value for a skipped field.
        if parts.len() == fields.len() {
            let blank = quote!(::core::option::Option::Some(::std::boxed::Box::new(#path { #(#parts,)* })));
            blanks.push(label.map_or(blank.clone(), |label| quote!(#label => #blank,)));
        }
    }
    let (mut save, mut load, mut blank) = (quote!(), quote!(), quote!(#(#blanks)*));
    if matches!(input.data, Data::Enum(_)) {
        let variant = quote!(match self { #(#labels,)* });
        save = quote!(#runtime::save_variant(#name, #variant, #visitor););
        load = quote! {
            let __variant = #variant;
            if #runtime::load_variant(self, #name, __variant, #visitor) {
                return;
            }
        };
        blank = quote!(match #runtime::saved_variant(#name, #loader)? { #blank _ => ::core::option::Option::None });
    }
    let blank = (!blanks.is_empty() && !may_be_unsized(input)).then(|| {
        quote! {
            fn blank_for_loading(
                #name: &str,
                #loader: &dyn #runtime::Loader,
            ) -> ::core::option::Option<::std::boxed::Box<Self>> {
                #blank
            }
        }
    });
    let (ident, (parameters, arguments, predicates), [shared, mutable]) =
        (&input.ident, generics.split_for_impl(), arms);
    Ok(quote! {
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #parameters #library::Params for #ident #arguments #predicates {
            fn visit(&self, #name: &str, #visitor: &mut impl #library::autograd::Visitor) {
                #save
                match self { #shared }
            }

            fn visit_mut(&mut self, #name: &str, #visitor: &mut impl #library::autograd::VisitorMut) {
                #load
                match self { #mutable }
            }

            #blank
        }
    })
}
