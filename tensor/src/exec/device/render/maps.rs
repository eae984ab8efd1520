//! Kernels in which each position has its own results, or scatters them.

use super::source::{Term, put};
use super::step::{Forms, Stepper};
use super::types::name;
use super::values::Item;
use crate::driver::THREADS;
use crate::driver::faults::FaultKind;
use crate::plan::device::recipe::{Ending, PER_THREAD, Setting};

impl Stepper<'_> {
    pub(super) fn results(&mut self, mut parameters: Vec<Item>) -> Vec<Term> {
        if let Some(pointwise) = &self.step.pointwise {
            let inputs = parameters.split_off(parameters.len() - pointwise.inputs);
            let values = self.evaluate(parameters, [pointwise.stored.compute()]);
            return self.pointwise(pointwise, &values[0], &inputs);
        }
        let types: Vec<_> = self.outputs().filter_map(|port| self.element(port)).map(|element| element.value).collect();
        self.evaluate(parameters, types)
    }

    /// Runs the body at one position, and stores its results.
    fn map(&mut self, mut parameters: Vec<Item>, forms: &Forms) {
        let addresses: Vec<_> = self.outputs().map(|port| (port, self.locate(port, forms))).collect();
        for (port, address) in &addresses {
            if self.element(*port).is_some_and(|element| element.read) {
                parameters.push(Item::Scalar(self.load_at(*port, address)));
            }
        }
        // As on the CPU, a position that `pad` leaves outside the destination is still computed.
        let values = self.results(parameters);
        addresses.iter().zip(&values).for_each(|((port, address), value)| self.store(*port, address, value));
    }

    pub(super) fn point(&mut self) {
        let forms = self.origin();
        let parameters = (0..self.outputs().start).map(|port| self.load(port, &forms)).collect();
        self.map(parameters, &forms);
    }

    /// Each thread takes `width` neighbours, which are one access where they are whole and aligned.
    pub(super) fn dense(&mut self, width: usize) {
        put!(self.source, "I first = (GROUP * {THREADS} + THREAD) * {width}, count = {} - first;", self.len(0));
        put!(self.source, "b8 whole = count >= {width} && {};", self.setting(Setting::Aligned));
        put!(self.source, "if (count > 0) {{");
        let origin = self.origin();
        let corner = self.walk(&origin, 0, "first");
        let each = format!("UNROLL for (I n = 0; n < {width}; n++) if (n < count)");
        let elements: Vec<_> =
            (0..self.step.ports.len()).filter_map(|port| Some((port, self.element(port)?))).collect();
        let mut stores = Vec::new();
        for &(port, element) in &elements {
            let at = format!("({} + {})", self.buffer(port), self.form(&corner, port));
            let vector = self.source.vector(element.stored, width);
            put!(self.source, "{vector} run{port};");
            if element.read {
                put!(
                    self.source,
                    "if (whole) run{port} = *(GLOBAL const {vector} *){at}; else {{ {each} run{port}.all[n] = {at}[n]; }}"
                );
            }
            if element.written {
                stores.push(format!(
                    "if (whole) *(GLOBAL {vector} *){at} = run{port}; else {{ {each} {at}[n] = run{port}.all[n]; }}"
                ));
            }
        }
        put!(self.source, "{each} {{");
        self.map_in_runs(&corner, &[]);
        put!(self.source, "}}");
        stores.iter().for_each(|store| self.source.line(store));
        put!(self.source, "}}");
    }

    /// Runs the body on the `n`th element of each port's run, or on what has been `loaded` for the port.
    fn map_in_runs(&mut self, corner: &Forms, loaded: &[Option<Item>]) {
        let (forms, mut parameters) = (self.walk(corner, 0, "n"), Vec::new());
        for port in 0..self.step.ports.len() {
            match (loaded.get(port).cloned().flatten(), self.element(port)) {
                (Some(item), _) => parameters.push(item),
                (_, Some(element)) if element.read => parameters.push(self.held(element, &format!("run{port}.all[n]"))),
                (_, Some(_)) => {}
                (_, None) => parameters.push(self.load(port, &forms)),
            }
        }
        for (port, value) in self.outputs().zip(self.results(parameters)) {
            let stored = self.source.convert(&value, self.element(port).expect("an output is an element").stored);
            put!(self.source, "run{port}.all[n] = {stored};");
        }
    }

    /// Each thread takes `width` neighbours, which are one access, or one element of a `uniform` port.
    pub(super) fn runs(&mut self, width: usize, uniform: u64) {
        put!(self.source, "I own = GROUP * {THREADS} + THREAD;");
        put!(self.source, "if (own < {}) {{", self.len(1));
        let origin = self.origin();
        let (corner, each) = (self.walk(&origin, 1, "own"), format!("UNROLL for (I n = 0; n < {width}; n++)"));
        let (mut loaded, mut stores) = (Vec::new(), Vec::new());
        for port in 0..self.step.ports.len() {
            loaded.push((uniform >> port & 1 == 1).then(|| self.load(port, &corner)));
            let Some(element) = self.element(port).filter(|_| loaded[port].is_none()) else { continue };
            let (vector, address) = (self.source.vector(element.stored, width), self.locate(port, &corner));
            let at = format!("({} + {})", self.buffer(port), address.offset);
            put!(self.source, "{vector} run{port};");
            if element.read {
                self.load_vector(port, &address, width, &format!("run{port}"));
            }
            stores.extend(element.written.then(|| format!("*(GLOBAL {vector} *){at} = run{port};")));
        }
        put!(self.source, "{each} {{");
        self.map_in_runs(&corner, &loaded);
        put!(self.source, "}}");
        stores.iter().for_each(|store| self.source.line(store));
        put!(self.source, "}}");
    }

    /// Neighbouring threads take neighbours along the inner axis, and then further rows.
    pub(super) fn strided(&mut self, ending: Ending) {
        let (inner, rows) = (self.len(0), self.len(1));
        put!(
            self.source,
            "I shift = {}, pieces = {}, height = {THREADS} >> shift;",
            self.setting(Setting::LogThreads),
            self.setting(Setting::Pieces)
        );
        let in_order = matches!(ending, Ending::ScatterInOrder { .. });
        if in_order {
            put!(self.source, "{{");
            put!(self.source, "I row = GROUP * {THREADS} + THREAD;");
        } else {
            self.open_tiles(&format!("pieces * (({rows} + height - 1) / height)"));
            put!(self.source, "I row = tile / pieces * height + (THREAD >> shift);");
        }
        if let Ending::StoreIfSound(text) = ending {
            self.source.fault_kind(FaultKind::Collision(text));
            put!(self.source, "if (record[0] == 0)");
        }
        put!(self.source, "if (row < {rows}) {{");
        let origin = self.origin();
        let corner = self.walk(&origin, 1, "row");
        match in_order {
            true => put!(self.source, "for (I first = 0; first < {inner}; first += {PER_THREAD}) {{"),
            false => {
                put!(self.source, "I first = (tile % pieces * {PER_THREAD} << shift) + (THREAD & ((1 << shift) - 1));")
            }
        }
        let (forms, parameters) = self.open_batch(
            &corner,
            0,
            ["first", if in_order { "1" } else { "(1 << shift)" }, &inner],
            self.outputs().start,
            None,
        );
        let port = self.outputs().start;
        match ending {
            Ending::Store | Ending::StoreIfSound(_) => self.map(parameters, &forms),
            Ending::Claim(text) => {
                let address = self.locate(port, &forms);
                let (mark, inside) = (format!("{}[{}]", self.buffer(port), address.offset), address.inside());
                put!(self.source, "i64 own = (i64)row * {inner} + position;");
                put!(self.source, "if ({inside} && !{}) {mark} = own;", self.setting(Setting::Phase));
                self.source.raise_if(
                    format_args!("{inside} && {} && {mark} != own", self.setting(Setting::Phase)),
                    FaultKind::Collision(text),
                );
            }
            Ending::Scatter { operator, checked } | Ending::ScatterInOrder { operator, checked } => {
                self.scatter(parameters, &forms, operator, checked, in_order);
            }
            Ending::Compensated(operator) => self.scatter_compensated(parameters, &forms, operator),
        }
        (0..3 + usize::from(in_order)).for_each(|_| put!(self.source, "}}"));
    }

    /// A group takes a square. The `staged` ports are read along its other side, and turned in local memory. The others
    /// are asked for before the group waits for those.
    pub(super) fn transposed(&mut self, staged: u64, side: usize) {
        let (width, height, count) = (self.len(0), self.len(1), side * side / THREADS);
        put!(self.source, "I across = ({width} + {side} - 1) / {side}, down = ({height} + {side} - 1) / {side};");
        put!(
            self.source,
            "I left = GROUP % across * {side}, top = GROUP / across % down * {side}, x = THREAD % {side};"
        );
        let origin = self.origin();
        let corner = self.walk(&origin, 2, "GROUP / across / down");
        // Each port that is loaded early, with its square if it has one. One more word keeps a column in different banks.
        let early = Vec::from_iter((0..self.outputs().start).map(|port| {
            let is_staged = staged.unbounded_shr(port as u32) & 1 == 1;
            let element = self.element(port).filter(|own| is_staged || !own.guarded)?;
            let pitch = side + 4usize.div_ceil(element.stored.size());
            put!(self.source, "{} early{port}[{count}];", name(element.stored));
            Some((element, is_staged.then(|| self.source.local(element.stored, format_args!("[{side}][{pitch}]")))))
        }));
        let open = |this: &mut Self, is_turned: bool| {
            let (column, row) = if is_turned { ("y", "x") } else { ("x", "y") };
            put!(this.source, "UNROLL for (I n = 0; n < {count}; n++) {{");
            put!(this.source, "I y = n * {} + THREAD / {side};", THREADS / side);
            put!(this.source, "if (left + {column} < {width} && top + {row} < {height}) {{");
            let forms = this.walk(&corner, 0, &format!("left + {column}"));
            this.walk(&forms, 1, &format!("top + {row}"))
        };
        let close = |this: &mut Self| (0..2).for_each(|_| put!(this.source, "}}"));
        let squares = || early.iter().enumerate().filter_map(|(port, own)| Some((port, own.as_ref()?.1.as_ref())));
        for is_turned in [true, false] {
            let forms = open(self, is_turned);
            for (port, _) in squares().filter(|own| own.1.is_some() == is_turned) {
                let address = self.locate(port, &forms);
                let stored = self.stored_at(port, &address);
                put!(self.source, "early{port}[n] = {stored};");
            }
            close(self);
        }
        open(self, true);
        for (port, square) in squares() {
            square.inspect(|square| put!(self.source, "{square}[y][x] = early{port}[n];"));
        }
        close(self);
        put!(self.source, "BARRIER;");
        let forms = open(self, false);
        let parameters = early.iter().enumerate().map(|(port, own)| match own {
            Some((element, Some(square))) => self.held(element, &format!("{square}[x][y]")),
            Some((element, None)) => self.held(element, &format!("early{port}[n]")),
            None => self.load(port, &forms),
        });
        let parameters = parameters.collect();
        self.map(parameters, &forms);
        close(self);
    }
}
