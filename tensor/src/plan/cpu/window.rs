//! Finds a window that slides over one factor of a sum of products, and cuts that factor into *slabs*.
//!
//! A convolution has *positions*, where its windows are, and *taps* within a window. A slab has a dense plane of
//! positions for each tap, with boundaries and strides resolved. The taps along one axis read the same rows
//! of positions, only shifted, so they share a plane: a 3×3 window is copied three times and not nine.
//!
//! A convolution sums over the taps, and the gradient of its weights, a correlation, over the positions. This is im2col,
//! a cache-sized part at a time.

use std::iter::once;
use std::ops::Range;

use crate::base::Few;
use crate::ir::conditions::gcd;
use crate::ir::nest::{Axis, Nest, Port};
use crate::plan::arena::odd_lines;
use crate::plan::interior::SHORTEST;
use crate::plan::roles::{Roles, Side};
use crate::plan::target::{Caches, Target};

/// The fewest positions in a slab, which fill a vector, and the most that are worth having.
const AREAS: Range<usize> = 16..8192;
/// The positions in the widest tile.
const TILE: usize = 64;
/// The most products that are added in order.
const MOST_TAPS: usize = 4096;
/// With more rows than this, copying the whole window for them costs little, and ordinary tiles do better.
const MOST_ROWS: usize = 128;
/// The same for dot products over positions, which are slower than tiles.
const MOST_CORRELATED: usize = 32;
/// The most results that it has for a group. Each of its tasks keeps a copy of them.
const MOST_TOTALS: usize = 1 << 16;

/// Moving on by `period` taps reaches the elements that are `shift` rows of positions away.
/// There are more taps than that, and the shift is not zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slide {
    pub period: usize,
    pub shift: isize,
}

impl Slide {
    /// How a port's elements repeat along two axes, if they do.
    #[inline]
    fn between(nest: &Nest, port: &Port, down: &Axis, tap: &Axis) -> Option<Self> {
        // Every plain product comes this way, and leaves here.
        let [along, within] = [down, tap].map(|axis| axis.steps[port.form].unsigned_abs());
        let interleaves = along < within.saturating_mul(tap.len) && within < along.saturating_mul(down.len);
        if port.edges.is_empty() && !interleaves {
            return None;
        }
        let forms = once(port.form).chain(nest.edges_of(port).iter().map(|edge| edge.form));
        let mut steps = forms.map(|form| (down.steps[form] as i128, tap.steps[form] as i128));
        let (along, within) = steps.clone().find(|&(along, _)| along != 0)?;
        let unit = gcd(along.abs(), within.abs()) * along.signum();
        let (period, shift) = (along / unit, within / unit);
        let repeats = period < tap.len as i128 && (1..down.len as i128).contains(&shift.abs());
        (repeats && steps.all(|(a, b)| a * within == b * along))
            .then_some(Self { period: period as usize, shift: shift as isize })
    }

    /// How many rows the taps that share a plane with `tap`, and come after it, reach beyond it.
    pub fn reach(self, tap: usize, taps: usize) -> usize {
        (taps - 1 - tap) / self.period * self.shift.unsigned_abs()
    }
}

/// Whether a port's elements repeat along a kept axis and a reduced one.
pub(super) fn slides_along(nest: &Nest, port: &Port, kept: &Axis) -> bool {
    !kept.is_reduced()
        && nest.axes.iter().any(|own| own.is_reduced() && Slide::between(nest, port, kept, own).is_some())
}

pub(super) fn slides(nest: &Nest, port: &Port) -> bool {
    nest.axes.iter().any(|axis| slides_along(nest, port, axis))
}

/// How a nest whose second port is the windowed factor is cut into slabs.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    pub(crate) roles: Roles,
    /// The side of the positions. A plane covers its first `rank` axes, and the window slides down the last of those.
    pub(crate) positions: Side,
    /// The side of the taps. Those along its last axis share planes.
    pub(crate) taps: Side,
    pub(crate) rank: usize,
    pub(crate) slide: Slide,
    /// The number of slabs across the first axis of a plane that has two, and down its last.
    pub(crate) counts: [usize; 2],
    /// The fewest rows that a slab may have.
    lowest: usize,
    /// The most positions in a slab.
    pub(crate) area: usize,
    /// The number of planes in one, and the size of each.
    pub(crate) planes: usize,
    pub(crate) pitch: usize,
    /// Whether a sum over positions has register tiles, whose lanes are the other factor's rows. That needs whole
    /// vectors of those, and an even number of planes for each tap that shares them. Otherwise it takes dot products.
    pub(crate) has_tiles: bool,
    /// The axes of the taps in the order that they are summed, and each tap's place in that order.
    pub(crate) summed: Vec<Axis>,
    pub(crate) places: Vec<u32>,
}

