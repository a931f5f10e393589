//! nvcc's front end is given less text, and the user cannot tell but for the time.

use warpcc_testkit::{Sandbox, tools};

const RERUNS: &str = "compiles redone untrimmed";
const COMPILE: &str = "nvcc -isystem lib -c k.cu";

const HEADER: &str = "\
__host__ __device__ inline int used(int x) { return x + 1; }
inline int unused() { return 100; }
";

const SOURCE: &str = "\
#include <lib.h>
__global__ void kernel(int *x) { *x = used(*x) * 101; }
template <class T> __global__ void generic(T *x) { *x = 101; }
void launch(int *x) { kernel<<<1, 1>>>(x); generic<<<1, 1>>>(x); }
";

fn project(sandbox: Sandbox, header: &str, source: &str) -> Sandbox {
    sandbox.write("lib/lib.h", header);
    sandbox.write("k.cu", source);
    sandbox
}

/// The steps that were not cached, by label.
fn steps_run(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let said = sandbox.ok(&format!("warpcc {COMPILE} {flags} --explain -o ours.o")).stderr;
    let labels = said.lines().filter_map(|line| line.split_once(" k.cu: ran"));
    labels.map(|(label, _)| label.trim_start_matches("warpcc: ").to_owned()).collect()
}

fn has(steps: &[String], stage: &str) -> bool {
    steps.iter().any(|step| step.starts_with(stage))
}

fn stats(sandbox: &Sandbox) -> serde_json::Value {
    serde_json::from_str(&sandbox.ok("warpcc cache stats --json").stdout).unwrap()
}

fn reruns(sandbox: &Sandbox) -> u64 {
    stats(sandbox)["counts"][RERUNS].as_u64().unwrap_or(0)
}

/// Returns the messages.
fn assert_like_bare(sandbox: &Sandbox, flags: &str) -> String {
    let bare = sandbox.ok(&format!("{COMPILE} {flags} -o bare.o"));
    let ours = sandbox.ok(&format!("warpcc {COMPILE} {flags} -o ours.o"));
    sandbox.assert_same_code("bare.o", "ours.o");
    let lines =
        |text: &str| -> std::collections::BTreeSet<_> { text.lines().map(str::to_owned).collect() };
    assert_eq!(lines(&bare.stderr), lines(&ours.stderr));
    ours.stderr
}

fn assert_redone_once(header: &str, source: &str, flags: &str) -> String {
    let sandbox = project(Sandbox::new(), header, source);
    let said = assert_like_bare(&sandbox, flags);
    assert_eq!(reruns(&sandbox), 1);
    let misses = stats(&sandbox)["misses"].clone();
    assert_eq!(sandbox.ok(&format!("warpcc {COMPILE} {flags} -o ours.o")).stderr, said);
    assert_eq!((reruns(&sandbox), &stats(&sandbox)["misses"]), (1, &misses));
    said
}

#[test]
fn edits_redo_only_what_they_reach() {
    let sandbox = project(Sandbox::new(), HEADER, SOURCE);
    assert!(has(&steps_run(&sandbox, ""), "trim"));
    assert_eq!(steps_run(&sandbox, ""), [""; 0]);

    sandbox.write("lib/lib.h", HEADER.replace("100", "200"));
    let steps = steps_run(&sandbox, "");
    assert!(steps.iter().all(|step| step.starts_with("preprocess") || step.starts_with("trim")));
    assert!(has(&steps, "preprocess"));

    sandbox.write("k.cu", SOURCE.replace("101", "201"));
    let steps = steps_run(&sandbox, "");
    assert!(has(&steps, "cicc") && !has(&steps, "host compile"), "{steps:?}");
    assert_like_bare(&sandbox, "");

    sandbox.write("lib/lib.h", HEADER.replace("x + 1", "x + 2"));
    assert!(has(&steps_run(&sandbox, ""), "ptxas"));
    assert_eq!(reruns(&sandbox), 0);
}

#[test]
fn each_release_is_trimmed_under_the_usual_flags() {
    let flags = "-O3 -arch=sm_80 -lineinfo --use_fast_math --extended-lambda --expt-relaxed-constexpr \
                 -rdc=true -std=c++20 --frandom-seed=1 -Xcompiler -fPIC,-Wall,-Wextra";
    for toolkit in [tools::cuda_conda(), tools::cuda_newest()] {
        let sandbox = project(Sandbox::with_toolkit(toolkit), HEADER, SOURCE);
        let steps = steps_run(&sandbox, flags);
        assert_eq!(steps.iter().filter(|step| step.starts_with("trim")).count(), 2, "{steps:?}");
        assert_like_bare(&sandbox, flags);
    }
}

#[test]
fn the_standard_library_is_trimmed_without_a_second_compile() {
    let source =
        "#include <array>\n#include <functional>\n#include <unordered_map>\n#include <vector>
        constexpr int second() { int a[] = {1, 2}, *p = a; std::advance(p, 1); return *p; }
        constexpr int kSecond = second();
        __global__ void kernel(int *x) { *x = kSecond; }
        double f(std::vector<double> &v, long n) { return rcbrt(*std::next(v.begin(), n)); }\n";
    let sandbox = project(Sandbox::new(), "", source);
    assert_like_bare(&sandbox, "-O2");
    assert_like_bare(&sandbox, "-O0");
    assert_eq!(reruns(&sandbox), 0);
}

