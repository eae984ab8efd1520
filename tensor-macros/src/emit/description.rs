//! The static description of a comprehension, which the run time plans from.

use std::collections::BTreeMap;

use proc_macro2::TokenStream;
use quote::quote;

use super::direct::{self, Direct, Lanewise, Part, Unrolled};
use super::expr::Emitter;
use super::slots::Slots;
use crate::check::affine::Affine;
use crate::check::model::{Outcome, Range, intern};
use crate::check::ranges::accesses;
use crate::check::tree::Expr;
use crate::lower::limits::{Check, Limits};
use crate::lower::quotient::Quotient;
use crate::lower::stage::{Element, Load, Position, Stage, Work};

/// Writes a description, and collects what the call site has to supply with it.
pub struct Describer<'a> {
    emitter: &'a Emitter<'a>,
    /// The path of the description's types.
    types: TokenStream,
    pub slots: Slots,
    /// The direct form that ends in each stage, if one does.
    pub forms: Vec<Option<Direct>>,
}

impl Emitter<'_> {
    /// The model's operands in the description's order, which has the borrowed ones first.
    pub fn order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.model.operands.len()).collect();
        order.sort_by_key(|&operand| !self.model.operands[operand].is_borrowed());
        order
    }

    pub fn position(&self, operand: usize) -> usize {
        self.order().iter().position(|&other| other == operand).expect("the order has every operand")
    }
}

