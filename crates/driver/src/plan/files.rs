//! The files of a plan. They are recognised by the work folder that we chose, never by position.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use memchr::memmem;
pub use warpcc_jobs::is_work;
use warpcc_jobs::{WORK, is_plain};

use super::{Plan, Role, Step};
use crate::words::{Word, Words, file_name, word};

/// The public flags with which the tools name their main output.
const OUTPUT_FLAGS: [&str; 3] = ["-o", "--output-file", "--create"];

pub fn plain_name(name: &[u8]) -> String {
    // Leaves room for what tools and later steps append, and keeps the extension.
    let name = &name[name.len().saturating_sub(160)..];
    name.iter().map(|&byte| if is_plain(byte) { char::from(byte) } else { '_' }).collect()
}

/// Hands out names in the work folder, each once.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    pub fn of(plan: &Plan) -> Self {
        let outputs = plan.steps.iter().flat_map(|step| &step.job.outputs);
        Self(outputs.map(|path| file_name(path).to_string_lossy().into_owned()).collect())
    }

    pub fn fresh_name(&mut self, wanted: &[u8]) -> String {
        let wanted = plain_name(wanted);
        let mut name = wanted.clone();
        for number in 2.. {
            if self.0.insert(name.clone()) {
                break;
            }
            name = format!("{number}-{wanted}");
        }
        name
    }

    /// A new file named after `like`, with `ending` appended.
    pub fn fresh(&mut self, like: &Path, ending: &str) -> PathBuf {
        let wanted = [file_name(like).as_encoded_bytes(), ending.as_bytes()].concat();
        Path::new(WORK).join(self.fresh_name(&wanted))
    }
}

/// The work files that an argument mentions, wherever in it they stand.
pub fn mentions(arg: &OsStr) -> impl Iterator<Item = PathBuf> {
    let bytes = arg.as_encoded_bytes();
    memmem::find_iter(bytes, WORK).filter_map(move |start| {
        let name = bytes[start + WORK.len()..].strip_prefix(b"/")?;
        let length = name.iter().take_while(|byte| is_plain(**byte)).count();
        (length > 0).then(|| Path::new(WORK).join(word(&name[..length])))
    })
}

/// Fills in inputs, outputs and sources: the first step to mention a work file writes it.
pub fn connect(steps: &mut [Step], user_inputs: &[&Path]) {
    let mut written: Vec<(PathBuf, Option<PathBuf>)> = Vec::new();
    for step in steps {
        let files: Vec<PathBuf> = step.args().iter().flat_map(|arg| mentions(arg)).collect();
        let links = matches!(step.role, Role::DeviceLink | Role::Link);
        // A link may have thousands of inputs, and an archiver names the first of them at once.
        let most = match step.role {
            Role::DeviceLink | Role::Link => 0,
            Role::Assemble | Role::Bundle => usize::MAX,
            _ => 1,
        };
        let named: Vec<&Path> =
            user_inputs.iter().copied().filter(|input| step.names(input)).take(most).collect();
        step.source = named.first().map(|source| source.to_path_buf());
        if step.role == Role::Unknown {
            step.job.inputs = written.iter().map(|(file, _)| file.clone()).collect();
        } else if matches!(step.role, Role::Assemble | Role::Bundle) {
            step.job.inputs = named.iter().map(PathBuf::from).collect();
        }
        for file in files {
            let job = &mut step.job;
            if job.inputs.contains(&file) || job.outputs.contains(&file) {
                continue;
            }
            match written.iter().find(|(earlier, _)| *earlier == file) {
                Some((_, source)) => {
                    step.source = step.source.take().or(source.clone().filter(|_| !links));
                    job.inputs.push(file);
                }
                None => job.outputs.push(file),
            }
        }
        let subject = step.source.as_deref().or(step.output().filter(|_| step.role == Role::Link));
        step.job.subject = subject.map(|path| path.display().to_string()).unwrap_or_default();
        written.extend(step.job.outputs.iter().map(|file| (file.clone(), step.source.clone())));
    }
}

/// `arg` with `new` in place of `old`, where `old` is all of it or follows an `=` inside it.
fn with_file_replaced(arg: &OsStr, old: &Path, new: &Path) -> Option<Vec<u8>> {
    let (arg, old) = (arg.as_encoded_bytes(), old.as_os_str().as_encoded_bytes());
    let start = memmem::find_iter(arg, old).find(|&start| {
        let (before, after) = (&arg[..start], &arg[start + old.len()..]);
        (before.is_empty() && after.is_empty())
            || (before.ends_with(b"=") && matches!(after.first(), None | Some(b',')))
    })?;
    Some([&arg[..start], new.as_os_str().as_encoded_bytes(), &arg[start + old.len()..]].concat())
}

impl Step {
    fn names(&self, file: &Path) -> bool {
        let is_reference = |arg: &OsStr| !arg.begins("-") || arg.begins("--image");
        let args = self.args();
        args.iter().enumerate().any(|(index, arg)| {
            let is_label = index > 0 && args[index - 1] == "-main-file-name";
            !is_label && is_reference(arg) && with_file_replaced(arg, file, file).is_some()
        })
    }

    /// The step's main output file.
    pub fn output(&self) -> Option<&Path> {
        let output = OUTPUT_FLAGS.iter().find_map(|flag| self.args().value(flag))?;
        (output != "-").then(|| Path::new(output))
    }

    pub fn set_output(&mut self, path: &Path) {
        let old = self.output().map(Path::to_owned);
        self.job.outputs.retain(|output| Some(output) != old.as_ref());
        self.job.outputs.push(path.to_owned());
        OUTPUT_FLAGS.iter().any(|flag| self.args_mut().set_value(flag, path));
    }

    /// Makes the step use `new` wherever it used `old`.
    pub fn replace_file(&mut self, old: &Path, new: &Path) {
        for arg in self.args_mut() {
            if let Some(replaced) = with_file_replaced(arg, old, new) {
                *arg = word(&replaced).to_owned();
            }
        }
        let job = &mut self.job;
        for file in job.inputs.iter_mut().chain(&mut job.outputs).chain(&mut job.scrubbed) {
            if file == old {
                new.clone_into(file);
            }
        }
    }
}

/// Moves files that one step writes outside the work folder and a later one reads into it.
/// Returns each new path with the old one.
pub fn take_in_intermediates(steps: &mut [Step], names: &mut Names) -> Vec<(PathBuf, PathBuf)> {
    let mut moved = Vec::new();
    for index in 0..steps.len() {
        let Some(old) = steps[index].output().filter(|path| !is_work(path)) else { continue };
        let old = old.to_owned();
        // Two sources with one base name write the same file; each one's readers follow it.
        let later = &steps[index + 1..];
        let readers = later.iter().take_while(|step| step.output() != Some(&old)).count();
        if !later[..readers].iter().any(|step| step.names(&old)) {
            continue;
        }
        let new = names.fresh(&old, "");
        for step in &mut steps[index..=index + readers] {
            step.replace_file(&old, &new);
        }
        moved.push((new, old));
    }
    moved
}
