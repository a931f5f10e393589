//! `warpcc inspect`: every container, agreement with cuobjdump, and bad input.

use std::io::{Cursor, Write};
use std::process::Stdio;

use serde_json::Value;
use warpcc_fatbin::{Arch, Compression, DeviceCode, Image, Kind, Writer};
use warpcc_testkit::{Ran, Sandbox, stand_in_runtime};
use zip::write::{SimpleFileOptions, ZipWriter};

const SOURCE: &str = "namespace n { template <class T> __global__ void scale(T* p) { *p *= 2; } }\n\
    template __global__ void n::scale(float*);\nextern \"C\" __global__ void f() {}\nint main() {}";

// Where the first entry's fields lie in a fatbin.
const PADDED_SIZE: usize = 16 + 8;
const FULL_SIZE: usize = 16 + 56;

fn images(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let ran = sandbox.ok(&format!("warpcc inspect --json {arguments}"));
    serde_json::from_str::<Value>(&ran.stdout).unwrap()["images"].as_array().unwrap().clone()
}

/// `container kind arch` of each image.
fn listed(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let words = |image: &Value| {
        ["container", "kind", "arch"].map(|key| image[key].as_str().unwrap()).join(" ")
    };
    images(sandbox, file).iter().map(words).collect()
}

fn wheel(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut wheel = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        wheel.start_file(*name, SimpleFileOptions::default()).unwrap();
        wheel.write_all(bytes).unwrap();
    }
    wheel.finish().unwrap().into_inner()
}

fn ptx_fatbin(compression: Compression) -> Vec<u8> {
    let text = format!(".version 8.0\n.target sm_80\n.entry k() {{\n{}}}", "ret;\n".repeat(100));
    let image = Image { kind: Kind::Ptx, arch: Arch::new(80), bytes: text.as_bytes() };
    Writer { compression, ..Writer::default() }.write(&[image]).unwrap()
}

fn with_field(mut bytes: Vec<u8>, at: usize, value: u64) -> Vec<u8> {
    bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
    bytes
}

/// Runs warpcc with this much heap, in KiB. Mapped files do not count towards it.
fn with_heap_limit(sandbox: &Sandbox, limit: usize, arguments: &str) -> Ran {
    let script = format!("ulimit -d {limit} && exec \"$0\" {arguments}");
    sandbox.cmd("sh -c").arg(script).arg(env!("CARGO_BIN_EXE_warpcc")).run()
}

#[test]
fn nvccs_code_is_found_in_every_container() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", SOURCE);
    sandbox.ok("nvcc -arch=sm_90 -Xcompiler -fPIC -c k.cu --keep");
    sandbox.cmd("g++ k.o -o program").arg(stand_in_runtime().join("runtime.o")).ok();
    sandbox.ok("g++ -shared k.o -o libk.so");
    sandbox.write("sub/notes.txt", "no code");
    sandbox.ok("ar rcs 'é, lib.a' sub/notes.txt k.o");
    sandbox.ok("ar rcsT sub/thin.a k.o");
    sandbox
        .write("k.whl", wheel(&[("k/__init__.py", b""), ("k/libk.a", &sandbox.bytes("é, lib.a"))]));
    for file in ["k.fatbin", "k.o", "program", "libk.so", "'é, lib.a'", "sub/thin.a", "k.whl"] {
        assert_eq!(
            listed(&sandbox, file),
            ["fatbin cubin sm_90", "fatbin ptx compute_90"],
            "{file}"
        );
    }
    assert_eq!(
        listed(&sandbox, "k.sm_90.cubin k.ptx"),
        ["bare cubin sm_90", "bare ptx compute_90"]
    );

    let table = sandbox.ok("warpcc inspect k.whl --kernels").stdout_has("k.whl(k/libk.a)(k.o)");
    let rows: Vec<_> = table
        .stdout
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    let size = sandbox.bytes("k.sm_90.cubin").len();
    assert!(rows.contains(&format!("1 fatbin cubin sm_90 - none {size} {size}")), "{table}");
    assert!(rows.contains(&format!("cubin sm_90 1 {size} {size}")), "{table}");
    assert!(rows.iter().any(|row| row.starts_with("1 fatbin ptx compute_90 9.0 zstd")), "{table}");
    for name in [" void n::scale<float>(float*)", " f"] {
        assert_eq!(rows.iter().filter(|row| row.ends_with(name)).count(), 2, "{table}");
    }

    sandbox.ok("warpcc inspect k.o --extract out/here");
    assert_eq!(sandbox.list("out/here"), ["k.1.sm_90.cubin", "k.2.compute_90.ptx"]);
    assert_eq!(sandbox.bytes("out/here/k.1.sm_90.cubin"), sandbox.bytes("k.sm_90.cubin"));
    sandbox.ok("ptxas -arch=sm_90 out/here/k.2.compute_90.ptx -o again.cubin");
}

