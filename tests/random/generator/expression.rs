//! Expressions of each type.
//!
//! Floats hold whole numbers here, so that a result does not depend on the order of its operations.

use crate::case::Case;
use crate::code::Code;
use crate::types::{COMPLEX32, COMPLEX64, COMPUTED, Class, Type, class, is_narrow, is_unsigned, part};

/// An operation whose operands have its own type: the kernel's spelling, and the plain one if that differs.
type Operation = (&'static str, &'static str);

const RING: &[Operation] = &[
    ("($0 + $1)", "add($0, $1)"),
    ("($0 + $1)", "add($0, $1)"),
    ("($0 * $1)", "mul($0, $1)"),
    ("($0 * $1 + $2)", "add(mul($0, $1), $2)"),
];
const SIGNED: &[Operation] = &[("($0 - $1)", "sub($0, $1)"), ("($0 - $1)", "sub($0, $1)"), ("(-$0)", "neg($0)")];
const ORDERED: &[Operation] = &[
    ("$0.min($1)", ""),
    ("$0.max($1)", ""),
    ("$0.minimum($1)", "min(vec![$0, $1])"),
    ("$0.maximum($1)", "max(vec![$0, $1])"),
];
const FLOAT: &[Operation] = &[
    ("$0.abs()", ""),
    ("$0.powi(2)", "square($0)"),
    ("$0.mul_add($1, $2)", "add(mul($0, $1), $2)"),
    ("($0 / 2.0).floor()", ""),
    ("($0 * 0.25).round()", ""),
    ("($0 * 0.5).round_ties_even()", ""),
    ("($0 % 3.0)", ""),
    ("$0.clamp(-2.0, 3.0)", ""),
];
const WRAPPING: &[Operation] = &[
    ("$0.wrapping_add($1)", ""),
    ("$0.wrapping_sub($1)", ""),
    ("$0.wrapping_mul($1)", ""),
    ("$0.saturating_sub($1)", ""),
    ("$0.saturating_mul($1)", ""),
    ("($0 / 3)", ""),
    ("($0 % 5)", ""),
    ("$0.rem_euclid(4)", ""),
    ("$0.div_euclid(2)", ""),
    ("($0 >> 1)", ""),
    ("$0.wrapping_shl(3)", ""),
    ("($0.rotate_right(2) % 7)", ""),
];
const BITS: &[Operation] = &[("($0 & $1)", ""), ("($0 | $1)", ""), ("($0 ^ $1)", ""), ("(!$0)", "")];
const COMPLEX: &[Operation] = &[("$0.conj()", ""), ("($0 * $1.conj())", "mul($0, $1.conj())")];

impl Case {
    pub fn expression(&mut self, ty: Type, depth: u32) -> Code {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        if let Some(real) = self.real {
            return if ty == real { self.real_expression(ty, depth) } else { self.leaf(ty) };
        }
        match self.rng.u32(..20) {
            0 | 1 => self.leaf(ty),
            2..=5 if self.indexed && self.indices.len() < 5 => self.reduction(ty, depth),
            6 | 7 => self.conversion(ty, depth),
            8..=11 => self.control(ty, depth),
            _ if ty == "bool" && !self.one_in(4) => self.condition(depth),
            12 if class(ty) == Class::Integer => self.division(ty, depth),
            _ => self.operation(ty, depth),
        }
    }

    /// A type for a part of an expression whose own type says nothing of it.
    pub fn any_type(&mut self) -> Type {
        let in_scope: Vec<Type> = self.values.iter().map(|value| value.0).collect();
        if self.indexed || in_scope.is_empty() { self.operand_type() } else { self.pick(&in_scope) }
    }

    /// A type for an operand, whatever it is used for.
    pub fn operand_type(&mut self) -> Type {
        match self.real {
            Some(real) => self.pick(&[real, real, real, real, "i32", "bool"]),
            None => self.pick(&COMPUTED),
        }
    }

    /// The kernel's name for a type.
    pub fn spelt(&self, ty: Type) -> Type {
        if self.generic == Some(ty) { "T" } else { ty }
    }

    pub fn number(&self, ty: Type, value: i64) -> Code {
        let value = if is_unsigned(ty) { value.abs() } else { value };
        match class(ty) {
            Class::Bool => Code::word((value > 0).to_string()),
            Class::Complex => Code::word(format!("Complex::new({value}{0}, 0{0})", part(ty))),
            _ => self.literal(ty, &value.to_string()),
        }
    }

    pub fn literal(&self, ty: Type, value: &str) -> Code {
        let typed = format!("({value}{ty})");
        let kernel = if self.generic == Some(ty) { format!("({value} as T)") } else { typed.clone() };
        Code { kernel, plain: if self.is_real(ty) { format!("cast::<Real>{typed}") } else { typed } }
    }

    pub fn cast(&self, value: Code, ty: Type) -> Code {
        let plain = if self.is_real(ty) { "Real" } else { ty };
        Code::new(&format!("($0 as {})", self.spelt(ty)), &format!("cast::<{plain}>($0)"), &[value])
    }

