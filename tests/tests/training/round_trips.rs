//! Every field comes back exactly.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::marker::PhantomData;

use tensor::autograd::{Visitor, VisitorMut};
use tensor::io::save_params;
use tensor::optim::{Adam, Sgd};
use tensor::prelude::*;
use tensor_tests::devices;

use crate::{Checkpoint, Weights, assert_says, bytes, descent, leaf};

/// Loads each into the other.
#[track_caller]
fn both_ways<P: Params + Clone + Debug>(a: P, b: P) {
    for (saved, start) in [(&a, &b), (&b, &a)] {
        let loaded = Checkpoint::of(saved).loaded(start.clone());
        assert_eq!(format!("{loaded:?}"), format!("{saved:?}"));
        assert!(bytes(&loaded) == bytes(saved));
    }
}

#[derive(Params)]
struct Run {
    w: Weights,
    adam: Adam,
    epoch: usize,
    mean: Tensor<f32, R1>,
    rng: Rng,
    device: Device,
    best: Option<Tensor<f32, R1>>,
    #[params(skip)]
    note: u8,
}

impl Run {
    fn new(device: Device) -> Self {
        let (w, mean) = (tensor![1.0, -2.0].to(device).unwrap(), Tensor::zeros_on(2, device).unwrap());
        let rng = Rng::seed(1).on(device).unwrap();
        Self { w: w.require_grad(), adam: Adam::new(0.1), epoch: 0, mean, rng, device, best: None, note: 0 }
    }

    fn train(&mut self, epochs: usize) {
        for _ in 0..epochs {
            self.mean += self.rng.uniform(2, -1.0..1.0);
            let gradients = descent(&(&self.w - &self.mean));
            self.adam.step(&mut self.w, &gradients);
            self.adam.set_learning_rate(self.adam.learning_rate() * 0.5);
            (self.epoch, self.best) = (self.epoch + 1, Some(self.w.value().clone()));
        }
    }

    fn devices(&self) -> [Device; 5] {
        let drawn = self.rng.clone().uniform(1, 0.0f32..1.0);
        [self.w.device(), self.mean.device(), drawn.device(), self.device, self.best.as_ref().unwrap().device()]
    }
}

#[test]
fn a_whole_run_resumes() {
    for device in Device::all() {
        let mut run = Run { note: 1, ..Run::new(device) };
        run.train(3);
        let mut resumed = Checkpoint::of(&run).loaded(Run::new(device));
        assert_eq!((resumed.epoch, &resumed.mean, &resumed.rng, &resumed.best), (3, &run.mean, &run.rng, &run.best));
        assert_eq!((resumed.adam.learning_rate(), resumed.note, resumed.devices()), (0.0125, 0, [device; 5]));
        run.train(2);
        resumed.train(2);
        assert_eq!(resumed.w.value(), run.w.value());
    }
}

#[test]
fn a_run_can_move_between_devices() {
    for device in devices() {
        for (from, to) in [(device, Device::Cpu), (Device::Cpu, device)] {
            let mut run = Run::new(from);
            run.train(2);
            let mut resumed = Checkpoint::of(&run).loaded(Run::new(to));
            assert_eq!(resumed.devices(), [to; 5]);
            run.train(1);
            resumed.train(1);
            assert_close!(resumed.w.value().to(Device::Cpu).unwrap(), run.w.value().to(Device::Cpu).unwrap());
        }
        both_ways(Rng::seed(3).on(device).unwrap(), Rng::seed(4));
    }
}

#[test]
fn numbers_and_text() {
    let nan = f32::from_bits(0xffc0_1234);
    both_ways((i8::MIN, i16::MIN, i32::MIN, i64::MIN, i128::MIN + 5, isize::MIN), (1, 2, 3, 4, -5, 6));
    both_ways((u8::MAX, u16::MAX, u32::MAX, u64::MAX, u128::MAX - 5, usize::MAX), (1, 2, 3, 4, 5, 6));
    both_ways(
        (f16::MAX, bf16::MIN, nan, -0.0f64, Complex::new(1.0f32, 2.0), Complex::new(0.1, f64::INFINITY)),
        Default::default(),
    );
    assert_eq!(Checkpoint::of(&nan).loaded(0.0f32).to_bits(), nan.to_bits());
    both_ways(
        (true, '🦀', "é\0\"".to_owned(), "one", DType::Complex64, Device::Cuda(7), (), PhantomData::<str>),
        (false, 'a', String::new(), "other", DType::U8, Device::Cpu, (), PhantomData),
    );
}

#[test]
fn plain_tensors() {
    fn of<T: Element>(value: T) {
        both_ways(tensor![[value, T::ZERO, T::ONE], [T::ZERO; 3]].into_t(), Tensor::ones([3, 2]).into_t().into_t());
    }
    of(true);
    of(i128::MIN);
    of(usize::MAX);
    of(bf16::MAX);
    of(Complex::new(1.0f64, -2.0));
    both_ways(tensor![["a".to_owned(), "é".to_owned()]], tensor![[String::new()]]);
    both_ways(Some(tensor!['x', 'y']), None);
    // An empty one is a placeholder.
    assert_eq!(Checkpoint::of(&tensor![1u8, 2]).loaded(Tensor::<u8, R1>::zeros(0)), tensor![1, 2]);
}

