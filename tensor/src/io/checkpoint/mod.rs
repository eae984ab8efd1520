//! Models and whole runs in `.safetensors` files.

mod load;
mod manifest;
mod save;

pub use load::Unmatched;
pub use save::save_params;

use crate::DType;

/// What a type that the format lacks is stored as: two of these, along a further axis. The low half comes first.
fn halves(dtype: DType) -> Option<DType> {
    match dtype {
        DType::I128 | DType::U128 => Some(DType::U64),
        DType::Complex64 => Some(DType::F64),
        _ => None,
    }
}
