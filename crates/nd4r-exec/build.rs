//! Fingerprints the code that rewrites graphs and packs weights, for the key in program files.
//!
//! Between releases the version says nothing about that code. A published crate has no sources beside it, and
//! there the version does: it never changes, and it pins those of the other crates.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

const ENGINE: [&str; 6] = ["indexing", "types", "kernels", "ops", "array", "graph"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // FNV-1a, because the standard library's hash may differ between compilers.
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    let mut add = |byte| hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    for folder in ENGINE.map(|name| PathBuf::from(format!("../nd4r-{name}/src"))) {
        if folder.is_dir() {
            println!("cargo::rerun-if-changed={}", folder.display());
            visit(&folder, &mut add)?;
        }
    }
    println!("cargo::rustc-env=ND4R_FINGERPRINT={hash:016x}");
    Ok(())
}

fn visit(path: &Path, add: &mut dyn FnMut(u8)) -> io::Result<()> {
    if path.is_dir() {
        let mut entries =
            fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        entries.iter().try_for_each(|entry| visit(entry, add))?;
    } else if path.is_file() && path.extension().is_some_and(|extension| extension == "rs") {
        fs::read(path)?.into_iter().filter(|&byte| byte != b'\r').for_each(add);
    }
    Ok(())
}
