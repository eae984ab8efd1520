//! Statements under `scan`: those that make tensors, and those that write to one, with any kind of range.

use crate::case::{Case, Check, Known};
use crate::code::{Code, list};
use crate::types::{Class, Type, class, computed};

/// A tensor that a recurrence makes.
#[derive(Clone)]
pub struct State {
    pub known: Known,
    /// The axis along each ordered index.
    along: Vec<usize>,
    /// Whether an earlier statement of this step has made it.
    is_current: bool,
}

impl Case {
    /// Reads a state at a step that has run, or outside it.
    pub fn earlier(&mut self, state: &State) -> Code {
        let (mut subscripts, mut is_earlier, mut guard) = (self.subscripts_of(&state.known), false, None);
        for (n, &axis) in state.along.iter().enumerate() {
            let (index, is_reversed) = (self.indices[n].clone(), self.reversed[n]);
            let (name, start, len) = (&index.name, index.start, index.len);
            let must = !is_earlier && !state.is_current && n + 1 == state.along.len();
            let back =
                if is_earlier { self.rng.i64(-2..3) } else { self.pick(&[0, 0, 1, 1, 1, 2, 3]).max(must.into()) };
            let sign = if is_reversed { "+" } else { "-" };
            subscripts[axis] = match self.rng.u32(..6) {
                _ if back == 0 => Code::new(name, &format!("At({name})"), &[]),
                0 if back > 0 => {
                    let lag = self.variable("s", "t.integer(1..4)");
                    Code::new("pad($0)", "Pad($0)", &[Code::word(format!("{name} {sign} {lag}"))])
                }
                1 | 2 if back > 0 && guard.is_none() => {
                    guard = Some(match is_reversed {
                        true => format!("{name} + {back} < n{len} + {start}"),
                        false => format!("{name} >= {start} + {back}"),
                    });
                    Code::new("$0", "At($0)", &[Code::word(format!("{name} {sign} {back}"))])
                }
                _ => Code::new("pad($0)", "Pad($0)", &[Code::word(format!("{name} {sign} {back}"))]),
            };
            is_earlier |= back > 0;
        }
        let ty = computed(state.known.stored);
        let read = self.read(&state.known.name, ty, subscripts);
        let Some(guard) = guard else { return read };
        Code::same("(if $0 { $1 } else { $2 })", &[Code::word(guard), read, self.number(ty, 1)])
    }

    /// Brings this many ordered indices into scope. Gives their declarations, and loops over them around `$0`.
    fn order(&mut self, count: usize, starts: &[i64]) -> (String, String) {
        let (mut declarations, mut loops) = (Vec::new(), "$0".to_owned());
        for _ in 0..count {
            let (start, len, is_reversed) = (self.pick(starts), self.length(0), self.one_in(4));
            self.enter(start, len, true, None);
            self.reversed.push(is_reversed);
            let (name, reversed) =
                (&self.indices[self.indices.len() - 1].name, if is_reversed { ".rev()" } else { "" });
            let declaration = format!("{name} in ({start}..n{len} + {start}){reversed}");
            loops = loops.replace("$0", &format!("for {declaration} {{ $0 }}"));
            declarations.push(declaration);
        }
        // Each step on a device may be a launch.
        self.nests.push(self.indices.iter().flat_map(|index| [index.len; 2]).collect());
        (list(declarations), loops)
    }

    /// Keeps a value from growing with each step.
    fn tamed(&mut self, ty: Type, value: Code) -> Code {
        match class(ty) {
            Class::Float if self.is_real(ty) => Code::same(self.pick(&["$0.tanh()", "$0.atan()", "$0"]), &[value]),
            Class::Float => Code::same("($0 % 7.0)", &[value]),
            Class::Integer => Code::same("($0 % 9)", &[value]),
            Class::Bool | Class::Complex => value,
        }
    }

    /// The `let` of one of the states, and its plain loops.
    fn step(&mut self, n: usize, ty: Type) -> Code {
        let (State { known, along, .. }, count) = (self.states[n].clone(), self.reversed.len());
        let mut names = Vec::new();
        for (axis, &(start, len)) in known.axes.iter().enumerate() {
            let index = along.iter().position(|&own| own == axis).unwrap_or_else(|| {
                self.enter(start, len, true, None);
                self.indices.len() - 1
            });
            names.push(self.indices[index].name.clone());
        }
        let (state, depth) = (self.pick(&self.states.clone()), self.rng.u32(1..3));
        let parts =
            [self.earlier(&state), if self.one_in(4) { self.reduction(ty, 0) } else { self.expression(ty, depth) }];
        let value = self.tamed(ty, Self::difference(ty, &parts));
        let ((declarations, loops), Known { name, stored, .. }) = (self.leave(count), known);
        let clause = if declarations.is_empty() { String::new() } else { format!(" for {}", list(declarations)) };
        let set = format!("{name}.set(&[{}], $0);", list(names.iter().map(|name| format!("At({name})"))));
        self.states[n].is_current = true;
        Code::new(
            &format!("let {name}[{}]: {stored} = $0{clause}", list(names)),
            &format!("{} {name}.round::<{stored}>();", loops.replace("$0", &set)),
            &[value],
        )
    }

