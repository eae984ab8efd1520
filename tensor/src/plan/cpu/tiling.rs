//! Cuts a contraction into blocks that stay in cache and tasks for threads, and decides what is packed.
//!
//! Blocks along the reduced axes depend on the sizes alone, so the result does not depend on the threads.

use super::blocking::even;
use super::tile_shapes::MAX_ROWS;
use crate::ir::nest::{Flow, Port};
use crate::plan::arena::{Carver, odd_lines};
use crate::plan::roles::{Roles, Side};
use crate::plan::schedule::Epilogue;
use crate::plan::target::Caches;
use crate::plan::work::Work;

/// The rows that are packed and run at a time.
const PACKED_ROWS: usize = 48;
/// The rows that are run at a time where they are read in place. Prefetching more would crowd out the wide operands.
const COMPACT_ROWS: usize = 12;
/// Rows that are a multiple of this many bytes apart compete for the same sets of the first-level cache.
const ALIASED: isize = 2048;
/// That repays packing them, if they are used by this many tiles.
const ALIASED_TILES: usize = 32;
/// Threads share out the rows of each block if there are this many tiles down it for each.
const JOINT_TILES: usize = 16;
/// They meet twice for each block, and its packing has work for no more than this many.
const JOINT_THREADS: usize = 16;

/// The bytes of a block of the wide operands that is left to the third-level cache.
const WIDEST_BLOCK: usize = 2 << 20;

/// How the wide operands reach the tiles.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Traffic {
    /// They are in cache, or so many rows use each block that fetching it hardly counts.
    Reused,
    /// Fetching them takes much of the time. Smaller blocks leave room for the next to arrive.
    Streamed,
    /// So would packing them. They are read in place, a few long runs at a time.
    Skimmed,
}

impl Traffic {
    /// The bytes of one row along a block of steps, and of a block of the wide operands.
    fn bytes(self, second_level: usize) -> (usize, usize) {
        match self {
            Self::Reused => (2048, second_level),
            Self::Streamed => (1024, second_level / 2),
            Self::Skimmed => (128, second_level / 4),
        }
    }
}

/// Where a tile reads an operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PanelSupply {
    /// Where it lies, but for a partial tile.
    InPlace,
    /// In a copy, which is gathered and converted as it is made.
    Packed,
}

/// One operand's part of a block.
#[derive(Clone, Copy)]
pub(crate) struct Panel {
    pub wide: bool,
    /// The steps in bytes along its side and along the reduced axis, if it is a plain matrix.
    pub strides: Option<(isize, isize)>,
    pub supply: PanelSupply,
    /// Whether it is too large to be in cache.
    pub far: bool,
    /// Where it is packed, and the length in bytes of a packed row.
    pub offset: usize,
    pub pitch: usize,
}

impl Panel {
    #[inline]
    pub fn is_in_place(&self) -> bool {
        self.supply == PanelSupply::InPlace
    }
}

pub(crate) struct Tiling {
    pub roles: Roles,
    pub epilogue: Epilogue,
    /// The number of rows, lanes, steps and batches.
    pub lens: [usize; 4],
    /// The rows and lanes of a whole tile.
    pub tile: (usize, usize),
    /// The rows and lanes of a task, and the steps in a block.
    pub height: usize,
    pub width: usize,
    pub depth: usize,
    /// The rows of a task that are run at a time.
    pub band: usize,
    /// The lanes that are packed side by side.
    pub packed_lanes: usize,
    /// For the rows and the lanes, how many positions are evenly spaced in the destination.
    pub straight: [usize; 2],
    /// Whether the destination is too large to be in cache.
    pub far_totals: bool,
    pub panels: Vec<Panel>,
    /// The scratch memory of one thread.
    pub bytes: usize,
    /// That of the wide operands, if the threads take on each block together. There is then one task for each strip.
    pub joint_bytes: Option<usize>,
}

