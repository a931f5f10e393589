//! When something goes wrong: one message with the cause, a non-zero status and nothing left behind.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use warpcc_testkit::{Sandbox, tools};

const COMPILERS: [&str; 2] = ["nvcc", "clang++-22 -Wno-unknown-cuda-version -nocudainc"];

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__attribute__((device)) int f() { return 1; }\n");
    sandbox
}

/// A ptxas that answers questions as the real one does, and runs `body` when it has to assemble.
fn ptxas_that(sandbox: &Sandbox, body: &str) {
    sandbox.script(
        "tools/ptxas",
        &format!("case \"$*\" in *-m64*) {body};; esac\nexec \"$CUDA/bin/ptxas\" \"$@\""),
    );
}

#[track_caller]
fn assert_nothing_left(sandbox: &Sandbox) {
    assert!(
        !sandbox.list(".").iter().any(|name| name.contains(".o") || name.starts_with('.')),
        "{:?}",
        sandbox.list(".")
    );
    assert_eq!(sandbox.list(sandbox.var("TMPDIR")), [""; 0]);
}

#[test]
fn an_unknown_arch_is_named() {
    let sandbox = project();
    sandbox
        .fails("warpcc nvcc -c k.cu -arch=sm_52")
        .stderr_has("sm_52")
        .stderr_has("--list-gpu-code")
        .stderr_lacks("#$");
    sandbox
        .fails("warpcc clang++-22 -c k.cu --offload-arch=sm_999")
        .stderr_has("sm_999")
        .stderr_lacks("-cc1");
    sandbox
        .fails("warpcc clang++-22 -c k.cu --offload-arch=sm_52")
        .stderr_has("cannot assemble sm_52")
        .stderr_has("sm_75");
    assert_nothing_left(&sandbox);
}

#[test]
fn a_missing_tool_or_file_is_named() {
    let sandbox = project();
    sandbox.fails("warpcc /nowhere/nvcc -c k.cu").stderr_has("no compiler at /nowhere/nvcc");
    sandbox.fails("warpcc clang++-99 -c k.cu").stderr_has("cannot find clang++-99");
    for compiler in COMPILERS {
        sandbox
            .fails(&format!("warpcc {compiler} -c k.cu --ptxas-path=gone"))
            .stderr_has("no ptxas at");
        sandbox
            .fails(&format!("warpcc {compiler} -c k.cu --toolkit=/nowhere"))
            .stderr_has("/nowhere");
        let ran = sandbox.fails(&format!("warpcc {compiler} -c missing.cu"));
        assert_eq!(ran.stderr.matches("missing.cu").count(), 1, "{ran}");
        sandbox
            .fails(&format!("warpcc {compiler} -c k.cu -o no/such/folder.o"))
            .stderr_has("no/such/folder.o");
    }
    assert_nothing_left(&sandbox);

    let bare = Sandbox::without_toolkit();
    bare.write("k.cu", "");
    for compiler in ["nvcc", "clang++-22"] {
        bare.fails(&format!("warpcc {compiler} -c k.cu"))
            .stderr_has("warpcc: error")
            .stderr_has("hint");
    }
}

#[test]
fn an_error_in_the_source_is_shown_once_with_the_compilers_status() {
    let sandbox = project();
    sandbox.write("k.cu", "int f() { return undeclared; }\n");
    for compiler in [
        "nvcc -arch=all-major",
        "clang++-22 -nocudainc --cuda-path=$CUDA --offload-arch=sm_80,sm_90",
    ] {
        let ran = sandbox.fails(&format!("warpcc {compiler} -c k.cu -MD")).stderr_lacks("warpcc");
        assert_eq!(ran.stderr.matches("error: ").count(), 1, "{ran}");
        assert_eq!(ran.status, sandbox.fails(&format!("{compiler} -c k.cu")).status);
    }
    assert_nothing_left(&sandbox);
}

#[test]
fn a_child_that_crashes_is_killed_or_fails_silently_is_named() {
    let sandbox = project();
    for (body, cause) in
        [("kill -SEGV $$", "SIGSEGV"), ("kill -KILL $$", "SIGKILL"), ("exit 9", "status 9")]
    {
        ptxas_that(&sandbox, body);
        for compiler in COMPILERS {
            let ran = sandbox.fails(&format!("warpcc {compiler} -c k.cu --ptxas-path=tools/ptxas"));
            assert_eq!(ran.stderr.matches("error").count(), 1, "{ran}");
            if compiler != "nvcc" && body == "exit 9" {
                ran.stderr_has("error: ptxas command failed with exit code 9");
            } else {
                ran.stderr_has("ptxas sm_75 k.cu").stderr_has(cause);
            }
            assert_nothing_left(&sandbox);
        }
    }
}

