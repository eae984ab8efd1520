//! Places elements in a larger buffer, in any of the ways that a view can.

use fastrand::Rng;
use tensor::prelude::*;

use crate::Value;

/// A family of layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Row-major, with no gaps.
    Dense,
    /// The first axis is the dense one.
    ColumnMajor,
    /// With a margin around some axes.
    Offset,
    /// With gaps between the elements.
    Stepped,
    /// Every stride is negative.
    Reversed,
    /// Some strides are zero.
    Broadcast,
    /// Some of the others, chosen anew for each operand.
    Mixed,
}

use Kind::*;

/// Every family.
pub const KINDS: [Kind; 7] = [Dense, ColumnMajor, Offset, Stepped, Reversed, Broadcast, Mixed];

#[derive(Clone, Debug)]
struct Axis {
    len: usize,
    /// The unused positions on either side.
    margin: usize,
    reversed: bool,
    /// Its place in memory order.
    place: usize,
}

/// One operand's layout.
#[derive(Clone, Debug)]
pub struct Layout {
    /// A broadcast one has length 1 here.
    axes: Vec<Axis>,
    step: usize,
}

impl Layout {
    /// What is `written` is never broadcast.
    pub fn new(kind: Kind, shape: &[usize], written: bool, rng: &mut Rng) -> Self {
        let [columns, offset, stepped, reversed, broadcast] = [ColumnMajor, Offset, Stepped, Reversed, Broadcast]
            .map(|own| kind == own || (kind == Mixed && rng.u8(..4) == 0));
        let mut places: Vec<usize> = (0..shape.len()).collect();
        match kind {
            ColumnMajor => places.reverse(),
            _ if columns => rng.shuffle(&mut places),
            _ => {}
        }
        let surely = rng.usize(..shape.len().max(1));
        let axis = |(n, (&len, place)): (usize, (&usize, usize))| {
            let mut chosen = |wanted: bool| wanted && (n == surely || rng.u8(..3) == 0);
            let len = if chosen(broadcast && !written) { len.min(1) } else { len };
            Axis { len, margin: chosen(offset).into(), reversed: kind == Reversed || chosen(reversed), place }
        };
        let axes = shape.iter().zip(places).enumerate().map(axis).collect();
        Self { axes, step: if stepped { rng.usize(2..6) } else { 1 } }
    }

    /// A buffer of guards, with room for a whole operand before and after the elements.
    pub fn buffer<T: Value>(&self) -> Tensor<T> {
        let mut shape = vec![3; self.axes.len() + 2];
        self.axes.iter().for_each(|axis| shape[1 + axis.place] = axis.len + 2 * axis.margin);
        shape[self.axes.len() + 1] = self.step;
        Tensor::full(shape, T::GUARD)
    }

    /// The elements of such a buffer.
    pub fn select<'a, T>(&self, buffer: &'a mut Tensor<T>) -> TensorViewMut<'a, T, Dyn> {
        let places: Vec<usize> = self.axes.iter().map(|axis| axis.place).collect();
        let mut view = buffer.index_axis_mut(0, 1).into_index_axis(-1, self.step / 2).into_permuted(&places[..]);
        for (n, axis) in self.axes.iter().enumerate() {
            view = view.into_slice_axis(n, axis.margin..axis.margin + axis.len);
            if axis.reversed {
                view = view.into_flip(n);
            }
        }
        view
    }
}
