//! Files that are damaged, or do not hold what was asked for.

use std::fs;
use std::path::Path;

use tensor::Error;
use tensor::io::*;
use tensor::prelude::*;

use crate::{Folder, assert_refused, npy, safetensors};

fn read_npz(path: &Path) -> Result<AnyTensor, Error> {
    Npz::open(path)?.get_any("x")
}

fn read_safetensors(path: &Path) -> Result<AnyTensor, Error> {
    SafeTensors::open(path)?.get_any("x")
}

#[test]
fn the_wrong_request_says_what_is_there() {
    let folder = Folder::new();
    let (path, x) = (folder.path("x"), tensor![[1.0f64, 2.0]]);
    assert!(matches!(read_npy_any(&path), Err(Error::Io { .. })));
    assert_refused(folder.0.path(), |path| read_npy_any(path), "directory");

    write_npy(&path, &x).unwrap();
    assert_refused(&path, |path| read_npy::<f32, R2>(path), "holds f64 of shape [1, 2], not f32");
    assert_refused(&path, |path| read_npy::<f64, R1>(path), "holds f64 of shape [1, 2], which has rank 2, not 1");
    assert_refused(&path, read_npz, "not a .npz file");
    assert_refused(&path, read_safetensors, "not a .safetensors file");

    NpzWriter::new().add("y", &x).write(&path).unwrap();
    assert_refused(&path, |path| read_npy_any(path), "it is a zip archive");
    assert_refused(&path, read_npz, r#"has no tensor "x"; it has ["y"]"#);
    assert_refused(&path, |path| Npz::open(path)?.get::<u8, R2>("y"), r#"tensor "y": holds f64"#);

    SafeTensorsWriter::new().add("y", &x).write(&path).unwrap();
    assert_refused(&path, read_safetensors, r#"has no tensor "x"; it has ["y"]"#);
    assert_refused(&path, |path| SafeTensors::open(path)?.get::<f64, R3>("y"), "has rank 2, not 3");
}

#[test]
fn bad_npy_headers() {
    let plain = |descr: &str, shape: &str| npy(1, descr, false, shape, &[0; 64]);
    let cases = [
        (b"1,2,3\n4,5,6\n".to_vec(), "is not a .npy file"),
        (npy(4, "'<f4'", false, "()", &[]), "unknown version 4.0"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "claims a header of 4294967295 bytes"),
        (plain("'<f4'", "(1000000000000,)"), "needs 4000000000000 bytes, but 64 follow"),
        (plain("'<f4'", "(4294967296, 4294967296)"), "too large"),
        (plain("'<f4'", "(4294967296, 0x100000000, 0)"), "too large"),
        (plain("'<f8'", "(4611686018427387904,)"), "too large"),
        (plain("'<f4'", "(-1,)"), "invalid"),
        (plain("'<f4'", &format!("({})", "1,".repeat(65))), "above the limit of 64"),
        (plain("'<f4'", "(1,"), "damaged header"),
        (plain("'<q\\n'", "()"), "damaged header"),
        (plain("'|O'", "(1,)"), "Python objects"),
        (plain("'<U3'", "(1,)"), "strings"),
        (plain("'<M8[ns]'", "(1,)"), "dates"),
        (plain("'<f16'", "(1,)"), "'<f16'"),
        (plain("[('a', '<i4')]", "(1,)"), "structured"),
        (plain(&"[(".repeat(2000), "(1,)"), "structured"),
    ];
    let folder = Folder::new();
    for (bytes, cause) in cases {
        assert_refused(&folder.with("x.npy", &bytes), |path| read_npy_any(path), cause);
    }
}

#[test]
fn bad_safetensors_headers() {
    let one = |shape: &str, offsets: &str| {
        safetensors(&format!(r#"{{"x":{{"dtype":"U8","shape":{shape},"data_offsets":{offsets}}}}}"#), &[0; 4])
    };
    let cases = [
        ([&u64::MAX.to_le_bytes()[..], b"{}"].concat(), "claims a header"),
        (safetensors("[1", &[]), "damaged header"),
        (one("[1000000000000]", "[0,1000000000000]"), "is truncated"),
        (one("[2]", "[0,2]"), "is too long"),
        (one("[5]", "[0,4]"), "damaged header"),
        (one("[2]", "[2,4]"), "invalid offset"),
        (one("[4294967296,4294967296]", "[0,4]"), "overflow"),
    ];
    let folder = Folder::new();
    for (bytes, cause) in cases {
        assert_refused(&folder.with("x", &bytes), read_safetensors, cause);
    }
}

type Reader = fn(&Path) -> Result<AnyTensor, Error>;

/// One small file of each kind, with how to read it.
fn samples(folder: &Folder, x: &Tensor<i32, R2>) -> [(Vec<u8>, Reader); 4] {
    let path = folder.path("sample");
    let bytes = |written: Result<(), Error>| written.map(|()| fs::read(&path).unwrap()).unwrap();
    [
        (bytes(NpzWriter::new().add("x", x).write(&path)), read_npz),
        (bytes(NpzWriter::new().compressed(true).add("x", x).write(&path)), read_npz),
        (bytes(write_npy(&path, x)), |path| read_npy_any(path)),
        (bytes(SafeTensorsWriter::new().add("x", x).write(&path)), read_safetensors),
    ]
}

#[test]
fn every_truncation_is_refused() {
    let folder = Folder::new();
    for (bytes, read) in samples(&folder, &tensor![[1, 2], [3, 4]]) {
        for len in 0..bytes.len() {
            assert_refused(&folder.with(&format!("cut{len}"), &bytes[..len]), read, "truncated");
        }
    }
}

#[test]
fn no_changed_byte_panics_or_passes_a_checksum() {
    let (folder, x) = (Folder::new(), tensor![[1, 2], [3, 4]]);
    for (bytes, read) in samples(&folder, &x) {
        for (index, flipped) in (0..bytes.len()).flat_map(|index| [(index, 0x01), (index, 0xff)]) {
            let mut damaged = bytes.clone();
            damaged[index] ^= flipped;
            let path = folder.with(&format!("changed{index}-{flipped}"), &damaged);
            match read(&path) {
                Ok(any) => assert!(!bytes.starts_with(b"PK") || any.cast::<i32>() == x),
                Err(_) => assert_refused(&path, read, ""),
            }
        }
    }
}

#[test]
fn a_member_cannot_claim_more_than_its_archive_holds() {
    let folder = Folder::new();
    for (mut bytes, read) in samples(&folder, &tensor![[1]]).into_iter().take(2) {
        // The directory's ZIP64 field follows the name: a tag, its length, then the member's size.
        let field = bytes.windows(5).rposition(|name| name == b"x.npy").unwrap() + 5;
        bytes[field + 4..field + 12].copy_from_slice(&(1u64 << 40).to_le_bytes());
        assert_refused(&folder.with("x.npz", &bytes), read, "claims 1099511627776 bytes");
    }
}