#[test]
fn device_links_and_their_inputs_are_told_apart() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", SOURCE);
    sandbox.ok("nvcc -gencode 'arch=compute_80,code=[sm_80,lto_80]' -dc k.cu");
    sandbox.ok("nvcc -arch=sm_80 -dlink k.o -o dlink.o -L$CUDA/lib");
    let mut found = listed(&sandbox, "k.o dlink.o --kernels --extract out");
    found.sort();
    assert_eq!(
        found,
        ["device-linked cubin sm_80", "relocatable cubin sm_80", "relocatable nvvm lto_80"]
    );
    let (object, link) = (sandbox.bytes("k.o"), sandbox.bytes("dlink.o"));
    let ids = DeviceCode::scan(&object).unwrap().module_ids;
    sandbox.ok("nm k.o").stdout_has(&format!("__cudaRegisterLinkedBinary{}\n", ids[0]));
    assert_eq!(DeviceCode::scan(&link).unwrap().linked_module_ids, ids);
}

#[test]
fn llvms_offload_format_is_read() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__attribute__((device)) int twice(int x) { return 2 * x; }");
    sandbox.write("omp.c", "void f(int* p) {\n#pragma omp target\n*p = 1;\n}");
    let options = "--cuda-path=$CUDA --offload-arch=sm_80 -nogpulib -nogpuinc -w -c";
    sandbox.ok(&format!("clang++-22 {options} --offload-arch=sm_90a -fgpu-rdc k.cu"));
    sandbox.ok(&format!("clang-19 {options} -fopenmp -foffload-lto omp.c"));
    assert_eq!(listed(&sandbox, "k.o"), ["offload-cuda cubin sm_80", "offload-cuda cubin sm_90a"]);
    assert_eq!(listed(&sandbox, "omp.o --extract out"), ["offload-openmp bitcode sm_80"]);
    assert!(sandbox.bytes("out/omp.1.sm_80.bc").starts_with(b"BC\xc0\xde"));
    sandbox.ok("warpcc check omp.o --gpu A100").stdout_has("compiles IR");

    sandbox.ok(&format!("clang++-22 {options} -flto k.cu -o lto.o"));
    sandbox.ok("warpcc inspect lto.o").stderr_has("device code in it is unseen");
}

#[test]
fn it_agrees_with_cuobjdump_on_nvidias_libraries() {
    let sandbox = Sandbox::new();
    for library in ["libcurand.so.10", "libcudadevrt.a"] {
        let as_cuobjdump = |image: &Value| {
            let kind = if image["kind"] == "cubin" { "sass" } else { image["kind"].as_str()? };
            let id = image["arch"].as_str()?.split_once('_')?.1;
            (kind != "nvvm").then(|| format!("{kind} sm_{}", id.trim_end_matches('f')))
        };
        let all = images(&sandbox, &format!("$CUDA/lib/{library}"));
        let mut ours: Vec<_> = all.iter().filter_map(as_cuobjdump).collect();
        ours.sort();
        assert!(!ours.is_empty());
        assert_eq!(ours, sandbox.images(sandbox.var("CUDA").join("lib").join(library)));
    }
}

#[test]
fn unknown_kinds_are_listed_and_preserved() {
    let sandbox = Sandbox::without_toolkit();
    let image = Image { kind: Kind::Unknown(77), arch: Arch::new(100), bytes: b"12345678" };
    let bytes = Writer::default().write(&[image]).unwrap();
    sandbox.write("k.fatbin", &bytes);
    assert_eq!(listed(&sandbox, "k.fatbin --kernels --extract out"), ["fatbin unknown-77 sm_100"]);
    assert_eq!(sandbox.bytes("out/k.1.sm_100.bin"), b"12345678");
    sandbox.ok("warpcc prune k.fatbin --keep sm_80 -o pruned.fatbin");
    assert_eq!(sandbox.bytes("pruned.fatbin"), bytes);
    sandbox.ok("warpcc check k.fatbin --gpu B200").stdout_has("unknown");
}

