//! Making a model from a seed, for a machine that cannot download one.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};
use tensor::io::SafeTensorsWriter;
use tensor::prelude::*;

use crate::Config;

/// Writes the three files of a model.
pub fn write(folder: &Path, config: &Config, seed: u64) -> Result<()> {
    fs::write(folder.join("config.json"), serde_json::to_vec(config)?)?;
    fs::write(folder.join("tokenizer.json"), tokenizer(config.vocabulary).to_string())?;
    Ok(weights(config, seed).write(folder.join("model.safetensors"))?)
}

/// Uniform weights, since their bits are the same on every processor. A matrix has a variance of one over its fan-in,
/// so that at any width each layer changes the logits.
fn weights(config: &Config, seed: u64) -> SafeTensorsWriter<'static> {
    let (mut rng, mut writer) = (Rng::seed(seed), SafeTensorsWriter::new());
    let mut add = |name: String, shape: &[usize], centre: f32, radius: f32| {
        writer.add(name, rng.uniform(shape.to_vec(), centre - radius..centre + radius));
    };
    let radius = |fan_in: usize| (3.0 / fan_in.max(1) as f32).sqrt();
    let (width, inner) = (config.width, config.inner_width());
    add("wte.weight".to_owned(), &[config.vocabulary, width], 0.0, radius(width));
    add("wpe.weight".to_owned(), &[config.context, width], 0.0, radius(width));

    let mut norms = vec!["ln_f".to_owned()];
    for layer in 0..config.layers {
        norms.extend([format!("h.{layer}.ln_1"), format!("h.{layer}.ln_2")]);
        for (name, inputs, outputs) in [
            ("attn.c_attn", width, 3 * width),
            ("attn.c_proj", width, width),
            ("mlp.c_fc", width, inner),
            ("mlp.c_proj", inner, width),
        ] {
            add(format!("h.{layer}.{name}.weight"), &[inputs, outputs], 0.0, radius(inputs));
            add(format!("h.{layer}.{name}.bias"), &[outputs], 0.0, 0.1);
        }
    }
    for name in norms {
        add(format!("{name}.weight"), &[width], 1.0, 0.1);
        add(format!("{name}.bias"), &[width], 0.0, 0.1);
    }
    writer
}

/// It reads a text as one token for each byte, and writes a token as its number.
fn tokenizer(vocabulary: usize) -> Value {
    let name = |token| if token < 256 { format!("<0x{token:02X}>") } else { format!("<{token}>") };
    let names: Map<_, _> = (0..vocabulary).map(|token| (name(token), token.into())).collect();
    json!({
        "model": { "type": "BPE", "vocab": names, "merges": [], "byte_fallback": true },
        "decoder": { "type": "Fuse" },
    })
}
