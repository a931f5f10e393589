//! `warpcc kernels`: agreement with NVIDIA's tools, comparisons, limits and code.

use std::collections::BTreeMap;

use serde_json::Value;
use warpcc_testkit::{Sandbox, tools};

const SOURCE: &str = r#"
template <class T, int N> __device__ void shuffle(volatile T* p) {
  T kept[N];
#pragma unroll
  for (int i = 0; i < N; i++) kept[i] = p[i * threadIdx.x];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < N; i++) p[i] = kept[i] * kept[N - 1 - i] + kept[i * 7 % N] + *p;
}
template <class T> __global__ void __launch_bounds__(1024, 2) crowded(T* p) { shuffle<T, WIDTH>(p); }
template __global__ void crowded(float*);
template __global__ void crowded(double*);
__global__ void roomy(float* p) { shuffle<float, 80>(p); }
static __global__ void tiled(float* p) {
  __shared__ float tile[9000];
  tile[threadIdx.x] = *p;
  __syncthreads();
  *p = tile[3] * FACTOR;
}
extern "C" __global__ void indexed(float* p, int n) {
  float local[40];
  for (int i = 0; i < 40; i++) local[i] = p[i];
  *p = local[n];
}
void launch() { tiled<<<1, 1>>>(nullptr); }
"#;

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", SOURCE);
    sandbox
}

fn kernels(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let ran = sandbox.ok(&format!("warpcc kernels --json {arguments}"));
    serde_json::from_str::<Value>(&ran.stdout).unwrap()["kernels"].as_array().unwrap().clone()
}

fn number_before(text: &str, label: &str) -> u64 {
    text.split_once(label).map_or(0, |(it, _)| it.rsplit(' ').next().unwrap().parse().unwrap())
}

#[test]
fn figures_are_those_of_ptxas_and_cuobjdump() {
    let sandbox = project();
    for compiler in [
        "nvcc -Xptxas -v -gencode arch=compute_75,code=[sm_75,sm_90,sm_120]",
        "nvcc -Xptxas -v -arch=sm_90 -rdc=true",
        "clang++-22 -O2 -Xcuda-ptxas -v --offload-arch=sm_86",
    ] {
        let said = sandbox.ok(&format!("warpcc {compiler} -DWIDTH=40 -DFACTOR=2 -c k.cu")).stderr;
        let mut theirs = BTreeMap::new();
        for entry in said.split("Compiling entry function '").skip(1) {
            let quoted: Vec<_> = entry.split('\'').collect();
            let labels = [
                " registers",
                " bytes spill stores",
                " bytes spill loads",
                " bytes stack frame",
                " bytes smem",
            ];
            let figures = labels.map(|label| number_before(entry, label));
            theirs.insert((quoted[0].to_owned(), quoted[2].to_owned()), figures);
        }
        let listed = kernels(&sandbox, "k.o");
        let text = |kernel: &Value, key: &str| kernel[key].as_str().unwrap().to_owned();
        let ours = listed.iter().map(|kernel| {
            let keys = ["registers", "spill_stores", "spill_loads", "stack", "shared"];
            (
                (text(kernel, "symbol"), text(kernel, "arch")),
                keys.map(|key| kernel[key].as_u64().unwrap()),
            )
        });
        assert_eq!(ours.collect::<BTreeMap<_, _>>(), theirs, "{compiler}");
        assert!(theirs.values().any(|figures| figures[1] > 0));

        let names: Vec<_> = listed.iter().take(5).map(|kernel| text(kernel, "name")).collect();
        assert_eq!(names, ["crowded<double>", "crowded<float>", "indexed", "roomy", "tiled"]);
        let usage = sandbox.cuobjdump("-res-usage", "k.o");
        for kernel in &listed {
            let shared = ["shared", "reserved_shared"].map(|key| kernel[key].as_u64().unwrap());
            let (registers, symbol) = (&kernel["registers"], text(kernel, "symbol"));
            let start = format!("{symbol}:\n  REG:{registers} ");
            let mut lines = usage.split(&start).skip(1).filter_map(|rest| rest.lines().next());
            assert!(lines.any(|line| line.contains(&format!("SHARED:{} ", shared[0] + shared[1]))));
        }
    }
}

