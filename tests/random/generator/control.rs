//! Branches, loops, variables and calls.

use std::mem;

use crate::case::Case;
use crate::code::Code;
use crate::types::{Class, Type, class};

impl Case {
    pub fn control(&mut self, ty: Type, depth: u32) -> Code {
        match self.rng.u32(..10) {
            0 | 1 => self.choice(ty, depth),
            2 | 3 => self.variables(ty, depth),
            4 | 5 => self.repetition(ty, depth),
            6 if self.generic.is_none() => self.call(ty, depth),
            _ => {
                let condition = self.condition(depth.min(1));
                let [then, otherwise] = self.perhaps(|this| [(); 2].map(|()| this.expression(ty, depth)));
                Code::same("(if $0 { $1 } else { $2 })", &[condition, then, otherwise])
            }
        }
    }

    /// Runs `write` with further values in scope.
    pub fn with<T>(&mut self, values: &[(Type, Code)], write: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.values.len();
        self.values.extend_from_slice(values);
        let written = write(self);
        self.values.truncate(before);
        written
    }

    fn choice(&mut self, ty: Type, depth: u32) -> Code {
        let integer = self.pick(&["i32", "i64", "u8", "i16"]);
        let integer = if self.generic == Some(integer) { "i8" } else { integer };
        let scrutinee = self.expression(integer, depth.min(1));
        let parts = self
            .perhaps(|this| [scrutinee, this.expression(ty, depth), this.leaf(ty), this.leaf(ty), this.condition(0)]);
        let templates = [
            "(match $0 { 0 => $1, 1 | 3 if $4 => $2, _ => $3 })",
            "(match $0 { 1..=2 => $2, other if other > 2 || $4 => $1, _ => $3 })",
        ];
        Code::same(self.pick(&templates), &parts)
    }

    fn variables(&mut self, ty: Type, depth: u32) -> Code {
        let (other, [a, b]) = (self.any_type(), [(); 2].map(|()| Code::word(self.name("v"))));
        let (first, second) = (self.expression(ty, depth), self.expression(other, depth.min(1)));
        let value = self.with(&[(ty, a.clone()), (other, b.clone())], |this| this.expression(ty, depth.max(1)));
        let templates = ["({ let $0 = $2; let $1 = $3; $4 })", "({ let ($0, $1) = ($2, $3); $4 })"];
        Code::same(self.pick(&templates), &[a, b, first, second, value])
    }

    fn repetition(&mut self, ty: Type, depth: u32) -> Code {
        let (total, initial, first) = (Code::word(self.name("v")), self.leaf(ty), self.indices.len());
        let nests = self.nests.len();
        let (counter, end) = if self.indexed && first < 4 {
            let len = self.length(0);
            self.enter(0, len, true, None);
            (self.indices[first].name.clone(), format!("n{len}"))
        } else {
            (self.name("v"), "3i64".to_owned())
        };
        let (step, stop) = self
            .perhaps(|this| (this.expression(ty, depth), this.with(&[(ty, total.clone())], |this| this.condition(0))));
        self.indices.truncate(first);
        if self.grad {
            // The backward pass runs the loop again for each element that it reads.
            self.nests[nests..].iter_mut().for_each(|nest| *nest = nest.repeat(2));
        }
        let (kernel, plain) = match class(ty) {
            Class::Bool => ("$0 ^= $1;", "$0 ^= $1;"),
            Class::Integer => {
                ("$0 = $0.wrapping_mul(3).wrapping_add($1);", "$0 = $0.wrapping_mul(3).wrapping_add($1);")
            }
            _ => self.pick(&[("$0 += $1;", "$0 = add($0, $1);"), ("$0 = $1 - $0;", "$0 = sub($1, $0);")]),
        };
        let step = Code::new(kernel, plain, &[total.clone(), step]);
        let templates = [
            "({ let mut $0 = $1; for $2 in 0..$3 { $4 if $5 { break; } } $0 })",
            "({ let mut $0 = $1; for $2 in (0..$3).rev() { if $5 { continue; } $4 } $0 })",
            "({ let mut $0 = $1; let mut $2 = 0i64; while $2 < $3 { if $5 { $4 } $2 += 1; } $0 })",
        ];
        Code::same(self.pick(&templates), &[total, initial, Code::word(counter), Code::word(end), step, stop])
    }

    /// Declares a ufunc, and calls it.
    fn call(&mut self, ty: Type, depth: u32) -> Code {
        let (name, other) = (self.name("function"), self.any_type());
        let parameters = vec![(ty, Code::word("a")), (other, Code::word("b"))];
        let outer =
            (mem::replace(&mut self.values, parameters), mem::take(&mut self.indices), mem::take(&mut self.indexed));
        let parts = [self.condition(0), self.leaf(ty), self.expression(ty, 2)];
        (self.values, self.indices, self.indexed) = outer;
        let kernel = format!("{}fn {name}(a: {ty}, b: {other}) -> {ty} $0", self.attribute());
        let plain = format!("fn plain_{name}(a: {0}, b: {1}) -> {0} $0", self.plain_type(ty), self.plain_type(other));
        let function = Code::new(&kernel, &plain, &[Code::same("{ if $0 { return $1; } $2 }", &parts)]);
        self.items += &format!("ufunc! {{ {} }}\n{}\n", function.kernel, function.plain);
        let arguments = [self.expression(ty, depth), self.leaf(other)];
        Code::new(&format!("{name}($0, $1)"), &format!("plain_{name}($0, $1)"), &arguments)
    }
}
