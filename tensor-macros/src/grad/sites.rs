//! Finds the elements that a step reads, and the derivative of its body by each.

use proc_macro2::{Ident, Span};
use quote::{format_ident, quote};
use syn::Result;

use super::calculus::{Calculus, Factor, Tangent};
use super::loops::as_loops;
use super::tangent::{Seeds, differentiate};
use crate::check::build::{binary, bind, block, branch, exact, index, reduce, when};
use crate::check::tree::{Expr, Local, Op, Pattern, Reducer};
use crate::normalise::unfailing;
use crate::steps::graph::{Graph, Write};
use crate::steps::{Step, StepKind};
use crate::syntax::tokens::generated;

/// The points at which a step evaluates its body.
#[derive(Clone)]
pub struct Domain {
    /// The step's own indices, and then those that it reduces.
    pub over: Vec<usize>,
    pub guard: Expr,
}

/// An element that the body reads at each point of a domain.
pub struct Site {
    pub access: Expr,
    /// An index that counts the readings, if a loop reads different elements here.
    pub visit: Option<usize>,
    /// Whether it may go unread.
    pub conditional: bool,
    pub derivative: Vec<Factor>,
}

/// A length that depends on the operands' values.
pub struct Measure {
    pub variable: Ident,
    /// Computes it, or else the lengths of some ranges.
    pub write: Write,
    /// In the second case it is their total. These then list the indices that each of their steps has, and its number.
    pub tables: Vec<usize>,
}

/// Values for some indices, from tables that may run along another index.
pub struct Located {
    pub values: Vec<(usize, Expr)>,
    pub along: Option<usize>,
}

pub struct Analysis {
    pub domain: Domain,
    pub body: Expr,
    pub sites: Vec<Site>,
    pub measures: Vec<Measure>,
    /// The points of a sum over a range from data, which can be far fewer than the domain has.
    pub ragged: Option<Located>,
}

/// Where an access is in a body.
struct Place {
    /// The argument to follow at each level.
    path: Vec<usize>,
    conditional: bool,
    repeated: bool,
}

/// Finds the accesses, but for those in subscripts and reductions, which have no derivative.
fn places(expr: &Expr, here: Place, found: &mut Vec<Place>) {
    let first = match &expr.op {
        Op::Access(access) => access.modes.len(),
        Op::Reduce(_) => return,
        _ => 0,
    };
    for (n, arg) in expr.args.iter().enumerate().skip(first) {
        let (path, conditional) = ([&here.path[..], &[n]].concat(), here.conditional || expr.is_conditional(n));
        places(
            arg,
            Place { path, conditional, repeated: here.repeated || matches!(expr.op, Op::For(_) | Op::While(_)) },
            found,
        );
    }
    found.extend(expr.operand().map(|_| here));
}

