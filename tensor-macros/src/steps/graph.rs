//! The tensors and indices that the forward and backward kernels of a comprehension share, and the cutting
//! of one kernel from them.
//!
//! The ranges are solved once, from the statements as they were written. Here every index runs from zero to
//! a known length, so statements can be split and turned round without changing what inference would find.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident};
use syn::{Error, Result};

use super::bare;
use crate::check::build::index;
use crate::check::condition::Conjuncts;
use crate::check::indices::MAX_INDICES;
use crate::check::model::{Model, Ordered, Origin, Policy, Range, Recurrence, Statement, intern};
use crate::check::tree::{Expr, Mode, Op, Shortcut};
use crate::syntax::comprehension::Assignment;
use crate::syntax::tokens::generated;

#[derive(Default)]
pub struct Graph {
    /// Each operand's `axes` are indices of its axes' lengths. The places of captured and outside values are
    /// variables of the expansion.
    pub model: Model,
    /// The length of each index. Those known to be equal are one expression.
    pub lens: Vec<Expr>,
    /// For each wide tensor, the indices of each access that it has been made from in the end.
    pub sources: BTreeMap<usize, Vec<BTreeSet<usize>>>,
    /// For each of those that is its formula, that, in terms of its axes.
    pub formulas: BTreeMap<usize, Expr>,
    /// For some tensors, where they may be other than zero, in terms of their axes.
    pub supports: BTreeMap<usize, Conjuncts>,
    /// For each index that took the place of a varying one, a range that has every value of that.
    pub reaches: BTreeMap<usize, [Expr; 2]>,
    /// The maxima that no result depends on.
    pub cancelled: BTreeSet<usize>,
    /// Each version of an operand that is written in place, with that operand.
    pub in_place: BTreeMap<usize, usize>,
}

/// `target op= value for over`, or with no operator, the definition of the target.
#[derive(Clone)]
pub struct Write {
    pub target: Expr,
    pub assignment: Option<Assignment>,
    /// It may have the ordered indices of its recurrence too.
    pub over: Vec<usize>,
    pub recurrence: Option<usize>,
    pub value: Expr,
    pub text: String,
}

impl Write {
    pub fn operand(&self) -> usize {
        self.target.operand().expect("a target is an access")
    }
}

/// The operands that some statements read, and do not define.
pub fn inputs<'a>(writes: impl IntoIterator<Item = &'a Write>) -> BTreeSet<usize> {
    let (mut read, mut defined) = (BTreeSet::new(), BTreeSet::new());
    for write in writes {
        defined.extend(write.assignment.is_none().then(|| write.operand()));
        [&write.target, &write.value].iter().for_each(|expr| expr.visit(&mut |part| read.extend(part.operand())));
    }
    &read - &defined
}

impl Graph {
    /// The variable of the expansion that holds an operand.
    pub fn variable(&self, operand: usize) -> Ident {
        format_ident!("__tensor{operand}", span = generated(self.model.operands[operand].span))
    }

    pub fn index(&mut self, name: Ident, len: Expr) -> usize {
        self.lens.push(len);
        self.model.index(name, Range::Inferred)
    }

    /// An index that no statement has yet, for each axis of an operand.
    pub fn fresh_axes(&mut self, operand: usize) -> Vec<usize> {
        let axes = self.model.operands[operand].axes.clone();
        axes.into_iter()
            .map(|axis| self.index(self.model.indices[axis].name.clone(), self.lens[axis].clone()))
            .collect()
    }

    pub fn tensor(&mut self, name: impl Into<String>, span: Span, axes: Vec<usize>) -> usize {
        let operand = self.model.add(name.into(), span, Origin::Lifted, axes);
        self.model.operands[operand].is_flat = true;
        operand
    }

    /// A new tensor with the shape of another.
    pub fn twin(&mut self, name: impl Into<String>, of: usize) -> usize {
        self.tensor(name, self.model.operands[of].span, self.model.operands[of].axes.clone())
    }

