//! Where the accesses of a direct form lead, and what they load.

use std::collections::BTreeSet;

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::scope::Nest;
use crate::check::affine::Affine;
use crate::check::model::Range;
use crate::check::tree::{Expr, Mode};
use crate::emit::expr::{numbered, private};
use crate::lower::shift::Shift;
use crate::lower::stage::{Element, Position};

/// Where the subscripts of an access lead.
pub(super) struct Place {
    pub table: Ident,
    /// The element's offset, given each of `landings`.
    pub offset: TokenStream,
    /// The variables that hold an offset along an axis only if its subscript lands.
    landings: Vec<Ident>,
    /// Reports the first of them that is empty and not padded, and leaves the nest.
    misses: TokenStream,
    /// Whether it is known only inside a step of a recurrence: from data, or because that is an interior one.
    is_of_step: bool,
}

impl Place {
    pub fn may_miss(&self) -> bool {
        !self.landings.is_empty()
    }

    /// `inside`, which may use the offset, if every subscript lands.
    pub fn choose(&self, inside: TokenStream, outside: TokenStream) -> TokenStream {
        let landings = &self.landings;
        if landings.is_empty() {
            return inside;
        }
        quote!(match (#(#landings,)*) {
            (#(::core::option::Option::Some(#landings),)*) => #inside,
            _ => #outside,
        })
    }
}

/// The offset that `landing` holds. If it has none, `miss` reports that, and the nest is left.
pub(super) fn landed(landing: &TokenStream, miss: &TokenStream) -> TokenStream {
    quote!(match #landing {
        ::core::option::Option::Some(__offset) => __offset,
        ::core::option::Option::None => { #miss return; }
    })
}

impl Nest<'_> {
    pub fn table(&mut self, operand: usize, rank: usize) -> Option<Ident> {
        let emitter = self.statement.emitter;
        let (own, position) = (&emitter.model.operands[operand], emitter.position(operand));
        let ([frame, short], types, axes) = (["frame", "short"].map(private), numbered("t", operand), &own.axes);
        let table = match own.is_borrowed() {
            true => quote!(#frame.borrowed::<_, _, #rank>(#types, #position)),
            false => {
                let outermost = emitter.outermost(operand);
                quote!(#frame.owned(#types, #position, [#(#axes),*], #outermost))
            }
        };
        let packed = self.shape.packed.get(&operand).map(|count| quote!(.packed(#count, #short)));
        self.variable(&BTreeSet::new(), quote!(#table #packed))
    }

    pub fn affine(&mut self, affine: &Affine) -> TokenStream {
        let mut terms = Vec::from_iter(&affine.terms);
        terms.sort_by_key(|&(&index, _)| self.depth(&[index].into(), true));
        let mut sum = (affine.offset.constant() != Some(0)).then(|| self.number(&affine.offset));
        for (&index, coefficient) in terms {
            let index = self.index(index);
            let factor = (coefficient.constant() != Some(1)).then(|| self.number(coefficient)).into_iter();
            let term = quote!(#index #(.wrapping_mul(#factor))*);
            sum = Some(sum.map_or(term.clone(), |sum| quote!(#sum.wrapping_add(#term))));
        }
        sum.unwrap_or(quote!(0i64))
    }

    /// The value of a subscript.
    fn position(&mut self, position: &Position) -> Option<TokenStream> {
        let model = self.statement.emitter.model;
        match (position, self.statement.shift(position)) {
            (Position::Affine(affine), _) => Some(self.affine(affine)),
            (_, Some(Shift { affine, by, is_negated })) => {
                let (affine, by, rt) = (self.affine(affine), self.load(by, false)?.0, self.statement.emitter.rt());
                let method = if *is_negated { quote!(wrapping_sub) } else { quote!(wrapping_add) };
                Some(quote!(#affine.#method(#rt::direct::saturated(#by))))
            }
            (&Position::Gathered(table), None) => {
                Some(self.load(&Element::of(model, &model.whole(table), false), false)?.0)
            }
            (Position::Computed, None) => unreachable!("a body looks such an element up"),
        }
    }

    /// How far a subscript moves from one lane to the next, if that is the same for each.
    pub fn lane_step(&self, position: &Position) -> Option<Expr> {
        self.statement.step_of(position, self.shape.lane?).cloned()
    }

    /// Adds to the code that finds the lanes of an interior loop, and says whether this is one.
    pub fn narrow_interior(&mut self, code: TokenStream) -> bool {
        self.scopes.last_mut().and_then(|scope| scope.interior.as_mut()).map(|own| own.extend(code)).is_some()
    }

    /// Tells the compiler that a subscript which is inside its axis is not negative, so that it can drop the body's test
    /// of a base case.
    fn assume_inside(&mut self, operand: usize, axis: usize, subscript: &Position) -> Option<()> {
        let (model, rt) = (self.statement.emitter.model, self.statement.emitter.rt());
        let is_natural = |index: usize| {
            let range = &model.indices[index].range;
            range.start().is_none() && !matches!(range, Range::Varying)
        };
        let fact = match (subscript, self.statement.shift(subscript)) {
            _ if !model.operands[operand].axes.get(axis).is_none_or(|&own| is_natural(own)) => return Some(()),
            (Position::Affine(affine), _) if affine.bare().is_none() => {
                let position = self.affine(affine);
                quote!(#position >= 0)
            }
            (_, Some(Shift { affine, by, is_negated: true })) if affine.bare().is_some_and(is_natural) => {
                let (index, by) = (self.affine(affine), self.load(by, false)?.0);
                quote!(#index >= #rt::direct::saturated(#by))
            }
            _ => return Some(()),
        };
        self.push(quote!(::core::hint::assert_unchecked(#fact);));
        Some(())
    }

    /// The place of an element, along its first `axes`. One that is conditional may be `reached` in every step that gets
    /// here, and then need not wait for the body to say so.
    pub fn place(&mut self, element: &Element, axes: usize, reached: bool) -> Option<Place> {
        let (statement, [cx, interior], text) = (self.statement, ["cx", "interior"].map(private), &element.text);
        let (table, emitter) = (self.table(element.operand, element.subscripts.len())?, statement.emitter);
        let (mut terms, mut landings, mut misses) = (Vec::new(), Vec::new(), TokenStream::new());
        let mut is_of_step = false;
        for (axis, (subscript, mode)) in element.subscripts[..axes].iter().enumerate() {
            let (position, indices, own) =
                (self.position(subscript)?, statement.indices_of(subscript), emitter.mode(*mode));
            let floor = if matches!(subscript, Position::Gathered(_)) { self.step.floor } else { 0 };
            let (land, miss) =
                (quote!(#table.land(#axis, #position, #own)), quote!(#table.miss(#cx, #text, #axis, #position);));
            let is_proved = statement.limits.is_inside(emitter.model, element.operand, axis, subscript);
            let is_inside = is_proved
                || self.lane_step(subscript).is_some_and(|step| {
                    let step = self.number(&step);
                    self.narrow_interior(quote!(#table.narrow(&mut #interior, #axis, #position, #step);))
                });
            let is_narrowed = !is_inside && self.narrow_steps(&table, axis, subscript);
            let is_inside = is_inside || is_narrowed;
            is_of_step |= is_narrowed || matches!(subscript, Position::Gathered(_));
            if is_inside && element.conditional && !is_proved {
                self.assume_inside(element.operand, axis, subscript)?;
            }
            // Any other subscript lands further out, where it may never be reached.
            let is_reached = reached && self.innermost().is_some_and(|inner| indices.contains(&inner));
            let is_optional = !is_inside && ((element.conditional && !is_reached) || *mode == Mode::Pad);
            let code = match () {
                () if is_inside => quote!(#table.offset(#axis, #position)),
                () if is_optional => land,
                () => landed(&land, &miss),
            };
            let depth = self.depth(&indices, true).max(floor);
            self.scopes[depth].checks |= !is_inside && !is_optional;
            let along = self.declare(depth, Some(code.to_string()), |_| Some(code))?;
            let may_miss = is_optional && *mode != Mode::Pad;
            // If it is the same in every lane, either all of them are interior or none is.
            let is_settled = may_miss
                && !self.varies(&indices)
                && self.narrow_interior(quote!(if #along.is_none() { #interior.1 = 0; }));
            if may_miss && !is_settled {
                misses.extend(quote!(if #along.is_none() { #cx.retract(); #miss return; }));
            }
            let term = if is_settled && self.varies(&element.indices) {
                quote!(#along.unwrap_or(0))
            } else {
                landings.extend(is_optional.then(|| along.clone()));
                quote!(#along)
            };
            terms.push((self.depth(&indices, true), term));
        }
        // Sums of the outer terms then move out of the inner loops.
        terms.sort_by_key(|term| term.0);
        let offset = terms.into_iter().map(|term| term.1).reduce(|sum, own| quote!(#sum.wrapping_add(#own)));
        Some(Place { table, offset: offset.unwrap_or(quote!(0)), landings, misses, is_of_step })
    }

    /// An element's value, and what to do if the body turns out to use it.
    pub fn load(&mut self, element: &Element, reached: bool) -> Option<(TokenStream, TokenStream)> {
        if let Some(&n) = self.statement.inlined.get(&element.operand) {
            // A few terms are better added where their total is used, which then stays in a register.
            let innermost = self.scopes.len() - 1;
            if self.scopes[innermost].is_lane && self.is_written_out_here(n) {
                let value = self.declare(innermost, Some(format!("stage {n}")), |nest| nest.written_out(n))?;
                return Some((quote!(#value), TokenStream::new()));
            }
            let (depth, lane) = (self.depth(&element.indices, false).max(self.step.floor), private("lane"));
            // Outside the strips of one reduction, another has strips of its own, perhaps along the same index.
            let is_outside = self.shape.folds && !self.varies(&element.indices);
            let around = self.shape.lane.take_if(|_| is_outside);
            let value = self.declare(depth, Some(format!("stage {n}")), |nest| nest.inlined(n))?;
            self.shape.lane = self.shape.lane.or(around);
            let value = if self.varies(&element.indices) { quote!(#value.get(#lane)) } else { quote!(#value) };
            return Some((value, TokenStream::new()));
        }
        let place = self.place(element, element.subscripts.len(), reached)?;
        let (Place { table, offset, .. }, rt, fills) = (&place, self.statement.emitter.rt(), private("fills"));
        let fill = element.fill.as_deref().map_or(quote!(#rt::Element::ZERO), |fill| {
            let member = syn::Index::from(self.slots.fill(element.operand, fill));
            quote!(#table.computed(#fills.#member))
        });
        let floor = if self.step.changing.contains(&element.operand) || place.is_of_step { self.step.floor } else { 0 };
        let (code, depth) =
            (place.choose(quote!(#table.load(#offset)), fill.clone()), self.depth(&element.indices, true));
        let value = match self.carried(element, table, &fill) {
            Some(value) => value,
            None => self.declare(depth.max(floor), Some(code.to_string()), |_| Some(code))?,
        };
        Some((quote!(#value), place.misses))
    }
}
