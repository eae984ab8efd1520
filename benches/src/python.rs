//! Drives `peers.py`: one line of JSON each way for a request, and arrays as raw files in a temporary folder.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::input::{Input, Random};
use crate::side::{Calls, Role, Side};
use crate::values::{Numbers, Values};

/// Idle OpenMP and OpenBLAS threads spin for up to 200 ms, and the worker waits for that before it replies. These limits,
/// 2 ms and 2^22 cycles, still keep them awake between the calls of a batch.
const SPIN_LIMITS: [(&str, &str); 2] = [("KMP_BLOCKTIME", "2"), ("OPENBLAS_THREAD_TIMEOUT", "22")];

/// An argument of a function in `peers.py`.
pub trait Argument {
    /// Describes the argument, having written its elements, if any, to `file`.
    fn send(&self, file: &Path) -> io::Result<Value>;
}

impl<T: Random, const N: usize> Argument for Input<T, N> {
    fn send(&self, file: &Path) -> io::Result<Value> {
        fs::write(file, bytemuck::cast_slice(&self.data))?;
        Ok(json!({ "file": file, "dtype": T::DTYPE, "shape": self.shape[..] }))
    }
}

impl Argument for usize {
    fn send(&self, _: &Path) -> io::Result<Value> {
        Ok(json!(self))
    }
}

impl Argument for &str {
    fn send(&self, _: &Path) -> io::Result<Value> {
        Ok(json!(self))
    }
}

impl Argument for std::path::PathBuf {
    fn send(&self, _: &Path) -> io::Result<Value> {
        Ok(serde_json::to_value(self)?)
    }
}

pub struct Python {
    process: RefCell<(Child, BufReader<ChildStdout>)>,
    folder: TempDir,
    /// The libraries that are not installed.
    pub absent: Vec<String>,
}

impl Python {
    /// Starts the worker, and says what has to be skipped.
    pub fn start(threads: usize) -> Option<Self> {
        let program = env::var_os("PYTHON").unwrap_or_else(|| "python3".into());
        let program = Path::new(&program);
        let python = Self::spawn(program, threads)
            .inspect_err(|error| eprintln!("skipping NumPy and PyTorch: `{}`: {error:#}", program.display()))
            .ok()?;
        for library in &python.absent {
            eprintln!("skipping {library}: `{}` cannot import it; $PYTHON chooses the interpreter", program.display());
        }
        Some(python)
    }

    fn spawn(program: &Path, threads: usize) -> Result<Self> {
        let folder = TempDir::new()?;
        let mut child = Command::new(program)
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/peers.py"))
            .envs(SPIN_LIMITS)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let replies = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let mut python = Python { process: RefCell::new((child, replies)), folder, absent: Vec::new() };
        python.absent = python.request("start", json!([threads]))?;
        Ok(python)
    }

    /// Replaces the worker's current workload with `key`, and gives its peers.
    pub fn sides(&self, key: &str, arguments: &[&dyn Argument], exhaustive: bool) -> Result<Vec<Side<'_>>> {
        let file = |position| self.folder.path().join(format!("input-{position}"));
        let arguments = arguments.iter().enumerate().map(|(position, argument)| argument.send(&file(position)));
        let arguments = arguments.collect::<io::Result<Vec<_>>>()?;
        let peers: Vec<String> = self.request("load", json!([key, arguments, exhaustive]))?;
        let side =
            |(position, name)| Side { name, role: Role::Peer, calls: Box::new(Remote { python: self, position }) };
        Ok(peers.into_iter().enumerate().map(side).collect())
    }

    fn request<T: DeserializeOwned>(&self, method: &str, arguments: Value) -> Result<T> {
        let (child, replies) = &mut *self.process.borrow_mut();
        let requests = child.stdin.as_mut().expect("stdin is piped");
        let request = format!("{}\n", json!([method, arguments]));
        requests.write_all(request.as_bytes()).context("peers.py has stopped")?;
        let mut reply = String::new();
        ensure!(replies.read_line(&mut reply)? > 0, "peers.py has stopped");
        serde_json::from_str::<Result<T, String>>(&reply)?.map_err(|message| anyhow!(message))
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        // `wait` closes the worker's input, which ends it. How it ends no longer matters.
        let _ = self.process.get_mut().0.wait();
    }
}

/// One peer of the worker's current workload.
struct Remote<'a> {
    python: &'a Python,
    position: usize,
}

impl Calls for Remote<'_> {
    fn first(&mut self) -> Result<(Values, Option<f64>)> {
        #[derive(Deserialize)]
        struct Reply {
            shape: Vec<usize>,
            dtype: String,
            seconds: Option<f64>,
        }
        let file = self.python.folder.path().join("result");
        let Reply { shape, dtype, seconds } = self.python.request("first", json!([self.position, file]))?;
        let numbers = match dtype.as_str() {
            "float32" | "complex64" => Numbers::Single(take(&file)?),
            "float64" | "complex128" => Numbers::Double(take(&file)?),
            "int64" => Numbers::Integer(take(&file)?),
            _ => anyhow::bail!("a result of type {dtype} cannot be checked"),
        };
        Ok((Values { shape, numbers }, seconds))
    }

    fn time(&mut self, untimed: u32, count: u32) -> Result<f64> {
        self.python.request("time", json!([self.position, untimed, count]))
    }

    fn peak(&mut self) -> Result<usize> {
        self.python.request("peak", json!([self.position]))
    }
}

/// Reads a file and removes it, so that the system does not write it to disk during the timings.
fn take<T: bytemuck::Pod>(path: &Path) -> io::Result<Vec<T>> {
    let mut file = fs::File::open(path)?;
    let mut elements = vec![T::zeroed(); file.metadata()?.len() as usize / size_of::<T>()];
    file.read_exact(bytemuck::cast_slice_mut(&mut elements))?;
    fs::remove_file(path)?;
    Ok(elements)
}
