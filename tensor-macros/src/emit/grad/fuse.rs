//! The expansion of a `#[grad]` `fuse!`.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Result;
use syn::spanned::Spanned;

use super::elementwise::{Elementwise, any_of, kernel, unlinted};
use crate::check::build::{enclosed, updated};
use crate::check::model::Model;
use crate::check::tree::{Expr, Op};
use crate::emit::comprehension::value_of_kernel;
use crate::emit::expr::{numbered, private, tuple};
use crate::grad::calculus::Calculus;
use crate::grad::tangent::check;
use crate::syntax::comprehension::Assignment;
use crate::syntax::tokens::generated;
use crate::syntax::ufunc::Fuse;

/// Makes the `Var` at a place stand for another.
pub fn assignment(place: &TokenStream, value: &Ident) -> TokenStream {
    let destination = borrowed_var(place);
    quote_spanned!(generated(place.span())=> __runtime::grad::assign(#destination, #value);)
}

/// A destination as a `&mut Var`, or the error that it is not one.
pub fn borrowed_var(place: &TokenStream) -> TokenStream {
    quote_spanned! {generated(place.span())=> {
        use __runtime::grad::{NoVarDestination as _, VarDestination as _};
        (#place).as_var_to_write()
    }}
}

pub fn fuse(library: &TokenTree, fuse: &Fuse, mut model: Model, mut body: Expr) -> Result<TokenStream> {
    check(&body)?;
    let (rt, [unit, node]) = (quote!(#library::__private), ["unit", "node"].map(private));
    if let Some((place, assignment)) = fuse.destination.as_ref().filter(|(_, own)| *own != Assignment::Set) {
        body = updated(*assignment, Expr::leaf(Op::Capture(model.capture(place)), place.span()), enclosed(body));
    }
    let (count, members) = (model.captures.len(), matches!(body.tail().op, Op::Tuple).then(|| body.tail().args.len()));
    let each = |name: &str| {
        let places = model.captures.iter().enumerate();
        Vec::from_iter(places.map(|(n, place)| format_ident!("__{name}{n}", span = generated(place.span()))))
    };
    let (inputs, values, needs) = (each("input"), each("value"), each("need"));
    let reads = model.captures.iter().map(
        |place| quote_spanned!(generated(place.span())=> (&&&__runtime::capture::Variable(&#place)).scalar_or_tensor()),
    );
    let forward = kernel(library, values.iter().map(ToTokens::to_token_stream).collect(), &body);

    let calculus = Calculus::new(Expr::leaf(Op::Capture(count), Span::call_site()), model.locals);
    let results = members.map_or(vec![None], |members| (0..members).map(Some).collect());
    let outputs: Vec<_> = (0..results.len()).map(|n| numbered("output", n)).collect();
    let load = |n: usize| {
        let saved = numbered("saved", n);
        quote!(#saved.get())
    };
    let elementwise =
        Elementwise { library, calculus: &calculus, body: &enclosed(body), operands: count, results, load: &load };
    let (backward, saved) = elementwise.backward(&Vec::from_iter(0..count))?;
    let saves = saved.iter().map(|(&n, demand)| {
        let (saved, input, need) = (numbered("saved", n), &inputs[n], any_of(demand));
        quote!(let #saved = #input.save(#need);)
    });

    let (first, slots, aliases, unlinted) = (&outputs[0], 0..outputs.len(), calculus.aliases(library), unlinted());
    let one = calculus.unit(quote!(#rt::grad::unit((&&&#rt::capture::stored(&#first)).types())), needs.clone());
    let grouped = if members.is_some() { tuple(&outputs) } else { quote!(#first) };
    let finish = fuse.destination.as_ref().map_or(value_of_kernel(&rt, &grouped), |(place, own)| {
        let (assignment, place) = (assignment(&place.to_token_stream(), first), place.to_token_stream());
        // `=` broadcasts its right side, which the other assignments have done already.
        let spread = (*own == Assignment::Set).then(|| quote!(let #first = #rt::grad::spread(#first, &#place);));
        quote!(#spread #assignment)
    });
    Ok(quote!({
        use #rt as __runtime;
        use #rt::capture::{ElementTypes as _, NativeTypes as _, NoTypes as _};
        #aliases
        let (#(#inputs,)*) = {
            use #rt::capture::{OtherVariable as _, ScalarVariable as _};
            use #rt::grad::OperandVariable as _;
            (#(#reads,)*)
        };
        #(let #inputs = __runtime::grad::operand(&#inputs); let (#values, #needs) = (#inputs.plain(), #inputs.need());)*
        let #grouped = #forward;
        let #unit = #one;
        #(#saves)*
        #unlinted
        let #node = #rt::grad::record([#(#inputs.edge()),*], #backward);
        #(let #outputs = __runtime::grad::output(::std::sync::Arc::new(#outputs), &#node, #slots);)*
        #finish
    }))
}
