//! The steps that look in LLVM IR for what a precompiled header would change.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::Path;

use memchr::{memchr, memchr_iter, memmem};
use warpcc_base::words::{Words, contains, lines};

use super::directives::is_word;
use crate::builtins::io::{Outcome, read, split, write_output};
use crate::model::{Builtin, Step};

pub const COMPARE: Builtin = Builtin { name: "compare-ir", run: compare };
pub const SUSPECTS: Builtin = Builtin { name: "check-ir", run: write_suspects };

/// How the symbols begin that device code can use without a definition.
#[rustfmt::skip]
const OF_THE_GPU: &[&str] = &[
    "llvm.", "__nvvm_", "vprintf", "malloc", "free", "__assertfail", "threadIdx", "blockIdx", "blockDim",
    "gridDim",
];
#[rustfmt::skip]
const OF_THE_STANDARD_LIBRARY: &[&str] = &[
    "_ZS", "_ZNS", "_ZNKS", "_ZNRS", "_ZNKRS", "_ZNOS", "_ZN9__gnu_cxx", "_ZNK9__gnu_cxx",
];
/// Type information, `new` and `delete`.
const OF_THE_LANGUAGE: &[&str] = &["_ZT", "_Znw", "_Zna", "_Zdl", "_Zda"];

/// Two files of IR must be the same, or else define the same things in the same order.
pub fn compare_step(expected: &Path, actual: &Path, exact: bool) -> Step {
    let options = (!exact).then_some("--outline");
    let checked = actual.with_extension("checked");
    COMPARE.step(options, &checked, [expected, actual])
}

/// Lists the symbols in a pass's unoptimised IR that may stand for a deferred error.
pub fn suspects_step(ir: &Path, code: &Path, output: &Path) -> Step {
    SUSPECTS.step([""; 0], output, [ir, code])
}

fn compare(args: &[OsString]) -> Outcome {
    let (options, [expected, actual]) = split(args) else { return Err("name two files".into()) };
    let counts = |line: &&[u8]| {
        !options.has("--outline") || line.starts_with(b"@") || line.starts_with(b"define ")
    };
    if lines(&read(expected)?).filter(counts).ne(lines(&read(actual)?).filter(counts)) {
        return Err("its code differs".into());
    }
    write_output(options, Vec::new())
}

fn write_suspects(args: &[OsString]) -> Outcome {
    let (options, [ir, code]) = split(args) else { return Err("name two files".into()) };
    if names_unnamed_type(&read(code)?) {
        return Err("a symbol is named after an unnamed type".into());
    }
    let ir = read(ir)?;
    write_output(
        options,
        suspects(&ir).into_iter().flat_map(|name| [name, b"\n"].concat()).collect(),
    )
}

/// clang numbers such types, as in `3$_0`, when it meets them, and meets a header's later or never.
fn names_unnamed_type(code: &[u8]) -> bool {
    memmem::find_iter(code, "$_").any(|at| {
        code[..at].last().is_some_and(|length| (b'3'..=b'7').contains(length))
            && code.get(at + 2).is_some_and(u8::is_ascii_digit)
    })
}

/// clang defers an error only in a function that it may leave out, and leaves what belongs to the
/// other side undefined, unless that is defined inside a class. The standard library is device code
/// only by way of `constexpr`, so there every call is in doubt.
fn suspects(ir: &[u8]) -> BTreeSet<&[u8]> {
    let for_gpu = contains(ir, "\ntarget triple = \"nvptx");
    let statements = |start: &'static str, end: &'static str| {
        memmem::find_iter(ir, start).map(move |at| up_to(&ir[at + 1..], end))
    };
    // Shared memory of a size chosen at launch has no definition.
    let is_undefined = |line: &&[u8]| contains(line, "= extern") && !contains(line, "addrspace(3)");
    let undefined =
        statements("\ndeclare ", "\n").chain(statements("\n@", "\n").filter(is_undefined));
    let names = undefined.filter_map(|line| symbols(line).next());
    let foreign: HashSet<_> = names.filter(|name| may_be_foreign(name, for_gpu)).collect();

    let mut found = BTreeSet::new();
    if !for_gpu && foreign.is_empty() {
        return found;
    }
    let linkages = ["define linkonce", "define internal", "define available_externally"];
    for function in statements("\ndefine ", "\n}\n").filter(|it| begins(it, &linkages)) {
        let mut used = symbols(function);
        let name = used.next().filter(|name| for_gpu && begins(name, OF_THE_STANDARD_LIBRARY));
        for symbol in used.take_while(|_| name.is_some() || !foreign.is_empty()) {
            found.extend(foreign.get(symbol));
            found.extend(name.filter(|_| symbol.starts_with(b"_Z")));
        }
    }
    found
}

