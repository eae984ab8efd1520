//! The expansion of a `#[host]` `fuse!`: the user's own code, as a closure over elements.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Stmt};

use super::expr::{Emitter, list, numbered, private};
use crate::check::host_fuse::resolve;
use crate::syntax::attributes::Portability;
use crate::syntax::comprehension::peel;
use crate::syntax::hygiene::same_place;
use crate::syntax::tokens::generated;
use crate::syntax::ufunc::Fuse;

pub fn host_fuse(library: &TokenTree, fuse: &Fuse) -> TokenStream {
    let (model, statements) = resolve(&fuse.body, |n| numbered("c", n));
    let emitter = Emitter { library, model: &model, host: true, siblings: &[] };
    let (rt, traits, [old, target, value]) =
        (emitter.rt(), emitter.capture_traits(), ["old", "target", "value"].map(private));
    let written = fuse.destination.as_ref().map(|(place, _)| peel(place).to_token_stream());
    let own = written.and_then(|written| model.captures.iter().position(|place| same_place(place, &written)));
    let read: Vec<usize> = (0..model.captures.len()).filter(|&n| Some(n) != own).collect();
    let captures = read.iter().map(|&n| {
        let (place, view, form) = (&model.captures[n], numbered("o", n), numbered("form", n));
        let rt = emitter.runtime(place.span());
        quote_spanned! {generated(place.span())=>
            let #view = &#place;
            let (#view, #form) = (&&#rt::capture::Variable(#view)).elements();
        }
    });
    let prelude = quote!(#traits use #rt::host::{TensorElements as _, ValueElements as _}; #(#captures)*);
    let forms = emitter.witnesses(read.iter().map(|&n| numbered("form", n).into_token_stream()));
    let engine = if fuse.attributes.portability == Portability::HostParallel {
        quote!(call_parallel)
    } else {
        quote!(call_host)
    };
    let launch = |forms: TokenStream, column: Option<TokenStream>, code: TokenStream| {
        let items = list(read.iter().map(|&n| numbered("c", n)).chain(column.iter().map(|_| old.clone())));
        let views = read.iter().map(|&n| numbered("o", n));
        let columns = list(views.map(|view| quote!(#rt::host::Column::of(&#view))).chain(column));
        quote!(#rt::ufunc::or_panic(#rt::host::#engine("fuse!", #forms, #columns, |#items| { #code })))
    };
    // A closure of its own, for `return` to leave.
    let body = quote!((|| { #(#statements)* })());

    let Some((place, assignment)) = &fuse.destination else {
        let count = if let Some(Stmt::Expr(Expr::Tuple(tuple), None)) = fuse.body.last() {
            Some(tuple.elems.len())
        } else {
            None
        };
        let names: Vec<_> = (0..count.unwrap_or(1)).map(|n| numbered("result", n)).collect();
        let (grouped, listed) =
            (if count.is_some() { quote!((#(#names,)*)) } else { quote!(#(#names)*) }, list(&names));
        let call = launch(forms, None, quote!(let #grouped = #body; #listed));
        return quote!({ #prelude let #listed = #call; #grouped });
    };
    let (span, alias) = (generated(place.span()), own.map(|n| numbered("c", n)).into_iter());
    let write = emitter.host_write(*assignment, &quote_spanned!(span=> *#old), &value, span);
    let call = launch(
        quote!(::core::marker::PhantomData::<()>),
        Some(quote!(#rt::host::ColumnMut::of(&mut #target))),
        quote!(#(let #alias = &*#old;)* let #value = #body; #write;),
    );
    quote_spanned!(span=> { #prelude match (#place).as_tensor_to_write() { mut #target => #call }; })
}
