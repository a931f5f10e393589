//! `warpcc check`: will it run on that GPU, under that driver?

mod matrix;
mod objects;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use warpcc_driver::compatibility::{Driver, GENERATIONS, Machine, Outcome, Verdict, parse_gpu};
use warpcc_driver::{Environment, Error, Result};

use self::objects::{Finding, Objects};
use crate::console;
use crate::output::{Report, counted, table};

/// How many runs of module numbers one line shows. JSON has them all.
const MOST_RUNS: usize = 8;

/// Say whether a driver would load machine code, compile PTX, or fail
#[derive(clap::Args)]
pub struct Check {
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The GPUs to check, such as sm_90, 9.0 or H100; without any, show every generation
    #[arg(long, value_delimiter = ',')]
    gpu: Vec<String>,
    /// The drivers to check: CUDA versions such as 12.8, or driver versions such as 570.86
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    driver: Vec<String>,
    /// Add a support matrix's GPUs and drivers: datacenter, geforce, or one in warpcc-support.toml
    #[arg(long, value_name = "NAME")]
    matrix: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The answer for one GPU.
struct Answer<'s> {
    machine: Machine,
    findings: Vec<Finding<'s>>,
    oldest_driver: Option<Driver>,
}

impl Check {
    pub fn run(self, environment: &Environment) -> Result<ExitCode> {
        let named = self.matrix.as_ref().map(|name| matrix::named(name, &environment.cwd));
        let named = named.transpose()?.unwrap_or_default();
        let drivers = named.drivers.iter().chain(&self.driver).map(|it| Driver::parse(it));
        let drivers = drivers.collect::<Result<BTreeSet<_>>>()?;
        let mut gpus = Vec::new();
        for name in named.gpus.iter().chain(&self.gpu) {
            gpus.extend(Some(parse_gpu(name)?).filter(|gpu| !gpus.contains(gpu)));
        }
        let is_overview = gpus.is_empty();
        if is_overview {
            gpus.extend(GENERATIONS.iter().map(|generation| generation.arch));
        }
        let objects = Objects::of(&self.files, &gpus)?;
        let is_grid = drivers.len() > 1 || self.matrix.is_some();
        let mut columns: Vec<_> = drivers.iter().copied().map(Some).collect();
        columns.extend(drivers.is_empty().then_some(None));
        let mut answers = Vec::new();
        for &gpu in &gpus {
            let machines = columns.iter().map(|&driver| Machine { gpu, driver });
            // No user has a driver that predates their GPU, but some driver must know it.
            let is_supported = machines.clone().any(|machine| machine.exists());
            let machines = machines.filter(|machine| machine.exists() || !is_supported);
            answers.extend(machines.map(|machine| Answer::new(&objects, machine)));
        }
        let mut out = Report::new();
        if self.json {
            out.json(&json!({ "gpus": answers.iter().map(Answer::to_json).collect::<Vec<_>>() }));
            writeln!(out);
        } else if is_grid {
            print_grid(&mut out, &answers, &columns);
        } else if is_overview {
            print_overview(&mut out, &answers);
        } else {
            answers.iter().for_each(|answer| answer.print(&mut out));
        }
        out.finish()?;
        for driver in drivers.iter().filter(|driver| driver.is_beyond_table()) {
            console::warning(&Error::new(format!(
                "driver {driver} is newer than {}, the last that warpcc knows, so its highest PTX \
                 version and the GPUs that it added or dropped are unknown",
                Driver::newest_known()
            )));
        }
        let failed: Vec<_> = answers.iter().filter(|it| it.worst() == Outcome::Fails).collect();
        if is_overview || failed.is_empty() {
            return Ok(ExitCode::SUCCESS);
        }
        Err(failure(&failed))
    }
}

impl<'s> Answer<'s> {
    fn new(objects: &'s Objects, machine: Machine) -> Self {
        let passes =
            |machine| objects.judge(machine).iter().all(|it| it.verdict.outcome != Outcome::Fails);
        Self {
            machine,
            findings: objects.judge(machine),
            oldest_driver: Machine::oldest_driver(machine.gpu, passes),
        }
    }

    fn worst(&self) -> Outcome {
        self.findings.iter().map(|it| it.verdict.outcome).max().unwrap_or(Outcome::Unknown)
    }

    fn count(&self, outcome: Outcome) -> usize {
        let findings = self.findings.iter().filter(|it| it.verdict.outcome == outcome);
        findings.map(|it| it.modules.len()).sum()
    }

    /// `machine code`, or where modules differ `machine code (12), fails (1)`.
    fn summary(&self) -> String {
        let outcomes: BTreeSet<_> = self.findings.iter().map(|it| it.verdict.outcome).collect();
        if outcomes.len() == 1 {
            return label(self.worst()).to_owned();
        }
        let parts = outcomes.iter().map(|it| format!("{} ({})", label(*it), self.count(*it)));
        parts.collect::<Vec<_>>().join(", ")
    }

