//! `warpcc bisect`: which files does this ptxas break?

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use warpcc_driver::bisect::{Bisection, Culprit};
use warpcc_driver::{Environment, Result};

use crate::output::{Report, counted, printable};
use crate::terminal::Terminal;

/// Kernels past this many are left to the report's own list.
const KERNELS_SHOWN: usize = 5;

/// Find the source files and archs that one ptxas breaks and another does not
#[derive(clap::Args)]
pub struct Bisect {
    /// The ptxas that works: a path, or a release such as 12.2
    #[arg(long, value_name = "PTXAS")]
    good: OsString,
    /// The ptxas that does not
    #[arg(long, value_name = "PTXAS")]
    bad: OsString,
    /// A shell command that recompiles every CUDA source through warpcc, such as 'make -B'
    #[arg(long, value_name = "CMD")]
    build: OsString,
    /// A shell command that exits with 0 if the result is right
    #[arg(long, value_name = "CMD")]
    test: OsString,
    /// Where the logs, the rules file and the report go
    #[arg(long, value_name = "DIR", default_value = "warpcc-bisect")]
    out: PathBuf,
}

impl Bisect {
    pub fn run(self, environment: &Environment) -> Result<ExitCode> {
        let Self { good, bad, build, test, out: folder } = self;
        let diagnosis = Bisection { good, bad, build, test, folder }
            .run(environment, &Terminal::new(environment))?;
        let mut out = Report::new();
        for group in &diagnosis.groups {
            let heading = if group.len() == 1 {
                "The bad ptxas breaks:"
            } else {
                "The bad ptxas breaks these only together:"
            };
            writeln!(out, "{heading}");
            group.iter().for_each(|culprit| print_culprit(culprit, &mut out));
        }
        writeln!(
            out,
            "To fix the build, set WARPCC_RULES={}",
            environment.cwd.join(diagnosis.rules_file).display()
        );
        writeln!(out, "To report the fault to NVIDIA, send {}", diagnosis.report_folder.display());
        out.finish().map(|()| ExitCode::SUCCESS)
    }
}

fn print_culprit(culprit: &Culprit, out: &mut Report) {
    writeln!(out, "  {}: other code in {}", culprit.pair, counted(culprit.kernels.len(), "kernel"));
    for kernel in culprit.kernels.iter().take(KERNELS_SHOWN) {
        writeln!(out, "    {}", printable(kernel));
    }
}
