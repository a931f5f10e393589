//! Times builds that have only a team cache to draw on, and the cold builds that fill it.

use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use warpcc_testkit::servers::{Minio, Mischief, Nginx, Proxy};

use super::contender::{Contender, Runner, Sample};
use super::workload::{Compile, Kind, Workload};
use super::{SETTLING_TIME, check_same, machine_code, or_all};
use crate::entry::{self, Dialect};
use crate::project::{Result, build_warpcc};

#[derive(clap::Args)]
pub struct Options {
    /// How often each warm build is timed
    #[arg(long, default_value = "5")]
    runs: NonZero<usize>,
    /// How often each of warpcc's cold builds is timed
    #[arg(long, default_value = "1")]
    cold_runs: NonZero<usize>,
    /// A round trip to the far server, in milliseconds
    #[arg(long, default_value = "30")]
    latency: u64,
    /// Whether the timed cold builds fill the far server, and not the one on loopback
    #[arg(long)]
    far_fill: bool,
    /// [default: both]
    #[arg(long, value_delimiter = ',')]
    front_end: Vec<Dialect>,
    /// [default: both; S3 only for nvcc]
    #[arg(long, value_delimiter = ',')]
    store: Vec<Store>,
    /// [default: project, or none with --compile-commands]
    #[arg(long, value_delimiter = ',')]
    workload: Vec<Kind>,
    /// Build the CUDA entries of this file
    #[arg(long, value_name = "FILE")]
    compile_commands: Vec<PathBuf>,
    /// Only the first N entries of each
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Time this program, and build none
    #[arg(long, value_name = "FILE")]
    warpcc: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Store {
    /// MinIO, against sccache
    S3,
    /// nginx, against ccache
    Http,
}

type Variables = Vec<(&'static str, String)>;

impl Store {
    fn peer(self) -> Contender {
        if self == Self::S3 { Contender::Sccache } else { Contender::Ccache }
    }

    fn name(self) -> &'static str {
        if self == Self::S3 { "S3" } else { "HTTP" }
    }

    /// For warpcc and the peer alike. Each `prefix` is a cache of its own.
    fn variables(self, port: u16, prefix: &str) -> Variables {
        let (server, bucket) = (format!("http://127.0.0.1:{port}"), Minio::BUCKET);
        let mut variables = match self {
            Self::S3 => vec![
                ("WARPCC_REMOTE_CACHE", format!("s3://{bucket}/{prefix}")),
                ("SCCACHE_BUCKET", bucket.into()),
                ("SCCACHE_ENDPOINT", server),
                ("SCCACHE_REGION", "us-east-1".into()),
                ("SCCACHE_S3_KEY_PREFIX", prefix.into()),
                ("SCCACHE_S3_USE_SSL", "false".into()),
            ],
            Self::Http => ["WARPCC_REMOTE_CACHE", "CCACHE_REMOTE_STORAGE"]
                .map(|name| (name, format!("{server}/open/{prefix}")))
                .into(),
        };
        variables.extend(Minio::variables(port));
        variables.push(("WARPCC_REMOTE_METADATA", "off".into()));
        variables
    }
}

pub fn run(options: &Options) -> Result {
    let warpcc = options.warpcc.as_ref().map_or_else(build_warpcc, |it| Ok(it.canonicalize()?))?;
    let is_default = options.workload.is_empty() && options.compile_commands.is_empty();
    let kinds = if is_default { &[Kind::Project] } else { &options.workload[..] };
    let mut workloads = Vec::new();
    for &dialect in or_all(&options.front_end) {
        workloads.extend(kinds.iter().map(|&kind| Workload::built_in(kind, dialect)));
    }
    for file in &options.compile_commands {
        let mut entries = entry::load(file, "")?;
        entries.truncate(options.limit.unwrap_or(usize::MAX));
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        workloads.push(Workload::of_entries(&name, entries)?);
    }
    println!(
        "Medians, in seconds; every build starts with an empty local cache.\n\n\
         | Workload | Work | Against | Its time | warpcc's | Faster by | Its CPU | warpcc's |\n\
         |---|---|---|--:|--:|--:|--:|--:|"
    );
    for workload in &workloads {
        let folder = tempfile::tempdir()?;
        workload.write(folder.path(), &[])?;
        std::thread::sleep(SETTLING_TIME);
        let compiles = workload.compiles(folder.path());
        Bench { options, warpcc: &warpcc, workload, compiles, home: folder.path().join("home") }
            .run()?;
    }
    println!("\nThe machine code from the team cache was that of the peer's own compiles.");
    Ok(())
}

struct Bench<'a> {
    options: &'a Options,
    warpcc: &'a Path,
    workload: &'a Workload,
    compiles: Vec<Compile>,
    /// Every machine has it at the same path, as containers of one image do.
    home: PathBuf,
}

