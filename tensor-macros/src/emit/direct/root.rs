//! Loops over the last stage of a direct form, and stores its values.

use std::collections::BTreeSet;

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};

use super::Part;
use super::access::Place;
use super::cost::HEAVY;
use super::scope::{Inside, Nest, Scope};
use super::variants::SHORT;
use crate::check::build::branch;
use crate::check::condition::Conjuncts;
use crate::check::tree::Expr;
use crate::emit::expr::{numbered, private};
use crate::emit::overflow::overflow_checks;
use crate::lower::bounds::Bound;
use crate::lower::lift::COSTLY;
use crate::lower::stage::{Element, Position, Stage, Work};
use crate::syntax::tokens::generated;

/// The lanes that a short row is run in at a time, and the fewest that the compiler's own vector loop takes.
const GROUP: usize = 8;
const LONG_ROW: i64 = 32;

impl<'a> Nest<'a> {
    /// The closure of the form that ends in a stage, and its parts.
    pub fn root(mut self, n: usize) -> Option<(TokenStream, Vec<Part>)> {
        for index in self.statement.stages[n].ordered.iter().map(|own| own.index) {
            let (counter, frame) = (numbered("i", index), private("frame"));
            self.push(quote!(let #counter = #frame.range(#index).0;));
        }
        self.run_root(n).map(|()| self.closure())
    }

    /// The closure of all that has been written, and its parts.
    pub fn closure(self) -> (TokenStream, Vec<Part>) {
        let [cx, frame, short, checks] = ["cx", "frame", "short", "checks"].map(private);
        let (code, checked) = (&self.scopes[0].code, overflow_checks());
        // SAFETY, of the generated block: each offset is along its axis, by the statement's checks or by landing. The
        // planner has compared what is packed with the operands, and each lane of an array is written before it is read.
        let closure = quote!(#[inline(always)] #[allow(clippy::all, clippy::pedantic)] move |#cx, #frame, #short| unsafe {
            let #checks = #checked && #frame.checks;
            #code
        });
        (closure, self.parts)
    }

    /// Computes and stores all of a stage's values.
    pub fn run_root(&mut self, n: usize) -> Option<()> {
        let (statement, frame) = (self.statement, private("frame"));
        let (stage, mut loops) = (&statement.stages[n], statement.loops(n));
        // Only the staged form looks for gathered subscripts that collide.
        let is_gathered = stage.store.subscripts.iter().any(|own| matches!(own.0, Position::Gathered(_)));
        if matches!(stage.work, Work::CheckedMap) && is_gathered {
            return None;
        }
        loops.sort_by_key(|&index| self.shape.lane == Some(index));
        let scatterer = self.name();
        if let Work::Scatter(assignment) = stage.work {
            let table = self.table(stage.store.operand, stage.store.subscripts.len())?;
            let operator = statement.emitter.assigner(assignment, stage.span);
            let along =
                self.shape.lane.filter(|_| self.shape.by_rows).map_or(quote!(None), |index| quote!(Some(#index)));
            self.push(quote!(let mut #scatterer = #frame.scatterer::<#operator, _, _, _>(&#table, ::core::option::Option::#along);));
        }
        match loops
            .split_last()
            .filter(|own| self.shape.short.contains(own.0) && !is_gathered && !matches!(stage.work, Work::Scatter(_)))
        {
            Some((&last, outer)) => self.loops(stage, outer, &mut |nest| nest.short_row(n, last, &scatterer)),
            None if self.stores_apart(stage) => self.loops(stage, &loops, &mut |nest| nest.strip_apart(n, &scatterer)),
            None if self.adds_short_rows(n) => self.by_length(n, &loops, &scatterer),
            None => self.loops(stage, &loops, &mut |nest| nest.compute_and_store(n, &scatterer)),
        }
    }

    fn compute_and_store(&mut self, n: usize, scatterer: &Ident) -> Option<()> {
        let stage = &self.statement.stages[n];
        self.compute(n, &mut |nest, value| nest.store(stage, scatterer, value))
    }

    /// Whether a scatter computes a strip of values before it applies any, so that those vectorise.
    pub fn stores_apart(&self, stage: &Stage) -> bool {
        matches!(stage.work, Work::Scatter(_))
            && self.shape.lane.is_some()
            && !self.shape.by_rows
            && stage.ordered.is_empty()
            && stage.cost() >= HEAVY
    }

    fn strip_apart(&mut self, n: usize, scatterer: &Ident) -> Option<()> {
        let (stage, values, lane) = (&self.statement.stages[n], self.inlined(n)?, private("lane"));
        // The root's part stays the last, after any that its subscripts add.
        let own = self.parts.pop()?;
        self.each_lane(&mut |nest| nest.store(stage, scatterer, quote!((#values).get(#lane))))?;
        self.parts.push(own);
        Some(())
    }

    /// Whether a scatter of rows does so little with each that starting a vector loop could cost more than running it.
    fn adds_short_rows(&self, n: usize) -> bool {
        let (statement, stage) = (self.statement, &self.statement.stages[n]);
        let is_plain = |element: &Element| {
            let is_inside = |(axis, (position, _)): (usize, &(Position, _))| {
                !self.varies(&statement.indices_of(position))
                    || statement.limits.is_inside(statement.emitter.model, element.operand, axis, position)
            };
            !element.conditional && element.subscripts.iter().enumerate().all(is_inside)
        };
        self.shape.by_rows
            && stage.ordered.is_empty()
            && stage.cost() < COSTLY
            && stage.elements().all(is_plain)
            && statement.members(n)[1..].iter().all(|own| !self.varies(&own.store.indices))
    }

    /// Gives its short rows a nest of their own. Beside a vector loop, what they need would not stay in registers.
    fn by_length(&mut self, n: usize, loops: &[usize], scatterer: &Ident) -> Option<()> {
        let (stage, frame, index) = (&self.statement.stages[n], private("frame"), self.shape.lane?);
        let range = self.variable(&BTreeSet::new(), quote!(#frame.range(#index)))?;
        let long =
            self.block(&mut |nest| nest.loops(stage, loops, &mut |nest| nest.compute_and_store(n, scatterer)))?;
        let parts = std::mem::take(&mut self.parts);
        let short = self.block(&mut |nest| nest.loops(stage, loops, &mut |nest| nest.in_groups(n, scatterer)))?;
        self.parts = parts;
        self.push(quote!(if #range.1.wrapping_sub(#range.0) < #LONG_ROW { #short } else { #long }));
        Some(())
    }

    /// Runs the start of a short strip a few lanes at a time, with all their loads before any store, and then the rest.
    fn in_groups(&mut self, n: usize, scatterer: &Ident) -> Option<()> {
        let (stage, values, rt) = (&self.statement.stages[n], self.name(), self.statement.emitter.rt());
        let ([lane, count], counter) = (["lane", "count"].map(private), numbered("i", self.shape.lane?));
        let group = |nest: &mut Self, inside: Inside<'_, 'a>| {
            let code = nest.within(Scope::lane(nest.shape.lane?, None), inside)?.code;
            Some(
                quote!(for #lane in 0..#GROUP { let #counter = #counter.wrapping_add(#lane as ::core::primitive::i64); #code }),
            )
        };
        let loads = group(self, &mut |nest| nest.term(n).map(|value| nest.push(quote!(#values.set(#lane, #value);))))?;
        let stores = group(self, &mut |nest| nest.store(stage, scatterer, quote!(#values.get(#lane))))?;
        let start = std::mem::take(&mut self.scopes.last_mut()?.code);
        self.compute_and_store(n, scatterer)?;
        let rest = std::mem::replace(&mut self.scopes.last_mut()?.code, start);
        self.push(quote!({
            let (mut #counter, mut #count) = (#counter, #count);
            while #count >= #GROUP {
                let mut #values = #rt::direct::lanes::<_, #GROUP>();
                #loads #stores
                (#counter, #count) = (#counter.wrapping_add(#GROUP as ::core::primitive::i64), #count - #GROUP);
            }
            if #count != 0 { #rest }
        }));
        Some(())
    }

    /// Runs the innermost loop of a root. Once it is unrolled, its values are stored after all have been computed, as the
    /// compiler cannot tell that a store leaves the operands alone.
    fn short_row(&mut self, n: usize, index: usize, scatterer: &Ident) -> Option<()> {
        let (stage, rt, row, short) =
            (&self.statement.stages[n], self.statement.emitter.rt(), self.name(), private("short"));
        let (counter, longest) = (numbered("i", index), SHORT[SHORT.len() - 1]);
        let lane = quote!(#counter as ::core::primitive::usize);
        self.push(quote!(let mut #row = #rt::direct::lanes::<_, #longest>();));
        self.loops(stage, &[index], &mut |nest| {
            nest.compute(n, &mut |nest, value| {
                let store = nest.block(&mut |nest| nest.store(stage, scatterer, value.clone()))?;
                nest.push(quote!(if #short == 0 { #store } else { #row.set(#lane, #value); }));
                Some(())
            })
        })?;
        let stores = self.block(&mut |nest| {
            nest.loops(stage, &[index], &mut |nest| nest.store(stage, scatterer, quote!(#row.get(#lane))))
        })?;
        self.push(quote!(if #short != 0 { #stores }));
        Some(())
    }

    /// Nests the loops over some of a stage's indices.
    pub fn loops(&mut self, stage: &Stage, indices: &[usize], inside: Inside<'_, 'a>) -> Option<()> {
        let Some((&index, rest)) = indices.split_first() else { return inside(self) };
        let ([frame, short], rt) = (["frame", "short"].map(private), self.statement.emitter.rt());
        let mut range = match self.statement.emitter.model.constant_range(index) {
            _ if !stage.reduced.contains(&index) => quote!(#frame.range(#index)),
            Some([start, end]) => quote!((#start, #end)),
            None => quote!(#frame.whole_range(#index)),
        };
        if self.shape.short.contains(&index) {
            range = quote!(#rt::direct::unrolled(#range, #short));
        }
        let mut range = self.variable(&BTreeSet::new(), range)?;
        let has_value = |&term: &usize| {
            stage.ordered.iter().any(|own| own.index == term) || self.scopes.iter().any(|own| own.index == Some(term))
        };
        let is_known = |own: &&Bound| own.index == index && own.terms.keys().all(has_value);
        let bounds = Vec::from_iter(self.bounds(stage).filter(is_known));
        for Bound { sign, terms, offsets, slack, .. } in &bounds {
            let ([low, high], name) = (offsets.each_ref().map(|own| self.number(own)), self.name());
            let terms = terms.iter().map(|(&index, coefficient)| {
                let index = numbered("i", index);
                quote!((#coefficient, #index))
            });
            let limit = quote!(::core::primitive::i128::from(#high) - ::core::primitive::i128::from(#low) + ::core::primitive::i128::from(#slack));
            self.push(quote!(let #name = #rt::direct::below(#range, #sign, &[#(#terms),*], #limit);));
            range = name;
        }
        let around = self.narrowed.len();
        self.narrowed.extend(bounds.iter().map(|_| stage.store.operand));
        self.unless_filtered(stage, indices, &mut |nest| {
            nest.run_over(index, &range, !bounds.is_empty(), &mut |nest| nest.loops(stage, rest, inside))
        })?;
        self.narrowed.truncate(around);
        Some(())
    }

    /// A stage's body without the start of its filter, if the loops here run only where that holds.
    pub fn unfiltered(&self, stage: &Stage) -> Option<Expr> {
        let applied = self.narrowed.iter().filter(|&&own| own == stage.store.operand).count();
        let [filter, inside, outside] = &stage.body.args[..] else { return None };
        (stage.implied > 0 && applied == stage.bounds.len() && !stage.body.jumps()).then(|| {
            let rest = Conjuncts(Conjuncts::of(filter, true).0.into_iter().skip(stage.implied).collect());
            branch(rest.to_expr(filter), inside.clone(), outside.clone())
        })
    }

    /// Those of a stage that narrow its loops here.
    pub fn bounds<'s>(&self, stage: &'s Stage) -> impl Iterator<Item = &'s Bound> + use<'s> {
        let lane = self.shape.lane;
        stage.bounds.iter().filter(move |own| lane.is_none_or(|lane| !own.terms.contains_key(&lane)))
    }

    fn store(&mut self, stage: &Stage, scatterer: &Ident, value: TokenStream) -> Option<()> {
        let ([cx, checks, frame], rank) = (["cx", "checks", "frame"].map(private), stage.store.subscripts.len());
        let (some, none) = (quote!(::core::option::Option::Some), quote!(::core::option::Option::None));
        let by_rows = self.shape.lane.filter(|_| self.shape.by_rows);
        let apply = if let Work::Scatter(assignment) = stage.work {
            let (rt, operator) =
                (self.statement.emitter.runtime(stage.span), self.statement.emitter.assigner(assignment, stage.span));
            Some(match by_rows {
                Some(_) => quote_spanned!(generated(stage.span)=> #rt::direct::apply::<#operator, _>),
                None => quote_spanned!(generated(stage.span)=> #rt::direct::apply_one::<#operator, _, _>),
            })
        } else {
            None
        };
        let write = match by_rows {
            // A row is counted once, before its strips.
            Some(index) => {
                let (place, counter) = (self.place(&stage.store, rank - 1, false)?, numbered("i", index));
                let (Place { table, offset, .. }, last) = (&place, rank - 1);
                let range = self.variable(&BTreeSet::new(), quote!(#frame.range(#index)))?;
                let start = quote!(#range.0);
                let is_padded = place.may_miss();
                let row = place
                    .choose(quote!(#some(#scatterer.row(#table.offset(#last, #start).wrapping_add(#offset)))), none);
                let row =
                    self.declare(self.depth(&[index].into(), false) - 1, Some("row".to_owned()), |_| Some(row))?;
                // Left to test it in each lane, the compiler would mask the stores, which is slow where no memory is.
                let interior = private("interior");
                if is_padded && self.narrow_interior(quote!(if #row.is_none() { #interior.1 = 0; })) {
                    self.push(quote!(::core::hint::assert_unchecked(#row.is_some());));
                }
                quote!(if let #some(__row) = #row { #apply(#cx, #checks, (__row, #counter.wrapping_sub(#start)), #value); })
            }
            None => {
                let place = self.place(&stage.store, rank, false)?;
                let Place { table, offset, .. } = &place;
                // A loop that might keep errors would be given masked loads of them, which are slow where there are none.
                let interior = private("interior");
                if apply.is_some() && self.narrow_interior(quote!(if #scatterer.takes_care() { #interior.1 = 0; })) {
                    self.push(quote!(::core::hint::assert_unchecked(!#scatterer.takes_care());));
                }
                let latest = self.step.carried.get(&stage.store.operand).map(|own| &own.1).into_iter();
                let write = match apply {
                    Some(apply) => quote!(#apply(#cx, #checks, (&mut #scatterer, #offset), #value)),
                    None => quote!({ #table.store(#offset, #value); #(#latest = #table.rounded(#value);)* }),
                };
                place.choose(write, quote!(()))
            }
        };
        // A branch out of a loop over lanes would stop it vectorising.
        let stop = self.shape.lane.is_none().then(|| quote!(if !#cx.sound() { return; }));
        self.push(quote!(#stop #write;));
        Some(())
    }
}