#[test]
fn occupancy_is_that_of_the_toolkits_calculator() {
    const CALCULATOR: &str = r#"
#include <cstdio>
#include <cstdlib>
#include <cuda/devices>
#include <cuda_occupancy.h>
const char* cudaGetErrorString(cudaError_t) { return ""; }
int main(int count, char** words) {
  for (char** word = words + 1; word < words + count; word += 4) {
    int arch = atoi(word[0]), block = atoi(word[3]);
    auto traits = cuda::arch_traits_for(cuda::compute_capability{arch});
    cudaOccDeviceProp gpu;
    gpu.computeMajor = arch / 10, gpu.computeMinor = arch % 10;
    gpu.maxThreadsPerBlock = 1024, gpu.warpSize = 32, gpu.numSms = 1;
    gpu.maxThreadsPerMultiprocessor = traits.max_threads_per_multiprocessor;
    gpu.regsPerBlock = traits.max_registers_per_block;
    gpu.regsPerMultiprocessor = traits.max_registers_per_multiprocessor;
    gpu.sharedMemPerBlock = traits.max_shared_memory_per_block;
    gpu.sharedMemPerMultiprocessor = traits.max_shared_memory_per_multiprocessor;
    gpu.sharedMemPerBlockOptin = traits.max_shared_memory_per_block_optin;
    gpu.reservedSharedMemPerBlock = traits.reserved_shared_memory_per_block;
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024, kernel.numRegs = atoi(word[1]), kernel.sharedSizeBytes = atoi(word[2]);
    cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, block, 0)) return 1;
    printf("%d\n", result.activeBlocksPerMultiprocessor * ((block + 31) / 32));
  }
}"#;
    let mut sandbox = project();
    sandbox.set_env("NEWEST", tools::cuda_newest());
    sandbox.write("calculator.cpp", CALCULATOR);
    sandbox
        .ok("g++ -std=c++17 -I$NEWEST/include -I$NEWEST/include/cccl calculator.cpp -o calculator");
    let archs = "sm_75,sm_80,sm_86,sm_87,sm_89,sm_90,sm_100,sm_110,sm_120";
    sandbox.ok(&format!(
        "nvcc -gencode arch=compute_75,code=[{archs}] -DWIDTH=2 -DFACTOR=2 -fatbin k.cu"
    ));
    let launches = ["", "--block 32", "--block 100", "--block 256", "--block 1024"];
    let listed: Vec<_> =
        launches.iter().flat_map(|it| kernels(&sandbox, &format!("k.fatbin {it}"))).collect();
    let questions = listed.iter().flat_map(|it| {
        let arch = it["arch"].as_str().unwrap().replace("sm_", "");
        [
            arch,
            it["registers"].to_string(),
            it["shared"].to_string(),
            it["occupancy"]["block"].to_string(),
        ]
    });
    let theirs = sandbox.cmd("./calculator").args(questions).ok().stdout;
    let ours: Vec<_> = listed.iter().map(|it| it["occupancy"]["warps"].to_string()).collect();
    assert_eq!(ours, theirs.lines().collect::<Vec<_>>());
    sandbox
        .ok("warpcc kernels k.fatbin --arch A100 --block 128")
        .stdout_has("% registers  roomy")
        .stdout_has("25% shared");
}