impl Bench<'_> {
    fn run(&self) -> Result {
        let Options { runs, cold_runs, latency, far_fill, .. } = *self.options;
        let (minio, nginx) = (Minio::start(), Nginx::start());
        let is_wanted = |store: &Store| {
            let is_usual = *store == Store::Http || self.workload.dialect == Dialect::Nvcc;
            self.options.store.contains(store) || (self.options.store.is_empty() && is_usual)
        };
        // For each store, where it is: a description and a port.
        let (mut stores, mut proxies) = (Vec::new(), Vec::new());
        for store in [Store::S3, Store::Http].into_iter().filter(is_wanted) {
            let port = if store == Store::S3 { minio.0.port } else { nginx.0.port };
            let proxy = Proxy::start(port, Mischief::Delay(Duration::from_millis(latency)));
            let place = |how: &str, port| (format!("{} {how}", store.name()), port);
            let far = place(&format!("{latency} ms away"), proxy.port);
            stores.push((store, [place("on loopback", port), far], Vec::new()));
            proxies.push(proxy);
        }

        let mut alone = Vec::new();
        for run in 0..cold_runs.get() {
            alone.push(self.build(Contender::Warpcc, Vec::new())?);
            for (store, places, fills) in &mut stores {
                let port = places[usize::from(far_fill)].1;
                fills.push(self.build(Contender::Warpcc, store.variables(port, &run.to_string()))?);
            }
        }
        for (store, places, fills) in &stores {
            let work = format!("cold, filling {}", places[usize::from(far_fill)].0);
            self.print(&work, "warpcc without it", &alone, fills);
            let peer = store.peer();
            let filler = self.machine(peer, store.variables(places[0].1, "peer"))?;
            filler.build(&self.compiles)?;
            // sccache may still be uploading.
            std::thread::sleep(SETTLING_TIME);
            drop(filler);
            let peers_code = machine_code(&self.compiles)?;
            for (place, port) in places {
                let (mut theirs, mut ours) = (Vec::new(), Vec::new());
                for _ in 0..runs.get() {
                    theirs.push(self.build(peer, store.variables(*port, "peer"))?);
                    ours.push(self.build(Contender::Warpcc, store.variables(*port, "0"))?);
                }
                check_same(&peers_code, &machine_code(&self.compiles)?, &self.compiles)?;
                self.print(&format!("warm, {place}"), peer.name(), &theirs, &ours);
            }
        }
        Ok(())
    }

    fn build(&self, contender: Contender, variables: Variables) -> Result<Sample> {
        self.machine(contender, variables)?.build(&self.compiles)
    }

    fn machine(&self, contender: Contender, mut variables: Variables) -> Result<Runner<'_>> {
        let _ = fs::remove_dir_all(&self.home);
        fs::create_dir(&self.home)?;
        variables.push(("HOME", self.home.display().to_string()));
        Runner::with(contender, self.warpcc, variables)
    }

    fn print(&self, work: &str, against: &str, theirs: &[Sample], ours: &[Sample]) {
        let medians = |of: fn(&Sample) -> f64| {
            [theirs, ours].map(|samples| {
                let mut values: Vec<f64> = samples.iter().map(of).collect();
                values.sort_by(f64::total_cmp);
                values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
            })
        };
        let ([their_wall, wall], [their_cpu, cpu]) = (medians(|it| it.wall), medians(|it| it.cpu));
        let dialect = if self.workload.dialect == Dialect::Nvcc { "nvcc" } else { "clang" };
        println!(
            "| {}, {dialect} | {work} | {against} | {their_wall:.2} | {wall:.2} | **{:.2}x** | \
             {their_cpu:.2} | {cpu:.2} |",
            self.workload.name,
            their_wall / wall,
        );
    }
}
