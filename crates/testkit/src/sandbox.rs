//! A temporary project with its own home, cache, data and temporary folders.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::{Cmd, Ran, differences, tools};

pub struct Sandbox {
    root: TempDir,
    vars: BTreeMap<OsString, OsString>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// A sandbox on CUDA 13.0.
    pub fn new() -> Self {
        Self::with_toolkit(tools::cuda_13_0())
    }

    /// The toolkit is `WARPCC_TOOLKIT`, its `bin` is on `PATH`, and `$CUDA` names it in commands.
    pub fn with_toolkit(root: impl AsRef<Path>) -> Self {
        let root = root.as_ref();
        let mut sandbox = Self::without_toolkit();
        sandbox.set_env("WARPCC_TOOLKIT", root).set_env("CUDA", root);
        sandbox.prepend_path(root.join("bin"));
        sandbox
    }

    pub fn without_toolkit() -> Self {
        let root = tempfile::tempdir_in(env::temp_dir().canonicalize().unwrap()).unwrap();
        let mut sandbox = Self { root, vars: BTreeMap::new() };
        fs::create_dir(sandbox.dir()).unwrap();
        for (name, dir) in [
            ("HOME", "home"),
            ("XDG_CACHE_HOME", "cache"),
            ("XDG_DATA_HOME", "data"),
            ("TMPDIR", "tmp"),
            ("WARPCC_TOOLKIT_PLACES", "places"),
        ] {
            let dir = sandbox.root.path().join(dir);
            fs::create_dir(&dir).unwrap();
            sandbox.set_env(name, dir);
        }
        sandbox.set_env("PATH", env::join_paths(tools::program_dirs()).unwrap());
        // No test asks a cloud's metadata service for credentials.
        sandbox.set_env("AWS_EC2_METADATA_DISABLED", "true");
        sandbox.set_env("WARPCC_REMOTE_METADATA", "off");
        sandbox
    }

    /// Sets a variable for every later command.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.vars.insert(name.into(), value.as_ref().into());
        self
    }

    /// Puts a folder, absolute or within the project, first on `PATH`.
    pub fn prepend_path(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        let path = self.var("PATH");
        let dirs = std::iter::once(self.path(dir)).chain(env::split_paths(&path));
        self.set_env("PATH", env::join_paths(dirs).unwrap())
    }

    /// Lets commands download with this machine's pip and its index settings.
    pub fn allow_downloads(&mut self) -> &mut Self {
        let passed = ["PIP_", "UV_", "SSL_", "REQUESTS_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
        self.vars.extend(env::vars_os().filter(|(name, _)| {
            passed.iter().any(|start| name.to_string_lossy().to_uppercase().starts_with(start))
        }));
        let home = env::home_dir().unwrap_or_default();
        self.set_env(
            "XDG_CONFIG_HOME",
            env::var_os("XDG_CONFIG_HOME").unwrap_or(home.join(".config").into()),
        );
        let (ours, theirs) = (self.var("PATH"), env::var_os("PATH").unwrap_or_default());
        let dirs = env::split_paths(&ours).chain(env::split_paths(&theirs));
        self.set_env("PATH", env::join_paths(dirs).unwrap())
    }

    /// A variable as commands see it, such as `TMPDIR`, `XDG_CACHE_HOME` or `XDG_DATA_HOME`.
    pub fn var(&self, name: &str) -> PathBuf {
        PathBuf::from(&self.vars[OsStr::new(name)])
    }

    /// The project folder, where commands run.
    pub fn dir(&self) -> PathBuf {
        self.root.path().join("project")
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir().join(name)
    }

    /// Writes a file, with the folders above it, and returns its absolute path.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Writes an executable `sh` script.
    pub fn script(&self, name: impl AsRef<Path>, body: &str) -> PathBuf {
        let path = self.write(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    #[track_caller]
    pub fn bytes(&self, name: impl AsRef<Path>) -> Vec<u8> {
        let path = self.path(name);
        fs::read(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&self.bytes(name)).into_owned()
    }

    pub fn exists(&self, name: impl AsRef<Path>) -> bool {
        self.path(name).exists()
    }

    /// The names in a folder, sorted; none if there is no such folder.
    pub fn list(&self, dir: impl AsRef<Path>) -> Vec<String> {
        let entries = self.path(dir).read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().display().to_string()).collect();
        names.sort();
        names
    }

    /// A command line, split as a shell would but run without one. A first word of `warpcc` is
    /// the binary under test, and `$NAME` is the sandbox's variable, if it has one of that name.
    #[track_caller]
    pub fn cmd(&self, line: &str) -> Cmd {
        let words = shlex::split(line).expect("the command's quotes are balanced");
        let mut words = words.iter().map(|word| self.expand(word));
        let mut command = match words.next().expect("the command has a program") {
            program if program == "warpcc" => Command::new(tools::warpcc()),
            program if program.contains('/') => Command::new(self.path(program)),
            program => Command::new(program),
        };
        command.args(words).env_clear().envs(&self.vars).current_dir(self.dir());
        Cmd(command)
    }

    fn expand(&self, word: &str) -> String {
        // In reverse, so that `$CUDA_HOME` is tried before `$CUDA`.
        self.vars.iter().rev().fold(word.to_owned(), |word, (name, value)| {
            word.replace(&format!("${}", name.display()), &value.to_string_lossy())
        })
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Ran {
        self.cmd(line).ok()
    }

    #[track_caller]
    pub fn fails(&self, line: &str) -> Ran {
        self.cmd(line).fails()
    }

    /// Runs cuobjdump with these options on a file and returns what it printed.
    #[track_caller]
    pub fn cuobjdump(&self, options: &str, file: impl AsRef<Path>) -> String {
        let program = tools::program("cuobjdump");
        let line = format!("{} {options}", shlex::try_quote(program.to_str().unwrap()).unwrap());
        let command = self.cmd(&line).env("NVDISASM_PATH", program.parent().unwrap());
        command.arg(file.as_ref()).ok().stdout
    }

    /// The images that cuobjdump sees in a file, sorted: `ptx sm_80`, `sass sm_90a`.
    #[track_caller]
    pub fn images(&self, file: impl AsRef<Path>) -> Vec<String> {
        let listing = self.cuobjdump("--all-fatbin --list-elf --list-ptx", file);
        let image = |line: &str| {
            let mut parts = line.trim_end().rsplit('.');
            let kind = match parts.next()? {
                "cubin" => "sass",
                "ptx" => "ptx",
                _ => return None,
            };
            Some(format!("{kind} {}", parts.next()?))
        };
        let mut images: Vec<_> = listing.lines().filter_map(image).collect();
        images.sort();
        images
    }

    /// See [`differences`].
    #[track_caller]
    pub fn assert_same_code(&self, left: impl AsRef<Path>, right: impl AsRef<Path>) {
        let (left, right) = (left.as_ref(), right.as_ref());
        let found = differences(&self.bytes(left), &self.bytes(right));
        assert!(found.is_empty(), "{left:?} and {right:?} differ:\n{}", found.join("\n"));
    }
}
