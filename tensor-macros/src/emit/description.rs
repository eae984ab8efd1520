//! The static description of a comprehension, which the run time plans from.

use proc_macro2::TokenStream;
use quote::quote;

use super::expr::Emitter;
use crate::check::affine::Affine;
use crate::check::model::{Outcome, Range};
use crate::check::ranges::accesses;
use crate::check::tree::Expr;
use crate::lower::stage::{Element, Load, Position, Stage, Work};

/// Writes a description, and collects what the call site has to evaluate for it.
pub struct Describer<'a> {
    emitter: &'a Emitter<'a>,
    /// The path of the description's types.
    types: TokenStream,
    pub values: Vec<Expr>,
    /// Each with its operand.
    pub fills: Vec<(usize, Expr)>,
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
        Self { emitter, types: quote!(#rt::program), values: Vec::new(), fills: Vec::new() }
    }

    fn value(&mut self, expr: &Expr) -> TokenStream {
        let types = &self.types;
        if let Some(constant) = expr.constant() {
            return quote!(#types::Value::Constant(#constant));
        }
        let slot =
            self.values.iter().position(|other| other.key().is_some() && other.key() == expr.key()).unwrap_or_else(
                || {
                    self.values.push(expr.clone());
                    self.values.len() - 1
                },
            );
        quote!(#types::Value::Slot(#slot))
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
                Position::Computed => quote!(Computed),
            };
            let mode = self.emitter.mode(*mode);
            quote!(#types::Subscript { position: #types::Position::#position, mode: #mode })
        };
        let subscripts: Vec<_> = element.subscripts.iter().map(subscript).collect();
        let fill = element.fill.as_deref().filter(|_| is_loaded).map_or(quote!(None), |fill| {
            self.fills.push((element.operand, fill.clone()));
            let n = self.fills.len() - 1;
            quote!(Some(#n))
        });
        let (Element { text, conditional, .. }, operand) = (element, self.emitter.position(element.operand));
        quote! {
            #types::Access { text: #text, operand: #operand, subscripts: &[#(#subscripts),*],
                conditional: #conditional, fill: ::core::option::Option::#fill }
        }
    }

    fn stage(&mut self, stage: &Stage) -> TokenStream {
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
        let (store, cost) =
            (self.access(&stage.store, false), stage.body.cost() + 1 + usize::from(!reduced.is_empty()));
        quote! {
            #types::Stage {
                text: #text, kept: &[#(#kept),*], reduced: &[#(#reduced),*], loads: &[#(#types::Load::#loads),*],
                store: #store, kind: #types::Kind::#kind, updates: #updates, cost: #cost,
            }
        }
    }

    pub fn program(&mut self, stages: &[Stage], outcome: &Outcome) -> TokenStream {
        let (types, model) = (self.types.clone(), self.emitter.model);
        let operands = self.emitter.order().into_iter().map(|n| {
            let operand = &model.operands[n];
            let (name, axes) = (&operand.name, &operand.axes);
            let role = if operand.is_borrowed() {
                quote!(Borrowed)
            } else if outcome.members().contains(&n) {
                quote!(Result)
            } else {
                quote!(Temporary)
            };
            quote!(#types::Operand { name: #name, role: #types::Role::#role, axes: &[#(#axes),*] })
        });
        let operands: Vec<_> = operands.collect();
        let indices = model.indices.iter().map(|index| {
            let range = match &index.range {
                Range::Inferred => quote!(Inferred),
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
            let name = index.name.to_string();
            quote!(#types::Index { name: #name, range: #types::Range::#range })
        });
        let indices: Vec<_> = indices.collect();
        let statements = model.statements.iter().map(|statement| {
            let std::ops::Range { start, end } = statement.indices;
            let accesses = accesses(statement)
                .into_iter()
                .map(|written| self.access(&Element::of(model, written.expr, written.conditional), false));
            quote!(#types::Statement { indices: #start..#end, accesses: &[#(#accesses),*] })
        });
        let statements: Vec<_> = statements.collect();
        let stages = stages.iter().map(|stage| self.stage(stage));
        quote! {
            const { &#types::Program { operands: &[#(#operands),*], indices: &[#(#indices),*],
                statements: &[#(#statements),*], stages: &[#(#stages),*] } }
        }
    }
}
