//! Kernels that are cut from steps, and the solving of their ranges from the statements as they were written.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Result;
use syn::spanned::Spanned;

use super::comprehension::{Form, comprehension};
use super::description::Describer;
use super::expr::{Emitter, numbered, private};
use crate::check::model::{Model, Origin, Outcome};
use crate::check::ranges::is_read;
use crate::check::tree::Op;
use crate::lower::lower;
use crate::steps::fusion::{fuse, scale_in_place};
use crate::steps::{Steps, split};
use crate::syntax::attributes::Attributes;
use crate::syntax::tokens::generated;

pub fn named(name: &str, n: usize, at: Span) -> Ident {
    format_ident!("__{name}{n}", span = generated(at))
}

/// The statements that read what a comprehension names, and the expression that solves its ranges. Each operand is in a
/// variable that `borrows` declares. The values are then read from variables too, which a backward pass can keep.
pub fn solve(
    library: &TokenTree,
    model: &mut Model,
    outcome: &Outcome,
    borrows: TokenStream,
) -> (TokenStream, TokenStream) {
    let emitter = Emitter { library, model, host: false, siblings: &[] };
    let (rt, cx, traits, mut describer) =
        (emitter.rt(), private("cx"), emitter.capture_traits(), Describer::new(&emitter));
    let (program, values) = (describer.program(&[], outcome), emitter.values());
    let (mut checks, mut shapes) = (TokenStream::new(), Vec::new());
    for operand in &model.operands {
        let Origin::Borrowed(tensor) = &operand.origin else { continue };
        shapes.push(quote!(&#rt::grad::shape(&#tensor)));
        for &(rank, at) in operand.ranks.iter().filter(|_| operand.runs.is_empty()) {
            let tensor = Ident::new(&tensor.to_string(), generated(at));
            checks.extend(quote_spanned! {generated(at)=>
                __runtime::capture::subscripted::<#rank, _, _>(&__runtime::capture::Source::source(&#tensor));
            });
        }
    }
    let (count, slots) = (describer.slots.values.len(), describer.slots.values.iter().map(|value| emitter.expr(value)));
    let slots = quote!(#rt::prepare(|#cx| -> [::core::primitive::i64; #count] { [#(#slots),*] }));
    let mut prelude = quote!(#traits #values #borrows #checks);
    for (list, own, name) in [(&mut model.captures, "c", "scalar"), (&mut model.outside, "r", "bound")] {
        for (n, place) in list.iter_mut().enumerate() {
            let (copy, own) = (named(name, n, place.span()), numbered(own, n));
            prelude.extend(quote!(let #copy = #own;));
            *place = copy.into_token_stream();
        }
    }
    (prelude, quote!(#rt::grad::lengths(#program, #slots, &[#(#shapes),*])))
}

/// Whether a comprehension makes all but the caller's tensors, reads none that it writes, and has a reduction.
fn suits_steps(model: &Model) -> bool {
    let mut updated = model.statements.iter().filter(|own| !own.defines).filter_map(|own| own.destination.operand());
    model.recurrences.is_empty()
        && model.statements.iter().any(|own| own.value.any(|part| matches!(part.op, Op::Reduce(_))))
        && updated.all(|own| model.operands[own].is_borrowed() && !is_read(&model.statements, own))
}

/// The expansion of a comprehension without `#[grad]` by way of its steps, if that runs much faster.
pub fn stepped(
    library: &TokenTree,
    attributes: &Attributes,
    written: &Model,
    outcome: &Outcome,
    form: Form,
) -> Result<Option<TokenStream>> {
    let lens = private("lens");
    if !suits_steps(written) || !split(written.clone(), &lens, false).gains {
        return Ok(None);
    }
    let (emitter, mut model, mut borrows) =
        (Emitter { library, model: written, host: false, siblings: &[] }, written.clone(), TokenStream::new());
    for (n, operand) in model.operands.iter_mut().enumerate() {
        let Origin::Borrowed(place) = &mut operand.origin else { continue };
        let (borrow, view, tensor) = (emitter.borrow(n, form), numbered("o", n), named("tensor", n, operand.span));
        let mutable = (operand.written && form != Form::Explain).then(|| quote!(mut));
        borrows.extend(quote!(#borrow let #mutable #tensor = #view;));
        *place = tensor.into_token_stream();
    }
    let (prelude, solved) = solve(library, &mut model, outcome, borrows);
    let Steps { mut graph, steps, .. } = split(model, &lens, false);
    let mut writes = Vec::from_iter(steps.iter().flat_map(|step| step.writes(&mut graph)));
    fuse(&graph, &mut writes, |_| false);
    scale_in_place(&mut graph, &mut writes, &outcome.members());
    let (mut model, numbers) = graph.kernel(&Vec::from_iter(&writes), graph.model.locals, true)?;
    let outcome = outcome.renumbered(&|own| numbers[&own]);
    outcome.members().into_iter().for_each(|own| model.operands[own].is_result = true);
    let stages = lower(&mut model);
    let (kernel, error) = (comprehension(library, attributes, &model, &stages, &outcome, form), private("error"));
    let failure = form.finish(&emitter.rt(), &error);
    Ok(Some(quote!({
        #prelude
        match #solved {
            ::core::result::Result::Ok(#lens) => #kernel,
            ::core::result::Result::Err(#error) => {
                let #error = ::core::result::Result::Err(#error);
                #failure
            }
        }
    })))
}
