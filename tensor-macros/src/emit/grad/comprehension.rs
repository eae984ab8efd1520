//! The expansion of a `#[grad]` comprehension: the forward kernel, and a closure of backward ones.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Result};

use super::elementwise::{any_of, unit_variable, unlinted};
use crate::check::model::{Model, Origin, Outcome};
use crate::check::tree::{Expr, Op};
use crate::emit::comprehension::{self as plain, Form};
use crate::emit::description::Describer;
use crate::emit::expr::{Emitter, numbered, private, tuple};
use crate::grad::adjoint::{Backward, Demand, backward};
use crate::grad::calculus::Calculus;
use crate::grad::graph::{Graph, Write, inputs};
use crate::grad::sites::Measure;
use crate::grad::steps::{Steps, split};
use crate::grad::tangent::check;
use crate::lower::lower;
use crate::syntax::attributes::Attributes;
use crate::syntax::tokens::generated;

fn named(name: &str, n: usize, at: Span) -> Ident {
    format_ident!("__{name}{n}", span = generated(at))
}

pub fn comprehension(
    library: &TokenTree,
    attributes: &Attributes,
    mut model: Model,
    outcome: &Outcome,
    form: Form,
) -> Result<TokenStream> {
    for statement in &model.statements {
        check(&statement.value)?;
        if statement.recurrence.is_some() && !statement.defines {
            let message = "under `#[grad]`, a `scan` keeps every step for the backward pass: make a new tensor with `let`, \
                and give it the ordered index as a subscript";
            return Err(Error::new(statement.destination.span, message));
        }
    }
    let (rt, [lens, result, error]) = (quote!(#library::__private), ["lens", "result", "error"].map(private));
    let (mut borrows, mut written) = (TokenStream::new(), Vec::new());
    for n in 0..model.operands.len() {
        let rows = model.may_be_rows(n).then(|| model.subscripts(n));
        let operand = &mut model.operands[n];
        let Origin::Borrowed(place) = &mut operand.origin else { continue };
        let (input, tensor) = (named("input", n, operand.span), named("tensor", n, operand.span));
        let held = match rows {
            Some(count) => {
                quote_spanned!(generated(operand.span)=> __runtime::rows::Subscripted::<_, #count>(&#place).rows())
            }
            None => place.clone(),
        };
        borrows.extend(quote_spanned! {generated(operand.span)=>
            let #input = &#held;
            let #input = __runtime::grad::operand(#input);
            let #tensor = #input.plain();
        });
        written.extend(operand.written.then(|| (n, place.clone())));
        *place = tensor.into_token_stream();
    }
    if form == Form::Explain {
        let stages = lower(&mut model);
        let plan = plain::comprehension(library, attributes, &model, &stages, outcome, form);
        return Ok(quote!({ use #rt as __runtime; use #rt::{rows::Flat as _}; #borrows #plan }));
    }
    if outcome.members().is_empty() && written.is_empty() {
        return Err(Error::new(Span::call_site(), "this `#[grad]` block has no value: remove the last `;`"));
    }
    let (prelude, solved) = solve(library, &model, outcome, borrows);

    // Values are read once, into variables that the backward pass can keep.
    let mut copies = TokenStream::new();
    for (list, own, name) in [(&mut model.captures, "c", "scalar"), (&mut model.outside, "r", "bound")] {
        for (n, place) in list.iter_mut().enumerate() {
            let (copy, own) = (named(name, n, place.span()), numbered(own, n));
            copies.extend(quote!(let #copy = #own;));
            *place = copy.into_token_stream();
        }
    }
    model.captures.push(unit_variable(library));
    let unit = Expr::leaf(Op::Capture(model.captures.len() - 1), Span::call_site());
    let Steps { mut graph, steps, current, .. } = split(model, &lens);
    let calculus = Calculus::new(unit, graph.model.locals);
    let given = outcome.members().into_iter().chain(written.iter().map(|&(operand, _)| operand));
    let results: Vec<usize> = given.map(|operand| current[operand]).collect();
    results.iter().for_each(|&own| graph.model.operands[own].is_flat = false);
    let forward: Vec<Write> = steps.iter().flat_map(|step| step.writes(&mut graph)).collect();
    let backward = backward(&mut graph, &calculus, &steps, &results)?;

    let mut expansion =
        Expansion { library, graph: &graph, calculus: &calculus, backward: &backward, saved: BTreeMap::new() };
    let kernels = expansion.backward()?;
    let is_made = |operand: &usize| !graph.model.operands[*operand].is_borrowed();
    let made =
        Vec::from_iter(BTreeSet::from_iter(expansion.saved.keys().copied().filter(is_made).chain(results.clone())));
    let forward = expansion.kernel(&Vec::from_iter(&forward), &made, attributes, Form::Try)?;
    let (record, made) = (expansion.record(&results, &made, &kernels), tuple(made.iter().map(|&n| graph.variable(n))));

    let mut outputs = (0..results.len()).map(|n| numbered("output", n));
    let mut values = outputs.by_ref().take(outcome.members().len());
    let value = if matches!(outcome, Outcome::Tuple(_)) { tuple(values) } else { values.next().into_token_stream() };
    let assignments = written.iter().zip(outputs).map(|((_, place), output)| super::fuse::assignment(place, &output));
    let (aliases, assignments) = (calculus.aliases(library), Vec::from_iter(assignments));
    let finish = form.finish(&rt, &result);
    Ok(quote!({
        #aliases #prelude #copies
        let #result = match #solved {
            ::core::result::Result::Ok(#lens) => match #forward {
                ::core::result::Result::Ok(#made) => {
                    #record #(#assignments)*
                    ::core::result::Result::Ok(#value)
                }
                ::core::result::Result::Err(#error) => ::core::result::Result::Err(#error),
            },
            ::core::result::Result::Err(#error) => ::core::result::Result::Err(#error),
        };
        #finish
    }))
}

/// The statements that read what a comprehension names, and the expression that solves its ranges.
fn solve(library: &TokenTree, model: &Model, outcome: &Outcome, borrows: TokenStream) -> (TokenStream, TokenStream) {
    let emitter = Emitter { library, model, host: false, siblings: &[] };
    let (rt, cx, traits, mut describer) =
        (emitter.rt(), private("cx"), emitter.capture_traits(), Describer::new(&emitter));
    let (program, values) = (describer.program(&[], outcome), emitter.values());
    let (mut checks, mut shapes) = (TokenStream::new(), Vec::new());
    for operand in &model.operands {
        let Origin::Borrowed(tensor) = &operand.origin else { continue };
        shapes.push(quote!(&#rt::grad::shape(#tensor)));
        for &(rank, at) in operand.ranks.iter().filter(|_| operand.runs.is_empty()) {
            let tensor = Ident::new(&tensor.to_string(), generated(at));
            checks.extend(quote_spanned! {generated(at)=>
                __runtime::capture::subscripted::<#rank, _, _>(&__runtime::capture::Source::source(#tensor));
            });
        }
    }
    let (count, slots) = (describer.slots.values.len(), describer.slots.values.iter().map(|value| emitter.expr(value)));
    let slots = quote!(#rt::prepare(|#cx| -> [::core::primitive::i64; #count] { [#(#slots),*] }));
    (quote!(#traits #values #borrows #checks), quote!(#rt::grad::lengths(#program, #slots, &[#(#shapes),*])))
}

struct Expansion<'a> {
    library: &'a TokenTree,
    graph: &'a Graph,
    calculus: &'a Calculus,
    backward: &'a Backward,
    /// What the backward kernels read of the forward pass, and for whose sake.
    saved: BTreeMap<usize, Demand>,
}

impl Expansion<'_> {
    /// A comprehension whose value is a tuple of these tensors.
    fn kernel(&self, writes: &[&Write], results: &[usize], attributes: &Attributes, form: Form) -> Result<TokenStream> {
        let (mut model, numbers) = self.graph.kernel(writes, self.calculus.locals.get())?;
        let outcome = Outcome::Tuple(results.iter().map(|result| Outcome::Tensor(numbers[result])).collect());
        results.iter().for_each(|result| model.operands[numbers[result]].is_result = true);
        let stages = lower(&mut model);
        Ok(plain::comprehension(self.library, attributes, &model, &stages, &outcome, form))
    }

    /// Runs some statements if they are needed, and then `finish`, whose value is in an `Option`.
    /// `exports` says where earlier kernels left each tensor.
    fn on_demand(
        &mut self,
        (demand, writes): (&Demand, &[&Write]),
        exports: &BTreeMap<usize, TokenStream>,
        results: &[usize],
        finish: TokenStream,
    ) -> Result<TokenStream> {
        let mut loads = TokenStream::new();
        for operand in inputs(writes.iter().copied()).into_iter().filter(|own| !self.backward.incoming.contains(own)) {
            let (variable, unit) = (self.graph.variable(operand), private("unit"));
            let source = self.backward.converted.get(&operand).copied();
            let value = exports.get(&operand).cloned().unwrap_or_else(|| {
                self.saved.entry(source.unwrap_or(operand)).or_default().extend(demand);
                let saved = numbered("saved", source.unwrap_or(operand));
                if source.is_some() { quote!(#saved.converted(#unit)) } else { quote!(#saved.get()) }
            });
            loads.extend(quote!(let #variable = #value;));
        }
        let (need, names) = (any_of(demand), tuple(results.iter().map(|&result| self.graph.variable(result))));
        let kernel = self.kernel(writes, results, &Attributes::default(), Form::Run)?;
        Ok(quote!(#need.then(|| { #loads let #names = #kernel; #finish })))
    }

    /// One kernel for each demand, so that the statements for one operand fuse, and none runs in vain.
    fn backward(&mut self) -> Result<TokenStream> {
        let (backward, library, pass) = (self.backward, self.library, private("pass"));
        let (mut code, mut exports) = (TokenStream::new(), BTreeMap::new());
        for (demand, Measure { variable, write, tables }) in &backward.measures {
            let (lengths, rt, count) =
                (self.graph.variable(write.operand()), quote!(#library::__private), tables.len());
            let finish = if count == 0 {
                quote!(#lengths.item())
            } else {
                quote!(#rt::grad::steps_of::<_, #count>(&#lengths, #pass.device()))
            };
            let (value, listed) = (
                self.on_demand((demand, &[write]), &exports, &[write.operand()], finish)?,
                numbered("listed", write.operand()),
            );
            let len = if count == 0 {
                quote!(#listed.unwrap_or(0))
            } else {
                quote!(#listed.as_ref().map_or(0, |own| own[0].len() as ::core::primitive::i64))
            };
            code.extend(quote! {
                let #listed = #value;
                let #variable: ::core::primitive::i64 = ::core::cmp::max(#len, 0);
            });
            exports
                .extend(tables.iter().enumerate().map(|(n, &table)| (table, quote!(&#rt::grad::made(&#listed)[#n]))));
        }
        let mut demands = Vec::from_iter(BTreeSet::from_iter(backward.writes.iter().map(|(demand, _)| demand)));
        demands.sort_by_key(|demand| std::cmp::Reverse(demand.len()));
        let group =
            |demand: &Demand| Vec::from_iter(backward.writes.iter().filter(|own| own.0 == *demand).map(|own| &own.1));
        for (n, &demand) in demands.iter().enumerate() {
            let (writes, made) = (group(demand), numbered("made", n));
            let defined = BTreeSet::from_iter(writes.iter().map(|write| write.operand()));
            let later = BTreeSet::from_iter(demands[n + 1..].iter().flat_map(|demand| inputs(group(demand))));
            let (shared, mut given) = (&defined & &later, TokenStream::new());
            let mut results = Vec::from_iter(shared.iter().copied());
            for (slot, &gradient) in backward.outgoing.values().enumerate().filter(|(_, own)| defined.contains(own)) {
                let variable = self.graph.variable(gradient);
                given.extend(quote!(#pass.give(#slot, #variable);));
                results.push(gradient);
            }
            if results.is_empty() {
                continue;
            }
            let kept = tuple(shared.iter().map(|&operand| self.graph.variable(operand)));
            let value = self.on_demand((demand, &writes), &exports, &results, quote!(#given #kept))?;
            code.extend(quote!(let #made = #value;));
            for (member, operand) in shared.into_iter().enumerate() {
                let member = syn::Index::from(member);
                exports.insert(operand, quote!(&#library::__private::grad::made(&#made).#member));
            }
        }
        Ok(code)
    }

    /// Saves what the backward kernels read, and makes a `Var` of each result.
    fn record(&self, results: &[usize], made: &[usize], kernels: &TokenStream) -> TokenStream {
        let (library, graph, [unit, pass, node]) = (self.library, self.graph, ["unit", "pass", "node"].map(private));
        let (rt, mut code) = (quote!(#library::__private), TokenStream::new());
        let at = |operand: usize| generated(graph.model.operands[operand].span);
        let input = |operand: usize| named("input", operand, at(operand));
        let first = graph.variable(results[0]);
        for operand in (0..graph.model.operands.len()).filter(|&operand| graph.model.operands[operand].is_borrowed()) {
            let (need, input) = (numbered("need", operand), input(operand));
            code.extend(quote!(let #need = #input.need();));
        }
        let needs = self.backward.outgoing.keys().map(|&operand| numbered("need", operand));
        let one = self.calculus.unit(quote!(#rt::grad::unit((&&&#rt::capture::stored(&#first)).types())), needs);
        code.extend(quote!(let #unit = #one;));
        for (&operand, demand) in self.saved.iter().filter(|(operand, _)| !made.contains(operand)) {
            let (saved, input, need) = (numbered("saved", operand), input(operand), any_of(demand));
            code.extend(quote!(let #saved = #input.save(#need);));
        }
        let (mut incoming, mut outputs) = (TokenStream::new(), TokenStream::new());
        for &operand in made {
            let (saved, variable) = (numbered("saved", operand), graph.variable(operand));
            code.extend(quote!(let #saved = #rt::grad::Saved::made(#variable);));
        }
        for (n, (&result, &gradient)) in results.iter().zip(&self.backward.incoming).enumerate() {
            let (saved, [output, shape]) =
                (numbered("saved", result), ["output", "shape"].map(|name| numbered(name, n)));
            let (gradient, output) = (graph.variable(gradient), Ident::new(&output.to_string(), at(result)));
            code.extend(quote!(let (#output, #shape) = (#saved.share(), #rt::grad::shape(#saved.get()));));
            incoming.extend(quote!(let #gradient = #pass.read(#n, &#shape, #unit);));
            outputs.extend(quote_spanned!(at(result)=> let #output = __runtime::grad::output(#output, &#node, #n);));
        }
        let (edges, unlinted) = (self.backward.outgoing.keys().map(|&operand| input(operand)), unlinted());
        quote! {
            #code
            #unlinted
            let #node = #rt::grad::record([#(#edges.edge()),*], move |#pass| { #incoming #kernels });
            #outputs
        }
    }
}