    /// The same, with the very axes of that one's tensor, for a value that the backward pass is given.
    pub fn stand_in(&mut self, name: impl Into<String>, of: usize) -> usize {
        let twin = self.twin(name, of);
        self.model.operands[twin].is_flat = self.model.operands[of].is_flat;
        twin
    }

    pub fn is_ordered(&self, recurrence: Option<usize>, index: usize) -> bool {
        recurrence.is_some_and(|own| self.model.recurrences[own].ordered.iter().any(|own| own.index == index))
    }

    pub fn len(&self, operand: usize, axis: usize) -> Expr {
        // With too many subscripts, the kernel fails before this is used.
        let len = self.model.operands[operand].axes.get(axis).map(|&index| self.lens[index].clone());
        len.unwrap_or_else(|| Expr::integer(0, Span::call_site()))
    }

    pub fn at(&self, operand: usize, indices: &[usize]) -> Expr {
        self.model.at(operand, indices)
    }

    pub fn is_wide(&self, operand: usize) -> bool {
        self.model.operands[operand].policy.is_wide
    }

    pub fn reads_wide(&self, expr: &Expr) -> bool {
        expr.any(|part| part.operand().is_some_and(|own| self.is_wide(own)))
    }

    pub fn has_same_len(&self, a: usize, b: usize) -> bool {
        self.lens[a].key().is_some_and(|key| Some(key) == self.lens[b].key())
    }

    /// The index along an axis of an access, if it stands alone there and runs over the whole of that.
    pub fn along(&self, access: &Expr, axis: usize) -> Option<usize> {
        let Op::Access(own) = &access.op else { return None };
        let whole = *self.model.operands[own.operand].axes.get(axis).filter(|_| own.modes[axis] == Mode::Checked)?;
        let is_fixed = |&index: &usize| !matches!(self.model.indices[index].range, Range::Varying);
        bare(&access.args[axis]).filter(|own| is_fixed(own) && self.has_same_len(*own, whole))
    }

    /// Those along all its axes.
    pub fn whole(&self, access: &Expr) -> Option<Vec<usize>> {
        let Op::Access(own) = &access.op else { return None };
        (0..own.modes.len()).map(|axis| self.along(access, axis)).collect()
    }

    /// An expression with the formula of each wide tensor in place of that.
    pub fn spelt_out(&self, expr: &Expr) -> Expr {
        let known = expr.operand().and_then(|own| Some((own, self.formulas.get(&own)?, self.whole(expr)?)));
        let Some((operand, formula, subscripts)) = known else {
            return Expr::new(
                expr.op.clone(),
                Vec::from_iter(expr.args.iter().map(|own| self.spelt_out(own))),
                expr.span,
            );
        };
        let subscripts = subscripts.into_iter().map(|own| index(own, expr.span));
        let names = Vec::from_iter(self.model.operands[operand].axes.iter().copied().zip(subscripts));
        Expr::new(Op::Block(true), [self.spelt_out(formula).renamed(&names)], expr.span)
    }

    /// Where an element may be other than zero.
    pub fn support(&self, access: &Expr) -> Conjuncts {
        let known = access
            .operand()
            .filter(|_| self.whole(access).is_some())
            .and_then(|own| Some((own, self.supports.get(&own)?)));
        let Some((operand, support)) = known else { return Conjuncts::default() };
        let names = Vec::from_iter(self.model.operands[operand].axes.iter().copied().zip(access.args.clone()));
        Conjuncts(support.0.iter().map(|own| own.clone().renamed(&names)).collect())
    }

    /// Notes where an element of a tensor may be other than zero. Its subscripts are indices.
    pub fn set_support(&mut self, access: &Expr, support: Conjuncts) {
        let operand = access.operand().expect("it is an access");
        let axes = self.model.operands[operand].axes.iter().map(|&own| index(own, access.span));
        let names = Vec::from_iter(access.args.iter().filter_map(bare).zip(axes));
        self.supports.insert(operand, Conjuncts(support.0.into_iter().map(|own| own.renamed(&names)).collect()));
    }

