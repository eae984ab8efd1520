//! Sorting and selecting within one lane.

use std::mem;

use super::key::Entry;
use crate::Error;
use crate::exec::cpu::parallel::for_each;

/// With fewer entries for each byte of key, clearing and summing the counts costs more than comparing.
const RADIX_ENTRIES_PER_BYTE: usize = 64;
/// A radix sort of short keys keeps up with about this many threads that compare.
const RADIX_THREADS: usize = 4;
/// The fewest candidates to gather between two selections.
const LEAST_BATCH: usize = 32;
/// A lane that threads share is cut into about this many parts for each.
const PARTS: usize = 2;

/// Sorts by quicksort's first rounds, around exact medians, and then has each thread sort some of the parts.
fn sort_on_threads<E: Entry>(entries: &mut [E], threads: usize) {
    let parts = (PARTS * threads).next_power_of_two();
    let part = entries.len().div_ceil(parts);
    for round in (0..parts.ilog2()).rev() {
        let half = part << round;
        for_each(threads, entries.chunks_mut(2 * half), |whole| {
            if half < whole.len() {
                whole.select_nth_unstable(half);
            }
        });
    }
    for_each(threads, entries.chunks_mut(part), <[E]>::sort_unstable);
}

/// Makes room for `len` entries in all.
fn reserve<E>(entries: &mut Vec<E>, len: usize) -> Result<(), Error> {
    let refused = |_| Error::OutOfMemory { bytes: len.saturating_mul(size_of::<E>()) };
    entries.try_reserve_exact(len.saturating_sub(entries.len())).map_err(refused)
}

/// Room that one thread uses for lane after lane.
pub(super) struct Sorter<E> {
    entries: Vec<E>,
    spare: Vec<E>,
    key_bytes: usize,
    /// How many threads one lane may use.
    threads: usize,
}

impl<E: Entry> Sorter<E> {
    pub fn new(key_bytes: usize, threads: usize) -> Self {
        Self { entries: Vec::new(), spare: Vec::new(), key_bytes, threads }
    }

    /// The entries for the `count` least keys of `lane`, in order. `count` is not zero.
    #[inline]
    pub fn least<T: Copy>(&mut self, lane: &[T], count: usize, key: impl Fn(T) -> u128) -> Result<&[E], Error> {
        let room = lane.len().min(count + count.max(LEAST_BATCH));
        self.entries.clear();
        reserve(&mut self.entries, room + LEAST_BATCH)?;
        self.entries.extend(lane[..room].iter().enumerate().map(|(index, &value)| E::new(key(value), index)));
        if count == lane.len() {
            self.sort()?;
            return Ok(&self.entries);
        }
        // Only a key below the worst of those kept can take its place, since a tie goes to the earlier one.
        let mut worst = self.keep(count);
        for (chunk, start) in lane[room..].chunks(LEAST_BATCH).zip((room..).step_by(LEAST_BATCH)) {
            let beats = |value: T| E::new(key(value), 0) < E::new(worst, 0);
            if chunk.iter().fold(false, |any, &value| any | beats(value)) {
                let candidates = chunk.iter().zip(start..).filter(|&(&value, _)| beats(value));
                self.entries.extend(candidates.map(|(&value, index)| E::new(key(value), index)));
                if self.entries.len() >= room {
                    worst = self.keep(count);
                }
            }
        }
        self.keep(count);
        self.entries.sort_unstable();
        Ok(&self.entries)
    }

    /// Drops all but the `count` least entries, and gives the greatest key that is left.
    fn keep(&mut self, count: usize) -> u128 {
        let worst = self.entries.select_nth_unstable(count - 1).1.key();
        self.entries.truncate(count);
        worst
    }

    /// The entries are in the order of their indices.
    fn sort(&mut self) -> Result<(), Error> {
        let short_keys = self.key_bytes <= 4 && self.threads <= RADIX_THREADS;
        if short_keys && self.entries.len() >= RADIX_ENTRIES_PER_BYTE * self.key_bytes {
            if !self.entries.is_sorted() {
                reserve(&mut self.spare, self.entries.len() + LEAST_BATCH)?;
                self.radix_sort();
            }
        } else if self.threads > 1 {
            sort_on_threads(&mut self.entries, self.threads);
        } else {
            self.entries.sort_unstable();
        }
        Ok(())
    }

    /// One stable pass for each byte in which the keys differ, from the lowest.
    fn radix_sort(&mut self) {
        let digit = |entry: &E, byte: usize| (entry.key() as u32 >> (8 * byte)) as u8 as usize;
        let len = self.entries.len();
        let mut counts = [[0; 256]; 4];
        for entry in &self.entries {
            (0..self.key_bytes.min(4)).for_each(|byte| counts[byte][digit(entry, byte)] += 1);
        }
        self.spare.resize(len, E::default());
        for (byte, places) in counts.iter_mut().enumerate().take(self.key_bytes) {
            if places[digit(&self.entries[0], byte)] == len {
                continue;
            }
            places.iter_mut().fold(0, |before, place| before + mem::replace(place, before));
            let sorted = &mut self.spare[..];
            for entry in &self.entries {
                let place = &mut places[digit(entry, byte)];
                sorted[*place] = *entry;
                *place += 1;
            }
            mem::swap(&mut self.entries, &mut self.spare);
        }
    }
}
