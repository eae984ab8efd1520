//! Where a model's files come from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tempfile::TempDir;
use tokenizers::Tokenizer;

use crate::{Config, hub, random};

/// The default model's name on the hub.
pub const DISTILGPT2: &str = "distilbert/distilgpt2";

/// A model's `config.json`, `model.safetensors` and `tokenizer.json`.
pub enum Source {
    /// The files are in this folder.
    Folder(PathBuf),
    /// They are in a repository of the Hugging Face hub.
    Hub {
        /// The repository's name.
        name: String,
        /// Where its files are kept.
        cache: PathBuf,
    },
    /// They were made by [`Source::random`], and are deleted with this value.
    Random(TempDir),
}

impl Source {
    /// The folder `model` if there is one. Otherwise `random` or `random:SEED` is DistilGPT-2's shape with random
    /// weights, and any other name is a repository of the hub.
    pub fn new(model: impl AsRef<Path>) -> Result<Self> {
        let model = model.as_ref();
        if model.is_dir() {
            return Ok(Self::Folder(model.to_owned()));
        }
        let name = model.to_str().unwrap_or_default();
        if let Some(seed) = if name == "random" { Some("0") } else { name.strip_prefix("random:") } {
            let seed = seed.parse().with_context(|| format!("the seed in `{name}` is not a whole number"))?;
            return Self::random(&Config::DISTILGPT2, seed);
        }
        ensure!(
            hub::is_name(name),
            "`{}` is neither a folder nor a name on the hub, such as `{DISTILGPT2}`",
            model.display()
        );
        let cache = dirs::cache_dir().context("this user has no cache folder to download a model into")?;
        Ok(Self::Hub { name: name.to_owned(), cache: cache.join("tensor-gpt2").join(name) })
    }

    /// A model with random weights, which are the same for a seed on every machine. Its files are written to a
    /// temporary folder, so that other programs can read them too.
    pub fn random(config: &Config, seed: u64) -> Result<Self> {
        let folder = TempDir::new()?;
        random::write(folder.path(), config, seed).context("the random model cannot be written")?;
        Ok(Self::Random(folder))
    }

    /// The path of one of the files. The hub's are downloaded once.
    pub fn file(&self, file: &str) -> Result<PathBuf> {
        let folder = match self {
            Self::Folder(folder) | Self::Hub { cache: folder, .. } => folder,
            Self::Random(folder) => folder.path(),
        };
        let path = folder.join(file);
        if !path.exists() {
            let Self::Hub { name, .. } = self else { bail!("the folder `{}` has no `{file}`", folder.display()) };
            hub::download(name, file, folder).with_context(|| {
                format!("there is no folder `{name}`, and `{file}` cannot be downloaded from the hub")
            })?;
        }
        Ok(path)
    }

    /// The model's tokenizer.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let path = self.file("tokenizer.json")?;
        Tokenizer::from_file(&path).map_err(|error| anyhow!("{}: {error}", path.display()))
    }
}