impl Window {
    /// Arranges a product of two factors around its window, if it has one that is worth it.
    /// Otherwise the nest means the same, but its factors and axes may have changed places.
    pub(crate) fn find(Target { level, caches, .. }: Target, nest: &mut Nest) -> Option<Self> {
        let port = nest.ports[..2].iter().position(|port| slides(nest, port))?;
        if nest.ports.iter().any(|port| port.guard.is_some()) {
            return None;
        }
        nest.ports.swap(port, 1);
        let roles = Roles::assign(nest, 0b10);
        [(Side::Lanes, Side::Steps), (Side::Steps, Side::Lanes)].into_iter().find_map(|(positions, taps)| {
            let mut window = Self::arrange(caches, nest, &roles, positions, taps)?;
            window.has_tiles = positions == Side::Steps
                && (roles.len(nest, Side::Rows) * nest.destination().size).is_multiple_of(level.registers().0)
                && (window.planes / window.slide.period).is_multiple_of(2);
            window.pays(nest).then(|| window.in_order(nest))
        })
    }

    /// Sums the taps in the order of their weights, which can then be read where they lie, or copied in long runs.
    fn in_order(mut self, nest: &Nest) -> Self {
        let (axes, weights) = (self.roles.axes(nest, self.taps), &nest.ports[0]);
        let mut order = Vec::from_iter(0..axes.len());
        if self.taps == Side::Steps {
            // Along an axis that the weights are padded on, they come in short pieces.
            let is_padded = |axis: &Axis| nest.edges_of(weights).iter().any(|edge| axis.steps[edge.form] != 0);
            order.sort_few_by_key(|&own| (is_padded(&axes[own]), nest.pace(weights, &axes[own]).unsigned_abs()));
        }
        self.places = (0..axes.len()).fold(vec![0], |inner, axis| {
            let step: usize = order.iter().take_while(|&&own| own != axis).map(|&own| axes[own].len).product();
            (0..axes[axis].len).flat_map(|n| inner.iter().map(move |own| own + (n * step) as u32)).collect()
        });
        for axis in order.into_iter().map(|own| &axes[own]) {
            let mut forms = once(weights.form).chain(nest.edges_of(weights).iter().map(|edge| edge.form));
            match self.summed.last_mut() {
                Some(own)
                    if forms.all(|form| own.steps[form].checked_mul(own.len as isize) == Some(axis.steps[form])) =>
                {
                    own.len *= axis.len
                }
                _ => self.summed.push(axis.clone()),
            }
        }
        self
    }

    /// The bytes between the rows of a convolution's weights, if they are dense rows already.
    pub(crate) fn weights_in_place(&self, nest: &Nest) -> Option<isize> {
        let (port, [taps], [rows]) = (&nest.ports[0], &self.summed[..], self.roles.axes(nest, Side::Rows)) else {
            return None;
        };
        (port.edges.is_empty() && port.widen.is_none() && taps.steps[port.form] == port.size as isize)
            .then_some(rows.steps[port.form])
    }

    /// Whether slabs beat both ordinary tiles, which copy the whole window, and dot products, which copy none of
    /// the inside of a wide image.
    fn pays(&self, nest: &Nest) -> bool {
        let [rows, taps] = [Side::Rows, self.taps].map(|side| self.roles.len(nest, side));
        let along = &self.roles.axes(nest, self.positions)[0];
        let is_in_place = along.len >= SHORTEST[0] && nest.pace(&nest.ports[1], along) == nest.ports[1].size as isize;
        match self.positions {
            _ if along.len < 4 || (self.area < TILE && rows > 4) => false,
            Side::Lanes if taps > MOST_TAPS => false,
            Side::Lanes if rows == 1 && self.rank == 1 => taps >= 8 && self.area >= 4 * TILE,
            Side::Lanes if rows == 1 => !is_in_place,
            Side::Lanes => rows <= MOST_ROWS,
            _ if rows.saturating_mul(taps) > MOST_TOTALS => false,
            _ if rows == 1 => self.rank == 2,
            _ if self.has_tiles => rows <= MOST_ROWS,
            _ => rows.min(taps / 2) <= MOST_CORRELATED && (self.area >= 3 * TILE || rows <= 4),
        }
    }

