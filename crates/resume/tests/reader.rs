//! A small C program does what compilers will not do on demand. Each result is compared with its own.
#![cfg(target_arch = "x86_64")]

use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{fs, io, ptr};

use warpcc_resume::{Access, Arg, Attempt, Refusal, Store, Summary, Task};

const HEADER_SIZE: usize = 400_000;

struct Project {
    folder: tempfile::TempDir,
    room: u64,
    accesses: Vec<Access>,
}

impl Project {
    fn new() -> Self {
        let project =
            Self { folder: tempfile::tempdir().unwrap(), room: 1 << 30, accesses: Vec::new() };
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reader.c");
        assert!(
            Command::new("cc")
                .args([source, "-o"])
                .arg(project.path("reader"))
                .status()
                .unwrap()
                .success()
        );
        project.write("settings", "first");
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn images(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(self.path("images")).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension().unwrap() == "image").collect()
    }

    /// The source has a large header for each word, which is its first line.
    fn run(&mut self, name: &str, headers: &[&str]) -> Result<Summary, Refusal> {
        let mut text = format!("# 0 \"{name}\"\n");
        for header in headers {
            let lines = "int declaration();\n".repeat(HEADER_SIZE / 19 + 1);
            text += &format!("# 1 \"{header}.h\" 1\n{header}\n{lines}# 2 \"{name}\" 2\n");
        }
        let [source, input, output] = ["text.ii", "input", "output"].map(|name| self.path(name));
        fs::write(&source, text + name + "\n").unwrap();
        let command = || {
            let mut command = Command::new(self.path("reader"));
            command.env_clear().current_dir(self.folder.path());
            command
        };
        let plain = command()
            .arg(name)
            .args([&source, &input, &output])
            .env("GREETING", "hello")
            .output()
            .unwrap();
        let expected = fs::read_to_string(&output).unwrap();
        fs::remove_file(&output).unwrap();
        let _ = fs::remove_file(self.path("link"));

        let task = Task {
            program: self.path("reader"),
            args: vec![
                Arg::Name(name.into()),
                Arg::Text(source),
                Arg::Input(input),
                Arg::Output(output.clone()),
            ],
            env: vec![("GREETING".into(), "hello".into())],
            withheld: Vec::new(),
            is_read_unseen: &|_| false,
            may_guess: &|| true,
            cwd: self.folder.path().into(),
            temp_dir: self.folder.path().into(),
            only_copies_names: true,
            digest: &|path| Some(blake3::hash(&fs::read(path).ok()?).into()),
        };
        let store = Store::open(&self.path("images"), self.room)?;
        let mut attempt = Attempt::prepare(&store, &task)?;
        let mut command = command();
        command.args(attempt.args()).envs(attempt.env().iter().cloned()).stderr(Stdio::piped());
        // SAFETY: the hook makes one system call, and the wait takes no pointer.
        let mut child = unsafe {
            command.pre_exec(|| Ok(_ = libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize)));
            let child = command.spawn().unwrap();
            libc::waitpid(child.id() as i32, ptr::null_mut(), 0);
            child
        };
        self.accesses.clear();
        let (status, _) =
            attempt.follow(child.id() as i32, &mut |it| self.accesses.push(it.clone()));
        let mut stderr = io::read_to_string(child.stderr.take().unwrap()).unwrap().into_bytes();
        let summary = attempt.finish([&mut Vec::new(), &mut stderr]);
        assert_eq!(output.exists(), summary.is_ok());
        if summary.is_ok() {
            assert_eq!((status, stderr), (0, plain.stderr));
            assert_eq!(fs::read_to_string(output).unwrap(), expected);
        }
        summary
    }

    /// How many headers were skipped, and how many images saved.
    #[track_caller]
    fn counts(&mut self, name: &str, headers: &[&str]) -> (usize, usize) {
        let summary = self.run(name, headers).unwrap();
        (summary.skipped / HEADER_SIZE, summary.saved_images)
    }
}

#[test]
fn a_resumed_process_has_all_its_state_and_its_own_name() {
    let mut project = Project::new();
    assert_eq!(project.counts("one.c", &["warn"]), (0, 1));
    assert_eq!(project.counts("another.c", &["warn"]), (1, 0));
    assert!(project.accesses.contains(&Access::Variable("GREETING".into())));
    // An image of a process that was itself resumed.
    assert_eq!(project.counts("three.c", &["warn", "warn"]), (1, 1));
    assert_eq!(project.counts("four.c", &["warn", "warn"]), (2, 0));
}