#[test]
fn plain_tensors_replace_a_checkpoint() {
    #[derive(Params)]
    struct Model<T: Float> {
        w: Tensor<T, R1>,
    }
    fn save<T: Float>(checkpoint: &Checkpoint, w: Tensor<T, R1>) {
        save_params(checkpoint.path(), &Model { w }).unwrap();
    }
    let checkpoint = Checkpoint::of(&leaf(0.0));
    save(&checkpoint, tensor![1.0f32, 2.0]);
    assert_eq!(checkpoint.open().get::<f32, R1>("w").unwrap(), tensor![1.0, 2.0]);
}

#[derive(Clone, Debug, Params)]
enum Schedule {
    Then(Box<Schedule>, Box<Schedule>),
    Constant,
    Decay { from: u32, by: f64 },
}

#[test]
fn containers_of_data_take_the_saved_layout() {
    both_ways(Some(0.25f32), None);
    both_ways((Some(Some(1u8)), Some(None::<u8>), None), (Some(None), None, Some(Some(Box::new(2u8)))));
    both_ways(Some((Tensor::scalar(3i64), Rng::seed(5), [1u8, 2])), None);
    both_ways(vec![0.5f32; 1000], vec![1.0]);
    both_ways(vec![vec![1u128], vec![]], vec![]);
    both_ways(vec![(1u32, "a".to_owned()), (2, "b".to_owned())], vec![(3, String::new())]);
    both_ways(BTreeMap::from([("a.b".to_owned(), 1i32), (String::new(), 2)]), BTreeMap::from([("c".to_owned(), 3)]));
    both_ways(BTreeMap::from([(10u64, ()), (9, ())]), BTreeMap::new());
    both_ways(BTreeMap::from([("loss", vec![1.0f64])]), BTreeMap::new());
    let decay = Schedule::Decay { from: 3, by: 0.5 };
    both_ways(Schedule::Then(Schedule::Constant.into(), decay.clone().into()), decay.clone());
    both_ways(vec![Schedule::Constant, decay], vec![Schedule::Constant; 2]);
    let buffer = vec![tensor![1.0f32], tensor![2.0, 3.0]];
    assert_eq!(Checkpoint::of(&buffer).loaded(Vec::<Tensor<f32, R1>>::new()), buffer);
    assert_eq!(Checkpoint::of(&vec![0.5f32; 1000]).open().names(), [""]);
}

#[test]
fn every_setting_of_an_optimiser() {
    let adam = Adam::new(0.3).betas(0.5, 0.6).epsilon(1e-3).weight_decay(0.1).decoupled_weight_decay(0.2);
    let sgd = Sgd::new(0.3).momentum(0.5).weight_decay(0.1);
    both_ways((adam.clone(), sgd.clone()), (Adam::new(1.0), Sgd::new(1.0)));
    both_ways(Some((adam.clone(), sgd)), None);

    let (mut w, mut stepped) = (leaf(1.0), Some(adam));
    let gradients = descent(&w);
    stepped.as_mut().unwrap().step(&mut w, &gradients);
    assert!(bytes(&Checkpoint::of(&stepped).loaded(None::<Adam>)) == bytes(&stepped));
    // One that had taken no step forgets those that it has taken since.
    assert!(Checkpoint::of(&Adam::new(0.1)).loaded(stepped.unwrap()).param_names().is_empty());
}

#[test]
fn an_implementation_by_hand_saves_the_fields_that_it_visits() {
    struct Layer(Weights, u32);

    impl Params for Layer {
        fn visit(&self, name: &str, visitor: &mut impl Visitor) {
            visitor.var(&format!("{name}/w"), &self.0);
            self.1.visit(&format!("{name}/calls"), visitor);
        }

        fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
            visitor.var(&format!("{name}/w"), &mut self.0);
            self.1.visit_mut(&format!("{name}/calls"), visitor);
        }
    }

    #[derive(Params)]
    struct Unsized<P: ?Sized>(u8, P);

    let loaded = Checkpoint::of(&Unsized(1, Layer(leaf(2.0), 7))).loaded(Unsized(0, Layer(leaf(0.0), 0)));
    assert_eq!((loaded.0, loaded.1.0.item(), loaded.1.1, loaded.param_names()), (1, 2.0, 7, vec!["1/w".to_owned()]));
}

#[test]
fn what_cannot_be_saved_leaves_the_old_file() {
    #[derive(Params)]
    struct Skipped(#[params(skip)] ());

    let checkpoint = Checkpoint::of(&leaf(1.0));
    let colliding = BTreeMap::from([("a", BTreeMap::from([("b.c", 1)])), ("a.b", BTreeMap::from([("c", 2)]))]);
    let failures = [
        (save_params(checkpoint.path(), &colliding), r#""a.b.c": two parts have this name"#),
        (save_params(checkpoint.path(), &(tensor![Some(1u8)],)), "cannot be saved; use a `Vec`, or `#[params(skip)]`"),
        (save_params(checkpoint.path(), &Skipped(())), "there is nothing to save"),
    ];
    failures.into_iter().for_each(|(result, cause)| assert_says(&result.unwrap_err().to_string(), &[cause]));
    assert_eq!(checkpoint.loaded(leaf(0.0)).item(), 1.0);
}

#[test]
fn saving_copies_no_tensor() {
    let (checkpoint, run) = (Checkpoint::new(), (Tensor::<f64, R1>::zeros(1 << 19), vec![0u64; 1 << 19]));
    assert!(allocation_counter::measure(|| save_params(checkpoint.path(), &run).unwrap()).bytes_max < 1 << 20);
}
