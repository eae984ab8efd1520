//! Chooses the sizes and layouts that a case runs on.

use std::cell::RefCell;

use fastrand::Rng;
use tensor::Device;
use tensor_tests::layout::{KINDS, Kind};

use crate::plain::{Format, Outcome};
use crate::{Trial, Verdict, data};

/// Small lengths, primes, and lengths beside those at which vectors, tiles, blocks and threads set in.
const LENGTHS: [i64; 30] = [
    1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 31, 33, 48, 49, 64, 67, 97, 127, 129, 193, 257, 385, 513, 1031, 2049, 4099,
    8209, 16411, 70001,
];

/// What is special about a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Twist {
    None,
    Dense,
    /// One length is as small as it can be.
    Empty,
    /// Some whole floats are NaN, and some gathered positions are outside their axis.
    Hostile,
    /// The floats of a real case span most of their range.
    Wide,
    /// One length takes nearly all the volume, and the data of a real case make rounding errors pile up.
    Long,
}

/// The bound on the steps of each loop nest, and the twist.
type Round = (i64, Twist);

const CPU_ROUNDS: [Round; 9] = [
    (300, Twist::Dense),
    (30, Twist::None),
    (300, Twist::None),
    (300, Twist::Empty),
    (300, Twist::Empty),
    (300, Twist::Hostile),
    (3000, Twist::Hostile),
    (3000, Twist::None),
    (12_000, Twist::None),
];
const DEVICE_ROUNDS: [Round; 3] = [(300, Twist::Hostile), (300, Twist::Empty), (20_000, Twist::None)];
/// Only whole numbers are cheap enough for this.
const LARGE: Round = (80_000, Twist::Dense);
const WIDE: Round = (100, Twist::Wide);
const LONG: Round = (17_000, Twist::Long);

/// The volume of the rounds that are tried when no other could be compared.
const LAST_RESORT: i64 = 4;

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
    /// What its floats are computed in, unless they hold whole numbers.
    pub real: Option<Format>,
    /// Whether its whole numbers end in an operation that rounds, and so are compared with a tolerance.
    pub rounds: bool,
    /// Makes the operands, and checks the kernel.
    pub run: fn(&Trial) -> Verdict,
    /// The kernel and its operands, for a report.
    pub text: &'static str,
}

impl Case {
    /// Panics if the kernel is wrong on the CPU.
    pub fn on_cpu(&self) {
        let further = if self.real.is_some() { [&[WIDE; 16][..], &[LONG; 2]].concat() } else { vec![LARGE] };
        self.rounds(Device::Cpu, &[&CPU_ROUNDS[..], &further].concat());
    }

    /// Panics if it is wrong on any other device.
    pub fn on_devices(&self) {
        let mut rounds = DEVICE_ROUNDS.to_vec();
        if self.real.is_some() {
            // Most rounds compile new kernels, of which a gradient has many. So real cases share the rounds out.
            rounds.extend([WIDE, WIDE, LONG, LONG]);
            rounds = vec![rounds[Rng::with_seed(self.seed).usize(..rounds.len())]];
        }
        tensor_tests::devices().into_iter().for_each(|device| self.rounds(device, &rounds));
    }

    fn rounds(&self, device: Device, rounds: &[Round]) {
        let (mut rng, mut outcomes) = (Rng::with_seed(self.seed), Vec::new());
        for &(volume, twist) in rounds {
            let decades = self.real.filter(|_| twist == Twist::Wide).map_or(2.0, data::decades);
            // Smaller sums are likelier to be exact, and milder floats to stay in range.
            let milder = |&(volume, decades): &(i64, f64)| (volume > 0).then_some((volume / 4, decades / 3.0));
            let mut tries = std::iter::successors(Some((volume, decades)), milder)
                .map(|(volume, decades)| self.round(device, volume, decades, twist, rng.fork()));
            outcomes.push(tries.find(|&outcome| outcome != Outcome::Unspecified).unwrap_or(Outcome::Unspecified));
        }
        println!("case {} on {device}: {outcomes:?}", self.seed);
        let further = (0..1000).map(|_| self.round(device, LAST_RESORT, 0.0, Twist::Empty, rng.fork()));
        let is_compared = outcomes.into_iter().chain(further).any(|outcome| outcome != Outcome::Unspecified);
        assert!(is_compared, "case {} checks nothing: it overflows on all the data that was tried", self.seed);
    }

    fn round(&self, device: Device, volume: i64, decades: f64, twist: Twist, mut rng: Rng) -> Outcome {
        let mut lengths = self.lengths(volume, twist, &mut rng);
        if twist == Twist::Empty && !lengths.is_empty() {
            let len = rng.usize(..lengths.len());
            lengths[len] = self.least[len];
        }
        let kind = match twist {
            Twist::Dense => Kind::Dense,
            _ if rng.bool() => Kind::Mixed,
            _ => KINDS[rng.usize(..KINDS.len())],
        };
        let trial = Trial {
            case: self,
            lengths,
            kind,
            device,
            twist,
            decades,
            ramp: RefCell::default(),
            is_last_resort: volume <= LAST_RESORT,
            rng: RefCell::new(rng),
        };
        (self.run)(&trial).unwrap_or_else(|why| {
            panic!(
                "case {} on {device}, {kind:?}, {twist:?}, lengths {:?}: {why}\n{}",
                self.seed, trial.lengths, self.text
            )
        })
    }

    /// Lengths that nearly fill `volume`: in some rounds evenly, and in others with one that takes most of it.
    fn lengths(&self, volume: i64, twist: Twist, rng: &mut Rng) -> Vec<i64> {
        let mut steps = vec![0; self.least.len()];
        let fits = |steps: &[usize]| {
            let product = |nest: &&[usize]| nest.iter().map(|&len| LENGTHS[steps[len]]).fold(1, i64::saturating_mul);
            self.nests.iter().map(product).all(|product| product <= volume)
        };
        let even = rng.bool();
        let weights: Vec<u32> = steps.iter().map(|_| if even { 12 } else { [2, 4, 12, 30][rng.usize(..4)] }).collect();
        if twist == Twist::Long && !steps.is_empty() {
            let long = rng.usize(..steps.len());
            steps[long] = LENGTHS.len() - 1;
            while steps[long] > 0 && !fits(&steps) {
                steps[long] -= 1;
            }
        }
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
