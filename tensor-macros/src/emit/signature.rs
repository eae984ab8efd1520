//! The items that a ufunc becomes: a function, and a type of the same name that has its other forms.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{Attribute, Type};

use super::expr::{Emitter, list, numbered, private, tuple};
use crate::check::ufunc::{Parameter, Passing, Ufunc};
use crate::syntax::attributes::{Attributes, Portability};
use crate::syntax::tokens::{names, text};
use crate::syntax::ufunc as syntax;

/// What differs between a portable ufunc and a `#[host]` one.
pub struct Implementation {
    /// The body of `try_call`, and that of the `Result` form of `call_into`.
    pub call: TokenStream,
    pub call_into: TokenStream,
    /// What gives the plan of a call, if it has one.
    pub explain: Option<TokenStream>,
    /// The bodies of `reduce` and `scan`, and what they need of the types.
    pub reduce: Option<[TokenStream; 3]>,
    /// Further associated items, and further items.
    pub members: TokenStream,
    pub items: TokenStream,
}

pub struct Signature<'a> {
    pub emitter: &'a Emitter<'a>,
    pub ufunc: &'a Ufunc<'a>,
}

pub fn argument_type(n: usize) -> Ident {
    format_ident!("A{n}_")
}

fn output_type(n: usize) -> Ident {
    format_ident!("O{n}_")
}

/// What every kind of ufunc has.
pub struct Header<'a> {
    pub syntax: &'a syntax::Ufunc,
    pub attributes: &'a Attributes,
}

impl<'a> Header<'a> {
    pub fn name(&self) -> &'a Ident {
        &self.syntax.signature.ident
    }

    /// What errors call it.
    pub fn label(&self) -> String {
        syn::ext::IdentExt::unraw(self.name()).to_string()
    }

    /// Its type parameters with their bounds, each followed by a comma; then its `where` predicates likewise.
    pub fn generics(&self) -> (TokenStream, TokenStream) {
        let generics = &self.syntax.signature.generics;
        let (parameters, predicates) =
            (generics.params.iter(), generics.where_clause.iter().flat_map(|clause| &clause.predicates));
        (quote!(#(#parameters,)*), quote!(#(#predicates,)*))
    }

    /// The attributes of this name.
    pub fn attributes(&self, name: &str) -> Vec<&'a Attribute> {
        self.attributes.others.iter().filter(|attribute| attribute.path().is_ident(name)).collect()
    }

    /// The function, given all that follows its name, and the type that has these members.
    pub fn items(&self, function: &TokenStream, members: &TokenStream) -> TokenStream {
        let own = self.attributes.others.iter().filter(|attribute| {
            !["inline", "track_caller", "expect"].iter().any(|name| attribute.path().is_ident(name))
        });
        let (name, visibility, [conditions, allowances]) =
            (self.name(), &self.syntax.visibility, ["cfg", "allow"].map(|name| self.attributes(name)));
        let allow = quote!(#[allow(dead_code, clippy::too_many_arguments, clippy::type_complexity,
            clippy::unused_unit, clippy::ptr_arg, clippy::multiple_bound_locations)]);
        let summary = format!("The other forms of the ufunc [`{0}`]({0}()).", self.label());
        quote! {
            #(#own)*
            #allow
            #[inline]
            #[track_caller]
            #visibility fn #name #function

            #(#conditions)*
            #[doc = #summary]
            #[allow(dead_code, non_camel_case_types)]
            #visibility enum #name {}

            #(#conditions)*
            #(#allowances)*
            #allow
            impl #name { #members }
        }
    }
}

