//! Deals task numbers to threads. Each works forwards through a stretch of its own, and then takes the far half of another's.
//!
//! So threads finish together however much each task costs, and seldom work side by side. That matters for a new result:
//! threads that first touch one huge page together each have the system clear a page.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use smallvec::SmallVec;

/// Tasks are dealt in lots, of which a thread starts with at most this many.
const LOTS: usize = 1024;

/// The lots that one thread has left. It is alone in its pair of cache lines.
#[repr(align(128))]
struct Stretch(AtomicU64);

fn packed(lots: Range<usize>) -> u64 {
    (lots.start as u64) << 32 | lots.end as u64
}

fn unpacked(word: u64) -> Range<usize> {
    (word >> 32) as usize..word as u32 as usize
}

impl Stretch {
    /// Takes some lots, unless none are left. `split` parts them into those that are taken and those that stay.
    fn take(&self, split: impl Fn(Range<usize>) -> [Range<usize>; 2]) -> Option<Range<usize>> {
        let parts = |word: u64| Some(unpacked(word)).filter(|lots| !lots.is_empty()).map(&split);
        let before = self.0.fetch_update(Relaxed, Relaxed, |word| parts(word).map(|[_, left]| packed(left)));
        parts(before.ok()?).map(|[taken, _]| taken)
    }
}

/// The tasks that some threads have yet to start.
pub(super) struct Dealer {
    stretches: SmallVec<[Stretch; 8]>,
    /// The number of tasks, and of those in a lot.
    count: usize,
    lot: usize,
    /// No lot from this task on is wanted any more.
    limit: AtomicUsize,
}

impl Dealer {
    /// There is at least one task and one thread.
    pub fn new(count: usize, threads: usize) -> Self {
        let lot = count.div_ceil(LOTS * threads);
        let start = |thread: usize| (count.div_ceil(lot) as u64 * thread as u64).div_ceil(threads as u64) as usize;
        let stretches = (0..threads).map(|thread| Stretch(packed(start(thread)..start(thread + 1)).into())).collect();
        Self { stretches, count, lot, limit: count.into() }
    }

    /// The supply of one thread, which has to use it up or else [`abandon`](Tasks::abandon) it.
    pub fn tasks(&self, thread: usize) -> Tasks<'_> {
        Tasks { batch: 0..0, dealer: Some((self, thread)) }
    }

    /// A thread's next tasks: half of its stretch, but at most that many lots.
    fn take(&self, thread: usize, most: usize) -> Option<Range<usize>> {
        let near = |lots: Range<usize>| {
            let cut = lots.start + (lots.len() / 2).clamp(1, most);
            [lots.start..cut, cut..lots.end]
        };
        let far = |lots: Range<usize>| {
            let cut = lots.start + lots.len() / 2;
            [cut..lots.end, lots.start..cut]
        };
        let (before, [own, after @ ..]) = self.stretches.split_at(thread) else { unreachable!("each has a stretch") };
        let lots = own.take(near).or_else(|| {
            let [first, rest] = near(after.iter().chain(before).find_map(|other| other.take(far))?);
            // No other thread changes a stretch that is empty.
            own.0.store(packed(rest), Relaxed);
            Some(first)
        })?;
        let start = lots.start * self.lot;
        (start < self.limit.load(Relaxed)).then(|| start..self.count.min(lots.end.saturating_mul(self.lot)))
    }
}

/// One thread's supply of task numbers.
pub(crate) struct Tasks<'a> {
    batch: Range<usize>,
    dealer: Option<(&'a Dealer, usize)>,
}

impl Tasks<'_> {
    /// All of that many tasks, in order.
    #[inline]
    pub(super) fn all(count: usize) -> Self {
        Self { batch: 0..count, dealer: None }
    }

    fn draw(&self, most: usize) -> Option<Range<usize>> {
        self.dealer.and_then(|(dealer, thread)| dealer.take(thread, most))
    }

    /// The tasks in batches that are as long as may be. They should all cost about the same.
    pub fn batches(&mut self) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(|| {
            let batch = if self.batch.is_empty() { self.draw(usize::MAX)? } else { self.batch.clone() };
            self.batch = batch.end..batch.end;
            Some(batch)
        })
    }

    /// Gives up the tasks after the last one drawn, and says where they start. Other threads still run all before it.
    pub(super) fn abandon(self) -> usize {
        self.dealer.inspect(|(dealer, _)| _ = dealer.limit.fetch_min(self.batch.start, Relaxed));
        self.batch.start
    }
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.batch.next().or_else(|| {
            self.batch = self.draw(1)?;
            self.batch.next()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lets threads draw in a seeded order, singly or in batches, and counts how often each task came up.
    /// A thread that draws `failing` abandons its supply.
    fn draws(count: usize, threads: usize, failing: Option<usize>, rng: &mut fastrand::Rng) -> Vec<usize> {
        let (dealer, mut seen) = (Dealer::new(count, threads), vec![0; count]);
        let mut supplies: Vec<_> = (0..threads).map(|thread| (dealer.tasks(thread), rng.bool())).collect();
        while !supplies.is_empty() {
            // The first threads are much the fastest.
            let thread = rng.usize(..supplies.len()).min(rng.usize(..supplies.len()));
            let (tasks, singly) = &mut supplies[thread];
            let drawn = if *singly { tasks.next().map(|task| task..task + 1) } else { tasks.batches().next() };
            drawn.clone().into_iter().flatten().for_each(|task| seen[task] += 1);
            match drawn {
                None => _ = supplies.remove(thread),
                Some(drawn) if failing.is_some_and(|task| drawn.contains(&task)) => {
                    assert_eq!(supplies.remove(thread).0.abandon(), drawn.end);
                }
                Some(_) => {}
            }
        }
        seen
    }

    #[test]
    fn each_task_is_dealt_once_and_none_before_a_failure_is_dropped() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in [1, 2, 3, 17, 2 * LOTS, 2 * LOTS + 1, 10 * LOTS + 7] {
            for threads in [1, 2, 3, 9] {
                assert_eq!(draws(count, threads, None, &mut rng), vec![1; count]);
                for failing in [0, rng.usize(..count), count - 1] {
                    let seen = draws(count, threads, Some(failing), &mut rng);
                    assert!(seen[..=failing].iter().all(|&n| n == 1) && seen.iter().all(|&n| n <= 1));
                }
            }
        }
    }

    #[test]
    fn a_thread_that_starts_late_finds_its_tasks_done() {
        let dealer = Dealer::new(usize::MAX, 3);
        assert_eq!(dealer.tasks(1).batches().map(|batch| batch.len()).sum::<usize>(), usize::MAX);
        assert_eq!(dealer.tasks(0).next(), None);
    }
}
