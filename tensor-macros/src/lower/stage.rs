//! One loop nest, and the arguments that its body needs.

use std::collections::BTreeSet;
use std::mem::discriminant;

use proc_macro2::Span;

use super::bounds::{Bound, bounds, implied};
use super::decoding::Decoding;
use super::lift::Lowering;
use super::mask::Mask;
use super::quotient::Quotient;
use super::running::Upkeep;
use super::shift::Shift;
use crate::check::affine::Affine;
use crate::check::model::{Model, Ordered, Range};
use crate::check::tree::{Expr, Mode, Op, Reducer};
use crate::check::writes::same_element;
use crate::syntax::comprehension::Assignment;

/// The most conditional loads in one body. The run time has a bit for each.
const MAX_GUARDS: u32 = 27;
/// Beside a body that costs more, loading a few values again is nothing.
const MAX_UNIFORM_COST: usize = 200;

pub struct Stage {
    /// The position of its statement.
    pub statement: usize,
    /// Its part of that, which is planned as a statement is. A recurrence stores some parts ahead, or before it writes.
    pub unit: usize,
    /// The indices that have one value, if it runs in each step of a recurrence.
    pub ordered: Vec<Ordered>,
    pub text: String,
    /// Where errors about what it reduces belong.
    pub span: Span,
    pub kept: Vec<usize>,
    pub reduced: Vec<usize>,
    pub loads: Vec<Load>,
    pub store: Element,
    pub work: Work,
    /// Whether the body reads the element that it replaces.
    pub updates: bool,
    /// In terms of the loads.
    pub body: Expr,
    /// Outside these, the body gives its reduction's identity.
    pub bounds: Vec<Bound>,
    /// The number of its filter's first conjuncts that are sure to hold inside them.
    pub implied: usize,
    /// What it computes, if that is a subscript of this kind.
    pub quotient: Option<Quotient>,
    /// The same, if it is one that an element moves.
    pub shift: Option<Shift>,
    pub mask: Option<Mask>,
    /// Whether it is in no unit, and runs only where a plan puts it.
    pub is_spare: bool,
    pub upkeep: Option<Upkeep>,
    /// The spare stages of each of its decodings, until those are added to the list.
    pub decodings: Vec<Vec<Stage>>,
    /// What its decoder is made from, if it is the last of such.
    pub decoding: Option<Box<Decoding>>,
}

pub enum Work {
    Map,
    CheckedMap,
    /// It stores one value, so its writes may collide.
    Fill,
    /// It only assigns the previous stage's values, or adds them if the flag is set.
    Forward(bool),
    Scatter(Assignment),
    Reduce(Reducer),
    /// Its body is a tuple of the factors.
    Product(Reducer),
}

pub enum Load {
    Element(Element),
    Index(usize),
    Bounds(usize),
    /// An operand, and its number of axes.
    Table(usize, usize),
}

/// An access that the run time can follow without the body's help.
#[derive(Clone)]
pub struct Element {
    pub operand: usize,
    pub text: String,
    pub subscripts: Vec<(Position, Mode)>,
    pub conditional: bool,
    pub fill: Option<Box<Expr>>,
    pub indices: BTreeSet<usize>,
}

#[derive(Clone)]
pub enum Position {
    Affine(Affine),
    /// The temporary that holds its values.
    Gathered(usize),
    Computed,
}

impl Element {
    /// Describes any access; [`is_load`](Self::is_load) says whether it can be a load.
    pub fn of(model: &Model, expr: &Expr, conditional: bool) -> Self {
        let Op::Access(access) = &expr.op else { unreachable!("only an access has an element") };
        let position = |subscript: &Expr| match (&subscript.op, model.affine(subscript, conditional)) {
            (_, Some(affine)) => Position::Affine(affine),
            (Op::Access(table), _) if !model.is_local(subscript) && model.is_lifted(table.operand) => {
                Position::Gathered(table.operand)
            }
            _ => Position::Computed,
        };
        let subscripts =
            expr.args.iter().zip(&access.modes).map(|(subscript, &mode)| (position(subscript), mode)).collect();
        let fill = expr.args.get(access.modes.len()).cloned().map(Box::new);
        Self {
            operand: access.operand,
            text: access.text.clone(),
            subscripts,
            conditional,
            fill,
            indices: expr.indices(),
        }
    }

    /// Each affine subscript, with its axis and its mode.
    pub fn affines(&self) -> impl Iterator<Item = (usize, &Affine, Mode)> {
        self.subscripts.iter().enumerate().filter_map(|(axis, (position, mode))| match position {
            Position::Affine(affine) => Some((axis, affine, *mode)),
            _ => None,
        })
    }

    pub fn gathers_by(&self, table: usize) -> bool {
        self.subscripts.iter().any(|(position, _)| matches!(position, Position::Gathered(own) if *own == table))
    }

    pub fn is_load(&self) -> bool {
        self.fill.as_deref().is_none_or(Expr::is_fixed)
            && self.subscripts.iter().all(|(position, _)| !matches!(position, Position::Computed))
    }
}

