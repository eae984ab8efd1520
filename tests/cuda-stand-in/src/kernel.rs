//! A kernel's source as a function of this process, by g++.

use std::ffi::{c_uint, c_void};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::process::Command;

use libloading::Library;

const OPTIONS: [&str; 10] = [
    "-std=c++17",
    "-shared",
    "-fPIC",
    "-pipe",
    "-w",
    "-fno-exceptions",
    "-ffp-contract=off",
    "-fsanitize=alignment,bounds,shift-exponent,integer-divide-by-zero",
    "-fno-sanitize-recover=all",
    "-fno-gnu-unique",
];

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Parameter {
    pub bytes: c_uint,
    pub is_pointer: bool,
}

/// The functions of `exports.hpp`. They share static variables, so one thread calls them at a time.
pub struct Kernel {
    pub parameters: Vec<Parameter>,
    pub has_barriers: bool,
    pub begin_group: extern "C" fn(c_uint, extern "C" fn()),
    pub choose_thread: extern "C" fn(c_uint),
    pub call: unsafe extern "C" fn(*const *const c_void),
}

/// The shared library for a source, which is built unless an earlier run has left it.
fn compiled(source: &str) -> PathBuf {
    // A line with inline PTX is a whole function, which `device.hpp` has in C++, or is only for `__CUDA_ARCH__`.
    let portable = Vec::from_iter(source.lines().filter(|line| !line.contains("asm("))).join("\n");
    let text = [include_str!("device.hpp"), &portable, include_str!("exports.hpp")].join("\n");
    let folder = PathBuf::from(std::env::var_os("STAND_IN_KERNELS").expect("STAND_IN_KERNELS names a folder"));
    let name = format!("{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one((&text, OPTIONS)));
    let library = folder.join(format!("{name}.so"));
    if !library.exists() {
        // Other threads and processes may be building the same kernel.
        let own = format!("{name}-{}-{:?}", std::process::id(), std::thread::current().id());
        let [input, output] = ["cpp", "so"].map(|extension| folder.join(&own).with_extension(extension));
        std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&input, text)).unwrap();
        let status = Command::new("g++").args(OPTIONS).arg(&input).arg("-o").arg(&output).status();
        assert!(status.expect("the stand-in needs g++").success(), "g++ refused {}", input.display());
        std::fs::rename(output, &library).unwrap();
    }
    library
}

impl Kernel {
    pub fn build(source: &str) -> Self {
        type List = Vec<Parameter>;
        extern "C" fn push(list: &mut List, parameter: Parameter) {
            list.push(parameter);
        }

        // SAFETY: The library runs nothing as it loads, and is never unloaded. `exports.hpp` has these signatures.
        unsafe {
            let (library, mut parameters) = (ManuallyDrop::new(Library::new(compiled(source)).unwrap()), Vec::new());
            let describe = library.get::<extern "C" fn(extern "C" fn(&mut List, Parameter), &mut List)>("describe");
            describe.unwrap()(push, &mut parameters);
            Self {
                parameters,
                has_barriers: source.contains("BARRIER;"),
                begin_group: *library.get("begin_group").unwrap(),
                choose_thread: *library.get("choose_thread").unwrap(),
                call: *library.get("call").unwrap(),
            }
        }
    }
}
