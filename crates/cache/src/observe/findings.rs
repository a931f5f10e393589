//! Turns what an action did into the dependencies that its result depends on.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{mem, thread};

use warpcc_action::{Caching, Printed, Slots, WORK, is_work, matches_any};

use super::Recorder;
use super::footprint::Step;
use crate::dependencies::{Dependency, State};
use crate::files::{Found, listing};
use crate::loader_cache;
use crate::search_paths::Names;
use crate::variables::Scope;

/// Arguments that put someone else's logic into a known program, where it may read any variable.
const EXTENSIONS: &[&str] =
    &["-fplugin=*", "-fpass-plugin=*", "-load", "-load-*", "--load*", "-specs*", "--specs*"];

/// With this, a compiler finds its parts from the folder that it was found in, not from its own.
const KEEPS_LINKS: &[&str] = &["-no-canonical-prefixes", "--no-canonical-prefixes"];
const LOCALE_FOLDERS: &[&str] = &["/usr/lib/locale", "/usr/share/locale", "/etc/locale.alias"];

const LARGE_FILE: u64 = 16 << 20;
const MOST_HASHERS: usize = 4;

pub struct Findings {
    pub dependencies: Vec<Dependency>,
    /// Files that must still be missing from the work folder.
    pub missing: Vec<PathBuf>,
    /// The declared outputs that hold what the action wrote, and the work files that it left behind.
    pub outputs: Vec<PathBuf>,
    pub scope: Scope,
    pub unwatched: bool,
    pub needs_cpu: bool,
    /// The action used the working folder's real path, so the result holds only there.
    pub tied: bool,
    /// Real paths of folders that the action knew by relative ones. Output that has one is tied too.
    pub neighbourhood: Vec<PathBuf>,
    /// The bound folders that it went into or out of by ways of its own.
    pub crossed: Slots,
    /// For each search path that counts, what it looked for there, if that is known.
    pub sought: [Option<Option<Names>>; 2],
}