/// `varies` tells which operands may need a gradient.
pub fn analyse(
    graph: &mut Graph,
    calculus: &Calculus,
    step: &Step,
    varies: &dyn Fn(usize) -> bool,
) -> Result<Analysis> {
    let domain = Domain { over: step.over.clone(), guard: Expr::truth(step.value.span) };
    let mut analysis =
        Analysis { domain, body: step.value.clone(), sites: Vec::new(), measures: Vec::new(), ragged: None };
    let mut listed = None;
    if let StepKind::Reduce { guard, .. } = &step.kind {
        listed = analysis.enter(graph, guard, step.recurrence.is_none());
    }
    let is_wide = graph.is_wide(step.operand()) && matches!(step.kind, StepKind::Map);
    if let (Op::If, [condition, inside, outside]) = (&step.value.peeled().op, &step.value.peeled().args[..])
        && is_wide
        && outside.is_fixed()
        && !step.value.jumps()
    {
        (analysis.domain.guard, analysis.body) = (condition.clone(), inside.clone());
    }
    analysis.body = as_loops(graph, calculus, analysis.body);

    let (body, mut found, mut done) = (analysis.body.clone(), Vec::new(), Vec::new());
    places(&body, Place { path: Vec::new(), conditional: false, repeated: false }, &mut found);
    // An element that is sure to be read stands for every reading of it.
    found.sort_by_key(|place| place.conditional);
    for place in found {
        let access = place.path.iter().fold(&body, |expr, &n| &expr.args[n]);
        let (Op::Access(own), key) = (&access.op, access.key()) else { unreachable!("a place has an access") };
        if !varies(own.operand) || (key.is_some() && done.contains(&key)) {
            continue;
        }
        let safe = |subscript: &Expr| match !place.conditional || graph.model.affine(subscript, true).is_some() {
            true => Some(subscript.clone()),
            false => unfailing(&graph.model, subscript).filter(|_| !graph.model.is_local(subscript)),
        };
        let subscripts = access.args[..own.modes.len()].iter().map(safe).collect::<Option<Vec<_>>>();
        if let Some(subscripts) = subscripts.filter(|_| key.is_some()) {
            let (seed, mut access) = (|expr: &Expr| (expr.key() == key).then(Vec::new), access.clone());
            access.args.splice(..own.modes.len(), subscripts);
            let site = |derivative| Site { access, visit: None, conditional: place.conditional, derivative };
            analysis.sites.extend(derive(graph, calculus, &body, &seed)?.map(site));
            done.push(key);
        } else {
            analysis.trace(graph, calculus, &place)?;
        }
    }
    // What is the step's own value need not be computed again.
    if is_wide && matches!(body.peeled().op, Op::Method(_)) && graph.model.operands[step.operand()].stored.is_none() {
        let factors = analysis.sites.iter_mut().flat_map(|site| &mut site.derivative);
        factors.for_each(|factor| factor.expr_mut().replace(&|part| part.is_same(&body), &step.target));
    }
    analysis.domain.guard = listed.unwrap_or(analysis.domain.guard);
    Ok(analysis)
}

fn derive(graph: &Graph, calculus: &Calculus, body: &Expr, of: &dyn Fn(&Expr) -> Tangent) -> Result<Tangent> {
    differentiate(calculus, body, &Seeds { of, len: &|operand, axis| graph.len(operand, axis) })
}

impl Analysis {
    /// Goes inside the reduction that is the body. A range that varies becomes the longest one and a condition. If its
    /// points are listed too, as they may be unless they are in order, this gives the guard that is left for those.
    fn enter(&mut self, graph: &mut Graph, guard: &Expr, may_list: bool) -> Option<Expr> {
        let (Op::Reduce(reduction), mut args) = (self.body.op.clone(), self.body.args.clone()) else { return None };
        self.domain.guard = guard.clone();
        for &own in &reduction.indices {
            if !reduction.varying.contains(&own) {
                self.domain.over.push(own);
                continue;
            }
            let (start, end) = (args.remove(2), args.remove(2));
            let len = exact(end, "-", start.clone());
            let counter = self.measure(graph, len.clone());
            if may_list
                && reduction.reducer.adds()
                && reduction.varying.len() == 1
                && len.any(|part| part.operand().is_some())
            {
                self.ragged = Some(self.list(graph, len.clone(), counter));
            }
            let value = exact(start, "+", index(counter, len.span));
            args.iter_mut().for_each(|arg| arg.substitute(own, &value));
            self.domain.over.push(counter);
            self.domain.guard = self.domain.guard.clone().and(binary(index(counter, len.span), "<", len));
        }
        self.domain.guard = self.domain.guard.clone().and(args[1].clone());
        self.body = args.swap_remove(0);
        self.ragged.as_ref().and(args.pop())
    }

    /// The indices of the domain that a count depends on.
    fn indices_of(&self, count: &Expr) -> Vec<usize> {
        let mentioned = &count.indices() | &self.domain.guard.indices();
        self.domain.over.iter().copied().filter(|own| mentioned.contains(own)).collect()
    }

