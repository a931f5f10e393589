//! What comes back is what a local build gives, or else the step runs here.

use std::fs::File;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use warpcc_testkit::servers::BuildBox;
use warpcc_testkit::tools;

use crate::support::*;

const NVCC_STAGES: &[&str] =
    &["preprocess", "cudafe++", "cicc", "ptxas", "fatbinary", "host compile"];
const KERNEL: &str = "#include \"value.h\"\n\
    namespace { __global__ void k(const char** p) { int unused; *p = &__FILE__[VALUE]; } }\n\
    void run() { k<<<1, 1>>>(nullptr); }\n";
/// A host pass that skips CUDA's headers.
const QUICK: &str =
    "clang++-22 -x cuda -nocudainc -nocudalib --cuda-host-only -Wno-unknown-cuda-version -c";

#[test]
fn nvccs_steps_give_the_same_bytes_and_land_in_both_caches() {
    let server = BuildBox::start();
    let mut sandbox = project(&server.url());
    sandbox.set_env("DEPLOY_SECRET", "never-to-be-sent").set_env("WARPCC_TRACE", "trace.json");
    sandbox.write("é, a/k.cu", KERNEL);
    sandbox.write("real/value.h", "#define VALUE 1\n");
    std::os::unix::fs::symlink(sandbox.path("real"), sandbox.path("linked")).unwrap();
    let compile =
        "nvcc -arch=sm_80 -Ilinked -lineinfo -g -rdc=true -compress-mode=size -c 'é, a/k.cu'";
    assert_sent(same_as_home(&sandbox, compile), NVCC_STAGES).stderr_has("never referenced");

    let trace: Vec<Value> = serde_json::from_slice(&sandbox.bytes("trace.json")).unwrap();
    let cicc = &trace.iter().rfind(|event| event["cat"] == "cicc").unwrap()["args"];
    assert_eq!(cicc["where"], "cluster");
    assert!(["transfer", "run", "sent"].iter().all(|it| cicc["cluster"][it].as_u64() > Some(0)));
    let search = sandbox.cmd("grep -r -l never-to-be-sent").arg(server.0.path("data/cas"));
    assert_eq!(search.run().status.code(), Some(1));

    let again = &format!("warpcc {compile} --explain -o out");
    sandbox.ok(again).stderr_lacks(": ran");
    let other = sandbox.cmd(again).env("WARPCC_CACHE", "off").ok();
    assert_sent(other, NVCC_STAGES).stderr_lacks(THERE);
    // The local cache knows what the worker read, and what it looked for in vain.
    sandbox.write("é, a/value.h", "#error shadowed\n");
    sandbox.fails(again).stderr_has("#error shadowed").stderr_lacks("warning");
}

#[test]
fn controls_hold_on_workers() {
    let server = BuildBox::start();
    let sandbox = project(&server.url());
    sandbox.write("k.cu", "__attribute__((global)) void k(int* p) { *p = 1; }\n");
    let ptxas = tools::ptxas("12.2");
    let older = format!("--ptxas-path={} --ptx-version=7.8", ptxas.display());
    for flags in [&older, "-g -fgpu-rdc"] {
        let compile = format!("{CLANG} -nocudainc {flags} --cuda-device-only -c k.cu");
        assert_sent(same_as_home(&sandbox, &compile), &["clang device", "ptxas"]);
    }
    sandbox.script("ptxas", &format!("exec {} \"$@\"", ptxas.display()));
    let script = format!(
        "{CLANG} -nocudainc --ptxas-path=./ptxas --ptx-version=7.8 --cuda-device-only -c k.cu"
    );
    same_as_home(&sandbox, &script).stderr_has("ptxas is a script");
}

#[test]
fn clangs_passes_find_the_headers_of_each_arch() {
    let server = BuildBox::start();
    let sandbox = project(&server.url());
    sandbox.write("value.h", "#define VALUE 1\n");
    sandbox.write("new.h", "#warning only for sm_90\n");
    let choice = "#if __CUDA_ARCH__ == 900\n#if __has_include(\"new.h\")\n#include \"new.h\"\n#endif\n#endif\n";
    sandbox.write("k.cu", [choice, KERNEL].concat());
    let ran = same_as_home(&sandbox, &format!("{CLANG},sm_90 -MD -MF k.d -c k.cu"));
    assert_sent(ran, &["clang device", "ptxas", "clang host"]).stderr_has("only for sm_90");
    assert!(sandbox.read("k.d").contains("new.h"));
}

