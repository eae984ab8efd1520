//! The static description of a comprehension, as the macros write it.
//!
//! It is untyped. Indices, operands and run-time values are positions in the program's lists, and the
//! call site supplies the operands, the values, and the compiled body of each stage.

pub use super::decoding::{Decoding, Scaling, Term};
pub use crate::base::Mode;

/// One call of `comprehend!`.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    /// The tensors that the call site passes come first, in its order.
    pub operands: &'static [Operand],
    /// Each number of subscripts that an operand is given, with the operand and the first such access.
    pub ranks: &'static [(usize, usize, &'static str)],
    /// Every index. Two declarations of one name are two indices.
    pub indices: &'static [Index],
    /// The statements, in order.
    pub statements: &'static [Statement],
    /// What has to hold once every range is known, unless one of these indices has an empty one.
    pub conditions: &'static [(&'static [usize], Condition)],
    /// What runs, in order.
    pub units: &'static [Unit],
    /// The recurrences.
    pub recurrences: &'static [Recurrence],
    /// The stages of all the units, in order. Spare ones follow, which a plan may run in place of those or beside them.
    pub stages: &'static [Stage],
    /// The maxima that sums need not wait for.
    pub maxima: &'static [RunningMaximum],
    /// The ways to take sums without storing their weights, in the order of those sums.
    pub decodings: &'static [Decoding],
}

impl Program {
    /// The stages in each step of a recurrence.
    pub(crate) fn steps(&self, recurrence: usize) -> impl Iterator<Item = &'static Stage> + Clone {
        let (stages, units) = (self.stages, self.units.iter().filter(move |unit| unit.recurrence == Some(recurrence)));
        units.flat_map(move |unit| &stages[unit.stages.clone()])
    }
}

/// A tensor that a program reads or writes.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// As the user wrote it.
    pub name: &'static str,
    /// Who owns it.
    pub role: Role,
    /// Unless it is borrowed, the index whose range each axis covers.
    pub axes: &'static [usize],
    /// The axes that are `...`.
    pub runs: &'static [usize],
    /// Whether its tensor has just one axis for each of those.
    pub is_flat: bool,
    /// Whether it starts as zeros: only its diagonal is written, or a recurrence may load what it has yet to write.
    pub zeroed: bool,
    /// The axis that is outermost in memory. The others are in row-major order.
    pub outermost: usize,
    /// What it holds, if that is a subscript of this kind.
    pub quotient: Option<Quotient>,
    /// Whether a backward pass makes it in order not to hold the whole of it.
    pub is_recomputed: bool,
}

/// A maximum, and sums whose terms are proportional to the exponential of its negative. They can all be taken in one
/// pass, if the sums so far are scaled down whenever it rises.
#[derive(Debug)]
pub struct RunningMaximum {
    /// The operand that holds it.
    pub operand: usize,
    /// The spare stages that copy it before it rises, and that then turn the copy into the factor.
    pub stages: [usize; 2],
    /// The operand of each sum, and the spare stage that scales it.
    pub totals: &'static [(usize, usize)],
}

/// The filter of a stage.
#[derive(Debug)]
pub struct Mask {
    /// It is false unless all these hold.
    pub limits: &'static [Inequality],
    /// Whether it is true if they do.
    pub is_exact: bool,
    /// Whether the stage changes nothing where it is false.
    pub skips: bool,
    /// The spare stage that does the same without it.
    pub unfiltered: usize,
    /// When that gives the same results although the filter is false somewhere.
    pub shortcut: Shortcut,
}

/// Why a sum can do without its filter.
#[derive(Clone, Copy, Debug)]
pub enum Shortcut {
    /// It cannot.
    None,
    /// This factor is zero wherever that is false. So it can if the other is finite.
    ZeroFactor(usize),
    /// Its whole term is zero there.
    ZeroTerm,
    /// Its results are read only where that is true.
    Unused,
}

/// `Σ coefficient · index + offsets[0] - offsets[1] < slack`.
#[derive(Debug)]
pub struct Inequality {
    /// Each index, with its coefficient.
    pub terms: &'static [(usize, i64)],
    /// The constant parts of the two sides.
    pub offsets: [Number; 2],
    /// One for `<=`, and otherwise zero.
    pub slack: i64,
}

/// A sum of divisions, and of other terms.
#[derive(Clone, Copy, Debug)]
pub struct Quotient {
    /// The divisions.
    pub divisions: &'static [Division],
    /// The other terms.
    pub rest: Affine,
}

/// `scale * ((index + shift) / divisor)`.
#[derive(Clone, Copy, Debug)]
pub struct Division {
    /// The index that is divided.
    pub index: usize,
    /// What is added to it first.
    pub shift: Number,
    /// What it is divided by.
    pub divisor: Number,
    /// Whether that rounds down, and not towards zero.
    pub floors: bool,
    /// The coefficient of the quotient.
    pub scale: Number,
}

