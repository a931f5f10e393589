//! The ways in which NVIDIA, Debian, conda and pip lay a toolkit out.

use std::env::consts::ARCH;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use warpcc_base::{Environment, Error, Result};

use super::{Layout, Release, Toolkit};
use crate::folders::{entries, name_of};

/// The toolkit at a path: its root, its `bin`, one of its programs, or a Python environment.
pub(super) fn at(path: &Path, environment: &Environment) -> Result<Toolkit> {
    let file = path.metadata().map_err(|error| Error::io("open", path, error))?;
    if !file.is_dir() {
        return of_program(path, environment);
    }
    let mut first_fault = None;
    for (layout, root) in shapes(path) {
        match assemble(layout, root, environment) {
            Ok(toolkit) => return Ok(toolkit),
            Err(fault) => first_fault = first_fault.or(Some(fault)),
        }
    }
    Err(first_fault.unwrap_or_else(|| holds_none(path)))
}

pub(super) fn holds_none(path: &Path) -> Error {
    Error::new(format!("{} holds no CUDA toolkit", path.display()))
}

/// The toolkit that a program such as nvcc or ptxas is part of.
pub(super) fn of_program(program: &Path, environment: &Environment) -> Result<Toolkit> {
    if environment.is_warpcc(program) {
        return Err(is_shim(program));
    }
    // nvcc takes its toolkit from the path it was called by, if its profile is there.
    let program = if program.with_file_name("nvcc.profile").exists() && !is_in_link_tree(program) {
        program.to_owned()
    } else {
        program.canonicalize().map_err(|error| Error::io("open", program, error))?
    };
    match program.parent().filter(|bin| name_of(bin) == "bin").and_then(Path::parent) {
        Some(root) => at(root, environment),
        None => Err(Error::new(format!("{} is not in a toolkit's bin", program.display()))),
    }
}

fn is_in_link_tree(program: &Path) -> bool {
    program.ancestors().nth(2).is_some_and(super::links::is_tree)
}

fn is_shim(path: &Path) -> Error {
    Error::new(format!("{} is warpcc itself", path.display()))
}

/// The layouts that a folder looks like, each with its root.
fn shapes(path: &Path) -> impl Iterator<Item = (Layout, PathBuf)> {
    let above = |levels| path.ancestors().nth(levels).unwrap_or(path);
    let prefix = match name_of(path) {
        "bin" | "cuda_nvcc" | "cuda_runtime" => above(1),
        _ if name_of(above(1)) == "targets" => above(2),
        _ => path,
    };
    let wheels = std::iter::once_with(|| wheel_shapes(prefix)).flatten();
    native_shape(prefix).into_iter().chain(wheels)
}

fn native_shape(prefix: &Path) -> Option<(Layout, PathBuf)> {
    let debian = match name_of(prefix) {
        "cuda" | "nvidia-cuda-toolkit" => prefix.with_file_name("nvidia-cuda-toolkit"),
        _ => prefix.join("lib/nvidia-cuda-toolkit"),
    };
    let has = |part: &str| prefix.join(part).exists();
    // Debian's /usr/lib/cuda is only a shell of folders for clang to find.
    let is_own_toolkit = name_of(prefix) == "cuda" && has("bin/nvcc.profile");
    if debian.is_dir() && !is_own_toolkit {
        return Some((Layout::Debian, debian));
    }
    let has_headers = || has("include/cuda_runtime.h") || target_dir(prefix).is_dir();
    if !(has("bin/ptxas") || has("bin/nvcc") || has_headers()) {
        return None;
    }
    let layout = if has("conda-meta") || !has("include/cuda_runtime.h") && has("targets") {
        Layout::Conda
    } else if !has("lib64") && (has("lib") || prefix.parent().map(name_of) == Some("nvidia")) {
        Layout::Wheel
    } else {
        Layout::Nvidia
    };
    Some((layout, prefix.to_owned()))
}

/// Wheels under a Python environment, a `site-packages` or its `nvidia` folder, newest first.
fn wheel_shapes(prefix: &Path) -> Vec<(Layout, PathBuf)> {
    let mut folders = vec![prefix.join("nvidia")];
    if name_of(prefix) == "nvidia" {
        folders.push(prefix.to_owned());
    }
    if prefix.join("pyvenv.cfg").exists() || prefix.join("conda-meta").exists() {
        let pythons = entries(&prefix.join("lib")).into_iter();
        let pythons = pythons.filter(|dir| name_of(dir).starts_with("python"));
        folders.extend(pythons.map(|dir| dir.join("site-packages/nvidia")));
    }
    let mut shapes = Vec::new();
    for nvidia in folders {
        let packages = entries(&nvidia);
        let is_whole = |dir: &&PathBuf| {
            name_of(dir).strip_prefix("cu").is_some_and(|n| n.parse::<u32>().is_ok())
        };
        shapes
            .extend(packages.iter().rev().filter(is_whole).map(|dir| (Layout::Wheel, dir.clone())));
        if packages.iter().any(|dir| matches!(name_of(dir), "cuda_nvcc" | "cuda_runtime")) {
            shapes.push((Layout::SplitWheels, nvidia));
        }
    }
    shapes
}

fn target_dir(root: &Path) -> PathBuf {
    let server = root.join("targets/sbsa-linux");
    if ARCH == "aarch64" && server.is_dir() {
        server
    } else {
        root.join(format!("targets/{ARCH}-linux"))
    }
}

