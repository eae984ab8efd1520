//! Chooses the shape of a nest's blocks, so that the operands that have to be copied stay in cache.

use crate::ir::nest::{Flow, Nest, Port};
use crate::plan::arena::{Carver, STACK, odd_lines};
use crate::plan::target::Caches;

/// Rows shorter than this are run end to end, as one long row.
pub(crate) const SHORT: usize = 48;
/// Where one value stands for a whole row, a body takes the row in pieces, so that few copies of the value serve. A piece
/// of the narrowest port has this many bytes, which is a turn of an unrolled loop.
const PIECE: usize = 256;
/// The most such copies that are held for one port.
const REPEATS: usize = 1024;
/// The most positions in a block: enough to hide the cost of starting one.
pub(crate) const BLOCK: usize = 1 << 14;
/// The scratch memory of a block with transposed operands. Their long runs from main memory matter more than the cache.
const TRANSPOSING: usize = STACK - (32 << 10);
/// How many times that may be taken from the heap.
const WIDENING: usize = 10;

/// The longest row whose gather is turned into shuffles, and the rows that are shuffled together.
pub(crate) const MOST_SHUFFLED: usize = 4096;
pub(crate) const SHUFFLED_ROWS: usize = 4;

/// How a nest's first two axes are cut into blocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blocking {
    pub cols: usize,
    pub rows: usize,
    /// Whether a block's rows follow each other without gaps.
    pub flat: bool,
    /// Whether some operand is denser down the block than along it.
    pub transposing: bool,
    /// The positions in a piece, if rows may be run in those.
    pub piece: Option<usize>,
}

/// Whether a port is denser along axis `down` than along the first, where it is not dense.
pub(crate) fn crosses(nest: &Nest, port: &Port, down: usize) -> bool {
    let [along, down] = [0, down].map(|axis| nest.pace(port, &nest.axes[axis]).unsigned_abs());
    port.flow != Flow::Index && down != 0 && down < along && along > port.size
}

/// Whether a port might have to be copied.
pub(crate) fn is_staged(nest: &Nest, port: &Port, flat: bool) -> bool {
    let [along, down] = [&nest.axes[0], &nest.axes[1]];
    let size = port.size as isize;
    let dense = (along.len == 1 || along.steps[port.form] == size)
        && (!flat || down.len == 1 || down.steps[port.form] == size.wrapping_mul(along.len as isize));
    port.flow != Flow::Fixed && !(dense && port.edges.is_empty() && is_lendable(port))
}

/// Whether a port has one value for each row, which is found in place.
pub(crate) fn is_repeated(nest: &Nest, port: &Port) -> bool {
    port.flow == Flow::Read && port.edges.is_empty() && port.widen.is_none() && nest.axes[0].steps[port.form] == 0
}

/// Whether a port gathers along the first axis, by the same subscripts in each of enough rows to repay turning them into
/// shuffles.
pub(crate) fn is_shuffled(nest: &Nest, port: &Port) -> bool {
    let (along, others) = nest.axes.split_first().expect("a block has two axes");
    let mut edges = nest.edges_of(port).iter().filter(|edge| along.steps[edge.form] != 0);
    edges.clone().any(|edge| edge.table.is_some())
        && edges.all(|edge| others.iter().all(|axis| axis.steps[edge.form] == 0))
        && (8..=MOST_SHUFFLED).contains(&along.len)
        && nest.volume() / along.len >= 4 * SHUFFLED_ROWS
        && (port.widen.is_none() && port.size <= 8)
}

pub(crate) fn is_lendable(port: &Port) -> bool {
    port.widen.is_none() && port.flow != Flow::Index
}

impl Blocking {
    /// `sink` is the size of a value that is kept in scratch memory for each position, if any.
    /// Rows of under `flat_below` positions are run end to end; it is 0 if there is no body to run.
    /// A block has at most `limit` positions.
    pub fn new(caches: Caches, nest: &Nest, ports: &[Port], sink: usize, flat_below: usize, limit: usize) -> Self {
        let (width, height) = (nest.axes[0].len, nest.axes[1].len);
        let shuffles = ports.iter().any(|port| is_shuffled(nest, port));
        let flat_below = if shuffles { flat_below.saturating_mul(2) } else { flat_below };
        let (flat, mut bytes, mut transposing) = (width < flat_below, sink, false);
        let sizes = ports.iter().map(Port::value_size).chain([sink]).filter(|&size| size > 0);
        let piece = PIECE / sizes.fold(4, usize::min);
        let in_pieces = flat_below > 0 && !flat && width >= 2 * piece && ports.iter().all(|port| port.guard.is_none());
        let piece = in_pieces.then_some(piece);
        let mut padding = 0;
        for port in ports.iter().filter(|port| is_staged(nest, port, flat) && !(in_pieces && is_repeated(nest, port))) {
            bytes += port.value_size();
            padding += 128;
            transposing |= height > 1 && crosses(nest, port, 1) && !is_shuffled(nest, port);
        }
        let square = transposing && !flat && height > 8;
        // The copies leave three eighths of the first-level cache to what passes through it.
        let budget = if square { TRANSPOSING } else { caches.first / 8 * 5 };
        let area = budget.checked_div(bytes).map_or(limit, |area| area.clamp(2 * SHORT, limit));
        // Each staged row is padded by up to two cache lines, and the block still has to fit the stack.
        let tallest = |cols: usize| if square { (STACK / (cols * bytes + padding)).max(1) } else { height };
        if width.saturating_mul(height) <= area && height <= tallest(width) {
            return Self { cols: width, rows: height, flat, transposing, piece };
        }
        let most = match (square, transposing) {
            _ if flat => width,
            (true, _) => (2 * area.isqrt()).max(area / height) / 16 * 16,
            (_, true) => (area / height).max(64) / 16 * 16,
            _ if shuffles => (area / SHUFFLED_ROWS).max(16) / 16 * 16,
            _ => area / 16 * 16,
        };
        let cols = if most < width { width.div_ceil(width.div_ceil(most)).next_multiple_of(16) } else { width };
        let rows = match (area / cols).min(tallest(cols)).clamp(1, height) {
            _ if transposing && !square && !flat => height,
            rows if rows > 16 && rows < height => rows / 16 * 16,
            rows => rows,
        };
        Self { cols, rows, flat, transposing, piece }
    }

