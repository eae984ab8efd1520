//! What a write does to the file that was there.

use std::fs;

use tensor::io::*;
use tensor::prelude::*;

use crate::Folder;

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = Folder::new();
    let (path, x) = (folder.with("x", b"old"), tensor![1.0f32; 10_000]);
    let failures = [
        (write_npy(&path, &tensor![bf16::ONE]), "no type for bf16"),
        (NpzWriter::new().add("written", &x).add("late", tensor![1u128]).write(&path), r#"tensor "late""#),
        (NpzWriter::new().add("x", &x).add("x", &x).write(&path), r#"two tensors are named "x""#),
        (SafeTensorsWriter::new().add("x", &x).add("x", &x).write(&path), r#"two tensors are named "x""#),
        (SafeTensorsWriter::new().add("__metadata__", &x).write(&path), "reserves this name"),
        (write_npy(folder.path("missing/x.npy"), &x), "missing"),
        (write_npy(folder.0.path(), &x), "directory"),
    ];
    for (result, cause) in failures {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 1);
}

#[test]
fn an_open_file_keeps_its_old_contents() {
    let folder = Folder::new();
    let path = folder.path("x");
    SafeTensorsWriter::new().add("x", tensor![1]).write(&path).unwrap();
    let old = SafeTensors::open(&path).unwrap();
    SafeTensorsWriter::new().add("x", tensor![2]).write(&path).unwrap();
    assert_eq!(old.get::<i32, R1>("x").unwrap(), tensor![1]);
}

#[cfg(unix)]
#[test]
fn permissions_and_links_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::new();
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    let target = folder.with("target", b"old");
    write_npy(folder.path("new"), &tensor![1]).unwrap();
    assert_eq!(mode("new"), mode("target"));

    fs::set_permissions(&target, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&target, folder.path("link")).unwrap();
    write_npy(folder.path("link"), &tensor![2]).unwrap();
    assert_eq!((mode("target"), read_npy::<i32, R1>(&target).unwrap()), (0o640, tensor![2]));

    fs::set_permissions(&target, PermissionsExt::from_mode(0o440)).unwrap();
    assert!(write_npy(&target, &tensor![3]).unwrap_err().to_string().ends_with("is read-only"));
}

#[cfg(unix)]
#[test]
fn a_dangling_link_gets_its_target() {
    use std::os::unix::fs::symlink;

    let folder = Folder::new();
    fs::create_dir(folder.path("runs")).unwrap();
    symlink("runs/latest", folder.path("link")).unwrap();
    symlink("../target", folder.path("runs/latest")).unwrap();
    write_npy(folder.path("link"), &tensor![1]).unwrap();
    assert!(folder.path("link").is_symlink() && folder.path("runs/latest").is_symlink());
    assert_eq!(read_npy::<i32, R1>(folder.path("target")).unwrap(), tensor![1]);

    for (link, target) in [("loop", "loop"), ("lost", "missing/target")] {
        symlink(target, folder.path(link)).unwrap();
        assert!(write_npy(folder.path(link), &tensor![1]).is_err() && folder.path(link).is_symlink());
    }
}

#[cfg(unix)]
#[test]
fn the_owner_is_kept() {
    use std::os::unix::fs::{MetadataExt, chown};

    let folder = Folder::new();
    let path = folder.with("x", b"old");
    if chown(&path, Some(4321), Some(8765)).is_err() {
        // Unlike `eprintln!`, this is not captured.
        return std::io::Write::write_all(&mut std::io::stderr(), b"skipped: only root can give a file away\n")
            .unwrap();
    }
    write_npy(&path, &tensor![1]).unwrap();
    let new = fs::metadata(&path).unwrap();
    assert_eq!((new.uid(), new.gid()), (4321, 8765));
}
