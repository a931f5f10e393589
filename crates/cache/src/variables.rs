//! Which inherited environment variables a result depends on.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};
use warpcc_action::{Action, Digest, matches_any};
use warpcc_exec::Settings;

use crate::search_paths;

/// These differ from call to call and steer no compiler. `PWD` counts as part of the working folder.
#[rustfmt::skip]
const VOLATILE: &[&str] = &[
    "MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKE_TERM*", "CARGO_MAKEFLAGS", "_", "SHLVL", "OLDPWD", "PWD",
    "TMPDIR", "WARPCC_*",
    // A team cache's credentials, which no process image may hold.
    "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AZURE_CLIENT_SECRET", "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_*_TOKEN",
];

/// These choose the language of messages.
const LOCALE: &[&str] = &["LANG", "LANGUAGE", "LC_*", "LOCPATH", "NLSPATH", "OUTPUT_CHARSET"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    /// The action ran a program whose habits are unknown.
    pub everything: bool,
    /// It may print the search paths, so they count by their text.
    pub paths: bool,
    /// It had something to translate.
    pub locale: bool,
    /// What its known programs asked `getenv` for.
    pub asked: BTreeSet<OsString>,
}

impl Scope {
    pub fn include(&mut self, other: &Self) {
        self.everything |= other.everything;
        self.paths |= other.paths;
        self.locale |= other.locale;
        self.asked.extend(other.asked.iter().cloned());
    }
}

/// Sorted by name. Values are hashed, because some are secrets.
pub type Values = Vec<(OsString, u64)>;

pub struct Variables(Vec<Variable>);

struct Variable {
    name: OsString,
    value: OsString,
    is_listed: bool,
}

impl Variables {
    pub fn new(settings: &Settings) -> Self {
        let steady = settings.env.iter().filter(|(name, _)| !is_volatile(name));
        let variable = |(name, value): (&OsString, &OsString)| Variable {
            name: name.clone(),
            value: value.clone(),
            is_listed: matches_any(settings.variables, name),
        };
        Self(steady.map(variable).collect())
    }

    /// As the action's program will see it.
    pub fn get<'a>(&'a self, action: &'a Action, name: &str) -> Option<&'a OsStr> {
        action.variable(name, self.0.iter().find(|it| it.name == name).map(|it| &it.value))
    }

    pub fn values(&self, scope: &Scope, action: &Action) -> Values {
        let Some(command) = action.command() else { return Values::new() };
        let counts = |Variable { name, is_listed, .. }: &Variable| match name {
            _ if search_paths::Variable::is_one(name) => scope.paths,
            _ if !*is_listed && !scope.asked.contains(name) => false,
            _ => scope.locale || !matches_any(LOCALE, name),
        };
        let matters = |variable: &&Variable| {
            (scope.everything || counts(variable))
                && command.env.iter().all(|(replaced, _)| *replaced != variable.name)
        };
        let value = |Variable { name, value, .. }: &Variable| {
            let hidden = action.relocation.bindings.hide(value);
            (name.clone(), Digest::of_bytes(hidden.as_bytes()).short())
        };
        self.0.iter().filter(matters).map(value).collect()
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
