//! Finds the sums of products whose weights are computed from narrow operands, and gives each a spare stage that never
//! stores those.

use std::collections::BTreeSet;
use std::mem::take;

use syn::BinOp;

use super::lift::Lowering;
use super::reduce::{factors, times};
use super::stage::{Element, Load, Stage, Work};
use super::term::{Lanes, Pace, Term, pace_of_element};
use crate::check::affine::Affine;
use crate::check::model::Model;
use crate::check::tree::{Expr, Mode, Op, Reducer};
use crate::normalise::{Guard, Hoist, inline_first};
use crate::syntax::tokens::text;

/// The most nodes in a weight. Its decoder is compiled several times over.
const MOST_NODES: usize = 400;

/// What a spare stage's decoder is made from.
pub struct Decoding {
    pub weight: Expr,
    /// If each sum along the lanes is converted and scaled: the weight's scale, and whether the input has one too.
    pub scaling: Option<(Option<Expr>, bool)>,
    pub lanes: Lanes,
    pub line: usize,
    pub outer: Option<usize>,
    /// The stage that it can take the place of, and the number of spare stages before its own that make its input.
    pub replaces: usize,
    pub makers: usize,
}

/// The factors of a product, by the side that they belong to.
struct Sides {
    weight: Expr,
    input: Expr,
    /// The kept indices that only the weight has, and those that it lacks.
    results: BTreeSet<usize>,
    rows: BTreeSet<usize>,
}

fn product(factors: Vec<Expr>) -> Option<Expr> {
    factors.into_iter().reduce(times)
}

/// The indices of a sum with no filter and no varying range.
fn summed(expr: &Expr) -> Option<&[usize]> {
    let Op::Reduce(reduction) = &expr.op else { return None };
    let is_plain = matches!(reduction.reducer, Reducer::Sum | Reducer::Total) && reduction.shortcut.is_none();
    (is_plain && expr.args.len() == 2 && expr.args[1].is_truth()).then_some(&reduction.indices)
}

fn reads(expr: &Expr) -> bool {
    expr.any(|part| matches!(part.op, Op::Access(_)))
}

fn has_bits(expr: &Expr) -> bool {
    expr.any(|part| matches!(part.op, Op::Binary(BinOp::Shl(_) | BinOp::Shr(_) | BinOp::BitAnd(_))) && reads(part))
}

/// Whether the text suggests that a weight is stored in some narrower form. The types decide.
fn is_encoded(weight: &Expr) -> bool {
    let weight = weight.peeled();
    if let Op::Access(_) = weight.op {
        return weight.args.iter().any(|subscript| reads(subscript) && subscript.indices().len() > 1);
    }
    has_bits(weight)
        || weight.any(|part| match &part.op {
            Op::Cast(_) => reads(part),
            Op::Call(path) => reads(part) && !text(path).starts_with("__"),
            Op::Access(_) => {
                part.args.iter().any(|own| Affine::of(own).is_none() && (!reads(own) || own.indices().len() > 1))
            }
            _ => false,
        })
}

/// Whether a decoder can evaluate all the accesses in an expression before the rest of it.
fn is_decodable(model: &Model, expr: &Expr, is_conditional: bool) -> bool {
    let own = match &expr.op {
        Op::Access(access) => {
            access.modes.len() == expr.args.len()
                && access.modes.iter().all(|&mode| mode == Mode::Checked)
                && model.operands[access.operand].runs.is_empty()
                && !expr.has_free_local()
                && (!is_conditional || expr.args.iter().all(|own| Term::of(own).is_some()))
        }
        Op::Index(index) => !model.is_run(*index),
        op => !matches!(
            op,
            Op::Reduce(_) | Op::For(_) | Op::While(_) | Op::Return | Op::Len(_) | Op::Old | Op::Finished(_)
        ),
    };
    own && expr
        .args
        .iter()
        .enumerate()
        .all(|(n, arg)| is_decodable(model, arg, is_conditional || expr.is_conditional(n)))
}

