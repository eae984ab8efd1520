//! Compares the library's public API with `listing.txt`. With `--record`, it first brings that up to date.
//! An item may go or change only if the changelog's first section names it.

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
    let changelog = fs::read_to_string(here.join("../../CHANGELOG.md"))?;
    let gone = lines(listed.difference(&present).filter(|item| !is_explained(item, &changelog)));
    ensure!(
        gone.is_empty(),
        "programs may rely on these, which are gone or have changed; give the upgrade step in CHANGELOG.md:\n{gone}"
    );
    if env::args().any(|argument| argument == "--record") {
        return Ok(fs::write(&listing, lines(present.iter()))?);
    }
    let new = lines(present.difference(&listed));
    ensure!(new.is_empty(), "these are new; if they are meant to be permanent, run again with --record:\n{new}");
    Ok(())
}

/// Whether the changelog's newest section has an item's name in code: `Var::value` for a member, `no_grad` for anything
/// else, and both the trait and the type for an impl.
fn is_explained(item: &str, changelog: &str) -> bool {
    let in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let newest = changelog.split("\n## ").nth(1).unwrap_or_default();
    let code = newest.split('`').skip(1).step_by(2).flat_map(|code| code.split(|c| !in_path(c)));
    let is_named = |path: &str| {
        let names = Vec::from_iter(path.split("::"));
        let is_member = names.len() > 1 && names[names.len() - 2].starts_with(char::is_uppercase);
        let name = names[names.len() - 1 - usize::from(is_member)..].join("::");
        code.clone().any(|own| own == name || own.ends_with(&format!("::{name}")))
    };
    let outermost = without_generics(item);
    let mut words = outermost.split(|c| !in_path(c)).filter(|word| !word.is_empty());
    match implemented(item) {
        Some(name) => {
            is_named(name)
                && words
                    .skip_while(|word| *word != "for")
                    .find(|word| !["for", "mut"].contains(word))
                    .is_none_or(is_named)
        }
        None => {
            words.find(|word| word.starts_with("tensor::")).is_some_and(|path| is_named(path.trim_end_matches(':')))
        }
    }
}

fn without_generics(line: &str) -> String {
    let mut depth = 0;
    let is_outside = |c: &char| {
        depth += i32::from(*c == '<') - i32::from(*c == '>');
        depth == 0 && *c != '>'
    };
    line.replace("->", " ").chars().filter(is_outside).collect()
}

fn lines<'a>(items: impl Iterator<Item = &'a String>) -> String {
    items.map(|item| format!("{item}\n")).collect()
}

/// Has rustdoc describe the library. The features `faer` and `linalg` are left out, since faer is slow to build.
fn describe(here: &Path) -> Result<PublicApi> {
    let target = env::var_os("CARGO_TARGET_DIR").map_or_else(|| here.join("../../target"), Into::into);
    let mut rustdoc = Command::new(env!("CARGO"));
    rustdoc.args(["rustdoc", "--locked", "--package=tensor-dsl", "--features=approx,csv,fft,ndarray,opencl,serde"]);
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

#[test]
fn only_the_newest_section_explains_a_removal() {
    let changelog = "# Changelog\n\n## Next\n\n`Var::value` changed. `Rng` lost `Eq`. value `io::save(x)`\n\n## Last\n\n`no_grad`\n";
    let explained = |item| is_explained(item, changelog);
    assert!(explained("pub fn tensor::Var<T, R>::value(&self) -> &tensor::Tensor<T, R>"));
    assert!(explained("pub fn tensor::io::save<P: tensor::Params>(P)"));
    assert!(explained("impl core::cmp::Eq for tensor::Rng"));
    assert!(!explained("impl core::cmp::Eq for tensor::Device"));
    assert!(!explained("pub fn tensor::Gradients::value(&self)"));
    assert!(!explained("pub fn tensor::no_grad<V>(impl FnOnce() -> V) -> V"));
}
