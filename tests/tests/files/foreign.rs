//! Files of other formats, and the less usual spellings of ours.

use std::fs;

use tensor::io::*;
use tensor::prelude::*;

use crate::{Folder, npy, safetensors};

/// A zip archive with one member, whose name has 16 bytes.
fn archive(folder: &Folder, member: &str) -> Vec<u8> {
    let (path, stand_in) = (folder.path("archive"), b"twelve bytes.npy");
    NpzWriter::new().add("twelve bytes", tensor![1u8]).write(&path).unwrap();
    let mut bytes = fs::read(path).unwrap();
    while let Some(at) = bytes.windows(stand_in.len()).position(|name| name == stand_in) {
        bytes[at..at + stand_in.len()].copy_from_slice(member.as_bytes());
    }
    bytes
}

#[test]
fn every_reader_says_what_a_foreign_file_is() {
    let folder = Folder::new();
    let cases: [(&[u8], &str); 11] = [
        (&archive(&folder, "archive/data.pkl"), "a PyTorch file"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02M\xe9\x03.", "a PyTorch file"),
        (b"\x80\x04\x95\x05\x00\x00\x00\x00\x00\x00\x00}\x94]\x94.", "a Python pickle"),
        (b"(dp0\nVa\np1\nI1\ns.", "a Python pickle"),
        (b"GGUF\x03\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00", "a GGUF model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 548105171\n", "a Git LFS pointer"),
        (b"{\n  \"metadata\": {\"total_size\": 8},\n  \"weight_map\": {}\n}", "the JSON index of a sharded model"),
        (b"\xef\xbb\xbf{\"hidden_size\": 768}\r\n", "JSON text"),
        (b"\n<!DOCTYPE html><title>404</title>", "an HTML or XML page"),
        (b"\x89HDF\r\n\x1a\n\x00\x00", "an HDF5 file"),
        (b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03", "compressed with gzip"),
    ];
    for (bytes, what) in cases {
        let path = folder.with("x", bytes);
        let errors = [read_npy_any(&path).err(), Npz::open(&path).err(), SafeTensors::open(&path).err()];
        for (error, extension) in errors.into_iter().zip(["npy", "npz", "safetensors"]) {
            let message = error.expect(what).to_string();
            assert!(message.contains(&format!("is not a .{extension} file: it is {what}")), "{message}");
        }
        let others = [
            (Gguf::open(&path).err(), "a GGUF file", "GGUF"),
            (PyTorchFile::open(&path).err(), "a PyTorch archive", "PyTorch"),
            (SafeTensors::open_sharded(&path).err(), "an index of shards", "JSON"),
        ];
        for (error, expected, _) in others.into_iter().filter(|(.., own)| !what.contains(own)) {
            let message = error.expect(what).to_string();
            assert!(message.contains(&format!("is not {expected}: it is {what}")), "{message}");
        }
    }
}

#[test]
fn an_archive_needs_an_array() {
    let folder = Folder::new();
    let mut bytes = archive(&folder, "model.weights.h5");
    assert_eq!(Npz::open(folder.with("x", &bytes)).unwrap().get::<u8, R1>("model.weights.h5").unwrap(), tensor![1]);
    let magic = bytes.iter().enumerate().position(|(at, _)| bytes[at..].starts_with(b"\x93NUMPY")).unwrap();
    bytes[magic] = 0;
    let message = Npz::open(folder.with("x", &bytes)).unwrap_err().to_string();
    assert!(message.ends_with(r#"a zip archive with no arrays, which holds ["model.weights.h5"]"#), "{message}");
}

#[test]
fn a_length_is_not_taken_for_another_format() {
    let folder = Folder::new();
    // Their first bytes are those of a pickle and of JSON.
    for len in [0x280, usize::from(b'{')] {
        let bytes = safetensors(&format!("{:len$}", "{}"), &[]);
        assert!(SafeTensors::open(folder.with("x", &bytes)).is_ok());
        assert!(SafeTensors::open(folder.with("x", &bytes[..20])).unwrap_err().to_string().contains("is truncated"));
        assert!(read_npy_any(folder.with("x", &bytes)).unwrap_err().to_string().ends_with("with `SafeTensors`"));
    }
}

#[test]
fn npy_headers_are_read_as_numpy_reads_them() {
    let (folder, data) = (Folder::new(), [1.5f64.to_ne_bytes(), [0; 8]].concat());
    for descr in ["'=f8'", "'f8'", "'|f8'", "u'f8'", "\"float64\"", "'d'", "'double'"] {
        assert_eq!(read_npy::<f64, R1>(folder.with("x", &npy(1, descr, false, "(1,)", &data))).unwrap(), tensor![1.5]);
    }
    let others = [("'?'", DType::Bool), ("'b'", DType::I8), ("'b1'", DType::Bool), ("'>H'", DType::U16)];
    for (descr, dtype) in others.into_iter().chain([("'u4'", DType::U32), ("'complex128'", DType::Complex64)]) {
        assert_eq!(read_npy_any(folder.with("x", &npy(1, descr, false, "()", &data))).unwrap().dtype(), dtype);
    }
    let header = "{u'descr': u'>i2',\r\n u'fortran_order': False, u'shape': (1L,)}\n";
    let bytes = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &[1, 2]].concat();
    assert_eq!(read_npy::<i16, R1>(folder.with("x", &bytes)).unwrap(), tensor![258]);
}
