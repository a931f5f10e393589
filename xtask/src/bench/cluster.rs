//! Measures what limits the client of a cluster, with BuildBox on this machine.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, SystemTime};

use clap::ValueEnum;
use tempfile::TempDir;
use warpcc_testkit::servers::BuildBox;
use warpcc_testkit::{differences, tools};

use super::workload::{Compile, Kind, Workload};
use crate::entry::{self, Dialect};
use crate::measure::{cpu_so_far, megabytes, proc_file, timed};
use crate::project::{Result, build_warpcc};
use crate::trace::{self, Step};

const ARCHS: [u32; 4] = [80, 86, 89, 90];
/// Of the 12-file project. The first only sends the tools and the headers.
const TYPICAL_FILES: usize = 4;

#[derive(clap::Args)]
pub struct Options {
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    row: Vec<Row>,
    /// [default: both]
    #[arg(long, value_delimiter = ',')]
    front_end: Vec<Dialect>,
    /// Take the CPU row's files from here, and add sm_86, sm_89 and sm_90 to their commands
    #[arg(long, value_name = "FILE")]
    compile_commands: Option<PathBuf>,
    /// Only the entries whose path has one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',', default_value = "")]
    filter: Vec<String>,
    /// In the CPU row, take the workers' CPU time for the bare compiler's, and compare no code
    #[arg(long)]
    no_bare: bool,
    /// Keep the CPU row's trace, for `simulate`
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// How many steps are put in flight
    #[arg(long, default_value = "500")]
    steps: usize,
    /// [default: an optimised build of this checkout]
    #[arg(long, value_name = "FILE")]
    warpcc: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    /// The client's CPU time over the bare compiler's
    Cpu,
    /// The wall time and the upload that each step adds
    Trip,
    InFlight,
}

/// A server, and a client with empty caches.
struct Bench {
    warpcc: PathBuf,
    server: BuildBox,
    home: TempDir,
}

pub fn run(options: &Options) -> Result {
    let warpcc = options.warpcc.as_ref().map_or_else(build_warpcc, |it| Ok(it.canonicalize()?))?;
    let bench = Bench { warpcc, server: BuildBox::start(), home: tempfile::tempdir()? };
    let entries =
        options.compile_commands.as_ref().map(|file| entry::load(file, "")).transpose()?;
    let rows = super::or_all(&options.row);
    println!("| Measure | Case | Result | Target |\n|---|---|--:|--:|");
    for &dialect in super::or_all(&options.front_end) {
        let mut entries = entries.clone();
        if let Some(entries) = &mut entries {
            let is_named =
                |file: &Path| options.filter.iter().any(|it| file.to_string_lossy().contains(it));
            entries.retain(|entry| entry.dialect == dialect && is_named(&entry.file));
        }
        if entries.as_ref().is_some_and(Vec::is_empty) {
            continue;
        }
        bench.trips(dialect, rows.contains(&Row::Trip))?;
        if rows.contains(&Row::Cpu) {
            let own = || Ok(Workload::built_in(Kind::Heavy, dialect));
            bench
                .cpu(&entries.map_or_else(own, |it| Workload::of_entries("given", it))?, options)?;
        }
    }
    if rows.contains(&Row::InFlight) { bench.in_flight(options.steps) } else { Ok(()) }
}

fn arch_flags(dialect: Dialect, archs: &[u32]) -> Vec<String> {
    let flag = |arch| match dialect {
        Dialect::Nvcc => format!("-gencode=arch=compute_{arch},code=sm_{arch}"),
        Dialect::Clang => format!("--cuda-gpu-arch=sm_{arch}"),
    };
    archs.iter().map(flag).collect()
}

impl Bench {
    fn command(&self, words: &[String], folder: &Path, trace: &Path) -> Result<Command> {
        let mut command = Command::new(&self.warpcc);
        command.args(words).current_dir(folder).env_clear().env("PATH", "/usr/bin:/bin");
        command
            .env("HOME", self.home.path())
            .env("WARPCC_BUDGET_DIR", self.home.path().join("budget"));
        command.env("WARPCC_REMOTE_EXECUTOR", self.server.url()).env("WARPCC_TRACE", trace);
        command.env("WARPCC_REMOTE_MODE", "prefer-remote").env("WARPCC_REMOTE_PATIENCE", "3600");
        command
            .stderr(File::options().append(true).create(true).open(self.home.path().join("log"))?);
        Ok(command)
    }

