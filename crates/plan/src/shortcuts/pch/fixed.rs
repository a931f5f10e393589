//! The step that makes sure that only fixed headers went into a precompiled one.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use memchr::memmem;
use warpcc_action::Bindings;
use warpcc_base::words::{Word, Words, contains, join, word};

use super::directives::is_word;
use super::text::{listed_files, portable_fingerprint};
use crate::builtins::io::{Outcome, read, split, write_output};
use crate::fixed::Fixed;
use crate::model::{Builtin, Step};

pub const AUDIT: Builtin = Builtin { name: "check-headers", run: audit };

/// These differ when a header is compiled apart from its source, or are not saved with it.
const UNSAVED: &[&str] = &["__BASE_FILE__", "__INCLUDE_LEVEL__", "pragma clang deprecated"];

/// Fails unless all that went into a header is fixed, and writes a digest of it. `own` is the flags
/// and directives that it was built with. `guards` are macros that a plain pass would have defined on
/// its way, so nothing may mention them.
pub fn audit_step<'a>(
    header: &Path,
    depfile: &Path,
    (fixed, bindings): (&Fixed, &Bindings),
    own: &[u8],
    guards: impl Iterator<Item = &'a [u8]>,
) -> Step {
    let mut options = vec![join("--own=", word(own))];
    options.extend(fixed.whole.iter().map(|folder| join("--whole=", folder)));
    options.extend(fixed.shared.iter().map(|folder| join("--shared=", folder)));
    options.extend(guards.map(|guard| join("--guard=", word(guard))));
    let output = header
        .with_extension(portable_fingerprint(options.iter().map(OsString::as_os_str), bindings));
    // The header stands for the files that it was made from.
    AUDIT.step(options, &output, [depfile, header])
}

fn audit(args: &[OsString]) -> Outcome {
    let (options, [depfile, _]) = split(args) else { return Err("name two files".into()) };
    let values = |flag| options.iter().filter_map(move |option| option.after(flag));
    let folders = |flag| values(flag).map(PathBuf::from).collect();
    let fixed = Fixed { whole: folders("--whole="), shared: folders("--shared=") };
    let mut digest = blake3::Hasher::new();
    let mut check = |text: &[u8]| {
        if let Some(guard) = values("--guard=").find(|it| has_word(text, it.as_encoded_bytes())) {
            return Err(format!(
                "it mentions {}, the guard of a project's header",
                guard.display()
            ));
        } else if let Some(part) = UNSAVED.iter().find(|part| contains(text, part)) {
            return Err(format!("clang cannot save its {part}"));
        }
        digest.update(text);
        Ok(())
    };
    check(options.value("--own").unwrap_or_default().as_encoded_bytes())?;
    for file in listed_files(&read(depfile)?).iter().filter(|file| !file.starts_with("/dev/null")) {
        if !fixed.has(file) {
            return Err(format!("it includes {}, which is not a fixed header", file.display()));
        }
        check(&read(file)?)?;
    }
    write_output(options, digest.finalize().to_hex().as_bytes().to_vec())
}

fn has_word(text: &[u8], word: &[u8]) -> bool {
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|&byte| !is_word(byte));
    memmem::find_iter(text, word).any(|at| {
        (is_edge(text[..at].last()) || text[..at].ends_with(b"-D"))
            && is_edge(text.get(at + word.len()))
    })
}
