//! What a checkpoint keeps in its metadata.

use std::collections::BTreeMap;
use std::io;

use serde_json::Value;

use crate::Device;
use crate::autograd::params::checkpoint::Layout;
use crate::io::file::invalid;

/// Version 1 has no metadata, and holds only `Var`s and the moments of optimisers.
const VERSION: u64 = 2;
const VERSION_KEY: &str = "tensor.version";
const LAYOUTS_KEY: &str = "tensor.layouts";
const DEVICES_KEY: &str = "tensor.devices";

/// No header could name more parts, so a damaged length cannot make a list of empty ones without end.
const MAX_LENGTH: u64 = 100_000_000;

#[derive(Default)]
pub(super) struct Manifest {
    pub layouts: BTreeMap<String, Layout>,
    /// Those of the tensors that were not on the CPU.
    pub devices: BTreeMap<String, Device>,
}

impl Manifest {
    pub fn encode(&self) -> BTreeMap<String, String> {
        let layout = |layout: &Layout| match layout {
            Layout::Present(is_some) => Value::from(*is_some),
            Layout::Length(len) => Value::from(*len),
            Layout::Variant(variant) => Value::from(variant.as_str()),
            Layout::List(keys) => Value::from(keys.as_slice()),
        };
        let layouts: Value = self.layouts.iter().map(|(name, own)| (name, layout(own))).collect();
        let devices: Value = self.devices.iter().map(|(name, device)| (name, device.to_string())).collect();
        let all = [(VERSION_KEY, VERSION.into()), (LAYOUTS_KEY, layouts), (DEVICES_KEY, devices)];
        all.into_iter().map(|(key, value)| (key.to_owned(), value.to_string())).collect()
    }

    /// A file of version 1, or another program's, has none.
    pub fn decode(metadata: &BTreeMap<String, String>) -> io::Result<Option<Self>> {
        let Some(version) = metadata.get(VERSION_KEY) else { return Ok(None) };
        match version.parse::<u64>() {
            Ok(1) => return Ok(None),
            Ok(VERSION) => {}
            _ => {
                let fix = format_args!("this release reads up to version {VERSION}, so it needs a newer one");
                return Err(invalid(format_args!("is a checkpoint of format version {version:?}; {fix}")));
            }
        }
        let layout = |value| match value {
            Value::Bool(is_some) => Some(Layout::Present(is_some)),
            Value::Number(len) => len.as_u64().filter(|&len| len <= MAX_LENGTH).map(|len| Layout::Length(len as usize)),
            Value::String(variant) => Some(Layout::Variant(variant)),
            keys => serde_json::from_value(keys).ok().map(Layout::List),
        };
        let layouts = table(metadata, LAYOUTS_KEY, layout)?;
        Ok(Some(Self { layouts, devices: table(metadata, DEVICES_KEY, |value| value.as_str()?.parse().ok())? }))
    }
}

fn table<V>(
    metadata: &BTreeMap<String, String>,
    key: &str,
    parse: impl Fn(Value) -> Option<V>,
) -> io::Result<BTreeMap<String, V>> {
    let values = serde_json::from_str::<BTreeMap<String, Value>>(metadata.get(key).map_or("{}", String::as_str)).ok();
    let table = values.and_then(|all| all.into_iter().map(|(name, value)| Some((name, parse(value)?))).collect());
    table.ok_or_else(|| invalid(format_args!("has damaged metadata under {key:?}")))
}
