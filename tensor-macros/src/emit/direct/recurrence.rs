//! The direct form of a whole recurrence: its ordered loops, around the direct forms of one step.
//!
//! A state of one number is carried in registers. With free indices there is a variant in strips. With none, and two
//! ordered ones, there is a wavefront, which takes a step in each of a few rows in turn so that they overlap. The
//! *interior* steps, whose subscripts are all inside their axes, get code of their own that tests nothing.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::scope::{Inside, Nest, Scope};
use super::variants::{Packed, Shape};
use super::{Part, Statement, inlined};
use crate::check::model::Ordered;
use crate::check::tree::Mode;
use crate::emit::expr::{Emitter, numbered, private};
use crate::emit::slots::Slots;
use crate::lower::limits::Limits;
use crate::lower::meeting::Meeting;
use crate::lower::stage::{Element, Load, Position, Stage, Work};

/// The most steps that a value is carried for, and the most that a row of a wavefront is behind the last.
const MAX_DISTANCE: i64 = 8;

/// The most instructions in a step whose interior gets code of its own.
const LIGHT: usize = 64;

#[derive(Default)]
pub struct Fused {
    /// The expression of its closures.
    pub code: TokenStream,
    pub parts: Vec<Part>,
    /// What the variant in strips, or the wavefront, needs to be dense, and its parts.
    pub strips: Option<(Packed, Vec<Part>)>,
    /// How far each row of a wavefront is behind the last.
    pub skew: Option<i64>,
}

/// What a nest knows while it writes a step.
#[derive(Default)]
pub(super) struct Step {
    /// The operands that it writes, whose loads stay in the scope of their root.
    pub changing: BTreeSet<usize>,
    pub floor: usize,
    /// The scope around the innermost ordered loop.
    outside: usize,
    /// The stage that writes each operand whose values are carried, and the variable that has this step's.
    pub carried: BTreeMap<usize, (usize, Ident)>,
    /// The root that is being written.
    root: usize,
    /// For each read of an earlier step: its operand, and its variables, the latest first.
    chains: BTreeMap<String, (usize, Vec<Ident>)>,
    /// While interior steps are written: each index that they are found along, with the variable that has their range.
    narrowed: Vec<(Ordered, Ident)>,
    /// The code that finds those, where each such index has its first value.
    narrowing: TokenStream,
}

