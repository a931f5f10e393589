//! `warpcc kernels`: what each kernel takes of a GPU, and what changed.

mod changes;
mod code;
mod listing;
mod occupancy;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use warpcc_driver::compatibility::parse_gpu;
use warpcc_driver::{Environment, Error, Result, history};
use warpcc_fatbin::{Arch, Form};

use self::changes::{Change, Figure, Limit};
use self::occupancy::Launch;
use crate::kernel_list::{self, Kernel};
use crate::output::{Report, counted, printable, temporary_file};
use crate::past::Past;

/// List each kernel's registers, spills, stack, shared memory, size and occupancy limit
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("code").requires("show").conflicts_with_all(["json", "fail_on_spill", "max_growth"]))]
pub struct Kernels {
    /// An object, library, program, wheel, fatbin or cubin
    file: PathBuf,
    /// Show only what differs from this older build; `previous` is the last one of this object
    #[arg(long, value_name = "OLD")]
    against: Option<PathBuf>,
    /// Only kernels with this text in their readable name
    #[arg(long, value_name = "NAME")]
    show: Option<String>,
    /// Print that kernel's PTX, or with --against, its diff
    #[arg(long, group = "code")]
    ptx: bool,
    /// Print that kernel's machine code, or with --against, its diff
    #[arg(long, group = "code")]
    sass: bool,
    /// Only code for these archs, such as sm_90 or H100
    #[arg(long, value_delimiter = ',')]
    arch: Vec<String>,
    /// Put the largest first
    #[arg(long, value_name = "FIGURE")]
    sort: Option<Figure>,
    #[command(flatten)]
    launch: Launch,
    /// Fail if a kernel spills, or with --against, spills more than it did
    #[arg(long)]
    fail_on_spill: bool,
    /// Fail if a kernel grew by more than this: registers=8, size=5%, or 10% for every figure
    #[arg(long, value_name = "LIMIT", value_delimiter = ',', value_parser = Limit::parse, requires = "against")]
    max_growth: Vec<Limit>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Kernels {
    pub fn run(self, environment: &Environment) -> Result<ExitCode> {
        let archs = self.arch.iter().map(|name| parse_gpu(name)).collect::<Result<Vec<_>>>()?;
        let keeps = |arch: Arch| archs.is_empty() || archs.contains(&Arch::new(arch.number));
        let wants_previous =
            self.against.as_deref().is_some_and(|old| old.as_os_str() == "previous");
        let previous = wants_previous.then(|| self.previous(environment)).transpose()?;
        let old = previous.as_ref().map(NamedTempFile::path).or(self.against.as_deref());
        let mut out = Report::new();
        let failures = match self.show.as_deref().filter(|_| self.ptx || self.sass) {
            Some(part) => {
                let form = if self.ptx { Form::Ptx } else { Form::Cubin };
                let question = code::Question { part, form, keeps: &keeps, environment };
                match old {
                    Some(old) => question.diff(&mut out, old, &self.file)?,
                    None => question.show(&mut out, &self.file)?,
                }
                Vec::new()
            }
            None => self.list(&mut out, old, &keeps)?,
        };
        out.finish()?;
        if failures.is_empty() {
            return Ok(ExitCode::SUCCESS);
        }
        let lines: String = failures.iter().map(|it| format!("\n  {}", printable(it))).collect();
        Err(Error::new(format!("{} failed:{lines}", counted(failures.len(), "check"))))
    }

    fn previous(&self, environment: &Environment) -> Result<NamedTempFile> {
        let past = Past::read(environment)?;
        let object =
            history::previous_object(past.compiles_of(&self.file)?[0], &self.file, environment)?;
        temporary_file(&object, &environment.temp_dir())
    }

    /// Returns what the limits found.
    fn list(
        &self,
        out: &mut Report,
        old_file: Option<&Path>,
        keeps: &dyn Fn(Arch) -> bool,
    ) -> Result<Vec<String>> {
        let mut new = kernel_list::read(&self.file)?;
        let mut old = old_file.map(kernel_list::read).transpose()?.unwrap_or_default();
        if !new.is_empty() && !new.iter().any(|kernel| keeps(kernel.arch)) {
            let mut held: Vec<_> = new.iter().map(|kernel| kernel.arch.to_string()).collect();
            held.dedup();
            let (file, asked) = (self.file.display(), self.arch.join(", "));
            return Err(Error::new(format!("{file} has no kernel for {asked}"))
                .hint(format!("it has {}", held.join(", "))));
        }
        let is_named = |it: &Kernel| {
            self.show.as_ref().is_none_or(|part| code::matches(part, &it.signature, &it.symbol))
        };
        for kernels in [&mut old, &mut new] {
            kernels.retain(|kernel| keeps(kernel.arch) && is_named(kernel));
        }
        if let Some(part) = self.show.as_ref().filter(|_| old.is_empty() && new.is_empty()) {
            return Err(code::no_such_kernel(part, &self.file));
        }

        let shares_arch = new.iter().any(|new| old.iter().any(|old| old.arch == new.arch));
        let checks_growth = !self.max_growth.is_empty();
        if (self.fail_on_spill && new.is_empty()) || (checks_growth && !shares_arch) {
            let why = if new.is_empty() { "no kernel" } else { "none of the old file's archs" };
            return Err(Error::new(format!("nothing to check: {} has {why}", self.file.display())));
        }

        let mut rows = changes::between(&old, &new);
        if let Some(figure) = self.sort {
            rows.sort_by_key(|row| (row.kernel().arch, Reverse(figure.of(row.kernel()))));
        }
        let failures: Vec<_> = rows.iter().flat_map(|row| self.failures(*row)).collect();
        let unchanged = new.len() - rows.iter().filter(|row| row.sides().1.is_some()).count();
        let compares = old_file.is_some();
        if self.json && compares {
            let changes = rows.iter().map(|row| {
                let (old, new) = row.sides();
                let [old, new] = [old, new].map(|side| side.map(|it| self.to_json(it)));
                json!({ "change": row.word(), "old": old, "new": new })
            });
            let changes: Vec<_> = changes.collect();
            out.json(&json!({ "changes": changes, "unchanged": unchanged, "failures": failures }));
            writeln!(out);
        } else if self.json {
            let kernels: Vec<_> = rows.iter().map(|row| self.to_json(row.kernel())).collect();
            out.json(&json!({ "kernels": kernels, "failures": failures }));
            writeln!(out);
        } else {
            listing::print(out, &rows, compares, self.launch);
            if compares {
                writeln!(out, "{} unchanged", counted(unchanged, "kernel"));
            } else if rows.is_empty() {
                writeln!(out, "no kernels");
            }
        }
        Ok(failures)
    }

    fn failures(&self, row: Change<'_>) -> Vec<String> {
        let spill = changes::new_spill(row).filter(|_| self.fail_on_spill);
        let growth = self.max_growth.iter().flat_map(|limit| limit.breaches(row));
        let Kernel { name, arch, .. } = row.kernel();
        spill.into_iter().chain(growth).map(|what| format!("{name} ({arch}): {what}")).collect()
    }

    fn to_json(&self, kernel: &Kernel) -> Value {
        let mut value = json!(kernel);
        value["occupancy"] = json!(self.launch.occupancy(kernel));
        value
    }
}
