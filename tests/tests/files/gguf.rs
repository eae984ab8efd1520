//! GGUF files: those of the `gguf` package, and damaged ones.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use tensor::Error;
use tensor::io::*;
use tensor::prelude::*;

use crate::{Folder, assert_refused, sample};

fn open(path: &Path) -> Result<Gguf, Error> {
    Gguf::open(path)
}

fn string(text: &[u8]) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text].concat()
}

fn pair(key: &str, value_type: u32, value: &[u8]) -> Vec<u8> {
    [&string(key.as_bytes()), &value_type.to_le_bytes()[..], value].concat()
}

/// The start of an array.
fn array(value_type: u32, len: u64) -> Vec<u8> {
    [&value_type.to_le_bytes()[..], &len.to_le_bytes()].concat()
}

/// A tensor named "x". Its axes are in the file's order.
fn entry(axes: &[u64], tensor_type: u32, offset: u64) -> Vec<u8> {
    let (rank, axes) = (axes.len() as u32, Vec::from_iter(axes.iter().flat_map(|len| len.to_le_bytes())));
    [&string(b"x"), &rank.to_le_bytes()[..], &axes, &tensor_type.to_le_bytes(), &offset.to_le_bytes()].concat()
}

/// A file of version 2, with 256 zeros of data.
fn gguf(pairs: &[Vec<u8>], entries: &[Vec<u8>]) -> Vec<u8> {
    let counts = [entries.len(), pairs.len()].map(|count| (count as u64).to_le_bytes()).concat();
    let mut bytes = [&b"GGUF\x02\0\0\0"[..], &counts, &pairs.concat(), &entries.concat()].concat();
    bytes.resize(bytes.len().next_multiple_of(32) + 256, 0);
    bytes
}

#[test]
fn metadata_of_every_type() {
    let file = open(&sample("plain.gguf")).unwrap();
    let metadata = file.metadata();
    macro_rules! check {
        ($($key:literal: $variant:ident($value:expr)),*) => {$(
            assert_eq!(metadata[$key], GgufValue::$variant($value));
            assert_eq!(metadata[concat!($key, "S")], GgufValue::Array(GgufArray::$variant(vec![$value; 2])));
        )*};
    }
    check! {
        "UINT8": U8(200), "INT8": I8(-100), "UINT16": U16(60_000), "INT16": I16(-30_000), "UINT32": U32(4_000_000_000),
        "INT32": I32(-2_000_000_000), "UINT64": U64(1 << 63), "INT64": I64(-1 << 62), "FLOAT32": F32(0.5),
        "FLOAT64": F64(0.1), "BOOL": Bool(true), "STRING": String("é".to_owned())
    }
    let nested = vec![GgufArray::I32(vec![1, 2]), GgufArray::String(vec!["a".to_owned()])];
    assert_eq!(metadata["nested"], GgufValue::Array(GgufArray::Array(nested)));

    assert_eq!(["UINT8", "INT8", "FLOAT32"].map(|key| metadata[key].as_u64()), [Some(200), None, None]);
    assert_eq!(["INT8", "UINT64"].map(|key| metadata[key].as_i64()), [Some(-100), None]);
    assert_eq!(["INT8", "FLOAT32", "BOOL"].map(|key| metadata[key].as_f64()), [Some(-100.0), Some(0.5), None]);
    assert_eq!((metadata["BOOL"].as_bool(), metadata["STRING"].as_str()), (Some(true), Some("é")));
    assert_eq!(metadata["STRINGS"].as_strings().unwrap(), ["é", "é"]);
}

#[test]
fn plain_tensors_of_every_type() {
    let file = open(&sample("plain.gguf")).unwrap();
    let floats = [("float16", DType::F16), ("bfloat16", DType::Bf16), ("float32", DType::F32), ("float64", DType::F64)];
    let integers = [("int8", DType::I8), ("int16", DType::I16), ("int32", DType::I32), ("int64", DType::I64)];
    for (name, dtype) in floats.into_iter().chain(integers) {
        let any = file.get_any(name).unwrap();
        assert_eq!((any.dtype(), file.shape(name), file.block_type(name)), (dtype, Some(&[2, 3][..]), None));
        assert_eq!(any.cast::<u8>(), tensor![[0, 1, 2], [3, 4, 5]]);
    }
}

