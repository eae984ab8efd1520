//! Each `ui/<area>/<mistake>.rs` must fail to compile with the errors in the `.stderr` beside it.
//!
//! `TRYBUILD=overwrite cargo test -p tensor-ui-tests` rewrites those files.

#[test]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/ui/*/*.rs");
}
