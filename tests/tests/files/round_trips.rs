use std::fs;

use tensor::io::*;
use tensor::prelude::*;

use crate::{Folder, npy, safetensors};

#[test]
fn every_type_survives_every_format_that_has_it() {
    fn check<T: Element>(values: [T; 2], in_numpy: bool, in_safetensors: bool) {
        let folder = Folder::new();
        let (x, path) = (Tensor::from(values), folder.path("x"));
        let through_npy = write_npy(&path, &x).and_then(|()| read_npy(&path));
        let through_npz = NpzWriter::new().add("x", &x).write(&path).and_then(|()| Npz::open(&path)?.get("x"));
        let written = SafeTensorsWriter::new().add("x", &x).write(&path);
        let through_safetensors = written.and_then(|()| SafeTensors::open(&path)?.get::<T, R1>("x"));
        for (result, supported) in
            [(through_npy, in_numpy), (through_npz, in_numpy), (through_safetensors, in_safetensors)]
        {
            match result {
                Ok(back) => assert!(supported && back == x, "{back:?}"),
                Err(error) => assert!(!supported && error.to_string().contains(T::DTYPE.name()), "{error}"),
            }
        }
    }
    macro_rules! extremes {
        ($($ty:ty)*) => { $(check([<$ty>::MIN, <$ty>::MAX], true, true);)* };
    }
    extremes!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize f16 f32 f64);
    check([true, false], true, true);
    check([Complex::new(1.0f32, -2.0); 2], true, true);
    check([Complex::new(1.0f64, -2.0); 2], true, false);
    check([bf16::MIN, bf16::ONE], false, true);
    check([i128::MIN, 1], false, false);
}

#[test]
fn any_view_is_written_in_logical_order() {
    let folder = Folder::new();
    let path = folder.path("x");
    let x = Tensor::arange(0, 700 * 900, 1).into_shape(vec![700, 900]);
    let row = x.slice(s![3, ..5]);
    let views = [x.t(), x.slice(s![1..;-1, ..;2]), row.broadcast_to(&[2, 5]), x.slice(s![5, 5]), x.slice(s![..0])];
    for view in views {
        write_npy(&path, &view).unwrap();
        let bytes: Vec<_> = view.iter().flat_map(|element: &i32| element.to_le_bytes()).collect();
        assert!(fs::read(&path).unwrap().ends_with(&bytes));
        assert_eq!(read_npy::<i32, Dyn>(&path).unwrap(), view);
        for compressed in [false, view.len() < 100] {
            NpzWriter::new().compressed(compressed).add("x", &view).write(&path).unwrap();
            assert_eq!(Npz::open(&path).unwrap().get::<i32, Dyn>("x").unwrap(), view);
        }
        SafeTensorsWriter::new().add("x", &view).write(&path).unwrap();
        assert_eq!(SafeTensors::open(&path).unwrap().get::<i32, Dyn>("x").unwrap(), view);
    }
}

#[test]
fn npy_versions_byte_orders_and_fortran_order() {
    let folder = Folder::new();
    let big_endian: Vec<_> = (1..=6i16).flat_map(i16::to_be_bytes).collect();
    for version in 1..=3 {
        let path = folder.with("x.npy", &npy(version, "'>i2'", true, "(2, 3)", &big_endian));
        assert_eq!(read_npy::<i16, R2>(&path).unwrap(), tensor![[1, 3, 5], [2, 4, 6]]);
        assert_eq!(read_npy_any(&path).unwrap().cast::<f32>().as_slice().unwrap(), [1.0, 3.0, 5.0, 2.0, 4.0, 6.0]);
    }
    let path = folder.with("x.npy", &npy(1, "'>c8'", false, "()", &[1f32.to_be_bytes(), 2f32.to_be_bytes()].concat()));
    assert_eq!(read_npy::<Complex<f32>, R0>(path).unwrap().item(), Complex::new(1.0, 2.0));
    let path = folder.with("x.npy", &npy(1, "'|b1'", false, "(3L,)", &[0, 1, 200]));
    assert_eq!(read_npy::<bool, R1>(path).unwrap().map(|&flag| u8::from(flag)), tensor![0, 1, 1]);
}

