//! The static description of a comprehension, which the run time plans from.

use std::collections::BTreeMap;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::decoder::Decoder;
use super::direct::{self, Direct, Fused, Lanewise, Part, Unrolled};
use super::expr::Emitter;
use super::slots::Slots;
use crate::check::affine::Affine;
use crate::check::model::{Condition, Operand, Ordered, Outcome, Policy, Range, intern};
use crate::check::ranges::accesses;
use crate::check::tree::{Expr, Mode, Shortcut};
use crate::lower::bounds::Bound;
use crate::lower::decoding::Decoding;
use crate::lower::limits::{Check, Limits};
use crate::lower::mask::Mask;
use crate::lower::quotient::{Division, Quotient};
use crate::lower::running::Upkeep;
use crate::lower::stage::{Element, Load, Position, Stage, Work};
use crate::lower::term::Term;

/// The run time has a constant for the bare subscript of each index below this.
const BARE: usize = 128;

/// Writes a description, and collects what the call site has to supply with it.
pub struct Describer<'a> {
    emitter: &'a Emitter<'a>,
    pub slots: Slots,
    /// The direct form that ends in each stage, if one does.
    pub forms: Vec<Option<Direct>>,
    /// The expression of each recurrence's direct form, if it has one.
    pub fused: Vec<Option<TokenStream>>,
    /// That of each stage that has one.
    pub decoders: BTreeMap<usize, Decoder>,
}

impl Emitter<'_> {
    /// The model's operands in the description's order, which has the borrowed ones first.
    pub fn order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.model.operands.len()).collect();
        order.sort_by_key(|&operand| !self.model.operands[operand].is_borrowed());
        order
    }

    /// The axis of an operand that is outermost in memory. It is the first, unless it may do to keep only the last
    /// steps of a recurrence: where only those are read, or each step has axes of its own to run along.
    pub fn outermost(&self, operand: usize) -> usize {
        let Some(recurrence) = self.model.recurrences.iter().position(|own| own.made.contains(&operand)) else {
            return 0;
        };
        let axis = self.model.axis_along(operand, self.model.recurrences[recurrence].ordered[0].index);
        let later = self.model.statements.iter().filter(|own| own.recurrence != Some(recurrence)).flat_map(accesses);
        let mut reads = later.filter(|own| own.access.operand == operand);
        let Operand { is_result, axes, .. } = &self.model.operands[operand];
        if !is_result && (axis + 1 < axes.len() || reads.all(|own| own.expr.args[axis].is_fixed())) { axis } else { 0 }
    }

    pub fn position(&self, operand: usize) -> usize {
        self.order().iter().position(|&other| other == operand).expect("the order has every operand")
    }
}

impl<'a> Describer<'a> {
    pub fn new(emitter: &'a Emitter<'a>) -> Self {
        let (slots, forms, fused, decoders) = Default::default();
        Self { emitter, slots, forms, fused, decoders }
    }

