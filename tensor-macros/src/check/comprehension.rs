//! Resolves and checks the statements of a comprehension.

use proc_macro2::Ident;
use syn::parse::Parse;
use syn::{Error, Result};

use super::model::{Model, Origin, Outcome, Range, Statement};
use super::resolver::{Context, Resolver};
use super::tree::{Expr, Op};
use super::{ranges, writes};
use crate::syntax::attributes::Portability;
use crate::syntax::comprehension::{self as syntax, Assignment, Comprehension, Left, peel};
use crate::syntax::hygiene::same_name;
use crate::syntax::tokens::{mark, parse};

pub fn check(comprehension: &Comprehension) -> Result<(Model, Outcome)> {
    let mut resolver =
        Resolver::new(Context::Comprehension, comprehension.attributes.portability != Portability::Portable);
    let mut outcome = Outcome::Tuple(Vec::new());
    for (n, statement) in comprehension.statements.iter().enumerate() {
        let is_value = comprehension.has_value && n + 1 == comprehension.statements.len();
        let named = matches!(statement.left, Left::None).then(|| syn::parse2(mark(&statement.right)).ok()).flatten();
        match (&statement.left, named.and_then(|expr| resolver.temporaries(&expr))) {
            (Left::None | Left::New(_), _) if !is_value => {
                resolver.report(Error::new(
                    statement.span,
                    "this value is never used: name it with `let`, or make it the last item, with no `;`",
                ));
            }
            (Left::Let(name, ..), _) if is_value => {
                _ = resolver.fail(name, format!("a block ends in its value: add `; {name}`"))
            }
            (_, Some(temporaries)) => outcome = temporaries,
            (left, None) => {
                let operand = resolver.comprehend(statement);
                match left {
                    Left::None => outcome = Outcome::Scalar(operand),
                    Left::New(_) => outcome = Outcome::Tensor(operand),
                    _ => {}
                }
            }
        }
    }
    resolver.verdict().map(|()| (resolver.model, outcome))
}

impl Resolver {
    /// A temporary, or a tuple of them.
    fn temporaries(&mut self, expr: &syn::Expr) -> Option<Outcome> {
        match peel(expr) {
            syn::Expr::Path(path) => {
                let operand = self.model.temporary(path.path.get_ident()?)?;
                Some(if matches!(self.model.operands[operand].origin, Origin::Named(_, true)) {
                    Outcome::Scalar(operand)
                } else {
                    Outcome::Tensor(operand)
                })
            }
            syn::Expr::Tuple(tuple) => {
                let mut members: Vec<Outcome> = Vec::new();
                for member in &tuple.elems {
                    match self.temporaries(member) {
                        Some(Outcome::Tensor(operand) | Outcome::Scalar(operand))
                            if members.iter().any(|other| other.members().contains(&operand)) =>
                        {
                            self.fail(member, "this is in the result already");
                        }
                        Some(outcome @ (Outcome::Tensor(_) | Outcome::Scalar(_))) => members.push(outcome),
                        _ if self.host => return None,
                        _ => {
                            _ = self
                                .fail(member, "several results are a tuple of temporaries: name this one with `let`")
                        }
                    }
                }
                Some(Outcome::Tuple(members))
            }
            _ => None,
        }
    }

