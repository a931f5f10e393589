//! The CUDA entries of a `compile_commands.json`, rewritten to leave the build folder alone.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::project::Result;

const MAX_RESPONSE_DEPTH: usize = 16;

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, clap::ValueEnum)]
pub enum Dialect {
    Nvcc,
    Clang,
}

#[derive(Clone, Debug, Hash)]
pub struct Entry {
    pub directory: PathBuf,
    pub file: PathBuf,
    pub dialect: Dialect,
    pub compiler: String,
    /// Without the flags that say where to write.
    pub args: Vec<String>,
    /// `args` with every response file opened.
    expanded: Vec<String>,
}

#[derive(Deserialize)]
struct Record {
    directory: PathBuf,
    file: PathBuf,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

pub fn load(path: &Path, filter: &str) -> Result<Vec<Entry>> {
    let path = if path.is_dir() { path.join("compile_commands.json") } else { path.to_owned() };
    let records: Vec<Record> = serde_json::from_str(&read_text(&path)?)
        .map_err(|error| format!("{}: {error}", path.display()))?;
    let wanted =
        records.into_iter().filter(|record| record.file.to_string_lossy().contains(filter));
    wanted.filter_map(|record| Entry::of(record).transpose()).collect()
}

fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn split(text: &str) -> Result<Vec<String>> {
    Ok(shlex::split(text).ok_or_else(|| format!("unbalanced quotes in: {text}"))?)
}

fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

impl Entry {
    fn of(record: Record) -> Result<Option<Self>> {
        let words = match (record.arguments, record.command) {
            (Some(words), _) => words,
            (None, command) => split(&command.unwrap_or_default())?,
        };
        let is_launcher =
            |word: &String| matches!(program_name(word), "ccache" | "sccache" | "warpcc");
        let mut words = words.into_iter().skip_while(is_launcher);
        let compiler = words.next().unwrap_or_default();
        let dialect = match program_name(&compiler) {
            name if name.contains("nvcc") => Dialect::Nvcc,
            name if name.contains("clang") => Dialect::Clang,
            _ => return Ok(None),
        };
        let (directory, args) = (record.directory, words.collect::<Vec<_>>());
        let file = directory.join(record.file);
        let mut entry = Self { directory, file, dialect, compiler, args, expanded: Vec::new() };
        let expanded = entry.expand(entry.args.clone(), 0)?;
        entry.expanded = entry.without_outputs(&expanded);
        let direct = entry.without_outputs(&entry.args);
        // Response files stay for warpcc to read, unless one of them names an output.
        let is_hidden = entry.expand(direct.clone(), 0)? != entry.expanded;
        entry.args = if is_hidden { entry.expanded.clone() } else { direct };
        Ok(entry.is_cuda().then_some(entry))
    }

    /// The same compile in a copy of its source tree.
    pub fn moved(&self, tree: &Path, copy: &Path) -> Self {
        let [tree, copy] = [tree, copy].map(|folder| format!("{}/", folder.display()));
        let moved = |text: &str| {
            let mut text = format!("{text}/").replace(&tree, &copy);
            text.pop();
            text
        };
        let [directory, file] =
            [&self.directory, &self.file].map(|it| moved(&it.to_string_lossy()).into());
        let args: Vec<String> = self.expanded.iter().map(|arg| moved(arg)).collect();
        Self { directory, file, expanded: args.clone(), args, ..self.clone() }
    }

    fn is_cuda(&self) -> bool {
        let names_cuda = |pair: &[String]| pair[0] == "-x" && matches!(&*pair[1], "cu" | "cuda");
        self.file.extension().is_some_and(|extension| extension == "cu")
            || self.has_any(&["-xcuda", "-x=cu", "--x=cu"])
            || self.expanded.windows(2).any(names_cuda)
    }

    fn has_any(&self, flags: &[&str]) -> bool {
        self.expanded.iter().any(|arg| flags.contains(&arg.as_str()))
    }

