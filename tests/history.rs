//! `warpcc report`, `why` and `kernels --against previous`: answers after the fact.

use serde_json::Value;
use warpcc_testkit::Sandbox;

const COMPILERS: [&str; 2] = [
    "nvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90",
    "clang++-22 -O2 --offload-arch=sm_80,sm_90",
];
const SOURCE: &str = "#include \"value.h\"\n\
    template <int N> __global__ void waves(double* p) {\n#pragma unroll\n\
    for (int i = 0; i < N; i++) p[i] = sin(p[i * VALUE]); }\n\
    template __global__ void waves<1>(double*); template __global__ void waves<12>(double*);";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("src/k.cu", SOURCE);
    sandbox.write("src/value.h", "#define VALUE 2\n");
    sandbox
}

fn report(sandbox: &Sandbox, arguments: &str) -> Value {
    serde_json::from_str(&sandbox.ok(&format!("warpcc report --json {arguments}")).stdout).unwrap()
}

fn column<'v>(rows: &'v Value, key: &str) -> Vec<&'v str> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap()).collect()
}

#[test]
fn a_build_is_reported_with_nothing_switched_on() {
    let sandbox = project();
    sandbox.fails("warpcc report").stderr_has("no build is remembered");
    sandbox.write("src/small.cu", "__global__ void small() {}");
    let warpcc = format!("{} {}", env!("CARGO_BIN_EXE_warpcc"), COMPILERS[0]);
    sandbox.write("Makefile", format!("all: k.o small.o\n%.o: src/%.cu\n\t{warpcc} -c $<\n"));
    sandbox.ok("make");
    sandbox.ok("make -B");

    let cold = report(&sandbox, "--build 2");
    let build = &cold["build"];
    let mut files = column(&build["files"], "name");
    files.sort();
    assert_eq!((files, &build["hits"]), (vec!["src/k.cu", "src/small.cu"], &0.into()));
    assert_eq!(column(&build["archs"], "name").len(), 2);
    assert!(column(&build["steps"], "name").contains(&"ptxas"));
    assert!(build["total"]["peak_memory"].as_u64().unwrap() > 10 << 20);
    let path = build["critical_path"].as_array().unwrap();
    let [start, time] =
        ["start", "time"].map(|key| move |link: &Value| link[key].as_f64().unwrap());
    assert!(
        path.windows(2).all(|two| start(&two[0]) + time(&two[0]) <= start(&two[1]) + 0.01),
        "{path:?}"
    );
    assert_eq!(
        (&path[0]["file"], &path[path.len() - 1]["file"]),
        (&"src/k.cu".into(), &"src/small.cu".into())
    );
    assert!(column(&cold["advice"], "change").concat().contains("WARPCC_ARCHS"));

    let warm = &report(&sandbox, "")["build"];
    assert_eq!((&warm["hits"], &warm["total"]["ran"]), (&2.into(), &0.into()));
    let [saved, spent] =
        [&warm["total"]["saved"], &build["total"]["time"]].map(|it| it.as_f64().unwrap());
    assert!((0.8..1.2).contains(&(saved / spent)), "{saved} {spent}");
    sandbox
        .ok("warpcc report --build 2")
        .stdout_has("Critical path")
        .stdout_has("What would save most");
    assert_eq!(sandbox.ok("warpcc report --list").stdout.matches("UTC").count(), 2);

    let sizes = &report(&sandbox, "k.o")["sizes"];
    assert_eq!(column(&sizes["templates"], "name"), ["waves"]);
    assert_eq!(column(&sizes["templates"][0]["kernels"], "name"), ["waves<12>", "waves<1>"]);
}