impl<'a> Describer<'a> {
    pub fn new(emitter: &'a Emitter<'a>) -> Self {
        let rt = emitter.rt();
        Self { emitter, types: quote!(#rt::program), slots: Slots::default(), forms: Vec::new() }
    }

    fn value(&mut self, expr: &Expr) -> TokenStream {
        let types = &self.types;
        if let Some(constant) = expr.constant() {
            return quote!(#types::Number::Constant(#constant));
        }
        let slot = self.slots.value(expr);
        quote!(#types::Number::Slot(#slot))
    }

    fn affine(&mut self, affine: &Affine) -> TokenStream {
        let (indices, coefficients) =
            (affine.terms.keys(), affine.terms.values().map(|coefficient| self.value(coefficient)).collect::<Vec<_>>());
        let (offset, types) = (self.value(&affine.offset), &self.types);
        quote!(#types::Affine { terms: &[#((#indices, #coefficients)),*], offset: #offset })
    }

    fn access(&mut self, element: &Element, is_loaded: bool) -> TokenStream {
        let types = self.types.clone();
        let subscript = |(position, mode): &(Position, _)| {
            let position = match position {
                Position::Affine(affine) => {
                    let affine = self.affine(affine);
                    quote!(Affine(#affine))
                }
                Position::Gathered(table) => {
                    let table = self.emitter.position(*table);
                    quote!(Gathered(#table))
                }
                Position::Computed => unreachable!("a body looks such an element up"),
            };
            let mode = self.emitter.mode(*mode);
            quote!(#types::Subscript { position: #types::Position::#position, mode: #mode })
        };
        let subscripts: Vec<_> = element.subscripts.iter().map(subscript).collect();
        let fill = element.fill.as_deref().filter(|_| is_loaded).map_or(quote!(None), |fill| {
            let n = self.slots.fill(element.operand, fill);
            quote!(Some(#n))
        });
        let (Element { text, conditional, .. }, operand) = (element, self.emitter.position(element.operand));
        quote! {
            #types::Access { text: #text, operand: #operand, subscripts: &[#(#subscripts),*],
                conditional: #conditional, fill: ::core::option::Option::#fill }
        }
    }

    fn stage(&mut self, n: usize, stage: &Stage) -> TokenStream {
        let (types, Stage { text, kept, reduced, updates, .. }) = (self.types.clone(), stage);
        let load = |load: &Load| match load {
            Load::Element(element) => {
                let access = self.access(element, true);
                quote!(Element(#access))
            }
            Load::Index(index) => quote!(Index(#index)),
            Load::Bounds(index) => quote!(Bounds(#index)),
            Load::Table(operand, _) => {
                let operand = self.emitter.position(*operand);
                quote!(Table(#operand))
            }
        };
        let loads: Vec<_> = stage.loads.iter().map(load).collect();
        let kind = match &stage.work {
            Work::Map => quote!(Map),
            Work::CheckedMap => quote!(CheckedMap),
            Work::Forward(add) => quote!(Forward { add: #add }),
            Work::Scatter(_) => quote!(Scatter),
            Work::Reduce(_) => quote!(Reduce),
            Work::Product(_) => quote!(Product),
        };
        let (store, cost) = (self.access(&stage.store, false), stage.cost());
        let direct = self.direct(self.forms[n].as_ref());
        quote! {
            #types::Stage {
                text: #text, kept: &[#(#kept),*], reduced: &[#(#reduced),*], loads: &[#(#types::Load::#loads),*],
                store: #store, kind: #types::StageKind::#kind, updates: #updates, cost: #cost,
                #direct
            }
        }
    }

    /// The fields of a stage that describe its direct form.
    fn direct(&self, form: Option<&Direct>) -> TokenStream {
        let types = &self.types;
        let parts = |parts: &[Part]| {
            let part = |Part { stage, loops, cost, thinning, vectorises }: &Part| quote!(#types::Part { stage: #stage, loops: &[#(#loops),*], cost: #cost, thinning: #thinning, vectorises: #vectorises });
            let parts = parts.iter().map(part);
            quote!(&[#(#parts),*])
        };
        let packed = |packed: &BTreeMap<usize, usize>| {
            let (operands, counts) = (packed.keys().map(|&own| self.emitter.position(own)), packed.values());
            quote!(&[#((#operands, #counts)),*])
        };
        let unrolled = form.and_then(|own| own.unrolled.as_ref()).map_or(quote!(None), |own| {
            let (Unrolled { indices, lens, .. }, packed) = (own, packed(&own.packed));
            quote!(Some(#types::Unrolled { indices: &[#(#indices),*], lens: &[#(#lens),*], packed: #packed }))
        });
        let lanewise = form.and_then(|own| own.lanewise.as_ref()).map_or(quote!(None), |own| {
            let (Lanewise { index, by_rows, .. }, packed, parts) = (own, packed(&own.packed), parts(&own.parts));
            quote!(Some(#types::Lanewise { index: #index, packed: #packed, parts: #parts, by_rows: #by_rows }))
        });
        let plain = parts(form.map_or(&[], |own| &own.parts));
        quote!(direct: #plain, unrolled: ::core::option::Option::#unrolled, lanewise: ::core::option::Option::#lanewise)
    }

    fn check(&mut self, Check { text, operand, axis, affine, mode, indices }: &Check) -> TokenStream {
        let (affine, types) = (self.affine(affine), &self.types);
        let (operand, mode) = (self.emitter.position(*operand), self.emitter.mode(*mode));
        quote! {
            #types::Check { text: #text, operand: #operand, axis: #axis, affine: #affine, mode: #mode,
                indices: &[#(#indices),*] }
        }
    }

    fn operand(&mut self, n: usize, stages: &[Stage], outcome: &Outcome) -> TokenStream {
        let (types, model) = (self.types.clone(), self.emitter.model);
        let quotient = stages.iter().filter(|stage| stage.store.operand == n).find_map(|stage| stage.quotient.as_ref());
        let quotient = quotient.map_or(quote!(None), |Quotient { index, shift, divisor, floors, scale, rest }| {
            let ([shift, divisor, scale], rest) = ([shift, divisor, scale].map(|own| self.value(own)), self.affine(rest));
            quote!(Some(#types::Quotient { index: #index, shift: #shift, divisor: #divisor, floors: #floors, scale: #scale, rest: #rest }))
        });
        let role = match outcome.member(n) {
            _ if model.operands[n].is_borrowed() => quote!(Borrowed),
            Some(Outcome::Scalar(_)) => quote!(Scalar),
            Some(_) => quote!(Result),
            None if direct::is_inlined(self.emitter, stages, n) => quote!(Inlined),
            None if model.is_lifted(n) => quote!(Lifted),
            None => quote!(Temporary),
        };
        let (name, axes) = (&model.operands[n].name, &model.operands[n].axes);
        quote!(#types::Operand { name: #name, role: #types::Role::#role, axes: &[#(#axes),*], quotient: ::core::option::Option::#quotient })
    }

    fn index(&mut self, n: usize, offers: &[(usize, usize)]) -> TokenStream {
        let index = &self.emitter.model.indices[n];
        let range = match &index.range {
            Range::Inferred => {
                let (operands, axes) =
                    (offers.iter().map(|own| self.emitter.position(own.0)), offers.iter().map(|own| own.1));
                quote!(Inferred(&[#((#operands, #axes)),*]))
            }
            Range::Given(start, end) => {
                let (start, end) = (self.value(start), self.value(end));
                quote!(Given(#start, #end))
            }
            Range::Hull(len) => {
                let len = self.affine(&Affine::of(len).expect("only an affine range has a hull"));
                quote!(Hull(#len))
            }
            Range::Varying => quote!(Varying),
        };
        let (types, name) = (&self.types, index.name.to_string());
        quote!(#types::Index { name: #name, range: #types::IndexRange::#range })
    }

    pub fn program(&mut self, stages: &[Stage], outcome: &Outcome) -> TokenStream {
        let (types, model) = (self.types.clone(), self.emitter.model);
        let (mut statements, mut offers, mut ranks) = (Vec::new(), BTreeMap::new(), Vec::new());
        for (n, statement) in model.statements.iter().enumerate() {
            let [first, last] = [n, n + 1].map(|own| stages.partition_point(|stage| stage.statement < own));
            let limits = Limits::of(model, statement, &stages[first..last]);
            self.forms.extend(direct::forms(self.emitter, stages, first..last, &limits, &mut self.slots));
            let (std::ops::Range { start, end }, checks) =
                (&statement.indices, limits.checks.iter().map(|own| self.check(own)));
            statements.push(
                quote!(#types::Statement { indices: #start..#end, checks: &[#(#checks),*], stages: #first..#last }),
            );
            offers.extend(limits.offers);
            for access in accesses(statement).iter().map(|written| written.access) {
                let own = (access.modes.len(), self.emitter.position(access.operand), &access.text);
                intern(&mut ranks, &own, |a, b| (a.0, a.1) == (b.0, b.1));
            }
        }
        let ranks = ranks.iter().map(|(rank, operand, text)| quote!((#rank, #operand, #text)));
        let operands = Vec::from_iter(self.emitter.order().into_iter().map(|n| self.operand(n, stages, outcome)));
        let indices =
            Vec::from_iter((0..model.indices.len()).map(|n| self.index(n, offers.get(&n).map_or(&[], Vec::as_slice))));
        let stages = stages.iter().enumerate().map(|(n, stage)| self.stage(n, stage));
        quote! {
            const { &#types::Program { operands: &[#(#operands),*], ranks: &[#(#ranks),*], indices: &[#(#indices),*],
                statements: &[#(#statements),*], stages: &[#(#stages),*] } }
        }
    }
}
