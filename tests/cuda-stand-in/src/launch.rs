//! Modules and launches. A module has one function, so the two share a handle.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::sync::Arc;

use crate::context::{self, Context};
use crate::group::{self, THREADS};
use crate::kernel::Kernel;
use crate::memory::{self, Owner};
use crate::settings::SETTINGS;
use crate::table::{Handle, Table};
use crate::{OUT_OF_MEMORY, SUCCESS, Status, stream};

/// A card has to have this much left to load a module.
const MODULE_BYTES: usize = 2 << 20;
const MOST_PARAMETER_BYTES: c_uint = 4096;

/// In a dry run, nothing is compiled.
static MODULES: Table<(Context, Option<Arc<Kernel>>)> = Table::new("module");

/// # Safety
/// `image` is a cubin of the stand-in's NVRTC.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: &mut Handle, image: *const c_char) -> Status {
    if !memory::has_room(MODULE_BYTES) {
        return OUT_OF_MEMORY;
    }
    // SAFETY: Such a cubin is a C string.
    let source = unsafe { CStr::from_ptr(image) }.to_str().unwrap();
    let kernel = (!SETTINGS.is_dry).then(|| Arc::new(Kernel::build(source)));
    let bytes: c_uint = kernel.iter().flat_map(|own| &own.parameters).map(|own| own.bytes).sum();
    assert!(bytes <= MOST_PARAMETER_BYTES, "a kernel has {bytes} bytes of parameters");
    *module = MODULES.add((context::current(), kernel));
    SUCCESS
}

/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char) -> Status {
    // SAFETY: It is a C string.
    assert_eq!(unsafe { CStr::from_ptr(name) }, c"run");
    *function = module;
    SUCCESS
}

/// # Safety
/// `arguments` has the address of a value for each of the kernel's parameters.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    groups: c_uint,
    groups_y: c_uint,
    groups_z: c_uint,
    threads: c_uint,
    threads_y: c_uint,
    threads_z: c_uint,
    shared_bytes: c_uint,
    stream: Handle,
    arguments: *const *const u64,
    extra: *const c_void,
) -> Status {
    let (context, kernel) = MODULES.with(function, |own| own.clone());
    context::expect_current(context, "kernel");
    assert!((1..1 << 31).contains(&groups), "a grid cannot have {groups} groups");
    assert_eq!([groups_y, groups_z, threads, threads_y, threads_z, shared_bytes], [1, 1, THREADS, 1, 1, 0]);
    assert!(extra.is_null());
    let Some(kernel) = kernel else { return stream::enqueue(stream, Some("launch"), || ()) };
    let values = Vec::from_iter(kernel.parameters.iter().enumerate().map(|(n, parameter)| {
        // SAFETY: There is a value for each parameter, and the library's are all whole words.
        unsafe { std::slice::from_raw_parts(*arguments.add(n), parameter.bytes as usize / 8) }.to_vec()
    }));
    stream::enqueue(stream, Some("launch"), move || {
        // A loop over nothing may be given null for what it would read. To follow that would crash here too.
        for (value, _) in values.iter().zip(&kernel.parameters).filter(|(value, own)| own.is_pointer && value[0] != 0) {
            memory::expect_inside(value[0] as usize, 1, Owner::Card(context));
        }
        let addresses = Vec::from_iter(values.iter().map(|value| value.as_ptr().cast()));
        // SAFETY: These are the values that were copied for the parameters.
        unsafe { group::run(&kernel, groups, addresses.as_ptr()) }
    })
}
