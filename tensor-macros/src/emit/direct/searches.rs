//! Recognises the loops of a body that search or only count, and takes the branches out of a search.

use std::collections::BTreeSet;

use quote::quote;

use super::scope::Nest;
use crate::check::build::branch;
use crate::check::tree::{Expr, Op};
use crate::emit::overflow::overflow_checks;

/// The most instructions that are worth running to save a branch.
const LIGHT: usize = 3;

/// Whether a `while` takes as many steps in one lane as in another, as it only counts.
pub fn only_counts(condition: &Expr, body: &Expr) -> bool {
    let counters = &condition.variables() & &body.assigned();
    let is_step = |statement: &Expr| {
        matches!(statement.op, Op::Assign(_))
            && statement.variables().is_subset(&counters)
            && !statement.any(|part| matches!(part.op, Op::Load(..) | Op::Lookup(..)))
    };
    !condition.looks_up()
        && body.args.iter().all(|statement| is_step(statement) || statement.assigned().is_disjoint(&counters))
}

/// Whether each step of a loop looks an element up where the last has led it, as a search does.
pub fn descends(body: &Expr) -> bool {
    let changing = &body.assigned() | &body.declared();
    let is_count = |statement: &&Expr| {
        matches!(statement.op, Op::Assign(_))
            && (&statement.variables() & &changing).len() == 1
            && !statement.looks_up()
    };
    let mut led =
        &BTreeSet::from_iter(body.args.iter().filter(|own| !is_count(own)).flat_map(Expr::assigned)) & &body.assigned();
    body.visit(&mut |part| {
        if let (Op::Let(pattern, _), false) = (&part.op, part.variables().is_disjoint(&led)) {
            led.extend(pattern.ids());
        }
    });
    body.any(|part| matches!(part.op, Op::Lookup(..)) && !part.variables().is_disjoint(&led))
}

/// Whether a value is cheap, and can be evaluated where its branch is not taken.
fn is_light(value: &Expr) -> bool {
    let is_heavy = |part: &Expr| {
        part.divides()
            || !matches!(part.op, Op::Local(_) | Op::Literal(_) | Op::Generic(..) | Op::Capture(_) | Op::Binary(_))
    };
    !value.peeled().any(is_heavy) && value.cost() <= LIGHT
}

/// The assignments that a branch consists of, if each is of such a value.
fn light_assignments(branch: &Expr) -> Option<Vec<&Expr>> {
    match (&branch.op, &branch.args[..]) {
        (Op::Block(_), statements) => {
            Some(statements.iter().map(light_assignments).collect::<Option<Vec<_>>>()?.concat())
        }
        (Op::Assign(None), [Expr { op: Op::Local(_), .. }, value]) => is_light(value).then(|| vec![branch]),
        _ => None,
    }
}

impl Nest<'_> {
    /// Turns the light branches of a loop's body into selections, since a search turns either way at random. Under
    /// overflow checks, what is not taken may not be evaluated.
    pub fn without_branches(&mut self, body: &Expr) -> Expr {
        let mut body = body.clone();
        body.rewrite(&mut |part| {
            let (Op::If, [condition, branches @ ..]) = (&part.op, &part.args[..]) else { return };
            // Each level would double the code.
            if condition.any(|own| matches!(own.op, Op::If)) {
                return;
            }
            let unless_checked = |selections: Expr| {
                branch(Expr::leaf(Op::Constant(overflow_checks()), part.span), part.clone(), selections)
            };
            let select = |args: Vec<Expr>| Expr::new(Op::Library(quote!(in_body::select), false), args, part.span);
            if branches.len() == 2 && branches.iter().all(is_light) {
                *part = unless_checked(select(part.args.clone()));
                return;
            }
            let Some(branches) = branches.iter().map(light_assignments).collect::<Option<Vec<_>>>() else { return };
            let test = self.name();
            let (test, mut statements) = (self.local(test), Vec::new());
            for (side, assignment) in
                branches.iter().enumerate().flat_map(|(side, own)| own.iter().map(move |own| (side, own)))
            {
                let [new, old] = [1 - side, side].map(|n| assignment.args[n].clone());
                let value = select(vec![test.read(), new, old]);
                statements.push(Expr::new(Op::Assign(None), [assignment.args[0].clone(), value], part.span));
            }
            statements.insert(0, test.bind(condition.clone()));
            *part = unless_checked(Expr::new(Op::Block(false), statements, part.span));
        });
        body
    }
}