#[test]
fn blocks_decode_as_their_makers_decode_them() {
    let file = open(&sample("blocks.gguf")).unwrap();
    let names = Vec::from_iter(file.names().into_iter().filter_map(|name| name.strip_suffix(".decoded")));
    assert_eq!(names.len(), 12);
    for name in names {
        let blocks = file.get_quantized(name).unwrap();
        let expected: Tensor<f32> = file.get(&format!("{name}.decoded")).unwrap();
        assert_eq!(blocks.block_type().to_string(), name);
        assert_eq!(file.get::<f32, Dyn>(name).unwrap(), expected, "{name}");
        assert_eq!(blocks.dequantize(), expected, "{name}");

        // The fields account for every byte.
        let floats = blocks.scales().len() + blocks.mins().map_or(0, |mins| mins.len());
        let packed = [Some(blocks.codes()), blocks.high_bits(), blocks.sub_scales()];
        let bytes = 2 * floats + packed.iter().flatten().map(|field| field.len()).sum::<usize>();
        assert_eq!(bytes, expected.len() / blocks.block_type().block_len() * blocks.block_type().block_bytes());
    }
}

#[test]
fn views_of_the_fields_give_the_weights() {
    let file = open(&sample("blocks.gguf")).unwrap();
    let check = |name: &str, weight: &dyn Fn(&Quantized, usize, usize, usize) -> f32| {
        let (blocks, expected) = (file.get_quantized(name).unwrap(), file.get::<f32, R2>(&format!("{name}.decoded")));
        let (expected, len) = (expected.unwrap(), blocks.block_type().block_len());
        for (row, i) in (0..2).flat_map(|row| (0..blocks.shape()[1]).map(move |i| (row, i))) {
            assert_eq!(weight(&blocks, row, i / len, i % len), expected[[row, i]], "{name}");
        }
    };
    let scale = |w: &Quantized, o: usize, b: usize| w.scales()[[o, b]].to_f32();
    let nibble = |w: &Quantized, o: usize, b: usize, k: usize| (w.codes()[[o, b, k % 16]] >> (k / 16 * 4)) & 15;
    check("Q8_0", &|w, o, b, k| scale(w, o, b) * f32::from(w.signed_codes()[[o, b, k]]));
    check("Q4_0", &|w, o, b, k| scale(w, o, b) * (f32::from(nibble(w, o, b, k)) - 8.0));
    check("Q5_1", &|w, o, b, k| {
        let high = (w.high_bits().unwrap()[[o, b, k / 8]] >> (k % 8)) & 1;
        scale(w, o, b) * f32::from(nibble(w, o, b, k) + 16 * high) + w.mins().unwrap()[[o, b]].to_f32()
    });
    check("Q2_K", &|w, o, b, k| {
        let code = (w.codes()[[o, b, k / 128 * 32 + k % 32]] >> (k / 32 % 4 * 2)) & 3;
        let (both, min) = (w.sub_scales().unwrap()[[o, b, k / 16]], w.mins().unwrap()[[o, b]].to_f32());
        scale(w, o, b) * f32::from(both & 15) * f32::from(code) - min * f32::from(both >> 4)
    });
}

#[test]
fn rows_are_all_the_leading_axes() {
    let folder = Folder::new();
    for (axes, expected) in
        [(&[64, 3, 2][..], [6, 2, 16]), (&[32], [1, 1, 16]), (&[32, 0], [0, 1, 16]), (&[0, 2], [2, 0, 16])]
    {
        let blocks = open(&folder.with("x", &gguf(&[], &[entry(axes, 2, 0)]))).unwrap().get_quantized("x").unwrap();
        assert_eq!(blocks.codes().shape(), expected);
        assert_eq!(blocks.scales().shape(), expected[..2]);
        assert!(blocks.dequantize().shape().iter().rev().map(|&len| len as u64).eq(axes.iter().copied()));
    }
}

