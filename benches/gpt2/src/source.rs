//! Where a model's files come from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use tokenizers::Tokenizer;

use crate::hub;

/// The default model's name on the hub.
pub const DISTILGPT2: &str = "distilbert/distilgpt2";

/// A folder, or a repository of the Hugging Face hub, with `config.json`, `model.safetensors` and `tokenizer.json`.
pub struct Source {
    folder: PathBuf,
    /// The name on the hub, if the folder is a cache.
    name: Option<String>,
}

impl Source {
    /// The folder `model` if there is one, and otherwise the hub's repository of that name.
    pub fn new(model: impl AsRef<Path>) -> Result<Self> {
        let model = model.as_ref();
        if model.is_dir() {
            return Ok(Self { folder: model.to_owned(), name: None });
        }
        let name = model.to_str().filter(|name| hub::is_name(name)).with_context(|| {
            format!("`{}` is neither a folder nor a name on the hub, such as `{DISTILGPT2}`", model.display())
        })?;
        let cache = dirs::cache_dir().context("this user has no cache folder to download a model into")?;
        Ok(Self { folder: cache.join("tensor-gpt2").join(name), name: Some(name.to_owned()) })
    }

    /// The path of one of the files. The hub's are downloaded once.
    pub fn file(&self, file: &str) -> Result<PathBuf> {
        let (folder, path) = (&self.folder, self.folder.join(file));
        if !path.exists() {
            let name =
                self.name.as_ref().with_context(|| format!("the folder `{}` has no `{file}`", folder.display()))?;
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
