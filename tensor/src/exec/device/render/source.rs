//! The text of a kernel as it is written, and the arithmetic on its scalars.

use std::collections::HashSet;
use std::fmt::{self, Display};

use super::types::{Class, class, complex, extremes, name, part};
use crate::base::DType;
use crate::driver::THREADS;
use crate::driver::faults::FaultKind;
use crate::ir::formula::Value;
use crate::ir::problem::WIDEST_ACCESS;

/// Adds a line of C.
macro_rules! put {
    ($source:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $source.line(&line)
    }};
}
pub(super) use put;

/// An expression that has no effects and needs no brackets.
#[derive(Clone, Debug)]
pub(super) struct Term {
    pub code: String,
    pub dtype: DType,
    /// Whether it is a constant other than zero.
    pub nonzero: bool,
}

impl Term {
    pub fn new(dtype: DType, code: impl Display) -> Self {
        Self { code: code.to_string(), dtype, nonzero: false }
    }

    /// The real or the imaginary part of a complex one.
    pub fn part(&self, imaginary: bool) -> Self {
        Self::new(part(self.dtype), format_args!("{self}.{}", if imaginary { "im" } else { "re" }))
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.code)
    }
}

/// The methods whose second argument is a divisor.
const DIVISIONS: [&str; 7] =
    ["wrapping_div", "wrapping_rem", "div_euclid", "rem_euclid", "saturating_div", "div_ceil", "next_multiple_of"];

#[derive(Default)]
pub(super) struct Source {
    /// Types and functions.
    pub functions: String,
    /// The names of what is defined once, however often it is asked for.
    pub included: HashSet<String>,
    /// The start of the kernel: its local memory, and the variables that are assigned more than once.
    pub declarations: String,
    pub statements: String,
    pub fault_kinds: Vec<FaultKind>,
    /// Whether a ufunc calls itself, which leaves the text unfinished.
    pub recursive: bool,
    depth: usize,
    names: usize,
}

impl Source {
    pub fn line(&mut self, line: &str) {
        self.depth -= usize::from(line.starts_with('}'));
        self.statements.extend(std::iter::repeat_n("  ", 1 + self.depth.min(16)).chain([line, "\n"]));
        self.depth += usize::from(line.ends_with('{'));
    }

