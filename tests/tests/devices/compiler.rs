//! NVRTC, which needs no card.

use rayon::prelude::*;
use tensor::__private::nvrtc;
use tensor_tests::skip;

#[test]
fn a_kernel_comes_from_disk_unless_its_entry_is_damaged() {
    if let Err(why) = nvrtc::version() {
        return skip(why);
    }
    let folder = tempfile::tempdir().unwrap();
    let build = |architecture| {
        nvrtc::cubin("extern \"C\" __global__ void run(int *x) { *x = 1; }", architecture, Some(folder.path()))
    };
    let (image, compiled) = build("sm_90").unwrap();
    assert!(compiled && image.starts_with(b"\x7fELF"));
    assert_eq!(build("sm_90").unwrap(), (image.clone(), false));
    let entry = std::fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    std::fs::write(entry, &image[..9]).unwrap();
    assert_eq!([build("sm_90"), build("sm_90"), build("sm_80")].map(|built| built.unwrap().1), [true, false, true]);
    assert!(build("sm_9000").unwrap_err().to_string().contains("could not compile a kernel for sm_9000"));
}

#[test]
fn a_card_or_a_driver_that_does_not_suit_is_refused() {
    let (major, _) = match nvrtc::version() {
        Ok(version) => version,
        Err(why) => return skip(why),
    };
    assert_eq!([nvrtc::serves(90, 1000 * major), nvrtc::serves(90, 1000 * major + 1000)], [Ok(()), Ok(())]);
    assert!(nvrtc::serves(90, 1000 * major - 910).unwrap_err().contains("too new"));
    assert!(nvrtc::serves(20, 1000 * major).unwrap_err().contains("an older"));
    assert!(nvrtc::serves(9000, 1000 * major).unwrap_err().contains("a newer"));
}

/// With `TENSOR_TEST_STRIDE=n`, only every `n`th.
#[test]
#[ignore = "it compiles what an earlier run has written to `TENSOR_DUMP_DIR`"]
fn the_cuda_source_of_every_kernel_compiles() {
    let folder = std::env::var_os("TENSOR_DUMP_DIR").expect("the folder of sources");
    let stride = tensor_tests::stride();
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    paths.sort();
    paths.par_iter().step_by(stride).for_each(|path| {
        let built = nvrtc::cubin(&std::fs::read_to_string(path).unwrap(), "sm_90", None);
        built.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    });
    println!("{} of {} kernels were compiled for sm_90", paths.len().div_ceil(stride), paths.len());
}
