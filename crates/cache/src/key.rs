//! The part of an action's identity that is known before it runs.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use warpcc_action::{Action, Digest, Miss, Program};

use crate::files::short;
use crate::variables::difference;

/// Kept in parts, so that a miss can say which one changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    program: OsString,
    /// For a builtin, the digest of the running program.
    own_program: Option<Digest>,
    arguments: Digest,
    variables: Vec<(OsString, Digest)>,
    /// `None` for an input that does not exist.
    inputs: Vec<(OsString, Option<Digest>)>,
    place: Option<Digest>,
}

impl Key {
    pub fn new(
        action: &Action,
        inputs: Vec<Option<Digest>>,
        own_program: Option<Digest>,
        place: Digest,
    ) -> Self {
        let (program, variables, cwd, stdin) = match &action.program {
            Program::Command(command) => {
                (command.program.as_os_str(), &command.env[..], &command.cwd, &command.stdin)
            }
            Program::Builtin(builtin) => (builtin.name.as_ref(), &[][..], &None, &None),
        };
        let files = [&action.outputs[..], &action.scrubbed, cwd.as_slice(), stdin.as_slice()]
            .map(|paths| paths.iter().map(|path| path.as_os_str()).collect::<Vec<_>>());
        Self {
            program: program.into(),
            own_program,
            arguments: Digest::of(&(action.args(), files, action.caching as u8)),
            variables: variables
                .iter()
                .map(|(name, value)| (name.clone(), Digest::of(value)))
                .collect(),
            inputs: action.inputs.iter().map(OsString::from).zip(inputs).collect(),
            place: action.located.then_some(place),
        }
    }

    /// Why an action that had the key `old` now has this one.
    pub fn change_from(&self, old: &Self) -> Option<Miss> {
        if self.program != old.program {
            Some(Miss::changed("tool changed", short(&self.program)))
        } else if self.own_program != old.own_program {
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