/// Who owns an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The caller.
    Borrowed,
    /// The program, which need not ever store the whole of it.
    Temporary,
    /// The same, for a part that the macro lifted out of an expression.
    Lifted,
    /// The same, where the direct form of its statement keeps the value in a register.
    Inlined,
    /// The program, until it returns it as a tensor.
    Result,
    /// The same, for a scalar.
    Scalar,
    /// The caller, who has its elements from an earlier call, so that the program need not make them.
    Supplied,
}

/// An index.
#[derive(Clone, Copy, Debug)]
pub struct Index {
    /// As the user wrote it.
    pub name: &'static str,
    /// Where its range comes from.
    pub range: IndexRange,
}

impl Role {
    /// Whether only the program sees it.
    pub(crate) fn is_temporary(self) -> bool {
        matches!(self, Self::Temporary | Self::Lifted | Self::Inlined)
    }
}

/// Where an index's range comes from.
#[derive(Clone, Copy, Debug)]
pub enum IndexRange {
    /// From this start, for as long as the operands allow. It stands alone on these axes, each given as an operand and a
    /// position, and perhaps on others that are sure to be as long.
    Inferred(Number, &'static [(usize, usize)]),
    /// The start, and the end, which is excluded.
    Given(Number, Number),
    /// From 0 to the largest value of a function of earlier indices: the hull of a varying range.
    Hull(Affine),
    /// From the body, which alone loops over it.
    Varying,
}

/// An integer that does not depend on any index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// Known to the macro.
    Constant(i64),
    /// The call site's value at this position.
    Slot(usize),
}

/// `offset + Σ coefficient · index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Affine {
    /// Each index, once, with its coefficient.
    pub terms: &'static [(usize, Number)],
    /// The constant part.
    pub offset: Number,
}

impl Affine {
    /// The index, if the function is that index and no more.
    pub(crate) fn bare(&self) -> Option<usize> {
        match (self.terms, self.offset) {
            (&[(index, Number::Constant(1))], Number::Constant(0)) => Some(index),
            _ => None,
        }
    }

    pub(crate) fn mentions(&self, index: usize) -> bool {
        self.terms.iter().any(|term| term.0 == index)
    }
}

/// Where a subscript's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// From the indices.
    Affine(Affine),
    /// From this `i64` temporary, at the indices that define it.
    Gathered(usize),
}

/// One subscript of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subscript {
    /// Its value.
    pub position: Position,
    /// What happens outside the axis.
    pub mode: Mode,
}

impl Subscript {
    /// The subscript's function of the indices, if it has one and no boundary mode.
    pub(crate) fn exact(&self) -> Option<&Affine> {
        match (&self.position, self.mode) {
            (Position::Affine(affine), Mode::Checked) => Some(affine),
            _ => None,
        }
    }

    pub(crate) fn bare(&self) -> Option<usize> {
        self.exact().and_then(Affine::bare)
    }
}

/// `operand[subscripts]`.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// As the user wrote it.
    pub text: &'static str,
    /// The tensor.
    pub operand: usize,
    /// One for each axis.
    pub subscripts: &'static [Subscript],
    /// Whether it is checked only where it is reached, not before anything runs.
    pub conditional: bool,
    /// Which of the call site's fill values `pad` reads, if not zero.
    pub fill: Option<usize>,
}

impl Access {
    /// The temporaries that hold its gathered subscripts.
    pub(crate) fn tables(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        self.subscripts.iter().filter_map(|subscript| match subscript.position {
            Position::Gathered(table) => Some(table),
            Position::Affine(_) => None,
        })
    }
}

/// What range inference and bounds checks need to know of one statement.
#[derive(Debug)]
pub struct Statement {
    /// The indices that it declares.
    pub indices: std::ops::Range<usize>,
    /// Its affine subscripts that inference does not keep inside their axes.
    pub checks: &'static [Check],
}

/// A statement, or a part that a recurrence stores first, which runs as its direct forms or as its stages.
#[derive(Clone, Debug)]
pub struct Unit {
    /// The indices of its statement.
    pub indices: std::ops::Range<usize>,
    /// Its stages.
    pub stages: std::ops::Range<usize>,
    /// The recurrence that runs it in each step. Its stages do not run over the ordered indices, which have one value.
    pub recurrence: Option<usize>,
}

