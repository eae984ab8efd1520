//! `if`, `match` and `return`, whose paths each leave a value in one place.

use super::{Frame, Tree};
use crate::exec::device::render::source::{Source, put};
use crate::exec::device::render::types::from_bits;
use crate::exec::device::render::values::{Item, UNIT};
use crate::ir::formula::Op;

/// Where branches leave their value. It is declared by the first that has one.
pub(super) struct Join {
    label: String,
    value: Option<Item>,
}

impl Frame<'_> {
    /// Leaves a branch's value where the others leave theirs.
    fn join(source: &mut Source, joined: &mut Option<Item>, value: Option<Item>) {
        let Some(value) = value else { return };
        let place = joined.get_or_insert_with(|| value.map(&mut |term| source.variable(term.dtype)));
        source.assign(place, &value);
    }

    /// Evaluates a tree that `return` may leave.
    pub(super) fn returning(&mut self, body: &Tree) -> Option<Item> {
        self.exits.push(Join { label: self.source.fresh("returned"), value: None });
        self.scope("", |this| {
            let value = this.expr(body);
            Self::join(this.source, &mut this.exits.last_mut().expect("it was just added").value, value);
        });
        let Join { label, value } = self.exits.pop().expect("it was just added");
        put!(self.source, "{label}:;");
        value
    }

    /// Returns, with a value if there is one.
    pub(super) fn leave(&mut self, args: &[Tree]) -> Option<Item> {
        let (value, exit) = (self.all(args)?.pop().unwrap_or(UNIT), self.exits.last_mut()?);
        Self::join(self.source, &mut exit.value, Some(value));
        put!(self.source, "goto {};", exit.label);
        None
    }

    /// A condition, and one or two branches.
    pub(super) fn branch(&mut self, args: &[Tree]) -> Option<Item> {
        let (condition, mut joined) = (self.term(&args[0])?, (args.len() == 2).then_some(UNIT));
        for (opening, branch) in [format!("if ({condition}) "), "else ".to_owned()].iter().zip(&args[1..]) {
            self.scope(opening, |this| {
                let value = this.expr(branch);
                Self::join(this.source, &mut joined, value);
            });
        }
        joined
    }

    /// Whether `value` fits a pattern of `match`.
    fn fits(&mut self, pattern: &Tree, value: &Item) -> String {
        let compare = |this: &mut Self, operator: &str, bound: &Tree| {
            let bound = match bound.op {
                Op::Any => return "1".to_owned(),
                Op::Whole(bits) => Some(this.source.constant(from_bits(value.term().dtype, bits))),
                _ => this.term(bound),
            };
            format!("{} {operator} {}", value.term(), bound.expect("a constant has a value"))
        };
        let (tests, joint): (Vec<String>, _) = match pattern.op {
            Op::Or => (pattern.args.iter().map(|case| self.fits(case, value)).collect(), " || "),
            Op::Tuple => ((0..).zip(&pattern.args).map(|(n, own)| self.fits(own, &value.member(n))).collect(), " && "),
            Op::Range { inclusive } => {
                let below = if inclusive { "<=" } else { "<" };
                (vec![compare(self, ">=", &pattern.args[0]), compare(self, below, &pattern.args[1])], " && ")
            }
            _ => (vec![compare(self, "==", pattern)], ""),
        };
        if tests.is_empty() { "1".to_owned() } else { format!("({})", tests.join(joint)) }
    }

    pub(super) fn choose(&mut self, value: &Item, arms: &[Tree]) -> Option<Item> {
        let (label, mut joined) = (self.source.fresh("matched"), None);
        for arm in arms.chunks(4) {
            let fits = self.fits(&arm[0], value);
            self.scope(&format!("if ({fits}) "), |this| {
                this.declare(&arm[1], Some(value.clone()));
                let guard = this.term(&arm[2])?;
                this.scope(&format!("if ({guard}) "), |this| {
                    let result = this.expr(&arm[3]);
                    Self::join(this.source, &mut joined, result);
                    put!(this.source, "goto {label};");
                });
                Some(())
            });
        }
        put!(self.source, "{label}:;");
        joined
    }
}
