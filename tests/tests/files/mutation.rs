//! Files with random changes: to their bytes, and to the words of their headers.
//!
//! `TENSOR_FUZZ_ROUNDS` sets the number of rounds, and `TENSOR_FUZZ_SEED` the first one's seed.

use std::fs;
use std::io::{Seek, Write};
use std::panic::catch_unwind;
use std::path::Path;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tensor::Error;
use tensor::io::*;
use tensor::prelude::*;

use crate::pytorch::{members, zipped};
use crate::{Folder, safetensors, sample};

/// The files in each round.
const STEPS: u64 = 35;

const NUMBERS: [u64; 12] =
    [0, 1, 2, 64, 255, 0xffff, 1 << 31, 0xffff_ffff, 1 << 32, 1 << 62, i64::MAX as u64, u64::MAX];

const WORDS: &str = r#"0 1 -1 +2 0x10 0b1 0o7 1_0 1e9 1.5 2j 1+2j 3L 4294967296 9223372036854775808 18446744073709551616 ( ) [ ]
    { } , : ' " ''' \ \x \u0000 \ud800 \U00110000 \N{x} \777 b'' () [] {} (0,) [0,0] None True null é - + . # 'shape' 'descr'
    '>c16' '|b1' '<f2' '=i4' '|i4' '<i0' '<U0' '|V0' '<U4611686018427387904' '|S18446744073709551615' '<m8[ns]' '<M8' ''
    "BOOL" "F4" "F6_E2M3" "F8_E4M3" "C64" "U64" "BF16" "shape" "__metadata__" "x""#;

const NPY_HEADER: &str = "{ 'descr' : '<i4' , 'fortran_order' : False , 'shape' : ( 2 , 3 , ) , }";
const SAFETENSORS_HEADER: &str = r#"{ "__metadata__" : { "k" : "v" } , "x" : { "dtype" : "I32" , "shape" : [ 2 , 3 ] ,
    "data_offsets" : [ 0 , 24 ] } , "y" : { "dtype" : "U8" , "shape" : [ 0 , 7 ] , "data_offsets" : [ 24 , 24 ] } }"#;
const INDEX: &str = r#"{ "metadata" : { "total_size" : 26 } , "weight_map" : { "x" : "shard" , "y" : "shard" } }"#;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn with_changed_words(rng: &mut Rng, header: &str) -> String {
    let mut words: Vec<String> = header.split_whitespace().map(String::from).collect();
    for _ in 0..pick(rng, &[1, 1, 2, 4]) {
        let (at, word) = (rng.usize(..words.len()), pick(rng, &Vec::from_iter(WORDS.split_whitespace())));
        words[at] = match rng.u8(..8) {
            _ if words[at].parse::<u64>().is_ok() && rng.bool() => pick(rng, &NUMBERS).to_string(),
            0 => String::new(),
            1 => format!("{}{word}", words[at]),
            2 => format!("{}{}", word.repeat(pick(rng, &[3, 70, 2000])), words[at]),
            3 => words[at..words.len().min(at + rng.usize(1..5))].concat().repeat(pick(rng, &[2, 70, 1500])),
            4 if words[at].len() < 50 => {
                let middle = (0..=rng.usize(..=words[at].len())).rfind(|&n| words[at].is_char_boundary(n)).unwrap();
                [&words[at][..middle], word, &words[at][middle..]].concat()
            }
            _ => word.to_owned(),
        };
    }
    words.join(pick(rng, &["", " "]))
}

fn with_changed_bytes(rng: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..pick(rng, &[1, 1, 2, 4]) {
        let [at, from] = [(); 2].map(|()| rng.usize(..=bytes.len()));
        let (removed, new) = match (rng.u8(..8), pick(rng, &[1, 2, 4, 8])) {
            (0, _) => (rng.usize(1..40), Vec::new()),
            (1, _) => (0, bytes[from..].iter().take(rng.usize(1..120)).copied().collect()),
            (2 | 3, _) => (1, vec![rng.u8(..)]),
            (4, width) => (width, (from as u64).to_le_bytes()[..width].to_vec()),
            (_, width) => (width, pick(rng, &NUMBERS).to_le_bytes()[..width].to_vec()),
        };
        bytes.splice(at..bytes.len().min(at + removed), new);
    }
    bytes
}

