//! All that comes before the data.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use super::input::Input;
use super::{BlockType, GgufValue, value};
use crate::io::file::{self, invalid};
use crate::io::stored::Stored;
use crate::layout::MAX_RANK;
use crate::{DType, Dims};

const ALIGNMENT_KEY: &str = "general.alignment";
const DEFAULT_ALIGNMENT: u64 = 32;
/// The format's limit for a key. It keeps a damaged length from filling an error with the rest of the file.
const MAX_NAME: usize = 65_535;
/// An empty name, a rank, a type and an offset.
const LEAST_ENTRY: usize = 8 + 4 + 4 + 8;
/// An empty key, a type and a byte.
const LEAST_PAIR: usize = 8 + 4 + 1;

pub(super) struct Header {
    pub metadata: BTreeMap<String, GgufValue>,
    /// Their offsets count from `data_start`, and lie within the file.
    pub tensors: BTreeMap<String, Entry>,
    pub data_start: u64,
}

pub(super) struct Entry {
    /// Row-major. If the tensor has blocks, its last axis is a whole number of them.
    pub shape: Dims,
    pub encoding: Encoding,
    pub offset: u64,
    /// In bytes, or zero if the encoding is unknown.
    pub size: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Plain(DType),
    Blocks(BlockType),
    Unknown(u32),
}

impl Encoding {
    fn from_id(id: u32) -> Self {
        Self::Plain(match id {
            0 => DType::F32,
            1 => DType::F16,
            24 => DType::I8,
            25 => DType::I16,
            26 => DType::I32,
            27 => DType::I64,
            28 => DType::F64,
            30 => DType::Bf16,
            _ => return BlockType::from_id(id).map_or(Self::Unknown(id), Self::Blocks),
        })
    }

    /// The bytes of a tensor of this shape.
    fn size(self, shape: &[usize]) -> io::Result<usize> {
        match self {
            Self::Plain(dtype) => Stored::new(dtype, shape).size(),
            Self::Blocks(blocks) => {
                let len = Stored::new(DType::F32, shape).size()? / size_of::<f32>();
                let (row, block) = (shape.last().copied().unwrap_or(1), blocks.block_len());
                if !row.is_multiple_of(block) {
                    return Err(invalid(format_args!(
                        "has rows of {row}, which {blocks} blocks of {block} do not fill"
                    )));
                }
                // A tensor with no columns has no bytes, but the views of its fields still need a valid shape.
                Stored::new(DType::U8, &[shape[..shape.len() - 1].iter().product(), blocks.block_bytes()]).size()?;
                Ok(len / block * blocks.block_bytes())
            }
            Self::Unknown(_) => Ok(0),
        }
    }
}

impl Header {
    pub fn read(file: &File, size: u64) -> io::Result<Self> {
        let input = &mut Input::new(file, size);
        check_version(input)?;
        let (tensor_count, pair_count) = (input.count(LEAST_ENTRY)?, input.count(LEAST_PAIR)?);
        let metadata = read_map(input, "key", pair_count, value::read)?;
        let tensors = read_map(input, "tensor", tensor_count, Entry::read)?;
        let alignment = metadata.get(ALIGNMENT_KEY).map_or(Some(DEFAULT_ALIGNMENT), GgufValue::as_u64);
        let Some(alignment) = alignment.filter(|alignment| alignment.is_power_of_two()) else {
            return Err(invalid(format_args!("key {ALIGNMENT_KEY:?}: is not a power of two")));
        };
        let data_start = input.position().next_multiple_of(alignment);
        for (name, entry) in &tensors {
            let end = u128::from(data_start) + u128::from(entry.offset) + u128::from(entry.size);
            if end > size.into() {
                return Err(invalid(format_args!(
                    "is truncated: tensor {name:?} needs {end} bytes, but it has {size}"
                )));
            }
            if !entry.offset.is_multiple_of(alignment) {
                let offset = entry.offset;
                return Err(invalid(format_args!("tensor {name:?}: offset {offset} is not aligned to {alignment}")));
            }
        }
        Ok(Self { metadata, tensors, data_start })
    }
}

fn check_version(input: &mut Input<'_>) -> io::Result<()> {
    if input.bytes()? != *b"GGUF" {
        return Err(invalid("is not a GGUF file: it does not start with \"GGUF\""));
    }
    match input.u32()? {
        2 | 3 => Ok(()),
        version if matches!(version.swap_bytes(), 1..=3) => Err(invalid("is big-endian GGUF, which cannot be read")),
        version => Err(invalid(format_args!("is GGUF of version {version}; only 2 and 3 can be read"))),
    }
}

fn read_map<V>(
    input: &mut Input<'_>,
    kind: &str,
    count: usize,
    read: fn(&mut Input<'_>) -> io::Result<V>,
) -> io::Result<BTreeMap<String, V>> {
    let mut map = BTreeMap::new();
    for _ in 0..count {
        let name = input.string()?;
        if name.len() > MAX_NAME {
            return Err(invalid(format_args!("has a {kind} whose name is longer than {MAX_NAME} bytes")));
        }
        if map.contains_key(&name) {
            return Err(invalid(format_args!("two {kind}s are named {name:?}")));
        }
        let value = file::naming_part(kind, &name, || read(input))?;
        map.insert(name, value);
    }
    Ok(map)
}

impl Entry {
    fn read(input: &mut Input<'_>) -> io::Result<Self> {
        let rank = input.u32()? as usize;
        if rank > MAX_RANK {
            return Err(invalid(format_args!("rank {rank} is above the limit of {MAX_RANK}")));
        }
        let lengths = (0..rank).map(|_| usize::try_from(input.u64()?).map_err(invalid));
        let mut shape = lengths.collect::<io::Result<Dims>>()?;
        shape.reverse();
        let (encoding, offset) = (Encoding::from_id(input.u32()?), input.u64()?);
        Ok(Self { size: encoding.size(&shape)? as u64, shape, encoding, offset })
    }
}
