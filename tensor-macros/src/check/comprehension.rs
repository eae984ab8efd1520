//! Resolves and checks the statements of a comprehension.

use proc_macro2::{Ident, Span};
use syn::parse::Parse;
use syn::{Error, Result};

use super::model::{Filter, Model, Ordered, Origin, Outcome, Recurrence, Statement};
use super::ranges::accesses;
use super::resolver::{Binding, Context, Resolver};
use super::tree::{Expr, Op};
use super::{ranges, writes};
use crate::syntax::attributes::Portability;
use crate::syntax::comprehension::{self as syntax, Assignment, Comprehension, Item, Left, peel};
use crate::syntax::hygiene::same_name;
use crate::syntax::tokens::{RUN, mark, parse, text};

pub fn check(comprehension: &Comprehension) -> Result<(Model, Outcome)> {
    Resolver::new(Context::Comprehension, comprehension.attributes.portability != Portability::Portable)
        .block_of(comprehension)
}

/// The subscripts of what a statement makes.
fn subscripts(statement: &syntax::Statement) -> &[Ident] {
    match &statement.left {
        Left::New(names) | Left::Let(_, Some(names), _) => names,
        _ => &[],
    }
}

/// What a recurrence gives each of its statements.
#[derive(Default)]
struct Step {
    recurrence: Option<usize>,
    /// The ordered indices, in scope.
    scope: Vec<(Ident, Binding)>,
    /// The tensor of each statement that makes one with an axis for each of those. The current one's is first.
    made: Vec<Option<usize>>,
}

impl Resolver {
    pub fn block_of(mut self, comprehension: &Comprehension) -> Result<(Model, Outcome)> {
        let mut outcome = Outcome::Tuple(Vec::new());
        for (n, item) in comprehension.items.iter().enumerate() {
            let (is_value, statement) =
                (comprehension.has_value && n + 1 == comprehension.items.len(), &item.statements[0]);
            let is_plain = matches!(statement.left, Left::None) && item.ordered.is_empty();
            let named = is_plain.then(|| syn::parse2(mark(&statement.right)).ok()).flatten();
            let unused = item.statements.iter().find(|own| !is_value && matches!(own.left, Left::None | Left::New(_)));
            let temporaries = named.and_then(|expr| self.temporaries(&expr));
            if let Some(unused) = unused {
                let message = "this value is never used: name it with `let`, or make it the last item, with no `;`";
                self.report(Error::new(unused.span, message));
                continue;
            }
            match (&statement.left, temporaries) {
                (Left::Let(name, ..), _) if is_value => {
                    _ = self.fail(name, format!("a block ends in its value: add `; {name}`"))
                }
                (_, Some(temporaries)) => outcome = temporaries,
                (left, None) => match (left, self.item(item)) {
                    (Left::None, operand) => outcome = Outcome::Scalar(operand),
                    (Left::New(_), operand) => outcome = Outcome::Tensor(operand),
                    _ => {}
                },
            }
        }
        if let Some(run) = self.model.indices.iter().find(|own| own.name == RUN).map(|own| own.name.span())
            && self.model.spread_operands().next().is_none()
            && self.errors.is_empty()
        {
            self.report(Error::new(
                run,
                "nothing says which axes `...` stands for: give it to an operand as a subscript",
            ));
        }
        self.verdict()?;
        outcome.members().into_iter().for_each(|own| self.model.operands[own].is_result = true);
        Ok((self.model, outcome))
    }

    /// Adds an item's statements to the model, and gives the operand that the last one writes.
    fn item(&mut self, item: &Item) -> usize {
        let (first, errors, mut indices) = (self.model.statements.len(), self.errors.len(), self.model.indices.len());
        (self.scope, self.values) = (Vec::new(), Vec::new());
        let (mut step, mut written) = (self.recurrence(item), 0);
        for statement in &item.statements {
            self.scope.clone_from(&step.scope);
            written = self.comprehend(statement, item, &step, indices);
            (indices, self.values) = (self.model.indices.len(), Vec::new());
            step.made.remove(0);
        }
        // One mistake tends to leave an index without a range, too.
        for number in first..self.model.statements.len() {
            if self.errors.len() == errors {
                let checked = writes::check(&self.model, &self.model.statements[number]);
                match checked.and_then(|conditions| ranges::check(&self.model, number).map(|()| conditions)) {
                    Ok(conditions) => self.model.conditions.extend(conditions),
                    Err(error) => self.errors.push(error),
                }
            }
        }
        if let Some(recurrence) = step.recurrence.filter(|_| self.errors.len() == errors) {
            self.check_order(first);
            let defined =
                self.model.steps(recurrence).filter(|own| own.defines).filter_map(|own| own.destination.operand());
            self.expired.extend(defined.filter(|own| !self.model.recurrences[recurrence].made.contains(own)));
        }
        written
    }

