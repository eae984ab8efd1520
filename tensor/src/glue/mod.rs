//! What generated code names: typed handles, which end in one [`Launch`](crate::exec::launch::Launch).

pub mod capture;
pub(crate) mod comprehension;
pub(crate) mod elementwise;
pub mod host;
pub mod in_body;
pub mod operand;
pub mod run;
pub mod shaped;
pub mod shorthand;
pub mod stage;
pub mod ufunc;
