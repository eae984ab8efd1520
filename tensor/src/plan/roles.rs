//! Sees a reduction as a batch of matrix products, whatever its body does.
//!
//! *Rows*, *lanes* and *steps* are BLAS's M, N and K. The *narrow* operands are its A, and the *wide* ones its B.

use std::ops::Range;

use crate::ir::nest::{Axis, Nest, Port};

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
    if axis.is_reduced() {
        return Side::Steps;
    }
    let sources = nest.ports[..nest.ports.len() - 1].iter().enumerate();
    let varying = sources.fold(0u64, |set, (n, port)| set | u64::from(nest.varies(port, axis)) << n);
    match (varying & !wide != 0, varying & wide != 0) {
        (_, false) => Side::Rows,
        (false, true) => Side::Lanes,
        (true, true) => Side::Batch,
    }
}

/// The number of positions that a side would have.
pub(crate) fn side_len(nest: &Nest, wide: u64, side: Side) -> usize {
    nest.axes.iter().filter(|axis| side_of(nest, wide, axis) == side).map(|axis| axis.len).product()
}

/// For a product of two factors: the results along which only the first varies, the same for the second, and the steps.
pub(crate) fn extents(nest: &Nest) -> [usize; 3] {
    let (first, second, mut extents) = (&nest.ports[0], &nest.ports[1], [1; 3]);
    for axis in &nest.axes {
        match (axis.is_reduced(), nest.varies(first, axis), nest.varies(second, axis)) {
            (true, ..) => extents[2] *= axis.len,
            (_, true, false) => extents[0] *= axis.len,
            (_, false, true) => extents[1] *= axis.len,
            _ => {}
        }
    }
    extents
}

/// Whether each of two factors has several results to itself.
pub(crate) fn is_matrix_product(nest: &Nest) -> bool {
    extents(nest)[..2].iter().all(|&results| results > 1)
}

impl Roles {
    /// Groups the axes by side, each in memory order, and gives every side at least one.
    pub fn assign(nest: &mut Nest, wide: u64) -> Self {
        let keys =
            nest.sort_by(|nest, axis| (side_of(nest, wide, axis), nest.pace(nest.destination(), axis).unsigned_abs()));
        let (mut start, mut sides) = (0, [const { 0..0 }; 4]);
        for side in [Side::Rows, Side::Lanes, Side::Steps, Side::Batch] {
            let mut end = start + keys.iter().filter(|key| key.0 == side).count();
            for axis in (start + 1..end).rev() {
                if nest.merge_into_inner(axis) {
                    end -= 1;
                }
            }
            if end == start {
                nest.bring(None, end, side == Side::Steps);
                end += 1;
            }
            sides[side as usize] = std::mem::replace(&mut start, end)..end;
        }
        // Packing copies runs of the first reduced axis, so a convolution's channels go before its window.
        let steps = sides[Side::Steps as usize].clone();
        let longest = steps.clone().max_by_key(|&axis| nest.axes[axis].len).filter(|&axis| nest.axes[axis].len >= 16);
        if nest.axes[steps.start].len < 16 && longest.is_some() {
            nest.bring(longest, steps.start, true);
        }
        Self { wide, sides }
    }

    #[inline]
    pub fn range(&self, side: Side) -> Range<usize> {
        self.sides[side as usize].clone()
    }

    #[inline]
    pub fn axes<'a>(&self, nest: &'a Nest, side: Side) -> &'a [Axis] {
        &nest.axes[self.range(side)]
    }

    #[inline]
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
