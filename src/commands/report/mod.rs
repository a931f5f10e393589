//! `warpcc report`: where the last build's time went, and a binary's bytes.

mod advice;
mod build;
mod critical_path;
mod page;
mod sizes;
mod table;
mod time_trace;
mod timed_compile;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;
use warpcc_driver::{Environment, Error, Result};
use warpcc_fatbin::Format;
use warpcc_history::{Build, Compile};

use self::build::Summary;
use self::sizes::Sizes;
use self::table::{Advice, Cell, Table};
use self::time_trace::Profile;
use crate::output::{self, counted, printable};
use crate::past::Past;
use crate::{device_files, kernel_list, units};

/// Show where the last build's time went, a source's compile time, or a binary's size
#[derive(clap::Args)]
pub struct Report {
    /// A source to compile again under the compiler's time trace, or an object, library or program
    file: Option<PathBuf>,
    /// Report on the build that is this far back in --list
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    build: u32,
    /// List the builds that are remembered for this folder
    #[arg(long, conflicts_with_all = ["file", "build", "json", "html"])]
    list: bool,
    /// The most rows that each table shows as text
    #[arg(long, value_name = "N", default_value_t = 8)]
    top: usize,
    /// Print JSON, with every row
    #[arg(long)]
    json: bool,
    /// Write one self-contained page, with a timeline and a size treemap
    #[arg(long, value_name = "PAGE", num_args = 0..=1, default_missing_value = "warpcc-report.html", conflicts_with = "json")]
    html: Option<PathBuf>,
}

#[derive(Default, Serialize)]
struct Findings {
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Profile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    build: Option<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sizes: Option<Sizes>,
    advice: Vec<Advice>,
}

impl Report {
    pub fn run(self, environment: &Environment) -> Result<ExitCode> {
        let mut out = output::Report::new();
        let past = Past::read(environment)?;
        if self.list {
            list(&past.builds_here()?).print(&mut out, usize::MAX);
            return out.finish().map(|()| ExitCode::SUCCESS);
        }
        let mut findings = Findings::default();
        match &self.file {
            Some(file) if is_binary(file) => {
                findings.sizes = Some(Sizes::of(&kernel_list::read(file)?))
            }
            Some(file) => {
                findings.source = Some(timed_compile::run(past.compiles_of(file)?[0], environment)?)
            }
            None => {}
        }
        // A page has room for the build too.
        let build = match (&self.file, &self.html) {
            (None, _) => Some(self.choose(&past)?),
            (Some(_), Some(_)) => self.choose(&past).ok(),
            (Some(_), None) => None,
        };
        let names = build.map(|build| build::names(build, &environment.cwd)).unwrap_or_default();
        findings.build = build.map(|build| Summary::of(build, &names));
        if let (Some(build), Some(_), None) = (build, &self.html, &findings.sizes) {
            findings.sizes = Some(sizes_of_objects(build));
        }
        findings.advise();

        let subject = self.subject(&findings, build);
        if let Some(path) = &self.html {
            let timeline = build.zip(findings.build.as_ref());
            let data = json!({
                "subject": subject,
                "figures": findings.figures(),
                "advice": findings.advice,
                "timeline": timeline.map(|(build, summary)| page::timeline(build, &names, summary)),
                "templates": findings.sizes.as_ref().map_or(&[][..], |sizes| &sizes.templates),
                "tables": findings.tables(),
            });
            refuse_other_file(path)?;
            output::write_file(&environment.cwd.join(path), page::render(&data).as_bytes())?;
            writeln!(out, "wrote {}", path.display());
        } else if self.json {
            out.json(&findings);
            writeln!(out);
        } else {
            writeln!(out, "{}", printable(&subject));
            let figures =
                findings.figures().into_iter().map(|(name, value)| vec![name.into(), value]);
            output::table(&mut out, "<<", &figures.collect::<Vec<_>>());
            findings.tables().iter().for_each(|table| table.print(&mut out, self.top));
            Advice::print(&findings.advice, &mut out);
        }
        out.finish().map(|()| ExitCode::SUCCESS)
    }

    fn choose<'p>(&self, past: &'p Past) -> Result<&'p Build> {
        let builds = past.builds_here()?;
        builds.get(self.build as usize - 1).copied().ok_or_else(|| {
            Error::new(format!("the history has only {} here", counted(builds.len(), "build")))
        })
    }

    fn subject(&self, findings: &Findings, build: Option<&Build>) -> String {
        let file = self.file.as_ref().map(|file| match &findings.source {
            Some(profile) => format!("{}, in its pass for {}", file.display(), profile.arch),
            None => file.display().to_string(),
        });
        let build = build.zip(findings.build.as_ref()).map(|(build, summary)| {
            let files = counted(summary.files.len(), "file");
            format!("Build of {files} in {}, {}", summary.folder, units::date(build.end()))
        });
        file.into_iter().chain(build).collect::<Vec<_>>().join("; ")
    }
}

impl Findings {
    fn advise(&mut self) {
        self.advice.extend(self.source.iter().flat_map(Profile::advice));
        self.advice.extend(self.build.iter().flat_map(advice::for_build));
        self.advice.extend(self.sizes.iter().flat_map(Sizes::advice));
    }

    fn figures(&self) -> Vec<(&'static str, String)> {
        let mut figures = self.build.as_ref().map(Summary::figures).unwrap_or_default();
        if let Some(sizes) =
            self.sizes.as_ref().filter(|sizes| self.build.is_none() || sizes.size > 0)
        {
            figures.push(("Machine code", units::bytes(sizes.size)));
            figures.push(("Kernels", sizes.kernel_count().to_string()));
        }
        figures
    }

    fn tables(&self) -> Vec<Table> {
        let source = self.source.iter().flat_map(Profile::tables);
        let build = self.build.iter().flat_map(Summary::tables);
        source.chain(build).chain(self.sizes.iter().flat_map(Sizes::tables)).collect()
    }
}

fn is_binary(file: &Path) -> bool {
    device_files::map(file)
        .is_ok_and(|bytes| Format::of(&bytes) != Format::Other || bytes.starts_with(b"PK\x03\x04"))
}

/// `report --html app` reads as if `app` were the subject, and must not cost the user that file.
fn refuse_other_file(page: &Path) -> Result<()> {
    if page.exists() && !page.extension().is_some_and(|it| it == "html" || it == "htm") {
        return Err(Error::new(format!(
            "{} exists, and its name does not end in .html",
            page.display()
        ))
        .hint("to report on that file, put it before --html"));
    }
    Ok(())
}

/// Of those that are still there, and hold machine code.
fn sizes_of_objects(build: &Build) -> Sizes {
    let compiles = build.compiles.iter().filter(|it| it.succeeded && !it.source.is_empty());
    let objects: BTreeSet<_> = compiles.map(Compile::output_path).collect();
    let kernels = objects.iter().filter_map(|object| kernel_list::read(object).ok());
    Sizes::of(&kernels.flatten().collect::<Vec<_>>())
}

fn list(builds: &[&Build]) -> Table {
    let headings = &["build", "ended", "wall", "files", "cached", "folder"];
    Table::of("Builds", headings, (1..).zip(builds), |(number, build)| {
        let folders = build.compiles.iter().map(|compile| compile.folder.clone().into());
        vec![
            Cell::count(number),
            Cell::Text(units::date(build.end())),
            Cell::seconds(units::in_seconds(build.end() - build.start())),
            Cell::count(build.compiles.len()),
            Cell::count(build.compiles.iter().filter(|compile| compile.is_hit()).count()),
            Cell::text(build::common_folder(folders).display()),
        ]
    })
}
