//! A kernel body with its names resolved.

use std::collections::BTreeSet;

use proc_macro2::{Ident, Span, TokenStream};
use syn::{BinOp, Lifetime, Lit, Path, Type};

use super::budget;
use super::methods::Method;

/// An operation on `args`.
pub struct Expr {
    pub op: Op,
    pub args: Vec<Expr>,
    pub span: Span,
}

impl Clone for Expr {
    fn clone(&self) -> Self {
        Self::new(self.op.clone(), self.args.clone(), self.span)
    }
}

/// A variable of the body. Its number tells it from others of its name.
#[derive(Clone)]
pub struct Local {
    pub id: usize,
    pub name: Ident,
}

#[derive(Clone)]
pub enum Pattern {
    Bind(Local, Option<syn::Token![mut]>),
    Ignore,
    Tuple(Vec<Pattern>),
}

#[derive(Clone)]
pub enum Op {
    Literal(Lit),
    /// A literal in the compute type of a type parameter, or else in whichever type a call gives it.
    Generic(Lit, Option<Ident>),
    Local(Local),
    /// What a `&mut` parameter refers to.
    Referent(Local),
    /// A variable or field from outside, by its number.
    Capture(usize),
    Constant(TokenStream),
    /// A Rust expression in a subscript or a range, which is evaluated once, by its number.
    Outside(usize),
    Index(usize),
    /// The subscripts, then the fill value if there is one.
    Access(Access),
    /// The body, the filter, then the start and the end of each varying index.
    Reduce(Reduction),
    /// The user's tokens, with an argument in each hole.
    Host(Vec<Fragment>),

    Negate,
    Not,
    Binary(BinOp),
    Cast(Box<Type>),
    /// Its argument, which has the compute type of this.
    Ascribe(Box<Type>),
    /// The receiver is the first argument.
    Method(&'static Method),
    Call(Path),
    /// A function of the library, which takes the `Isa` first if the flag is set.
    Library(TokenStream, bool),
    /// `&mut` of a variable, as an argument of a call.
    Lend,
    Tuple,
    Member(syn::Member),
    /// An integer as an `i64`.
    Widen,
    /// Arithmetic on indices, which may not overflow.
    Exact(BinOp),

    /// Statements, the last of which is the value if the flag is set.
    Block(bool),
    Let(Pattern, Option<Box<Type>>),
    Assign(Option<BinOp>),
    If,
    /// An `if` whose sides are numbers that can both be evaluated, so that it needs no branch.
    Select,
    /// The scrutinee, then a guard and a value for each pattern, which may bind a variable.
    Match(Vec<(TokenStream, Option<Local>)>),
    /// The start, the end and the body.
    For(Loop),
    While(Option<Lifetime>),
    Break(Option<Lifetime>),
    Continue(Option<Lifetime>),
    Return,
    /// What a `Return` leaves.
    Returning,

    /// A fault unless its argument holds, which says that this read of a recurrence is of a step that has run.
    Finished(String),
    /// The zero of any type.
    Zero,
    /// The identity of a reducer.
    Identity(Reducer),
    /// The number of an index's values.
    Len(usize),
    /// An argument of a stage's body, with its number among the conditional ones if it is one.
    Load(usize, Option<u32>),
    /// An access through the table that is this argument of a stage's body.
    Lookup(usize, Access),
    /// A subscript of such an access that is known to be on its axis.
    Inside,
    /// The element that a stage replaces.
    Old,
    /// Its argument, whose type this variable learns; of a call, the callee and its type arguments.
    Witnessed(Ident),
}

#[derive(Clone)]
pub struct Loop {
    pub label: Option<Lifetime>,
    pub variable: Pattern,
    pub inclusive: bool,
    pub reversed: bool,
}

#[derive(Clone)]
pub enum Fragment {
    Tokens(TokenStream),
    Group(proc_macro2::Group, Vec<Fragment>),
    /// An argument, and whether it may go unevaluated.
    Hole(usize, bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Checked,
    Pad,
    Clamp,
    Wrap,
    Reflect,
}

#[derive(Clone)]
pub struct Access {
    pub operand: usize,
    /// One for each subscript.
    pub modes: Vec<Mode>,
    /// Whether each is an index that has been given the range of its axis.
    pub is_whole: bool,
    pub text: String,
}

#[derive(Clone)]
pub enum Reducer {
    Sum,
    /// A sum or product that the user did not write, of any type.
    Total,
    /// The sum of the squares of the values.
    Squares,
    Prod,
    Product,
    Mean,
    Var,
    Min,
    Max,
    Any,
    All,
    LogSumExp,
    ArgMin,
    ArgMax,
    Ufunc(Path),
}

#[derive(Clone)]
pub struct Reduction {
    pub reducer: Reducer,
    pub indices: Vec<usize>,
    /// Those whose range is among the arguments.
    pub varying: Vec<usize>,
    /// Whether any range varied as it was written.
    pub varied: bool,
    pub shortcut: Option<Shortcut>,
    pub text: String,
}

/// Why a sum may be taken without its filter.
#[derive(Clone, Copy)]
pub enum Shortcut {
    /// This factor is zero wherever that is false.
    ZeroFactor(usize),
    /// Its whole term is.
    ZeroTerm,
    /// The filter has none of its indices, and no result is read where it is false.
    Unused,
}

impl Reducer {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "sum" => Self::Sum,
            "prod" => Self::Prod,
            "mean" => Self::Mean,
            "var" => Self::Var,
            "min" => Self::Min,
            "max" => Self::Max,
            "any" => Self::Any,
            "all" => Self::All,
            "logsumexp" => Self::LogSumExp,
            "argmin" => Self::ArgMin,
            "argmax" => Self::ArgMax,
            _ => return None,
        })
    }

    /// What to write for a function of many values that no `#[reduce]` ufunc can be.
    pub fn instead_of(name: &str) -> Option<&'static str> {
        Some(match name {
            "average" | "avg" => "write `mean`",
            "variance" => "write `var`",
            "std" => "write `var(... for ...).sqrt()`",
            "median" | "mode" | "quantile" | "percentile" | "sort" | "argsort" => {
                "it needs the values in order, so call `sort` or `argsort` on the tensor first"
            }
            "softmax" | "log_softmax" => {
                "it gives a value for each position, so call the tensor's method of that name, or write \
                `(x[i] - logsumexp(x[j] for j)).exp()`"
            }
            "cumsum" | "cumprod" => {
                "it gives a value for each position, so call the tensor's method of that name, or write \
                `let y[t] = y[pad(t - 1)] + x[t] scan t`"
            }
            _ => return None,
        })
    }

    /// Whether the two are one of the library's, and give the same results.
    pub fn is_same(&self, other: &Self) -> bool {
        let is_sum = |own: &Self| matches!(own, Self::Sum | Self::Total);
        (is_sum(self) && is_sum(other))
            || (!matches!(self, Self::Ufunc(_)) && std::mem::discriminant(self) == std::mem::discriminant(other))
    }

    pub fn gives_position(&self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }

    /// Whether it gives a position or a `bool`.
    pub fn is_discrete(&self) -> bool {
        self.gives_position() || matches!(self, Self::Any | Self::All)
    }

    pub fn adds(&self) -> bool {
        matches!(self, Self::Sum | Self::Total | Self::Squares)
    }
}

