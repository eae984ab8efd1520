//! How whole vectors are made of elements at listed offsets.
//!
//! Most vectors come from a few *windows*, each a vector of memory. Only the elements that are wanted are loaded from a
//! window, so it may reach beyond its operand.

/// The offset of an element that `pad` leaves outside.
pub(crate) const PADDED: isize = isize::MIN + 1;
/// The bytes that a shuffle moves as one.
pub(crate) const WORD: usize = 4;
/// The most windows of a vector, and the most elements.
const WINDOWS: usize = 8;
const LANES: usize = 16;
/// The most values that are added in order, for one element.
const TERMS: usize = 32;

/// The elements that one shuffle gives, if vectors have that many bytes.
pub(crate) fn lanes(vector: usize, size: usize) -> usize {
    if vector >= 32 && size >= WORD { vector / size } else { LANES }
}

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only x86-64 runs shuffles"))]
pub(crate) struct Window {
    pub offset: i32,
    /// The words that are loaded, and those of the result that come from them, as bits.
    pub loaded: u16,
    pub chosen: u16,
}

/// How one vector of a row is made.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(crate) struct Shuffle {
    /// The place of each word in its window.
    pub places: [u8; LANES],
    pub windows: [Window; WINDOWS],
    /// The number of those, unless the elements have to be taken one at a time.
    pub count: Option<u8>,
    /// Whether they are floats that are added to the row.
    pub adds: bool,
    /// For a vector's first shuffle: how many make that vector, and whether they all have windows.
    pub terms: u8,
    pub is_local: bool,
    /// The first of the row's columns that it makes, and how many.
    pub col: u32,
    pub len: u32,
    /// The byte offset of each element, or else [`ABSENT`](Self::ABSENT).
    pub offsets: [i32; LANES],
}

impl Shuffle {
    pub const ABSENT: i32 = i32::MAX;

    /// That of the elements at some offsets, which fit a vector of that many bytes, unless one is too far away.
    pub fn new(vector: usize, size: usize, own: &[isize], col: usize, adds: bool) -> Option<Self> {
        let mut offsets = [Self::ABSENT; LANES];
        for (narrow, &offset) in offsets.iter_mut().zip(own).filter(|own| *own.1 != PADDED) {
            *narrow = (offset.unsigned_abs() < 1 << 29).then_some(offset as i32)?;
        }
        let (places, windows, col, len) = ([0; LANES], Default::default(), col as u32, own.len() as u32);
        let mut shuffle = Self { places, windows, count: None, adds, terms: 1, is_local: false, col, len, offsets };
        if vector < 32 || size < WORD {
            return Some(shuffle);
        }
        let shift = (size / WORD).ilog2();
        let mut left: [i32; LANES] =
            std::array::from_fn(|n| offsets[n >> shift].saturating_add((n % (1 << shift) * WORD) as i32));
        for count in 0..=WINDOWS {
            let offset = left.iter().copied().fold(Self::ABSENT, i32::min);
            if offset == Self::ABSENT || count == WINDOWS {
                shuffle.count = (offset == Self::ABSENT).then_some(count as u8);
                shuffle.is_local = shuffle.count.is_some();
                break;
            }
            let (mut loaded, mut chosen) = (0, 0);
            for (n, own) in left.iter_mut().enumerate() {
                let place = own.abs_diff(offset) / WORD as u32;
                if place < (vector / WORD) as u32 {
                    (loaded, chosen) = (loaded | 1 << place, chosen | 1 << n);
                    (shuffle.places[n], *own) = (place as u8, Self::ABSENT);
                }
            }
            shuffle.windows[count] = Window { offset, loaded, chosen };
        }
        Some(shuffle)
    }
}

/// The shuffles that make a dense row of `len` elements.
#[derive(Debug)]
pub(crate) struct Shuffles {
    pub all: Vec<Shuffle>,
    pub len: usize,
    /// For a row of sums, the offset of the element that the first is for, and the most terms in one.
    pub first: isize,
    pub terms: usize,
}

impl Shuffles {
    /// Those that copy the elements at some offsets.
    pub fn gathering(vector: usize, size: usize, offsets: &[isize]) -> Option<Self> {
        let vectors = offsets.chunks(lanes(vector, size)).zip((0..).step_by(lanes(vector, size)));
        let all = vectors.map(|(own, col)| Shuffle::new(vector, size, own, col, false)).collect::<Option<_>>()?;
        Some(Self { all, len: offsets.len(), first: 0, terms: 1 })
    }

    /// Those that add up the values of a dense row, given the offset of the element that each is for. There are none if
    /// the elements leave a gap, or if too many values meet.
    pub fn adding(vector: usize, size: usize, offsets: &[isize]) -> Option<Self> {
        let present = || offsets.iter().copied().enumerate().filter(|own| own.1 != PADDED);
        let (first, last) = (present().map(|own| own.1).min()?, present().map(|own| own.1).max()?);
        let (shift, lanes) = (size.ilog2(), lanes(vector, size));
        let len = Some((last.abs_diff(first) >> shift) + 1).filter(|&len| len <= offsets.len())?;
        // Each element has a chain of its values, in order.
        let (mut heads, mut links) = (vec![PADDED; len], vec![PADDED; offsets.len()]);
        for (col, offset) in present().rev() {
            links[col] = std::mem::replace(&mut heads[offset.abs_diff(first) >> shift], (col << shift) as isize);
        }
        (!heads.contains(&PADDED)).then_some(())?;
        let mut own = Self { all: Vec::new(), len, first, terms: 0 };
        for (heads, col) in heads.chunks_mut(lanes).zip((0..).step_by(lanes)) {
            let mut terms = 0;
            while heads.iter().any(|&head| head != PADDED) {
                own.all.push(Shuffle::new(vector, size, heads, col, terms > 0)?);
                heads
                    .iter_mut()
                    .filter(|head| **head != PADDED)
                    .for_each(|head| *head = links[*head as usize >> shift]);
                terms = Some(terms + 1).filter(|&terms| terms <= TERMS)?;
            }
            let start = own.all.len() - terms;
            (own.all[start].terms, own.all[start].is_local) =
                (terms as u8, own.all[start..].iter().all(|own| own.is_local));
            own.terms = own.terms.max(terms);
        }
        Some(own)
    }

    /// Whether few vectors are made an element at a time.
    pub fn are_local(&self) -> bool {
        self.all.iter().filter(|own| own.count.is_none()).count() <= self.all.len() / 8
    }
}
