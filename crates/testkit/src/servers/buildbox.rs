//! BuildBox: a cache and a cluster in one process, whose workers have nothing but an action's inputs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::process::Server;
use crate::tools;

pub struct BuildBox(pub Server);

impl BuildBox {
    pub fn start() -> Self {
        Self::with_workers(2)
    }

    pub fn with_workers(count: usize) -> Self {
        Self(Server::start(&tools::buildbox("buildbox-casd"), |casd, dir, port| {
            let runner = tools::buildbox("buildbox-run");
            casd.arg(format!("--buildbox-run={}", runner.display())).arg(format!("--jobs={count}"));
            configure(casd, dir, port);
        }))
    }

    pub fn url(&self) -> String {
        format!("grpc://127.0.0.1:{}", self.0.port)
    }

    /// Loses the blobs, and keeps the action cache that names them.
    pub fn evict_blobs(&self) {
        for folder in self.0.path("data/cas/objects").read_dir().unwrap() {
            for blob in folder.unwrap().path().read_dir().into_iter().flatten() {
                // The server counts on having the empty one.
                let blob = blob.unwrap().path();
                if blob.metadata().unwrap().len() > 0 {
                    fs::remove_file(blob).unwrap();
                }
            }
        }
    }

    /// From now on a worker runs this `sh` script, in the server's folder, in place of its sandbox.
    /// `/usr/bin/bwrap "$@"` is what it would have done.
    pub fn set_worker(&self, script: &str) {
        let (folder, new) = (self.0.path(""), self.0.path("new"));
        // The runner also calls bwrap to learn its options.
        let text = format!(
            "#!/bin/sh\ncase \"$*\" in *--chdir*) ;; *) exec /usr/bin/bwrap \"$@\" ;; esac\n\
             cd '{}'\n{script}\n",
            folder.display()
        );
        fs::write(&new, text).unwrap();
        fs::set_permissions(&new, fs::Permissions::from_mode(0o755)).unwrap();
        fs::rename(new, self.0.path("bwrap")).unwrap();
    }
}

/// What any `buildbox-casd` of the tests is given.
pub(super) fn configure(casd: &mut Command, dir: &Path, port: u16) {
    // Unlike FUSE, this leaves no mount behind when the server is killed.
    casd.env("BUILDBOX_STAGER", "copy-or-link").env("PATH", format!("{}:/usr/bin", dir.display()));
    casd.arg(format!("--bind=127.0.0.1:{port}")).args(["--reserved=0", "--log-level=warning"]);
    casd.arg(dir.join("data"));
}