fn assemble(layout: Layout, root: PathBuf, environment: &Environment) -> Result<Toolkit> {
    let nvcc = root.join("bin/nvcc");
    if environment.is_warpcc(&nvcc) || super::links::is_tree(&root) {
        return behind_links(&root, environment);
    }
    let mut toolkit = place_parts(layout, root);
    let lacks = |part: &str| {
        let message = format!("the toolkit at {} has no {part}", toolkit.root.display());
        Error::new(message).hint(layout.source_of(part))
    };
    toolkit.find_tool("ptxas").ok_or_else(|| lacks("ptxas"))?;
    if !toolkit.include_dir.join("cuda_runtime.h").is_file() {
        return Err(lacks("cuda_runtime.h"));
    }
    if !toolkit.libdevice_dir.is_dir() {
        return Err(lacks("libdevice"));
    }
    toolkit.release = release_of_headers(&toolkit.include_dir)?;
    Ok(toolkit)
}

/// The real toolkit behind a root that warpcc made out of links.
fn behind_links(root: &Path, environment: &Environment) -> Result<Toolkit> {
    let canonical = |path: &Path| path.canonicalize().ok();
    match canonical(&root.join("bin/ptxas")) {
        Some(ptxas) if ptxas.parent() != canonical(&root.join("bin")).as_deref() => {
            of_program(&ptxas, environment)
        }
        _ => Err(is_shim(&root.join("bin/nvcc"))),
    }
}

/// Where a layout keeps each part, whether or not it is installed. The release is left at zero.
fn place_parts(layout: Layout, root: PathBuf) -> Toolkit {
    let mut tool_dirs = vec![root.join("bin"), root.join("nvvm/bin")];
    let mut libdevice_dir = root.join("nvvm/libdevice");
    let (include_dir, library_dir) = match layout {
        Layout::Nvidia => (root.join("include"), root.join("lib64")),
        Layout::Conda if target_dir(&root).is_dir() => {
            (target_dir(&root).join("include"), target_dir(&root).join("lib"))
        }
        Layout::Conda | Layout::Wheel => (root.join("include"), root.join("lib")),
        Layout::SplitWheels => {
            tool_dirs = vec![root.join("cuda_nvcc/bin"), root.join("cuda_nvcc/nvvm/bin")];
            libdevice_dir = root.join("cuda_nvcc/nvvm/libdevice");
            (root.join("cuda_runtime/include"), root.join("cuda_runtime/lib"))
        }
        Layout::Debian => {
            let usr = root.ancestors().nth(2).unwrap_or(&root);
            tool_dirs = vec![root.join("bin"), usr.join("bin")];
            libdevice_dir = root.join("libdevice");
            (usr.join("include"), usr.join(format!("lib/{ARCH}-linux-gnu")))
        }
    };
    let cccl_dir = Some(match layout {
        Layout::SplitWheels => root.join("cuda_cccl/include"),
        _ => include_dir.join("cccl"),
    })
    .filter(|dir| dir.is_dir());
    let release = Release { major: 0, minor: 0 };
    Toolkit { root, release, layout, include_dir, cccl_dir, library_dir, libdevice_dir, tool_dirs }
}

fn release_of_headers(include_dir: &Path) -> Result<Release> {
    defined_release(&include_dir.join("cuda_runtime_api.h"), "define CUDART_VERSION")
        .or_else(|| defined_release(&include_dir.join("cuda.h"), "define CUDA_VERSION"))
        .ok_or_else(|| {
            Error::new(format!("the headers in {} name no CUDA release", include_dir.display()))
                .hint("reinstall the toolkit: cuda_runtime_api.h is missing or damaged")
        })
}

fn defined_release(header: &Path, definition: &str) -> Option<Release> {
    // These headers run to a megabyte and define their version in the first 15 KB.
    const HEAD: usize = 48 << 10;
    let mut head = Vec::with_capacity(HEAD);
    File::open(header).ok()?.take(HEAD as u64).read_to_end(&mut head).ok()?;
    let after = memchr::memmem::find(&head, definition.as_bytes())? + definition.len();
    let digits = head[after..].trim_ascii_start().split(|byte| !byte.is_ascii_digit()).next()?;
    let number: u32 = str::from_utf8(digits).ok()?.parse().ok()?;
    Some(Release { major: number / 1000, minor: number % 1000 / 10 })
}

impl Toolkit {
    /// A subfolder such as `include` or `lib` of every wheel, the runtime's first.
    pub(super) fn wheel_dirs(&self, own: &Path) -> Vec<PathBuf> {
        let mut dirs = vec![own.to_owned()];
        if self.layout == Layout::SplitWheels {
            let packages = entries(&self.root).into_iter();
            // `cu13` beside the split wheels is another toolkit.
            let packages = packages.filter(|dir| !name_of(dir).starts_with("cu1") && dir.is_dir());
            dirs.extend(packages.map(|dir| dir.join(name_of(own))).filter(|dir| dir != own));
        }
        dirs
    }

    pub(super) fn has_header(&self, name: &str) -> bool {
        self.wheel_dirs(&self.include_dir).iter().any(|dir| dir.join(name).exists())
    }
}

impl Toolkit {
    /// The toolkit that this nvcc belongs to, if it has a layout that warpcc knows.
    pub fn of_nvcc(nvcc: &Path, environment: &Environment) -> Option<Self> {
        of_program(&environment.cwd.join(nvcc), environment).ok()
    }
}
