//! `for`, `while` and `loop`.

use super::{Frame, Tree};
use crate::exec::device::render::source::{Term, put};
use crate::exec::device::render::types::name;
use crate::exec::device::render::values::{Item, UNIT};
use crate::ir::formula::Op;

impl Frame<'_> {
    /// A fault ends every loop, which might otherwise never end.
    fn repeat(&mut self, header: &str, body: impl FnOnce(&mut Self) -> Option<Item>) -> Option<Item> {
        let stem = self.source.fresh("loop");
        self.loops.push(stem.clone());
        self.scope(&format!("for ({header}) "), |this| {
            put!(this.source, "if (fault) break;");
            this.scope("", body);
            put!(this.source, "{stem}_next:;");
        });
        self.loops.pop();
        put!(self.source, "{stem}_end:;");
        Some(UNIT)
    }

    pub(super) fn count(&mut self, inclusive: bool, reversed: bool, args: &[Tree]) -> Option<Item> {
        let (start, end, n) = (self.term(&args[1])?, self.term(&args[2])?, self.source.fresh("n"));
        let own = name(start.dtype);
        let header = match (inclusive, reversed) {
            (false, false) => format!("{own} {n} = {start}; {n} < {end}; {n}++"),
            (false, true) => format!("{own} {n} = {end}; {n} > {start} && ({n}--, 1);"),
            (true, false) => {
                format!("{own} {n} = {start}, {n}_on = {n} <= {end}; {n}_on; {n}_on = {n} < {end}, {n} += {n}_on")
            }
            (true, true) => {
                format!("{own} {n} = {end}, {n}_on = {n} >= {start}; {n}_on; {n}_on = {n} > {start}, {n} -= {n}_on")
            }
        };
        self.repeat(&header, |this| {
            this.declare(&args[0], Some(Item::Scalar(Term::new(start.dtype, n))));
            this.expr(&args[3])
        })
    }

    pub(super) fn repeat_while(&mut self, condition: &Tree, body: &Tree) -> Option<Item> {
        self.repeat(";;", |this| {
            let holds = this.term(condition)?;
            put!(this.source, "if (!{holds}) break;");
            this.expr(body)
        });
        // Without a `break`, `loop` has whatever type is wanted of it.
        (!matches!(condition.op, Op::Truth(true)) || body.breaks(0)).then_some(UNIT)
    }
}
