//! gcc's preprocessor, cudafe++ and cicc start from images of their processes, and nothing shows it but
//! `--explain`.
#![cfg(target_arch = "x86_64")]

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use warpcc_testkit::{Ran, Sandbox, tools};

const RESUMED: &str = "; resumed after";
const SAVED: &str = "; saved a process image";

/// It has a warning, and enough after that for an image to be saved beyond it.
const HEADER: &str = "inline __device__ int noisy() { int unused; return __builtin_LINE(); }
    #include <cuda_fp16.h>\n";

fn project(toolkit: &Path) -> Sandbox {
    let mut sandbox = Sandbox::with_toolkit(toolkit);
    // Nothing is saved on a guess while another test's compile is running.
    sandbox.set_env("WARPCC_BUDGET_DIR", sandbox.var("HOME").join("budget"));
    sandbox.write("common.h", HEADER);
    sandbox.write("a.cu", source(1));
    sandbox
}

fn source(value: u32) -> String {
    format!("#include <common.h>\n__global__ void fill(int *p) {{ *p = noisy() + {value}; }}\n")
}

fn compile(sandbox: &Sandbox, rest: &str) -> Ran {
    sandbox.ok(&format!("warpcc nvcc -I. -c --explain {rest}"))
}

/// What is said of cudafe++ and of cicc.
#[track_caller]
fn both_say(ran: &Ran, text: &str) {
    for tool in ["warpcc: cudafe++ ", "warpcc: cicc "] {
        assert!(ran.stderr.lines().any(|it| it.starts_with(tool) && it.contains(text)), "{ran}");
    }
}

fn messages(ran: &Ran) -> Vec<&str> {
    ran.stderr.lines().filter(|line| !line.starts_with("warpcc: ")).collect()
}

fn images(sandbox: &Sandbox) -> Vec<PathBuf> {
    let cache = sandbox.var("XDG_CACHE_HOME").join("warpcc");
    let folders = sandbox.list(&cache).into_iter().map(|name| cache.join(name).join("images"));
    let files = folders.flat_map(|it| sandbox.list(&it).into_iter().map(move |name| it.join(name)));
    files.filter(|file| file.extension().is_some_and(|it| it == "image")).collect()
}

/// The second source differs in every name, is in another folder, and has no external definition, so
/// that its module id is made of its name, its path and the seed.
fn sources_share_images(toolkit: &Path) {
    let mut sandbox = project(toolkit);
    sandbox.set_env("PROJECT", sandbox.dir());
    sandbox.write("one.h", "#include <common.h>\n");
    sandbox.write("one.cu", "#include \"one.h\"\n__global__ void one() {}\n");
    sandbox.write("build/src/the other.h", "#include <common.h>\nstatic __device__ int total;\n");
    let other = "#include \"the other.h\"
        namespace { __global__ void hidden(const char **p) { *p = __builtin_FILE(); } }
        template <class T> __global__ void add(T *p) { total += *p + noisy(); int spare; }
        template __global__ void add<int>(int *);";
    sandbox.write("build/src/the other.cu", other);
    for flags in ["-lineinfo -rdc=true", "-G -g"] {
        let run = |folder, rest: &str, cache| {
            let line = format!("warpcc nvcc -I$PROJECT -c {flags} --explain {rest}");
            let pwd = sandbox.path(folder).canonicalize().unwrap();
            sandbox.cmd(&line).in_dir(folder).env("PWD", pwd).env("WARPCC_CACHE", cache).ok()
        };
        let plain = run("build", "'src/the other.cu' -o other.o", "off");
        let object = sandbox.bytes("build/other.o");
        if flags.contains("-g") {
            // The preprocessor names the working folder then, in a line that has to stay.
            sandbox.write("build/one.cu", sandbox.read("one.cu"));
            both_say(&run("build", "one.cu", "on"), SAVED);
        } else {
            both_say(&run("", "one.cu", "on"), SAVED);
        }
        let resumed = run("build", "'src/the other.cu' -o other.o", "on").stderr_has("\"unused\"");
        both_say(&resumed, RESUMED);
        assert_eq!(messages(&resumed), messages(&plain));
        assert!(sandbox.bytes("build/other.o") == object, "{flags}");
    }
}

