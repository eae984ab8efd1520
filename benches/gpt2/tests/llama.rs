//! Small Llama-style models, which need no download.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;
use tensor::io::{Gguf, SafeTensorsWriter};
use tensor::prelude::*;
use tensor_gpt2::{Sampler, Source, Weights, Writer, load};

/// The logits after some tokens, which are the same whether those are read at once or the last ones singly.
fn logits(path: &Path, weights: Option<Weights>, device: Device, tokens: &[u32]) -> anyhow::Result<Tensor<f32, R1>> {
    let model = load(&Source::new(path)?, weights, device)?;
    let mut cache = model.cache(tokens.len())?;
    let whole = model.read(tokens, &mut cache)?;
    cache.truncate(tokens.len() - 2);
    model.read(&tokens[tokens.len() - 2..][..1], &mut cache)?;
    assert_close!(model.read(&tokens[tokens.len() - 1..], &mut cache)?, whole, rtol = 0.0, atol = 1e-3);
    let (before, sampler) = (device.stats().replays, Sampler::new(0.0, 0, device)?);
    let mut writer = Writer::new(&*model, model.cache(5)?, sampler, 0)?;
    while writer.write()?.is_some() {}
    assert!(device == Device::Cpu || device.stats().replays > before);
    Ok(whole.to(Device::Cpu)?)
}

