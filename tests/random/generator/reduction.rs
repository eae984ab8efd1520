//! Reductions: their reducers, ranges, filters and bodies.

use std::mem;

use crate::case::{Case, Index};
use crate::code::{Code, list};
use crate::types::{Class, Type, class, is_narrow, is_unsigned};

impl Case {
    pub fn reduction(&mut self, ty: Type, depth: u32) -> Code {
        let name = self.pick(match class(ty) {
            Class::Bool => &["any", "all", "any", "all", "min", "max"][..],
            Class::Integer if is_narrow(ty) => &["min", "max", "own", "arg"],
            Class::Integer => &["sum", "sum", "sum", "sum", "prod", "min", "max", "own", "arg", "arg"],
            Class::Float if self.is_real(ty) => {
                &["sum", "sum", "sum", "sum", "sum", "mean", "logsumexp", "prod", "prod", "min", "max"]
            }
            Class::Float => &["sum", "sum", "sum", "sum", "sum", "sum", "prod", "min", "max"],
            Class::Complex => &["sum", "sum", "sum", "sum", "prod"],
        });
        match name {
            "own" => {
                let (name, operator) = (self.name("r"), self.pick(&["^", "|"]));
                let function = format!("fn {name}(a: {ty}, b: {ty}) -> {ty} {{ a {operator} b }}");
                self.items += &format!("ufunc! {{ #[reduce(identity = 0)] {function} }}\n");
                let plain = format!("(|all: Vec<{ty}>| all.into_iter().fold(0{ty}, |a, b| a {operator} b))");
                self.reduce(&name, &plain, ty, depth)
            }
            "arg" => {
                let (name, of) = (self.pick(&["argmin", "argmax"]), self.pick(&["f32", "f64", "i32", "u8", "bool"]));
                self.fallible = true;
                let position = self.reduce(name, name, of, depth);
                if ty == "i64" { position } else { self.cast(position, ty) }
            }
            _ => self.reduce(name, name, ty, depth),
        }
    }

    /// A reduction of values of `ty`. `plain` is a function of a `Vec` of them.
    pub fn reduce(&mut self, name: &str, plain: &str, ty: Type, depth: u32) -> Code {
        let (first, gives_position) = (self.indices.len(), name.starts_with("arg"));
        let mut conditional = self.conditional;
        for _ in 0..if gives_position { 1 } else { self.pick(&[1, 1, 1, 1, 2, 2, 3]).min(6 - first.min(5)) } {
            if !self.indices.is_empty() && self.one_in(5) {
                self.declare_varying();
                conditional = true;
            } else {
                self.declare();
            }
        }
        let filtered = self.one_in(5);
        let is_extreme = name.ends_with("min") || name.ends_with("max") || self.needs_fill;
        let outer = (
            mem::replace(&mut self.conditional, conditional || filtered),
            mem::replace(&mut self.needs_fill, is_extreme),
        );
        let mut body = self.body(name, ty, first, depth);
        // A read from outside has no fill, which is refused unless it has a name.
        if is_extreme && body.kernel.contains("pad(") && self.values.iter().any(|own| own.1.kernel == body.kernel) {
            body.kernel = format!("{{ let padded = {}; padded }}", body.kernel);
        }
        let filter = filtered.then(|| self.condition(1));
        (self.conditional, self.needs_fill) = outer;
        if gives_position {
            body.plain = format!("({}, {})", self.indices[first].name, body.plain);
        }
        let (declarations, loops) = self.leave(first);
        let step = match filter {
            Some(filter) => Code::new("$0 for # if $1", "if $1 { terms.push($0); }", &[body, filter]),
            None => Code::new("$0 for #", "terms.push($0);", &[body]),
        };
        let step = Code { kernel: step.kernel.replace('#', &list(declarations)), ..step };
        let plain = match self.timed {
            true => format!("({{ let mut terms = {plain}(); {loops} terms.end() }})"),
            false => format!("{plain}({{ let mut terms = Vec::new(); {loops} terms }})"),
        };
        Code::new(&format!("{name}($0)"), &plain, &[step])
    }

