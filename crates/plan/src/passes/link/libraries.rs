//! The toolkit's libraries: where the linker finds them, and where the program does.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use warpcc_base::Result;
use warpcc_base::words::{Word, file_name, join};
use warpcc_toolkit::Layout;

use super::line::{Line, Name, find_library, system_folders};
use crate::context::{Context, Folder};
use crate::model::{Arg, Kind, Meaning, Piece, Plan};
use crate::request::{Dialect, Mark};

/// How the names of the toolkit's libraries begin.
const PREFIXES: [&str; 3] = ["cu", "nv", "npp"];

/// Only the static runtime needs these, and only with an older glibc.
const SYSTEM_LIBRARIES: &str = "-Wl,--push-state,--as-needed,-lrt,-lpthread,-ldl,--pop-state";

fn folder(context: &Context) -> Result<Option<PathBuf>> {
    let root = context.toolkit().is_ok().then(|| context.root(Folder::Standard));
    Ok(root.transpose()?.map(|root| root.join("lib64")))
}

/// The toolkit's folder, if the line names one of its libraries that the linker would not find.
pub fn needed_folder(line: &Line, context: &Context) -> Result<Option<PathBuf>> {
    let known = line.search_path(context.environment);
    for (name, static_only) in line.libraries() {
        if PREFIXES.iter().any(|prefix| name.begins(prefix))
            && find_library(name, static_only, &known).is_none()
        {
            let folder = folder(context)?;
            return Ok(find_library(name, static_only, folder.as_slice()).and(folder));
        }
    }
    Ok(None)
}

/// What clang leaves to the user: a runtime for an executable that names none.
pub fn runtime_args(line: &Line, context: &Context) -> Result<Vec<OsString>> {
    let names_runtime = line.items.iter().any(|item| match item {
        Name::File(path) => file_name(path).begins("libcudart"),
        Name::Library { name, .. } => name.has("cudart"),
    });
    let folder = folder(context)?;
    // These leave the choice of libraries to the user, or to a later link.
    let is_left = [Mark::Shared, Mark::NoLibraries].iter().any(|mark| context.request.has(*mark));
    let Some(folder) = folder.filter(|_| !names_runtime && !is_left) else {
        return Ok(Vec::new());
    };
    let folders = [line.folders.as_slice(), std::slice::from_ref(&folder)].concat();
    let has = |name: &&str| find_library(name.as_ref(), false, &folders).is_some();
    Ok(match ["cudart_static", "cudart"].into_iter().find(has) {
        Some(name) => vec![join("-L", folder), join("-l", name), SYSTEM_LIBRARIES.into()],
        None => Vec::new(),
    })
}

/// Lets the linker find the toolkit's libraries, and the loader those that only warpcc led it to.
pub fn complete(plan: &mut Plan, given: &Line, context: &Context) -> Result<()> {
    let is_nvcc = context.request.dialect == Dialect::Nvcc;
    let is_ours =
        !is_nvcc || context.toolkit().is_ok_and(|toolkit| toolkit.layout == Layout::Wheel);
    let linker = plan.steps.iter_mut().rfind(|step| step.kind == Kind::Link);
    let Some(linker) = linker.filter(|_| is_ours) else { return Ok(()) };
    let toolkit = folder(context)?;
    // Last, so that it changes nothing that the linker found before.
    let is_new =
        |folder: &&PathBuf| linker.all(Meaning::LibraryFolder).all(|it| it.text() != **folder);
    if let Some(folder) = toolkit.as_ref().filter(is_new) {
        linker.push(Meaning::LibraryFolder, Piece::text(folder));
    }

    let line = Line::of_linker(&linker.words(), &context.environment.cwd);
    let mut run_path: Vec<PathBuf> = Vec::new();
    for (name, static_only) in line.libraries() {
        let Some(found) = find_library(name, static_only, &line.folders) else { continue };
        // Distributions keep OpenMP's offload library beside clang, where the loader does not look.
        let is_users = find_library(name, static_only, &given.folders).is_some();
        if (found.parent() == toolkit.as_deref() && !is_users) || name == "omptarget" {
            run_path.extend(unknown_to_loader(&found).filter(|folder| !run_path.contains(folder)));
        }
    }
    for folder in run_path {
        for arg in [OsStr::new("-rpath"), folder.as_os_str()] {
            linker.args.extend(is_nvcc.then(|| Arg::other("-Xlinker")));
            linker.args.push(Arg::other(arg));
        }
    }
    Ok(())
}

/// The real folder of a shared library, unless the loader finds the library by itself.
fn unknown_to_loader(library: &Path) -> Option<PathBuf> {
    let real = library.canonicalize().ok().filter(|real| file_name(real).has(".so"))?;
    let is_known = system_folders().any(|folder| folder.join(file_name(&real)).exists());
    real.parent().filter(|_| !is_known).map(Path::to_owned)
}
