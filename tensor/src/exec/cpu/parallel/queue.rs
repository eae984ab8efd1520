//! Work stealing. Each thread works forwards through its own range of tasks, and then steals the far half of another's.
//!
//! So threads finish together however much each task costs, and seldom work side by side. That matters for a new result:
//! threads that first touch one huge page together each have the system clear a page.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use smallvec::SmallVec;

/// Tasks are taken in grains, of which a thread starts with at most this many.
const GRAINS: usize = 1024;

/// The grains that one thread has left. It is alone in its pair of cache lines.
#[repr(align(128))]
struct Deque(AtomicU64);

fn packed(grains: Range<usize>) -> u64 {
    (grains.start as u64) << 32 | grains.end as u64
}

fn unpacked(word: u64) -> Range<usize> {
    (word >> 32) as usize..word as u32 as usize
}

impl Deque {
    /// Takes some grains, unless none are left. `split` parts them into those that are taken and those that stay.
    fn take(&self, split: impl Fn(Range<usize>) -> [Range<usize>; 2]) -> Option<Range<usize>> {
        let parts = |word: u64| Some(unpacked(word)).filter(|grains| !grains.is_empty()).map(&split);
        let before = self.0.fetch_update(Relaxed, Relaxed, |word| parts(word).map(|[_, left]| packed(left)));
        parts(before.ok()?).map(|[taken, _]| taken)
    }
}

/// The tasks that some threads have yet to start.
pub(crate) struct Queue {
    deques: SmallVec<[Deque; 8]>,
    /// The number of tasks, and of those in a grain.
    count: usize,
    grain: usize,
    /// No grain from this task on is wanted any more.
    limit: AtomicUsize,
}

impl Queue {
    /// There is at least one task and one thread.
    pub fn new(count: usize, threads: usize) -> Self {
        let grain = count.div_ceil(GRAINS * threads);
        let start = |thread: usize| (count.div_ceil(grain) as u64 * thread as u64).div_ceil(threads as u64) as usize;
        let deques = (0..threads).map(|thread| Deque(packed(start(thread)..start(thread + 1)).into())).collect();
        Self { deques, count, grain, limit: count.into() }
    }

    /// The supply of one thread, which has to use it up or else [`abandon`](Tasks::abandon) it.
    pub fn tasks(&self, thread: usize) -> Tasks<'_> {
        Tasks { batch: 0..0, queue: Some((self, thread)) }
    }

    /// A thread's next tasks: half of its deque, but at most that many grains.
    fn take(&self, thread: usize, most: usize) -> Option<Range<usize>> {
        let near = |grains: Range<usize>| {
            let cut = grains.start + (grains.len() / 2).clamp(1, most);
            [grains.start..cut, cut..grains.end]
        };
        let far = |grains: Range<usize>| {
            let cut = grains.start + grains.len() / 2;
            [cut..grains.end, grains.start..cut]
        };
        let (before, [own, after @ ..]) = self.deques.split_at(thread) else { unreachable!("each has a deque") };
        let grains = own.take(near).or_else(|| {
            let [first, rest] = near(after.iter().chain(before).find_map(|other| other.take(far))?);
            // No other thread changes a deque that is empty.
            own.0.store(packed(rest), Relaxed);
            Some(first)
        })?;
        let start = grains.start * self.grain;
        (start < self.limit.load(Relaxed)).then(|| start..self.count.min(grains.end.saturating_mul(self.grain)))
    }
}

/// One thread's supply of task numbers.
pub(crate) struct Tasks<'a> {
    batch: Range<usize>,
    queue: Option<(&'a Queue, usize)>,
}

impl Tasks<'_> {
    /// All of that many tasks, in order.
    #[inline]
    pub(crate) fn all(count: usize) -> Self {
        Self { batch: 0..count, queue: None }
    }

    fn draw(&self, most: usize) -> Option<Range<usize>> {
        self.queue.and_then(|(queue, thread)| queue.take(thread, most))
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
    pub(crate) fn abandon(self) -> usize {
        self.queue.inspect(|(queue, _)| _ = queue.limit.fetch_min(self.batch.start, Relaxed));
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
        let (queue, mut seen) = (Queue::new(count, threads), vec![0; count]);
        let mut supplies: Vec<_> = (0..threads).map(|thread| (queue.tasks(thread), rng.bool())).collect();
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
        for count in [1, 2, 3, 17, 2 * GRAINS, 2 * GRAINS + 1, 10 * GRAINS + 7] {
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
        let queue = Queue::new(usize::MAX, 3);
        assert_eq!(queue.tasks(1).batches().map(|batch| batch.len()).sum::<usize>(), usize::MAX);
        assert_eq!(queue.tasks(0).next(), None);
    }
}
