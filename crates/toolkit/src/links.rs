//! Trees of links that give any toolkit NVIDIA's own shape without writing into it.
//!
//! Each link appears by a rename, and the stamp that vouches for a tree is written last. A process
//! that finds no fitting stamp completes the tree itself, so none ever uses a partial one.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use warpcc_base::{Environment, Error, Result};

use super::{Layout, Toolkit};
use crate::folders::{entries, name_of};

const STAMP: &str = ".warpcc-links";

/// Named one by one, because conda and Debian keep them among thousands of other programs.
const BIN: &[&str] = &[
    "__nvcc_device_query",
    "bin2c",
    "crt",
    "cu++filt",
    "cudafe++",
    "cuobjdump",
    "fatbinary",
    "nvcc",
    "nvcc.profile",
    "nvdisasm",
    "nvlink",
    "nvprune",
    "ptxas",
    "tileiras",
];

/// Targets by their link's path within the tree.
pub(super) type Links = BTreeMap<PathBuf, PathBuf>;

pub(super) fn is_tree(root: &Path) -> bool {
    root.join(STAMP).is_symlink()
}

pub(super) fn tree(toolkit: &Toolkit, environment: &Environment) -> Result<PathBuf> {
    let name = blake3::hash(toolkit.root.as_os_str().as_bytes()).to_hex();
    let stamp = stamp(toolkit);
    in_cache(&format!("roots-v1/{}", &name[..16]), environment, |tree| {
        if stamp.is_some() && fs::read_link(tree.join(STAMP)).ok() == stamp {
            return Ok(());
        }
        reconcile(tree, &wanted(toolkit))?;
        place_link(&tree.join(STAMP), stamp.as_deref().unwrap_or(Path::new("unsettled")))
    })
}

/// Has `make` bring a folder up to date under the cache home, or else in a private temporary one.
pub(super) fn in_cache(
    name: &str,
    environment: &Environment,
    make: impl Fn(&Path) -> io::Result<()>,
) -> Result<PathBuf> {
    let usual = environment.cache_home().map(|home| home.join(name));
    if let Some(dir) = usual.filter(|dir| make(dir).is_ok()) {
        return Ok(dir);
    }
    let user = rustix::process::geteuid().as_raw();
    let private = environment.temp_dir().join(format!("warpcc-{user}"));
    let dir = private.join(name);
    claim(&private, user).and_then(|()| make(&dir)).map_err(|error| {
        Error::io("write", &dir, error).hint("point XDG_CACHE_HOME at a folder that you can write")
    })?;
    Ok(dir)
}

/// Programs are run through these links, so a folder that another user could change is refused.
fn claim(dir: &Path, user: u32) -> io::Result<()> {
    DirBuilder::new().mode(0o700).recursive(true).create(dir)?;
    let found = dir.symlink_metadata()?;
    if found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0 {
        Ok(())
    } else {
        Err(io::Error::other(format!("{} is not private to this user", dir.display())))
    }
}

/// A digest of the folders that the links are made from. There is none while one of them is so
/// fresh that a further change might get the same time.
pub(super) fn stamp(toolkit: &Toolkit) -> Option<PathBuf> {
    let mut dirs = toolkit.wheel_dirs(&toolkit.library_dir);
    dirs.extend(toolkit.wheel_dirs(&toolkit.include_dir));
    dirs.extend(toolkit.tool_dirs.iter().cloned());
    dirs.push(nvvm_dir(toolkit).join("lib64"));
    let settled = UNIX_EPOCH.elapsed().ok()?.saturating_sub(Duration::from_secs(2)).as_secs();
    let mut hasher = blake3::Hasher::new();
    for dir in dirs {
        let Ok(found) = dir.metadata() else { continue };
        if found.ctime() > settled as i64 {
            return None;
        }
        hasher.update(dir.as_os_str().as_bytes());
        for number in [found.ino() as i64, found.ctime(), found.ctime_nsec()] {
            hasher.update(&number.to_le_bytes());
        }
    }
    Some(PathBuf::from(&hasher.finalize().to_hex()[..32]))
}

fn nvvm_dir(toolkit: &Toolkit) -> &Path {
    toolkit.libdevice_dir.parent().unwrap_or(&toolkit.root)
}