    fn expand(&self, args: Vec<String>, depth: usize) -> Result<Vec<String>> {
        if depth > MAX_RESPONSE_DEPTH {
            return Err(format!(
                "the response files of {} include themselves",
                self.file.display()
            )
            .into());
        }
        let (mut rest, mut expanded) = (VecDeque::from(args), Vec::new());
        while let Some(arg) = rest.pop_front() {
            let files = match self.dialect {
                Dialect::Nvcc => value_of(&["--options-file", "-optf"], &arg, &mut rest)
                    .map(|list| list.split(',').map(str::to_owned).collect()),
                Dialect::Clang => arg.strip_prefix('@').map(|file| vec![file.to_owned()]),
            };
            for file in files.iter().flatten() {
                expanded.extend(
                    self.expand(split(&read_text(&self.directory.join(file))?)?, depth + 1)?,
                );
            }
            expanded.extend(files.is_none().then_some(arg));
        }
        Ok(expanded)
    }

    fn without_outputs(&self, args: &[String]) -> Vec<String> {
        let (separate, joined): (&[&str], &[&str]) = match self.dialect {
            Dialect::Nvcc => (
                &[
                    "-o",
                    "--output-file",
                    "-MF",
                    "--dependency-output",
                    "-odir",
                    "--output-directory",
                    "-keep-dir",
                    "--keep-dir",
                ],
                &[],
            ),
            Dialect::Clang => (
                &["-o", "--output", "-MF", "-MJ", "--serialize-diagnostics"],
                &["-o", "-MF", "-MJ", "-save-temps", "--save-temps"],
            ),
        };
        let (mut rest, mut kept) = (VecDeque::from(args.to_vec()), Vec::new());
        while let Some(arg) = rest.pop_front() {
            if arg.starts_with("-X") && !arg.contains('=') {
                kept.extend([arg].into_iter().chain(rest.pop_front()));
            } else if value_of(separate, &arg, &mut rest).is_none()
                && !joined.iter().any(|flag| arg.starts_with(flag))
            {
                kept.push(arg);
            }
        }
        kept
    }

    /// A relative path is relative to the entry's folder; a bare name is looked for on PATH.
    pub fn compiler_path(&self) -> PathBuf {
        match self.compiler.contains('/') {
            true => self.directory.join(&self.compiler),
            false => PathBuf::from(&self.compiler),
        }
    }

    /// Flags that send the object, the depfile and kept files into a folder.
    pub fn outputs_in(&self, dir: &Path) -> Vec<PathBuf> {
        let mut flags = vec!["-o".into(), dir.join("object")];
        if self.has_any(&[
            "-MD",
            "-MMD",
            "--generate-dependencies-with-compile",
            "--generate-nonsystem-dependencies-with-compile",
        ]) {
            flags.extend(["-MF".into(), dir.join("depfile")]);
        }
        if self.dialect == Dialect::Nvcc
            && self.has_any(&["-keep", "--keep", "-save-temps", "--save-temps"])
        {
            flags.extend(["--keep-dir".into(), dir.to_owned()]);
        }
        flags
    }

    /// This entry with a fixed id. nvcc draws one at random for a file with no external
    /// definition, and clang hashes its command line; both reach symbol names.
    pub fn with_pinned_id(&self) -> Self {
        let flag = match self.dialect {
            Dialect::Nvcc => "--frandom-seed=1",
            Dialect::Clang => "-cuid=replay",
        };
        Self { args: [&self.args[..], &[flag.to_owned()]].concat(), ..self.clone() }
    }
}

/// The value of `FLAG VALUE` or `FLAG=VALUE`.
fn value_of(flags: &[&str], arg: &str, rest: &mut VecDeque<String>) -> Option<String> {
    match arg.split_once('=') {
        Some((flag, value)) => flags.contains(&flag).then(|| value.to_owned()),
        None => flags.contains(&arg).then(|| rest.pop_front())?,
    }
}
