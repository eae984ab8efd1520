//! Sets the tests' environment.

mod pocl;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    pocl::configure();
}
