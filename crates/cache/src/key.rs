//! The part of an action's identity that is known before it runs. It is the same in every checkout.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use serde::{Deserialize, Serialize};
use warpcc_action::{Action, Caching, Digest, Miss, Program, joined};

use crate::files::short;
use crate::search_paths::Variable;
use crate::variables::difference;

/// Kept in parts, so that a miss can say which one changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    program: OsString,
    /// Of a builtin.
    version: String,
    arguments: Digest,
    variables: Vec<(OsString, Digest)>,
    /// `None` for an input that does not exist.
    inputs: Vec<(OsString, Option<Digest>)>,
    place: Option<Digest>,
}

impl Key {
    pub fn new(action: &Action, inputs: Vec<Option<Digest>>, place: Option<Digest>) -> Self {
        let (program, version, cwd, stdin) = match &action.program {
            Program::Command(command) => {
                (command.program.as_os_str(), "", &command.cwd, &command.stdin)
            }
            Program::Builtin(builtin) => (builtin.name.as_ref(), builtin.version, &None, &None),
        };
        let bindings = &action.relocation.bindings;
        let files = [&action.outputs[..], &action.scrubbed, cwd.as_slice(), stdin.as_slice()];
        let files = files.map(|paths| joined(paths.iter().map(|path| path.as_os_str())));
        let lists =
            [joined(action.args().iter().map(OsString::as_os_str))].into_iter().chain(files);
        let lists: Vec<_> =
            lists.map(|list| Digest::of_bytes(bindings.hide(&list).as_bytes())).collect();
        // gcc spells a system header by its real path if that is shorter.
        let lengths = bindings.folders().map(|(slots, spelled, real)| {
            (slots, spelled == real, real.as_os_str().len().wrapping_sub(spelled.as_os_str().len()))
        });
        let through_links: Vec<_> = lengths.filter(|(_, is_real, _)| !is_real).collect();
        let variable = |(name, value): &(OsString, OsString)| {
            (name.clone(), Digest::of_bytes(bindings.hide(value).as_bytes()))
        };
        Self {
            program: bindings.hide(program),
            version: version.into(),
            arguments: Digest::of(&(lists, through_links, action.caching as u8)),
            variables: own_variables(action).map(variable).collect(),
            inputs: action
                .inputs
                .iter()
                .map(|path| bindings.hide(path.as_ref()))
                .zip(inputs)
                .collect(),
            place,
        }
    }

    /// Why an action that had the key `old` now has this one.
    pub fn change_from(&self, old: &Self) -> Option<Miss> {
        if self.program != old.program {
            Some(Miss::changed("tool changed", short(&self.program)))
        } else if self.version != old.version {
            Some(Miss::changed("tool changed", "warpcc"))
        } else if self.arguments != old.arguments {
            Some(Miss::plain("arguments changed"))
        } else if let Some(name) = difference(&old.variables, &self.variables) {
            Some(Miss::changed("environment changed", name.display()))
        } else if let Some(name) = difference(&old.inputs, &self.inputs) {
            Some(Miss::changed("input changed", format_args!("input {}", short(name))))
        } else if self.place != old.place {
            Some(Miss::plain("working folder changed"))
        } else {
            (self != old).then(|| Miss::plain("arguments changed"))
        }
    }
}

/// The search paths are left to the result, which knows what was sought. A probe may print them.
fn own_variables(action: &Action) -> impl Iterator<Item = &(OsString, OsString)> {
    let all = action.command().into_iter().flat_map(|command| &command.env);
    all.filter(|(name, _)| action.caching == Caching::Probe || !Variable::is_one(name))
}

/// All the words of an action's key.
pub fn command_text(action: &Action) -> Vec<u8> {
    let program = action.command().map(|command| command.program.as_os_str());
    let values = own_variables(action).map(|(_, value)| value).chain(action.args());
    joined(program.into_iter().chain(values.map(OsString::as_os_str))).into_vec()
}
