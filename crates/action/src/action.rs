//! One command or builtin over named files.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::{Cutoff, Portable, Relocation};

#[derive(Clone, Debug)]
pub struct Action {
    /// The kind of work, for statistics and traces: `ptxas`.
    pub stage: String,
    /// What it is done to: the source file, as the user named it.
    pub subject: String,
    /// Which of the subject's actions of this stage it is: `sm_90`, `host`, or empty.
    pub variant: String,
    pub program: Program,
    /// Files whose contents are part of the cache key.
    pub inputs: Vec<PathBuf>,
    /// Files that the action may write. Those outside [`WORK`](crate::WORK) are removed if it does
    /// not succeed.
    pub outputs: Vec<PathBuf>,
    /// An input that is nearly always as it was last time. The action may start on that value before
    /// the input is written, and its result counts only if the two are the same.
    pub usual_input: Option<PathBuf>,
    pub placement: Placement,
    /// Text outputs that mention the work folder. They are rewritten to say [`WORK`](crate::WORK).
    pub scrubbed: Vec<PathBuf>,
    /// Scrubbed inputs that only this action reads, and that name the real work folder while it runs.
    pub unscrubbed: Vec<PathBuf>,
    /// A work folder in which the program writes one file under a name of its own choosing, and the
    /// output that this file becomes.
    pub renamed: Option<(PathBuf, PathBuf)>,
    /// The output holds the time and size of each file that the action asks about.
    pub records_times: bool,
    /// The output is read by many later builds, cannot be searched, and stands for the files that it was
    /// made of.
    pub is_precompiled_header: bool,
    /// Runs after every earlier action and before every later one.
    pub barrier: bool,
    pub caching: Caching,
    /// A probe that fails is cached only if its standard error has one of these texts.
    pub refusals: &'static [&'static str],
    /// The result may depend on the working folder's path, so that path is part of the key.
    pub located: bool,
    /// A guess at the running time, relative to other actions, until a real one is remembered.
    pub weight: u32,
    /// Changes how the action is run, and never its result or its key.
    pub resumable: Option<Resumable>,
    /// It may run on another machine, which changes neither its result nor its key.
    pub portable: Option<Portable>,
    pub relocation: Relocation,
    pub cutoff: Option<Cutoff>,
}

/// A program that works through its source in order, and so can be saved part-way and resumed.
#[derive(Clone, Debug)]
pub struct Resumable {
    /// Preprocessed text in the work folder, or else the user's source, if the program is gcc.
    pub source: PathBuf,
    /// The positions of the arguments that differ between sources.
    pub names: Vec<usize>,
    /// The program is known only to copy those while it reads headers, so sources can share images.
    pub only_copies_names: bool,
    /// The highest exit status that is the source's fault. After any other, it is run plainly.
    pub last_status: i32,
}

#[derive(Clone, Debug)]
pub enum Program {
    Command(Command),
    Builtin(Builtin),
}

/// Linux takes 128 KB of arguments under any stack limit, and drivers add to theirs.
pub const LONGEST_LINE: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct Command {
    /// A path, or a name to look up in the action's `PATH`.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// Set on top of the inherited environment.
    pub env: Vec<(OsString, OsString)>,
    pub cwd: Option<PathBuf>,
    /// One of the action's inputs, to be its standard input.
    pub stdin: Option<PathBuf>,
    /// The words with which the program takes its arguments from a file, if they are too long for
    /// a command line. The file's path is appended to the last word.
    pub response_file: Option<&'static [&'static str]>,
}

/// A step done in this process. It reads only the action's inputs and writes only its outputs.
#[derive(Clone, Debug)]
pub struct Builtin {
    pub name: &'static str,
    /// Changes whenever what it does may have.
    pub version: &'static str,
    pub args: Vec<OsString>,
    pub run: fn(&[OsString]) -> Result<Printed, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Printed {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    Never,
    /// The program reads nothing that matters beyond its declared inputs.
    Closed,
    /// The program finds files by itself, so it is cached only where its file accesses can be seen.
    Observed,
    /// As `Observed`, for a question put to a tool: quick, outside the budget and the statistics,
    /// and a non-zero status is an answer that does not stop the graph.
    Probe,
}

/// What a program does with a file or a link that already has its output's name. The engine does the
/// same when it publishes that output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Writes into it, so that all of its names lead to the new contents.
    Overwrite,
    /// Takes the name, and leaves the file's other names as they were.
    Replace,
    /// Replaces it only if it leads to at least one byte.
    ReplaceUnlessEmpty,
}

impl Command {
    pub fn new(program: &Path, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self { program: program.to_owned(), args, ..Self::default() }
    }
}

impl Action {
    pub fn new(stage: &str, program: Program, caching: Caching) -> Self {
        Self {
            stage: stage.to_owned(),
            subject: String::new(),
            variant: String::new(),
            program,
            inputs: Vec::new(),
            outputs: Vec::new(),
            usual_input: None,
            placement: Placement::Overwrite,
            scrubbed: Vec::new(),
            unscrubbed: Vec::new(),
            renamed: None,
            records_times: false,
            is_precompiled_header: false,
            barrier: false,
            caching,
            refusals: &[],
            located: true,
            weight: 1,
            resumable: None,
            portable: None,
            relocation: Relocation::default(),
            cutoff: None,
        }
    }

    pub fn args(&self) -> &[OsString] {
        match &self.program {
            Program::Command(command) => &command.args,
            Program::Builtin(builtin) => &builtin.args,
        }
    }

    pub fn command(&self) -> Option<&Command> {
        match &self.program {
            Program::Command(command) => Some(command),
            Program::Builtin(_) => None,
        }
    }

    /// A variable as the program will see it, if it inherits this value.
    pub fn variable<'a>(
        &'a self,
        name: &str,
        inherited: Option<&'a OsString>,
    ) -> Option<&'a OsStr> {
        let own = self.command()?.env.iter().rfind(|(own, _)| own == name).map(|(_, value)| value);
        own.or(inherited).map(OsString::as_os_str)
    }

    /// False if a first attempt uses up the action's input.
    pub fn can_run_twice(&self) -> bool {
        !self.outputs.iter().any(|output| self.inputs.contains(output))
    }

    pub fn is_cacheable(&self) -> bool {
        self.caching != Caching::Never
    }
}