    fn arrange(caches: Caches, nest: &mut Nest, roles: &Roles, positions: Side, taps: Side) -> Option<Self> {
        let (plane, window, size) = (roles.range(positions), roles.range(taps), nest.destination().size);
        for to in plane.clone().take(2) {
            nest.bring((to..plane.end).min_by_key(|&axis| nest.spread(&nest.axes[axis])), to, false);
        }
        let image = &nest.ports[if positions == Side::Lanes { 2 } else { 0 }];
        if nest.pace(image, &nest.axes[plane.start]).unsigned_abs() > size {
            return None;
        }
        let (rank, tap, slide) = (1..=plane.len().min(2)).rev().find_map(|rank| {
            let slide = |tap| Slide::between(nest, &nest.ports[1], &nest.axes[plane.start + rank - 1], &nest.axes[tap]);
            let slides = window.clone().filter_map(|tap| Some((rank, tap, slide(tap)?)));
            slides.max_by_key(|&(_, tap, slide)| nest.axes[tap].len / slide.period)
        })?;
        (tap + 1..window.end).for_each(|later| nest.bring(Some(later), later - 1, false));
        // Planes that meet the same boundaries are copied together.
        let is_plain =
            |&axis: &usize| nest.edges_of(&nest.ports[1]).iter().all(|edge| nest.axes[axis].steps[edge.form] == 0);
        let plain = (window.start..window.end - 1).filter(is_plain).max_by_key(|&axis| nest.axes[axis].len);
        nest.bring(plain.or(Some(window.start)), window.start, false);

        let (width, len) =
            (if rank == 2 { nest.axes[plane.start].len } else { 1 }, nest.axes[plane.start + rank - 1].len);
        let shared = nest.axes[window.end - 1].len;
        let (planes, halo) = (roles.len(nest, taps) / shared * slide.period, slide.reach(0, shared));
        // A slab is narrowed until its halo is a small part of it.
        let room = caches.second / size / planes;
        let strips = width.div_ceil((room.min(AREAS.end) / halo / 4).max(TILE));
        let cols = width.div_ceil(strips);
        let height = (room / cols).checked_sub(halo)?.min((AREAS.end / cols).max(4 * halo));
        // With fewer rows than the shift, a plane would have rows that no position reads.
        let lowest = AREAS.start.div_ceil(width / strips).max(slide.shift.unsigned_abs());
        let bands = len.div_ceil(height.max(1));
        let tallest = len.div_ceil(bands);
        let pitch = odd_lines((tallest + halo) * cols * size);
        (len / bands >= lowest && height >= halo.min(len)).then(|| Self {
            roles: roles.clone(),
            positions,
            taps,
            rank,
            slide,
            counts: [strips, bands],
            lowest,
            area: tallest * cols,
            planes,
            pitch,
            has_tiles: false,
            summed: Vec::new(),
            places: Vec::new(),
        })
    }

    /// The number of groups, each of which has its own weights, and of slabs in each.
    pub(crate) fn len(&self, nest: &Nest) -> [usize; 2] {
        let images = self.roles.axes(nest, self.positions)[self.rank..].iter().map(|axis| axis.len);
        [self.roles.len(nest, Side::Batch), images.chain(self.counts).product()]
    }

    /// Makes the slabs lower, if that is needed to have `wanted` in all.
    pub(crate) fn split(&mut self, nest: &Nest, wanted: usize) {
        let down = &self.roles.axes(nest, self.positions)[self.rank - 1];
        let columns = self.len(nest).into_iter().product::<usize>() / self.counts[1];
        self.counts[1] = self.counts[1].max(wanted.div_ceil(columns).min(down.len / self.lowest));
    }
}
