//! The order in which to copy one layout to another, so that both sides stay in cache.

use super::{Dims, Strided};

/// The most bytes in a tile. Its source and its copy fit a first-level cache together.
pub(crate) const TILE_BYTES: usize = 16 << 10;
/// Tiles are cut at multiples of this many elements, to keep cache lines whole.
const GRAIN: usize = 16;
/// A shorter loop costs more to start than to run.
const SHORT: usize = 8;
const CACHE_LINE: usize = 64;
/// Rows that are a multiple of this many bytes apart share too few cache sets to hold a tile.
pub(crate) const COLLIDING: usize = 512;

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
    pub to: isize,
    pub outer: Walk,
    pub inner: Walk,
}

impl Block {
    /// If the block transposes, two that do so through a dense buffer: the first fills it along the
    /// source's rows, and the second empties it along the target's.
    ///
    /// Rows that lie a power of two apart evict each other from the cache, however small the tile.
    /// This way each is visited once.
    #[inline]
    pub(crate) fn staged(self, element_size: usize) -> Option<[Self; 2]> {
        let Self { outer, inner, .. } = self;
        let transposes = outer.from != 0 && outer.from.unsigned_abs() < inner.from.unsigned_abs();
        let collides = (inner.from.unsigned_abs() * element_size).is_multiple_of(COLLIDING);
        let fits = outer.len >= SHORT && outer.len * inner.len * element_size <= TILE_BYTES;
        (transposes && collides && fits).then_some([
            Self { outer: Walk { to: outer.len, ..inner }, inner: Walk { to: 1, ..outer }, ..self },
            Self { outer: Walk { from: 1, ..outer }, inner: Walk { from: outer.len as isize, ..inner }, ..self },
        ])
    }
}

/// The fewest axes that pair each element of a source with its place in a target.
pub(crate) struct Route {
    from: isize,
    to: isize,
    /// The target's densest comes first, and each moves forwards in it.
    axes: Dims<Walk>,
}

impl Route {
    /// To row-major memory.
    pub(crate) fn dense(source: Strided<'_>) -> Self {
        if source.shape.contains(&0) {
            return Self::empty();
        }
        let mut dense = 1;
        let walk = |(len, from)| {
            dense *= len;
            Walk { len, from, to: dense / len }
        };
        Self { from: 0, to: 0, axes: source.runs().map(walk).collect() }
    }

    /// To the same shape with the strides `target`.
    pub(crate) fn new(source: Strided<'_>, target: &[isize]) -> Self {
        if source.shape.contains(&0) {
            return Self::empty();
        }
        let mut route = Self { from: 0, to: 0, axes: Dims::from([]) };
        for ((len, from), &to) in source.axes().zip(target).filter(|&((len, _), _)| len != 1) {
            if to < 0 {
                route.from += from * (len - 1) as isize;
                route.to += to * (len - 1) as isize;
            }
            route.axes.0.push(Walk { len, from: from * to.signum(), to: to.unsigned_abs() });
        }
        route.axes.sort_unstable_by_key(|axis| axis.to);
        route.axes.0.dedup_by(|outer, inner| {
            let follows = inner.to.checked_mul(inner.len) == Some(outer.to)
                && inner.from.checked_mul(inner.len as isize) == Some(outer.from);
            inner.len *= if follows { outer.len } else { 1 };
            follows
        });
        route
    }

    fn empty() -> Self {
        Self { from: 0, to: 0, axes: Dims::from([Walk { len: 0, ..SINGLE }]) }
    }

    /// Visits blocks that cover each position once. Equal arguments give the same blocks in the same order.
    pub(crate) fn for_each_block(&self, element_size: usize, visit: &mut dyn FnMut(Block)) {
        let Self { from, to, ref axes } = *self;
        if axes.len() < 2 || streams(axes, element_size) {
            nest(axes, from, to, visit);
        } else {
            tile(&mut axes.clone(), from, to, (TILE_BYTES / element_size.max(1)).max(GRAIN), visit);
        }
    }
}

/// Whether the rows are long, and already run the way that the source is densest.
fn streams(axes: &[Walk], element_size: usize) -> bool {
    let row = axes[0];
    let denser = |other: &Walk| other.from != 0 && other.from.unsigned_abs() < row.from.unsigned_abs();
    row.len >= SHORT && row.len * element_size >= CACHE_LINE && !axes.iter().any(denser)
}

/// Halves the axis that spreads furthest on its denser side, until at most `limit` elements are left.
fn tile(axes: &mut [Walk], from: isize, to: isize, limit: usize, visit: &mut dyn FnMut(Block)) {
    if axes.iter().map(|axis| axis.len).product::<usize>() <= limit {
        // Short axes go outside. Of the others, the target's densest and then the source's go inside.
        let mut loops = Dims::from(&*axes);
        let fixed = usize::from(loops[0].len >= SHORT);
        loops[fixed..].sort_unstable_by_key(|axis| (SHORT.saturating_sub(axis.len), axis.from.unsigned_abs()));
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
    tile(axes, from + half as isize * whole.from, to + (half * whole.to) as isize, limit, visit);
    axes[widest] = whole;
}

/// Loops over `axes`, of which the first is innermost.
fn nest(axes: &[Walk], from: isize, to: isize, visit: &mut dyn FnMut(Block)) {
    match *axes {
        [] => visit(Block { from, to, outer: SINGLE, inner: SINGLE }),
        [inner] => visit(Block { from, to, outer: SINGLE, inner }),
        [inner, outer] => visit(Block { from, to, outer, inner }),
        [ref rest @ .., last] => {
            for index in 0..last.len as isize {
                nest(rest, from + index * last.from, to + index * last.to as isize, visit);
            }
        }
    }
}
