//! One run of warpcc, which does for the planner all that takes a process or a file.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Instant;

use warpcc_action::{
    Action, ActionResult, Caching, Command, Failure, Graph, Outcome, Program, Site, Warning,
    Warnings,
};
use warpcc_base::{Environment, Error, Result};
use warpcc_engine::Engine;
use warpcc_exec::Settings;
use warpcc_plan::{Answer, Folder, Machine, Memory};
use warpcc_toolkit::shims::{self, Shim};
use warpcc_toolkit::{Toolkit, ptxas_of_release, stand_ins};

use crate::{Console, failure};

pub struct Session<'a> {
    pub environment: &'a Environment,
    pub console: &'a dyn Console,
    pub engine: RefCell<Engine>,
    /// The plan is only to be shown, so it leaves no trace in the cache.
    pub is_preview: bool,
    pub start: Instant,
    /// Dropped after the engine, which may have more to say as it finishes its uploads.
    _warnings: ShownWarnings<'a>,
}

struct ShownWarnings<'a>(Warnings, &'a dyn Console);

impl Drop for ShownWarnings<'_> {
    fn drop(&mut self) {
        for Warning { message, hints } in self.0.take() {
            self.1.warning(&Error { hints, ..Error::new(message) });
        }
    }
}

impl<'a> Session<'a> {
    pub fn new(environment: &'a Environment, console: &'a dyn Console, settings: Settings) -> Self {
        Self {
            environment,
            console,
            _warnings: ShownWarnings(settings.warnings.clone(), console),
            engine: Engine::new(settings).into(),
            is_preview: false,
            start: Instant::now(),
        }
    }

    fn ask_with(
        &self,
        mut question: Command,
        caching: Caching,
        refusals: &'static [&'static str],
    ) -> Result<Answer> {
        question.env.extend(self.environment.calling(&question.program));
        let program = question.program.display().to_string();
        let graph = Graph {
            actions: vec![Action {
                refusals,
                ..Action::new("probe", Program::Command(question), caching)
            }],
        };
        let report = self.engine.borrow_mut().run(&graph, &mut |_| {})?.remove(0);
        match report.outcome {
            Outcome::Failed(Failure::Status(status)) => {
                Ok(Answer { status, printed: report.printed })
            }
            Outcome::Failed(failure) => Err(failure::describe(&program, &failure)),
            _ => Ok(Answer { status: 0, printed: report.printed }),
        }
    }
}

impl Machine for Session<'_> {
    fn ask_expecting(
        &self,
        question: Command,
        refusals: &'static [&'static str],
    ) -> Result<Answer> {
        self.ask_with(question, Caching::Probe, refusals)
    }

    fn ask_afresh(&self, question: Command) -> Result<Answer> {
        self.ask_with(question, Caching::Never, &[])
    }

    fn read(&self, file: &Path) -> Result<Option<Vec<u8>>> {
        Ok(self.engine.borrow_mut().read_scrubbed(file)?)
    }

    fn folder(
        &self,
        folder: Folder,
        toolkit: &Toolkit,
        shim: Option<&Shim>,
    ) -> Result<Option<PathBuf>> {
        let environment = self.environment;
        Ok(Some(match (folder, shim) {
            // A shim folder outlasts the cache.
            (Folder::Standard, Some(shim)) => shim.root(toolkit, environment)?,
            (Folder::Standard, None) => toolkit.standard_root(environment)?,
            (Folder::Clang, _) => toolkit.clang_root(environment)?,
            (Folder::DeviceLink, _) => shims::device_link_root(toolkit, environment)?,
            (Folder::StandInHeaders, _) => return stand_ins::folder(toolkit, environment),
        }))
    }

    fn ptxas_of_release(&self, release: &str) -> Result<PathBuf> {
        ptxas_of_release(release, self.environment, &|line| self.console.note(line))
    }

    fn warn(&self, warning: &Error) {
        self.console.warning(warning);
    }

    fn memory(&self) -> Option<&dyn Memory> {
        self.engine.borrow().cache().map(|_| self as &dyn Memory)
    }
}

impl Memory for Session<'_> {
    fn size(&self) -> u64 {
        self.engine.borrow().cache().map_or(0, |cache| cache.disk.max_size)
    }

    fn cores(&self) -> usize {
        self.engine.borrow().cores()
    }

    fn others_are_running(&self) -> bool {
        self.engine.borrow().others_are_running()
    }

    fn sends_steps_away(&self) -> bool {
        let site = self.engine.borrow().site();
        site == Site::Away || (site == Site::Either && self.others_are_running())
    }

    fn note(&self, name: &str) -> Option<Vec<u8>> {
        self.engine.borrow().cache()?.note(name)
    }

    fn set_note(&self, name: &str, note: &[u8]) {
        if !self.is_preview {
            self.engine.borrow().cache().inspect(|cache| cache.set_note(name, &note));
        }
    }

    fn cached(&self, graph: &Graph) -> Vec<bool> {
        self.engine.borrow().cached(graph)
    }

    fn recall(&self, graph: &Graph) -> Option<Vec<ActionResult>> {
        (!self.is_preview).then(|| self.engine.borrow_mut().recall(graph))?
    }

    fn team_choices(&self) -> Vec<Vec<u8>> {
        let engine = self.engine.borrow();
        let cache = engine.cache().filter(|_| !self.is_preview);
        cache.map(|cache| cache.team_choices()).unwrap_or_default()
    }

    fn set_choices(&self, choices: &[u8]) {
        self.engine.borrow().cache().inspect(|cache| cache.set_choices(choices));
    }

    fn count(&self, name: &str) {
        self.engine.borrow().cache().inspect(|cache| cache.count(name));
    }
}