#[test]
fn a_comparison_shows_what_changed_and_holds_it_to_limits() {
    let sandbox = project();
    sandbox.ok("nvcc -arch=sm_80 -DWIDTH=4 -DFACTOR=3 -c k.cu -o old.o");
    sandbox.write("k.cu", SOURCE.replace("indexed", "renamed"));
    sandbox.ok("nvcc -arch=sm_80 -DWIDTH=20 -DFACTOR=5 -c k.cu -o new.o");
    sandbox.ok("ar rc libnew.a new.o");

    let compare = "warpcc kernels libnew.a --against old.o";
    let listing = sandbox.ok(compare).stdout_lacks("roomy").stdout_has("1 kernel unchanged");
    listing
        .stdout_has("tiled (code changed)")
        .stdout_has("indexed (removed)")
        .stdout_has("renamed (added)");
    let spilled = sandbox.fails(&format!("{compare} --fail-on-spill"));
    spilled.stderr_has("crowded<double> (sm_80): spills ").stderr_lacks("renamed");
    sandbox.ok("warpcc kernels old.o --fail-on-spill");
    sandbox.ok("warpcc kernels new.o --against new.o --fail-on-spill --max-growth 0");
    sandbox.fails(&format!("{compare} --max-growth size=5%")).stderr_has("size grew from");
    sandbox.ok(&format!("{compare} --max-growth shared=0,registers=100"));
    sandbox.fails(&format!("{compare} --max-growth speed=1")).stderr_has("the figures are");
    let json = sandbox.fails(&format!("{compare} --json --fail-on-spill")).stdout;
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["changes"][0]["old"]["spill_stores"], 0);
    assert!(json["failures"][0].as_str().unwrap().starts_with("crowded<double>"));

    sandbox.ok("warpcc kernels new.o --show TIL --sass").stdout_has("BAR.SYNC").stdout_lacks("STL");
    sandbox.ok("warpcc kernels new.o --show 'crowded<float>' --ptx").stdout_has("    bar.sync 0;");
    sandbox
        .fails("warpcc kernels new.o --show crowded --ptx")
        .stderr_has("void crowded<double>(double*)");
    sandbox.fails("warpcc kernels new.o --show absent").stderr_has("no kernel in new.o");
    sandbox.fails("warpcc kernels new.o --arch sm_90").stderr_has("it has sm_80");
    for (form, instruction) in [("--sass", "FMUL"), ("--ptx", "mul.f32")] {
        let diff = sandbox.ok(&format!("{compare} --show tiled {form}")).stdout;
        let changed: Vec<_> =
            diff.lines().filter(|it| it.starts_with("- ") || it.starts_with("+ ")).collect();
        assert!(changed.len() == 2 && changed.iter().all(|it| it.contains(instruction)), "{diff}");
        sandbox.ok(&format!("{compare} --show roomy {form}")).stdout_has("is unchanged");
    }
}

#[test]
fn what_a_file_does_not_record_is_not_taken_for_zero() {
    let sandbox = project();
    sandbox.ok("nvcc -arch=compute_80 -DWIDTH=40 -DFACTOR=2 -ptx k.cu");
    sandbox.fails("warpcc kernels k.ptx --fail-on-spill").stderr_has("holds no machine code");
    sandbox.write("k.ptx", sandbox.read("k.ptx").replace(".version 9.0", ".version 7.8"));
    sandbox
        .cmd(tools::ptxas("12.2").to_str().unwrap())
        .args(["-arch=sm_80", "k.ptx", "-o", "k.cubin"])
        .ok();
    let listed = kernels(&sandbox, "k.cubin");
    assert!(listed[0]["spill_stores"].is_null() && listed[4]["spill_stores"] == 0);
    sandbox.fails("warpcc kernels k.cubin --fail-on-spill").stderr_has("may spill");

    let whole = sandbox.bytes("k.cubin");
    for at in (0..whole.len()).step_by(whole.len() / 60) {
        let mut damaged = whole.clone();
        damaged[at..].iter_mut().take(64).for_each(|byte| *byte = 0xff);
        sandbox.write("damaged.cubin", damaged);
        let ran = sandbox.cmd("warpcc kernels damaged.cubin").run();
        assert!(matches!(ran.status.code(), Some(0 | 1)), "{ran}");
    }
}

#[test]
fn a_mistyped_command_gets_a_suggestion() {
    let sandbox = Sandbox::new();
    for (typed, meant) in
        [("stats", "cache stats"), ("kernel", "kernels"), ("nvc", "nvcc"), ("chekc", "check")]
    {
        sandbox
            .fails(&format!("warpcc {typed} a.o"))
            .stderr_has(&format!("did you mean `warpcc {meant}`?"));
    }
    sandbox.fails("warpcc xyzzy").stderr_has("warpcc --help");
    sandbox.write("stats", "int n;");
    sandbox.ok("warpcc stats -E -x c").stderr_lacks("did you mean");
}

#[test]
fn a_check_with_nothing_to_compare_fails() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__global__ void k() {}");
    sandbox.ok("nvcc -cubin k.cu -arch=sm_75 -o old");
    sandbox.ok("nvcc -cubin k.cu -arch=sm_80 -o new");
    sandbox
        .fails("warpcc kernels new --against old --max-growth 1%")
        .stderr_has("nothing to check");
}
