//! A small GPT-2 with random weights, which needs no download.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread::JoinHandle;

use serde_json::{Value, json};
use tempfile::TempDir;
use tensor::io::SafeTensorsWriter;
use tensor::prelude::*;
use tensor_gpt2::{Config, Gpt2, Model, Sampler, Source, Writer};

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
        let model = Gpt2::load(&Source::new(folder.path()).unwrap(), None, device).unwrap();
        let mut cache = model.cache(100).unwrap();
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
fn a_writer_gives_the_tokens_of_single_reads_and_replays_on_a_device() {
    let folder = folder(|_| {});
    for device in Device::all() {
        let model = Gpt2::load(&Source::new(folder.path()).unwrap(), None, device).unwrap();
        let start = || (model.cache(12).unwrap(), Sampler::new(3.0, 1, device).unwrap());
        let ((mut cache, mut sampler), mut expected) = (start(), vec![2]);
        while !cache.is_full() {
            expected.push(sampler.choose(&model.read(&expected[expected.len() - 1..], &mut cache).unwrap()));
        }
        let ((cache, sampler), before) = (start(), device.stats().replays);
        let mut writer = Writer::new(&model, cache, sampler, 2).unwrap();
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| writer.write().unwrap())), expected[1..]);
        assert!(device == Device::Cpu || device.stats().replays >= before + 9, "{:?}", device.stats());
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
    let model = Gpt2::load(&first, None, Device::Cpu).unwrap();
    let [a, b] = [[1, 2, 3], [4, 2, 3]].map(|tokens| model.read(&tokens, &mut model.cache(3).unwrap()).unwrap());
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
    fails(&good, &["--model=./no/such/folder"], "neither a folder, a file nor a name");
    fails(&good, &["--weights=no-such.gguf"], "`no-such.gguf` is neither");
    fails(&good, &["--weights=q3"], "`q3` is not f32");
    fails(&good, &["--model=random:x"], "the seed in `random:x`");

    for (key, value, cause) in [
        ("n_head", json!(4), "cannot be split into 4 heads"),
        ("n_layer", json!(3), "h.2.ln_1.weight"),
        ("vocab_size", json!(6), "`wte.weight` has shape [5, 18]"),
        ("model_type", json!("bert"), "`model_type` is \"bert\""),
    ] {
        fails(&folder(|config| config[key] = value), &["a"], cause);
    }
    fs::write(good.path().join("model.safetensors"), "short").unwrap();
    fails(&good, &["a"], "model.safetensors");
    fs::remove_file(good.path().join("config.json")).unwrap();
    fails(&good, &["a"], "has no `config.json`");
}

/// Answers one request for each of some paths, with a reply and then perhaps a silence. Gives each request's lines.
fn serve(hub: TcpListener, replies: Vec<(String, Vec<u8>, bool)>) -> JoinHandle<Vec<Vec<String>>> {
    std::thread::spawn(move || {
        let answer = |(path, reply, stalls): (String, Vec<u8>, bool)| {
            let mut client = hub.accept().unwrap().0;
            let request =
                Vec::from_iter(BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
            assert_eq!(request[0], format!("GET {path} HTTP/1.1"));
            client.write_all(&reply).unwrap();
            if stalls {
                _ = client.read(&mut [0]);
            }
            request
        };
        replies.into_iter().map(answer).collect()
    })
}

#[test]
fn downloads_use_the_hubs_cache_and_token_and_are_kept_only_once_whole() {
    let (files, home) = (folder(|_| {}), TempDir::new().unwrap());
    let (_, expected, _) = run(&files, &["abc"]);
    let [hub, store] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [endpoint, elsewhere] = [&hub, &store].map(|own| format!("http://{}", own.local_addr().unwrap()));
    let reply = |status: &str, body: &[u8], cut: usize| {
        let head = format!(
            "HTTP/1.1 {status}\r\nX-Repo-Commit: c0ffee\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        [head.as_bytes(), &body[..body.len() - cut]].concat()
    };
    let sent = |file: &str, cut| reply("200 OK", &fs::read(files.path().join(file)).unwrap(), cut);
    let names = SafeTensors::open(files.path().join("model.safetensors")).unwrap();
    let index =
        json!({ "weight_map": Value::from_iter(names.names().into_iter().map(|name| (name, "only.safetensors"))) });
    let replies = [
        ("tokenizer.json", reply("401 Unauthorized", b"", 0), false),
        ("tokenizer.json", sent("tokenizer.json", 0), false),
        ("config.json", sent("config.json", 0), false),
        ("model.safetensors", reply("404 Not Found", b"", 0), false),
        ("model.safetensors.index.json", reply("200 OK", index.to_string().as_bytes(), 0), false),
        ("only.safetensors", sent("model.safetensors", 9), false),
        ("only.safetensors", sent("model.safetensors", 9), true),
        ("only.safetensors", reply(&format!("302 Found\r\nLocation: {elsewhere}/blob"), b"", 0), false),
    ];
    let hub = serve(
        hub,
        replies.map(|(file, reply, stalls)| (format!("/some/model/resolve/main/{file}"), reply, stalls)).into(),
    );
    let store = serve(store, vec![("/blob".into(), sent("model.safetensors", 0), false)]);

    fs::write(home.path().join("token"), "secret\n").unwrap();
    let mut program = Command::new(env!("CARGO_BIN_EXE_tensor-gpt2"));
    program.args(["abc", "--model=some/model"]).env("NO_PROXY", "127.0.0.1").env("HF_ENDPOINT", endpoint);
    program.env("HF_HOME", home.path()).env("HF_HUB_DOWNLOAD_TIMEOUT", "3");
    for name in ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HF_HUB_OFFLINE"] {
        program.env_remove(name);
    }
    for cause in ["set `HF_TOKEN`", "`only.safetensors` cannot be downloaded", "timed out"] {
        let report = String::from_utf8(program.output().unwrap().stderr).unwrap();
        assert!(report.contains(cause), "{report}");
    }
    assert_eq!(fs::read_dir(home.path().join("hub/models--some--model/snapshots/c0ffee")).unwrap().count(), 3);

    assert_eq!(program.output().unwrap().stdout, expected.as_bytes());
    let has_token = |request: &Vec<String>| request.iter().any(|line| line.ends_with(": Bearer secret"));
    assert!(hub.join().unwrap().iter().all(has_token) && !store.join().unwrap().iter().any(has_token));
    assert_eq!(program.output().unwrap().stdout, expected.as_bytes());
}
