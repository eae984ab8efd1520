//! Loads NVIDIA's libraries, and finds their functions.
//!
//! The bindings are the library's own, so a program may also have crates that link to CUDA, in whatever way.

use std::ffi::c_void;

/// The names of a library's file on Unix and on Windows, in the order that they are tried.
pub(super) struct Names {
    pub unix: &'static [&'static str],
    pub windows: &'static [&'static str],
}

/// Gives the address of a function by its name.
pub(super) type Symbols = Box<dyn Fn(&str) -> Option<*mut c_void>>;

/// The first that loads. It is never unloaded.
#[cfg(any(unix, windows))]
pub(super) fn open(names: &Names) -> Option<Symbols> {
    let names = if cfg!(windows) { names.windows } else { names.unix };
    // SAFETY: These are NVIDIA's libraries, which any program may load.
    let library = names.iter().find_map(|&name| unsafe { libloading::Library::new(name) }.ok())?;
    let library = &*Box::leak(Box::new(library));
    // SAFETY: Only the address is taken.
    Some(Box::new(|name| unsafe { library.get::<*mut c_void>(name) }.ok().map(|symbol| *symbol)))
}

#[cfg(not(any(unix, windows)))]
pub(super) fn open(Names { unix: _unix, windows: _windows }: &Names) -> Option<Symbols> {
    None
}

/// Defines a struct of a library's functions, each of which returns a status. Its `get`
/// gives `None` if there is no such library, or if that is too old to have them all.
macro_rules! bindings {
    ($library:ident in $names:expr; $(fn $name:ident($($parameter:ident: $ty:ty),* $(,)?);)*) => {
        #[allow(non_snake_case)]
        pub(super) struct $library {
            $(pub $name: unsafe extern "system" fn($($parameter: $ty),*) -> std::ffi::c_int,)*
        }

        impl $library {
            pub fn get() -> Option<&'static Self> {
                static LOADED: std::sync::OnceLock<Option<$library>> = std::sync::OnceLock::new();
                let load = || {
                    let find = super::library::open(&$names)?;
                    // SAFETY: Each function has the signature that NVIDIA's header gives it.
                    Some(unsafe {
                        Self {$(
                            $name: std::mem::transmute::<
                                *mut std::ffi::c_void,
                                unsafe extern "system" fn($($ty),*) -> std::ffi::c_int,
                            >(find(stringify!($name))?),
                        )*}
                    })
                };
                LOADED.get_or_init(load).as_ref()
            }
        }
    };
}
pub(super) use bindings;
