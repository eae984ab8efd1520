//! Each thread's recent plans, by the call site and everything else that they were made from.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::rc::Rc;

use smallvec::SmallVec;

use super::plan;
use super::schedule::Schedule;
use super::target::Target;
use crate::base::Error;
use crate::ir::problem::Problem;

/// A thread forgets its plans when it has this many. Each takes a few kilobytes.
const CAPACITY: usize = 512;

struct Entry {
    key: Box<[u64]>,
    /// The number of threads in the pool, if the planner asked.
    pool: Option<usize>,
    schedule: Rc<Schedule>,
}

thread_local! {
    static PLANS: RefCell<HashMap<u64, Entry, BuildHasherDefault<Digest>>> =
        const { RefCell::new(HashMap::with_hasher(BuildHasherDefault::new())) };
}

/// Every word that a value hashes. Two values of one type have the same words only if they are the same.
#[derive(Default)]
struct Key(SmallVec<[u64; 160]>);

macro_rules! words {
    ($($method:ident: $ty:ty),*) => {$(
        #[inline]
        fn $method(&mut self, word: $ty) {
            self.0.push(word as u64);
        }
    )*};
}

impl Hasher for Key {
    words!(write_u8: u8, write_u64: u64, write_usize: usize, write_isize: isize);

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.0.push(u64::from_ne_bytes(word)));
        rest.iter().for_each(|&byte| self.0.push(byte.into()));
    }

    /// Each word is mixed apart from the others, so that none waits for the one before.
    fn finish(&self) -> u64 {
        let mixed = self.0.iter().zip((0..).step_by(0x9e37_79b9)).map(|(word, salt): (_, u64)| {
            let product = u128::from(word.wrapping_add(salt)) * u128::from(0xd6e8_feb8_6659_fd93 ^ salt);
            product as u64 ^ (product >> 64) as u64
        });
        mixed.fold(0, u64::wrapping_add)
    }
}

/// Passes on a key's digest.
#[derive(Default)]
struct Digest(u64);

impl Hasher for Digest {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a digest is one word")
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = word;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// What [`plan`] gives, for the caller's rayon pool.
pub(crate) fn cached(problem: &Problem<'_>, target: Target) -> Result<Rc<Schedule>, Error> {
    let mut key = Key::default();
    (problem, target).hash(&mut key);
    let digest = key.finish();
    // Asking for the pool's size starts rayon's global one, so only work that is worth sharing does.
    let fits =
        |entry: &&Entry| *entry.key == *key.0 && entry.pool.is_none_or(|own| own == rayon::current_num_threads());
    let found = PLANS.try_with(|plans| plans.borrow().get(&digest).filter(fits).map(|entry| entry.schedule.clone()));
    if let Ok(Some(schedule)) = found {
        return Ok(schedule);
    }
    let pool = std::cell::OnceCell::new();
    let schedule = Rc::new(plan(problem, target, &|| *pool.get_or_init(rayon::current_num_threads))?);
    let entry = Entry { key: key.0[..].into(), pool: pool.into_inner(), schedule: schedule.clone() };
    _ = PLANS.try_with(|plans| {
        let mut plans = plans.borrow_mut();
        if plans.len() == CAPACITY {
            plans.clear();
        }
        plans.insert(digest, entry);
    });
    Ok(schedule)
}