    /// A recurrence that makes tensors, and a statement that reads one.
    pub fn recurrence(&mut self) -> Check {
        let (ty, count, mut arrays) = (self.result_type(), self.pick(&[1, 1, 1, 2]), String::new());
        let ((ordered, loops), mut lanes) = (self.order(count, &[0, 0, 0, 1, -2]), Vec::new());
        self.indexed = true;
        for _ in 0..self.pick(&[1, 1, 1, 2, 3]) {
            if lanes.is_empty() || self.one_in(4) {
                lanes = (0..self.pick(&[0, 1, 1, 2]).min(3 - count)).map(|_| (0, self.length(0))).collect();
            }
            let mut axes = Vec::from_iter((0..count).map(|n| (Some(n), (self.indices[n].start, self.indices[n].len))));
            axes.extend(lanes.iter().map(|&axis| (None, axis)));
            if self.one_in(3) {
                self.rng.shuffle(&mut axes);
            }
            let along = (0..count).map(|n| axes.iter().position(|own| own.0 == Some(n)).unwrap()).collect();
            let known =
                Known { name: self.name("u"), stored: self.stored(ty), axes: axes.iter().map(|own| own.1).collect() };
            let shape = list(known.axes.iter().map(|(start, len)| format!("({start}, n{len})")));
            arrays += &format!("let mut {} = Array::<{}>::new(&[{shape}]); ", known.name, self.plain_type(ty));
            self.states.push(State { known, along, is_current: false });
        }
        let steps = Vec::from_iter((0..self.states.len()).map(|n| self.step(n, ty)));
        let kernel = if steps.len() == 1 && self.rng.bool() { "$0 scan #;" } else { "scan # { $0; }" };
        let group = Code::new(&kernel.replace('#', &ordered), &(arrays + &loops), &[Code::join(&steps, ";\n")]);
        let (states, _) = (std::mem::take(&mut self.states), self.leave(0));
        let last = self.pick(&states).known;
        let (result, value) = match self.rng.bool() {
            true => (last.clone(), Code::new(&last.name, "", &[])),
            false => self.definition("result", ty, Some(&last), true),
        };
        let observed = self.observe(&result.name, result.stored, &format!("R{}", result.axes.len()));
        let kernel = format!("let {} = try_comprehend! {{ {}\n$0\n$1\n}}?;", result.name, self.attribute());
        self.conclude(Code::new(&kernel, "$0\n$1", &[group, value]), &[observed])
    }

    /// A write to an operand, with ranges that may be stepped, dependent and filtered. Under `scan` it reads that anywhere.
    pub fn sweep(&mut self) -> Check {
        let (ty, count) = (self.result_type(), if self.grad { 0 } else { self.pick(&[0, 1, 1, 1, 2, 2]) });
        let ((ordered, loops), stored, operator) = (self.order(count, &[0]), self.stored(ty), self.operator(ty));
        self.indexed = true;
        for _ in 0..self.rng.usize(usize::from(count == 0)..3) {
            let len = if self.indices.is_empty() || self.rng.bool() { self.length(0) } else { self.indices[0].len };
            let (step, outer) = (self.rng.u32(2..4), self.indices.iter().rfind(|own| own.len == len).cloned());
            let range = match (self.rng.u32(..7), outer) {
                (0, _) => Some(format!("(1..n{len}).step_by({step})")),
                (1, Some(outer)) => Some(format!("0..={}", outer.name)),
                (2, Some(outer)) => Some(format!("{} + 1..n{len}", outer.name)),
                (3, Some(outer)) => Some(format!("({0} - 1).max(0)..({0} + 2).min(n{len})", outer.name)),
                _ => None,
            };
            self.conditional |= range.is_some();
            self.enter(0, len, true, range.map(Code::word));
        }
        let is_dropped = |this: &mut Self, n: usize| (n < count || operator != "=") && this.one_in(4);
        let mut written = Vec::from_iter((0..self.indices.len()).filter(|&n| !is_dropped(self, n)));
        self.rng.shuffle(&mut written);
        let subscripts = Vec::from_iter(written.iter().map(|&index| self.alone(index)));
        let (shape, rank) = (self.shape(&subscripts), format!("R{}", written.len()));
        let name = self.variable("y", &format!("t.destination::<{stored}>(&[{shape}])"));
        self.bind(&name, stored, &format!("view_mut::<{rank}>()"), self.grad);
        let own =
            Known { name: name.clone(), stored, axes: written.iter().map(|&n| (0, self.indices[n].len)).collect() };
        self.known.extend((count > 0).then(|| own.clone()));
        let filter = (self.indices.len() > count && self.one_in(3)).then(|| self.perhaps(|this| this.condition(0)));
        self.conditional |= filter.is_some();
        let mut value = self.assigned_value(ty, operator, (count > 0).then_some(&own));
        if !matches!(operator, "*=" | "/=") {
            value = self.tamed(ty, value);
        }
        let (declarations, inner) = self.leave(count);
        let mut clauses = if declarations.is_empty() { String::new() } else { format!("for {}", list(declarations)) };
        let mut step = format!("let value = $1; {name}.update(&[$0], {operator:?}, value);");
        if filter.is_some() {
            (clauses, step) = (clauses + " if $2", format!("if $2 {{ {step} }}"));
        }
        if count > 0 {
            clauses = format!("scan {ordered} {clauses}");
        }
        let parts = [
            Code::join(&Vec::from_iter(subscripts.into_iter().map(|own| own.code)), ", "),
            value,
            filter.unwrap_or_default(),
        ];
        let kernel = format!("try_comprehend! {{ {}{name}[$0] {operator} $1 {clauses}; }}?;", self.attribute());
        let plain = loops.replace("$0", &format!("{} {name}.round::<{stored}>();", inner.replace("$0", &step)));
        self.conclude(Code::new(&kernel, &plain, &parts), &[self.observe_written(&name, stored, &rank)])
    }
}
