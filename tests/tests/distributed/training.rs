//! Averaged gradients.

use tensor::optim::Sgd;
use tensor::prelude::*;

use crate::devices;
use crate::launch::on_ranks;

#[derive(Params)]
struct Network {
    hidden: Var<f64, R2>,
    bias: Var<f64, R1>,
    output: Var<f64, R1>,
}

impl Network {
    fn new(seed: usize) -> Self {
        let mut rng = Rng::seed(seed as u64);
        let [bias, output] = [(); 2].map(|()| rng.normal(5, 0.0, 1.0).require_grad());
        Self { hidden: rng.normal([3, 5], 0.0, 1.0).require_grad(), bias, output }
    }

    fn loss(&self, x: &Tensor<f64, R2>) -> Var<f64, R0> {
        let Self { hidden, bias, output } = self;
        comprehend! { #[grad]
            let h[n, j] = (sum(x[n, i] * hidden[i, j] for i) + bias[j]).tanh();
            mean((sum(h[n, j] * output[j] for j) - x[n, 0]).powi(2) for n)
        }
    }

    fn weights(&self) -> Tensor<f64, R1> {
        concat(0, [self.hidden.value().flatten().view(), self.bias.value().view(), self.output.value().view()])
    }
}

#[test]
fn training_matches_one_process_on_the_whole_batch() {
    on_ranks(&[1, 2, 3, 4], |world| {
        let (mut shared, mut alone, mut rng) = (Network::new(world.rank()), Network::new(0), Rng::seed(9));
        // Unlike Adam, it would show a gradient of the wrong scale.
        let [mut first, mut second] = [(); 2].map(|()| Sgd::new(0.05).momentum(0.5));
        world.broadcast(&mut shared, 0).unwrap();
        for _ in 0..20 {
            let (batch, share) = (rng.normal([24, 3], 0.0, 1.0), 24 / world.size());
            let own = batch.slice_axis(0, share * world.rank()..share * (world.rank() + 1)).to_owned();
            let mut gradients = shared.loss(&own).backward();
            world.average(&shared, &mut gradients).unwrap();
            first.step(&mut shared, &gradients);
            let gradients = alone.loss(&batch).backward();
            second.step(&mut alone, &gradients);
        }
        assert_close!(shared.weights(), alone.weights(), rtol = 0.0, atol = 1e-12);
        assert_eq!(world.gather(0, &shared.weights()).unwrap(), shared.weights().tile(world.size()));
    });
}

#[test]
fn leaves_may_be_tied_unused_or_used_on_one_rank() {
    on_ranks(&[2, 4], |world| {
        let (rank, size) = (world.rank(), world.size() as f32);
        for device in devices(&world) {
            let leaf = || tensor![1.0f32, 2.0].to(device).unwrap().require_grad();
            let (w, outside) = (leaf(), leaf());
            let mut model = [w.clone(), leaf(), w, leaf(), leaf().detach()];
            let [first, rare, second, unused, _] = &model;
            let mut loss = (first + second + &outside).sum() * rank as f32;
            if rank == 1 {
                loss += rare.square().sum();
            }
            let mut gradients = loss.backward();
            world.average(&model, &mut gradients).unwrap();

            assert_eq!(gradients.get(first).unwrap(), &tensor![size - 1.0; 2]);
            assert_eq!(gradients.get(rare).unwrap(), &tensor![2.0 / size, 4.0 / size]);
            assert_eq!(gradients.get(rare).unwrap().device(), device);
            assert_eq!(gradients.get(unused), None);
            assert_eq!(gradients.get(&outside).unwrap(), &tensor![rank as f32; 2]);
            Sgd::new(size).step(&mut model, &gradients);
            assert_eq!(model[1].value(), &tensor![-1.0, -2.0]);
        }
    });
}

#[test]
fn gradients_of_many_sizes_and_types_keep_their_places() {
    on_ranks(&[3], |world| {
        // As `f64`s, these fill several buckets, and the largest takes two messages.
        let lens = [3, 300_000, 0, 1, 300_001, 600_000, 5, 7];
        let doubles = lens.map(|len| Tensor::<f64, R1>::zeros(len).require_grad());
        let model = (doubles, Tensor::<f16, R2>::zeros([2, 3]).require_grad());
        let slope = |n: usize| Rng::seed(n as u64).normal(lens[n], 0.0, 1.0);
        // The sum of three of these is too large for a half.
        let large = Tensor::from_fn([3, 2], |[i, j]| f16::from_f32(32768.0 + 1024.0 * (2 * i + j) as f32));

        let mut loss = (model.1.t() * &large).sum().cast::<f64>();
        for (n, w) in model.0.iter().enumerate() {
            loss += (w * (slope(n) * world.rank() as f64)).sum();
        }
        let mut gradients = loss.backward();
        world.average(&model, &mut gradients).unwrap();
        assert_eq!(*gradients.get(&model.1).unwrap(), large.t());
        for (n, w) in model.0.iter().enumerate() {
            assert_close!(gradients.get(w).unwrap(), slope(n), atol = 1e-14);
        }
    });
}
