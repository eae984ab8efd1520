//! Source to a cubin, by NVRTC. It needs no card.

use std::ffi::{CStr, CString};
use std::path::Path;
use std::sync::OnceLock;

use cudarc::nvrtc::{result, sys};

use super::cache;
use crate::base::Error;

/// Rust never fuses a multiplication with an addition unless it is asked to.
const OPTIONS: [&str; 3] = ["--fmad=false", "--device-int128", "--disable-warnings"];

/// The version of NVRTC, or what to install.
pub fn version() -> Result<(i32, i32), &'static str> {
    static VERSION: OnceLock<Option<(i32, i32)>> = OnceLock::new();
    let version = VERSION.get_or_init(|| {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: The library is looked for before it is called.
        let found =
            unsafe { sys::is_culib_present() && sys::nvrtcVersion(&raw mut major, &raw mut minor).result().is_ok() };
        found.then_some((major, minor))
    });
    version.filter(|&(major, _)| major >= 12).ok_or(
        "NVRTC 12 or later (libnvrtc) was not found; install the CUDA toolkit or PyPI's `nvidia-cuda-nvrtc`, and put \
        it on the library path",
    )
}

/// The code for an architecture such as `sm_90`, and whether it had to be compiled because `folder` lacked it.
pub fn cubin(source: &str, architecture: &str, folder: Option<&Path>) -> Result<(Vec<u8>, bool), Error> {
    let key = format!("{:?} {architecture} {OPTIONS:?}\n{source}", version().map_err(Error::device)?);
    if let Some(image) = folder.and_then(|folder| cache::read(folder, &key)) {
        return Ok((image, false));
    }
    let image = compile(source, architecture).map_err(|log| {
        Error::device(format_args!(
            "NVRTC could not compile a kernel for {architecture}; it may be too old for the card\n{log}"
        ))
    })?;
    // A cache that cannot be written costs only time.
    _ = folder.map(|folder| cache::write(folder, &key, &image));
    Ok((image, true))
}

fn compile(source: &str, architecture: &str) -> Result<Vec<u8>, String> {
    let (source, target) = (CString::new(source).map_err(|error| error.to_string())?, format!("-arch={architecture}"));
    let program = result::create_program(&source, None).map_err(|error| format!("{:?}", error.0))?;
    // SAFETY: The program is live until it is destroyed, and each buffer has the size that NVRTC asked for.
    unsafe {
        let image = result::compile_program(program, &[&OPTIONS[..], &[&target]].concat()).and_then(|()| {
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &raw mut size).result()?;
            let mut image = vec![0u8; size];
            sys::nvrtcGetCUBIN(program, image.as_mut_ptr().cast()).result().map(|()| image)
        });
        let image = image.map_err(|error| match result::get_program_log(program) {
            Ok(log) if !log.is_empty() => CStr::from_ptr(log.as_ptr()).to_string_lossy().into_owned(),
            _ => format!("{:?}", error.0),
        });
        _ = result::destroy_program(program);
        image
    }
}
