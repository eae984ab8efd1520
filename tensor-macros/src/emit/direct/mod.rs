//! The direct form of a stage: the loop nest that a user would write, around the bodies of its staged form.
//!
//! What was lifted out of the stage is computed in place, in the outermost loop that has all its indices, and stays
//! in a register. So do totals. The run time chooses this form only where no range is empty.
//!
//! The plain nest takes any strides. Two [`variants`] are compiled for layouts that are common: one with its short
//! loops unrolled, and one whose innermost loops all run over the *lanes* of a strip, and so vectorise.

mod access;
mod branches;
mod cost;
mod lanes;
mod recurrence;
mod root;
mod scope;
mod searches;
mod stage;
mod variants;

use std::collections::BTreeMap;

use proc_macro2::TokenStream;
use quote::quote;

pub use self::recurrence::{Fused, fused};
use self::scope::Nest;
use self::variants::{Packed, Shape};
use super::expr::Emitter;
use super::slots::Slots;
use crate::check::hulls::NARROW;
use crate::check::model::Model;
use crate::lower::bounds::Bound;
use crate::lower::lift::COSTLY;
use crate::lower::limits::Limits;
use crate::lower::stage::{Load, Stage, Work};

/// A stage, where a direct form runs it.
pub struct Part {
    pub stage: usize,
    /// The indices of the loops around its body, outermost first.
    pub loops: Vec<usize>,
    /// A rough count of its scalar instructions.
    pub cost: usize,
    /// A filter leaves about one in this many of the loops' steps.
    pub thinning: usize,
    /// What narrows the loops.
    pub limits: Vec<Bound>,
    /// Whether the innermost of those loops vectorises.
    pub vectorises: bool,
}

pub struct Direct {
    /// The expression of its closures.
    pub code: TokenStream,
    /// The stages that are inlined, and last, its own.
    pub parts: Vec<Part>,
    pub unrolled: Option<Unrolled>,
    pub lanewise: Option<Lanewise>,
}

/// The variant in which some indices all have one of these lengths. With no index, that is 1, and it only knows strides.
pub struct Unrolled {
    pub indices: Vec<usize>,
    pub lens: Vec<usize>,
    pub packed: Packed,
}

/// The variant that runs strips of an index.
pub struct Lanewise {
    pub index: usize,
    pub packed: Packed,
    pub parts: Vec<Part>,
    /// Whether it is a scatter of rows along that index.
    pub by_rows: bool,
    /// Whether the index is a reduction's, whose terms are the lanes.
    pub folds: bool,
}

/// The stages of a statement, as its direct forms see them.
struct Statement<'a> {
    emitter: &'a Emitter<'a>,
    stages: &'a [Stage],
    /// The stage that computes each inlined operand.
    inlined: BTreeMap<usize, usize>,
    limits: &'a Limits,
}

/// Whether direct forms compute a stage's values where they are used.
pub fn is_inlined(emitter: &Emitter<'_>, stages: &[Stage], operand: usize) -> bool {
    let is_table = |load: &Load| matches!(load, Load::Table(own, _) if *own == operand);
    let unit = stages.iter().find(|stage| stage.store.operand == operand).map(|stage| stage.unit);
    let mut users =
        stages.iter().filter(|stage| stage.reads(operand) || stage.elements().any(|own| own.gathers_by(operand)));
    emitter.model.is_lifted(operand)
        && users.next_back().is_some_and(|stage| Some(stage.unit) == unit)
        && !stages.iter().flat_map(|stage| &stage.loads).any(is_table)
        && !is_repeated_row(emitter.model, stages, operand)
}

/// Whether an operand is a costly function of an inner index of its statement's result, and perhaps of some taps.
/// Inlined, it would be computed again for each row. Stored, it is a row long, and is cut into chunks with that.
fn is_repeated_row(model: &Model, stages: &[Stage], operand: usize) -> bool {
    let Some(own) = stages.iter().find(|stage| stage.store.operand == operand) else { return false };
    let root = stages.iter().rfind(|stage| stage.unit == own.unit && !stage.is_spare).unwrap_or(own);
    let is_long =
        |index: &&usize| model.constant_range(**index).is_none_or(|[start, end]| end.saturating_sub(start) >= NARROW);
    let [&index] = Vec::from_iter(own.kept.iter().filter(is_long))[..] else { return false };
    let is_inner = root.store.affines().any(|(axis, affine, _)| axis > 0 && affine.bare() == Some(index));
    matches!((&own.work, &root.work), (Work::Map, Work::Map | Work::Forward(_) | Work::Reduce(_) | Work::Product(_)))
        && is_inner
        && own.ordered.is_empty()
        && own.body.cost() >= COSTLY
        && !stages.iter().flat_map(Stage::elements).any(|element| element.gathers_by(operand))
}

/// The stage that computes each operand that is inlined, among some of all.
fn inlined(emitter: &Emitter<'_>, stages: &[Stage], own: std::ops::Range<usize>) -> BTreeMap<usize, usize> {
    own.map(|n| (stages[n].store.operand, n)).filter(|&(operand, _)| is_inlined(emitter, stages, operand)).collect()
}

/// The direct form that ends in each of a statement's stages, which are these of all.
pub fn forms(
    emitter: &Emitter<'_>,
    stages: &[Stage],
    own: std::ops::Range<usize>,
    limits: &Limits,
    slots: &mut Slots,
) -> Vec<Option<Direct>> {
    let statement = Statement { emitter, stages, inlined: inlined(emitter, stages, own.clone()), limits };
    let form = |n: usize| match statement.inlined.contains_key(&stages[n].store.operand) {
        true => Some(None),
        false => statement.form(n, slots).map(Some),
    };
    own.clone().map(form).collect::<Option<_>>().unwrap_or_else(|| own.map(|_| None).collect())
}

impl Statement<'_> {
    fn form(&self, root: usize, slots: &mut Slots) -> Option<Direct> {
        let mut nest = |shape: Shape| Nest::new(self, shape, slots).root(root);
        let lanewise = self.lanewise(root).into_iter().chain(self.folding(root)).find_map(|own| {
            let (code, parts) = nest(Shape::lanewise(&own))?;
            let gains = |part: &Part| own.folds || part.stage == root || self.stages[part.stage].cost() >= COSTLY;
            parts.iter().any(|part| part.vectorises && gains(part)).then_some((code, Lanewise { parts, ..own }))
        });
        let unrolled = self.unrolled(root).or_else(|| self.dense(root).filter(|_| lanewise.is_none()));
        let ((plain, parts), rt) =
            (nest(unrolled.as_ref().map_or_else(Shape::default, Shape::unrolled))?, self.emitter.rt());
        let (strips, lanewise) = lanewise.unzip();
        let lens = unrolled.iter().flat_map(|own| &own.lens).fold(0u8, |set, len| set | 1 << len);
        let (has_lanes, strips) = (strips.is_some(), strips.unwrap_or(quote!(|_, _, _| ())));
        let code = quote!(#rt::direct::Nested::<_, _, #lens, #has_lanes>::new(#plain, #strips));
        Some(Direct { code, parts, unrolled, lanewise })
    }
}
