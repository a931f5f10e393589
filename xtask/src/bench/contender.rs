//! warpcc and its peers, each with an empty cache of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;
use warpcc_testkit::tools;

use super::workload::Compile;
use crate::entry::Dialect;
use crate::measure::{cpu_so_far, timed, with_memory};
use crate::project::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Contender {
    Bare,
    Threads,
    Ccache,
    Sccache,
    Warpcc,
}

impl Contender {
    pub fn all(dialect: Dialect) -> impl Iterator<Item = Self> {
        let all = [Self::Bare, Self::Threads, Self::Ccache, Self::Sccache, Self::Warpcc];
        all.into_iter()
            .filter(move |contender| *contender != Self::Threads || dialect == Dialect::Nvcc)
    }

    /// The bare compiler, these peers or else all, and warpcc.
    pub fn chosen(dialect: Dialect, peers: &[Self]) -> impl Iterator<Item = Self> {
        let is_always = |it: &Self| matches!(it, Self::Bare | Self::Warpcc);
        Self::all(dialect).filter(move |it| is_always(it) || peers.is_empty() || peers.contains(it))
    }

    pub fn name(self) -> &'static str {
        ["bare", "nvcc -t", "ccache", "sccache", "warpcc"][self as usize]
    }

    pub fn has_cache(self) -> bool {
        !matches!(self, Self::Bare | Self::Threads)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub wall: f64,
    pub cpu: f64,
    pub memory: f64,
    pub warpcc_memory: f64,
}

pub struct Runner<'a> {
    contender: Contender,
    warpcc: &'a Path,
    home: TempDir,
    server: Option<Child>,
    variables: Vec<(&'static str, String)>,
}

impl<'a> Runner<'a> {
    pub fn start(contender: Contender, warpcc: &'a Path) -> Result<Self> {
        Self::with(contender, warpcc, Vec::new())
    }

    pub fn with(
        contender: Contender,
        warpcc: &'a Path,
        variables: Vec<(&'static str, String)>,
    ) -> Result<Self> {
        let mut runner =
            Self { contender, warpcc, home: tempfile::tempdir()?, server: None, variables };
        if contender == Contender::Sccache {
            // As our child, its time and memory can be counted. Starting it is not.
            let mut server = runner.command(tools::program("sccache"));
            server
                .env("SCCACHE_START_SERVER", "1")
                .env("SCCACHE_NO_DAEMON", "1")
                .stderr(Stdio::null());
            let server = runner.server.insert(server.spawn()?);
            while !runner.home.path().join("socket").exists() {
                if let Some(status) = server.try_wait()? {
                    return Err(format!("sccache's server stopped: {status}").into());
                }
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        Ok(runner)
    }

    fn command(&self, program: impl Into<PathBuf>) -> Command {
        let home = self.home.path();
        let mut command = Command::new(program.into());
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home);
        command.env("SCCACHE_SERVER_UDS", home.join("socket")).env("SCCACHE_IDLE_TIMEOUT", "0");
        command.envs(self.variables.iter().cloned()).stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    fn words(&self, compile: &Compile) -> Vec<String> {
        let launcher = match self.contender {
            Contender::Ccache | Contender::Sccache => Some(tools::program(self.contender.name())),
            Contender::Warpcc => Some(self.warpcc.to_owned()),
            Contender::Bare | Contender::Threads => None,
        };
        let threads = (self.contender == Contender::Threads).then(|| "-t0".to_owned());
        let launcher = launcher.map(|path| path.display().to_string());
        launcher.into_iter().chain(compile.words.clone()).chain(threads).collect()
    }

    /// One compile is run directly, and several under `make -j2`.
    pub fn build(&self, compiles: &[Compile]) -> Result<Sample> {
        for compile in compiles {
            fs::create_dir_all(compile.object.with_file_name(""))?;
            let _ = fs::remove_file(&compile.object);
        }
        let mut command = match compiles {
            [only] => {
                let words = self.words(only);
                let mut command = self.command(&words[0]);
                command.args(&words[1..]).current_dir(&only.folder);
                command
            }
            _ => {
                let makefile = self.home.path().join("Makefile");
                fs::write(&makefile, self.makefile(compiles)?)?;
                let mut command = self.command("make");
                command.args(["-j2", "-f"]).arg(makefile);
                command
            }
        };
        let log = self.home.path().join("log");
        command.stderr(File::create(&log)?);
        let server_cpu = || self.server.as_ref().map_or(0.0, |server| cpu_so_far(server.id()));
        let server_before = server_cpu();
        let (run, memory) = with_memory(|| timed(&mut command));
        let run = run?;
        if !run.succeeded {
            return Err(
                format!("{} failed:\n{}", self.contender.name(), fs::read_to_string(log)?).into()
            );
        }
        Ok(Sample {
            wall: run.seconds.wall,
            cpu: run.seconds.cpu + server_cpu() - server_before,
            memory: memory.total.max(run.largest_process),
            warpcc_memory: memory.warpcc,
        })
    }

    /// How many steps of one kind warpcc has taken from its cache.
    pub fn hits(&self, stage: &str) -> Result<u64> {
        let mut stats = self.command(self.warpcc);
        let json = stats.args(["cache", "stats", "--json"]).stdout(Stdio::piped()).output()?.stdout;
        let stats: serde_json::Value = serde_json::from_slice(&json)?;
        Ok(stats["stages"][stage]["hits"].as_u64().unwrap_or_default())
    }

    fn makefile(&self, compiles: &[Compile]) -> Result<String> {
        let mut text = String::new();
        for (index, compile) in compiles.iter().enumerate() {
            let folder =
                shlex::try_quote(compile.folder.to_str().ok_or("a folder's name is not UTF-8")?)?;
            let line = shlex::try_join(self.words(compile).iter().map(String::as_str))?;
            text += &format!(
                "all: t{index}\nt{index}:\n\t{}\n",
                format!("cd {folder} && {line}").replace('$', "$$")
            );
        }
        Ok(text)
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        if let Some(server) = &mut self.server {
            let _ = server.kill();
            let _ = server.wait();
        }
    }
}
