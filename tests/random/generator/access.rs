//! Operands and their subscripts. An operand's shape is derived from the subscripts, so that they stay inside it.

use crate::case::{Case, Index, Known};
use crate::code::{Code, list};
use crate::types::{Type, computed};

pub struct Subscript {
    pub code: Code,
    /// The length of its axis, as a Rust expression.
    pub extent: String,
    /// The length that it covers, if it is an index alone from 0.
    pub whole: Option<usize>,
    /// The lengths that its axis grows with.
    pub lens: Vec<usize>,
}

impl Subscript {
    fn checked(position: Code, extent: String) -> Self {
        Self { code: Code::new("$0", "At($0)", &[position]), extent, whole: None, lens: Vec::new() }
    }
}

impl Case {
    /// Declares an operand that is only read. `maker` is a call of a method of the trial.
    pub fn operand(&mut self, stored: Type, maker: &str, rank: usize) -> String {
        let name = self.variable("x", &format!("t.{maker}"));
        let is_leaf = self.wants_leaf(stored);
        let view = match self.rng.u32(..8) {
            0 => "view::<Dyn>()".to_owned(),
            1 if rank == 1 && !is_leaf => "to_vec()".to_owned(),
            _ => format!("view::<R{rank}>()"),
        };
        self.bind(&name, stored, &view, is_leaf);
        name
    }

    /// Reads an element: of a new operand, or of a known one.
    pub fn access(&mut self, ty: Type) -> Code {
        if self.states.first().is_some_and(|own| computed(own.known.stored) == ty) && self.rng.bool() {
            let state = self.pick(&self.states.clone());
            return self.earlier(&state);
        }
        let fitting: Vec<_> = self.known.iter().filter(|known| computed(known.stored) == ty).cloned().collect();
        if !fitting.is_empty() && !self.indices.is_empty() && self.one_in(3) {
            let known = self.pick(&fitting);
            return self.revisit(&known);
        }
        let mut indices: Vec<usize> = (0..self.indices.len()).collect();
        if self.one_in(3) {
            self.rng.shuffle(&mut indices);
        }
        // The innermost index is the likeliest to stay, since a reduction without it does little.
        indices.retain(|&index| self.rng.u32(..if index + 1 == self.indices.len() { 10 } else { 3 }) > 0);
        indices.truncate(4);
        self.access_by(ty, &indices)
    }

    /// Reads a new operand, with an axis for each of some indices.
    pub fn access_by(&mut self, ty: Type, indices: &[usize]) -> Code {
        let (stored, plainly) = (self.stored(ty), self.one_in(2));
        if let ([index], true) = (indices, !self.conditional && self.one_in(6))
            && let Index { name, start: 0, len, .. } = self.indices[*index].clone()
        {
            self.indices[*index].alone = true;
            let x = self.operand(stored, &format!("operand::<{stored}>(&[n{len} + 2])"), 1);
            let kernel = format!("(if {x}[{name} + 2] == {x}[{name}] {{ {x}[{name}] }} else {{ {x}[{name} + 1] }})");
            return Code::new(&kernel, &kernel.replace('[', ".at(&[At(").replace(']', ")])"), &[]);
        }
        let mut subscripts: Vec<_> =
            indices.iter().map(|&index| if plainly { self.alone(index) } else { self.subscript(index) }).collect();
        if self.one_in(10) {
            let position = self.variable("p", "t.integer(0..3) as usize");
            let position = Code::new(&position, &format!("{position} as i64"), &[]);
            subscripts.insert(self.rng.usize(..=subscripts.len()), Subscript::checked(position, "3".to_owned()));
        }
        if let Some(run) = self.run_subscript().filter(|_| self.rng.bool()) {
            subscripts.insert(self.rng.usize(..=subscripts.len()), run);
        }
        self.new_access(stored, "operand::<$>(&[#])", subscripts)
    }

    /// Declares an operand that holds these subscripts, and reads it. In `maker`, `$` stands for its type and
    /// `#` for its shape.
    pub fn new_access(&mut self, stored: Type, maker: &str, subscripts: Vec<Subscript>) -> Code {
        let (shape, ty) = (self.shape(&subscripts), computed(stored));
        let rank = subscripts.iter().map(|own| if own.code.kernel == "..." { own.lens.len() } else { 1 }).sum();
        let name = self.operand(stored, &maker.replace('$', stored).replace('#', &shape), rank);
        if let Some(axes) = subscripts.iter().map(|subscript| Some((0, subscript.whole?))).collect() {
            self.known.push(Known { name: name.clone(), stored, axes });
        }
        self.read(&name, ty, subscripts.into_iter().map(|subscript| subscript.code).collect())
    }