    /// Declares an item's ordered indices, and the tensors that have an axis for each, which it may read at once.
    fn recurrence(&mut self, item: &Item) -> Step {
        if item.ordered.is_empty() {
            return Step { made: vec![None], ..Step::default() };
        }
        let (first, mut ordered, mut made) = (self.model.indices.len(), Vec::new(), Vec::<Option<usize>>::new());
        for declaration in &item.ordered {
            if declaration.name == RUN {
                self.fail(&declaration.name, "`...` has no order: give `scan` an index");
            }
            let reversed = declaration.range.as_ref().is_some_and(|own| matches!(own.reversed, Some((_, false))));
            ordered.push(Ordered { index: self.declare_index(&declaration.name, first), reversed });
        }
        for statement in item.statements.iter() {
            let (names, mut ordered_names) = (subscripts(statement), item.ordered.iter().map(|own| &own.name));
            let count = |name: &Ident| names.iter().filter(|own| same_name(own, name)).count();
            let is_brief = item.is_group && ordered_names.clone().all(|name| count(name) == 0);
            let (name, origin) = match &statement.left {
                Left::Let(name, ..) if !is_brief => (name.clone(), Origin::Named(name.clone(), false)),
                Left::None | Left::New(_) => (Ident::new("result", statement.span), Origin::Unnamed),
                Left::Let(..) | Left::Existing(..) => {
                    made.push(None);
                    continue;
                }
            };
            if let Some(wrong) = ordered_names.find(|name| count(name) != 1) {
                let message = format!(
                    "`{name}` is made a step at a time, so it has `{wrong}` as one of its subscripts; to keep only the \
                    last step, subscript it afterwards"
                );
                self.fail(wrong, message);
            } else if let Some(repeated) = names.iter().find(|name| count(name) > 1) {
                self.fail(
                    repeated,
                    "a `scan` makes no diagonal: give each axis its own index, and use `if` on the right",
                );
            } else if self.model.temporary(&name).is_some_and(|own| made.contains(&Some(own))) {
                self.fail(&name, format!("`{name}` is declared twice in this `scan`"));
            }
            let operand = self.model.add(name.to_string(), name.span(), origin, vec![first; names.len()]);
            self.model.operands[operand].runs = (0..names.len()).filter(|&axis| names[axis] == RUN).collect();
            made.push(Some(operand));
        }
        self.model.recurrences.push(Recurrence { ordered, made: made.iter().flatten().copied().collect() });
        Step { recurrence: Some(self.model.recurrences.len() - 1), scope: self.scope.clone(), made }
    }

