//! The expansion of a `#[grad]` comprehension: the forward kernel, and a closure of backward ones.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, Result};

use super::elementwise::{any_of, unit_variable, unlinted};
use crate::check::model::{Model, Origin, Outcome, Policy};
use crate::check::tree::{Expr, Op};
use crate::emit::comprehension::{self as plain, Form};
use crate::emit::expr::{Emitter, numbered, private, tuple};
use crate::emit::stepped::{named, solve};
use crate::grad::adjoint::{Backward, Demand, backward};
use crate::grad::calculus::Calculus;
use crate::grad::recomputation::{Recomputation, recomputation};
use crate::grad::sites::Measure;
use crate::grad::tangent::check;
use crate::lower::lower;
use crate::steps::fusion::fuse;
use crate::steps::graph::{Graph, Write, inputs};
use crate::steps::slices::take_slices;
use crate::steps::{Steps, split};
use crate::syntax::attributes::Attributes;
use crate::syntax::tokens::generated;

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
        let plan =
            crate::expand::block(library, &Attributes { grad: None, ..attributes.clone() }, model, outcome, form)?;
        return Ok(quote!({ use #rt as __runtime; use #rt::{rows::Flat as _}; #borrows #plan }));
    }
    if outcome.members().is_empty() && written.is_empty() {
        return Err(Error::new(Span::call_site(), "this `#[grad]` block has no value: remove the last `;`"));
    }
    let (prelude, solved) = solve(library, &mut model, outcome, borrows);
    model.captures.push(unit_variable(library));
    let unit = Expr::leaf(Op::Capture(model.captures.len() - 1), Span::call_site());
    let bounds = model.outside.len();
    let Steps { mut graph, steps, current, .. } = split(model, &lens, true);
    let calculus = Calculus::new(unit, graph.model.locals);
    let given = outcome.members().into_iter().chain(written.iter().map(|&(operand, _)| operand));
    let results: Vec<usize> = given.map(|operand| current[operand]).collect();
    results.iter().for_each(|&own| graph.model.operands[own].is_flat = false);
    let mut forward: Vec<Write> = steps.iter().flat_map(|step| step.writes(&mut graph)).collect();
    let slices = take_slices(&graph, &mut forward);
    let backward = backward(&mut graph, &calculus, &steps, &results)?;
    for (reader, mask) in &backward.masks {
        let place = forward.iter().position(|own| own.operand() == *reader).expect("each step has a statement");
        forward.insert(place, mask.clone());
    }
    for (source, winners) in &backward.winners {
        let place = forward.iter().rposition(|own| own.operand() == *source).expect("each step has a statement");
        forward.insert(place + 1, winners.clone());
    }
    let again = recomputation(&mut graph, &calculus, &forward, &backward);

    let (saved, cached, released) = Default::default();
    let inner = if form == Form::Run { Form::Queue } else { form };
    let mut expansion = Expansion {
        library,
        inner,
        graph: &graph,
        calculus: &calculus,
        backward: &backward,
        bounds,
        saved,
        cached,
        released,
    };
    let kernels = expansion.backward(again.as_ref())?;
    let is_made = |operand: &usize| !graph.model.operands[*operand].is_borrowed();
    let values = slices.values().flatten().filter_map(|own| own.value.operand());
    let whole = Vec::from_iter(results.iter().copied().filter(|own| !graph.in_place.contains_key(own)).chain(values));
    let made = expansion.saved.keys().chain(expansion.cached.keys()).copied().filter(is_made).chain(whole.clone());
    let made = Vec::from_iter(BTreeSet::from_iter(made));
    fuse(&graph, &mut forward, |own| made.contains(&own));
    let (needs, forward) = (expansion.needs(), expansion.forward(&forward, &whole, &made, attributes)?);
    let (record, made) =
        (expansion.record(&results, [&whole, &made], &kernels), tuple(made.iter().map(|&n| graph.variable(n))));

    let mut outputs = (0..results.len()).map(|n| numbered("output", n));
    let mut values = outputs.by_ref().take(outcome.members().len());
    let value = if matches!(outcome, Outcome::Tuple(_)) { tuple(values) } else { values.next().into_token_stream() };
    let (mut assignments, mut value) = (Vec::new(), quote!(::core::result::Result::Ok(#value)));
    for (n, ((operand, place), output)) in written.iter().zip(outputs).enumerate() {
        match slices.get(operand) {
            Some(writes) => {
                let slot = outcome.members().len() + n;
                value = expansion.in_place(writes, (place, slot), attributes, value)?
            }
            None => assignments.push(super::fuse::assignment(place, &output)),
        }
    }
    // The backward pass takes the lengths with it.
    let record = match slices.is_empty() {
        true => record,
        false => quote!(let __lens = #lens.clone(); #record let #lens = __lens;),
    };
    let aliases = calculus.aliases(library);
    let finish = form.finish(&rt, &result);
    Ok(quote!({
        #aliases #prelude #needs
        let #result = match #solved {
            ::core::result::Result::Ok(#lens) => match #forward {
                ::core::result::Result::Ok(#made) => {
                    #record #(#assignments)*
                    #value
                }
                ::core::result::Result::Err(#error) => ::core::result::Result::Err(#error),
            },
            ::core::result::Result::Err(#error) => ::core::result::Result::Err(#error),
        };
        #finish
    }))
}

pub(super) struct Expansion<'a> {
    library: &'a TokenTree,
    /// That of the forward kernels.
    inner: Form,
    pub graph: &'a Graph,
    calculus: &'a Calculus,
    pub backward: &'a Backward,
    /// The number of the user's own expressions in subscripts and ranges.
    pub bounds: usize,
    /// What the backward kernels read of the forward pass, and for whose sake.
    saved: BTreeMap<usize, Demand>,
    /// The same for the wide tensors, which they can do without.
    cached: BTreeMap<usize, Demand>,
    /// Those of the saved tensors that are freed before the last kernel.
    released: BTreeSet<usize>,
}

/// Where earlier kernels have left each tensor.
type Exports = BTreeMap<usize, TokenStream>;

impl Expansion<'_> {
    /// A comprehension whose value is a tuple of these tensors. `policy` amends that of each operand.
    pub fn kernel(
        &self,
        (writes, results): (&[&Write], &[usize]),
        attributes: Option<&Attributes>,
        policy: &dyn Fn(usize, &mut Policy),
    ) -> Result<TokenStream> {
        let (mut model, numbers) = self.graph.kernel(writes, self.calculus.locals.get(), attributes.is_some())?;
        let outcome = Outcome::Tuple(results.iter().map(|result| Outcome::Tensor(numbers[result])).collect());
        results.iter().for_each(|result| model.operands[numbers[result]].is_result = true);
        numbers.iter().for_each(|(&operand, &own)| policy(operand, &mut model.operands[own].policy));
        let (stages, form) = (lower(&mut model), if attributes.is_some() { self.inner } else { Form::Run });
        Ok(plain::comprehension(
            self.library,
            attributes.unwrap_or(&Attributes::default()),
            &model,
            &stages,
            &outcome,
            form,
        ))
    }

    /// Asks whether each operand needs a gradient.
    fn needs(&self) -> TokenStream {
        let borrowed = self.graph.model.operands.iter().enumerate().filter(|own| own.1.is_borrowed());
        let (needs, inputs): (Vec<_>, Vec<_>) =
            borrowed.map(|(n, own)| (numbered("need", n), named("input", n, own.span))).unzip();
        quote!(#(let #needs = #inputs.need();)*)
    }

    /// The forward kernel. It gives a tensor that is not a result only if the backward pass is to have it.
    fn forward(
        &self,
        writes: &[Write],
        results: &[usize],
        made: &[usize],
        attributes: &Attributes,
    ) -> Result<TokenStream> {
        let (graph, library) = (self.graph, self.library);
        let shape = |indices: &mut dyn Iterator<Item = usize>| {
            let lens = indices.filter_map(|own| match graph.lens[own].op {
                Op::Outside(n) => Some(graph.model.outside[n].clone()),
                _ => graph.lens[own].constant().map(ToTokens::into_token_stream),
            });
            quote!(&[#(#lens),*])
        };
        let wanted = |operand: usize| {
            if let Some(demand) = self.cached.get(&operand) {
                let (need, own) = (any_of(demand), shape(&mut graph.model.operands[operand].axes.iter().copied()));
                let sources = graph.sources[&operand].iter().map(|own| shape(&mut own.iter().copied()));
                let is_masked = graph.supports.values().any(|own| !own.is_empty());
                return Some(
                    quote!(#need.then(|| #library::__private::grad::is_worth_saving(#own, &[#(#sources),*], #is_masked)) == ::core::option::Option::Some(true)),
                );
            }
            self.saved.get(&operand).filter(|_| made.contains(&operand) && !results.contains(&operand)).map(|demand| {
                let need = any_of(demand);
                quote!(#need.then(|| ()).is_some())
            })
        };
        self.kernel((&Vec::from_iter(writes), made), Some(attributes), &|operand, policy| {
            policy.wanted = wanted(operand)
        })
    }

    /// Declares the variable of each tensor that some statements read.
    fn loads(&mut self, demand: &Demand, writes: &[&Write], exports: &Exports) -> TokenStream {
        let mut loads = TokenStream::new();
        for operand in inputs(writes.iter().copied()).into_iter().filter(|own| !self.backward.incoming.contains(own)) {
            let (variable, [unit, pass]) = (self.graph.variable(operand), ["unit", "pass"].map(private));
            if self.backward.totals.contains(&operand) {
                let slot = self.backward.outgoing.values().position(|&own| own == operand).expect("it is outgoing");
                loads.extend(quote!(let mut #variable = #pass.total(#slot, #unit);));
                continue;
            }
            let source = self.backward.converted.get(&operand).copied();
            let value = exports.get(&operand).cloned().unwrap_or_else(|| {
                self.saved.entry(source.unwrap_or(operand)).or_default().extend(demand);
                let saved = numbered("saved", source.unwrap_or(operand));
                if source.is_some() { quote!(#saved.converted(#unit)) } else { quote!(#saved.get()) }
            });
            loads.extend(quote!(let #variable = #value;));
        }
        loads
    }

    /// Runs some statements if they are needed, and then `finish`, whose value is in an `Option`.
    fn on_demand(
        &mut self,
        (demand, writes): (&Demand, &[&Write]),
        exports: &Exports,
        results: &[usize],
        finish: TokenStream,
    ) -> Result<TokenStream> {
        let (loads, kernel) = (self.loads(demand, writes, exports), self.kernel((writes, results), None, &|_, _| ())?);
        let (need, names) = (any_of(demand), tuple(results.iter().map(|&result| self.graph.variable(result))));
        Ok(quote!(#need.then(|| { #loads let #names = #kernel; #finish })))
    }

    /// Finds the lengths that depend on the operands' values.
    fn measures(&mut self, exports: &mut Exports) -> Result<TokenStream> {
        let (rt, pass, mut code) = (self.library, private("pass"), TokenStream::new());
        for (demand, Measure { variable, write, tables }) in &self.backward.measures {
            let (lengths, rt, count) = (self.graph.variable(write.operand()), quote!(#rt::__private), tables.len());
            let finish = if count == 0 {
                quote!(#lengths.item())
            } else {
                quote!(#rt::grad::steps_of::<_, #count>(&#lengths, #pass.device()))
            };
            let (value, listed) = (
                self.on_demand((demand, &[write]), exports, &[write.operand()], finish)?,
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
        Ok(code)
    }

    /// One kernel for every operand. The run time leaves out what is for those that need no gradient.
    fn as_one(&mut self, Recomputation { writes, supplied }: &Recomputation, exports: &Exports) -> Result<TokenStream> {
        let (outgoing, pass, writes) = (&self.backward.outgoing, private("pass"), Vec::from_iter(writes));
        let (demand, results) =
            (Demand::from_iter(outgoing.keys().copied()), Vec::from_iter(outgoing.values().copied()));
        if demand.is_empty() {
            return Ok(TokenStream::new());
        }
        self.cached.extend(supplied.values().map(|&own| (own, demand.clone())));
        let policy = |operand: usize, policy: &mut Policy| {
            let need = outgoing.iter().find(|own| *own.1 == operand).map(|own| numbered("need", *own.0));
            policy.wanted = need.map(|need| quote!(#need.then(|| ()).is_some()));
            policy.saved = supplied.get(&operand).map(|&own| numbered("cached", own)).map(|own| quote!(&#own));
            policy.is_recomputed = policy.is_wide;
        };
        let (loads, kernel) = (self.loads(&demand, &writes, exports), self.kernel((&writes, &results), None, &policy)?);
        let (need, names, slots) =
            (any_of(&demand), Vec::from_iter(results.iter().map(|&own| self.graph.variable(own))), 0usize..);
        Ok(quote!(#need.then(|| {
            #loads
            let (#(#names,)*) = #kernel;
            #(if let ::core::option::Option::Some(__gradient) = #names { #pass.give(#slots, __gradient); })*
        });))
    }

    /// Frees what the forward kernel made for the statements so far, unless those that are `left` read it too.
    fn release(&mut self, left: &[&Write]) -> TokenStream {
        let source = |own: usize| self.backward.converted.get(&own).copied().unwrap_or(own);
        let read = BTreeSet::from_iter(inputs(left.iter().copied()).into_iter().map(source));
        let is_done = |own: &usize| !read.contains(own) && !self.graph.model.operands[*own].is_borrowed();
        let done = self.saved.keys().copied().filter(is_done).filter(|&own| self.released.insert(own));
        done.map(|own| numbered("saved", own)).map(|saved| quote!(::core::mem::drop(#saved);)).collect()
    }

    /// Unless there are wide tensors, one kernel for each demand. The statements for one operand then fuse, and none is
    /// compiled in vain.
    fn backward(&mut self, again: Option<&Recomputation>) -> Result<TokenStream> {
        let (backward, library, pass, mut exports) = (self.backward, self.library, private("pass"), Exports::new());
        let mut code = self.measures(&mut exports)?;
        if let Some(again) = again {
            return Ok(code.into_iter().chain(self.as_one(again, &exports)?).collect());
        }
        let mut demands = Vec::from_iter(BTreeSet::from_iter(backward.writes.iter().map(|(demand, _)| demand)));
        demands.sort_by_key(|demand| std::cmp::Reverse(demand.len()));
        let group =
            |demand: &Demand| Vec::from_iter(backward.writes.iter().filter(|own| own.0 == *demand).map(|own| &own.1));
        for (n, &demand) in demands.iter().enumerate() {
            let (writes, made) = (group(demand), numbered("made", n));
            code.extend(self.release(&Vec::from_iter(demands[n..].iter().flat_map(|demand| group(demand)))));
            let defined = BTreeSet::from_iter(writes.iter().map(|write| write.operand()));
            let later = BTreeSet::from_iter(demands[n + 1..].iter().flat_map(|demand| inputs(group(demand))));
            let (shared, mut given) = (&(&defined & &later) - &backward.overwritten, TokenStream::new());
            let mut results = Vec::from_iter(shared.iter().copied());
            let is_made = |own: &usize| defined.contains(own) && !backward.incoming.contains(own);
            for (slot, &gradient) in backward.outgoing.values().enumerate().filter(|own| is_made(own.1)) {
                let variable = self.graph.variable(gradient);
                given.extend(quote!(#pass.give(#slot, #variable);));
                results.extend((!backward.totals.contains(&gradient)).then_some(gradient));
            }
            if results.is_empty() && given.is_empty() && !backward.incoming.iter().any(|own| defined.contains(own)) {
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
        for (slot, &gradient) in backward.outgoing.values().enumerate().filter(|own| backward.incoming.contains(own.1))
        {
            let variable = self.graph.variable(gradient);
            code.extend(quote!(#pass.give(#slot, #variable);));
        }
        Ok(code)
    }

    /// Saves what the backward kernels read, and makes a `Var` of each result.
    fn record(&self, results: &[usize], [whole, made]: [&[usize]; 2], kernels: &TokenStream) -> TokenStream {
        let (library, graph, [unit, pass, node]) = (self.library, self.graph, ["unit", "pass", "node"].map(private));
        let (rt, mut code) = (quote!(#library::__private), TokenStream::new());
        let at = |operand: usize| generated(graph.model.operands[operand].span);
        let input = |operand: usize| named("input", operand, at(operand));
        let first = graph.variable(*graph.in_place.get(&results[0]).unwrap_or(&results[0]));
        let needs = self.backward.outgoing.keys().map(|&operand| numbered("need", operand));
        let one = self.calculus.unit(quote!(#rt::grad::unit((&&&#rt::capture::stored(&#first)).types())), needs);
        code.extend(quote!(let #unit = #one;));
        for (&operand, demand) in self.saved.iter().filter(|(operand, _)| !made.contains(operand)) {
            let (saved, input, need) = (numbered("saved", operand), input(operand), any_of(demand));
            let (cx, first, (axes, positions)) = (private("cx"), graph.variable(whole[0]), self.slice_read(operand));
            let emitter = Emitter { library, model: &graph.model, host: false, siblings: &[] };
            let (count, positions) = (axes.len(), positions.iter().map(|own| emitter.expr(own)));
            code.extend(match count {
                0 => quote!(let #saved = #input.save(#need);),
                _ => quote! {
                    let #saved = #rt::prepare(|#cx| -> [::core::primitive::i64; #count] { [#(#positions),*] });
                    let #saved = #input.save_slice(#need, [#(#axes),*], #saved, &#rt::grad::shape(&#first));
                },
            });
        }
        let (mut incoming, mut outputs) = (TokenStream::new(), TokenStream::new());
        for &operand in made {
            let (saved, variable) = (numbered("saved", operand), graph.variable(operand));
            let cached = numbered("cached", operand);
            code.extend(match () {
                () if whole.contains(&operand) => {
                    quote!(let #saved = #rt::grad::Saved::made(::core::option::Option::Some(#variable));)
                }
                () if self.cached.contains_key(&operand) => quote!(let #cached = #variable;),
                () if self.backward.masks.iter().any(|own| own.1.operand() == operand) => {
                    quote!(let #saved = #rt::grad::Saved::mask(#variable);)
                }
                () => quote!(let #saved = #rt::grad::Saved::made(#variable);),
            });
        }
        for (n, (&result, &gradient)) in results.iter().zip(&self.backward.incoming).enumerate() {
            let (saved, [output, shape]) =
                (numbered("saved", result), ["output", "shape"].map(|name| numbered(name, n)));
            let is_owned =
                self.backward.outgoing.values().chain(&self.backward.overwritten).any(|&own| own == gradient);
            let (gradient, output) = (graph.variable(gradient), Ident::new(&output.to_string(), at(result)));
            incoming.extend(match is_owned {
                true => quote!(let mut #gradient = #pass.take(#n, &#shape, #unit);),
                false => quote!(let #gradient = #pass.read(#n, &#shape, #unit);),
            });
            if let Some(&operand) = graph.in_place.get(&result) {
                let tensor = graph.variable(operand);
                code.extend(quote!(let #shape = #rt::grad::shape(&#tensor);));
                continue;
            }
            code.extend(quote!(let (#output, #shape) = (#saved.share(), #rt::grad::shape(#saved.get()));));
            outputs.extend(quote_spanned!(at(result)=> let #output = __runtime::grad::output(#output, &#node, #n);));
        }
        for saved in self.released.iter().map(|&own| numbered("saved", own)) {
            code.extend(quote!(let #saved = #rt::grad::Held::new(#saved);));
            incoming.extend(quote!(let #saved = #saved.lend(#pass);));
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