#[test]
fn device_code_from_a_worker_is_reused_after_an_edit() {
    let server = BuildBox::start();
    let sandbox = project(&server.url());
    let compile =
        format!("{CLANG} -nocudainc -O2 --cuda-device-only --reuse-device-code=always -c k.cu");
    let kernel = "__attribute__((global)) void k(int* p) { *p = 1; }\n";
    sandbox.write("k.cu", kernel);
    assert_sent(same_as_home(&sandbox, &compile), &["clang device"]);
    sandbox.write("k.cu", ["int on_the_host();\n", kernel].concat());
    same_as_home(&sandbox, &compile).stderr_has("ptxas sm_80 k.cu: cached").stderr_lacks(BACK);
}

#[test]
fn cicc_is_probed_on_a_worker_and_costs_only_its_run() {
    let server = BuildBox::start();
    let mut sandbox = project(&server.url());
    sandbox.set_env("WARPCC_TRACE", "trace.json");
    let compile = "nvcc -arch=sm_80 --reuse-device-code=always -ptx k.cu";
    let kernel = "__global__ void k(int* p) { *p = 1; }\n";
    sandbox.write("k.cu", kernel);
    assert_sent(same_as_home(&sandbox, compile), &["cicc"]);
    let trace: Vec<Value> = serde_json::from_slice(&sandbox.bytes("trace.json")).unwrap();
    let run =
        &trace.iter().rfind(|event| event["cat"] == "cicc").unwrap()["args"]["cluster"]["run"];
    sandbox.ok(&format!("warpcc {compile} -o out"));
    let stats: Value =
        serde_json::from_str(&sandbox.ok("warpcc cache stats --json").stdout).unwrap();
    let saved = stats["stages"]["cicc"]["seconds_saved"].as_f64().unwrap();
    assert!((saved - run.as_f64().unwrap() / 1e6).abs() < 0.001, "{saved} s, and a run of {run}");

    sandbox.write("k.cu", [kernel, "int on_the_host();\n"].concat());
    same_as_home(&sandbox, compile).stderr_has("device code unchanged").stderr_lacks("warning");
}

#[test]
fn a_step_that_would_see_something_else_runs_here() {
    let server = BuildBox::start();
    let mut sandbox = project(&server.url());
    sandbox.set_env("SOURCE_DATE_EPOCH", "1000000000");
    sandbox.write("data", "not a header");
    sandbox.write("embeds.cu", "asm(\".incbin \\\"data\\\"\");\n");
    same_as_home(&sandbox, &format!("{QUICK} embeds.cu")).stderr_has("the worker lacked");
    sandbox.write("dated.cu", "const char* day = __TIMESTAMP__;\n");
    same_as_home(&sandbox, &format!("{QUICK} dated.cu")).stderr_has("it uses the date or time");
    sandbox.write("wrong.cu", "int x = y;\n");
    let wrong = same_as_home(&sandbox, &format!("{QUICK} wrong.cu"));
    wrong.stderr_has("undeclared identifier").stderr_lacks("warning");
    sandbox.write("k.cu", "int x;\n");
    same_as_home(&sandbox, "nvcc -Xcompiler -march=native -E k.cu")
        .stderr_has("preprocess")
        .stderr_lacks("cluster");
}

#[test]
fn a_host_compile_that_names_its_output_goes_unless_it_writes_more() {
    let server = BuildBox::start();
    let sandbox = project(&server.url());
    sandbox.write("k.cu", "int f() { return 1; }\n");
    let compile = "nvcc -Xcompiler -ftree-vectorize -g -c k.cu";
    assert_sent(same_as_home(&sandbox, compile), &["host compile"]);
    let ran = same_as_home(&sandbox, &format!("{compile} -Xcompiler -fstack-usage"));
    ran.stderr_has("not on the cluster: it writes");
}

#[test]
fn pragma_once_tells_equal_headers_apart_as_it_does_here() {
    let server = BuildBox::start();
    let sandbox = project(&server.url());
    let twin = "#pragma once\n+ 1\n";
    sandbox.write("k.cu", "int n = 0\n#include \"a.h\"\n#include \"b.h\"\n#include \"c.h\"\n;\n");
    for (name, second) in [("a.h", 5), ("b.h", 5), ("c.h", 6)] {
        let file = File::open(sandbox.write(name, twin)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
    }
    assert_sent(same_as_home(&sandbox, &format!("{QUICK} k.cu")), &["clang host"]);
    assert_sent(same_as_home(&sandbox, "nvcc -E k.cu"), &["preprocess"]);
}