#[test]
fn sources_share_images_with_cuda_12() {
    sources_share_images(&tools::cuda_conda());
}

#[test]
fn sources_share_images_with_cuda_13_0() {
    sources_share_images(&tools::cuda_13_0());
}

#[test]
fn sources_share_images_with_the_newest_cuda() {
    sources_share_images(&tools::cuda_newest());
}

#[test]
fn edits_give_the_bare_compilers_code_and_errors() {
    let sandbox = project(&tools::cuda_13_0());
    both_say(&compile(&sandbox, "a.cu"), SAVED);
    sandbox.write("a.cu", source(2));
    let (ours, bare) = (compile(&sandbox, "a.cu"), sandbox.ok("nvcc -I. -c a.cu -o bare.o"));
    both_say(&ours, RESUMED);
    assert_eq!(messages(&ours), messages(&bare));
    sandbox.assert_same_code("a.o", "bare.o");

    sandbox.write("a.cu", source(2) + "int broken = missing;\n");
    let ours = sandbox.fails("warpcc nvcc -I. -c --explain a.cu").stderr_has(RESUMED);
    let bare = sandbox.fails("nvcc -I. -c a.cu");
    assert_eq!((messages(&ours), ours.status), (messages(&bare), bare.status));
}

#[test]
fn headers_that_need_the_module_id_keep_each_sources_own() {
    let sandbox = project(&tools::cuda_13_0());
    let named = "namespace { __global__ void inner() {} __device__ int state; }
        static __global__ void local() { state = 1; }\n";
    sandbox.write("common.h", named.to_owned() + HEADER);
    for name in ["a", "b", "c"] {
        sandbox.write(format!("{name}.cu"), source(1));
        let ran = compile(&sandbox, &format!("-rdc=true {name}.cu"));
        if name == "c" {
            both_say(&ran, RESUMED);
        }
    }
    for name in ["b", "c"] {
        sandbox.ok(&format!("nvcc -I. -rdc=true -c {name}.cu -o bare.o"));
        sandbox.assert_same_code(format!("{name}.o"), "bare.o");
    }
}

#[test]
fn cicc_starts_on_the_last_module_id_and_is_redone_if_that_changed() {
    let mut sandbox = project(&tools::cuda_13_0());
    sandbox.set_env("WARPCC_JOBS", "4");
    for (name, value) in [("one", 1), ("one", 2), ("two", 3)] {
        let hidden = format!("static __global__ void hidden(int *p) {{ *p = {value}; }}");
        sandbox
            .write("a.cu", format!("{hidden}\nvoid {name}() {{ hidden<<<1, 1>>>(nullptr); }}\n"));
        compile(&sandbox, "-rdc=true a.cu");
        sandbox.ok("nvcc -I. -rdc=true -c a.cu -o bare.o");
        sandbox.assert_same_code("a.o", "bare.o");
    }
    sandbox.write("a.cu", sandbox.read("a.cu").replace("*p = 3", "*p = 4"));
    compile(&sandbox, "-rdc=true a.cu");
    // Only cicc finds this error.
    sandbox.write("a.cu", sandbox.read("a.cu").replace("*p = 4", "asm(\"\" :: \"q\"(p))"));
    let ours = sandbox.fails("warpcc nvcc -I. -rdc=true -c --explain a.cu");
    assert_eq!(messages(&ours), messages(&sandbox.fails("nvcc -I. -rdc=true -c a.cu")));
    both_say(&ours, ".ii changed");
    let stats = sandbox.ok("warpcc cache stats").stdout;
    let cicc = stats.lines().find(|line| line.starts_with("cicc")).unwrap();
    assert!(cicc.split_whitespace().skip(1).take(2).eq(["0", "5"]), "{stats}");
    assert!(stats.contains("steps run ahead of an input"), "{stats}");
}

