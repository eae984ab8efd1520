//! Gives the varying ranges of a reduction fixed hulls and a filter, so that it can be a stage, and vectorises.

use proc_macro2::Span;

use super::affine::Affine;
use super::build::{binary, exact, index};
use super::model::Range;
use super::resolver::Resolver;
use super::tree::{Expr, Op, Reduction};

/// A band that is written to be narrower than this is taken whole wherever it is cut short, and never in chunks.
pub const NARROW: i64 = 16;

/// The parts that a bound is the `extreme` of, or else itself.
pub fn parts<'a>(bound: &'a Expr, extreme: &str) -> Vec<&'a Expr> {
    match bound.call_of(extreme).filter(|_| !bound.is_fixed()) {
        Some(args) => args.iter().flat_map(|own| parts(own, extreme)).collect(),
        None => vec![bound],
    }
}

/// A range between two affine functions, with any others that raise its start or lower its end.
struct Hull {
    start: Expr,
    end: Expr,
    floors: Vec<Expr>,
    ceilings: Vec<Expr>,
}

impl Hull {
    /// That of an affine range, or if it `may_cut`, of a narrow band such as `(i - 1).max(0)..(i + 2).min(n)`.
    fn of(start: &Expr, end: &Expr, may_cut: bool) -> Option<Self> {
        let [mut floors, mut ceilings] = [(start, "max"), (end, "min")]
            .map(|(bound, extreme)| Vec::from_iter(parts(bound, extreme).into_iter().cloned()));
        floors.iter().chain(&ceilings).all(|own| Affine::of(own).is_some()).then_some(())?;
        let is_narrow = |&(floor, ceiling): &(usize, usize)| {
            let width = Affine::of(&exact(ceilings[ceiling].clone(), "-", floors[floor].clone()));
            let width = width.filter(|own| own.terms.is_empty()).and_then(|own| own.offset.constant());
            may_cut && !floors[floor].is_fixed() && width.is_some_and(|own| (1..NARROW).contains(&own))
        };
        let mut pairs = (0..floors.len()).flat_map(|floor| (0..ceilings.len()).map(move |ceiling| (floor, ceiling)));
        let (floor, ceiling) = if floors.len() + ceilings.len() == 2 { (0, 0) } else { pairs.find(is_narrow)? };
        Some(Self { start: floors.remove(floor), end: ceilings.remove(ceiling), floors, ceilings })
    }

    fn bounds(&mut self) -> impl Iterator<Item = &mut Expr> {
        [&mut self.start, &mut self.end].into_iter().chain(&mut self.floors).chain(&mut self.ceilings)
    }
}

impl Resolver {
    /// A reduction, whose `args` end in the two ends of each varying range. If all have hulls, it counts along those.
    pub(super) fn boxed(&mut self, mut reduction: Reduction, mut args: Vec<Expr>, span: Span) -> Expr {
        let is_known = |index: &usize| {
            reduction.varying.contains(index) || !matches!(self.model.indices[*index].range, Range::Varying)
        };
        // A matrix of the block's own may be made in chunks, which takes its own indices as subscripts.
        let is_own_matrix = |part: &Expr| {
            part.operand()
                .map(|own| &self.model.operands[own])
                .is_some_and(|own| !own.is_borrowed() && own.axes.len() > 1)
        };
        // A reduction inside would be hoisted, and so computed where a filter had spared it.
        let may_cut =
            !args[..2].iter().any(|arg| arg.any(|part| is_own_matrix(part) || matches!(part.op, Op::Reduce(_))));
        let suits = !self.host
            && self.errors.is_empty()
            && !reduction.reducer.gives_position()
            && args[2..].iter().all(|bound| bound.indices().iter().all(is_known));
        let hulls = args[2..].chunks(2).map(|ends| Hull::of(&ends[0], &ends[1], may_cut));
        let Some(mut hulls) = suits.then(|| hulls.collect::<Option<Vec<_>>>()).flatten() else {
            return Expr::new(Op::Reduce(reduction), args, span);
        };
        args.truncate(2);
        let mut inside = Expr::truth(span);
        for own in std::mem::take(&mut reduction.varying) {
            let (Hull { start, end, floors, ceilings }, counter) = (hulls.remove(0), index(own, span));
            let value = exact(start.clone(), "+", counter.clone()).at(span);
            args.iter_mut().chain(hulls.iter_mut().flat_map(Hull::bounds)).for_each(|arg| arg.substitute(own, &value));
            // The ranges of reductions inside this one are in terms of the index too.
            for later in self.model.indices[own + 1..].iter_mut() {
                if let Range::Hull(len) = &mut later.range {
                    len.substitute(own, &value);
                }
            }
            let affine = |sum: &Expr| Affine::of(sum).expect("a sum of affine functions is one");
            let len = exact(end, "-", start).at(span);
            if !affine(&len).terms.is_empty() {
                inside = inside.and(binary(counter, "<", affine(&len).to_expr(span)));
            }
            let cuts = floors.into_iter().map(|own| (">=", own)).chain(ceilings.into_iter().map(|own| ("<", own)));
            let cuts = cuts.map(|(comparison, bound)| binary(affine(&value).to_expr(span), comparison, bound));
            inside = inside.and(cuts.fold(Expr::truth(span), Expr::and));
            self.model.indices[own].range = Range::Hull(len);
        }
        args[1] = inside.and(args[1].clone());
        Expr::new(Op::Reduce(reduction), args, span)
    }
}
