//! A run goes on after every kind of failure, and says what failed. Shell scripts stand in for the tests and the peers.

#![cfg(unix)]

use std::fs;
use std::process::Command;

use tempfile::TempDir;

/// A test program whose cases do as they are called.
const SUITE: &str = r#"
case "$*" in
    *--list*--ignored) echo "large: test"; exit ;;
    *--list*) printf '%s: test\n' a_crash a_hang a_panic an_exit host kernel large z_signal; exit ;;
    *a_crash*) kill -SEGV $$ ;;
    *a_hang*) sleep 600 ;;
    *a_panic*) printf "thread 'a_panic' panicked at here.rs:1:2:\none is not two\n"; exit 101 ;;
    *an_exit*) exit ;;
    *kernel* | *large*) touch "$TENSOR_DUMP_DIR/0.cu" ;;
    *z_signal*) kill -TERM $PPID; sleep 600 ;;
esac
echo "test result: ok. 1 passed"
"#;

/// Peers that go wrong in another way for each workload. Their parent is the worker.
const PEERS: &str = r#"
while read -r request; do
    case $request in
        '["start"'*) echo '"a script"' ;;
        '["sample"'*) echo '[["Script", 0.001]]' ;;
        *'["adam"'*) echo '["differs from Script"]' ;;
        *'["gelu"'*) echo "a traceback" >&2; exit 1 ;;
        *'["stencil"'*) exec sleep 600 ;;
        *'["add-transposed"'*) kill -KILL $PPID ;;
        *'["sum-axis0"'*) kill -STOP $PPID ;;
        *) echo '[]' ;;
    esac
done
"#;

struct Run {
    status: Option<i32>,
    /// Standard output, then standard error.
    printed: String,
    folder: TempDir,
}

impl Run {
    fn new(python: &str, arguments: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("tests")).unwrap();
        for (name, script) in [("tests/suite", SUITE), ("peers", PEERS)] {
            // A file that this process has had open for writing may still be open in another test's child.
            let write = r#"printf '#!/bin/sh\n%s' "$1" > "$0" && chmod +x "$0""#;
            let mut shell = Command::new("sh");
            assert!(shell.current_dir(&folder).args(["-c", write, name, script]).status().unwrap().success());
        }
        let mut program = Command::new(env!("CARGO_BIN_EXE_tensor-device-benches"));
        program.args(["--device=cpu", "--shrink=1000", "--tests=./tests", "--out=out"]).args(arguments.split(' '));
        let output = program.current_dir(&folder).env("PYTHON", python).env_remove("SANITIZE").output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Self { status: output.status.code(), printed, folder }
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join("out").join(name)).unwrap()
    }

    /// Asserts a job's outcome, and a part of its reason.
    #[track_caller]
    fn has(&self, name: &str, outcome: &str, reason: &str) {
        let results = self.file("results.tsv");
        let mut rows = results.lines().map(|line| line.split('\t').collect::<Vec<_>>());
        assert!(rows.any(|row| row[1] == name && row[2] == outcome && row[4].contains(reason)), "{results}");
    }
}

#[test]
fn a_run_with_no_failure_passes() {
    let run = Run::new("./peers", "kernel host softmax");
    assert_eq!(run.status, Some(0), "{}", run.printed);
    assert!(run.file("summary.txt").contains("tests: 1 passed, 1 passed with no kernel\nPASSED"));
    assert!(run.file("benches.md").lines().any(|row| row.starts_with("| softmax") && row.contains("Script 1.00 ms")));
    Run::new("./peers", "tests --ignored").has("suite/large", "passed", "");
}

#[test]
fn the_tests_go_on_after_a_failure() {
    let run = Run::new("./peers", "tests --skip=signal --jobs=1 --limit=5");
    run.has("suite/a_crash", "CRASHED", "SIGSEGV");
    run.has("suite/a_hang", "TIMED OUT", "");
    run.has("suite/a_panic", "FAILED", "here.rs:1:2: one is not two");
    run.has("suite/an_exit", "FAILED", "without a result");
    run.has("suite/kernel", "passed", "");
    assert_eq!(run.status, Some(1));
    assert!(run.file("summary.txt").contains("FAILED tests suite/a_panic") && !run.printed.contains("large"));
    assert!(run.file("log.txt").contains("thread 'a_panic' panicked"));
}

#[test]
fn the_workloads_go_on_after_a_failure() {
    let run = Run::new("./peers", "benches adam gelu stencil add-transposed sum- --limit=12");
    run.has("adam", "FAILED", "differs from Script");
    run.has("gelu", "FAILED", "stopped in `load`");
    run.has("stencil", "FAILED", "did not reply");
    run.has("add-transposed", "CRASHED", "SIGKILL");
    run.has("sum-axis0", "TIMED OUT", "");
    run.has("sum-axis1", "passed", "");
    assert_eq!(run.status, Some(1));
    assert!(run.file("log.txt").contains("the log has its output\na traceback\n"));
    // Our side is timed whatever the peers do.
    let table = run.file("benches.md");
    assert!(["adam", "gelu", "stencil"].iter().all(|name| !table.contains(&format!("| {name} |  |"))), "{table}");
}

#[test]
fn an_unchecked_result_passes_only_on_request() {
    let run = Run::new("./absent", "benches gpt2");
    run.has("gpt2-decode", "FAILED", "unchecked, since the peers did not start: ./absent");
    assert_eq!(run.status, Some(1));
    assert_eq!(Run::new("./absent", "benches gpt2 --ours").status, Some(0));
}

#[test]
fn a_run_that_has_not_used_the_device_fails() {
    let run = Run::new("./absent", "--device=cuda:999 kernel softmax");
    run.has("cuda:999", "FAILED", "cuda:999");
    run.has("suite/kernel", "NOT RUN", "");
    run.has("softmax/128", "NOT RUN", "");
    assert_eq!(run.status, Some(1));

    let run = Run::new("./peers", "tests host");
    run.has("cpu in the tests", "FAILED", "no test built a kernel");
    assert_eq!(run.status, Some(1));

    let run = Run::new("./peers", "kernel mistyped");
    assert!(run.status == Some(2) && run.printed.contains("`mistyped`"), "{}", run.printed);
}

#[test]
fn a_run_that_is_cut_short_is_summed_up() {
    let run = Run::new("./peers", "kernel signal softmax --jobs=1");
    run.has("suite/kernel", "passed", "");
    run.has("suite/z_signal", "STOPPED", "");
    run.has("softmax/128", "NOT RUN", "");
    assert!(run.status == Some(1) && run.file("summary.txt").contains("\nFAILED in"));

    let run = Run::new("./peers", "hang kernel softmax --jobs=1 --stop-after=12");
    run.has("suite/a_hang", "STOPPED", "");
    run.has("suite/kernel", "NOT RUN", "");
    run.has("softmax/128", "passed", "");
}
