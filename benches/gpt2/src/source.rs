//! Where a model's files come from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use hf_hub::api::sync::{ApiBuilder, ApiRepo};
use tokenizers::Tokenizer;

/// The default model's name on the hub.
pub const DISTILGPT2: &str = "distilbert/distilgpt2";

/// A folder, or a repository of the Hugging Face hub, with `config.json`, `model.safetensors` and `tokenizer.json`.
pub struct Source(Place);

enum Place {
    Folder(PathBuf),
    Hub { name: String, repository: Box<ApiRepo> },
}

impl Source {
    /// The folder `model` if there is one, and otherwise the hub's repository of that name.
    pub fn new(model: impl AsRef<Path>) -> Result<Self> {
        let model = model.as_ref();
        if model.is_dir() {
            return Ok(Self(Place::Folder(model.to_owned())));
        }
        let name = model.to_str().filter(|name| is_repository(name)).map(str::to_owned).with_context(|| {
            format!("`{}` is neither a folder nor a name on the hub, such as `{DISTILGPT2}`", model.display())
        })?;
        let repository = Box::new(ApiBuilder::from_env().with_progress(true).build()?.model(name.clone()));
        Ok(Self(Place::Hub { name, repository }))
    }

    /// The path of one of the files. The hub's are downloaded once, into the cache that its Python client uses too.
    pub fn file(&self, file: &str) -> Result<PathBuf> {
        match &self.0 {
            Place::Folder(folder) => {
                let path = folder.join(file);
                ensure!(path.exists(), "the folder `{}` has no `{file}`", folder.display());
                Ok(path)
            }
            Place::Hub { name, repository } => repository.get(file).map_err(|error| {
                anyhow!("there is no folder `{name}`, and `{file}` cannot be downloaded from the hub: {error}")
            }),
        }
    }

    /// The model's tokenizer.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let path = self.file("tokenizer.json")?;
        Tokenizer::from_file(&path).map_err(|error| anyhow!("{}: {error}", path.display()))
    }
}

/// The name becomes part of a URL and of a path in the cache, and a mistyped folder should not reach the network.
fn is_repository(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split('/').count() <= 2 && name.split('/').all(is_part)
}
