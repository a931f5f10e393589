//! Which inherited environment variables a result depends on.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};
use warpcc_action::{Action, Digest, matches_any};
use warpcc_exec::Settings;

/// These differ from call to call and steer no compiler. `PWD` counts as part of the working folder.
#[rustfmt::skip]
const VOLATILE: &[&str] = &[
    "MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKE_TERM*", "CARGO_MAKEFLAGS", "_", "SHLVL", "OLDPWD", "PWD",
    "TMPDIR", "WARPCC_*",
    // A team cache's credentials, which no process image may hold.
    "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AZURE_CLIENT_SECRET", "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_*_TOKEN",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    /// The action ran a program whose habits are unknown.
    pub everything: bool,
    pub path: bool,
    /// What its known programs asked `getenv` for.
    pub asked: BTreeSet<OsString>,
}

impl Scope {
    pub fn include(&mut self, other: &Self) {
        self.everything |= other.everything;
        self.path |= other.path;
        self.asked.extend(other.asked.iter().cloned());
    }
}

/// Sorted by name. Values are hashed, because some are secrets.
pub type Values = Vec<(OsString, u64)>;

pub struct Variables(Vec<Variable>);

struct Variable {
    name: OsString,
    value: u64,
    is_listed: bool,
}

impl Variables {
    pub fn new(settings: &Settings) -> Self {
        let steady = settings.env.iter().filter(|(name, _)| !is_volatile(name));
        let variable = |(name, value): (&OsString, &OsString)| Variable {
            name: name.clone(),
            value: Digest::of_bytes(value.as_bytes()).short(),
            is_listed: matches_any(settings.variables, name),
        };
        Self(steady.map(variable).collect())
    }

    pub fn values(&self, scope: &Scope, action: &Action) -> Values {
        let Some(command) = action.command() else { return Values::new() };
        let matters = |Variable { name, is_listed, .. }: &&Variable| {
            (scope.everything
                || *is_listed
                || scope.asked.contains(name)
                || (scope.path && name == "PATH"))
                && command.env.iter().all(|(replaced, _)| replaced != name)
        };
        self.0
            .iter()
            .filter(matters)
            .map(|variable| (variable.name.clone(), variable.value))
            .collect()
    }
}

pub fn is_volatile(name: &OsStr) -> bool {
    matches_any(VOLATILE, name)
}

/// The first name that is in one list only, or has another value in the other.
pub fn difference<'a, T: PartialEq>(
    old: &'a [(OsString, T)],
    new: &'a [(OsString, T)],
) -> Option<&'a OsStr> {
    if old == new {
        return None;
    }
    let added = new.iter().find(|entry| !old.contains(entry));
    let entry = added.or_else(|| old.iter().find(|entry| !new.contains(entry)));
    entry.map(|(name, _)| name.as_os_str())
}