/// Collects a body's loads.
struct Loader<'a> {
    model: &'a Model,
    /// The stage's own indices.
    indices: Vec<usize>,
    /// The destination, if the body gets its old value.
    store: Option<&'a Expr>,
    updates: bool,
    loads: Vec<(Option<String>, Load, Option<u32>)>,
    guards: u32,
}

impl Loader<'_> {
    fn add(&mut self, key: Option<String>, load: Load) -> Op {
        let known = self.loads.iter().position(|(other, ..)| key.is_some() && *other == key);
        let n = known.unwrap_or_else(|| {
            let guard = matches!(&load, Load::Element(element) if element.conditional).then_some(self.guards);
            self.guards += u32::from(guard.is_some());
            self.loads.push((key, load, guard));
            self.loads.len() - 1
        });
        Op::Load(n, self.loads[n].2)
    }

    fn number(&mut self, key: String, load: Load) -> usize {
        let Op::Load(n, _) = self.add(Some(key), load) else { unreachable!("`add` gives a load") };
        n
    }

    fn replace(&mut self, expr: &mut Expr, conditional: bool) {
        match &expr.op {
            Op::Old => self.updates = true,
            Op::Access(_) if self.store.is_some_and(|store| same_element(store, expr)) => {
                self.updates = true;
                *expr = Expr::leaf(Op::Old, expr.span);
            }
            Op::Access(access) => {
                let conditional = conditional && !self.model.is_harmless(expr);
                let element = Element::of(self.model, expr, conditional);
                let outer = element.indices.iter().all(|index| self.indices.contains(index));
                if outer && element.is_load() && !(conditional && self.guards == MAX_GUARDS) {
                    // What is loaded anyway needs no guard.
                    let plain =
                        expr.key().filter(|key| self.loads.iter().any(|(other, ..)| other.as_ref() == Some(key)));
                    let key = plain.or_else(|| Some(format!("{}{}", expr.key()?, if conditional { "?" } else { "" })));
                    *expr = Expr::leaf(self.add(key, Load::Element(element)), expr.span);
                } else {
                    expr.op = Op::Lookup(
                        self.number(
                            format!("table {}", access.operand),
                            Load::Table(access.operand, access.modes.len()),
                        ),
                        access.clone(),
                    );
                }
            }
            &Op::Index(index) if self.indices.contains(&index) => expr.op = self.add(expr.key(), Load::Index(index)),
            &Op::Len(index) => *expr = self.bound(index, "len", expr),
            Op::Reduce(reduction) => {
                // In the body, every range is among the arguments.
                let (mut reduction, mut varying) = (reduction.clone(), expr.args.split_off(2).into_iter());
                for &index in &reduction.indices {
                    let bounds = match self.model.indices[index].range {
                        Range::Varying => varying.by_ref().take(2).collect(),
                        _ => vec![self.bound(index, "start", expr), self.bound(index, "end", expr)],
                    };
                    expr.args.extend(bounds);
                }
                (reduction.varying, reduction.varied) = (reduction.indices.clone(), true);
                expr.op = Op::Reduce(reduction);
            }
            _ => {}
        }
        for n in 0..expr.args.len() {
            let conditional = conditional || expr.is_conditional(n);
            self.replace(&mut expr.args[n], conditional);
        }
    }

    fn bound(&mut self, index: usize, part: &str, at: &Expr) -> Expr {
        let span = Expr::leaf(self.add(Some(format!("bounds {index}")), Load::Bounds(index)), at.span);
        Expr::new(Op::Library(format!("in_body::{part}").parse().expect("a path"), false), [span], at.span)
    }
}

impl Stage {
    /// `store` is an access, whose indices are `kept`.
    pub fn new(
        lowering: &Lowering<'_>,
        text: String,
        [kept, reduced]: [Vec<usize>; 2],
        store: &Expr,
        work: Work,
        mut body: Expr,
    ) -> Self {
        let narrowing =
            |filter, loops: &[usize]| (bounds(lowering.model, filter, loops), implied(lowering.model, filter, loops));
        let (bounds, implied) = match (&work, &body.op, &body.args[..]) {
            (Work::Reduce(reducer), Op::If, [filter, _, Expr { op: Op::Identity(own), .. }])
                if !reducer.gives_position() && discriminant(own) == discriminant(reducer) =>
            {
                narrowing(filter, &reduced)
            }
            (Work::Map, Op::If, [filter, _, old]) if same_element(store, old) => {
                let order = store.args.iter().flat_map(Expr::indices).filter(|own| kept.contains(own));
                narrowing(filter, &Vec::from_iter(order))
            }
            _ => (Vec::new(), 0),
        };
        let mask = lowering.mask([&kept, &reduced], store, &work, &mut body);
        Self { bounds, implied, mask, ..Self::unmasked(lowering, text, [kept, reduced], store, work, body) }
    }

