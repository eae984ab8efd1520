//! Checks that a recurrence reads what it makes only at steps that have run: from the text where that shows it, and
//! otherwise by a condition on the ranges, or a test where the read is reached.

use syn::Error;

use super::build::{binary, block, branch, exact, index, method};
use super::linear::{Facts, Linear};
use super::model::{Condition, Model, Ordered, Range, Statement};
use super::resolver::Resolver;
use super::tree::{Access, Expr, Mode, Op};

/// What the text shows of a read.
enum Verdict {
    Finished,
    Unfinished,
    /// It has the current value of each ordered index but the last, and this far back along that.
    Behind(Expr),
    Unknown,
}

impl Model {
    /// The start of an index's range, and its end.
    fn ends(&self, own: usize, at: &Expr) -> [Expr; 2] {
        let start = self.indices[own].range.start().cloned().unwrap_or_else(|| Expr::integer(0, at.span));
        match &self.indices[own].range {
            Range::Given(_, end) => [start, end.clone()],
            _ => [start.clone(), exact(start, "+", Expr::leaf(Op::Len(own), at.span))],
        }
    }

    /// Whether the facts keep a subscript within the range of an ordered index.
    fn stays_within(&self, facts: &Facts, own: usize, position: &Expr) -> bool {
        let ([start, end], current) = (self.ends(own, position), index(own, position.span));
        facts.shows_order(&start, 0, position)
            && (facts.shows_order(position, 0, &current) || facts.shows_order(position, 1, &end))
    }

    /// Where a subscript lands in the range of an ordered index. One that has no boundary mode stays as it is.
    fn landed(&self, own: usize, position: &Expr, mode: Mode) -> Expr {
        let ([start, end], number) = (self.ends(own, position), |value| Expr::integer(value, position.span));
        let (along, len) = (exact(position.clone(), "-", start.clone()), exact(end, "-", start.clone()));
        let last = exact(len.clone(), "-", number(1));
        let along = match mode {
            Mode::Checked | Mode::Pad => return position.clone(),
            Mode::Clamp => method("min", [method("max", [along, number(0)]), last]),
            Mode::Wrap => method("rem_euclid", [along, len]),
            Mode::Reflect => {
                let period = method("max", [exact(number(2), "*", last), number(1)]);
                let phase = method("rem_euclid", [along, period.clone()]);
                method("min", [phase.clone(), exact(period, "-", phase)])
            }
        };
        exact(start, "+", along)
    }
}

/// How many steps back a position is.
fn distance(own: Ordered, position: &Expr) -> Expr {
    let current = index(own.index, position.span);
    if own.reversed { exact(position.clone(), "-", current) } else { exact(current, "-", position.clone()) }
}

/// The reads of one statement.
struct Reads<'a> {
    model: &'a Model,
    statement: &'a Statement,
    /// A `#[host]` kernel finds for itself that an element is missing.
    host: bool,
    conditions: Vec<Condition>,
    errors: Vec<Error>,
}

