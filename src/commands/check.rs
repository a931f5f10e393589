//! `warpcc check`: will it run on that GPU, under that driver?

mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use warpcc_driver::compatibility::{Driver, GENERATIONS, Machine, Outcome, Verdict, parse_gpu};
use warpcc_driver::{Error, Result};
use warpcc_fatbin::Arch;

use self::survey::{Finding, Survey};
use crate::console;
use crate::output::{Report, counted};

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
    /// A CUDA version such as 12.8, or a driver version such as 570.86
    #[arg(long, value_name = "VERSION")]
    driver: Option<String>,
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
    pub fn run(self) -> Result<ExitCode> {
        let driver = self.driver.as_deref().map(Driver::parse).transpose()?;
        let mut gpus = self.gpu.iter().map(|gpu| parse_gpu(gpu)).collect::<Result<Vec<_>>>()?;
        let is_matrix = gpus.is_empty();
        if is_matrix {
            gpus.extend(GENERATIONS.iter().map(|generation| generation.arch));
        }
        let survey = Survey::of(&self.files, &gpus)?;
        let answers: Vec<_> = gpus.iter().map(|gpu| Answer::new(&survey, *gpu, driver)).collect();
        let mut out = Report::new();
        if self.json {
            out.json(&json!({ "gpus": answers.iter().map(Answer::to_json).collect::<Vec<_>>() }));
            writeln!(out);
        } else if is_matrix {
            print_matrix(&mut out, &answers);
        } else {
            answers.iter().for_each(|answer| answer.print(&mut out));
        }
        out.finish()?;
        if let Some(driver) = driver.filter(|driver| driver.is_beyond_table()) {
            console::warning(&Error::new(format!(
                "driver {driver} is newer than {}, the last that warpcc knows, so its highest PTX \
                 version and the GPUs that it added or dropped are unknown",
                Driver::newest_known()
            )));
        }
        let failed: Vec<_> = answers.iter().filter(|it| it.worst() == Outcome::Fails).collect();
        if is_matrix || failed.is_empty() {
            return Ok(ExitCode::SUCCESS);
        }
        Err(failure(&failed))
    }
}

impl<'s> Answer<'s> {
    fn new(survey: &'s Survey, gpu: Arch, driver: Option<Driver>) -> Self {
        let machine = Machine { gpu, driver };
        let passes =
            |machine| survey.judge(machine).iter().all(|it| it.verdict.outcome != Outcome::Fails);
        Self {
            machine,
            findings: survey.judge(machine),
            oldest_driver: Machine::oldest_driver(gpu, passes),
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

fn print_matrix(out: &mut Report, answers: &[Answer<'_>]) {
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
