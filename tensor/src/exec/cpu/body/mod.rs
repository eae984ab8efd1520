//! The calling convention of a kernel's body, and the vector loop around it.

pub(crate) mod context;
pub(crate) mod dispatch;
pub(crate) mod halves;
pub(crate) mod recycle;
pub(crate) mod row;
pub(crate) mod store_barrier;
pub(crate) mod stream;
pub(crate) mod table;
pub(crate) mod uniform;