impl Reads<'_> {
    /// Each ordered index, with a read's subscript and mode along it.
    fn along<'e>(&self, read: &'e Expr, access: &Access) -> Vec<(Ordered, &'e Expr, Mode)> {
        let axis = |own: &Ordered| self.model.axis_along(access.operand, own.index);
        self.model
            .ordered(self.statement)
            .iter()
            .map(|own| (*own, &read.args[axis(own)], access.modes[axis(own)]))
            .collect()
    }

    /// `current` says whether the current step has been written.
    fn verdict(&self, along: &[(Ordered, &Expr, Mode)], facts: &Facts, current: bool) -> Verdict {
        let mut is_current = true;
        for (n, &(own, position, mode)) in along.iter().enumerate() {
            let moves =
                !matches!(mode, Mode::Checked | Mode::Pad) && !self.model.stays_within(facts, own.index, position);
            let Some(back) = Linear::of(&distance(own, position)).filter(|_| !moves) else { return Verdict::Unknown };
            let is_last = n + 1 == along.len();
            match () {
                () if facts.shows(&back, 1) => return Verdict::Finished,
                () if facts.shows(&back, 0) && (current || !is_last || back.constant().is_some()) => {
                    is_current &= back.constant().is_some()
                }
                () if !is_current => return Verdict::Unknown,
                () if back.scaled(-1, 0).is_some_and(|ahead| facts.shows(&ahead, 1)) => return Verdict::Unfinished,
                () if is_last => return Verdict::Behind(distance(own, position)),
                () => return Verdict::Unknown,
            }
        }
        match (current, is_current) {
            (true, _) => Verdict::Finished,
            (false, true) => Verdict::Unfinished,
            (false, false) => Verdict::Unknown,
        }
    }

    /// Whether a read is of a step that has run, or is outside them all, which its mode deals with.
    fn is_finished(&self, along: &[(Ordered, &Expr, Mode)], current: bool) -> Expr {
        let truth = Expr::truth(along[0].1.span);
        let last = if current { truth } else { Expr::new(Op::Not, [truth], along[0].1.span) };
        let landed =
            |&(own, position, mode): &(Ordered, &Expr, Mode)| (own, self.model.landed(own.index, position, mode));
        let earlier = along.iter().map(landed).rev().fold(last, |rest, (own, position)| {
            let now = index(own.index, position.span);
            let before = binary(position.clone(), if own.reversed { ">" } else { "<" }, now.clone());
            branch(binary(position, "==", now), rest, before)
        });
        along.iter().map(landed).fold(earlier, |sum, (own, position)| {
            let [start, end] = self.model.ends(own.index, &position);
            binary(binary(sum, "||", binary(position.clone(), "<", start)), "||", binary(position, ">=", end))
        })
    }

    /// Checks an access, and gives the test that it needs where it is reached.
    fn access(&mut self, read: &mut Expr, facts: &Facts, conditional: bool) -> Option<Expr> {
        let made = &self.model.recurrences[self.statement.recurrence?].made;
        let Op::Access(mut access) = read.op.clone() else { return None };
        made.contains(&access.operand).then_some(())?;
        let (along, current) = (self.along(read, &access), !self.statement.unfinished.contains(&access.operand));
        match self.verdict(&along, facts, current) {
            Verdict::Finished => {}
            Verdict::Unfinished => {
                let (name, text) = (&self.model.operands[access.operand].name, &access.text);
                let own = self.model.ordered(self.statement)[along.len() - 1];
                let before = format!("{} {} 1", self.model.names([own.index]), if own.reversed { '+' } else { '-' });
                let message = format!(
                    "`{text}` reads a step of `{name}` that has not run: the step before this one is `{before}`, and \
                    `pad({before})` gives zero before the first"
                );
                self.errors.push(Error::new(read.span, message));
            }
            _ if self.host => {}
            verdict => {
                if let Verdict::Behind(back) = verdict
                    && !conditional
                    && let Some(distance) =
                        self.model.affine(&exact(back.clone(), "+", Expr::integer(current.into(), back.span)), false)
                    && along.iter().all(|own| !distance.terms.contains_key(&own.0.index))
                {
                    self.conditions.push(Condition::Earlier { read: read.clone(), distance });
                } else {
                    return Some(Expr::new(Op::Finished(access.text), [self.is_finished(&along, current)], read.span));
                }
            }
        }
        // A read that only a base case keeps inside is as good as padded, and so can be made where that does not hold.
        for (own, position, mode) in along.into_iter().filter(|_| conditional && !self.host) {
            if mode == Mode::Checked
                && Linear::of(&distance(own, position)).and_then(|back| back.constant()).is_some_and(|back| back != 0)
                && self.model.stays_within(facts, own.index, position)
            {
                access.modes[self.model.axis_along(access.operand, own.index)] = Mode::Pad;
            }
        }
        read.op = Op::Access(access);
        None
    }

    fn expr(&mut self, expr: &mut Expr, facts: &Facts, conditional: bool) {
        for n in 0..expr.args.len() {
            let (inside, conditional) = (facts.inside(self.model, expr, n), conditional || expr.is_conditional(n));
            self.expr(&mut expr.args[n], &inside, conditional);
        }
        if let Some(test) = self.access(expr, facts, conditional) {
            *expr = block([test], expr.clone());
        }
    }
}

impl Resolver {
    /// Checks the statements of the latest recurrence, from this one on.
    pub fn check_order(&mut self, first: usize) {
        for number in first..self.model.statements.len() {
            let (model, mut checked) = (&self.model, self.model.statements[number].clone());
            let statement = &model.statements[number];
            let mut reads = Reads { model, statement, host: self.host, conditions: Vec::new(), errors: Vec::new() };
            let ordered = model.ordered(statement).iter().map(|own| own.index);
            let mut facts = Facts::of_ranges(model, ordered.chain(statement.over.iter().copied()));
            if let Some(filter) = &mut checked.filter {
                reads.expr(&mut filter.condition, &facts, false);
                facts.assume(&filter.condition, true);
            }
            reads.expr(&mut checked.value, &facts, statement.filter.is_some());
            if !statement.defines {
                checked.destination.args.iter_mut().for_each(|own| reads.expr(own, &facts, statement.filter.is_some()));
                if let Some(test) = reads.access(&mut checked.destination.clone(), &facts, true) {
                    checked.value = block([test], checked.value);
                }
            }
            let Reads { conditions, errors, .. } = reads;
            self.model.conditions.extend(conditions);
            self.errors.extend(errors);
            self.model.statements[number] = checked;
        }
    }
}