    /// Widens square blocks beyond what the stack holds, to at most `limit` positions. The operands that are not
    /// transposed then arrive from main memory in long runs too.
    pub fn widened(self, nest: &Nest, limit: usize) -> Self {
        let (width, height, area) = (nest.axes[0].len, nest.axes[1].len, self.cols * self.rows);
        if !self.transposing || self.flat || self.rows < 32 || self.cols == width || limit <= area {
            return self;
        }
        // With a power of two, the transposed runs start and end where cache lines do.
        let rows = if self.rows < height { 1 << self.rows.ilog2() } else { height };
        Self { cols: even(width, limit.min(WIDENING * area) / rows, 16).min(width), rows, ..self }
    }

    /// The rows and the columns of a repeated port that are held at once. If those are all the rows, they may serve the
    /// next block too.
    pub fn repeats(self) -> (usize, usize) {
        self.piece.map_or((0, 0), |piece| (self.rows.min(REPEATS / piece), piece))
    }

    /// The distance between staged rows. Transposing writes down a column, which must not stay in one cache set.
    pub fn pitch(self, cols: usize, size: usize) -> usize {
        match if self.flat { cols } else { self.cols } * size {
            bytes if self.flat || self.rows == 1 => bytes,
            bytes if self.transposing => odd_lines(bytes),
            bytes if cols < SHORT => bytes,
            bytes => bytes.next_multiple_of(64),
        }
    }
}

/// The length of each of the fewest equal blocks of at most `most` that cover `len`, as a multiple of `unit`.
pub(crate) fn even(len: usize, most: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil((most / unit).max(1) * unit)).next_multiple_of(unit)
}

/// The `n`th of `count` nearly equal parts of `0..len`.
pub(crate) fn part(len: usize, count: usize, n: usize) -> std::ops::Range<usize> {
    let start = |n: usize| n * (len / count) + n.min(len % count);
    start(n)..start(n + 1)
}

/// The blocks of an arranged nest, as tasks in order. Where each is a whole plane, and small, a task is several
/// *layers* of them along the third axis.
#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    pub blocking: Blocking,
    /// The tasks along each of the first three axes, and in all.
    pub counts: [usize; 3],
    pub count: usize,
    /// The most layers in a task.
    pub layers: usize,
}

impl Blocks {
    /// A task of several blocks has at most `limit` positions.
    pub fn new(nest: &Nest, blocking: Blocking, limit: usize) -> Self {
        let [across, down] = [nest.axes[0].len.div_ceil(blocking.cols), nest.axes[1].len.div_ceil(blocking.rows)];
        let is_plane = across * down == 1 && nest.edges.is_empty();
        let layers = if is_plane { (limit / (blocking.cols * blocking.rows)).max(1) } else { 1 };
        let counts = [across, down, nest.axes.get(2).map_or(1, |axis| axis.len.div_ceil(layers))];
        let count = nest.axes.iter().skip(3).map(|axis| axis.len).chain(counts).product();
        Self { blocking, counts, count, layers }
    }
}

/// A port's place in a block's scratch memory.
#[derive(Clone, Copy)]
pub(crate) struct StagedPort {
    pub offset: usize,
    /// Whether it holds a piece's copies of the one value that a row has.
    pub repeated: bool,
    pub shuffled: bool,
}

/// How the first ports of a nest are presented to a loop as dense rows.
pub(crate) struct Staging {
    pub blocking: Blocking,
    pub ports: Vec<StagedPort>,
    /// Where the guarded loads that are outside at each position are noted, one bit each.
    pub misses: Option<usize>,
    /// Whether the last port is constant along each row, and is wanted as one value for the row.
    pub scaled: bool,
    /// Whether the pieces of a block prefetch the next. The processor does not follow a few planes that are run by turns.
    pub prefetches: bool,
}

impl Staging {
    pub fn new(nest: &Nest, ports: &[Port], blocking: Blocking, scaled: bool, carver: &mut Carver) -> Self {
        let Blocking { cols, rows, flat, .. } = blocking;
        let place = |(n, port): (usize, &Port)| {
            let repeated = blocking.piece.is_some() && is_repeated(nest, port);
            let bytes = match port.value_size() {
                size if scaled && n + 1 == ports.len() => size * rows,
                size if repeated => size * blocking.repeats().0 * blocking.repeats().1,
                size if is_staged(nest, port, flat) => blocking.pitch(cols, size) * rows,
                _ => 0,
            };
            StagedPort {
                offset: carver.take(bytes),
                repeated,
                shuffled: port.flow == Flow::Read && is_shuffled(nest, port),
            }
        };
        let places = ports.iter().enumerate().map(place).collect();
        let misses = ports.iter().any(|port| port.guard.is_some()).then(|| carver.take(cols * rows * size_of::<u32>()));
        Self { blocking, ports: places, misses, scaled, prefetches: false }
    }
}