    /// The same, where nothing is made of a filter.
    pub(super) fn unmasked(
        lowering: &Lowering<'_>,
        text: String,
        [kept, reduced]: [Vec<usize>; 2],
        store: &Expr,
        work: Work,
        mut body: Expr,
    ) -> Self {
        let (model, ordered) = (&*lowering.model, lowering.ordered.clone());
        let indices = kept.iter().chain(&reduced).copied().chain(ordered.iter().map(|own| own.index)).collect();
        // A guarded load is checked after the body has run, and a loop might never end on its stand-in value.
        let guards = if body.any(|part| matches!(part.op, Op::While(_))) { MAX_GUARDS } else { 0 };
        let mut loader = Loader { model, indices, store: Some(store), updates: false, loads: Vec::new(), guards };
        if let Work::Product(_) = work {
            // Each factor is a load, even if two are the same.
            let mut factor = |factor: &mut Expr| {
                *factor = Expr::leaf(loader.add(None, Load::Element(Element::of(model, factor, false))), factor.span)
            };
            body.args.iter_mut().for_each(&mut factor);
        } else {
            loader.replace(&mut body, false);
        }
        let loads = loader.loads.into_iter().map(|(_, load, _)| load).collect();
        Self {
            statement: 0,
            unit: lowering.units,
            ordered,
            text,
            span: store.span,
            kept,
            reduced,
            loads,
            store: Element::of(model, store, false),
            work,
            updates: loader.updates,
            body,
            bounds: Vec::new(),
            implied: 0,
            quotient: None,
            shift: None,
            mask: None,
            is_spare: false,
            upkeep: None,
            decodings: Vec::new(),
            decoding: None,
        }
    }

    pub fn reads(&self, operand: usize) -> bool {
        self.loads.iter().any(
            |load| matches!(load, Load::Element(Element { operand: own, .. }) | Load::Table(own, _) if *own == operand),
        )
    }

    /// What it loads, and then where it stores.
    pub fn elements(&self) -> impl Iterator<Item = &Element> {
        let loaded = self.loads.iter().filter_map(|load| if let Load::Element(own) = load { Some(own) } else { None });
        loaded.chain([&self.store])
    }

    /// A rough count of its vector instructions.
    pub fn cost(&self) -> usize {
        self.body.cost() + 1 + usize::from(!self.reduced.is_empty())
    }

    /// Whether it does more with its loads than multiply or reduce them.
    pub fn has_body(&self) -> bool {
        match self.work {
            Work::Product(_) => false,
            Work::Reduce(_) => !self.is_plain(),
            _ => true,
        }
    }

    /// Whether the body just gives its one load.
    pub fn is_plain(&self) -> bool {
        matches!((&self.body.op, &self.loads[..]), (Op::Load(0, None), [Load::Element(_)]))
    }

    /// The loads that stay the same along its rows, as bits, if a second loop is worth compiling for them. Rows are taken
    /// to run along the last axis of the access with the most indices.
    pub fn uniform_loads(&self) -> Option<u64> {
        let is_simple = |load: &Load| matches!(load, Load::Element(own) if !own.conditional);
        (self.loads.len() <= 16 && self.loads.iter().all(is_simple) && self.cost() <= MAX_UNIFORM_COST).then_some(())?;
        let widest =
            self.elements().reduce(|most, own| if own.indices.len() > most.indices.len() { own } else { most })?;
        let (Position::Affine(last), _) = widest.subscripts.last()? else { return None };
        let along = last.bare().filter(|own| self.ordered.iter().all(|ordered| ordered.index != *own))?;
        let loads = Vec::from_iter(self.elements().take(self.loads.len()).map(|own| !own.indices.contains(&along)));
        let same = loads.iter().rev().fold(0u64, |set, &is_same| set << 1 | u64::from(is_same));
        (same != 0 && loads.contains(&false) && widest.indices.len() > 1).then_some(same)
    }

    /// If two kept indices never meet in a load, the reduction can run in register tiles. This gives the
    /// loads that vary along the later of the two, as bits.
    pub fn wide_loads(&self) -> Option<u64> {
        let along = |index: usize| {
            let mentions = |load: &Load| {
                matches!(load, Load::Index(own) if *own == index)
                    || matches!(load, Load::Element(element) if element.indices.contains(&index))
            };
            self.loads.iter().enumerate().filter(|(_, load)| mentions(load)).fold(0u64, |set, (n, _)| set | 1 << n)
        };
        let is_simple =
            self.loads.len() <= 8 && self.loads.iter().all(|load| matches!(load, Load::Element(_) | Load::Index(_)));
        if !is_simple
            || self.body.cost() > 64
            || !matches!(&self.work, Work::Reduce(reducer) if !reducer.gives_position())
        {
            return None;
        }
        let sets: Vec<u64> = self.kept.iter().map(|&index| along(index)).filter(|&set| set != 0).collect();
        sets.iter().rev().copied().find(|lanes| sets.iter().any(|rows| rows & lanes == 0))
    }
}
