//! The statements of a `#[host]` comprehension, and the loops of its recurrences.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};

use crate::check::model::{Outcome, Statement};
use crate::check::writes::is_injective;
use crate::emit::comprehension::Form;
use crate::emit::expr::{Emitter, numbered, private, tuple};
use crate::syntax::comprehension::Assignment;
use crate::syntax::tokens::generated;

impl Emitter<'_> {
    fn host_statement(&self, statement: &Statement, parallel: bool) -> TokenStream {
        let [host, values, value, position] = ["host", "terms", "value", "position"].map(private);
        let Statement { destination, over, .. } = statement;
        let own = destination.operand().expect("a destination is an access");
        let (view, operand, code, site) =
            (numbered("o", own), self.position(own), self.expr(&statement.value), self.site(destination));
        let (names, engine) = (
            Vec::from_iter(over.iter().map(|&index| self.index(index))),
            if parallel { quote!(parallel) } else { quote!(serial) },
        );
        let (bind, points) = (self.name_indices(over), quote!(#host.points([#(#over),*])));
        let all = |code: TokenStream| quote!(#host.#engine([#(#over),*], |[#(#names),*]| { #bind #code }));
        if statement.defines {
            let (all, rank) = (all(code), self.rank(own));
            return match over.len() == destination.args.len() {
                _ if statement.unfinished.contains(&own) => quote! {
                    let #values = #all;
                    for ([#(#names),*], #value) in #points.zip(#values) { #host.finish(&mut #view, #site, #value); }
                },
                true => quote!(let mut #view = #host.tensor(#rank, #operand, #all);),
                false => quote!(let mut #view = #host.diagonal(#rank, #operand, [#(#over),*], #all);),
            };
        }
        let (span, text, rt) = (generated(destination.span), destination.text(), self.rt());
        let element =
            match statement.recurrence.is_some_and(|number| self.model.recurrences[number].made.contains(&own)) {
                true => quote!((*#host.step_mut(&mut #view, #operand, #text, #position))),
                false => quote!(#view[&#host.position(#operand, #position)[..]]),
            };
        let (collides, sums) = (!is_injective(destination, over.iter().copied()), private("sums"));
        let method = match statement.assignment {
            Assignment::Add if collides => Some(quote_spanned!(span=> add)),
            Assignment::Sub if collides => Some(quote_spanned!(span=> subtract)),
            _ => None,
        };
        let start = method.is_some().then(|| quote!(let mut #sums = #rt::host_sums::Sums::default();));
        let write = match method {
            Some(method) => quote_spanned!(span=> #sums.#method(&mut #element, #value)),
            None => self.host_write(statement.assignment, &element, &value, span),
        };
        let (some, none) = (quote!(::core::option::Option::Some), quote!(::core::option::Option::None));
        let write = quote!(if let (#some(#position), #some(#value)) = (#position, #value) { #write; });
        let mut pair = quote!((#host.locate(#site), #some((|| #code)())));
        if let Some(condition) = statement.filter.as_ref().map(|own| self.checked(&own.condition)) {
            pair = quote!(if #condition { #pair } else { (#none, #none) });
        }
        let may_repeat = statement.assignment == Assignment::Set && collides && !statement.value.indices().is_empty();
        if !parallel && !may_repeat && statement.recurrence.is_none() {
            return quote!(#start for [#(#names),*] in #points { #bind let (#position, #value) = #pair; #write });
        }
        let (all, check) = (all(pair), may_repeat.then(|| quote!(#host.distinct(#operand, #text, &#values);)));
        quote! {
            let #values = #all;
            #check
            #start
            for (#position, #value) in #values { #write }
        }
    }

    /// Some statements of one recurrence, or of none.
    fn host_item(&self, statements: &[Statement], parallel: bool) -> TokenStream {
        let each = statements.iter().map(|own| [self.declare_memos(own), self.host_statement(own, parallel)]);
        let (code, host) = (TokenStream::from_iter(each.flatten()), private("host"));
        let Some(number) = statements[0].recurrence else { return code };
        let (recurrence, mut start, mut finish) =
            (&self.model.recurrences[number], TokenStream::new(), TokenStream::new());
        for &own in &recurrence.made {
            let (view, operand, rank) = (numbered("o", own), self.position(own), self.rank(own));
            let ty = self.model.operands[own].stored.as_ref().map_or(quote!(_), ToTokens::to_token_stream);
            start.extend(quote!(let mut #view = #host.steps::<#ty>(#operand);));
            finish.extend(quote!(let mut #view = #host.tensor(#rank, #operand, #view.into_values());));
        }
        let loops = recurrence.ordered.iter().rev().fold(code, |code, own| {
            let (index, name, bind) = (own.index, self.index(own.index), self.name_indices(&[own.index]));
            let reversed = own.reversed.then(|| quote!(.rev()));
            quote!(for #name in #host.range(#index) #reversed { #bind #code })
        });
        let guesses = self.guess_types(number);
        quote!(#start #guesses #loops #finish)
    }

    fn host_outcome(&self, outcome: &Outcome) -> TokenStream {
        let rt = self.rt();
        match outcome {
            Outcome::Tensor(operand) => numbered("o", *operand).into_token_stream(),
            Outcome::Scalar(operand) => {
                let view = numbered("o", *operand);
                quote!(#rt::host_comprehension::only(#view))
            }
            Outcome::Tuple(members) => tuple(members.iter().map(|member| self.host_outcome(member))),
        }
    }

    pub fn host_statements(&self, program: &TokenStream, outcome: &Outcome, form: Form, parallel: bool) -> TokenStream {
        let (library, rt) = (self.library, self.rt());
        let [host, shapes, values, on] = ["host", "shapes", "values", "on"].map(private);
        let views: Vec<_> = (0..self.model.operands.len())
            .filter(|&n| self.model.operands[n].is_borrowed())
            .map(|n| numbered("o", n))
            .collect();
        let (count, texts) = (views.len(), self.model.statements.iter().map(|statement| &statement.text));
        let items = self.model.statements.chunk_by(|a, b| a.recurrence == b.recurrence);
        let (statements, outcome) = (items.map(|own| self.host_item(own, parallel)), self.host_outcome(outcome));
        let code = if form == Form::Explain {
            quote!(#host.explain(&[#(#texts),*], #parallel))
        } else {
            quote!({ #(#statements)* #outcome })
        };
        quote! {
            use #rt::{host_comprehension::Elements as _};
            let #shapes: [::std::vec::Vec<::core::primitive::usize>;
                #count] = [#(#rt::host_comprehension::shape_of(&#views)),*];
            #rt::host_comprehension::Host::run(#program, #on, &[#(#library::TensorRef::device(&#views)),*],
                &#shapes.each_ref().map(::std::vec::Vec::as_slice), &#values, |#host| #code)
        }
    }
}