#[test]
fn a_resumed_step_depends_on_what_it_read_before_it_was_saved() {
    let mut sandbox = project(&tools::cuda_13_0());
    sandbox.write("libraries/none", "");
    sandbox.set_env("LD_LIBRARY_PATH", sandbox.path("libraries"));
    both_say(&compile(&sandbox, "a.cu"), SAVED);
    sandbox.write("a.cu", source(2));
    both_say(&compile(&sandbox, "a.cu"), RESUMED);

    let line = "warpcc nvcc -I. -c --explain a.cu";
    both_say(&sandbox.cmd(line).env("UNRELATED", "1").ok(), ": cached");
    both_say(&sandbox.cmd(line).env("EDG_BASE", "/").ok(), "EDG_BASE changed");
    let library = sandbox.ok("gcc -print-file-name=libpthread.so.0").stdout;
    fs::copy(library.trim(), sandbox.path("libraries/libpthread.so.0")).unwrap();
    both_say(&compile(&sandbox, "a.cu").stderr_lacks(RESUMED), ": ran");
}

#[test]
fn images_serve_another_shell_unless_the_tool_asks_for_what_differs() {
    let sandbox = project(&tools::cuda_13_0());
    sandbox
        .write("Makefile", format!("all:\n\t'{}' nvcc -I. -c a.cu\n", tools::warpcc().display()));
    sandbox.ok("make");
    sandbox.write("a.cu", source(2));
    let line = "warpcc nvcc -I. -c --explain a.cu";
    both_say(&sandbox.cmd(line).env("PWD", sandbox.dir()).env("WINDOWID", "7").ok(), RESUMED);
    sandbox.cmd(line).env("EDG_BASE", "/").ok().stderr_lacks(RESUMED);
}

#[test]
fn no_image_holds_an_unrelated_variable() {
    let sandbox = project(&tools::cuda_13_0());
    let line = "warpcc nvcc -I. -c --explain a.cu";
    both_say(&sandbox.cmd(line).env("CI_TOKEN", "hunter2hunter2").ok(), SAVED);
    for image in images(&sandbox) {
        let grep = sandbox.cmd("grep -c hunter2hunter2").arg(&image).run();
        assert_eq!(grep.stdout, "0\n");
    }
    // cicc asks for this one, so it must not go without.
    sandbox.write("a.cu", source(2));
    sandbox.cmd(line).env("bar", "1").ok().stderr_has("not resumed: it reads the variable bar");
}

/// Preprocesses `text` as `name`, as the bare compiler does. Returns what is said of that step.
#[track_caller]
fn preprocess(sandbox: &Sandbox, name: &str, text: &str) -> String {
    preprocess_with(sandbox, "-isystem system -Ifirst -Isecond", name, text)
}

#[track_caller]
fn preprocess_with(sandbox: &Sandbox, flags: &str, name: &str, text: &str) -> String {
    sandbox.write(name, text);
    let line = |output| format!("nvcc {flags} -E '{name}' -o {output}");
    let bare = sandbox.cmd(&line("bare.ii")).run();
    let ours = sandbox.cmd(&format!("warpcc {} --explain", line("ours.ii"))).run();
    assert_eq!((messages(&ours), ours.status), (messages(&bare), bare.status));
    assert!(
        !bare.status.success() || sandbox.bytes("ours.ii") == sandbox.bytes("bare.ii"),
        "{text}"
    );
    let said = ours.stderr.lines().find(|line| line.starts_with("warpcc: preprocess"));
    said.unwrap_or_else(|| panic!("{ours}")).into()
}

#[track_caller]
fn says(said: String, text: &str) {
    assert!(said.contains(text), "{said}");
}

