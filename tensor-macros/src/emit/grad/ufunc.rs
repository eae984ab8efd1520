//! What `#[grad]` adds to a ufunc: a function that takes `Var`s, its backward kernels, and a second ufunc that
//! gives its derivative to the bodies that call it.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::{Result, Type};

use super::elementwise::{Elementwise, any_of, unlinted};
use crate::check::build::{bind, block, enclosed};
use crate::check::model::Model;
use crate::check::tree::{Expr, Local, Op, Pattern};
use crate::check::ufunc::{Parameter, Passing, Ufunc};
use crate::emit::expr::{Emitter, numbered, private};
use crate::emit::signature::{Implementation, Signature, argument_type};
use crate::grad::calculus::{Calculus, Factor};
use crate::grad::tangent::{Seeds, carry, check, is_float};
use crate::syntax::attributes::Attributes;
use crate::syntax::tokens::regroup;
use crate::syntax::ufunc::{self as syntax, Definition};

fn may_be_float(ty: &Type) -> bool {
    is_float(ty) != Some(false)
}

/// The greatest number of a variable.
fn last_variable(ufunc: &Ufunc<'_>, body: &Expr) -> usize {
    ufunc.parameters.iter().flat_map(|parameter| parameter.pattern.ids()).chain(body.declared()).max().unwrap_or(0)
}