#[test]
fn each_variant_matches_pytorch() {
    let recorded = SafeTensors::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/variants.safetensors")).unwrap();
    let tokens = recorded.get::<i64, R1>("tokens").unwrap().cast().to_vec();
    for name in ["llama3", "linear", "mistral", "qwen2"] {
        let (folder, mut writer) = (TempDir::new().unwrap(), SafeTensorsWriter::new());
        for (full, own) in
            recorded.names().into_iter().filter_map(|full| Some((full, full.strip_prefix(&format!("{name}/"))?)))
        {
            writer.add(own, recorded.get::<bf16, Dyn>(full).unwrap());
        }
        writer.write(folder.path().join("model.safetensors")).unwrap();
        let (config, path) = (&recorded.metadata()[name], folder.path().join("config.json"));
        fs::write(&path, config).unwrap();
        let expected = recorded.get::<f32, R1>(&format!("{name} logits")).unwrap();
        for device in Device::all() {
            assert_close!(logits(folder.path(), None, device, &tokens).unwrap(), expected, rtol = 0.0, atol = 1e-4);
        }

        for (key, value, cause) in [
            ("num_key_value_heads", json!(3), "4 heads cannot share 3"),
            ("hidden_act", json!("relu"), "`hidden_act` is \"relu\""),
            ("rope_scaling", json!({ "rope_type": "yarn" }), "`yarn` is not supported"),
            ("num_hidden_layers", json!(1u64 << 60), "layers.2.input_layernorm.weight"),
            ("intermediate_size", json!(1u64 << 60), "has shape [10, 12]"),
        ] {
            let mut config: Value = serde_json::from_str(config).unwrap();
            config[key] = value;
            fs::write(&path, config.to_string()).unwrap();
            let error = format!("{:#}", logits(folder.path(), None, Device::Cpu, &tokens).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}

const WIDTH: usize = 256;
const TOKENS: [&str; 9] = ["<s>", "▁", "a", "b", "▁a", "ab", "▁ab", "<0xC3>", "<0xA9>"];

/// A type of block: its number in the format, its weights, its bytes, the places of its `f16`s, and a fitting value.
struct Kind(u32, usize, usize, &'static [usize], f32);

const KINDS: [Kind; 12] = [
    Kind(2, 32, 18, &[0], 0.01),
    Kind(3, 32, 20, &[0, 2], 0.003),
    Kind(6, 32, 22, &[0], 0.005),
    Kind(7, 32, 24, &[0, 2], 0.002),
    Kind(8, 32, 34, &[0], 0.001),
    Kind(10, 256, 84, &[80, 82], 0.003),
    Kind(11, 256, 110, &[108], 0.001),
    Kind(12, 256, 144, &[0, 2], 0.0002),
    Kind(13, 256, 176, &[0, 2], 0.0001),
    Kind(14, 256, 210, &[208], 0.00005),
    Kind(20, 32, 18, &[0], 0.001),
    Kind(23, 256, 136, &[0], 0.00005),
];

/// A GGUF file of one block, whose matrices are random bytes.
fn gguf(&Kind(id, len, bytes, floats, scale): &Kind) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let word = |word: u32| word.to_le_bytes().to_vec();
    let list = |kind, items: Vec<Vec<u8>>| {
        [word(9), word(kind), (items.len() as u64).to_le_bytes().into(), items.concat()].concat()
    };
    let counts = [("block_count", 1), ("embedding_length", 256), ("feed_forward_length", 256), ("context_length", 64)];
    let counts = counts.into_iter().chain([("attention.head_count", 8), ("attention.head_count_kv", 2)]);
    let mut pairs =
        Vec::from_iter(counts.map(|(key, count)| [text(&format!("llama.{key}")), word(4), word(count)].concat()));
    pairs.extend(
        [
            ("general.architecture", [word(8), text("llama")].concat()),
            ("llama.attention.layer_norm_rms_epsilon", [word(6), word(1e-5f32.to_bits())].concat()),
            ("tokenizer.ggml.model", [word(8), text("llama")].concat()),
            ("tokenizer.ggml.bos_token_id", [word(4), word(0)].concat()),
            ("tokenizer.ggml.tokens", list(8, TOKENS.map(text).into())),
            ("tokenizer.ggml.scores", list(6, (0..9).map(|n| word((-n as f32).to_bits())).collect())),
            ("tokenizer.ggml.token_type", list(5, [3, 1, 1, 1, 1, 1, 1, 6, 6].map(word).into())),
        ]
        .map(|(key, value)| [text(key), value].concat()),
    );

    let (mut rng, mut entries, mut data) = (Rng::seed(id.into()), Vec::new(), Vec::<u8>::new());
    for (name, _, rows) in NAMES {
        let shape = if rows == 0 { vec![WIDTH] } else { vec![WIDTH, rows] };
        let lengths = shape.iter().flat_map(|&own| (own as u64).to_le_bytes()).collect();
        let place = [word(if rows == 0 { 0 } else { id }), (data.len() as u64).to_le_bytes().into()].concat();
        entries.push([text(&format!("{name}.weight")), word(shape.len() as u32), lengths, place].concat());
        if rows == 0 {
            data.extend(rng.uniform([WIDTH], 0.5f32..1.5).iter().flat_map(|own| own.to_le_bytes()));
        }
        for _ in 0..rows * WIDTH / len {
            let mut block = rng.integers([bytes], 0..256).cast::<u8>().to_vec();
            for &at in floats {
                block[at..at + 2].copy_from_slice(&f16::from_f32(rng.uniform([1], -scale..scale)[0]).to_le_bytes());
            }
            data.extend(block);
        }
        data.resize(data.len().next_multiple_of(32), 0);
    }
    let sizes = [entries.len(), pairs.len()].map(|own| (own as u64).to_le_bytes()).concat();
    let mut file = [b"GGUF".into(), word(3), sizes, pairs.concat(), entries.concat()].concat();
    file.resize(file.len().next_multiple_of(32), 0);
    [file, data].concat()
}

/// Each tensor's name in GGUF and elsewhere, and its rows if it is a matrix.
const NAMES: [(&str, &str, usize); 11] = [
    ("token_embd", "embed_tokens", TOKENS.len()),
    ("output_norm", "norm", 0),
    ("blk.0.attn_norm", "layers.0.input_layernorm", 0),
    ("blk.0.ffn_norm", "layers.0.post_attention_layernorm", 0),
    ("blk.0.attn_q", "layers.0.self_attn.q_proj", WIDTH),
    ("blk.0.attn_k", "layers.0.self_attn.k_proj", 64),
    ("blk.0.attn_v", "layers.0.self_attn.v_proj", 64),
    ("blk.0.attn_output", "layers.0.self_attn.o_proj", WIDTH),
    ("blk.0.ffn_gate", "layers.0.mlp.gate_proj", WIDTH),
    ("blk.0.ffn_up", "layers.0.mlp.up_proj", WIDTH),
    ("blk.0.ffn_down", "layers.0.mlp.down_proj", WIDTH),
];

/// Writes the same model as a folder, with its weights decoded by the library's reader.
fn decode(file: &Gguf, folder: &Path) {
    let mut writer = SafeTensorsWriter::new();
    for (name, usual, rows) in NAMES {
        let mut weight = file.get::<f32, Dyn>(&format!("{name}.weight")).unwrap();
        if name.ends_with("attn_q") || name.ends_with("attn_k") {
            weight =
                weight.into_shape([rows / 32, 16, 2, WIDTH]).into_permuted([0, 2, 1, 3]).into_shape(vec![rows, WIDTH]);
        }
        writer.add(format!("model.{usual}.weight"), weight);
    }
    writer.write(folder.join("model.safetensors")).unwrap();
    let config = json!({
        "model_type": "llama", "num_hidden_layers": 1, "hidden_size": WIDTH, "intermediate_size": WIDTH,
        "num_attention_heads": 8, "num_key_value_heads": 2, "vocab_size": TOKENS.len(), "max_position_embeddings": 64,
        "rms_norm_eps": 1e-5, "tie_word_embeddings": true,
    });
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
}

#[test]
fn each_type_of_block_matches_its_weights_decoded() {
    let (folder, tokens) = (TempDir::new().unwrap(), Rng::seed(0).integers([20], 0u32..9).to_vec());
    let path = folder.path().join("model.gguf");
    for kind in &KINDS {
        println!("type {}", kind.0);
        fs::write(&path, gguf(kind)).unwrap();
        decode(&Gguf::open(&path).unwrap(), folder.path());
        let expected = logits(folder.path(), None, Device::Cpu, &tokens).unwrap();
        assert!(expected.abs().max() > 0.1);
        for device in Device::all() {
            assert_close!(logits(&path, None, device, &tokens).unwrap(), expected, rtol = 0.0, atol = 1e-3);
        }
        // Rounding these again changes little more than the scale of a block that lacks the largest code.
        if let Some(weights) = [(2, Weights::Q4), (8, Weights::Q8)].into_iter().find(|own| own.0 == kind.0) {
            let error = (logits(folder.path(), Some(weights.1), Device::Cpu, &tokens).unwrap() - &expected).abs().max();
            assert!(error > 0.0 && error < 0.1 * expected.abs().max(), "{error}");
        }
    }
}

#[test]
fn a_gguf_file_has_its_tokenizer_and_is_refused_if_cut_off() {
    let (folder, bytes) = (TempDir::new().unwrap(), gguf(&KINDS[0]));
    let path = folder.path().join("model.gguf");
    fs::write(&path, &bytes).unwrap();
    let tokenizer = Source::new(&path).unwrap().tokenizer().unwrap();
    let tokens = tokenizer.encode("ab bé", true).unwrap().get_ids().to_vec();
    assert_eq!(tokens, [0, 6, 1, 3, 7, 8]);
    assert_eq!(tokenizer.decode(&tokens, true).unwrap(), " ab bé");

    fs::write(&path, &bytes[..bytes.len() - 100]).unwrap();
    assert!(logits(&path, None, Device::Cpu, &tokens).unwrap_err().to_string().contains("is truncated"));
}
