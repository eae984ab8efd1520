//! Warms the sides up, samples them in turn, and takes medians. Every time is in seconds.

use anyhow::{Context, Result};
use tensor::prelude::Rng;

use crate::side::{Role, Side};

/// Fast calls are batched until a sample lasts this long.
const SAMPLE: f64 = 0.004;
/// The time that one side's samples should take together.
const BUDGET: f64 = 0.4;
/// A call this long dwarfs the cost of starting cold, so its first run counts as a sample.
const LONG_CALL: f64 = 0.5;
/// Where any side is this quick, the caches and cores that another side has left cold are a large part of a call.
const BRIEF_CALL: f64 = 0.03;
/// A peer this many times slower than the best is sampled only once more.
const FAR_BEHIND: f64 = 3.0;

struct Pace {
    batch: u32,
    per_call: f64,
}

/// The median time of one call of each side. `first_calls` holds the times of the calls that were checked.
/// The sides that are not far behind take `longer` times their usual samples.
pub fn medians(sides: &mut [Side], first_calls: &[Option<f64>], longer: usize) -> Result<Vec<f64>> {
    let paces = sides.iter_mut().zip(first_calls).map(|(side, &first)| warm_up(side, first));
    let paces = paces.collect::<Result<Vec<_>>>()?;
    let peers = sides.iter().zip(&paces).filter(|(side, _)| side.role == Role::Peer);
    let best = peers.map(|(_, pace)| pace.per_call).fold(f64::INFINITY, f64::min);
    let quotas: Vec<_> = sides.iter().zip(&paces).map(|(side, pace)| quota(side.role, pace, best, longer)).collect();

    // The same for all sides: a sample follows half as many calls, untimed, and one at least if calls are brief.
    let fewest_untimed = u32::from(paces.iter().any(|pace| pace.per_call < BRIEF_CALL));

    let mut samples: Vec<_> =
        paces.iter().map(|pace| if pace.per_call < LONG_CALL { vec![] } else { vec![pace.per_call] }).collect();
    let (rounds, mut rng) = (quotas.iter().copied().max().unwrap_or(0), Rng::seed(0));
    for round in 0..rounds {
        // The order is shuffled, so that no side always starts on the cores that another leaves asleep.
        // A small quota is spread evenly, so that drift favours nobody.
        for i in rng.permutation(sides.len()).iter().map(|&i| i as usize) {
            if (round + 1) * quotas[i] / rounds > round * quotas[i] / rounds {
                let batch = paces[i].batch;
                samples[i].push(sample(&mut sides[i], (batch / 2).max(fewest_untimed), batch)?);
            }
        }
    }
    Ok(samples.into_iter().map(median).collect())
}

fn sample(side: &mut Side, untimed: u32, batch: u32) -> Result<f64> {
    Ok(side.calls.time(untimed, batch).with_context(|| side.name.clone())? / f64::from(batch))
}

fn warm_up(side: &mut Side, first_call: Option<f64>) -> Result<Pace> {
    if let Some(per_call @ LONG_CALL..) = first_call {
        return Ok(Pace { batch: 1, per_call });
    }
    let mut batch = 1;
    let mut per_call = sample(side, 0, batch)?;
    if per_call < BUDGET / 10.0 {
        // One interruption must not put a peer far behind.
        per_call = per_call.min(sample(side, 0, batch)?);
    }
    while per_call * f64::from(batch) < SAMPLE / 2.0 {
        batch = (SAMPLE / per_call.max(1e-9)).ceil() as u32;
        per_call = per_call.min(sample(side, 0, batch)?);
    }
    Ok(Pace { batch, per_call })
}

/// How many samples a side takes after warming up.
fn quota(role: Role, pace: &Pace, best_peer: f64, longer: usize) -> usize {
    let far_behind = role != Role::Ours && pace.per_call > FAR_BEHIND * best_peer;
    match (far_behind, pace.per_call < LONG_CALL) {
        (true, true) => 1,
        (true, false) => 0,
        (false, true) => ((BUDGET / (pace.per_call * f64::from(pace.batch))) as usize).clamp(5, 31) * longer,
        (false, false) => 3 * longer - 1,
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}