impl Signature<'_> {
    /// Tokens in which each argument's type is that of its plain value.
    fn of_plain(&self, tokens: TokenStream) -> TokenStream {
        let rt = self.emitter.rt();
        let replace = |token: TokenTree| match &token {
            TokenTree::Group(group) => regroup(group, self.of_plain(group.stream())).into_token_stream(),
            TokenTree::Ident(name) if (0..self.ufunc.parameters.len()).any(|n| argument_type(n) == *name) => {
                quote!(<#name as #rt::grad::Lift>::Plain)
            }
            _ => token.into_token_stream(),
        };
        tokens.into_iter().map(replace).collect()
    }

    /// The result type, the bounds and the body of the function, given the bounds of `try_call`.
    pub fn tracked(&self, bounds: &TokenStream) -> [TokenStream; 3] {
        let (rt, ufunc, name, node) = (self.emitter.rt(), self.ufunc, self.header().name(), private("node"));
        let (count, type_arguments, forms) =
            (ufunc.parameters.len(), self.type_arguments(), self.of_plain(self.forms()));
        let (types, edges) =
            (Vec::from_iter((0..count).map(argument_type)), Vec::from_iter((0..count).map(|n| numbered("edge", n))));
        let names: Vec<_> = ufunc.parameters.iter().map(|parameter| &parameter.name).collect();
        let elements = ufunc.parameters.iter().map(|parameter| &parameter.ty);
        let kinds = types.iter().map(|own| quote!(<#own as #rt::grad::Lift>::Kind));
        let kind =
            kinds.reduce(|left, right| quote!(<#left as #rt::grad::Kind>::Or<#right>)).expect("it has a parameter");

        let (mut bounds, mut outputs, mut values, mut slot) =
            (self.of_plain(bounds.clone()), Vec::new(), Vec::new(), 0usize);
        let results: Vec<_> = (0..ufunc.results.len()).map(|n| numbered("result", n).into_token_stream()).collect();
        for (ty, result) in ufunc.results.iter().zip(&results) {
            if !may_be_float(ty) {
                outputs.push(quote!(#rt::operand::Output<#forms, #ty>));
                values.push(result.clone());
                continue;
            }
            let gives = quote!(#rt::grad::Gives<<#forms as #rt::operand::Forms>::Form, #ty>);
            bounds.extend(quote!(, #kind: #gives));
            outputs.push(quote!(<#kind as #gives>::Output));
            values.push(quote!(<#kind as #gives>::give(#result, &#node, #slot)));
            slot += 1;
        }
        let record = (slot > 0).then(|| {
            quote! {
                let #node = <#kind as #rt::grad::Kind>::then(|| {
                    #name::__record::<#type_arguments <#kind as #rt::grad::Kind>::Float>([#(#edges),*],
                        #(&|| <#types as #rt::grad::Lift>::save::<#elements>(&#names)),*)
                }).flatten();
            }
        });
        let (grouped, values, plain) =
            (self.results(results), self.results(values), self.of_plain(quote!(#(#types),*)));
        let body = quote! {
            #(let (#names, #edges) = #rt::grad::Lift::split(#names);)*
            #record
            let #grouped = #rt::ufunc::or_panic(#name::__call::<#type_arguments #plain>(false, #(#names),*));
            #values
        };
        [self.results(outputs), quote!(#(#types: #rt::grad::Lift,)* #bounds), body]
    }

    /// The items that hold the derivatives. A wrong body gives them too, so that its callers have no errors.
    pub fn derivatives(&self) -> TokenStream {
        let nothing = Expr::leaf(Op::Tuple, Span::call_site());
        let body = self.ufunc.body.iter().flatten().next().map_or(&nothing, |(body, _)| body);
        self.try_derivatives(body).unwrap_or_else(|error| {
            let (error, items) = (error.into_compile_error(), self.try_derivatives(&nothing).ok());
            quote!(#error #items)
        })
    }

    fn try_derivatives(&self, body: &Expr) -> Result<TokenStream> {
        check(body)?;
        let (rt, name, conditions) = (self.emitter.rt(), self.header().name(), self.header().attributes("cfg"));
        let (locals, body) = (last_variable(self.ufunc, body), enclosed(body.clone()));
        let (record, derivative, unlinted) = (self.record(&body, locals)?, self.derivative(&body, locals)?, unlinted());
        let allowances = self.header().attributes("allow");
        Ok(quote! {
            #(#conditions)* #(#allowances)* #unlinted
            #[allow(dead_code, non_camel_case_types)]
            const _: () = {
                const _: () = { #record };
                #derivative
                #[diagnostic::do_not_recommend]
                impl #rt::grad::Differentiable for #name {
                    type Derivative = __Derivative;
                }
            };
        })
    }

    /// `__record`, which saves the arguments that the backward kernels read, and links those to the graph.
    fn record(&self, body: &Expr, locals: usize) -> Result<TokenStream> {
        let (library, rt, ufunc, name) = (self.emitter.library, self.emitter.rt(), self.ufunc, self.header().name());
        let (count, span, [edges, unit, pass]) =
            (ufunc.parameters.len(), body.span, ["edges", "unit", "pass"].map(private));
        let floats = (0..ufunc.results.len()).filter(|&n| may_be_float(&ufunc.results[n]));
        let results: Vec<_> = floats.map(|n| ufunc.tupled.then_some(n)).collect();
        if results.is_empty() {
            return Ok(TokenStream::new());
        }
        let calculus = Calculus::new(Expr::leaf(Op::Capture(count), span), locals);
        let (parameters, mut body, mut bindings) = (ufunc.parameters.iter().enumerate(), body.clone(), Vec::new());
        for (n, own) in parameters.clone() {
            let value = Expr::leaf(Op::Capture(n), span);
            match &own.pattern {
                // With no `let` before it, a formula's derivative stays a list of factors.
                Pattern::Bind(local, None) => body.rewrite(&mut |part| {
                    if part.is_variable(local.id) {
                        part.op = value.op.clone();
                    }
                }),
                pattern => bindings.push(bind(pattern.clone(), value)),
            }
        }
        let wanted: Vec<_> = parameters.filter(|(_, own)| may_be_float(&own.ty)).map(|(n, _)| n).collect();
        let load = |n: usize| {
            let saved = numbered("saved", n);
            quote!(#rt::grad::made(&#saved).computed(#pass.device()))
        };
        let body = block(bindings, body);
        let (backward, saved) =
            Elementwise { library, calculus: &calculus, body: &body, operands: count, results, load: &load }
                .backward(&wanted)?;
        let needs = wanted.iter().map(|&n| {
            let need = numbered("need", n);
            quote!(let #need = #rt::grad::Need::of(&#edges[#n]);)
        });
        let saves = saved.iter().map(|(&n, demand)| {
            let (saved, save, need) = (numbered("saved", n), numbered("save", n), any_of(demand));
            quote!(let #saved = #need.then(#save);)
        });
        let (savers, types) = ((0..count).map(|n| numbered("save", n)), ufunc.parameters.iter().map(|own| &own.ty));
        let one = calculus.unit(quote!(#rt::grad::unit(#rt::capture::declared::<G_>())), []);
        let ((generics, predicates), aliases) = (self.header().generics(), calculus.aliases(library));
        Ok(quote! {
            #aliases
            impl #name {
                fn __record<#generics G_: #library::Float>(
                    #edges: [::core::option::Option<#rt::grad::Edge>; #count],
                    #(#savers: &dyn ::core::ops::Fn() -> #rt::grad::SavedArgument<#types>),*
                ) -> #rt::grad::Link where #predicates {
                    let #unit = #one;
                    #(#needs)* #(#saves)*
                    #rt::grad::record(#edges, #backward)
                }
            }
        })
    }

    /// `__Derivative`, a ufunc that takes the arguments, their derivatives and the first one's share of a tie. It gives
    /// the derivatives of the results. All of those are in extended range.
    fn derivative(&self, body: &Expr, locals: usize) -> Result<TokenStream> {
        let (library, ufunc, span, float) = (self.emitter.library, self.ufunc, body.span, format_ident!("G_"));
        let (mut calculus, rt) =
            (Calculus::new(Expr::leaf(Op::Constant(quote!(#float::ZERO)), span), locals), self.emitter.rt());
        let (tie, ty): (_, Type) = (calculus.local(), syn::parse_quote!(#rt::grad::ExtendedOf<#float>));
        calculus.tie = Some(tie.read());
        let (mut parameters, mut tangents, mut bindings, mut seeds) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let parameter = |local: &Local, ty: &Type| {
            let (name, pattern) = (local.name.clone(), Pattern::Bind(local.clone(), None));
            Parameter { name, passing: Passing::Value, ty: ty.clone(), pattern }
        };
        for own in &ufunc.parameters {
            let (value, tangent) = (calculus.local(), calculus.local());
            parameters.push(parameter(&value, &own.ty));
            tangents.push(parameter(&tangent, &ty));
            bindings.push(bind(own.pattern.clone(), value.read()));
            seeds.extend(may_be_float(&own.ty).then_some((value.id, tangent)));
        }
        parameters.extend(tangents.into_iter().chain([parameter(&tie, &syn::parse_quote!(#float))]));
        let seed = |expr: &Expr| {
            let (_, tangent) = seeds.iter().find(|(id, _)| expr.is_variable(*id))?;
            Some(vec![Factor::Extended(tangent.read())])
        };
        let code = match carry(&calculus, &block(bindings, body.clone()), &Seeds::elementwise(&seed), true)? {
            None if ufunc.tupled => Expr::new(Op::Tuple, vec![calculus.value(None, span); ufunc.results.len()], span),
            tangent => calculus.value(tangent, span),
        };

        let (generics, predicates) = self.header().generics();
        let syntax = syntax::Ufunc {
            attributes: Vec::new(),
            visibility: syn::parse_quote!(pub),
            signature: syn::parse_quote!(fn __Derivative<#generics #float: #library::Float>() where #predicates),
            definition: Definition::Body(Group::new(Delimiter::Brace, TokenStream::new())),
        };
        let derivative = Ufunc {
            syntax: &syntax,
            attributes: Attributes::default(),
            type_parameters: ufunc.type_parameters.iter().cloned().chain([float]).collect(),
            parameters,
            results: vec![ty; ufunc.results.len()],
            tupled: ufunc.tupled,
            body: Some(Ok((code, None))),
        };
        let emitter = Emitter { library, model: &Model::default(), host: false, siblings: &[] };
        let body = derivative.body.as_ref().expect("it was just given one");
        let Implementation { members, items, .. } = Signature { emitter: &emitter, ufunc: &derivative }.portable(body);
        let aliases = calculus.aliases(library);
        Ok(quote!(#aliases pub enum __Derivative {} impl __Derivative { #members } #items))
    }
}