    fn failure(&self, what: &str) -> Box<dyn std::error::Error + Send + Sync> {
        let log = fs::read_to_string(self.home.path().join("log")).unwrap_or_default();
        format!("{what}\n{log}").into()
    }

    /// Returns its CPU time, with its children's.
    fn compile(&self, compile: &Compile, trace: &Path) -> Result<f64> {
        fs::create_dir_all(compile.object.with_file_name(""))?;
        let run = timed(&mut self.command(&compile.words, &compile.folder, trace)?)?;
        run.succeeded.then_some(run.seconds.cpu).ok_or_else(|| self.failure("a compile failed"))
    }

    fn project(&self, workload: &Workload) -> Result<(PathBuf, Vec<Compile>)> {
        let folder = tempfile::tempdir_in(&self.home)?.keep();
        workload.write(&folder, &[])?;
        Ok((folder.join("trace.json"), workload.compiles(&folder)))
    }

    /// With one arch, so that no step waits for a worker or a core.
    fn trips(&self, dialect: Dialect, is_wanted: bool) -> Result {
        let (trace, mut compiles) = self.project(&Workload::built_in(Kind::Project, dialect))?;
        let others = arch_flags(dialect, &ARCHS[1..]);
        compiles.iter_mut().for_each(|it| it.words.retain(|word| !others.contains(word)));
        self.compile(&compiles[0], &trace.with_extension("first"))?;
        if !is_wanted {
            return Ok(());
        }
        compiles[1..TYPICAL_FILES].iter().try_for_each(|it| self.compile(it, &trace).map(drop))?;
        let steps: Vec<Step> = trace::load(&trace)?.into_iter().flat_map(|it| it.steps).collect();
        let row = |name, unit, target, of: &dyn Fn(&trace::Trip) -> f64| {
            let mut values: Vec<_> =
                steps.iter().filter_map(|it| it.trip.as_ref()).map(of).collect();
            values.sort_by(f64::total_cmp);
            let (count, most) = (values.len(), *values.last()?);
            let result = format!("median {:.3} {unit}, most {most:.3} {unit}", values[count / 2]);
            println!(
                "| {name} | typical file, {dialect:?}, {count} steps | {result} | under {target} {unit} |"
            );
            Some(())
        };
        row("Added wall time per step", "s", 0.2, &|trip| trip.transfer / 1e6)
            .and_then(|()| row("Upload per step", "MB", 1.0, &|trip| trip.sent / 1e6))
            .ok_or_else(|| self.failure("no step ran on the cluster"))
    }

    fn cpu(&self, workload: &Workload, options: &Options) -> Result {
        let (trace, mut compiles) = self.project(workload)?;
        for compile in compiles.iter_mut().filter(|_| options.compile_commands.is_some()) {
            compile.words.extend(arch_flags(workload.dialect, &ARCHS[1..]));
            // The fixed id that a comparison needs keeps the host compile from starting early.
            compile.words.retain(|word| !options.no_bare || word != "--frandom-seed=1");
        }
        let (mut client, mut bare) = (0.0, 0.0);
        for compile in &compiles {
            client += self.compile(compile, &trace)?;
            if !options.no_bare {
                let ours = fs::read(&compile.object)?;
                let mut command = Command::new(&compile.words[0]);
                let run = timed(command.args(&compile.words[1..]).current_dir(&compile.folder))?;
                let found = differences(&fs::read(&compile.object)?, &ours);
                if !run.succeeded || !found.is_empty() {
                    return Err(format!("{} differs: {found:?}", compile.source.display()).into());
                }
                bare += run.seconds.cpu;
            }
        }
        let steps = trace::load(&trace)?.into_iter().flat_map(|it| it.steps);
        let (whose, whole) = match options.no_bare {
            true => ("all steps'", steps.map(|step| step.cpu).sum()),
            false => ("the bare compiler's", bare),
        };
        let (name, dialect, share) = (&workload.name, workload.dialect, 100.0 * client / whole);
        let result = format!("{client:.2} s, {share:.1}% of {whose} {whole:.1} s");
        println!(
            "| Client's CPU time | {name}, {dialect:?}, four archs | {result} | at most 10% |"
        );
        options.trace.iter().try_for_each(|kept| Ok(fs::copy(&trace, kept).map(drop)?))
    }

