//! The expansion of `comprehend!`: its operands, the two forms of each stage, and the call that runs them.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use super::decoder::Decoder;
use super::description::Describer;
use super::expr::{Emitter, list, numbered, private};
use super::formula::{Described, Inputs};
use super::overflow::overflow_checks;
use crate::check::model::{Model, Origin, Outcome};
use crate::check::tree::Reducer;
use crate::lower::stage::{Load, Stage, Work};
use crate::syntax::attributes::{Attributes, Portability};
use crate::syntax::comprehension::Assignment;
use crate::syntax::tokens::generated;

/// Which macro is expanded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Run,
    Try,
    /// A kernel inside `Run`. It gives a `Result`, but does not wait for a device's faults.
    Queue,
    /// The block of a ufunc. It gives a `Result`, and a variable says whether it waits for faults.
    Member,
    Explain,
}

impl Form {
    /// The macro's value, given the `Result` of its call.
    pub fn finish(self, rt: &TokenStream, result: &syn::Ident) -> TokenStream {
        if matches!(self, Self::Try | Self::Queue | Self::Member) {
            quote!(#result)
        } else {
            value_of_kernel(rt, &quote!(#rt::ufunc::or_panic(#result)))
        }
    }
}

/// An expression whose type rustc finds before it compares that with the one that is expected.
pub fn value_of_kernel(rt: &TokenStream, value: &TokenStream) -> TokenStream {
    quote!(match #value { __value => #rt::ufunc::value_of_kernel(__value) })
}

pub fn comprehension(
    library: &TokenTree,
    attributes: &Attributes,
    model: &Model,
    stages: &[Stage],
    outcome: &Outcome,
    form: Form,
) -> TokenStream {
    let emitter = Emitter { library, model, host: attributes.portability != Portability::Portable, siblings: &[] };
    let (rt, traits, mut describer) = (emitter.rt(), emitter.capture_traits(), Describer::new(&emitter));
    let program = describer.program(stages, outcome);
    let [cx, values, fills, result] = ["cx", "values", "fills", "result"].map(private);

    let device = attributes.device.as_ref().map_or(quote!(None), |device| quote!(Some::<#library::Device>(#device)));
    let on = private("on");
    let read = emitter.values();
    let operands = (0..model.operands.len()).map(|operand| emitter.operand(operand, form, emitter.counts_runs(stages)));
    let (count, value_code) =
        (describer.slots.values.len(), describer.slots.values.iter().map(|value| emitter.expr(value)));
    let fill_code = describer.slots.fills.iter().map(|(operand, fill)| {
        let (types, value) = (numbered("t", *operand), emitter.expr(fill));
        quote!(#rt::in_body::unload(#types, #value))
    });
    let run = match attributes.portability {
        Portability::Portable => emitter.portable(&program, stages, &describer, outcome, form),
        portability => emitter.host_statements(&program, outcome, form, portability == Portability::HostParallel),
    };
    let finish = form.finish(&rt, &result);
    quote!({
        #traits
        let #on = ::core::option::Option::#device;
        #read #(#operands)*
        let #result = match #rt::prepare(|#cx| -> ([::core::primitive::i64;
            #count], _) { ([#(#value_code),*], (#(#fill_code,)*)) }) {
            ::core::result::Result::Ok((#values, #fills)) => { #run }
            ::core::result::Result::Err(#result) => ::core::result::Result::Err(#result),
        };
        #finish
    })
}

impl Emitter<'_> {
    /// Reads the Rust values that the statements name.
    pub fn values(&self) -> TokenStream {
        let captures = (0..self.model.captures.len()).map(|n| {
            let (capture, name) = (self.capture(n, "scalar"), numbered("c", n));
            quote!(#capture let #name = #name.0;)
        });
        let outside = self.model.outside.iter().enumerate().map(|(n, expr)| {
            let (name, span, rt) = (numbered("r", n), generated(expr.span()), self.runtime(expr.span()));
            quote_spanned!(span=> let #name = (&&#rt::capture::Variable(&(#expr))).scalar().0;)
        });
        quote!(#(#captures)* #(#outside)*)
    }

    /// Borrows an operand of the caller's, as a view.
    pub(super) fn borrow(&self, n: usize, form: Form) -> TokenStream {
        let (operand, count) = (&self.model.operands[n], self.model.subscripts(n));
        let (span, rt) = (generated(operand.span), self.runtime(operand.span));
        let (Origin::Borrowed(place), view) = (&operand.origin, syn::Ident::new(&numbered("o", n).to_string(), span))
        else {
            unreachable!("the operand is the caller's")
        };
        let (mutable, mut code) = match operand.written && form != Form::Explain {
            true => (quote!(mut), quote_spanned!(span=> let mut #view = (#place).as_tensor_to_write();)),
            false => {
                (quote!(), quote_spanned!(span=> let #view = &#place; let #view = #rt::capture::Source::source(#view);))
            }
        };
        if self.model.may_be_rows(n) {
            code.extend(quote_spanned!(span=> let #mutable #view = #rt::rows::Subscripted::<_, #count>(&#mutable #view).rows();));
        }
        code
    }

    /// Borrows an operand if it is the caller's, and finds its types. `merges` asks for `...` to be one axis.
    fn operand(&self, n: usize, form: Form, merges: bool) -> TokenStream {
        let (operand, view, types) = (&self.model.operands[n], numbered("o", n), numbered("t", n));
        let (span, rt) = (generated(operand.span), self.runtime(operand.span));
        let view = syn::Ident::new(&view.to_string(), span);
        if !operand.is_borrowed() {
            let new = self.new_types(operand.stored.as_ref());
            return if self.host { TokenStream::new() } else { quote!(let #types = #new;) };
        }
        let (writes, count) = (operand.written && form != Form::Explain, self.model.subscripts(n));
        let (mutable, mut code) = (writes.then(|| quote!(mut)), self.borrow(n, form));
        for &(rank, at) in operand.ranks.iter().filter(|_| operand.runs.is_empty()) {
            let (rt, view) = (self.runtime(at), syn::Ident::new(&view.to_string(), generated(at)));
            code.extend(quote_spanned!(generated(at)=> #rt::capture::subscripted::<#rank, _, _>(&#view);));
        }
        if self.is_spread(n) {
            let (rank, axis, after) = (numbered("rank", n), operand.runs[0], count - operand.runs[0] - 1);
            code.extend(quote!(let #rank = #rt::run::rank_of(&#view);));
            let merged = if writes { quote!(merged_mut) } else { quote!(merged) };
            code.extend(
                merges.then(|| quote!(let #mutable #view = #rt::run::#merged(&#mutable #view, #axis, #after);)),
            );
        }
        code.extend(
            (!self.host).then(|| quote_spanned!(span=> let #types = (&&&#rt::capture::stored(&#view)).types();)),
        );
        code
    }

    /// Declares a stage's loops, and gives the expression that lends them to the run time, and its formula.
    fn stage(
        &self,
        n: usize,
        stage: &Stage,
        decoder: Option<&Decoder>,
        code: &mut TokenStream,
    ) -> (TokenStream, Option<TokenStream>) {
        let has_body = stage.has_body();
        let Described { body: tied, witnesses, formula } =
            self.describe(n, &stage.body, Inputs::Loaded(stage.loads.len()));
        code.extend(has_body.then_some(witnesses));
        let at = self.model.operands[stage.store.operand].span;
        let (span, rt, cx, old) = (generated(at), self.runtime(at), private("cx"), private("old"));
        let (body, tiles, store, own) =
            (numbered("body", n), numbered("tiles", n), numbered("t", stage.store.operand), numbered("values", n));
        let types_of = |load: &Load| match load {
            Load::Element(element) => numbered("t", element.operand),
            _ => unreachable!("only elements are multiplied, or reduced as they are"),
        };
        let inputs = self.witnesses(stage.loads.iter().map(|load| match load {
            Load::Element(_) => {
                let types = types_of(load);
                quote!(#rt::stage::each(#types))
            }
            Load::Index(_) => quote!(#rt::stage::INDEX),
            Load::Bounds(_) => quote!(#rt::stage::BOUNDS),
            Load::Table(operand, rank) => {
                let types = numbered("t", *operand);
                quote!(#rt::stage::table::<#rank, _, _>(#types))
            }
        }));
        let closure = |output: TokenStream, value: TokenStream| {
            let (outputs, loads) = (self.witnesses([output]), list((0..stage.loads.len()).map(|n| numbered("l", n))));
            quote_spanned!(span=> let #body = #rt::Body::new(#rt::capture::cons(#inputs, #outputs),
                #[inline(always)] move |#cx, #loads, (#old, ())| (#value, ()));)
        };
        let value = || self.expr(&tied);
        let with_uniform = |code: &mut TokenStream| {
            let Some(same) = stage.uniform_loads().filter(|_| stage.wide_loads().is_none()) else {
                return quote!(#body);
            };
            let rows = numbered("rows", n);
            code.extend(quote_spanned!(span=> let #rows = #rt::WithUniform::<_, #same>::new(&#body);));
            quote!(#rows)
        };
        let check =
            |reducer: &Reducer| self.check_reducer(reducer, &quote!(#rt::capture::computed(#store)), stage.span);
        let variant = match &stage.work {
            Work::Map | Work::CheckedMap | Work::Fill | Work::Forward(_) => {
                code.extend(closure(
                    if stage.updates { quote!(#rt::stage::update(#store)) } else { quote!(#rt::stage::put(#store)) },
                    value(),
                ));
                let rows = with_uniform(code);
                quote!(Map(&#rows))
            }
            Work::Scatter(assignment) => {
                let (value, operator) = (value(), self.assigner(*assignment, at));
                let value = if *assignment == Assignment::Div { quote!(#cx.divisor(#value)) } else { value };
                code.extend(closure(quote!(#rt::stage::values(#store)), value));
                quote_spanned!(span=> Scatter(&#body, #rt::stage::combine::<#operator, _, _>(#store)))
            }
            Work::Product(reducer) => {
                let (factors, check, span) = (stage.loads.iter().map(types_of), check(reducer), generated(stage.span));
                let product =
                    factors.map(|types| quote_spanned!(span=> #rt::stage::sample(#types))).reduce(|left, right| {
                        let pair = self.operands(&left, &right, stage.span);
                        quote_spanned!(span=> match #pair { (__a, __b) => __a * __b })
                    });
                code.extend(quote_spanned!(span=> #rt::stage::gives(#store, || #product); #check));
                quote_spanned!(span=> Product(#rt::stage::products(#store)))
            }
            // Only a device runs the body, which is here for the types in its formula.
            Work::Reduce(reducer) if decoder.is_some() => {
                let (decoding, Decoder { weights, scales, .. }) =
                    stage.decoding.as_ref().zip(decoder).expect("only a decoding has a decoder");
                let (interleave, is_across) =
                    (decoding.lanes.interleave as usize, stage.kept.contains(&decoding.lanes.index));
                let is_blocked = decoding.outer.is_some();
                let monoid = self.monoid(reducer, stage.span);
                code.extend(closure(quote!(#rt::stage::values(#store)), value()));
                code.extend(quote! {
                    let #tiles = #rt::decode::Decoder::<_, _, _, _, #interleave, #is_across, #is_blocked, false>::new(#inputs, #weights, #scales);
                });
                quote_spanned!(span=> Decode(#rt::stage::fold::<#monoid, _, _>(#store), &#tiles))
            }
            Work::Reduce(reducer) => {
                let (span, rt, monoid, none) = (
                    generated(stage.span),
                    self.runtime(stage.span),
                    self.monoid(reducer, stage.span),
                    quote!(::core::option::Option::None),
                );
                let how =
                    if reducer.gives_position() { quote_spanned!(span=> find) } else { quote_spanned!(span=> fold) };
                code.extend(match reducer.gives_position() {
                    true => quote!(let #own = #rt::capture::inferred(); #rt::stage::gives(#store, || 0i64);),
                    false => quote!(let #own = #store;),
                });
                let rows = if stage.is_plain() {
                    let types = types_of(&stage.loads[0]);
                    code.extend(quote_spanned!(span=> #rt::stage::gives(#own, || #rt::stage::sample(#types));));
                    none.clone()
                } else {
                    code.extend(closure(quote!(#rt::stage::values(#own)), value()));
                    let rows = with_uniform(code);
                    quote!(::core::option::Option::Some(&#rows))
                };
                code.extend(check(reducer));
                let tiled = stage.wide_loads().map_or(none, |wide| {
                    code.extend(quote!(let #tiles = #rt::Tiled::<_, #monoid, #wide>::new(&#body);));
                    quote!(::core::option::Option::Some((&#tiles, #wide)))
                });
                quote_spanned!(span=> Reduce(#rows, #rt::stage::#how::<#monoid, _, _>(#own), #tiled))
            }
        };
        (quote!(#rt::Code::#variant), has_body.then_some(formula))
    }

    fn outcome(&self, outcome: &Outcome) -> TokenStream {
        match *outcome {
            Outcome::Tensor(operand) => {
                let (own, rank, types) = (numbered("result", operand), self.rank(operand), numbered("t", operand));
                let (spans, axes) = (private("spans"), &self.model.operands[operand].axes);
                let (mut shape, run) = (quote!([#(#spans[#axes].len),*]), private("run"));
                if self.is_spread(operand) {
                    let axis = self.model.operands[operand].runs[0];
                    shape = quote!(#run.spread(&#shape, #axis));
                }
                let take = if self.model.operands[operand].policy.wanted.is_some() {
                    quote!(optional)
                } else {
                    quote!(tensor)
                };
                quote!(#own.#take(#rank, &#shape, #types))
            }
            Outcome::Scalar(operand) => {
                let (own, types) = (numbered("result", operand), numbered("t", operand));
                quote!(#own.scalar(#types))
            }
            Outcome::Tuple(ref members) => {
                let members = members.iter().map(|member| self.outcome(member));
                quote!((#(#members,)*))
            }
        }
    }

    /// The arguments that say which results are wanted and which temporaries are saved, unless that never varies.
    fn pruning(&self, results: &[usize]) -> Option<TokenStream> {
        let (rt, policy) = (self.rt(), |operand: usize| &self.model.operands[operand].policy);
        self.model.operands.iter().find(|own| own.policy.wanted.is_some() || own.policy.saved.is_some())?;
        let wanted = results.iter().map(|&own| policy(own).wanted.clone().unwrap_or(quote!(true)));
        let saved = self
            .order()
            .into_iter()
            .enumerate()
            .filter_map(|(n, own)| policy(own).saved.as_ref().map(|saved| quote!((#n, #rt::stage::saved(#saved)))));
        Some(quote!(&[#(#wanted),*], &[#(#saved),*]))
    }

    fn portable(
        &self,
        program: &TokenStream,
        stages: &[Stage],
        describer: &Describer<'_>,
        outcome: &Outcome,
        form: Form,
    ) -> TokenStream {
        let (rt, [call, values, fills, spans, outcomes], mut code) =
            (self.rt(), ["call", "values", "fills", "spans", "outcomes"].map(private), TokenStream::new());
        let (loops, formulas): (Vec<_>, Vec<_>) = stages
            .iter()
            .enumerate()
            .map(|(n, stage)| {
                let recurrence = |stage: &Stage| self.model.statements[stage.statement].recurrence;
                let entered = recurrence(stage).filter(|&own| n == 0 || recurrence(&stages[n - 1]) != Some(own));
                code.extend(entered.map(|own| self.break_cycles(own)));
                self.stage(n, stage, describer.decoders.get(&n), &mut code)
            })
            .unzip();
        let formulas = formulas.into_iter().map(|formula| formula.unwrap_or(quote!(#rt::formula::Formula::copy())));
        let (on, checks) = (private("on"), overflow_checks());
        let waits = if form == Form::Member {
            private("waits").into_token_stream()
        } else {
            (form == Form::Try).into_token_stream()
        };
        let form_runs = form != Form::Explain;
        let borrowed =
            self.model.operands.iter().enumerate().filter(|(_, operand)| operand.is_borrowed()).map(|(n, operand)| {
                let (view, types) = (numbered("o", n), numbered("t", n));
                if operand.written && form_runs {
                    quote!(#rt::stage::written(&mut #view, #types))
                } else {
                    quote!(#rt::stage::read(&#view, #types))
                }
            });
        let (types, members) = (
            self.order().into_iter().map(|operand| numbered("t", operand)),
            (0..describer.slots.fills.len()).map(syn::Index::from),
        );
        let forms = describer.forms.iter().map(|form| form.as_ref().map(|own| &own.code));
        let nests =
            forms.chain(describer.fused.iter().map(Option::as_ref)).map(|form| match form.filter(|_| form_runs) {
                Some(code) => quote!(::core::option::Option::Some(&#code)),
                None => quote!(::core::option::Option::None),
            });
        let results = Vec::from_iter(self.order().into_iter().filter(|&operand| outcome.member(operand).is_some()));
        let (pruning, results) =
            (self.pruning(&results), Vec::from_iter(results.iter().map(|&own| numbered("result", own))));
        let (indices, count, outcome) = (self.model.indices.len(), results.len(), self.outcome(outcome));
        let (entry, run) = match self.model.spread_operands().next() {
            _ if pruning.is_some() => (quote!(run_pruned), private("run").into_token_stream()),
            Some(_) => (quote!(run_spread), private("run").into_token_stream()),
            None => (quote!(run), quote!(())),
        };
        // SAFETY, of the generated block: the description, the types and the loops all come from one model.
        let finish = if form_runs {
            quote! {
                let mut #outcomes = [#rt::Outcome::EMPTY; #count];
                unsafe {
                    match #rt::Call::#entry(&#call, &mut #spans, &mut #outcomes, #pruning) {
                        ::core::result::Result::Ok(#run) => {
                            let [#(#results),*] = #outcomes;
                            ::core::result::Result::Ok(#outcome)
                        }
                        ::core::result::Result::Err(__error) => ::core::result::Result::Err(__error),
                    }
                }
            }
        } else {
            quote!(#rt::Call::explain(&#call, &mut #spans))
        };
        quote! {
            #code
            let #call = #rt::Call {
                program: #program,
                operands: &[#(#borrowed),*],
                types: &[#(#rt::stage::dtype(#types)),*],
                values: &#values,
                fills: &[#((&raw const #fills.#members).cast()),*],
                code: &[#(#loops),*],
                nests: &[#(#nests),*],
                formulas: &|| ::std::vec![#(#formulas),*],
                on: #on,
                waits: #waits,
                overflow_checks: #checks,
            };
            let mut #spans = [#rt::Span { start: 0, len: 0 }; #indices];
            #finish
        }
    }
}
