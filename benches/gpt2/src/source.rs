//! Where a model's files come from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use tensor::io::Gguf;
use tokenizers::Tokenizer;

use crate::hub::{Repository, is_plain};
use crate::{Config, random, vocabulary};

/// The default model's name on the hub.
pub const SMOLLM2: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
/// The name of a small GPT-2.
pub const DISTILGPT2: &str = "distilbert/distilgpt2";

const INDEX: &str = "model.safetensors.index.json";

/// A model's `config.json`, its weights and `tokenizer.json`, or a GGUF file that has all three.
pub enum Source {
    /// The files are in this folder.
    Folder(PathBuf),
    /// It is this GGUF file.
    Gguf(PathBuf),
    /// They are on the Hugging Face hub, and this is the GGUF file's name if it is one.
    Hub(Repository, Option<String>),
    /// They were made by [`Source::random`], and are deleted with this value.
    Random(TempDir),
}

fn json(path: &Path) -> Result<Value> {
    let bytes = fs::read(path)?;
    Ok(serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))?)
}

impl Source {
    /// The folder or the GGUF file `model` if there is one. Otherwise `random` or `random:SEED` is DistilGPT-2's shape
    /// with random weights, and any other name is a repository of the hub, or a GGUF file in one.
    pub fn new(model: impl AsRef<Path>) -> Result<Self> {
        let model = model.as_ref();
        if model.exists() {
            return Ok(if model.is_dir() { Self::Folder } else { Self::Gguf }(model.to_owned()));
        }
        let name = model.to_str().unwrap_or_default();
        if let Some(seed) = if name == "random" { Some("0") } else { name.strip_prefix("random:") } {
            let seed = seed.parse().with_context(|| format!("the seed in `{name}` is not a whole number"))?;
            return Self::random(&Config::DISTILGPT2, seed);
        }
        // A mistyped path should not reach the network.
        let (parts, is_gguf) = (name.split('/'), name.ends_with(".gguf"));
        let is_name = parts.clone().all(is_plain) && if is_gguf { parts.count() == 3 } else { parts.count() <= 2 };
        ensure!(
            is_name,
            "`{}` is neither a folder, a file nor a name on the hub, such as `{SMOLLM2}`",
            model.display()
        );
        Ok(match name.rsplit_once('/').filter(|_| is_gguf) {
            Some((name, file)) => Self::Hub(Repository::new(name)?, Some(file.to_owned())),
            None => Self::Hub(Repository::new(name)?, None),
        })
    }

    /// A GPT-2 with random weights, which are the same for a seed on every machine. Its files are written to a
    /// temporary folder, so that other programs can read them too.
    pub fn random(config: &Config, seed: u64) -> Result<Self> {
        let folder = TempDir::new()?;
        random::write(folder.path(), config, seed).context("the random model cannot be written")?;
        Ok(Self::Random(folder))
    }

    /// The path of one of the files. The hub's are downloaded once.
    pub fn file(&self, file: &str) -> Result<PathBuf> {
        self.any_file(&[file])
    }

    /// That of the first of some files that is at hand, or else of the first that can be downloaded.
    fn any_file(&self, files: &[&str]) -> Result<PathBuf> {
        let folder = match self {
            Self::Folder(folder) | Self::Gguf(folder) => folder.clone(),
            Self::Hub(repository, _) => repository.snapshot(),
            Self::Random(folder) => folder.path().to_owned(),
        };
        if let Some(path) = files.iter().map(|file| folder.join(file)).find(|path| path.exists()) {
            return Ok(path);
        }
        let Self::Hub(repository, _) = self else {
            return Err(anyhow!("the folder `{}` has no `{}`", folder.display(), files[0]));
        };
        let found = files.iter().find_map(|file| repository.download(file).transpose());
        found.with_context(|| format!("the hub has no `{}` for `{}`", files[0], repository.name))?
    }

    /// The GGUF file, if it is one.
    pub(crate) fn gguf(&self) -> Result<Option<PathBuf>> {
        match self {
            Self::Gguf(path) => Ok(Some(path.clone())),
            Self::Hub(_, Some(file)) => self.file(file).map(Some),
            _ => Ok(None),
        }
    }

    /// Has `parse` read `config.json`.
    pub(crate) fn config<T>(&self, parse: impl FnOnce(Value) -> Result<T>) -> Result<T> {
        let path = self.file("config.json")?;
        json(&path).and_then(parse).with_context(|| path.display().to_string())
    }

    /// The file of the weights, or the index of their shards, which are then beside it.
    pub(crate) fn weights(&self) -> Result<PathBuf> {
        let path = self.any_file(&["model.safetensors", INDEX, "pytorch_model.bin"])?;
        if matches!(self, Self::Hub(..)) && path.ends_with(INDEX) {
            let shards =
                json(&path).and_then(|index| Ok(BTreeMap::<String, String>::deserialize(&index["weight_map"])?));
            for shard in BTreeSet::from_iter(shards.with_context(|| path.display().to_string())?.into_values()) {
                ensure!(is_plain(&shard), "{}: the shard {shard:?} is not a plain name of a file", path.display());
                self.file(&shard)?;
            }
        }
        Ok(path)
    }

    /// The model's tokenizer.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        if let Some(path) = self.gguf()? {
            return vocabulary::tokenizer(&Gguf::open(&path)?).with_context(|| path.display().to_string());
        }
        let path = self.file("tokenizer.json")?;
        Tokenizer::from_file(&path).map_err(|error| anyhow!("{}: {error}", path.display()))
    }
}
