//! Records the launches of a step while it runs, so that they can be queued again as one.
//!
//! A [`Graph`] keeps the step. The [`recorder`] follows one run of it, and gives a [`recording`] if that run can stand
//! for every later one. A replay touches no tensor on the host, so it is sound only while nothing has happened to
//! their memory: [`validity`] ends a recording when something does, and the graph then runs the step itself again.
//! [`tracked`] values are the host's counters and settings that a replay keeps up with.

mod graph;
mod recorder;
mod recording;
mod tracked;
mod validity;

pub use graph::Graph;
pub(super) use recorder::{Birth, adopt, note_upload, reuse, take_back};
pub(crate) use recorder::{feed, is_varying, note_command, note_log, note_use, object, object_at, varying};
pub(crate) use recording::{Command, Executable};
pub(crate) use tracked::Tracked;
pub(crate) use validity::Dependents;