impl Recorder<'_> {
    /// The error says why the result must not be cached.
    pub fn finish(mut self, printed: &Printed) -> Result<Findings, String> {
        let action = self.action;
        let unwatched = action.command().is_some() && !self.traits.started;
        if self.traits.hidden || (unwatched && !self.is_closed()) {
            return Err("this system does not let warpcc see which files it reads".into());
        }
        self.refusal.take().map_or(Ok(()), Err)?;
        let mut dependencies = self.dependencies()?;
        // gcc's name for its own definitions is translated too, and reaches debug information.
        let locale = *printed != Printed::default()
            || (action.located && action.caching == Caching::Observed);
        self.narrow(&mut dependencies, locale);
        let traits = &self.traits;
        // A question to a tool is often about the machine or the search path itself.
        let is_probe = action.caching == Caching::Probe;
        let names_cpu =
            |arg: &[u8]| arg.starts_with(b"@") || memchr::memmem::find(arg, b"native").is_some();
        let extends = |arg: &OsString| {
            matches_any(EXTENSIONS, arg) || (!is_probe && arg.as_bytes().starts_with(b"@"))
        };
        let is_strange = traits.ran_stranger || action.args().iter().any(extends);
        let everything = is_strange || unwatched || traits.any_variable;
        let is_traced =
            !everything && !action.args().iter().any(|arg| matches_any(KEEPS_LINKS, arg));
        let sought = mem::take(&mut self.sought).map(|names| {
            (!is_probe && (everything || !names.is_empty())).then(|| is_traced.then_some(names))
        });
        let mut findings = Findings {
            sought,
            crossed: self.footprint.crossed,
            dependencies,
            unwatched,
            missing: self.missing.difference(&self.created).cloned().collect(),
            outputs: self.outputs()?,
            scope: Scope {
                everything,
                paths: is_probe,
                locale: locale || is_probe,
                asked: mem::take(&mut self.variables),
            },
            needs_cpu: is_probe
                || traits.asked_cpu
                || is_strange
                || action.args().iter().any(|arg| names_cpu(arg.as_bytes())),
            tied: false,
            neighbourhood: Vec::new(),
        };
        self.loosen(&mut findings);
        Ok(findings)
    }

    /// Whether the action's inputs are known without a watch: a known program that finds no file by
    /// itself is given none but its declared ones, under any reading of its arguments.
    fn is_closed(&self) -> bool {
        let action = self.action;
        let cwd = action.command().and_then(|command| command.cwd.as_ref());
        let is_undeclared = |name: &[u8]| {
            let path = PathBuf::from(OsStr::from_bytes(name));
            let file = path.strip_prefix(WORK).map_or_else(
                |_| self.footprint.cwd.join(&path),
                |name| self.footprint.work.join(name),
            );
            !action.inputs.contains(&path)
                && !action.outputs.contains(&path)
                && file.metadata().is_ok_and(|file| !file.is_dir())
        };
        action.caching == Caching::Closed
            && !(self.traits.ran_stranger || action.records_times || cwd.is_some())
            && !action.args().iter().any(|arg| pieces(arg.as_bytes()).any(is_undeclared))
    }

    pub fn side_files(&self) -> Vec<PathBuf> {
        let is_declared = |real: &PathBuf| {
            let mut outputs = self.outputs.iter().map(|(name, _)| self.footprint.cwd.join(name));
            outputs.any(|output| output.canonicalize().is_ok_and(|output| output == *real))
        };
        let written = self.replaced.iter().filter_map(|(path, before)| {
            let real = path.canonicalize().ok()?;
            Found::at(&real).stamp().filter(|now| Some(*now) != *before).map(|_| real)
        });
        let outside = written.filter(|real| !real.starts_with(&self.footprint.work));
        BTreeSet::from_iter(outside.filter(|real| !is_declared(real))).into_iter().collect()
    }

    fn dependencies(&mut self) -> Result<Vec<Dependency>, String> {
        let footprint = &self.footprint;
        let real = |step: &Step| footprint.real(&step.path);
        let outputs: Vec<_> =
            self.outputs.iter().map(|&(name, step)| (name, real(&footprint.steps[step]))).collect();
        self.hash_large_files();
        let mut dependencies = Vec::new();
        let changed = |path: &Path| format!("{} changed while it ran", path.display());
        for step in &footprint.steps {
            let (name, path) = (step.path.display(), real(step));
            if let Some((output, _)) = outputs.iter().find(|(_, output)| *output == path) {
                if step.read && !self.action.inputs.iter().any(|input| input == output) {
                    return Err(format!("it reads its own earlier output {name}"));
                }
                continue;
            }
            let now = Found::at(&path);
            if !step.written {
                let state = self.state(step, &path, &now).ok_or_else(|| changed(&step.path))?;
                let timed = step.stamp().filter(|_| step.timed);
                let timed =
                    timed.map(|stamp| State::Timed { second: stamp.second(), size: stamp.size });
                let states = [state].into_iter().chain(timed);
                dependencies.extend(
                    states.map(|state| Dependency { path: step.path.clone().into(), state }),
                );
            } else if (&step.found, &now) != (&Found::Absent, &Found::Absent) {
                return Err(format!("it also writes {name}"));
            }
        }
        let outputs: Vec<_> = outputs.into_iter().map(|(_, real)| real).collect();
        let absences = mem::take(&mut self.searches).finish(footprint, &outputs);
        let state = State::Lacks(absences.map_err(|path| changed(&path))?.into());
        dependencies.push(Dependency { path: OsString::new(), state });
        Ok(dependencies)
    }

    /// Leaves out what the action read of the machine's set-up and did not use.
    fn narrow(&self, dependencies: &mut Vec<Dependency>, uses_locale: bool) {
        let is_locale =
            |path: &OsStr| LOCALE_FOLDERS.iter().any(|it| Path::new(path).starts_with(it));
        dependencies.retain(|dependency| uses_locale || !is_locale(&dependency.path));
        for Dependency { path, state } in dependencies {
            match state {
                State::Lacks(absences) => {
                    absences.folders.retain(|it| uses_locale || !is_locale(&it.path))
                }
                State::Contents { .. } if path == loader_cache::PATH => {
                    let names: Vec<_> = self.sought[1].keys().cloned().collect();
                    if let Some(entries) = loader_cache::digest(path.as_ref(), &names) {
                        *state = State::Libraries(names, entries);
                    }
                }
                _ => {}
            }
        }
    }

    /// A first compile waits for the digests of its compiler's libraries, so they are taken side by side.
    fn hash_large_files(&self) {
        let (files, footprint) = (self.files, &self.footprint);
        let read = footprint.steps.iter().filter(|step| step.read);
        let stamped = read.filter_map(|step| Some((step, step.stamp()?)));
        let large = stamped.filter(|(_, stamp)| stamp.size >= LARGE_FILE && stamp.is_settled());
        thread::scope(|scope| {
            for (step, stamp) in large.take(MOST_HASHERS) {
                let hash = move || files.digest(&footprint.real(&step.path), &stamp);
                let _ = thread::Builder::new().spawn_scoped(scope, hash);
            }
        });
    }

    /// `None` if the path is no longer as the action met it.
    fn state(&self, step: &Step, path: &Path, now: &Found) -> Option<State> {
        let was_swapped = match (&step.found, now) {
            (Found::Folder(old), Found::Folder(new)) => new.was_moved_since(old),
            (Found::Link(..), _) => step.found != *now,
            _ => false,
        };
        match step.found {
            _ if was_swapped || step.wavered => None,
            Found::File { stamp, executable } if step.read => {
                let trusted = stamp.is_lasting();
                let digest = self.files.digest(path, &stamp)?;
                let same =
                    now.stamp() == Some(stamp) && step.digest.is_none_or(|old| old == digest);
                same.then_some(State::Contents { executable, digest, stamp, trusted })
            }
            Found::Folder(_) if step.read => {
                listing(path).filter(|&names| Some(names) == step.digest).map(State::Listing)
            }
            _ => Some(State::of(now)).filter(|state| *state == State::of(&step.found)),
        }
    }

    fn outputs(&self) -> Result<Vec<PathBuf>, String> {
        let footprint = &self.footprint;
        let mut outputs: Vec<_> =
            self.action.outputs.iter().filter(|path| is_work(path)).cloned().collect();
        for &(name, step) in &self.outputs {
            let step = &footprint.steps[step];
            if step.written || Found::at(&footprint.real(&step.path)).stamp() != step.stamp() {
                outputs.push(name.into());
            }
        }
        for path in &self.created {
            match Found::at(&footprint.work.join(path.strip_prefix(WORK).unwrap_or(path))) {
                Found::Absent => {}
                Found::File { .. } => outputs.push(path.clone()),
                _ => return Err(format!("it leaves {} behind", path.display())),
            }
        }
        Ok(outputs)
    }

    /// Tools resolve their inputs to real paths, often to no effect. Such a path need not exist in
    /// the next checkout, unless the action went on to use it.
    fn loosen(&self, findings: &mut Findings) {
        let footprint = &self.footprint;
        let mut known: HashSet<PathBuf> = footprint.work.ancestors().map(PathBuf::from).collect();
        // Nor need the way to a bound folder, or a folder of a search path.
        let bound = footprint.bindings.folders().flat_map(|(_, spelled, real)| [spelled, real]);
        let searched = self.search_folders.iter().flatten().map(PathBuf::as_path);
        known.extend(bound.chain(searched).flat_map(Path::ancestors).map(PathBuf::from));
        let mut near = HashSet::from([footprint.cwd.clone()]);
        if !self.action.located {
            known.extend(footprint.cwd.ancestors().map(PathBuf::from));
            for dependency in findings
                .dependencies
                .iter()
                .filter(|dependency| Path::new(&dependency.path).is_relative())
            {
                let real = footprint.real(dependency.path.as_ref());
                findings.tied |= self.bases.contains(&real);
                if matches!(dependency.state, State::Contents { .. }) {
                    near.extend(real.parent().map(PathBuf::from));
                }
                known.extend(real.ancestors().map(PathBuf::from));
            }
        }
        for dependency in &mut findings.dependencies {
            let path = Path::new(&dependency.path);
            let is_near = |path: &Path| path.ancestors().any(|folder| near.contains(folder));
            if let State::Lacks(absences) = &dependency.state {
                findings.tied |=
                    absences.folders.iter().any(|folder| is_near(folder.path.as_ref()));
            } else if matches!(dependency.state, State::Folder | State::File { .. })
                && known.contains(path)
            {
                dependency.state = State::NotLink;
            } else {
                findings.tied |= is_near(path);
            }
        }
        findings.neighbourhood = near.into_iter().collect();
    }
}

/// Every run of words in an argument, with any of the usual signs between words.
fn pieces(arg: &[u8]) -> impl Iterator<Item = &[u8]> {
    let signs = || (0..arg.len()).filter(|&at| b"=,:@\"' ".contains(&arg[at]));
    let starts = [0].into_iter().chain(signs().map(|at| at + 1));
    starts.flat_map(move |start| {
        signs().chain([arg.len()]).filter(move |&end| end > start).map(move |end| &arg[start..end])
    })
}
