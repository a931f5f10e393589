//! BuildGrid, with the database that it needs and the storage of one worker.

use std::fs;
use std::process::Command;

use super::buildbox::configure;
use super::process::Server;
use crate::tools;

/// PostgreSQL refuses to run as root. In here it has another number, and the same rights.
const AS_A_USER: [&str; 4] = ["--user", "--map-user=1000", "--map-group=1000", "--"];

pub struct BuildGrid {
    stager: Server,
    pub server: Server,
    _database: Server,
}

impl BuildGrid {
    pub const INSTANCE: &str = "tests";

    pub fn start() -> Self {
        let mut database = Server::start("/usr/bin/unshare".as_ref(), |postgres, dir, port| {
            let mut init = Command::new("/usr/bin/unshare");
            init.args(AS_A_USER).arg(tools::buildgrid_base("initdb")).current_dir(dir);
            run(init.args("--no-sync --no-locale --encoding=UTF8 --username=grid data".split(' ')));
            postgres.args(AS_A_USER).arg(tools::buildgrid_base("postgres"));
            postgres.args([
                "-F",
                "-D",
                "data",
                "-k",
                "",
                "-h",
                "127.0.0.1",
                "-p",
                &port.to_string(),
            ]);
        });
        let log = database.path("server.log");
        let is_ready = || fs::read_to_string(&log).is_ok_and(|it| it.contains("ready to accept"));
        assert!(database.wait_until(is_ready), "{}", database.log());
        let url = format!("postgresql://grid@127.0.0.1:{}/postgres", database.port);

        let (python, packages) = (tools::buildgrid_base("python"), tools::buildgrid());
        let bgd = |python: &mut Command, words: &[&str]| {
            python.env("PYTHONPATH", &packages).arg(packages.join("bin/bgd")).args(words);
        };
        let mut migrate = Command::new(&python);
        bgd(migrate.env_clear().env("HOME", database.path("")), &["migrate", "apply", &url]);
        run(&mut migrate);
        let server = Server::start(&python, |python, dir, port| {
            fs::write(dir.join("grid.yml"), configuration(port, &url)).unwrap();
            bgd(python, &["server", "start", "grid.yml"]);
        });
        let stager = Server::start(&tools::buildbox("buildbox-casd"), |casd, dir, port| {
            casd.arg(format!("--cas-remote=http://127.0.0.1:{}", server.port));
            configure(casd.arg(format!("--cas-instance={}", Self::INSTANCE)), dir, port);
        });
        Self { stager, server, _database: database }
    }

    pub fn url(&self) -> String {
        format!("grpc://127.0.0.1:{}/{}", self.server.port, Self::INSTANCE)
    }

    /// Makes the command with which a worker runs an action.
    pub fn runner(&self) -> impl Fn() -> Command + use<> {
        let (stager, folder) = (self.stager.port, self.stager.path(""));
        move || {
            let mut runner = Command::new(tools::buildbox("buildbox-run"));
            runner.env_clear().env("PATH", "/usr/bin").current_dir(&folder);
            runner.arg(format!("--remote=http://127.0.0.1:{stager}"));
            runner
        }
    }
}

fn run(command: &mut Command) {
    let ran = command.output().unwrap();
    assert!(ran.status.success(), "{command:?}: {}", String::from_utf8_lossy(&ran.stderr));
}

fn configuration(port: u16, database: &str) -> String {
    let instance = BuildGrid::INSTANCE;
    format!(
        "server: [!channel {{address: '127.0.0.1:{port}', insecure-mode: true}}]
authorization: {{method: none}}
thread-pool-size: 30
connections: [!sql-connection &database {{connection-string: '{database}'}}]
storages: [!lru-storage &blobs {{size: 1024M}}]
caches: [!lru-action-cache &results {{storage: *blobs, max-cached-refs: 100}}]
schedulers:
  - !sql-scheduler &queue
    {{sql: *database, storage: *blobs, action-cache: *results, poll-interval: 0.2,
      bot-poll-interval: 0.2, proactive-fetch-to-capacity: true,
      assigners: [!priority-age-assigner {{count: 1, interval: 0.2, failure-backoff: 0.2}}]}}
instances:
  - name: {instance}
    services:
      - !cas {{storage: *blobs}}
      - !bytestream {{storage: *blobs}}
      - !action-cache {{cache: *results}}
      - !execution {{scheduler: *queue, bots-long-poll-during-execution: false}}
"
    )
}
