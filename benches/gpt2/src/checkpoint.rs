//! Reading a model's weights, and checking them against its sizes.

use std::cell::Cell;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tensor::io::{AnyTensor, Gguf, PyTorchFile, SafeTensors};
use tensor::prelude::*;

use crate::blocks::Blocks;
use crate::matrix::Matrix;
use crate::{Source, Weights};

/// Fails if a configuration has any key of `assumed` with another value. That would load, and give wrong logits.
pub(crate) fn require(json: &Value, assumed: &Value) -> Result<()> {
    for (key, value) in assumed.as_object().into_iter().flatten() {
        let given = json.get(key).unwrap_or(value);
        ensure!(given == value, "`{key}` is {given}, but only {value} is supported");
    }
    Ok(())
}

enum File {
    Safe(SafeTensors),
    Torch(PyTorchFile),
    Gguf(Gguf),
}

/// An open file of weights, which gives each on a device.
pub(crate) struct Checkpoint {
    path: PathBuf,
    file: File,
    /// Some checkpoints hold the network alone, and some hold it as a field of a language model.
    prefix: &'static str,
    weights: Option<Weights>,
    device: Device,
    bytes: Cell<usize>,
}

impl Checkpoint {
    pub fn open(source: &Source, prefix: &'static str, weights: Option<Weights>, device: Device) -> Result<Self> {
        let (path, file) = if let Some(path) = source.gguf()? {
            (path.clone(), File::Gguf(Gguf::open(path)?))
        } else {
            let path = source.weights()?;
            let file = match path.extension().and_then(|own| own.to_str()) {
                Some("json") => File::Safe(SafeTensors::open_sharded(&path)?),
                Some("bin") => File::Torch(PyTorchFile::open(&path)?),
                _ => File::Safe(SafeTensors::open(&path)?),
            };
            (path, file)
        };
        Ok(Self { path, file, prefix, weights, device, bytes: Cell::new(0) })
    }

    pub fn gguf(&self) -> Option<&Gguf> {
        if let File::Gguf(file) = &self.file { Some(file) } else { None }
    }

    /// The file's name for a tensor, if it has that.
    pub fn find(&self, name: &str) -> Option<String> {
        let names = match &self.file {
            File::Safe(file) => file.names(),
            File::Torch(file) => file.names(),
            File::Gguf(file) => file.names(),
        };
        [format!("{}{name}", self.prefix), name.to_owned()].into_iter().find(|own| names.contains(&own.as_str()))
    }

    /// The bytes of all that it has given.
    pub fn bytes(&self) -> usize {
        self.bytes.get()
    }

    fn check(&self, name: &str, found: &[usize], shape: &[usize]) -> Result<()> {
        let path = self.path.display();
        ensure!(found == shape, "{path}: `{name}` has shape {found:?}, but the configuration needs {shape:?}");
        Ok(())
    }

    fn get(&self, name: &str, shape: &[usize]) -> Result<AnyTensor> {
        let name = self.find(name).unwrap_or(name.to_owned());
        let stored = match &self.file {
            File::Safe(file) => file.get_any(&name),
            File::Torch(file) => file.get_any(&name),
            File::Gguf(file) => file.get_any(&name),
        }?;
        self.check(&name, stored.shape(), shape).map(|()| stored)
    }

    /// A weight of this shape, as `f32`.
    pub fn floats<R: Rank>(&self, name: &str, shape: R::Shape) -> Result<Tensor<f32, R>> {
        let weight: Tensor<f32, R> = self.get(name, shape.as_ref())?.cast().into_rank()?;
        self.bytes.update(|bytes| bytes + size_of::<f32>() * weight.len());
        Ok(weight.to(self.device)?)
    }

    /// A matrix with a row for each output.
    pub fn matrix(&self, name: &str, shape: [usize; 2]) -> Result<Matrix> {
        self.converted(name, shape, false, self.weights)
    }

    /// One that is stored with a row for each input.
    pub fn transposed(&self, name: &str, shape: [usize; 2]) -> Result<Matrix> {
        self.converted(name, shape, true, self.weights)
    }

    /// A matrix with a row for each token. Four bits cost more accuracy here than anywhere else.
    pub fn embedding(&self, name: &str, shape: [usize; 2]) -> Result<Matrix> {
        self.converted(name, shape, false, self.weights.map(|own| if own == Weights::Q4 { Weights::Q8 } else { own }))
    }

    fn converted(
        &self,
        name: &str,
        shape: [usize; 2],
        is_transposed: bool,
        weights: Option<Weights>,
    ) -> Result<Matrix> {
        let matrix = match self.gguf().filter(|file| weights.is_none() && file.block_type(name).is_some()) {
            Some(file) => {
                let stored = file.get_quantized(name)?;
                self.check(name, stored.shape(), &shape)?;
                Blocks::from_file(&stored).map(|blocks| Matrix::Blocks(Box::new(blocks)))
            }
            None => Matrix::new(self.get(name, &shape)?, is_transposed, weights),
        };
        let matrix = matrix.with_context(|| format!("{}: `{name}`", self.path.display()))?;
        self.bytes.update(|bytes| bytes + matrix.bytes());
        matrix.to(self.device)
    }
}