/// Reads all that a file holds, and converts it, so that every element that its shape claims is touched.
fn read_all(path: &Path, format: usize) -> Result<(), Error> {
    let touch = |any: AnyTensor| {
        let cast = any.cast::<u8>();
        assert_eq!(&cast.shape()[..], any.shape());
    };
    match format {
        0 => read_npy_any(path).map(touch),
        1 => SafeTensors::open(path)
            .and_then(|file| file.names().iter().try_for_each(|own| file.get_any(own).map(touch))),
        2 | 3 => Npz::open(path).and_then(|file| file.names().iter().try_for_each(|own| file.get_any(own).map(touch))),
        4 => SafeTensors::open_sharded(path)
            .and_then(|file| file.names().iter().try_for_each(|own| file.get_any(own).map(touch))),
        5 => Gguf::open(path).and_then(|file| {
            for blocks in file.names().iter().filter_map(|own| file.get_quantized(own).ok()) {
                assert_eq!(blocks.scales().to_owned().shape(), blocks.codes().to_owned().shape()[..2]);
            }
            file.names().iter().filter(|&&own| own != "unread").try_for_each(|own| file.get_any(own).map(touch))
        }),
        _ => PyTorchFile::open_partial(path)
            .and_then(|file| file.names().iter().try_for_each(|own| file.get_any(own).map(touch))),
    }
}

/// Whether the file was read, or how the reader misbehaved.
fn examine(path: &Path, format: usize) -> Result<bool, String> {
    let (start, mut result) = (Instant::now(), None);
    let heap = allocation_counter::measure(|| result = catch_unwind(|| read_all(path, format)).ok());
    match result.ok_or("it panicked")?.map_err(|error| error.to_string()) {
        _ if start.elapsed() > Duration::from_secs(10) => Err(format!("it took {:?}", start.elapsed())),
        _ if heap.bytes_max > 16 << 20 => Err(format!("it allocated {} bytes", heap.bytes_max)),
        Err(message) if !message.starts_with(&format!("{}: ", path.display())) || message.contains('\n') => {
            Err(format!("the error is not one line that names the file: {message:.300}"))
        }
        result => Ok(result.is_ok()),
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

#[test]
fn changed_files_are_read_or_refused() {
    let (folder, x, y) = (Folder::new(), tensor![[1, 2, 3], [4, 5, 6]], tensor![true, false]);
    let path = folder.path("file");
    let bytes = |written: Result<(), Error>| written.map(|()| fs::read(&path).unwrap()).unwrap();
    let samples = [
        bytes(write_npy(&path, &x)),
        bytes(SafeTensorsWriter::new().add("x", &x).add("y", &y).metadata("k", "v").write(&path)),
        bytes(NpzWriter::new().add("x", &x).add("y", &y).write(&path)),
        bytes(NpzWriter::new().compressed(true).add("x", &x).add("y", &y).write(&path)),
        INDEX.into(),
        fs::read(sample("plain.gguf")).unwrap(),
        fs::read(sample("views.pt")).unwrap(),
    ];
    folder.with("shard", &samples[1]);
    let archives = ["views.pt", "types.pt", "run.pt"].map(members);
    let (first, rounds) = (setting("TENSOR_FUZZ_SEED", 0), setting("TENSOR_FUZZ_ROUNDS", 100));
    let (mut file, mut read, mut failures) = (fs::File::create(&path).unwrap(), 0, Vec::new());
    for seed in first..first + rounds {
        let rng = &mut Rng::with_seed(seed);
        for _ in 0..STEPS {
            let format = rng.usize(..samples.len());
            let bytes = match (format, rng.u8(..3) > 0) {
                (0, true) => {
                    let header = with_changed_words(rng, NPY_HEADER) + "\n";
                    let start = [&b"\x93NUMPY"[..], &[rng.u8(2..4), 0], &(header.len() as u32).to_le_bytes()].concat();
                    [&start, header.as_bytes(), &[1; 24]].concat()
                }
                (1, true) => safetensors(&with_changed_words(rng, SAFETENSORS_HEADER), &[1; 24]),
                (4, true) => with_changed_words(rng, INDEX).into(),
                // In a new archive, whose checksum does not give the change away.
                (6, true) => {
                    let mut members = archives[rng.usize(..archives.len())].clone();
                    members[0].1 = with_changed_bytes(rng, members[0].1.clone());
                    zipped(&members, Default::default())
                }
                _ => with_changed_bytes(rng, samples[format].clone()),
            };
            file.rewind()
                .and_then(|()| file.write_all(&bytes))
                .and_then(|()| file.set_len(bytes.len() as u64))
                .unwrap();
            match examine(&path, format) {
                Ok(was_read) => read += u64::from(was_read),
                Err(why) => failures.push(format!("seed {seed}: {why}: {:.400}", bytes.escape_ascii().to_string())),
            }
        }
    }
    println!("{read} of {} files were read", rounds * STEPS);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(rounds < 100 || read > rounds, "too few files get past their headers");
}
