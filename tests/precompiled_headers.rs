//! Precompiled headers change nothing but the time: each compile here is compared with bare clang's.

use std::cell::Cell;
use std::fs;

use warpcc_testkit::Sandbox;

const KNOWN_HEADERS: &str = include_str!("../crates/driver/src/shortcuts/pch/known_headers.txt");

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
    /// `-I` is absolute, as CMake's is.
    fn new(flags: &str) -> Self {
        let mut project = Self::with_cuda_headers("22", &format!("-nocudainc -nocudalib {flags}"));
        project.flags += &format!(" '-I{}'", project.sandbox.path("include").display());
        project
    }

    fn with_cuda_headers(release: &str, flags: &str) -> Self {
        let mut sandbox = Sandbox::new();
        let budget = sandbox.path("budget");
        sandbox.set_env("WARPCC_BUDGET_DIR", budget).set_env("WARPCC_JOBS", "2");
        let flags = format!("--offload-arch=sm_80 -O2 -Wno-unknown-cuda-version {flags}");
        Self { sandbox, clang: format!("clang++-{release}"), flags, edits: Cell::new(0) }
    }

    /// A header that is large enough to be worth precompiling.
    fn header(&self, name: &str, text: &str) {
        let padding = "// padding\n".repeat(2000);
        self.sandbox.write(format!("include/{name}"), format!("{text}\n{padding}"));
    }

    fn common(&self, text: &str) {
        self.header("common.h", &format!("#pragma once\n{BASICS}{text}"));
    }

    fn ours(&self, source: &str) -> String {
        format!("warpcc {} {} -c {source} -o ours.o", self.clang, self.flags)
    }

    /// The steps that a compile reports.
    fn explain(&self, source: &str) -> String {
        self.sandbox.ok(&format!("{} --explain", self.ours(source))).stderr
    }

    /// Compiles a source both ways. Returns the number of passes that used a precompiled header.
    #[track_caller]
    fn compare(&self, source: &str) -> usize {
        let Self { sandbox, clang, flags, .. } = self;
        let ours = sandbox.ok(&self.ours(source));
        let our_depfile = fs::read_to_string(sandbox.path("out.d")).ok();
        let bare = sandbox.ok(&format!("{clang} --cuda-path=$CUDA {flags} -c {source} -o bare.o"));
        sandbox.assert_same_code("bare.o", "ours.o");
        // warpcc merges what the passes say and read, so its plain passes are the measure here.
        let plain = sandbox.ok(&format!("{} --no-pch", self.ours(source)));
        let [ours, plain, bare] = [ours, plain, bare].map(|ran| uncoloured(&ran.stderr));
        assert_eq!(ours, plain);
        assert!(bare.starts_with(&ours[..ours.find(" generated").unwrap_or(0)]));
        assert_eq!(our_depfile, fs::read_to_string(sandbox.path("out.d")).ok());
        self.explain(source).matches("precompile ").count()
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

fn uncoloured(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// The passes that use a precompiled header, for a source that includes this one header.
#[track_caller]
fn passes_with(flags: &str, header: &str, source: &str) -> usize {
    let project = Project::new(flags);
    project.common(header);
    project.settle(&format!("#include \"common.h\"\n{KERNEL}{source}"))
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
        project.edit("a.cu", &source);
        project.sandbox.ok(&project.ours("a.cu"));
        project.edit("a.cu", &source);
        assert_eq!(project.compare("a.cu"), 2);
        assert_eq!(project.explain("a.cu").matches("compare-ir").count(), 2);
    }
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
        project.edit("a.cu", &format!("{includes}{code}"));
        assert_eq!(project.compare("a.cu"), 2);
    }
}

