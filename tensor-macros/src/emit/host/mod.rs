//! The expansion of a `#[host]` comprehension: the user's own tokens, in plain loops.

mod guess;
mod statements;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::expr::{Emitter, numbered, private};
use super::overflow::overflow_checks;
use crate::check::model::Statement;
use crate::check::tree::{Expr, Fragment, Mode, Op, Reducer, Reduction};
use crate::syntax::comprehension::Assignment;
use crate::syntax::tokens::{generated, regroup};

impl Emitter<'_> {
    /// The indices of an expression that vary within a step.
    fn unordered(&self, expr: &Expr) -> Vec<usize> {
        let ordered = || self.model.recurrences.iter().flat_map(|own| &own.ordered);
        expr.indices().into_iter().filter(|&index| ordered().all(|own| own.index != index)).collect()
    }

    /// The reductions that lack some index of their surroundings, whose values are remembered.
    fn remembered<'e>(&self, expr: &'e Expr, mut around: usize, found: &mut Vec<&'e Expr>) {
        if let Op::Reduce(reduction) = &expr.op {
            let copies = !matches!(reduction.reducer, Reducer::Ufunc(_));
            if copies && self.unordered(expr).len() < around && !self.model.is_local(expr) {
                found.push(expr);
            }
            around += reduction.indices.len();
        }
        expr.args.iter().for_each(|arg| self.remembered(arg, around, found));
    }

    fn memos<'e>(&self, statement: &'e Statement) -> Vec<&'e Expr> {
        let mut found = Vec::new();
        self.remembered(&statement.value, statement.over.len(), &mut found);
        found
    }

    fn memo_name(expr: &Expr) -> syn::Ident {
        numbered("memo", expr.reduction().indices[0])
    }

    fn declare_memos(&self, statement: &Statement) -> TokenStream {
        let declare = |expr: &Expr| {
            let (host, memo, indices) = (private("host"), Self::memo_name(expr), self.unordered(expr));
            quote!(let #memo = #host.memo([#(#indices),*]);)
        };
        self.memos(statement).into_iter().map(declare).collect()
    }

    /// Gives the names of some indices their values, where the loops only count those.
    fn name_indices(&self, indices: &[usize]) -> TokenStream {
        let bind = |&index: &usize| {
            let (own, counter) = (&self.model.indices[index], self.index(index));
            let (name, value) = (&own.name, own.value.iter().map(|value| self.checked(value)));
            quote!(let _ = #counter; #(let #name = #value; let _ = #name;)*)
        };
        indices.iter().map(bind).collect()
    }

    fn checked(&self, expr: &Expr) -> TokenStream {
        let (host, cx, code) = (private("host"), private("cx"), self.expr(expr));
        if matches!(expr.op, Op::Index(_) | Op::Literal(_) | Op::Host(_)) {
            code
        } else {
            quote!(#host.checked(|#cx| #code))
        }
    }

    fn site(&self, expr: &Expr) -> TokenStream {
        let Expr { op: Op::Access(access), args, .. } = expr else { unreachable!("a site is an access") };
        let (operand, text, modes) =
            (self.position(access.operand), &access.text, access.modes.iter().map(|&mode| self.mode(mode)));
        let subscripts = args[..access.modes.len()].iter().map(|subscript| self.checked(subscript));
        quote!((#operand, #text, [#((#subscripts, #modes)),*]))
    }

    fn fragments(&self, fragments: &[Fragment], args: &[Expr]) -> TokenStream {
        let tokens = fragments.iter().map(|fragment| match fragment {
            Fragment::Tokens(tokens) => tokens.clone(),
            Fragment::Group(group, inside) => regroup(group, self.fragments(inside, args)).into_token_stream(),
            Fragment::Hole(arg, _) if matches!(args[*arg].op, Op::Exact(_)) => self.checked(&args[*arg]),
            Fragment::Hole(arg, _) => self.expr(&args[*arg]),
        });
        tokens.collect()
    }

    pub fn host_expr(&self, expr: &Expr) -> TokenStream {
        let (span, rt, host) = (generated(expr.span), self.runtime(expr.span), private("host"));
        match &expr.op {
            Op::Host(fragments) => {
                let tokens = self.fragments(fragments, &expr.args);
                quote_spanned!(span=> (#tokens))
            }
            Op::Access(access) => {
                let (view, site) = (numbered("o", access.operand), self.site(expr));
                let fill = expr
                    .args
                    .get(access.modes.len())
                    .map_or(quote!(::core::default::Default::default()), |fill| self.expr(fill));
                match access.modes.contains(&Mode::Pad) {
                    true => quote_spanned!(span=> (*#view.element_at_site(#host, #site).unwrap_or(&#fill))),
                    false => {
                        quote_spanned!(span=> (*#rt::host_comprehension::landed(#view.element_at_site(#host, #site))))
                    }
                }
            }
            Op::Reduce(reduction) => {
                let (code, memo) = (self.host_reduction(reduction, expr), Self::memo_name(expr));
                let mut memos = self.model.statements.iter().flat_map(|own| self.memos(own));
                if !memos.any(|other| Self::memo_name(other) == memo) {
                    return code;
                }
                let indices = self.unordered(expr);
                let names = indices.iter().map(|&index| self.index(index));
                quote_spanned!(span=> #host.recall(&#memo, [#((#indices, #names)),*], || #code))
            }
            _ => unreachable!("the rest is as in any body"),
        }
    }

    fn host_reduction(&self, reduction: &Reduction, expr: &Expr) -> TokenStream {
        let (span, rt, [host, terms, positions]) =
            (generated(expr.span), self.runtime(expr.span), ["host", "terms", "positions"].map(private));
        let terms = syn::Ident::new(&terms.to_string(), span);
        let (body, filter, first) =
            (self.expr(&expr.args[0]), self.checked(&expr.args[1]), self.index(reduction.indices[0]));
        let position =
            reduction.reducer.gives_position().then(|| quote!(#rt::host_comprehension::push(&mut #positions, #first);));
        let loops = reduction.indices.iter().rev().fold(
            quote!(if #filter { #rt::host_comprehension::push(&mut #terms.0, #body); #position }),
            |inner, &index| {
                let range = match reduction.varying.iter().position(|&varying| varying == index) {
                    Some(n) => {
                        let (start, end) = (self.checked(&expr.args[2 + 2 * n]), self.checked(&expr.args[3 + 2 * n]));
                        quote!(#start..#end)
                    }
                    None => quote!(#host.range(#index)),
                };
                let (name, bind) = (self.index(index), self.name_indices(&[index]));
                quote!(for #name in #range { #bind #inner })
            },
        );
        let greatest = matches!(reduction.reducer, Reducer::Max | Reducer::Any | Reducer::ArgMax);
        let checks = overflow_checks();
        let value = match &reduction.reducer {
            Reducer::Sum | Reducer::Total | Reducer::Squares => quote_spanned!(span=> (&mut #terms).total(#checks)),
            Reducer::Prod | Reducer::Product => quote_spanned!(span=> (&mut #terms).product(#checks)),
            Reducer::Mean => quote_spanned!(span=> #terms.mean()),
            Reducer::Var => quote_spanned!(span=> #terms.variance()),
            Reducer::LogSumExp => quote_spanned!(span=> #terms.logsumexp()),
            Reducer::Min | Reducer::Max => quote_spanned!(span=> (&mut #terms).extreme(#greatest)),
            Reducer::Any | Reducer::All => quote_spanned!(span=> (#terms.0.contains(&#greatest) == #greatest)),
            Reducer::ArgMin | Reducer::ArgMax => quote_spanned!(span=> #positions[#terms.position(#greatest)]),
            Reducer::Ufunc(path) => {
                quote_spanned!(span=> #terms.fold(#path::__identity(), |__total, __term| #path(__total, __term)))
            }
        };
        let check = matches!(reduction.reducer, Reducer::Sum | Reducer::Prod)
            .then(|| self.check_reducer(&reduction.reducer, &quote!(#rt::capture::type_of(&#terms)), expr.span));
        quote_spanned! {span=> ({
            use #rt::host_comprehension::{NumberTerms as _, OrderedTerms as _, OtherTerms as _};
            let mut #terms = #rt::host_comprehension::Terms(::std::vec::Vec::new());
            let mut #positions = ::std::vec::Vec::<::core::primitive::i64>::new();
            #loops
            let #terms = #value;
            #check
            #terms
        })}
    }

    /// `element op= value`.
    pub fn host_write(
        &self,
        assignment: Assignment,
        element: &TokenStream,
        value: &syn::Ident,
        span: Span,
    ) -> TokenStream {
        let rt = self.runtime(span);
        match assignment {
            Assignment::Set => quote_spanned!(span=> #element = #value),
            Assignment::Add => quote_spanned!(span=> #element += #value),
            Assignment::Sub => quote_spanned!(span=> #element -= #value),
            Assignment::Mul => quote_spanned!(span=> #element *= #value),
            Assignment::Div => quote_spanned!(span=> #element /= #value),
            Assignment::Min => {
                quote_spanned!(span=> #rt::host_comprehension::keep_extreme(&mut #element, #value, false))
            }
            Assignment::Max => {
                quote_spanned!(span=> #rt::host_comprehension::keep_extreme(&mut #element, #value, true))
            }
        }
    }
}
