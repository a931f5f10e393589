//! The watch itself: what it leaves alone, and what is left of it on stricter systems.

use std::os::fd::AsRawFd;
use std::{env, fs, process, ptr};

use warpcc_action::{Action, Caching};
use warpcc_exec::Watching;

use crate::support::*;

const FIRST: &str = "first build";
const UNWATCHED: &str = "not cached: this system does not let warpcc see which files it reads";

/// Builds a program from C in the project.
fn compile(site: &Site, name: &str, text: &str) {
    site.write("program.c", text);
    site.build(&[uncached(&format!("gcc -w -D_GNU_SOURCE program.c -o {name}"))]);
}

/// Runs a test again in a process to which the kernel refuses these calls, and kills for ptrace.
fn rerun_without(site: &Site, test: &str, calls: &[&str]) {
    let refusals = calls.iter().map(|call| format!("REFUSE(SYS_{call}),")).collect::<String>();
    let answer =
        if calls == ["ptrace"] { "SECCOMP_RET_KILL_PROCESS" } else { "SECCOMP_RET_ERRNO | 1" };
    let text = format!(
        "#include <linux/filter.h>\n#include <linux/seccomp.h>\n#include <sys/prctl.h>
        #include <sys/syscall.h>
        #define REFUSE(n) {{BPF_JMP | BPF_JEQ, 0, 1, n}}, {{BPF_RET, 0, 0, {answer}}}
        #define SYS_any_filter SYS_prctl
        int main(int count, char **args) {{
            struct sock_filter code[] = {{
                {{BPF_LD | BPF_ABS, 0, 0, 0}}, {{BPF_JMP | BPF_JEQ, 0, 4, SYS_prctl}},
                {{BPF_LD | BPF_ABS, 0, 0, 16}}, {{BPF_JMP | BPF_JEQ, 1, 0, PR_SET_SECCOMP}},
                {{BPF_RET, 0, 0, SECCOMP_RET_ALLOW}}, {{BPF_LD | BPF_ABS, 0, 0, 0}},
                {refusals} {{BPF_RET, 0, 0, SECCOMP_RET_ALLOW}}}};
            struct sock_fprog filter = {{sizeof code / sizeof *code, code}};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) || execv(args[1], args + 1);
        }}"
    );
    compile(site, "refuse", &text);
    rerun(site, test, process::Command::new(site.path("refuse")).env("REFUSED", calls.join(" ")));
}

fn rerun(site: &Site, test: &str, through: &mut process::Command) {
    through.arg(env::current_exe().unwrap()).args(["--exact", &format!("watch::{test}")]);
    let output = through.env("SITE", site.settings.cwd.parent().unwrap()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("1 passed"), "{said}{}", output.stderr.escape_ascii());
}

/// In a test that runs again, the first run's site.
fn outer_site() -> Option<Site> {
    let (root, mut site) = (env::var_os("SITE")?, Site::new());
    site.settings = settings(root.as_ref());
    Some(site)
}

#[test]
fn without_seccomp_or_process_vm_readv_everything_is_still_noticed() {
    let Some(site) = outer_site() else {
        const NAME: &str = "without_seccomp_or_process_vm_readv_everything_is_still_noticed";
        assert_eq!(Watching::here(), Watching::Filtered);
        rerun_without(&Site::new(), NAME, &["seccomp", "process_vm_readv"]);
        return rerun_without(&Site::new(), NAME, &["seccomp", "any_filter"]);
    };
    let has_filter = !env::var("REFUSED").unwrap().contains("any_filter");
    let expected = if has_filter { Watching::FilteredByPrctl } else { Watching::Unfiltered };
    assert_eq!(Watching::here(), expected);
    let action = gcc(&["-E", "-Iearly", "-Ilate"]);
    site.write("a.c", "#include <value.h>\n");
    site.write("early/other.h", "");
    for (header, text, reason) in [
        ("late/value.h", "int one;", FIRST),
        ("late/value.h", "int two;", "value.h changed"),
        ("early/value.h", "int shadow;", "new file early/value.h"),
    ] {
        site.write(header, text);
        site.misses(&action, reason);
    }
}