    /// A name that nothing else has.
    pub fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}_{}", self.names)
    }

    /// The number that a kernel reports a fault kind by.
    pub fn fault_kind(&mut self, fault_kind: FaultKind) -> usize {
        1 + self.fault_kinds.iter().position(|&other| other == fault_kind).unwrap_or_else(|| {
            self.fault_kinds.push(fault_kind);
            self.fault_kinds.len() - 1
        })
    }

    pub fn raise_if(&mut self, condition: impl Display, fault_kind: FaultKind) {
        let number = self.fault_kind(fault_kind);
        put!(self, "if ({condition}) {{ RAISE({number}, 0, 0) }}");
    }

    /// Evaluates an expression here.
    pub fn bind(&mut self, dtype: DType, code: impl Display) -> Term {
        let own = self.fresh("t");
        put!(self, "{} {own} = {code};", name(dtype));
        Term::new(dtype, own)
    }

    /// A variable of the whole kernel, which starts as zero.
    pub fn variable(&mut self, dtype: DType) -> Term {
        let (own, zero) = (self.fresh("v"), self.constant(Value::zero(dtype)));
        self.declarations += &format!("  {} {own} = {zero};\n", name(dtype));
        Term::new(dtype, own)
    }

    /// The type of some neighbours in memory, which are aligned for the widest accesses.
    pub fn vector(&mut self, stored: DType, width: usize) -> String {
        let (scalar, bytes) = (name(stored), WIDEST_ACCESS.min(width * stored.size()));
        let own = format!("{scalar}x{width}");
        if self.included.insert(own.clone()) {
            self.functions += &format!("typedef struct ALIGNED({bytes}) {{ {scalar} all[{width}]; }} {own};\n");
        }
        own
    }

    /// An array that a group shares.
    pub fn local(&mut self, dtype: DType, lens: impl Display) -> String {
        let own = self.fresh("shared");
        self.declare_local(dtype, &own, lens);
        own
    }

    /// An array with `count` elements for each thread. The steps of a kernel take turns with it, or a long row of them
    /// would run out of local memory.
    pub fn per_thread(&mut self, stem: &str, dtype: DType, count: usize) -> String {
        let own = format!("{stem}_{count}_{}", name(dtype));
        if self.included.insert(own.clone()) {
            self.declare_local(dtype, &own, format_args!("[{}]", count * THREADS));
        }
        own
    }

    fn declare_local(&mut self, dtype: DType, own: &str, lens: impl Display) {
        self.declarations += &format!("  LOCAL ALIGNED(16) {} {own}{lens};\n", name(dtype));
    }

    pub fn constant(&mut self, value: Value) -> Term {
        let words = value.words().map(|word| format!("(u64){word:#x}"));
        Term { nonzero: value.words() != [0, 0], ..self.unpack(value.dtype, &words) }
    }

    /// The value that has the bits of two `u64`s.
    pub fn unpack(&mut self, dtype: DType, [low, high]: &[String; 2]) -> Term {
        let code = match dtype {
            DType::F32 => format!("f32_from_bits((u32){low})"),
            DType::F64 => format!("f64_from_bits({low})"),
            DType::Complex32 | DType::Complex64 => {
                let high = if dtype == DType::Complex32 { format!("({low} >> 32)") } else { high.clone() };
                let [re, im] = [low.clone(), high].map(|word| self.unpack(part(dtype), &[word, String::new()]));
                format!("{}({re}, {im})", self.function("new", dtype).0)
            }
            DType::I128 | DType::U128 => format!("(({dtype})((u128){high} << 64 | {low}))"),
            _ => format!("(({}){low})", name(dtype)),
        };
        Term::new(dtype, code)
    }

    /// The bits of a value of at most 8 bytes, as a `u64` with zeros above them.
    pub fn pack(value: &Term) -> String {
        match class(value.dtype) {
            Class::Float => format!("(u64){}_to_bits({value})", value.dtype),
            Class::Complex => format!("({} | {} << 32)", Self::pack(&value.part(false)), Self::pack(&value.part(true))),
            _ => format!("(u64)(u{}){value}", 8 * value.dtype.size()),
        }
    }

    /// Calls a method of the library, for the type of the first argument.
    pub fn call(&mut self, method: &str, arguments: &[&Term]) -> Term {
        match arguments {
            // A negative literal is a negation, which has to work without `f64` too.
            [value] if method == "wrapping_neg" && value.dtype == DType::F64 => {
                self.bind(DType::F64, format_args!("negate_f64({value})"))
            }
            _ => self.call_as(method, arguments[0].dtype, arguments),
        }
    }

    pub fn call_as(&mut self, method: &str, dtype: DType, arguments: &[&Term]) -> Term {
        let ((function, result), arguments) =
            (self.function(method, dtype), arguments.iter().map(|term| &term.code[..]));
        self.bind(result, format_args!("{function}({})", arguments.collect::<Vec<_>>().join(", ")))
    }

    /// Calls an operator or a method of two arguments, which may divide, or mix complex and real.
    pub fn binary(&mut self, method: &str, left: &Term, right: &Term) -> Term {
        let is_operator = method.starts_with("wrapping_");
        match (class(left.dtype), class(right.dtype), method) {
            (Class::Complex, Class::Float, "wrapping_mul") => self.call("scale", &[left, right]),
            (Class::Float, Class::Complex, "wrapping_mul") => self.call("scale", &[right, left]),
            (Class::Complex, Class::Float, "wrapping_div") => self.call("unscale", &[left, right]),
            (Class::Complex, Class::Float, _) | (Class::Float, Class::Complex, _) if is_operator => {
                let [left, right] = [left, right].map(|side| self.convert(side, complex(part(side.dtype))));
                self.call(method, &[&left, &right])
            }
            _ if DIVISIONS.contains(&method) => {
                let divisor = self.divisor(right);
                self.call(method, &[left, &divisor])
            }
            _ => self.call(method, &[left, right]),
        }
    }

    /// Passes on a divisor, unless it is an integer zero.
    pub fn divisor(&mut self, value: &Term) -> Term {
        if value.nonzero || !value.dtype.is_integer() {
            return value.clone();
        }
        self.raise_if(format_args!("{value} == 0"), FaultKind::DivideByZero);
        Term { nonzero: true, ..self.bind(value.dtype, format_args!("{value} == 0 ? 1 : {value}")) }
    }

    /// `value as to`, with the meaning of `Convert`.
    pub fn convert(&mut self, value: &Term, to: DType) -> Term {
        let from = value.dtype;
        match (class(from), class(to)) {
            _ if from == to => value.clone(),
            (Class::Half, _) => {
                let wide = self.bind(DType::F32, format_args!("widen_{from}({value})"));
                self.convert(&wide, to)
            }
            (Class::Complex, Class::Bool) => self.bind(to, format_args!("{value}.re != 0 || {value}.im != 0")),
            (_, Class::Bool) => self.bind(to, format_args!("{value} != 0")),
            (_, Class::Complex) => {
                let parts = match class(from) {
                    Class::Complex => [value.part(false), value.part(true)],
                    _ => [value.clone(), self.constant(Value::zero(part(to)))],
                };
                let [re, im] = parts.map(|own| self.convert(&own, part(to)));
                self.call_as("new", to, &[&re, &im])
            }
            (Class::Complex, _) => self.convert(&value.part(false), to),
            (_, Class::Half) => {
                // Rounding to odd first makes the second rounding the only one that counts.
                let single = if from.size() > 2 && from != DType::F32 {
                    self.call("round_to_odd", &[value])
                } else {
                    value.clone()
                };
                self.bind(to, format_args!("narrow_{to}((f32){single})"))
            }
            (Class::Float, Class::Signed | Class::Unsigned) => {
                let ([low, high], own) = (extremes(to).map(|end| self.constant(end)), name(to));
                let ends = format_args!("{value} <= ({from}){low} ? {low} : {value} >= ({from}){high} ? {high}");
                self.bind(to, format_args!("{value} != {value} ? ({own})0 : {ends} : ({own}){value}"))
            }
            (Class::Float, Class::Float) if to == DType::F32 => self.bind(to, format_args!("nearest_f32({value})")),
            _ => self.bind(to, format_args!("({}){value}", name(to))),
        }
    }
}
