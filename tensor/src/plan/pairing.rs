//! The order in which to contract three or more factors, two at a time.
//!
//! Regrouping can take a product out of range that was finite as it was written. So factors are taken from left to
//! right; failing that, each stays beside its neighbours; and they are moved only if that saves much more.

use smallvec::SmallVec;

/// Sets of axes, as bits.
pub(crate) type AxisSet = u64;

/// Past this many factors the search for the cheapest order is greedy.
const EXHAUSTIVE: usize = 8;
/// An order that is nearer to the written one is kept if it costs at most twice the least, and this much more.
pub(super) const NEGLIGIBLE: f64 = 65536.0;

/// Which sets of factors may be multiplied together.
#[derive(Clone, Copy)]
enum Freedom {
    /// Those from the first on, and the next.
    AsWritten,
    /// Two runs that adjoin.
    Neighbours,
    Any,
}

impl Freedom {
    /// `later` has the last factor of the two sets.
    fn allows(self, earlier: u64, later: u64) -> bool {
        let is_run = |set: u64| (set >> set.trailing_zeros()).trailing_ones() == set.count_ones();
        match self {
            Self::AsWritten => later.is_power_of_two() && earlier == later - 1,
            Self::Neighbours => is_run(earlier) && is_run(later) && is_run(earlier | later),
            Self::Any => true,
        }
    }
}

/// One contraction of two factors. Each result is a further factor, numbered after those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pair {
    pub factors: [usize; 2],
    /// The axes that it loops over.
    pub axes: AxisSet,
    /// Those of them that the destination or a later pair needs.
    pub kept: AxisSet,
}

pub(crate) fn members(axes: AxisSet) -> impl DoubleEndedIterator<Item = usize> + Clone {
    (0..AxisSet::BITS as usize - axes.leading_zeros() as usize).filter(move |axis| axes >> axis & 1 == 1)
}

struct Search<'a> {
    factors: &'a [AxisSet],
    kept: AxisSet,
    lens: &'a [usize],
    freedom: Freedom,
    /// The cost of the pairs so far.
    total: f64,
    /// For each set of factors, the least cost of contracting it, and the subset that is split off to do so.
    best: Vec<(f64, u64)>,
    pairs: SmallVec<[Pair; 8]>,
}

impl Search<'_> {
    fn axes_of(&self, set: u64) -> AxisSet {
        members(set).fold(0, |axes, factor| axes | self.factors[factor])
    }

    fn all(&self) -> u64 {
        u64::MAX >> (64 - self.factors.len())
    }

    /// The axes of the tensor that stands for a set of factors.
    fn remaining(&self, set: u64) -> AxisSet {
        let needed = if set.count_ones() == 1 { AxisSet::MAX } else { self.kept | self.axes_of(self.all() & !set) };
        self.axes_of(set) & needed
    }

    /// Multiplications, plus a charge for each element stored, which is far slower.
    fn cost(&self, left: u64, right: u64) -> f64 {
        let volume = |axes: AxisSet| members(axes).map(|axis| self.lens[axis] as f64).product::<f64>();
        volume(self.remaining(left) | self.remaining(right)) + 16.0 * volume(self.remaining(left | right))
    }

    fn push(&mut self, (left, first): (u64, usize), (right, second): (u64, usize)) -> usize {
        let (axes, kept) = (self.remaining(left) | self.remaining(right), self.remaining(left | right));
        self.total += self.cost(left, right);
        self.pairs.push(Pair { factors: [first, second], axes, kept });
        self.factors.len() + self.pairs.len() - 1
    }

    fn exhaustive(&mut self) {
        self.best = vec![(0.0, 0); 1 << self.factors.len()];
        for set in (1..=self.all()).filter(|set| set.count_ones() > 1) {
            let subsets = std::iter::successors(Some((set - 1) & set), |subset| Some(subset.checked_sub(1)? & set));
            let splits =
                subsets.take_while(|&left| left > set ^ left).filter(|&left| self.freedom.allows(set ^ left, left));
            let costs = splits.map(|left| {
                (self.best[left as usize].0 + self.best[(set ^ left) as usize].0 + self.cost(left, set ^ left), left)
            });
            self.best[set as usize] = costs.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((f64::INFINITY, 0));
        }
        self.follow(self.all());
    }

    fn follow(&mut self, set: u64) -> usize {
        if set.count_ones() == 1 {
            return set.trailing_zeros() as usize;
        }
        let later = self.best[set as usize].1;
        let (first, second) = (self.follow(set ^ later), self.follow(later));
        self.push((set ^ later, first), (later, second))
    }

    fn greedy(&mut self) {
        let mut live: Vec<(u64, usize)> = (0..self.factors.len()).map(|factor| (1 << factor, factor)).collect();
        while let Some((a, b)) = (0..live.len())
            .flat_map(|b| (0..b).map(move |a| (a, b)))
            .filter(|&(a, b)| self.freedom.allows(live[a].0, live[b].0))
            .min_by(|x, y| self.cost(live[x.0].0, live[x.1].0).total_cmp(&self.cost(live[y.0].0, live[y.1].0)))
        {
            let second = live.remove(b);
            live[a] = (live[a].0 | second.0, self.push(live[a], second));
        }
    }
}

