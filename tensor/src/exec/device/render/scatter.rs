//! Combines a position's value with an element that other positions may share.

use super::source::{Source, Term, put};
use super::step::{Forms, Stepper};
use super::total::{check, combine};
use super::types::{Class, class};
use super::values::Item;
use crate::ir::formula::Operator;
use crate::plan::device::recipe::Setting;

/// A real number, or the two parts of a complex one.
fn parts(term: &Term) -> Vec<Term> {
    if class(term.dtype) == Class::Complex { vec![term.part(false), term.part(true)] } else { vec![term.clone()] }
}

impl Stepper<'_> {
    /// Combines atomically, unless it is `in_order`, on the only thread that has the element.
    pub(super) fn scatter(
        &mut self,
        parameters: Vec<Item>,
        forms: &Forms,
        operator: Operator,
        checked: bool,
        in_order: bool,
    ) {
        let mut value = self.results(parameters).swap_remove(0);
        if operator == Operator::Divide {
            value = self.source.divisor(&value);
        }
        let port = self.outputs().start;
        let address = self.locate(port, forms);
        let element = Term::new(value.dtype, format_args!("{}[{}]", self.buffer(port), address.offset));
        put!(self.source, "if ({}) {{", address.inside());
        let old = if in_order {
            let old = self.source.bind(element.dtype, &element);
            let combined = combine(self.source, operator, &old, &value);
            put!(self.source, "{element} = {combined};");
            Some(old)
        } else if operator.adds() && !value.dtype.is_integer() {
            for (element, addend) in parts(&element).iter().zip(parts(&self.source.addend(operator, &value))) {
                self.source.call("atomic_add", &[&element.address(), &addend]);
            }
            None
        } else {
            Some(self.source.atomically(operator, &element, &value))
        };
        old.filter(|_| checked).inspect(|old| check(self.source, operator, old, &value));
        put!(self.source, "}}");
    }

    /// Does what the phase says to the element's error: clears it, adds a value beside it, or adds it to the element.
    pub(super) fn scatter_compensated(&mut self, parameters: Vec<Item>, forms: &Forms, operator: Operator) {
        let (port, phase) = (self.outputs().start, self.setting(Setting::Phase));
        let (address, dtype) = (self.locate(port, forms), self.element(port).expect("an output is an element").stored);
        let [elements, errors] = [&self.buffer(port), &self.partials()[0]]
            .map(|buffer| parts(&Term::new(dtype, format_args!("{buffer}[{}]", address.offset))));
        put!(self.source, "if ({phase} == 1) {{");
        let value = self.results(parameters).swap_remove(0);
        let addends = parts(&self.source.addend(operator, &value));
        put!(self.source, "if ({}) {{", address.inside());
        for ((element, error), addend) in elements.iter().zip(&errors).zip(&addends) {
            self.source.call("add_compensated", &[&element.address(), &error.address(), addend]);
        }
        put!(self.source, "}}");
        put!(self.source, "}} else if ({}) {{", address.inside());
        for (element, error) in elements.iter().zip(&errors) {
            let take = self.source.function("atomic_take", error.dtype).0;
            put!(self.source, "if ({phase} == 0) {error} = 0; else {{");
            // Only one of the element's positions finds an error there.
            let taken = self.source.bind(error.dtype, format_args!("{take}(&{error}, 0)"));
            put!(self.source, "if ({taken} != 0) {element} += {taken};");
            put!(self.source, "}}");
        }
        put!(self.source, "}}");
    }
}

impl Term {
    /// The address of an element, as an argument of a function for its type.
    fn address(&self) -> Self {
        Self::new(self.dtype, format_args!("&{self}"))
    }
}

impl Source {
    /// What `+=` or `-=` adds.
    fn addend(&mut self, operator: Operator, value: &Term) -> Term {
        if operator == Operator::Difference { self.call("wrapping_neg", &[value]) } else { value.clone() }
    }

    /// Combines `value` with an element of at most 8 bytes, by swapping the word that holds it. Gives what it was.
    fn atomically(&mut self, operator: Operator, element: &Term, value: &Term) -> Term {
        let (dtype, bits, old) = (value.dtype, 8 * value.dtype.size(), self.variable(value.dtype));
        let (wide, mask) = (bits.max(32), u64::MAX >> (64 - bits));
        let is_native = operator.adds() && bits >= 32;
        if is_native {
            let addend = self.addend(operator, value);
            put!(self, "#ifdef CUDA\n{old} = atomicAdd((u{bits} *)&{element}, (u{bits}){addend});\n#else");
        }
        put!(self, "{{");
        put!(self, "u32 skipped = (u32)((size_t)&{element} % {});", wide / 8);
        put!(self, "GLOBAL u{wide} *word = (GLOBAL u{wide} *)((GLOBAL u8 *)&{element} - skipped);");
        put!(self, "u{wide} seen = *(volatile GLOBAL u{wide} *)word, expected;");
        put!(self, "do {{");
        put!(self, "expected = seen;");
        let held = self.unpack(dtype, &["((u64)seen >> 8 * skipped)".to_owned(), String::new()]);
        put!(self, "{old} = {held};");
        let new = Self::pack(&combine(self, operator, &old, value));
        put!(self, "u{wide} next = (u{wide})((seen & ~((u64){mask:#x} << 8 * skipped)) | {new} << 8 * skipped);");
        // Most values leave a minimum or a maximum as it is, and need not queue for its word.
        put!(self, "if (next != seen) seen = SWAP{wide}(word, expected, next);");
        put!(self, "}} while (seen != expected);");
        put!(self, "}}");
        if is_native {
            put!(self, "#endif");
        }
        old
    }
}
