//! The real model against what `record.py` recorded. It comes from the hub, or from the folder `$GPT2_MODEL`.

use std::env;
use std::ffi::OsString;
use std::process::Command;
use std::sync::LazyLock;

use tensor::io::SafeTensors;
use tensor::prelude::*;
use tensor_gpt2::{DISTILGPT2, Gpt2, Sampler, Source};

/// The model's name, once its files are at hand: otherwise each test would download them.
static MODEL: LazyLock<OsString> = LazyLock::new(|| {
    let name = env::var_os("GPT2_MODEL").unwrap_or(DISTILGPT2.into());
    for file in ["config.json", "model.safetensors", "tokenizer.json"] {
        Source::new(&name).unwrap().file(file).unwrap();
    }
    name
});

fn recording() -> SafeTensors {
    SafeTensors::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pytorch.safetensors")).unwrap()
}

#[test]
fn logits_and_greedy_tokens_match_pytorch() {
    let (source, recorded) = (Source::new(&*MODEL).unwrap(), recording());
    let tokens = |name| recorded.get::<i64, R1>(name).unwrap().cast::<u32>().to_vec();
    let (prompt, greedy) = (tokens("prompt"), tokens("greedy"));
    let text = recorded.metadata()["prompt"].clone();
    assert_eq!(source.tokenizer().unwrap().encode(text, false).unwrap().get_ids(), prompt);
    assert_eq!(greedy.len(), 32);

    let strided = recorded.get::<f32, R2>("strided_logits").unwrap();
    let stride: isize = recorded.metadata()["stride"].parse().unwrap();
    for device in Device::all() {
        let model = Gpt2::load(&source, device).unwrap();
        let (mut cache, mut sampler) = (model.cache().unwrap(), Sampler::new(0.0, 0, device).unwrap());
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

#[test]
fn the_program_prints_the_same_text() {
    let recorded = recording();
    let mut program = Command::new(env!("CARGO_BIN_EXE_tensor-gpt2"));
    program.arg(&recorded.metadata()["prompt"]).args(["--temperature=0", "--tokens=32", "--model"]).arg(&*MODEL);
    let output = program.output().unwrap();
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && report.contains("wrote 32 at"), "{report}");
    assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{}\n", recorded.metadata()["text"]));
}
