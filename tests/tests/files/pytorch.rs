//! PyTorch's checkpoints: those of `torch.save`, and damaged ones.

use std::fs::{self, File};
use std::io::{Cursor, Read, Write};
use std::path::Path;

use tensor::Error;
use tensor::io::*;
use tensor::prelude::*;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{Folder, Linear, assert_refused, sample};

type Member = (String, Vec<u8>);

/// The members of a sample. The pickle is the first.
pub fn members(name: &str) -> Vec<Member> {
    let mut archive = ZipArchive::new(File::open(sample(name)).unwrap()).unwrap();
    let names = Vec::from_iter(archive.file_names().map(|name| name.unwrap().into_owned()));
    let read = |name: String| {
        let mut bytes = Vec::new();
        archive.by_name(&name).unwrap().read_to_end(&mut bytes).unwrap();
        (name, bytes)
    };
    names.into_iter().map(read).collect()
}

pub fn zipped(members: &[Member], options: SimpleFileOptions) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(name, options).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn open(path: &Path) -> Result<PyTorchFile, Error> {
    PyTorchFile::open(path)
}

/// An archive of this pickle, and of a storage "0" that holds the bytes 0 to 7.
fn archive(pickle: &[u8], byte_order: &str) -> Vec<u8> {
    let members =
        [("a/data.pkl", pickle), ("a/data/0", &[0, 1, 2, 3, 4, 5, 6, 7]), ("a/byteorder", byte_order.as_bytes())];
    zipped(&members.map(|(name, bytes)| (name.to_owned(), bytes.to_vec())), Default::default())
}

/// The opcodes that make a tensor of `i16`.
fn view(storage: char, offset: i64, shape: &[i64], strides: &[i64]) -> Vec<u8> {
    let int = |value: &i64| [&b"\x8a\x08"[..], &value.to_le_bytes()].concat();
    let tuple = |values: &[i64]| [vec![b'('], values.iter().flat_map(int).collect(), vec![b't']].concat();
    let start = b"ctorch._utils\n_rebuild_tensor_v2\n((\x8c\x07storagectorch\nShortStorage\n\x8c\x01";
    [&start[..], &[storage as u8], b"\x8c\x03cpuK\x04tQ", &int(&offset), &tuple(shape), &tuple(strides), b"\x89}tR"]
        .concat()
}

#[test]
fn a_state_dict_loads_into_a_model() {
    let file = open(&sample("linear.pt")).unwrap();
    assert_eq!(file.names(), ["bias", "weight"]);
    Linear::assert_loads(|layer| file.load_into(layer));
    Linear::assert_loads(|layer| file.load_partial(layer).map(drop));
}