    pub fn read(&mut self, name: &str, ty: Type, mut subscripts: Vec<Code>) -> Code {
        let mut fill = None;
        if let Some(padded) = subscripts.iter_mut().find(|subscript| subscript.kernel.starts_with("pad("))
            && (self.needs_fill || self.rng.bool())
        {
            let value = self.rng.i64(-3..4);
            let value = self.number(ty, value);
            padded.kernel.insert_str(padded.kernel.len() - 1, &format!(", {}", value.kernel));
            fill = Some(value.plain);
        }
        let plain = fill.map_or(format!("{name}.at(&[$0])"), |fill| format!("{name}.at_or(&[$0], {fill})"));
        Code::new(&format!("{name}[$0]"), &plain, &[Code::join(&subscripts, ", ")])
    }

    pub fn revisit(&mut self, known: &Known) -> Code {
        let subscripts = self.subscripts_of(known);
        self.read(&known.name, computed(known.stored), subscripts)
    }

    /// For each axis, an index that has its range, or else a boundary mode.
    pub fn subscripts_of(&mut self, known: &Known) -> Vec<Code> {
        let mut taken = Vec::new();
        let mut subscript = |&(start, len): &(i64, usize)| {
            let fits = |n: &usize| (self.indices[*n].start, self.indices[*n].len) == (start, len);
            let mut fitting: Vec<usize> = (0..self.indices.len()).filter(fits).collect();
            self.rng.shuffle(&mut fitting);
            fitting.sort_by_key(|index| taken.contains(index));
            match fitting.first() {
                Some(&index) if !self.one_in(8) => {
                    taken.push(index);
                    self.indices[index].alone = true;
                    Code::new("$0", "At($0)", &[Code::word(&self.indices[index].name)])
                }
                _ => {
                    let index = self.rng.usize(..self.indices.len());
                    self.bounded(index, len)
                }
            }
        };
        known.axes.iter().map(&mut subscript).collect()
    }

    /// The index by itself, unless it can be negative.
    pub fn alone(&mut self, index: usize) -> Subscript {
        self.indices[index].alone = true;
        let Index { name, start, len, .. } = self.indices[index].clone();
        let subscript = match start {
            0 => Subscript { whole: Some(len), ..Subscript::checked(Code::word(name), format!("n{len}")) },
            1.. => Subscript::checked(Code::word(name), format!("n{len} + {start} + 1")),
            _ => Subscript::checked(Code::word(format!("{name} + {}", -start)), format!("n{len}")),
        };
        Subscript { lens: vec![len], ..subscript }
    }

    /// The lengths of an operand's axes. One index may add to several, so its size is bounded like a loop nest's.
    pub fn shape(&mut self, subscripts: &[Subscript]) -> String {
        self.nests.push(subscripts.iter().flat_map(|subscript| subscript.lens.clone()).collect());
        list(subscripts.iter().map(|subscript| &subscript.extent))
    }

    pub fn subscript(&mut self, index: usize) -> Subscript {
        let Index { name, start, len, .. } = self.indices[index].clone();
        match self.rng.u32(..16) {
            0..=3 => {
                let other = self.rng.usize(..self.indices.len());
                self.affine(&if other == index { vec![index] } else { vec![index, other] })
            }
            4 => self.affine(&[index]),
            5..=7 => {
                let (own, spare) = (self.one_in(2), self.rng.i64(1..8));
                if own {
                    return Subscript {
                        code: self.bounded(index, len),
                        extent: format!("n{len}"),
                        whole: None,
                        lens: vec![len],
                    };
                }
                let extent = self.variable("e", &format!("t.integer({spare}..{spare} + 9)"));
                Subscript { code: self.mode(index).0, extent, whole: None, lens: Vec::new() }
            }
            8 | 9 => self.binned(index),
            10 => {
                let (divisor, position) = (self.variable("d", "t.integer(1..5)"), format!("({name} - {start})"));
                match self.rng.bool() {
                    true => Subscript {
                        lens: vec![len],
                        ..Subscript::checked(Code::word(format!("{position} / {divisor}")), format!("n{len}"))
                    },
                    false => Subscript::checked(Code::word(format!("{position} % {divisor}")), divisor),
                }
            }
            11 if !self.values.is_empty() => {
                let (_, value) = self.pick(&self.values.clone());
                let position = Code::same("$0.rem_euclid(5)", &[self.cast(value, "i64")]);
                Subscript::checked(position, "5".to_owned())
            }
            _ => self.alone(index),
        }
    }

