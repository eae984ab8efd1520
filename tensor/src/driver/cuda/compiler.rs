//! Source to a cubin, by NVRTC. It needs no card.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::Path;
use std::ptr;
use std::sync::OnceLock;

use super::api::Object;
use super::cache;
use super::library::bindings;
use crate::base::Error;

/// Rust never fuses a multiplication with an addition unless it is asked to.
const OPTIONS: [&CStr; 2] = [c"--fmad=false", c"--disable-warnings"];

bindings! {
    Nvrtc = nvrtc in ["nvrtc"];
    fn nvrtcVersion(major: *mut c_int, minor: *mut c_int);
    fn nvrtcGetNumSupportedArchs(count: *mut c_int);
    fn nvrtcGetSupportedArchs(architectures: *mut c_int);
    fn nvrtcCreateProgram(
        program: *mut Object, source: *const c_char, name: *const c_char,
        header_count: c_int, headers: *const *const c_char, header_names: *const *const c_char,
    );
    fn nvrtcCompileProgram(program: Object, count: c_int, options: *const *const c_char);
    fn nvrtcGetCUBINSize(program: Object, bytes: *mut usize);
    fn nvrtcGetCUBIN(program: Object, image: *mut u8);
    fn nvrtcGetProgramLogSize(program: Object, bytes: *mut usize);
    fn nvrtcGetProgramLog(program: Object, log: *mut u8);
    fn nvrtcDestroyProgram(program: *mut Object);
}

fn check(status: c_int) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("status {status} of NVRTC")) }
}

/// The library, once [`version`] has found it.
fn nvrtc() -> &'static Nvrtc {
    Nvrtc::get().expect("it has a version")
}

/// The version of NVRTC, or what to install.
pub fn version() -> Result<(i32, i32), &'static str> {
    static VERSION: OnceLock<Option<(i32, i32)>> = OnceLock::new();
    let version = VERSION.get_or_init(|| {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: Both have room for a number.
        let found = unsafe { (Nvrtc::get()?.nvrtcVersion)(&raw mut major, &raw mut minor) } == 0;
        found.then_some((major, minor))
    });
    version.filter(|&(major, _)| major >= 12).ok_or(
        "NVRTC 12 or later (libnvrtc) was not found, or an older one comes first; install the CUDA toolkit or PyPI's \
        `nvidia-cuda-nvrtc`, and put it on the library path. For CUDA 12 on Windows, also build with \
        `default-features = false, features = [\"cuda\", \"io\"]`",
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
        check((nvrtc().nvrtcGetNumSupportedArchs)(&raw mut count)).and_then(|()| {
            let mut known = vec![0; count as usize];
            check((nvrtc().nvrtcGetSupportedArchs)(known.as_mut_ptr())).map(|()| known)
        })
    };
    let known = known.map_err(|why| format!("NVRTC did not list its architectures ({why})"))?;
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
    let terminated = |text: &str| CString::new(text).map_err(|error| error.to_string());
    let (text, target, nvrtc) = (terminated(source)?, terminated(&format!("-arch={architecture}"))?, nvrtc());
    // Not every platform has the type, so only a kernel that needs it asks.
    let wide = source.contains("__int128").then_some(c"--device-int128");
    // This leaves out declarations that no kernel uses.
    let minimal = (version()? >= (12, 4)).then_some(c"--minimal");
    let options = Vec::from_iter(OPTIONS.into_iter().chain(wide).chain(minimal).chain([&*target]).map(CStr::as_ptr));
    let mut program = ptr::null_mut();
    // SAFETY: The program is live until it is destroyed, and each buffer has the size that NVRTC asked for.
    unsafe {
        check((nvrtc.nvrtcCreateProgram)(&raw mut program, text.as_ptr(), ptr::null(), 0, ptr::null(), ptr::null()))?;
        let read = |size: unsafe fn(Object, *mut usize) -> c_int, contents: unsafe fn(Object, *mut u8) -> c_int| {
            let mut len = 0;
            check(size(program, &raw mut len))?;
            let mut bytes = vec![0; len];
            check(contents(program, bytes.as_mut_ptr())).map(|()| bytes)
        };
        let image = match check((nvrtc.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr())) {
            Ok(()) => read(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
            Err(why) => {
                let log = read(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).unwrap_or_default();
                Err(format!("{}({why})", String::from_utf8_lossy(&log).trim_end_matches('\0')))
            }
        };
        (nvrtc.nvrtcDestroyProgram)(&raw mut program);
        image
    }
}
