//! A weight as a decoder: closures that give it for a vector of lanes at a time.
//!
//! Each access is made first, as one value if every lane has the same, and otherwise as an array. The rest is a loop
//! over the lanes with no load in it, which vectorises.

use std::collections::BTreeSet;

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::BinOp;

use super::expr::{Emitter, list, numbered, private};
use super::slots::Slots;
use crate::check::tree::{Access, Expr, Local, Op};
use crate::lower::decoding::Decoding;
use crate::lower::stage::{Load, Stage};
use crate::lower::term::{Pace, Provisos, Term, pace_of_element};
use crate::syntax::tokens::text;

/// A decoder's closures, and what they take on trust.
pub struct Decoder {
    pub weights: TokenStream,
    pub scales: TokenStream,
    /// Each with the operand and the axis that it subscripts.
    pub terms: Vec<(Term, Option<(usize, usize)>)>,
    pub dense: BTreeSet<usize>,
}

struct Writer<'a> {
    emitter: &'a Emitter<'a>,
    stage: &'a Stage,
    decoding: &'a Decoding,
    slots: &'a mut Slots,
    decoder: Decoder,
    /// What runs once for each line, and once for each vector.
    prologue: TokenStream,
    code: TokenStream,
    names: usize,
    /// Whether it is in a subscript of an access that is made lane by lane, where lanes may share their work.
    is_scalar: bool,
}