    /// A position from data, in a short axis.
    pub fn binned(&mut self, index: usize) -> Subscript {
        let extent = self.variable("e", "t.integer(1..12)");
        Subscript::checked(self.gathered(index, &format!("positions::<$>(&[#], {extent})")), extent)
    }

    /// An element of a new operand of integers. In `maker`, `$` stands for their type and `#` for the shape.
    fn gathered(&mut self, index: usize, maker: &str) -> Code {
        let (ty, other) =
            (self.pick(&["u8", "i32", "i64", "usize", "u32", "i8"]), self.rng.usize(..self.indices.len()));
        let mut subscripts = vec![self.alone(index)];
        if other != index && self.one_in(3) {
            subscripts.push(self.alone(other));
        }
        let shape = self.shape(&subscripts);
        let name = self.operand(ty, &maker.replace('$', ty).replace('#', &shape), subscripts.len());
        let element = self.read(&name, ty, subscripts.into_iter().map(|subscript| subscript.code).collect());
        Code::new("$0", "($0 as i64)", &[element])
    }

    /// A sum of multiples of indices, in an axis that it fills exactly, so that it may be what limits one of them.
    pub fn affine(&mut self, indices: &[usize]) -> Subscript {
        let (mut terms, mut spans, mut grows) = (Vec::new(), Vec::new(), true);
        for &index in indices {
            let Index { name, start, len, stated, .. } = self.indices[index].clone();
            let coefficient = match self.rng.u32(..8) {
                0 => self.variable("s", if stated { "t.integer(-2..3)" } else { "t.integer(1..4)" }),
                1 => self.variable("s", "t.integer(1..4)"),
                2 => "2".to_owned(),
                3 => self.pick(&["-1", "-1", "-3"]).to_owned(),
                _ => "1".to_owned(),
            };
            grows &= start == 0 && coefficient.parse::<u8>().is_ok();
            terms.push(if coefficient == "1" { name } else { format!("{coefficient} * {name}") });
            spans.push(format!("({coefficient}, {start}, n{len})"));
        }
        let (offset, extent) = (self.name("o"), self.name("e"));
        self.setup += &format!("let ({offset}, {extent}) = fit(&[{}]);\n", list(spans));
        let is_known = |index: &&usize| self.indices[**index].stated || self.indices[**index].alone;
        let open: Vec<usize> = indices.iter().filter(|index| !is_known(index)).copied().collect();
        if let ([only], false) = (&open[..], self.conditional) {
            self.indices[*only].limited = true;
            // An empty range would leave the axis no length that says what the other is.
            indices.iter().for_each(|&index| self.least[self.indices[index].len] = 1);
        }
        let sum = terms.join(" + ");
        let subscript = match grows {
            true if indices.len() > 1 => Subscript::checked(Code::word(sum), extent),
            true => Subscript::checked(Code::word(format!("{sum} + 1")), format!("{extent} + 1")),
            false => Subscript::checked(Code::word(format!("{sum} + {offset}")), extent),
        };
        Subscript { lens: indices.iter().map(|&index| self.indices[index].len).collect(), ..subscript }
    }

    /// A subscript with a boundary mode, for an axis that has one of the case's lengths.
    fn bounded(&mut self, index: usize, len: usize) -> Code {
        let (code, needs_element) = self.mode(index);
        self.least[len] = self.least[len].max(needs_element.into());
        code
    }

    /// A subscript with a boundary mode, and whether its axis may not be empty.
    fn mode(&mut self, index: usize) -> (Code, bool) {
        let (name, other) = (self.indices[index].name.clone(), self.pick(&self.indices.clone()).name);
        let position = match self.rng.u32(..7) {
            0 => self.gathered(index, "operand::<$>(&[#])"),
            1 => Code::word(format!("{} * {name} + {other} - 1", self.variable("s", "t.integer(-2..4)"))),
            2 => Code::word(format!("{name} - {other}")),
            3 => Code::word(format!("{name} + {other} - 2")),
            4 => Code::word(format!("{} - {name}", self.variable("o", "t.integer(-20..40)"))),
            _ => Code::word(format!("{name} + {}", self.rng.i64(-3..4))),
        };
        let mode = self.pick(&["Pad", "Pad", "Clamp", "Wrap", "Reflect"]);
        (Code::new(&format!("{}($0)", mode.to_lowercase()), &format!("{mode}($0)"), &[position]), mode != "Pad")
    }
}
