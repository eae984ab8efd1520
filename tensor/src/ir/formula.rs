//! A kernel body as data, from which a device's source is rendered.
//!
//! The nodes are static and untyped. Slots, which rustc fills at the call site, give the type of every
//! leaf, so all other types follow from the arguments.

use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

pub use crate::base::Mode;
use crate::base::{DType, Element};

/// An operation, and the number of its arguments, which follow it.
#[derive(Clone, Copy, Debug)]
pub struct Node(pub Op, pub u32);

/// What a node does. A number names a slot, unless it says otherwise.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Op {
    /// A pattern for each parameter, if they have names, and the body. The bits are the `&mut` parameters.
    Function(u32),
    Constant(usize),
    Truth(bool),
    /// A value that may differ between launches.
    Argument(usize),
    Parameter(usize),
    /// A variable, as a value or in a pattern.
    Local(usize),
    /// The index of an enclosing `Reduce`.
    Index(usize),
    /// The subscripts of the parameter `table`, and perhaps a fill value.
    Lookup {
        table: usize,
        text: &'static str,
        modes: &'static [Mode],
    },
    /// The body, the filter, and the two ends of each index. It gives a position if it `finds`.
    Reduce {
        reducer: usize,
        indices: &'static [usize],
        finds: bool,
    },

    /// A fault unless its argument holds, which says that this read of a recurrence is of a step that has run.
    Finished(&'static str),
    /// A function of the device's library, for the type of the first argument.
    Method(&'static str),
    And,
    /// `||`, or the alternatives of a pattern.
    Or,
    Cast(usize),
    Call(usize),
    Lend,
    Tuple,
    /// A tuple's member or a complex number's part, by position.
    Member(usize),

    Block {
        has_value: bool,
    },
    /// A pattern, and perhaps a value.
    Let,
    Assign,
    /// Assigns the result of this method.
    Update(&'static str),
    If,
    /// The value; then for each arm a pattern to test, one to bind, a guard and a result.
    Match,
    /// A pattern, the start, the end and the body.
    For {
        inclusive: bool,
        reversed: bool,
    },
    While,
    /// Leaves this many inner loops first.
    Break(usize),
    Continue(usize),
    Return,
    Returning,

    /// The pattern `_`, or the open end of a range.
    Any,
    /// A literal in a pattern, as the bits of a 128-bit integer.
    Whole(u128),
    Range {
        inclusive: bool,
    },
}

/// An element of any type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub(crate) dtype: DType,
    /// As it lies in memory, followed by zeros.
    pub(crate) bytes: [u8; 16],
}

impl Value {
    /// Erases the type of `value`.
    #[inline]
    pub fn of<T: Element>(value: T) -> Self {
        // SAFETY: It is an element of that type.
        unsafe { Self::read(T::DTYPE, (&raw const value).cast()) }
    }

    pub(crate) fn zero(dtype: DType) -> Self {
        Self { dtype, bytes: [0; 16] }
    }

    /// # Safety
    /// There is an element of this type at `address`.
    pub(crate) unsafe fn read(dtype: DType, address: *const u8) -> Self {
        let mut value = Self::zero(dtype);
        // SAFETY: There is an element of this type at `address`. No element has padding, or more than 16 bytes.
        unsafe { value.bytes.as_mut_ptr().copy_from_nonoverlapping(address, dtype.size()) };
        value
    }

    /// The lower and the upper half of its bits. Devices are little-endian.
    pub(crate) fn words(self) -> [u64; 2] {
        let bits = u128::from_le_bytes(self.bytes);
        [bits as u64, (bits >> 64) as u64]
    }
}

/// A ufunc, with its type arguments.
#[derive(Clone, Copy, Debug)]
pub struct Callee(pub fn() -> Formula);

// Two copies of one function only miss a cache, and two functions that are merged give the same formula.
impl PartialEq for Callee {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::fn_addr_eq(self.0, other.0)
    }
}

impl Eq for Callee {}

impl Hash for Callee {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0 as usize).hash(state);
    }
}

/// How two values are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Operator {
    Sum,
    /// What `-=` scatters with.
    Difference,
    /// A sum, of the squares of the values.
    Squares,
    /// A sum, of the products of pairs of values.
    Dot,
    Prod,
    Divide,
    Min,
    Max,
    Ufunc(Callee),
}

impl Operator {
    /// Whether it adds or subtracts.
    pub(crate) const fn adds(self) -> bool {
        matches!(self, Self::Sum | Self::Difference | Self::Squares | Self::Dot)
    }

    /// Whether values of this type have to be combined in their logical order. Any other order could take a
    /// product through zero or infinity, where the one that was written stays in range.
    pub(crate) const fn is_ordered(self, dtype: DType) -> bool {
        matches!(self, Self::Prod | Self::Divide) && !dtype.is_integer()
    }

    /// Whether they have to be on the CPU, whose overflow `checks` follow the order that was written.
    pub(crate) const fn keeps_order(self, dtype: DType, checks: bool) -> bool {
        self.is_ordered(dtype) || (checks && self.may_overflow(dtype))
    }

    /// Whether it adds floats, so that rounding errors build up.
    pub(crate) const fn drifts(self, dtype: DType) -> bool {
        self.adds() && !dtype.is_integer()
    }

