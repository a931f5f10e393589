//! `inspect`, `check` and `prune` on what only the newest CUDA writes: `--concat` and Tile IR.

use serde_json::Value;
use warpcc_testkit::{Sandbox, tools};

/// Each image's kind, arch, source and kernels, sorted.
fn listing(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let json = sandbox.ok(&format!("warpcc inspect --json --kernels {file}")).stdout;
    let json: Value = serde_json::from_str(&json).unwrap();
    let row = |image: &Value| {
        ["kind", "arch", "identifier", "kernels"].map(|key| image[key].to_string()).join(" ")
    };
    let mut rows: Vec<_> = json["images"].as_array().unwrap().iter().map(row).collect();
    rows.sort();
    rows
}

#[test]
fn concatenated_images_are_the_same_as_separate_ones() {
    let sandbox = Sandbox::with_toolkit(tools::cuda_newest());
    sandbox.write("k.ptx", ".version 9.0\n.target sm_80\n.address_size 64\n.entry k() { ret; }");
    let mut images = Vec::new();
    for id in ["80", "90", "100a"] {
        sandbox.ok(&format!("ptxas -arch=sm_{id} k.ptx -o {id}.cubin"));
        images.push(format!("--image3=kind=elf,sm={id},file={id}.cubin"));
        images.push(format!("--image3=kind=ptx,sm={id},file=k.ptx"));
    }
    for options in ["--ident=8.chars. --cmdline=-O2", "--compress-mode=speed"] {
        for (file, concat) in [("plain", ""), ("concat", "--concat")] {
            let line =
                format!("fatbinary --create={file}.fatbin --compress-all {options} {concat}");
            sandbox.cmd(&line).args(&images).ok();
        }
        assert!(sandbox.bytes("concat.fatbin").len() < sandbox.bytes("plain.fatbin").len());
        let view = |file: &str, keep: &str| {
            sandbox.ok(&format!("warpcc prune {file}.fatbin --keep {keep} -o pruned.fatbin"));
            let dump = sandbox.cuobjdump("--dump-ptx --dump-elf-symbols", "pruned.fatbin");
            let entries = dump
                .lines()
                .filter(|line| line.contains("ENTRY") || line.contains(".entry"))
                .count();
            let matrix = sandbox.ok("warpcc check pruned.fatbin").stdout;
            (listing(&sandbox, "pruned.fatbin"), sandbox.images("pruned.fatbin"), entries, matrix)
        };
        let all = "sm_80,sm_90,sm_100a,compute_80,compute_90,compute_100a";
        for keep in [all, "sm_80,sm_100a,compute_90", "sm_100a,compute_80,compute_100a", "sm_90"] {
            let plain = view("plain", keep);
            assert_eq!(plain.2, keep.split(',').count());
            assert_eq!(view("concat", keep), plain, "{options} {keep}");
        }
    }
}

#[test]
fn tile_ir_is_named_checked_and_pruned() {
    let sandbox = Sandbox::with_toolkit(tools::cuda_newest());
    sandbox.write("k.cu", "__tile_global__ void tiled(float* p) { *p = 1; }");
    let archs =
        "-gencode arch=compute_100,code=compute_100 -gencode arch=compute_120,code=compute_120";
    sandbox.ok(&format!("nvcc -std=c++20 --enable-tile {archs} -c k.cu"));
    let tiles =
        |file| listing(&sandbox, file).iter().filter(|row| row.starts_with("\"tile\"")).count();
    assert_eq!(tiles("k.o"), 2);
    sandbox.ok("warpcc check k.o --gpu B200").stdout_has("compiles IR").stdout_has("version 13.5");
    sandbox.ok("warpcc check k.o --gpu B200 --driver 13.2").stdout_has("may not take");
    sandbox.fails("warpcc check k.o --gpu B200 --driver 13.0").stdout_has("cannot compile Tile IR");

    sandbox.ok("warpcc prune k.o --keep compute_120 -o pruned.o");
    assert_eq!(tiles("pruned.o"), 1);
    assert_eq!(sandbox.cuobjdump("", "pruned.o").matches("Fatbin tile ir").count(), 1);
    sandbox.fails("warpcc check pruned.o --gpu B200").stdout_has("Tile IR for compute_120");
}