    pub fn leaf(&mut self, ty: Type) -> Code {
        let fitting: Vec<Code> = self.values.iter().filter(|own| own.0 == ty).map(|own| own.1.clone()).collect();
        match self.rng.u32(..12) {
            0 if self.is_real(ty) => self.real_literal(ty),
            0 => {
                let value = self.rng.i64(-3..4);
                self.number(ty, value)
            }
            _ if !(fitting.is_empty() || (self.indexed && self.one_in(2))) => self.pick(&fitting),
            _ if !self.indexed => {
                let (_, value) = self.pick(&self.values.clone());
                self.cast(value, ty)
            }
            1 => self.scalar(ty),
            2 if !self.indices.is_empty() => {
                let index = Code::word(self.pick(&self.indices.clone()).name);
                if ty == "i64" { index } else { self.cast(Code::same("($0 % 4)", &[index]), ty) }
            }
            _ => self.access(ty),
        }
    }

    fn operation(&mut self, ty: Type, depth: u32) -> Code {
        let family = self.pick(match class(ty) {
            Class::Bool => &[BITS, BITS, ORDERED][..],
            Class::Integer if is_narrow(ty) || is_unsigned(ty) => &[RING, WRAPPING, WRAPPING, BITS, ORDERED],
            Class::Integer => &[RING, RING, SIGNED, WRAPPING, BITS, ORDERED],
            Class::Float => &[RING, RING, SIGNED, ORDERED, FLOAT, FLOAT],
            Class::Complex => &[RING, RING, SIGNED, COMPLEX],
        });
        let (kernel, plain) = self.pick(family);
        let operands: Vec<_> = (0..kernel.matches('$').count()).map(|_| self.expression(ty, depth)).collect();
        Code::new(kernel, if plain.is_empty() { kernel } else { plain }, &operands)
    }

    /// A quotient, mostly behind a test of its divisor, which nothing may move it out of.
    fn division(&mut self, ty: Type, depth: u32) -> Code {
        let (guarded, (operator, function)) = (!self.one_in(4), self.pick(&[("/", "div"), ("%", "rem")]));
        let parts = self.perhaps(|this| [this.expression(ty, depth), this.leaf(ty)]);
        self.fallible |= !guarded;
        let quotient = Code::new(&format!("($0 {operator} $1)"), &format!("{function}($0, $1)"), &parts);
        let [_, divisor] = parts;
        if guarded { Code::same("(if $0 != 0 { $1 } else { $0 })", &[divisor, quotient]) } else { quotient }
    }

    pub fn condition(&mut self, depth: u32) -> Code {
        let (ty, comparison) = (self.any_type(), self.pick(&["<", "<=", ">", ">=", "==", "!="]));
        match (self.rng.u32(..6), class(ty)) {
            (0, _) if depth > 0 => {
                let parts = [self.condition(depth - 1), self.perhaps(|this| this.condition(depth - 1))];
                Code::same(self.pick(&["($0 && $1)", "($0 || $1)"]), &parts)
            }
            (1 | 2, _) if !self.indices.is_empty() => {
                let [a, b] = [(); 2].map(|()| self.pick(&self.indices.clone()).name);
                let test = if a == b { format!("{a} % 3 {comparison} 1") } else { format!("{a} {comparison} {b} + 1") };
                Code::word(format!("({test})"))
            }
            (_, Class::Bool) => self.expression(ty, depth),
            (_, kind) => {
                let comparison = if kind == Class::Complex { "!=" } else { comparison };
                Code::same(&format!("($0 {comparison} $1)"), &[self.expression(ty, depth), self.leaf(ty)])
            }
        }
    }

    fn conversion(&mut self, ty: Type, depth: u32) -> Code {
        match (self.rng.u32(..3), class(ty)) {
            (0, Class::Float) if self.generic.is_none() => {
                let whole = self.expression(if ty == "f32" { COMPLEX32 } else { COMPLEX64 }, depth);
                let norm = ("$0.norm_sqr()", "{ let z = $0; add(square(z.re), square(z.im)) }");
                let (kernel, plain) = self.pick(&[("($0).re", "$0.re"), ("($0).im", "$0.im"), norm]);
                Code::new(kernel, plain, &[whole])
            }
            (1, Class::Float) => {
                let (half, value) = (self.pick(&["f16", "bf16"]), self.expression(ty, depth));
                self.cast(self.cast(value, half), ty)
            }
            (0 | 1, Class::Complex) if self.generic.is_none() => {
                let parts = [(); 2].map(|()| self.expression(part(ty), depth));
                Code::new("Complex::new($0, $1)", "complex($0, $1)", &parts)
            }
            (0, Class::Integer) => {
                let method = self.pick(&["$0.count_ones()", "$0.leading_zeros()", "$0.trailing_zeros()"]);
                let count = Code::same(method, &[self.expression(ty, depth)]);
                self.cast(count, ty)
            }
            _ => {
                let from = self.any_type();
                let value = self.expression(from, depth);
                // An integer that has wrapped is too large for a float to add exactly.
                let shrinks = class(from) == Class::Integer && matches!(class(ty), Class::Float | Class::Complex);
                self.cast(if shrinks { Code::same("($0 % 9)", &[value]) } else { value }, ty)
            }
        }
    }

    /// A float that is not whole. Nothing may be computed from it, since the two sides round it differently.
    pub fn rounded(&mut self, ty: Type, depth: u32) -> Code {
        self.rounds = true;
        if self.indexed && !self.one_in(3) {
            let name = self.pick(&["mean", "mean", "logsumexp"]);
            return self.reduce(name, name, ty, depth);
        }
        let functions = ["$0.tanh()", "($0.abs() + 1.0).ln()", "$0.abs().sqrt()", "(-$0.abs()).exp()", "($0 / 7.0)"];
        Code::same(self.pick(&functions), &[self.expression(ty, depth)])
    }
}
