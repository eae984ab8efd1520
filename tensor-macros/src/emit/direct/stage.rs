//! Computes the stages of a direct form, and stores the values of the last.

use std::collections::BTreeSet;

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::Part;
use super::access::Place;
use super::cost::HEAVY;
use super::scope::{Inside, Nest, Scope};
use super::variants::SHORT;
use crate::check::tree::{Expr, Reducer};
use crate::emit::expr::{list, numbered, private};
use crate::emit::overflow::overflow_checks;
use crate::lower::bounds::Bound;
use crate::lower::lift::COSTLY;
use crate::lower::stage::{Element, Load, Position, Stage, Work};
use crate::syntax::tokens::generated;

/// The most terms of a reduction that are written out in each lane.
const MAX_TERMS: usize = 27;
/// The lanes that a short row is run in at a time, and the fewest that the compiler's own vector loop takes.
const GROUP: usize = 8;
const LONG_ROW: usize = 32;

/// Writes what becomes of a value.
type Sink<'s, 'a> = &'s mut dyn FnMut(&mut Nest<'a>, TokenStream) -> Option<()>;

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
            None if self.adds_short_rows(n) => self.loops(stage, &loops, &mut |nest| nest.in_groups(n, &scatterer)),
            None => self.loops(stage, &loops, &mut |nest| {
                nest.compute(n, &mut |nest, value| nest.store(stage, &scatterer, value))
            }),
        }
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
        self.compute(n, &mut |nest, value| nest.store(stage, scatterer, value))?;
        let rest = std::mem::replace(&mut self.scopes.last_mut()?.code, start);
        self.push(quote!({
            let (mut #counter, mut #count) = (#counter, #count);
            while (#GROUP..#LONG_ROW).contains(&#count) {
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
    fn loops(&mut self, stage: &Stage, indices: &[usize], inside: Inside<'_, 'a>) -> Option<()> {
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
            let terms = terms.iter().map(|(&index, &coefficient)| {
                let (index, coefficient) = (numbered("i", index), i128::from(coefficient));
                quote!(- (#coefficient) * #index as ::core::primitive::i128)
            });
            let limit = quote!(::core::primitive::i128::from(#high) - ::core::primitive::i128::from(#low) + ::core::primitive::i128::from(#slack) #(#terms)*);
            self.push(quote!(let #name = #rt::direct::below(#range, #sign, #limit);));
            range = name;
        }
        self.unless_filtered(stage, indices, &mut |nest| {
            nest.run_over(index, &range, !bounds.is_empty(), &mut |nest| nest.loops(stage, rest, inside))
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
    fn compute(&mut self, n: usize, sink: Sink<'_, 'a>) -> Option<()> {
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
            let advance = if in_runs { TokenStream::new() } else { advance };
            let run = quote_spanned!(span=> #rt::in_body::run::<#monoid, _>);
            let outer = std::mem::replace(&mut self.in_runs, in_runs.then(|| (index, total.clone(), run)));
            self.loops(stage, &stage.reduced, &mut |nest| nest.terms(n, &advance, &mut absorb))?;
            self.in_runs = outer;
            return self.at_each_value(stage, &mut |nest| sink(nest, result.clone()));
        };
        // They are too few to end a run.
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
        stage.reduced.iter().try_fold(vec![Vec::new()], |points, &index| {
            let [start, end] = self.statement.emitter.model.constant_range(index)?;
            let count = usize::try_from(end.checked_sub(start)?).ok()?.checked_mul(points.len())?;
            let extended = points.iter().flat_map(|point| (start..end).map(|own| [&point[..], &[own]].concat()));
            (1..=MAX_TERMS).contains(&count).then(|| extended.collect())
        })
    }

    /// Runs `before`, and gives `sink` the value of a stage's body, or its factors, at the current indices or in each lane.
    fn terms(&mut self, n: usize, before: &TokenStream, sink: Sink<'_, 'a>) -> Option<()> {
        let stage = &self.statement.stages[n];
        let has_loops = self.varies(&stage.store.indices) && stage.body.has_loop();
        let spread = if has_loops { Some(self.spread(stage, &stage.body)?) } else { None };
        self.push(before.clone());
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
    fn term(&mut self, n: usize) -> Option<TokenStream> {
        let (stage, cx) = (&self.statement.stages[n], private("cx"));
        let (span, rt, store) =
            (generated(stage.span), self.statement.emitter.runtime(stage.span), numbered("t", stage.store.operand));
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
