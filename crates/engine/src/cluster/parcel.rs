//! All that one action takes with it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use warpcc_action::{Action, Caching, Contents, Digest, Guess, encode, is_work, matches_any};
use warpcc_cache::{Stamp, is_idly_asked, is_volatile};
use warpcc_exec::Settings;
use warpcc_exec::publish::is_sole_name;
use warpcc_exec::sys::procfs::OWN_PROGRAM;
use warpcc_remote::grpc::{self, Blob, Request, Source, Tree};

use super::guesses::{Scout, named_files};
use super::job::{self, JOB, Job, PROGRAM, REPORT, ROOT};
use super::setback::Setback;
use super::view::View;

/// Read without `getenv`, or in spite of being volatile.
const ALWAYS_SENT: &[&str] = &["PWD", "TZ", "TZDIR"];

pub struct Parcel<'a> {
    pub action: &'a Action,
    pub settings: &'a Settings,
    pub view: View<'a>,
    /// Those of the inherited variables that are sent.
    pub variables: BTreeMap<OsString, OsString>,
    scout: Scout<'a>,
    program: PathBuf,
    timed: Vec<PathBuf>,
}

/// Whether a variable that an action asks for may change its result.
pub fn matters(name: &OsStr) -> bool {
    !is_idly_asked(name) && !is_volatile(name)
}