    /// The workers are held until every compile waits. One is the typical file's, and the others
    /// each assemble a small PTX file for four archs.
    fn in_flight(&self, steps: usize) -> Result {
        let (trace, typical) = self.project(&Workload::built_in(Kind::Typical, Dialect::Nvcc))?;
        let (folder, gate) = (&typical[0].folder, self.server.0.path("open"));
        let wait = "until [ -e open ]; do kill -0 $PPID || exit; sleep 0.1; done";
        self.server.set_worker(&format!("{wait}; exec /usr/bin/bwrap \"$@\""));
        let mut children = vec![self.command(&typical[0].words, folder, &trace)?.spawn()?];
        for index in 1..steps.div_ceil(ARCHS.len()) {
            let (name, head) =
                (format!("p{index}.ptx"), ".version 7.0\n.target sm_80\n.address_size 64");
            fs::write(
                folder.join(&name),
                format!("{head}\n.visible .entry p{index}() {{ ret; }}\n"),
            )?;
            let mut words =
                vec![tools::program("nvcc").display().to_string(), "-fatbin".into(), name];
            words.push("-arch=compute_80".into());
            words.push(format!("-code={}", ARCHS.map(|arch| format!("sm_{arch}")).join(",")));
            children.push(self.command(&words, folder, &trace)?.spawn()?);
        }
        // Their dry runs look like a rest, since a process's children count only once they end.
        while children.iter_mut().any(is_on_its_way) {
            std::thread::sleep(Duration::from_millis(200));
        }
        let resting_cpu = wait_until_quiet(&children);
        let memory = |field| -> Vec<f64> {
            let of =
                |child: &Child| megabytes(&proc_file(&child.id().to_string(), "status"), field);
            children.iter().map(of).collect()
        };
        let [own, resident] = ["RssAnon:", "VmRSS:"].map(memory);
        let moment = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
        fs::write(gate, "")?;
        let statuses: Vec<_> =
            children.iter_mut().map(Child::wait).collect::<std::io::Result<_>>()?;
        let failed = statuses.iter().filter(|status| !status.success()).count();

        let all = trace::load(&trace)?.into_iter().flat_map(|it| it.steps);
        let flown =
            all.filter(|it| it.trip.is_some() && (it.start..it.end).contains(&moment)).count();
        let case = format!("{} compiles", children.len());
        let result = format!(
            "{flown} ran there, {failed} compiles failed; waiting took {resting_cpu:.2} cores"
        );
        println!("| Steps in flight at once | {case} | {result} | {steps}, no failure |");
        let most = |all: &[f64]| all[1..].iter().copied().fold(0.0, f64::max);
        let [typical, small] = [(own[0], resident[0]), (most(&own), most(&resident))]
            .map(|(own, all)| format!("{own:.1} MB its own, {all:.1} MB with the shared program"));
        println!("| Memory of a waiting compile | typical file | {typical} | under 20 MB |");
        println!(
            "| Memory of a waiting compile | the largest of the others | {small} | under 20 MB |"
        );
        let is_met = failed == 0 && flown >= steps;
        is_met.then_some(()).ok_or_else(|| self.failure("not every step ran on the cluster"))
    }
}

/// It is running, and has not yet started its thread for the network.
fn is_on_its_way(child: &mut Child) -> bool {
    let mut threads = fs::read_dir(format!("/proc/{}/task", child.id())).into_iter().flatten();
    let is_network = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "remote\n")
    };
    matches!(child.try_wait(), Ok(None)) && !threads.any(|thread| thread.is_ok_and(is_network))
}

/// Until their use of the processor stops falling. Returns that use, in cores.
fn wait_until_quiet(children: &[Child]) -> f64 {
    const SECONDS: f64 = 2.0;
    let cpu = || children.iter().map(|child| cpu_so_far(child.id())).sum::<f64>();
    let (mut before, mut last) = (cpu(), f64::MAX);
    loop {
        std::thread::sleep(Duration::from_secs_f64(SECONDS));
        let load = (cpu() - std::mem::replace(&mut before, cpu())) / SECONDS;
        if load < 0.5 && load >= 0.8 * std::mem::replace(&mut last, load) {
            return load;
        }
    }
}
