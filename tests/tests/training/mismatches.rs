//! Files that do not match what they are loaded into.

use std::collections::BTreeMap;

use tensor::io::SafeTensorsWriter;
use tensor::optim::{Adam, Sgd};
use tensor::prelude::*;

use crate::{Checkpoint, Weights, assert_says, bytes, descent, leaf};

fn layers(count: usize, value: f32) -> Vec<Weights> {
    (0..count).map(|_| leaf(value)).collect()
}

#[derive(Params)]
struct Run {
    w: Weights,
    adam: Adam,
}

impl Run {
    fn after(steps: usize) -> Self {
        let Self { mut w, mut adam } = Self { w: leaf(1.0), adam: Adam::new(0.1) };
        for _ in 0..steps {
            let gradients = descent(&w);
            adam.step(&mut w, &gradients);
        }
        Self { w, adam }
    }
}

#[test]
fn another_number_of_layers() {
    let (long, short) = (Checkpoint::of(&layers(12, 1.0)), Checkpoint::of(&layers(6, 1.0)));
    assert_says(&long.refusal(&mut layers(6, 0.0)), &[r#"unused in the file: ["10", "11", "6", "7", "8", "9"]"#]);
    assert_says(&long.refusal(&mut layers(0, 0.0)), &["unused in the file"]);
    assert_says(&long.refusal(&mut vec![tensor![0.0f32]; 6]), &["unused in the file"]);
    assert_says(&short.refusal(&mut layers(8, 0.0)), &[r#"missing from the file: ["6", "7"]"#, "load_partial"]);

    let mut model = layers(8, 0.0);
    let unmatched = short.open().load_partial(&mut model).unwrap();
    assert_eq!((unmatched.missing, unmatched.unused), (vec!["6".to_owned(), "7".to_owned()], vec![]));
    assert_eq!(Vec::from_iter(model.iter().map(Var::item)), [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 0.0]);
    assert_eq!(long.open().load_partial(&mut model).unwrap().unused, ["10", "11", "8", "9"]);
}

#[test]
fn an_absent_or_renamed_optimiser() {
    #[derive(Params)]
    struct Renamed {
        w: Weights,
        optimiser: Adam,
    }

    let absent = Checkpoint::of(&BTreeMap::from([("w", leaf(5.0))]));
    assert_says(&absent.refusal(&mut Run::after(0)), &["missing from the file", "adam.learning_rate"]);
    let Run { w, adam } = Run::after(2);
    let renamed = Checkpoint::of(&Renamed { w, optimiser: adam });
    assert_says(&renamed.refusal(&mut Run::after(1)), &["adam.learning_rate", "unused in the file", "optimiser.mean"]);

    let mut run = Run::after(1);
    let unmatched = absent.open().load_partial(&mut run).unwrap();
    assert!(unmatched.missing.iter().all(|name| name.starts_with("adam.")) && unmatched.missing.len() == 6);
    assert!(run.w.item() == 5.0 && bytes(&run.adam) == bytes(&Run::after(1).adam));

    let adam = Checkpoint::of(&Run::after(1).adam);
    assert_says(&adam.refusal(&mut Sgd::new(0.1)), &["momentum", "mean_square", "not part of this optimiser's state"]);
}

#[test]
fn an_architecture_is_never_changed() {
    #[derive(Params)]
    enum Norm {
        Layer(Weights),
        Rms(Weights),
        Off,
    }

    let layer = Checkpoint::of(&(Norm::Layer(leaf(1.0)),));
    assert_says(&layer.refusal(&mut (Norm::Rms(leaf(0.0)),)), &[r#"["0::Rms"]"#, r#"["0::Layer"]"#]);
    assert_says(&layer.refusal(&mut (Norm::Off,)), &[r#"["0::Off"]"#, r#"["0.0", "0::Layer"]"#]);
    assert_says(&Checkpoint::of(&(Norm::Off,)).refusal(&mut (Norm::Rms(leaf(0.0)),)), &[r#"["0::Rms", "0.0"]"#]);
    let (with, without) = (&mut (Some(leaf(1.0)),), &mut (None::<Weights>,));
    assert_says(&Checkpoint::of(with).refusal(without), &[r#"unused in the file: ["0"]"#]);
    assert_says(&Checkpoint::of(without).refusal(with), &[r#"missing from the file: ["0"]"#]);
}

#[test]
fn a_late_failure_changes_nothing() {
    let saved = Checkpoint::of(&(7u32, vec![1u8], Some('a'), Rng::seed(1), Run::after(2), tensor![1.0f32, 2.0]));
    let start = || (0u32, Vec::<u8>::new(), None::<char>, Rng::seed(2), Run::after(1));
    let (a, b, c, d, e) = start();
    let mut other = (a, b, c, d, e, tensor![0.0f32]);
    assert_says(&saved.refusal(&mut other), &[r#"tensor "5": has shape [2], not [1]"#]);
    assert!(saved.open().load_partial(&mut other).is_err() && other.0 == 0);
    let (a, b, c, d, e) = start();
    assert_says(&saved.refusal(&mut (a, b, c, d, e, tensor![0i32, 0])), &["holds f32 of shape [2], not i32"]);
}

fn written(writer: &SafeTensorsWriter<'_>) -> Checkpoint {
    let checkpoint = Checkpoint::new();
    writer.write(checkpoint.path()).unwrap();
    checkpoint
}

#[test]
fn another_programs_file_need_hold_only_the_vars() {
    let start = || (leaf(0.0), 9usize, tensor![0.0f32], Some("kept".to_owned()), Run::after(1).adam);
    let mut writer = SafeTensorsWriter::new();
    writer.add("1", Tensor::scalar(4i64));
    assert_says(&written(&writer).refusal(&mut start()), &[r#"missing from the file: ["0"]."#]);
    writer.add("0", tensor![1.0f32]).add("2", tensor![2.0f32]);
    let (w, count, mean, text, adam) = written(&writer).loaded(start());
    assert_eq!((w.item(), count, mean.item(), text.unwrap()), (1.0, 4, 2.0, "kept".to_owned()));
    assert!(adam.param_names().is_empty() && adam.learning_rate() == 0.1);
    writer.add("extra", tensor![1u8]);
    assert_says(&written(&writer).refusal(&mut start()), &[r#"unused in the file: ["extra"]"#]);
}

#[test]
fn values_that_no_run_could_have_saved() {
    fn one<T: Element, R: Rank>(name: &str, value: Tensor<T, R>) -> Checkpoint {
        written(SafeTensorsWriter::new().add(name, value))
    }
    assert_says(&one("", Tensor::scalar(-1i64)).refusal(&mut 0u128), &["holds -1, which does not fit u128"]);
    assert_says(&one("", Tensor::scalar(300u64)).refusal(&mut 0u8), &["holds 300, which does not fit u8"]);
    assert_says(&one("", Tensor::scalar(0xd800u32)).refusal(&mut 'a'), &["not a `char`"]);
    assert_says(&one("", tensor![0xffu8]).refusal(&mut String::new()), &["does not hold text"]);
    assert_says(&one("beta1", Tensor::scalar(1.0)).refusal(&mut Adam::new(0.1)), &["the first beta must be"]);
    assert_says(&one("steps", Tensor::scalar(0.5)).refusal(&mut Sgd::new(0.1)), &["not a number of steps"]);
    assert_says(&one("steps", Tensor::scalar(1.0)).refusal(&mut Adam::new(0.1)), &[r#"["mean", "mean_square"]"#]);

    assert_eq!(Checkpoint::of(&1u8).open().metadata()["tensor.version"], "2");
    let mut writer = SafeTensorsWriter::new();
    assert_says(&written(writer.metadata("tensor.version", "3")).refusal(&mut 0u8), &[r#"format version "3""#]);
    writer.metadata("tensor.version", "2").metadata("tensor.layouts", r#"{"": 1000000000000}"#);
    assert_says(&written(&writer).refusal(&mut vec![()]), &["has damaged metadata"]);
}
