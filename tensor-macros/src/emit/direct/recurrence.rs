//! The direct form of a whole recurrence: its ordered loops, around the direct forms of one step.
//!
//! A state of one number is carried in registers. With free indices there is a variant in strips. With none, and two
//! ordered ones, there is a wavefront, which takes a step in each of a few rows in turn so that they overlap.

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

#[derive(Default)]
pub struct Fused {
    /// The expression of its closures.
    pub code: TokenStream,
    pub parts: Vec<Part>,
    /// What the variant in strips needs to be dense, and its parts.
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

    let lanes = Vec::from_iter(roots.iter().map(|&root| statement.strips(root)));
    let packed = Packed::from_iter(lanes.iter().flatten().flat_map(|own| own.packed.clone()));
    let shape =
        |own: &Option<_>| Shape { packed: packed.clone(), ..own.as_ref().map_or_else(Shape::default, Shape::lanewise) };
    let strips =
        lanes.iter().any(Option::is_some).then(|| nest(&Vec::from_iter(lanes.iter().map(shape)), None)).flatten();
    let (strips, parts_in_strips) = strips.filter(|own| own.1.iter().any(|part| part.vectorises)).unzip();
    let (wave, skew) = statement.skew(own, &roots).and_then(|skew| Some((nest(&plain, Some(skew))?.0, skew))).unzip();

    let (variant, rt) = (strips.or(wave), emitter.rt());
    let (has_variant, variant) = (variant.is_some(), variant.unwrap_or(quote!(|_, _, _| ())));
    let code = quote!(#rt::direct::Nested::<_, _, 0, #has_variant>::new(#code, #variant));
    Some(Fused { code, parts, strips: parts_in_strips.map(|parts| (packed, parts)), skew })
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
            for (operand, chain) in std::mem::take(&mut nest.step.chains).into_values() {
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

    /// The same for two, as a wavefront.
    fn wavefront(&mut self, ordered: [Ordered; 2], skew: i64, inside: Inside<'_, 'a>) -> Option<()> {
        let ([top, left], rt) = ([(); 2].map(|()| self.name()), self.statement.emitter.rt());
        let (height, width) = (self.start(ordered[0], &top), self.start(ordered[1], &left));
        let ([row, column], [down, across]) =
            (ordered.map(|own| numbered("i", own.index)), ordered.map(Ordered::direction));
        let cell = self.within(Scope::of(ordered[0].index), &mut |nest| {
            let code = nest.within(Scope::of(ordered[1].index), inside)?.code;
            nest.push(code);
            Some(())
        });
        let cell = cell?.code;
        self.push(quote! {
            let _ = (&mut #left, &mut #width);
            while #height > 0 {
                let __rows = #rt::direct::band(#height);
                for __front in 0..#width + #skew * (__rows - 1) {
                    for __row in #rt::direct::front(__front, #skew, __rows, #width) {
                        let #row = #top.wrapping_add(__row.wrapping_mul(#down));
                        let #column = #left.wrapping_add(__front.wrapping_sub(__row.wrapping_mul(#skew)).wrapping_mul(#across));
                        #cell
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
