//! Gives warpcc's own steps a version that changes with their sources. A digest of the program would
//! differ between teammates who each built it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn add(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|text| (path, text).hash(hasher));
    }
    let mut paths = fs::read_dir(path)?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| add(path, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    env!("CARGO_PKG_VERSION").hash(&mut hasher);
    // A published crate has no neighbours, and its version stands for them.
    for folder in
        ["src", "../base/src", "../fatbin/src"].map(Path::new).into_iter().filter(|it| it.exists())
    {
        println!("cargo::rerun-if-changed={}", folder.display());
        add(folder, &mut hasher)?;
    }
    println!("cargo::rustc-env=BUILTINS_VERSION={:016x}", hasher.finish());
    Ok(())
}
