//! What every scheme does: it finds positions, loads the body's arguments, and stores its results.

use super::access::{Address, Extent};
use super::body::apply;
use super::source::{Source, Term, put};
use super::types::name;
use super::values::{Item, Table};
use crate::base::DType;
use crate::driver::faults::FaultKind;
use crate::ir::formula::Value;
use crate::plan::device::recipe::{
    ElementPort, KernelPort, KernelStep, PER_THREAD, Pointwise, SETTINGS, Setting, Vectors, Wire,
};

/// The variables that hold each form's value at some position.
pub(super) struct Forms(String);

/// Writes one step of a kernel.
pub(super) struct Stepper<'a> {
    pub source: &'a mut Source,
    pub step: &'a KernelStep,
    /// The numbers of its first word and its first buffer.
    pub words: usize,
    pub buffers: usize,
    /// The position on each of its last sides, where a group or a thread does all the work at one such.
    pub around: &'a [&'a str],
    /// The type `I`.
    pub index: DType,
}

impl<'a> Stepper<'a> {
    fn word(&self, n: usize) -> String {
        match self.step.constants.binary_search_by_key(&n, |own| own.0.into()) {
            Ok(found) => self.step.constants[found].1.to_string(),
            Err(_) => format!("WORDS[{}]", self.words + n),
        }
    }

    fn number(&self, n: usize) -> String {
        format!("(I){}", self.word(n))
    }

    pub fn setting(&self, setting: Setting) -> String {
        self.number(setting.word())
    }

    pub fn long_setting(&self, setting: Setting) -> String {
        format!("(i64){}", self.word(setting.word()))
    }

    /// The number of a side's positions.
    pub fn len(&self, side: usize) -> String {
        self.number(self.step.side_start(side))
    }

    pub fn buffer(&self, port: usize) -> String {
        format!("buffer{}", self.buffers + self.step.before(port).buffers)
    }

    /// The buffers for partial results and for their positions.
    pub fn partials(&self) -> [String; 2] {
        [0, 1].map(|n| format!("buffer{}", self.buffers + self.step.before(self.step.ports.len()).buffers + n))
    }

    pub fn form(&self, forms: &Forms, port: usize) -> String {
        format!("{}_{}", forms.0, self.step.before(port).forms)
    }