impl Emitter<'_> {
    pub fn decoder(&self, stage: &Stage, decoding: &Decoding, slots: &mut Slots) -> Decoder {
        let (weights, scales, terms, dense, prologue, code) = Default::default();
        let decoder = Decoder { weights, scales, terms, dense };
        let mut writer =
            Writer { emitter: self, stage, decoding, slots, decoder, prologue, code, names: 0, is_scalar: false };
        let (rt, has_scale) = (self.rt(), decoding.scaling.as_ref().is_some_and(|own| own.1));
        let input = numbered("l", usize::from(has_scale));
        let typed = if decoding.scaling.is_some() { quote!(#input) } else { self.sample_of(stage.store.operand) };
        // A weight may owe its type to the input that it multiplies.
        let weights = writer.closure(
            &decoding.weight,
            |own| quote!(#rt::decode::weight(|| #typed, #rt::in_body::operands((#input, #own)).1)),
        );
        let scales = match decoding.scaling.as_ref().and_then(|own| own.0.as_ref()) {
            Some(scale) => writer
                .closure(scale, |own| quote!(#rt::decode::weight(|| 0f32, #rt::in_body::operands((0f32, #own)).1))),
            None => quote!(#rt::decode::unscaled),
        };
        Decoder { weights, scales, ..writer.decoder }
    }

    fn sample_of(&self, operand: usize) -> TokenStream {
        let (rt, types) = (self.rt(), numbered("t", operand));
        quote!(#rt::stage::sample(#types))
    }
}

/// Visits each argument, with whether it is sure to be evaluated.
fn each_argument(expr: &mut Expr, is_sure: bool, mut visit: impl FnMut(&mut Expr, bool)) {
    for n in 0..expr.args.len() {
        let is_sure = is_sure && !expr.is_conditional(n);
        visit(&mut expr.args[n], is_sure);
    }
}

/// Whether the text shows an integer to be signed.
fn is_signed(expr: &Expr) -> bool {
    match &expr.peeled().op {
        Op::Cast(ty) => ["i8", "i16", "i32", "i64"].contains(&text(ty).as_str()),
        Op::Binary(BinOp::BitAnd(_) | BinOp::Shr(_)) => is_signed(&expr.peeled().args[0]),
        _ => false,
    }
}

impl Writer<'_> {
    fn load(&self, test: impl Fn(&Load) -> bool) -> Ident {
        numbered("l", self.stage.loads.iter().position(test).expect("the stage loads all that its decoder needs"))
    }

    fn name(&mut self) -> Ident {
        self.names += 1;
        numbered("decoded", self.names)
    }

    fn closure(&mut self, expr: &Expr, finish: impl Fn(TokenStream) -> TokenStream) -> TokenStream {
        let (rt, [cx, lanes, line, outer]) = (self.emitter.rt(), ["cx", "lanes", "line", "outer"].map(private));
        let (value, lane) = (self.per_lane(expr).0, private("lane"));
        let plain = finish(value);
        let plain = quote!(#rt::decode::each(#[inline(always)] |#lane| #plain));
        let (value, loads) = (
            self.tabulated(expr, &finish).map_or(
                plain.clone(),
                |own| quote!(if let ::core::option::Option::Some(#lane) = #own { #lane } else { #plain }),
            ),
            list((0..self.stage.loads.len()).map(|n| numbered("l", n))),
        );
        let (prologue, code) = (std::mem::take(&mut self.prologue), std::mem::take(&mut self.code));
        quote! {
            #[inline(always)] move |#loads, #lanes: #rt::decode::Lanes, #line: ::core::primitive::i64| {
                #prologue
                #rt::decode::line(#[inline(always)] move |#cx, #outer, #lanes| {
                    #code
                    #value
                })
            }
        }
    }

    /// The few bits that are all that differs between the lanes of a float, if no value of those can fault.
    fn code_of<'e>(&self, expr: &'e mut Expr, is_float: bool) -> Option<&'e mut Expr> {
        let is_small = |own: &Expr| own.peeled().constant().is_some_and(|own| (0..100).contains(&own));
        let is_shared = |own: &Expr| own.is_fixed() || self.is_uniform(own);
        let (next, is_float) = match (&expr.op, &expr.args[..]) {
            (Op::Block(true), [_]) => (0, is_float),
            (Op::Cast(ty), _) if is_float && text(ty) == "f32" => (0, false),
            (Op::Negate, _) if is_float => (0, true),
            (Op::Binary(BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_) | BinOp::Div(_)), [left, right]) if is_float => {
                ([right, left].into_iter().position(is_shared)?, true)
            }
            _ if is_float => return None,
            (Op::Binary(BinOp::Sub(_)), [left, right]) if is_small(right) && is_signed(left) => (0, false),
            (Op::Cast(_), _) if is_signed(expr) => (0, false),
            (Op::Binary(BinOp::BitAnd(_)), [_, mask]) => {
                return (mask.peeled().constant().is_some_and(|own| (0..16).contains(&own)) && !is_shared(expr))
                    .then_some(expr);
            }
            _ => return None,
        };
        self.code_of(&mut expr.args[next], is_float)
    }

    /// Such a float as a look-up among its sixteen values, if the level is quicker at that.
    fn tabulated(&mut self, expr: &Expr, finish: &dyn Fn(TokenStream) -> TokenStream) -> Option<TokenStream> {
        let (rt, [lanes, lane], mut entry) = (self.emitter.rt(), ["lanes", "lane"].map(private), expr.clone());
        let masked = self.code_of(&mut entry, true)?;
        let (code, name) = (self.per_lane(&masked.args[0]).0, self.name());
        masked.args[0] = Expr::leaf(Op::Local(Local { id: usize::MAX, name: name.clone() }), expr.span);
        let entry = finish(self.per_lane(&entry).0);
        Some(
            quote!(#rt::decode::tabulated(#lanes, #[inline(always)] |#lane| #code, #[inline(always)] |#lane, #name| #entry)),
        )
    }

    /// A number as the run time has it, or in full where the compiler can then see its value.
    fn number(&mut self, expr: &Expr) -> TokenStream {
        let (values, rt) = (private("values"), self.emitter.rt());
        match (expr.constant(), &expr.op, expr.args.first().map(|own| &own.op)) {
            (Some(constant), ..) => quote!((#constant)),
            (_, Op::Widen, Some(Op::Constant(path))) => {
                let name = self.name();
                self.prologue.extend(quote!(let #name: ::core::primitive::i64 = #rt::Convert::convert(#path);));
                name.into_token_stream()
            }
            _ => {
                let slot = self.slots.value(expr);
                quote!(#values[#slot])
            }
        }
    }

    /// A term where the lanes' index has this value.
    fn term(&mut self, term: &Term, position: &TokenStream) -> TokenStream {
        let (rt, Decoding { lanes, line, outer, .. }) = (self.emitter.rt(), self.decoding);
        match term {
            Term::Index(index) if *index == lanes.index => position.clone(),
            Term::Index(index) if index == line => private("line").into_token_stream(),
            Term::Index(index) if Some(*index) == *outer => private("outer").into_token_stream(),
            Term::Index(index) => {
                self.load(|load| matches!(load, Load::Index(own) if own == index)).into_token_stream()
            }
            Term::Fixed(value) => self.number(value),
            Term::Binary(operator, sides) => {
                let [left, right] = sides.each_ref().map(|side| self.term(side, position));
                let function = match operator {
                    b'+' => quote!(::core::primitive::i64::wrapping_add),
                    b'-' => quote!(::core::primitive::i64::wrapping_sub),
                    b'*' => quote!(::core::primitive::i64::wrapping_mul),
                    b'/' => quote!(#rt::decode::quotient),
                    _ => quote!(#rt::decode::remainder),
                };
                quote!(#function(#left, #right))
            }
        }
    }

    fn holds(&mut self, provisos: &Provisos) -> TokenStream {
        let each = provisos.iter().map(|(divisor, span)| {
            let divisor = self.number(divisor);
            quote!(& (#divisor % #span == 0))
        });
        let each = Vec::from_iter(each);
        quote!((true #(#each)*))
    }

    /// An expression in one lane, and whether lanes may differ. Its accesses are made beforehand.
    fn per_lane(&mut self, expr: &Expr) -> (TokenStream, bool) {
        let (mut expr, mut bindings, mut varies) = (expr.clone(), TokenStream::new(), false);
        self.replace(&mut expr, true, &mut bindings, &mut varies);
        let value = self.emitter.expr(&expr);
        (quote!({ #bindings #value }), varies)
    }

    /// An array that is put together lane by lane.
    fn assembled(&self, array: TokenStream) -> TokenStream {
        let (rt, lanes) = (self.emitter.rt(), private("lanes"));
        if self.is_scalar { array } else { quote!(#rt::decode::opaque(#lanes, #array)) }
    }

    /// A lane's value of a term, from an array of them all, which is often a constant.
    fn unrolled(&mut self, value: TokenStream) -> TokenStream {
        let (rt, lane, name) = (self.emitter.rt(), private("lane"), self.name());
        let all =
            self.assembled(quote!(#rt::decode::unrolled(#[inline(always)] |#lane| #value as ::core::primitive::i32)));
        self.code.extend(quote!(let #name = #all;));
        quote!(#name[#lane] as ::core::primitive::i64)
    }

    /// Whether every lane has the same value of an expression, whose subscripts are all terms.
    fn is_uniform(&self, expr: &Expr) -> bool {
        let (mut terms, mut subscripts, mut provisos) = (Vec::new(), Vec::new(), Vec::new());
        expr.visit_terms(&mut |own| terms.push(Some(own)), &mut |_, own| subscripts.extend(own));
        let mut all = terms.into_iter().chain(subscripts);
        all.all(|own| own.is_some_and(|own| own.pace(self.decoding.lanes, &mut provisos) == Pace::Uniform))
            && provisos.is_empty()
            && !expr.has_free_local()
            && !expr.is_fixed()
    }

    /// Makes each access of such an expression in its place. One that may not be reached is checked when it is.
    fn in_place(&mut self, expr: &mut Expr, is_sure: bool) {
        let [cx, lanes, at] = ["cx", "lanes", "at"].map(private);
        let mut value_of = |term: Term| {
            let value = self.term(&term, &quote!(#lanes.at(0)));
            self.decoder.terms.push((term, None));
            value
        };
        let value = match (&expr.op, Term::of(expr)) {
            (Op::Access(access), _) if is_sure => self.access(access, &expr.args, false).0,
            (&Op::Access(Access { operand, ref text, .. }), _) => {
                let (positions, axes) =
                    (Vec::from_iter(expr.args.iter().filter_map(Term::of).map(value_of)), 0..expr.args.len());
                let table = self.load(|load| matches!(load, Load::Table(own, _) if *own == operand));
                // SAFETY, of the generated block: each subscript is checked, and no table is empty.
                quote!({ let #at = 0 #(+ #table.checked(#cx, #text, #axes, #positions))*; unsafe { #table.single(#lanes, #at) } })
            }
            (_, Some(Term::Fixed(_))) => return,
            (_, Some(term)) => value_of(term),
            (_, None) => return each_argument(expr, is_sure, |arg, is_sure| self.in_place(arg, is_sure)),
        };
        *expr = Expr::leaf(Op::Constant(value), expr.span);
    }

    /// Puts variables in the place of accesses and terms. The expression `is_sure` to be evaluated, or is conditional.
    fn replace(&mut self, expr: &mut Expr, is_sure: bool, bindings: &mut TokenStream, varies: &mut bool) {
        let [lanes, lane] = ["lanes", "lane"].map(private);
        let (value, differs) = match (&expr.op, Term::of(expr)) {
            (Op::Access(access), _) => {
                let ((value, varies), name) = (self.access(access, &expr.args, true), self.name());
                self.code.extend(quote!(let #name = #value;));
                (quote!(#name[#lane]), varies)
            }
            (_, Some(Term::Fixed(_))) => return,
            (_, Some(term)) => {
                let (mut provisos, first, own) = (Vec::new(), quote!(#lanes.at(0)), quote!(#lanes.at(#lane)));
                let (pace, [first, own]) =
                    (term.pace(self.decoding.lanes, &mut provisos), [first, own].map(|at| self.term(&term, &at)));
                let holds = self.holds(&provisos);
                self.decoder.terms.push((term, None));
                match pace {
                    Pace::Uniform if provisos.is_empty() => (first, false),
                    Pace::Uniform => (self.unrolled(quote!((if #holds { #first } else { #own }))), true),
                    _ => (self.unrolled(own), true),
                }
            }
            // Branches, faults and loops in it would keep a loop over the lanes from vectorising.
            (op, None)
                if (expr.is_number() || matches!(op, Op::If | Op::Match(_) | Op::Call(_)))
                    && is_sure
                    && self.is_uniform(expr) =>
            {
                self.in_place(expr, true);
                let (value, name) = (self.emitter.expr(expr), self.name());
                self.code.extend(quote!(let #name = #value;));
                (quote!(#name), false)
            }
            (_, None) => {
                return each_argument(expr, is_sure, |arg, is_sure| self.replace(arg, is_sure, bindings, varies));
            }
        };
        let name = self.name();
        bindings.extend(quote!(let #name = #value;));
        *varies |= differs;
        *expr = Expr::leaf(Op::Local(Local { id: 0, name }), expr.span);
    }

    /// The value of an access, and whether lanes may differ. If they cannot, it is an array only if that `is_wanted`.
    fn access(
        &mut self,
        &Access { operand, ref text, .. }: &Access,
        subscripts: &[Expr],
        is_wanted: bool,
    ) -> (TokenStream, bool) {
        let (rt, [cx, lanes, lane, at]) = (self.emitter.rt(), ["cx", "lanes", "lane", "at"].map(private));
        let (table, index) =
            (self.load(|load| matches!(load, Load::Table(own, _) if *own == operand)), self.decoding.lanes);
        let terms = subscripts.iter().map(|own| Term::of(own).unwrap_or(Term::Fixed(Expr::integer(0, own.span))));
        let (terms, mut provisos) = (Vec::from_iter(terms), Vec::new());
        let pace = pace_of_element(&terms, index, &mut provisos);
        let is_uniform = pace == Pace::Uniform && provisos.is_empty();
        // Where only the last subscript moves, a known stride lets neighbouring lanes share their loads.
        let is_dense = pace != Pace::Uniform && terms.iter().rev().skip(1).all(|own| !own.mentions(index.index))
            || matches!(pace, Pace::Linear { .. });
        let packed = is_dense.then(|| quote!(let #table = #table.packed(0, 1);));
        self.decoder.dense.extend(is_dense.then_some(operand));
        // The offsets along the axes whose subscripts need no test in each lane, and the other subscripts.
        let (mut offsets, mut picked, mut is_hoisted, was_scalar) = (Vec::new(), Vec::new(), true, self.is_scalar);
        self.is_scalar |= !is_uniform;
        for (axis, subscript) in subscripts.iter().enumerate() {
            if let Some(term) = Term::of(subscript) {
                let position = self.term(&term, &quote!(#at));
                offsets.push(quote!(#table.along(#axis, #position)));
                is_hoisted &= [index.index].iter().chain(&self.decoding.outer).all(|&own| !term.mentions(own));
                self.decoder.terms.push((term, Some((operand, axis))));
                continue;
            }
            // Being the user's, it is kept out of the `unsafe` blocks.
            let ((position, varies), name) = (self.per_lane(subscript), self.name());
            if varies {
                self.code
                    .extend(quote!(let #name = { #[inline(always)] |#lane: ::core::primitive::usize| #position };));
                picked.push((axis, name));
            } else {
                self.code.extend(quote!(let #name = { let #lane = 0; #table.checked(#cx, #text, #axis, #position) };));
                (is_hoisted, _) = (false, offsets.push(quote!(#name)));
            }
        }
        self.is_scalar = was_scalar;
        let offset = quote!((0 #(+ #offsets)*));
        // SAFETY, of the generated blocks: the planner shows that each term is on its axis, that no table is empty, and
        // that the dense ones are dense. Every other subscript is checked. A term's pace is what `Term::pace` proves.
        let value = match &picked[..] {
            [] if is_uniform => {
                let method = if is_wanted { quote!(repeated) } else { quote!(single) };
                return (quote!({ let #at = #lanes.at(0); unsafe { #table.#method(#lanes, #offset) } }), false);
            }
            [] => {
                let (holds, down) =
                    (self.holds(&provisos), terms.iter().position(|own| own.mentions(self.decoding.line)));
                let down = down.map_or(quote!(None), |axis| quote!(Some(#axis)));
                let name = match pace {
                    Pace::Uniform => quote!(Uniform),
                    Pace::Linear { .. } => quote!(Dense),
                    Pace::Irregular => quote!(Irregular),
                };
                let all = quote!({ #packed unsafe {
                    #table.vector(#lanes, (#rt::decode::Pace::#name, #holds), ::core::option::Option::#down, #[inline(always)] |#at| #offset)
                }});
                if pace == Pace::Irregular { self.assembled(all) } else { all }
            }
            [(axis, position)] if is_uniform => {
                let name = self.name();
                self.prologue
                    .extend(is_hoisted.then(|| quote!(let #name = unsafe { #table.entries(#lanes, #axis, #offset) };)));
                let entries = if is_hoisted { quote!(Some(&#name)) } else { quote!(None) };
                quote!({ let #at = #lanes.at(0); unsafe {
                    #table.pick((#cx, #text), #lanes, (#axis, #offset), ::core::option::Option::#entries, #position)
                }})
            }
            _ => {
                let (axes, positions): (Vec<_>, Vec<_>) = picked.into_iter().unzip();
                self.assembled(quote!(#rt::decode::unrolled(#[inline(always)] |#lane| {
                    #packed
                    let #at = #lanes.at(#lane);
                    let #at = #offset #(+ #table.checked(#cx, #text, #axes, #positions(#lane)))*;
                    unsafe { #table.single(#lanes, #at) }
                })))
            }
        };
        (value, true)
    }
}
