//! What a body computes with, and the methods that are more than one function of the library.

use super::access::{Address, Extent};
use super::source::{Source, Term, put};
use super::types::complex;
use crate::base::{DType, Mode};
use crate::driver::faults::FaultKind;
use crate::ir::formula::Value;

#[derive(Clone)]
pub(super) enum Item {
    Scalar(Term),
    Tuple(Vec<Item>),
    /// A conditional load, with the variables that hold its fault.
    Guarded(Term, String),
    Table(Table),
}

/// An operand that the body subscripts itself.
#[derive(Clone)]
pub(super) struct Table {
    pub buffer: String,
    pub stored: DType,
    pub origin: String,
    pub axes: Vec<Extent>,
}

pub(super) const UNIT: Item = Item::Tuple(Vec::new());

impl Item {
    pub fn term(&self) -> &Term {
        let Self::Scalar(term) = self else { unreachable!("rustc has found a scalar here") };
        term
    }

    /// Its scalars, in order.
    pub fn terms(&self) -> Vec<&Term> {
        match self {
            Self::Tuple(members) => members.iter().flat_map(Self::terms).collect(),
            _ => vec![self.term()],
        }
    }

    pub fn member(&self, n: usize) -> Self {
        match self {
            Self::Tuple(members) => members[n].clone(),
            _ => Self::Scalar(self.term().part(n == 1)),
        }
    }

    /// The same tuples around other scalars.
    pub fn map(&self, change: &mut impl FnMut(&Term) -> Term) -> Self {
        match self {
            Self::Tuple(members) => Self::Tuple(members.iter().map(|member| member.map(change)).collect()),
            _ => Self::Scalar(change(self.term())),
        }
    }
}

impl Table {
    /// The element at the first of `arguments`. One more is the fill value.
    pub fn at(&self, source: &mut Source, text: &'static str, modes: &[Mode], arguments: &[Item]) -> Term {
        let mut address = Address::new(source, &self.origin, false);
        for (n, ((axis, &mode), subscript)) in self.axes.iter().zip(modes).zip(arguments).enumerate() {
            let position =
                source.bind(DType::I64, format_args!("(i64)((u64){} - (u64){})", subscript.term(), axis.start));
            address.step(source, &position, mode, axis, (mode != Mode::Pad).then_some(FaultKind::Outside(text, n)));
        }
        let zero = source.constant(Value::zero(self.stored.compute()));
        address.load(source, &self.buffer, self.stored, arguments.get(modes.len()).map_or(&zero, Item::term))
    }
}

impl Source {
    pub(super) fn copy(&mut self, item: &Item) -> Item {
        item.map(&mut |term| self.bind(term.dtype, term))
    }

    pub(super) fn assign(&mut self, place: &Item, value: &Item) {
        place.terms().into_iter().zip(value.terms()).for_each(|(place, value)| put!(self, "{place} = {value};"));
    }

    pub(super) fn method(&mut self, name: &str, arguments: &[Item]) -> Item {
        // An index's range is a tuple of its start and its length.
        let terms: Vec<&Term> = arguments.iter().flat_map(Item::terms).collect();
        let pair = |first: Term, second: Term| Item::Tuple(vec![Item::Scalar(first), Item::Scalar(second)]);
        Item::Scalar(match (name.split_once('_').unwrap_or((name, "")), &terms[..]) {
            (("start", ""), [start, _]) => (*start).clone(),
            (("len", ""), [_, len]) => (*len).clone(),
            (("end", ""), _) => self.call("wrapping_add", &terms),
            (("new", "") | ("from", "polar"), [first, _]) => self.call_as(name, complex(first.dtype), &terms),
            (("f32", "from_bits"), [bits]) => self.bind(DType::F32, format_args!("{name}({bits})")),
            (("f64", "from_bits"), [bits]) => self.bind(DType::F64, format_args!("{name}({bits})")),
            (("sin", "cos"), _) => return pair(self.call("sin", &terms), self.call("cos", &terms)),
            (("to", "polar"), _) => return pair(self.call("norm", &terms), self.call("arg", &terms)),
            (("overflowing", operator), _) => {
                return pair(
                    self.call(&format!("wrapping_{operator}"), &terms),
                    self.call(&format!("{operator}_overflows"), &terms),
                );
            }
            (("exact", operator), [left, right]) => {
                let overflows = self.call(&format!("{operator}_overflows"), &terms);
                self.raise_if(overflows, FaultKind::Overflow);
                self.binary(&format!("wrapping_{operator}"), left, right)
            }
            (("widen", ""), [value]) => {
                if value.dtype.size() >= 8 && !matches!(value.dtype, DType::I64 | DType::Isize) {
                    let fits = self.call("fits_index", &terms);
                    self.raise_if(format_args!("!{fits}"), FaultKind::Overflow);
                }
                Term { nonzero: value.nonzero && value.dtype.size() <= 8, ..self.convert(value, DType::I64) }
            }
            (_, [left, right]) => self.binary(name, left, right),
            _ => self.call(name, &terms),
        })
    }
}