#[test]
fn images_are_saved_where_sources_part_and_only_two_on_a_guess() {
    let mut project = Project::new();
    assert_eq!(project.counts("1.c", &["common", "a"]), (0, 1));
    assert_eq!(project.counts("2.c", &["common", "b"]), (0, 2));
    assert_eq!(project.counts("3.c", &["common", "c"]), (1, 0));
    assert!(project.run("4.c", &["d"]).is_err());
    assert_eq!(project.counts("4.c", &["d"]), (0, 1));
}

#[test]
fn an_image_holds_only_while_the_files_that_it_read_do() {
    let mut project = Project::new();
    assert_eq!(project.counts("a.c", &["settings"]), (0, 1));
    assert_eq!(project.counts("a.c", &["settings"]), (1, 0));
    assert!(project.accesses.contains(&Access::Read("settings".into())));
    project.write("settings", "other");
    assert_eq!(project.counts("a.c", &["settings"]), (0, 1));
}

#[test]
fn an_image_that_has_seen_another_input_serves_only_that_input() {
    let mut project = Project::new();
    let headers = ["common", "between", "input", "last"];
    project.write("input", "one");
    assert_eq!(project.counts("a.c", &headers), (0, 1));
    assert_eq!(project.counts("a.c", &headers), (4, 0));
    project.write("input", "two");
    assert_eq!(project.counts("b.c", &headers).0, 0);
    project.write("input", "three");
    assert_eq!(project.counts("c.c", &headers).0, 2);
}

#[test]
fn a_process_that_builds_on_its_name_gets_the_real_one_from_the_start() {
    let mut project = Project::new();
    assert_eq!(project.run("a.c", &["id"]), Err(Refusal::UsedName));
    assert_eq!(project.counts("a.c", &["id"]), (0, 1));
    assert_eq!(project.counts("a.c", &["id"]), (1, 0));
}

#[test]
fn an_unknown_system_call_is_never_made() {
    let mut project = Project::new();
    for _ in 0..2 {
        assert_eq!(
            project.run("a.c", &["link"]).unwrap_err().to_string(),
            "it makes system call 88"
        );
    }
    assert!(project.images().is_empty() && !project.path("link").is_symlink());
}

#[test]
fn a_damaged_image_is_removed_and_never_run() {
    let mut project = Project::new();
    assert_eq!(project.counts("a.c", &["warn"]), (0, 1));
    for place in [|_| 0, |size| size / 2, |size| size - 100, |size: u64| size - 1] {
        let [image] = &project.images()[..] else { panic!("there is one image") };
        let file = fs::File::options().read(true).write(true).open(image).unwrap();
        let (at, mut byte) = (place(file.metadata().unwrap().len()), [0]);
        file.read_exact_at(&mut byte, at).unwrap();
        file.write_all_at(&[byte[0] ^ 1], at).unwrap();
        let mut summary = project.run("a.c", &["warn"]);
        if summary == Err(Refusal::Damaged) {
            summary = project.run("a.c", &["warn"]);
        }
        assert_eq!(summary.map(|it| (it.skipped, it.saved_images)), Ok((0, 1)));
    }
}

#[test]
fn images_stay_within_their_room_and_private() {
    let mut project = Project::new();
    project.room = 1 << 20;
    assert_eq!(
        project.run("a.c", &["warn"]).unwrap_err().to_string(),
        "the cache has no room for an image"
    );
    project.room = 1 << 30;
    let open = std::os::unix::fs::PermissionsExt::from_mode(0o750);
    fs::set_permissions(project.path("images"), open).unwrap();
    assert!(project.run("a.c", &["warn"]).unwrap_err().to_string().ends_with("is not private"));
}

#[test]
fn an_image_holds_only_for_the_program_that_a_link_leads_to() {
    let mut project = Project::new();
    let [link, one, other] = ["reader", "one", "other"].map(|name| project.path(name));
    fs::rename(&link, &one).unwrap();
    fs::hard_link(&one, &other).unwrap();
    for program in [one, other] {
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(program, &link).unwrap();
        assert_eq!(project.counts("a.c", &["warn"]), (0, 1));
    }
}