#[test]
fn parameters_load_from_plain_and_quantised_tensors() {
    let file = open(&sample("plain.gguf")).unwrap();
    let zeros = |shape: &[usize]| Tensor::<f32>::zeros(shape).require_grad();
    let mut params = BTreeMap::from([("block".to_owned(), zeros(&[32])), ("bfloat16".to_owned(), zeros(&[2, 3]))]);
    assert!(file.load_into(&mut params).unwrap_err().to_string().contains("unused in the file"));
    assert_eq!(file.load_partial(&mut params).unwrap().unused.len(), 8);
    assert_eq!(params["block"].value().to_vec(), Vec::from_iter((0..32).map(|k| (k % 16 - 8) as f32)));
    assert_eq!(params["bfloat16"].value().to_vec(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
}

#[test]
fn a_wrong_request_or_an_unknown_type_fails_only_that_tensor() {
    let path = sample("plain.gguf");
    let file = open(&path).unwrap();
    assert_refused(&path, |_| file.get_any("unread"), r#"tensor "unread": has block type IQ2_XXS (16)"#);
    assert_refused(&path, |_| file.get_quantized("unread"), "has block type IQ2_XXS");
    assert_refused(&path, |_| file.get_quantized("int8"), "holds i8 of shape [2, 3], not quantised blocks");
    assert_refused(&path, |_| file.get_quantized("x"), r#"has no tensor "x""#);
    assert_refused(&path, |_| file.get::<f16, R1>("block"), "holds Q4_0 blocks, which decode to f32, not f16");

    let folder = Folder::new();
    let path = folder.with("x", &gguf(&[pair("token", 8, &string(b"a\xff"))], &[entry(&[7], 999, 0)]));
    let file = open(&path).unwrap();
    assert_eq!(file.metadata()["token"].as_str(), Some("a\u{fffd}"));
    assert_refused(&path, |_| file.get_any("x"), "has the unknown block type 999");
}

#[test]
fn a_file_that_is_cut_off_is_refused() {
    let (folder, whole) = (Folder::new(), fs::read(sample("plain.gguf")).unwrap());
    // The last tensor is a block of 18 bytes, padded to 64.
    let end = whole.len() - 64 + 18;
    assert!(open(&folder.with("x", &whole[..end])).is_ok());
    for len in (0..end).rev().step_by(7) {
        assert_refused(&folder.with("x", &whole[..len]), open, "is truncated");
    }
}

#[test]
fn a_header_is_checked_before_it_is_believed() {
    let (folder, huge) = (Folder::new(), 1u64 << 40);
    let with_value = |value_type, value: &[u8]| gguf(&[pair("k", value_type, value)], &[]);
    let with_tensor = |axes: &[u64], tensor_type, offset| gguf(&[], &[entry(axes, tensor_type, offset)]);
    let cases = [
        (b"GGUF\x01\0\0\0".to_vec(), "version 1"),
        (b"GGUF\0\0\0\x03".to_vec(), "big-endian"),
        ([&b"GGUF\x03\0\0\0"[..], &huge.to_le_bytes(), &[0; 8]].concat(), "is truncated"),
        (with_value(8, &huge.to_le_bytes()), r#"key "k": is truncated"#),
        (with_value(9, &array(10, u64::MAX)), r#"key "k": is truncated"#),
        (with_value(9, &array(9, 1).repeat(1000)), "nests arrays"),
        (gguf(&[pair(&"k".repeat(1 << 16), 0, &[0])], &[]), "longer than 65535 bytes"),
        (with_value(13, &[]), "unknown type 13"),
        (gguf(&[pair("general.alignment", 4, &[0; 4])], &[]), "not a power of two"),
        (gguf(&[], &[entry(&[1], 0, 0), entry(&[1], 0, 32)]), r#"two tensors are named "x""#),
        (with_tensor(&[huge], 0, 0), r#"is truncated: tensor "x""#),
        (with_tensor(&[huge], 8, 0), r#"is truncated: tensor "x""#),
        (with_tensor(&[1], 0, u64::MAX), r#"is truncated: tensor "x""#),
        (with_tensor(&[huge, huge], 0, 0), "overflows"),
        (with_tensor(&[0, 1 << 60], 8, 0), "overflows"),
        (with_tensor(&[1; 65], 0, 0), "rank 65"),
        (with_tensor(&[1], 0, 4), "not aligned to 32"),
        (with_tensor(&[16, 2], 8, 0), "rows of 16"),
        (with_tensor(&[], 8, 0), "rows of 1"),
    ];
    cases.iter().for_each(|(bytes, cause)| assert_refused(&folder.with("x", bytes), open, cause));
}