impl<'a> Parcel<'a> {
    /// With what the action declares.
    pub fn new(action: &'a Action, scout: Scout<'a>) -> Result<Self, Setback> {
        let (settings, command) = (&scout.workspace.settings, scout.command);
        let name = command.program.file_name().unwrap_or_default();
        let is_searched = command.program == Path::new(name);
        let uses_path = is_searched || !matches_any(settings.compilers, name);
        let mut parcel = Self {
            action,
            settings,
            view: View::new(scout.notes, scout.stopper),
            variables: BTreeMap::new(),
            scout,
            program: settings.cwd.join(&command.program),
            timed: Vec::new(),
        };
        parcel.add_variables(|name| {
            matches_any(settings.variables, name)
                || matches_any(ALWAYS_SENT, name)
                || (uses_path && name == "PATH")
        });
        let inherited = |name: &str| settings.env.get(OsStr::new(name));
        if is_searched {
            let own = command.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, value)| value);
            let folders = own.or(inherited("PATH")).into_iter().flat_map(std::env::split_paths);
            let mut places = folders.map(|folder| settings.cwd.join(folder).join(name));
            let runs =
                |it: &PathBuf| it.is_file() && rustix::fs::access(it, Access::EXEC_OK).is_ok();
            parcel.program = places.find(runs).unwrap_or(parcel.program);
        }
        parcel.add_program(&parcel.program.clone())?;
        let zone = inherited("TZ").map_or("/etc/localtime".into(), |zone| {
            let folder = inherited("TZDIR").map_or("/usr/share/zoneinfo".as_ref(), Path::new);
            folder.join(zone.to_string_lossy().trim_start_matches(':'))
        });
        let zone = Some(&*zone).filter(|_| action.caching != Caching::Observed);
        let declared = action.inputs.iter().filter(|input| !is_work(input)).map(PathBuf::as_path);
        for path in
            declared.chain([&*settings.cwd]).chain(inherited("PWD").map(Path::new)).chain(zone)
        {
            parcel.view.add(&settings.cwd.join(path));
        }
        for output in action.outputs.iter().filter(|output| !is_work(output)) {
            let path = settings.cwd.join(output);
            if !is_sole_name(&path) {
                return Err(Setback::stays("an output is a link or a device"));
            }
            parcel.view.add(&path.with_file_name(""));
        }
        Ok(parcel)
    }

    fn add_variables(&mut self, is_wanted: impl Fn(&OsStr) -> bool) {
        let is_replaced = |name| self.scout.command.env.iter().any(|(own, _)| own == name);
        let wanted = self.settings.env.iter().filter(|(it, _)| is_wanted(it) && !is_replaced(*it));
        self.variables.extend(wanted.map(|(name, value)| (name.clone(), value.clone())));
    }

    fn add_program(&mut self, program: &Path) -> Result<(), Setback> {
        self.view.add(program);
        let loader = self.view.loader(program, self.settings.known_programs)?;
        loader.iter().for_each(|loader| self.view.add(loader));
        Ok(())
    }

    /// Says whether they brought anything new. With `afresh`, none is taken from an earlier compile.
    pub fn add_guesses(&mut self, guesses: &[Guess], afresh: bool) -> Result<bool, Setback> {
        let (cwd, before) = (&self.settings.cwd, (self.view.len(), self.variables.len()));
        for guess in guesses {
            let findings = match guess {
                Guess::Tool(args) => self.scout.remembered(args, self.tool(), afresh),
                Guess::Run(args) => self.scout.shared(args),
                Guess::Words(words) => {
                    let paths = words.iter().map(|word| cwd.join(word));
                    paths.filter(|path| path.is_file()).for_each(|path| self.view.add(&path));
                    continue;
                }
                Guess::Named => {
                    self.add_named_files()?;
                    continue;
                }
            };
            self.add_variables(|name| matters(name) && findings.variables.contains(name));
            for (path, was_run) in &findings.paths {
                match cwd.join(path) {
                    path if *was_run && path.is_file() => self.add_program(&path)?,
                    path => self.view.add(&path),
                }
            }
        }
        Ok(before != (self.view.len(), self.variables.len()))
    }

    fn tool(&self) -> Digest {
        let stamp = File::open(&self.program).ok().and_then(Stamp::of);
        let listed = |(name, _): &(&OsString, _)| matches_any(self.settings.variables, name);
        let variables: Vec<_> = self.variables.iter().filter(listed).collect();
        Digest::of(&(self.program.as_os_str(), stamp, &self.scout.command.env, variables))
    }

    fn add_named_files(&mut self) -> Result<(), Setback> {
        for input in &self.action.inputs {
            for name in named_files(&self.read(input)?.unwrap_or_default()) {
                let path = self.settings.cwd.join(name);
                self.view.add(&path);
                self.timed.extend(self.action.records_times.then_some(path));
            }
        }
        Ok(())
    }

    fn read(&self, input: &Path) -> Result<Option<Vec<u8>>, Setback> {
        let path = self.scout.workspace.locate(input);
        let contents = path.map_or(Ok(None), |path| Contents::open(&path));
        contents.and_then(|it| it.map(Contents::into_bytes).transpose()).map_err(Setback::stays)
    }

    pub fn request(&self, platform: &BTreeSet<(String, String)>) -> Result<Request, Setback> {
        let mut tree = Tree::default();
        tree.folder(ROOT.as_ref()).map(|root| self.view.fill(root)).transpose()?;
        tree.add_file(PROGRAM.as_ref(), self.own_program()?, true);
        tree.add_file(JOB.as_ref(), Blob::of(encode(&self.job()?)), false);
        for (index, input) in self.action.inputs.iter().enumerate().filter(|(_, it)| is_work(it)) {
            if let Some(bytes) = self.read(input)? {
                let blob = Blob::of(job::pack(&bytes).map_err(Setback::stays)?);
                tree.add_file(job::input_name(index).as_ref(), blob, false);
            }
        }
        let outputs = (0..self.action.outputs.len()).map(job::output_name);
        let command = grpc::Command {
            words: vec![format!("./{PROGRAM}"), "cluster".into(), "work".into()],
            outputs: outputs.chain([REPORT.into()]).collect(),
            platform: platform.clone(),
        };
        Ok(Request::new(command, tree))
    }

    fn own_program(&self) -> Result<Blob, Setback> {
        let Scout { notes, stopper, .. } = self.scout;
        let stamp = File::open(OWN_PROGRAM).ok().and_then(Stamp::of);
        let digest = stamp.and_then(|it| notes.digest(OWN_PROGRAM.as_ref(), &it, stopper).ok());
        let digest = digest.ok_or_else(|| Setback::stays("warpcc cannot read itself"))?;
        Ok(Blob { digest, source: Source::File(OWN_PROGRAM.into()) })
    }

    fn job(&self) -> Result<Job, Setback> {
        let (action, command) = (self.action, self.scout.command);
        let names = |paths: &[PathBuf]| paths.iter().map(OsString::from).collect();
        Ok(Job {
            program: command.program.clone().into(),
            args: command.args.clone(),
            env: command.env.clone(),
            inherited: self.variables.clone().into_iter().collect(),
            cwd: self.settings.cwd.clone().into(),
            starts_in: command.cwd.clone().map(OsString::from),
            stdin: command.stdin.clone().map(OsString::from),
            inputs: names(&action.inputs),
            outputs: names(&action.outputs),
            scrubbed: names(&action.scrubbed),
            unscrubbed: names(&action.unscrubbed),
            renamed: action.renamed.clone().map(|(folder, output)| (folder.into(), output.into())),
            links: self.view.links(),
            times: self.view.times(&self.timed)?,
            records_times: action.records_times,
            minds_clock: action.caching == Caching::Observed,
        })
    }
}
