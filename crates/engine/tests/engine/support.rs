use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};
use std::time::{Duration, Instant};

use warpcc_action::{
    Action, ActionResult, CacheResult, Caching, Command, Graph, Outcome, Program, WORK,
};
use warpcc_cache::Disk;
use warpcc_engine::Engine;
use warpcc_exec::{CacheSettings, Settings};

/// A folder with a project, a cache, a budget and a temporary folder in it.
pub struct Site {
    root: tempfile::TempDir,
    pub settings: Settings,
}

pub fn settings(root: &Path) -> Settings {
    Settings {
        env: [("PATH".into(), "/usr/bin:/bin".into())].into(),
        cwd: root.join("project"),
        temp_dir: root.join("tmp"),
        jobs: Some(4),
        memory: Some(64 << 30),
        budget_dir: Some(root.join("budget")),
        cache: Some(CacheSettings { dir: root.join("cache"), max_size: 1 << 30 }),
        known_programs: &["*gcc*", "cc1", "*as", "cp"],
        compilers: &["cc1", "*as"],
        variables: &["CPATH", "LC_*"],
        ..Settings::default()
    }
}

impl Site {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        for folder in ["project", "tmp"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self { settings: settings(root.path()), root }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.settings.cwd.join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Written by another process, since a thread that forks meanwhile would keep the file busy.
    pub fn program(&self, name: &str, text: &str) {
        let mut writer = process::Command::new("sh");
        writer.args(["-c", r#"printf %s "$1" > "$0""#]).arg(self.path(name)).arg(text);
        assert!(writer.status().unwrap().success());
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn link(&self, name: &str, target: &str) {
        let _ = fs::remove_file(self.path(name));
        symlink(target, self.path(name)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.settings.env.insert(name.into(), value.into());
    }

    pub fn engine(&self) -> Engine {
        Engine::new(self.settings.clone())
    }

    pub fn cache(&self) -> &CacheSettings {
        self.settings.cache.as_ref().unwrap()
    }

    pub fn disk(&self) -> Disk {
        Disk::new(self.cache())
    }

    pub fn cache_files(&self, extension: &str) -> Vec<PathBuf> {
        let shards = children(&self.cache().dir).into_iter().flat_map(|root| children(&root));
        let files = shards.flat_map(|shard| children(&shard));
        files.filter(|file| file.extension().is_some_and(|own| own == extension)).collect()
    }

    pub fn run(&self, actions: &[Action]) -> Vec<ActionResult> {
        run(&mut self.engine(), actions)
    }

    /// Runs actions that succeed. Returns why each ran, and the text of the work file `out`.
    pub fn build(&self, actions: &[Action]) -> (Vec<String>, String) {
        let mut engine = self.engine();
        let reports = run(&mut engine, actions);
        for report in &reports {
            let said = String::from_utf8_lossy(&report.printed.stderr);
            assert_eq!(report.outcome, Outcome::Succeeded, "{said}");
        }
        let out = engine.read(&work("out")).unwrap().unwrap_or_default();
        (reports.iter().map(reason).collect(), String::from_utf8_lossy(&out).into())
    }

    /// Builds with and without the cache, checks that both agree, and says why the action ran.
    pub fn why(&self, action: &Action) -> String {
        let actions = std::slice::from_ref(action);
        let (mut reasons, cached) = self.build(actions);
        let mut engine = Engine::new(Settings { cache: None, ..self.settings.clone() });
        run(&mut engine, actions);
        let plain = engine.read(&work("out")).unwrap().unwrap_or_default();
        assert_eq!(cached, String::from_utf8_lossy(&plain));
        reasons.remove(0)
    }

    /// Checks that the action runs for this reason, and is a hit afterwards.
    #[track_caller]
    pub fn misses(&self, action: &Action, reason: &str) {
        assert_eq!(self.why(action), reason);
        assert_eq!(self.build(std::slice::from_ref(action)).0, ["hit"]);
    }

    /// The command that runs [`crate::processes::child`] on this site.
    pub fn child_command(&self, scripts: &[&str]) -> process::Command {
        let mut command = process::Command::new(std::env::current_exe().unwrap());
        command
            .args(["--ignored", "--exact", "processes::child", "--nocapture"])
            .env("SITE", self.root.path())
            .env("SCRIPTS", scripts.join("\n"))
            .env_remove("MAKEFLAGS")
            .env_remove("CARGO_MAKEFLAGS")
            .stdout(Stdio::null());
        command
    }

    pub fn spawn(&self, scripts: &[&str], variables: &[(&str, &str)]) -> Child {
        self.child_command(scripts).envs(variables.iter().copied()).spawn().unwrap()
    }

    /// The most actions that were between `echo + >>log` and `echo - >>log` at once.
    pub fn most_at_once(&self) -> i32 {
        let mut now = 0;
        let log = self.read("log");
        let counts = log.lines().map(|line| {
            now += if line == "+" { 1 } else { -1 };
            now
        });
        counts.max().unwrap()
    }
}

pub fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

pub fn run(engine: &mut Engine, actions: &[Action]) -> Vec<ActionResult> {
    engine.run(&Graph { actions: actions.to_vec() }, &mut |_| {}).unwrap()
}

pub fn reason(report: &ActionResult) -> String {
    match &report.cache {
        CacheResult::Hit => "hit".into(),
        CacheResult::Miss(reason) => reason.clone(),
        CacheResult::Off => "off".into(),
    }
}

pub fn work(name: &str) -> PathBuf {
    Path::new(WORK).join(name)
}

/// In `args`, `%` stands for the work folder and a slash.
pub fn command(program: &str, args: &[&str], caching: Caching) -> Action {
    let args = args.iter().map(|arg| arg.replace('%', &format!("{WORK}/")).into()).collect();
    let command = Command { program: program.into(), args, ..Command::default() };
    Action::new("tool", Program::Command(command), caching)
}

pub fn script(text: &str, inputs: &[&str], outputs: &[&str]) -> Action {
    let paths = |names: &[&str]| names.iter().map(|name| work(name)).collect();
    let action = command("sh", &["-c", text], Caching::Observed);
    Action { inputs: paths(inputs), outputs: paths(outputs), variant: outputs.concat(), ..action }
}

pub fn uncached(text: &str) -> Action {
    Action { caching: Caching::Never, ..script(text, &[], &[]) }
}

/// Runs gcc on `a.c`, into the work file `out`.
pub fn gcc(flags: &[&str]) -> Action {
    let action =
        command("/usr/bin/gcc", &[flags, &["a.c", "-o", "%out"]].concat(), Caching::Observed);
    Action { outputs: vec![work("out")], located: false, ..action }
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited a minute in vain");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Waits until the cache trusts the stamps of the files written so far.
pub fn settle() {
    std::thread::sleep(Duration::from_millis(150));
}
