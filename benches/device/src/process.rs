//! Talking to other processes without waiting on them for ever.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use anyhow::Result;
use tensor::Device;

/// This program again, with the option that gives it a role.
pub fn this_program(role: &str, device: Device) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args([role, "--device", &device.to_string()]);
    Ok(command)
}

pub fn python() -> Command {
    Command::new(env::var_os("PYTHON").unwrap_or_else(|| "python3".into()))
}

/// The lines of a child's standard output, if that is piped. Unlike the pipe, they can be awaited with a time limit.
pub fn lines(child: &mut Child) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    if let Some(output) = child.stdout.take() {
        thread::spawn(move || {
            let mut lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
    }
    lines
}