    /// A sum whose results are read only where a condition holds, and which could fault elsewhere.
    pub fn where_used(&self, mut sum: Expr, condition: &Expr) -> Expr {
        let is_inside = |part: &Expr| {
            matches!(part.op, Op::Binary(syn::BinOp::Mul(_)) | Op::Index(_)) || self.whole(part).is_some()
        };
        if let (Op::Reduce(reduction), [body, filter]) = (&mut sum.op, &mut sum.args[..])
            && !condition.is_truth()
            && body.any(|part| !is_inside(part))
        {
            reduction.shortcut = filter.is_truth().then_some(Shortcut::Unused);
            *filter = condition.clone().and(filter.clone());
        }
        sum
    }

    /// `operand[over] = value`.
    pub fn definition(&self, operand: usize, over: Vec<usize>, value: Expr) -> Write {
        let target = self.at(operand, &over);
        let text = format!("{} = {}", target.text(), value.sketch(&self.model));
        Write { target, assignment: None, over, recurrence: None, value, text }
    }

    /// Some statements as a comprehension of their own, and the number that each operand has in it.
    /// A forward one follows a range wherever it leads, so that it reports a subscript that is out of bounds.
    pub fn kernel(&self, writes: &[&Write], locals: usize, is_forward: bool) -> Result<(Model, HashMap<usize, usize>)> {
        let (model, operands, scope) = Default::default();
        let mut cut = Cut { graph: self, model, operands, scope, is_forward };
        cut.model.locals = locals;
        for operand in inputs(writes.iter().copied()) {
            let own = &self.model.operands[operand];
            let place = Origin::Borrowed(self.variable(operand).into_token_stream());
            let copy = cut.model.add(own.name.clone(), own.span, place, Vec::new());
            let (new, ranks) = (&mut cut.model.operands[copy], own.runs.iter().map(|_| (own.axes.len(), own.span)));
            (new.runs, new.is_flat, new.ranks) = (own.runs.clone(), own.is_flat, ranks.collect());
            new.written = writes.iter().any(|write| write.operand() == operand);
            cut.operands.insert(operand, copy);
        }
        writes.chunk_by(|a, b| a.recurrence == b.recurrence).try_for_each(|own| cut.item(own))?;
        Ok((cut.model, cut.operands))
    }
}

/// Renumbers what it copies, giving each statement and reduction indices of its own.
struct Cut<'a> {
    graph: &'a Graph,
    model: Model,
    operands: HashMap<usize, usize>,
    /// Each index, and its copy. Innermost last.
    scope: Vec<(usize, usize)>,
    is_forward: bool,
}

