//! The JSON index that says which file holds each tensor of a sharded model.

use std::collections::BTreeMap;
use std::io::{self, BufReader};
use std::path::Path;

use serde_json::Value;

use super::file::{self, invalid};
use super::format::Format;

/// As for the header of a single file.
const MAX_INDEX: u64 = 100_000_000;

/// The name of each shard, which is a file beside the index, and the names of its tensors.
pub(super) fn read_index(path: &Path) -> io::Result<BTreeMap<String, Vec<String>>> {
    let (input, size) = file::open(path)?;
    let mut index: Value = Format::Index.read(&input, |input| {
        if size > MAX_INDEX {
            return Err(invalid(format_args!("has {size} bytes, above an index's limit of {MAX_INDEX}")));
        }
        serde_json::from_reader(BufReader::new(input)).map_err(|error| {
            // The conversion keeps a system error, and makes an early end `UnexpectedEof`.
            if error.is_syntax() { invalid(format_args!("is a damaged index: {error}")) } else { error.into() }
        })
    })?;
    let Some(Value::Object(map)) = index.get_mut("weight_map").map(Value::take) else {
        return Err(Format::Index.refuse("JSON text with no \"weight_map\" object"));
    };
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for (name, shard) in map {
        let shard = file::naming_tensor(&name, || match shard {
            Value::String(shard) if is_file_name(&shard) => Ok(shard),
            _ => Err(invalid(format_args!("its shard {shard} is not the name of a file in the index's folder"))),
        })?;
        shards.entry(shard).or_default().push(name);
    }
    Ok(shards)
}

/// Whether `name` stays in its folder on every system. Windows also has `\` and `C:`, and drops final dots and spaces.
fn is_file_name(name: &str) -> bool {
    !name.trim_end_matches(['.', ' ']).is_empty() && !name.contains(['/', '\\', ':', '\0'])
}