#[test]
fn unaligned_safetensors_load_beside_unknown_types() {
    let header = r#"{"a":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]},
        "b":{"dtype":"F64","shape":[1],"data_offsets":[1,9]}}"#;
    let folder = Folder::new();
    let path = folder.with("x", &safetensors(header, &[&[7], &2.5f64.to_le_bytes()[..]].concat()));
    let file = SafeTensors::open(path).unwrap();
    assert_eq!(file.get::<f64, R1>("b").unwrap(), tensor![2.5]);
    assert!(file.get_any("a").unwrap_err().to_string().contains("F8_E4M3"));
}

#[test]
fn archives_hold_mixed_types_and_any_names() {
    let folder = Folder::new();
    let (path, weight) = (folder.path("x"), tensor![[1.0f32, 2.0]]);
    let mut archive = NpzWriter::new();
    archive.add("layer/é.npy", weight.t()).add("", tensor![true]).add("layer/é", &weight);
    archive.write(&path).unwrap();
    let file = Npz::open(&path).unwrap();
    assert_eq!(file.names(), ["layer/é.npy", "", "layer/é"]);
    assert_eq!(file.get_any("layer/é.npy").unwrap().shape(), [2, 1]);
    assert_eq!(file.get_any("").unwrap().into_tensor::<bool, R1>().unwrap(), tensor![true]);
    assert!(file.get_any("").unwrap().into_tensor::<u8, R1>().is_err());

    let mut writer = SafeTensorsWriter::new();
    writer.add("a", tensor![1u8]).add("\"w\"", &weight).metadata("step", "7").metadata("note", "é\n");
    writer.write(&path).unwrap();
    let file = SafeTensors::open(&path).unwrap();
    assert_eq!((file.names(), file.metadata()["note"].as_str()), (vec!["\"w\"", "a"], "é\n"));
    assert_eq!(file.get::<f32, R2>("\"w\"").unwrap(), weight);
    writer.write(folder.path("again")).unwrap();
    assert_eq!(fs::read(folder.path("again")).unwrap(), fs::read(&path).unwrap());

    NpzWriter::new().write(&path).unwrap();
    assert!(Npz::open(&path).unwrap().names().is_empty());
    SafeTensorsWriter::new().write(&path).unwrap();
    assert!(SafeTensors::open(&path).unwrap().names().is_empty());
}

#[test]
fn each_of_many_members_is_found() {
    let (folder, mut writer) = (Folder::new(), NpzWriter::new());
    for n in 0..1000 {
        writer.add(n.to_string(), Tensor::scalar(n));
    }
    writer.write(folder.path("x")).unwrap();
    let archive = Npz::open(folder.path("x")).unwrap();
    assert!(archive.names().iter().map(|name| archive.get::<i32, R0>(name).unwrap().item()).eq(0..1000));
}

#[test]
fn no_second_copy_is_made() {
    const SIZE: u64 = 16 << 20;
    const SLACK: u64 = 3 << 20;
    let peak = |work: &dyn Fn()| allocation_counter::measure(work).bytes_max;
    let folder = Folder::new();
    let (x, path) = (Tensor::<f64, R2>::zeros([2048, 1024]), folder.path("x"));

    assert!(peak(&|| write_npy(&path, &x.t()).unwrap()) < SLACK);
    assert!((SIZE..SIZE + SLACK).contains(&peak(&|| drop(read_npy::<f64, R2>(&path).unwrap()))));
    assert!(peak(&|| NpzWriter::new().compressed(true).add("x", &x).write(&path).unwrap()) < SLACK);
    assert!(peak(&|| drop(Npz::open(&path).unwrap().get_any("x").unwrap())) < SIZE + SLACK);
    assert!(peak(&|| SafeTensorsWriter::new().add("x", &x).add("y", tensor![1]).write(&path).unwrap()) < SLACK);
    assert!(peak(&|| drop(SafeTensors::open(&path).unwrap().get_any("x").unwrap())) < SIZE + SLACK);
    assert!(peak(&|| drop(SafeTensors::open(&path).unwrap().get_any("y").unwrap())) < 1 << 16);
}

#[test]
#[ignore = "needs 4 GiB of disk and of memory"]
fn an_archive_can_pass_four_gibibytes() {
    let folder = Folder::new();
    let (row, path) = (Tensor::arange(0u64, 1 << 17, 1), folder.path("x.npz"));
    NpzWriter::new().add("large", row.broadcast_to([4097, 1 << 17])).add("after", &row).write(&path).unwrap();
    let archive = Npz::open(&path).unwrap();
    assert_eq!(archive.get::<u64, R1>("after").unwrap(), row);
    assert_eq!(archive.get::<u64, R2>("large").unwrap().slice(s![4096]), row);
}
