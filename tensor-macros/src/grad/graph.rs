//! The tensors and indices that the forward and backward kernels of a comprehension share, and the cutting
//! of one kernel from them.
//!
//! The ranges are solved once, from the statements as they were written. Here every index runs from zero to
//! a known length, so statements can be split and turned round without changing what inference would find.

use std::collections::{BTreeSet, HashMap};

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident};
use syn::{Error, Result};

use crate::check::model::{Model, Origin, Range, Statement, intern};
use crate::check::notation::MAX_INDICES;
use crate::check::tree::{Expr, Op};
use crate::syntax::comprehension::Assignment;
use crate::syntax::tokens::generated;

pub struct Graph {
    /// Each operand's `axes` are indices of its axes' lengths. The places of captured and outside values are
    /// variables of the expansion.
    pub model: Model,
    /// The length of each index. Those known to be equal are one expression.
    pub lens: Vec<Expr>,
}

/// `target op= value for over`, or with no operator, the definition of the target.
pub struct Write {
    pub target: Expr,
    pub assignment: Option<Assignment>,
    pub over: Vec<usize>,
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
        defined.insert(write.operand());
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
        self.model.add(name.into(), span, Origin::Lifted, axes)
    }

    /// A new tensor with the shape of another.
    pub fn twin(&mut self, name: impl Into<String>, of: usize) -> usize {
        self.tensor(name, self.model.operands[of].span, self.model.operands[of].axes.clone())
    }

    pub fn len(&self, operand: usize, axis: usize) -> Expr {
        // With too many subscripts, the kernel fails before this is used.
        let len = self.model.operands[operand].axes.get(axis).map(|&index| self.lens[index].clone());
        len.unwrap_or_else(|| Expr::integer(0, Span::call_site()))
    }

    pub fn at(&self, operand: usize, indices: &[usize]) -> Expr {
        self.model.at(operand, indices)
    }

    /// `operand[over] = value`.
    pub fn definition(&self, operand: usize, over: Vec<usize>, value: Expr) -> Write {
        let target = self.at(operand, &over);
        let text = format!("{} = {}", target.text(), value.sketch(&self.model));
        Write { target, assignment: None, over, value, text }
    }

    /// Some statements as a comprehension of their own, and the number that each operand has in it.
    pub fn kernel(&self, writes: &[&Write], locals: usize) -> Result<(Model, HashMap<usize, usize>)> {
        let mut cut = Cut { graph: self, model: Model::default(), operands: HashMap::new(), scope: Vec::new() };
        cut.model.locals = locals;
        for operand in inputs(writes.iter().copied()) {
            let own = &self.model.operands[operand];
            let place = Origin::Borrowed(self.variable(operand).into_token_stream());
            cut.operands.insert(operand, cut.model.add(own.name.clone(), own.span, place, Vec::new()));
        }
        writes.iter().try_for_each(|write| cut.statement(write))?;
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
}

impl Cut<'_> {
    fn statement(&mut self, write: &Write) -> Result<()> {
        let (first, own) = (self.model.indices.len(), &self.graph.model.operands[write.operand()]);
        self.scope.clear();
        let over = write.over.iter().map(|&index| self.declare(index, false)).collect();
        if write.assignment.is_none() {
            let axes = write.target.args.iter().flat_map(Expr::indices).map(|index| self.copy_of(index)).collect();
            let operand = self.model.add(own.name.clone(), own.span, Origin::Unnamed, axes);
            (self.model.operands[operand].stored, self.model.operands[operand].written) = (own.stored.clone(), true);
            self.operands.insert(write.operand(), operand);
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
            over,
            indices: first..self.model.indices.len(),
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
            Op::Access(access) => access.operand = self.operands[&access.operand],
            Op::Reduce(reduction) => {
                reduction.indices.iter_mut().for_each(|own| *own = self.declare(*own, reduction.varying.contains(own)));
                reduction.varying.iter_mut().for_each(|own| *own = self.copy_of(*own));
            }
            _ => {}
        }
        let args: Vec<_> = expr.args.iter().map(|arg| self.expr(arg)).collect();
        self.scope.truncate(depth);
        Expr::new(op, args, expr.span)
    }
}
