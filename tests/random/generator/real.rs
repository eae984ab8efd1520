//! Expressions of floats that are not whole. The plain loops spell them as the kernel does.

use crate::case::Case;
use crate::code::Code;
use crate::types::Type;

// In these templates, `ONE` and `ZERO` stand for those numbers.

const ARITHMETIC: &[&str] = &[
    "($0 + $1)",
    "($0 - $1)",
    "($0 * $1)",
    "($0 * $1)",
    "($0 / $1)",
    "($0 * $1 + $2)",
    "($0 * $1 / $2)",
    "($0 * ($1 * $2))",
    "$0.mul_add($1, $2)",
    "(-$0)",
    "$0.abs()",
    "$0.powi(2)",
    "$0.powi(3)",
    "$0.min($1)",
    "$0.max($1)",
    "$0.max(ZERO)",
];

/// Each keeps its argument in the function's domain.
const FUNCTIONS: &[&str] = &[
    "$0.recip()",
    "$0.abs().sqrt()",
    "$0.cbrt()",
    "$0.exp()",
    "(-$0.abs()).exp()",
    "$0.exp2()",
    "$0.exp_m1()",
    "$0.abs().ln()",
    "$0.abs().log2()",
    "$0.abs().log10()",
    "$0.abs().ln_1p()",
    "$0.sin()",
    "$0.cos()",
    "$0.tan()",
    "$0.sin().asin()",
    "$0.sin().acos()",
    "$0.atan()",
    "$0.sinh()",
    "$0.cosh()",
    "$0.tanh()",
    "$0.asinh()",
    "($0.abs() + ONE).acosh()",
    "$0.sin().atanh()",
    "$0.erf()",
    "$0.erfc()",
    "$0.abs().powf($1.atan())",
    "$0.hypot($1)",
    "$0.atan2($1.abs())",
];

/// Activations and losses, written naively.
const IDIOMS: &[&str] = &[
    "($0 / (ONE + (-$0).exp()))",
    "($0.exp() / (ONE + $0.exp()))",
    "(ONE + $0.exp()).ln()",
    "(($0.exp() - (-$0).exp()) / ($0.exp() + (-$0).exp()))",
    "($0.max(ZERO) - $0 * $1 + (-$0.abs()).exp().ln_1p())",
    "($0 / ($0 * $0 + $1 * $1).sqrt())",
];

impl Case {
    pub fn real_expression(&mut self, ty: Type, depth: u32) -> Code {
        match self.rng.u32(..20) {
            0 => self.leaf(ty),
            1..=4 if self.indexed && self.indices.len() < 5 => self.reduction(ty, depth),
            5..=7 => self.control(ty, depth),
            8..=11 => self.instance(FUNCTIONS, ty, depth),
            12 | 13 => self.instance(IDIOMS, ty, 0),
            14 if ty == "f32" && !self.timed && self.one_in(2) => {
                let (half, value) = (self.pick(&["f16", "bf16"]), self.expression(ty, depth));
                let kernel = format!("($0 as {half} as {})", self.spelt(ty));
                Code::new(&kernel, &format!("$0.stored::<{half}>()"), &[value])
            }
            _ => self.instance(ARITHMETIC, ty, depth),
        }
    }

    fn instance(&mut self, templates: &[&str], ty: Type, depth: u32) -> Code {
        let template = self.pick(templates);
        let count = (0..).take_while(|n| template.contains(&format!("${n}"))).count();
        let mut parts: Vec<Code> = (0..count).map(|_| self.expression(ty, depth)).collect();
        parts.extend([self.number(ty, 0), self.number(ty, 1)]);
        Code::same(&template.replace("ZERO", &format!("${count}")).replace("ONE", &format!("${}", count + 1)), &parts)
    }

    pub fn real_literal(&mut self, ty: Type) -> Code {
        let value = self.pick(&["0.1", "-0.7", "2.5", "1e-5", "3e4", "6.674e-11", "-8.988e9"]);
        self.literal(ty, value)
    }

    /// A factor of a `prod`, a `*=` or a `/=`, which has the indices from `first` on.
    pub fn real_factor(&mut self, ty: Type, first: usize, is_in_order: bool) -> Code {
        if self.one_in(4) {
            let parts = [self.expression(ty, 1), self.literal(ty, "0.001"), self.number(ty, 1)];
            return Code::same("($0.sin() * $1 + $2)", &parts);
        }
        let mut indices: Vec<usize> = (0..self.indices.len()).filter(|&n| n >= first || self.rng.bool()).collect();
        self.rng.shuffle(&mut indices);
        indices.truncate(4);
        self.whole_access(ty, &format!("factors::<$>(&[#], {is_in_order})"), &indices)
    }

    /// Reads a new operand, each of whose subscripts is an index alone.
    fn whole_access(&mut self, ty: Type, maker: &str, indices: &[usize]) -> Code {
        let (stored, subscripts) = (self.stored(ty), indices.iter().map(|&index| self.alone(index)).collect());
        self.new_access(stored, maker, subscripts)
    }

    /// Three or four factors of very different sizes, to be summed over the indices from `first` on. Each has all of
    /// those or is a scalar, so no other grouping is cheaper than the one that is written.
    pub fn chain(&mut self, ty: Type, first: usize) -> Code {
        let count = self.pick(&[3, 3, 3, 4]);
        self.setup += &format!("t.ramp({count});\n");
        let mut factor = |n: usize| {
            if n != 1 && self.one_in(if n == 0 { 2 } else { 6 }) {
                return self.scalar(ty);
            }
            let mut indices: Vec<usize> = (0..self.indices.len()).filter(|&n| n >= first || self.rng.bool()).collect();
            self.rng.shuffle(&mut indices);
            if self.one_in(4) {
                self.access_by(ty, &indices)
            } else {
                self.whole_access(ty, "operand::<$>(&[#])", &indices)
            }
        };
        let mut factors: Vec<Code> = (0..count).map(&mut factor).collect();
        if self.one_in(3) {
            let pair = Code::same("($1 * $0)", &factors);
            factors.splice(..3, [Code::same("$0 * $1", &[factors[2].clone(), pair])]);
        }
        Code::join(&factors, " * ")
    }
}
