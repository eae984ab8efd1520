//! NVRTC. Its cubin is the source as a C string, which is compiled when it is loaded.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};

use crate::counts::count as note;
use crate::table::{Handle, Table};
use crate::{SUCCESS, Status};

const ARCHITECTURES: [c_int; 2] = [80, 90];

static PROGRAMS: Table<CString> = Table::new("program");

thread_local! {
    static HAS_COMPILED: Cell<bool> = const { Cell::new(false) };
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcVersion(major: &mut c_int, minor: &mut c_int) -> Status {
    (*major, *minor) = (13, 0);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcGetNumSupportedArchs(count: &mut c_int) -> Status {
    *count = ARCHITECTURES.len() as c_int;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcGetSupportedArchs(architectures: &mut [c_int; ARCHITECTURES.len()]) -> Status {
    *architectures = ARCHITECTURES;
    SUCCESS
}

/// # Safety
/// `source` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcCreateProgram(
    program: &mut Handle,
    source: *const c_char,
    _name: *const c_char,
    header_count: c_int,
    _headers: *const c_void,
    _header_names: *const c_void,
) -> Status {
    assert_eq!(header_count, 0, "the stand-in takes no headers");
    // SAFETY: It is a C string.
    *program = PROGRAMS.add(unsafe { CStr::from_ptr(source) }.to_owned());
    SUCCESS
}

/// # Safety
/// `options` has `count` C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcCompileProgram(program: Handle, count: c_int, options: *const *const c_char) -> Status {
    // SAFETY: There are that many C strings.
    let has = |option: &CStr| (0..count as usize).any(|n| unsafe { CStr::from_ptr(*options.add(n)) } == option);
    let needs_int128 = PROGRAMS.with(program, |source| source.to_string_lossy().contains("__int128"));
    assert!(has(c"-arch=sm_90"), "the cubin would not be for this card");
    assert!(has(c"--device-int128") || !needs_int128, "`__int128` needs its option");
    if !HAS_COMPILED.replace(true) {
        note("compiler");
    }
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcGetProgramLogSize(_program: Handle, bytes: &mut usize) -> Status {
    *bytes = 1;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcGetProgramLog(_program: Handle, log: &mut c_char) -> Status {
    *log = 0;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcGetCUBINSize(program: Handle, bytes: &mut usize) -> Status {
    *bytes = PROGRAMS.with(program, |source| source.count_bytes() + 1);
    SUCCESS
}

/// # Safety
/// `image` has room for the cubin.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcGetCUBIN(program: Handle, image: *mut c_char) -> Status {
    // SAFETY: It has room for the source and its terminator.
    PROGRAMS.with(program, |own| unsafe { image.copy_from_nonoverlapping(own.as_ptr(), own.count_bytes() + 1) });
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcDestroyProgram(program: &mut Handle) -> Status {
    PROGRAMS.remove(std::mem::take(program));
    SUCCESS
}
