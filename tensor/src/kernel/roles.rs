//! Sees a reduction as a batch of matrix products, whatever its body does.

use std::ops::Range;

use super::nest::{Axis, Nest, Port};

/// What an axis is to a contraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Side {
    /// It is kept, and no wide operand varies along it.
    Rows,
    /// It is kept, and only wide operands vary along it.
    Lanes,
    /// It is reduced.
    Steps,
    /// It is kept, and both kinds vary along it.
    Batch,
}

/// Which of a nest's axes each side has.
#[derive(Clone, Debug)]
pub(crate) struct Roles {
    /// The wide operands, as bits.
    pub wide: u64,
    sides: [Range<usize>; 4],
}

fn side_of(nest: &Nest, wide: u64, axis: &Axis) -> Side {
    let sources = nest.ports[..nest.ports.len() - 1].iter().enumerate();
    let varying = sources.filter(|(_, port)| nest.varies(port, axis)).fold(0u64, |set, (n, _)| set | 1 << n);
    match (varying & !wide != 0, varying & wide != 0) {
        _ if axis.reduced => Side::Steps,
        (_, false) => Side::Rows,
        (false, true) => Side::Lanes,
        (true, true) => Side::Batch,
    }
}

/// The number of positions that a side would have.
pub(crate) fn extent(nest: &Nest, wide: u64, side: Side) -> usize {
    nest.axes.iter().filter(|axis| side_of(nest, wide, axis) == side).map(|axis| axis.len).product()
}

impl Roles {
    /// Groups the axes by side, each in memory order, and gives every side at least one.
    pub fn assign(nest: &mut Nest, wide: u64) -> Self {
        nest.sort_axes();
        let mut start = 0;
        let sides = [Side::Rows, Side::Lanes, Side::Steps, Side::Batch].map(|side| {
            let mut end = start;
            for axis in start..nest.axes.len() {
                if side_of(nest, wide, &nest.axes[axis]) != side {
                    continue;
                }
                nest.bring(Some(axis), end, false);
                end += 1;
            }
            for axis in (start + 1..end).rev() {
                if nest.merge_into_inner(axis) {
                    end -= 1;
                }
            }
            if end == start {
                nest.bring(None, end, side == Side::Steps);
                end += 1;
            }
            std::mem::replace(&mut start, end)..end
        });
        // Packing copies runs of the first reduced axis, so a convolution's channels go before its window.
        let steps = sides[Side::Steps as usize].clone();
        let longest = steps.clone().max_by_key(|&axis| nest.axes[axis].len).filter(|&axis| nest.axes[axis].len >= 16);
        if nest.axes[steps.start].len < 16 && longest.is_some() {
            nest.bring(longest, steps.start, true);
        }
        Self { wide, sides }
    }

    pub fn axes<'a>(&self, nest: &'a Nest, side: Side) -> &'a [Axis] {
        &nest.axes[self.sides[side as usize].clone()]
    }

    pub fn len(&self, nest: &Nest, side: Side) -> usize {
        self.axes(nest, side).iter().map(|axis| axis.len).product()
    }

    /// How many of a side's positions in a row are evenly spaced in a port without edges.
    pub fn straight(&self, nest: &Nest, side: Side, port: &Port) -> usize {
        let axes = self.axes(nest, side);
        let step = axes[0].steps[port.form];
        let runs = axes.iter().scan(1, |len, axis| {
            let follows = step.checked_mul(*len as isize) == Some(axis.steps[port.form]);
            *len *= axis.len;
            follows.then_some(*len)
        });
        runs.last().expect("the first axis follows itself")
    }
}
