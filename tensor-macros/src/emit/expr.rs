//! A body as Rust code.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{BinOp, Lifetime, Lit, Path, Type};

use crate::check::body::PRIMITIVES;
use crate::check::model::Model;
use crate::check::tree::{Access, Expr, Local, Loop, Mode, Op, Pattern, Reducer};
use crate::grad::calculus::is_helper;
use crate::syntax::comprehension::Assignment;
use crate::syntax::tokens::{generated, text};

/// A name that the user's code cannot see.
pub fn private(name: &str) -> Ident {
    format_ident!("__{name}", span = Span::mixed_site())
}

/// One of several such names.
pub fn numbered(name: &str, n: usize) -> Ident {
    private(&format!("{name}{n}"))
}

/// A tuple of any length. Lints leave an empty one alone if it has a span of its own.
pub fn tuple<T: ToTokens>(members: impl IntoIterator<Item = T>) -> TokenStream {
    let members = members.into_iter();
    quote_spanned!(Span::mixed_site()=> (#(#members,)*))
}

/// Nested pairs: `(a, (b, ()))`.
pub fn list<T: ToTokens>(items: impl IntoIterator<Item = T>) -> TokenStream {
    items.into_iter().collect::<Vec<_>>().into_iter().rev().fold(quote!(()), |rest, item| quote!((#item, #rest)))
}

/// Moves the start of a long chain of operators and methods into a variable. Each link nests the code
/// deeper, and rustc's parser would run out of stack.
fn split_chain(expr: &Expr) -> Option<Expr> {
    const LINKS: usize = 16;
    let is_link = |expr: &&Expr| {
        matches!(expr.op, Op::Binary(_) | Op::Exact(_) | Op::Method(_) | Op::Cast(_) | Op::Negate | Op::Not)
    };
    std::iter::successors(Some(expr), |expr| expr.args.first()).take_while(is_link).nth(LINKS + 2)?;
    let (mut rest, local) = (expr.clone(), Local { id: 0, name: private("link") });
    let place = (0..LINKS).fold(&mut rest, |link, _| &mut link.args[0]);
    let start = std::mem::replace(place, Expr::leaf(Op::Local(local.clone()), expr.span));
    let binding = Expr::new(Op::Let(Pattern::Bind(local, None), None), [start], expr.span);
    Some(Expr::new(Op::Block(true), [binding, rest], expr.span))
}

/// Whether a condition only compares values that are at hand, or sums of indices. Evaluating it can do no more than tell
/// its context something.
fn is_plain_test(expr: &Expr) -> bool {
    use BinOp::{Add, And, Eq, Ge, Gt, Le, Lt, Ne, Or, Sub};
    let is_plain = match expr.op {
        Op::Binary(op) => matches!(op, And(_) | Or(_) | Eq(_) | Ne(_) | Lt(_) | Le(_) | Gt(_) | Ge(_)),
        Op::Exact(op) => matches!(op, Add(_) | Sub(_)),
        Op::Block(true) => expr.args.len() == 1,
        Op::Load(..)
        | Op::Local(_)
        | Op::Literal(_)
        | Op::Generic(..)
        | Op::Capture(_)
        | Op::Outside(_)
        | Op::Not
        | Op::Widen
        | Op::Cast(_)
        | Op::Witnessed(_) => true,
        _ => false,
    };
    is_plain && expr.args.iter().all(is_plain_test)
}

pub struct Emitter<'a> {
    /// The library's path.
    pub library: &'a TokenTree,
    pub model: &'a Model,
    pub host: bool,
    /// The ufuncs that are defined beside this body.
    pub siblings: &'a [Ident],
}

/// Statements in which `__Callee` is the type of a ufunc, or else a fallback that explains why there is none.
pub fn with_callee(rt: &TokenStream, path: &Path, inside: &TokenStream, span: Span) -> TokenStream {
    // A ufunc has a type of its name, which hides the fallback; a plain function has none. A macro of that name lets the
    // import succeed even if nothing else has it. Naming the fallback keeps it from being unused inside the library.
    let namesake = path.get_ident().map(|name| quote_spanned!(span=> macro_rules! #name { () => {} } #name!();));
    quote_spanned! {span=>
        use #rt::ufunc::fallback::*;
        let _: __Callee;
        { #namesake use #path as __Callee; #inside }
    }
}

impl Emitter<'_> {
    /// The path of the library's private module.
    pub fn rt(&self) -> TokenStream {
        let library = self.library;
        quote!(#library::__private)
    }

    /// Gives that module the name that [`runtime`](Self::runtime) uses, for one block.
    pub fn import(&self) -> TokenStream {
        let rt = self.rt();
        // The second statement keeps the first from being unused.
        quote!(use #rt as __runtime; let _: __runtime::Isa;)
    }

    /// That module, placed at the user's tokens so that errors are. A path from `$crate` cannot be.
    pub fn runtime(&self, at: Span) -> TokenStream {
        quote_spanned!(generated(at)=> __runtime)
    }

    /// The type that a body computes with in place of `ty`.
    pub fn compute(&self, ty: &Type) -> TokenStream {
        match ty {
            Type::Tuple(tuple) => {
                let members = tuple.elems.iter().map(|member| self.compute(member));
                quote!((#(#members,)*))
            }
            Type::Infer(_) => ty.to_token_stream(),
            _ if PRIMITIVES.contains(&text(ty).as_str()) => ty.to_token_stream(),
            _ => {
                let span = syn::spanned::Spanned::span(ty);
                let rt = self.rt();
                quote_spanned!(generated(span)=> <#ty as #rt::Element>::Compute)
            }
        }
    }

    pub fn pattern(pattern: &Pattern) -> TokenStream {
        match pattern {
            Pattern::Bind(local, mutable) => {
                let name = &local.name;
                quote!(#mutable #name)
            }
            Pattern::Ignore => quote!(_),
            Pattern::Tuple(members) => {
                let members = members.iter().map(Self::pattern);
                quote!((#(#members,)*))
            }
        }
    }

    /// What a `for` loop runs over.
    pub fn range(repeat: &Loop, start: &TokenStream, end: &TokenStream, span: Span) -> TokenStream {
        let range =
            if repeat.inclusive { quote_spanned!(span=> #start..=#end) } else { quote_spanned!(span=> #start..#end) };
        if repeat.reversed { quote_spanned!(span=> ::core::iter::Iterator::rev(#range)) } else { range }
    }

    /// The arms of a `match`, given the code of each one's guard and value.
    pub fn arms(patterns: &[(TokenStream, Option<Local>)], expr: &Expr, code: &[TokenStream]) -> TokenStream {
        let arm = |(n, (pattern, _)): (usize, &(TokenStream, _))| {
            let (guard, value) =
                ((!expr.args[2 * n + 1].is_truth()).then_some(&code[2 * n]).into_iter(), &code[2 * n + 1]);
            quote_spanned!(generated(expr.span)=> #pattern #(if #guard)* => #value,)
        };
        patterns.iter().enumerate().map(arm).collect()
    }

    /// The monoid that a reducer combines with.
    pub fn monoid(&self, reducer: &Reducer, at: Span) -> TokenStream {
        let (rt, span) = (self.runtime(at), generated(at));
        match reducer {
            Reducer::Sum | Reducer::Total | Reducer::Mean | Reducer::Var | Reducer::LogSumExp => {
                quote_spanned!(span=> #rt::monoid::Sum)
            }
            Reducer::Squares => quote_spanned!(span=> #rt::monoid::Squares),
            Reducer::Prod | Reducer::Product => quote_spanned!(span=> #rt::monoid::Prod),
            Reducer::Min | Reducer::All | Reducer::ArgMin => quote_spanned!(span=> #rt::monoid::Min),
            Reducer::Max | Reducer::Any | Reducer::ArgMax => quote_spanned!(span=> #rt::monoid::Max),
            Reducer::Ufunc(path) => path.to_token_stream(),
        }
    }

    /// What applies a scattered value to its element.
    pub fn assigner(&self, assignment: Assignment, at: Span) -> TokenStream {
        let (rt, span) = (self.runtime(at), generated(at));
        let by = |reducer| {
            let monoid = self.monoid(&reducer, at);
            quote_spanned!(span=> #rt::By<#monoid>)
        };
        match assignment {
            Assignment::Div => quote_spanned!(span=> #rt::Divide),
            Assignment::Mul => by(Reducer::Product),
            Assignment::Min => by(Reducer::Min),
            Assignment::Max => by(Reducer::Max),
            Assignment::Sub => quote_spanned!(span=> #rt::Add<true>),
            Assignment::Add | Assignment::Set => quote_spanned!(span=> #rt::Add<false>),
        }
    }

    /// Checks that a reducer takes the type that `stored` stands for.
    pub fn check_reducer(&self, reducer: &Reducer, stored: &TokenStream, at: Span) -> TokenStream {
        let rt = self.runtime(at);
        match reducer {
            Reducer::Sum | Reducer::Prod => quote_spanned! {generated(at)=>
                { use #rt::capture::{GenericSum as _, NarrowSum as _, OtherSum as _, WideSum as _};
                (&&&&#stored).check_sum(); }
            },
            Reducer::Any | Reducer::All => quote_spanned!(generated(at)=> #rt::capture::check_condition(#stored);),
            _ => TokenStream::new(),
        }
    }

    pub fn mode(&self, mode: Mode) -> TokenStream {
        let (rt, variant) = (self.rt(), format_ident!("{mode:?}"));
        quote!(#rt::program::Mode::#variant)
    }

    pub fn index(&self, index: usize) -> Ident {
        let own = &self.model.indices[index];
        if self.host && own.value.is_none() && !self.model.is_run(index) {
            own.name.clone()
        } else {
            numbered("i", index)
        }
    }

    /// A whole body, which a `return` leaves.
    pub fn body(&self, expr: &Expr) -> TokenStream {
        if expr.returns() { self.expr(&Expr::new(Op::Returning, [expr.clone()], expr.span)) } else { self.expr(expr) }
    }

    pub fn expr(&self, expr: &Expr) -> TokenStream {
        let (span, rt, cx) = (generated(expr.span), self.runtime(expr.span), private("cx"));
        let named = |name: Ident| Ident::new(&name.to_string(), span).into_token_stream();
        if self.host && matches!(expr.op, Op::Access(_) | Op::Reduce(_) | Op::Host(_)) {
            return self.host_expr(expr);
        }
        if let Some(block) = split_chain(expr) {
            return self.expr(&block);
        }
        if let (Op::Witnessed(witness), [Expr { op: Op::Call(path), args, .. }]) = (&expr.op, &expr.args[..]) {
            let args: Vec<_> = args.iter().map(|arg| self.expr(arg)).collect();
            return self.call(path, &args, &named(witness.clone()), expr.span);
        }
        let args: Vec<_> = expr.args.iter().map(|arg| self.expr(arg)).collect();
        let (first, label) = (args.first(), Lifetime::new("'__body", Span::mixed_site()));
        match &expr.op {
            Op::Literal(literal) => quote_spanned!(span=> (#literal)),
            Op::Generic(literal, parameter) => {
                let from = if matches!(literal, Lit::Float(_)) { quote!(of_f64) } else { quote!(of_i128) };
                let ty = parameter
                    .as_ref()
                    .map_or(quote!(_), |name| quote_spanned!(span=> <#name as #rt::Element>::Compute));
                quote_spanned!(span=> <#ty as #rt::Convert>::#from(#literal))
            }
            Op::Local(local) => local.name.to_token_stream(),
            Op::Referent(local) => {
                let name = &local.name;
                quote_spanned!(span=> (*#name))
            }
            Op::Capture(n) => named(numbered("c", *n)),
            Op::Outside(n) => named(numbered("r", *n)),
            Op::Load(n, None) => named(numbered("l", *n)),
            Op::Load(n, Some(guard)) => {
                let load = named(numbered("l", *n));
                quote_spanned!(span=> #cx.reach(#guard, #load))
            }
            Op::Old => named(private("old")),
            Op::Index(index) => self.index(*index).into_token_stream(),
            // `Complex::I` takes its type from its surroundings, which a compute type would hide.
            Op::Constant(path) if text(path).starts_with("Complex::") => path.clone(),
            Op::Constant(path) => quote_spanned!(span=> #rt::Element::to_compute(#path)),
            Op::Lookup(n, access) => self.lookup(expr, *n, access, &args),
            Op::Inside => args[0].clone(),
            Op::Reduce(_) => self.reduce_in_place(expr, &args),
            Op::Finished(text) => quote_spanned!(span=> #cx.finished(#text, #first)),
            Op::Zero => quote_spanned!(span=> #rt::in_body::zero()),
            Op::Identity(reducer) => {
                let monoid = self.monoid(reducer, expr.span);
                quote_spanned!(span=> <#monoid as #rt::monoid::Monoid<_>>::identity())
            }

            Op::Negate if matches!(expr.args[0].op, Op::Literal(_)) => quote_spanned!(span=> (-#first)),
            Op::Negate => quote_spanned!(span=> #rt::methods::Arithmetic::negate(#cx.isa, #first)),
            Op::Not => quote_spanned!(span=> ::core::ops::Not::not(#first)),
            // A branch could keep its loop from vectorising.
            Op::Binary(op @ (BinOp::And(_) | BinOp::Or(_))) if is_plain_test(&expr.args[1]) => {
                let (right, is_and) = (&args[1], matches!(op, BinOp::And(_)));
                let function = Ident::new(if is_and { "both" } else { "either" }, span);
                if !expr.args[1].any(|part| matches!(part.op, Op::Exact(_) | Op::Widen | Op::Load(_, Some(_)))) {
                    return quote_spanned!(span=> #rt::in_body::#function(#first, #right));
                }
                let aside = private("aside");
                quote_spanned!(span=> (match &#cx.aside() {
                    #aside => #cx.join(#is_and, #first, { let #cx = #aside; #right }, #aside),
                }))
            }
            Op::Binary(op @ (BinOp::And(_) | BinOp::Or(_) | BinOp::Shl(_) | BinOp::Shr(_))) => {
                let right = &args[1];
                quote_spanned!(span=> (#first #op #right))
            }
            Op::Binary(op) => {
                let (pair, a, b) =
                    (self.operands(&args[0], &args[1], expr.span), named(private("a")), named(private("b")));
                let guard = match op {
                    _ if !expr.divides() => None,
                    BinOp::Div(_) => Some(quote_spanned!(span=> let (#a, #b) = #cx.quotient(#a, #b);)),
                    _ => Some(quote_spanned!(span=> let #b = #cx.divisor(#b);)),
                };
                quote_spanned!(span=> (match #pair { (#a, #b) => { #guard #a #op #b } }))
            }
            Op::Cast(ty) => self.cast(expr, ty, &args[0]),
            Op::Ascribe(ty) => {
                let ty = if self.host { ty.to_token_stream() } else { self.compute(ty) };
                quote_spanned!(span=> ::core::convert::identity::<#ty>(#first))
            }
            Op::Method(method) if method.name == "abs" => quote_spanned! {span=> (match #first { __a => {
                use #rt::in_body::{OtherAbs as _, RealAbs as _};
                (&&#rt::capture::type_of(&__a)).absolute(#cx.isa, __a)
            }})},
            Op::Method(method) => {
                let (home, name) =
                    (Ident::new(method.home, span), Ident::new(method.name.trim_start_matches("__"), span));
                let args = args.iter().enumerate().map(|(n, arg)| {
                    if n == 1 && expr.divides() { quote_spanned!(span=> #cx.divisor(#arg)) } else { arg.clone() }
                });
                quote_spanned!(span=> #rt::methods::#home::#name(#cx.isa, #(#args),*))
            }
            Op::Call(path) => self.call(path, &args, &quote!(#rt::formula::witness()), expr.span),
            Op::Witnessed(witness) => {
                let witness = named(witness.clone());
                quote_spanned!(span=> (match #first { __value => { #rt::formula::tie(#witness, &__value); __value } }))
            }
            Op::Library(function, takes_isa) => {
                let isa = takes_isa.then(|| quote!(#cx.isa,));
                let function: TokenStream = function
                    .clone()
                    .into_iter()
                    .map(|mut token| {
                        token.set_span(span);
                        token
                    })
                    .collect();
                quote_spanned!(span=> #rt::#function(#isa #(#args),*))
            }
            Op::Lend => quote_spanned!(span=> &mut #first),
            Op::Tuple => quote_spanned!(span=> (#(#args,)*)),
            Op::Member(member) => quote_spanned!(span=> #first.#member),
            Op::Widen => quote_spanned!(span=> #cx.widen(#first)),
            Op::Exact(op) => {
                let (left, right) = (&args[0], &args[1]);
                let (method, right) = match op {
                    BinOp::Add(_) => return quote_spanned!(span=> #cx.sum(#left, #right)),
                    BinOp::Sub(_) => return quote_spanned!(span=> #cx.difference(#left, #right)),
                    BinOp::Mul(_) => (quote!(overflowing_mul), quote!(#right)),
                    BinOp::Div(_) => (quote!(overflowing_div), quote!(#cx.divisor(#right))),
                    _ => (quote!(overflowing_rem), quote!(#cx.divisor(#right))),
                };
                quote_spanned!(span=> #cx.exact(::core::primitive::i64::#method(#left, #right)))
            }

            Op::Block(has_value) => {
                let (statements, value) = args.split_at(args.len() - usize::from(*has_value));
                quote_spanned!(span=> ({ #(#statements;)* #(#value)* }))
            }
            Op::Let(pattern, ty) => {
                let (pattern, ty) = (Self::pattern(pattern), ty.iter().map(|ty| self.compute(ty)));
                quote_spanned!(span=> let #pattern #(: #ty)* #(= #args)*)
            }
            Op::Assign(Some(op)) if !matches!(op, BinOp::ShlAssign(_) | BinOp::ShrAssign(_)) => {
                let (pair, b) = (self.operands(&args[0], &args[1], expr.span), named(private("b")));
                let right = if expr.divides() { quote_spanned!(span=> #cx.divisor(#b)) } else { b.clone() };
                quote_spanned!(span=> (match #pair { (_, #b) => #first #op #right }))
            }
            Op::Assign(op) => {
                let (right, op) = (&args[1], op.map_or_else(|| quote_spanned!(span=> =), |op| op.to_token_stream()));
                quote_spanned!(span=> (#first #op #right))
            }
            Op::If => {
                let (then, otherwise) = (&args[1], &args[2..]);
                quote_spanned!(span=> (if #first { #then } #(else { #otherwise })*))
            }
            // Under overflow checks, the side that is not taken could panic.
            Op::Select => {
                let (then, otherwise, checks) = (&args[1], &args[2], super::overflow::overflow_checks());
                quote_spanned!(span=> (match #first { __test => #rt::in_body::select(
                    __test,
                    if !#checks || __test { #then } else { #rt::in_body::zero() },
                    if #checks && __test { #rt::in_body::zero() } else { #otherwise },
                ) }))
            }
            Op::Match(arms) => {
                let arms = Self::arms(arms, expr, &args[1..]);
                quote_spanned!(span=> (match #first { #arms }))
            }
            Op::For(repeat) => self.for_loop(expr, repeat, &args),
            // A loop that only `return` leaves has no value, so a fault has to leave it that way too.
            Op::While(own) if expr.args[0].is_truth() && expr.returns() => {
                let (own, body) = (own.iter(), &args[1]);
                quote_spanned!(span=> (#(#own:)* loop { if !#cx.sound() {
                    break #label ::core::default::Default::default(); } #body }))
            }
            Op::While(own) => {
                let (own, body) = (own.iter(), &args[1]);
                quote_spanned!(span=> (#(#own:)* while #cx.sound() && #first { #body }))
            }
            Op::Break(own) => quote_spanned!(span=> break #own),
            Op::Continue(own) => quote_spanned!(span=> continue #own),
            Op::Return => quote_spanned!(span=> break #label #first),
            Op::Returning => quote_spanned!(span=> (#label: { #first })),
            Op::Access(_) | Op::Host(_) | Op::Len(_) => unreachable!("lowering replaces these"),
        }
    }

    fn call(&self, path: &Path, args: &[TokenStream], witness: &TokenStream, at: Span) -> TokenStream {
        let (span, rt, cx) = (generated(at), self.runtime(at), private("cx"));
        if is_helper(path) || self.siblings.iter().any(|sibling| path.is_ident(sibling)) {
            return quote_spanned!(span=> #path::__apply(#cx, (#(#args,)*), #witness));
        }
        let call = with_callee(&rt, path, &quote_spanned!(span=> __Callee::__apply(#cx, __arguments, #witness)), span);
        quote_spanned!(span=> ({ let __arguments = (#(#args,)*); #call }))
    }

    /// The two sides of an operator, as a pair. Types that do not mix are one error here, and none after.
    pub fn operands(&self, left: &TokenStream, right: &TokenStream, at: Span) -> TokenStream {
        let rt = self.runtime(at);
        // Through a variable, so that each complaint has the operator's span, and rustc keeps only the first.
        quote_spanned!(generated(at)=> match (#left, #right) { __pair => #rt::in_body::operands(__pair) })
    }

    /// Through a trait, a literal would get a default type that may not hold it; so it is Rust's to cast.
    fn cast(&self, expr: &Expr, ty: &Type, value: &TokenStream) -> TokenStream {
        let (span, rt, arg) = (generated(expr.span), self.runtime(expr.span), &expr.args[0]);
        let literal = match &if matches!(arg.op, Op::Negate) { &arg.args[0] } else { arg }.op {
            Op::Literal(literal @ (Lit::Int(_) | Lit::Float(_))) => Some(literal),
            _ => None,
        };
        match literal {
            Some(_) if PRIMITIVES.contains(&text(ty).as_str()) => quote_spanned!(span=> (#value as #ty)),
            Some(Lit::Int(literal)) if literal.suffix().is_empty() => {
                quote_spanned!(span=> #rt::in_body::cast::<::core::primitive::i128, #ty>(#value))
            }
            _ => quote_spanned!(span=> #rt::in_body::cast::<_, #ty>(#value)),
        }
    }

    fn lookup(&self, expr: &Expr, table: usize, access: &Access, args: &[TokenStream]) -> TokenStream {
        let (span, rt, cx, text) = (generated(expr.span), self.rt(), private("cx"), &access.text);
        let (mut table, mut subscripts) = (numbered("l", table).into_token_stream(), Vec::new());
        for (axis, (position, &mode)) in args.iter().zip(&access.modes).enumerate() {
            let is_inside = matches!(expr.args[axis].op, Op::Inside);
            if is_inside {
                // SAFETY, of the generated block: `emit::interior` has seen both ends of its range on this axis.
                table = quote!(unsafe { #rt::in_body::Table::cut(#table, #axis, #position) });
            }
            let (position, mode) = if is_inside { (&quote!(0), Mode::Checked) } else { (position, mode) };
            let mode = self.mode(mode);
            subscripts.push(quote_spanned!(span=> (#position, #mode)));
        }
        let fill = args.get(subscripts.len()).cloned().unwrap_or_else(|| quote!(#rt::Element::ZERO));
        quote_spanned!(span=> #rt::in_body::Table::at(#table, #cx, #text, [#(#subscripts),*], #fill))
    }
}