#[test]
fn a_source_is_ranked_by_the_compilers_time_trace() {
    for compiler in COMPILERS {
        let sandbox = project();
        let deep = "template <int A, int B> struct Deep { enum { n = Deep<A - 1, 2 * B>::n | Deep<A - 1, 2 * B + 1>::n }; };\n\
            template <int B> struct Deep<0, B> { enum { n = 2 }; };\nconstexpr int VALUE = Deep<11, 1>::n;";
        sandbox.write("src/value.h", deep);
        sandbox.ok(&format!("warpcc {compiler} -MD -MF k.d -c src/k.cu -o k.o"));
        std::fs::remove_file(sandbox.path("k.d")).unwrap();
        let (object, files) = (sandbox.bytes("k.o"), sandbox.list(""));

        let source = &report(&sandbox, "k.cu")["source"];
        assert!(column(&source["headers"], "name").contains(&"src/value.h"), "{compiler}");
        assert!(column(&source["templates"], "name")[..5].contains(&"Deep<11, 1>"), "{compiler}");
        assert_eq!(column(&source["kernels"], "name"), ["waves<12>", "waves<1>"]);
        for key in ["compiler_time", "ptxas_time"] {
            assert!(source["kernels"][0][key].as_f64().unwrap() > 0.0, "{compiler} {key}");
        }
        assert!(sandbox.bytes("k.o") == object && sandbox.list("") == files);
        assert_eq!(sandbox.ok("warpcc report --list").stdout.matches("UTC").count(), 1);
    }
}

#[test]
fn why_names_what_changed_since_the_last_compile() {
    for compiler in ["nvcc -arch=sm_80", "clang++-22 --offload-arch=sm_80"] {
        let sandbox = project();
        sandbox
            .write("src/k.cu", "#include \"value.h\"\n__global__ void k(int* p) { *p = VALUE; }");
        let compile =
            |flags: &str| sandbox.cmd(&format!("warpcc {compiler} {flags} -c src/k.cu -o k.o"));
        let why = || sandbox.ok("warpcc why k.cu");
        compile("").ok();
        why().stdout_has("src/k.cu (k.o) was rebuilt").stdout_has("first compile");
        sandbox.fails("warpcc kernels k.o --against previous").stderr_has("no earlier");

        // The last miss is under CPATH, and the last compile is not.
        compile("").env("CPATH", "one").ok();
        why().stdout_has("variable CPATH changed: (unset) -> \"one\"");
        compile("").ok();
        why().stdout_has("came from the cache").stdout_has("\"one\" -> (unset)");
        sandbox.write("src/value.h", "#define VALUE 300\n");
        compile("--explain").ok().stderr_has("value.h changed").stderr_lacks("CPATH");
        why()
            .stdout_has("src/value.h changed: 16 bytes")
            .stdout_has("-> 18 bytes")
            .stdout_lacks("CPATH");

        compile("").ok();
        sandbox
            .ok("warpcc why k.o")
            .stdout_has("nothing that it depends on")
            .stdout_has("value.h changed");
        let diff = sandbox.ok("warpcc kernels k.o --against previous --show k --sass");
        diff.stdout_has("0x2").stdout_has("0x12c");

        compile("-DAPI_TOKEN=hunter2 -DTILE=8").env("NVCC_PASSWORD", "hunter2").ok();
        why()
            .stdout_has("argument added: -DAPI_TOKEN=(hidden) -DTILE=8")
            .stdout_has("NVCC_PASSWORD")
            .stdout_lacks("hunter2");
        sandbox.write("src/value.h", "broken");
        compile("-DAPI_TOKEN=hunter2 -DTILE=16").env("NVCC_PASSWORD", "hunter2").fails();
        why().stdout_has("and failed").stdout_has("argument changed: -DTILE=8 -> -DTILE=16");
        sandbox.fails("warpcc why other.cu").stderr_has("no compile of other.cu");
    }
}

#[test]
fn why_names_a_tool_that_was_replaced() {
    let sandbox = project();
    for wrapper in ["", ": newer; "] {
        sandbox.script(
            "ptxas",
            &format!("{wrapper}exec {}/bin/ptxas \"$@\"", sandbox.var("CUDA").display()),
        );
        sandbox.ok("warpcc clang++-22 --offload-arch=sm_80 --ptxas-path=./ptxas -c src/k.cu");
    }
    sandbox.ok("warpcc why src/k.cu").stdout_has("tool ptxas changed").stdout_has("ptxas sm_80");
}