#[test]
fn a_resumed_preprocessor_has_all_its_state() {
    let sandbox = project(&tools::cuda_13_0());
    let state = "#pragma once\nint counted = __COUNTER__;\n#if __has_include(<open.h>)\n#endif
        #define KEPT 1\n#pragma push_macro(\"KEPT\")
        #undef KEPT\n#pragma GCC poison banned\n#define HERE __FILE__, __LINE__, __BASE_FILE__\n";
    sandbox.write("system/state.h", state);
    // gcc keeps it open from `__has_include` on.
    sandbox.write("system/open.h", "int late;\n");
    sandbox.write("src/near.h", "int near = __INCLUDE_LEVEL__;\n");
    let head = "\u{feff}#if 1\r\n#include <state.h>\r\n \r\n";
    says(preprocess(&sandbox, "src/a.cu", &format!("{head}#endif\n")), SAVED);
    let long = format!("#endif\n{}", "int a[] = { HERE };\n".repeat(2000));
    for rest in [
        "#endif\n#pragma pop_macro(\"KEPT\")\n  int a[] = { KEPT, __COUNTER__, HERE, __FILE_NAME__ };",
        "int b{};\n#include <state.h>\n#include <cassert>\n#endif\n#include \"near.h\"\nassert(b);",
        "#endif\nint a{};\n#include <open.h>\n#include \"near.h\"\n\n",
        "#else\nskipped\n#endif\n#line 40 \"other.cu\"\nauto s = R\"(\n\n)\"; // é\r",
        &long,
    ] {
        says(preprocess(&sandbox, "src/the other.cu", &format!("{head}{rest}")), RESUMED);
    }
    for rest in [
        "#endif\nint banned;\n",
        "#endif\n#warning here\n",
        "#endif\n/* open",
        "#endif\nint a; \\\n",
        "int unbalanced;\n",
        "#endif\n#pragma GCC dependency \"near.h\"\n",
        "#endif\nint a{};\n#ifndef AGAIN\n#define AGAIN\n#include \"b.cu\"\n#endif\n",
        "#endif\nint a{};\n# 1 \"system.h\" 1 3\n# 9 \"src/b.cu\" 2\n__FILE__\n",
        "#endif\nauto when = __TIMESTAMP__;\n",
    ] {
        says(preprocess(&sandbox, "src/b.cu", &format!("{head}{rest}")), "not resumed");
    }
    let itself = "#endif\nint a{};\n#ifndef AGAIN\n#define AGAIN\n#include __FILE__\n#endif\n";
    says(preprocess(&sandbox, "src/c.cu", &format!("{head}{itself}")), "not resumed");
}

#[test]
fn sources_share_what_their_own_headers_begin_with() {
    let sandbox = project(&tools::cuda_13_0());
    sandbox.write("first/large.h", "#pragma once\nint large = __INCLUDE_LEVEL__;\n");
    sandbox.write("first/again.h", "#include \"../src/own/e.cuh\"\n");
    sandbox.write("src/own/near.h", "int near;\n");
    let own = |name: &str, header: &str, rest: &str| {
        let head = "#pragma once\r\n#include <large.h>\r\n";
        sandbox.write(format!("src/own/{name}.cuh"), format!("{head}{header}"));
        preprocess(
            &sandbox,
            &format!("src/{name}.cu"),
            &format!("#include \"own/{name}.cuh\"\n{rest}"),
        )
    };
    says(own("a", "\nint a;\n", "\nint main() {}\n"), SAVED);
    let here = "\n auto at = { __FILE__, __FILE_NAME__, __BASE_FILE__, __LINE__ };\n";
    says(own("the other", here, here), RESUMED);
    says(own("the other", "\nint edited;\n", here), RESUMED);
    let near = "\n  #include \"near.h\"\n#pragma GCC system_header\nint c;\n";
    says(own("c", near, "\n#include <large.h>\n#include \"own/near.h\"\n  int c{};\n"), RESUMED);
    // gcc would know the header again by its name. The next compile stops only in the source.
    for (name, again) in [("d", "\"own/d.cuh\""), ("e", "<again.h>")] {
        let rest = |value| format!("\nint a{{{value}}};\n#include {again}\n\n");
        says(own(name, "\nint once;\n", &rest(1)), ".cuh is included again");
        says(own(name, "\nint once;\n", &rest(2)), SAVED);
    }
    let skipped = |value| format!("#if 0\n#include \"own/a.cuh\"\n\n#endif\nint a{{{value}}};\n");
    for value in 0..3 {
        preprocess(&sandbox, "src/f.cu", &skipped(value));
    }
    says(preprocess(&sandbox, "src/f.cu", &skipped(3)), RESUMED);
}

