//! The names that people know GPUs by.

use warpcc_base::{Error, Result};
use warpcc_fatbin::Arch;

pub struct Generation {
    pub arch: Arch,
    pub name: &'static str,
    /// The best known first.
    pub products: &'static [&'static str],
}

const fn generation(
    arch: u32,
    name: &'static str,
    products: &'static [&'static str],
) -> Generation {
    Generation { arch: Arch::new(arch), name, products }
}

/// From <https://developer.nvidia.com/cuda-gpus> and its list of legacy GPUs. A10G, A800, H20, H800
/// and L20 are regional or cloud variants that those lists leave out.
#[rustfmt::skip]
pub const GENERATIONS: &[Generation] = &[
    generation(52, "Maxwell", &["M60", "GTX 980", "M40", "GTX 970", "GTX 960", "GTX 950"]),
    generation(60, "Pascal", &["P100", "GP100"]),
    generation(61, "Pascal", &[
        "P40", "GTX 1080", "P4", "GTX 1070", "GTX 1060", "GTX 1050", "Titan Xp", "P6000", "P5000",
        "P4000", "P2000", "P1000",
    ]),
    generation(70, "Volta", &["V100", "Titan V", "V100S", "GV100"]),
    generation(75, "Turing", &[
        "T4", "RTX 2080", "RTX 2070", "RTX 2060", "GTX 1660", "GTX 1650", "Titan RTX", "T1000",
        "Quadro RTX 8000", "Quadro RTX 6000", "Quadro RTX 5000", "Quadro RTX 4000",
    ]),
    generation(80, "Ampere", &["A100", "A30", "A800"]),
    generation(86, "Ampere", &[
        "A10", "RTX 3090", "A10G", "A40", "A16", "A2", "RTX 3080", "RTX 3070", "RTX 3060",
        "RTX 3050", "A6000", "A5000", "A4000", "A3000", "A2000",
    ]),
    generation(87, "Ampere", &["Orin"]),
    generation(89, "Ada", &[
        "L4", "RTX 4090", "L40", "L40S", "L20", "RTX 4080", "RTX 4070", "RTX 4060", "RTX 4050",
        "RTX 6000 Ada", "RTX 5000 Ada", "RTX 4500 Ada", "RTX 4000 Ada", "RTX 4000 SFF Ada",
        "RTX 2000 Ada",
    ]),
    generation(90, "Hopper", &["H100", "H200", "GH200", "H800", "H20"]),
    generation(100, "Blackwell", &["B200", "GB200"]),
    generation(103, "Blackwell", &["B300", "GB300"]),
    generation(110, "Blackwell", &["Thor", "T5000", "T4000"]),
    generation(120, "Blackwell", &[
        "RTX 5090", "RTX PRO 6000", "RTX 5080", "RTX 5070", "RTX 5060", "RTX 5050", "RTX PRO 5000",
        "RTX PRO 4500", "RTX PRO 4000", "RTX PRO 2000",
    ]),
    generation(121, "Blackwell", &["GB10", "DGX Spark"]),
];

/// Reads `sm_90`, `90`, `9.0`, `H100`, or a whole name as nvidia-smi prints it.
pub fn parse_gpu(text: &str) -> Result<Arch> {
    let text = text.trim();
    let digits = match text.split_once('.') {
        Some((major, minor)) if minor.starts_with(|c: char| c.is_ascii_digit()) => {
            (minor.trim_end_matches(['a', 'f']).len() == 1).then(|| format!("{major}{minor}"))
        }
        _ => Some(text.to_ascii_lowercase()),
    };
    // A suffix belongs to code, not to a GPU. Four digits are a product's number.
    let arch = digits.as_deref().and_then(Arch::parse).filter(|arch| arch.number < 900);
    arch.map(|arch| Arch::new(arch.number)).or_else(|| product(text)).ok_or_else(|| {
        Error::new(format!("unknown GPU '{text}'")).hint(
            "give its compute capability, such as 9.0 or sm_90; \
             `nvidia-smi --query-gpu=compute_cap --format=csv` prints it",
        )
    })
}

fn product(text: &str) -> Option<Arch> {
    let given = words(text);
    // A product may be written as one word or several: `RTX4090`, `RTX 4090`, `4090`.
    let runs = |length: usize| given.windows(length).map(<[String]>::concat);
    let spellings: Vec<String> = (1..=4).flat_map(runs).collect();
    let matches = |product: &&str| {
        let whole = words(product).concat();
        let number = whole.strip_prefix("RTX").or(whole.strip_prefix("GTX"));
        spellings.contains(&whole) || (given.len() == 1 && number == Some(&given[0]))
    };
    GENERATIONS.iter().find(|row| row.products.iter().any(matches)).map(|row| row.arch)
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_ascii_uppercase).collect()
}
