//! Chooses the sizes and layouts that a case runs on.

use std::cell::RefCell;

use fastrand::Rng;
use tensor::Device;
use tensor_tests::layout::{KINDS, Kind};

use crate::plain::Outcome;
use crate::{Trial, Verdict};

/// Small lengths, primes, and lengths beside those at which vectors, tiles, blocks and threads set in.
const LENGTHS: [i64; 30] = [
    1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 31, 33, 48, 49, 64, 67, 97, 127, 129, 193, 257, 385, 513, 1031, 2049, 4099,
    8209, 16411, 70001,
];

/// What is special about a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Twist {
    None,
    Dense,
    /// One length is as small as it can be.
    Empty,
    Hostile,
}

/// The bound on the steps of each loop nest, and the twist. Devices compile new kernels for most rounds.
const CPU_ROUNDS: [(i64, Twist); 10] = [
    (300, Twist::Dense),
    (30, Twist::None),
    (300, Twist::None),
    (300, Twist::Empty),
    (300, Twist::Empty),
    (300, Twist::Hostile),
    (3000, Twist::Hostile),
    (3000, Twist::None),
    (12_000, Twist::None),
    (80_000, Twist::Dense),
];
const DEVICE_ROUNDS: [(i64, Twist); 3] = [(300, Twist::Hostile), (300, Twist::Empty), (20_000, Twist::None)];

/// A formula in both spellings, and what its lengths may be.
pub struct Case {
    /// The number that it was generated from.
    pub seed: u64,
    /// The least value of each length.
    pub least: &'static [i64],
    /// The lengths that multiply in each loop nest.
    pub nests: &'static [&'static [usize]],
    /// Whether it may report a fault in a part that an empty loop would never have reached.
    pub fallible: bool,
    /// Whether its results are rounded, and so compared with a tolerance.
    pub rounds: bool,
    /// Makes the operands, and checks the kernel.
    pub run: fn(&Trial) -> Verdict,
    /// The kernel and its operands, for a report.
    pub text: &'static str,
}

impl Case {
    /// Panics if the kernel is wrong on the CPU.
    pub fn on_cpu(&self) {
        self.rounds(Device::Cpu, &CPU_ROUNDS);
    }

    /// Panics if it is wrong on any other device.
    pub fn on_devices(&self) {
        tensor_tests::devices().into_iter().for_each(|device| self.rounds(device, &DEVICE_ROUNDS));
    }

    fn rounds(&self, device: Device, rounds: &[(i64, Twist)]) {
        let (mut rng, mut outcomes) = (Rng::with_seed(self.seed), Vec::new());
        for &(volume, twist) in rounds {
            // Smaller sums are likelier to be exact.
            let volumes = std::iter::successors(Some(volume), |&volume| (volume > 0).then_some(volume / 4));
            let mut tries = volumes.map(|volume| self.round(device, volume, twist, rng.fork()));
            outcomes.push(tries.find(|&outcome| outcome != Outcome::Unspecified).unwrap_or(Outcome::Unspecified));
        }
        println!("case {} on {device}: {outcomes:?}", self.seed);
        let further = (0..1000).map(|_| self.round(device, 4, Twist::Empty, rng.fork()));
        let is_compared = outcomes.into_iter().chain(further).any(|outcome| outcome != Outcome::Unspecified);
        assert!(is_compared, "case {} checks nothing: it overflows on all the data that was tried", self.seed);
    }

    fn round(&self, device: Device, volume: i64, twist: Twist, mut rng: Rng) -> Outcome {
        let mut lengths = self.lengths(volume, &mut rng);
        if twist == Twist::Empty && !lengths.is_empty() {
            let len = rng.usize(..lengths.len());
            lengths[len] = self.least[len];
        }
        let kind = match twist {
            Twist::Dense => Kind::Dense,
            _ if rng.bool() => Kind::Mixed,
            _ => KINDS[rng.usize(..KINDS.len())],
        };
        let trial =
            Trial { case: self, lengths, kind, device, hostile: twist == Twist::Hostile, rng: RefCell::new(rng) };
        (self.run)(&trial).unwrap_or_else(|why| {
            panic!(
                "case {} on {device}, {kind:?}, {twist:?}, lengths {:?}: {why}\n{}",
                self.seed, trial.lengths, self.text
            )
        })
    }

    /// Lengths that nearly fill `volume`: in some rounds evenly, and in others with one that takes most of it.
    fn lengths(&self, volume: i64, rng: &mut Rng) -> Vec<i64> {
        let mut steps = vec![0; self.least.len()];
        let fits = |steps: &[usize]| {
            let product = |nest: &&[usize]| nest.iter().map(|&len| LENGTHS[steps[len]]).fold(1, i64::saturating_mul);
            self.nests.iter().map(product).all(|product| product <= volume)
        };
        let even = rng.bool();
        let weights: Vec<u32> = steps.iter().map(|_| if even { 12 } else { [2, 4, 12, 30][rng.usize(..4)] }).collect();
        for _ in 0..60 {
            for (len, &weight) in weights.iter().enumerate() {
                if rng.u32(..30) < weight && steps[len] + 1 < LENGTHS.len() {
                    steps[len] += 1;
                    steps[len] -= usize::from(!fits(&steps));
                }
            }
        }
        steps.into_iter().map(|step| LENGTHS[step]).collect()
    }
}
