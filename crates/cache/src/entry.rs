//! What an action wrote and printed, and which checkouts and search paths that holds for.

use std::ffi::OsString;
use std::path::{Component, Path};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpcc_action::{
    Action, ActionResult, Bindings, CacheResult, Digest, Failure, Format, Miss, Outcome, Printed,
    is_work,
};

use crate::blob::Blob;
use crate::search_paths::{Search, Searcher, Variable};
use crate::text::Text;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The name of the action's key.
    pub name: Digest,
    /// The files that the action wrote.
    pub outputs: Vec<(OsString, Blob)>,
    /// Those of them that are the same in other checkouts, but for names.
    pub texts: Vec<(OsString, Text)>,
    pub time: Duration,
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The values in those messages.
    pub said: Bindings,
    /// It holds only where the bindings have these values.
    pub tied: Bindings,
    pub searches: Vec<Search>,
}

impl Entry {
    /// Whether the action could have left it. An entry from the team may say anything.
    pub fn could_be_of(&self, action: &Action) -> bool {
        let is_own = |path: &Path| {
            let stays_inside = path.components().all(|part| part != Component::ParentDir);
            action.outputs.iter().any(|output| output == path) || (is_work(path) && stays_inside)
        };
        self.outputs.iter().all(|(path, _)| is_own(path.as_ref()))
            && self.result().is_result_of(action)
    }

    pub fn result(&self) -> ActionResult {
        let outcome = match self.status {
            0 => Outcome::Succeeded,
            status => Outcome::Failed(Failure::Status(status)),
        };
        let printed = Printed { stdout: self.stdout.clone(), stderr: self.stderr.clone() };
        ActionResult {
            printed,
            cache: CacheResult::Hit,
            saved: self.time,
            ..ActionResult::new(outcome)
        }
    }

    pub fn output(&self, path: &Path) -> Option<(Blob, Option<&Text>)> {
        let (_, blob) = self.outputs.iter().find(|(own, _)| own == path)?;
        Some((*blob, self.texts.iter().find(|(own, _)| own == path).map(|(_, text)| text)))
    }

    pub fn set_messages(&mut self, printed: &Printed, bindings: &Bindings) {
        (self.stdout, self.stderr) = (printed.stdout.clone(), printed.stderr.clone());
        let both = [&self.stdout[..], b"\n", &self.stderr].concat();
        let (text, tied) = Text::of(&both, Format::Words, bindings);
        (self.said, self.tied) = (text.bound, bindings.only(tied | self.tied.slots()));
    }

    /// Whether it serves the action here. If so, its messages get the names of this checkout.
    pub fn fit<'a>(
        &mut self,
        action: &Action,
        searcher: impl Fn(Variable) -> Searcher<'a>,
    ) -> Result<(), Miss> {
        let bindings = &*action.relocation.bindings;
        self.check_ties(action)?;
        if let Some(search) = self.searches.iter().find(|it| !searcher(it.variable).agrees_with(it))
        {
            return Err(Miss::changed("environment changed", search.variable.name()));
        }
        let held =
            self.texts.iter().fold(self.said.slots(), |all, (_, text)| all | text.bound.slots());
        if held & !bindings.slots() != 0 {
            return Err(Miss::plain("arguments changed"));
        }
        if self.said.differences(bindings) != 0 {
            for message in [&mut self.stdout, &mut self.stderr] {
                *message = self.said.translate(message, Format::Words, bindings);
            }
            self.said = bindings.only(self.said.slots());
        }
        Ok(())
    }

    pub fn check_ties(&self, action: &Action) -> Result<(), Miss> {
        let (relocation, slots) =
            (&action.relocation, self.tied.differences(&action.relocation.bindings));
        let slot = slots.trailing_zeros() as usize;
        let reason = match relocation.remedy {
            _ if slots == 0 => return Ok(()),
            _ if slots & Bindings::FOLDERS == 0 => {
                "the result at hand holds the module id of another path".into()
            }
            remedy => {
                let (there, here) =
                    (self.tied.get(slot).display(), relocation.bindings.get(slot).display());
                let remedy = remedy.map(|flag| format!("; {flag}={here}=. would leave that out"));
                format!(
                    "the result at hand depends on the path {there}{}",
                    remedy.unwrap_or_default()
                )
            }
        };
        Err(Miss { kind: Miss::TIED, reason })
    }
}