impl Cut<'_> {
    /// Some statements of one recurrence, or of none.
    fn item(&mut self, writes: &[&Write]) -> Result<()> {
        let (graph, mut first, mut unfinished) = (self.graph, self.model.indices.len(), Vec::new());
        self.scope.clear();
        for write in writes.iter().filter(|own| own.assignment.is_none()) {
            let own = &graph.model.operands[write.operand()];
            let operand = self.model.add(own.name.clone(), own.span, Origin::Unnamed, Vec::new());
            let new = &mut self.model.operands[operand];
            (new.stored, new.written, new.runs, new.is_flat) =
                (own.stored.clone(), true, own.runs.clone(), own.is_flat);
            let relative_to = own.policy.relative_to.clone().filter(|_| self.is_forward);
            new.policy = Policy {
                relative_to: relative_to.map(|(top, axes)| (self.operands[&top], axes)),
                ..own.policy.clone()
            };
            self.operands.insert(write.operand(), operand);
            unfinished.extend(write.recurrence.map(|_| operand));
        }
        let recurrence = writes[0].recurrence.map(|own| {
            let ordered = graph.model.recurrences[own].ordered.iter();
            let ordered = ordered.map(|own| Ordered { index: self.declare(own.index, false), ..*own }).collect();
            self.model.recurrences.push(Recurrence { ordered, made: unfinished.clone() });
            self.model.recurrences.len() - 1
        });
        let depth = self.scope.len();
        for write in writes {
            self.statement(write, first, (recurrence, unfinished.clone()))?;
            unfinished.retain(|&own| own != self.operands[&write.operand()]);
            first = self.model.indices.len();
            self.scope.truncate(depth);
        }
        Ok(())
    }

    fn statement(
        &mut self,
        write: &Write,
        first: usize,
        (recurrence, unfinished): (Option<usize>, Vec<usize>),
    ) -> Result<()> {
        let over = write.over.iter().filter(|&&index| !self.graph.is_ordered(write.recurrence, index));
        let over = Vec::from_iter(over).into_iter().map(|&index| self.declare(index, false)).collect();
        if write.assignment.is_none() {
            let axes = write.target.args.iter().flat_map(Expr::indices).map(|index| self.copy_of(index)).collect();
            self.model.operands[self.operands[&write.operand()]].axes = axes;
        }
        let (destination, value) = (self.expr(&write.target), self.expr(&write.value));
        if self.model.indices.len() - first > MAX_INDICES {
            let message = format!("the gradient of this needs more than {MAX_INDICES} indices; split it with `let`");
            return Err(Error::new(write.value.span, message));
        }
        self.model.statements.push(Statement {
            destination,
            assignment: write.assignment.unwrap_or(Assignment::Set),
            defines: write.assignment.is_none(),
            value,
            filter: None,
            over,
            indices: first..self.model.indices.len(),
            recurrence,
            unfinished,
            text: write.text.clone(),
        });
        Ok(())
    }

    fn declare(&mut self, index: usize, varies: bool) -> usize {
        let name = self.graph.model.indices[index].name.clone();
        let range = match varies {
            true => Range::Varying,
            false => Range::Given(Expr::integer(0, name.span()), self.expr(&self.graph.lens[index])),
        };
        let copy = self.model.index(name, range);
        self.scope.push((index, copy));
        copy
    }

    fn copy_of(&self, index: usize) -> usize {
        self.scope.iter().rev().find(|(own, _)| *own == index).expect("an index is in scope where it is used").1
    }

    fn expr(&mut self, expr: &Expr) -> Expr {
        let (mut op, depth, from) = (expr.op.clone(), self.scope.len(), &self.graph.model);
        let is_same = |left: &TokenStream, right: &TokenStream| left.to_string() == right.to_string();
        match &mut op {
            Op::Index(index) => *index = self.copy_of(*index),
            Op::Capture(n) => *n = intern(&mut self.model.captures, &from.captures[*n], is_same),
            Op::Outside(n) => *n = intern(&mut self.model.outside, &from.outside[*n], is_same),
            Op::Access(access) => {
                let reaches = |own: &usize| self.is_forward && self.graph.reaches.contains_key(own);
                access.is_whole = self.graph.whole(expr).is_some_and(|all| !all.iter().any(reaches));
                access.operand = self.operands[&access.operand];
            }
            Op::Reduce(reduction) => {
                for own in &mut reduction.indices {
                    let reach = self.graph.reaches.get(own).filter(|_| self.is_forward);
                    *own = self.declare(*own, reduction.varying.contains(own));
                    if let Some([start, end]) = reach {
                        self.model.indices[*own].range = Range::Given(self.expr(start), self.expr(end));
                    }
                }
                let is_zero = |factor: &Expr| {
                    let support = self.graph.support(factor);
                    !support.is_empty() && support.implies_all(&Conjuncts::of(&expr.args[1], true))
                };
                if let Op::Binary(syn::BinOp::Mul(_)) = expr.args[0].op {
                    reduction.shortcut =
                        expr.args[0].args.iter().position(is_zero).map(Shortcut::ZeroFactor).or(reduction.shortcut);
                }
                if reduction.reducer.adds() && !expr.args[1].is_truth() && is_zero(&expr.args[0]) {
                    reduction.shortcut = Some(Shortcut::ZeroTerm);
                }
                reduction.varying.iter_mut().for_each(|own| *own = self.copy_of(*own));
            }
            _ => {}
        }
        let args: Vec<_> = expr.args.iter().map(|arg| self.expr(arg)).collect();
        self.scope.truncate(depth);
        Expr::new(op, args, expr.span)
    }
}
