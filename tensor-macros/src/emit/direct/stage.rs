//! Computes the value of a stage, inside the loops of a direct form.

use std::collections::BTreeSet;

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::scope::{Inside, Nest};
use crate::check::tree::{Expr, Reducer};
use crate::emit::expr::{list, numbered, private};
use crate::lower::stage::{Load, Stage, Work};
use crate::syntax::tokens::generated;

/// The most terms of a reduction that are written out in each lane. They are too few to end a run.
const MAX_TERMS: usize = 27;

/// Writes what becomes of a value.
type Sink<'s, 'a> = &'s mut dyn FnMut(&mut Nest<'a>, TokenStream) -> Option<()>;

impl<'a> Nest<'a> {
    /// The value of an inlined stage at the current indices, or the array of those in a strip.
    pub fn inlined(&mut self, n: usize) -> Option<TokenStream> {
        let (name, lane, rt) = (self.name(), private("lane"), self.statement.emitter.rt());
        let varies = self.varies(&self.statement.stages[n].store.indices);
        if varies {
            let room = self.room();
            self.push(quote!(let mut #name = #rt::direct::lanes::<_, #room>();));
        }
        self.compute(n, &mut |nest, value| {
            nest.push(if varies { quote!(#name.set(#lane, #value);) } else { quote!(let #name = #value;) });
            Some(())
        })?;
        // An array that was moved would be copied whole.
        Some(if varies { quote!(&#name) } else { quote!(#name) })
    }

    /// Whether an inlined stage is a reduction of a few terms, and the nest is in a lane that is the only one to use it.
    pub fn is_written_out_here(&self, n: usize) -> bool {
        let (statement, stage) = (self.statement, &self.statement.stages[n]);
        let mut users = statement.stages.iter().filter(|own| own.reads(stage.store.operand) && !own.is_spare);
        let is_alike =
            |own: &Stage| own.reduced.is_empty() && own.kept.len() == stage.kept.len() && !own.body.has_loop();
        matches!(&stage.work, Work::Reduce(own) if !own.gives_position())
            && self.points(stage).is_some()
            && users.next().is_some_and(is_alike)
            && users.next().is_none()
    }

    /// Its value there.
    pub fn written_out(&mut self, n: usize) -> Option<TokenStream> {
        let mut total = None;
        self.compute(n, &mut |_, value| total.replace(value).is_none().then_some(()))?;
        total
    }

    /// Runs `inside` once, or in each lane if a stage's values differ between them.
    fn at_each_value(&mut self, stage: &Stage, inside: Inside<'_, 'a>) -> Option<()> {
        if self.varies(&stage.store.indices) { self.each_lane(inside) } else { inside(self) }
    }

    /// Gives `sink` a stage's value at the current indices, or in each lane.
    pub fn compute(&mut self, n: usize, sink: Sink<'_, 'a>) -> Option<()> {
        let (emitter, stage) = (self.statement.emitter, &self.statement.stages[n]);
        let reducer = match &stage.work {
            Work::Reduce(reducer) => reducer,
            Work::Product(_) => &Reducer::Sum,
            _ => return self.terms(n, &TokenStream::new(), sink),
        };
        let ([cx, checks, lane, count], total) = (["cx", "checks", "lane", "count"].map(private), self.name());
        let (span, rt, monoid) =
            (generated(stage.span), emitter.runtime(stage.span), emitter.monoid(reducer, stage.span));
        let (store, position) = (numbered("t", stage.store.operand), numbered("i", stage.reduced[0]));
        let points = self.points(stage).filter(|_| !reducer.gives_position());
        let (room, lane, count) = match self.varies(&stage.store.indices) && points.is_none() {
            true => (self.room(), quote!(#lane), quote!(#count)),
            false => (quote!(1), quote!(0), quote!(1)),
        };
        let (of, own) = (quote_spanned!(span=> ::<#monoid, _, #room>), quote!((&mut #total, #lane)));
        let (start, advance, absorb, result) = if reducer.gives_position() {
            let (frame, index) = (private("frame"), stage.reduced[0]);
            (
                quote_spanned!(span=> #rt::direct::search(); #rt::direct::begin_search #of(&mut #total, #count, #frame.whole_range(#index).0);),
                TokenStream::new(),
                (quote_spanned!(span=> #rt::direct::offer #of), quote!(#cx, #own, #position)),
                quote!(#total.positions.get(#lane)),
            )
        } else {
            let absorb = match stage.work {
                Work::Product(_) => quote_spanned!(span=> #rt::direct::add_factors),
                _ => quote_spanned!(span=> #rt::direct::absorb #of),
            };
            (
                quote_spanned! {span=>
                    #rt::direct::totals #of(#count);
                    #rt::direct::of_type(#store, &#total);
                    #rt::direct::begin #of(&mut #total);
                },
                quote_spanned!(span=> #rt::direct::advance #of(&mut #total);),
                (absorb, quote!(#cx, #checks, #own)),
                quote_spanned!(span=> #rt::direct::result #of(&#total, #lane)),
            )
        };
        let (start, (absorb, arguments)) = (quote!(let mut #total = #start), absorb);
        let mut absorb = |nest: &mut Self, value: TokenStream| {
            nest.push(quote_spanned!(span=> #absorb(#arguments, #value);));
            Some(())
        };
        if let Some(index) = self.statement.folded(stage).filter(|_| self.shape.folds && self.shape.lane.is_none()) {
            self.push(start);
            self.shape.lane = Some(index);
            self.loops(stage, &stage.reduced, &mut |nest| nest.fold_strip(n, &of, &total))?;
            self.shape.lane = None;
            return sink(self, result);
        }
        let Some(points) = points else {
            self.push(start);
            if matches!(stage.work, Work::Product(_)) && stage.loads.len() == 2 {
                let (short, is_short) =
                    (private("short"), stage.reduced.iter().all(|own| self.shape.short.contains(own)));
                self.push(quote_spanned!(span=> #rt::direct::alternate(&mut #total, !#is_short || #short == 0);));
            }
            // The inner loops of several are often too short to gain.
            let index = stage.reduced[0];
            let in_runs = stage.reduced.len() == 1
                && !self.varies(&stage.store.indices)
                && !reducer.gives_position()
                && emitter.model.constant_range(index).is_none();
            let advance = if in_runs || self.term_count(stage).is_some_and(|count| count <= MAX_TERMS) {
                TokenStream::new()
            } else {
                advance
            };
            let end_run = quote_spanned!(span=> #rt::direct::end_run #of(&mut #total););
            let outer = std::mem::replace(&mut self.in_runs, in_runs.then_some((index, end_run)));
            self.loops(stage, &stage.reduced, &mut |nest| nest.terms(n, &advance, &mut absorb))?;
            self.in_runs = outer;
            return self.at_each_value(stage, &mut |nest| sink(nest, result.clone()));
        };
        let mut in_lane = |nest: &mut Self| {
            nest.push(start.clone());
            for point in &points {
                nest.fixed.extend(stage.reduced.iter().copied().zip(point.iter().copied()));
                nest.term(n).and_then(|value| absorb(nest, value))?;
            }
            nest.fixed.retain(|index, _| !stage.reduced.contains(index));
            sink(nest, result.clone())
        };
        match self.scopes.last() {
            // The lanes that are not interior repeat the code of those that are.
            Some(scope) if scope.is_lane && scope.interior.is_none() => return in_lane(self),
            Some(scope) if scope.is_lane => in_lane(self)?,
            _ => self.each_lane(&mut in_lane)?,
        }
        self.add_part(n, points.len() * (stage.cost() + stage.loads.len()))
    }

    /// Computes a strip of a reduction's terms, and has its total take them. `of` has the types of that.
    fn fold_strip(&mut self, n: usize, of: &TokenStream, total: &Ident) -> Option<()> {
        let (stage, terms, [cx, checks, lane, count]) =
            (&self.statement.stages[n], self.name(), ["cx", "checks", "lane", "count"].map(private));
        let (span, rt) = (generated(stage.span), self.statement.emitter.runtime(stage.span));
        let room = self.room();
        self.push(quote!(let mut #terms = #rt::direct::lanes::<_, #room>();));
        self.each_lane(&mut |nest| {
            let mut term = nest.term(n)?;
            if let Work::Product(_) = stage.work {
                term = quote_spanned!(span=> #rt::direct::product(#cx, #checks, #term));
            }
            nest.push(quote!(#terms.set(#lane, #term);));
            Some(())
        })?;
        self.push(quote_spanned!(span=> #rt::direct::absorb_strip #of(#cx, #checks, &mut #total, (&#terms, #count));));
        self.add_part(n, self.scalar_cost(stage) + 2)
    }

    /// The number of a reduction's terms, if its ranges are written out.
    fn term_count(&self, stage: &Stage) -> Option<usize> {
        stage.reduced.iter().try_fold(1usize, |count, &index| {
            let [start, end] = self.statement.emitter.model.constant_range(index)?;
            count.checked_mul(usize::try_from(end.checked_sub(start)?).ok()?)
        })
    }

    /// Each combination of a reduction's indices, if those are few and constant, so that a lane can keep its total in a
    /// register.
    fn points(&self, stage: &Stage) -> Option<Vec<Vec<i64>>> {
        let is_inlined =
            |operand: &usize| stage.reads(*operand) || stage.elements().any(|own| own.gathers_by(*operand));
        let is_inner = |(operand, &n): (&usize, &usize)| {
            is_inlined(operand) && self.statement.stages[n].kept.iter().any(|own| stage.reduced.contains(own))
        };
        if !self.varies(&stage.store.indices) || stage.body.has_loop() || self.statement.inlined.iter().any(is_inner) {
            return None;
        }
        self.term_count(stage).filter(|count| (1..=MAX_TERMS).contains(count))?;
        stage.reduced.iter().try_fold(vec![Vec::new()], |points, &index| {
            let [start, end] = self.statement.emitter.model.constant_range(index)?;
            Some(points.iter().flat_map(|point| (start..end).map(|own| [&point[..], &[own]].concat())).collect())
        })
    }

    /// Runs `before`, and gives `sink` the value of a stage's body, or its factors, at the current indices or in each lane.
    fn terms(&mut self, n: usize, before: &TokenStream, sink: Sink<'_, 'a>) -> Option<()> {
        let stage = &self.statement.stages[n];
        let has_loops = self.varies(&stage.store.indices) && stage.body.has_loop();
        let spread = if has_loops { Some(self.spread(stage, &stage.body)?) } else { None };
        self.push(before.clone());
        if self.varies(&stage.store.indices) && !has_loops && self.is_uniform_branch(stage, stage.body.peeled()) {
            self.on_taken_side(stage, &stage.body, &mut |nest, side| {
                nest.each_lane(&mut |nest| nest.evaluate(stage, side).and_then(|value| sink(nest, quote!(#value))))
            })?;
            return self.add_part(n, self.scalar_cost(stage) / 2);
        }
        self.at_each_value(stage, &mut |nest| {
            let value = match &spread {
                Some(body) => nest.evaluate(stage, body)?.into_token_stream(),
                None => nest.term(n)?,
            };
            sink(nest, value)
        })?;
        self.add_part(n, self.scalar_cost(stage))
    }

    /// That value, where the nest is.
    pub fn term(&mut self, n: usize) -> Option<TokenStream> {
        let (stage, cx) = (&self.statement.stages[n], private("cx"));
        let (span, rt, store) =
            (generated(stage.span), self.statement.emitter.runtime(stage.span), numbered("t", stage.store.operand));
        if let Some(body) = self.unfiltered(stage) {
            if self.shape.lane.is_some() {
                return self.evaluate(stage, &body).map(|value| quote!(#value));
            }
            // As on one side of a branch, what it loads is sure to be used.
            let (code, value) =
                (self.side(&mut |nest| nest.lazily(stage, &body).map(|own| nest.push(own)))?, self.name());
            self.push(quote!(let #value = { #code };));
            return Some(quote!(#value));
        }
        if self.is_lazy(stage) {
            return self.lazily(stage, &stage.body);
        }
        let ((arguments, reached), value) = (self.arguments(stage, None)?, self.name());
        let arguments = arguments.into_iter().map(|own| own.1);
        let code = match stage.work {
            Work::Product(_) => quote_spanned!(span=> [#(#rt::stage::factor(#store, #arguments)),*]),
            _ if !stage.has_body() => quote!(#(#arguments)*),
            Work::Forward(true) => {
                let (body, old, checks) = (numbered("body", n), self.old(stage)?, private("checks"));
                let total = quote_spanned!(span=> #rt::direct::addend(#cx, #checks, #old, #(#arguments)*));
                let arguments = list([total]);
                quote!(#body.apply(#cx, #arguments, (#old, ())).0)
            }
            _ => {
                let (body, arguments, old) = (numbered("body", n), list(arguments), self.old(stage)?);
                quote!(#body.apply(#cx, #arguments, (#old, ())).0)
            }
        };
        self.push(quote!(let #value = #code; #reached));
        Some(quote!(#value))
    }

    /// The element that a stage replaces, if its body gets that.
    pub fn old(&mut self, stage: &Stage) -> Option<TokenStream> {
        if stage.updates { Some(self.load(&stage.store, false)?.0) } else { Some(quote!(())) }
    }

    /// The arguments of a stage's body, or those that a `part` of it needs, with their numbers; and the code that checks
    /// the conditional ones after that has run.
    pub fn arguments(
        &mut self,
        stage: &Stage,
        part: Option<&Expr>,
    ) -> Option<(Vec<(usize, TokenStream)>, TokenStream)> {
        let in_branch = self.shape.lane.is_none() && self.scopes.last().is_some_and(|own| own.is_branch);
        let [cx, frame, reached] = ["cx", "frame", "reached"].map(private);
        let (mut arguments, mut checks, mut next) = (Vec::new(), TokenStream::new(), 1u32);
        for (n, load) in stage.loads.iter().enumerate() {
            let bit = next;
            next <<= u32::from(matches!(load, Load::Element(element) if element.conditional));
            let argument = match load {
                _ if part.is_some_and(|part| !part.uses_load(n)) => continue,
                Load::Element(element) => {
                    let (value, misses) =
                        self.load(element, in_branch && part.is_some_and(|own| own.reaches_load(n)))?;
                    checks.extend((!misses.is_empty()).then(|| quote!(if #reached & #bit != 0 { #misses })));
                    value
                }
                &Load::Index(index) => self.index(index),
                Load::Bounds(index) => {
                    self.variable(&BTreeSet::new(), quote!(#frame.bounds(#index)))?.into_token_stream()
                }
                &Load::Table(operand, rank) => self.table(operand, rank)?.into_token_stream(),
            };
            arguments.push((n, argument));
        }
        // The bits of one stage must not be taken for another's.
        let take = (next > 1).then(|| quote!(let #reached = #cx.take_reached(); #checks));
        Some((arguments, take.unwrap_or_default()))
    }
}
