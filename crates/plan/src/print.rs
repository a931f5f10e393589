//! The plan as the compilers print theirs, and as JSON.

use crate::model::Kind;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use warpcc_action::{Action, Caching, WORK};
use warpcc_base::Environment;
use warpcc_base::words::replace;

use crate::lower::lower;
use crate::model::{Plan, Program, Step};
use crate::request::{Dialect, Request};
use crate::shell::{is_plain, quote, quote_if_needed};

/// Writes steps as commands that a shell can run.
pub struct Printer<'a> {
    dialect: Dialect,
    /// clang quotes every word for `-###`, but not for `-v`, whose output CMake searches.
    quotes_all: bool,
    warpcc: &'a Path,
    /// Shown in place of the work folder, which is gone by the time anyone reads the line.
    folder: PathBuf,
}

impl<'a> Printer<'a> {
    pub fn new(request: &Request, environment: &'a Environment) -> Self {
        let folder = match &request.keep {
            Some(folder) if folder.as_os_str().is_empty() => ".".into(),
            Some(folder) => folder.clone(),
            None => environment.temp_dir(),
        };
        let quotes_all = request.show.is_some();
        Self { dialect: request.dialect, quotes_all, warpcc: &environment.exe, folder }
    }

    pub fn line(&self, step: &Step) -> Vec<u8> {
        let words: Vec<OsString> = match &step.program {
            Program::Builtin(_)
                if step.kind == Kind::Dependencies && self.dialect == Dialect::Nvcc =>
            {
                let file = step.output().map(|file| format!(" > {}", file.display()));
                return format!("#$ -- Filter Dependencies --{}\n", file.unwrap_or_default())
                    .into();
            }
            Program::Builtin(builtin) => {
                [self.warpcc.into(), "step".into(), builtin.name.into()].into()
            }
            Program::Tool(program) => vec![program.into()],
        };
        let folder = self.folder.as_os_str().as_encoded_bytes();
        let mut line = if self.dialect == Dialect::Nvcc { b"#$".to_vec() } else { Vec::new() };
        for (index, word) in words.iter().chain(&step.words()).enumerate() {
            let word = replace(word.as_encoded_bytes(), WORK.as_bytes(), folder);
            line.push(b' ');
            line.extend(match self.dialect {
                Dialect::Nvcc => quote_if_needed(&word),
                Dialect::Clang if self.quotes_all || index == 0 => quote(&word),
                Dialect::Clang if is_plain(&word) => word,
                Dialect::Clang => quote(&word),
            });
        }
        line.push(b'\n');
        line
    }
}

pub fn json(plan: &Plan) -> String {
    let deliveries: Vec<Value> = plan
        .deliveries
        .iter()
        .map(
            |delivery| json!({"from": text(&delivery.artifact), "to": text(&delivery.destination)}),
        )
        .collect();
    let graph = lower(plan);
    let jobs = plan.steps.iter().zip(&graph.actions).zip(graph.dependencies()).enumerate();
    let jobs: Vec<Value> =
        jobs.map(|(id, ((step, job), after))| job_json(id, step, job, &after)).collect();
    format!("{:#}\n", json!({"work_folder": WORK, "jobs": jobs, "deliveries": deliveries}))
}

fn job_json(index: usize, step: &Step, job: &Action, after: &[usize]) -> Value {
    let (program, env) = match &job.program {
        warpcc_action::Program::Command(command) => {
            (text(&command.program), command.env.as_slice())
        }
        warpcc_action::Program::Builtin(builtin) => {
            (format!("warpcc step {}", builtin.name), [].as_slice())
        }
    };
    let env: serde_json::Map<String, Value> =
        env.iter().map(|(name, value)| (text(name), text(value).into())).collect();
    json!({
        "id": index,
        "stage": job.stage,
        "source": step.source.as_ref().map(text),
        "arch": step.arch.map(|arch| arch.to_string()),
        "program": program,
        "args": job.args().iter().map(text).collect::<Vec<_>>(),
        "env": env,
        "inputs": job.inputs.iter().map(text).collect::<Vec<_>>(),
        "outputs": job.outputs.iter().map(text).collect::<Vec<_>>(),
        "after": after,
        "cacheable": job.caching != Caching::Never,
    })
}

fn text(word: impl AsRef<OsStr>) -> String {
    word.as_ref().to_string_lossy().into_owned()
}
