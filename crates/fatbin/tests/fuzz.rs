//! A seeded mutation fuzzer over real compilers' output. `WARPCC_FUZZ_ROUNDS` makes it run longer.

use std::panic::catch_unwind;

use warpcc_fatbin::{
    Archive, DeviceCode, Image, ImageName, Kind, Result, Writer, prune, ptx, replace_fatbin,
};
use warpcc_testkit::{Sandbox, tools};

const DEFAULT_ROUNDS: u64 = 20_000;
const EDGES: [u64; 10] = [0, 1, 8, 64, 0xff, 0xffff, 1 << 31, u32::MAX as u64, 1 << 63, u64::MAX];

fn corpus() -> Vec<Vec<u8>> {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__global__ void k(int* p) { *p = 1; }\nint main() {}");
    let clang = "clang++-22 --cuda-path=$CUDA --offload-arch=sm_80 -w -O1 -c k.cu";
    for line in [
        "nvcc -arch=sm_100 -dc k.cu -o rdc.o --keep --compress-mode=speed",
        "nvcc -arch=sm_100 rdc.o -dlink -o dlink.o -L$CUDA/lib",
        &format!("{clang} -fgpu-rdc -o offload.o"),
        "fatbinary --create=zstd.fatbin --compress-all --image3=kind=elf,sm=100,file=k.sm_100.cubin \
         --image3=kind=ptx,sm=100,file=k.ptx",
        "ld -r -z muldefs rdc.o dlink.o offload.o -o merged.o",
        "ld merged.o -o linked --unresolved-symbols=ignore-all -e main -z noseparate-code -s",
        "ar rcs lib.a rdc.o offload.o",
        "ar rcsT thin.a rdc.o",
    ] {
        sandbox.ok(line);
    }
    let images = ["90", "100", "120"].map(|sm| format!("--image3=kind=ptx,sm={sm},file=k.ptx"));
    let fatbinary = tools::cuda_newest().join("bin/fatbinary").display().to_string();
    sandbox
        .cmd(&format!("'{fatbinary}' --create=concat.fatbin --concat --ident=k.cu"))
        .args(images)
        .ok();
    let names = "rdc.o offload.o merged.o linked lib.a thin.a zstd.fatbin concat.fatbin k.sm_100.cubin k.ptx";
    names.split(' ').map(|name| sandbox.bytes(name)).collect()
}

/// splitmix64, so that a round's number is all it takes to repeat it.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        (mixed ^ (mixed >> 31)) as usize % limit
    }
}

fn mutate(bytes: &mut Vec<u8>, random: &mut Random) {
    let size = bytes.len();
    // Headers gather at a file's two ends.
    let at = match random.below(4) {
        0 => random.below(size.min(256)),
        1 => size - 1 - random.below(size.min(2048)),
        _ => random.below(size),
    };
    let width = 1 << random.below(4);
    let value = match random.below(16) {
        0 => return bytes.truncate(at + 1),
        1..5 => return bytes[at] ^= 1 << random.below(8),
        5..9 => random.below(size) as u64,
        _ => EDGES[random.below(EDGES.len())].wrapping_sub(random.below(2) as u64),
    };
    bytes[at / width * width..]
        .iter_mut()
        .zip(&value.to_le_bytes()[..width])
        .for_each(|(to, from)| *to = *from);
}

fn read_everything(code: &DeviceCode<'_>) -> Result<()> {
    for image in code.modules().flat_map(|module| module.images().collect::<Vec<_>>()) {
        let _ = image.entry.map(|entry| (entry.identifier(), entry.options()));
        let contents = image.contents()?;
        image.kernels(&contents)?;
        let _ = (image.verify(&contents), image.is_blank(&contents));
        let _ = image.cubin(&contents).map(|cubin| (cubin.arch(), cubin.toolkit_release()));
        for kind in [Kind::Cubin, Kind::Ptx] {
            let _ = image
                .arch
                .map(|arch| Writer::default().write(&[Image { kind, arch, bytes: &contents }]));
        }
    }
    Ok(())
}

/// Whether the readers accepted the bytes.
fn exercise(bytes: &[u8]) -> bool {
    let keep = ["compute_100", "compute_120", "sm_90"].map(|name| ImageName::parse(name).unwrap());
    let replaced = replace_fatbin(bytes, &Writer::default().write(&[]).unwrap());
    for output in [prune(bytes, &keep).map(|pruned| pruned.bytes), replaced].into_iter().flatten() {
        assert!(output.len() <= 2 * bytes.len() + 16, "the output is inflated");
    }
    let _ = ptx::with_version(bytes, warpcc_fatbin::PtxVersion::new(7, 0));
    let read = |code: Result<DeviceCode<'_>>| code.and_then(|code| read_everything(&code)).is_ok();
    match Archive::parse_whole(bytes) {
        Ok(archive) => archive.members.iter().filter_map(|member| member.scan()).all(read),
        Err(_) => read(DeviceCode::scan(bytes)),
    }
}

#[test]
fn damaged_files_never_panic() {
    let rounds = std::env::var("WARPCC_FUZZ_ROUNDS").map_or(DEFAULT_ROUNDS, |n| n.parse().unwrap());
    let corpus = corpus();
    assert!(corpus.iter().all(|seed| exercise(seed)));
    let mut accepted = 0;
    for round in 0..rounds {
        let mut random = Random(round);
        let mut bytes = corpus[random.below(corpus.len())].clone();
        (0..=random.below(6)).for_each(|_| mutate(&mut bytes, &mut random));
        let outcome = catch_unwind(|| exercise(&bytes));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("round {round} panicked")));
    }
    // A fuzzer whose inputs all fail early, or never fail, tests little.
    assert!((rounds / 10..rounds * 9 / 10).contains(&accepted), "{accepted} of {rounds} accepted");
}