#[test]
fn without_ptrace_only_closed_actions_are_cached_and_only_for_there() {
    let copy = |program, args: &[&str], caching| Action {
        inputs: vec!["in".into()],
        outputs: vec![work("out")],
        ..command(program, &[args, &["in", "%out"]].concat(), caching)
    };
    let closed = copy("cp", &[], Caching::Closed);
    let Some(site) = outer_site() else {
        let site = Site::new();
        let name = "without_ptrace_only_closed_actions_are_cached_and_only_for_there";
        rerun_without(&site, name, &["ptrace"]);
        return site.misses(&closed, "last result was made unwatched");
    };
    assert_eq!(Watching::here(), Watching::Refused);
    site.write("in", "one");
    site.misses(&closed, FIRST);
    site.write("my options", "");
    site.program("wrapper", "#!/bin/sh\ncp \"$@\"\n");
    for action in [
        copy("cp", &[], Caching::Observed),
        copy("./wrapper", &[], Caching::Closed),
        copy("install", &[], Caching::Closed),
        copy("cp", &["--suffix=a,my options"], Caching::Closed),
    ] {
        assert_eq!(site.why(&action), UNWATCHED);
    }
    site.write("in", "two");
    site.build(&[closed]);
}

#[test]
fn a_signal_handler_interrupts_no_file_call() {
    let site = Site::new();
    let text = r#"#include <signal.h>
        #include <sys/time.h>
        volatile int ticks;
        void tick() { ticks++; }
        int main() {
            sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, 0);
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, 0);
            while (ticks < 200) if (access("program.c", 0)) return 1;
        }"#;
    compile(&site, "ticking", text);
    site.misses(&script("./ticking", &[], &[]), FIRST);
}

#[test]
fn an_action_may_trace_its_own_children() {
    let site = Site::new();
    site.write("a.c", "int one;\n");
    let (reasons, calls) = site.build(&[script("strace -fo %out gcc -E a.c", &[], &["out"])]);
    assert!(calls.contains("cc1"), "{calls}");
    assert_eq!(reasons, ["not cached: it traces a process"]);
}

#[test]
fn an_action_that_ends_well_after_losing_a_child_is_not_kept() {
    let site = Site::new();
    let action = Action { caching: Caching::Probe, ..script("sh -c 'kill -KILL $$'; :", &[], &[]) };
    assert_eq!(site.why(&action), "not cached: one of its processes was killed");
    site.misses(&script("yes | head -1; sleep 9 & kill $!; wait", &[], &[]), FIRST);
}

/// `*as` is a compiler to these tests' settings.
#[test]
fn a_compiler_gets_the_c_librarys_own_answers_and_environment() {
    let mut site = Site::new();
    site.set("LD_PRELOAD", "libm.so.6");
    let text = r#"#include <errno.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/stat.h>
        extern char **environ;
        int main(int count, char **args) {
            freopen(args[1], "w", stdout);
            for (char **entry = environ; *entry; entry++) if (**entry != 'T') puts(*entry);
            for (int i = 2; i < count; i++) {
                struct stat found;
                char *real = realpath(args[i], 0);
                printf("%s: %s", args[i], real ?: "");
                printf(" %d", real ? 0 : errno);
                printf(" %d", open(args[i], 0) < 0 ? errno : 0);
                printf(" %ld\n", stat(args[i], &found) ? -errno : found.st_size);
            }
        }"#;
    compile(&site, "paths-as", text);
    site.write("d/e/f", "text");
    let whole = site.path("d");
    for (name, target) in
        [("up", "d/e/.."), ("whole", whole.to_str().unwrap()), ("loop", "loop"), ("dangling", "no")]
    {
        site.link(name, target);
    }
    site.link("d/e/next", "../../up/e/f");
    let parts = ["", ".", "..", "d", "e", "f", "up", "whole", "loop", "dangling", "next", "é"];
    let pairs = parts.iter().flat_map(|first| parts.map(|second| format!("{first}/{second}")));
    let paths: Vec<_> = pairs
        .flat_map(|pair| ["", "whole/", "up//e/"].map(|start| format!("{start}{pair}")))
        .filter(|path| !path.starts_with("../") || path.ends_with('d'))
        .collect();
    let args: Vec<_> = ["%out", ""].into_iter().chain(paths.iter().map(String::as_str)).collect();
    let action =
        Action { outputs: vec![work("out")], ..command("./paths-as", &args, Caching::Observed) };
    site.why(&action);
}

#[test]
fn a_known_program_depends_on_the_variables_that_it_asks_for() {
    let mut site = Site::new();
    let text = r#"#include <stdio.h>
        char *getenv();
        int main(int count, char **args) { fputs(getenv("UNLISTED") ?: "", fopen(args[1], "w")); }"#;
    compile(&site, "asking-gcc", text);
    site.build(&[uncached("gcc -w -static program.c -o static-gcc")]);
    for (program, after_another) in [("./asking-gcc", "hit"), ("./static-gcc", "OTHER changed")] {
        let action = command(program, &["%out"], Caching::Observed);
        let action = Action { outputs: vec![work("out")], variant: program.into(), ..action };
        site.misses(&action, FIRST);
        site.set("UNLISTED", program);
        site.misses(&action, "UNLISTED changed");
        site.set("OTHER", program);
        assert_eq!(site.why(&action), after_another);
    }
}