/// gcc 12 misnumbers the lines after a long `#include`, and that has to show as it does without warpcc.
#[test]
fn lines_and_columns_are_the_bare_compilers_around_any_include() {
    let sandbox = project(&tools::cuda_13_0());
    sandbox.write("own.cuh", "#include <new>\n\nint own;\n");
    let long = |width| format!("// {}\n\n__LINE__\n", "x".repeat(width));
    let texts = [
        format!("#include <new>\n#include <climits> {}", long(520)),
        format!("#include \"own.cuh\" {}", long(440)),
        "#include <new>\n/*\n#include <map> */ int a;\n\nint b{};\n".into(),
    ];
    for text in texts {
        preprocess(&sandbox, "a.cu", &text);
        says(preprocess(&sandbox, "a.cu", &format!("{text}int edit;\n")), RESUMED);
    }
    let marker = "#include <new>\n\n# 7 \"b.cu\" 2\n__LINE__\n";
    for (header, include) in [("own.cuh", "\"own.cuh\""), ("other.h", "<other.h>")] {
        sandbox.write(header, marker);
        for edit in 0..2 {
            let text = format!("#include {include}\n\nint b{{{edit}}};\n");
            preprocess_with(&sandbox, "-I. -Xcompiler -w", "b.cu", &text);
        }
    }
}

#[test]
fn a_header_that_is_often_edited_or_included_again_costs_few_attempts() {
    let sandbox = project(&tools::cuda_13_0());
    let edited = [1, 2, 3, 4, 5].map(|value| {
        sandbox.write("b.cuh", format!("#include <regex>\n\nint b{{{value}}};\n"));
        preprocess(&sandbox, "b.cu", "#include \"b.cuh\"\n\n#include <cerrno>\n\n")
            .contains(RESUMED)
    });
    assert_eq!(edited, [false, false, false, true, true]);

    sandbox.write("common.cuh", "#pragma once\n#include <vector>\n\nint common;\n");
    let shared = ["c", "d", "e", "f"].map(|name| {
        sandbox.write(format!("{name}.cuh"), "#include \"common.cuh\"\n");
        let text = format!("#include \"common.cuh\"\n\n#include \"{name}.cuh\"\n\n");
        preprocess(&sandbox, &format!("{name}.cu"), &text).contains(RESUMED)
    });
    assert_eq!(shared[2..], [true, true]);
}

#[test]
fn an_image_that_leaves_much_to_do_gives_way_to_a_later_one() {
    let sandbox = project(&tools::cuda_13_0());
    says(preprocess(&sandbox, "a.cu", "#include <new>\n\nint a;\n"), SAVED);
    let edits = |header: &str| {
        [1, 2, 3].map(|value| {
            let text = format!("#include <new>\n\n#include <{header}>\n\nint b{{{value}}};\n");
            preprocess(&sandbox, "b.cu", &text).contains(SAVED)
        })
    };
    assert_eq!(edits("cerrno"), [false; 3]);
    assert_eq!(edits("regex"), [false, true, false]);
}

#[test]
fn a_prefix_map_applies_to_the_sources_real_name() {
    let sandbox = project(&tools::cuda_13_0());
    for (map, said) in [("src/=", SAVED), ("src/a=b", "prefix map"), ("src/Q=b", "prefix map")] {
        let (flags, text) =
            (format!("-Xcompiler -ffile-prefix-map={map}"), "#include <new>\n\n__FILE__\n");
        says(preprocess_with(&sandbox, &flags, "src/a.cu", text), said);
    }
}

