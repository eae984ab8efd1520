//! A body as the data that a device's kernel is rendered from.
//!
//! The data has no types. Wherever a type does not follow from the arguments, the compiled body ties a
//! *witness* to its value, so that rustc infers it, and the formula has a slot that is filled from that.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::Parser;
use syn::{BinOp, Lifetime, Lit, Member, Pat};

use super::expr::{Emitter, numbered};
use super::overflow::overflow_checks;
use crate::check::methods::operator;
use crate::check::model::intern;
use crate::check::tree::{Expr, Local, Op, Pattern};
use crate::syntax::tokens::generated;

/// Where the values that a body does not declare come from.
pub enum Inputs<'a> {
    /// The parameters of a ufunc, each with whether it is `&mut`.
    Declared(Vec<(&'a Pattern, bool)>),
    /// The captures that `fuse!` reads, in order. Any other is its destination.
    Captured(&'a [usize]),
    /// This many loads of a stage. Its captures are arguments of the launch.
    Loaded(usize),
}

/// A body and its formula.
pub struct Described {
    /// The body, with its witnesses tied.
    pub body: Expr,
    /// Declares the witnesses.
    pub witnesses: TokenStream,
    pub formula: TokenStream,
}

struct Writer<'a> {
    emitter: &'a Emitter<'a>,
    inputs: Inputs<'a>,
    /// Keeps the witnesses of a comprehension's stages apart.
    prefix: String,
    nodes: Vec<TokenStream>,
    slots: Vec<TokenStream>,
    arguments: Vec<Ident>,
    witnesses: Vec<Ident>,
    loops: Vec<Option<Lifetime>>,
}

impl Emitter<'_> {
    /// Describes the `n`th body of a call.
    pub fn describe(&self, n: usize, body: &Expr, inputs: Inputs<'_>) -> Described {
        let (nodes, slots, arguments, witnesses, loops) = Default::default();
        let prefix = format!("witness{n}_");
        let mut writer = Writer { emitter: self, inputs, prefix, nodes, slots, arguments, witnesses, loops };
        let declared = if let Inputs::Declared(declared) = &writer.inputs { declared.clone() } else { Vec::new() };
        let mutable = declared.iter().rev().fold(0u32, |set, (_, mutable)| set << 1 | u32::from(*mutable));
        writer.node(quote!(Function(#mutable)), declared.len() + 1);
        declared.iter().for_each(|(pattern, _)| writer.binding(pattern));
        let mut body = body.clone();
        writer.expr(&mut body);

        let (rt, Writer { nodes, slots, arguments, witnesses, .. }) = (self.rt(), writer);
        let formula = quote! {
            #rt::formula::Formula::new(
                {
                    use #rt::formula::{Mode as M, Node, Op as O};
                    static NODES: &[Node] = { let _: M; &[#(Node(O::#nodes)),*] };
                    NODES
                },
                &[#(#slots),*],
                &[#(#rt::formula::Value::of(#arguments)),*],
            )
        };
        Described { body, witnesses: quote!(#(let #witnesses = #rt::formula::witness();)*), formula }
    }
}

fn is_literal(expr: &Expr) -> bool {
    matches!(if matches!(expr.op, Op::Negate) { &expr.args[0].op } else { &expr.op }, Op::Literal(_))
}

impl Writer<'_> {
    fn node(&mut self, op: TokenStream, arity: usize) {
        let arity = arity as u32;
        self.nodes.push(quote!(#op, #arity));
    }

    fn slot(&mut self, slot: TokenStream) -> usize {
        self.slots.push(slot);
        self.slots.len() - 1
    }

    /// Ties a new witness to an expression.
    fn witness(&mut self, expr: &mut Expr) -> Ident {
        let witness = numbered(&self.prefix, self.witnesses.len());
        self.witnesses.push(witness.clone());
        let inside = std::mem::replace(expr, Expr::leaf(Op::Witnessed(witness.clone()), expr.span));
        expr.args.push(inside);
        witness
    }

    fn constant(&mut self, witness: TokenStream, value: TokenStream, at: Span) {
        let rt = self.emitter.runtime(at);
        let slot = self.slot(quote_spanned!(generated(at)=> #rt::formula::Slot::constant(#witness, #value)));
        self.node(quote!(Constant(#slot)), 0);
    }

    fn parameter(&mut self, n: usize) {
        self.node(quote!(Parameter(#n)), 0);
    }

    fn argument(&mut self, name: Ident) {
        let n = intern(&mut self.arguments, &name, Ident::eq);
        self.node(quote!(Argument(#n)), 0);
    }

    fn local(&mut self, Local { id, .. }: &Local) {
        self.node(quote!(Local(#id)), 0);
    }

    fn binding(&mut self, pattern: &Pattern) {
        match pattern {
            Pattern::Bind(local, _) => self.local(local),
            Pattern::Ignore => self.node(quote!(Any), 0),
            Pattern::Tuple(members) => {
                self.node(quote!(Tuple), members.len());
                members.iter().for_each(|member| self.binding(member));
            }
        }
    }

    /// A pattern of `match`, which the checks have limited to integers.
    fn case(&mut self, pattern: &Pat) {
        match pattern {
            Pat::Paren(inner) => self.case(&inner.pat),
            Pat::Lit(literal) => self.bound(&syn::Expr::Lit(literal.clone())),
            Pat::Path(path) => self.bound(&syn::Expr::Path(path.clone())),
            Pat::Ident(name) => self.bound(&syn::parse_quote!(#name)),
            Pat::Or(cases) => {
                self.node(quote!(Or), cases.cases.len());
                cases.cases.iter().for_each(|case| self.case(case));
            }
            Pat::Tuple(tuple) => {
                self.node(quote!(Tuple), tuple.elems.len());
                tuple.elems.iter().for_each(|member| self.case(member));
            }
            Pat::Range(range) => {
                let inclusive = matches!(range.limits, syn::RangeLimits::Closed(_));
                self.node(quote!(Range { inclusive: #inclusive }), 2);
                for end in [&range.start, &range.end] {
                    match end {
                        Some(end) => self.bound(end),
                        None => self.node(quote!(Any), 0),
                    }
                }
            }
            _ => self.node(quote!(Any), 0),
        }
    }

    /// A value in a pattern. A literal there takes the type of what it is compared with.
    fn bound(&mut self, value: &syn::Expr) {
        let (negated, magnitude) = match value {
            syn::Expr::Unary(negation) => (true, &*negation.expr),
            value => (false, value),
        };
        let bits = match magnitude {
            syn::Expr::Lit(syn::ExprLit { lit, .. }) => match lit {
                Lit::Int(n) => n.base10_parse().or(n.base10_parse().map(i128::cast_unsigned)).unwrap_or(0),
                Lit::Byte(byte) => byte.value().into(),
                Lit::Bool(truth) => truth.value.into(),
                _ => 0u128,
            },
            _ => {
                let (rt, span) = (self.emitter.rt(), syn::spanned::Spanned::span(value));
                return self.constant(quote!(#rt::formula::witness()), value.to_token_stream(), span);
            }
        };
        let bits = if negated { bits.wrapping_neg() } else { bits };
        self.node(quote!(Whole(#bits)), 0);
    }

    /// How many loops lie between a `break` or `continue` and its own.
    fn depth(&self, label: &Option<Lifetime>) -> usize {
        self.loops.iter().rev().position(|own| label.is_none() || own == label).unwrap_or(0)
    }

    fn repeat(&mut self, label: Option<Lifetime>, body: &mut Expr) {
        self.loops.push(label);
        self.expr(body);
        self.loops.pop();
    }

    /// Writes the nodes of an expression, each before its arguments.
    fn expr(&mut self, expr: &mut Expr) {
        let (span, rt, arity) = (generated(expr.span), self.emitter.runtime(expr.span), expr.args.len());
        let method = |name: &str| quote!(Method(#name));
        let op = match expr.op.clone() {
            Op::Literal(Lit::Bool(truth)) => return self.node(quote!(Truth(#truth)), 0),
            Op::Cast(_) if is_literal(&expr.args[0]) => return self.leaf(expr),
            Op::Negate if is_literal(expr) => return self.leaf(expr),
            Op::Literal(_) | Op::Generic(..) | Op::Constant(_) | Op::Identity(_) | Op::Zero => return self.leaf(expr),
            Op::Local(local) | Op::Referent(local) => return self.local(&local),
            Op::Load(n, _) => return self.parameter(n),
            Op::Old | Op::Capture(_) => {
                return match (&self.inputs, &expr.op) {
                    (Inputs::Captured(read), op) => {
                        let found = read.iter().position(|n| matches!(op, Op::Capture(own) if own == n));
                        self.parameter(found.unwrap_or(read.len()))
                    }
                    (_, &Op::Capture(n)) => self.argument(numbered("c", n)),
                    (&Inputs::Loaded(loads), _) => self.parameter(loads),
                    (Inputs::Declared(_), _) => unreachable!("a ufunc has no destination"),
                };
            }
            Op::Outside(n) => return self.argument(numbered("r", n)),
            Op::Index(index) => quote!(Index(#index)),
            Op::Lookup(table, access) => {
                let (text, modes) = (access.text, access.modes.iter().map(|mode| format_ident!("{mode:?}")));
                quote!(Lookup { table: #table, text: #text, modes: &[#(M::#modes),*] })
            }
            Op::Reduce(reduction) => {
                let (slot, indices) = (self.slot(TokenStream::new()), &reduction.indices);
                let finds = reduction.reducer.gives_position();
                self.node(quote!(Reduce { reducer: #slot, indices: &[#(#indices),*], finds: #finds }), arity);
                expr.args.iter_mut().for_each(|arg| self.expr(arg));
                let monoid = self.emitter.monoid(&reduction.reducer, expr.span);
                // The witness of a call would be the callee's.
                expr.args[0] = Expr::new(Op::Block(true), [expr.args[0].clone()], expr.args[0].span);
                let witness = self.witness(&mut expr.args[0]);
                let checks = overflow_checks();
                self.slots[slot] = quote_spanned!(span=> <#monoid as #rt::monoid::Monoid<_>>::slot(#witness, #checks));
                return;
            }

            Op::Finished(text) => quote!(Finished(#text)),
            Op::Negate => method("wrapping_neg"),
            Op::Not => method("not"),
            Op::Binary(BinOp::And(_)) => quote!(And),
            Op::Binary(BinOp::Or(_)) => quote!(Or),
            Op::Binary(op) => method(operator(&op)),
            Op::Method(own) => method(own.name.trim_start_matches("__")),
            Op::Library(function, _) => method(function.to_string().rsplit(':').next().unwrap_or_default().trim()),
            Op::Widen => method("widen"),
            Op::Exact(op) => method(&operator(&op).replace("wrapping", "exact")),
            Op::Cast(ty) => {
                let slot = self.slot(quote_spanned!(span=> #rt::formula::Slot::of_type::<#ty>()));
                quote!(Cast(#slot))
            }
            Op::Call(_) => {
                let slot = self.slot(TokenStream::new());
                self.node(quote!(Call(#slot)), arity);
                expr.args.iter_mut().for_each(|arg| self.expr(arg));
                let witness = self.witness(expr);
                self.slots[slot] = quote_spanned!(span=> #rt::formula::Slot::callee(#witness));
                return;
            }
            Op::Ascribe(_) | Op::Witnessed(_) | Op::Inside => return self.expr(&mut expr.args[0]),
            Op::Lend => quote!(Lend),
            Op::Tuple => quote!(Tuple),
            Op::Member(member) => {
                let n = match member {
                    Member::Named(part) => usize::from(part == "im"),
                    Member::Unnamed(n) => n.index as usize,
                };
                quote!(Member(#n))
            }

            Op::Block(has_value) => quote!(Block { has_value: #has_value }),
            Op::Let(pattern, _) => {
                self.node(quote!(Let), arity + 1);
                self.binding(&pattern);
                return expr.args.iter_mut().for_each(|arg| self.expr(arg));
            }
            Op::Assign(None) => quote!(Assign),
            Op::Assign(Some(op)) => {
                let name = operator(&op);
                quote!(Update(#name))
            }
            Op::If | Op::Select => quote!(If),
            Op::Match(arms) => {
                self.node(quote!(Match), 1 + 4 * arms.len());
                let (scrutinee, rest) = expr.args.split_first_mut().expect("a `match` has a value");
                self.expr(scrutinee);
                for ((pattern, local), parts) in arms.into_iter().zip(rest.chunks_mut(2)) {
                    match (Pat::parse_multi_with_leading_vert.parse2(pattern), &local) {
                        (Ok(Pat::Ident(syn::PatIdent { subpat: Some((_, inner)), .. })), _) => self.case(&inner),
                        (Ok(pattern), None) => self.case(&pattern),
                        _ => self.node(quote!(Any), 0),
                    }
                    self.binding(&local.map_or(Pattern::Ignore, |local| Pattern::Bind(local, None)));
                    parts.iter_mut().for_each(|part| self.expr(part));
                }
                return;
            }
            Op::For(repeat) => {
                let (inclusive, reversed) = (repeat.inclusive, repeat.reversed);
                self.node(quote!(For { inclusive: #inclusive, reversed: #reversed }), 4);
                self.binding(&repeat.variable);
                expr.args[..2].iter_mut().for_each(|bound| self.expr(bound));
                return self.repeat(repeat.label, &mut expr.args[2]);
            }
            Op::While(label) => {
                self.node(quote!(While), 2);
                return expr.args.iter_mut().for_each(|part| self.repeat(label.clone(), part));
            }
            Op::Break(label) => {
                let depth = self.depth(&label);
                quote!(Break(#depth))
            }
            Op::Continue(label) => {
                let depth = self.depth(&label);
                quote!(Continue(#depth))
            }
            Op::Return => quote!(Return),
            Op::Returning => quote!(Returning),
            Op::Access(_) | Op::Host(_) | Op::Len(_) => unreachable!("lowering replaces these"),
        };
        self.node(op, arity);
        expr.args.iter_mut().for_each(|arg| self.expr(arg));
    }

    /// An expression whose value is known before the kernel is compiled.
    fn leaf(&mut self, expr: &mut Expr) {
        let (value, span) = (self.emitter.expr(expr), expr.span);
        let witness = self.witness(expr);
        self.constant(witness.into_token_stream(), value, span);
    }
}
