//! The statements of a comprehension.

use crate::case::{Case, Check, Index, Known};
use crate::code::{Code, list};
use crate::types::{Class, Type, class, computed};

impl Case {
    pub fn comprehension(&mut self) -> Check {
        self.indexed = true;
        let (mut statements, mut temporaries, mut results) = (Vec::new(), Vec::new(), Vec::new());
        let ty = self.result_type();
        for _ in 0..self.pick(&[0, 0, 0, 0, 1, 1, 2]) {
            let (name, ty) = (self.name("u"), if self.one_in(4) { self.result_type() } else { ty });
            let (known, statement) = self.definition(&name, ty, temporaries.last(), false);
            statements.push(Code::new(&format!("let {name}$0;"), "$0", &[statement]));
            if self.one_in(3) {
                statements.push(self.update(&known));
            }
            self.known.push(known.clone());
            temporaries.push(known);
        }
        let mut observed = Vec::new();
        match self.rng.u32(..10) {
            0..=3 => {
                let (statement, destination) = self.assignment(ty, temporaries.last());
                statements.push(statement);
                observed.push(destination);
            }
            4 if temporaries.len() > 1 => {
                statements.push(Code::new(&format!("({})", list(temporaries.iter().map(|own| &own.name))), "", &[]));
                results = temporaries;
            }
            _ => {
                let (known, mut statement) = self.definition("result", ty, temporaries.last(), true);
                let is_scalar = known.axes.is_empty() && self.one_in(2);
                if is_scalar {
                    statement.kernel.replace_range(.."[] = ".len(), "");
                }
                if is_scalar && !self.grad {
                    let kernel = format!("observe_scalar::<{}>(result)", known.stored);
                    observed.push(Code::new(&kernel, "result.observed()", &[]));
                } else {
                    results.push(known);
                }
                statements.push(statement);
            }
        }
        observed.extend(results.iter().map(|own| self.observe(&own.name, own.stored, &format!("R{}", own.axes.len()))));
        let pattern = if results.len() > 1 { list(results.iter().map(|own| &own.name)) } else { "result".to_owned() };
        let kernel = format!("let ({pattern}) = try_comprehend! {{ {}\n$0\n}}?;", self.attribute());
        self.conclude(Code::new(&kernel, "$0", &[Code::join(&statements, "\n")]), &observed)
    }

    /// The right side of a statement, which reads `earlier`.
    fn right_side(&mut self, ty: Type, earlier: Option<&Known>) -> Code {
        let depth = self.rng.u32(1..4);
        let Some(earlier) = earlier.filter(|earlier| !self.indices.is_empty() || earlier.axes.is_empty()) else {
            let reduces = self.one_in(if self.is_real(ty) { 2 } else { 3 });
            return if reduces { self.reduction(ty, depth - 1) } else { self.expression(ty, depth) };
        };
        let read = self.revisit(earlier);
        let read = if computed(earlier.stored) == ty { read } else { self.cast(read, ty) };
        let rest = self.with(&[(ty, read.clone())], |this| this.expression(ty, depth.min(2)));
        Self::difference(ty, &[read, rest])
    }

    /// A value that depends on both of two, and cannot overflow an integer.
    pub fn difference(ty: Type, parts: &[Code; 2]) -> Code {
        match class(ty) {
            Class::Bool | Class::Integer => Code::same("($0 ^ $1)", parts),
            _ => Code::new("($0 - $1)", "sub($0, $1)", parts),
        }
    }

    /// `[i, j] = ...`, which makes a tensor.
    pub fn definition(&mut self, name: &str, ty: Type, earlier: Option<&Known>, is_last: bool) -> (Known, Code) {
        for _ in 0..self.pick(&[0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4]) {
            self.declare();
        }
        let mut axes = self.indices.clone();
        if !axes.is_empty() && self.one_in(12) {
            let repeated = self.pick(&axes);
            axes.insert(self.rng.usize(..=axes.len()), repeated);
            self.nests.push(axes.iter().map(|index| index.len).collect());
        }
        let rounds = is_last && earlier.is_none() && class(ty) == Class::Float && self.real.is_none() && self.one_in(3);
        let (stored, value) =
            if rounds { (ty, self.rounded(ty, 2)) } else { (self.stored(ty), self.right_side(ty, earlier)) };
        let value = if stored == ty { value } else { Code::new(&format!("$0 as {stored}"), "$0", &[value]) };
        let (mut declarations, loops) = self.leave(0);
        declarations.retain(|declaration| declaration.contains(" in "));
        let clause = if declarations.is_empty() { String::new() } else { format!(" for {}", list(declarations)) };
        let each = |spell: fn(&Index) -> String| list(axes.iter().map(spell));
        let plain = format!(
            "let mut {name} = Array::<{}>::new(&[{}]); {} {name}.round::<{stored}>();",
            self.plain_type(ty),
            each(|index| format!("({}, n{})", index.start, index.len)),
            loops.replace("$0", &format!("{name}.set(&[{}], $0);", each(|index| format!("At({})", index.name)))),
        );
        let statement = Code::new(&format!("[{}] = $0{clause}", each(|index| index.name.clone())), &plain, &[value]);
        let axes = axes.iter().map(|index| (index.start, index.len)).collect();
        (Known { name: name.to_owned(), stored, axes }, statement)
    }