/// Orders the contraction of 2 to 64 factors, each varying along a set of axes, that keeps the axes `kept`.
pub(super) fn order(factors: &[AxisSet], kept: AxisSet, lens: &[usize]) -> SmallVec<[Pair; 8]> {
    let search = |freedom: Freedom| {
        let mut search = Search { factors, kept, lens, freedom, total: 0.0, best: Vec::new(), pairs: SmallVec::new() };
        if factors.len() <= EXHAUSTIVE && !matches!(freedom, Freedom::AsWritten) {
            search.exhaustive()
        } else {
            search.greedy()
        }
        search
    };
    let written = search(Freedom::AsWritten);
    if written.total <= NEGLIGIBLE {
        return written.pairs;
    }
    let least = search(Freedom::Any);
    let is_cheap = |other: &Search<'_>| other.total <= 2.0 * least.total + NEGLIGIBLE;
    let nearer = Some(written).filter(is_cheap).or_else(|| Some(search(Freedom::Neighbours)).filter(is_cheap));
    nearer.unwrap_or(least).pairs
}

#[cfg(test)]
mod tests {
    use super::order;

    #[test]
    fn a_chain_starts_from_its_narrow_end() {
        let chain = [0b0011, 0b0110, 0b1100];
        assert_eq!(order(&chain, 0b1001, &[100, 100, 100, 1])[0].factors, [1, 2]);
        assert_eq!(order(&chain, 0b1001, &[1, 100, 100, 100])[0].factors, [0, 1]);
    }

    #[test]
    fn factors_keep_their_places_unless_moving_saves_much() {
        let chain = [0b0011, 0b0110, 0b1100];
        assert_eq!(order(&chain, 0b1001, &[100, 100, 100, 80])[0].factors, [0, 1]);
        // In `a[i, k] * b[j, k] * v[k]`, `v` goes with `b`, though `a` is smaller.
        assert_eq!(order(&[0b101, 0b110, 0b100], 0b011, &[100, 200, 100])[0].factors, [1, 2]);
        // In `a[i, j] * c[k, l] * b[j, k]`, the first two have nothing in common.
        assert_eq!(order(&[0b0011, 0b1100, 0b0110], 0b1001, &[100; 4])[0].factors, [1, 2]);
    }

    #[test]
    fn a_long_chain_never_forms_an_outer_product() {
        let chain: Vec<u64> = (0..12).map(|link| 0b11 << link).collect();
        let pairs = order(&chain, 1 | 1 << 12, &[10; 13]);
        assert_eq!(pairs.len(), 11);
        assert!(pairs.iter().all(|pair| pair.axes.count_ones() == 3));
    }
}