    /// Adds the measure that is made of a tensor with these indices and values, and gives an index of its length.
    fn add_measure(&mut self, graph: &mut Graph, over: Vec<usize>, value: Expr) -> usize {
        let operand = graph.tensor("length", value.span, over.clone());
        let variable = format_ident!("__measure{operand}", span = generated(value.span));
        let len = graph.model.outside(quote!(#variable), Span::call_site());
        self.measures.push(Measure { variable, write: graph.definition(operand, over, value), tables: Vec::new() });
        graph.index(format_ident!("step"), len)
    }

    /// Lists the points of the domain at which `counter` is below `count`.
    fn list(&mut self, graph: &mut Graph, count: Expr, counter: usize) -> Located {
        let (mut over, span) = (self.indices_of(&count), count.span);
        let along =
            self.add_measure(graph, over.clone(), branch(self.domain.guard.clone(), count, Expr::integer(0, span)));
        over.push(counter);
        let tables = Vec::from_iter(
            over.iter().map(|&own| graph.tensor(graph.model.indices[own].name.to_string(), span, vec![along])),
        );
        let values = over.into_iter().zip(tables.iter().map(|&table| graph.at(table, &[along]))).collect();
        self.measures.last_mut().expect("it was just added").tables = tables;
        Located { values, along: Some(along) }
    }

    /// An index whose length is the greatest value of `count` in the domain.
    fn measure(&mut self, graph: &mut Graph, count: Expr) -> usize {
        let (over, guard, span) = (self.indices_of(&count), self.domain.guard.clone(), count.span);
        let longest = match over.is_empty() {
            true => branch(guard, count, Expr::integer(0, span)),
            false => reduce(Reducer::Max, over, count, guard, "the longest range"),
        };
        self.add_measure(graph, Vec::new(), longest)
    }

    /// Adds a site whose subscripts only the body can compute, by running the body for each reading of it.
    fn trace(&mut self, graph: &mut Graph, calculus: &Calculus, place: &Place) -> Result<()> {
        let mut body = self.body.clone();
        let slot = place.path.iter().fold(&mut body, |expr, &n| &mut expr.args[n]);
        let (mut access, span) = (slot.clone(), slot.span);
        let Op::Access(own) = &access.op else { unreachable!("a place has an access") };
        let unknown: Vec<usize> =
            (0..own.modes.len()).filter(|&axis| graph.model.affine(&access.args[axis], true).is_none()).collect();
        // The reading that is traced is the one that finds `left` at zero.
        let [left, traced, value] = [(); 3].map(|()| calculus.local());
        let (mut statements, mut found, mut read) = (Vec::new(), Vec::<Local>::new(), access.clone());
        statements.push(traced.bind(binary(left.read(), "==", Expr::integer(0, span))));
        statements.push(left.assign(exact(left.read(), "-", Expr::integer(1, span))));
        for &axis in &unknown {
            let [position, kept] = [(); 2].map(|()| calculus.local());
            statements.push(position.bind(std::mem::replace(&mut read.args[axis], position.read())));
            statements.push(when(traced.read(), kept.assign(position.read())));
            found.push(kept);
        }
        statements.push(value.bind(read));
        *slot = block(statements, value.read());
        let run = |first: Expr, rest: Vec<Expr>| {
            let kept = found.iter().map(|kept| kept.bind_mut(Expr::integer(0, span)));
            let statements = [left.bind_mut(first)].into_iter().chain(kept).chain(rest);
            Expr::new(Op::Block(true), Vec::from_iter(statements), span)
        };
        let after = |first: Expr, result: Expr| run(first, vec![bind(Pattern::Ignore, body.clone()), result]);

        let seed = |expr: &Expr| expr.is_variable(value.id).then(|| vec![Factor::Share(calculus.like(traced.read()))]);
        if derive(graph, calculus, &run(Expr::integer(0, span), vec![body.clone()]), &seed)?.is_none() {
            return Ok(());
        }
        let count = after(Expr::integer(0, span), exact(Expr::integer(0, span), "-", left.read()));
        let visit = place.repeated.then(|| self.measure(graph, count));
        let first = visit.map_or(Expr::integer(0, span), |visit| index(visit, span));
        for (&axis, kept) in unknown.iter().zip(&found) {
            access.args[axis] = after(first.clone(), kept.read());
        }
        let derivative = derive(graph, calculus, &run(first, vec![body.clone()]), &seed)?;
        self.sites.extend(derivative.map(|derivative| Site { access, visit, conditional: true, derivative }));
        Ok(())
    }
}