#[test]
fn tensors_of_every_type() {
    use DType::*;
    let path = sample("types.pt");
    let file = open(&path).unwrap();
    let names =
        "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex64 complex128";
    let types = [I8, I16, I32, I64, U8, U16, U32, U64, F16, Bf16, F32, F64, Complex32, Complex64];
    for (name, dtype) in names.split(' ').zip(types) {
        let any = file.get_any(name).unwrap();
        assert_eq!(any.dtype(), dtype);
        assert_eq!(any.cast::<u8>(), tensor![[0, 1, 2], [3, 4, 5]], "{name}");
    }
    assert_eq!(file.get::<bool, R2>("bool").unwrap(), tensor![[false, true, true], [true, true, true]]);
    assert_refused(&path, |_| file.get::<f32, R2>("int8"), r#"tensor "int8": holds i8 of shape [2, 3], not f32"#);
    assert_refused(&path, |_| file.get_any("float8_e4m3fn"), "of type float8_e4m3fn, which cannot be read");
    assert_refused(&path, |_| file.get_any("conjugated"), "is a conjugated or negated view");
}

#[test]
fn views_of_one_storage_in_every_kind_of_archive() {
    let folder = Folder::new();
    let base = Tensor::from_iter((0..24).map(|n| n as f32)).into_shape([2, 3, 4]).into_dyn();
    let row = base.slice(s![0, 1]);
    let expected = [
        ("list.0", base.slice(s![1])),
        ("list.1.7.0", base.view()),
        ("views.empty", base.slice(s![.., 3..])),
        ("views.expanded", row.broadcast_to([2, 4]).into_dyn()),
        ("views.noted", base.slice(s![0])),
        ("views.row", base.slice(s![1, 2])),
        ("views.rows", base.slice(s![.., 1])),
        ("views.scalar", base.slice(s![1, 1, 1])),
        ("views.stepped", base.slice(s![.., 1.., 1..;2])),
        ("views.turned", base.permute([2, 0, 1])),
        ("views.whole", base.view()),
    ];
    let [zip64, deflated] = [CompressionMethod::Stored, CompressionMethod::Deflated].map(|method| {
        let options = SimpleFileOptions::default().compression_method(method).large_file(true);
        folder.with(&method.to_string(), &zipped(&members("views.pt"), options))
    });
    for path in [sample("views.pt"), zip64, deflated] {
        let file = open(&path).unwrap();
        assert!(file.names().iter().eq(expected.iter().map(|(name, _)| name)));
        for (name, view) in &expected {
            let found = file.get::<f32, Dyn>(name).unwrap();
            assert!(found == *view && found.is_contiguous(), "{name}: {found:?}");
        }
    }
}

#[test]
fn both_byte_orders() {
    let (folder, pickle) = (Folder::new(), [view('0', 1, &[2], &[2]), vec![b'.']].concat());
    let read = |order| open(&folder.with("x", &archive(&pickle, order)))?.get::<i16, R1>("");
    assert_eq!(read("little").unwrap(), tensor![0x0302, 0x0706]);
    assert_eq!(read("big").unwrap(), tensor![0x0203, 0x0607]);
    assert_refused(&folder.path("x"), |_| read("middle"), "unknown byte order");
}

#[test]
fn checksums_are_verified_if_they_were_written() {
    assert_eq!(open(&sample("unchecked.pt")).unwrap().get::<i64, R2>("").unwrap(), tensor![[0, 1, 2], [3, 4, 5]]);
    let (folder, mut bytes) = (Folder::new(), fs::read(sample("linear.pt")).unwrap());
    let bias = bytes.windows(4).position(|own| own == (-1f32).to_le_bytes()).unwrap();
    bytes[bias] = 1;
    assert_refused(&folder.with("x", &bytes), |path| open(path)?.get_any("bias"), "checksum");
}

#[test]
fn anything_but_tensors_is_named() {
    assert_refused(&sample("run.pt"), open, r#"holds an int at "epoch", not a tensor"#);
    assert_eq!(PyTorchFile::open_partial(sample("run.pt")).unwrap().names(), ["model.bias", "model.weight"]);
    assert_refused(&sample("module.pt"), open, r#"holds "torch.nn.modules.linear.Linear""#);

    let folder = Folder::new();
    for pickle in [&b"cbuiltins\nprint\n)R."[..], b"\x8c\x08builtins\x8c\x05print\x93)R."] {
        let path = folder.with("x", &archive(pickle, "little"));
        assert_refused(&path, |path| PyTorchFile::open_partial(path), r#"holds "builtins.print""#);
    }
    let old = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02M\xe9\x03.";
    assert_refused(&folder.with("x", old), open, "from before version 1.6");
}

#[test]
fn a_file_that_is_cut_off_is_refused() {
    let (folder, whole) = (Folder::new(), fs::read(sample("linear.pt")).unwrap());
    for len in (64..whole.len()).rev().step_by(37) {
        assert_refused(&folder.with("x", &whole[..len]), open, "is truncated");
    }
    let pickle = members("linear.pt").swap_remove(0).1;
    for len in (0..pickle.len()).rev().step_by(5) {
        assert_refused(&folder.with("x", &archive(&pickle[..len], "little")), open, "has a truncated pickle");
    }
}

#[test]
fn a_pickle_is_checked_before_it_is_believed() {
    let (folder, huge, one) = (Folder::new(), 1 << 40, view('0', 0, &[], &[]));
    let cases = [
        (view('1', 0, &[1], &[1]), r#"member "data/1": is missing"#),
        (view('0', 1, &[4], &[1]), "reaches past the 8 bytes"),
        (view('0', 0, &[huge], &[1]), "reaches past the 8 bytes"),
        (view('0', i64::MAX, &[9], &[i64::MAX]), "reaches past the 8 bytes"),
        (view('0', 0, &[huge, huge], &[0, 0]), "overflows"),
        (view('0', 0, &[huge], &[0]), "repeats its elements"),
        (view('0', 3, &[2], &[-1]), "not the arguments of a tensor"),
        (view('0', 0, &[2, 2], &[1]), "not the arguments of a tensor"),
        ([&b"}(K\x01"[..], &one, b"\x8c\x011", &one, b"u"].concat(), r#"two tensors are named "1""#),
        (b"X\xff\xff\xff\xff".to_vec(), "has a truncated pickle"),
        (b"]q\0h\0a".to_vec(), "or one in itself"),
        ([&b")"[..], &[0x85; 1000]].concat(), "more than 64 deep"),
        // Each tuple holds the one before it twice.
        ([&b")"[..], &b"q\0h\0\x86".repeat(60)].concat(), "repeats its parts too often"),
        (b"h\x05".to_vec(), "no object is number 5"),
        (b"N(\x85".to_vec(), "lacks its operands"),
        (b"ibuiltins\nprint\n".to_vec(), "opcode 0x69"),
    ];
    for (pickle, cause) in cases {
        let path = folder.with("x", &archive(&[&pickle[..], b"."].concat(), "little"));
        assert_refused(&path, |path| open(path)?.get_any(""), cause);
    }
}
