//! Subscripts that may leave their axes, and the elements that they lead to.

use super::source::{Source, Term, put};
use crate::base::{DType, Mode};
use crate::driver::faults::FaultKind;

/// An axis of an operand, as expressions.
#[derive(Clone)]
pub(super) struct Extent {
    pub start: String,
    pub len: String,
    pub stride: String,
}

/// An offset that is being worked out.
pub(super) struct Address {
    pub offset: String,
    /// Whether every subscript has landed, if one might not.
    inside: Option<String>,
    /// The variables that hold a fault until the element is used.
    pub deferred: Option<String>,
}

impl Address {
    pub fn new(source: &mut Source, start: &str, deferred: bool) -> Self {
        let (offset, deferred) = (source.fresh("offset"), deferred.then(|| source.fresh("miss")));
        put!(source, "I {offset} = {start};");
        deferred.iter().for_each(|miss| put!(source, "i64 {miss}[3] = {{ 0, 0, 0 }};"));
        Self { offset, inside: None, deferred }
    }

    /// Moves along an axis, by `position` from its start. It is a fault to land nowhere if there is a `fault kind`.
    pub fn step(
        &mut self,
        source: &mut Source,
        position: &Term,
        mode: Mode,
        axis: &Extent,
        fault_kind: Option<FaultKind>,
    ) {
        let Extent { start, len, stride } = axis;
        let inside = self.inside.get_or_insert_with(|| source.bind(DType::Bool, 1).code);
        let landing = match mode {
            Mode::Checked | Mode::Pad => None,
            Mode::Clamp => Some("land_clamp"),
            Mode::Wrap => Some("land_wrap"),
            Mode::Reflect => Some("land_reflect"),
        };
        let (lands, landed) = match landing {
            Some(method) => {
                (format!("{len} > 0"), format!("{}({position}, {len})", source.function(method, position.dtype).0))
            }
            None => (format!("{position} >= 0 && {position} < {len}"), position.code.clone()),
        };
        let at = format!("(i64)((u64){position} + (u64){start})");
        let fault = fault_kind.map(|fault_kind| source.fault_kind(fault_kind)).map_or(String::new(), |number| {
            match &self.deferred {
                Some(miss) => format!(" {miss}[0] = {number}; {miss}[1] = {at}; {miss}[2] = {len};"),
                None => format!(" RAISE({number}, {at}, {len})"),
            }
        });
        put!(source, "if ({lands}) {} += (I){landed} * {stride}; else {{ {inside} = 0;{fault} }}", self.offset);
    }

    /// Whether there is an element.
    pub fn inside(&self) -> &str {
        self.inside.as_deref().unwrap_or("1")
    }

    /// The element of `buffer`, in the type of `fill`, or else that.
    pub fn load(&self, source: &mut Source, buffer: &str, stored: DType, fill: &Term) -> Term {
        let element = format!("{buffer}[{}]", self.offset);
        let Some(inside) = &self.inside else {
            let loaded = source.bind(stored, element);
            return source.convert(&loaded, fill.dtype);
        };
        let value = source.bind(fill.dtype, fill);
        put!(source, "if ({inside}) {{");
        let loaded = source.bind(stored, element);
        let loaded = source.convert(&loaded, fill.dtype);
        put!(source, "{value} = {loaded};");
        put!(source, "}}");
        value
    }
}
