//! Compares the library's public API with `listing.txt`. With `--record`, it first adds what is new to that.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use public_api::{Builder, PublicApi, PublicItem};

type Items = BTreeSet<String>;

fn main() -> Result<()> {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (listing, present) = (here.join("listing.txt"), promises(&describe(here)?));
    let listed: Items = fs::read_to_string(&listing)?.lines().map(String::from).collect();
    if env::args().any(|argument| argument == "--record") {
        fs::write(&listing, lines(listed.union(&present)))?;
    } else {
        let new = lines(present.difference(&listed));
        ensure!(new.is_empty(), "these are new; if they are meant to be permanent, run again with --record:\n{new}");
    }
    let gone = lines(listed.difference(&present));
    ensure!(gone.is_empty(), "programs may rely on these, which are gone or have changed:\n{gone}");
    Ok(())
}

fn lines<'a>(items: impl Iterator<Item = &'a String>) -> String {
    items.map(|item| format!("{item}\n")).collect()
}

/// Has rustdoc describe the library. The feature `faer` is left out, since that crate is slow to build.
fn describe(here: &Path) -> Result<PublicApi> {
    let target = env::var_os("CARGO_TARGET_DIR").map_or_else(|| here.join("../../target"), Into::into);
    let mut rustdoc = Command::new(env!("CARGO"));
    rustdoc.args(["rustdoc", "--locked", "--package=tensor-dsl", "--features=approx,ndarray,opencl,serde"]);
    // JSON is an unstable format. Naming the crate leaves its dependencies as they were built.
    rustdoc.arg("--target-dir").arg(&target).args(["--", "-Zunstable-options", "--output-format=json"]);
    ensure!(rustdoc.env("RUSTC_BOOTSTRAP", "tensor").status()?.success(), "rustdoc failed");
    Ok(Builder::from_rustdoc_json(target.join("doc/tensor.json")).omit_blanket_impls(true).build()?)
}

/// A line for each item that a program can rely on. Whatever it cannot name is written `_`.
fn promises(api: &PublicApi) -> Items {
    let modules: Items =
        api.items().filter_map(|item| Some(item.to_string().strip_prefix("pub mod ")?.into())).collect();
    let lines = Vec::from_iter(api.items().map(|item| (item, conceal(&item.to_string(), &modules))));
    let is_private = |line: &str| match implemented(line) {
        Some("_" | "core::marker::Freeze" | "core::marker::StructuralPartialEq" | "core::marker::UnsafeUnpin") => true,
        // A ufunc's type has no values, so its traits mean nothing.
        name => name.is_some() && line.contains(" tensor::ufuncs::"),
    };
    let private: HashSet<_> = lines
        .iter()
        .filter(|(_, line)| line.contains(" for ") && is_private(line))
        .map(|(item, _)| item.id())
        .collect();
    let is_public =
        |item: &PublicItem| [Some(item.id()), item.parent_id()].iter().flatten().all(|id| !private.contains(id));
    lines.into_iter().filter(|(item, _)| is_public(item)).map(|(_, line)| line).collect()
}

/// Replaces each path through a private module of the library.
fn conceal(line: &str, modules: &Items) -> String {
    let in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let conceal = |piece: &str| {
        // A bound on an associated type is printed with nothing before its path.
        let path = piece[piece.find("tensor::").unwrap_or(0)..].trim_end_matches(|c| !in_path(c));
        let names = Vec::from_iter(path.split("::"));
        // The last name is an item's, and a type's or a ufunc's may come before it.
        let module = names[..names.len() - 1].iter().take_while(|name| name.starts_with(char::is_lowercase));
        let module = Vec::from_iter(module.copied()).join("::");
        let is_private =
            module.starts_with("tensor::") && !module.starts_with("tensor::ufuncs") && !modules.contains(&module);
        if is_private { piece.replacen(path, "_", 1) } else { piece.to_owned() }
    };
    line.split_inclusive(|c| !in_path(c)).map(conceal).collect()
}

/// The trait that an impl is of.
fn implemented(line: &str) -> Option<&str> {
    let mut depth = 0;
    let mut words = line.strip_prefix("impl")?.split(|c: char| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth > 0 || c == '>' || c == ' '
    });
    words.find(|word| !word.is_empty()).map(|name| name.trim_start_matches('!'))
}