#[test]
fn the_preprocessors_image_holds_only_while_its_headers_do() {
    let sandbox = project(&tools::cuda_13_0());
    sandbox.write("first/none", "");
    sandbox.write("second/shadowed.h", "int second;\n");
    let once = sandbox.write("second/once.h", "#pragma once\nint once;\n");
    for version in ["one", "two"] {
        sandbox.write(format!("{version}/linked.h"), format!("int {version};\n"));
    }
    sandbox.ok("ln -s one system");
    let mut edits = 0..;
    let mut edit = || {
        let includes = "#include <shadowed.h>\n#include <linked.h>\n#include <once.h>\n";
        let rest = format!(
            "int a{{{}}};\n#include \"second/../second/once.h\"\n\n",
            edits.next().unwrap()
        );
        preprocess(&sandbox, "a.cu", &format!("{includes}\n{rest}"))
    };
    says(edit(), SAVED);
    let changes: [(&dyn Fn(), _); 4] = [
        (&|| _ = sandbox.write("second/shadowed.h", "int edited;\n"), "second/shadowed.h changed"),
        (&|| _ = sandbox.write("first/shadowed.h", "int first;\n"), "first/shadowed.h changed"),
        (&|| _ = sandbox.ok("ln -sfn two system"), "not resumed"),
        (&|| _ = sandbox.cmd("touch -d 2001-01-01").arg(&once).ok(), "once.h changed"),
    ];
    for (change, why) in changes {
        says(edit(), RESUMED);
        change();
        says(edit(), why);
        says(edit(), "not resumed");
        says(edit(), SAVED);
    }
    // The result of a resumed step depends on the same files.
    says(edit(), RESUMED);
    sandbox.write("two/linked.h", "int last;\n");
    says(preprocess(&sandbox, "a.cu", &sandbox.read("a.cu")), "linked.h changed");
}

#[test]
fn headers_with_messages_or_the_time_are_never_saved() {
    let sandbox = project(&tools::cuda_13_0());
    for (header, why) in
        [("#warning old\n", "have messages"), ("auto day = __DATE__;\n", "date or time")]
    {
        let name = format!("{}.h", header.len());
        sandbox.write(format!("first/{name}"), header);
        says(preprocess(&sandbox, "a.cu", &format!("#include <{name}>\n\n")), why);
    }
    assert!(images(&sandbox).is_empty());
}

#[test]
fn a_damaged_image_costs_one_plain_step() {
    let sandbox = project(&tools::cuda_13_0());
    compile(&sandbox, "a.cu");
    for image in images(&sandbox) {
        let file = fs::File::options().write(true).open(image).unwrap();
        file.write_all_at(b"damage", file.metadata().unwrap().len() / 2).unwrap();
    }
    sandbox.write("a.cu", source(2));
    both_say(&compile(&sandbox, "a.cu"), "not resumed: its image is damaged");
    assert!(images(&sandbox).is_empty());
    sandbox.ok("nvcc -I. -c a.cu -o bare.o");
    sandbox.assert_same_code("a.o", "bare.o");
}

#[test]
fn where_ptrace_is_refused_the_steps_run_plainly_and_doctor_says_so() {
    let sandbox = project(&tools::cuda_13_0());
    sandbox.ok("warpcc doctor").stdout_has("can be resumed");
    // A process has one tracer at most.
    let traced =
        format!("strace -f --seccomp-bpf -e trace=chroot -o trace {}", tools::warpcc().display());
    let why = "this system refuses ptrace";
    sandbox.ok(&format!("{traced} doctor")).stdout_has(&format!("on every compile: {why}"));
    both_say(&sandbox.ok(&format!("{traced} nvcc -I. -c --explain a.cu")), why);
    assert_eq!(sandbox.images("a.o").len(), 2);
}

#[test]
fn images_are_optional_and_give_way_to_results() {
    let mut sandbox = project(&tools::cuda_13_0());
    sandbox.ok("warpcc nvcc -I. -ptx --explain --no-pch a.cu").stderr_lacks("resumed");
    assert!(images(&sandbox).is_empty());
    compile(&sandbox, "a.cu");
    assert_eq!(images(&sandbox).len(), 2);
    let stats = sandbox.ok("warpcc cache stats --json").stdout;
    let size = serde_json::from_str::<serde_json::Value>(&stats).unwrap()["size"].as_u64().unwrap();
    assert!(size > images(&sandbox).iter().map(|it| it.metadata().unwrap().len()).sum());

    sandbox.set_env("WARPCC_CACHE_SIZE", "15M");
    sandbox.write("b.cu", "__global__ void other() {}\n");
    both_say(&compile(&sandbox, "b.cu"), "the cache has no room for an image");
    assert!(images(&sandbox).is_empty());
    both_say(&compile(&sandbox, "a.cu"), ": cached");
}
