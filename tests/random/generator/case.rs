//! What is known of a case while it is written, and the module that it becomes.

use fastrand::Rng;

use crate::code::{Code, list};
use crate::recurrence::State;
use crate::types::{COMPUTED, Type, computed};

/// These take the place of the exact functions in a real case, which does no arithmetic on other types.
const REAL_IMPORTS: &str =
    "use tensor_random_tests::real::{Real, add, logsumexp, max, mean, min, mul, prod, regrouped, square, sub, sum};";

/// What the floats of a case hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Floats {
    /// Whole numbers, so that results are exact. They mix with every other type.
    Whole,
    /// Numbers of any size, in one compute type. Integers and `bool`s only choose among them.
    Real,
    /// The same, under `#[grad]`.
    Differentiated,
    /// Floats that the plain loops compute with as they are, with no bound on their errors.
    Timed,
}

/// An index, or a loop's variable. Its values lie within `start..start + n`, where `n` is one of the case's lengths.
#[derive(Clone)]
pub struct Index {
    pub name: String,
    pub start: i64,
    pub len: usize,
    /// Whether its range will be written out, whatever subscripts it stands in.
    pub stated: bool,
    /// Whether it is the whole of some subscript.
    pub alone: bool,
    /// Whether an affine subscript limits it to its range.
    pub limited: bool,
    /// Its range, if that depends on other indices.
    pub varying: Option<Code>,
}

/// An operand or a temporary that further accesses may read. Each axis has a start and one of the case's lengths.
#[derive(Clone)]
pub struct Known {
    pub name: String,
    pub stored: Type,
    pub axes: Vec<(i64, usize)>,
}

/// What a case compares: the bodies of two closures that give a list of results.
pub type Check = Code;

#[derive(Default)]
pub struct Case {
    pub rng: Rng,
    names: usize,
    /// The type that its floats are computed in, unless they hold whole numbers.
    pub real: Option<Type>,
    /// Whether its kernels have `#[grad]`.
    pub grad: bool,
    /// Whether its two sides are timed.
    pub timed: bool,
    /// Whether some operand is a `Var`.
    pub has_leaf: bool,
    /// The least value of each length. The trial chooses them, and they are called `n0`, `n1`, ...
    pub least: Vec<i64>,
    /// Lists of lengths whose product the trial has to keep small.
    pub nests: Vec<Vec<usize>>,
    /// The ufuncs that it declares, and their plain twins.
    pub items: String,
    /// Statements that make its scalars and operands.
    pub setup: String,
    /// Statements that start each side of the check.
    pub bindings: Vec<Code>,
    pub known: Vec<Known>,
    /// The indices in scope.
    pub indices: Vec<Index>,
    /// Whether each of the first of those is a reversed one of `scan`, and the tensors that that makes.
    pub reversed: Vec<bool>,
    pub states: Vec<State>,
    /// The indices that `...` stands for.
    pub run: Vec<Index>,
    /// The values in scope.
    pub values: Vec<(Type, Code)>,
    /// Whether the expression that is being written may go unevaluated.
    pub conditional: bool,
    /// Whether it may have subscripts, reductions and values from outside.
    pub indexed: bool,
    /// Whether it is under `min` or `max`, where `pad` has to be given its value.
    pub needs_fill: bool,
    /// The type that the kernel calls `T`.
    pub generic: Option<Type>,
    /// Whether a fault may be met in a part that is computed ahead of an empty loop.
    pub fallible: bool,
    /// Whether its last operation rounds.
    pub rounds: bool,
}

impl Case {
    pub fn new(seed: u64, floats: Floats) -> Self {
        let mut case = Self { rng: Rng::with_seed(seed), grad: floats == Floats::Differentiated, ..Self::default() };
        case.timed = floats == Floats::Timed;
        case.real = (floats != Floats::Whole).then(|| case.pick(&["f32", "f32", "f64"]));
        if case.grad {
            case.bindings.push(Code::new(
                "let mut leaves = $0;",
                "let mut leaves = real::$0;",
                &[Code::word("Leaves::default()")],
            ));
        }
        case
    }

    pub fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// Declares a Rust variable.
    pub fn variable(&mut self, prefix: &str, value: &str) -> String {
        let name = self.name(prefix);
        self.setup += &format!("let {name} = {value};\n");
        name
    }

    pub fn length(&mut self, least: i64) -> usize {
        self.least.push(least);
        self.nests.push(vec![self.least.len() - 1]);
        self.least.len() - 1
    }

    /// A type for a statement or a result.
    pub fn result_type(&mut self) -> Type {
        self.real.unwrap_or_else(|| self.pick(&COMPUTED))
    }

    pub fn is_real(&self, stored: Type) -> bool {
        self.real == Some(computed(stored))
    }

    /// The type in which the plain loops compute what is stored as `stored`.
    pub fn plain_type(&self, stored: Type) -> Type {
        if self.is_real(stored) { "Real" } else { computed(stored) }
    }

