//! The loops of a body as Rust code: those that the user wrote, and the reductions that could not leave it.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use super::expr::{Emitter, numbered, private};
use super::interior::Counter;
use super::overflow::overflow_checks;
use crate::check::tree::{Expr, Loop, Op};
use crate::lower::lift::COSTLY;
use crate::syntax::tokens::generated;

impl Emitter<'_> {
    pub(super) fn for_loop(&self, expr: &Expr, repeat: &Loop, args: &[TokenStream]) -> TokenStream {
        let (span, cx, variable) = (generated(expr.span), private("cx"), Self::pattern(&repeat.variable));
        let stop = expr.looks_up().then(|| quote!(if !#cx.sound() { break; }));
        let over = |range: &TokenStream, body: &TokenStream| {
            let label = repeat.label.iter();
            quote_spanned!(span=> (#(#label:)* for #variable in #range { #stop #body }))
        };
        let (range, name) = (Self::range(repeat, &args[0], &args[1], span), private("range"));
        let Some(interior) = self.interior(&expr.args[2..], &Counter::Variable(repeat.variable.ids())) else {
            return over(&range, &args[2]);
        };
        let loops = [&interior.parts[0], &args[2]].map(|body| over(&quote!(#name), body));
        let loops = interior.choose(self, [variable, quote!(#name)], loops);
        quote_spanned!(span=> (match #range { #name => #loops }))
    }

    /// A reduction as a loop in the body.
    pub(super) fn reduce_in_place(&self, expr: &Expr, args: &[TokenStream]) -> TokenStream {
        let (reduction, at) = (expr.reduction(), expr.span);
        let (span, rt, cx, total) = (generated(at), self.runtime(at), private("cx"), private("total"));
        let (monoid, finds) = (self.monoid(&reduction.reducer, at), reduction.reducer.gives_position());
        let (start, finish) = match finds {
            true => (quote!(::core::option::Option::None), quote!(#cx.found(#total.map(|__best| __best.0)))),
            false => (
                quote_spanned!(span=> #rt::in_body::total::<#monoid, _>()),
                quote_spanned!(span=> #rt::in_body::result::<#monoid, _>(&#total)),
            ),
        };
        let (position, checks) = (self.index(reduction.indices[0]), overflow_checks());
        let step = |body: &TokenStream| match finds {
            true => {
                quote_spanned!(span=> #total = #rt::in_body::better::<_, #monoid>(#cx.isa, #total, #position, #body))
            }
            false => quote_spanned!(span=> #rt::in_body::absorb::<#monoid, _>(#cx, #checks, #body, &mut #total)),
        };
        let [next, end, count] = ["next", "end", "terms"].map(private);
        let whole = quote!(#rt::in_body::whole_run(#next, #end));
        let (run, between) = match reduction.indices.len() {
            _ if finds => (whole, quote!()),
            1 => {
                (whole, quote_spanned!(span=> if #next < #end { #rt::direct::end_run::<#monoid, _, 1>(&mut #total); }))
            }
            _ => (quote_spanned!(span=> #rt::in_body::rest_of_run::<#monoid, _>(#next, #end, &mut #total)), quote!()),
        };
        // An inner range that is costly, and the same each time, is worked out only when it is first reached.
        let (mut known, mut ends) = (Vec::new(), Vec::from_iter(args[2..].iter().cloned()));
        for (n, (end, own)) in ends.iter_mut().zip(&expr.args[2..]).enumerate().skip(2) {
            let moves = own.has_free_local() || own.indices().iter().any(|own| reduction.indices.contains(own));
            if own.any(Expr::divides) && !moves && !own.jumps() {
                let name = numbered("end", n);
                *end = quote!((match #name {
                    ::core::option::Option::Some(__end) => __end,
                    ::core::option::Option::None => *#name.insert(#end),
                }));
                known.push(quote!(let mut #name = ::core::option::Option::<::core::primitive::i64>::None;));
            }
        }
        let mut ranges = reduction.indices.iter().zip(ends.chunks(2)).map(|(&index, ends)| (index, &ends[0], &ends[1]));
        let (inner, first, last) = ranges.next_back().expect("a reduction has an index");
        let counter = self.index(inner);
        let is_heavy = !finds
            && expr.args[1].is_truth()
            && expr.args[0].any(|part| matches!(part.op, Op::Method(own) if own.cost >= COSTLY));
        // The innermost loop goes a run at a time, and looks for a fault only between those.
        let runs = |parts: &[TokenStream], is_straight: bool| {
            let (body, filter, term) = (&parts[0], &parts[1], private("term"));
            let terms = if is_straight && is_heavy {
                let step = step(&quote!(#term));
                quote!(#rt::in_body::in_strip(#next, #count, #[inline(always)] |#counter| #body, #[inline(always)] |#term| #step);)
            } else {
                let step = step(body);
                quote!(for #counter in 0..#count { let #counter = #next.wrapping_add_unsigned(#counter); if #filter { #step; } })
            };
            quote!(while #next < #end && #cx.sound() {
                let #count = #run;
                #terms
                #next = #next.wrapping_add_unsigned(#count);
                #between
            })
        };
        let runs = match self.interior(&expr.args[..2], &Counter::Index(inner)) {
            Some(own) => {
                let loops = [runs(&own.parts, own.is_straight), runs(args, false)];
                own.choose(self, [quote!(#counter), quote!(#next..#end)], loops)
            }
            None => runs(args, false),
        };
        let innermost = quote!({
            let (mut #next, #end): (::core::primitive::i64, ::core::primitive::i64) = (#first, #last);
            #runs
        });
        let loops = ranges.rfold(innermost, |inner, (index, first, last)| {
            let index = self.index(index);
            quote!(for #index in #first..#last { if !#cx.sound() { break; } #inner })
        });
        let check = self.check_reducer(&reduction.reducer, &quote!(#rt::capture::type_of(&#total)), at);
        quote_spanned!(span=> ({ let mut #total = #start; #(#known)* #loops let #total = #finish; #check #total }))
    }
}
