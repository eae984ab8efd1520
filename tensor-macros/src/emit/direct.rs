//! The direct form of a stage: the loop nest that a user would write, around the bodies of its staged form.
//!
//! What was lifted out of the stage is computed in place, in the outermost loop that has all its indices, and stays
//! in a register. So do totals. The run time chooses this form only where no range is empty.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::expr::{Emitter, list, numbered, private};
use super::overflow::overflow_checks;
use super::slots::Slots;
use crate::check::tree::{Expr, Mode, Reducer};
use crate::lower::limits::Limits;
use crate::lower::stage::{Element, Load, Position, Stage, Work};
use crate::syntax::tokens::generated;

/// A form with more stages or deeper loops than this would cost more to compile than it could save.
const MAX_PARTS: usize = 32;
const MAX_DEPTH: usize = 12;

/// A stage, where a direct form runs it.
pub struct Part {
    pub stage: usize,
    /// The indices of the loops around its body, outermost first.
    pub loops: Vec<usize>,
    /// A rough count of its scalar instructions.
    pub cost: usize,
}

pub struct Direct {
    /// The expression of its closure.
    pub code: TokenStream,
    /// The stages that are inlined, and last, its own.
    pub parts: Vec<Part>,
}

/// Whether direct forms compute a stage's values where they are used.
pub fn is_inlined(emitter: &Emitter<'_>, stages: &[Stage], operand: usize) -> bool {
    let is_table = |load: &Load| matches!(load, Load::Table(own, _) if *own == operand);
    emitter.model.is_lifted(operand)
        && stages.iter().any(|stage| stage.reads(operand) || stage.elements().any(|own| own.gathers_by(operand)))
        && !stages.iter().flat_map(|stage| &stage.loads).any(is_table)
}

/// The direct form that ends in each of a statement's stages, which are these of all.
pub fn forms(
    emitter: &Emitter<'_>,
    stages: &[Stage],
    own: std::ops::Range<usize>,
    limits: &Limits,
    slots: &mut Slots,
) -> Vec<Option<Direct>> {
    let inlined = own.clone().map(|n| (stages[n].store.operand, n));
    let inlined: BTreeMap<_, _> = inlined.filter(|&(operand, _)| is_inlined(emitter, stages, operand)).collect();
    let form = |n: usize| {
        if inlined.contains_key(&stages[n].store.operand) {
            return Some(None);
        }
        let (scopes, parts) = (vec![Scope::default()], Vec::new());
        Nest { emitter, stages, inlined: &inlined, limits, slots, scopes, parts, names: 0 }.root(n).map(Some)
    };
    own.clone().map(form).collect::<Option<_>>().unwrap_or_else(|| own.map(|_| None).collect())
}

/// The inside of one loop, or of the whole closure.
#[derive(Default)]
struct Scope {
    index: Option<usize>,
    code: TokenStream,
    /// The variables that are declared here, by what they hold.
    known: BTreeMap<String, Ident>,
}

/// Where the subscripts of an access lead.
struct Place {
    table: Ident,
    /// The element's offset, given each of `landings`.
    offset: TokenStream,
    /// The variables that hold an offset along an axis only if its subscript lands.
    landings: Vec<Ident>,
    /// Reports the first of them that is empty and not padded, and leaves the nest.
    misses: TokenStream,
}

struct Nest<'a> {
    emitter: &'a Emitter<'a>,
    stages: &'a [Stage],
    /// The stage that computes each inlined operand.
    inlined: &'a BTreeMap<usize, usize>,
    limits: &'a Limits,
    slots: &'a mut Slots,
    scopes: Vec<Scope>,
    parts: Vec<Part>,
    names: usize,
}

