//! The expansion of a `#[host]` comprehension: the user's own tokens, in plain loops.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::comprehension::Form;
use super::expr::{Emitter, numbered, private, tuple};
use super::overflow::overflow_checks;
use crate::check::model::{Outcome, Statement};
use crate::check::tree::{Access, Expr, Fragment, Mode, Op, Reducer, Reduction};
use crate::check::writes::is_injective;
use crate::syntax::comprehension::Assignment;
use crate::syntax::tokens::{generated, regroup};

/// The reductions of a statement that lack some index of their surroundings, whose values are remembered.
fn remembered<'a>(emitter: &Emitter<'_>, expr: &'a Expr, around: usize, found: &mut Vec<&'a Expr>) {
    let mut around = around;
    if let Op::Reduce(reduction) = &expr.op {
        let copies = !matches!(reduction.reducer, Reducer::Ufunc(_));
        if copies && expr.indices().len() < around && !emitter.model.is_local(expr) {
            found.push(expr);
        }
        around += reduction.indices.len();
    }
    expr.args.iter().for_each(|arg| remembered(emitter, arg, around, found));
}

impl Emitter<'_> {
    fn memos(&self) -> Vec<&Expr> {
        let mut found = Vec::new();
        self.model
            .statements
            .iter()
            .for_each(|statement| remembered(self, &statement.value, statement.over.len(), &mut found));
        found
    }

    fn memo_name(expr: &Expr) -> Option<syn::Ident> {
        if let Op::Reduce(reduction) = &expr.op { Some(numbered("memo", reduction.indices[0])) } else { None }
    }

    fn checked(&self, expr: &Expr) -> TokenStream {
        let (host, cx, code) = (private("host"), private("cx"), self.expr(expr));
        if matches!(expr.op, Op::Index(_) | Op::Literal(_)) { code } else { quote!(#host.checked(|#cx| #code)) }
    }

    fn site(&self, access: &Access, args: &[Expr]) -> TokenStream {
        let (operand, text, modes) =
            (self.position(access.operand), &access.text, access.modes.iter().map(|&mode| self.mode(mode)));
        let subscripts = args[..access.modes.len()].iter().map(|subscript| self.checked(subscript));
        quote!((#operand, #text, [#((#subscripts, #modes)),*]))
    }

    fn fragments(&self, fragments: &[Fragment], args: &[Expr]) -> TokenStream {
        let tokens = fragments.iter().map(|fragment| match fragment {
            Fragment::Tokens(tokens) => tokens.clone(),
            Fragment::Group(group, inside) => regroup(group, self.fragments(inside, args)).into_token_stream(),
            Fragment::Hole(arg, _) => self.expr(&args[*arg]),
        });
        tokens.collect()
    }

    pub fn host_expr(&self, expr: &Expr) -> TokenStream {
        let (span, host) = (generated(expr.span), private("host"));
        match &expr.op {
            Op::Host(fragments) => {
                let tokens = self.fragments(fragments, &expr.args);
                quote_spanned!(span=> (#tokens))
            }
            Op::Access(access) => {
                let (view, site) = (numbered("o", access.operand), self.site(access, &expr.args));
                let fill = expr
                    .args
                    .get(access.modes.len())
                    .map_or(quote!(::core::default::Default::default()), |fill| self.expr(fill));
                match access.modes.contains(&Mode::Pad) {
                    true => quote_spanned!(span=> (*#host.get(&#view, #site).unwrap_or(&#fill))),
                    false => quote_spanned!(span=> (*#host.at(&#view, #site))),
                }
            }
            Op::Reduce(reduction) => {
                let (code, memo) = (self.host_reduction(reduction, expr), Self::memo_name(expr));
                if !self.memos().into_iter().any(|other| Self::memo_name(other) == memo) {
                    return code;
                }
                let (indices, names) =
                    (expr.indices().into_iter(), expr.indices().into_iter().map(|index| self.index(index)));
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
            (self.expr(&expr.args[0]), self.expr(&expr.args[1]), self.index(reduction.indices[0]));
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
                let name = self.index(index);
                quote!(for #name in #range { let _ = #name; #inner })
            },
        );
        let greatest = matches!(reduction.reducer, Reducer::Max | Reducer::Any | Reducer::ArgMax);
        let checks = overflow_checks();
        let value = match &reduction.reducer {
            Reducer::Sum | Reducer::Total | Reducer::Squares => quote_spanned!(span=> (&mut #terms).total(#checks)),
            Reducer::Prod | Reducer::Product => quote_spanned!(span=> (&mut #terms).product(#checks)),
            Reducer::Mean => quote_spanned!(span=> #terms.mean()),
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

    fn host_statement(&self, statement: &Statement, parallel: bool) -> TokenStream {
        let Op::Access(access) = &statement.destination.op else { unreachable!("a destination is an access") };
        let [host, values, value, position] = ["host", "terms", "value", "position"].map(private);
        let (view, operand, over, code) = (
            numbered("o", access.operand),
            self.position(access.operand),
            &statement.over,
            self.expr(&statement.value),
        );
        let (names, engine) = (
            over.iter().map(|&index| self.index(index)).collect::<Vec<_>>(),
            if parallel { quote!(parallel) } else { quote!(serial) },
        );
        let function = |code: TokenStream| quote!(|[#(#names),*]| { #(let _ = #names;)* #code });
        if statement.defines {
            let (function, rank) = (function(code), self.rank(access.operand));
            let values = quote!(#host.#engine([#(#over),*], #function));
            return match over.len() == access.modes.len() {
                true => quote!(let mut #view = #host.tensor::<#rank, _>(#operand, #values);),
                false => quote!(let mut #view = #host.diagonal::<#rank, _, _>(#operand, [#(#over),*], #values);),
            };
        }
        let (span, site, text) =
            (generated(statement.destination.span), self.site(access, &statement.destination.args), &access.text);
        let element = quote!(#view[&#position[..]]);
        let (collides, sums, rt) =
            (!is_injective(&statement.destination, over.iter().copied()), private("sums"), self.rt());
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
        let write = quote!(if let ::core::option::Option::Some(#position) = #position { #write; });
        let (pair, may_repeat) =
            (quote!((#host.locate(#site), (|| #code)())), statement.assignment == Assignment::Set && collides);
        if !parallel && !may_repeat {
            return quote!(#start for [#(#names),*] in #host.points([#(#over),*]) {
                #(let _ = #names;)* let (#position, #value) = #pair; #write });
        }
        let (function, check) =
            (function(pair), may_repeat.then(|| quote!(#host.distinct(#operand, #text, &#values);)));
        quote! {
            let #values = #host.#engine([#(#over),*], #function);
            #check
            #start
            for (#position, #value) in #values { #write }
        }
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
        let memos = self.memos().into_iter().map(|expr| {
            let (memo, indices) = (Self::memo_name(expr), expr.indices().into_iter());
            quote!(let #memo = #host.memo([#(#indices),*]);)
        });
        let (statements, outcome) = (
            self.model.statements.iter().map(|statement| self.host_statement(statement, parallel)),
            self.host_outcome(outcome),
        );
        let code = if form == Form::Explain {
            quote!(#host.explain(&[#(#texts),*], #parallel))
        } else {
            quote!({ #(#memos)* #(#statements)* #outcome })
        };
        quote! {
            let #shapes: [::std::vec::Vec<::core::primitive::usize>;
                #count] = [#(#rt::host_comprehension::shape_of(&#views)),*];
            #rt::host_comprehension::Host::run(#program, #on, &[#(#library::TensorRef::device(&#views)),*],
                &#shapes.each_ref().map(::std::vec::Vec::as_slice), &#values, |#host| #code)
        }
    }
}