impl Pattern {
    pub fn ids(&self) -> Vec<usize> {
        match self {
            Self::Bind(local, _) => vec![local.id],
            Self::Ignore => Vec::new(),
            Self::Tuple(patterns) => patterns.iter().flat_map(Self::ids).collect(),
        }
    }
}

impl Expr {
    pub fn new(op: Op, args: impl Into<Vec<Self>>, span: Span) -> Self {
        budget::spend(budget::MAKE);
        Self { op, args: args.into(), span }
    }

    pub fn leaf(op: Op, span: Span) -> Self {
        Self::new(op, [], span)
    }

    /// An `i64`.
    pub fn integer(value: i64, span: Span) -> Self {
        let mut literal = proc_macro2::Literal::i64_suffixed(value);
        literal.set_span(span);
        Self::leaf(Op::Literal(Lit::new(literal)), span)
    }

    pub fn truth(span: Span) -> Self {
        Self::leaf(Op::Literal(Lit::Bool(syn::LitBool::new(true, span))), span)
    }

    pub fn is_truth(&self) -> bool {
        matches!(&self.op, Op::Literal(Lit::Bool(literal)) if literal.value)
    }

    pub fn binary(op: BinOp, left: Self, right: Self) -> Self {
        let span = left.span;
        Self::new(Op::Binary(op), [left, right], span)
    }

    pub fn and(self, other: Self) -> Self {
        match () {
            () if self.is_truth() => other,
            () if other.is_truth() => self,
            () => Self::binary(BinOp::And(Default::default()), self, other),
        }
    }