pub(super) fn wanted(toolkit: &Toolkit) -> Links {
    let mut links = Links::new();
    let in_tool_dirs =
        |name| toolkit.tool_dirs.iter().map(|dir| dir.join(name)).find(|path| path.exists());
    links.extend(
        BIN.iter().filter_map(|name| Some((Path::new("bin").join(name), in_tool_dirs(*name)?))),
    );
    links.extend(in_tool_dirs("cicc").map(|cicc| ("nvvm/bin/cicc".into(), cicc)));
    links.insert("nvvm/libdevice".into(), toolkit.libdevice_dir.clone());

    if toolkit.layout == Layout::SplitWheels {
        merge(&mut links, "include", &toolkit.wheel_dirs(&toolkit.include_dir));
    } else {
        links.insert("include".into(), toolkit.include_dir.clone());
    }
    if matches!(toolkit.layout, Layout::Wheel | Layout::SplitWheels) {
        merge(&mut links, "lib64", &toolkit.wheel_dirs(&toolkit.library_dir));
    } else {
        links.insert("lib64".into(), toolkit.library_dir.clone());
    }
    let libnvvm =
        [nvvm_dir(toolkit).join("lib64"), toolkit.library_dir.clone()].into_iter().find_map(
            |dir| entries(&dir).into_iter().find(|path| name_of(path).starts_with("libnvvm.so")),
        );
    links.extend(libnvvm.map(|library| ("nvvm/lib64/libnvvm.so".into(), library)));
    links
}

/// Links the entries of several folders from one, and `libx.so` to each `libx.so.N` that lacks it.
fn merge(links: &mut Links, into: &str, dirs: &[PathBuf]) {
    let into = Path::new(into);
    let files = dirs.iter().flat_map(|dir| entries(dir));
    let files: Vec<_> =
        files.filter(|path| !matches!(name_of(path), "" | "__init__.py" | "__pycache__")).collect();
    for file in &files {
        links.entry(into.join(name_of(file))).or_insert_with(|| file.clone());
    }
    for file in files.iter().rev() {
        if let Some((stem, _)) = name_of(file).split_once(".so.") {
            links.entry(into.join(format!("{stem}.so"))).or_insert_with(|| file.clone());
        }
    }
}

pub(super) fn reconcile(tree: &Path, links: &Links) -> io::Result<()> {
    remove_unwanted(tree, Path::new(""), links);
    links.iter().try_for_each(|(link, target)| place_link(&tree.join(link), target))
}

/// Afterwards no link is left where a folder belongs, so nothing is written through one.
fn remove_unwanted(tree: &Path, within: &Path, links: &Links) {
    for path in entries(&tree.join(within)) {
        remove_if_unwanted(tree, &within.join(name_of(&path)), links);
    }
}

pub(super) fn remove_if_unwanted(tree: &Path, link: &Path, links: &Links) {
    let path = tree.join(link);
    // A failure means that another process was quicker, or shows up in `place_link`.
    if !path.is_symlink() {
        remove_unwanted(tree, link, links);
        if !links.keys().any(|wanted| wanted != link && wanted.starts_with(link)) {
            let _ = fs::remove_dir(&path);
        }
    } else if !links.contains_key(link) && !name_of(&path).starts_with('.') {
        let _ = fs::remove_file(&path);
    }
}

pub(super) fn place_link(link: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(link).is_ok_and(|present| present == target) {
        return Ok(());
    }
    let dir = link.parent().unwrap_or(link);
    fs::create_dir_all(dir)?;
    tempfile::Builder::new().make_in(dir, |path| symlink(target, path))?.persist(link)?;
    Ok(())
}

impl Toolkit {
    /// A root in NVIDIA's own shape (`bin`, `include`, `lib64`, `nvvm/libdevice`,
    /// `nvvm/lib64/libnvvm.so`, unversioned library names): the toolkit itself if it has that
    /// shape, or else a tree of links at a stable path outside it.
    pub fn standard_root(&self, environment: &Environment) -> Result<PathBuf> {
        match self.layout {
            Layout::Nvidia => Ok(self.root.clone()),
            _ => tree(self, environment),
        }
    }

    /// The `--cuda-path` for compiling with clang. Header paths reach `__FILE__` and debug
    /// information, so a toolkit that bare clang can compile with is named as it is.
    pub fn clang_root(&self, environment: &Environment) -> Result<PathBuf> {
        let own = match self.layout {
            Layout::Debian => self.root.with_file_name("cuda"),
            Layout::Conda if self.include_dir != self.root.join("include") => {
                return self.standard_root(environment);
            }
            _ => self.root.clone(),
        };
        if ["bin", "include", "nvvm/libdevice"].iter().all(|part| own.join(part).is_dir()) {
            Ok(own)
        } else {
            self.standard_root(environment)
        }
    }
}
