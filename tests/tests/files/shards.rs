//! Safetensors files in shards, with their index.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde_json::json;
use tensor::Error;
use tensor::io::*;
use tensor::prelude::*;

use crate::{Folder, Linear, assert_refused, sample};

fn open(path: &Path) -> Result<SafeTensors, Error> {
    SafeTensors::open_sharded(path)
}

#[test]
fn shards_read_as_one_file() {
    let model = open(&sample("model.safetensors.index.json")).unwrap();
    assert_eq!(model.names(), ["bias", "weight"]);
    assert_eq!(model.metadata()["format"], "pt");
    assert_eq!(model.get::<f32, R1>("bias").unwrap(), tensor![-1.0, 1.0]);
    Linear::assert_loads(|layer| model.load_into(layer));
}

#[test]
fn the_index_decides_which_shard_holds_a_tensor() {
    let folder = Folder::new();
    for (shard, value) in [("a", 1u8), ("b", 2)] {
        let mut writer = SafeTensorsWriter::new();
        writer.add("x", tensor![value]).add("y", tensor![value]).add("unlisted", tensor![value]);
        writer.metadata("shard", shard).write(folder.path(shard)).unwrap();
    }
    let model = open(&folder.with("index", br#"{"weight_map": {"x": "b", "y": "a"}}"#)).unwrap();
    assert_eq!(model.names(), ["x", "y"]);
    assert_eq!(["x", "y"].map(|name| model.get::<u8, R1>(name).unwrap()[[0]]), [2, 1]);
    assert_eq!(model.metadata()["shard"], "a");
}

#[test]
fn a_bad_shard_or_index_is_named() {
    let folder = Folder::new();
    let index = folder.with("index", br#"{"weight_map": {"x": "a"}}"#);
    assert_refused(&index, open, r#"shard "a": "#);
    assert!(matches!(open(&index), Err(Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound));
    SafeTensorsWriter::new().add("y", tensor![1u8, 2]).write(folder.path("a")).unwrap();
    assert_refused(&index, open, r#"shard "a": has no tensor "x""#);
    let whole = fs::read(folder.path("a")).unwrap();
    folder.with("a", &whole[..whole.len() - 1]);
    assert_refused(&index, open, r#"shard "a": is truncated"#);

    let cases = [
        (r#"{"weight_map": {"x": "#, "is truncated"),
        (r#"{"weight_map": {x}}"#, "is a damaged index"),
        (r#"{"hidden_size": 768}"#, r#"no "weight_map""#),
        (r#"{"weight_map": {"x": 1}}"#, r#"tensor "x": its shard 1 is not"#),
    ];
    cases.iter().for_each(|(text, cause)| assert_refused(&folder.with("index", text.as_bytes()), open, cause));
}

#[test]
fn a_shard_is_never_sought_outside_the_folder() {
    let folder = Folder::new();
    let outside = folder.path("outside");
    SafeTensorsWriter::new().add("x", tensor![1u8]).write(&outside).unwrap();
    fs::create_dir_all(folder.path("model/inner")).unwrap();
    let names = ["../outside", "inner/../../outside", r"..\outside", "C:outside", "..", ".. ", ".", "", "a\0"];
    for shard in names.into_iter().chain(outside.to_str()) {
        let index = folder.with("model/index", json!({"weight_map": {"x": shard}}).to_string().as_bytes());
        assert_refused(&index, open, "is not the name of a file in the index's folder");
    }
}

/// The Hugging Face cache keeps a model as a folder of links.
#[cfg(unix)]
#[test]
fn shards_are_beside_the_link_to_an_index() {
    let folder = Folder::new();
    SafeTensorsWriter::new().add("x", tensor![1u8]).write(folder.path("blob")).unwrap();
    folder.with("other blob", br#"{"weight_map": {"x": "shard"}}"#);
    fs::create_dir(folder.path("model")).unwrap();
    std::os::unix::fs::symlink("../blob", folder.path("model/shard")).unwrap();
    std::os::unix::fs::symlink("../other blob", folder.path("model/index")).unwrap();
    assert_eq!(open(&folder.path("model/index")).unwrap().get::<u8, R1>("x").unwrap(), tensor![1]);
}