#[test]
fn strings_that_quote_the_standard_library_are_left_alone() {
    let line = "      if (__builtin_constant_p(__n) && __n == 1)";
    let marked = line.replace("(__n)", "(+__n)");
    for literal in [format!("R\"(\n{line}\n)\""), format!("{line:?}"), format!("{marked:?}")] {
        let source = format!("const char *quote() {{ return {literal}; }}\n");
        assert_like_bare(&project(Sandbox::new(), "", &source), "");
    }
}

#[test]
fn unused_declarations_that_leave_a_trace_still_do() {
    let header = "\
        inline __device__ int line(int x) { static constexpr int size = 128; return x % size; }
        template <class T> static constexpr bool is_small = sizeof(T) < 8;
        template <bool> struct Flag {};
        template <class T> using Small = Flag<is_small<int>>;
        int enrol();
        template <int &> struct Touch {};
        template <class T> struct Entry { static int id; typedef Touch<id> force; };
        template <class T> int Entry<T>::id = enrol();
        struct Defaulted { __device__ Defaulted() = default; };\n";
    let source = "#include <lib.h>\nvoid anchor() {}\nstruct Mine : Entry<Mine> {};\n";
    let sandbox = project(Sandbox::new(), header, source);
    for flags in ["-rdc=true", "-O2"] {
        assert!(assert_like_bare(&sandbox, flags).contains("Defaulted"));
    }
    assert_eq!(reruns(&sandbox), 0);
}

#[test]
fn other_flags_leave_a_text_whole() {
    let sandbox = project(Sandbox::new(), HEADER, SOURCE);
    let two_archs = "-g -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90";
    for (flags, trimmed) in [
        ("--no-trim", &[][..]),
        ("-Xcompiler -fkeep-inline-functions", &[]),
        ("-G", &["trim"]),
        (two_archs, &["trim sm_80"]),
    ] {
        let said = sandbox.ok(&format!("warpcc {COMPILE} {flags} --explain")).stderr;
        let labels =
            said.lines().filter_map(|line| line.strip_prefix("warpcc: ")?.split_once(" k.cu"));
        let trims: Vec<_> =
            labels.map(|(label, _)| label).filter(|it| it.starts_with("trim")).collect();
        assert_eq!(trims, trimmed, "{flags}");
    }
}

#[test]
fn a_counted_name_is_compiled_from_the_whole_text() {
    let header = "struct Unused { struct { int a; } member; };\n";
    let source = "#include <lib.h>\ntemplate <class T> int size(T) { return sizeof(T); }\n\
                  static struct { int a; } unnamed;\nint f() { return size(unnamed); }\n";
    assert_redone_once(header, source, "");
    let said = project(Sandbox::new(), header, source).ok(&format!("warpcc {COMPILE} --explain"));
    said.stderr_has("compiled again without shortcuts, after check-trimmed k.cu: a name counts");
}

#[test]
fn ciccs_count_of_temporaries_leaves_out_unused_code() {
    let header = "\
        struct Delay { long ticks; constexpr __device__ Delay(int ticks) : ticks(ticks) {} };
        __device__ void wait(const Delay &);
        inline __device__ void unused() { wait(Delay(1)); }
        inline __device__ void used() { wait(Delay(2)); wait(Delay(3)); }\n";
    let source = "#include <lib.h>\n__global__ void kernel() { used(); }\n";
    let sandbox = project(Sandbox::new(), header, source);
    assert_like_bare(&sandbox, "-rdc=true");
    assert!(sandbox.cuobjdump("--dump-ptx", "ours.o").contains("_Z4usedv$"));
    assert_eq!(reruns(&sandbox), 0);
}

#[test]
fn a_message_about_a_trimmed_header_comes_from_the_whole_text() {
    let header = "\
                  __attribute__((warning(\"no\"))) void warned();\n\
                  template <class T> void call(T) { warned(); }\n";
    let source = "#include <lib.h>\nvoid f() { call(1); }\n";
    assert!(assert_redone_once(header, source, "-O2").contains("lib.h"));
}

#[test]
fn warnings_about_the_users_code_need_no_second_compile() {
    let source = format!("{SOURCE}int f(unsigned x, int idle) {{ int spare; return x < 0; }}\n");
    let sandbox = project(Sandbox::new(), HEADER, &source);
    let said = assert_like_bare(&sandbox, "-Xcompiler -Wall,-Wextra");
    assert!(said.contains("spare") && said.contains("idle"), "{said}");
    assert_eq!(reruns(&sandbox), 0);
}

#[test]
fn errors_are_those_of_the_whole_text() {
    let header = format!("{HEADER}inline int broken() {{ return missing_in_header; }}\n");
    let source = format!("{SOURCE}int f() {{ return missing_in_source; }}\n");
    let sandbox = project(Sandbox::new(), &header, &source);
    let ours = sandbox.fails(&format!("warpcc {COMPILE}")).stderr_has("missing_in_header");
    assert_eq!(ours.stderr, sandbox.fails(COMPILE).stderr);
    assert!(!sandbox.exists("k.o"));
}

#[test]
fn text_for_the_user_is_whole() {
    let sandbox = project(Sandbox::new(), HEADER, SOURCE);
    sandbox.ok("warpcc nvcc -isystem lib -cuda k.cu -o out.ii");
    assert!(sandbox.read("out.ii").contains("unused()"));
}
