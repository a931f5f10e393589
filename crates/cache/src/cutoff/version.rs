//! What a costly action leaves for its later versions.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use memchr::memmem;
use serde::{Deserialize, Serialize};
use warpcc_action::{Action, Bindings, Cutoff, Digest, Miss, Program};

use crate::Cache;
use crate::artifacts::{Artifact, Input};
use crate::dependencies::{Dependency, State};
use crate::entry::Entry;
use crate::files::StatCache;
use crate::manifest::Candidate;
use crate::ties;

/// Its candidate depends on the tool, and not on the sources.
#[derive(Clone, Serialize, Deserialize)]
pub struct Version {
    /// Of the whole action. It has no messages once they are known to be the front end's.
    pub entry: Entry,
    /// For a probe, if its IR is not known.
    pub inputs: Vec<Input>,
    pub ir: Option<Digest>,
    /// The bindings that this was the IR under.
    pub probed: Bindings,
    pub probe_time: Option<Duration>,
}

/// All versions of one action.
pub struct Versions<'a> {
    pub cache: &'a Cache,
    pub action: &'a Action,
    pub cutoff: &'a Cutoff,
    name: Digest,
}

impl<'a> Versions<'a> {
    pub fn of(cache: &'a Cache, action: &'a Action) -> Option<Self> {
        let cutoff = action.cutoff.as_ref()?;
        let command =
            warpcc_action::Command { args: cutoff.back_end.clone(), ..action.command()?.clone() };
        let back_end = Action {
            outputs: vec![cutoff.code.clone()],
            relocation: action.relocation.clone(),
            located: action.located,
            ..Action::new("", Program::Command(command), action.caching)
        };
        let name = Digest::of(&("versions", cache.key(&back_end, Vec::new())));
        Some(Self { cache, action, cutoff, name })
    }

    /// The newest that was made by this tool, and is wanted.
    pub fn find(&self, is_wanted: impl Fn(&Version) -> bool) -> Option<Candidate<Version>> {
        self.cache.find_waiting(self.name, || self.find_here(&is_wanted))
    }

    pub fn find_here(&self, is_wanted: impl Fn(&Version) -> bool) -> Option<Candidate<Version>> {
        let fit = |Candidate { entry: version, .. }: &mut Candidate<Version>| {
            let mut searches = version.entry.searches.iter();
            let is_same_tool =
                searches.all(|it| self.cache.searcher(self.action, it.variable).agrees_with(it));
            (is_wanted(version) && is_same_tool)
                .then_some(())
                .ok_or_else(|| Miss::plain(Miss::LOST))
        };
        self.cache.find(self.action, self.name, &mut StatCache::default(), &fit).ok()
    }

    pub fn add(&self, candidate: &Candidate<Version>) {
        let Version { entry, inputs, .. } = &candidate.entry;
        let code = entry.output(&self.cutoff.code).map(|(blob, _)| blob);
        self.cache.add(self.name, candidate);
        self.cache.share(
            self.action,
            self.name,
            candidate,
            inputs.iter().filter_map(|it| it.blob).chain(code),
        );
    }

    /// Of the IR that a run left in this output, and of the sources in which it may have been silenced.
    pub fn digest(&self, run: &Candidate, output: &Path) -> Option<Digest> {
        let Self { cache, action, cutoff, .. } = *self;
        let ir = cache.store.load(&run.entry.output(output)?.0)?.into_bytes().ok()?;
        let folders =
            cutoff.silent_folders.iter().filter_map(|it| cache.cwd.join(it).canonicalize().ok());
        let (folders, mut silent): (Vec<_>, _) = (folders.collect(), BTreeSet::new());
        let dependencies: Vec<Dependency> = run.dependencies.decode()?;
        for Dependency { path, state } in
            dependencies.iter().filter(|_| !cutoff.silencers.is_empty())
        {
            let (State::Contents { digest, .. }, path) = (state, cache.cwd.join(path)) else {
                continue;
            };
            if action.relocation.is_tools.as_ref().is_some_and(|test| test.0(&path)) {
                continue;
            }
            let (text, is_text) = ties::contents(&path, *digest)?;
            if is_text
                && folders
                    .iter()
                    .any(|folder| path.canonicalize().is_ok_and(|it| it.starts_with(folder)))
            {
                silent.insert(digest.0);
            } else if is_text
                && cutoff
                    .silencers
                    .iter()
                    .any(|word| memmem::find(&text, word.as_bytes()).is_some())
            {
                return None;
            }
        }
        Some(Digest::of(&((cutoff.digest)(&ir), silent)))
    }

    /// Whether the probe wrote and printed all that the whole action did, but for the code.
    pub fn agree(&self, whole: &Entry, probe: &Entry) -> bool {
        let is_own = |path: &OsString| {
            *path == self.cutoff.code || self.cutoff.dump.as_ref().is_some_and(|it| it == path)
        };
        let others = |entry: &Entry| -> Vec<_> {
            let paths = entry.outputs.iter().map(|(path, _)| path).filter(|path| !is_own(path));
            let key = |path: &OsString| {
                Artifact::new(path.as_ref(), entry.output(path.as_ref()), self.action)
                    .key(self.action)
            };
            paths.map(|path| (path.clone(), key(path))).collect()
        };
        (&whole.stdout, &whole.stderr) == (&probe.stdout, &probe.stderr)
            && others(whole) == others(probe)
    }
}
