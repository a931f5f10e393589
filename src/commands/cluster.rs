//! `warpcc cluster`: a cluster of one machine to try, and warpcc's own part on a worker.

use std::net::{Ipv4Addr, TcpListener};
use std::num::NonZero;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use warpcc_driver::settings::engine_settings;
use warpcc_driver::toolkit::store;
use warpcc_driver::{Console, Environment, Error, Result};

use crate::terminal::Terminal;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Download BuildBox, and run it on this machine until Ctrl-C
    Serve {
        /// The port on 127.0.0.1
        #[arg(long, default_value = "50051")]
        port: NonZero<u16>,
        /// How many steps run at once; by default, the number of cores
        #[arg(long, value_name = "N")]
        jobs: Option<NonZero<usize>>,
    },
    #[command(hide = true)]
    Work,
}

pub fn run(action: Action, environment: &Environment) -> Result<ExitCode> {
    match action {
        Action::Serve { port, jobs } => Err(serve(port.get(), jobs, environment)?),
        Action::Work => {
            let settings = engine_settings(&Environment::default())?;
            let succeeded = warpcc_engine::work_for_cluster(settings);
            Ok(u8::from(!succeeded.map_err(|error| Error::new(error.to_string()))?).into())
        }
    }
}

/// For `doctor`: runs one small action, if a cluster is set.
pub fn check(environment: &Environment, problems: &mut Vec<Error>) -> Option<String> {
    let (address, trip) = warpcc_engine::check_cluster(engine_settings(environment).ok()?)?;
    let problem = |why| {
        Error::new(format!("a small action did not run on the cluster at {address}: {why}"))
            .hint("check WARPCC_REMOTE_EXECUTOR, WARPCC_REMOTE_PLATFORM and the token")
            .hint("until it works, every step runs on this machine")
    };
    let trip = trip.map_err(|why| problems.push(problem(why))).ok()?;
    Some(format!("{address}\na small action ran {trip}"))
}

/// Becomes the server, or else returns why not.
fn serve(port: u16, jobs: Option<NonZero<usize>>, environment: &Environment) -> Result<Error> {
    if environment.programs("bwrap").next().is_none() {
        return Err(Error::new("BuildBox runs each step in bubblewrap, which is not on PATH")
            .hint("install it (Debian's package is bubblewrap)"));
    }
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
        Error::new(format!("cannot use port {port}: {error}")).hint("choose another with --port")
    })?;
    let terminal = Terminal::new(environment);
    let programs = store::buildbox(environment, &|line| terminal.note(line))?;
    let data = environment.cache_home().map(|cache| cache.with_file_name("warpcc-cluster"));
    let data = data.ok_or_else(|| Error::new("HOME is not set, so the server has no folder"))?;
    let jobs = jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
    terminal.note(&format!("BuildBox keeps up to 10 GB in {}. To use it:", data.display()));
    terminal
        .stdout(format!("export WARPCC_REMOTE_EXECUTOR=grpc://127.0.0.1:{port}\n").as_bytes())?;

    let mut server = Command::new(programs.join("buildbox-casd"));
    server.args([format!("--bind=127.0.0.1:{port}"), format!("--jobs={jobs}")]);
    server.args(["--quota-high=10G", "--shutdown-deadline=1", "--buildbox-run"]);
    server.arg(programs.join("buildbox-run")).arg(data);
    // FUSE is not everywhere, and leaves mounts behind if the server is killed.
    let error = server.env("BUILDBOX_STAGER", "copy-or-link").exec();
    Ok(Error::io("run", server.get_program().as_ref(), error))
}
