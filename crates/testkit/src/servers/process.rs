//! One server's process.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);
/// Another test may take the port between its choice and the server's start.
const TRIES: usize = 3;

pub struct Server {
    pub port: u16,
    child: Child,
    dir: TempDir,
}

/// A port on loopback that nothing listens on.
pub fn free_port() -> u16 {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port()
}

impl Server {
    /// Runs `program` in a new folder with an empty environment, and waits until it listens.
    /// `prepare` gets the command, that folder and the port. The server is killed if the calling
    /// thread ends first, so that a test that is killed leaves none behind.
    pub fn start(program: &Path, prepare: impl Fn(&mut Command, &Path, u16)) -> Self {
        let mut said = String::new();
        for _ in 0..TRIES {
            let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
            let log = File::create(dir.path().join("server.log")).unwrap();
            let mut command = Command::new("/usr/bin/setpriv");
            command.args(["--pdeathsig", "KILL"]).arg(program).current_dir(&dir);
            command.env_clear().env("HOME", dir.path());
            command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
            prepare(&mut command, dir.path(), port);
            let mut server = Self { port, child: command.spawn().unwrap(), dir };
            if server.wait_until(|| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()) {
                return server;
            }
            said = server.log();
        }
        panic!("{} did not start:\n{said}", program.display());
    }

    /// False if the server has ended, or a minute has passed.
    pub fn wait_until(&mut self, mut is_ready: impl FnMut() -> bool) -> bool {
        let start = Instant::now();
        while self.child.try_wait().unwrap().is_none() && start.elapsed() < PATIENCE {
            if is_ready() {
                return true;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        false
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// What it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("server.log")).unwrap()).into_owned()
    }

    /// Kills it, as a crash would.
    pub fn stop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}