/// Whether an undefined symbol may belong to the other side.
fn may_be_foreign(name: &[u8], for_gpu: bool) -> bool {
    if for_gpu {
        // An array of variable length saves the stack.
        !begins(name, OF_THE_GPU) || name.starts_with(b"llvm.stacksave")
    } else {
        begins(name, &["_Z", "__nv", "llvm.nvvm."])
            && !begins(name, OF_THE_STANDARD_LIBRARY)
            && !begins(name, OF_THE_LANGUAGE)
    }
}

/// Whether a symbol's first name is nowhere in a precompiled header, which spells out every name that it
/// declares. No error about such a symbol can have come up while the header was built.
pub fn is_unknown_to(header: &[u8], symbol: &[u8]) -> bool {
    let first_name = || {
        let rest = str::from_utf8(symbol).ok()?.strip_prefix("_Z")?;
        let rest = rest.strip_prefix('N').map_or(rest, |it| it.trim_start_matches(['K', 'R', 'O']));
        let name = rest.trim_start_matches(|it: char| it.is_ascii_digit());
        name.get(..rest[..rest.len() - name.len()].parse().ok()?)
    };
    // clang makes up the names of unnamed things and of the kernels' stubs.
    let is_written = |name: &&str| !name.starts_with(['_', '$']);
    first_name().filter(is_written).is_some_and(|name| !contains(header, name))
}

fn symbols(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr_iter(b'@', text).map(|at| match &text[at + 1..] {
        [b'"', quoted @ ..] => &quoted[..memchr(b'"', quoted).unwrap_or_default()],
        rest => &rest[..rest.iter().take_while(|&&byte| is_word(byte) || byte == b'.').count()],
    })
}

fn up_to<'a>(text: &'a [u8], end: &str) -> &'a [u8] {
    &text[..memmem::find(text, end.as_bytes()).unwrap_or(text.len())]
}

fn begins(text: &[u8], starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start.as_bytes()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_inline_functions_use_is_suspect() {
        let ir =
            "\n@table = external addrspace(1) global i32\n@tile = external addrspace(3) global i8
define void @strong() {\n  call void @_Z3ownv()\n}
define linkonce_odr void @calls() {\n  call void @elsewhere()\n}
define internal void @\"reads$_0\"() {\n  load i32, ptr @table\n}
define linkonce_odr void @fine() {\n  call void @malloc(ptr @tile)\n}
define linkonce_odr void @shuffles() {\n  call void @_Z6__shfli()\n}
declare void @elsewhere()\ndeclare void @_Z3ownv()\ndeclare void @malloc(ptr)\ndeclare void @_Z6__shfli()\n";
        for (triple, expected) in
            [("nvptx64", "_Z6__shfli elsewhere table"), ("x86_64", "_Z6__shfli")]
        {
            let ir = format!("\ntarget triple = \"{triple}\"{ir}");
            let found: Vec<_> =
                suspects(ir.as_bytes()).into_iter().map(String::from_utf8_lossy).collect();
            assert_eq!(found.join(" "), expected);
        }
    }

    #[test]
    fn only_a_plain_first_name_shows_that_a_symbol_is_not_the_headers() {
        let is_unknown = |symbol: &str| is_unknown_to(b"\0shuffle\0", symbol.as_bytes());
        assert!(["_Z3ownv\n", "_ZNK4Pool7shuffleEv"].into_iter().all(is_unknown));
        let others = ["_Z7shuffle4Pool", "_ZNSt3mapC1Ev", "_ZN12_GLOBAL__N_11fEv", "own", "_Z9own"];
        assert!(!others.into_iter().any(is_unknown));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_yields_parts_of_itself(
            ir in r#"(\ndefine internal |\ndeclare |\n\}\n|\n|@|"|_ZL|_Z|1|é){0,30}"#
        ) {
            prop_assert!(suspects(ir.as_bytes()).iter().all(|name| memmem::find(ir.as_bytes(), name).is_some()));
        }
    }
}
