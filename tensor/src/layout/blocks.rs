//! The order in which to copy any layout to a row-major one, so that both sides stay in cache.

use super::{Dims, Strided};

/// The most bytes in a tile. Its source and its copy fit a first-level cache together.
const TILE_BYTES: usize = 16 << 10;
/// Tiles are cut at multiples of this many elements, to keep cache lines whole.
const GRAIN: usize = 16;
/// A shorter loop costs more to start than to run.
const SHORT: usize = 8;
const CACHE_LINE: usize = 64;

/// An axis of a copy, with its stride on each side.
#[derive(Clone, Copy)]
pub(crate) struct Walk {
    pub len: usize,
    pub from: isize,
    pub to: usize,
}

const SINGLE: Walk = Walk { len: 1, from: 1, to: 1 };

/// Two nested loops of a copy, and the offset that they start at on each side.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub from: isize,
    pub to: usize,
    pub outer: Walk,
    pub inner: Walk,
}

/// Visits blocks that cover each position once. Equal arguments give the same blocks in the same order.
pub(crate) fn for_each_block(source: Strided<'_>, element_size: usize, visit: &mut dyn FnMut(Block)) {
    if source.shape.contains(&0) {
        return;
    }
    let mut dense = 1;
    let walk = |(len, from)| {
        dense *= len;
        Walk { len, from, to: dense / len }
    };
    let mut axes: Dims<Walk> = source.runs().map(walk).collect();
    if axes.len() < 2 || streams(&axes, element_size) {
        nest(&axes, 0, 0, visit);
    } else {
        tile(&mut axes, 0, 0, (TILE_BYTES / element_size.max(1)).max(GRAIN), visit);
    }
}

/// Whether the rows are long, and already run the way that the source is densest.
fn streams(axes: &[Walk], element_size: usize) -> bool {
    let row = axes[0];
    let denser = |other: &Walk| other.from != 0 && other.from.unsigned_abs() < row.from.unsigned_abs();
    row.len >= SHORT && row.len * element_size >= CACHE_LINE && !axes.iter().any(denser)
}

/// Halves the axis that spreads furthest on its denser side, until at most `limit` elements are left.
fn tile(axes: &mut [Walk], from: isize, to: usize, limit: usize, visit: &mut dyn FnMut(Block)) {
    if axes.iter().map(|axis| axis.len).product::<usize>() <= limit {
        // Within a tile the order costs little, so short axes go outside.
        let mut loops = Dims::from(&*axes);
        let fixed = usize::from(loops[0].len >= SHORT);
        loops[fixed..].sort_unstable_by_key(|axis| std::cmp::Reverse(axis.len));
        return nest(&loops, from, to, visit);
    }
    let spread = |axis: Walk| {
        let stride = if axis.from == 0 { axis.to } else { axis.to.min(axis.from.unsigned_abs()) };
        (axis.len - 1) * stride
    };
    let widest = (0..axes.len()).max_by_key(|&axis| spread(axes[axis])).expect("a tile has axes");
    let whole = axes[widest];
    let half = if whole.len > 2 * GRAIN { (whole.len / 2).next_multiple_of(GRAIN) } else { whole.len / 2 };
    axes[widest].len = half;
    tile(axes, from, to, limit, visit);
    axes[widest].len = whole.len - half;
    tile(axes, from + half as isize * whole.from, to + half * whole.to, limit, visit);
    axes[widest] = whole;
}

/// Loops over `axes`, of which the first is innermost.
fn nest(axes: &[Walk], from: isize, to: usize, visit: &mut dyn FnMut(Block)) {
    match *axes {
        [] => visit(Block { from, to, outer: SINGLE, inner: SINGLE }),
        [inner] => visit(Block { from, to, outer: SINGLE, inner }),
        [inner, outer] => visit(Block { from, to, outer, inner }),
        [ref rest @ .., last] => {
            (0..last.len).for_each(|index| nest(rest, from + index as isize * last.from, to + index * last.to, visit));
        }
    }
}