/// The lanes along which a weight is cheapest to decode, among these indices.
fn best_lanes(weight: &Expr, candidates: &[usize]) -> Option<Lanes> {
    let (mut terms, mut elements, mut lasts) = (Vec::new(), Vec::new(), BTreeSet::new());
    // The last subscripts of the tables whose rows are chosen by data.
    let mut within = Vec::new();
    weight.visit_terms(&mut |own| terms.push(own), &mut |access, subscripts| {
        lasts.extend(access.args.last().filter(|own| !reads(own)).map(Expr::indices).unwrap_or_default());
        within.extend(subscripts.last().cloned().flatten().filter(|_| subscripts.iter().any(Option::is_none)));
        elements.push(Vec::from_iter(
            subscripts.into_iter().map(|own| own.unwrap_or(Term::Fixed(Expr::integer(0, access.span)))),
        ));
    });
    let divisors = elements.iter().flatten().flat_map(Term::divisors).filter(|&own| own <= 16);
    let interleaves = BTreeSet::from_iter(divisors.chain([1]));
    let cost = |&lanes: &Lanes| {
        let of_element = |subscripts: &Vec<Term>| match pace_of_element(subscripts, lanes, &mut Vec::new()) {
            Pace::Irregular if subscripts[..subscripts.len() - 1].iter().any(|own| own.mentions(lanes.index)) => 24,
            // Neighbours that share an element are loaded once.
            Pace::Irregular
                if subscripts.last().into_iter().flat_map(Term::divisors).any(|own| own >= 4 * lanes.interleave) =>
            {
                4
            }
            Pace::Irregular => 12,
            _ => 0,
        };
        let varying = terms.iter().filter(|own| own.pace(lanes, &mut Vec::new()) != Pace::Uniform).count();
        let gathers = within.iter().filter(|own| lanes.interleave > 1 && own.mentions(lanes.index)).count();
        elements.iter().map(of_element).sum::<usize>() + 2 * varying + 24 * gathers
    };
    let indices = candidates.iter().copied().filter(|index| lasts.contains(index));
    indices.flat_map(|index| interleaves.iter().map(move |&interleave| Lanes { index, interleave })).min_by_key(cost)
}

