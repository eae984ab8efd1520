//! What the formats of models share: named tensors, whose types and shapes are known before they are read.

use std::io;
use std::path::Path;

use super::AnyTensor;
use super::file::{self, invalid};
use super::stored::Wanted;
use crate::{DType, Error};

pub(super) trait Catalog {
    /// The file that errors name.
    fn path(&self) -> &Path;

    /// The tensors' names, sorted.
    fn names(&self) -> Vec<&str>;

    fn contains(&self, name: &str) -> bool;

    /// The type and shape of a tensor that the file contains.
    fn describe(&self, name: &str) -> io::Result<(DType, &[usize])>;

    /// Reads a tensor that has been described, in row-major order. The type and shape are its own, or others that
    /// cover the same bytes.
    fn read_as(&self, name: &str, dtype: DType, shape: &[usize]) -> io::Result<AnyTensor>;

    fn read(&self, name: &str, wanted: Wanted) -> Result<AnyTensor, Error> {
        with_tensor(self, name, || {
            let (dtype, shape) = self.describe(name)?;
            wanted.check(dtype, shape).map_err(invalid)?;
            self.read_as(name, dtype, shape)
        })
    }
}

/// Runs `work` if the file has this tensor, and puts the names of both on its error.
pub(super) fn with_tensor<T>(
    catalog: &(impl Catalog + ?Sized),
    name: &str,
    work: impl FnOnce() -> io::Result<T>,
) -> Result<T, Error> {
    file::naming(catalog.path(), || {
        if !catalog.contains(name) {
            return Err(file::no_such_tensor(name, &catalog.names()));
        }
        file::naming_tensor(name, work)
    })
}