    /// Visits it and everything in it, outermost first.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        budget::spend(budget::VISIT);
        visitor(self);
        self.args.iter().for_each(|arg| arg.visit(visitor));
    }

    pub fn any(&self, test: impl Fn(&Self) -> bool) -> bool {
        let mut found = false;
        self.visit(&mut |expr| found |= test(expr));
        found
    }

    /// The indices that it mentions and does not reduce.
    pub fn indices(&self) -> BTreeSet<usize> {
        let mut indices: BTreeSet<usize> = self.args.iter().flat_map(Self::indices).collect();
        match &self.op {
            Op::Index(index) => _ = indices.insert(*index),
            Op::Reduce(reduction) => indices.retain(|index| !reduction.indices.contains(index)),
            _ => {}
        }
        indices
    }

    pub fn is_variable(&self, id: usize) -> bool {
        matches!(&self.op, Op::Local(local) if local.id == id)
    }

    pub fn mentions(&self, id: usize) -> bool {
        self.any(|part| part.is_variable(id))
    }

    /// The variables that it names.
    pub fn variables(&self) -> BTreeSet<usize> {
        let mut ids = BTreeSet::new();
        self.visit(&mut |part| {
            if let Op::Local(local) | Op::Referent(local) = &part.op {
                ids.insert(local.id);
            }
        });
        ids
    }

    /// The variables that it declares.
    pub fn declared(&self) -> BTreeSet<usize> {
        let mut ids = BTreeSet::new();
        self.visit(&mut |part| match &part.op {
            Op::Let(pattern, _) | Op::For(Loop { variable: pattern, .. }) => ids.extend(pattern.ids()),
            Op::Match(arms) => ids.extend(arms.iter().filter_map(|(_, local)| Some(local.as_ref()?.id))),
            _ => {}
        });
        ids
    }

    /// The variables that it assigns, and does not declare.
    pub fn assigned(&self) -> BTreeSet<usize> {
        let mut ids = BTreeSet::new();
        self.visit(&mut |part| {
            if matches!(part.op, Op::Assign(_) | Op::Lend) {
                ids.extend(part.args[0].variables());
            }
        });
        &ids - &self.declared()
    }

    /// Whether it uses a variable that is declared outside it.
    pub fn has_free_local(&self) -> bool {
        let used = self.variables();
        !used.is_empty() && !used.is_subset(&self.declared())
    }

    pub fn has_loop(&self) -> bool {
        self.any(|part| matches!(part.op, Op::For(_) | Op::While(_) | Op::Reduce(_)))
    }

    /// Whether a `return` may leave it.
    pub fn returns(&self) -> bool {
        matches!(self.op, Op::Return) || (!matches!(self.op, Op::Returning) && self.args.iter().any(Self::returns))
    }

    /// Whether control may leave it other than by its end.
    pub fn jumps(&self) -> bool {
        self.any(|expr| matches!(expr.op, Op::Return | Op::Break(_) | Op::Continue(_)))
    }

    /// Whether an argument is evaluated only under some condition, given that the expression is.
    pub fn is_conditional(&self, arg: usize) -> bool {
        fn in_host(fragments: &[Fragment], arg: usize) -> bool {
            fragments.iter().any(|fragment| match fragment {
                Fragment::Hole(hole, conditional) => *hole == arg && *conditional,
                Fragment::Group(_, inside) => in_host(inside, arg),
                Fragment::Tokens(_) => false,
            })
        }
        let own = match &self.op {
            Op::If | Op::Match(_) | Op::While(_) | Op::Binary(BinOp::And(_) | BinOp::Or(_)) => arg > 0,
            Op::For(_) => arg == 2,
            Op::Reduce(reduction) => {
                (reduction.varied && arg != 2 && arg != 3) || (arg == 0 && !self.args[1].is_truth())
            }
            Op::Host(fragments) => in_host(fragments, arg),
            _ => false,
        };
        own || (!matches!(self.op, Op::Reduce(_)) && self.args[..arg].iter().any(Self::returns))
    }

    /// The expression that gives its value, through blocks.
    pub fn tail(&self) -> &Self {
        match (&self.op, self.args.last()) {
            (Op::Block(true), Some(last)) => last.tail(),
            _ => self,
        }
    }

    /// The type that it is stored as, if its outermost operation says.
    pub fn stored_type(&self) -> Option<&Type> {
        match &self.tail().op {
            Op::Cast(ty) | Op::Ascribe(ty) => Some(ty),
            _ => None,
        }
    }

    /// A rough count of its vector instructions.
    pub fn cost(&self) -> usize {
        let inside: usize = self.args.iter().map(Self::cost).fold(0, usize::saturating_add);
        match &self.op {
            Op::Access(_) => 0,
            Op::Method(method) if method.name == "__with_slope" => self.args[1].cost(),
            Op::Method(method) => inside + method.cost,
            Op::Binary(BinOp::Div(_) | BinOp::Rem(_)) | Op::Library(..) => inside + 8,
            // No vector divides integers, unless that is a shift.
            Op::Exact(BinOp::Div(_) | BinOp::Rem(_))
                if !self.is_fixed() && self.args[1].constant().is_none_or(|own| own.count_ones() != 1) =>
            {
                inside + 8
            }
            Op::Call(_) | Op::Lookup(..) => inside + 24,
            // Loops do not vectorise, and run some unknown number of times.
            Op::For(_) | Op::While(_) | Op::Reduce(_) => inside.saturating_add(8).saturating_mul(64).min(1 << 20),
            Op::Binary(_) | Op::Exact(_) | Op::Negate | Op::Not | Op::Cast(_) | Op::If | Op::Select | Op::Match(_) => {
                inside + 1
            }
            _ => inside,
        }
    }
}