    /// Adds a statement to the model, and gives the operand that it writes.
    fn comprehend(&mut self, statement: &syntax::Statement) -> usize {
        let (first, errors) = (self.model.indices.len(), self.errors.len());
        (self.scope, self.values) = (Vec::new(), Vec::new());
        let (axes, over) = self.declare_indices(statement, first);
        if let Some((word, _)) = &statement.clause.filter {
            self.fail(
                word,
                "only a reduction has a filter; to choose between values, write `if ... { ... } else { \
                ... }` on the right",
            );
        }
        let existing = match &statement.left {
            Left::Existing(place, _) => Some(self.destination(place)),
            _ => None,
        };
        let mut value = self.value(&statement.right);
        let mut define = |name: String, span, origin| {
            let operand = self.model.add(name, span, origin, axes.clone());
            (self.model.whole(operand), Assignment::Set)
        };
        let (destination, assignment) = match &statement.left {
            Left::Existing(_, assignment) => (existing.expect("it was resolved above"), *assignment),
            Left::Let(name, subscripts, ty) => {
                if let Some(ty) = ty {
                    value = Expr::new(Op::Ascribe(ty.clone()), [value], name.span());
                }
                define(name.to_string(), name.span(), Origin::Named(name.clone(), subscripts.is_none()))
            }
            Left::None | Left::New(_) => define("result".to_owned(), statement.span, Origin::Unnamed),
        };
        let Op::Access(access) = &destination.op else { return 0 };
        let (operand, defines, indices) =
            (access.operand, !matches!(statement.left, Left::Existing(..)), first..self.model.indices.len());
        self.model.operands[operand].written = true;
        if defines {
            self.model.operands[operand].stored = value.stored_type().cloned();
        }
        let clashes = |name: &&Ident| self.model.indices[first..].iter().any(|index| same_name(&index.name, name));
        if let Some(name) = self.values.iter().find(clashes).cloned() {
            self.fail(
                &name,
                format!(
                    "`{name}` is both an index and a Rust value in this statement; an index is in \
                scope only inside the parentheses or the statement of its `for`"
                ),
            );
        }
        let statement =
            Statement { destination, assignment, defines, value, over, indices, text: statement.text.clone() };
        // One mistake tends to leave an index without a range, too.
        if self.errors.len() == errors {
            self.errors.extend(
                writes::check(&self.model, &statement).and_then(|()| ranges::check(&self.model, &statement)).err(),
            );
        }
        self.model.statements.push(statement);
        operand
    }

    /// Gives the index of each axis of a new tensor, and all that the statement runs over.
    fn declare_indices(&mut self, statement: &syntax::Statement, first: usize) -> (Vec<usize>, Vec<usize>) {
        let left = match &statement.left {
            Left::New(names) | Left::Let(_, Some(names), _) => &names[..],
            _ => &[],
        };
        let find = |this: &Self, name: &Ident| {
            (first..this.model.indices.len()).find(|&index| same_name(&this.model.indices[index].name, name))
        };
        let axes =
            left.iter().map(|name| find(self, name).unwrap_or_else(|| self.declare_index(name, first))).collect();
        let declarations = &statement.clause.declarations;
        for (n, declaration) in declarations.iter().enumerate() {
            let name = &declaration.name;
            if declarations[..n].iter().any(|earlier| same_name(&earlier.name, name)) {
                self.fail(name, format!("`{name}` is declared twice"));
            } else if !left.iter().any(|own| same_name(own, name)) {
                if !matches!(statement.left, Left::Existing(..)) {
                    self.fail(
                        name,
                        format!(
                            "`{name}` is not on the left, and nothing is summed implicitly: write \
                        `sum(... for {name})`, or add it to the subscripts"
                        ),
                    );
                }
                self.declare_index(name, first);
            }
        }
        let over = (first..self.model.indices.len()).collect();
        for declaration in declarations {
            let Some(([start, end], index)) = self.range(declaration).zip(find(self, &declaration.name)) else {
                continue;
            };
            let name = &declaration.name;
            match [&start, &end].into_iter().find(|bound| !bound.is_fixed()) {
                None => self.model.indices[index].range = Range::Given(start.clone(), end.clone()),
                Some(bound) if bound.indices().contains(&index) => {
                    self.fail(
                        name,
                        format!("`{name}` is both an index and a Rust value in this statement: rename the index"),
                    );
                }
                Some(bound) => {
                    self.report(Error::new(
                        bound.span,
                        "only a reduction's range may depend on indices and \
                        temporaries; use a fixed range, and `if` on the right",
                    ));
                }
            }
        }
        (axes, over)
    }

    fn destination(&mut self, place: &[proc_macro2::TokenTree]) -> Expr {
        match parse(syn::Expr::parse, place) {
            Ok(expr) if matches!(peel(&expr), syn::Expr::Index(_)) || self.temporaries(&expr).is_some() => {
                self.access(&expr)
            }
            Ok(expr) => {
                let message = "the left side needs subscripts, such as `y[i]`, or `y[]` for rank 0; for a Rust \
                    variable, write `total += comprehend!(sum(...))`";
                self.fail(expr, message)
            }
            Err(error) => self.report(error),
        }
    }
}
