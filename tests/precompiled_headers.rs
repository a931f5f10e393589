//! Precompiled headers change nothing but the time: each compile here is compared with bare clang's.

use std::cell::Cell;
use std::fs;

use warpcc_testkit::{Ran, Sandbox};

const KNOWN_HEADERS: &str = include_str!("../crates/plan/src/shortcuts/pch/known_headers.txt");

const STANDARDS: [&str; 2] = ["-std=c++17", "-std=c++20"];

/// What the CUDA headers would declare.
const BASICS: &str = "#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __host__ __attribute__((host))
struct dim3 { unsigned x, y, z; };
extern \"C\" int cudaLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
";
const KERNEL: &str = "__global__ void kernel(int* p) { *p = 1; }\n";

struct Project {
    sandbox: Sandbox,
    clang: String,
    flags: String,
    edits: Cell<usize>,
}

impl Project {
    /// `-I` is absolute, as CMake's is. The headers in `c++` count as the standard library's.
    fn new(flags: &str) -> Self {
        let mut project = Self::with_cuda_headers("22", &format!("-nocudainc -nocudalib {flags}"));
        project.flags += &format!(" '-I{}'", project.sandbox.path("include").display());
        let library = project.sandbox.path("c++");
        project.flags += &format!(" -Xclang -internal-isystem -Xclang '{}'", library.display());
        project
    }

    fn with_cuda_headers(release: &str, flags: &str) -> Self {
        let mut sandbox = Sandbox::new();
        let budget = sandbox.path("budget");
        sandbox.set_env("WARPCC_BUDGET_DIR", budget).set_env("WARPCC_JOBS", "2");
        let flags = format!("--offload-arch=sm_80 -O2 -Wno-unknown-cuda-version {flags}");
        Self { sandbox, clang: format!("clang++-{release}"), flags, edits: Cell::new(0) }
    }

    /// Writes the fixed header `<fixed>`.
    fn fixed(&self, text: &str) {
        self.sandbox.write("c++/fixed", format!("#pragma once\n{BASICS}{text}\n"));
    }

    fn ours(&self, source: &str) -> String {
        format!("warpcc {} {} -c {source} -o ours.o", self.clang, self.flags)
    }

    /// The steps that a compile reports.
    fn explain(&self, source: &str) -> String {
        self.sandbox.ok(&format!("{} --explain", self.ours(source))).stderr
    }

    /// Compiles a source both ways. Returns what warpcc said.
    #[track_caller]
    fn agree(&self, source: &str) -> Ran {
        let Self { sandbox, clang, flags, .. } = self;
        let ours = sandbox.cmd(&self.ours(source)).run();
        let our_depfile = fs::read_to_string(sandbox.path("out.d")).ok();
        let bare = format!("{clang} --cuda-path=$CUDA -idirafter $CUDA/include/cccl {flags}");
        let bare = sandbox.cmd(&format!("{bare} -c {source} -o bare.o")).run();
        assert_eq!((ours.status, &ours.stderr), (bare.status, &bare.stderr));
        if ours.status.success() {
            sandbox.assert_same_code("bare.o", "ours.o");
        }
        if our_depfile.is_some() {
            // warpcc merges what the passes read, so its plain passes are the measure here.
            sandbox.ok(&format!("{} --no-pch", self.ours(source)));
            assert_eq!(our_depfile, Some(sandbox.read("out.d")));
        }
        ours
    }

    /// Returns the number of passes that used a precompiled header.
    #[track_caller]
    fn compare(&self, source: &str) -> usize {
        let ours = self.agree(source);
        assert!(ours.status.success(), "{ours}");
        self.explain(source).matches("check header use ").count()
    }

    fn edit(&self, source: &str, text: &str) {
        let edit = self.edits.replace(self.edits.get() + 1);
        self.sandbox.write(source, format!("{text}\nint edit() {{ return {edit}; }}\n"));
    }

    /// Edits and compiles `a.cu` until its headers would be precompiled, and compares that compile.
    #[track_caller]
    fn settle(&self, text: &str) -> usize {
        for _ in 0..2 {
            self.edit("a.cu", text);
            self.sandbox.ok(&self.ours("a.cu"));
        }
        self.edit("a.cu", text);
        self.compare("a.cu")
    }
}

