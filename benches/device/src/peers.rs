//! Drives `peers.py`, which is built in: one line of JSON each way for a request.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::process::{lines, python};

pub struct Peers {
    child: Child,
    replies: Receiver<String>,
    /// Their versions, and where they run.
    pub description: String,
}

impl Peers {
    /// Starts the script in `folder`, on the card of this number or else on the CPU.
    pub fn start(folder: &Path, card: Option<usize>, deadline: Instant) -> Result<Self> {
        // `torch.compile` reads the source of what it compiles, so the script has to be a file.
        fs::write(folder.join("peers.py"), include_str!("../peers.py"))?;
        fs::write(folder.join("torch_gpt2.py"), include_str!("../../torch_gpt2.py"))?;
        let mut command = python();
        command.arg(folder.join("peers.py")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().with_context(|| command.get_program().display().to_string())?;
        let mut peers = Self { replies: lines(&mut child), child, description: String::new() };
        peers.description = peers.request("start", json!([card]), deadline)?;
        Ok(peers)
    }

    /// After an error, a late reply may still come, so these peers are not to be asked again.
    pub fn request<T: DeserializeOwned>(&mut self, method: &str, arguments: Value, deadline: Instant) -> Result<T> {
        // If the script has stopped, the lack of a reply says so.
        _ = writeln!(self.child.stdin.as_mut().context("its input is piped")?, "{}", json!([method, arguments]));
        match self.replies.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(reply) => serde_json::from_str(&reply).with_context(|| format!("peers.py replied `{reply}`")),
            Err(RecvTimeoutError::Timeout) => bail!("peers.py did not reply to `{method}` in time"),
            Err(RecvTimeoutError::Disconnected) => bail!("peers.py stopped in `{method}`; the log has its output"),
        }
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
