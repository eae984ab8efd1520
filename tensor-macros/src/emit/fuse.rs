//! The expansion of `fuse!`.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use super::comprehension::{Form, value_of_kernel};
use super::expr::{Emitter, list, numbered, private};
use super::formula::{Described, Inputs};
use crate::check::build::assigned;
use crate::check::model::Model;
use crate::check::tree::{Expr, Op};
use crate::syntax::comprehension::peel;
use crate::syntax::hygiene::same_place;
use crate::syntax::tokens::generated;
use crate::syntax::ufunc::Fuse;

impl Emitter<'_> {
    /// Brings in the library, and the traits that choose how a variable is read.
    pub fn capture_traits(&self) -> TokenStream {
        let (rt, import) = (self.rt(), self.import());
        quote! {
            #import
            use #rt::capture::{Destination as _, NoDestination as _, NativeTypes as _, ElementTypes as _, NoTypes as _};
            use #rt::capture::{OtherVariable as _, ScalarVariable as _, TensorVariable as _};
            use #rt::{rows::Flat as _};
        }
    }

    /// Declares the `n`th captured variable, as an argument. `how` is the method that reads it.
    pub fn capture(&self, n: usize, how: &str) -> TokenStream {
        let place = &self.model.captures[n];
        let (span, rt, name, form) =
            (generated(place.span()), self.runtime(place.span()), numbered("c", n), numbered("form", n));
        let how = syn::Ident::new(how, span);
        quote_spanned! {span=>
            let #name = (&&&#rt::capture::Variable(&#place)).#how();
            let (#form, __types) = (#rt::capture::Read::form(&#name), (&&&#rt::capture::Read::stored(&#name)).types());
            let #name = #rt::capture::Read::typed(#name, __types);
        }
    }

    /// The types of a new tensor that stores `ty`, or else whatever is computed.
    pub fn new_types(&self, ty: Option<&syn::Type>) -> TokenStream {
        let rt = self.rt();
        ty.map_or_else(|| quote!(#rt::capture::inferred()), |ty| quote!(#rt::capture::declared::<#ty>()))
    }

    /// A list of types, from a value that stands for each.
    pub fn witnesses(&self, each: impl IntoIterator<Item = TokenStream>) -> TokenStream {
        let rt = self.rt();
        each.into_iter()
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .fold(quote!(::core::marker::PhantomData::<()>), |rest, first| quote!(#rt::capture::cons(#first, #rest)))
    }
}

pub fn fuse(library: &TokenTree, fuse: &Fuse, model: &Model, body: &Expr, form: Form) -> TokenStream {
    let emitter = Emitter { library, model, host: false, siblings: &[] };
    let (rt, cx, old, traits) = (emitter.rt(), private("cx"), private("old"), emitter.capture_traits());
    let written = fuse.destination.as_ref().map(|(place, _)| peel(place).to_token_stream());
    let own = written.and_then(|written| model.captures.iter().position(|place| same_place(place, &written)));
    let read: Vec<usize> = (0..model.captures.len()).filter(|&n| Some(n) != own).collect();
    let captures = read.iter().map(|&n| emitter.capture(n, "scalar_or_tensor"));
    let (arguments, cost) = (list(read.iter().map(|&n| numbered("c", n))), body.cost());
    let entry = if form == Form::Explain { quote!(explain) } else { quote!(call) };
    let launch = |described: &Described, sinks: TokenStream, olds: TokenStream, code: TokenStream| {
        let Described { witnesses, formula, .. } = described;
        quote!({
            #witnesses
            #rt::ufunc::or_panic(#rt::ufunc::#entry(#rt::Site { name: "fuse!", cost: #cost, waits: false }, #arguments,
                #sinks, #[inline(always)] move |#cx, #arguments, #olds| { #code }, &|| #formula))
        })
    };

    let Some((place, assignment)) = &fuse.destination else {
        let is_tuple = matches!(body.tail().op, Op::Tuple);
        let members = if is_tuple { body.tail().args.iter().collect() } else { vec![body] };
        let (forms, names) = (
            emitter.witnesses(read.iter().map(|&n| numbered("form", n).into_token_stream())),
            (0..members.len()).map(|n| numbered("result", n)).collect::<Vec<_>>(),
        );
        let sinks = members
            .iter()
            .map(|member| emitter.new_types(member.stored_type()))
            .map(|types| quote!(#rt::ufunc::Fresh::new(#forms, #types)));
        let described = emitter.describe(0, body, Inputs::Captured(&read));
        let (grouped, listed) = (if is_tuple { quote!((#(#names,)*)) } else { quote!(#(#names)*) }, list(&names));
        let code = emitter.body(&described.body);
        let call = launch(&described, list(sinks), quote!(_), quote!(let #grouped = #code; #listed));
        let value =
            if form == Form::Explain { call } else { value_of_kernel(&rt, &quote!({ let #listed = #call; #grouped })) };
        return quote!({ #traits #(#captures)* #value });
    };

    let (span, target, types) = (generated(place.span()), private("target"), private("types"));
    let rt = emitter.runtime(place.span());
    let value = assigned(
        *assignment,
        if body.returns() { Expr::new(Op::Returning, [body.clone()], body.span) } else { body.clone() },
    );
    let stream =
        if own.is_some() || value.any(|part| matches!(part.op, Op::Old)) { quote!(update) } else { quote!(put) };
    let described = emitter.describe(0, &value, Inputs::Captured(&read));
    let (code, alias) = (emitter.expr(&described.body), own.map(|n| numbered("c", n)).into_iter());
    let call = launch(
        &described,
        quote!((#rt::ufunc::Existing::#stream(&mut #target, #types), ())),
        quote!((#old, ())),
        quote!(#(let #alias = #old;)* (#code, ())),
    );
    let end = (form != Form::Explain).then(|| quote_spanned!(span=> ;));
    quote_spanned! {span=> {
        #traits
        #(#captures)*
        match (#place).as_tensor_to_write() {
            mut #target => {
                let #types = (&&&#rt::capture::stored(&#target)).types();
                #call #end
            }
        } #end
    }}
}
