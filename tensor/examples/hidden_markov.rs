//! A casino swaps a fair die for a loaded one now and then. A hidden Markov model learns both dice from the rolls alone,
//! and then tells which was in use.

use tensor::optim::Adam;
use tensor::prelude::*;

const ROLLS: usize = 2000;

ufunc! {
    /// The logarithm of the chance of some sequences of rolls, by the forward algorithm. The tables hold logarithms too.
    #[grad]
    fn likelihood(rolls: [i64; ..., T], moves: [f64; S, S], faces: [f64; S, _]) -> f64 {
        let ending[..., t, s] = faces[s, rolls[..., t]] + logsumexp(ending[..., pad(t - 1), r] + moves[r, s] for r) scan t;
        sum(logsumexp(ending[..., T - 1, s] for s) - (S as f64).ln() for ...)
    }

    /// The likeliest states, by Viterbi's algorithm: the best score of each, and then the way back.
    fn decode(rolls: [i64; T], moves: [f64; S, S], faces: [f64; S, _]) -> [i64; T] {
        let best[t, s] = faces[s, rolls[t]] + max(best[pad(t - 1), r] + moves[r, s] for r) scan t;
        let state[t] = argmax(best[t, s] + if t + 1 < T { moves[s, state[t + 1]] } else { 0.0 } for s) scan t in (0..T).rev();
        state
    }
}

fn main() {
    let chance = Rng::seed(1).uniform([ROLLS, 2], 0.0..1.0);
    let (loaded, rolls) = comprehend! {
        let loaded[t] = loaded[pad(t - 1)] != (chance[t, 0] < 0.02) scan t;
        let rolls[t] = ((chance[t, 1] * if loaded[t] { 12.0 } else { 6.0 }) as i64).min(5);
        (loaded, rolls)
    };

    // The second state starts with a slight taste for sixes, which tells the two apart.
    let mut moves = tensor![[1.0, 0.0], [0.0, 1.0]].require_grad();
    let mut faces = tensor![[0.0; 6], [0.0, 0.0, 0.0, 0.0, 0.0, 0.5]].require_grad();
    let mut adam = Adam::new(0.1);
    for _ in 0..150 {
        let loss = -likelihood(&rolls, moves.log_softmax(1), faces.log_softmax(1));
        adam.step(&mut (&mut moves, &mut faces), &loss.backward());
    }
    println!("the chance of each face:\n{:.2}", faces.value().softmax(1));

    let states = decode(&rolls, moves.value().log_softmax(1), faces.value().log_softmax(1));
    let right = comprehend!(mean(((states[t] == 1) == loaded[t]) as f64 for t));
    println!("the die is told rightly for {:.0}% of the rolls", 100.0 * right);
    assert!(right > 0.85);
}
