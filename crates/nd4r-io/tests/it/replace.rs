use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Command,
    thread,
};

use nd4r_io::{load, npy, save, write_atomically};
use nd4r_types::DType;

use crate::{assert_refused, counting};

fn put(path: &Path, text: &str) -> nd4r_io::Result<()> {
    write_atomically(path, |file| Ok(file.write_all(text.as_bytes())?))
}

#[test]
fn the_old_file_is_whole_until_the_end_and_after_a_failure() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x");
    put(&path, "old").unwrap();
    let outcome = write_atomically(&path, |file| {
        file.write_all(&[0; 1 << 17])?;
        assert_eq!(fs::read(&path)?, b"old");
        Err(io::Error::other("the disk is full").into())
    });
    assert_refused(outcome, "/x: the disk is full");
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn permissions_are_kept_or_else_those_of_any_new_file() {
    let folder = tempfile::tempdir().unwrap();
    let (path, plain) = (folder.path().join("x".repeat(255)), folder.path().join("plain"));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o7777;
    fs::write(&plain, "").unwrap();
    put(&path, "new").unwrap();
    assert_eq!(mode(&path), mode(&plain));
    for wanted in [0o600, 0o666, 0o750] {
        fs::set_permissions(&path, Permissions::from_mode(wanted)).unwrap();
        put(&path, "newer").unwrap();
        assert_eq!(mode(&path), wanted);
    }
}

#[test]
fn links_are_written_through() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::create_dir(at("inner")).unwrap();
    symlink("inner/second", at("first")).unwrap();
    symlink("target", at("inner/second")).unwrap();
    for text in ["created", "replaced"] {
        put(&at("first"), text).unwrap();
        assert_eq!(fs::read_to_string(at("inner/target")).unwrap(), text);
        assert!(at("first").is_symlink() && at("inner/second").is_symlink());
    }
    symlink("loop", at("loop")).unwrap();
    for refused in ["loop", "inner", "absent/x"] {
        assert_refused(put(&at(refused), ""), refused);
    }
}

#[test]
fn a_pipe_is_written_and_read_directly() {
    let folder = tempfile::tempdir().unwrap();
    let (path, array) = (folder.path().join("pipe.npy"), counting(&[50_000], DType::I32));
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let readers: [fn(&Path) -> _; 2] = [|path| load(path), |path| npy::Reader::open(path)?.read()];
    for read in readers {
        thread::scope(|scope| {
            scope.spawn(|| save(&path, &array).unwrap());
            assert_eq!(read(&path).unwrap().bytes(), array.bytes());
        });
    }
}
