//! A small model with random weights, which needs no download.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use tensor::io::SafeTensorsWriter;
use tensor::prelude::*;
use tensor_gpt2::{Config, Gpt2, Sampler, Source};

const CONTEXT: usize = 40;

/// Its tokens are the letters `a` to `e`, and the end of a text lies outside them, so it never comes.
fn folder(change: impl FnOnce(&mut Value)) -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut config = json!({
        "n_layer": 2, "n_head": 3, "n_embd": 18, "n_inner": 20, "n_positions": CONTEXT, "vocab_size": 5,
        "eos_token_id": 5, "layer_norm_epsilon": 1e-5,
    });
    change(&mut config);
    let tokenizer = json!({
        "model": { "type": "BPE", "vocab": { "a": 0, "b": 1, "c": 2, "d": 3, "e": 4 }, "merges": [] },
        "decoder": { "type": "Fuse" },
    });
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();

    let mut shapes = vec![("wte.weight".to_owned(), vec![5, 18]), ("wpe.weight".to_owned(), vec![CONTEXT, 18])];
    let mut layer = |name: String, shape: &[usize]| {
        shapes.push((format!("{name}.weight"), shape.to_vec()));
        shapes.push((format!("{name}.bias"), shape[shape.len() - 1..].to_vec()));
    };
    layer("ln_f".to_owned(), &[18]);
    for block in 0..2 {
        layer(format!("h.{block}.ln_1"), &[18]);
        layer(format!("h.{block}.attn.c_attn"), &[18, 54]);
        layer(format!("h.{block}.attn.c_proj"), &[18, 18]);
        layer(format!("h.{block}.ln_2"), &[18]);
        layer(format!("h.{block}.mlp.c_fc"), &[18, 20]);
        layer(format!("h.{block}.mlp.c_proj"), &[20, 18]);
    }
    let (mut rng, mut writer) = (Rng::seed(1), SafeTensorsWriter::new());
    for (name, shape) in shapes {
        writer.add(name, rng.normal(shape, 0.0f32, 0.5).cast::<f16>());
    }
    writer.write(folder.path().join("model.safetensors")).unwrap();
    folder
}

