//! Which folders may be elsewhere next time. Any choice gives right results; a good one gives hits.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use memchr::memmem;
use warpcc_action::{Bindings, Slots, begins_path, is_plain, is_whole_path, joined};
use warpcc_base::words::Word;

use crate::context::Context;
use crate::model::{Meaning, Plan};

/// The checkout, and a build folder outside it.
pub const USERS: Slots = Bindings::folder(0) | Bindings::folder(1);

/// Compilers know of these, or of folders in them, without being told.
const BUILT_IN: &[&str] =
    &["/", "/usr", "/usr/local", "/usr/include", "/usr/local/include", "/usr/lib"];
const INCLUDE_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];

/// The checkout, the build folder, the toolkit, and the headers that warpcc adds to it.
pub fn of(plan: &Plan, context: &Context) -> Bindings {
    let Context { request, environment, .. } = *context;
    let cwd = &environment.cwd;
    let source = plan.steps.iter().find_map(|step| step.source.as_deref());
    let checkout = source.and_then(|source| checkout(&cwd.join(source), cwd));
    let build = nearest(cwd, ".git").or_else(|| nearest(cwd, "CMakeCache.txt")).unwrap_or(cwd);
    let is_searched = |own: &PathBuf| {
        let args = plan.steps.iter().flat_map(|step| &step.args);
        let mut folders =
            args.filter(|it| matches!(it.meaning, Meaning::OwnFolder | Meaning::LastFolder));
        folders.any(|folder| Path::new(&folder.text()).starts_with(own))
    };
    let own = environment.cache_home().filter(is_searched);
    let folders = [checkout, Some(build.into()), toolkit(plan, context), own];

    let variables = INCLUDE_VARIABLES.iter().filter_map(|name| environment.var(name));
    let words = request.expanded_args.iter().map(OsString::as_os_str).chain(variables);
    let words = joined(words);
    // Whether a space in a depfile's target is escaped depends on how that was given.
    let target =
        request.dependencies.target.as_deref().map(Path::new).or(request.output.as_deref());
    let is_spaced_target = |folder: &Path| {
        folder.as_os_str().has(" ") && target.is_some_and(|it| it.starts_with(folder))
    };
    let mut folders = folders.map(|folder| {
        let spelled: PathBuf = folder?.components().collect();
        let pair = [spelled.canonicalize().ok()?, spelled];
        pair.iter()
            .all(|it| is_simple(it) && !is_spaced_target(it) && !is_reached_from_above(it, &words))
            .then_some(pair)
    });
    let holds = |outer: &[PathBuf; 2], inner: &[PathBuf; 2]| {
        inner.iter().any(|inner| outer.iter().any(|outer| inner.starts_with(outer)))
    };
    // The source may be a submodule of the repository that is built.
    if let [Some(checkout), Some(build), ..] = &folders
        && holds(build, checkout)
        && !holds(checkout, build)
    {
        folders.swap(0, 1);
    }
    for later in 1..folders.len() {
        let (earlier, rest) = folders.split_at_mut(later);
        rest[0].take_if(|it| {
            earlier.iter().flatten().any(|other| holds(other, it) || holds(it, other))
        });
    }
    let pairs = folders.into_iter().map(Option::unwrap_or_default);
    Bindings(pairs.flat_map(|[real, spelled]| [spelled.into(), real.into()]).collect())
}

fn checkout(source: &Path, cwd: &Path) -> Option<PathBuf> {
    let project =
        || source.ancestors().skip(1).filter(|it| it.join("CMakeLists.txt").exists()).last();
    let common = || source.ancestors().find(|folder| cwd.starts_with(folder));
    // A path with `..` in it has ancestors that are not above it.
    let is_tidy = |folder: &&Path| !folder.iter().any(|part| part == "..");
    let found = nearest(source.parent()?, ".git").or_else(project).or_else(common);
    found.and_then(|it| if is_tidy(&it) { Some(it.into()) } else { it.canonicalize().ok() })
}

fn nearest<'a>(folder: &'a Path, name: &str) -> Option<&'a Path> {
    folder.ancestors().find(|folder| folder.join(name).exists())
}

/// As the steps spell it.
fn toolkit(plan: &Plan, context: &Context) -> Option<PathBuf> {
    let root = &context.toolkit().ok()?.root;
    let mut variables = plan.steps.iter().flat_map(|step| &step.env);
    let nvccs =
        variables.find(|(name, _)| name == "_HERE_").and_then(|(_, bin)| Path::new(bin).parent());
    let spelled = nvccs.or(context.request.cuda_path.as_deref()).filter(|it| it.is_absolute());
    Some(
        spelled
            .filter(|it| it.canonicalize().ok() == root.canonicalize().ok())
            .unwrap_or(root)
            .into(),
    )
}

/// Every tool writes such a path as it is, or with its spaces escaped.
fn is_simple(folder: &Path) -> bool {
    let mut bytes = folder.as_os_str().as_encoded_bytes().iter();
    bytes.all(|&byte| is_plain(byte) || b"/ @~".contains(&byte))
        && !BUILT_IN.iter().any(|known| folder == Path::new(known))
}

/// With a folder above it on the include path or in a prefix map, its own name comes to matter.
fn is_reached_from_above(folder: &Path, words: &OsStr) -> bool {
    let (folder, text) = (folder.as_os_str().as_encoded_bytes(), words.as_encoded_bytes());
    let is_above = |start: usize| {
        let path = text[start..].split(|byte| b"\0=:,\"".contains(byte)).next().unwrap_or_default();
        let path = path.strip_suffix(b"/").unwrap_or(path);
        let is_map = text[..start].ends_with(b"prefix-map=");
        folder
            .strip_prefix(path)
            .and_then(<[u8]>::first)
            .is_some_and(|next| is_map || *next == b'/')
    };
    let is_in_other_name = |at: usize| !is_whole_path(text, at, at + folder.len());
    memchr::memchr_iter(b'/', text).any(|at| begins_path(text, at) && is_above(at))
        || (words.has("prefix-map=") && memmem::find_iter(text, folder).any(is_in_other_name))
}