    pub fn element(&self, port: usize) -> Option<&'a ElementPort> {
        if let KernelPort::Element(element) = &self.step.ports[port] { Some(element) } else { None }
    }

    /// The ports that are written, which come last.
    pub fn outputs(&self) -> std::ops::Range<usize> {
        let count = self.step.ports.len();
        (0..count).find(|&port| self.element(port).is_some_and(|element| element.written)).unwrap_or(count)..count
    }

    /// Opens a block in which `tile` is one of `count` pieces of work.
    pub fn open_tiles(&mut self, count: &str) {
        match !self.around.is_empty() {
            true => put!(self.source, "for (I tile = 0; tile < {count}; tile++) {{"),
            false => {
                put!(self.source, "{{");
                put!(self.source, "I tile = GROUP;");
            }
        }
    }

    fn declare(&mut self, value: impl Fn(&Self, usize) -> String) -> Forms {
        let forms = Forms(self.source.fresh("form"));
        let each: Vec<_> = (0..self.step.forms()).map(|n| format!("{}_{n} = {}", forms.0, value(self, n))).collect();
        put!(self.source, "I {};", each.join(", "));
        forms
    }

    /// The forms at the corner of the nest, or of the group's row.
    pub fn origin(&mut self) -> Forms {
        let forms = self.declare(|this, n| this.number(SETTINGS + n));
        let sides = self.step.sides.len() - self.around.len()..;
        sides.zip(self.around).fold(forms, |forms, (side, position)| self.walk(&forms, side, position))
    }

    /// The forms at the `flat`th position of a side, from `from`. Axes past the last in use are never reached.
    pub fn walk(&mut self, from: &Forms, side: usize, flat: &str) -> Forms {
        let (forms, rest) = (self.declare(|_, n| format!("{}_{n}", from.0)), self.source.fresh("rest"));
        let (count, axes) = (self.step.forms(), self.step.sides[side]);
        put!(self.source, "I {rest} = {flat};");
        for axis in 0..axes {
            let start = self.step.axis_start(side, axis);
            let (len, reciprocal) = (self.number(start), self.word(start + 1 + count));
            // An empty side is walked to its corner, where nothing is read.
            let quotient = match self.index {
                DType::I32 => format!("(I)((u64)(u32)at * (u32){reciprocal} >> (u32)({reciprocal} >> 32))"),
                _ => format!("at < {len} || !{len} ? 0 : at / {len}"),
            };
            let split = format!("{rest} = {quotient}; at -= {rest} * {len}; ");
            let moves: String =
                (0..count).map(|n| format!("{}_{n} += at * {}; ", forms.0, self.number(start + 1 + n))).collect();
            let guard = if axis == 0 { String::new() } else { format!("if ({rest}) ") };
            put!(self.source, "{guard}{{ I at = {rest}; {}{moves}}}", if axis + 1 < axes { &split } else { "" });
        }
        forms
    }

    fn extent(&self, start: usize) -> Extent {
        Extent {
            start: format!("(i64){}", self.word(start)),
            len: self.number(start + 1),
            stride: self.number(start + 2),
        }
    }

    fn unpack(&mut self, dtype: DType, start: usize) -> Term {
        self.source.unpack(dtype, &[self.word(start), self.word(start + 1)])
    }

    /// Where a port's element is.
    pub fn locate(&mut self, port: usize, forms: &Forms) -> Address {
        let (element, before) = (self.element(port).expect("only an element has an address"), self.step.before(port));
        let mut address = Address::new(self.source, &format!("{}_{}", forms.0, before.forms), element.guarded);
        let mut tables = self.buffers + before.buffers + 1..;
        for (n, edge) in element.edges.iter().enumerate() {
            let (form, axis) =
                (format!("{}_{}", forms.0, before.forms + 1 + n), self.extent(self.step.port_start(port) + 3 * n));
            let position = match edge.gathered.then(|| tables.next()).flatten() {
                Some(table) => self
                    .source
                    .bind(DType::I64, format_args!("(i64)((u64)buffer{table}[{form}] - (u64){})", axis.start)),
                None => Term::new(self.index, form),
            };
            address.step(
                self.source,
                &position,
                edge.mode,
                &axis,
                edge.site.map(|(text, axis)| FaultKind::Outside(text, axis)),
            );
        }
        address
    }

    /// What a port has outside its operand, as it is stored.
    pub fn fill(&mut self, port: usize) -> Term {
        let ElementPort { stored, edges, .. } = self.element(port).expect("only an element has an address");
        match edges.len() {
            0 => self.source.constant(Value::zero(*stored)),
            count => self.unpack(*stored, self.step.port_start(port) + 3 * count),
        }
    }

    /// A port's element as it is stored, or its fill value.
    pub fn stored_at(&mut self, port: usize, address: &Address) -> Term {
        let fill = self.fill(port);
        address.load(self.source, &self.buffer(port), fill.dtype, &fill)
    }

    /// The same, as the body sees it.
    pub fn load_at(&mut self, port: usize, address: &Address) -> Term {
        let stored = self.stored_at(port, address);
        self.source.convert(&stored, self.element(port).expect("only an element has an address").value)
    }

    /// An argument of the body.
    pub fn load(&mut self, port: usize, forms: &Forms) -> Item {
        let start = self.step.port_start(port);
        match self.step.ports[port] {
            KernelPort::Element(_) => {
                let address = self.locate(port, forms);
                let value = self.load_at(port, &address);
                address.deferred.map_or(Item::Scalar(value.clone()), |miss| Item::Guarded(value, miss))
            }
            KernelPort::Scalar(dtype) => Item::Scalar(self.unpack(dtype, start)),
            KernelPort::Index => Item::Scalar(Term::new(DType::I64, format_args!("((i64){})", self.form(forms, port)))),
            KernelPort::Bounds => {
                Item::Tuple([start, start + 1].map(|word| Item::Scalar(self.unpack(DType::I64, word))).into())
            }
            KernelPort::Table { stored, rank } => {
                let axes = (0..rank).map(|axis| self.extent(start + 1 + 3 * axis)).collect();
                Item::Table(Table { buffer: self.buffer(port), stored, origin: self.number(start), axes })
            }
        }
    }

    /// Opens a loop in which `position` is each of a few on a side, from `first`, `apart` and before `end`. With vectors,
    /// which are the third side, a loop over the `member`s of one is inside that. Gives the forms there, and the first
    /// `count` ports as arguments of the body.
    ///
    /// A card stalls where a load is first used, so the elements of all those positions are asked for beforehand.
    pub fn open_batch(
        &mut self,
        corner: &Forms,
        side: usize,
        [first, apart, end]: [&str; 3],
        count: usize,
        vectors: Option<Vectors>,
    ) -> (Forms, Vec<Item>) {
        let open = |this: &mut Self| {
            put!(this.source, "UNROLL for (I n = 0; n < {PER_THREAD}; n++) if ({first} + n * {apart} < {end}) {{");
            put!(this.source, "I position = {first} + n * {apart};");
            this.walk(corner, side, "position")
        };
        // Each port that is loaded early, with its width if it is loaded as a vector.
        let early = Vec::from_iter((0..count).map(|port| {
            let (element, has) = (self.element(port)?, |set: u64| set.unbounded_shr(port as u32) & 1 == 1);
            match vectors {
                Some(own) if has(own.wide) => Some((element, Some(own.width))),
                _ => (!element.guarded && vectors.is_none_or(|own| has(own.uniform))).then_some((element, None)),
            }
        }));
        let arrays = || early.iter().enumerate().filter_map(|(port, own)| Some((port, (*own)?)));
        for (port, (element, width)) in arrays() {
            let own =
                width.map_or_else(|| name(element.stored).to_owned(), |own| self.source.vector(element.stored, own));
            put!(self.source, "{own} early{port}[{PER_THREAD}];");
        }
        let forms = open(self);
        for (port, (_, width)) in arrays() {
            let address = self.locate(port, &forms);
            if let Some(width) = width {
                self.load_vector(port, &address, width, &format!("early{port}[n]"));
            } else {
                let stored = self.stored_at(port, &address);
                put!(self.source, "early{port}[n] = {stored};");
            }
        }
        put!(self.source, "}}");
        let mut forms = open(self);
        if let Some(Vectors { width, .. }) = vectors {
            put!(self.source, "UNROLL for (I member = 0; member < {width}; member++) {{");
            forms = self.walk(&forms, 2, "member");
        }
        let arguments = early.iter().enumerate().map(|(port, own)| match own {
            Some((element, Some(_))) => self.held(element, &format!("early{port}[n].all[member]")),
            Some((element, None)) => self.held(element, &format!("early{port}[n]")),
            None => self.load(port, &forms),
        });
        let arguments = arguments.collect();
        (forms, arguments)
    }

    /// Sets a variable to some neighbours of a port, which are one access, or to its fill value.
    pub fn load_vector(&mut self, port: usize, address: &Address, width: usize, variable: &str) {
        let (fill, at) = (self.fill(port), format!("({} + {})", self.buffer(port), address.offset));
        let vector = self.source.vector(fill.dtype, width);
        put!(self.source, "if ({}) {variable} = *(GLOBAL const {vector} *){at};", address.inside());
        put!(self.source, "else {{ UNROLL for (I m = 0; m < {width}; m++) {variable}.all[m] = {fill}; }}");
    }

    /// An argument of the body, from a variable that has the element as it is stored.
    pub fn held(&mut self, element: &ElementPort, variable: &str) -> Item {
        let stored = self.source.bind(element.stored, variable);
        Item::Scalar(self.source.convert(&stored, element.value))
    }

    /// Runs the body, and gives `count` values. One that never returns, or faults, gives zeros.
    pub fn evaluate(&mut self, parameters: Vec<Item>, types: impl IntoIterator<Item = DType>) -> Vec<Term> {
        self.evaluate_nth(0, parameters, types)
    }

    /// The same for any of the step's formulas.
    fn evaluate_nth(&mut self, n: usize, parameters: Vec<Item>, types: impl IntoIterator<Item = DType>) -> Vec<Term> {
        let (formula, start) = (self.step.formulas().nth(n).expect("it has so many"), self.step.argument_start(n));
        let arguments: Vec<_> =
            (0..).zip(&formula.arguments).map(|(n, own)| self.unpack(own.dtype, start + 2 * n)).collect();
        let mut values = apply(self.source, formula, parameters, &arguments);
        let missing = types.into_iter().skip(values.len());
        values.extend(missing.map(|dtype| self.source.constant(Value::zero(dtype))));
        values
    }

    /// Runs the stages that go on from a value of the step, and gives what each output gets.
    pub fn pointwise(&mut self, pointwise: &Pointwise, value: &Term, inputs: &[Item]) -> Vec<Term> {
        let mut values = vec![self.source.convert(value, pointwise.stored)];
        for (n, stage) in pointwise.stages.iter().enumerate() {
            let parameters = stage.parameters.iter().map(|wire| match *wire {
                Wire::Input(n) => inputs[n].clone(),
                Wire::Value(n) => Item::Scalar(self.source.convert(&values[n], values[n].dtype.compute())),
            });
            let parameters = parameters.collect();
            let results = self.evaluate_nth(n + 1, parameters, [stage.stored.compute()]);
            values.push(self.source.convert(&results[0], stage.stored));
        }
        pointwise.outputs.iter().map(|&n| values[n].clone()).collect()
    }

    pub fn store_at(&mut self, port: usize, forms: &Forms, value: &Term) {
        let address = self.locate(port, forms);
        self.store(port, &address, value);
    }

    pub fn store(&mut self, port: usize, address: &Address, value: &Term) {
        let value = self.source.convert(value, self.element(port).expect("an output is an element").stored);
        put!(self.source, "if ({}) {}[{}] = {value};", address.inside(), self.buffer(port), address.offset);
    }
}
