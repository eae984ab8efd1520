//! Runs a test's closure in other processes.

use std::any::type_name;
use std::env;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use tensor::distributed::World;

/// It is set in the processes that a test starts.
const IS_RANK: &str = "TENSOR_TEST_IS_RANK";
const LIMIT_SECONDS: &str = "240";
/// What a rank prints once the closure has returned.
pub const FINISHED: &str = "the closure has returned";

/// What a job printed, and whether all its ranks succeeded.
pub struct Job {
    pub succeeded: bool,
    pub output: String,
}

/// Runs `body` on this many ranks, or in one process without `mpirun`, and panics if that hangs.
///
/// `body` is a closure written in the test, whose name it gives. There is no job in a rank, or if the test is skipped.
pub fn launch<F: FnOnce(World)>(ranks: Option<usize>, body: F) -> Option<Job> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

    if env::var_os(IS_RANK).is_some() {
        body(World::init().unwrap());
        println!("{FINISHED}");
        return None;
    }
    if ["mpirun", "timeout"].iter().any(|program| Command::new(program).arg("--version").output().is_err()) {
        tensor_tests::skip("`mpirun` or `timeout` is not installed");
        return None;
    }
    let path = type_name::<F>().split_once("::").unwrap().1;
    let test = path.split_once("::{{closure}}").unwrap().0;
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5", LIMIT_SECONDS]);
    if let Some(ranks) = ranks {
        command.args(["mpirun", "-n", &ranks.to_string()]);
    }
    command.arg(env::current_exe().unwrap()).args([test, "--exact", "--include-ignored", "--nocapture"]);
    let settings = include_str!("open-mpi.env").lines().filter_map(|line| line.split_once('='));
    command.envs(settings).env(IS_RANK, "1");

    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let result = command.output().unwrap();
    let output = String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
    assert!(!matches!(result.status.code(), Some(124 | 137) | None), "the job hung:\n{output}");
    if let Some((_, rest)) = output.split_once("SKIPPED ") {
        tensor_tests::skip(rest.lines().next().unwrap_or_default());
    }
    Some(Job { succeeded: result.status.success(), output })
}

/// Checks that `body` returns on every rank of a job of each size.
pub fn on_ranks<F: FnOnce(World) + Copy>(sizes: &[usize], body: F) {
    for &size in sizes {
        let Some(Job { succeeded, output }) = launch(Some(size), body) else { return };
        assert!(succeeded && output.matches(FINISHED).count() == size, "on {size} ranks:\n{output}");
    }
}