#[test]
fn a_full_disk_is_named() {
    let sandbox = project();
    for compiler in COMPILERS {
        sandbox
            .fails(&format!("warpcc {compiler} -c k.cu -o /dev/full"))
            .stderr_has("No space left");
    }
    assert_nothing_left(&sandbox);
}

#[test]
fn a_response_file_that_includes_itself_is_refused() {
    let sandbox = project();
    sandbox.write("a.txt", "-optf b.txt");
    sandbox.write("b.txt", "-O2 -optf ./a.txt");
    sandbox.fails("warpcc nvcc -c k.cu -optf a.txt").stderr_has("a.txt includes itself");
    sandbox.write("a.rsp", "@a.rsp");
    sandbox.fails("warpcc clang++-22 -c k.cu @a.rsp").stderr_has("a.rsp includes itself");
    sandbox.fails("warpcc clang++-22 -c k.cu @/dev/zero").stderr_has("limit");
    sandbox.write("wide.rsp", b"\xff\xfe-\0c");
    sandbox.fails("warpcc clang++-22 k.cu @wide.rsp").stderr_has("UTF-16");
}

#[test]
fn known_failures_come_with_advice() {
    let sandbox = project();
    sandbox.fails("warpcc nvcc k.cu -pthread").stderr_has("-forward-unknown-to-host-compiler");
    sandbox.fails("warpcc nvcc k.cu -Wl,-rpath,/lib").stderr_has("-Xlinker");
    sandbox
        .fails("warpcc clang++-22 -S -emit-llvm k.cu")
        .stderr_has("--cuda-host-only or --cuda-device-only");

    sandbox.write("wgmma.cu", "__global__ void k() { asm(\"wgmma.fence.sync.aligned;\"); }\n");
    sandbox
        .fails("warpcc nvcc -c wgmma.cu -arch=sm_90a")
        .stderr_has("-gencode arch=compute_90a,code=sm_90a");

    sandbox.script(
        "old/nvcc",
        "echo \"nvcc fatal   : Unknown option '--compress-mode=size'\" >&2; exit 1",
    );
    sandbox
        .fails("warpcc old/nvcc -c k.cu --compress-mode=size --ptx-version=8.0")
        .stderr_has("CUDA 12.8")
        .stderr_has("12.4 driver");

    sandbox.write("newer/cuda_runtime.h", "#error a toolkit that this clang has never met\n");
    sandbox
        .fails("warpcc clang++-19 -c k.cu -Inewer")
        .stderr_has("clang++-19 cannot compile its CUDA headers against CUDA 13.0");
}

#[test]
fn a_cicc_that_is_newer_than_its_ptxas_is_named_with_it() {
    let sandbox = project();
    sandbox.ok("cp -rs $CUDA skewed");
    std::fs::remove_file(sandbox.path("skewed/bin/ptxas")).unwrap();
    std::os::unix::fs::symlink(tools::ptxas("12.2"), sandbox.path("skewed/bin/ptxas")).unwrap();
    let ran = sandbox.fails("warpcc skewed/bin/nvcc -cubin k.cu");
    ran.stderr_has("cicc writes newer PTX than").stderr_has("skewed/bin/ptxas");
}

/// Records how many assemblers run at once.
const COUNTING: &str =
    "touch running/$$; sleep 0.3; ls running | wc -l >> counts; sleep 0.3; rm running/$$";

