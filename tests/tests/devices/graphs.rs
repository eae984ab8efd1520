//! A replay does what a call of its step would.

use std::cell::{Cell, RefCell};

use tensor::Graph;
use tensor::optim::{Adam, Sgd};
use tensor::prelude::*;
use tensor_tests::decoder::Decoder;
use tensor_tests::{devices, everywhere};

use crate::faults::{assert_fails, panic_message};

/// Takes ten steps by calls and ten by a graph, on each device. After each, `between` may change the state, and what
/// it gives has to agree. The graph calls the step this many times.
#[track_caller]
fn check<S>(
    calls: usize,
    start: impl Fn(Device) -> S,
    step: impl Fn(&mut S),
    between: impl Fn(&mut S, usize) -> Vec<f32>,
) {
    for device in everywhere() {
        let (mut plain, called) = (start(device), Cell::new(0));
        let mut graph = Graph::new(device, start(device), |state| {
            called.set(called.get() + 1);
            step(state);
        });
        for n in 0..10 {
            step(&mut plain);
            graph.replay().unwrap();
            assert_eq!(between(&mut graph, n), between(&mut plain, n), "after step {n} on {device}");
        }
        assert_eq!(called.get(), if device == Device::Cpu { 10 } else { calls }, "the calls on {device}");
    }
}

fn pair(device: Device) -> [Tensor<f32, R1>; 2] {
    [tensor![1.0, 2.0, 3.0], tensor![0.5, 0.25, -1.0]].map(|own| own.to(device).unwrap())
}

#[test]
fn inputs_change_and_temporaries_stay_private() {
    let step = |[total, x]: &mut [Tensor<f32, R1>; 2]| *total += &(&*x * 2.0).cumsum(0).flip(0);
    check(1, pair, step, |[total, x], n| {
        x.assign([n as f32, 1.0, 2.0]);
        // These would be given the temporaries' memory, if the pool had it.
        let others = [(); 8].map(|()| x.full_like(9.0));
        [total.to_vec(), others[7].to_vec()].concat()
    });
}

#[test]
fn a_result_is_written_again_and_a_replaced_tensor_is_followed() {
    check(
        2,
        pair,
        |[result, x]| *result = &*x + 1.0,
        |[result, x], _| {
            *x *= 2.0;
            result.to_vec()
        },
    );
    let fibonacci = |[a, b]: &mut [Tensor<f32, R1>; 2]| (*a, *b) = (b.clone(), &*a + &*b);
    check(2, pair, fibonacci, |[a, b], _| {
        *b += 1.0;
        [a.to_vec(), b.to_vec()].concat()
    });
}

#[test]
fn state_that_only_the_first_run_makes_is_not_made_again() {
    type Vector = Tensor<f32, R1>;
    let step = |([x, _], total): &mut ([Vector; 2], Option<Vector>)| {
        *total.get_or_insert_with(|| x.zeros_like()) += &*x;
    };
    check(2, |device| (pair(device), None), step, |(_, total), _| total.as_ref().unwrap().to_vec());
}

#[test]
fn data_from_the_host_is_a_constant() {
    let step = |[x, y]: &mut [Tensor<f32, R1>; 2]| {
        let (weights, mut made) = (vec![1.0, 2.0, 4.0], tensor![3.0f32, 5.0, 7.0].to(x.device()).unwrap());
        made += &(&*y + 1.0);
        comprehend!(x[i] += weights[i] * made[i] for i);
    };
    check(1, pair, step, |[x, _], _| x.to_vec());
}

#[test]
fn what_would_make_a_replay_wrong_has_the_step_recorded_again() {
    let step = |[total, x]: &mut [Tensor<f32, R1>; 2]| *total += &*x;
    check(5, pair, step, |[total, x], n| {
        match n {
            1 => *x = x.full_like(7.0),
            3 => x[[1]] = 100.0,
            5 => return vec![total[[1]]],
            7 => *total = total.view().to(Device::Cpu).unwrap().to(x.device()).unwrap(),
            // To read an input changes nothing.
            _ => assert!(x[[0]] > 0.0),
        }
        total.to_vec()
    });
}