#[test]
fn many_headers_behind_many_folders_make_a_small_entry_that_misses_nothing() {
    const COUNT: usize = 150;
    let site = Site::new();
    let folders: Vec<_> = (0..COUNT).map(|folder| format!("-Iinclude-{folder}")).collect();
    let action = gcc(&folders.iter().map(String::as_str).chain(["-E"]).collect::<Vec<_>>());
    let headers = (0..COUNT).map(|index| match index % 2 {
        0 => format!("header-{index}.h"),
        _ => format!("library-{index}/all.h"),
    });
    let mut source = String::new();
    for (index, header) in headers.enumerate() {
        site.write(&format!("include-{index}/{header}"), &format!("int v{index};\n"));
        source += &format!("#include <{header}>\n");
    }
    site.write("a.c", &source);
    site.link("include-3/header-140.h", "../target.h");
    settle();
    site.misses(&action, FIRST);
    let sizes = site.cache_files("manifest").into_iter().map(|file| fs::read(file).unwrap().len());
    assert!(sizes.max().unwrap() < 500 * COUNT);
    site.write("include-100/header-50.h", "int too_late;\n");
    assert_eq!(site.why(&action), "hit");
    for (file, reason) in [
        ("include-100/header-148.h", "new file include-100/header-148.h"),
        ("include-7/library-149/all.h", "new folder include-7/library-149"),
        ("target.h", "new file target.h"),
    ] {
        site.write(file, "int shadow;\n");
        site.misses(&action, reason);
    }
}

#[test]
fn a_link_or_folder_that_is_swapped_and_put_back_meanwhile() {
    let link: fn(&Site, bool) = |site, back| site.link("via", if back { "one" } else { "two" });
    let folder: fn(&Site, bool) = |site, _| {
        for (from, to) in [("one", "spare"), ("two", "one"), ("spare", "two")] {
            fs::rename(site.path(from), site.path(to)).unwrap();
        }
    };
    for swap in [link, folder] {
        let site = Site::new();
        site.write("one/value", "1");
        site.write("two/value", "2");
        site.link("via", "one");
        // The work folder sets the pace, since a file that came or went elsewhere would be noticed.
        let text = "pause() { : >%paused; while [ -e %paused ]; do sleep .02; done; }
            cat via/value; pause; cat via/value >%out; pause";
        let reasons = std::thread::scope(|scope| {
            let build = scope.spawn(|| site.build(&[script(text, &[], &["out"])]));
            let paused = || {
                let folders = children(&site.settings.temp_dir).into_iter();
                folders.map(|folder| folder.join("paused")).find(|file| file.exists())
            };
            for back in [false, true] {
                eventually(|| paused().is_some());
                swap(&site, back);
                fs::remove_file(paused().unwrap()).unwrap();
            }
            build.join().unwrap()
        });
        assert_eq!(reasons.1, "2");
        assert!(reasons.0[0].ends_with("changed while it ran"), "{reasons:?}");
    }
}

/// ramfs stands for every file system that is not known. A write to a mapped page moves no time.
#[test]
fn equal_stat_data_proves_nothing_on_an_unknown_file_system() {
    let Some(site) = outer_site() else {
        let (site, mut through) = (Site::new(), process::Command::new("unshare"));
        through.args(["-rm", "sh", "-c", r#"mount -t ramfs none "$0" && exec "$@""#]);
        let name = "equal_stat_data_proves_nothing_on_an_unknown_file_system";
        return rerun(&site, name, through.arg(&site.settings.cwd));
    };
    site.write("a.c", "a\n");
    let file = fs::File::options().read(true).write(true).open(site.path("a.c")).unwrap();
    // SAFETY: the file has a first byte, and the mapping is never removed.
    let first = unsafe {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        libc::mmap(ptr::null_mut(), 1, access, libc::MAP_SHARED, file.as_raw_fd(), 0).cast::<u8>()
    };
    let times = [(b'b', FIRST), (b'c', "a.c changed")].map(|(letter, reason)| {
        // SAFETY: as above.
        unsafe { first.write_volatile(letter) };
        settle();
        site.misses(&gcc(&["-E"]), reason);
        file.metadata().unwrap().modified().unwrap()
    });
    assert_eq!(times[0], times[1]);
}