#[test]
fn damage_is_reported_with_its_file_and_offset() {
    let sandbox = Sandbox::without_toolkit();
    let [plain, lz4, zstd] =
        [Compression::None, Compression::Lz4, Compression::Zstd].map(ptx_fatbin);
    let zipped = wheel(&[("k.fatbin", &plain)]);
    let elf = std::fs::read("/bin/sh").unwrap();
    for (bytes, cause) in [
        (plain[..100].to_vec(), "a fatbin is cut short"),
        ([&plain[..], b"trailing text, not a fatbin"].concat(), "magic number is missing"),
        (with_field(plain.clone(), 8, u64::MAX), "a fatbin is cut short"),
        (with_field(plain.clone(), PADDED_SIZE, u64::MAX - 7), "a fatbin entry is cut short"),
        (with_field(lz4, FULL_SIZE, 1 << 30), "cannot hold that many"),
        (with_field(zstd.clone(), FULL_SIZE, 1 << 40), "past the limit of 1 GiB"),
        (with_field(zstd.clone(), FULL_SIZE, 1 << 30), "it holds 542"),
        (with_field(zstd, FULL_SIZE, 10), "cannot expand a zstd image to 10 bytes"),
        (elf[..5000].to_vec(), "the section table starts"),
        (b"!<arch>\nnot a member's header".to_vec(), "the archive is damaged"),
        (zipped[..zipped.len() - 10].to_vec(), "zip directory"),
        (Vec::new(), "unknown file format"),
    ] {
        sandbox.write("bad", bytes);
        let ran = with_heap_limit(&sandbox, 2 << 20, "inspect bad --extract out");
        assert_eq!(ran.status.code(), Some(1), "{ran}");
        ran.stderr_has("error: bad: ").stderr_has(cause).stderr_has("offset 0x");
    }
    assert_eq!(sandbox.list("out"), [""; 0]);
    sandbox.ok("mkfifo fifo");
    sandbox.write("good", plain);
    let ran = sandbox
        .fails("warpcc inspect --json missing fifo . good")
        .stderr_has("cannot read missing");
    assert_eq!(ran.stderr.matches("not a regular file").count(), 2);
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()["totals"][0]["images"], 1);
}

#[test]
fn listing_decompresses_nothing() {
    let sandbox = Sandbox::without_toolkit();
    let mut bytes = ptx_fatbin(Compression::Zstd);
    bytes[96..104].fill(0xff);
    sandbox.write("k.fatbin", bytes);
    sandbox.ok("warpcc inspect k.fatbin").stdout_has("zstd");
    sandbox.fails("warpcc inspect k.fatbin --kernels").stderr_has("at offset 0x60");
}

#[test]
fn a_wheel_that_expands_without_measure_is_refused() {
    let sandbox = Sandbox::without_toolkit();
    let mut bytes = wheel(&[("k.fatbin", &ptx_fatbin(Compression::None).repeat(20))]);
    let directory = bytes.windows(4).rposition(|magic| magic == b"PK\x01\x02").unwrap();
    bytes[directory + 24..][..4].copy_from_slice(&(3_u32 << 30).to_le_bytes());
    sandbox.write("k.whl", bytes);
    sandbox
        .fails("warpcc inspect k.whl")
        .stderr_has("k.whl(k.fatbin): the file expands past the limit");
}

#[test]
fn extracted_files_stay_inside_the_folder() {
    let sandbox = Sandbox::without_toolkit();
    let bytes = &ptx_fatbin(Compression::None)[..];
    sandbox.write(
        "k.whl",
        wheel(&[("../../up.so", bytes), ("/root.so", bytes), ("..\\\x1b[2J", bytes)]),
    );
    sandbox.write("precious", "kept");
    sandbox.ok("mkdir out");
    sandbox.ok("ln -s ../precious out/up.1.compute_80.ptx");
    sandbox.ok("warpcc inspect k.whl --extract out").stdout_lacks("\x1b");
    assert_eq!(
        sandbox.list("out"),
        ["___2J.3.compute_80.ptx", "root.2.compute_80.ptx", "up.1.compute_80.ptx"]
    );
    assert_eq!(sandbox.list("."), ["k.whl", "out", "precious"]);
    assert_eq!(sandbox.read("precious"), "kept");
}

#[test]
fn a_2_gb_file_is_listed_in_little_heap() {
    use std::os::unix::fs::FileExt;
    const MODULE_SIZE: u64 = 1 << 20;
    let sandbox = Sandbox::without_toolkit();
    let header = with_field(ptx_fatbin(Compression::None), 8, MODULE_SIZE - 16);
    let header = with_field(header, PADDED_SIZE, MODULE_SIZE - 96);
    let file = std::fs::File::create(sandbox.path("large")).unwrap();
    file.set_len(2048 * MODULE_SIZE).unwrap();
    (0..2048).for_each(|module| file.write_all_at(&header, module * MODULE_SIZE).unwrap());
    let ran = with_heap_limit(&sandbox, 20 << 10, "inspect large --json");
    assert!(ran.status.success(), "{}", ran.stderr);
    ran.stdout_has("\"images\":2048");
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let sandbox = Sandbox::without_toolkit();
    sandbox.write("k.fatbin", ptx_fatbin(Compression::None));
    for (line, status) in
        [("inspect", 0), ("inspect --json", 0), ("check", 0), ("check --gpu T4", 1)]
    {
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = sandbox.cmd(&format!("warpcc {line} k.fatbin")).into_command();
        assert_eq!(
            command.stdout(writer).stderr(Stdio::null()).status().unwrap().code(),
            Some(status)
        );
    }
}