    fn machine_name(&self) -> String {
        let Machine { gpu, driver } = self.machine;
        driver.map_or(gpu.to_string(), |driver| format!("{gpu} with driver {driver}"))
    }

    fn print(&self, out: &mut Report) {
        writeln!(out, "{}: {}", self.machine_name(), self.summary());
        for unit in self.findings.chunk_by(|a, b| a.location == b.location) {
            writeln!(out, "  {}", unit[0].location);
            let mut lines: BTreeMap<&Verdict, BTreeSet<usize>> = BTreeMap::new();
            for finding in unit {
                lines.entry(&finding.verdict).or_default().extend(finding.modules);
            }
            for (verdict, modules) in lines {
                let (outcome, reason) = (label(verdict.outcome), &verdict.reason);
                writeln!(out, "    {}: {outcome}: {reason}", name_modules(&modules));
            }
        }
        if let (None, Some(oldest)) = (self.machine.driver, self.oldest_driver) {
            writeln!(out, "  oldest driver: {oldest}");
        }
    }

    fn to_json(&self) -> serde_json::Value {
        let findings = self.findings.iter().map(|finding| {
            let Verdict { outcome, reason, hint } = &finding.verdict;
            let Finding { location, modules, .. } = finding;
            json!({ "location": location, "modules": modules, "outcome": label(*outcome), "reason": reason, "hint": hint })
        });
        json!({
            "gpu": self.machine.gpu.to_string(),
            "driver": self.machine.driver.map(|driver| driver.to_string()),
            "oldest_driver": self.oldest_driver.map(|driver| driver.to_string()),
            "outcome": label(self.worst()),
            "findings": findings.collect::<Vec<_>>(),
        })
    }
}

fn label(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::NothingToRun => "nothing to run",
        Outcome::MachineCode => "machine code",
        Outcome::CompilesIr => "compiles IR",
        Outcome::CompilesPtx => "compiles PTX",
        Outcome::Unknown => "unknown",
        Outcome::Fails => "fails",
    }
}

/// `module 3`, or `5 modules (1-4, 9)`.
fn name_modules(modules: &BTreeSet<usize>) -> String {
    let numbers: Vec<_> = modules.iter().collect();
    if let [only] = numbers.as_slice() {
        return format!("module {only}");
    }
    let runs = numbers.chunk_by(|a, b| **a + 1 == **b).enumerate().take(MOST_RUNS + 1);
    let runs = runs.map(|(index, run)| match run {
        _ if index == MOST_RUNS => "...".to_owned(),
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("{} modules ({})", numbers.len(), runs.collect::<Vec<_>>().join(", "))
}

fn print_grid(out: &mut Report, answers: &[Answer<'_>], drivers: &[Option<Driver>]) {
    let heading = |driver: &Option<Driver>| driver.map_or("result".into(), |it| it.to_string());
    let mut rows =
        vec![["GPU".to_owned()].into_iter().chain(drivers.iter().map(heading)).collect()];
    for row in answers.chunk_by(|a, b| a.machine.gpu == b.machine.gpu) {
        let cells = drivers.iter().map(|driver| {
            let answer = row.iter().find(|answer| answer.machine.driver == *driver);
            answer.map_or("-".to_owned(), Answer::summary)
        });
        rows.push([row[0].machine.gpu.to_string()].into_iter().chain(cells).collect());
    }
    table(out, &"<".repeat(drivers.len() + 1), &rows);
}

fn print_overview(out: &mut Report, answers: &[Answer<'_>]) {
    writeln!(out, "GPU     generation  such as                 oldest driver  result");
    for (generation, answer) in GENERATIONS.iter().zip(answers) {
        let examples = generation.products[..generation.products.len().min(2)].join(", ");
        let oldest = answer.oldest_driver.map_or("-".to_owned(), |driver| driver.to_string());
        let (arch, name, summary) = (generation.arch, generation.name, answer.summary());
        writeln!(out, "{arch:<6}  {name:<10}  {examples:<22}  {oldest:<13}  {summary}");
    }
}

fn failure(failed: &[&Answer<'_>]) -> Error {
    let parts = failed.iter().map(|answer| {
        let modules = counted(answer.count(Outcome::Fails), "module");
        format!("{modules} would fail on {}", answer.machine_name())
    });
    let verdicts = failed.iter().flat_map(|answer| &answer.findings).map(|it| &it.verdict);
    let hints: BTreeSet<_> = verdicts.filter_map(|verdict| verdict.hint.as_ref()).collect();
    hints.into_iter().fold(Error::new(parts.collect::<Vec<_>>().join("; ")), Error::hint)
}