impl<'a> Signature<'a> {
    pub fn header(&self) -> Header<'a> {
        Header { syntax: self.ufunc.syntax, attributes: &self.ufunc.attributes }
    }

    pub fn type_arguments(&self) -> TokenStream {
        let names = &self.ufunc.type_parameters;
        quote!(#(#names,)*)
    }

    /// Whether a type mentions one of its type parameters.
    pub fn is_generic(&self, ty: &Type) -> bool {
        names(ty.to_token_stream()).iter().any(|name| self.ufunc.type_parameters.contains(name))
    }

    /// The traits of an argument and of a target.
    pub fn traits(&self) -> [TokenStream; 2] {
        let library = self.emitter.library;
        if self.emitter.host {
            [quote!(#library::HostArgument), quote!(#library::HostTarget)]
        } else {
            [quote!(#library::Argument), quote!(#library::Target)]
        }
    }

    /// The list of the arguments' forms.
    pub fn forms(&self) -> TokenStream {
        let (rt, [argument, target]) = (self.emitter.rt(), self.traits());
        list(self.ufunc.parameters.iter().enumerate().map(|(n, Parameter { passing, ty, .. })| {
            let own = argument_type(n);
            match passing {
                Passing::Mutable => quote!(<#own as #target<#ty>>::Form),
                _ if self.emitter.host => quote!(<#own as #argument<#ty>>::Form),
                _ => quote!(<#own as #rt::operand::Operand>::Form),
            }
        }))
    }

    /// One thing for each result, as the ufunc groups them.
    pub fn results(&self, each: impl IntoIterator<Item = TokenStream>) -> TokenStream {
        let each = each.into_iter();
        if self.ufunc.tupled { tuple(each) } else { quote!(#(#each)*) }
    }

    /// The bounds of the arguments. `targets` are the further types that are written, which decide a type parameter.
    fn bounds(&self, targets: &[Type]) -> TokenStream {
        let (rt, [argument, target], parameters) = (self.emitter.rt(), self.traits(), &self.ufunc.parameters);
        let mut bounds = self.header().generics().1;
        for (n, Parameter { passing, ty, .. }) in parameters.iter().enumerate() {
            let own = argument_type(n);
            bounds.extend(match passing {
                Passing::Mutable => quote!(#own: #target<#ty> + ?::core::marker::Sized,),
                _ if self.emitter.host && self.is_generic(ty) => {
                    quote!(#own: #argument<#ty> + #rt::operand::Operand<Element = #ty>,)
                }
                _ => quote!(#own: #argument<#ty>,),
            });
            if self.ufunc.attributes.portability == Portability::HostParallel {
                bounds.extend(if *passing == Passing::Mutable {
                    quote!(#ty: ::core::marker::Send,)
                } else {
                    quote!(<#own as #argument<#ty>>::Item: ::core::marker::Sync,)
                });
            }
        }
        for name in self.ufunc.type_parameters.iter().filter(|_| !self.emitter.host) {
            let sharing = || parameters.iter().enumerate().filter(|(_, parameter)| *name == text(&parameter.ty));
            let is_written = sharing().any(|(_, parameter)| parameter.passing == Passing::Mutable)
                || targets.iter().any(|ty| *name == text(ty));
            if let Some(first) = sharing().next().filter(|_| !is_written).map(|(n, _)| argument_type(n)) {
                let all = list(sharing().map(|(n, _)| argument_type(n)));
                bounds.extend(
                    quote!(#all: #rt::operand::Decides<<#first as #rt::operand::Operand>::Element, Element = #name>,),
                );
            }
        }
        bounds
    }

    pub fn items(&self, implementation: &Implementation) -> TokenStream {
        let (library, rt, ufunc, name) = (self.emitter.library, self.emitter.rt(), self.ufunc, self.header().name());
        let (visibility, generics, type_arguments, forms) =
            (&ufunc.syntax.visibility, self.header().generics().0, self.type_arguments(), self.forms());
        let types: Vec<_> = (0..ufunc.parameters.len()).map(argument_type).collect();
        let names: Vec<_> = ufunc.parameters.iter().map(|parameter| &parameter.name).collect();
        let borrows =
            ufunc.parameters.iter().map(|parameter| (parameter.passing == Passing::Mutable).then(|| quote!(&mut)));
        let parameters = quote!(#(#names: #borrows #types),*);
        let (bounds, output) =
            (self.bounds(&[]), self.results(ufunc.results.iter().map(|ty| quote!(#rt::operand::Output<#forms, #ty>))));
        let bounds = quote!(#bounds #forms: #rt::operand::Forms);
        let (Implementation { call, members, items, .. }, waits) = (implementation, private("waits"));
        let (call_into, outer, reductions) =
            (self.call_into(&parameters, implementation), self.outer(), self.reductions(implementation));
        let [function_output, function_bounds, function_body] = match ufunc.attributes.grad {
            Some(_) => self.tracked(&bounds),
            None => {
                let call = quote!(#name::__call::<#type_arguments #(#types),*>(false, #(#names),*));
                [output.clone(), bounds.clone(), quote!(#rt::ufunc::or_panic(#call))]
            }
        };
        let explain = implementation.explain.as_ref().map(|plan| {
            quote! {
                #[doc(hidden)]
                #[track_caller]
                #visibility fn __explain<#generics #(#types),*>(#parameters) -> #library::Plan where #bounds {
                    #rt::ufunc::or_panic(#plan)
                }
            }
        });
        let function =
            quote!(<#generics #(#types),*>(#parameters) -> #function_output where #function_bounds { #function_body });
        let members = quote! {
                /// Gives an error where a call would panic. On a device it waits, if the kernel can fault.
                #[inline]
                #[track_caller]
                #visibility fn try_call<#generics #(#types),*>(#parameters)
                    -> ::core::result::Result<#output, #library::Error> where #bounds {
                    Self::__call::<#type_arguments #(#types),*>(true, #(#names),*)
                }

                #[inline]
                #[track_caller]
                fn __call<#generics #(#types),*>(#waits: ::core::primitive::bool, #parameters)
                    -> ::core::result::Result<#output, #library::Error> where #bounds {
                    #call
                }

                #call_into #explain #outer #reductions #members
        };
        let own = self.header().items(&function, &members);
        quote!(#own #items)
    }

    fn call_into(&self, parameters: &TokenStream, implementation: &Implementation) -> Option<TokenStream> {
        let (rt, ufunc, [_, target], body) = (self.emitter.rt(), self.ufunc, self.traits(), &implementation.call_into);
        let (visibility, generics, bounds, results) =
            (&ufunc.syntax.visibility, self.header().generics().0, self.bounds(&ufunc.results), &ufunc.results);
        let (types, outputs) =
            ((0..ufunc.parameters.len()).map(argument_type), (0..results.len()).map(output_type).collect::<Vec<_>>());
        let (out, ty) = (private("out"), self.results(outputs.iter().map(|output| quote!(&mut #output))));
        let pattern = self.results((0..results.len()).map(|n| numbered("out", n).into_token_stream()));
        (!results.is_empty()).then(|| {
            quote! {
                /// Writes the results to existing tensors or views, and allocates no tensor.
                #[inline]
                #[track_caller]
                #visibility fn call_into<#generics #(#types,)* #(#outputs),*>(#out: #ty, #parameters)
                    where #bounds #(#outputs: #target<#results> + ?::core::marker::Sized),* {
                    let #pattern = #out;
                    #rt::ufunc::or_panic(#body);
                }
            }
        })
    }

    /// The bound of an argument that is read as a view.
    fn viewed(&self, ty: &Type) -> TokenStream {
        let rt = self.emitter.rt();
        if text(ty) == "str" {
            quote!(#rt::operand::Operand<Element: ::core::convert::AsRef<str>>)
        } else {
            quote!(#rt::operand::Operand<Element = #ty>)
        }
    }

    fn outer(&self) -> Option<TokenStream> {
        let (library, rt, ufunc, name, label) =
            (self.emitter.library, self.emitter.rt(), self.ufunc, self.header().name(), self.header().label());
        let [first, second] = &ufunc.parameters[..] else { return None };
        let (visibility, (generics, predicates), type_arguments) =
            (&ufunc.syntax.visibility, self.header().generics(), self.type_arguments());
        let ([a, b], [x, y], [left, right]) = (
            [0, 1].map(argument_type),
            [&first.name, &second.name],
            [first, second].map(|parameter| self.viewed(&parameter.ty)),
        );
        let rank = quote!(#rt::ufunc::OuterRank<#a, #b>);
        let output = self.results(ufunc.results.iter().map(|ty| quote!(#library::Tensor<#ty, #rank>)));
        let shared = (ufunc.attributes.portability == Portability::HostParallel)
            .then(|| quote!(#a::Element: ::core::marker::Sync, #b::Element: ::core::marker::Sync,));
        (first.passing != Passing::Mutable && second.passing != Passing::Mutable).then(|| {
            quote! {
                /// Applies it to every pair of elements. The result has the axes of the first, then those of the second.
                #[track_caller]
                #visibility fn outer<#generics #a: #left, #b: #right>(#x: #a, #y: #b) -> #output
                where #predicates #shared #rt::ufunc::RankOf<#a>: #rt::operand::Concat<#rt::ufunc::RankOf<#b>> {
                    let (#x, #y) = #rt::ufunc::outer::<#a, #b, #rank>(#label, &#x, &#y);
                    #rt::ufunc::or_panic(#name::__call::<#type_arguments _, _>(false, #x, #y))
                }
            }
        })
    }

    fn reductions(&self, implementation: &Implementation) -> TokenStream {
        let (library, rt) = (self.emitter.library, self.emitter.rt());
        let Some([reduce, scan, needs]) = &implementation.reduce else {
            // Without these, rustc would speak of iterators.
            let (visibility, names) = (&self.ufunc.syntax.visibility, [quote!(reduce), quote!(scan)]);
            return quote!(#(#[doc(hidden)] #visibility fn #names<A_: #rt::ufunc::Reducible, B_, R_>(_: A_, _: B_) -> R_ {
                ::core::unreachable!()
            })*);
        };
        let (visibility, (generics, predicates), ty) =
            (&self.ufunc.syntax.visibility, self.header().generics(), &self.ufunc.results[0]);
        let (a, x, axis, operand) = (argument_type(0), private("x"), private("axis"), self.viewed(ty));
        let signature = |rank: TokenStream| {
            quote!(<#generics #a: #operand>(#x: #a, #axis: impl #library::Axis)
            -> #library::Tensor<#ty, #rank> where #predicates #needs)
        };
        let (reduced, scanned) = (
            signature(quote!(<#rt::ufunc::RankOf<#a> as #library::Rank>::Smaller)),
            signature(quote!(#rt::ufunc::RankOf<#a>)),
        );
        quote! {
            /// Combines the elements along an axis, and drops it.
            #[track_caller]
            #visibility fn reduce #reduced {
                let #x = #rt::reduction::view(&#x);
                #reduce
            }

            /// The running results along an axis.
            #[track_caller]
            #visibility fn scan #scanned {
                let #x = #rt::reduction::view(&#x);
                #scan
            }
        }
    }
}