#[test]
fn a_concept_keeps_the_answer_that_it_gave_in_a_header() {
    let header = "template <class T> concept Complete = requires { sizeof(T); };
        struct Late;
        static_assert(!Complete<Late>);";
    let source = "struct Late {};\nbool is_complete() { return Complete<Late>; }";
    assert_eq!(passes_with("-std=c++20", header, source), 0);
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
fn an_older_clang_precompiles_too() {
    // Bare clang 19 cannot call this toolkit's fatbinary.
    for side in ["--cuda-device-only", "--cuda-host-only"] {
        let mut project = Project::new(&format!("-Wall -MD -MP -MF out.d {side}"));
        project.clang = "clang++-19".into();
        project.common("inline int careless() { int unused; return 0; }");
        let source = format!("#include <cstdint>\n#include <common.h>\n{KERNEL}");
        assert_eq!(project.settle(&source), 1);
    }
}

#[test]
fn library_headers_are_checked_on_one_arch_and_used_on_all() {
    let project = Project::new("--offload-arch=sm_86,sm_90 -isystem $HOME");
    let library = format!("#pragma once\n{BASICS}int start(); static int started = start();");
    fs::write(project.sandbox.var("HOME").join("library.h"), library).unwrap();
    project.edit("a.cu", &format!("#include <library.h>\n{KERNEL}"));
    assert_eq!(project.compare("a.cu"), 4);
    assert_eq!(project.explain("a.cu").matches("parse for check").count(), 2);
}

#[test]
fn an_edit_reuses_the_header_and_no_change_runs_nothing() {
    let project = Project::new("");
    project.common("");
    let source = format!("#include \"common.h\"\n{KERNEL}");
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
    let project = Project::new("-I$HOME");
    let inner = |value| format!("inline __device__ int value() {{ return {value}; }}");
    let first = project.sandbox.path("include/inner.h");
    project.common("int before;\n#include <inner.h>");
    fs::write(&first, inner(1)).unwrap();
    assert_eq!(
        project.settle("#include <common.h>\n__global__ void k(int* p) { *p = value(); }"),
        2
    );
    fs::write(&first, inner(2)).unwrap();
    assert_eq!(project.compare("a.cu"), 2);
    fs::write(project.sandbox.var("HOME").join("inner.h"), inner(3)).unwrap();
    assert_eq!(project.compare("a.cu"), 2);
}

#[test]
fn files_share_the_header_that_their_own_headers_include() {
    for depfile in ["-MD", "-MMD -MP"] {
        let project = Project::new(&format!("-Wall {depfile} -MF out.d"));
        project.common("#include <stdint.h>\ninline int careless() { int unused; return 0; }");
        let passes = ["a", "b", "c é#", "d"].map(|name| {
            let own = "#ifndef OWN_H\n#define OWN_H\n#include \"common.h\"\nint own();\n#endif";
            project.sandbox.write(format!("{name}.h"), own);
            project.edit(
                &format!("{name}.cu"),
                &format!("// {name}\n#include \"{name}.h\"\n{KERNEL}"),
            );
            project.compare(&format!("'{name}.cu'"))
        });
        assert_eq!(passes, [0, 0, 2, 2]);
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
fn warnings_keep_their_text_order_and_include_stacks() {
    let header = "inline int careless() { int unused; return 0; }
        static int never_called() { return 1; }
        template <class T> bool less(T a, int b) { return a < b; }
        #pragma clang diagnostic ignored \"-Wunused-parameter\"";
    for flags in ["-Wall -Wextra", "-Wall -Wextra -fcolor-diagnostics"] {
        assert_eq!(passes_with(flags, header, ""), 2);
        assert_eq!(passes_with(flags, header, "bool f(int p) { int q; return less(1u, 2); }"), 2);
    }
}

#[test]
fn preprocessor_and_pragma_state_carries_over() {
    let project = Project::new("-DGONE -DKEPT=3 -gline-tables-only -Wno-pragma-pack");
    project.common(
        "#undef GONE
        inline __host__ __device__ int first() { return __COUNTER__ + SIZE + [] { return 1; }(); }
        inline const char* place(const char* file = __builtin_FILE()) { return file; }
        inline const char* here() { return place(); }
        static struct { int a; } anonymous;
        #pragma pack(2)
        #pragma clang force_cuda_host_device begin",
    );
    project.sandbox.write("include/unguarded.h", "extern int NAME;\n");
    let source = "\u{feff}/* licence */\r\n#define SIZE 4\r\n#define NAME one\r\n#include \"common.h\"\r
#include <unguarded.h> // once\r\n#undef NAME\r\n#define NAME two\r\n#include <unguarded.h>\r
        int both() { return first() + __COUNTER__ + __LINE__ + KEPT; }
        #pragma clang force_cuda_host_device end
        #include \"common.h\"
        #ifdef GONE
        #error
        #endif
        struct Packed { char a; double b; };
        template <class F> __global__ void call(int* p, F f) { *p = f() + both() + sizeof(Packed); }
        void* kernel() { auto f = [] { return 2; }; return (void*)call<decltype(f)>; }
        const char* names(int i) { return i + one + two + anonymous.a++ ? here() : __BASE_FILE__; }";
    assert_eq!(project.settle(source), 2);
}

#[test]
fn definitions_in_headers_keep_their_order_and_unit_id() {
    let header = "int start(int); int a = 1, b = 2; inline int later() { static int c = start(a); return c; }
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
        ("extern int g; static int was = g;", "int now = g = 5; int f() { return was; }"),
        (
            "static auto f = [](int x) { return x; };",
            "auto g = [](int x) { return -x; }; int h(int x) { return f(x) + g(x); }",
        ),
        (
            "static struct { int a; } s;",
            "static struct { int a; } t; template <class T> __attribute__((noinline)) int f(T* p) { return p->a++; } int g() { return f(&t) + f(&s); }",
        ),
        ("static __device__ int v; inline void* at() { return &v; }", "void* f() { return at(); }"),
        ("#pragma GCC visibility push(hidden)", "#pragma GCC visibility pop"),
        ("inline const char* base() { return __BASE_FILE__; }", "auto f() { return base(); }"),
        (
            "#define A 1\n#pragma push_macro(\"A\")\n#undef A",
            "#pragma pop_macro(\"A\")\nint a = A;",
        ),
        ("inline const char* day() { return __DATE__; }", ""),
    ];
    for (header, source) in cases {
        assert_eq!(passes_with("-w", header, source), 0, "{header}");
    }
}

#[test]
fn a_header_that_asks_about_its_includer_is_parsed() {
    for question in ["#ifdef OWN_H\nint inside;\n#endif", "int before;\n#include \"../own.h\""] {
        let project = Project::new("");
        project.common(question);
        project
            .sandbox
            .write("own.h", "#ifndef OWN_H\n#define OWN_H\n#include <common.h>\nint own;\n#endif");
        assert_eq!(project.settle(&format!("#include \"own.h\"\n{KERNEL}")), 0, "{question}");
    }
}

#[test]
fn a_warning_about_a_leading_macro_names_the_source() {
    let project = Project::new("");
    project.common("");
    let source = "#define BIG 1000\n#include <common.h>\nchar small = BIG;";
    assert_eq!(project.settle(source), 0);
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
fn errors_are_the_bare_compilers() {
    let project = Project::new("");
    project
        .common("int host_only(); inline __host__ __device__ int both() { return host_only(); }");
    assert_eq!(project.settle("#include <common.h>"), 2);
    for (code, error) in [
        ("int broken = ;", "a.cu:2:14: error: expected expression"),
        (
            "__global__ void k(int* p) { *p = both(); }",
            "reference to __host__ function 'host_only'",
        ),
    ] {
        project.edit("a.cu", &format!("#include <common.h>\n{code}"));
        project
            .sandbox
            .fails(&project.ours("a.cu"))
            .stderr_has(error)
            .stderr_lacks("warpcc-header");
    }
    project.edit("a.cu", "#include <common.h>");
    assert_eq!(project.compare("a.cu"), 2);
}
