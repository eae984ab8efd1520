//! Whether the calling crate has overflow checks on.

use proc_macro2::TokenStream;
use quote::quote;

/// The value of the last `-C overflow-checks` among rustc's arguments, if there is one.
fn flag(arguments: impl Iterator<Item = String>) -> Option<bool> {
    let value = |argument: String| {
        let option = argument.trim_start_matches("-C").trim_start_matches("--codegen=").replace('_', "-");
        let value = option.strip_prefix("overflow-checks")?.trim_start_matches('=');
        Some(!["n", "no", "off", "false"].contains(&value))
    };
    arguments.filter_map(value).last()
}

/// That, as a `bool`. `cfg!(overflow_checks)` is unstable, but a macro runs inside rustc, and so sees its arguments.
/// Without the flag, the checks follow debug assertions.
pub fn overflow_checks() -> TokenStream {
    match flag(std::env::args_os().filter_map(|argument| argument.into_string().ok())) {
        Some(on) => quote!(#on),
        None => quote!(::core::cfg!(debug_assertions)),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_last_flag_decides() {
        let flag = |line: &str| super::flag(line.split(' ').map(String::from));
        assert_eq!(flag("rustc -C opt-level=3"), None);
        assert_eq!(flag("rustc -C overflow-checks=on"), Some(true));
        assert_eq!(flag("rustc -C overflow-checks=on -Coverflow-checks=off"), Some(false));
        assert_eq!(flag("rustc --codegen=overflow_checks"), Some(true));
    }
}