impl Tiling {
    /// `is_worth_sharing` says whether that many of the nest's positions are work enough for all the threads.
    pub(super) fn new(
        caches: Caches,
        Work { nest, epilogue, .. }: &Work,
        roles: Roles,
        tile: (usize, usize),
        threads: usize,
        is_worth_sharing: impl Fn(usize) -> bool,
    ) -> Self {
        let lens = [Side::Rows, Side::Lanes, Side::Steps, Side::Batch].map(|side| roles.len(nest, side));
        let ([rows, lanes, steps, batches], (tile_rows, tile_lanes)) = (lens, tile);
        let sources =
            || nest.ports[..nest.ports.len() - 1].iter().zip(0..).map(|(port, n)| (port, roles.wide >> n & 1 == 1));
        let side = |wide: bool| sources().filter(move |source| source.1 == wide).map(|source| source.0);
        let [narrow_size, wide_size] = [false, true].map(|wide| side(wide).map(Port::value_size).sum::<usize>().max(1));

        let is_dense = |port: &Port| {
            port.edges.is_empty()
                && port.widen.is_none()
                && roles.axes(nest, Side::Lanes)[0].steps[port.form] == port.size as isize
        };
        let traffic = match () {
            () if rows > 256 || lanes.saturating_mul(steps).saturating_mul(wide_size) <= caches.second => {
                Traffic::Reused
            }
            () if rows <= 4 * tile_rows && side(true).chain([nest.destination()]).all(is_dense) => Traffic::Skimmed,
            () => Traffic::Streamed,
        };
        let (mut step_bytes, mut wide_bytes) = traffic.bytes(caches.second);
        // The third-level cache keeps up with a tile that reads one line a step. Wider blocks mean fewer passes.
        if traffic == Traffic::Reused && tile_lanes * wide_size <= 64 {
            wide_bytes = WIDEST_BLOCK;
        }
        // With one tile across, no row is used twice, so it need not stay in cache. Long runs arrive faster.
        if lanes <= tile_lanes / 2 && rows > 256 {
            step_bytes = 4096;
        }
        let depth = even(steps, (step_bytes / narrow_size.min(4)).min(4 * step_bytes / wide_size).max(32), 1);
        let widest = (wide_bytes / wide_size / depth).min(64 * tile_lanes / roles.wide.count_ones() as usize);
        // Each strip is a pass over the rows, which costs little if they are in cache.
        let is_cached = rows.saturating_mul(steps).saturating_mul(narrow_size) <= caches.second;
        let least_bytes = if is_cached { 128 } else { 2048 };
        let narrowest = if traffic == Traffic::Reused { least_bytes / wide_size } else { lanes };
        let widest = even(lanes, widest, tile_lanes);
        // Tasks of a few rows each keep every thread busy to the end, and nothing is packed twice.
        let joint = (2..=JOINT_THREADS).contains(&threads)
            && traffic == Traffic::Reused
            && batches < 4 * threads
            && rows >= JOINT_TILES * tile_rows * threads
            && is_worth_sharing(rows * widest.min(lanes) * depth);
        let (height, width) = tasks(lens, tile, [narrowest, widest], if joint { 1 } else { threads });

        let panel = if roles.axes(nest, Side::Lanes).len() > 1 { width } else { tile_lanes };
        let (mut private, mut common, mut has_compact_rows) = (Carver::default(), Carver::default(), true);
        let operand = |(port, wide): (&Port, bool)| {
            let (size, own) = (port.value_size(), if wide { Side::Lanes } else { Side::Rows });
            let strides = match (roles.axes(nest, own), roles.axes(nest, Side::Steps)) {
                ([side], [step]) if port.edges.is_empty() && port.flow == Flow::Read => {
                    Some((side.steps[port.form], step.steps[port.form]))
                }
                _ => None,
            };
            let in_place = strides.filter(|_| port.widen.is_none()).is_some_and(|(along, down)| {
                let compact = down.unsigned_abs().saturating_mul(depth) <= caches.first;
                let is_brief = traffic == Traffic::Skimmed || rows <= 2 * tile_rows;
                if wide { along == size as isize && (compact || is_brief) } else { compact }
            });
            has_compact_rows &= wide || in_place;
            let is_aliased = !wide && strides.is_some_and(|(along, _)| along != 0 && along % ALIASED == 0);
            let in_place = in_place && !(is_aliased && width >= ALIASED_TILES * tile_lanes);
            let far = [roles.len(nest, own), steps, batches].into_iter().fold(port.size, usize::saturating_mul)
                > caches.second
                && strides.is_some_and(|(along, down)| along != 0 && down != 0)
                && !(wide && traffic == Traffic::Reused);
            let pitch = match wide {
                true if panel == tile_lanes => panel * size,
                _ => odd_lines(if wide { panel } else { depth } * size),
            };
            let lines = if wide { depth * width.div_ceil(panel) } else { height.min(PACKED_ROWS) + MAX_ROWS };
            let carver = if wide && joint { &mut common } else { &mut private };
            let supply = if in_place { PanelSupply::InPlace } else { PanelSupply::Packed };
            Panel { wide, strides, supply, far, offset: carver.take(pitch * lines), pitch }
        };
        let panels = sources().map(operand).collect();
        let band = if has_compact_rows && traffic == Traffic::Reused { COMPACT_ROWS } else { PACKED_ROWS };
        let straight = [Side::Rows, Side::Lanes].map(|side| roles.straight(nest, side, nest.destination()));
        let far_totals = rows * lanes * batches * nest.destination().size > caches.second;
        let (bytes, joint_bytes) = (private.bytes, joint.then_some(common.bytes));
        let (epilogue, packed_lanes) = (*epilogue, panel);
        Self {
            roles,
            epilogue,
            lens,
            tile,
            height,
            width,
            depth,
            band,
            packed_lanes,
            straight,
            far_totals,
            panels,
            bytes,
            joint_bytes,
        }
    }
}

/// The rows and lanes of a task, so that the threads get equal shares. It has at most `width` lanes.
/// Cores are not equally fast, so each gets several strips if those have about the `narrowest` lanes or more.
fn tasks(
    [rows, lanes, _, batches]: [usize; 4],
    (tile_rows, tile_lanes): (usize, usize),
    [narrowest, mut width]: [usize; 2],
    threads: usize,
) -> (usize, usize) {
    if threads > 1 && batches < 4 * threads && lanes >= rows / 4 {
        width = width.min((lanes / (4 * threads)).max(narrowest).max(tile_lanes));
        width = lanes.div_ceil(lanes.div_ceil(width).next_multiple_of(threads)).next_multiple_of(tile_lanes);
    }
    let strips = lanes.div_ceil(width);
    let is_even = (strips * batches).is_multiple_of(threads) || strips * batches >= 8 * threads;
    let bands = if is_even { 1 } else { (2 * threads).div_ceil(batches).div_ceil(strips).next_multiple_of(threads) };
    (rows.div_ceil(bands).next_multiple_of(tile_rows), width)
}