/// Whether the program succeeded, its text, and its report.
fn run(folder: &TempDir, arguments: &[&str]) -> (bool, String, String) {
    let mut program = Command::new(env!("CARGO_BIN_EXE_tensor-gpt2"));
    let output = program.arg("--model").arg(folder.path()).args(arguments).output().unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn logits_do_not_depend_on_how_the_text_is_cut() {
    let folder = folder(|_| {});
    let tokens = Rng::seed(2).integers([CONTEXT], 0u32..5).to_vec();
    let mut expected = None;
    for device in Device::all() {
        let model = Gpt2::load(&Source::new(folder.path()).unwrap(), device).unwrap();
        let mut cache = model.cache().unwrap();
        for len in [CONTEXT, 1, 2, 17] {
            cache.truncate(0);
            let mut logits: Vec<_> = tokens.chunks(len).map(|part| model.read(part, &mut cache).unwrap()).collect();
            let logits = logits.pop().unwrap();
            assert_close!(logits, expected.get_or_insert_with(|| logits.clone()), atol = 1e-4);
        }
        assert!(model.read(&[0], &mut cache).unwrap_err().to_string().contains("reads at most 40"));
        cache.truncate(0);
        assert!(model.read(&[5], &mut cache).unwrap_err().to_string().contains("outside the vocabulary"));
        assert!(model.read(&[], &mut cache).is_err());
    }
}

#[test]
fn a_random_model_depends_on_its_seed_alone() {
    let config = Config { layers: 2, heads: 3, width: 12, context: 16, vocabulary: 300, ..Config::DISTILGPT2 };
    let [first, again, other] = [1, 1, 2].map(|seed| Source::random(&config, seed).unwrap());
    let weights = |source: &Source| fs::read(source.file("model.safetensors").unwrap()).unwrap();
    assert!(weights(&first) == weights(&again) && weights(&first) != weights(&other));

    let tokenizer = first.tokenizer().unwrap();
    assert_eq!(tokenizer.encode("aé", false).unwrap().get_ids(), [0x61, 0xc3, 0xa9]);
    assert_eq!(tokenizer.decode(&[0x61, 299], true).unwrap(), "<0x61><299>");

    // A comparison of logits has to notice a fault in attention, so an earlier token has to matter.
    let model = Gpt2::load(&first, Device::Cpu).unwrap();
    let [a, b] = [[1, 2, 3], [4, 2, 3]].map(|tokens| model.read(&tokens, &mut model.cache().unwrap()).unwrap());
    assert!((0.05..10.0).contains(&(a - b).abs().max()));

    let path = first.file("config.json").unwrap();
    drop(first);
    assert!(!path.exists());
}

#[test]
fn tokens_are_drawn_from_the_softmax() {
    let logits = tensor![1.0f32, 3.0, f32::NEG_INFINITY, 2.0];
    let (mut sampler, mut shares) = (Sampler::new(2.0, 3, Device::Cpu).unwrap(), Tensor::<f32, R1>::zeros([4]));
    (0..10_000).for_each(|_| shares[sampler.choose(&logits) as usize] += 1e-4);
    assert_close!(shares, (logits / 2.0).softmax(0), atol = 0.02);
}

#[test]
fn the_text_ends_at_the_count_the_context_or_the_last_token() {
    let endless = folder(|_| {});
    let (_, text, _) = run(&endless, &["abc", "--tokens=7"]);
    assert_eq!((text.len(), &text[..3]), (3 + 7 + 1, "abc"));

    let (_, long, report) = run(&endless, &["abc", "--tokens=100"]);
    assert!(long.starts_with(text.trim_end()) && report.contains("reads at most 40"), "{long}{report}");
    assert_eq!(long.trim_end().len(), CONTEXT + 1);

    let last = long.as_bytes()[9];
    let (_, short, _) = run(&folder(|config| config["eos_token_id"] = json!(last - b'a')), &["abc"]);
    assert_eq!(short.trim_end(), &long[..3 + long[3..].find(char::from(last)).unwrap()]);
}

#[test]
fn bad_input_is_an_error_that_names_the_cause() {
    let fails = |folder: &TempDir, arguments: &[&str], cause: &str| {
        let (succeeded, text, report) = run(folder, arguments);
        assert!(!succeeded && text.is_empty() && report.starts_with("error: ") && report.contains(cause), "{report}");
    };
    let good = folder(|_| {});
    fails(&good, &[&"a".repeat(41)], "the prompt has 41 tokens");
    fails(&good, &["a", "b"], "put quotes around");
    fails(&good, &["--device=abacus"], "abacus");
    fails(&good, &["--tokens=0"], "`--tokens`");
    fails(&good, &["--temperature=-1"], "must be 0 or more");
    fails(&good, &["--model=./no/such/folder"], "neither a folder nor a name");
    fails(&good, &["--model=random:x"], "the seed in `random:x`");

    for (key, value, cause) in [
        ("n_head", json!(4), "cannot be split into 4 heads"),
        ("n_layer", json!(3), "h.2.ln_1.weight"),
        ("vocab_size", json!(6), "`wte.weight` has shape [5, 18]"),
        ("model_type", json!("bert"), "only \"gpt2\" is supported"),
    ] {
        fails(&folder(|config| config[key] = value), &["a"], cause);
    }
    fs::write(good.path().join("model.safetensors"), "short").unwrap();
    fails(&good, &["a"], "model.safetensors");
    fs::remove_file(good.path().join("config.json")).unwrap();
    fails(&good, &["a"], "has no `config.json`");
}

/// The cache's folder can be chosen only on Linux.
#[cfg(target_os = "linux")]
#[test]
fn a_download_is_kept_only_once_it_is_whole() {
    use std::io::{BufRead, BufReader, Write};

    let (files, cache) = (folder(|_| {}), TempDir::new().unwrap());
    let (_, expected, _) = run(&files, &["abc"]);
    let hub = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", hub.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        for (file, cut) in
            [("tokenizer.json", 0), ("config.json", 0), ("model.safetensors", 9), ("model.safetensors", 0)]
        {
            let (mut client, bytes) = (hub.accept().unwrap().0, fs::read(files.path().join(file)).unwrap());
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            assert_eq!(request[0], format!("GET /some/model/resolve/main/{file} HTTP/1.1"));
            write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", bytes.len()).unwrap();
            client.write_all(&bytes[..bytes.len() - cut]).unwrap();
        }
    });

    let mut program = Command::new(env!("CARGO_BIN_EXE_tensor-gpt2"));
    program.args(["abc", "--model=some/model"]).env("NO_PROXY", "127.0.0.1");
    program.env("HF_ENDPOINT", endpoint).env("XDG_CACHE_HOME", cache.path());
    let report = String::from_utf8(program.output().unwrap().stderr).unwrap();
    assert!(report.contains("`model.safetensors` cannot be downloaded"), "{report}");
    assert_eq!(fs::read_dir(cache.path().join("tensor-gpt2/some/model")).unwrap().count(), 2);

    assert_eq!(program.output().unwrap().stdout, expected.as_bytes());
    server.join().unwrap();
    assert_eq!(program.output().unwrap().stdout, expected.as_bytes());
}
