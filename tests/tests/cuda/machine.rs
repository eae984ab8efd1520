//! Runs a test on a machine that the stand-in plays, and reads that one's counts.

use std::env;
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::process::Command;

use libloading::Library;
use tensor::Device;

pub const CARD: Device = Device::Cuda(0);

/// Set in the process that runs a test's body.
const INSIDE: &str = "TENSOR_TEST_ON_STAND_IN";

#[derive(Clone, Default)]
pub struct Machine {
    missing: Option<&'static str>,
    settings: Vec<(&'static str, String)>,
}

impl Machine {
    /// One that runs no kernel, so that sizes cost nothing.
    pub fn dry() -> Self {
        Self::default().with("STAND_IN_DRY", 1)
    }

    pub fn with(mut self, variable: &'static str, value: impl ToString) -> Self {
        self.settings.push((variable, value.to_string()));
        self
    }

    /// The same without a library, such as `cublas`.
    pub fn without(self, library: &'static str) -> Self {
        Self { missing: Some(library), ..self }
    }

    /// Runs the calling test again on this machine, where it calls `body`.
    pub fn run(self, body: impl FnOnce()) {
        self.run_and_read(body, |_| ());
    }

    /// The same, and shows `read` what that wrote to standard error.
    pub fn run_and_read(self, body: impl FnOnce(), read: impl FnOnce(&str)) {
        if env::var_os(INSIDE).is_some() {
            // SAFETY: These are NVIDIA's libraries, which any program may load.
            let loads = |name: &str, suffix: &str| unsafe { Library::new(format!("lib{name}.so{suffix}")) }.is_ok();
            return match self.missing.filter(|name| ["", ".1", ".12", ".13"].iter().any(|own| loads(name, own))) {
                Some(name) => tensor_tests::skip(&format!("the system has lib{name}, which cannot be hidden")),
                None => body(),
            };
        }
        let (program, folder) = (env::current_exe().unwrap(), tempfile::tempdir().unwrap());
        for name in ["cuda", "nvrtc", "cublas"].into_iter().filter(|&name| Some(name) != self.missing) {
            let stand_in = program.with_file_name("libtensor_cuda_stand_in.so");
            let suffix = if name == "cuda" { ".1" } else { "" };
            std::os::unix::fs::symlink(stand_in, folder.path().join(format!("lib{name}.so{suffix}"))).unwrap();
        }
        let output = Command::new(program)
            .args(["--exact", "--nocapture", "--include-ignored", std::thread::current().name().unwrap()])
            .envs([("LD_LIBRARY_PATH", folder.path()), ("OCL_ICD_VENDORS", &folder.path().join("none"))])
            .env("STAND_IN_KERNELS", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cuda-stand-in/kernels"))
            .envs([(INSIDE, "1"), ("TENSOR_CACHE_DIR", "")])
            .envs(self.settings)
            .output()
            .unwrap();
        let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success() && printed.contains("1 passed"), "{}\n{printed}\n{errors}", output.status);
        if errors.contains("SKIPPED") { tensor_tests::skip(&errors) } else { read(&errors) }
    }
}

/// A function of the stand-in.
///
/// # Safety
/// `F` is its type.
pub unsafe fn function<F: Copy>(name: &str) -> F {
    // SAFETY: The library is the stand-in, which stays loaded, and has such a function.
    unsafe { *ManuallyDrop::new(Library::new("libcuda.so.1").unwrap()).get::<F>(name).unwrap() }
}

/// What the driver has been asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub allocations: u64,
    pub frees: u64,
    pub waits: u64,
    pub uploads: u64,
    pub downloads: u64,
    pub launches: u64,
    pub products: u64,
    pub replays: u64,
    /// The threads that have compiled for the first time.
    pub compilers: u64,
}

/// What `work` asks for.
pub fn counted<V>(work: impl FnOnce() -> V) -> Counts {
    const EVENTS: [&CStr; 9] =
        [c"allocation", c"free", c"wait", c"upload", c"download", c"launch", c"product", c"replay", c"compiler"];
    // SAFETY: That is the function's type, and it is given C strings.
    let read = || unsafe {
        let count = function::<unsafe extern "C" fn(*const c_char) -> u64>("stand_in_count");
        EVENTS.map(|event| count(event.as_ptr()))
    };
    let (before, _result, after) = (read(), work(), read());
    let [allocations, frees, waits, uploads, downloads, launches, products, replays, compilers] =
        std::array::from_fn(|n| after[n] - before[n]);
    Counts { allocations, frees, waits, uploads, downloads, launches, products, replays, compilers }
}

#[track_caller]
pub fn assert_says(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}