/// The direct form of the recurrence that has these of all stages in its steps.
pub fn fused(
    emitter: &Emitter<'_>,
    stages: &[Stage],
    own: std::ops::Range<usize>,
    limits: &Limits,
    slots: &mut Slots,
) -> Option<Fused> {
    let statement = Statement { emitter, stages, inlined: inlined(emitter, stages, own.clone()), limits };
    let roots = Vec::from_iter(own.clone().filter(|&n| !statement.inlined.contains_key(&stages[n].store.operand)));
    let may_collide = |&n: &usize| matches!(stages[n].work, Work::Scatter(_) | Work::CheckedMap | Work::Fill);
    (!roots.iter().any(may_collide)).then_some(())?;
    let mut nest = |shapes: &[Shape], skew| Nest::new(&statement, Shape::default(), slots).steps(&roots, shapes, skew);
    let plain = vec![Shape::default(); roots.len()];
    let (code, parts) = nest(&plain, None)?;

    let mut shapes = Vec::from_iter(roots.iter().map(|&root| statement.vectorised(root)));
    let skew = statement.skew(own.clone(), &roots).filter(|_| shapes.iter().all(Option::is_none));
    if let (Some(_), Some(column)) = (skew, stages[own.start].ordered.last()) {
        let packed = statement.along(stages[own].iter().flat_map(Stage::elements), column.index);
        shapes[0] = Some(Shape { packed, ..Shape::default() });
    }
    let packed = Packed::from_iter(shapes.iter().flatten().flat_map(|own| own.packed.clone()));
    let shape = |own: &Option<Shape>| Shape { packed: packed.clone(), ..own.clone().unwrap_or_default() };
    let variant = shapes.iter().any(Option::is_some).then(|| nest(&Vec::from_iter(shapes.iter().map(shape)), skew));
    let (variant, own_parts) =
        variant.flatten().filter(|own| skew.is_some() || own.1.iter().any(|own| own.vectorises)).unzip();

    let (has_variant, variant, rt) = (variant.is_some(), variant.unwrap_or(quote!(|_, _, _| ())), emitter.rt());
    let code = quote!(#rt::direct::Nested::<_, _, 0, #has_variant>::new(#code, #variant));
    Some(Fused { code, parts, strips: own_parts.map(|parts| (packed, parts)), skew })
}

impl Statement<'_> {
    /// The least skew that keeps each two steps of the last two ordered indices in order, if they meet at an element.
    fn skew(&self, own: std::ops::Range<usize>, roots: &[usize]) -> Option<i64> {
        let (stages, mut skew) = (&self.stages[own], 1);
        let (ordered @ [outer @ .., row, column], true) =
            (&stages[0].ordered[..], roots.iter().all(|&n| self.stages[n].kept.is_empty()))
        else {
            return None;
        };
        for write in roots.iter().map(|&n| &self.stages[n].store) {
            let operand = &self.emitter.model.operands[write.operand];
            let is_table = |load: &Load| matches!(load, Load::Table(own, _) if *own == write.operand);
            // Each step writes its own temporaries before it reads them.
            if operand.axes.is_empty()
                && stages.iter().any(|own| own.store.operand == write.operand && self.is_brief(own))
            {
                continue;
            }
            (!stages.iter().flat_map(|own| &own.loads).any(is_table)).then_some(())?;
            let others = stages.iter().flat_map(Stage::elements).filter(|own| own.operand == write.operand);
            for Meeting { distances, .. } in others.filter_map(|other| Meeting::of(ordered, write, other)) {
                if outer.iter().all(|own| distances.get(&own.index).is_none_or(|&distance| distance == 0)) {
                    let (down, across) = (*distances.get(&row.index)?, *distances.get(&column.index)?);
                    skew =
                        skew.max(across.checked_neg()?.checked_div(down).map_or(1, |behind| behind.saturating_add(1)));
                }
            }
        }
        (skew <= MAX_DISTANCE).then_some(skew)
    }

    /// Whether tests of subscripts would be much of the work of these roots.
    fn is_light(&self, roots: &[usize]) -> bool {
        let members = || roots.iter().flat_map(|&root| self.members(root));
        members().all(|own| own.reduced.is_empty()) && members().map(Stage::cost).sum::<usize>() <= LIGHT
    }

    /// Whether what a stage stores lasts for one step.
    fn is_brief(&self, stage: &Stage) -> bool {
        let (model, operand) = (self.emitter.model, stage.store.operand);
        model.is_lifted(operand) || model.is_made_with(&model.statements[stage.statement], operand)
    }
}