impl Nest<'_> {
    fn root(mut self, n: usize) -> Option<Direct> {
        let (stage, rt) = (&self.stages[n], self.emitter.rt());
        let [cx, frame, checks] = ["cx", "frame", "checks"].map(private);
        let mut loops = stage.kept.clone();
        match stage.work {
            // Only the staged form looks for gathered subscripts that collide.
            Work::CheckedMap if stage.store.subscripts.iter().any(|own| matches!(own.0, Position::Gathered(_))) => {
                return None;
            }
            // Writes that may collide keep their order. Others follow the destination's axes, except that the indices
            // of inlined reductions come first, which keeps those from being repeated.
            Work::Scatter(_) => {}
            _ => loops.sort_by_key(|index| {
                let inlined = self.inlined.values().map(|&own| &self.stages[own]);
                let reductions = inlined.filter(|own| !own.reduced.is_empty() && own.kept.contains(index)).count();
                let axis = stage.store.affines().filter(|own| own.1.terms.contains_key(index)).map(|own| own.0).max();
                (Reverse(reductions), axis)
            }),
        }
        for &index in &loops {
            self.open(index, quote!(#frame.range(#index)))?;
        }
        let Place { table, offset, landings, .. } = self.place(&stage.store)?;
        let old = stage.updates.then(|| self.load(&stage.store)).map_or(Some(quote!(())), |old| Some(old?.0))?;
        let value = self.value(n, old)?;
        let write = match stage.work {
            Work::Scatter(assignment) => {
                let operator = self.emitter.assigner(assignment, stage.span);
                quote!(#frame.scatter::<#operator, _, _, _>(#cx, #checks, (&#table, #offset), #value);)
            }
            _ => quote!(#table.store(#offset, #value);),
        };
        // What is computed after a fault only stands in for a value, and may be a subscript.
        self.push(quote!(if !#cx.sound() { return; }));
        self.push(if landings.is_empty() {
            write
        } else {
            quote!(if let (#(::core::option::Option::Some(#landings),)*) = (#(#landings,)*) { #write })
        });
        loops.iter().for_each(|_| self.close());
        let (code, checked) = (&self.scopes[0].code, overflow_checks());
        // SAFETY, of the generated block: each offset is along its axis, by the statement's checks or by landing.
        let code = quote!(#rt::Nested::new(#[inline(always)] move |#cx, #frame| unsafe {
            let #checks = #checked && #frame.checks;
            #code
        }));
        Some(Direct { code, parts: self.parts })
    }

    fn push(&mut self, code: TokenStream) {
        self.scopes.last_mut().expect("the closure is a scope").code.extend(code);
    }

    fn name(&mut self) -> Ident {
        self.names += 1;
        numbered("v", self.names)
    }

    /// Starts a loop. `range` gives its start and its end.
    fn open(&mut self, index: usize, range: TokenStream) -> Option<()> {
        let range = self.variable(&BTreeSet::new(), Some(range.to_string()), |_| Some(range))?;
        self.scopes.push(Scope { index: Some(index), known: [(String::new(), range)].into(), ..Scope::default() });
        (self.scopes.len() <= MAX_DEPTH).then_some(())
    }

    fn close(&mut self) {
        let Scope { index, code, known } = self.scopes.pop().expect("a loop is open");
        let (index, range) = (numbered("i", index.expect("a loop has an index")), &known[""]);
        self.push(quote!({
            let mut #index = #range.0;
            loop {
                #code
                #index = #index.wrapping_add(1);
                if #index == #range.1 { break; }
            }
        }));
    }

    /// The innermost scope that gives one of these indices its value.
    fn depth(&self, indices: &BTreeSet<usize>) -> usize {
        self.scopes.iter().rposition(|scope| scope.index.is_some_and(|index| indices.contains(&index))).unwrap_or(0)
    }

    /// A variable with a function of `indices`, as far out as it can be. There is one for each `key`.
    fn variable(
        &mut self,
        indices: &BTreeSet<usize>,
        key: Option<String>,
        value: impl FnOnce(&mut Self) -> Option<TokenStream>,
    ) -> Option<Ident> {
        let depth = self.depth(indices);
        if let Some(known) = key.as_ref().and_then(|key| self.scopes[depth].known.get(key)) {
            return Some(known.clone());
        }
        let inner = self.scopes.split_off(depth + 1);
        let (value, name) = (value(self)?, self.name());
        self.push(quote!(let #name = #value;));
        self.scopes[depth].known.extend(key.map(|key| (key, name.clone())));
        self.scopes.extend(inner);
        Some(name)
    }

    fn table(&mut self, operand: usize, rank: usize) -> Option<Ident> {
        let (own, position) = (&self.emitter.model.operands[operand], self.emitter.position(operand));
        let (frame, types, axes) = (private("frame"), numbered("t", operand), &own.axes);
        let table = match own.is_borrowed() {
            true => quote!(#frame.borrowed::<_, _, #rank>(#types, #position)),
            false => quote!(#frame.owned(#types, #position, [#(#axes),*])),
        };
        self.variable(&BTreeSet::new(), Some(format!("table {operand} {rank}")), |_| Some(table))
    }

    fn number(&mut self, expr: &Expr) -> TokenStream {
        if let Some(constant) = expr.constant() {
            return quote!((#constant));
        }
        let (values, slot) = (private("values"), self.slots.value(expr));
        quote!(#values[#slot])
    }

    /// The value of a subscript, and the indices that it depends on.
    fn position(&mut self, position: &Position) -> Option<(TokenStream, BTreeSet<usize>)> {
        match position {
            Position::Affine(affine) => {
                let mut terms = Vec::from_iter(&affine.terms);
                terms.sort_by_key(|&(&index, _)| self.depth(&[index].into()));
                let mut sum = (affine.offset.constant() != Some(0)).then(|| self.number(&affine.offset));
                for (&index, coefficient) in terms {
                    let index = numbered("i", index);
                    let factor = (coefficient.constant() != Some(1)).then(|| self.number(coefficient)).into_iter();
                    let term = quote!(#index #(.wrapping_mul(#factor))*);
                    sum = Some(sum.map_or(term.clone(), |sum| quote!(#sum.wrapping_add(#term))));
                }
                Some((sum.unwrap_or(quote!(0i64)), affine.terms.keys().copied().collect()))
            }
            &Position::Gathered(table) => {
                let element = Element::of(self.emitter.model, &self.emitter.model.whole(table), false);
                Some((self.load(&element)?.0, element.indices))
            }
            Position::Computed => unreachable!("a body looks such an element up"),
        }
    }

    fn place(&mut self, element: &Element) -> Option<Place> {
        let (table, cx, text) = (self.table(element.operand, element.subscripts.len())?, private("cx"), &element.text);
        let (mut terms, mut landings, mut misses) = (Vec::new(), Vec::new(), TokenStream::new());
        for (axis, (position, mode)) in element.subscripts.iter().enumerate() {
            let is_inside = self.limits.is_inside(self.emitter.model, element.operand, axis, position);
            let ((position, indices), own) = (self.position(position)?, self.emitter.mode(*mode));
            let (land, miss) =
                (quote!(#table.land(#axis, #position, #own)), quote!(#table.miss(#cx, #text, #axis, #position);));
            let is_optional = !is_inside && (element.conditional || *mode == Mode::Pad);
            let code = match () {
                () if is_inside => quote!(#table.offset(#axis, #position)),
                () if is_optional => land,
                () => quote!(match #land {
                    ::core::option::Option::Some(__offset) => __offset,
                    ::core::option::Option::None => { #miss return; }
                }),
            };
            let along = self.variable(&indices, Some(code.to_string()), |_| Some(code))?;
            if is_optional && *mode != Mode::Pad {
                misses.extend(quote!(if #along.is_none() { #cx.retract(); #miss return; }));
            }
            landings.extend(is_optional.then(|| along.clone()));
            terms.push((self.depth(&indices), along));
        }
        // Sums of the outer terms then move out of the inner loops.
        terms.sort_by_key(|term| term.0);
        let offset = terms.into_iter().map(|(_, own)| quote!(#own)).reduce(|sum, own| quote!(#sum.wrapping_add(#own)));
        Some(Place { table, offset: offset.unwrap_or(quote!(0)), landings, misses })
    }

    /// An element's value, and what to do if the body turns out to use it.
    fn load(&mut self, element: &Element) -> Option<(TokenStream, TokenStream)> {
        if let Some(&n) = self.inlined.get(&element.operand) {
            let value =
                self.variable(&element.indices, Some(format!("stage {n}")), |nest| nest.value(n, quote!(())))?;
            return Some((quote!(#value), TokenStream::new()));
        }
        let Place { table, offset, landings, misses } = self.place(element)?;
        let mut load = quote!(#table.load(#offset));
        if !landings.is_empty() {
            let (rt, fills) = (self.emitter.rt(), private("fills"));
            let fill = element.fill.as_deref().map_or(quote!(#rt::Element::ZERO), |fill| {
                let member = syn::Index::from(self.slots.fill(element.operand, fill));
                quote!(#table.computed(#fills.#member))
            });
            load = quote!(match (#(#landings,)*) {
                (#(::core::option::Option::Some(#landings),)*) => #load,
                _ => #fill,
            });
        }
        let value = self.variable(&element.indices, Some(load.to_string()), |_| Some(load))?;
        Some((quote!(#value), misses))
    }

    /// The arguments of a stage's body, and the code that checks the conditional ones after it has run.
    fn arguments(&mut self, stage: &Stage) -> Option<(Vec<TokenStream>, TokenStream)> {
        let [cx, frame, reached] = ["cx", "frame", "reached"].map(private);
        let (mut arguments, mut checks, mut bit) = (Vec::new(), TokenStream::new(), 1u32);
        for load in &stage.loads {
            arguments.push(match load {
                Load::Element(element) => {
                    let (value, misses) = self.load(element)?;
                    checks.extend((!misses.is_empty()).then(|| quote!(if #reached & #bit != 0 { #misses })));
                    bit <<= u32::from(element.conditional);
                    value
                }
                &Load::Index(index) => numbered("i", index).into_token_stream(),
                Load::Bounds(index) => quote!(#frame.bounds(#index)),
                &Load::Table(operand, rank) => self.table(operand, rank)?.into_token_stream(),
            });
        }
        // The bits of one stage must not be taken for another's.
        let take = (bit > 1).then(|| quote!(let #reached = #cx.take_reached(); #checks));
        Some((arguments, take.unwrap_or_default()))
    }

    /// A stage's value at the current indices. `old` is that of the element that it replaces.
    fn value(&mut self, n: usize, old: TokenStream) -> Option<TokenStream> {
        let (stage, [cx, frame, checks]) = (&self.stages[n], ["cx", "frame", "checks"].map(private));
        let (span, rt) = (generated(stage.span), self.emitter.runtime(stage.span));
        let (total, store) = (self.name(), numbered("t", stage.store.operand));
        let reducer = match &stage.work {
            Work::Reduce(reducer) => Some(reducer),
            Work::Product(_) => Some(&Reducer::Sum),
            _ => None,
        };
        let (monoid, finds) =
            (reducer.map(|own| self.emitter.monoid(own, stage.span)), reducer.is_some_and(Reducer::gives_position));
        self.push(match reducer {
            None => TokenStream::new(),
            Some(_) if finds => quote!(let mut #total = ::core::option::Option::None;),
            Some(_) => quote_spanned!(span=> let mut #total = #rt::accumulator::<#monoid, _, _>(#store);),
        });
        for &index in &stage.reduced {
            self.open(index, quote!(#frame.whole_range(#index)))?;
        }
        let ((arguments, reached), value) = (self.arguments(stage)?, self.name());
        if stage.has_body() {
            let (body, arguments) = (numbered("body", n), list(&arguments));
            self.push(quote!(let (#value, ()) = #body.apply(#cx, #arguments, (#old, ())); #reached));
        } else if let Work::Reduce(_) = stage.work {
            self.push(quote!(let #value = #(#arguments)*;));
        }
        self.push(match stage.work {
            Work::Product(_) => quote_spanned! {span=>
                #rt::add_factors(#cx, #checks, &mut #total, [#(#rt::stage::factor(#store, #arguments)),*]);
            },
            Work::Reduce(_) if finds => {
                let position = numbered("i", stage.reduced[0]);
                quote_spanned!(span=> #total = #rt::in_body::better::<_, #monoid>(#cx.isa, #total, #position, #value);)
            }
            Work::Reduce(_) => quote_spanned!(span=> #rt::absorb::<#monoid, _>(#cx, #checks, &mut #total, #value);),
            _ => TokenStream::new(),
        });
        let loops = self.scopes.iter().filter_map(|scope| scope.index).collect();
        self.parts.push(Part { stage: n, loops, cost: scalar_cost(stage) });
        stage.reduced.iter().for_each(|_| self.close());
        (self.parts.len() <= MAX_PARTS).then(|| match reducer {
            None => quote!(#value),
            Some(_) if finds => quote!(#cx.found(#total.map(|__best| __best.0))),
            Some(_) => quote_spanned!(span=> #rt::finish::<#monoid, _>(#cx, &#total)),
        })
    }
}

/// A rough count of the scalar instructions for each of a stage's values.
fn scalar_cost(stage: &Stage) -> usize {
    let subscripts = stage.elements().flat_map(|element| &element.subscripts);
    let landed = subscripts.filter(|own| !matches!(own, (Position::Affine(_), Mode::Checked))).count();
    let combining = match stage.work {
        Work::Reduce(_) | Work::Product(_) => 2,
        Work::Scatter(_) => 4,
        _ => 0,
    };
    stage.cost() + stage.loads.len() + 2 * landed + combining
}
