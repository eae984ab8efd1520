//! Has PoCL compile the tests' kernels quickly, which takes it far longer than running them. Build scripts call this,
//! and Cargo passes what it prints to their packages' tests. Under `--release`, PoCL keeps its defaults.

use std::path::Path;
use std::{env, fs};

/// PoCL parses these 14,000 declarations for each kernel, unless their guard is defined.
const HEADER: &str = "/usr/share/pocl/include/opencl-c.h";
const SCALARS: [&str; 11] =
    ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double"];

pub fn configure() {
    if env::var("PROFILE").unwrap() != "debug" {
        return;
    }
    let (mut flags, folder) = ("-cl-opt-disable".to_owned(), env::var("OUT_DIR").unwrap());
    // PoCL splits its flags at spaces.
    if let Ok(header) = fs::read_to_string(HEADER)
        && !folder.contains(' ')
    {
        let kept = header.lines().filter(|line| !declares_for_vectors(line) && !line.starts_with("#include"));
        let text = Vec::from_iter(kept).join("\n").replace("_OPENCL_H_", "SCALARS_H");
        fs::write(Path::new(&folder).join("scalars.h"), text + "\n").unwrap();
        flags += &format!(" -D_OPENCL_H_ -DTENSOR_BUILTINS=<scalars.h> -I{folder}");
        println!("cargo::rerun-if-changed={HEADER}");
    }
    println!("cargo::rustc-env=POCL_EXTRA_BUILD_FLAGS={flags}");
    println!("cargo::rustc-env=POCL_WORK_GROUP_METHOD=loops");
}

/// Whether a line is a whole declaration that takes or gives a vector, such as `float4`. No kernel of ours calls one.
fn declares_for_vectors(line: &str) -> bool {
    let is_vector = |word: &str| {
        let scalar = word.trim_end_matches(|c: char| c.is_ascii_digit());
        scalar != word && SCALARS.contains(&scalar)
    };
    line.contains("__ovld")
        && line.ends_with(';')
        && line.split(|c: char| !c.is_alphanumeric() && c != '_').any(is_vector)
}