    fn body(&mut self, name: &str, ty: Type, first: usize, depth: u32) -> Code {
        if name == "prod" && self.is_real(ty) {
            return self.real_factor(ty, first, true);
        }
        if name == "prod" && (class(ty) != Class::Integer || (!is_unsigned(ty) && self.one_in(3))) {
            return self.sign(ty);
        }
        if self.is_real(ty) && matches!(name, "sum" | "mean") && self.one_in(3) {
            return self.chain(ty, first);
        }
        if ty == "bool" || self.one_in(2) {
            let body = self.expression(ty, depth);
            // Integers that have wrapped would overflow the sum.
            let shrinks = name == "sum" && class(ty) == Class::Integer && self.rng.bool();
            return if shrinks { Code::same("($0 % 99)", &[body]) } else { body };
        }
        // Operands that each lack one of the outer indices make a product or a tile.
        let count = if name == "sum" { self.pick(&[2, 2, 2, 3, 4]) } else { 2 };
        let mut factor = |n: usize| {
            let is_kept = |index: &usize| match *index < first {
                true => index % count == n || self.rng.u32(..6) == 0,
                false => count == 2 || self.rng.u32(..3) > 0,
            };
            let mut indices: Vec<usize> = (0..self.indices.len()).filter(is_kept).collect();
            self.rng.shuffle(&mut indices);
            indices.truncate(4);
            self.access_by(ty, &indices)
        };
        let mut factors: Vec<Code> = (0..count).map(&mut factor).collect();
        match self.rng.u32(..4) {
            0 if class(ty) == Class::Float && count == 2 => {
                Code::new("($0 - $1).powi(2)", "square(sub($0, $1))", &factors)
            }
            _ if name != "sum" && !is_unsigned(ty) => Code::new("$0 + $1", "add($0, $1)", &factors),
            scaled => {
                if scaled == 1 {
                    factors.insert(0, self.scalar(ty));
                }
                if self.is_real(ty) && count > 2 {
                    let plain = format!("regrouped(&[{}])", Code::join(&factors, ", ").plain);
                    return Code { plain, ..Code::join(&factors, " * ") };
                }
                factors.into_iter().reduce(|a, b| Code::new("$0 * $1", "mul($0, $1)", &[a, b])).unwrap()
            }
        }
    }

    /// One or minus one, of which any product is exact.
    pub fn sign(&mut self, ty: Type) -> Code {
        Code::same("(if $0 { $1 } else { $2 })", &[self.condition(1), self.number(ty, -1), self.number(ty, 1)])
    }

    /// Brings an index into scope whose range depends on another's value.
    fn declare_varying(&mut self) {
        let outer = self.rng.usize(..self.indices.len());
        let Index { name, start, len, .. } = self.indices[outer].clone();
        let within = |range: String| (start, len, Code::word(range));
        let (start, len, range) = match self.rng.u32(..6) {
            0 => within(format!("{start}..={name}")),
            1 => within(format!("{name}..n{len} + {start}")),
            2 => within(format!("({name} - 2).max({start})..{name}")),
            3 => within(format!("{name} + 1..({name} + 4).min(n{len} + {start})")),
            _ => {
                let (own, ty) = (self.length(0), self.pick(&["usize", "i32", "u32"]));
                let row = self.operand(ty, &format!("bounds::<{ty}>(&[n{len} + 1], n{own})"), 1);
                let [from, to] = [-start, 1 - start].map(|offset| format!("{name} + {offset}"));
                let plain = format!("{row}.at(&[At({from})]) as i64..{row}.at(&[At({to})]) as i64");
                // The index is alone in the first bound, whose offer the second would shorten only if unconditional.
                self.indices[outer].stated = true;
                (0, own, Code::new(&format!("{row}[{from}]..{row}[{to}]"), &plain, &[]))
            }
        };
        self.enter(start, len, true, Some(range));
    }
}
