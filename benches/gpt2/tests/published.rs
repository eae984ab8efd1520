//! Real models against what `record.py` recorded. They come from the hub, or from the folders `$GPT2_MODEL` and
//! `$LLAMA_MODEL`.

use std::env;
use std::ffi::OsString;
use std::process::Command;
use std::sync::LazyLock;

use tensor::io::SafeTensors;
use tensor::prelude::*;
use tensor_gpt2::{DISTILGPT2, SMOLLM2, Sampler, Source, Weights, load};

/// Each model's name and its recording, once its files are at hand: otherwise each test would download them.
static MODELS: LazyLock<[(OsString, SafeTensors); 2]> = LazyLock::new(|| {
    [("GPT2_MODEL", DISTILGPT2, "distilgpt2"), ("LLAMA_MODEL", SMOLLM2, "smollm2")].map(
        |(variable, name, recording)| {
            let name = env::var_os(variable).unwrap_or(name.into());
            for file in ["config.json", "model.safetensors", "tokenizer.json"] {
                Source::new(&name).unwrap().file(file).unwrap();
            }
            (name, SafeTensors::open(format!("{}/tests/{recording}.safetensors", env!("CARGO_MANIFEST_DIR"))).unwrap())
        },
    )
});

fn tokens(recorded: &SafeTensors, name: &str) -> Vec<u32> {
    recorded.get::<i64, R1>(name).unwrap().cast().to_vec()
}

#[test]
fn logits_and_greedy_tokens_match_pytorch() {
    for (name, recorded) in &*MODELS {
        let (source, prompt, greedy) =
            (Source::new(name).unwrap(), tokens(recorded, "prompt"), tokens(recorded, "greedy"));
        let text = recorded.metadata()["prompt"].clone();
        assert_eq!(source.tokenizer().unwrap().encode(text, true).unwrap().get_ids(), prompt);
        assert_eq!(greedy.len(), 32);

        let strided = recorded.get::<f32, R2>("strided_logits").unwrap();
        let stride: isize = recorded.metadata()["stride"].parse().unwrap();
        for device in Device::all() {
            let model = load(&source, Some(Weights::F32), device).unwrap();
            let (mut cache, mut sampler) = (model.cache(100).unwrap(), Sampler::new(0.0, 0, device).unwrap());
            let mut logits = model.read(&prompt, &mut cache).unwrap();
            assert_eq!(logits.device(), device);
            assert_close!(logits, recorded.get::<f32, R1>("logits").unwrap(), rtol = 0.0, atol = 1e-3);

            for (position, &token) in (prompt.len()..).zip(&greedy) {
                assert_eq!(sampler.choose(&logits), token, "at position {position} on {device}");
                logits = model.read(&[token], &mut cache).unwrap();
                assert_close!(logits.slice(s![..;stride]), strided.index_axis(0, position), rtol = 0.0, atol = 1e-3);
            }
        }
    }
}

#[test]
fn narrow_weights_predict_nearly_the_same() {
    for (name, recorded) in &*MODELS {
        let expected = recorded.get::<f32, R1>("logits").unwrap().log_softmax(0);
        for (weights, bound) in [(Weights::Bf16, 0.01), (Weights::Q8, 0.05), (Weights::Q4, 0.5)] {
            let model = load(&Source::new(name).unwrap(), Some(weights), Device::Cpu).unwrap();
            let own = model.read(&tokens(recorded, "prompt"), &mut model.cache(100).unwrap()).unwrap().log_softmax(0);
            let divergence = comprehend!(sum(expected[v].exp() * (expected[v] - own[v]) for v));
            assert!(divergence < bound, "{divergence} for {name:?} in {weights:?}");
        }
    }
}

#[test]
fn the_program_prints_the_same_text() {
    for (name, recorded) in &*MODELS {
        let mut program = Command::new(env!("CARGO_BIN_EXE_tensor-gpt2"));
        program.arg(&recorded.metadata()["prompt"]).args(["--temperature=0", "--tokens=32", "--model"]).arg(name);
        let output = program.output().unwrap();
        let report = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && report.contains("wrote 32 at"), "{report}");
        assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{}\n", recorded.metadata()["text"]));
    }
}
