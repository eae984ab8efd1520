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
        "NVRTC 12 or later (libnvrtc) was not found, or an older one comes first; install the CUDA toolkit or PyPI's \
        `nvidia-cuda-nvrtc`, and put it on the library path",
    )
}

/// Checks that a card can run what NVRTC makes. Its `capability` is such as 90, and its `driver` such as 12040.
pub fn serves(capability: i32, driver: i32) -> Result<(), String> {
    let ((major, minor), newest) = (version()?, driver / 1000);
    // A driver loads the cubins of every release of its own major version, and none of a later one.
    if major > newest {
        return Err(format!(
            "NVRTC {major}.{minor} is too new for a driver of CUDA {newest}; update the driver, or have only NVRTC \
            and cuBLAS {newest} on the library path"
        ));
    }
    let mut count = 0;
    // SAFETY: The library is loaded, and the list has the length that it asked for.
    let known = unsafe {
        sys::nvrtcGetNumSupportedArchs(&raw mut count).result().and_then(|()| {
            let mut known = vec![0; count as usize];
            sys::nvrtcGetSupportedArchs(known.as_mut_ptr()).result().map(|()| known)
        })
    };
    let known = known.map_err(|error| format!("NVRTC did not list its architectures ({:?})", error.0))?;
    if known.contains(&capability) {
        return Ok(());
    }
    let wanted = if known.iter().all(|&other| other > capability) { "an older" } else { "a newer" };
    Err(format!("NVRTC {major}.{minor} cannot compile for sm_{capability}; install {wanted} one"))
}

/// The code for an architecture such as `sm_90`, and whether it had to be compiled because `folder` lacked it.
pub fn cubin(source: &str, architecture: &str, folder: Option<&Path>) -> Result<(Vec<u8>, bool), Error> {
    let key = format!("{:?} {architecture} {OPTIONS:?}\n{source}", version().map_err(Error::device)?);
    if let Some(image) = folder.and_then(|folder| cache::read(folder, &key)) {
        return Ok((image, false));
    }
    let image = compile(source, architecture)
        .map_err(|log| Error::device(format_args!("NVRTC could not compile a kernel for {architecture}\n{log}")))?;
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