impl<'a> Nest<'a> {
    /// The closure that runs each of some roots, in its shape, at every step.
    fn steps(mut self, roots: &[usize], shapes: &[Shape], skew: Option<i64>) -> Option<(TokenStream, Vec<Part>)> {
        let (stages, ordered) = (self.statement.stages, &self.statement.stages[roots[0]].ordered[..]);
        self.step.changing = roots.iter().map(|&n| stages[n].store.operand).collect();
        for &n in roots.iter().filter(|&&n| skew.is_none() && stages[n].kept.is_empty()) {
            let store = &stages[n].store;
            let is_exact = store.subscripts.iter().all(|own| matches!(own, (Position::Affine(_), Mode::Checked)));
            if is_exact && roots.iter().all(|&other| other == n || stages[other].store.operand != store.operand) {
                let name = self.name();
                self.step.carried.insert(store.operand, (n, name));
            }
        }
        let mut step = |nest: &mut Self| {
            nest.step.outside = nest.scopes.len() - 2;
            let latest = Vec::from_iter(nest.step.carried.values().map(|own| own.1.clone()));
            nest.push(quote!(#(let #latest;)*));
            for (&root, shape) in roots.iter().zip(shapes) {
                (nest.shape, nest.step.root, nest.step.floor) = (shape.clone(), root, nest.scopes.len());
                let code = nest.block(&mut |nest| nest.run_root(root))?;
                nest.push(quote!({ #code }));
            }
            for (operand, chain) in nest.step.chains.clone().into_values() {
                let newer = [&nest.step.carried[&operand].1].into_iter().chain(&chain).take(chain.len());
                nest.push(quote!((#(#chain,)*) = (#(#newer,)*);));
            }
            nest.push(quote!(#(let _ = #latest;)*));
            Some(())
        };
        match (skew, ordered) {
            (Some(skew), [outer @ .., row, column]) => {
                self.in_order(outer, &mut |nest| nest.wavefront([*row, *column], skew, &mut step))
            }
            (_, [outer @ .., last])
                if shapes.iter().all(|own| own.lane.is_none()) && self.statement.is_light(roots) =>
            {
                self.in_order(outer, &mut |nest| nest.with_interior(*last, &mut step))
            }
            _ => self.in_order(ordered, &mut step),
        }?;
        Some(self.closure())
    }

    /// Declares the first value of an ordered index, and gives the variable that has the number of those.
    fn start(&mut self, own: Ordered, first: &Ident) -> Ident {
        let ((frame, count), index) = ((private("frame"), self.name()), own.index);
        let start = if own.reversed { quote!(__range.1 - 1) } else { quote!(__range.0) };
        self.push(quote!(let (mut #first, mut #count) = { let __range = #frame.range(#index); (#start, __range.1 - __range.0) };));
        count
    }

    /// Nests the loops over some ordered indices.
    fn in_order(&mut self, ordered: &[Ordered], inside: Inside<'_, 'a>) -> Option<()> {
        let Some((&own, rest)) = ordered.split_first() else { return inside(self) };
        let (counter, direction) = (numbered("i", own.index), own.direction());
        let left = self.start(own, &counter);
        let code = self.within(Scope::of(own.index), &mut |nest| nest.in_order(rest, inside))?.code;
        self.push(quote!(loop {
            #code
            (#counter, #left) = (#counter.wrapping_add(#direction), #left.wrapping_sub(1));
            if #left == 0 { break; }
        }));
        Some(())
    }

    /// The code of one step of some ordered indices.
    fn one_step(&mut self, ordered: &[Ordered], inside: Inside<'_, 'a>) -> Option<TokenStream> {
        let scope = self.within(Scope::of(ordered[0].index), &mut |nest| match ordered {
            [_] => inside(nest),
            _ => nest.one_step(&ordered[1..], inside).map(|code| nest.push(code)),
        });
        Some(scope?.code)
    }

    /// The same for an interior one, and the code that narrows each index's range to those.
    fn interior_step(&mut self, ranges: &[(Ordered, Ident)], inside: Inside<'_, 'a>) -> Option<[TokenStream; 2]> {
        self.step.narrowed = ranges.to_vec();
        let code = self.one_step(&Vec::from_iter(ranges.iter().map(|own| own.0)), inside)?;
        self.step.narrowed.clear();
        Some([code, std::mem::take(&mut self.step.narrowing)])
    }

    /// Leaves out of the interior the steps where a subscript is outside its axis, and says whether it could.
    pub fn narrow_steps(&mut self, table: &Ident, axis: usize, subscript: &Position) -> bool {
        let (Position::Affine(affine), narrowed) = (subscript, self.step.narrowed.clone()) else { return false };
        let ordered = &self.statement.stages[self.step.root].ordered;
        let mut moving = narrowed.iter().filter(|own| affine.terms.contains_key(&own.0.index));
        let (Some((own, range)), None) = (moving.next().or(narrowed.first()), moving.next()) else { return false };
        if !affine.terms.keys().all(|&index| ordered.iter().any(|own| own.index == index)) {
            return false;
        }
        let (position, direction) = (self.affine(affine), own.direction());
        let step = affine.terms.get(&own.index).map_or(quote!(0i64), |step| self.number(step));
        self.step
            .narrowing
            .extend(quote!(#table.narrow(&mut #range, #axis, #position, #step.wrapping_mul(#direction));));
        true
    }

    /// The loop over the last ordered index, with an inner one for its interior.
    fn with_interior(&mut self, own: Ordered, inside: Inside<'_, 'a>) -> Option<()> {
        let (counter, direction, [interior, done]) =
            (numbered("i", own.index), own.direction(), [(); 2].map(|()| self.name()));
        let count = self.start(own, &counter);
        let [inner, narrowing] = self.interior_step(&[(own, interior.clone())], inside)?;
        let (parts, next) =
            (self.parts.len(), quote!((#counter, #done) = (#counter.wrapping_add(#direction), #done.wrapping_add(1));));
        let outer = if narrowing.is_empty() { quote!() } else { self.one_step(&[own], inside)? };
        self.parts.truncate(parts);
        self.push(quote! {
            let _ = &mut #count;
            let (mut #interior, mut #done) = ((0, #count as ::core::primitive::usize), 0usize);
            let _ = &mut #interior;
            #narrowing
            while #done != #count as ::core::primitive::usize {
                if #done == #interior.0 && #done < #interior.1 {
                    loop { #inner #next if #done == #interior.1 { break; } }
                } else {
                    #outer #next
                }
            }
        });
        Some(())
    }

    /// The loops over the last two, as a wavefront.
    fn wavefront(&mut self, ordered: [Ordered; 2], skew: i64, inside: Inside<'_, 'a>) -> Option<()> {
        let ([top, left, rows, columns], rt) = ([(); 4].map(|()| self.name()), self.statement.emitter.rt());
        let (height, width) = (self.start(ordered[0], &top), self.start(ordered[1], &left));
        let ([row, column], [down, across]) =
            (ordered.map(|own| numbered("i", own.index)), ordered.map(Ordered::direction));
        let [inner, narrowing] =
            self.interior_step(&[(ordered[0], rows.clone()), (ordered[1], columns.clone())], inside)?;
        let parts = self.parts.len();
        let outer = self.one_step(&ordered, inside)?;
        self.parts.truncate(parts);
        let place = quote! {
            let #row = #top.wrapping_add(__row.wrapping_mul(#down));
            let #column = #left.wrapping_add(__front.wrapping_sub(__row.wrapping_mul(#skew)).wrapping_mul(#across));
        };
        self.push(quote! {
            let _ = (&mut #left, &mut #width);
            while #height > 0 {
                let (__rows, mut __front, #row, #column) = (#height.min(#rt::direct::BAND as _), 0i64, #top, #left);
                let (mut #rows, mut #columns) = ((0, __rows as ::core::primitive::usize), (0, #width as ::core::primitive::usize));
                let _ = (&mut #rows, &mut #columns, #row, #column);
                #narrowing
                let __interior = #rt::direct::whole_fronts(#rows, #columns, #skew);
                while __front < #width + #skew * (__rows - 1) {
                    if __interior.contains(&__front) {
                        while __front < __interior.end {
                            for __row in 0..#rt::direct::BAND as ::core::primitive::i64 { #place #inner }
                            __front += 1;
                        }
                    } else {
                        for __row in #rt::direct::front(__front, #skew, __rows, #width) { #place #outer }
                        __front += 1;
                    }
                }
                (#top, #height) = (#top.wrapping_add(__rows * #down), #height - __rows);
            }
        });
        Some(())
    }

    /// The variable that has an element, if a recent step has stored that. `fill` is its value outside the operand.
    pub fn carried(&mut self, element: &Element, table: &Ident, fill: &TokenStream) -> Option<Ident> {
        let (writer, latest) = self.step.carried.get(&element.operand)?.clone();
        let Stage { store, ordered, .. } = &self.statement.stages[writer];
        let (mut meeting, inner) = (Meeting::of(ordered, store, element).filter(|own| own.is_sure)?, *ordered.last()?);
        let (is_written, along) = (writer < self.step.root, meeting.distances.remove(&inner.index));
        let distance = along.unwrap_or((!is_written).into());
        match distance {
            _ if !meeting.may_be_now() => return None,
            0 if is_written => return Some(latest),
            1..=MAX_DISTANCE => {}
            _ => return None,
        }
        let key = format!("{} {distance} {fill}", element.operand);
        if !self.step.chains.contains_key(&key) {
            let (counter, cx, text, pad) =
                (numbered("i", inner.index), private("cx"), &element.text, self.statement.emitter.mode(Mode::Pad));
            let positions = Vec::from_iter(element.affines().map(|own| self.affine(own.1)));
            let chain = Vec::from_iter((0..distance).map(|_| self.name()));
            for (name, later) in chain.iter().zip((0..distance).rev()) {
                let shift = later * inner.direction();
                self.scopes[self.step.outside].code.extend(quote!(let mut #name = {
                    let #counter = #counter.wrapping_add(#shift);
                    #table.at(#cx, #text, [#((#positions, #pad)),*], #fill)
                };));
            }
            self.step.chains.insert(key.clone(), (element.operand, chain));
        }
        self.step.chains[&key].1.last().cloned()
    }
}