    pub fn operator(&mut self, ty: Type) -> &'static str {
        self.pick(match class(ty) {
            Class::Bool => &["=", "min=", "max="][..],
            Class::Integer => &["=", "=", "+=", "+=", "+=", "-=", "*=", "min=", "max="],
            Class::Float => &["=", "=", "=", "+=", "+=", "+=", "+=", "-=", "*=", "/=", "min=", "max="],
            Class::Complex => &["=", "+=", "+=", "-=", "*=", "/="],
        })
    }

    /// Writes to a temporary again.
    fn update(&mut self, temporary: &Known) -> Code {
        let ty = computed(temporary.stored);
        let operator = std::iter::repeat_with(|| self.operator(ty)).find(|&operator| operator != "=").unwrap();
        for &(start, len) in &temporary.axes {
            self.enter(start, len, start != 0, None);
        }
        if self.indices.is_empty() || self.one_in(2) {
            self.declare();
        }
        let subscripts = self.subscripts_of(temporary);
        self.write(&temporary.name, temporary.stored, &subscripts, operator, None)
    }

    /// Writes to an operand. Gives the statement, and what observes the operand.
    fn assignment(&mut self, ty: Type, earlier: Option<&Known>) -> (Code, Code) {
        // A histogram adds many rounded values to each element.
        let is_histogram = self.is_real(ty) && self.one_in(3);
        let (operator, plainly) = if is_histogram { ("+=", false) } else { (self.operator(ty), self.one_in(3)) };
        let stored = self.stored(ty);
        for _ in 0..if is_histogram { 1 } else { self.pick(&[1, 1, 2, 2, 2, 3, 3]) } {
            self.declare();
        }
        let mut written: Vec<usize> = (0..self.indices.len()).collect();
        self.rng.shuffle(&mut written);
        if operator != "=" && !is_histogram && self.one_in(3) {
            written.pop();
        }
        let mut subscript = |&index: &usize| match self.rng.u32(..5) {
            _ if is_histogram => self.binned(index),
            _ if plainly => self.alone(index),
            0 => self.subscript(index),
            _ if operator != "=" => self.subscript(index),
            1 | 2 => self.affine(&[index]),
            _ => self.alone(index),
        };
        let subscripts: Vec<_> = written.iter().map(&mut subscript).collect();
        let shape = self.shape(&subscripts);
        let name = self.variable("y", &format!("t.destination::<{stored}>(&[{shape}])"));
        let rank = if self.one_in(6) { "Dyn".to_owned() } else { format!("R{}", subscripts.len()) };
        self.bind(&name, stored, &format!("view_mut::<{rank}>()"), self.grad);
        let observed = self.observe_written(&name, stored, &rank);
        let subscripts: Vec<Code> = subscripts.into_iter().map(|subscript| subscript.code).collect();
        if plainly && written.len() == self.indices.len() {
            let old = Code::new(&format!("{name}[$0]"), &format!("{name}.at(&[$0])"), &[Code::join(&subscripts, ", ")]);
            self.values.push((ty, old));
        }
        self.fallible |= operator == "=" && !plainly;
        (self.write(&name, stored, &subscripts, operator, earlier), observed)
    }

    /// A right side for an assignment operator.
    pub fn assigned_value(&mut self, ty: Type, operator: &str, earlier: Option<&Known>) -> Code {
        let needs_fill = std::mem::replace(&mut self.needs_fill, operator.starts_with('m'));
        let value = match operator {
            "*=" | "/=" if self.is_real(ty) => self.real_factor(ty, 0, false),
            "*=" | "/=" => self.sign(ty),
            _ => self.right_side(ty, earlier),
        };
        self.needs_fill = needs_fill;
        value
    }

    fn write(
        &mut self,
        name: &str,
        stored: Type,
        subscripts: &[Code],
        operator: &str,
        earlier: Option<&Known>,
    ) -> Code {
        let value = self.assigned_value(computed(stored), operator, earlier);
        let mut words = value.kernel.split(|letter: char| !letter.is_alphanumeric());
        let is_uniform = !self.timed && !words.any(|word| self.indices.iter().any(|index| index.name == word));
        let applied = if operator == "=" && is_uniform { "fill" } else { operator };
        let (declarations, loops) = self.leave(0);
        let step = format!("let value = $1; {name}.update(&[$0], {applied:?}, value);");
        let plain = format!("{} {name}.round::<{stored}>();", loops.replace("$0", &step));
        let kernel = format!("{name}[$0] {operator} $1 for {};", list(declarations));
        Code::new(&kernel, &plain, &[Code::join(subscripts, ", "), value])
    }
}