/// The passes that use a precompiled header, for a source that includes this one fixed header.
#[track_caller]
fn passes_with(flags: &str, header: &str, source: &str) -> usize {
    let project = Project::new(flags);
    project.fixed(header);
    project.settle(&format!("#include <fixed>\n{KERNEL}{source}"))
}

#[test]
fn every_known_header_is_invisible() {
    let includes: String =
        KNOWN_HEADERS.split_whitespace().map(|name| format!("#include <{name}>\n")).collect();
    let code = "template <class T> __global__ void scale(T* x) { *x = T(sinf(float(*x))); }
        void run(__half* h) { std::cout << std::vector<std::string>{\"a\"}[0]; scale<<<1, 1>>>(h); }";
    // One header that is not known puts them all through the checks.
    let source = format!("#include <cfenv>\n{includes}{code}");
    for standard in STANDARDS {
        let project = Project::with_cuda_headers("22", &format!("{standard} -Wall -MD -MF out.d"));
        assert_eq!(project.settle(&source), 2);
        assert_eq!(project.explain("a.cu").matches("compare with plain parse").count(), 2);
    }
}

#[test]
fn two_cores_check_one_new_header_at_a_time() {
    let project = Project::new("");
    project.fixed("");
    let checked = [(); 4].map(|()| {
        project.edit("a.cu", &format!("#include <fixed>\n{KERNEL}"));
        project.explain("a.cu").matches("compare with plain parse").count()
    });
    assert_eq!(checked, [0, 1, 2, 2]);
}

#[test]
fn templates_instantiated_early_keep_their_order_in_device_code() {
    let names = KNOWN_HEADERS.split_whitespace().filter(|name| *name != "complex");
    let includes: String = names.map(|name| format!("#include <{name}>\n")).collect();
    let code = "template <class T> __device__ T twice(T x) { return x + x; }
        __global__ void kernel(double* x, const char* a, const char* b) {
            x[0] = twice(x[1]) + std::distance(a, b) + std::max(x[2], x[3]) + twice(*a);
            x[1] = std::min(sizeof x, size_t(*b)) + float(__nv_fp8_e4m3(x[4]));
        }";
    for standard in STANDARDS {
        // Unoptimised, so that every function is there to be out of place.
        let project = Project::with_cuda_headers("22", &format!("{standard} -O0"));
        assert_eq!(project.settle(&format!("{includes}{code}")), 2);
    }
}

#[test]
fn checkouts_share_a_header() {
    let project = Project::with_cuda_headers("22", "");
    for (folder, expected) in [("one", "ran"), ("two", "cached")] {
        project.edit(&format!("{folder}/a.cu"), KERNEL);
        let line = format!("{} --explain", project.ours("a.cu"));
        let said = project.sandbox.cmd(&line).in_dir(folder).ok().stderr;
        assert!(said.contains(&format!("precompile sm_80 a.cu: {expected}")), "{said}");
    }
}

#[test]
fn the_toolkits_libraries_are_fixed() {
    let project =
        Project::with_cuda_headers("22", "--cuda-device-only -isystem $CUDA/include/../include");
    let source = format!("#include <cooperative_groups.h>\n#include <thrust/pair.h>\n{KERNEL}");
    assert_eq!(project.settle(&source), 1);
    assert!(project.explain("a.cu").contains("compare with plain parse"));
}

#[test]
fn an_older_clang_precompiles_too() {
    // Bare clang 19 cannot call this toolkit's fatbinary.
    for side in ["--cuda-device-only", "--cuda-host-only"] {
        let mut project = Project::new(&format!("-Wall -MD -MP -MF out.d {side}"));
        project.clang = "clang++-19".into();
        project.fixed("");
        assert_eq!(project.settle(&format!("#include <cstdint>\n#include <fixed>\n{KERNEL}")), 1);
    }
}

#[test]
fn unknown_headers_are_checked_on_one_arch_and_used_on_all() {
    let project = Project::new("--offload-arch=sm_86,sm_90");
    project.fixed("extern \"C\" int start(); static int started = start();");
    project.edit("a.cu", &format!("#include <fixed>\n{KERNEL}"));
    assert_eq!(project.compare("a.cu"), 4);
    assert_eq!(project.explain("a.cu").matches("parse header to compare").count(), 2);
}

#[test]
fn no_other_header_is_precompiled() {
    let ways =
        ["-Iown", "-isystem $HOME", "-idirafter $HOME", "-Xclang -internal-isystem -Xclang $HOME"];
    for way in ways {
        let project = Project::new(&format!("--cuda-host-only {way}"));
        let header = "#pragma once\n#pragma clang section data = \"own\"\n";
        project.sandbox.write("own/library.h", header);
        fs::write(project.sandbox.var("HOME").join("library.h"), header).unwrap();
        assert_eq!(project.settle("#include <library.h>\nint placed = 1;"), 0, "{way}");
    }
}

#[test]
fn a_fixed_header_that_pulls_in_another_kind_is_parsed() {
    for (flags, line) in [("'-DCONFIG=<own.h>'", "#include CONFIG"), ("", "#include <fenv.h>")] {
        let project = Project::new(&format!("--cuda-host-only {flags}"));
        project.sandbox.write("include/own.h", "int own();");
        project.sandbox.write("include/fenv.h", "int shadow();");
        project.fixed(line);
        assert_eq!(project.settle("#include <fixed>"), 0, "{line}");
    }
}

#[test]
fn an_edit_reuses_the_header_and_no_change_runs_nothing() {
    let project = Project::new("");
    project.fixed("");
    let source = format!("#include \"fixed\"\n{KERNEL}");
    project.edit("first.cu", &source);
    assert_eq!(project.compare("first.cu"), 0);
    assert_eq!(project.settle(&source), 2);

    project.edit("other.cu", &source);
    let steps = project.explain("other.cu");
    assert!(steps.contains("precompile sm_80 other.cu: cached"), "{steps}");
    for source in ["first.cu", "a.cu", "other.cu"] {
        let steps = project.explain(source);
        assert!(!steps.contains(": ran"), "{steps}");
    }
}

#[test]
fn a_changed_or_shadowed_header_is_seen() {
    let project = Project::new("");
    let inner = |value| format!("inline __device__ int value() {{ return {value}; }}");
    project.fixed("#include <inner.h>");
    project.sandbox.write("c++/inner.h", inner(1));
    let source = "#include <fixed>\n__global__ void k(int* p) { *p = value(); }";
    assert_eq!(project.settle(source), 2);
    project.sandbox.write("c++/inner.h", inner(2));
    assert_eq!(project.compare("a.cu"), 2);
    project.sandbox.write("include/inner.h", inner(3));
    assert_eq!(project.compare("a.cu"), 0);
}

#[test]
fn files_share_the_fixed_headers_that_their_own_headers_begin_with() {
    for depfile in ["-MD", "-MMD -MP"] {
        let project = Project::new(&format!("-Wall {depfile} -MF out.d"));
        project.fixed("");
        let common = "#pragma once\n#include <stdint.h>\n#include <fixed>
            inline int careless() { int unused; return 0; }";
        project.sandbox.write("include/common.h", common);
        let passes = ["a", "b", "c é#"].map(|name| {
            let own = "#ifndef OWN_H\n#define OWN_H\n#include \"common.h\"\nint own();\n#endif";
            project.sandbox.write(format!("{name}.h"), own);
            let source = format!("// {name}\n#include \"{name}.h\"\n{KERNEL}");
            project.edit(&format!("{name}.cu"), &source);
            project.compare(&format!("'{name}.cu'"))
        });
        assert_eq!(passes, [2, 2, 2]);
    }
}

#[test]
fn files_share_the_start_of_their_includes_in_a_parallel_build() {
    let mut project = Project::new("");
    project.sandbox.set_env("MAKEFLAGS", "-j2 --jobserver-auth=-2,-2");
    let passes = ["climits", "cfloat", "cerrno"].map(|own| {
        project.edit("a.cu", &format!("#include <cstdint>\n#include <{own}>\n{BASICS}{KERNEL}"));
        project.compare("a.cu")
    });
    assert_eq!(passes, [0, 2, 2]);
}

#[test]
fn targets_share_a_header_however_they_spell_a_folder() {
    let mut project = Project::new("");
    project.fixed("inline int answer() { return 1; }");
    project.sandbox.write("common/own.h", "const char *own = __FILE__;");
    let (flags, text) = (project.flags.clone(), "#include <fixed>\n#include <own.h>\n");
    for target in ["one", "two"] {
        let common =
            project.sandbox.write(format!("{target}/none"), "").with_file_name("../common");
        project.flags = format!("{flags} '-I{}'", common.display());
        if target == "one" {
            assert_eq!(project.settle(text), 2);
        }
    }
    project.edit("b.cu", text);
    assert_eq!(project.explain("b.cu").matches("precompile b.cu: cached").count(), 1);
    assert_eq!(project.compare("b.cu"), 2);
}

#[test]
fn warnings_are_the_bare_compilers() {
    let header =
        "[[deprecated]] int old();\n#pragma clang diagnostic ignored \"-Wunused-parameter\"";
    let careless = "int f(int p) { int q; return 0; }";
    assert_eq!(passes_with("-Wall -Wextra -Wno-such-warning", header, careless), 2);
    assert_eq!(passes_with("", header, "int f() { return old(); }"), 2);
    assert_eq!(passes_with("", "#warning always", ""), 0);
}

#[test]
fn a_warning_inside_a_fixed_header_has_the_sources_include_stack() {
    let project = Project::new("--cuda-device-only");
    project.fixed(
        "template <class T> __global__ void spin(volatile T* p) {
        #pragma clang loop vectorize(enable)
        while (*p) p += *p; }",
    );
    project.sandbox.write("own.h", "#pragma once\n\n#include <cstdint>\n#include <fixed>\n");
    for name in ["<fixed>", "\"own.h\""] {
        let source =
            format!("// a\n#include {name}\ntemplate __global__ void spin(volatile int*);");
        assert_eq!(project.settle(&source), 1);
        project.agree("a.cu").stderr_has("In file included from a.cu:2:");
    }
}

#[test]
fn a_source_does_without_a_header_while_it_has_coloured_warnings() {
    let project = Project::new("-Wall -fcolor-diagnostics");
    let source = format!("#include <cstdint>\n{BASICS}{KERNEL}");
    project.edit("a.cu", &format!("{source}int f() {{ int unused; return 0; }}"));
    assert_eq!(project.compare("a.cu"), 0);
    assert_eq!(project.settle(&source), 2);
}

#[test]
fn preprocessor_and_pragma_state_carries_over() {
    let project = Project::new("-DGONE -DKEPT=3 -gline-tables-only");
    project.fixed(
        "#undef GONE
        inline __host__ __device__ int first() { return __COUNTER__ + SIZE + [] { return 1; }(); }
        inline const char* place(const char* file = __builtin_FILE()) { return file; }
        inline const char* here() { return place(); }
        #pragma clang force_cuda_host_device begin",
    );
    project.sandbox.write("c++/unguarded", "extern int NAME;\n");
    let source =
        "\u{feff}/* licence */\r\n#define SIZE 4\r\n#define NAME one\r\n#include \"fixed\"\r
#include <unguarded> // once\r\n#undef NAME\r\n#define NAME two\r\n#include <unguarded>\r
        int both() { return first() + __COUNTER__ + __LINE__ + KEPT; }
        #pragma clang force_cuda_host_device end
        #include <fixed>
        #ifdef GONE
        #error
        #endif
        template <class F> __global__ void call(int* p, F f) { *p = f() + both(); }
        void* kernel() { auto f = [] { return 2; }; return (void*)call<decltype(f)>; }
        const char* names(int i) { return i + one + two ? here() : __BASE_FILE__; }";
    assert_eq!(project.settle(source), 2);
}

#[test]
fn definitions_in_headers_keep_their_order_and_unit_id() {
    let header = "extern \"C\" int start(int); int a = 1, b = 2;
        inline int later() { static int c = start(a); return c; }
        __device__ int table[2]; static __global__ void own(int* p) { *p = table[1]; }";
    assert_eq!(passes_with("", header, "int c = later();"), 2);
    let relocatable = "-fgpu-rdc --no-offload-new-driver -cuid=unit";
    assert_eq!(passes_with(relocatable, header, "void* f() { return (void*)own; }"), 2);
}

#[test]
fn headers_that_clang_would_precompile_wrongly_are_parsed() {
    let cases = [
        ("namespace n { __global__ void first() {} } __global__ void second() {}", ""),
        ("int f(int); namespace n { int first = f(1); } int second = f(2);", ""),
        ("static __device__ int v; inline void* at() { return &v; }", "void* f() { return at(); }"),
        ("inline const char* base() { return __BASE_FILE__; }", "auto f() { return base(); }"),
        ("inline const char* day() { return __DATE__; }", ""),
    ];
    for (header, source) in cases {
        assert!(passes_with("-w", header, source) < 2, "{header}");
    }
}

#[test]
fn a_guard_that_a_fixed_header_or_a_flag_knows_is_respected() {
    for (flags, header) in [("", "#ifdef OWN_H\nint inside;\n#endif"), ("-DOWN_H", "int inside;")] {
        let project = Project::new(&format!("--cuda-host-only {flags}"));
        project.fixed(header);
        project.sandbox.write("own.h", "#ifndef OWN_H\n#define OWN_H\n#include <fixed>\n#endif");
        assert_eq!(project.settle("#include \"own.h\""), 0, "{header}");
    }
}

#[test]
fn a_warning_about_a_leading_macro_names_the_source() {
    let project = Project::new("");
    assert_eq!(project.settle("#define BIG 1000\n#include <cstdint>\nchar small = BIG;"), 0);
    project.sandbox.ok(&project.ours("a.cu")).stderr_has("a.cu:1:13: note: expanded from macro");
}

#[test]
fn other_modes_are_left_alone() {
    assert_eq!(passes_with("-g", "", ""), 1, "only the device pass has mere line information");
    for flags in
        ["-Xarch_host -fsanitize=address --cuda-host-only", "-include stddef.h", "-Weverything"]
    {
        assert_eq!(passes_with(flags, "", ""), 0, "{flags}");
    }
    for (name, value) in [("WARPCC_CACHE", "off"), ("WARPCC_CACHE_SIZE", "50M")] {
        let mut project = Project::new("");
        project.sandbox.set_env(name, value);
        project.edit("a.cu", "#include <cstdint>");
        assert_eq!(project.compare("a.cu"), 0);
    }
}

#[test]
fn errors_that_clang_defers_are_not_lost() {
    let header = "#define BOTH inline __host__ __device__
        int on_host(); __device__ int on_gpu(); extern int host_count;
        __attribute__((const)) int pure_host();
        BOTH int calls_host() { return on_host(); }
        BOTH int calls_gpu() { return on_gpu(); }
        BOTH int drops_call() { return pure_host() & 0; }
        BOTH int reads_host() { return host_count * 0; }
        BOTH int throws(int n) { if (n) throw n; return 0; }
        BOTH int sizes(int n) { int a[n]; return sizeof a; }
        namespace std {
        struct Host { static int get() { return 1; } };
        BOTH int calls_member() { return Host::get(); }
        }";
    let calls = [
        "calls_host()",
        "drops_call()",
        "reads_host()",
        "throws(0)",
        "sizes(1)",
        "std::calls_member()",
    ];
    let on_gpu = calls.map(|call| format!("__global__ void k(int* p) {{ *p = {call}; }}"));
    let others = ["int f() { return calls_gpu(); }".into(), format!("{}\nint typo = ;", on_gpu[0])];
    for flags in ["-O0", "-fgpu-rdc --no-offload-new-driver -cuid=unit"] {
        let project = Project::new(flags);
        project.fixed(header);
        assert_eq!(project.settle("#include <fixed>"), 2);
        for code in on_gpu.iter().chain(&others) {
            project.edit("a.cu", &format!("#include <fixed>\n{code}"));
            project.agree("a.cu").stderr_has("in __host__ __device__ function");
            project.sandbox.fails(&project.ours("a.cu"));
        }
        project.edit("a.cu", "#include <fixed>");
        assert_eq!(project.compare("a.cu"), 2);
    }
}

#[test]
fn a_wrong_side_call_in_the_standard_library_is_an_error() {
    let project = Project::with_cuda_headers("22", "");
    let source = |call| {
        format!(
            "#include <string_view>\n__global__ void k(int* p) {{ *p = std::string_view(\"ab\", 2).{call}; }}"
        )
    };
    assert_eq!(project.settle(&source("size()")), 2);
    project.edit("a.cu", &source("substr(1).size()"));
    project.agree("a.cu").stderr_has("reference to __host__ function");
}

#[test]
fn a_suspect_is_cleared_by_one_plain_pass() {
    let project = Project::new("");
    project.fixed("int other();");
    let include = "#include <fixed>\n";
    assert_eq!(project.settle(include), 2);
    for (callee, passes) in [("unknown_to_the_header", 2), ("other", 1), ("other", 2)] {
        let calls = format!("inline int f() {{ return {callee}(); }} int g() {{ return f(); }}");
        project.edit("a.cu", &format!("{include}int {callee}(); {calls}"));
        assert_eq!(project.compare("a.cu"), passes);
    }
}