impl Lowering<'_> {
    /// The value of an access to a temporary that nothing changes, where that cannot be outside it. One that `is_sure` to
    /// be made is checked beforehand if it is affine.
    fn definition(&self, access: &Expr, is_sure: bool) -> Option<Expr> {
        let (model, operand) = (&*self.model, access.operand()?);
        let writers =
            |operand: usize| model.statements.iter().filter(move |own| own.destination.operand() == Some(operand));
        let is_constant = |operand: usize| writers(operand).all(|own| own.defines && own.recurrence.is_none());
        let (statement, own) = (writers(operand).next()?, &model.operands[operand]);
        let is_checked =
            is_sure && access.args.iter().all(|own| model.affine(own, false).is_some() && !own.any(Expr::divides));
        let is_inside = (is_checked || model.is_harmless(access))
            && access.args.len() == own.axes.len()
            && statement.over.len() == own.axes.len();
        let is_plain = matches!(&access.op, Op::Access(own) if own.modes.iter().all(|&mode| mode == Mode::Checked))
            && model.operands.iter().all(|own| own.policy.saved.is_none())
            && statement.filter.is_none()
            && !statement.value.any(|part| part.operand().is_some_and(|source| !is_constant(source)));
        let names = Vec::from_iter(own.axes.iter().copied().zip(access.args.iter().cloned()));
        (is_constant(operand) && !own.is_result && is_inside && is_plain)
            .then(|| Expr::new(Op::Block(true), [statement.value.clone().renamed(&names)], access.span))
    }

    /// Puts the values of such temporaries in their places, to some depth.
    fn write_out(&self, expr: &mut Expr, is_sure: bool, depth: usize) {
        if let Some(value) =
            self.definition(expr, is_sure).filter(|own| depth > 0 && is_decodable(self.model, own, false))
        {
            *expr = value;
            return self.write_out(expr, is_sure, depth - 1);
        }
        for n in 0..expr.args.len() {
            let is_sure = is_sure && !expr.is_conditional(n);
            self.write_out(&mut expr.args[n], is_sure, depth);
        }
    }

    /// An expression with such temporaries, and the variables that subscripts use, written out.
    fn expanded(&self, mut expr: Expr) -> Expr {
        self.write_out(&mut expr, true, 3);
        expr.rewrite(&mut |part| {
            if let Op::Block(_) = part.op {
                (0..part.args.len()).for_each(|n| inline_first(self.model, &mut part.args[n..]));
            }
        });
        expr
    }

    /// A weight or its scale as a decoder would have it, if one can.
    fn for_decoder(&self, expr: Expr, reduced: &BTreeSet<usize>) -> Option<Expr> {
        let (expr, mut nodes) = (self.expanded(expr), 0);
        expr.visit(&mut |_| nodes += 1);
        // A window uses each element several times, and a temporary of the weight's size would have to be whole.
        let is_unsuited = |part: &Expr| {
            let mixes =
                |own: &Expr| !reads(own) && !own.indices().is_disjoint(reduced) && !own.indices().is_subset(reduced);
            let is_large = || part.indices() == expr.indices() && part.args.iter().all(|own| Affine::of(own).is_some());
            part.operand().map(|own| &self.model.operands[own]).is_some_and(|own| {
                part.args.iter().any(mixes)
                    || own.policy.is_wide
                    || (!own.is_borrowed() && own.axes.len() > 2 && is_large())
            })
        };
        let is_suited = nodes <= MOST_NODES && !self.model.is_local(&expr) && !expr.any(is_unsuited);
        (is_suited && is_decodable(self.model, &expr, false)).then_some(expr)
    }

    /// The ways to part a product's factors into an encoded weight and an input, each of which has every reduced index.
    fn sides(&self, body: &Expr, reduced: &BTreeSet<usize>) -> Vec<Sides> {
        let all = Vec::from_iter(factors(body).into_iter().map(|own| (own.indices(), own)));
        let full = || all.iter().map(|own| &own.0).filter(|own| reduced.is_subset(own));
        let mut found = Vec::<Sides>::new();
        for own in full().filter(|_| all.len() <= 8) {
            let others = full().filter(|other| !own.is_subset(other));
            let Some(other) = others.max_by_key(|other| (other.difference(own).count(), other.len())) else { continue };
            let results = own - other;
            let (weight, input): (Vec<_>, Vec<_>) = all.iter().cloned().partition(|own| !own.0.is_disjoint(&results));
            let is_covered = weight.iter().all(|factor| factor.0.is_subset(own))
                && input.iter().all(|factor| factor.0.is_subset(other));
            if let [Some(weight), Some(input)] =
                [weight, input].map(|side| product(side.into_iter().map(|own| own.1).collect()))
                && is_covered
                && found.iter().all(|known| known.results != results)
                && let Some(weight) = self.for_decoder(weight, reduced).filter(is_encoded)
            {
                found.push(Sides { weight, input, results, rows: other - own });
            }
        }
        // Beside packed bits, a mere cast is that of quantised activations.
        let is_packed = found.iter().any(|own| has_bits(&own.weight));
        found.retain(|own| {
            !is_packed
                || has_bits(&own.weight)
                || !matches!(own.weight.peeled(), Expr { op: Op::Cast(_), args, .. } if args[0].operand().is_some())
        });
        found
    }

    /// The sum over one index that a factor converts to `f32`.
    fn converted_sum(&self, factor: &Expr) -> Option<Expr> {
        let Expr { op: Op::Cast(ty), args, .. } = factor.peeled() else { return None };
        let inner = self.definition(args[0].peeled(), false).unwrap_or_else(|| args[0].clone()).peeled().clone();
        (text(ty) == "f32" && summed(&inner)?.len() == 1).then_some(inner)
    }

    /// A sum of two terms as two sums, if that gives one of them a decoding.
    pub(super) fn distributed(&self, sum: &Expr) -> Option<Expr> {
        let body = summed(sum).map(|_| sum.args[0].peeled())?;
        let is_scaled = |term: &Expr| {
            let mut inner = factors(term).into_iter().filter_map(|own| self.converted_sum(&own));
            inner
                .any(|own| !self.sides(&own.args[0], &summed(&own).into_iter().flatten().copied().collect()).is_empty())
        };
        let has_indices = |term: &Expr| sum.reduction().indices.iter().all(|index| term.indices().contains(index));
        let splits = matches!(body.op, Op::Binary(BinOp::Add(_) | BinOp::Sub(_)))
            && body.args.iter().any(is_scaled)
            && body.args.iter().all(has_indices);
        let each = |term: &Expr| Expr::new(sum.op.clone(), [term.clone(), sum.args[1].clone()], sum.span);
        splits.then(|| Expr::new(body.op.clone(), Vec::from_iter(body.args.iter().map(each)), body.span))
    }

    /// The spare stages of each decoding of a sum, which is yet to be lowered. They store nowhere so far.
    pub(super) fn decodings(&mut self, sum: &Expr, guard: &Guard) -> Vec<Vec<Stage>> {
        let Some(indices) = summed(sum).filter(|_| !guard.is_conditional() && self.ordered.is_empty()) else {
            return Vec::new();
        };
        if self.model.is_local(sum) || indices.iter().any(|&own| self.model.is_run(own)) {
            return Vec::new();
        }
        let mut scales = factors(&sum.args[0]);
        let inner = scales.iter().enumerate().find_map(|(n, own)| Some((n, self.converted_sum(own)?)));
        let (body, reduced, scaled) = match &inner {
            Some((n, inner)) => {
                (&inner.args[0], [indices, &inner.reduction().indices].concat(), Some(scales.remove(*n)))
            }
            None => (&sum.args[0], indices.to_vec(), None),
        };
        let scaled = scaled.as_ref().map(|cast| (cast.peeled(), &scales[..]));
        let all = self.sides(body, &reduced.iter().copied().collect());
        all.into_iter().take(2).filter_map(|sides| self.decoding(sum, sides, &reduced, scaled)).collect()
    }

    /// `scaled` has the cast of an inner sum, over the last reduced index, and the factors beside it.
    fn decoding(
        &mut self,
        sum: &Expr,
        sides: Sides,
        reduced: &[usize],
        scaled: Option<(&Expr, &[Expr])>,
    ) -> Option<Vec<Stage>> {
        let (Sides { weight, input, results, rows }, last) = (sides, *reduced.last()?);
        let candidates =
            if scaled.is_some() { vec![last] } else { reduced.iter().rev().chain(&results).copied().collect() };
        let lanes = best_lanes(&weight, &candidates)?;
        // An index that only chooses among matrices is short.
        let has_row = |index: &usize| {
            let has =
                |part: &Expr, index: usize| part.args.iter().any(|own| !reads(own) && own.indices().contains(&index));
            weight.any(|part| part.operand().is_some() && has(part, *index) && has(part, lanes.index))
        };
        let (line, outer) = match reduced.contains(&lanes.index) {
            true => (
                results.iter().copied().rfind(has_row).or(results.last().copied())?,
                reduced.iter().rev().copied().find(|&own| own != lanes.index),
            ),
            false => (last, None),
        };
        let scales = scaled.iter().flat_map(|own| own.1).cloned();
        let (of_weight, of_input): (Vec<_>, Vec<_>) = scales.partition(|own| !own.indices().is_disjoint(&results));
        let (of_input, of_weight) = match product(of_weight) {
            Some(own) if !own.indices().is_subset(&weight.indices()) => return None,
            Some(own) => (product(of_input), Some(self.for_decoder(own, &reduced.iter().copied().collect())?)),
            None => (product(of_input), None),
        };
        of_input
            .iter()
            .flat_map(Expr::indices)
            .all(|own| rows.contains(&own) || input.indices().contains(&own))
            .then_some(())?;
        // A reduction would be compiled twice, and so on for each sum around it.
        [&input]
            .into_iter()
            .chain(&of_input)
            .all(|own| !own.any(|part| matches!(part.op, Op::Reduce(_))))
            .then_some(())?;

        let (stages, lifted) = (take(&mut self.stages), take(&mut self.lifted));
        let mut load = |factor: Expr| {
            let factor = self.expr(factor, &Guard::default());
            let is_load = factor.operand().is_some() && Element::of(self.model, &factor, false).is_load();
            if is_load { factor } else { self.lift(factor) }
        };
        let (mut body, of_input) = (times(load(input), weight.clone()), of_input.map(load));
        if let Some((cast, _)) = scaled {
            let converted = Expr::new(cast.op.clone(), [body], cast.span);
            body = product(of_input.iter().cloned().chain([converted]).chain(of_weight.clone()).collect())?;
        }
        let kept = Vec::from_iter(self.free(sum));
        let (text, work) = (sum.reduction().text.clone(), Work::Reduce(sum.reduction().reducer.clone()));
        // No operand has this many axes, so no load is taken for the element that is stored.
        let store = self.model.at(weight.first_operand()?, &[]).at(sum.span);
        let mut stage = Stage::unmasked(self, text, [kept, reduced.to_vec()], &store, work, body);
        let mut extra = Vec::from_iter(weight.indices().into_iter().map(Load::Index));
        [&weight].into_iter().chain(&of_weight).for_each(|own| {
            own.visit(&mut |part| extra.extend(part.operand().map(|operand| Load::Table(operand, part.args.len()))))
        });
        for load in extra {
            let is_same = |own: &Load| match (own, &load) {
                (Load::Index(a), Load::Index(b)) | (Load::Table(a, _), Load::Table(b, _)) => a == b,
                _ => false,
            };
            if !stage.loads.iter().any(is_same) {
                stage.loads.push(load);
            }
        }
        let (scaling, makers) = (scaled.map(|_| (of_weight, of_input.is_some())), self.stages.len());
        stage.decoding = Some(Box::new(Decoding { weight, scaling, lanes, line, outer, replaces: 0, makers }));
        self.stages.push(stage);
        self.lifted = lifted;
        Some(std::mem::replace(&mut self.stages, stages))
    }
}

impl Expr {
    fn first_operand(&self) -> Option<usize> {
        self.operand().or_else(|| self.args.iter().find_map(Self::first_operand))
    }
}

/// Adds the spare stages of each decoding, with the place that its sum's stage has come to have.
pub fn add_decodings(model: &Model, stages: &mut Vec<Stage>) {
    for n in 0..stages.len() {
        let destination = model.statements[stages[n].statement].destination.operand();
        for mut spares in take(&mut stages[n].decodings) {
            let Stage { statement, unit, ref text, ref kept, ref store, .. } = stages[n];
            let Some(last) = spares.last_mut() else { continue };
            (last.text, last.kept, last.store) = (text.clone(), kept.clone(), store.clone());
            last.decoding.iter_mut().for_each(|own| own.replaces = n);
            // A result may go straight to the destination, while other rows are yet to be read.
            if !spares.iter().any(|own| destination.is_some_and(|operand| own.reads(operand))) {
                stages.extend(spares.into_iter().map(|own| Stage { statement, unit, is_spare: true, ..own }));
            }
        }
    }
}
