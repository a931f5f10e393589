//! Of a host compiler's flags, those that bear on parsing and that clang reads as gcc does.

/// Followed by a value, in the same word or the next.
const WITH_VALUE: &[&str] = &[
    "-D",
    "-U",
    "-I",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-include",
    "-imacros",
    "-isysroot",
    "--sysroot",
    "-x",
];

/// Followed by a word that must not be taken for a flag.
const DROPPED_WITH_VALUE: &[&str] =
    &["-o", "-MF", "-MT", "-MQ", "-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang", "--param"];

#[rustfmt::skip]
const STARTS: &[&str] = &[
    "-std=", "-stdlib=", "-ansi", "-O", "-pthread", "-nostdinc", "--target=", "--gcc-toolchain=",
    "-march=", "-mcpu=", "-m32", "-m64",
];

/// Instruction sets, after `-m` or `-mno-`.
#[rustfmt::skip]
const FEATURES: &[&str] = &[
    "mmx", "sse", "sse2", "sse3", "ssse3", "sse4", "sse4.1", "sse4.2", "avx", "avx2", "avxvnni",
    "avx512f", "avx512cd", "avx512vl", "avx512dq", "avx512bw", "avx512vbmi", "avx512vbmi2",
    "avx512vnni", "avx512bf16", "avx512fp16", "amx-tile", "amx-int8", "amx-bf16", "fma", "f16c",
    "bmi", "bmi2", "popcnt", "lzcnt", "aes", "pclmul", "sha", "cx16",
];

/// After `-f` or `-fno-`.
#[rustfmt::skip]
const LANGUAGE: &[&str] = &[
    "PIC", "pic", "PIE", "pie", "exceptions", "rtti", "signed-char", "unsigned-char", "short-enums",
    "short-wchar", "char8_t", "fast-math", "finite-math-only", "openmp", "openmp-simd",
    "ms-extensions", "freestanding", "operator-names", "sized-deallocation", "aligned-new",
    "access-control", "template-depth", "constexpr-depth", "visibility",
];

/// clang warns of other things than the real compiler, so no warning is made an error.
pub fn for_clang(flags: &[String]) -> Vec<String> {
    let mut kept = Vec::new();
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        let is_in = |list: &[&str], start: &str| {
            let name = flag.strip_prefix(start).map(|it| it.strip_prefix("no-").unwrap_or(it));
            name.and_then(|it| it.split('=').next()).is_some_and(|name| list.contains(&name))
        };
        let is_warning =
            flag.starts_with("-W") && !flag.starts_with("-Werror") && !flag.contains(',');
        if WITH_VALUE.contains(&flag.as_str()) {
            let space = if flag.starts_with("--") { "=" } else { "" };
            match flags.next() {
                Some(value) if flag.len() == 2 || !space.is_empty() => {
                    kept.push(format!("{flag}{space}{value}"));
                }
                Some(value) => kept.extend([flag.clone(), value.clone()]),
                None => {}
            }
        } else if DROPPED_WITH_VALUE.contains(&flag.as_str()) {
            flags.next();
        } else if WITH_VALUE.iter().chain(STARTS).any(|start| flag.starts_with(start))
            || is_in(FEATURES, "-m")
            || is_in(LANGUAGE, "-f")
            || is_warning
            || flag == "-w"
            || flag.starts_with('@')
        {
            kept.push(flag.clone());
        }
    }
    kept.push("-Wno-unknown-warning-option".into());
    kept
}