/// Units that run once for each combination of some ordered indices.
#[derive(Debug)]
pub struct Recurrence {
    /// Outermost first, each with whether it counts down.
    pub ordered: &'static [(usize, bool)],
    /// If it has a direct form as a whole, the parts of one step.
    pub direct: &'static [Part],
    /// That form in strips, or as a wavefront: the operands that it needs to be dense, as [`Lanewise`] has them, and its parts.
    pub strips: Option<(Packed, &'static [Part])>,
    /// If the last two ordered indices can run as a wavefront, how far each row is behind the last. Otherwise zero.
    pub skew: usize,
}

/// Something that the ranges have to show.
#[derive(Debug)]
pub enum Condition {
    /// A subscript stays inside what a recurrence makes.
    Inside(Check),
    /// An axis of what a recurrence makes is as long as an index that stands alone there.
    Matches {
        /// The index.
        index: usize,
        /// The tensor.
        operand: usize,
        /// The axis.
        axis: usize,
    },
    /// A recurrence reads a step that has run.
    Earlier {
        /// The access, as the user wrote it.
        read: &'static str,
        /// It is positive if so.
        distance: Affine,
    },
    /// A statement reads its destination only where it does not write.
    Apart {
        /// The access that reads, as the user wrote it.
        read: &'static str,
        /// The one that writes.
        write: &'static str,
        /// Their subscripts along some axes. Along one, they never have the same value.
        axes: &'static [[Affine; 2]],
    },
}

/// A subscript that is checked before anything runs.
#[derive(Debug)]
pub struct Check {
    /// Its access, as the user wrote it.
    pub text: &'static str,
    /// The tensor.
    pub operand: usize,
    /// Its position among the subscripts.
    pub axis: usize,
    /// Its value.
    pub affine: Affine,
    /// What happens outside the axis. Under `Pad`, only overflow is checked.
    pub mode: Mode,
    /// The indices of its access, which is never reached if one has an empty range.
    pub indices: &'static [usize],
}

/// A stage, as a direct form runs it.
#[derive(Debug)]
pub struct Part {
    /// The stage.
    pub stage: usize,
    /// The indices of the loops around its body, outermost first.
    pub loops: &'static [usize],
    /// A rough count of the scalar instructions for each of its values.
    pub cost: usize,
    /// A filter leaves about one in this many of the loops' steps.
    pub thinning: usize,
    /// What narrows the loops. The ranges may show that it leaves far fewer.
    pub limits: &'static [Inequality],
    /// Whether the innermost of those loops vectorises.
    pub vectorises: bool,
}

/// The variant of a direct form whose short loops are unrolled.
#[derive(Clone, Copy, Debug)]
pub struct Unrolled {
    /// The indices that it needs to start at zero, and to have one length.
    pub indices: &'static [usize],
    /// The lengths that it is compiled for.
    pub lens: &'static [usize],
    /// Operands, each with a count. It needs that many last axes to have that range too, and those and the axis before
    /// them to be dense.
    pub packed: Packed,
}

/// Operands that a variant needs to be dense, each with the number of its last axes that are short.
pub type Packed = &'static [(usize, usize)];

/// The variant of a direct form that runs an index in strips, with a loop over their lanes innermost.
#[derive(Clone, Copy, Debug)]
pub struct Lanewise {
    /// The index.
    pub index: usize,
    /// The operands whose last axes it needs to be dense, each with a count of zero.
    pub packed: Packed,
    /// The stages that are inlined, and last, its own.
    pub parts: &'static [Part],
    /// Whether it is a scatter of rows along that index.
    pub by_rows: bool,
}

/// One loop nest: `store = reduce(body(loads))`, at every point of a box of indices.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    /// What it computes, for `explain!` and for errors.
    pub text: &'static str,
    /// The indices that it does not reduce, outermost first.
    pub kept: &'static [usize],
    /// The indices that it reduces.
    pub reduced: &'static [usize],
    /// The body's arguments.
    pub loads: &'static [Load],
    /// Where its values go.
    pub store: Access,
    /// How they get there.
    pub kind: StageKind,
    /// Whether the body gets the element that it replaces.
    pub updates: bool,
    /// A rough count of the body's vector instructions.
    pub cost: usize,
    /// If it has a direct form: the stages that are inlined there, and last, itself.
    pub direct: &'static [Part],
    /// That form with its short loops unrolled.
    pub unrolled: Option<Unrolled>,
    /// That form in strips.
    pub lanewise: Option<Lanewise>,
    /// Its filter, if it has a spare stage without that.
    pub mask: Option<&'static Mask>,
}

/// An argument of a stage's body.
#[derive(Clone, Copy, Debug)]
pub enum Load {
    /// An element. The body reports reaching the `n`th conditional one with `Context::reach(n)`.
    Element(Access),
    /// An index's value.
    Index(usize),
    /// An index's start and end.
    Bounds(usize),
    /// A whole operand, for the body to subscript.
    Table(usize),
}

/// How a stage's values reach its destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageKind {
    /// Each is stored in its own element.
    Map,
    /// Like `Map`, where only the sizes can show that no element is stored twice.
    CheckedMap,
    /// Each is the same, so an element may be stored twice, though not by two threads of the CPU.
    Fill,
    /// A `Map` that only assigns or adds the previous stage's values, and may be skipped
    /// if that stage can write to the destination itself.
    Forward {
        /// Whether it adds them.
        add: bool,
    },
    /// Each is combined with its element, which others may share.
    Scatter,
    /// They are combined along the reduced indices.
    Reduce,
    /// The loads are multiplied, and summed along the reduced indices. There is no body.
    Product,
}

impl Stage {
    pub(crate) fn indices(&self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        self.kept.iter().chain(self.reduced).copied()
    }

    /// The elements that it loads.
    pub(crate) fn reads(&self) -> impl Iterator<Item = &'static Access> + Clone {
        self.loads.iter().filter_map(|load| match load {
            Load::Element(access) => Some(access),
            _ => None,
        })
    }
}