    /// What starts each of its kernels.
    pub fn attribute(&self) -> &'static str {
        if self.grad { "#[grad] " } else { "" }
    }

    /// A type to store values of `ty` as.
    pub fn stored(&mut self, ty: Type) -> Type {
        if ty == "f32" && self.generic.is_none() && !self.timed {
            self.pick(&["f32", "f32", "f32", "f32", "f16", "bf16"])
        } else {
            ty
        }
    }

    /// Runs `write` for a part that may go unevaluated.
    pub fn perhaps<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.conditional, true);
        let written = write(self);
        self.conditional = before;
        written
    }

    /// Brings an index into scope. It often has the range of an axis that is known, so that it can subscript that.
    pub fn declare(&mut self) {
        let axes: Vec<_> = self.known.iter().flat_map(|known| known.axes.clone()).collect();
        let (start, len) = match axes.is_empty() || self.one_in(3) {
            true => (self.pick(&[0, 0, 0, 0, 0, 0, 0, 1, 2, -2]), self.length(0)),
            false => self.pick(&axes),
        };
        let stated = start != 0 || self.one_in(5);
        self.enter(start, len, stated, None);
    }

    pub fn enter(&mut self, start: i64, len: usize, stated: bool, varying: Option<Code>) {
        let name = self.name("i");
        self.indices.push(Index { name, start, len, stated, alone: false, limited: false, varying });
        self.nests.push(self.indices.iter().map(|index| index.len).collect());
    }

    /// Takes the indices from `first` on out of scope. Gives their declarations, and loops over them around `$0`.
    pub fn leave(&mut self, first: usize) -> (Vec<String>, String) {
        let (mut declarations, mut loops) = (Vec::new(), "$0".to_owned());
        for index in self.indices.split_off(first).into_iter().rev() {
            let Index { name, start, len, .. } = &index;
            let range = index.varying.clone().unwrap_or_else(|| match (start, self.one_in(4)) {
                (0, false) => Code::word(format!("0..n{len}")),
                (_, false) => Code::word(format!("{start}..n{len} + {start}")),
                (_, true) => Code::word(format!("{start}..=n{len} + {}", start - 1)),
            });
            let inferred = !index.stated && (index.alone || index.limited);
            declarations.insert(0, if inferred { name.clone() } else { format!("{name} in {}", range.kernel) });
            loops = format!("for {name} in {} {{ {loops} }}", range.plain);
        }
        (declarations, loops)
    }

    /// The body of the function that makes the operands and gives both sides to the trial, and the fields that say what
    /// the lengths may be.
    fn run(&self, seed: u64, check: &Check) -> (String, String) {
        let (lengths, bindings) =
            (list((0..self.least.len()).map(|len| format!("n{len}"))), Code::join(&self.bindings, "\n"));
        let Code { kernel, plain } = Code::same("$0\n$1", &[bindings, check.clone()]);
        let nests = list(self.nests.iter().map(|nest| format!("&{nest:?}")));
        (
            format!("let [{lengths}] = t.lengths();\n{}t.check(&|| {{\n{kernel}\n}}, &|| {{\n{plain}\n}})", self.setup),
            format!("seed: {seed}, least: &{:?}, nests: &[{nests}], run", self.least),
        )
    }

    pub fn timed_module(&self, seed: u64, check: &Check) -> String {
        let (Self { items, setup, .. }, (run, fields)) = (self, self.run(seed, check));
        let (real, text) = (self.real.expect("its floats are real"), format!("{items}{setup}{}", check.kernel));
        format!(
            "mod case_{seed} {{
use tensor::prelude::*;
use crate::{{plain::*, trial::*, Case}};
type Real = {real};
{items}
fn run(t: &Trial) -> Outcome {{ {run} }}
pub const CASE: Case = Case {{ {fields}, text: {text:?} }};
}}
"
        )
    }

    pub fn module(&self, seed: u64, check: &Check) -> String {
        let (Self { items, setup, fallible, rounds, .. }, (run, fields)) = (self, self.run(seed, check));
        let bindings = Code::join(&self.bindings, "\n");
        let (real, imports) = match self.real {
            Some(ty) => (format!("<{ty} as Number>::FORMAT"), REAL_IMPORTS),
            None => ("None".to_owned(), ""),
        };
        let text = format!("{items}{setup}{}\n{}", bindings.kernel, check.kernel);
        format!(
            "mod case_{seed} {{
use tensor::prelude::*;
use tensor_random_tests::{{plain::*, *}};
{imports}
{items}
fn run(t: &Trial) -> Verdict {{ {run} }}
const CASE: Case = Case {{ {fields}, fallible: {fallible}, real: {real}, rounds: {rounds}, text: {text:?} }};
#[test] fn cpu() {{ CASE.on_cpu() }}
#[test] fn devices() {{ CASE.on_devices() }}
}}
"
        )
    }
}
