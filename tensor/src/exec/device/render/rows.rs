//! Kernels that keep rows in registers. A few neighbouring threads share each row, and pass its totals by shuffles.
//!
//! Every thread reaches every shuffle and barrier, even if its row is past the last.

use super::source::{Term, put};
use super::step::{Forms, Stepper};
use super::total::Total;
use super::types::name;
use super::values::Item;
use crate::base::DType;
use crate::driver::THREADS;
use crate::ir::formula::Reducer;
use crate::plan::device::recipe::{Holding, Recipe, Registers, Setting, Spread, WARP};

/// Writes one step of such a kernel.
pub(super) struct RowStepper<'a> {
    stepper: Stepper<'a>,
    registers: &'a Registers,
    /// For each of the step's ports.
    holdings: &'a [Option<Holding>],
}

impl Holding {
    /// Where a thread has the `n`th element of its current `run`.
    fn place(&self) -> String {
        format!("held{}{}", self.variable, if self.spread == Spread::Uniform { "" } else { "[run + n]" })
    }
}

/// Finds each thread's row, and its `lane` there, from the kernel's first step.
pub(super) fn open(first: &mut Stepper<'_>) {
    let (shift, rows) = (first.setting(Setting::LogThreads), first.len(1));
    put!(first.source, "I lanes = 1 << {shift}, lane = THREAD & (lanes - 1);");
    put!(first.source, "I own_row = GROUP * ({THREADS} >> {shift}) + (THREAD >> {shift});");
    put!(first.source, "b8 has_row = own_row < {rows};");
    put!(first.source, "if (!has_row) own_row = 0;");
}

impl<'a> RowStepper<'a> {
    /// For the `n`th step of a recipe.
    pub fn new(stepper: Stepper<'a>, recipe: &'a Recipe, n: usize) -> Self {
        let registers = recipe.registers.as_ref().expect("a row's step is in a kernel with registers");
        Self { stepper, registers, holdings: &registers.steps[n] }
    }

    /// The ports that have variables, each with its type.
    fn held(&self) -> Vec<(usize, Holding, DType)> {
        let stored = |port: usize| Some(self.stepper.element(port)?.stored);
        self.holdings.iter().enumerate().filter_map(|(port, own)| Some((port, (*own)?, stored(port)?))).collect()
    }

    /// Opens a loop over a thread's runs of neighbours, each of which starts at `first`.
    fn open_runs(&mut self) {
        let (&Registers { per_thread, width, .. }, len) = (self.registers, self.stepper.len(0));
        put!(self.stepper.source, "UNROLL for (I run = 0; run < {per_thread}; run += {width}) {{");
        put!(self.stepper.source, "I first = run * lanes + lane * {width};");
        put!(self.stepper.source, "if (has_row && first < {len}) {{");
    }

    /// Opens a loop over the elements of a run, and gives the forms at each.
    fn open_elements(&mut self, origin: &Forms) -> Forms {
        put!(self.stepper.source, "UNROLL for (I n = 0; n < {}; n++) {{", self.registers.width);
        self.stepper.walk(origin, 0, "first + n")
    }

    fn close(&mut self, blocks: usize) {
        (0..blocks).for_each(|_| put!(self.stepper.source, "}}"));
    }

    /// The element of a port in memory.
    fn in_memory(&self, port: usize, forms: &Forms) -> String {
        format!("{}[{}]", self.stepper.buffer(port), self.stepper.form(forms, port))
    }

    /// Loads a run of a variable, or stores it.
    fn transfer(&mut self, (port, holding, stored): (usize, Holding, DType), origin: &Forms, stores: bool) {
        let assign = |memory: String| match stores {
            true => format!("{memory} = {};", holding.place()),
            false => format!("{} = {memory};", holding.place()),
        };
        if holding.spread == Spread::Strided {
            let forms = self.open_elements(origin);
            put!(self.stepper.source, "{}", assign(self.in_memory(port, &forms)));
            return self.close(1);
        }
        let (width, forms) = (self.registers.width, self.stepper.walk(origin, 0, "first"));
        let (vector, start) = (self.stepper.source.vector(stored, width), self.in_memory(port, &forms));
        let each = format!("UNROLL for (I n = 0; n < {width}; n++) {}", assign("all.all[n]".to_owned()));
        match stores {
            true => put!(self.stepper.source, "{{ {vector} all; {each} *(GLOBAL {vector} *)&{start} = all; }}"),
            false => put!(self.stepper.source, "{{ {vector} all = *(GLOBAL const {vector} *)&{start}; {each} }}"),
        }
    }

