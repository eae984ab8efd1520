//! Files that other programs wrote, against the `expected.json` beside them.

use std::path::PathBuf;
use std::{env, fs};

use serde_json::Value;
use tensor::io::{AnyTensor, Npz, read_npy_any};
use tensor::prelude::*;

/// Python's spelling of a `bool` or a number: `True`, `nan`, `0j`, `(1-1j)`.
fn parse(text: &str) -> Complex<f64> {
    match text {
        "True" | "False" => f64::from(text == "True").into(),
        _ if text.contains('j') => text.trim_matches(['(', ')']).parse().unwrap(),
        _ => text.parse::<f64>().unwrap().into(),
    }
}

fn numpy_name(dtype: DType) -> String {
    let kind = match dtype.name().as_bytes()[0] {
        b'i' => "int",
        b'u' => "uint",
        b'f' => "float",
        b'C' => "complex",
        _ => return dtype.to_string(),
    };
    format!("{kind}{}", 8 * dtype.size())
}

fn check(found: AnyTensor, expected: &Value) {
    assert_eq!(numpy_name(found.dtype()), expected["dtype"]);
    assert_eq!(Value::from(found.shape()), expected["shape"]);
    let values = expected["row_major"].as_array().unwrap().iter().map(|value| parse(value.as_str().unwrap()));
    assert_close!(found.cast::<Complex<f64>>().flatten(), Tensor::from_iter(values), rtol = 0, atol = 0);
}

#[test]
fn every_file_reads_as_expected() {
    let Some(folder) = env::var_os("TENSOR_FORMATS").map(PathBuf::from) else {
        // Unlike `eprintln!`, this is not captured.
        let notice = b"skipped: set TENSOR_FORMATS to a folder of .npy and .npz files with an expected.json\n";
        return std::io::Write::write_all(&mut std::io::stderr(), notice).unwrap();
    };
    let files: Value = serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let files = files.as_object().unwrap();
    assert!(!files.is_empty());
    for (name, expected) in files {
        println!("{name}");
        let path = folder.join(name);
        if let Some(cause) = expected["refuse"].as_str() {
            let message = read_npy_any(path).unwrap_err().to_string();
            assert!(message.rsplit(name).next().unwrap().contains(cause.split(' ').next().unwrap()), "{message}");
        } else if name.ends_with(".npz") {
            let (archive, members) = (Npz::open(path).unwrap(), expected.as_object().unwrap());
            assert_eq!(archive.names().len(), members.len());
            members.iter().for_each(|(member, expected)| check(archive.get_any(member).unwrap(), expected));
        } else {
            check(read_npy_any(path).unwrap(), expected);
        }
    }
}