    /// Whether overflow checks concern it.
    pub(crate) const fn may_overflow(self, dtype: DType) -> bool {
        (self.adds() || matches!(self, Self::Prod)) && dtype.is_integer()
    }
}

/// A reduction of one compute type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reducer {
    pub(crate) operator: Operator,
    pub(crate) identity: Value,
    /// Whether it gives the position of its result.
    pub(crate) finds: bool,
    /// Whether it is of integers, and a fault for those to overflow.
    pub(crate) checked: bool,
}

impl Reducer {
    pub(crate) fn new(operator: Operator, identity: Value) -> Self {
        Self { operator, identity, finds: false, checked: false }
    }

    /// The sum of the products of pairs.
    pub(crate) fn dot(dtype: DType) -> Self {
        Self::new(Operator::Dot, Value::zero(dtype))
    }

    /// The sizes of a value, and of an accumulator. A list of accumulators starts with their results.
    pub(crate) fn sizes(&self) -> [usize; 2] {
        let value = self.identity.dtype.size();
        [value, value + if self.finds { size_of::<i64>() } else { 0 }]
    }

    /// It, for a caller that has overflow checks on or off.
    pub(crate) fn checking(self, checks: bool) -> Self {
        Self { checked: checks && self.operator.may_overflow(self.identity.dtype), ..self }
    }

    /// Whether a device takes each result's values in their logical order, on one thread.
    pub(crate) fn is_ordered(&self) -> bool {
        self.operator.is_ordered(self.identity.dtype) || (self.checked && self.operator == Operator::Prod)
    }
}

/// What rustc knows of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Slot {
    Constant(Value),
    Type(DType),
    Callee(Callee),
    Reducer(Reducer),
}

/// Stands for a type that rustc infers elsewhere.
pub type Witness<T> = PhantomData<fn() -> T>;

/// A witness of a type that is still open.
#[inline(always)]
pub fn witness<T>() -> Witness<T> {
    PhantomData
}

/// Gives a witness the type of a value.
#[inline(always)]
pub fn tie<T>(_: Witness<T>, _: &T) {}

/// A ufunc that runs on every device, with the tuple of type arguments `Types`.
pub trait Portable<Types> {
    /// Its body.
    fn formula() -> Formula;
}

#[allow(missing_docs)]
impl Slot {
    #[inline]
    pub fn constant<T: Element>(_: Witness<T>, value: T) -> Self {
        Self::Constant(Value::of(value))
    }

    #[inline]
    pub fn of_type<T: Element>() -> Self {
        Self::Type(T::DTYPE)
    }

    #[inline]
    pub fn callee<U: Portable<Types>, Types>(_: Witness<(U, Types)>) -> Self {
        Self::Callee(Callee(U::formula))
    }
}

/// A body. Two that are equal have the same source, whatever their arguments.
#[derive(Clone, Debug)]
pub struct Formula {
    pub(crate) nodes: &'static [Node],
    pub(crate) slots: Vec<Slot>,
    pub(crate) arguments: Vec<Value>,
}

impl Formula {
    /// The first node is a `Function`.
    pub fn new(nodes: &'static [Node], slots: &[Slot], arguments: &[Value]) -> Self {
        Self { nodes, slots: slots.to_vec(), arguments: arguments.to_vec() }
    }

    /// Gives its first parameter.
    pub fn copy() -> Self {
        static NODES: [Node; 2] = [Node(Op::Function(0), 1), Node(Op::Parameter(0), 0)];
        Self::new(&NODES, &[], &[])
    }

    /// Gives its first parameter as a `dtype`.
    pub(crate) fn cast(dtype: DType) -> Self {
        static NODES: [Node; 3] = [Node(Op::Function(0), 1), Node(Op::Cast(0), 1), Node(Op::Parameter(0), 0)];
        Self::new(&NODES, &[Slot::Type(dtype)], &[])
    }

    /// Gives `value`.
    pub(crate) fn constant(value: Value) -> Self {
        static NODES: [Node; 2] = [Node(Op::Function(0), 1), Node(Op::Argument(0), 0)];
        Self::new(&NODES, &[], &[value])
    }

    /// Gives its first two parameters.
    pub(crate) fn pair() -> Self {
        static NODES: [Node; 4] =
            [Node(Op::Function(0), 1), Node(Op::Tuple, 2), Node(Op::Parameter(0), 0), Node(Op::Parameter(1), 0)];
        Self::new(&NODES, &[], &[])
    }

    fn key(&self) -> (*const [Node], &[Slot], Vec<DType>) {
        (self.nodes, &self.slots, self.arguments.iter().map(|argument| argument.dtype).collect())
    }
}

impl PartialEq for Formula {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Formula {}

impl Hash for Formula {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (std::ptr::from_ref(self.nodes), &self.slots, self.arguments.len()).hash(state);
        self.arguments.iter().for_each(|argument| argument.dtype.hash(state));
    }
}

/// Hands a formula to whoever has asked for it.
pub fn give(wanted: Option<&mut Formula>, formula: Formula) {
    if let Some(wanted) = wanted {
        *wanted = formula;
    }
}