    fn value(&mut self, expr: &Expr) -> TokenStream {
        if let Some(constant) = expr.constant() {
            return quote!(Constant(#constant));
        }
        let slot = self.slots.value(expr);
        quote!(Slot(#slot))
    }

    fn affine(&mut self, affine: &Affine) -> TokenStream {
        let (indices, coefficients) =
            (affine.terms.keys(), affine.terms.values().map(|coefficient| self.value(coefficient)).collect::<Vec<_>>());
        let offset = self.value(&affine.offset);
        quote!(Affine { terms: &[#((#indices, #coefficients)),*], offset: #offset })
    }

    fn access(&mut self, element: &Element, is_loaded: bool) -> TokenStream {
        let subscript = |(position, mode): &(Position, Mode)| {
            let position = match position {
                Position::Affine(affine) => {
                    if let (Some(index @ ..BARE), Mode::Checked) = (affine.bare(), mode) {
                        return quote!(BARE[#index]);
                    }
                    let affine = self.affine(affine);
                    quote!(Affine(#affine))
                }
                Position::Gathered(table) => {
                    let table = self.emitter.position(*table);
                    quote!(Gathered(#table))
                }
                Position::Computed => unreachable!("a body looks such an element up"),
            };
            let mode = format_ident!("{mode:?}");
            quote!(Subscript { position: Position::#position, mode: #mode })
        };
        let subscripts: Vec<_> = element.subscripts.iter().map(subscript).collect();
        let fill = element.fill.as_deref().filter(|_| is_loaded).map_or(quote!(None), |fill| {
            let n = self.slots.fill(element.operand, fill);
            quote!(Some(#n))
        });
        let (Element { text, conditional, .. }, operand) = (element, self.emitter.position(element.operand));
        quote! {
            Access { text: #text, operand: #operand, subscripts: &[#(#subscripts),*],
                conditional: #conditional, fill: #fill }
        }
    }

    fn stage(&mut self, n: usize, stage: &Stage) -> TokenStream {
        let Stage { text, kept, reduced, updates, .. } = stage;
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
            Work::Fill => quote!(Fill),
            Work::Forward(add) => quote!(Forward { add: #add }),
            Work::Scatter(_) => quote!(Scatter),
            Work::Reduce(_) => quote!(Reduce),
            Work::Product(_) => quote!(Product),
        };
        let (store, cost) = (self.access(&stage.store, false), stage.cost());
        let form = self.forms[n].take();
        let direct = self.direct(form.as_ref());
        self.forms[n] = form;
        let mask = stage.mask.as_ref().map_or(quote!(None), |own| self.mask(n, own));
        quote! {
            Stage {
                text: #text, kept: &[#(#kept),*], reduced: &[#(#reduced),*], loads: &[#(Load::#loads),*],
                store: #store, kind: StageKind::#kind, updates: #updates, cost: #cost,
                mask: #mask, #direct
            }
        }
    }

    /// That of the `n`th stage.
    fn mask(&mut self, n: usize, Mask { limits, is_exact, skips, shortcut, unfiltered, .. }: &Mask) -> TokenStream {
        let unfiltered = unfiltered.unwrap_or(n);
        let limits = self.inequalities(limits);
        let shortcut = match shortcut {
            Some(Shortcut::ZeroFactor(own)) => quote!(ZeroFactor(#own)),
            Some(Shortcut::ZeroTerm) => quote!(ZeroTerm),
            Some(Shortcut::Unused) => quote!(Unused),
            None => quote!(None),
        };
        quote!(Some(&Mask { limits: #limits, is_exact: #is_exact, skips: #skips, unfiltered: #unfiltered,
            shortcut: Shortcut::#shortcut }))
    }

    fn inequalities(&mut self, limits: &[Bound]) -> TokenStream {
        let limits = limits.iter().map(|Bound { index, sign, terms, offsets, slack }| {
            let terms = terms
                .iter()
                .chain([(index, sign)])
                .filter(|own| *own.1 != 0)
                .map(|(own, scale)| quote!((#own, #scale)));
            let offsets = offsets.each_ref().map(|own| self.value(own));
            quote!(Inequality { terms: &[#(#terms),*], offsets: [#(#offsets),*], slack: #slack })
        });
        quote!(&[#(#limits),*])
    }

    fn term(&mut self, term: &Term) -> TokenStream {
        let variant = match term {
            Term::Index(index) => quote!(Index(#index)),
            Term::Fixed(value) => {
                let value = self.value(value);
                quote!(Number(#value))
            }
            Term::Binary(operator, sides) => {
                let sides = sides.each_ref().map(|side| self.term(side));
                quote!(Binary(#operator, &[#(#sides),*]))
            }
        };
        quote!(Term::#variant)
    }

    /// That of the `n`th stage, whose decoder it writes too.
    fn decoding(&mut self, n: usize, stage: &Stage, decoding: &Decoding) -> TokenStream {
        let decoder = self.emitter.decoder(stage, decoding, &mut self.slots);
        let terms = Vec::from_iter(decoder.terms.iter().map(|(term, place)| {
            let place = place.map(|(operand, axis)| (self.emitter.position(operand), axis));
            let (term, place) =
                (self.term(term), place.map_or(quote!(None), |(own, axis)| quote!(Some((#own, #axis)))));
            quote!((#term, #place))
        }));
        let dense = Vec::from_iter(decoder.dense.iter().map(|&own| self.emitter.position(own)));
        self.decoders.insert(n, decoder);
        let Decoding { scaling, lanes, line, outer, replaces, makers, .. } = decoding;
        let scaling = scaling.as_ref().map_or(quote!(None), |own| if own.1 { quote!(Both) } else { quote!(Weight) });
        let (first, end, lane, interleave) = (n - makers, n + 1, lanes.index, lanes.interleave as usize);
        let outer = outer.map_or(quote!(None), |own| quote!(Some(#own)));
        quote! {
            Decoding { replaces: #replaces, stages: #first..#end, lane: #lane, line: #line,
                outer: #outer, interleave: #interleave, scaling: Scaling::#scaling,
                terms: &[#(#terms),*], dense: &[#(#dense),*] }
        }
    }

    fn maxima(&self, stages: &[Stage]) -> Vec<TokenStream> {
        let all = |role: Upkeep| (0..stages.len()).filter(move |&n| stages[n].upkeep == Some(role));
        let each = |top: usize| {
            let (copy, compare) = (all(Upkeep::Copies(top)).next()?, all(Upkeep::Compares(top)).next()?);
            let totals = all(Upkeep::Scales(top)).map(|n| (self.emitter.position(stages[n].store.operand), n));
            let (operand, totals) = (self.emitter.position(top), totals.map(|(own, n)| quote!((#own, #n))));
            Some(quote!(RunningMaximum { operand: #operand, stages: [#copy, #compare], totals: &[#(#totals),*] }))
        };
        (0..self.emitter.model.operands.len()).filter_map(each).collect()
    }

    fn parts(&mut self, parts: &[Part]) -> TokenStream {
        let parts = parts.iter().map(|Part { stage, loops, cost, thinning, limits, vectorises }| {
            let limits = self.inequalities(limits);
            quote!(Part { stage: #stage, loops: &[#(#loops),*], cost: #cost, thinning: #thinning, limits: #limits,
                vectorises: #vectorises })
        });
        quote!(&[#(#parts),*])
    }

    fn packed(&self, packed: &BTreeMap<usize, usize>) -> TokenStream {
        let (operands, counts) = (packed.keys().map(|&own| self.emitter.position(own)), packed.values());
        quote!(&[#((#operands, #counts)),*])
    }

    /// The fields of a stage that describe its direct form.
    fn direct(&mut self, form: Option<&Direct>) -> TokenStream {
        let unrolled = form.and_then(|own| own.unrolled.as_ref()).map_or(quote!(None), |own| {
            let (Unrolled { indices, lens, .. }, packed) = (own, self.packed(&own.packed));
            quote!(Some(Unrolled { indices: &[#(#indices),*], lens: &[#(#lens),*], packed: #packed }))
        });
        let lanewise = form.and_then(|own| own.lanewise.as_ref()).map_or(quote!(None), |own| {
            let (Lanewise { index, by_rows, .. }, packed, parts) =
                (own, self.packed(&own.packed), self.parts(&own.parts));
            quote!(Some(Lanewise { index: #index, packed: #packed, parts: #parts, by_rows: #by_rows }))
        });
        let plain = self.parts(form.map_or(&[], |own| &own.parts));
        quote!(direct: #plain, unrolled: #unrolled, lanewise: #lanewise)
    }

    fn check(&mut self, Check { text, operand, axis, affine, mode, indices, .. }: &Check) -> TokenStream {
        let affine = self.affine(affine);
        let (operand, mode) = (self.emitter.position(*operand), format_ident!("{mode:?}"));
        quote! {
            Check { text: #text, operand: #operand, axis: #axis, affine: #affine, mode: #mode,
                indices: &[#(#indices),*] }
        }
    }

    fn operand(&mut self, n: usize, stages: &[Stage], outcome: &Outcome) -> TokenStream {
        let model = self.emitter.model;
        let quotient = stages.iter().filter(|stage| stage.store.operand == n).find_map(|stage| stage.quotient.as_ref());
        let quotient = quotient.map_or(quote!(None), |Quotient { divisions, rest }| {
            let divisions =
                Vec::from_iter(divisions.iter().map(|Division { index, shift, divisor, floors, scale }| {
                    let [shift, divisor, scale] = [shift, divisor, scale].map(|own| self.value(own));
                    quote!(Division { index: #index, shift: #shift, divisor: #divisor, floors: #floors, scale: #scale })
                }));
            let rest = self.affine(rest);
            quote!(Some(Quotient { divisions: &[#(#divisions),*], rest: #rest }))
        });
        let role = match outcome.member(n) {
            _ if model.operands[n].is_borrowed() => quote!(Borrowed),
            Some(Outcome::Scalar(_)) => quote!(Scalar),
            Some(_) => quote!(Result),
            None if direct::is_inlined(self.emitter, stages, n) => quote!(Inlined),
            None if model.is_lifted(n) => quote!(Lifted),
            None => quote!(Temporary),
        };
        let Operand { name, axes, runs, is_flat, policy: Policy { is_recomputed, .. }, .. } = &model.operands[n];
        let is_diagonal = (1..axes.len()).any(|axis| axes[..axis].contains(&axes[axis]));
        let (zeroed, outermost) = (is_diagonal || model.loads_ahead(n), self.emitter.outermost(n));
        quote!(Operand { name: #name, role: Role::#role, axes: &[#(#axes),*], runs: &[#(#runs),*],
            is_flat: #is_flat, is_recomputed: #is_recomputed, zeroed: #zeroed, outermost: #outermost, quotient: #quotient })
    }

    fn index(&mut self, n: usize, offers: &[(usize, usize)]) -> TokenStream {
        let (model, index) = (self.emitter.model, &self.emitter.model.indices[n]);
        let range = match &index.range {
            Range::Inferred | Range::From(_) => {
                let run = model.spread_operands().next().map(|own| (own, model.operands[own].runs[0]));
                let offers = if model.is_run(n) { run.as_slice() } else { offers };
                let (operands, axes) =
                    (offers.iter().map(|own| self.emitter.position(own.0)), offers.iter().map(|own| own.1));
                let start = self.value(index.range.start().unwrap_or(&Expr::integer(0, index.name.span())));
                quote!(Inferred(#start, &[#((#operands, #axes)),*]))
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
        let name = model.names([n]);
        quote!(Index { name: #name, range: IndexRange::#range })
    }

    fn condition(&mut self, condition: &Condition) -> TokenStream {
        let (model, Condition::Earlier { read, .. } | Condition::Apart { read, .. }) = (self.emitter.model, condition);
        let (text, mut indices) = (read.text(), read.indices());
        let variant = match condition {
            Condition::Earlier { distance, .. } => {
                let distance = self.affine(distance);
                quote!(Earlier { read: #text, distance: #distance })
            }
            Condition::Apart { write, axes, .. } => {
                indices.extend(write.indices());
                let (write, axes) = (write.text(), axes.iter().map(|pair| pair.each_ref().map(|own| self.affine(own))));
                let axes = axes.map(|[write, read]| quote!([#write, #read]));
                quote!(Apart { read: #text, write: #write, axes: &[#(#axes),*] })
            }
        };
        let indices = indices.into_iter().filter(|&own| !matches!(model.indices[own].range, Range::Varying));
        quote!((&[#(#indices),*], Condition::#variant))
    }

    /// What has to hold once every range is known.
    fn conditions(&mut self, limits: &Limits) -> Vec<TokenStream> {
        let mut conditions = Vec::new();
        for (&index, axes) in &limits.matches {
            conditions.extend(axes.iter().map(|&(operand, axis)| {
                let operand = self.emitter.position(operand);
                quote!((&[], Condition::Matches { index: #index, operand: #operand, axis: #axis }))
            }));
        }
        for check in limits.checks.iter().filter(|own| own.is_late) {
            let check = self.check(check);
            conditions.push(quote!((&[], Condition::Inside(#check))));
        }
        conditions.extend(self.emitter.model.conditions.iter().map(|own| self.condition(own)));
        conditions
    }

    /// The `n`th recurrence, given the limits of each statement.
    fn recurrence(&mut self, n: usize, stages: &[Stage], limits: &[Limits]) -> TokenStream {
        let (model, mut together) = (self.emitter.model, Limits::default());
        let is_own = |statement: usize| model.statements[statement].recurrence == Some(n);
        (0..limits.len()).filter(|&own| is_own(own)).for_each(|own| together.absorb(&limits[own]));
        let steps = Vec::from_iter(
            (0..stages.len()).filter(|&own| is_own(stages[own].statement) && !stages[own].ordered.is_empty()),
        );
        let fused = steps.first().and_then(|&first| {
            direct::fused(self.emitter, stages, first..first + steps.len(), &together, &mut self.slots)
        });
        let Fused { code, parts, strips, skew } = fused.unwrap_or_default();
        let strips = strips.map_or(quote!(None), |(packed, parts)| {
            let (packed, parts) = (self.packed(&packed), self.parts(&parts));
            quote!(Some((#packed, #parts)))
        });
        self.fused.push((!parts.is_empty()).then_some(code));
        let ordered =
            model.recurrences[n].ordered.iter().map(|&Ordered { index, reversed }| quote!((#index, #reversed)));
        let (direct, skew) = (self.parts(&parts), skew.unwrap_or(0) as usize);
        quote!(Recurrence { ordered: &[#(#ordered),*], direct: #direct, strips: #strips, skew: #skew })
    }

    pub fn program(&mut self, stages: &[Stage], outcome: &Outcome) -> TokenStream {
        let (rt, model) = (self.emitter.rt(), self.emitter.model);
        let limits = model.statements.iter().enumerate();
        let limits = Vec::from_iter(
            limits.map(|(n, own)| Limits::of(model, own, stages.iter().filter(|own| own.statement == n))),
        );
        let (mut statements, mut all, mut ranks, mut units) = (Vec::new(), Limits::default(), Vec::new(), Vec::new());
        for (n, statement) in model.statements.iter().enumerate() {
            // The ordered indices of a group are solved with its first statement.
            let starts_group = statement.recurrence.is_some()
                && (n == 0 || model.statements[n - 1].recurrence != statement.recurrence);
            let later = model
                .statements
                .iter()
                .zip(&limits)
                .skip(n + 1)
                .filter(|own| starts_group && own.0.recurrence == statement.recurrence);
            let limiting = |check: &&Check| {
                model.is_ordered(statement, &check.affine) && !model.is_made_with(statement, check.operand)
            };
            let checks = limits[n].checks.iter().chain(later.flat_map(|own| own.1.checks.iter().filter(limiting)));
            let (std::ops::Range { start, end }, checks) =
                (&statement.indices, checks.filter(|own| !own.is_late).map(|own| self.check(own)));
            statements.push(quote!(Statement { indices: #start..#end, checks: &[#(#checks),*] }));
            all.absorb(&limits[n]);
            for access in accesses(statement).iter().map(|written| written.access) {
                let own = (access.modes.len(), self.emitter.position(access.operand), &access.text);
                intern(&mut ranks, &own, |a, b| (a.0, a.1) == (b.0, b.1));
            }
        }
        for unit in stages[..stages.partition_point(|own| !own.is_spare)].chunk_by(|a, b| a.unit == b.unit) {
            let (first, last, statement) = (self.forms.len(), self.forms.len() + unit.len(), unit[0].statement);
            self.forms.extend(direct::forms(self.emitter, stages, first..last, &limits[statement], &mut self.slots));
            let recurrence = model.statements[statement].recurrence.filter(|_| !unit[0].ordered.is_empty());
            let (std::ops::Range { start, end }, recurrence) =
                (&model.statements[statement].indices, recurrence.map_or(quote!(None), |own| quote!(Some(#own))));
            units.push(quote!(Unit { indices: #start..#end, stages: #first..#last, recurrence: #recurrence }));
        }
        self.forms.resize_with(stages.len(), || None);
        let maxima = self.maxima(stages);
        let decodings =
            stages.iter().enumerate().filter_map(|(n, own)| Some(self.decoding(n, own, own.decoding.as_ref()?)));
        let decodings = Vec::from_iter(decodings);
        let recurrences = Vec::from_iter((0..model.recurrences.len()).map(|n| self.recurrence(n, stages, &limits)));
        let (ranks, conditions) =
            (ranks.iter().map(|(rank, operand, text)| quote!((#rank, #operand, #text))), self.conditions(&all));
        let operands = Vec::from_iter(self.emitter.order().into_iter().map(|n| self.operand(n, stages, outcome)));
        let indices = Vec::from_iter(
            (0..model.indices.len()).map(|n| self.index(n, all.offers.get(&n).map_or(&[], Vec::as_slice))),
        );
        let stages = stages.iter().enumerate().map(|(n, stage)| self.stage(n, stage));
        // As an item, it stays out of the caller's type inference.
        quote!({
            use #rt::shorthand::*;
            const __PROGRAM: &Program = &Program { operands: &[#(#operands),*], ranks: &[#(#ranks),*], indices: &[#(#indices),*],
                statements: &[#(#statements),*], conditions: &[#(#conditions),*], units: &[#(#units),*],
                recurrences: &[#(#recurrences),*], stages: &[#(#stages),*], maxima: &[#(#maxima),*],
                decodings: &[#(#decodings),*] };
            __PROGRAM
        })
    }
}
