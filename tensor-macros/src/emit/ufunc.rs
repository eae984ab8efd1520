//! What a ufunc's forms do: a vector loop around its body, or for `#[host]`, a plain one.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{BinOp, Error};

use super::expr::{Emitter, list, numbered, private};
use super::formula::{Described, Inputs};
use super::signature::{Implementation, Signature, argument_type};
use crate::check::body::PRIMITIVES;
use crate::check::model::Model;
use crate::check::shaped;
use crate::check::tree::{Expr, Op};
use crate::check::ufunc::{self, Parameter, Passing};
use crate::syntax::attributes::Portability;
use crate::syntax::tokens::{names, text};
use crate::syntax::ufunc::{self as syntax, Definition, Ufuncs};

/// The run time's name for the operator, if a body is only the sum or the product of two parameters.
fn plain_operator(body: &Expr) -> Option<TokenStream> {
    let (op, [left, right]) = (&body.op, &body.args[..]) else {
        return body
            .args
            .first()
            .filter(|_| matches!(body.op, Op::Block(true)) && body.args.len() == 1)
            .and_then(plain_operator);
    };
    matches!((&left.op, &right.op), (Op::Local(left), Op::Local(right)) if left.id != right.id).then_some(())?;
    match op {
        Op::Binary(BinOp::Add(_)) => Some(quote!(Sum)),
        Op::Binary(BinOp::Mul(_)) => Some(quote!(Prod)),
        Op::Method(method) if method.name == "wrapping_add" => Some(quote!(Sum)),
        Op::Method(method) if method.name == "wrapping_mul" => Some(quote!(Prod)),
        _ => None,
    }
}

pub fn ufuncs(library: &TokenTree, Ufuncs(ufuncs): &Ufuncs) -> TokenStream {
    let (mut checked, mut tokens) = (Vec::new(), TokenStream::new());
    for ufunc in ufuncs {
        if shaped::is_shaped(ufunc) {
            let items = shaped::check(library, ufunc).and_then(|checked| super::shaped::shaped(&checked));
            tokens.extend(items.unwrap_or_else(|error| stand_in(library, ufunc, &error)));
            continue;
        }
        match ufunc::check(ufunc) {
            Ok(ufunc) => checked.push(ufunc),
            Err(error) => tokens.extend(stand_in(library, ufunc, &error)),
        }
    }
    ufunc::refuse_recursion(&mut checked);
    checked.iter_mut().filter(|ufunc| ufunc.body.is_some()).for_each(|ufunc| check_aliases(library, ufunc));
    let siblings: Vec<Ident> =
        checked.iter().filter(|ufunc| ufunc.body.is_some()).map(|ufunc| ufunc.syntax.signature.ident.clone()).collect();
    for ufunc in &checked {
        let emitter = Emitter { library, model: &Model::default(), host: ufunc.body.is_none(), siblings: &siblings };
        let signature = Signature { emitter: &emitter, ufunc };
        tokens.extend(
            signature.items(&ufunc.body.as_ref().map_or_else(|| signature.host(), |body| signature.portable(body))),
        );
        tokens.extend(ufunc.attributes.grad.as_ref().map(|_| signature.derivatives()));
    }
    tokens
}

/// Reports a wrong signature as the type of the ufunc's name. rustc says nothing more about the uses of such a name.
fn stand_in(library: &TokenTree, ufunc: &syntax::Ufunc, error: &Error) -> TokenStream {
    let (visibility, name, error) = (&ufunc.visibility, &ufunc.signature.ident, error.to_compile_error());
    let conditions: Vec<_> = ufunc.attributes.iter().filter(|attribute| attribute.path().is_ident("cfg")).collect();
    quote! {
        #(#conditions)* #[allow(warnings)] #visibility type #name = #library::__private::ufunc::Checked<{ #error }, ()>;
        #(#conditions)* #[allow(warnings)] #visibility const #name: #name = { #error };
    }
}