#[test]
fn a_tensor_that_has_left_the_state_is_not_written_under_a_reference() {
    for device in devices() {
        let mut graph = Graph::new(device, pair(device), |[x, _]| *x += 1.0);
        (0..2).for_each(|_| graph.replay().unwrap());
        let taken = std::mem::replace(&mut graph[0], Tensor::zeros_on([3], device).unwrap());
        let elements = taken.as_slice().unwrap();
        (0..2).for_each(|_| graph.replay().unwrap());
        assert_eq!((elements, (&taken + 0.0).to_vec()), (&[3.0, 4.0, 5.0][..], vec![3.0, 4.0, 5.0]));
        assert_eq!(graph[0].to_vec(), [2.0; 3]);
    }
}

#[test]
fn random_streams_go_on() {
    let step = |(rng, [x, _]): &mut (Rng, [Tensor<f32, R1>; 2])| {
        let (mut copy, mut fresh) = (rng.clone(), Rng::seed(9).on(x.device()).unwrap());
        let (a, b) = (rng.uniform([3], 0.0f32..1.0), rng.normal([3], 0.0f32, 1.0));
        let (c, keep) = (rng.integers([3], 0..9), rng.bernoulli([3], 0.5));
        let (d, e) = (copy.uniform([3], 0.0f32..2.0), fresh.uniform([3], 0.0f32..1.0));
        x.assign(fuse!(d + e + if keep { a + b } else { c as f32 }));
    };
    let start = |device| (Rng::seed(1).on(device).unwrap(), pair(device));
    check(2, start, step, |(rng, [x, _]), n| {
        if n == 6 {
            *rng = Rng::seed(2).on(x.device()).unwrap();
        }
        [x.to_vec(), rng.uniform([n % 2], 0.0..1.0).to_vec()].concat()
    });
}

#[derive(Params)]
struct Run {
    w: Var<f32, R2>,
    b: Var<f32, R1>,
    adam: Adam,
    sgd: Sgd,
    rng: Rng,
}

impl Run {
    fn new(device: Device) -> Self {
        let mut rng = Rng::seed(3).on(device).unwrap();
        let (w, b) = (rng.normal([5, 4], 0.0, 1.0).require_grad(), rng.normal([4], 0.0, 1.0).require_grad());
        Self { w, b, adam: Adam::new(0.1), sgd: Sgd::new(0.1), rng }
    }

    fn loss(&mut self) -> Var<f32, R0> {
        let x = self.rng.normal([6, 5], 0.0f32, 1.0).constant();
        (x.matmul(&self.w) + &self.b).tanh().square().mean() + (&self.w * &self.b).sum()
    }

    fn update(&mut self, gradients: &Gradients) {
        self.adam.step(&mut self.w, gradients);
        self.sgd.step(&mut self.b, gradients);
    }

    /// While the loss lives, its graph holds the weights, and an optimiser replaces them.
    fn step(&mut self, keeps_loss: bool) {
        let loss = self.loss();
        let (gradients, _kept) = (loss.backward(), keeps_loss.then_some(loss));
        self.update(&gradients);
    }

    fn weights(&self) -> Vec<f32> {
        [self.w.value().to_vec(), self.b.value().to_vec()].concat()
    }
}

#[test]
fn optimisers_count_their_steps_and_follow_a_schedule() {
    for (calls, keeps_loss) in [(2, false), (3, true)] {
        check(
            calls,
            Run::new,
            |run| run.step(keeps_loss),
            |run, n| {
                run.adam.set_learning_rate(0.1 / (n + 1) as f64);
                run.sgd.set_learning_rate(0.01 * n as f64);
                run.weights()
            },
        );
    }
}

#[test]
fn a_checkpoint_and_a_snapshot_keep_their_values() {
    let (folder, snapshots) = (tempfile::tempdir().unwrap(), RefCell::new(Vec::new()));
    let path = folder.path().join("run.safetensors");
    check(
        7,
        Run::new,
        |run| run.step(false),
        |run, n| {
            match n {
                2 => tensor::io::save_params(&path, run).unwrap(),
                3 => SafeTensors::open(&path).unwrap().load_into(run).unwrap(),
                6 => snapshots.borrow_mut().push((run.w.detach(), run.w.value().to_vec())),
                _ => snapshots
                    .borrow()
                    .iter()
                    .for_each(|(snapshot, values)| assert_eq!(&snapshot.value().to_vec(), values)),
            }
            run.weights()
        },
    );
}

