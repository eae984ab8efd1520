//! A recipe as C source, which CUDA and OpenCL share after a few definitions.

mod access;
mod body;
mod library;
mod maps;
mod reductions;
mod rows;
mod scan;
mod scatter;
mod source;
mod step;
mod total;
mod types;
mod values;

use self::rows::RowStepper;
use self::source::{Source, Term, put};
use self::step::Stepper;
use crate::base::DType;
use crate::driver::faults::FaultKind;
use crate::driver::{Dialect, THREADS};
use crate::plan::device::recipe::{Condition, KernelPort, Recipe, Scheme, Stepping};

pub(super) struct Rendered {
    /// The source without its dialect's definitions.
    pub text: String,
    /// If there are any, the kernel's last buffer is the fault log's record.
    pub fault_kinds: Vec<FaultKind>,
}

/// A whole program, from [`Rendered::text`].
pub(super) fn program(dialect: Dialect, has_f64: bool, text: &str) -> String {
    let definitions = if dialect == Dialect::Cuda { include_str!("c/cuda.c") } else { include_str!("c/opencl.c") };
    let doubles = if has_f64 { include_str!("c/f64.c") } else { include_str!("c/no_f64.c") };
    // Not every compiler has these, so only a kernel that needs them names them.
    let is_wide = text.contains("i128") || text.contains("u128");
    let wide = if is_wide { "typedef __int128 i128;\ntypedef unsigned __int128 u128;\n" } else { "" };
    [definitions, include_str!("c/prelude.c"), doubles, wide, text].concat()
}

/// The position on each of the sides that are around a kernel's steps.
fn positions(recipe: &Recipe) -> &'static [&'static str] {
    match recipe.stepping {
        None if recipe.registers.is_some() => &["own_row"],
        None if recipe.steps.len() == 1 => &[],
        None => &["GROUP"],
        Some(Stepping::ByThread) => &["own_lane", "time"],
        Some(Stepping::ByGroup) => &["GROUP", "time"],
        Some(Stepping::Wavefront(_)) => &["GROUP", "time", "time_down", "time_across"],
    }
}

/// Opens the loops of a recurrence, whose lengths its first step has. Gives the lines that close them.
fn open_steps(first: &mut Stepper<'_>, stepping: Option<Stepping>) -> &'static [&'static str] {
    let Some(stepping) = stepping else { return &[] };
    let lens = Vec::from_iter(
        (first.step.sides.len() - first.around.len()..first.step.sides.len()).map(|side| first.len(side)),
    );
    if stepping == Stepping::ByThread {
        put!(first.source, "I own_lane = GROUP * {THREADS} + THREAD;");
        put!(first.source, "if (own_lane < {})", lens[0]);
    }
    put!(first.source, "for (I time = 0; time < {}; time++) {{", lens[1]);
    let (Stepping::Wavefront(skew), [.., height, width]) = (stepping, &lens[..]) else { return &["}"] };
    put!(first.source, "for (i64 front = 0; front < {width} + {skew} * ((i64){height} - 1); front++) {{");
    put!(first.source, "i64 top = front < {width} ? 0 : (front - {width}) / {skew} + 1;");
    put!(
        first.source,
        "for (I time_down = top + THREAD; time_down < {height} && {skew} * (i64)time_down <= front; time_down += {THREADS}) {{"
    );
    put!(first.source, "I time_across = front - {skew} * (i64)time_down;");
    &["}", "BARRIER;", "}", "}"]
}

/// Gives `None` if a ufunc calls itself. The kernel's first word is its number in the fault log.
pub(super) fn render(recipe: &Recipe) -> Option<Rendered> {
    let (mut source, mut buffers, mut words) = (Source::default(), Vec::new(), 1);
    let (around, index) = (positions(recipe), if recipe.long { DType::I64 } else { DType::I32 });
    if let Some(Condition { dtype, is_finite }) = recipe.condition {
        let found = source.call("is_finite", &[&Term::new(dtype, "condition[0]")]);
        put!(source, "if ({}{found}) return;", if is_finite { "!" } else { "" });
    }
    let mut first = Stepper { source: &mut source, step: &recipe.steps[0], words, buffers: 0, around, index };
    let closing = open_steps(&mut first, recipe.stepping);
    recipe.registers.iter().for_each(|_| rows::open(&mut first));
    for (n, step) in recipe.steps.iter().enumerate() {
        put!(source, "{{");
        let mut stepper = Stepper { source: &mut source, step, words, buffers: buffers.len(), around, index };
        match step.scheme {
            Scheme::Point => stepper.point(),
            Scheme::Dense(width) => stepper.dense(width),
            Scheme::Runs { width, uniform } => stepper.runs(width, uniform),
            Scheme::Strided(ending) => stepper.strided(ending),
            Scheme::Transposed { staged, side } => stepper.transposed(staged, side),
            Scheme::Reduce(reducer, vectors) => stepper.reduce(&reducer, vectors),
            Scheme::Tile { reducer, wide, depth } => stepper.tile(&reducer, wide, depth),
            Scheme::Scan(reducer, staged) => stepper.scan(&reducer, staged),
            Scheme::RowPoint => RowStepper::new(stepper, recipe, n).point(),
            Scheme::RowMap => RowStepper::new(stepper, recipe, n).map(),
            Scheme::RowTotal(reducer) => RowStepper::new(stepper, recipe, n).total(&reducer),
        }
        put!(source, "}}");
        if !around.is_empty() && step.scheme != Scheme::Point && recipe.registers.is_none() {
            put!(source, "BARRIER;");
        }
        for port in &step.ports {
            match port {
                KernelPort::Element(element) => buffers.push((element.stored, element.written)),
                KernelPort::Table { stored, .. } => buffers.push((*stored, false)),
                _ => continue,
            }
            buffers.extend(std::iter::repeat_n((DType::I64, false), port.counts().buffers - 1));
        }
        buffers.extend(step.partials().into_iter().map(|dtype| (dtype, true)));
        words += step.words();
    }
    closing.iter().for_each(|line| source.line(line));

    let parameter = |(n, (dtype, written)): (usize, _)| {
        let restrict = if recipe.aliased[n] { "" } else { "RESTRICT " };
        format!("GLOBAL {}{} *{restrict}buffer{n}", if written { "" } else { "const " }, types::name(dtype))
    };
    let mut parameters: Vec<String> = buffers.into_iter().enumerate().map(parameter).collect();
    parameters.extend(recipe.condition.map(|own| format!("GLOBAL const {} *condition", types::name(own.dtype))));
    parameters.extend(recipe.spilled.then(|| "GLOBAL const u64 *spilled".to_owned()));
    if !source.fault_kinds.is_empty() {
        parameters.push("GLOBAL i64 *record".to_owned());
        put!(source, "if (fault) report(record, fault, (i64)WORDS[0], fault_at, fault_len);");
    }
    parameters.extend((!recipe.spilled).then(|| "Words words".to_owned()));
    let Source { functions, declarations, statements, fault_kinds, recursive, .. } = source;
    let text = format!(
        "typedef {} I;\ntypedef struct {{ u64 all[{words}]; }} Words;\n#define WORDS {}\n{functions}\
        KERNEL void run({}) {{\n  u32 fault = 0;\n  i64 fault_at = 0, fault_len = 0;\n{declarations}{statements}}}\n",
        if recipe.long { "i64" } else { "i32" },
        if recipe.spilled { "spilled" } else { "words.all" },
        parameters.join(", "),
    );
    (!recursive).then_some(Rendered { text, fault_kinds })
}
