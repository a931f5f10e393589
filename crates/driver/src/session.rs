//! One run of warpcc: its surroundings, its job engine and its way to the user.

use std::ffi::OsString;
use std::path::Path;

use warpcc_jobs::{Action, Caching, Command, Engine, Failure, Graph, Job, Outcome, Printed};

use crate::{Environment, Error, Result};

/// How GNU's and LLVM's tools are given a response file.
pub const AT_FILE: &[&str] = &["@"];
/// How NVIDIA's are.
pub const OPTIONS_FILE: &[&str] = &["-optf", ""];

/// How the driver reaches the user. The binary does the printing.
pub trait Console {
    fn stdout(&self, bytes: &[u8]) -> Result<()>;
    /// What a tool printed. `colour` allows, and does not force, colour.
    fn diagnostics(&self, bytes: &[u8], colour: bool);
    fn error(&self, error: &Error);
    fn warning(&self, warning: &Error);
    fn note(&self, message: &str);
    fn hint(&self, hint: &str);
    /// The jobs that are running now; none once the work is over.
    fn progress(&self, running: &[String], done: usize, total: usize);
}

pub struct Session<'a> {
    pub environment: &'a Environment,
    pub console: &'a dyn Console,
    pub engine: Engine,
}

/// What a tool said when asked something.
#[derive(Clone, Debug)]
pub struct Answer {
    pub status: i32,
    pub printed: Printed,
}

pub fn command<I: Into<OsString>>(program: &Path, args: impl IntoIterator<Item = I>) -> Command {
    let args = args.into_iter().map(Into::into).collect();
    Command { program: program.to_owned(), args, ..Command::default() }
}

impl Session<'_> {
    /// Asks a tool something. The answer is remembered for as long as all that it rests on holds.
    pub fn ask(&mut self, question: Command) -> Result<Answer> {
        self.ask_expecting(question, &[])
    }

    /// A failure may be the machine's, so it is remembered only if it says one of these.
    pub fn ask_expecting(
        &mut self,
        question: Command,
        refusals: &'static [&'static str],
    ) -> Result<Answer> {
        self.ask_with(question, Caching::Probe, refusals)
    }

    /// Asks about something that no file records, such as the GPUs present.
    pub fn ask_afresh(&mut self, question: Command) -> Result<Answer> {
        self.ask_with(question, Caching::Never, &[])
    }

    fn ask_with(
        &mut self,
        mut question: Command,
        caching: Caching,
        refusals: &'static [&'static str],
    ) -> Result<Answer> {
        question.env.extend(self.environment.calling(&question.program));
        let program = question.program.display().to_string();
        let job = Job { refusals, ..Job::new("probe", Action::Command(question), caching) };
        let graph = Graph { jobs: vec![job] };
        let report = self.engine.run(&graph, &mut |_| {})?.jobs.remove(0);
        match report.outcome {
            Outcome::Failed(Failure::Status(status)) => {
                Ok(Answer { status, printed: report.printed })
            }
            Outcome::Failed(failure) => Err(crate::failure::describe(&program, &failure)),
            _ => Ok(Answer { status: 0, printed: report.printed }),
        }
    }
}
