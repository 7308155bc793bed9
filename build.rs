//! Compiles the C checker, and hashes the source tree so that no cache entry outlives its code.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn hash_folder(folder: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    let mut paths = fs::read_dir(folder)?.map(|e| Ok(e?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths.iter().filter(|path| !path.ends_with("__pycache__")) {
        if path.is_dir() {
            hash_folder(path, hasher)?;
        } else {
            (path, fs::read(path)?).hash(hasher);
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    hash_folder(Path::new("src"), &mut hasher)?;
    // It compares every element of every output, so debug builds optimize it too.
    cc::Build::new().file("src/smoke/checker/exports.c").std("c11").opt_level(3).compile("checker");
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=KILN_SOURCE_ID={:016x}", hasher.finish());
    Ok(())
}