/// Has rustc check each type that may be an alias of a number or may be a struct. A wrong one is then
/// one error, not one for each item that mentions it.
fn check_aliases(library: &TokenTree, ufunc: &mut ufunc::Ufunc<'_>) {
    let types = ufunc.parameters.iter_mut().map(|parameter| &mut parameter.ty).chain(&mut ufunc.results);
    for ty in types {
        let is_known = |name: &Ident| {
            PRIMITIVES.iter().chain(&["bool", "f16", "bf16", "Complex"]).any(|known| name == known)
                || ufunc.type_parameters.contains(name)
        };
        if !names(ty.to_token_stream()).iter().any(is_known) {
            let ufunc = quote!(#library::__private::ufunc);
            *ty = syn::parse_quote!(#ufunc::Checked<{ #ufunc::is_element::<#ty>() }, #ty>);
        }
    }
}

impl Signature<'_> {
    fn passed(&self, mutable: bool) -> impl Iterator<Item = &Parameter> + Clone {
        self.ufunc.parameters.iter().filter(move |parameter| (parameter.passing == Passing::Mutable) == mutable)
    }

    fn result_names(&self) -> Vec<Ident> {
        (0..self.ufunc.results.len()).map(|n| numbered("result", n)).collect()
    }

    fn grouped(&self, names: &[Ident]) -> TokenStream {
        self.results(names.iter().map(ToTokens::to_token_stream))
    }

    /// A wrong body still gives every item, so that its callers have no errors of their own.
    pub fn portable(&self, body: &Result<(Expr, Option<Expr>), Error>) -> Implementation {
        let (emitter, ufunc, rt, name, label) =
            (self.emitter, self.ufunc, self.emitter.rt(), self.header().name(), self.header().label());
        let (library, (generics, predicates), type_arguments, cx) =
            (emitter.library, self.header().generics(), self.type_arguments(), private("cx"));
        let (visibility, results, forms) = (&ufunc.syntax.visibility, self.result_names(), self.forms());
        let (stub, import) = (quote!(::core::unreachable!()), emitter.import());
        let (code, witnesses, formula, cost, error) = match body {
            Ok((body, _)) => {
                let parameters = ufunc.parameters.iter().map(|own| (&own.pattern, own.passing == Passing::Mutable));
                let Described { body: tied, witnesses, formula } =
                    emitter.describe(0, body, Inputs::Declared(parameters.collect()));
                (emitter.body(&tied), witnesses, formula, body.cost(), None)
            }
            Err(error) => (stub.clone(), TokenStream::new(), stub.clone(), 0, Some(error.to_compile_error())),
        };
        let (wanted, waits, zero) = (private("wanted"), private("waits"), quote!(::core::default::Default::default()));
        let zeros = self.results(ufunc.results.iter().map(|_| zero.clone()));

        let compute = |parameter: &Parameter| emitter.compute(&parameter.ty);
        let borrows: Vec<_> = ufunc
            .parameters
            .iter()
            .map(|parameter| (parameter.passing == Passing::Mutable).then(|| quote!(&mut)))
            .collect();
        let names: Vec<_> = ufunc.parameters.iter().map(|parameter| &parameter.name).collect();
        let (patterns, computed) = (
            ufunc.parameters.iter().map(|parameter| Emitter::pattern(&parameter.pattern)),
            ufunc.parameters.iter().map(compute),
        );
        let result_types = || ufunc.results.iter().map(|ty| emitter.compute(ty));
        // A type parameter stays itself, so that the caller's values decide it.
        let passed = |ty: &syn::Type| if self.is_generic(ty) { ty.to_token_stream() } else { emitter.compute(ty) };
        let declared = ufunc.parameters.iter().map(|parameter| passed(&parameter.ty));
        let (computed_output, declared_output) =
            (self.results(result_types()), self.results(ufunc.results.iter().map(passed)));
        let mutated: Vec<_> = self.passed(true).map(|parameter| &parameter.name).collect();
        let places: Vec<_> = (0..mutated.len()).map(|n| numbered("place", n)).collect();
        let (grouped, unread) = (self.grouped(&results), || ufunc.results.iter().map(|_| quote!(())));
        let stored = self.results(results.iter().map(|result| quote!(#rt::Element::from_compute(#result))));
        let read = self.passed(false).map(|parameter| &parameter.name);
        let (inputs, olds, values) = (
            list(self.passed(false).map(compute)),
            list(self.passed(true).map(compute).chain(unread())),
            list(self.passed(true).map(compute).chain(result_types())),
        );
        let (input_names, old_names) =
            (list(read.clone()), list(mutated.iter().map(|name| quote!(mut #name)).chain(unread())));
        let value_names = list(mutated.iter().copied().chain(&results));
        let unused = error.is_some().then(|| quote!(#[allow(unused)]));
        let (compute_with, none) =
            (quote!(Self::__compute::<#type_arguments false>), quote!(::core::option::Option::None));
        let describe = quote!(<Self as #rt::formula::Portable<(#type_arguments)>>::formula);
        let mut members = quote! {
            /// The body. With `DESCRIBE_`, it gives only its formula, whose types rustc infers from the body.
            #unused
            #[inline(always)]
            fn __compute<#generics const DESCRIBE_: ::core::primitive::bool>(
                #cx: &#rt::Context,
                #wanted: ::core::option::Option<&mut #rt::formula::Formula>,
                #(#patterns: #borrows #computed),*
            ) -> #computed_output where #predicates {
                #import
                #witnesses
                if DESCRIBE_ {
                    #rt::formula::give(#wanted, #formula);
                    return #zeros;
                }
                #code
            }

            /// A call from another body, whose values have compute types already.
            #[doc(hidden)]
            #[inline(always)]
            #visibility fn __apply<#generics>(#cx: &#rt::Context, (#(#names,)*): (#(#borrows #declared,)*),
                _: #rt::formula::Witness<(Self, (#type_arguments))>) -> #declared_output where #predicates {
                #(let #read = #rt::Element::to_compute(#read);)*
                #(let (mut #mutated, #places) = (#rt::Element::to_compute(*#mutated), #mutated);)*
                let #grouped = #compute_with(#cx, #none, #(#borrows #names),*);
                #(*#places = #rt::Element::from_compute(#mutated);)*
                #stored
            }

            /// Generic only over the element types, so that every rank and kind of operand shares its loops.
            #[inline(always)]
            fn __body<#generics>() -> impl ::core::ops::Fn(&#rt::Context, #inputs, #olds)
                -> #values + ::core::marker::Copy + ::core::marker::Sync where #predicates {
                #rt::ufunc::closure(#[inline(always)] |#cx, #input_names: #inputs, #old_names: #olds| {
                    let #grouped = #compute_with(#cx, #none, #(#borrows #names),*);
                    #value_names
                })
            }
        };

        let types = |ty: &syn::Type| quote!(#rt::capture::declared::<#ty>());
        let launch = |entry: TokenStream, outputs: Vec<TokenStream>, waits: TokenStream| {
            let arguments = list(
                self.passed(false).map(|Parameter { name, ty, .. }| quote!(#library::Argument::<#ty>::hold(#name))),
            );
            let updated = self.passed(true).map(|parameter| {
                let (name, types) = (&parameter.name, types(&parameter.ty));
                quote!(#rt::ufunc::Existing::update(#name, #types))
            });
            let sinks = list(updated.chain(outputs));
            quote!(#rt::ufunc::#entry(#rt::Site { name: #label, cost: #cost, waits: #waits }, #arguments, #sinks,
                Self::__body::<#type_arguments>(), &#describe))
        };
        let fresh = || {
            let new = |types| quote!(#rt::ufunc::Fresh::new(::core::marker::PhantomData::<#forms>, #types));
            ufunc.results.iter().map(types).map(new).collect()
        };
        let call = launch(quote!(call), fresh(), waits.into_token_stream());
        let done = list(mutated.iter().map(|_| quote!(())).chain(results.iter().map(ToTokens::to_token_stream)));
        let put = |(n, ty)| {
            let (out, types) = (numbered("out", n), types(ty));
            quote!(#rt::ufunc::Existing::put(#out, #types))
        };

        let conditions: Vec<_> = self.header().attributes("cfg");
        let mut items = quote! {
            #error
            #(#conditions)*
            impl<#generics> #rt::formula::Portable<(#type_arguments)> for #name where #predicates {
                fn formula() -> #rt::formula::Formula {
                    #rt::ufunc::describe(|#cx, #wanted| {
                        Self::__compute::<#type_arguments true>(#cx, #wanted, #(#borrows #zero),*);
                    })
                }
            }
        };
        let mut reduce = None;
        if ufunc.attributes.identity.is_some() {
            let (ty, computed) = (&ufunc.results[0], emitter.compute(&ufunc.results[0]));
            let identity = body
                .as_ref()
                .ok()
                .and_then(|(_, identity)| identity.as_ref())
                .map_or(stub, |identity| emitter.body(identity));
            let plain = match body.as_ref().ok().and_then(|(body, _)| plain_operator(body)) {
                Some(operator) => quote!(Some(#rt::formula::Operator::#operator)),
                None => quote!(None),
            };
            let is_parameter = ufunc.type_parameters.iter().any(|parameter| *parameter == text(ty));
            let (over, [x, axis, a, b]) = (
                if is_parameter { ty.to_token_stream() } else { computed.clone() },
                ["x", "axis", "a", "b"].map(private),
            );
            members.extend(quote! {
                #[doc(hidden)]
                #[inline(always)]
                #visibility fn __identity<#generics>() -> #ty where #predicates {
                    #rt::Element::from_compute(#rt::in_body::infallibly(#rt::Isa::BASELINE, #label,
                        #[inline(always)] |#cx| -> #computed { #import #identity }))
                }
            });
            items.extend(quote! {
                #(#conditions)*
                impl<#generics> #rt::monoid::Monoid<#over> for #name where #predicates {
                    const OPERATOR: #rt::formula::Operator =
                        #rt::monoid::operator_of::<#over>(#rt::formula::Callee(#describe), ::core::option::Option::#plain);

                    #[inline(always)]
                    fn identity() -> #over {
                        #rt::Convert::convert(Self::__identity::<#type_arguments>())
                    }

                    #[inline(always)]
                    fn combine(__isa: #rt::Isa, #a: #over, #b: #over) -> #over {
                        #rt::Convert::convert(#rt::in_body::infallibly(__isa, #label, #[inline(always)] |#cx| {
                            #compute_with(#cx, #none, #rt::Element::to_compute(#a),
                                #rt::Element::to_compute(#b))
                        }))
                    }
                }
            });
            let [reduced, scanned] = [quote!(reduce), quote!(scan)]
                .map(|form| quote!(#rt::reduction::#form::<Self, #ty, _>(#label, &#x, #axis)));
            reduce = Some([reduced, scanned, quote!(Self: #rt::monoid::Monoid<#computed>)]);
        }
        Implementation {
            call: quote!(#call.map(|#done| #grouped)),
            explain: Some(launch(quote!(explain), fresh(), quote!(false))),
            call_into: launch(quote!(call), ufunc.results.iter().enumerate().map(put).collect(), quote!(false)),
            reduce,
            members,
            items,
        }
    }

    fn host(&self) -> Implementation {
        let (ufunc, rt, label, [argument, target]) =
            (self.ufunc, self.emitter.rt(), self.header().label(), self.traits());
        let (results, forms, type_arguments, (generics, predicates)) =
            (self.result_names(), self.forms(), self.type_arguments(), self.header().generics());
        let (inputs, output, visibility) =
            (&ufunc.syntax.signature.inputs, &ufunc.syntax.signature.output, &ufunc.syntax.visibility);
        let names: Vec<_> = ufunc.parameters.iter().map(|parameter| &parameter.name).collect();
        let code = match &ufunc.syntax.definition {
            Definition::Body(block) => block.to_token_stream(),
            Definition::Lifted(function) => quote!({ (#function)(#(#names),*) }),
        };
        let lend = |passing: Passing, value: TokenStream| {
            if passing == Passing::Value { quote!(::core::clone::Clone::clone(#value)) } else { value }
        };
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        for (n, Parameter { name, passing, ty, .. }) in ufunc.parameters.iter().enumerate() {
            let own = argument_type(n);
            let (column, value) = match passing {
                Passing::Mutable => (quote!(<#own as #target<#ty>>::column(#name)), quote!(#name)),
                _ => (
                    quote!(<#own as #argument<#ty>>::column(&#name)),
                    lend(*passing, quote!(<#own as #argument<#ty>>::lend(#name))),
                ),
            };
            columns.push(column);
            values.push(value);
        }
        let (grouped, outs) =
            (self.grouped(&results), (0..results.len()).map(|n| numbered("out", n)).collect::<Vec<_>>());
        let engine = if ufunc.attributes.portability == Portability::HostParallel {
            quote!(call_parallel)
        } else {
            quote!(call_host)
        };
        let launch = |forms: TokenStream, targets: &[Ident], finish: TokenStream| {
            let written = targets.iter().zip(&ufunc.results).map(|(out, ty)| quote!(#target::<#ty>::column(#out)));
            let (columns, items) =
                (list(columns.iter().cloned().chain(written)), list(names.iter().copied().chain(targets)));
            quote! {
                #rt::host::#engine(#label, ::core::marker::PhantomData::<#forms>, #columns, |#items| {
                    let #grouped = Self::__function::<#type_arguments>(#(#values),*);
                    #finish
                })
            }
        };
        let (done, mut members, mut reduce) =
            (list(&results), quote!(#[inline] fn __function<#generics>(#inputs) #output where #predicates #code), None);
        if let Some(identity) = &ufunc.attributes.identity {
            let [x, axis, a, b] = ["x", "axis", "a", "b"].map(private);
            let [first, second] =
                [(0, &a), (1, &b)].map(|(n, value)| lend(ufunc.parameters[n].passing, value.to_token_stream()));
            let function = quote!(|#a, #b| Self::__function::<#type_arguments>(#first, #second));
            let [reduced, scanned] = [quote!(reduce_host), quote!(scan_host)].map(
                |form| quote!(#rt::host::#form(#label, &#x, #axis, Self::__identity::<#type_arguments>, #function)),
            );
            members.extend(
                quote!(#[doc(hidden)] #visibility fn __identity<#generics>() #output where #predicates { #identity }),
            );
            reduce = Some([reduced, scanned, TokenStream::new()]);
        }
        let call = launch(forms, &[], done.clone());
        Implementation {
            call: quote!(#call.map(|#done| #grouped)),
            explain: None,
            call_into: launch(quote!(()), &outs, quote!(#(*#outs = #results;)*)),
            reduce,
            members,
            items: TokenStream::new(),
        }
    }
}