#[test]
fn jobs_run_in_parallel_within_the_limit_and_the_jobserver() {
    let mut sandbox = project();
    ptxas_that(&sandbox, COUNTING);
    sandbox
        .set_env("WARPCC_CACHE", "off")
        .set_env("WARPCC", tools::warpcc())
        .set_env("WARPCC_BUDGET_DIR", "budget");
    let args = format!(
        "{} -c k.cu --offload-arch=sm_80,sm_86,sm_89,sm_90 --ptxas-path=tools/ptxas",
        COMPILERS[1]
    );
    // The first recipe holds one of make's two tokens until the compile is over.
    let wait = "while [ ! -e k.o ]; do sleep 0.1; done";
    sandbox.write(
        "Makefile",
        format!("shared: other compile\nother:\n\t{wait}\ncompile:\n\t$(PLUS)$(WARPCC) {args}\n"),
    );
    sandbox.ok("mkdir running");
    let most_at_once = |command: &str, jobs: &str| {
        sandbox.ok("rm -f counts k.o");
        sandbox.cmd(command).env("WARPCC_JOBS", jobs).ok();
        sandbox
            .read("counts")
            .lines()
            .map(|count| count.trim().parse::<usize>().unwrap())
            .max()
            .unwrap()
    };
    let cores = std::thread::available_parallelism().unwrap().get();
    assert_eq!(most_at_once(&format!("warpcc {args}"), "").min(2), cores.min(2));
    assert_eq!(most_at_once(&format!("warpcc {args}"), "1"), 1);
    // Without the plus, make closes the jobserver's pipe for the recipe.
    for plus in ["+", ""] {
        assert_eq!(most_at_once(&format!("make -j2 compile PLUS={plus}"), ""), cores.min(2));
        assert_eq!(most_at_once(&format!("make -j2 shared PLUS={plus}"), ""), 1);
    }
    assert_eq!(most_at_once("make -j compile", "").min(2), cores.min(2));
    assert_eq!(
        most_at_once(&format!("env MAKEFLAGS=--jobserver-auth=98,99 $WARPCC {args}"), ""),
        1
    );
}

#[test]
fn a_signal_stops_the_children_returns_tokens_and_leaves_no_file() {
    use std::io::{Read, Write};

    for (name, number) in [("INT", 2), ("TERM", 15), ("USR2", 12), ("40", 40)] {
        let mut sandbox = project();
        sandbox.set_env("WARPCC_BUDGET_DIR", "budget");
        ptxas_that(&sandbox, "echo $$ >> started; exec sleep 60");
        sandbox.ok("mkfifo tokens");
        let mut tokens =
            std::fs::File::options().read(true).write(true).open(sandbox.path("tokens")).unwrap();
        tokens.write_all(b"+").unwrap();
        let command = format!(
            "warpcc {} -c k.cu --offload-arch=sm_80,sm_90 --ptxas-path=tools/ptxas",
            COMPILERS[1]
        );
        let jobserver = format!("-j2 --jobserver-auth=fifo:{}", sandbox.path("tokens").display());
        let mut child =
            sandbox.cmd(&command).env("MAKEFLAGS", jobserver).into_command().spawn().unwrap();
        let expected = std::thread::available_parallelism().unwrap().get().min(2);
        while !sandbox.exists("started") || sandbox.read("started").lines().count() < expected {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(20));
        }
        sandbox.ok(&format!("sh -c 'kill -{name} {}'", child.id()));
        assert_eq!(child.wait().unwrap().signal(), Some(number));

        for pid in sandbox.read("started").lines() {
            assert!(!std::path::Path::new("/proc").join(pid).exists(), "{pid} still runs");
        }
        tokens.write_all(b".").unwrap();
        let mut left = [0; 8];
        let count = tokens.read(&mut left).unwrap();
        assert_eq!(&left[..count], b"+.");
        assert_nothing_left(&sandbox);
    }
}

#[test]
fn outputs_that_are_links_end_up_where_the_bare_compiler_puts_them() {
    let sandbox = project();
    let clang = format!("{} -nocudalib --cuda-path=$CUDA --offload-arch=sm_80", COMPILERS[1]);
    sandbox.ok("nvcc -ptx k.cu");
    for line in [
        "nvcc -c k.cu -MD -MF deps".to_owned(),
        "nvcc -cubin k.ptx".to_owned(),
        format!("{clang} -c k.cu -MD -MF deps"),
        format!("{clang} -S --cuda-device-only k.cu"),
    ] {
        let changed = |launcher: &str, link: &str| {
            let files = ["out", "deps"].map(|name| (name, format!("{name}.other")));
            for (name, other) in &files {
                sandbox.write(other, "old");
                sandbox.ok(&format!("{link} {other} {name}"));
            }
            sandbox.ok(&format!("{launcher} {line} -o out"));
            let changed =
                files.map(|(name, other)| [name, &other].map(|it| sandbox.read(it) != "old"));
            sandbox.ok("rm out deps");
            changed
        };
        let bare = changed("env", "ln -s");
        assert_eq!([changed("warpcc", "ln -s"), changed("warpcc", "ln")], [bare; 2], "{line}");
    }
}
