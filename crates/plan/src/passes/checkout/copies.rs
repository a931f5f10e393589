//! What each tool does with the names of its files.
//!
//! A name is only copied, into line markers, messages and depfiles, unless a flag records it or the
//! source asks for it. The language has few ways to ask, and they are all words.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use warpcc_action::{Bindings, FileTest, Format, Relocation, Slots};
use warpcc_base::words::Word;

use super::folders::USERS;
use crate::fixed::Fixed;
use crate::model::{Kind, Meaning, Step, Syntax};

const ALL: Slots = Slots::MAX;
const MODULE_ID: Slots = !Bindings::FOLDERS;
const PATH_CRC: Slots = 1 << Bindings::FOLDER_SLOTS;
const TOOLS: Slots = Bindings::FOLDERS & !USERS;

/// What still asks for a file's name after preprocessing.
const ASK_LATE: [&str; 2] = ["__builtin_FILE", "__builtin_source_location"];
/// clang names a lambda's type by its place.
const ASK_FOR_TYPE: [&str; 3] = ["PRETTY_FUNCTION", "FUNCSIG", "__builtin_dump_struct"];
/// Pasting could make any of them.
const ASK_EARLY: [&str; 7] =
    ["__FILE__", "__BASE_FILE__", "source_location", "##", "%:%:", "CONCAT", "_CAT"];
/// What nvcc makes of an unnamed namespace, and gcc then prints as part of a type's name.
const NAMED_BY_MODULE: &str = "namespace _GLOBAL__N_";

pub fn relocation(step: &Step) -> Relocation {
    let has_lines = step.has_lines();
    let unmapped = |kind| Bindings::FOLDERS & !mapped(step, kind);
    let is_compile = step.is_clang_pass() || step.kind == Kind::HostCompile;
    let (mut readers, mut remedy) = (Vec::new(), None);
    let mut ask =
        |words: &[&'static str], slots| readers.extend(words.iter().map(|word| (*word, slots)));
    let mut copied = match step.syntax {
        _ if step.effects.hides_paths || step.source.is_none() => 0,
        _ if step.tool_path().is_none() && step.kind != Kind::Bundle => ALL,
        Syntax::ClangPass => {
            ask(&[&ASK_LATE[..], &ASK_FOR_TYPE, &ASK_EARLY].concat(), unmapped("macro"));
            remedy = Some("-ffile-prefix-map");
            ALL
        }
        Syntax::Gnu => {
            let is_clang = step.tool_path().is_some_and(|tool| tool.as_os_str().has("clang"));
            if is_compile {
                ask(&ASK_LATE, unmapped("macro"));
                ask(if is_clang { &ASK_FOR_TYPE } else { &[] }, unmapped("macro"));
                ask(&[NAMED_BY_MODULE], MODULE_ID);
            }
            remedy = Some("-Xcompiler -ffile-prefix-map");
            ALL
        }
        Syntax::Nvidia if has_lines || step.has(Meaning::QuoteSource) => 0,
        Syntax::Nvidia if step.kind == Kind::Split || writes_only_ptx(step) => {
            ask(&ASK_LATE, Bindings::FOLDERS);
            ALL
        }
        Syntax::Ptxas | Syntax::Fatbinary if !has_lines => TOOLS,
        _ => 0,
    };
    // A macro's value is expanded, and may be used in any way.
    if step.is_clang_pass() || step.kind == Kind::Preprocess {
        let defines = step.all(Meaning::Define).map(|arg| arg.text());
        let found = defines.flat_map(|it| step.bindings.find(it.as_encoded_bytes(), Format::Words));
        copied = found.fold(copied, |slots, (.., slot)| slots & !Bindings::folder(slot / 2));
    }
    // gcc spells a system header by its real path if that is shorter.
    let mut system = step.all(Meaning::SystemFolder).filter(|_| step.syntax == Syntax::Gnu);
    let tied = if system.any(|it| Path::new(&it.text()).starts_with("..")) { USERS } else { 0 };
    if is_compile && has_lines {
        copied &= !unmapped("debug");
    }
    let outputs = step.outputs().filter(|_| copied != 0);
    let texts: Vec<_> =
        outputs.filter_map(|file| Some((file.to_owned(), format(step, file)?))).collect();
    let module_id =
        texts.iter().find(|(file, _)| file.extension().is_some_and(|it| it == "module_id"));
    Relocation {
        bindings: step.bindings.clone(),
        copied,
        tied,
        witness: module_id.map(|(file, _)| (file.clone(), PATH_CRC)),
        texts,
        readers,
        is_tools: step.tool_path().map(|_| tools_files(step)),
        remedy,
    }
}

fn writes_only_ptx(step: &Step) -> bool {
    step.writes_ptx()
        && !step.outputs().any(|file| file.extension().is_some_and(|it| it == "ltoir"))
}

/// The folders that a prefix map of this kind takes away.
fn mapped(step: &Step, kind: &str) -> Slots {
    let maps = step
        .args
        .iter()
        .filter(|arg| matches!(arg.meaning, Meaning::PrefixMap | Meaning::DebugPrefixMap));
    let maps = maps.filter(|arg| arg.flag.has(kind) || arg.flag.has("file"));
    let olds: Vec<_> =
        maps.filter_map(|arg| Some(arg.text().to_str()?.split_once('=')?.0.to_owned())).collect();
    let is_mapped = |path: &Path| olds.iter().any(|old| Path::new(old) == path);
    let folders =
        step.bindings.folders().filter(|(_, spelled, real)| is_mapped(spelled) && is_mapped(real));
    folders.fold(0, |all, (slots, ..)| all | slots)
}

fn format(step: &Step, output: &Path) -> Option<Format> {
    Some(match output.extension().unwrap_or_default().as_encoded_bytes() {
        _ if step.kind == Kind::Dependencies || step.file(Meaning::Depfile) == Some(output) => {
            Format::Depfile
        }
        _ if step.kind == Kind::Preprocess => Format::Preprocessed,
        _ if step.writes_ptx() && step.output() == Some(output) => Format::Assembly,
        _ if step.kind == Kind::Bundle
            || step.output() == Some(output) && step.kind == Kind::HostCompile =>
        {
            return None;
        }
        b"d" | b"part" => Format::Depfile,
        b"ii" | b"cpp" | b"c" | b"gpu" => Format::Preprocessed,
        b"ptx" | b"module_id" => Format::Assembly,
        b"ll" => Format::Ir,
        _ => return None,
    })
}

/// The compiler's, the C library's and the toolkit's headers ask for a name only to put it into the
/// program as a string, where it is found. Only a clang pass has to tell them from other libraries.
fn tools_files(step: &Step) -> FileTest {
    let bindings = step.bindings.clone();
    let spelled = step.is_clang_pass().then(|| Fixed::of(step));
    let real = OnceLock::new();
    FileTest(Arc::new(move |file| match &spelled {
        Some(spelled) => real.get_or_init(|| spelled.resolved()).has(file),
        None => {
            let mut tools = bindings.folders().filter(|(slots, ..)| slots & TOOLS != 0);
            file.starts_with("/usr/include") || tools.any(|(.., real)| file.starts_with(real))
        }
    }))
}
