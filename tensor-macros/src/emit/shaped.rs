//! The items that a ufunc over axes becomes. Its public forms take any operands, and pass views to private ones, which
//! check the sizes and run the block. Those are generic only over the elements, unless they record gradients.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::Result;

use super::comprehension::Form;
use super::expr::{numbered, private, tuple};
use super::run::nearest;
use super::signature::{Header, argument_type};
use crate::check::shaped::{Declared, Extent, Parameter, Shaped};
use crate::syntax::attributes::{Attributes, Portability};
use crate::syntax::comprehension::{Comprehension, peel};
use crate::syntax::tokens::text;

/// An extent's expression, in a type where lengths do not overflow.
fn widened(expr: &syn::Expr) -> TokenStream {
    match peel(expr) {
        syn::Expr::Binary(own) => {
            let (left, op, right) = (widened(&own.left), own.op, widened(&own.right));
            quote!((#left #op #right))
        }
        own => quote!((#own as ::core::primitive::i128)),
    }
}

/// How a form holds its arguments.
#[derive(Clone, Copy, PartialEq)]
enum Holding {
    Views,
    /// Views, even of those that are `&mut`.
    Reads,
    /// With their places in the graph.
    Tracked,
}

struct Items<'a> {
    library: &'a TokenTree,
    rt: TokenStream,
    ufunc: &'a Shaped<'a>,
    header: Header<'a>,
}

pub fn shaped(ufunc: &Shaped<'_>) -> Result<TokenStream> {
    let library = ufunc.library;
    let header = Header { syntax: ufunc.syntax, attributes: &ufunc.attributes };
    Items { library, rt: quote!(#library::__private), ufunc, header }.all()
}

impl Items<'_> {
    fn is_host(&self) -> bool {
        self.ufunc.attributes.portability != Portability::Portable
    }

    fn shaped(&self) -> impl Iterator<Item = (usize, &Parameter)> + Clone {
        self.ufunc.parameters.iter().enumerate().filter(|own| own.1.ty.shape.is_some())
    }

    /// Whether a scalar has a type parameter that some tensor decides. It is then passed in the compute type.
    fn follows(&self, scalar: &Declared) -> bool {
        let name = text(&scalar.element);
        !self.is_host()
            && self.ufunc.type_parameters.iter().any(|own| *own == name)
            && self.shaped().any(|own| text(&own.1.ty.element) == name)
    }

    /// One thing for each result, as the ufunc groups them.
    fn grouped(&self, each: impl Fn(usize, &Declared) -> TokenStream) -> TokenStream {
        let each = self.ufunc.results.iter().enumerate().map(|(n, own)| each(n, own));
        if self.ufunc.tupled { tuple(each) } else { quote!(#(#each)*) }
    }

    /// The rank that the block is compiled for.
    fn inner_rank(&self, ty: &Declared) -> TokenStream {
        let rank =
            if let (count @ ..=8, None) = ty.subscripts() { format_ident!("R{count}") } else { format_ident!("Dyn") };
        let library = self.library;
        quote!(#library::#rank)
    }

    /// The rank of a result, given that of each argument.
    fn rank(&self, ty: &Declared, of: impl Fn(usize) -> TokenStream) -> TokenStream {
        let spread = self.shaped().filter(|own| own.1.ty.subscripts().1.is_some());
        let found = nearest(spread.map(|(n, own)| (n, own.ty.extents().len())), ty.extents().len());
        let Some((n, more)) = found.filter(|_| ty.subscripts().1.is_some()) else { return self.inner_rank(ty) };
        let (library, change) = (self.library, if more < 0 { quote!(Smaller) } else { quote!(Larger) });
        (0..more.abs()).fold(of(n), |rank, _| quote!(<#rank as #library::Rank>::#change))
    }

    fn tensors(&self, rank: impl Fn(&Declared) -> TokenStream) -> TokenStream {
        let library = self.library;
        self.grouped(|_, own| {
            let (element, rank) = (&own.element, rank(own));
            if own.shape.is_some() { quote!(#library::Tensor<#element, #rank>) } else { quote!(#element) }
        })
    }

    fn vars(&self, of: impl Fn(usize) -> TokenStream + Copy) -> TokenStream {
        let library = self.library;
        self.grouped(|_, own| {
            let (element, rank) = (&own.element, self.rank(own, of));
            quote!(#library::Var<#element, #rank>)
        })
    }

    fn declared(&self, ty: &Declared) -> TokenStream {
        let (rt, label, text) = (&self.rt, self.header.label(), &ty.text);
        quote!(#rt::shaped::Declared(#label, #text))
    }

    /// Checks a tensor against a shape, with or without the expressions in that.
    fn bind(&self, ty: &Declared, tensor: &TokenStream, computes: bool) -> TokenStream {
        let extents = ty.extents().iter().map(|extent| match extent {
            Extent::Run => quote!(Run),
            Extent::Size(n) => {
                let name = self.ufunc.sizes[*n].to_string();
                quote!(Size(#name, #n))
            }
            Extent::Expression(expr) if computes => {
                let (text, value) = (text(expr), widened(expr));
                quote!(Is(#text, #value))
            }
            _ => quote!(Any),
        });
        let (rt, sizes, declared) = (&self.rt, private("sizes"), self.declared(ty));
        quote!(#sizes.bind(#declared, &[#(#rt::shaped::Extent::#extents),*], #tensor)?;)
    }

    /// Checks the arguments, and with them whichever `results` there are.
    fn check(&self, holding: Holding, results: TokenStream) -> TokenStream {
        let (rt, sizes, count) = (&self.rt, private("sizes"), self.ufunc.sizes.len());
        let bind = |Parameter { name, ty, .. }: &Parameter, computes| match holding {
            Holding::Tracked => self.bind(ty, &quote!(#rt::grad::GradOperand::plain(&#name)), computes),
            _ => self.bind(ty, &quote!(&#name), computes),
        };
        let computes = |own: &&Parameter| own.ty.extents().iter().any(|own| matches!(own, Extent::Expression(_)));
        let (first, second) =
            (self.shaped().map(|own| bind(own.1, false)), self.shaped().map(|own| own.1).filter(computes));
        let (second, names, numbers) =
            (second.map(|own| bind(own, true)), &self.ufunc.sizes[..self.ufunc.given], 0usize..);
        // A function hides any constant of its name, which `let` would take for a pattern.
        quote! {
            let mut #sizes = #rt::shaped::Sizes::<#count>::default();
            #(#first)*
            #(#[allow(non_snake_case, dead_code)] fn #names() {}
            #[allow(non_snake_case, unused_variables)] let #names: ::core::primitive::usize = #sizes.get(#numbers);)*
            #(#second)* #results
        }
    }

    /// Runs a block.
    fn run(&self, block: &Comprehension, out: Option<&Ident>, holding: Holding, form: Form) -> Result<TokenStream> {
        let (model, outcome) = self.ufunc.model(block, out)?;
        let grad = block.attributes.grad.clone().filter(|_| holding == Holding::Tracked);
        crate::expand::block(self.library, &Attributes { grad, ..block.attributes.clone() }, model, &outcome, form)
    }

    /// The parameters of a private form.
    fn held(&self, holding: Holding) -> TokenStream {
        let (library, rt) = (self.library, &self.rt);
        let each = self.ufunc.parameters.iter().enumerate().map(|(n, Parameter { name, is_mutable, ty })| {
            let (element, rank, [own, kind]) =
                (&ty.element, self.inner_rank(ty), [argument_type(n), format_ident!("K{n}_")]);
            match holding {
                _ if ty.shape.is_none() && self.follows(ty) => quote!(#name: <#element as #rt::Element>::Compute),
                _ if ty.shape.is_none() => quote!(#name: #element),
                Holding::Tracked => quote!(#name: #rt::grad::Passed<'_, #element, #own, #kind>),
                Holding::Views if *is_mutable => quote!(mut #name: #library::TensorViewMut<'_, #element, #rank>),
                _ => quote!(#name: #library::TensorView<'_, #element, #rank>),
            }
        });
        quote!(#(#each,)*)
    }

    /// What a public form passes to those. Its arguments have the trait `by`.
    fn passed(&self, holding: Holding, by: &TokenStream) -> TokenStream {
        let (rt, devices) = (&self.rt, private("devices"));
        let each = self.ufunc.parameters.iter().map(|Parameter { name, is_mutable, ty }| {
            let declared = self.declared(ty);
            match holding {
                _ if ty.shape.is_none() && self.follows(ty) => quote!(#rt::Convert::convert(#name)),
                _ if ty.shape.is_none() => quote!(#name),
                Holding::Tracked => quote!(#rt::grad::passed(&#name, &#devices)),
                Holding::Views if *is_mutable => quote!(#declared.ranked_mut(#name)?),
                _ if *is_mutable => quote!(#declared.ranked(#name.view())?),
                _ => quote!(#declared.ranked(#by::source(&#name))?),
            }
        });
        quote!(#(#each,)*)
    }

    /// The type parameters, the parameters and the bounds of a public form, whose arguments have the trait `by`.
    /// The type parameter of one that is `&mut` is its rank.
    fn public(&self, by: &TokenStream) -> [TokenStream; 3] {
        let (library, rt, (mut generics, mut bounds)) = (self.library, &self.rt, self.header.generics());
        let mut parameters = TokenStream::new();
        for (n, Parameter { name, is_mutable, ty }) in self.ufunc.parameters.iter().enumerate() {
            let (own, element, (count, run)) = (argument_type(n), &ty.element, ty.subscripts());
            let rank = if run.is_none() { quote!(#rt::capture::Subscripts<#count>) } else { quote!(#library::Rank) };
            let (ty, bound) = match ty.shape {
                None if self.follows(ty) => (quote!(#own), quote!(#rt::operand::ScalarFor<#element>)),
                None => {
                    parameters.extend(quote!(#name: #element,));
                    continue;
                }
                _ if *is_mutable => (quote!(&mut #library::TensorRef<#element, #own>), quote!(#library::Rank + #rank)),
                _ => (quote!(#own), quote!(#by<Element = #element, Rank: #rank>)),
            };
            generics.extend(quote!(#own,));
            parameters.extend(quote!(#name: #ty,));
            bounds.extend(quote!(#own: #bound,));
        }
        [generics, parameters, bounds]
    }

    /// The names of those type parameters.
    fn type_arguments(&self) -> TokenStream {
        let own =
            self.ufunc.parameters.iter().enumerate().filter(|own| own.1.ty.shape.is_some() || self.follows(&own.1.ty));
        let (declared, own) = (&self.ufunc.type_parameters, own.map(|own| argument_type(own.0)));
        quote!(#(#declared,)* #(#own,)*)
    }

    /// The value of a private form as that of a public one.
    fn reranked(&self, call: TokenStream) -> TokenStream {
        let names = self.grouped(|n, _| numbered("result", n).into_token_stream());
        let values = self.grouped(|n, own| {
            let name = numbered("result", n);
            if own.subscripts().1.is_some() { quote!(#name.into_rank()?) } else { quote!(#name) }
        });
        quote!(match #call? { #names => ::core::result::Result::Ok(#values) })
    }

    /// The private form that gives the results.
    fn maker(&self, holding: Holding) -> Result<TokenStream> {
        let (library, rt, (mut generics, mut bounds)) = (self.library, &self.rt, self.header.generics());
        let (run, parameters) = (self.run(&self.ufunc.block, None, holding, Form::Member)?, self.held(holding));
        let (names, waits) = (self.grouped(|n, _| numbered("result", n).into_token_stream()), private("waits"));
        let results = self.ufunc.results.iter().enumerate().filter(|own| own.1.shape.is_some()).map(|(n, own)| {
            let name = numbered("result", n);
            self.bind(own, &if holding == Holding::Tracked { quote!(#name.value()) } else { quote!(&#name) }, true)
        });
        let rounded = self.ufunc.results.iter().enumerate().filter(|_| !self.is_host()).map(|(n, own)| {
            let (name, element) = (numbered("result", n), &own.element);
            let how = match holding {
                Holding::Tracked => quote!(grad::rounded),
                _ if own.shape.is_some() => quote!(grad::retyped),
                _ => return quote!(let #name: #element = #rt::Convert::convert(#name);),
            };
            quote!(let #name = #rt::#how::<_, #element, _>(#name);)
        });
        let (before, after) = (self.check(holding, quote!()), self.check(holding, results.collect()));
        let (mut name, mut output, mut value) =
            (quote!(__call), self.tensors(|own| self.inner_rank(own)), quote!(::core::result::Result::Ok(#names)));
        if holding == Holding::Tracked {
            for (n, own) in self.shaped() {
                let ((count, run), [rank, kind]) = (own.ty.subscripts(), [argument_type(n), format_ident!("K{n}_")]);
                generics.extend(quote!(#rank: #library::Rank, #kind: #rt::grad::Kind,));
                bounds.extend(run.is_none().then(|| quote!(#rank: #rt::capture::Subscripts<#count>,)));
            }
            (name, output, value) = (
                quote!(__record),
                self.vars(|n| argument_type(n).into_token_stream()),
                self.reranked(quote!(::core::result::Result::<_, #library::Error>::Ok(#names))),
            );
        }
        Ok(quote! {
            #[inline]
            #[track_caller]
            fn #name<#generics>(#waits: ::core::primitive::bool, #parameters)
                -> ::core::result::Result<#output, #library::Error> where #bounds {
                let #names = { #before let _ = #waits; #run }?;
                { #after }
                #(#rounded)*
                #value
            }
        })
    }

    /// `call_into`, and its private form.
    fn call_into(&self, by: &TokenStream) -> Result<TokenStream> {
        let (library, rt, ufunc, [out, waits]) = (self.library, &self.rt, self.ufunc, ["out", "waits"].map(private));
        let ([generics, parameters, bounds], type_arguments) = (self.public(by), &ufunc.type_parameters);
        let (outs, passed) =
            (self.grouped(|n, _| numbered("out", n).into_token_stream()), self.passed(Holding::Views, by));
        let ranks = ufunc
            .results
            .iter()
            .enumerate()
            .filter(|own| own.1.shape.is_some())
            .map(|own| format_ident!("O{}_", own.0));
        let targets = self.grouped(|n, Declared { element, shape, .. }| {
            let rank = format_ident!("O{n}_");
            if shape.is_some() { quote!(&mut #library::TensorRef<#element, #rank>) } else { quote!(&mut #element) }
        });
        let (mut inner, first) = (TokenStream::new(), numbered("out", 0));
        let body = if let Some(block) = ufunc.block_into(&first) {
            let (result, run) = (&ufunc.results[0], self.run(&block, Some(&first), Holding::Views, Form::Member)?);
            let (check, held) =
                (self.check(Holding::Views, self.bind(result, &quote!(&#first), true)), self.held(Holding::Views));
            let ((generics, bounds), element, rank) =
                (self.header.generics(), &result.element, self.inner_rank(result));
            inner = quote! {
                #[allow(unused)]
                #[inline]
                #[track_caller]
                fn __call_into<#generics>(mut #first: #library::TensorViewMut<'_, #element, #rank>, #held)
                    -> ::core::result::Result<(), #library::Error> where #bounds {
                    let #waits = false;
                    #check #run
                }
            };
            let declared = self.declared(result);
            quote!(Self::__call_into::<#(#type_arguments),*>(#declared.ranked_mut(#first)?, #passed))
        } else {
            let moves = ufunc.results.iter().enumerate().map(|(n, own)| {
                let (out, result, declared) = (numbered("out", n), numbered("result", n), self.declared(own));
                let check = own.shape.is_some().then(|| quote!(#declared.fits(&#result, #out)?;));
                (check, if own.shape.is_some() { quote!(#out.assign(&#result);) } else { quote!(*#out = #result;) })
            });
            let ((checks, moves), names): ((Vec<_>, Vec<_>), _) =
                (moves.unzip(), self.grouped(|n, _| numbered("result", n).into_token_stream()));
            quote! {
                let #names = Self::__call::<#(#type_arguments),*>(false, #passed)?;
                #(#checks)* #(#moves)*
                ::core::result::Result::Ok(())
            }
        };
        let (visibility, ranks, arguments) = (&ufunc.syntax.visibility, Vec::from_iter(ranks), self.type_arguments());
        let (names, elements) =
            (ufunc.parameters.iter().map(|own| &own.name), ufunc.results.iter().map(|own| &own.element));
        let signature = quote!(<#generics #(#ranks: #library::Rank),*>(#out: #targets, #parameters));
        let bounds =
            if self.is_host() { quote!(#bounds #(for<'own> #elements: ::core::clone::Clone,)*) } else { bounds };
        Ok(quote! {
            /// Writes the results to existing tensors or views.
            #[inline]
            #[track_caller]
            #visibility fn call_into #signature where #bounds {
                #rt::ufunc::or_panic(Self::__try_into::<#arguments #(#ranks),*>(#out, #(#names),*))
            }

            #[inline]
            #[track_caller]
            fn __try_into #signature -> ::core::result::Result<(), #library::Error> where #bounds {
                let #outs = #out;
                #body
            }

            #inner
        })
    }

    /// `__explain`, which `explain!` calls.
    fn explain(&self, by: &TokenStream) -> Result<TokenStream> {
        let (library, rt, visibility) = (self.library, &self.rt, &self.ufunc.syntax.visibility);
        let ([generics, parameters, bounds], passed) = (self.public(by), self.passed(Holding::Reads, by));
        let held = self.held(Holding::Reads);
        let (check, plan) =
            (self.check(Holding::Reads, quote!()), self.run(&self.ufunc.block, None, Holding::Reads, Form::Explain)?);
        let ((own, predicates), type_arguments) = (self.header.generics(), &self.ufunc.type_parameters);
        Ok(quote! {
            #[doc(hidden)]
            #[track_caller]
            #visibility fn __explain<#generics>(#parameters) -> #library::Plan where #bounds {
                #[allow(unused)]
                fn plan<#own>(#held) -> ::core::result::Result<#library::Plan, #library::Error> where #predicates {
                    #check
                    ::core::result::Result::Ok(#plan)
                }
                #rt::ufunc::or_panic((move || plan::<#(#type_arguments),*>(#passed))())
            }
        })
    }

    fn all(&self) -> Result<TokenStream> {
        let (library, rt, ufunc, waits) = (self.library, &self.rt, self.ufunc, private("waits"));
        let (source, is_tracked) = (quote!(#rt::capture::Source), ufunc.attributes.grad.is_some());
        let by = if is_tracked { quote!(#rt::grad::ShapedArgument) } else { source.clone() };
        let rank_of = |n: usize| {
            let own = argument_type(n);
            if ufunc.parameters[n].is_mutable { quote!(#own) } else { quote!(<#own as #by>::Rank) }
        };
        let (type_arguments, passed) = (&ufunc.type_parameters, self.passed(Holding::Views, &by));
        let mut output = self.tensors(|own| self.rank(own, rank_of));
        let mut call = self.reranked(quote!(Self::__call::<#(#type_arguments),*>(#waits, #passed)));
        let mut members = self.maker(Holding::Views)?;
        if is_tracked {
            let kinds = self.shaped().map(|own| argument_type(own.0)).map(|own| quote!(<#own as #by>::Kind));
            let kind = kinds.reduce(|left, right| quote!(<#left as #rt::grad::Kind>::Or<#right>));
            let kind = kind.unwrap_or(quote!(#rt::grad::Untracked));
            let (vars, passed, devices) = (self.vars(rank_of), self.passed(Holding::Tracked, &by), private("devices"));
            let (names, inferred) = (self.shaped().map(|own| &own.1.name), self.shaped().map(|_| quote!(_, _,)));
            output = quote!(<#kind as #rt::grad::Kind>::Either<#vars, #output>);
            call = quote! {
                <#kind as #rt::grad::Kind>::either(|| {
                    let #devices = [#(#by::source(&#names).device()),*];
                    Self::__record::<#(#type_arguments,)* #(#inferred)*>(#waits, #passed)
                }, || #call)
            };
            members.extend(self.maker(Holding::Tracked)?);
        }
        if !ufunc.results.is_empty() {
            members.extend(self.call_into(&source)?);
        }
        members.extend(self.explain(&source)?);
        let ([generics, parameters, bounds], name) = (self.public(&by), self.header.name());
        let (visibility, names) =
            (&ufunc.syntax.visibility, Vec::from_iter(ufunc.parameters.iter().map(|own| &own.name)));
        let arguments = self.type_arguments();
        let dispatch = quote!(#name::__dispatch::<#arguments>);
        let function = quote!(<#generics>(#parameters) -> #output where #bounds { #rt::ufunc::or_panic(#dispatch(false, #(#names),*)) });
        Ok(self.header.items(
            &function,
            &quote! {
                /// Gives an error where a call would panic. On a device it waits, if the kernel can fault.
                #[inline]
                #[track_caller]
                #visibility fn try_call<#generics>(#parameters) -> ::core::result::Result<#output, #library::Error> where #bounds {
                    #dispatch(true, #(#names),*)
                }

                #[inline]
                #[track_caller]
                fn __dispatch<#generics>(#waits: ::core::primitive::bool, #parameters)
                    -> ::core::result::Result<#output, #library::Error> where #bounds {
                    #call
                }

                #[doc(hidden)]
                #visibility fn __apply<A_: #rt::shaped::Elementwise, R_, W_>(_: &#rt::Context, _: A_, _: W_) -> R_ {
                    ::core::unreachable!()
                }

                #members
            },
        ))
    }
}
