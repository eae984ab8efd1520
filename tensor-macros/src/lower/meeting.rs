//! Finds the steps of a recurrence at which two accesses name the same element.

use std::collections::BTreeMap;

use super::stage::{Element, Position};
use crate::check::linear::Linear;
use crate::check::model::Ordered;
use crate::check::tree::Mode;

/// When a write was to the element that a read has now.
pub struct Meeting {
    /// How many steps back, along each ordered index that says.
    pub distances: BTreeMap<usize, i64>,
    /// Whether those say all: the two are then sure to meet there.
    pub is_sure: bool,
}

impl Meeting {
    /// `None` if they never meet.
    pub fn of(ordered: &[Ordered], write: &Element, read: &Element) -> Option<Self> {
        let mut meeting = Self { distances: BTreeMap::new(), is_sure: true };
        for pair in write.subscripts.iter().zip(&read.subscripts) {
            let shifted = match pair {
                (
                    (Position::Affine(write), Mode::Checked | Mode::Pad),
                    (Position::Affine(read), Mode::Checked | Mode::Pad),
                ) => {
                    let [written, read] = [write, read].map(|own| own.to_expr(own.offset.span));
                    let shift = Linear::between(&written, &read).and_then(|own| own.constant());
                    shift.map(|shift| (shift, Vec::from_iter(&write.terms)))
                }
                _ => None,
            };
            match shifted.as_ref().map(|(shift, terms)| (*shift, &terms[..])) {
                Some((shift, [])) => (shift == 0).then_some(())?,
                Some((shift, &[(&index, coefficient)])) => {
                    if let Some(own) = ordered.iter().find(|own| own.index == index)
                        && let Some(pace) = coefficient.constant().and_then(|pace| pace.checked_mul(own.direction()))
                        && let Some(distance) = shift.checked_div(pace)
                    {
                        (distance * pace == shift && *meeting.distances.entry(index).or_insert(distance) == distance)
                            .then_some(())?
                    } else {
                        meeting.is_sure = false
                    }
                }
                _ => meeting.is_sure = false,
            }
        }
        Some(meeting)
    }

    /// Whether they may meet within one step.
    pub fn may_be_now(&self) -> bool {
        self.distances.values().all(|&distance| distance == 0)
    }
}