    /// A temporary, or a tuple of them.
    fn temporaries(&mut self, expr: &syn::Expr) -> Option<Outcome> {
        match peel(expr) {
            syn::Expr::Path(path) => {
                let operand = self.model.temporary(path.path.get_ident()?)?;
                if let Some(message) = self.misuse(operand, 0, &[]).filter(|_| self.expired.contains(&operand)) {
                    self.fail(expr, message);
                }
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

    /// Adds a statement to the model, and gives the operand that it writes. Its indices start at `first`.
    fn comprehend(&mut self, statement: &syntax::Statement, item: &Item, step: &Step, first: usize) -> usize {
        let defines = !matches!(statement.left, Left::Existing(..));
        let (axes, over) = self.declare_indices(statement, first);
        let filter = self.resolve_ranges(statement, item, first, defines);
        let existing = match &statement.left {
            Left::Existing(place, _) => Some(self.destination(place)),
            _ => None,
        };
        let mut value = self.value(&statement.right);
        if matches!(&value.tail().op, Op::Tuple) && !value.tail().args.is_empty() {
            let message =
                "an element is one number: make a tensor of each with `let`, and end the block in their tuple";
            value = self.report(Error::new(value.tail().span, message));
        }
        let mut define = |name: String, span, origin| {
            let operand = step.made[0].unwrap_or_else(|| self.model.add(name, span, origin, axes.clone()));
            self.model.operands[operand].axes.clone_from(&axes);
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
        let Some(operand) = destination.operand() else { return 0 };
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
        let (indices, text) = (first..self.model.indices.len(), statement.text.clone());
        let (recurrence, unfinished) = (step.recurrence, step.made.iter().flatten().copied().collect());
        let statement =
            Statement { destination, assignment, defines, value, filter, over, indices, recurrence, unfinished, text };
        self.refuse_unordered(&statement, operand);
        self.model.statements.push(statement);
        operand
    }

    /// A `let` may take the name of a variable that it reads, but one that reads its neighbours is meant as a recurrence.
    fn refuse_unordered(&mut self, statement: &Statement, operand: usize) {
        let (own, operands) = (&statement.destination, &self.model.operands);
        let (true, Origin::Named(name, false)) = (statement.defines, &operands[operand].origin) else { return };
        let shifted = accesses(statement).into_iter().find_map(|read| {
            let is_namesake =
                matches!(&operands[read.access.operand].origin, Origin::Borrowed(place) if *name == text(place));
            (is_namesake && read.access.modes.len() == own.args.len()).then_some(())?;
            let is_shifted = |(subscript, index): &(&Expr, &Expr)| {
                subscript.key() != index.key() && !subscript.indices().is_disjoint(&index.indices())
            };
            let (_, index) = read.expr.args.iter().zip(&own.args).find(is_shifted)?;
            Some((read.expr, self.model.names(index.indices())))
        });
        if let Some((read, index)) = shifted {
            let message = format!(
                "`{}` reads the tensor that this statement makes: to run in order, end it in `scan {index}`, and to read \
                another `{name}`, give this one a new name",
                read.text()
            );
            self.report(Error::new(read.span, message));
        }
    }

    /// Gives the index of each axis of a new tensor, and all that the statement runs over in one step.
    fn declare_indices(&mut self, statement: &syntax::Statement, first: usize) -> (Vec<usize>, Vec<usize>) {
        let (left, own) = (subscripts(statement), self.model.indices.len());
        let axes =
            left.iter().map(|name| self.index_named(name).unwrap_or_else(|| self.declare_index(name, first))).collect();
        if let Some(second) = left.iter().filter(|name| *name == RUN).nth(1) {
            self.fail(second, "an access has `...` only once");
        }
        let declarations = &statement.clause.declarations;
        for (n, declaration) in declarations.iter().enumerate() {
            let (name, spelled) = (&declaration.name, text(&declaration.name));
            let is_ordered = self.index_named(name).is_some_and(|index| index < own);
            if is_ordered || declarations[..n].iter().any(|earlier| same_name(&earlier.name, name)) {
                self.fail(name, format!("`{spelled}` is declared twice"));
            } else if !left.iter().any(|own| same_name(own, name)) {
                if !matches!(statement.left, Left::Existing(..)) {
                    self.fail(
                        name,
                        format!(
                            "`{spelled}` is not on the left, and nothing is summed implicitly: write \
                        `sum(... for {spelled})`, or add it to the subscripts"
                        ),
                    );
                }
                self.declare_index(name, first);
            }
        }
        (axes, (own..self.model.indices.len()).collect())
    }

    fn index_named(&self, name: &Ident) -> Option<usize> {
        if let Some(&Binding::Index(index)) = self.lookup(name) { Some(index) } else { None }
    }

    /// Gives their ranges to the indices from `first` on, and gives the statement's filter.
    fn resolve_ranges(
        &mut self,
        statement: &syntax::Statement,
        item: &Item,
        first: usize,
        defines: bool,
    ) -> Option<Filter> {
        let (ordered, free) = (item.ordered.iter().map(|own| (own, true)), statement.clause.declarations.iter());
        let mut condition = Expr::truth(Span::call_site());
        for (declaration, is_ordered) in ordered.chain(free.map(|own| (own, false))) {
            let Some(index) = self.index_named(&declaration.name).filter(|&index| index >= first) else { continue };
            let Some(interval) = self.interval(declaration, is_ordered) else { continue };
            condition =
                condition.and(self.statement_range(index, interval, !(defines || (is_ordered && item.is_group))));
        }
        let is_stepped =
            |name: &&Ident| self.index_named(name).is_some_and(|own| self.model.indices[own].value.is_some());
        if let (Left::Let(..), Some(name)) = (&statement.left, subscripts(statement).iter().find(is_stepped)) {
            self.fail(
                name,
                format!("a `let` has every position in its range: count the steps with `{name}`, and multiply it"),
            );
        }
        match &statement.clause.filter {
            Some((word, _)) if defines => {
                let message = "a new tensor has every element, so it takes no filter; to choose between values, write \
                    `if ... { ... } else { ... }` on the right";
                self.fail(word, message);
                None
            }
            Some((_, tokens)) => Some(Filter { condition: condition.and(self.value(tokens)), is_of_ranges: false }),
            None => (!condition.is_truth()).then_some(Filter { condition, is_of_ranges: true }),
        }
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
