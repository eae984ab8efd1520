//! Drives `peers.py`, which is built in: one line of JSON each way for a request.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub struct Peers {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Peers {
    /// Starts the script in `folder`, on the card of this number or else on the CPU. Gives the card's name too.
    pub fn start(folder: &std::path::Path, card: Option<usize>) -> Result<(Self, String)> {
        // `torch.compile` reads the source of what it compiles, so the script has to be a file.
        std::fs::write(folder.join("peers.py"), include_str!("../peers.py"))?;
        std::fs::write(folder.join("torch_gpt2.py"), include_str!("../../torch_gpt2.py"))?;
        let mut command = Command::new(std::env::var_os("PYTHON").unwrap_or_else(|| "python3".into()));
        let mut child = command.arg(folder.join("peers.py")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(child.stdout.take().context("its output is piped")?);
        let mut peers = Self { child, replies };
        let name = serde_json::from_value(peers.request("start", json!([card]))?)?;
        Ok((peers, name))
    }

    pub fn request(&mut self, method: &str, arguments: Value) -> Result<Value> {
        writeln!(self.child.stdin.as_mut().context("its input is piped")?, "{}", json!([method, arguments]))?;
        let mut reply = String::new();
        ensure!(self.replies.read_line(&mut reply)? > 0, "peers.py has stopped");
        Ok(serde_json::from_str(&reply)?)
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        // `wait` closes its input, which ends it.
        _ = self.child.wait();
    }
}