#[test]
fn an_optimiser_may_step_between_replays() {
    let start = |device| (Run::new(device), Gradients::default());
    let update = |(run, gradients): &mut (Run, Gradients), _| {
        gradients.clip_norm(0.1);
        run.update(gradients);
        run.weights()
    };
    check(2, start, |(run, gradients)| *gradients = run.loss().backward(), update);

    // The loss keeps the old weights alive, so a recording would go on reading those.
    let step = |((run, gradients), kept): &mut ((Run, Gradients), Option<Var<f32, R0>>)| {
        *gradients = kept.insert(run.loss()).backward();
    };
    for device in devices() {
        let (mut plain, mut graph) = ((start(device), None), Graph::new(device, (start(device), None), step));
        for n in 0..8 {
            step(&mut plain);
            if let Err(error) = graph.replay() {
                assert!(error.to_string().contains("keep no `Var` of a loss"), "{error}");
            }
            assert_eq!(update(&mut graph.0, n), update(&mut plain.0, n));
        }
    }
}

#[test]
fn decoding() {
    check(2, Decoder::new, Decoder::step, |decoder, n| {
        // A prompt's tokens take the place of those that were drawn.
        if n < 4 {
            decoder.token.fill(n as i64);
        }
        vec![decoder.token.item() as f32]
    });
}

#[test]
fn a_graph_in_a_graph_and_another_threads_work() {
    for device in devices() {
        let ([mut x, y], calls) = (pair(device), Cell::new(0));
        let mut inner = Graph::new(device, &mut x, |x| **x *= 2.0);
        let step = || {
            calls.set(calls.get() + 1);
            (0..2).for_each(|_| inner.replay().unwrap());
            std::thread::scope(|scope| _ = scope.spawn(|| assert_eq!(y.sum(), -0.25)));
        };
        let mut outer = device.capture(step).unwrap();
        outer.replay().unwrap();
        drop(outer);
        drop(inner);
        assert_eq!((x.to_vec(), calls.get()), (vec![16.0, 32.0, 48.0], 1));
    }
}

#[test]
fn what_no_replay_could_do_is_an_error() {
    for device in devices() {
        let ([mut x, y], mut totals) = (pair(device), [0.0; 3]);
        let (place, read) = (format!("{}:{}:", file!(), line!()), device.capture(|| x += y.sum()).map(drop));
        assert_fails(read, &["reads a tensor on the host", &place, "between replays"]);
        assert_eq!(x.to_vec(), [0.75, 1.75, 2.75], "the step has run");
        assert_fails(device.capture(|| _ = y[[0]]), &["reads a tensor on the host", file!()]);
        assert_fails(device.capture(|| _ = y.slice(s![..1]).to_vec()), &["reads a tensor on the host", file!()]);
        assert_fails(device.capture(|| _ = y.exp().to(Device::Cpu)), &["reads a tensor on the host", file!()]);
        assert_fails(device.capture(|| comprehend!(totals[i] = y[i] for i)), &["writes a slice", file!()]);
        assert_fails(device.capture(|| device.synchronize().unwrap()), &["waits for", file!()]);
        assert_fails(device.capture(|| _ = Rng::seed(0).bernoulli([1], 0.5)), &["random numbers on the CPU"]);

        let mut growing = Graph::new(device, y.clone(), |own| *own = concat(0, [&*own, &y]));
        assert_fails((0..5).try_for_each(|_| growing.replay()), &["different tensors", "keep their shapes"]);
        assert_eq!(growing.len(), 18);

        assert!(panic_message(|| device.capture(|| _ = &y + &y.tile([2]))).contains("[6]"));
        device.capture(|| x *= 4.0).unwrap().replay().unwrap();
        assert_eq!(x.to_vec(), [12.0, 28.0, 44.0]);
    }
    assert_fails(Device::Cuda(99).capture(|| ()), &["cuda:99"]);
}

#[test]
fn a_fault_in_a_replay_names_its_line() {
    for device in devices() {
        let ([mut x, y], at) = (pair(device), tensor![1].to(device).unwrap());
        let (place, step) = (format!("{}:{}:", file!(), line!()), |at: &mut Tensor<i64, R1>| x += &y.take(0, &*at));
        let mut graph = Graph::new(device, at, step);
        for position in [1, 2, 3, 0] {
            graph.fill(position);
            graph.replay().unwrap();
            match device.synchronize() {
                outcome if position == 3 => assert_fails(outcome, &["out of bounds", "reaches 3", &place]),
                outcome => outcome.unwrap(),
            }
        }
    }
}
