//! Keeps each object's trail. An unchanged compile reads one small note and writes nothing.

use std::collections::BTreeMap;
use std::path::Path;

use warpcc_action::{ActionResult, Digest};
use warpcc_base::Environment;
use warpcc_cache::{Cache, Provenance, Used};
use warpcc_history::{
    Change, Compile, FileState, Inputs, StepResult, Trail, Turn, Value, is_secret,
};

use super::store::note_name;

/// Returns what had changed, if this is not the same compile over again.
pub fn advance<'a>(
    compile: &Compile,
    results: impl Iterator<Item = &'a ActionResult>,
    object: Option<&Path>,
    cache: &Cache,
    environment: &Environment,
) -> Option<Vec<Change>> {
    let provenance = cache.provenance(results);
    let fingerprint = Digest::of(&(provenance.fingerprint(), &compile.command, &compile.folder));
    let [seen, name] = ["seen", "trail"].map(|kind| note_name(kind, compile));
    if compile.is_hit() && cache.note(&seen) == Some(fingerprint) {
        return None;
    }
    cache.set_note(&seen, &fingerprint);
    let misses = compile.steps.iter().filter_map(|step| match &step.result {
        StepResult::Miss(reason) => Some((step.label(), reason.clone())),
        _ => None,
    });
    let turn = Turn {
        start: compile.start,
        changes: None,
        succeeded: compile.succeeded,
        steps: compile.steps.len(),
        misses: misses.collect(),
    };
    let is_uncached = |(_, reason): &(String, String)| reason.starts_with("not cached");
    let inputs = Inputs {
        folder: environment.cwd.clone().into(),
        command: compile.command.clone(),
        variables: variables(&provenance, environment),
        files: (compile.succeeded && !turn.misses.iter().any(is_uncached))
            .then(|| files(&provenance)),
    };
    let mut trail: Trail = cache.note(&name).unwrap_or_default();
    let object = object.filter(|_| compile.succeeded).and_then(|file| provenance.output(file));
    trail.advance(inputs, turn, object).then(|| cache.set_note(&name, &trail))?;
    Some(trail.last?.changes.unwrap_or_default())
}

fn variables(provenance: &Provenance, environment: &Environment) -> BTreeMap<String, Value> {
    let variables = environment.vars.iter().map(|(name, value)| {
        let is_in = |list: &[(std::ffi::OsString, u64)]| list.iter().any(|it| it.0 == *name);
        // These steer warpcc itself, and so show in no step's dependencies.
        let is_own = ["WARPCC_ARCHS", "WARPCC_RULES", "WARPCC_TOOLKIT"].iter().any(|it| name == it);
        let (name, text) = (name.to_string_lossy().into_owned(), value.to_string_lossy());
        let is_shown =
            (is_own || is_in(&provenance.known_variables)) && !is_secret(&format!("{name}={text}"));
        let value = Value {
            hash: Digest::of(value).short(),
            matters: is_own || is_in(&provenance.variables),
            text: is_shown.then(|| text.into_owned()),
        };
        (name, value)
    });
    variables.collect()
}

fn files(provenance: &Provenance) -> BTreeMap<String, FileState> {
    let state = |used| match used {
        Used::Contents { digest, size, executable } => {
            FileState::Contents { hash: digest.short(), size, is_program: executable }
        }
        Used::Link(target) => FileState::Link(target.to_string_lossy().into_owned()),
    };
    provenance
        .files()
        .map(|(path, used)| (path.to_string_lossy().into_owned(), state(used)))
        .collect()
}
