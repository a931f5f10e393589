//! Entries that no warpcc would write, and so no real server would hold.

use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tempfile::TempDir;
use warpcc_action::{Action, ActionResult, CacheResult, Caching, Command, Digest, Graph, Program};
use warpcc_exec::{CacheSettings, LocalExecutor, Settings, Workspace, schedule};

use crate::dependencies::{Dependency, State};
use crate::encoded::Encoded;
use crate::manifest::Candidate;
use crate::{Cache, CachingExecutor, Disk, Remote};

#[derive(Clone, Default)]
struct Server(Arc<Mutex<HashMap<String, Vec<u8>>>>);

impl Remote for Server {
    fn get(&self, name: &str, _limit: u64) -> Option<Vec<u8>> {
        self.0.lock().unwrap().get(name).cloned()
    }

    fn put(&self, name: &str, bytes: Vec<u8>) -> bool {
        self.0.lock().unwrap().insert(name.into(), bytes);
        true
    }

    fn takes_writes(&self) -> bool {
        true
    }

    fn note_damage(&self, _wait: Duration) {}

    fn flush(&self, wait: &dyn Fn(Duration) -> bool) {
        assert!(wait(Duration::from_secs(60)));
    }

    fn errors(&self) -> u64 {
        0
    }
}

fn action() -> Action {
    let copy = Command::new("/bin/cp".as_ref(), ["input", "output"]);
    let action = Action::new("copy", Program::Command(copy), Caching::Observed);
    Action { outputs: vec!["output".into()], ..action }
}

/// Its cache is empty.
fn machine(project: &TempDir, server: &Server) -> (Arc<Cache>, Arc<Workspace>) {
    let home = tempfile::tempdir_in(project.path().join("homes")).unwrap().keep();
    let settings = Settings {
        cwd: project.path().canonicalize().unwrap(),
        temp_dir: home.clone(),
        known_programs: &["cp"],
        ..Settings::default()
    };
    let disk = Disk::new(&CacheSettings { dir: home, max_size: 1 << 30 });
    let cache = Cache::open(&settings, disk.into(), Some(Box::new(server.clone()))).unwrap();
    (Arc::new(cache), Arc::new(Workspace::new(settings)))
}

fn run(project: &TempDir, server: &Server) -> ActionResult {
    let _ = fs::remove_file(project.path().join("output"));
    let (cache, workspace) = machine(project, server);
    let local = Arc::new(|it: &Arc<Workspace>| Box::new(LocalExecutor(it.clone())) as _);
    let executor = CachingExecutor::new(local, cache, workspace.clone(), true);
    let graph = Graph { actions: vec![action()] };
    schedule::run(&graph, &executor, &workspace, &mut |_| {}).unwrap().remove(0)
}

/// Whether another machine takes the action's entry after `forge` has changed it.
fn is_taken(forge: impl Fn(&mut Candidate)) -> bool {
    let (project, server) = (tempfile::tempdir().unwrap(), Server::default());
    fs::create_dir(project.path().join("homes")).unwrap();
    fs::write(project.path().join("input"), "text").unwrap();
    let result = run(&project, &server);
    let mut forged = result.kept.unwrap().downcast_ref::<Candidate>().unwrap().clone();
    server.0.lock().unwrap().retain(|name, _| name.ends_with(".output"));
    forge(&mut forged);
    machine(&project, &server).0.share(&action(), forged.entry.name, &forged, []);

    let result = run(&project, &server);
    assert_eq!(fs::read(project.path().join("output")).unwrap(), b"text");
    assert_eq!(fs::read_dir(&project).unwrap().count(), 3);
    result.cache == CacheResult::Hit
}

#[test]
fn an_entry_writes_only_its_actions_outputs() {
    assert!(is_taken(|_| {}));
    for path in ["other", "/warpcc-work/../../../other"] {
        assert!(!is_taken(|forged| {
            let blob = forged.entry.outputs[0].1;
            forged.entry.outputs.push((path.into(), blob));
        }));
    }
}

#[test]
fn no_size_is_taken_on_trust() {
    assert!(!is_taken(|forged| forged.entry.outputs[0].1.size = u64::MAX));
    assert!(!is_taken(|forged| forged.entry.outputs[0].1.size = 1));
}

#[test]
fn a_stamp_from_elsewhere_proves_nothing() {
    assert!(!is_taken(|forged| {
        let mut dependencies: Vec<Dependency> = forged.dependencies.decode().unwrap();
        for dependency in dependencies.iter_mut().filter(|it| it.path == "input") {
            if let State::Contents { digest, trusted, .. } = &mut dependency.state {
                (*digest, *trusted) = (Digest::of(&"other text"), true);
            }
        }
        forged.dependencies = Encoded::of(&dependencies);
    }));
}