    /// Declares the variables that are new, loads those that need it, and gives the forms at the start of the row.
    fn begin(&mut self) -> Forms {
        let (origin, held) = (self.stepper.origin(), self.held());
        for &(port, holding, stored) in &held {
            let (variable, is_uniform) = (format!("held{}", holding.variable), holding.spread == Spread::Uniform);
            if self.stepper.source.included.insert(variable.clone()) {
                let len = if is_uniform { String::new() } else { format!("[{}]", self.registers.per_thread) };
                self.stepper.source.declarations += &format!("  {} {variable}{len};\n", name(stored));
            }
            if holding.loads && is_uniform {
                put!(self.stepper.source, "if (has_row) {variable} = {};", self.in_memory(port, &origin));
            }
        }
        let loaded = Vec::from_iter(held.into_iter().filter(|own| own.1.loads && own.1.spread != Spread::Uniform));
        if !loaded.is_empty() {
            self.open_runs();
            loaded.into_iter().for_each(|own| self.transfer(own, &origin, false));
            self.close(2);
        }
        origin
    }

    fn parameters(&mut self, forms: &Forms) -> Vec<Item> {
        let stepper = &mut self.stepper;
        let parameter = |(port, holding): (usize, &Option<Holding>)| match holding.zip(stepper.element(port)) {
            Some((holding, element)) => element.read.then(|| stepper.held(element, &holding.place())),
            None => Some(stepper.load(port, forms)),
        };
        self.holdings.iter().enumerate().filter_map(parameter).collect()
    }

    /// Puts the results in their variables.
    fn keep(&mut self, values: &[Term]) {
        let first = self.stepper.outputs().start;
        for ((_, holding, stored), value) in self.held().into_iter().filter(|own| own.0 >= first).zip(values) {
            let value = self.stepper.source.convert(value, stored);
            put!(self.stepper.source, "{} = {value};", holding.place());
        }
    }

    /// Has one thread store results that all those of its row have.
    fn store_once(&mut self, origin: &Forms) {
        for (port, holding, _) in self.held().into_iter().filter(|own| own.1.stores) {
            put!(self.stepper.source, "if (lane == 0) {} = {};", self.in_memory(port, origin), holding.place());
        }
    }

    /// Every thread of a row computes its one position.
    pub fn point(&mut self) {
        let origin = self.begin();
        put!(self.stepper.source, "if (has_row) {{");
        let parameters = self.parameters(&origin);
        let values = self.stepper.results(parameters);
        self.keep(&values);
        self.store_once(&origin);
        self.close(1);
    }

    pub fn map(&mut self) {
        let origin = self.begin();
        self.open_runs();
        let forms = self.open_elements(&origin);
        let parameters = self.parameters(&forms);
        let values = self.stepper.results(parameters);
        self.keep(&values);
        self.close(1);
        self.held().into_iter().filter(|own| own.1.stores).for_each(|own| self.transfer(own, &origin, true));
        self.close(2);
    }

    pub fn total(&mut self, reducer: &Reducer) {
        let (origin, total) = (self.begin(), Total::empty(self.stepper.source, reducer));
        self.open_runs();
        let forms = self.open_elements(&origin);
        let parameters = self.parameters(&forms);
        let values = self.stepper.evaluate(parameters, [reducer.identity.dtype]);
        total.absorb(self.stepper.source, reducer, &values, "(first + n)");
        self.close(3);
        self.share(reducer, &total);
        put!(self.stepper.source, "if (has_row) {{");
        total.check(self.stepper.source, reducer);
        self.keep(&[self.stepper.position_found(reducer, &total).unwrap_or(total.value)]);
        self.store_once(&origin);
        self.close(1);
    }

    /// Merges the totals of a row's threads, and leaves the same bits in each of them.
    fn share(&mut self, reducer: &Reducer, total: &Total) {
        let source = &mut *self.stepper.source;
        let shared = total.per_thread(source, 1);
        let at = |thread: &str| Total::stored(reducer, &shared, thread);
        put!(source, "#ifdef CUDA");
        put!(source, "for (I gap = 1; gap < lanes && gap < {WARP}; gap *= 2) {{");
        let other = total.shuffled(source, "THREAD ^ gap");
        total.merge(source, reducer, &other);
        put!(source, "}}");
        let first = total.shuffled(source, "THREAD - lane");
        total.set(source, &first);
        put!(source, "if (lanes > {WARP})");
        put!(source, "#else");
        at("THREAD").set(source, total);
        put!(source, "BARRIER;");
        put!(source, "if (lane % {WARP} == 0) for (I n = 1; n < lanes && n < {WARP}; n++) {{");
        total.merge(source, reducer, &at("THREAD + n"));
        put!(source, "}}");
        put!(source, "#endif");
        put!(source, "{{");
        put!(source, "if (lane % {WARP} == 0) {{");
        at("THREAD").set(source, total);
        put!(source, "}}");
        put!(source, "BARRIER;");
        total.set(source, &at("THREAD - lane"));
        put!(source, "for (I n = {WARP}; n < lanes; n += {WARP}) {{");
        total.merge(source, reducer, &at("THREAD - lane + n"));
        put!(source, "}}");
        put!(source, "BARRIER;");
        put!(source, "}}");
    }
}
