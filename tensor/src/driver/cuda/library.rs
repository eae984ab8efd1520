//! The functions of NVIDIA's libraries, by way of cudarc, with plain numbers and pointers for its many types.

/// Whether the library that cudarc would load for one of some names has these functions. Otherwise a call would panic.
#[cfg(any(unix, windows))]
pub(super) fn has(names: &[&str], functions: &[&str]) -> bool {
    // Its own test is missing if another crate has it link to the libraries. These are among the files that it tries.
    let major = cudarc::driver::sys::CUDA_VERSION / 1000;
    let mut files = names.iter().flat_map(|name| match cfg!(windows) {
        true => ["".into(), format!("64_{major}"), "64_12".into(), format!("64_{major}0_0")]
            .map(|end| format!("{name}{end}.dll")),
        false => ["".into(), format!(".{major}"), ".12".into(), ".1".into()].map(|end| format!("lib{name}.so{end}")),
    });
    // SAFETY: These are NVIDIA's libraries, which any program may load. Only addresses are taken.
    unsafe {
        let Some(library) = files.find_map(|file| libloading::Library::new(file).ok()) else { return false };
        // Unloading it would run its destructors, and cudarc is about to load it again.
        let library = std::mem::ManuallyDrop::new(library);
        functions.iter().all(|&name| library.get::<*mut ()>(name).is_ok())
    }
}

/// Defines a struct of some functions of a module of cudarc, each of which returns a status. Its `get` gives `None` if
/// there is no such library, or if that is too old to have them all. A number for one of its enums has to be a variant.
macro_rules! bindings {
    ($library:ident = $module:ident in $names:expr; $(fn $name:ident($($parameter:ident: $ty:ty),* $(,)?);)*) => {
        #[allow(non_snake_case)]
        pub(super) struct $library {
            $(pub $name: unsafe fn($($parameter: $ty),*) -> std::ffi::c_int,)*
        }

        impl $library {
            #[cfg(any(unix, windows))]
            #[allow(clippy::missing_transmute_annotations, clippy::useless_transmute, reason = "the types are cudarc's")]
            pub fn get() -> Option<&'static Self> {
                static IS_PRESENT: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
                static FUNCTIONS: $library = $library {$(
                    // SAFETY: Each argument has the representation of cudarc's, and the caller follows NVIDIA's rules.
                    $name: |$($parameter),*| unsafe {
                        cudarc::$module::sys::$name($(std::mem::transmute($parameter)),*) as std::ffi::c_int
                    },
                )*};
                IS_PRESENT.get_or_init(|| super::library::has(&$names, &[$(stringify!($name)),*])).then_some(&FUNCTIONS)
            }

            #[cfg(not(any(unix, windows)))]
            pub fn get() -> Option<&'static Self> {
                None
            }
        }
    };
}
pub(super) use bindings;
